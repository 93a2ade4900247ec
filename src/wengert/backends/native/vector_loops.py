"""Running a loop's first trips a vector at a time, where they do not depend on one another.

That holds if each carried value is a sum, or an array whose entries the trips either only change,
or read and change in a row of their own. The ordinary loop then does the trips that are left.
Terms are added in the loop's own order, so the results are those of the ordinary loop.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    Size,
    choose,
    flatten,
    joined,
    load,
    parts,
    store,
)
from wengert.backends.native.code import Variable
from wengert.backends.native.elements import Elements, Places
from wengert.backends.native.processor import processor
from wengert.backends.native.sweeps import Register
from wengert.backends.native.trip_lanes import (
    Buffer,
    Change,
    Dependent,
    Place,
    Running,
    Trips,
    entries,
    fixed_place,
    is_small,
)
from wengert.ir import INT, Atom, Block, Effect, Op, Var
from wengert.primitives.control import Branch, Loop

_FEWEST_TRIPS = 16


def run_in_vectors(places: Places, op: Op, spend: Callable[[int], None]) -> Size:
    """Returns how many trips are done. The body's parameters must be bound to the carried values.

    Those in memory are changed there, and the others are bound anew.
    """
    assert isinstance(op.primitive, Loop)
    code, count = places.code, places.size(op.operands[0])
    most = count if isinstance(count, int) else op.primitive.most or _FEWEST_TRIPS
    if op.primitive.exits or most < _FEWEST_TRIPS or op.effect == Effect.WORLD:
        return 0
    start, known = len(code.lines), dict(code.remembered())
    try:
        return _VectorLoop(places, op.blocks[0]).write(count, spend)
    except Dependent:
        del code.lines[start:]
        code.forget(known)
        return 0


def _is_unchanged(end: Atom, param: Atom) -> bool:
    if isinstance(end, Var) and end.op and isinstance(end.op.primitive, Branch):
        k = end.op.results.index(end)
        return all(_is_unchanged(arm.results[k], param) for arm in end.op.blocks)
    return end is param


def _have_own_rows(places: Sequence[Place]) -> bool:
    """Whether along some axis all are at one index, which differs from trip to trip."""
    return any(
        len(set(axis)) == 1 and axis[0].stride and not axis[0].is_scattered for axis in zip(*places)
    )


class _VectorLoop:
    def __init__(self, places: Places, body: Block) -> None:
        self.places, self.code, self.body = places, places.code, body
        self.lanes = Lanes(self.code, processor().register_bytes // 8)
        carried = zip(body.params[1:], body.results)
        self.changing = [param for param, end in carried if not _is_unchanged(end, param)]
        self.sums: dict[tuple[Atom, tuple[int, ...]], Register] = {}

    def write(self, count: Size, spend: Callable[[int], None]) -> Size:
        code, width, end = self.code, self.lanes.width, self.code.fresh("end")
        trips, done = Trips(self.places, self.lanes, end), Variable(code, INT)
        for param in self.changing:
            trips.values[param] = self._started(param)
        done.set(0)
        with code.counting(count & -width, width, end) as first:
            trips.values[self.body.params[0]] = entries((), lambda _: Index(first, stride=1))
            ends = dict(zip(self.body.params[1:], trips.run(self.body)))
            for param in self.changing:
                if isinstance(held := ends[param], Buffer) and held.param is param:
                    self._commit(param, held.changes, trips.reads.get(param, []))
                else:
                    self._add_terms(param, held)
            done.set(first + width)
            spend(trips.work * width)
        self._finish_sums()
        return done.get()

    def _started(self, param: Atom) -> Any:
        if not is_small(param):
            return Buffer(param)
        for at in np.ndindex(*param.shape):  # type: ignore[arg-type]
            self.sums[param, at] = total = Register(self.code, param.dtype, 1)
            total.set(Elements(self.places).at(param, fixed_place(at), Lanes(self.code)))
        return entries(param.shape, lambda at: Running((param, at)))

    def _add_terms(self, param: Atom, held: Any) -> None:
        if isinstance(held, Buffer) or not is_small(param):
            raise Dependent
        for at, entry in np.ndenumerate(held):
            if not isinstance(entry, Running) or entry.origin != (param, at):
                raise Dependent
            total = self.sums[param, at]
            value = total.get()
            for lane, term in product(range(self.lanes.width), entry.terms):
                value = arithmetic.apply("add", param.dtype, [value, _lane_of(term, lane)])
            total.set(value)

    def _finish_sums(self) -> None:
        for (param, at), total in self.sums.items():
            if param.shape:
                self._change(
                    param, Change(fixed_place(at), total.get(), adds=False), Lanes(self.code)
                )
            else:
                self.places.scalars[param] = total.get()

    def _commit(self, param: Atom, changes: Sequence[Change], reads: list[Place]) -> None:
        is_own = _have_own_rows([*reads, *(change.place for change in changes)])
        if reads and not is_own:
            raise Dependent
        positions = [flatten(c.place, self.places.shape(param), self.lanes) for c in changes]
        are_shifts = len({(i.base, i.stride) for i in positions}) == 1
        if (is_own or are_shifts) and all(map(_is_contiguous, positions)):
            # An entry is first reached by the trip that looks furthest ahead.
            ahead = [i.offset * i.stride if are_shifts else 0 for i in positions]
            for k in sorted(range(len(changes)), key=lambda k: -ahead[k]):
                self._change(param, changes[k], self.lanes)
        else:
            for lane, change in product(range(self.lanes.width), changes):
                self._change(param, _in_lane(change, lane), Lanes(self.code))

    def _change(self, param: Atom, change: Change, lanes: Lanes) -> None:
        """A lane that is masked off stores what was there."""
        pointer, number = self.places.pointers[param], change.number
        position = flatten(change.place, self.places.shape(param), lanes)
        if change.adds or change.mask:
            old = load(pointer, param.dtype, position, lanes)
            number = arithmetic.apply("add", param.dtype, [old, number]) if change.adds else number
            number = choose(change.mask, number, old) if change.mask else number
        store(pointer, position, number, lanes)


def _is_contiguous(position: Index) -> bool:
    return abs(position.stride) == 1 and not position.is_scattered


def _lane_of(number: Number, lane: int) -> Number:
    return joined([part.lane(lane) for part in parts(number)])


def _in_lane(change: Change, lane: int) -> Change:
    place = tuple(i.lane(lane) for i in change.place)
    mask = change.mask and change.mask.lane(lane)
    return Change(place, _lane_of(change.number, lane), change.adds, mask)
