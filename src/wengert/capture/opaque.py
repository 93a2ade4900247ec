"""Calls that are left to Python: printing, random draws, compiled code, functions with no rule."""

from __future__ import annotations

import copy
import enum
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import (
    escape,
    kinds,
    labelled,
    labelled_changes,
    labelled_inputs,
    masked,
    sharing,
)
from wengert.capture.draws import REPARAMETERISED
from wengert.capture.export import Exporter
from wengert.capture.journal import Place, current_journal
from wengert.capture.outcomes import HANDLE, Outcome, Shape, arrays_in, describe
from wengert.capture.regions import CannotStage, Deferred
from wengert.capture.slots import same_contents, snapshot
from wengert.errors import TraceError
from wengert.ir import Atom, Bailout, Const, Effect, current, emit
from wengert.library.operands import fixed
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, Scalar
from wengert.library.views import typical
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Check, Opaque, Remedy
from wengert.warning_filters import quietly

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


_POINTERS = (memoryview, np.nditer, type(np.empty(0).ctypes))
_SEE_BYTES = {
    "view", "byteswap", "tobytes", "tofile", "getfield", "setfield", "frombuffer", "bytes",
    "bytearray", "memoryview",
}  # fmt: skip


class Nature(enum.Enum):
    PURE = enum.auto()  # Depends on its arguments alone.
    TEXT = enum.auto()  # Pure, and returns a string.
    QUERY = enum.auto()  # Reads objects that exist only at run time, or makes one.
    DRAW = enum.auto()  # Advances a random generator, its first argument.
    REPORT = enum.auto()  # Shows its arguments to someone, and returns None.
    UNKNOWN = enum.auto()


@dataclass
class _Call:
    """The run-time half of an opaque call."""

    arguments: Callable[..., Any]
    nature: Nature
    discards: bool
    site: Place
    expected: Any = None
    mismatch: Check | None = None

    @property
    def is_ordered(self) -> bool:
        return self.nature not in (Nature.PURE, Nature.TEXT)

    def perform(self, values: Sequence[Any], on_copy: bool = False) -> Outcome:
        objects = current_journal().objects
        function, args, kwargs, arrays, containers = self.arguments(values, objects)
        if on_copy:
            args = (copy.deepcopy(args[0]), *args[1:])
        before = [array.tobytes() for array in arrays] if self.nature is not Nature.REPORT else []
        contents = list(map(snapshot, containers))
        references = list(map(sys.getrefcount, arrays))
        try:
            held = [function(*args, **kwargs)]
        except Exception as error:
            return Outcome(None, error, rearranged=_has_changed(containers, contents))
        gained = [now - then for now, then in zip(map(sys.getrefcount, arrays), references)]
        borrowed = self.nature in (Nature.QUERY, Nature.UNKNOWN) and not _is_unshared(held)
        value = None if self.discards else held[0]
        written = {k: a for k, (a, old) in enumerate(zip(arrays, before)) if a.tobytes() != old}
        results = list(arrays_in(value))
        shared = [
            k for k, a in enumerate(arrays) if any(np.may_share_memory(a, r) for r in results)
        ]
        retained = [k for k, count in enumerate(gained) if count and k not in shared]
        if self.nature in (Nature.REPORT, Nature.TEXT, Nature.DRAW):
            retained = []
        if borrowed and kinds.is_numeric_array(value):
            value = np.array(value, subok=True)  # The journal keeps what it held at this moment.
        borrowed, rearranged = borrowed and bool(results), _has_changed(containers, contents)
        return Outcome(value, None, written, tuple(shared), borrowed, tuple(retained), rearranged)

    def once(self, values: Sequence[Any]) -> Outcome:
        only_looks = self.nature is Nature.QUERY
        found: Outcome = current_journal().once(lambda: self.perform(values), self.site, only_looks)
        return found

    def typed(self, outcome: Outcome) -> tuple[Any, list[Any]]:
        """What the program assumes of an outcome, and the values that it takes from it."""
        leaves: list[Any] = []
        is_fresh = self.nature in (Nature.PURE, Nature.DRAW)
        shape = describe(outcome.error or outcome.value, leaves, is_fresh)
        leaves += outcome.written.values()
        return (shape, bool(outcome.error), tuple(outcome.written), *outcome[3:]), leaves

    def __call__(self, *values: Any) -> Sequence[Any]:
        outcome = self.once(values) if self.is_ordered else self.perform(values)
        assumed, leaves = self.typed(outcome)
        if assumed != self.expected:
            assert self.mismatch is not None
            raise Bailout(self.mismatch)
        return [*leaves, np.zeros((), HANDLE.dtype)]


