"""The run-time half of a function that is called whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from wengert.capture.bytecode import MISSING
from wengert.capture.heap import Heap
from wengert.capture.journal import Journal, Place, current_journal
from wengert.ir import Bailout
from wengert.library import tracer
from wengert.operators.signatures import parts_of
from wengert.primitives.effects import Check, Remedy
from wengert.rules.lending import Form
from wengert.rules.reach import Reach, Spot

_TRACE_IT = Check(Remedy.GROW, "a function with a rule keeps to its own state", None)


class Sharing:
    """Neither a function nor the traced code around it may change what the other can see."""

    def __init__(self, heap: Heap, roots: list[Any], on_failure: Callable[[], None]) -> None:
        self.heap: Heap | None = heap  # Until the capture has ended.
        self.on_failure = on_failure
        self.reach = Reach(roots)
        self.has_failed = self.reach.is_too_large
        self.read: list[Spot] = []
        self.changed: set[Spot] = set()

    @property
    def spots(self) -> list[Spot]:
        """Once the capture has ended, only those that the program reads are watched."""
        return self.read if self.heap is None else self.reach.spots(self.heap)

    def fail(self) -> NoReturn:
        self.has_failed = True
        self.on_failure()
        raise Bailout(_TRACE_IT)

    def check(self) -> None:
        heap = self.heap
        if self.has_failed:
            self.fail()
        if heap is None:
            return
        is_written = any(x.is_written(heap) for x in self.spots)
        if is_written or any(x.is_read(heap) for x in self.changed):
            self.fail()
        if id(tracer.active.tracer) != id(heap.session):
            self.read = [x for x in self.spots if x.is_read(heap)]
            self.heap, self.reach = None, Reach(())

    def sees_changes_of(self, other: Sharing) -> bool:
        return any(not x.is_count for x in other.changed.intersection(self.spots))

    def changes(self, before: dict[Spot, Any], is_spoilt: bool) -> dict[Spot, Any]:
        """If the program has read any of them, they are undone, and the call starts again."""
        before = dict.fromkeys(self.spots, MISSING) | before  # It may have set new names.
        heap, changed = self.heap, {x: saved for x, saved in before.items() if not x.holds(saved)}
        if is_spoilt or any(heap is None or x.is_read(heap) for x in changed):
            for x, saved in changed.items():
                x.restore(saved)
            self.fail()
        return changed


class Outcome(NamedTuple):
    form: Form
    written: tuple[int, ...]  # The arrays among the arguments that have changed.
    leaves: list[Any]  # Those of the result, and then those arrays.
    error: Exception | None
    before: dict[Spot, Any]  # What it is known to have overwritten.
    changed: set[Spot]  # Those, and what it changed while it was being watched in full.


def take_back(journal: Journal) -> bool:
    """Undo the whole calls that remain to be replayed, if the next has left values behind.

    They may be differentiated, and a program that found them there would take them for constants.
    """
    entries = journal.outcomes[journal.position :]
    if all(x.is_count for x in entries[0].outcome.changed):
        return False
    for entry in reversed(entries):
        for x, saved in entry.outcome.before.items() if isinstance(entry.outcome, Outcome) else ():
            x.restore(saved)
    del journal.outcomes[journal.position :]
    return True


@dataclass
class Runner:
    arguments: Callable[..., Any]
    originals: list[Any]  # The outside objects among them.
    sharing: Sharing | None  # None if it may only replay what an earlier program has done.
    place: Place | None  # None if it keeps no journal.
    may_return_objects: bool
    expected: Any = field(init=False)
    mismatch: Check = field(init=False)

    def expect(self, outcome: Outcome, mismatch: Check) -> None:
        self.expected, self.mismatch = outcome[:2], mismatch

    def give_up(self) -> NoReturn:
        if self.sharing is not None:
            self.sharing.fail()
        raise Bailout(_TRACE_IT)

    def perform(self, values: Sequence[Any]) -> Outcome:
        if self.sharing is None:
            self.give_up()
        objects = () if self.place is None else current_journal().objects
        (function, args, keywords), arrays = self.arguments(values, objects)
        given = args, keywords
        contents, members = [x.tobytes() for x in arrays], self._members(given)
        before = {x: x.saved() for x in self.sharing.spots}
        try:
            value, error = function(*args, **dict(keywords)), None
        except Exception as raised:
            value, error = None, raised
        written = tuple(k for k, x in enumerate(arrays) if x.tobytes() != contents[k])
        leaves: list[Any] = []
        form = Form(type(error)) if error else Form.of(value, leaves)
        leaves = [np.array(x, order="C") for x in (*leaves, *(arrays[k] for k in written))]
        is_lost = [*map(id, members)] != [*map(id, self._members(given))]  # It changed a copy.
        is_spoilt = is_lost or (form.holds_objects and not self.may_return_objects)
        before = self.sharing.changes(before, is_spoilt)
        return Outcome(form, written, leaves, error, before, self.sharing.changed.union(before))

    def _members(self, value: Any) -> list[Any]:
        """All that the copied containers hold."""
        parts = parts_of(value)
        if parts is None or any(value is x for x in self.originals):
            return []
        found = [*parts.values(), *getattr(value, "__dict__", {}).values()]
        return [*found, *(x for part in parts.values() for x in self._members(part))]

    def outcome(self, values: Sequence[Any]) -> Outcome:
        if self.sharing is not None:
            self.sharing.check()
        if self.place is None:
            return self.perform(values)
        outcome: Outcome = current_journal().once(lambda: self.perform(values), self.place, False)
        if self.sharing is not None and self.sharing.heap is not None:
            self.sharing.changed |= outcome.changed
        return outcome

    def __call__(self, *values: Any) -> Sequence[Any]:
        outcome = self.outcome(values)
        if outcome.error and self.place is None:
            raise outcome.error
        if outcome[:2] != self.expected:
            raise Bailout(self.mismatch)
        return outcome.leaves
