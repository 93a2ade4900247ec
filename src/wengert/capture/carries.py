"""What a loop carries from one trip to the next, as learned from passes over its body."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wengert.capture import branches, forms, resized
from wengert.capture.bytecode import MISSING
from wengert.capture.frames import DEAD, Frame, Trip
from wengert.capture.regions import Region, Site, Slot
from wengert.capture.slots import raw_get
from wengert.ir import INT, Atom, Extent, as_atom, as_extent
from wengert.library import integers
from wengert.library.operands import dynamic_atom, extent_value
from wengert.library.values import Array
from wengert.library.views import Storage
from wengert.primitives.control import UNBOUNDED

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Leaf = tuple[forms.Form, Any]


class Carries:
    """The slots that a trip assigns, the memory that it writes, and the lists that it extends."""

    def __init__(
        self,
        evaluator: Evaluator,
        frame: Frame,
        site: Site,
        trip: Trip,
        trips: Extent,
        is_last_try: bool,
    ) -> None:
        self.evaluator, self.frame, self.site, self.trip = evaluator, frame, site, trip
        self.trips = trips
        self.least, self.most = (1, UNBOUNDED) if trips == UNBOUNDED else integers.bounds(trips)
        # A last resort: a shape that changes on the first trips alone is better peeled off.
        self._may_resize = is_last_try and resized.FEWEST_TRIPS <= self.most < UNBOUNDED
        self.storages: dict[Storage, None] = {}
        self.collectors: dict[int, Any] = {}
        self.needs_a_trip = False  # A variable that is read afterwards is unbound before.
        self._examples: dict[Slot, list[Any]] = {}  # The start, and the end of each pass.
        self._forms: dict[Slot, forms.Form] = {}
        self._strides: dict[Slot, int] = {}  # Integers that gain the same on each trip.
        self._installed: dict[Slot, Any] = {}

    def first_leaves(self) -> list[Leaf]:
        return self._leaves({slot: examples[0] for slot, examples in self._examples.items()})

    def current_leaves(self) -> list[Leaf]:
        return self._leaves({slot: raw_get(slot.owner, slot.key) for slot in self._forms})

    def _leaves(self, values: dict[Slot, Any]) -> list[Leaf]:
        return [leaf for slot, form in self._forms.items() for leaf in form.leaves(values[slot])]

    def values(self, atoms: Sequence[Atom], trips_done: Extent) -> list[Any]:
        """The leaves that these carried atoms stand for."""
        return [
            form.corner(atom, trips_done) if isinstance(form, resized.Resized) else form.leaf(atom)
            for (form, _), atom in zip(self.first_leaves(), atoms)
        ]

    def assign(self, leaves: list[Any], contents: list[Atom], trips_done: Extent) -> None:
        """Set the state to what it is after some trips, given the carried values by then."""
        for storage, value in zip(self.storages, contents, strict=True):
            self.evaluator.before_write(storage)
            storage.value = value
        remaining = iter(leaves)
        for slot, form in self._forms.items():
            value = form.build(remaining)
            if slot in self._strides:
                start = dynamic_atom(self._examples[slot][0])
                value = extent_value(as_extent(start + as_atom(trips_done) * self._strides[slot]))
            forms.freeze_records(self.evaluator, form, [value], self.site)
            branches.set_slot(self.evaluator, self.frame, slot, value)
            self._installed[slot] = value

    def learn(self, region: Region, locals_before: list[Any]) -> bool:
        """Take in what a pass has changed. Returns whether all of it was being carried."""
        before = self._summary()
        starts = {
            Slot(self.frame.locals, k): old
            for k, old in enumerate(locals_before[:-1])  # A return leaves the loop first.
            if self.frame.locals[k] is not old
        } | region.slots
        self.storages.update(dict.fromkeys(region.storages))
        for slot in dict.fromkeys([*self._forms, *starts]):
            self._learn_slot(region, slot, starts.get(slot, DEAD))
        return self._make_room(region) and self._summary() == before

    def _summary(self) -> tuple[object, ...]:
        carried = {slot: form for slot, form in self._forms.items() if form != forms.Form()}
        return carried, dict(self._strides), list(self.storages)

    def _learn_slot(self, region: Region, slot: Slot, before: Any) -> None:
        end, old_form = raw_get(slot.owner, slot.key), self._forms.get(slot, forms.Form())
        guess = None
        if slot not in self._examples:
            guess = resized.guess(before, end, self.trips) if self._may_resize else None
            self._examples[slot] = [before if guess else self._start_of(slot, before)]
        examples = self._examples[slot]
        examples.append(end)
        try:
            if isinstance(old_form, resized.Resized):
                old_form.confirm(self._installed[slot], end)
                guess = old_form
            if guess and self.trip.exits:  # Its last length would not be known.
                raise forms.Mismatch("changes its length, in a loop that may end early")
            form = self._forms[slot] = guess or forms.unify(self.evaluator, examples, before)
        except forms.Mismatch as error:
            raise forms.Mismatch(f"{branches.name_of(self.frame, slot)} {error}") from None
        forms.freeze_records(self.evaluator, form, [examples[0], end], self.site, [region])
        self._find_stride(slot, form, end, is_new=old_form.type is None)
        if form != old_form:
            # Memory that was written through a name that is now carried may need no promotion.
            for _, start in form.leaves(examples[0]):
                if isinstance(start, Array):
                    self.storages.pop(start.storage, None)

    def _start_of(self, slot: Slot, value: Any) -> Any:
        """DEAD, if the first trip is sure to assign a variable before anything reads it."""
        code = self.frame.code
        if slot.owner is not self.frame.locals or slot.key >= len(code.local_names):
            return value
        if code.is_live(slot.key, self.trip.resume):
            return value
        if self.least > 0 or not code.is_live(slot.key, self.trip.header):
            return DEAD
        self.needs_a_trip |= value is MISSING
        return DEAD if value is MISSING else value

    def _find_stride(self, slot: Slot, form: forms.Form, end: Any, is_new: bool) -> None:
        """Guess a stride when an integer is first seen to change, and drop it if it ever fails."""
        guess, first = self._strides.pop(slot, None), self._examples[slot][0]
        if form.kind is not int or self.trip.exits or first is DEAD or end is DEAD:
            return
        start = self._installed.get(slot, first)
        gain = integers.difference(dynamic_atom(end, INT), dynamic_atom(start, INT))
        if isinstance(gain, int) and (is_new or gain == guess):
            furthest = max(map(abs, integers.bounds(dynamic_atom(first, INT))))
            if furthest + abs(gain) * self.most < 2**63:
                self._strides[slot] = gain

    def _make_room(self, region: Region) -> bool:
        has_room = not region.needs_another_pass
        for collector in self.collectors.values():
            if id(collector.target) in region.containers_read:
                raise forms.Mismatch("it reads a list that it appends to")
            has_room &= collector.follow_last(self.evaluator, region)
            buffers, needed = collector.buffers, region.appends[collector] * self.most
            if needed > collector.capacity and not collector.is_guessing:
                collector.reserve(self.evaluator, needed)
                self.storages = {s: None for s in self.storages if s not in buffers}
                has_room = False
        return has_room

    def finish_lists(self, region: Region) -> None:
        """Fill the lists that this loop was the outermost to extend, and report on the others."""
        own = self.collectors.values()
        if region.parent is not None:
            inherited = {c: n * self.most for c, n in region.appends.items() if c not in own}
            region.parent.appends += Counter(inherited)
        for collector in own:
            collector.finish(self.evaluator)