def _has_changed(containers: Sequence[Any], contents: list[list[Any]]) -> bool:
    return not all(map(same_contents, containers, contents))


def is_report(primitive: object) -> bool:
    call = primitive.function if isinstance(primitive, Opaque) else None
    return isinstance(call, _Call) and call.nature is Nature.REPORT


def _references(held: list[Any]) -> int:
    return sys.getrefcount(held[0])


def _is_unshared(held: list[Any]) -> bool:
    alone = _references(held) == _references([np.empty(1)])
    return alone and all(array.flags.owndata for array in arrays_in(held[0]))


def label_of(function: Any) -> str:
    if isinstance(function, Method):
        return f"ndarray.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = getattr(function, "__module__", None)
    if not isinstance(name, str):
        return f"a {getattr(function, 'python_type', type(function)).__name__}"
    return name if module in (None, "builtins", "__main__") else f"{module}.{name}"


def refusal_for(label: str, reason: str = "") -> TraceError:
    cause = f"no rule covers this call ({reason})" if reason else "it is compiled code with no rule"
    return TraceError(
        f"cannot differentiate {label}",
        current.location,
        cause=f"{cause}, and its arguments depend on the input",
        fix="give it a rule with wg.rrule, use supported functions, or pass it "
        "wg.stop_gradient(...) of them",
    )


def call(
    evaluator: Evaluator,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    nature: Nature,
    label: str = "",
    reason: str = "",
    discards: bool = False,
) -> Any:
    """Call `function` at run time. With `discards`, nothing will look at what it returns."""
    if (found := masked.call(evaluator, function, args, kwargs)) is not NotImplemented:
        return found
    if labelled.is_involved(evaluator, function, args, kwargs):
        if not isinstance(found := labelled.call(evaluator, function, args, kwargs), Unsupported):
            return found
        nature = labelled_changes.nature_of(evaluator, function, args, kwargs, nature)
        reason = str(found) or reason or "pandas runs it, so use .to_numpy() first"
        if nature in (Nature.PURE, Nature.QUERY):
            label = labelled_inputs.marked(evaluator, label or label_of(function))
    return emit_call(evaluator, function, args, kwargs, nature, label, reason, discards)


