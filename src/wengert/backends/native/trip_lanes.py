"""A loop's body on numbers and tiny arrays, computed for several trips at once, one in each lane.

Both arms of a branch are computed. Nothing is stored here: updates are collected, so that a failed
check can leave these trips to the ordinary loop.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import Index, Lanes, Number, choose, constant, flatten, load
from wengert.backends.native.code import Value
from wengert.backends.native.elements import Elements, Places
from wengert.backends.native.fusion import VIEWS, is_pointwise
from wengert.ir import INT, Atom, Block, Const, Op
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import (
    Accumulate,
    Concatenate,
    Gather,
    IndexedUpdate,
    Read,
    ScatterAdd,
    Update,
    WindowUpdate,
)
from wengert.primitives.control import Branch
from wengert.primitives.effects import Check
from wengert.primitives.structure import Broadcast, Empty, Reshape, Sum, Transpose

_MOST_ENTRIES = 16
_MOST_WORK = 800

Place = tuple[Index, ...]
Entries = np.ndarray[Any, np.dtype[np.object_]]
"""Of a number, an `Index` for an int64, or a `Running` sum."""


class Dependent(Exception):
    """The trips may depend on one another, or the body has an operation without lanes."""


class Running(NamedTuple):
    """An entry of a carried value, and what this trip has added to it, in order."""

    origin: tuple[Atom, tuple[int, ...]]
    terms: tuple[Number, ...] = ()


class Change(NamedTuple):
    place: Place
    number: Number
    adds: bool
    mask: Value | None = None


class Buffer(NamedTuple):
    """A carried array, with the changes that this trip has yet to make."""

    param: Atom
    changes: tuple[Change, ...] = ()


def is_small(x: Atom) -> bool:
    return x.type.size is not None and 0 < x.type.size <= _MOST_ENTRIES


def entries(shape: Sequence[Any], entry: Callable[[tuple[int, ...]], Any]) -> Entries:
    found = np.empty(shape, object)
    for at in np.ndindex(*shape):
        found[at] = entry(at)
    return found


def fixed_place(at: tuple[int, ...]) -> Place:
    return tuple(Index(offset=k) for k in at)


def _known(place: Place) -> tuple[int, ...]:
    if any(i.base is not None or i.stride for i in place):
        raise Dependent
    return tuple(i.offset for i in place)


def _shared(a: Sequence[Any], b: Sequence[Any]) -> int:
    """The length of what two arms had before their branch."""
    return sum(1 for _ in takewhile(bool, map(operator.is_, a, b)))


def _differ(a: Place, b: Place) -> bool:
    return any(i.base == j.base and i.stride == j.stride and i != j for i, j in zip(a, b))


class Trips:
    def __init__(self, places: Places, lanes: Lanes, on_failure: str) -> None:
        self.places, self.lanes, self.code, self.on_failure = places, lanes, lanes.code, on_failure
        self.values: dict[Atom, Entries | Buffer] = {}
        self.reads: dict[Atom, list[Place]] = {}  # Of each carried array.
        self.mask: Value | None = None
        self.work = 0

    def number(self, entry: Any) -> Any:
        if isinstance(entry, Running):
            raise Dependent
        return entry.value(self.lanes) if isinstance(entry, Index) else entry

    def _entry(self, number: Number) -> Any:
        return Index(number) if isinstance(number, Value) and number.dtype == INT else number

    def _tamed(self, i: Index) -> Index:
        """Offsets and strides are Python's integers, which would not wrap round."""
        return i if max(abs(i.offset), abs(i.stride)) < 2**31 else Index(i.value(self.lanes))

    def _within(self, x: Atom, place: Place) -> Place:
        """An index that an arm kept for the reverse pass is arbitrary where it was not taken."""
        mask = self.mask
        if mask is None or isinstance(self.values.get(x), np.ndarray):
            return place
        for i, n in zip(place, self.places.shape(x)):
            if not i.is_scattered:
                self._require(i.value(self.lanes).below(n), None)
        return tuple(
            Index(mask.select(i.value(self.lanes), 0)) if i.is_scattered else i for i in place
        )

    def get(self, x: Atom) -> Entries:
        if not is_small(x) or isinstance(self.values.get(x), Buffer):
            raise Dependent
        if x not in self.values:
            return entries(x.shape, lambda at: self._read(x, fixed_place(at)))
        return np.asarray(self.values[x])

    def _read(self, x: Atom, place: Place) -> Any:
        held = self.values.get(x)
        if isinstance(held, np.ndarray):
            return held[_known(place)]
        if not x.type.size:
            raise Dependent
        if isinstance(held, Buffer):
            if not all(_differ(place, change.place) for change in held.changes):
                raise Dependent
            self.reads.setdefault(held.param, []).append(place)
            position = flatten(place, self.places.shape(x), self.lanes)
            return self._entry(
                load(self.places.pointers[held.param], x.dtype, position, self.lanes)
            )
        if (
            isinstance(x, Const)
            and x.dtype == INT
            and all(i == Index(offset=i.offset) for i in place)
        ):
            return self._tamed(Index(offset=int(x.value[_known(place)])))
        return self._entry(Elements(self.places).at(x, place, self.lanes))

    def run(self, block: Block) -> list[Entries | Buffer]:
        for op in block.ops:
            self.work += sum(y.type.estimated_size() for y in op.results if is_small(y))
            if self.work > _MOST_WORK:
                raise Dependent
            if isinstance(op.primitive, Branch):
                self.values.update(zip(op.results, self._branch(op)))
            elif isinstance(op.primitive, Check):
                self._require(self.get(op.operands[0]).item(), self.mask)
            elif op.blocks or len(op.results) != 1:
                raise Dependent
            elif not self._is_view_of_outside(op):
                self.values[op.result] = self._result(op)
        return [self.values[y] if y in self.values else self.get(y) for y in block.results]

    def _is_view_of_outside(self, op: Op) -> bool:
        """It is computed where it is read."""
        source, *rest = op.operands or [op.result]
        is_outside = source in self.places.pointers and source not in self.values
        is_fixed = bool(op.result.shape) and all(isinstance(x, Const) for x in rest)
        return isinstance(op.primitive, VIEWS) and is_outside and is_fixed

    def _require(self, ok: Value, mask: Value | None) -> None:
        self.code.leave_if((~ok & mask if mask else ~ok).any(), self.on_failure)

    def _result(self, op: Op) -> Entries | Buffer:
        primitive, y = op.primitive, op.result
        if isinstance(primitive, Update):
            return self._updated(op)
        if not is_small(y):
            raise Dependent
        if isinstance(primitive, Empty):
            return entries(y.shape, lambda _: self._entry(constant(self.code, 0, y.dtype)))
        if isinstance(primitive, Read | Gather):
            x, place = op.operands[0], self._places(op, op.operands[1:])
            return entries(y.shape, lambda at: self._read(x, self._within(x, place(at))))
        if isinstance(primitive, Broadcast | Reshape | Transpose):
            extents = [x.value for x in op.operands[1:] if isinstance(x, Const)]
            return np.array(primitive.evaluate(self.get(op.operands[0]), *extents), object)
        given = list(map(self.get, op.operands))
        if isinstance(primitive, Concatenate):
            return np.concatenate(given, primitive.axis)
        if isinstance(primitive, Sum):
            lines = np.moveaxis(given[0], primitive.axes, range(-len(primitive.axes), 0))
            return entries(y.shape, lambda at: reduce(self._adder(y), lines[at].flat))
        if not is_pointwise(op) or (self.mask and primitive.name.startswith("special.")):
            raise Dependent
        return entries(y.shape, lambda at: self._apply(op, [x[at[: x.ndim]] for x in given]))

    def _places(self, op: Op, where: Sequence[Atom]) -> Callable[[tuple[int, ...]], Place]:
        """From an index into what is read or written to one into the whole array."""
        primitive, given = op.primitive, list(map(self.get, where))
        if not all(isinstance(i, Index) for x in given for i in x.flat):
            raise Dependent

        def place(at: tuple[int, ...]) -> Place:
            if isinstance(primitive, Read | WindowUpdate):
                kept = iter(at)
                steps = (step and step * next(kept) for step in primitive.steps)
                return tuple(x.item().plus(Index(offset=k)) for x, k in zip(given, steps))
            assert isinstance(primitive, Gather | IndexedUpdate)
            start, end = primitive.axis, primitive.axis + given[0].ndim
            fixed = fixed_place(at)
            return (*fixed[:start], *(x[at[start:end]] for x in given), *fixed[end:])

        return place

    def _updated(self, op: Op) -> Entries | Buffer:
        x, new, *where = op.operands
        adds, held = isinstance(op.primitive, Accumulate | ScatterAdd), self.values.get(x)
        place, given = self._places(op, where), self.get(new)
        spots = list(np.ndindex(given.shape))
        if isinstance(held, Buffer):
            changes = (
                Change(self._within(x, place(at)), self.number(given[at]), adds) for at in spots
            )
            return Buffer(held.param, (*held.changes, *changes))
        made = self.get(x).copy()
        for at in spots:
            spot = _known(place(at))
            made[spot] = self._adder(x)(made[spot], given[at]) if adds else given[at]
        return made

    def _adder(self, like: Atom) -> Callable[[Any, Any], Any]:
        def add(a: Any, b: Any) -> Any:
            a, b = (b, a) if isinstance(b, Running) else (a, b)
            if isinstance(a, Running):
                return a._replace(terms=(*a.terms, self.number(b)))
            if isinstance(a, Index) and isinstance(b, Index):
                return self._tamed(a.plus(b))
            return self._entry(
                arithmetic.apply("add", like.dtype, [self.number(a), self.number(b)])
            )

        return add

    def _apply(self, op: Op, given: list[Any]) -> Any:
        primitive, dtype = op.primitive, op.operands[-1].dtype
        if primitive is el.add:
            return self._adder(op.result)(*given)
        if primitive is el.select:
            return self._chosen(given[0], given[1], given[2], dtype)
        if primitive is el.subtract and isinstance(given[0], Running):
            negated = arithmetic.apply("negative", dtype, [self.number(given[1])])
            return self._adder(op.result)(given[0], negated)
        if all(isinstance(x, Index) for x in given) and (found := self._affine(op, *given)):
            return self._tamed(found)
        numbers = list(map(self.number, given))
        if isinstance(primitive, el.Convert):
            return self._entry(arithmetic.convert(numbers[0], primitive.dtype))
        return self._entry(arithmetic.apply(primitive.name, dtype, numbers))

    def _affine(self, op: Op, a: Index, b: Index | None = None, *_: Index) -> Index | None:
        """An index that still moves by a fixed stride from lane to lane, if this one does."""
        if b is None or a.is_scattered or b.is_scattered:
            return None
        if op.primitive is el.subtract:
            return a.plus(b.times(-1, self.lanes))
        moving, fixed = (a, b) if b.is_uniform else (b, a)
        if op.primitive is el.multiply and fixed == Index(offset=fixed.offset):
            return moving.times(fixed.offset, self.lanes)
        if op.primitive in (el.minimum, el.maximum) and fixed.is_uniform and moving.stride:
            # As a rule this only clamps an index, and changes nothing.
            first, bound = moving.first(self.code), fixed.first(self.code)
            for end in (first, first + moving.stride * (self.lanes.width - 1)):
                self._require(end <= bound if op.primitive is el.minimum else end >= bound, None)
            return moving
        return None

    def _chosen(self, condition: Value, a: Any, b: Any, dtype: np.dtype[Any]) -> Any:
        if isinstance(a, Running) and isinstance(b, Running) and a.origin == b.origin:
            zero = constant(self.code, -np.zeros((), dtype)[()], dtype)  # x + -0.0 is always x.
            common = _shared(a.terms, b.terms)
            pairs = zip_longest(a.terms[common:], b.terms[common:], fillvalue=zero)
            return a._replace(terms=(*a.terms[:common], *(choose(condition, *p) for p in pairs)))
        return self._entry(choose(condition, self.number(a), self.number(b)))

    def _branch(self, op: Op) -> list[Entries | Buffer]:
        condition, outer, arms = self.get(op.operands[0]).item(), self.mask, []
        masks = [taken & outer if outer else taken for taken in (condition, ~condition)]
        for block, self.mask in zip(op.blocks, masks):
            arms.append(self.run(block))
        self.mask = outer

        def merged(y: Atom, a: Any, b: Any) -> Entries | Buffer:
            if not (isinstance(a, Buffer) or isinstance(b, Buffer)):
                return entries(y.shape, lambda at: self._chosen(condition, a[at], b[at], y.dtype))
            if not (isinstance(a, Buffer) and isinstance(b, Buffer) and a.param is b.param):
                raise Dependent
            common = _shared(a.changes, b.changes)
            own = (
                change._replace(mask=mask & change.mask if change.mask else mask)
                for arm, mask in zip((a, b), masks)
                for change in arm.changes[common:]
            )
            return Buffer(a.param, (*a.changes[:common], *own))

        return list(map(merged, op.results, *arms))
