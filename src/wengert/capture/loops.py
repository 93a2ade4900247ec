"""Keeping a loop as a loop: its body is traced once, with a symbolic counter.

What differs between the start and the end of that trip must be carried. The trip is then undone
and traced again with parameters in those places, until nothing new changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from wengert.capture import branches, forms
from wengert.capture.bytecode import MISSING
from wengert.capture.carried_arrays import CarriedArray, check_aliasing
from wengert.capture.frames import DEAD, EXIT_CODE, Frame, Trip
from wengert.capture.iteration import Cursor, Iteration
from wengert.capture.regions import CannotStage, Region, Site, Slot
from wengert.capture.slots import raw_get
from wengert.errors import TraceError
from wengert.ir import (
    BOOL,
    INT,
    ArrayType,
    Atom,
    Block,
    Effect,
    Extent,
    Var,
    as_atom,
    as_extent,
    current,
    emit,
)
from wengert.library import integers
from wengert.library.operands import dynamic_atom, extent_value
from wengert.library.values import Array
from wengert.library.views import Storage
from wengert.primitives import elementwise as el
from wengert.primitives.control import UNBOUNDED, Loop
from wengert.primitives.effects import Remedy, check

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

MOST_UNROLLED_TRIPS = 3  # A loop this short is simpler unrolled.
MOST_OPERATIONS = 1_000_000  # In one block of a program.
_MOST_PEELED = 2  # Trips that run by themselves first, in case only they differ (`prev = None`).
_MOST_PASSES = 10


def try_for(
    evaluator: Evaluator, frame: Frame, header: int, iterator: Any, leave: Callable[[], None]
) -> bool:
    """Stage the rest of a `for` loop, if that can be done. `leave` ends it as exhausted."""
    site = Site("loop", (frame.code, header), current.location)
    trip = frame.visits[header] = frame.visits.get(header, -1) + 1
    if not _is_due(evaluator, frame, site, header, trip):
        return False
    cursors = iterator.cursors() if isinstance(iterator, Iteration) else None
    if cursors is None:
        evaluator.notes.setdefault(
            site, "unrolled: it does not run over a range, an array or many numbers"
        )
        return False
    trips = reduce(
        lambda a, b: integers.clamp(a, None, b), (cursor.remaining for cursor in cursors)
    )
    is_uneven = getattr(iterator, "strict", False) and len({c.remaining for c in cursors}) > 1
    if is_uneven or (isinstance(trips, int) and trips <= MOST_UNROLLED_TRIPS):
        evaluator.notes.setdefault(site, f"unrolled: it has at most {MOST_UNROLLED_TRIPS} trips")
        return False
    for cursor in cursors:
        cursor.advancing(cursor)

    def begin(counter: Var) -> None:
        frame.stack.append(iterator.item(counter))
        frame.position = header + 1

    def exhausted() -> None:
        frame.visits.pop(header, None)
        leave()

    staging = _Staging(
        evaluator,
        frame,
        site,
        Trip(header, frame.code.loops[header], header + 1, len(frame.stack)),
        trips,
    )
    if not staging.run(begin):
        return False
    for cursor in cursors:
        _move_past(
            evaluator, site, cursor, trips if len(cursors) == 1 and not staging.trip.exits else None
        )
    staging.continue_after(exhausted)
    return True


def _move_past(evaluator: Evaluator, site: Site, cursor: Cursor, trips: Extent | None) -> None:
    if isinstance(trips, int):
        cursor.skip(trips)
    else:
        cursor.advancing = lambda _: evaluator.restart_without(
            site, "its iterator is used again after it"
        )


def try_while(evaluator: Evaluator, frame: Frame) -> bool:
    """Stage the rest of a `while` loop, once it has proved long or has a traced condition."""
    header = frame.position
    site = Site("loop", (frame.code, header), evaluator.locate(frame))
    trip = frame.visits[header] = frame.visits.get(header, -1) + 1
    in_arm = (
        evaluator.region is not None
        and evaluator.region.frame is frame
        and evaluator.region.trips is None
    )
    if not (in_arm or trip >= MOST_UNROLLED_TRIPS):
        return False
    if not _is_due(evaluator, frame, site, header, evaluator.hints.failed(site)):
        return False

    def begin(_: Var) -> None:
        frame.position = header
        evaluator.step(frame)

    staging = _Staging(
        evaluator,
        frame,
        site,
        Trip(header, frame.code.loops[header], header, len(frame.stack)),
        UNBOUNDED,
    )
    if not staging.run(begin):
        return False
    staging.continue_after(None)
    return True


def _is_due(evaluator: Evaluator, frame: Frame, site: Site, header: int, trip: int) -> bool:
    failures = evaluator.hints.failed(site)
    if len(current.scope.ops) > MOST_OPERATIONS:
        raise TraceError(
            f"this loop unrolls to more than {MOST_OPERATIONS:,} operations",
            site.location,
            cause=evaluator.notes.get(site, "it is followed one step at a time, to find an error"),
            fix="change the loop so that it can be kept, or run fewer trips in one call",
        )
    if failures > _MOST_PEELED:
        evaluator.notes[site] = f"unrolled: {evaluator.hints.failures[site][1]}"
    body = frame.code.loops.get(header)
    if body is None or (frame.consumer is None and frame.code.yields_within(body)):
        return False
    return trip == failures <= _MOST_PEELED and not (
        evaluator.mode.stepwise and not evaluator.region
    )


class _Staging:
    def __init__(
        self, evaluator: Evaluator, frame: Frame, site: Site, trip: Trip, trips: Extent
    ) -> None:
        self.evaluator, self.frame, self.site, self.trip, self.trips = (
            evaluator,
            frame,
            site,
            trip,
            trips,
        )
        self.least, self.most = integers.bounds(trips) if trips != UNBOUNDED else (1, UNBOUNDED)
        self.examples: dict[Slot, list[Any]] = {}  # The start, and the ends of earlier passes.
        self.forms: dict[Slot, forms.Form] = {}
        self.strides: dict[Slot, int] = {}  # Integers that gain the same on each trip.
        self.storages: dict[Storage, None] = {}
        self.collectors: dict[int, Any] = {}
        self.needs_a_trip = False

    def run(self, begin: Callable[[Var], None]) -> bool:
        evaluator, frame = self.evaluator, self.frame
        before, outer_trip, visits = (
            frame.save()._replace(position=self.trip.header),
            frame.trip,
            frame.visits,
        )
        position, region = frame.position, None
        try:
            for number in range(_MOST_PASSES):
                frame.restore(before)
                starts = self._starts()
                try:
                    with evaluator.attempt(self.site, frame, self.trips) as region:
                        frame.trip, frame.visits = self.trip, {}
                        region.is_first_pass = number == 0
                        finish = self._pass(region, starts, begin)
                finally:
                    frame.trip, frame.visits = outer_trip, visits
                    frame.restore(before)
                if finish is not None:
                    break
            else:
                raise forms.Mismatch("the types of its variables keep changing")
        except (CannotStage, Exception) as error:
            if isinstance(error, CannotStage) and error.region is not region:
                raise
            known = (
                error.reason
                if isinstance(error, CannotStage)
                else str(error)
                if isinstance(error, forms.Mismatch)
                else None
            )
            evaluator.hints.fail(self.site, known or f"its body raised {type(error).__name__}")
            frame.position = position
            return False
        finish()
        peeled = evaluator.hints.failed(self.site)
        evaluator.notes[self.site] = (
            "kept as a loop" + f", after {peeled} trip(s) by themselves" * bool(peeled)
        )
        return True

    def _starts(self) -> list[tuple[forms.Form, Any, Atom]]:
        leaves = [
            leaf
            for slot, form in self.forms.items()
            for leaf in form.leaves(self.examples[slot][0])
        ]
        return [(form, value, form.atom(value)) for form, value in leaves]

    def _start_of(self, slot: Slot, value: Any) -> Any:
        """DEAD, if the first trip is sure to assign a variable before anything reads it."""
        frame = self.frame
        if slot.owner is not frame.locals or slot.key >= len(frame.code.local_names):
            return value
        if frame.code.is_live(slot.key, self.trip.resume):
            return value
        if self.least > 0 or not frame.code.is_live(slot.key, self.trip.header):
            return DEAD
        self.needs_a_trip |= value is MISSING
        return DEAD if value is MISSING else value

    def _pass(
        self,
        region: Region,
        starts: list[tuple[forms.Form, Any, Atom]],
        begin: Callable[[Var], None],
    ) -> Callable[[], None] | None:
        """Trace one trip. If nothing new changed, return the function that emits the loop."""
        evaluator, frame = self.evaluator, self.frame
        region.collectors = self.collectors
        before = frame.locals.copy()
        counter = Var(ArrayType((), INT))
        counter.bounds = (0, max(self.most - 1, 0))
        params = [Var(atom.type) for _, _, atom in starts]
        contents = [Var(storage.type) for storage in self.storages]
        region.params = {counter, *params, *contents}
        placeholders = self._install(counter, params, contents)
        arrays = [
            CarriedArray(k, start, placeholder, region)
            for k, ((_, start, _), placeholder) in enumerate(zip(starts, placeholders))
            if isinstance(placeholder, Array)
        ]
        installed = {slot: raw_get(slot.owner, slot.key) for slot in self.forms}
        try:
            begin(counter)
            evaluator.run(frame)
            branches.end_trip(frame)
        finally:
            for array in reversed(arrays):
                array.stop_watching()

        changed = {
            Slot(frame.locals, k): old
            for k, old in enumerate(before[:-1])
            if frame.locals[k] is not old
        }
        ends = {
            slot: raw_get(slot.owner, slot.key) for slot in (*self.forms, *changed, *region.slots)
        }
        if not self._is_settled(region, ends, {**changed, **region.slots}, installed):
            return None
        end_leaves = [leaf for slot, form in self.forms.items() for leaf in form.leaves(ends[slot])]
        forms.require_outer_extents([p.type for p in params], [region])
        results = [
            param if value is DEAD else form.atom(value)
            for (form, value), param in zip(end_leaves, params)
        ]
        results += [storage.value for storage in self.storages]
        settle = check_aliasing(
            evaluator, self.site, region, arrays, [v for _, v in end_leaves], self._range_of_trips()
        )
        if self.trip.exits:
            results.insert(0, el.equal(dynamic_atom(frame.locals[EXIT_CODE]), 0))
        body = Block(
            [counter, *[Var(ArrayType((), BOOL))] * bool(self.trip.exits), *params, *contents],
            region.scope.ops,
            results,
        )
        self._check_effects(body)
        return partial(self._emit, region, body, starts, settle)

    def _range_of_trips(self) -> tuple[int, int]:
        return (min(self.least, 1), UNBOUNDED) if self.trip.exits else (self.least, self.most)

    def _install(self, counter: Var, params: list[Var], contents: list[Var]) -> list[Any]:
        placeholders: list[Any] = []
        for slot, form in self.forms.items():
            start, first = self.examples[slot][0], len(placeholders)
            for (leaf, _), param in zip(form.leaves(start), params[first:]):
                placeholders.append(
                    leaf.leaf(self._advanced(slot, counter) if slot in self.strides else param)
                )
            if form.value is not DEAD:
                value = form.build(iter(placeholders[first:]))
                forms.freeze_records(self.evaluator, form, [value], self.site)
                branches.set_slot(self.evaluator, self.frame, slot, value)
        self.frame.locals[EXIT_CODE] = 0
        for storage, param in zip(self.storages, contents):
            self.evaluator.before_write(storage)
            storage.value = param
        return placeholders

    def _advanced(self, slot: Slot, trips: Extent) -> Atom:
        return dynamic_atom(self.examples[slot][0]) + as_atom(trips) * self.strides[slot]

    def _is_settled(
        self,
        region: Region,
        ends: dict[Slot, Any],
        starts: dict[Slot, Any],
        installed: dict[Slot, Any],
    ) -> bool:
        before = (dict(self.forms), dict(self.strides), len(self.storages))
        for slot, end in ends.items():
            examples = self.examples.setdefault(slot, [self._start_of(slot, starts.get(slot))])
            examples.append(end)
            try:
                form = self.forms[slot] = forms.unify(
                    self.evaluator, examples, starts.get(slot, DEAD)
                )
            except forms.Mismatch as error:
                raise forms.Mismatch(f"{branches.name_of(self.frame, slot)} {error}") from None
            forms.freeze_records(self.evaluator, form, [examples[0], end], self.site, [region])
            self._find_stride(
                slot,
                form,
                installed.get(slot, examples[0]),
                end,
                slot not in before[0] or before[0][slot].type is None,
            )
        self.storages.update(dict.fromkeys(region.storages))
        for slot, form in self.forms.items():
            # Memory that was written through a name that is now carried may need no promotion.
            for _, start in (
                form.leaves(self.examples[slot][0]) if form != before[0].get(slot) else ()
            ):
                if isinstance(start, Array):
                    self.storages.pop(start.storage, None)
        has_room = self._make_room(region)
        carried = [
            {slot: form for slot, form in found.items() if form != forms.Form()}
            for found in (before[0], self.forms)
        ]
        return (
            has_room
            and carried[0] == carried[1]
            and before[1:] == (self.strides, len(self.storages))
        )

    def _find_stride(
        self, slot: Slot, form: forms.Form, start: Any, end: Any, is_new: bool
    ) -> None:
        """Guess a stride when an integer is first seen to change, and drop it if it ever fails."""
        guess = self.strides.pop(slot, None)
        if form.kind is int and not self.trip.exits and DEAD is not start and end is not DEAD:
            gain = integers.difference(dynamic_atom(end, INT), dynamic_atom(start, INT))
            if isinstance(gain, int) and (is_new or gain == guess):
                reach = abs(gain) * self.most + max(
                    map(abs, integers.bounds(dynamic_atom(self.examples[slot][0], INT)))
                )
                if reach < 2**63:
                    self.strides[slot] = gain

    def _make_room(self, region: Region) -> bool:
        has_room = not region.needs_another_pass
        for collector in self.collectors.values():
            if id(collector.target) in region.containers_read:
                raise forms.Mismatch("it reads a list that it appends to")
            has_room &= collector.follow_last(self.evaluator, region)
            buffers, needed = collector.buffers, region.appends.get(collector, 0) * self.most
            if needed > collector.capacity and not collector.is_guessing:
                collector.reserve(self.evaluator, needed)
                self.storages = {s: None for s in self.storages if s not in buffers}
                has_room = False
        return has_room

    def _check_effects(self, body: Block) -> None:
        if self.trips == UNBOUNDED and not self.trip.exits:
            raise forms.Mismatch("nothing ends it")
        # Reverse mode runs such a loop twice: once to count its trips, or once to refill its tapes.
        if body.effect == Effect.WORLD and (self.trip.exits or not isinstance(self.trips, int)):
            raise forms.Mismatch("it calls Python, and its number of trips is computed")

    def _emit(
        self,
        region: Region,
        body: Block,
        starts: list[tuple[forms.Form, Any, Atom]],
        settle: Callable[[list[Any]], None],
    ) -> None:
        evaluator, exits = self.evaluator, bool(self.trip.exits)
        current.location = self.site.location
        if self.needs_a_trip:
            check(as_atom(self.trips) > 0, Remedy.STEP, "a loop runs at least once")
        operands = [as_atom(self.trips), *[el.TRUE] * exits, *(atom for _, _, atom in starts)]
        finals = emit(
            Loop(exits, self.most if self.most < UNBOUNDED else None),
            [*operands, *(s.value for s in self.storages)],
            [body],
        )[exits:]
        for storage, final in zip(self.storages, finals[len(starts) :]):
            evaluator.before_write(storage)
            storage.value = final
        made = [form.leaf(final) for (form, _, _), final in zip(starts, finals)]
        settle(made)
        remaining = iter(made)
        for slot, form in self.forms.items():
            value = form.build(remaining)
            forms.freeze_records(evaluator, form, [value], self.site)
            if slot in self.strides:
                value = extent_value(as_extent(self._advanced(slot, self.trips)))
            branches.set_slot(evaluator, self.frame, slot, value)
        if evaluator.region is not None:
            inherited = {
                c: n * self.most
                for c, n in region.appends.items()
                if c not in self.collectors.values()
            }
            evaluator.region.appends = Counter(evaluator.region.appends) + Counter(inherited)
        for collector in self.collectors.values():
            collector.finish(evaluator)

    def continue_after(self, exhausted: Callable[[], None] | None) -> None:
        """Branch on the exit code, to wherever the last trip was going."""
        frame, trip = self.frame, self.trip
        code, frame.locals[EXIT_CODE] = dynamic_atom(frame.locals[EXIT_CODE]), 0
        frame.visits.pop(trip.header, None)
        join = frame.code.join(trip.header, beyond=trip.body)

        def take(k: int) -> None:
            def this() -> None:
                frame.position = trip.exits[k]

            if k == len(trip.exits):
                assert exhausted is not None
                exhausted()
            elif k == len(trip.exits) - 1 and exhausted is None:
                this()
            else:
                branches.fork(
                    self.evaluator,
                    frame,
                    el.equal(code, k + 1),
                    [this, lambda: take(k + 1)],
                    trip.exits[k],
                    join,
                )

        take(0)