def emit_call(
    evaluator: Evaluator,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    nature: Nature,
    label: str = "",
    reason: str = "",
    discards: bool = False,
) -> Any:
    """The same, even if the call is one on masked arrays or tables that could be followed."""
    if nature is Nature.DRAW and kinds.is_numerical(kinds.type_of(args[0])):
        formula, given = REPARAMETERISED.get(function.__name__), (*args[1:], *kwargs.values())
        if formula and evaluator.is_any_active(given):

            def standard(name: str, size: Any) -> Any:
                return call(evaluator, Method(name), [args[0], size], {}, nature)

            return formula(standard, *map(evaluator.heap.resolved, args[1:]), **kwargs)
    if evaluator.swapped:
        _require_true_bytes(evaluator, function, args)
    if nature is Nature.UNKNOWN:
        evaluator.before_touching(args)
    label = label or label_of(function)
    site = Place(current.location, label)
    if evaluator.library_call:
        reason = evaluator.library_call[1] or reason or f"it calls {label}, which has no rule"
        label = evaluator.library_call[0]
    refusal = refusal_for(label, reason)
    exporter = Exporter(evaluator.heap, lend=True, guards_layouts=nature is Nature.UNKNOWN)
    parts = [exporter.expression(x) for x in (function, tuple(args))]
    keywords = ", ".join(f"{key!r}: {exporter.expression(x)}" for key, x in kwargs.items())
    arrays = "".join(f"{name}, " for _, name in exporter.arrays)
    if nature in (Nature.PURE, Nature.TEXT) and exporter.has_foreign:
        nature = Nature.QUERY
    if nature not in (Nature.DRAW, Nature.REPORT):
        changed = args if nature is Nature.UNKNOWN else [kwargs.get("out")]
        sharing.note_loans(evaluator, exporter.foreign, changed)
    escapes = _escapes(evaluator, function, (*args, *kwargs.values()), nature, exporter)
    if escapes and not _must_replay(evaluator, site, nature):
        only_looks = nature in (Nature.REPORT, Nature.TEXT)
        return escape.call(evaluator, function, args, kwargs, None if only_looks else refusal)
    containers = ", ".join(exporter.containers)
    arguments = exporter.finish(f"{', '.join(parts)}, {{{keywords}}}, ({arrays}), [{containers}]")
    runner = _Call(arguments, nature, discards and nature is Nature.UNKNOWN and not arrays, site)
    outcome, is_guess = _example(evaluator, runner, exporter.atoms, label)
    if outcome.rearranged:
        escape.require(evaluator)
        if runner.nature is Nature.QUERY:
            evaluator.journal.forget_next()
        elif runner.is_ordered:
            raise _repetition_refusal(label)
        return escape.call(evaluator, function, args, kwargs, refusal)
    if outcome.shared and not all(map(kinds.is_numeric_array, arrays_in(outcome.value))):
        evaluator.has_foreign_views = True
    if outcome.retained:
        # The copy that was lent is the same as the array only until either one is written.
        if not _is_familiar(type(outcome.value)) or isinstance(outcome.value, _POINTERS):
            escape.require(evaluator)
        for k in outcome.retained:
            is_effect = runner.nature is Nature.UNKNOWN
            exporter.arrays[k][0].storage.on_write = (
                _write_refusal(label) if is_effect else partial(escape.require, evaluator)
            )
    if (
        runner.nature in (Nature.PURE, Nature.TEXT)
        and not (is_guess or exporter.has_objects)
        and all(isinstance(x, Const) for x in exporter.atoms)
    ):
        if kinds.package_of(function) != "scipy" or isinstance(function, np.ufunc):
            if (folded := evaluator.as_constant(outcome.value)) is not NotImplemented:
                written = [Const(array) for array in outcome.written.values()]
                return _finish(outcome, folded, written, exporter, label)
    return _emit(evaluator, function, runner, exporter, outcome, is_guess, label, refusal)


def _require_true_bytes(evaluator: Evaluator, function: Any, args: Sequence[Any]) -> None:
    if not (args and isinstance(args[0], Array) and args[0].dtype in evaluator.swapped):
        return
    name = args[1] if function is getattr else getattr(function, "__name__", "")
    if name in (("data", "ctypes") if function is getattr else _SEE_BYTES):
        raise TraceError(
            f"cannot follow `{name}` of an array that may be byte-swapped",
            current.location,
            cause="the function uses such an array, and wengert holds it in the machine's order",
            fix="convert it with .astype(float), or change its byte order outside the function",
        )


