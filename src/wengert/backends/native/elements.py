"""One element of an array, or one vector of them: loaded if it is stored, computed if fused."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    Size,
    choose,
    constant,
    flatten,
    load,
)
from wengert.backends.native.code import Function, Value
from wengert.backends.native.fusion import VIEWS, significant
from wengert.backends.native.interior import is_inside
from wengert.ir import INT, Atom, Const, Extent, Op, Var, as_extent
from wengert.primitives.buffers import Accumulate, Gather, Read, WindowUpdate
from wengert.primitives.effects import WatchNan
from wengert.primitives.elementwise import Convert
from wengert.primitives.structure import Broadcast, Iota, Reshape, Transpose

_LARGEST_EMBEDDED = 512  # Bytes. LLVM can fold reads of a constant that is in the module.


class Flat(NamedTuple):
    """A row-major position, in place of an index for each axis."""

    position: Index


Position = Flat | tuple[Index, ...]


class Places:
    """Where each value of the program is: in registers, in memory, or nowhere (fused)."""

    def __init__(self, code: Function) -> None:
        self.code = code
        self.scalars: dict[Atom, Number] = {}
        self.pointers: dict[Atom, str] = {}
        self._constants: dict[Any, str] = {}
        self._narrowed: dict[Any, Atom] = {}

    def size(self, n: Extent | Atom) -> Size:
        extent = as_extent(n)
        if isinstance(extent, int):
            return extent
        value = self.scalars[extent]
        assert isinstance(value, Value)
        return value

    def shape(self, x: Atom) -> list[Size]:
        return [self.size(n) for n in x.shape]

    def scalar(self, x: Atom) -> Number:
        return constant(self.code, x.fill, x.dtype) if isinstance(x, Const) else self.scalars[x]

    def pointer(self, x: Atom) -> str:
        if isinstance(x, Var):
            return self.pointers[x]
        assert isinstance(x, Const)
        if x.key() not in self._constants:
            self._constants[x.key()] = self._embed(np.require(x.value, requirements=["C", "A"]))
        return self._constants[x.key()]

    def narrowed(self, x: Atom) -> Atom:
        """A long table of indices takes half the memory traffic in 32 bits."""
        if not isinstance(x, Const) or x.dtype != INT or x.value.nbytes <= _LARGEST_EMBEDDED:
            return x
        if x.key() not in self._narrowed:
            fits = -(2**31) <= x.value.min() and x.value.max() < 2**31
            self._narrowed[x.key()] = Const(x.value, np.int32) if fits else x
        return self._narrowed[x.key()]

    def _embed(self, array: Any) -> str:
        module = self.code.module
        if array.nbytes > _LARGEST_EMBEDDED:
            return module.address_of(array, array.ctypes.data)
        name = f"constant{len(self._constants)}"
        data = array.tobytes().ljust(16, b"\0")
        text = "".join(f"\\{byte:02X}" for byte in data)
        module.parts[name] = f'@{name} = private constant [{len(data)} x i8] c"{text}", align 16'
        return f"@{name}"


class Elements:
    """Evaluates elements within one basic block, each of them once."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._known: dict[tuple[Atom, bool, Position, Lanes], Number] = {}

    def at(self, x: Atom, position: Position, lanes: Lanes) -> Number:
        if not x.shape or (isinstance(x, Const) and x.fill is not None):
            return self.places.scalar(x)
        key = (x, isinstance(position, Flat), position, lanes)
        if key not in self._known:
            if isinstance(x, Var) and x not in self.places.pointers:
                assert x.op is not None
                self._known[key] = self.compute(x.op, position, lanes)
            else:
                offset = self.flat(x, position, lanes)
                stored = self.places.narrowed(x)
                number = load(self.places.pointer(stored), stored.dtype, offset, lanes)
                self._known[key] = arithmetic.convert(number, x.dtype)
        return self._known[key]

    def flat(self, x: Atom, position: Position, lanes: Lanes) -> Index:
        if isinstance(position, Flat):
            return position.position
        return flatten(position, self.places.shape(x), lanes)

    def locate(self, x: Atom, position: Position, lanes: Lanes) -> tuple[str, Index]:
        """The memory behind a view of a stored array."""
        while isinstance(x, Var) and x not in self.places.pointers:
            view = x.op
            assert view is not None
            x, position = view.operands[0], self._in_source(view, position, lanes)
        return self.places.pointer(x), self.flat(x, position, lanes)

    def compute(self, op: Op, position: Position, lanes: Lanes) -> Number:
        primitive, operands = op.primitive, op.operands
        if isinstance(primitive, VIEWS):
            return self.at(operands[0], self._in_source(op, position, lanes), lanes)
        if isinstance(primitive, WatchNan):
            return self.at(operands[0], position, lanes)
        if isinstance(primitive, Iota):
            return _by_axis(op.result, position)[0].value(lanes)
        if isinstance(primitive, Gather):
            index = self.picked(primitive.axis, operands[1:], _by_axis(op.result, position), lanes)
            return self.at(operands[0], index, lanes)
        if isinstance(primitive, WindowUpdate):
            return self._overlaid(op, primitive, _by_axis(op.result, position), lanes)
        numbers = [self.at(x, position, lanes) for x in operands]
        if isinstance(primitive, Convert):
            return arithmetic.convert(numbers[0], primitive.dtype)
        return arithmetic.apply(primitive.name, operands[-1].dtype, numbers)

    def picked(
        self, axis: int, indices: Sequence[Atom], index: tuple[Index, ...], lanes: Lanes
    ) -> tuple[Index, ...]:
        """The index into an array for an index into what `indices` pick from it."""
        end = axis + indices[0].ndim
        found = []
        for x in indices:
            value = self.at(x, index[axis:end], lanes)
            assert isinstance(value, Value)
            found.append(Index(value))
        return (*index[:axis], *found, *index[end:])

    def in_window(
        self, steps: Sequence[int], starts: Sequence[Atom], index: Sequence[Index], lanes: Lanes
    ) -> tuple[Index, ...]:
        """The index into an array for an index into a window of it."""
        kept = iter(index)
        origins = (Index.of(self.places.size(start)) for start in starts)
        return tuple(
            origin.plus(next(kept).times(step, lanes)) if step else origin
            for step, origin in zip(steps, origins)
        )

    def _in_source(self, op: Op, position: Position, lanes: Lanes) -> Position:
        primitive, source, y = op.primitive, op.operands[0], op.result
        if not source.shape:
            return ()
        if isinstance(primitive, Reshape):
            if isinstance(position, Flat) or significant(source.shape) != significant(y.shape):
                return Flat(self.flat(y, position, lanes))
            moving = iter(i for i, n in zip(position, y.shape) if n != 1)
            return tuple(Index() if n == 1 else next(moving) for n in source.shape)
        if isinstance(primitive, Read):
            starts = primitive.split(op.operands[1:])[0]
            if isinstance(position, Flat) and len(significant(y.shape)) > 1:
                origin = tuple(Index.of(self.places.size(start)) for start in starts)
                return Flat(self.flat(source, origin, lanes).plus(position.position))
            return self.in_window(primitive.steps, starts, _by_axis(y, position), lanes)
        index = _by_axis(y, position)
        if isinstance(primitive, Broadcast):
            return tuple(index[axis] for axis in primitive.axes)
        assert isinstance(primitive, Transpose)
        return tuple(index[axis] for axis in primitive.inverse.order)

    def _overlaid(
        self, op: Op, primitive: WindowUpdate, index: tuple[Index, ...], lanes: Lanes
    ) -> Number:
        base, window, *starts = op.operands
        inner, inside = [], Lanes(lanes.code, lanes.width)
        for i, step, start, n, length in zip(
            index, primitive.steps, starts, base.shape, window.shape
        ):
            j = i.plus(Index.of(self.places.size(start)).times(-1, lanes)).times(step, lanes)
            inner.append(j)
            if j.base is None and not j.stride and isinstance(length, int):
                if not 0 <= j.offset < length:
                    return self.at(base, index, lanes)
            elif length != n and not (isinstance(length, int) and is_inside(j, length, lanes)):
                inside = inside.where(j.value(lanes).below(self.places.size(length)))
        masked = lanes
        for condition in filter(None, (inside.all_if, inside.each_if)):
            masked = masked.where(condition)
        new = self.at(window, tuple(inner), masked)
        old = self.at(base, index, lanes)
        if isinstance(primitive, Accumulate):
            new = arithmetic.apply("add", base.dtype, [old, new])
        mask = inside.mask() if inside.each_if else inside.all_if
        return choose(mask, new, old) if mask else new


def _by_axis(x: Atom, position: Position) -> tuple[Index, ...]:
    if not isinstance(position, Flat):
        return position
    assert len(significant(x.shape)) <= 1
    return tuple(Index() if n == 1 else position.position for n in x.shape)
