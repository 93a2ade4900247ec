"""A call of one of SciPy's solvers, which runs as it is, on compiled callbacks."""

from __future__ import annotations

import inspect
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np

from wengert.capture import conversions, opaque
from wengert.capture.builtins import BUILTINS
from wengert.capture.evaluator import Evaluator
from wengert.capture.export import Exporter
from wengert.capture.journal import current_journal
from wengert.capture.outcomes import HANDLE
from wengert.errors import Location, TraceError
from wengert.ir import ArrayType, Atom, Bailout, Effect, as_extent, current, emit
from wengert.library.operands import atom
from wengert.library.sparse.objects import is_sparse, read
from wengert.library.tracer import Unsupported
from wengert.library.values import Scalar, concrete, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Check, Opaque, Remedy
from wengert.solvers import results
from wengert.solvers.callbacks import SHARED, Argument, Callback, trace
from wengert.solvers.places import Place
from wengert.solvers.programs import DOUBLE

Rule = Callable[["Call"], Any]
_tickets = itertools.count()


def solver(*functions: Any) -> Callable[[Rule], Rule]:
    """Register a rule. If it raises `Unsupported`, the real function runs, with no derivative."""

    def register(rule: Rule) -> Rule:
        BUILTINS.update((function, partial(_handle, rule, function)) for function in functions)
        return rule

    return register