def _escapes(
    evaluator: Evaluator, function: Any, args: Sequence[Any], nature: Nature, exporter: Exporter
) -> bool:
    """Whether copies of the arguments will not do, because the call may change or call them."""
    if nature in (Nature.REPORT, Nature.TEXT):
        return exporter.has_objects and any(evaluator.heap.written())
    has_containers = _holds_containers(args)
    if nature is Nature.DRAW:
        is_no_array = has_containers or any(map(evaluator.is_foreign, args[1:]))
        return is_no_array and function.__name__ == "shuffle"
    if evaluator.hints.escapes and evaluator.hints.shares and exporter.has_foreign:
        return True
    if exporter.has_objects or (
        evaluator.hints.escapes and exporter.arrays and not isinstance(function, np.ufunc)
    ):
        return True
    owner = kinds.type_of(args[0]) if isinstance(function, Method) else function
    is_unfamiliar = not (evaluator.is_vouched or _is_familiar(owner))  # It may point to anything.
    return nature is Nature.UNKNOWN and (has_containers or evaluator.has_escaped or is_unfamiliar)


def _holds_containers(things: Sequence[Any]) -> bool:
    return any(
        isinstance(x, kinds.CONTAINERS) or (type(x) is tuple and _holds_containers(x))
        for x in things
    )


def _repetition_refusal(label: str) -> TraceError:
    return TraceError(
        f"cannot follow {label}",
        current.location,
        cause="it changes a list, a dict or a set that it is given, and cannot be called again",
        fix="call it outside the function",
    )


def _must_replay(evaluator: Evaluator, site: Place, nature: Nature) -> bool:
    """Whether an earlier attempt at this call has already had this effect, on copies."""
    if not evaluator.hints.escapes or evaluator.region or evaluator.is_preparing:
        return False
    evaluator.values.catch_up()
    if evaluator.journal.has_done(site) and nature in (Nature.PURE, Nature.QUERY):
        evaluator.journal.forget_next()
        return False
    return evaluator.journal.has_done(site)


def _is_familiar(thing: Any) -> bool:
    """Whether this belongs to a library that touches only what it is given."""
    return (kinds.is_numerical(thing) or kinds.is_unreadable(thing)) and not _may_point(thing)


def _may_point(thing: Any) -> bool:
    classes = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any("ctypes" in kinds.package_of(x) for x in (thing, *classes))


def _example(
    evaluator: Evaluator, runner: _Call, atoms: list[Atom], label: str
) -> tuple[Outcome, bool]:
    """An outcome of the right type, and whether it is only a guess at this call's."""
    nature = runner.nature
    if not evaluator.mode.stepwise or evaluator.region:
        if nature is Nature.REPORT or runner.discards:
            return Outcome(None), True
        if nature is Nature.TEXT and not all(isinstance(x, Const) for x in atoms):
            return Outcome(""), True
        if nature is Nature.DRAW or (not runner.is_ordered and evaluator.region):
            samples = [_sample(evaluator, x) for x in atoms]
            is_known = all(isinstance(x, Const) for x in atoms) and not runner.is_ordered
            with nullcontext() if is_known else quietly():
                outcome = runner.perform(samples, nature is Nature.DRAW)
            makes_object = not runner.is_ordered and _holds_objects(
                describe(outcome.value, [], True)
            )
            if (outcome.error is None or is_known) and not makes_object:
                return outcome, not is_known
    if evaluator.region:
        raise CannotStage(
            evaluator.region.outermost, f"the type of what {label} returns is unknown"
        )
    values = [evaluator.values.of(x) for x in atoms]
    if not runner.is_ordered:
        with np.errstate(all="ignore"):
            outcome = runner.perform(values)
        leaves = describe(outcome.value, [], True)
        if not _holds_objects(leaves):
            return outcome, False
        runner.nature = Nature.QUERY  # It makes an object that later calls may change.
    if evaluator.is_preparing and runner.nature is not Nature.QUERY:
        raise Deferred
    evaluator.values.catch_up()
    outcome = runner.once(values)
    evaluator.journal.position -= 1  # The operation that is about to be emitted will replay it.
    return outcome, False


