"""One attempt to capture one call: the program so far, and what the library asks of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from wengert.capture.heap import Heap
from wengert.capture.hints import Hints
from wengert.capture.journal import Journal
from wengert.capture.lazy import Values
from wengert.capture.regions import CannotStage, Region, Restart, Site, shares_integers
from wengert.errors import TraceError
from wengert.ir import Atom, Const, Extent, Op, Scope, Var, current
from wengert.library.values import pin
from wengert.library.views import Storage
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Opaque, Remedy, check
from wengert.primitives.ruled import Use


class Mode(NamedTuple):
    """How carefully to capture. Each flag is set only after a quicker capture has failed."""

    stepwise: bool = False  # Outside loops, test each of Python's preconditions at once.
    unrolled: bool = False  # And keep no loop either.
    guarded: bool = False  # Follow only the arm of a branch that this call takes.
    masked: bool = False  # Give derivatives strong zeros.


class Session:
    def __init__(self, hints: Hints, mode: Mode, journal: Journal, is_preparing: bool) -> None:
        self.hints, self.mode, self.journal, self.is_preparing = hints, mode, journal, is_preparing
        self.root = Scope(shares_integers)
        self.region: Region | None = None
        self.values = Values(self, self.root)
        self.heap = Heap(self)
        self.notes: dict[Site, object] = {}  # What became of each loop and branch, for `explain`.
        self.classes: dict[int, type] = {}  # Those that the function itself defined.
        self.differentiated: set[Atom] = set()
        self.values_differentiated: list[Atom] = []
        self.uses: list[Use] = []  # Of each derivative that is being taken, outermost first.
        self.placeholders: set[Atom] = set()
        self._constant: set[Atom] = set()
        self.swapped: set[Any] = set()
        self.has_speculated = False  # An arm was traced that this call may not take.
        self.has_widened = False
        self.types_matter = False
        self.has_escaped = False
        self.taint: tuple[Atom, TraceError] | None = None  # Set once objects have escaped.

    # What the library asks.

    def peek(self, x: Atom) -> Any:
        arms = [region for region in self.regions() if region.trips is None]
        if arms and not isinstance(x, Const):
            raise CannotStage(arms[-1], "an arm needs a computed value in Python")
        return self.values.of(x)

    def decide(self, condition: Atom) -> bool:
        try:
            answer = bool(self.peek(condition))
        except CannotStage as signal:
            if signal.region is not self.region or signal.region.choose is None:
                raise
            return signal.region.choose(condition)
        check(condition if answer else ~condition, Remedy.RETRACE, f"a condition is {answer}")
        return answer

    def constant(self, x: Atom) -> Any:
        return self.heap.inputs.constant(x) if x in self.heap.inputs.sources else pin(x)

    def room(self, place: Hashable, guess: int) -> int:
        return max(guess, self.hints.room.get(place, 0))

    def needs_room(self, place: Hashable, ok: Atom, more: int) -> None:
        room = self.hints.room

        def grow() -> None:
            room[place] = max(more, room.get(place, 0))

        check(ok, Remedy.GROW, "a table has room", grow)

    def pin_identity(self, thing: Any) -> None:
        self.heap.pin_identity(thing)

    def holds(
        self,
        ok: Atom,
        claim: str,
        error: Callable[..., object] | None = None,
        witnesses: Sequence[Atom] = (),
    ) -> bool:
        if isinstance(ok, Const):
            return bool(ok.value)
        if self.mode.stepwise and self.region is None:
            return self.decide(ok)
        if error is None or self.could_be_caught():
            error, witnesses = None, ()
        check(ok, Remedy.STEP, claim, error, witnesses)
        return True

    def before_write(self, storage: Storage) -> None:
        if self.region is not None and storage.region is not self.region:
            self.region.storages.setdefault(storage, storage.value)

    def depends_on_layout(self, storage: Storage) -> None:
        self.heap.inputs.guard_layout(storage)

    def depends_on_scalar_types(self) -> None:
        self.types_matter = True

    # What the evaluator adds.

    def could_be_caught(self) -> bool:
        """Whether an exception raised now might meet a handler."""
        raise NotImplementedError

    def assigns(self, name: str) -> bool:
        """Whether the running code has an assignment to a variable or attribute of this name."""
        raise NotImplementedError

    # Regions.

    def regions(self) -> list[Region]:
        return list(self.region.chain()) if self.region else []

    @contextmanager
    def attempt(self, site: Site, frame: object, trips: Extent | None) -> Iterator[Region]:
        """Trace into a new region. All changes to older state are undone on the way out."""
        region = self.region = Region(site, self.region, frame, trips)
        try:
            with region.scope:
                yield region
        finally:
            self.region = region.parent
            self.heap.undo(region)

    def restart_without(self, site: Site, reason: str) -> NoReturn:
        """Take back a staging that is already part of the program."""
        self.hints.fail(site, reason)
        raise Restart

    def take_since(self, position: int) -> list[Op]:
        """Remove the latest operations of the current scope, for a transform to emit again."""
        if current.scope is self.root:
            self.values.rewind(position)
        taken = current.scope.ops[position:]
        del current.scope.ops[position:]
        return taken

    # What may be differentiated.

    def is_active(self, x: Atom) -> bool:
        """False if no derivative that is being taken can depend on `x`."""
        pending, seen = [x], set()
        in_regions = set().union(*(region.params for region in self.regions()))
        while pending and self.differentiated:
            y = pending.pop()
            if (
                y in self.differentiated
                or y in self.placeholders
                or (y in in_regions and y.is_inexact)
            ):
                return True
            if isinstance(y, Var) and y.op and y not in seen and y not in self._constant:
                seen.add(y)
                if y.op.primitive is not el.stop_gradient and y.op.primitive.differentiable:
                    pending += y.op.inputs()
        self._constant |= seen
        return False

    def tainted(self, x: Atom, is_bits: bool = False) -> Atom:
        """A value from outside. Code that has escaped may have computed it from the input."""
        if self.taint is None or not (x.is_inexact or is_bits):
            return x
        token, refusal = self.taint
        return Opaque("taint", lambda value, _: (value,), (x.type,), refusal)(x, token)

    def made_class(self, thing: object) -> bool:
        return id(thing) in self.classes