def _handle(rule: Rule, function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return rule(Call(ev, function, args, kwargs))
    except _Raised as raised:
        raise raised.error from None
    except TraceError as error:
        reason = error.problem
    except (Unsupported, TypeError, ValueError, LookupError) as error:
        reason = str(error)
    return opaque.call(ev, function, args, kwargs, opaque.Nature.PURE, reason=reason)


@dataclass
class _Raised(Exception):
    """SciPy's own error in this call, on its way past the rule."""

    error: Exception


class Call:
    """The arguments of a solver by name, with defaults, and the way to its value."""

    def __init__(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.ev, self.function = ev, function
        signature = inspect.signature(function)
        self.defaults = {name: p.default for name, p in signature.parameters.items()}
        self.given: dict[str, Any] = {}
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            self.given.update(value if is_rest else {name: value})
        self.extra: Sequence[Any] = ()  # What every callback gets after its own arguments.
        self.keywords: dict[str, Any] = {}
        self._callbacks: dict[str, tuple[Sequence[Callback], Callable[..., Any]]] = {}
        self._ticket: list[Atom] = []

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.defaults.get(name))

    def array(self, name: str, dtype: Any = None) -> Atom:
        return atom(conversions.for_numpy(self.ev, self[name]), dtype)

    def number(self, name: str, default: Any) -> Atom:
        """A tolerance or the like, which no derivative depends on."""
        given = default if self[name] is None else conversions.for_numpy(self.ev, self[name])
        return el.stop_gradient(atom(given, DOUBLE))

    def option(self, name: str) -> Any:
        """A value that decides the structure of the call."""
        return concrete(self.ev.heap.resolved(self[name]))

    def options(self, *names: str) -> dict[str, Any]:
        return {name: self.option(name) for name in names if name in self.given}

    def has_function(self, name: str) -> bool:
        return bool(self.ev.call(callable, [self[name]]))

    def take_args(self, how: Callable[[Any], Sequence[Any]] | None = None) -> None:
        """Pass `args` to the callbacks while tracing. Unless told `how`, a non-tuple is one."""
        if "args" in self.given:
            args = self.given.pop("args")
            self.extra = how(args) if how else args if isinstance(args, tuple) else (args,)

    def traced(self, function: Any, *arguments: Argument, has_parts: bool = False) -> Callback:
        def body(*given: Any) -> Any:
            return self.ev.call(function, [*given, *self.extra], self.keywords)

        return trace(self.ev, body, arguments, has_parts, self._places)

    @property
    def _places(self) -> list[Place]:
        return [x for its, _ in self._callbacks.values() for f in its for x in f.places]

    def callback(self, name: str, *arguments: Argument, has_parts: bool = False) -> Callback:
        """Trace the argument of this name. SciPy will get the compiled program in its place."""
        found = self.traced(self[name], *arguments, has_parts=has_parts)
        self.replace(name, [found])
        return found

    def optional_callback(self, name: str, *arguments: Argument) -> Callback | None:
        return self.callback(name, *arguments) if self.has_function(name) else None

    def matrix_callback(self, name: str, *arguments: Argument) -> bool:
        """Whether there is one. It gives a Jacobian or a Hessian, which may be sparse."""
        if not self.has_function(name):
            return False
        function, frames = self[name], []

        def entries(*given: Any) -> Any:
            found = self.ev.call(function, [*given, *self.extra], self.keywords)
            if not is_sparse(found):
                return found
            frames.append((matrix := read(found)).frame)
            if frames[0] is not matrix.frame:
                raise Unsupported("its sparse pattern depends on its argument")
            return new_array(matrix.data)

        def assembling(compiled: Callable[..., Any]) -> Callable[..., Any]:
            return (lambda *given: frames[0].real(compiled(*given))) if frames else compiled

        try:
            self.replace(
                name, [trace(self.ev, entries, arguments, others=self._places)], assembling
            )
        except Unsupported as error:
            raise Unsupported(
                f"{error}; that is {name}, which the derivative can do without"
            ) from None
        return True

    def replace(
        self, name: str, callbacks: Sequence[Callback], make: Callable[..., Any] = lambda f: f
    ) -> None:
        """SciPy will get `make(*callbacks)`, compiled, for the argument of this name."""
        self.given.pop(name, None)
        self._callbacks[name] = (callbacks, make)

    def run(
        self,
        rehearse: Callable[[], Any],
        loosen: Callable[[Any], Any] = lambda example: example,
        through: Callable[..., Any] | None = None,
    ) -> Any:
        """What SciPy returns, or what a wrapper that it is called `through` does. No derivative.

        `rehearse` gives a result of the same structure from a trivial problem, and `loosen` marks
        what is `Ragged` in one. A capture that follows its call step by step takes the real one.
        """
        ev, label = self.ev, opaque.label_of(self.function)
        exporter = Exporter(ev.heap, lend=True)
        keywords = ", ".join(f"{key!r}: {exporter.expression(x)}" for key, x in self.given.items())
        if exporter.has_objects:
            raise Unsupported("it is given a function or an object that its rule does not cover")
        callbacks = [callback for its, _ in self._callbacks.values() for callback in its]
        places = self._places
        if places and any(places not in (f.places, f.avoids) for f in callbacks):
            raise Unsupported(SHARED)
        operands = [*exporter.atoms, *(x for callback in callbacks for x in callback.lifted)]
        run = self._run = _Run(
            through or self.function,
            exporter.finish(f"{{{keywords}}}"),
            len(exporter.atoms),
            self._callbacks,
            current.location,
            is_guess=not ev.mode.stepwise or ev.region is not None,
            is_caught=ev.could_be_caught(),
        )
        if run.is_guess:
            run.example = loosen(rehearse()), [results.zeros(place.type) for place in places]
        else:
            self._try(run, [ev.values.of(x) for x in operands], loosen)
        if places and run.error is not None:
            raise Unsupported("it fails, after its callback has changed something")
        refusal = TraceError(
            f"cannot differentiate this part of what {label} returns",
            current.location,
            cause="it describes the solver's iterations, and not the solution",
            fix="compute it from the solution, or pass it through wg.stop_gradient",
        )
        types = (HANDLE, *results.types_of(run.example))
        ticket, *leaves = emit(Opaque(label, run, types, refusal, Effect.CHECK), operands)
        if run.error is not None:
            raise _Raised(run.error)
        self._ticket = [el.stop_gradient(x) for x in (ticket, *operands)]
        result, contents = results.rebuilt(ev, run.example, iter(leaves))
        for place, value in zip(places, contents):
            place.assign(ev, value.atom)
        return result

    def _try(self, run: _Run, values: Sequence[Any], loosen: Callable[[Any], Any]) -> None:
        try:
            result, contents = run.solve(values)
            run.example = loosen(result), contents
        except Exception as error:
            run.error = error
        except Bailout as bailout:
            check = bailout.primitive
            if not isinstance(check, Check) or check.remedy is not Remedy.STEP:
                raise
            raise Unsupported(f"in its callback, it is not always so that {check.claim}") from None

    def fetch(self, pick: Callable[..., Any], type: ArrayType, *arguments: Atom) -> Atom:
        """`pick(result, *arguments)`: an array that `run` could not give, with no derivative."""
        run, count = self._run, len(arguments)
        sizes = [n for n in type.shape if isinstance(n, Atom)]

        def fetch(*values: Any) -> Sequence[Any]:
            lengths, rest = iter(values), values[len(sizes) :]
            shape = [n if isinstance(n, int) else int(next(lengths)) for n in type.shape]
            found = pick(run.result(rest[count], rest[count + 1 :]), *rest[:count])
            return [np.reshape(np.asarray(found, type.dtype), shape)]

        primitive = Fetch("fetch", fetch, (type,), opaque.refusal_for("a solver's result"))
        return primitive(*sizes, *map(el.stop_gradient, arguments), *self._ticket)


class Fetch(Opaque):
    """An opaque call whose first operands are the run-time extents of its one result."""

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (shape, dtype), lengths = self.types[0], map(as_extent, operands)
        return [ArrayType(tuple(n if isinstance(n, int) else next(lengths) for n in shape), dtype)]


@dataclass
class _Run:
    """The run-time half of a call. Its first result is a ticket for the object that SciPy gave."""

    function: Any
    keywords: Callable[..., dict[str, Any]]
    count: int  # Of the operands that `keywords` takes. The callbacks' own follow.
    callbacks: dict[str, tuple[Sequence[Callback], Callable[..., Any]]]
    location: Location | None
    is_guess: bool
    is_caught: bool
    example: Any = None
    error: Exception | None = None
    latest: threading.local = field(default_factory=threading.local)

    def solve(self, values: Sequence[Any]) -> tuple[Any, list[Any]]:
        """SciPy's result, and what the callback has left in the places that it writes to."""
        contents: list[Any] = []
        keywords, lifted = (
            self.keywords(values, current_journal().objects),
            iter(values[self.count :]),
        )
        for name, (callbacks, make) in self.callbacks.items():
            bound = [
                c.bound([next(lifted) for _ in c.lifted], contents if c.places else [])
                for c in callbacks
            ]
            keywords[name] = make(*bound)
        return self.function(**keywords), contents

    def __call__(self, *values: Any) -> Sequence[Any]:
        ticket = np.int64(next(_tickets))
        try:
            result = self.solve(values)
        except Exception as error:
            if type(error) is not type(self.error):
                self._stop(None if self.is_caught else partial(_throw, error))
            return [ticket]
        if self.error is not None:
            self._stop()
        self.latest.entry = (ticket, result)
        try:
            return [ticket, *results.leaves_of(result, self.example)]
        except results.Unlike:
            self._stop()

    def _stop(self, error: Callable[[], object] | None = None) -> NoReturn:
        remedy = Remedy.STEP if self.is_guess or error else Remedy.RETRACE
        claim = "the solver ends in the same way"
        raise Bailout(Check(remedy, claim, self.location, error)) from None

    def result(self, ticket: Any, values: Sequence[Any]) -> Any:
        """The result with this ticket. Only the latest is kept, so another is computed again."""
        if getattr(self.latest, "entry", (None,))[0] != ticket:
            self.latest.entry = (int(ticket), self.solve(values))
        return self.latest.entry[1][0]


def _throw(error: Exception) -> NoReturn:
    raise error


def with_value(old: Any, value: Atom) -> Any:
    """A number or an array of the same Python type as `old`."""
    return new_scalar(value, old.python) if isinstance(old, Scalar) else new_array(value)
