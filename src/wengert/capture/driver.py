"""Capturing a call, and running the programs captured for a function until one fits."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from wengert.backends import nan_finder
from wengert.backends.choice import Backend, Executable
from wengert.capture import sharing
from wengert.capture.evaluator import DEEPEST_CALL, Evaluator
from wengert.capture.export import Exporter
from wengert.capture.guards import Source
from wengert.capture.hints import Hints
from wengert.capture.journal import Journal
from wengert.capture.regions import Deferred, Restart
from wengert.capture.session import Mode
from wengert.capture.variants import Shelf, Variant, listening
from wengert.errors import Location, RetraceWarning, TraceError
from wengert.ir import Atom, Bailout, Block, located, walk
from wengert.ir.verifier import verify
from wengert.library import tracer
from wengert.locks import brief_lock
from wengert.primitives.effects import Opaque, Remedy
from wengert.transforms.simplify import simplify

RETRACES_BEFORE_WARNING = 6
_MOST_ATTEMPTS = 200


class Captures(Shelf):
    """The programs captured for one function, and the way to call it through them."""

    compiles_all = False  # True where rounding must not depend on which calls came earlier.

    def __init__(
        self, backend: Backend, is_prepared: bool, touch: Callable[..., None] | None = None
    ) -> None:
        super().__init__()
        self.backend = backend
        self.is_prepared = is_prepared  # Then the function is always the same object.
        self.touch = touch
        self.hints = Hints()
        self.retraces = 0
        self.written_paths: set[str] = set()
        self.searches_for_nans = backend != "nans"  # Under `debug_nans`, with programs for that.
        self._searcher: Captures | None = None

    def prepare(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Capture and compile, with no effect on the world."""
        try:
            variant = self._capture(function, args, kwargs, Mode(), Journal(), is_preparing=True)[0]
        except Deferred:
            return
        if variant.raises is not None:
            raise variant.raises

    def call(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        stopped: tuple[Variant, Bailout] | None = None,
    ) -> Any:
        """`stopped` tells of a program without effects that has been tried already."""
        if nan_finder.is_searching() and self.searches_for_nans:
            self._searcher = self._searcher or Captures("nans", self.is_prepared, self.touch)
            return self._searcher.call(function, args, kwargs)
        journal, mode = Journal(), Mode(masked=self.backend == "nans")
        cause: tuple[Location | None, str] | None = None
        if stopped:
            mode, cause = _next_mode(mode, *stopped), _cause(stopped[1])
        for variant in self.variants:
            if (stopped and variant is stopped[0]) or not _suffices(variant.mode, mode):
                continue
            if variant.keywords != kwargs.keys():  # It has assumed nothing that has since failed.
                continue
            entered = variant.enter(function, args, kwargs)
            if type(entered) is int:
                guard = variant.guards[entered]
                cause = cause or (guard.location, f"{guard.path} {guard.claim}")
                continue
            try:
                result = variant.run(entered[0], entered[1], journal)
            except Bailout as bailout:
                mode, cause = _next_mode(mode, variant, bailout), _cause(bailout)
            else:
                self.prefer(variant)
                return result
        self._count_retrace(cause)
        return self._capture_and_run(function, args, kwargs, mode, journal)

    def _capture_and_run(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        mode: Mode,
        journal: Journal,
    ) -> Any:
        while True:
            variant, inputs, objects = self._capture(function, args, kwargs, mode, journal)
            try:
                try:
                    return variant.run(inputs, objects, journal)
                except Bailout as bailout:
                    if _remedy(bailout) is not Remedy.RETRACE or not variant.executable.is_native:
                        raise
                    # Native code has rounded a guarded value differently from the capture.
                    reference = Executable(variant.executable.program, "numpy")
                    return replace(variant, executable=reference).run(inputs, objects, journal)
            except Bailout as bailout:
                mode = _stricter(variant.mode, _next_mode(variant.mode, variant, bailout), bailout)

    def _count_retrace(self, cause: tuple[Location | None, str] | None) -> None:
        if self.hints.escapes:
            cause = cause or (self.hints.escapes_at, "compiled code is not given Python objects")
        if cause is None or not self.is_prepared:
            return
        self.retraces += 1
        if self.retraces == RETRACES_BEFORE_WARNING:
            location, claim = cause
            where = f"\n{location.describe()}" if location else ""
            message = f"this function keeps being traced again, which is right but slow.{where}"
            message += f"\n  It assumes that {claim}."
            file, line = (location.file, location.line) if location else ("<wengert>", 0)
            warnings.warn_explicit(message, RetraceWarning, file, line)

    def _capture(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        mode: Mode,
        journal: Journal,
        is_preparing: bool = False,
    ) -> tuple[Variant, Sequence[Any], Sequence[Any]]:
        """A new program, with the inputs and the objects that it was traced on."""
        for _ in range(_MOST_ATTEMPTS):
            hints = self.hints.draft()
            if hints.escapes:  # There is no going back once compiled code has run.
                mode = Mode(stepwise=True, unrolled=True, guarded=True, masked=True)
            evaluator = Evaluator(hints, mode, journal, is_preparing)
            journal.objects = ()
            try:
                with listening() as outdated, journal, _capturing(evaluator):
                    variant = self._trace(evaluator, function, args, kwargs)
                    self.keep(variant, outdated)
                return variant, evaluator.heap.inputs.examples, journal.objects
            except Restart:
                pass
            except Bailout as bailout:
                mode = _stricter(mode, _next_mode(mode, None, bailout), bailout)
            except _Doubtful:
                mode = mode._replace(guarded=True)
            finally:
                hints.publish()
        raise TraceError("cannot trace this function", cause="its capture keeps starting again")

    def _trace(
        self, evaluator: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Variant:
        heap, prologue = evaluator.heap, evaluator.heap.prologue
        root = prologue.fixed(function, "f") if self.is_prepared else Source("f", "f")
        prologue.require(root, f"len(args) != {len(args)}", "gets as many arguments")
        prologue.require(
            root,
            f"kwargs.keys() != {set(kwargs)}" if kwargs else "kwargs",
            "gets the same keywords",
        )
        traced = [
            heap.adopt(x, prologue.read(f"args[{k}]", f"args[{k}]")) for k, x in enumerate(args)
        ]
        named = {k: heap.adopt(x, prologue.read(f"kwargs[{k!r}]", k)) for k, x in kwargs.items()}
        raises = None
        try:
            result = evaluator.call(heap.adopt(function, root), traced, named)
        except (Exception, SystemExit) as error:
            # An arm that this call does not take, or a widened number, may be to blame.
            if (evaluator.has_speculated or evaluator.has_widened) and not evaluator.mode.guarded:
                raise _Doubtful from None
            if isinstance(error, TraceError):
                raise error.with_traceback(None) from None  # It names the line that matters.
            raises, result = _with_users_line(error), error.args
        self.written_paths |= {record.source.path for record in heap.written()}
        if self.touch and raises is None:
            self.touch(evaluator, (*traced, *named.values()))
        _check_assumptions(evaluator)
        exporter = Exporter(heap)
        for key, x in kwargs.items():
            if result is named[key] and isinstance(x, tuple):
                exporter.keep_identity(result, prologue.read(f"kwargs[{key!r}]", key), x)
        expression = exporter.expression(result)
        exporter.flush()
        destinations = exporter.destinations()
        hidden = _differentiated_values(evaluator) if self.backend == "nans" else []
        results = [*exporter.atoms, *hidden]
        program = simplify(Block(heap.inputs.params, evaluator.root.ops, results))
        verify(program)
        is_reusable = raises is None and not evaluator.has_escaped
        # Another program for the same keywords is compiled once it has proved hot. But if the
        # first has set up some state, as an optimiser's first step does, the second will last.
        alike = [v for v in self.variants if v.keywords == kwargs.keys()]
        will_last = not alike or (len(alike) == 1 and alike[0].writes)
        is_main = is_reusable and (will_last or self.compiles_all)
        backend = "auto" if self.backend == "native" and not is_main else self.backend
        executable = Executable(program, backend, len(hidden))
        calls_python = any(isinstance(op.primitive, Opaque) for op in walk(program.ops))
        is_quick = is_reusable and not calls_python
        variant = Variant(
            enter=prologue.finish(),
            executable=executable,
            leave=exporter.finish(expression),
            destinations=exporter.function("objects", [f"return [{destinations}]"]),
            quick=prologue.joined(executable, exporter, expression, destinations)
            if is_quick
            else None,
            mode=evaluator.mode,
            guards=prologue.guards,
            notes=evaluator.notes,
            writes=any(heap.written()) or bool(heap.inputs.written()),
            is_reusable=is_reusable,
            raises=raises,
            called=evaluator.called,
            keywords=set(kwargs),
        )
        if raises is not None and evaluator.is_preparing and not calls_python:
            raises.args = tuple(x for x in raises.args if evaluator.is_plain(x))
        elif raises is not None and evaluator.is_preparing:
            raise Deferred
        return variant


def _differentiated_values(evaluator: Evaluator) -> list[Atom]:
    """A derivative may be finite where the value, which it does not need, is NaN."""
    defined = {y for op in evaluator.root.ops for y in op.results}
    return [y for y in evaluator.values_differentiated if y in defined]


class _Doubtful(BaseException):
    """An error that plain Python might not have raised."""


def _check_assumptions(evaluator: Evaluator) -> None:
    """Begin again if, now that all is known, the capture took something for granted."""
    heap, hints = evaluator.heap, evaluator.hints
    if evaluator.has_escaped:
        return
    heap.inputs.guard_writes()
    heap.guard_distinctness()
    sharing.guard(evaluator)
    rewritten = {r.paths[key] for r in heap.written() for key in r.writes() if key in r.paths}
    counters = (rewritten & heap.inputs.baked) - hints.changing
    is_unsound = evaluator.has_widened and evaluator.types_matter
    if counters or is_unsound:
        hints.changing |= counters
        hints.exact_types |= is_unsound
        raise Restart


def _with_users_line(error: BaseException) -> BaseException:
    location = error.__dict__.pop("_wengert_location", None)
    if location is not None:
        error.add_note(f"Raised while wengert traced\n{location.describe()}")
        while error.__traceback__ and error.__traceback__.tb_next:  # Skip the evaluator's frames.
            error.__traceback__ = error.__traceback__.tb_next
    return error


def _remedy(bailout: Bailout) -> Remedy:
    return bailout.primitive.remedy  # type: ignore[attr-defined,no-any-return]


def _cause(bailout: Bailout) -> tuple[Location | None, str] | None:
    claim = getattr(bailout.primitive, "claim", None)
    return (bailout.primitive.location, claim) if claim else None  # type: ignore[attr-defined]


def _next_mode(mode: Mode, variant: Variant | None, bailout: Bailout) -> Mode:
    """How to go on after a program has stopped. Where there is no going on, this raises."""
    remedy, error = _remedy(bailout), getattr(bailout.primitive, "error", None)
    if remedy is Remedy.GROW and error:
        error()
    elif error and (remedy is Remedy.RAISE or (variant and not variant.writes)):
        try:
            error(*bailout.witnesses)
        except Exception as raised:
            if remedy is not Remedy.RAISE:
                raised._wengert_location = bailout.primitive.location  # type: ignore[attr-defined]
            raise _with_users_line(raised) from None
    if remedy is Remedy.MASK:
        return mode._replace(masked=True)
    return _slower(mode) if remedy is Remedy.STEP else mode


def _slower(mode: Mode) -> Mode:
    return mode._replace(stepwise=True, unrolled=mode.stepwise)


def _stricter(old: Mode, new: Mode, bailout: Bailout) -> Mode:
    """A program has stopped on the very inputs that it was captured for."""
    if new != old or _remedy(bailout) is Remedy.GROW:
        return new
    if not old.unrolled:
        return _slower(old)
    location, claim = _cause(bailout) or (None, "")
    raise TraceError(
        "cannot trace this function", location, f"it is not repeatable that {claim}"
    ) from None


def _suffices(mode: Mode, needed: Mode) -> bool:
    return all(map(operator.ge, mode, needed))


_depth_lock = brief_lock()
_users_limits: list[int] = []


@contextmanager
def _capturing(evaluator: Evaluator) -> Iterator[None]:
    # One call of the user's takes about ten of the evaluator's.
    with _depth_lock:
        _users_limits.append(_users_limits[0] if _users_limits else sys.getrecursionlimit())
        sys.setrecursionlimit(_users_limits[0] + 12 * DEEPEST_CALL)
    outer = tracer.active.tracer
    tracer.active.tracer = evaluator
    try:
        with evaluator.root, located(None), np.errstate(all="ignore"):
            yield
    finally:
        tracer.active.tracer = outer
        with _depth_lock:
            limit = _users_limits.pop()
            if not _users_limits:
                sys.setrecursionlimit(limit)