def _holds_objects(shape: Shape) -> bool:
    is_handle = shape.leaf is not None and shape.keys is not None
    return (is_handle and not issubclass(shape.kind, (*kinds.VALUES, *kinds.SINGLETONS))) or any(
        map(_holds_objects, shape.items)
    )


def _sample(evaluator: Evaluator, x: Atom) -> Any:
    """A value that will do to find a type. Integers may be sizes or handles, so they are real."""
    if isinstance(x, Const) or (x.dtype == HANDLE.dtype and not x.shape):
        return evaluator.values.of(x)
    return np.ones(typical(fixed(x).shape), x.dtype)


def _emit(
    evaluator: Evaluator,
    function: Any,
    runner: _Call,
    exporter: Exporter,
    outcome: Outcome,
    is_guess: bool,
    label: str,
    refusal: TraceError,
) -> Any:
    runner.expected, _ = runner.typed(outcome)
    remedy = Remedy.STEP if is_guess else Remedy.RETRACE
    runner.mismatch = Check(remedy, f"{label} returns the same type and shape", current.location)
    shape: Shape = runner.expected[0]
    types = [*shape.leaves(), *(fixed(exporter.arrays[k][0].atom).type for k in outcome.written)]
    operands = list(exporter.atoms)
    # NumPy's integer results (positions, counts, tests) are constant between jumps.
    is_numerical = kinds.is_numerical(function) or (
        isinstance(function, Method) and function != Method("view")
    )
    is_discrete = all(t.dtype.kind in "iub" for t in types) and not _has_handles(shape)
    if runner.nature is Nature.PURE and is_numerical and is_discrete:
        operands = [el.stop_gradient(x) if x.is_inexact else x for x in operands]
    # Whatever one call is given, an object may keep and hand back in a later one.
    remembers = runner.nature in (Nature.QUERY, Nature.UNKNOWN)
    if remembers:
        operands.append(evaluator.world_token())
    # Values may decide a result's shape, or a change to a list, even if the result is not used.
    may_vary = any(t.shape for t in types) or exporter.containers
    is_checked = may_vary and not isinstance(function, np.ufunc)
    effect = (
        Effect.WORLD
        if runner.is_ordered
        else Effect.CHECK
        if outcome.error or is_checked or evaluator.could_be_caught()
        else Effect.NONE
    )
    harmless = runner.nature in (Nature.PURE, Nature.TEXT, Nature.QUERY)
    primitive = Opaque(label, runner, (*types, HANDLE), refusal, effect, harmless)
    *results, token = emit(primitive, operands)
    if remembers:
        evaluator.heap.store(evaluator.world, "token", Scalar(token, python=True))
    atoms = iter(results)
    value = shape.rebuild(atoms)
    return _finish(outcome, value, list(atoms), exporter, label)


def _has_handles(shape: Shape) -> bool:
    return (shape.leaf is not None and shape.keys is not None) or any(
        map(_has_handles, shape.items)
    )


def _finish(
    outcome: Outcome, value: Any, written: Sequence[Atom], exporter: Exporter, label: str
) -> Any:
    if outcome.error:
        raise outcome.error
    for k, contents in zip(outcome.written, written):
        exporter.arrays[k][0].assign(contents)
    if outcome.shared or outcome.borrowed:
        for array in (*_traced_arrays(value), *(exporter.arrays[k][0] for k in outcome.shared)):
            array.storage.on_write = _write_refusal(label)
    return value


def _write_refusal(label: str) -> Callable[[], None]:
    location = current.location

    def refuse() -> None:
        raise TraceError(
            "cannot follow this write",
            current.location,
            cause=f"{label} shares this memory since {location}, and wengert has only a copy",
            fix=f"give {label} a copy, or call .copy() on its result",
        )

    return refuse


def _traced_arrays(value: Any) -> list[Array]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _traced_arrays(item)]
    return [value] if isinstance(value, Array) else []
