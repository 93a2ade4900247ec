"""Reading, writing and accumulating part of an array.

A write returns the updated array. If the old one is not read again, back ends reuse its memory,
so a chain of writes is one buffer, and costs in proportion to what is written.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Const,
    Cotangents,
    Extent,
    Op,
    Primitive,
    as_atom,
    as_extent,
    parametrised,
)
from wengert.primitives.elementwise import equal, select
from wengert.primitives.structure import (
    Iota,
    Transpose,
    broadcast,
    empty,
    full,
    is_filled_with,
    or_zeros,
    positions,
    producer,
    reshape,
    uniform_value,
    with_batch_axis,
    zeros_like,
)

ZERO = as_atom(0)


class Update(Primitive):
    """A primitive whose result is its first operand with some entries changed."""

    moves_data = True

    def apply(self, buffer: Any, *values: Any, **_: Any) -> None:
        """Make the change in place."""
        raise NotImplementedError

    def evaluate(self, x: Any, *values: Any) -> Any:
        buffer = np.array(x, order="C")
        self.apply(buffer, *values)
        return buffer

    def jvp(self, op: Op, dx: Atom | None, dv: Atom | None, *_: None) -> Atom:
        x, v, *where = op.operands
        if dv is None and dx is not None and getattr(self, "adds", False):
            return dx
        return self(or_zeros(dx, x), or_zeros(dv, v), *where)


def _slices(steps: Sequence[int], starts: Sequence[Any], sizes: Sequence[Any]) -> tuple[Any, ...]:
    index: list[Any] = []
    lengths = iter(sizes)
    for step, start in zip(steps, map(int, starts)):
        if step == 0:
            index.append(start)
            continue
        length = int(next(lengths))
        stop = start + length * step
        index.append(slice(start, stop if stop >= 0 else None, step) if length else slice(0))
    return tuple(index)


def _covers(x: Atom, steps: Sequence[int], starts: Sequence[Atom], sizes: Sequence[Extent]) -> bool:
    """Whether a window is all of `x`, in order."""
    lengths = iter(sizes)
    return all(
        is_filled_with(start, 0) and n == (next(lengths) if step else 1) and (step in (0, 1))
        for n, step, start in zip(x.shape, steps, starts)
    )


def same_starts(a: Sequence[Atom], b: Sequence[Atom]) -> bool:
    return all(as_extent(i) == as_extent(j) for i, j in zip(a, b))


@parametrised
class Read(Primitive):
    """A window of an array: `(x, a start for each axis, a length for each axis that is kept)`.

    A step of 0 takes one position and drops the axis. The window lies inside the array.
    """

    steps: tuple[int, ...]
    moves_data = True

    def split(self, where: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        return where[: len(self.steps)], where[len(self.steps) :]

    def result_type(self, x: Atom, *where: Atom) -> ArrayType:
        assert len(self.steps) == x.ndim
        return ArrayType(tuple(map(as_extent, self.split(where)[1])), x.dtype)

    def evaluate(self, x: Any, *where: Any) -> Any:
        return x[_slices(self.steps, *self.split(where))]

    def simplify(self, x: Atom, *where: Atom) -> Atom | None:
        starts, shape = self.split(where)[0], self.result_type(x, *where).shape
        if _covers(x, self.steps, starts, shape):
            return reshape(x, shape)
        if (fill := uniform_value(x)) is not None:
            return broadcast(fill, shape)
        if (written := producer(x, Write)) and written.primitive == Write(self.steps):
            if written.operands[1].shape == shape and same_starts(written.operands[2:], starts):
                return written.operands[1]
        if self.steps[:1] == (0,) and isinstance(starts[0], Const):
            joined = producer(x, Concatenate)
            if joined and joined.primitive == Concatenate(0) and len(joined.operands) == x.shape[0]:
                if all(piece.shape[0] == 1 for piece in joined.operands[:16]) and x.shape[0] <= 16:
                    return self(joined.operands[int(starts[0].value)], ZERO, *where[1:])
        return None

    def jvp(self, op: Op, dx: Atom, *_: None) -> Atom:
        return self(dx, *op.operands[1:])

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        starts = self.split(op.operands[1:])[0]
        into.update(op.operands[0], lambda total: Accumulate(self.steps)(total, cotangent, *starts))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        if any(batched[1:]):
            return None
        starts, sizes = self.split(operands[1:])
        return Read((1, *self.steps))(operands[0], ZERO, *starts, as_atom(size), *sizes)


@parametrised
class WindowUpdate(Update):
    """`(x, values, a start for each axis)`: the values' shape gives the lengths of the window."""

    steps: tuple[int, ...]

    def result_type(self, x: Atom, v: Atom, *starts: Atom) -> ArrayType:
        assert x.dtype == v.dtype and v.ndim == sum(map(bool, self.steps))
        assert len(starts) == len(self.steps) == x.ndim
        return x.type

    def window(self, op: Op, array: Atom) -> Atom:
        """The part of `array` that `op` updates."""
        return Read(self.steps)(array, *op.operands[2:], *map(as_atom, op.operands[1].shape))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        if any(batched[2:]):
            return None
        x, v = with_batch_axis(operands[:2], batched, size)
        return type(self)((1, *self.steps))(x, v, ZERO, *operands[2:])


class Write(WindowUpdate):
    def apply(self, buffer: Any, v: Any, *starts: Any) -> None:
        buffer[_slices(self.steps, starts, v.shape)] = v

    def simplify(self, x: Atom, v: Atom, *starts: Atom) -> Atom | None:
        if _covers(x, self.steps, starts, v.shape):
            return reshape(v, x.shape)
        if 0 in v.shape or (is_filled_with(x, 0) and is_filled_with(v, 0) and not x.is_inexact):
            return x
        if (earlier := producer(x, Write)) and earlier.primitive == self:
            if earlier.operands[1] is v and same_starts(earlier.operands[2:], starts):
                return x  # `a[i:j] += b` writes through the view, and then assigns it.
        if (source := producer(v, Read)) and source.primitive == Read(self.steps):
            if source.operands[0] is x and same_starts(source.operands[1:], starts):
                return x
        return None

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        x, v, *starts = op.operands
        into.add(v, lambda: self.window(op, cotangent))
        into.add(x, lambda: self(cotangent, zeros_like(v), *starts))


class Accumulate(WindowUpdate):
    adds = True

    def apply(self, buffer: Any, v: Any, *starts: Any) -> None:
        buffer[_slices(self.steps, starts, v.shape)] += v

    def simplify(self, x: Atom, v: Atom, *starts: Atom) -> Atom | None:
        if _covers(x, self.steps, starts, v.shape):
            whole = reshape(v, x.shape)
            return whole if is_filled_with(x, 0) else x + whole
        return x if 0 in v.shape or is_filled_with(v, 0) else None

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[1], lambda: self.window(op, cotangent))
        into.add(op.operands[0], lambda: cotangent)


def _picked_shape(x: Atom, axis: int, indices: Sequence[Atom]) -> tuple[Extent, ...]:
    assert all(i.type == ArrayType(indices[0].shape, INT) for i in indices)
    return (*x.shape[:axis], *indices[0].shape, *x.shape[axis + len(indices) :])


def _index_the_batch(
    axis: int, x: Atom, indices: Sequence[Atom]
) -> tuple[list[Atom], list[int], list[int]]:
    """Make the batch axis of `x` one more indexed axis, next to the others.

    Returns the indices, and the order of the axes of `x` and of the picked array that this takes.
    """
    picked_ndim = x.ndim - len(indices) + indices[0].ndim - 1
    x_order, picked_order = (
        [*range(1, axis + 1), 0, *range(axis + 1, ndim)] for ndim in (x.ndim, picked_ndim)
    )
    return [positions(indices[0].shape, 0), *indices], x_order, picked_order


@parametrised
class Gather(Primitive):
    """`x[:, ..., i, j, ...]` with index arrays of one shape, in bounds, from `axis` on."""

    axis: int
    moves_data = True

    def result_type(self, x: Atom, *indices: Atom) -> ArrayType:
        return ArrayType(_picked_shape(x, self.axis, indices), x.dtype)

    def evaluate(self, x: Any, *indices: Any) -> Any:
        return x[(slice(None),) * self.axis + indices]

    def jvp(self, op: Op, dx: Atom, *_: None) -> Atom:
        return self(dx, *op.operands[1:])

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        x, *indices = op.operands
        into.update(x, lambda total: ScatterAdd(self.axis)(total, cotangent, *indices))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        if not any(batched[1:]):
            return Gather(self.axis + 1)(*operands)
        x, *indices = with_batch_axis(operands, batched, size)
        indices, x_order, picked_order = _index_the_batch(self.axis, x, indices)
        picked = self(Transpose(tuple(x_order))(x), *indices)
        return Transpose(tuple(picked_order)).inverse(picked)


@parametrised
class IndexedUpdate(Update):
    """`(x, values, *indices)`, at the entries that `Gather` would pick."""

    axis: int

    def result_type(self, x: Atom, v: Atom, *indices: Atom) -> ArrayType:
        assert v.type == ArrayType(_picked_shape(x, self.axis, indices), x.dtype)
        return x.type

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        if not any(batched[2:]):
            x, v = with_batch_axis(operands[:2], batched, size)
            return type(self)(self.axis + 1)(x, v, *operands[2:])
        x, v, *indices = with_batch_axis(operands, batched, size)
        indices, x_order, picked_order = _index_the_batch(self.axis, x, indices)
        move = Transpose(tuple(x_order))
        return move.inverse(self(move(x), Transpose(tuple(picked_order))(v), *indices))


class Scatter(IndexedUpdate):
    """Where an index is repeated, the last value stays."""

    def apply(self, buffer: Any, v: Any, *indices: Any) -> None:
        # NumPy writes in the memory order of the indices, which is row-major only if we say so.
        ordered = tuple(np.asarray(i, order="C") for i in indices)
        buffer[(slice(None),) * self.axis + ordered] = np.asarray(v, order="C")

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        x, v, *indices = op.operands

        def of_survivors() -> Atom:
            if _are_known_to_differ(indices):
                return Gather(self.axis)(cotangent, *indices)
            order = _flat_positions(indices[0].shape)
            slots = empty(x.shape[self.axis : self.axis + len(indices)], INT)
            survives = equal(Gather(0)(Scatter(0)(slots, order, *indices), *indices), order)
            axes = range(self.axis, self.axis + order.ndim)
            picked = Gather(self.axis)(cotangent, *indices)
            return select(broadcast(survives, v.shape, axes), picked, 0)

        into.add(v, of_survivors)
        into.add(x, lambda: self(cotangent, zeros_like(v), *indices))


def _are_known_to_differ(indices: Sequence[Atom]) -> bool:
    known = [i.value.ravel() for i in indices if isinstance(i, Const)]
    if len(known) < len(indices):
        return False
    places = np.array(known)[:, np.lexsort(known)]
    return bool(np.diff(places).any(0).all())


class ScatterAdd(IndexedUpdate):
    adds = True

    def apply(self, buffer: Any, v: Any, *indices: Any) -> None:
        np.add.at(buffer, (slice(None),) * self.axis + indices, v)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        x, v, *indices = op.operands
        into.add(v, lambda: Gather(self.axis)(cotangent, *indices))
        into.add(x, lambda: cotangent)


@parametrised
class Concatenate(Primitive):
    axis: int
    moves_data = True

    def result_type(self, *pieces: Atom) -> ArrayType:
        first, axis = pieces[0], self.axis
        length = 0
        for piece in pieces:
            rest = piece.shape[:axis] + piece.shape[axis + 1 :]
            if piece.ndim != first.ndim or rest != first.shape[:axis] + first.shape[axis + 1 :]:
                raise ValueError("the dimensions except for the concatenation axis must match")
            assert piece.dtype == first.dtype
            length += static(piece.shape[axis])
        return ArrayType((*first.shape[:axis], length, *first.shape[axis + 1 :]), first.dtype)

    def evaluate(self, *pieces: Any) -> Any:
        return np.concatenate(pieces, self.axis)

    def simplify(self, *pieces: Atom) -> Atom | None:
        return pieces[0] if len(pieces) == 1 else None

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom:
        return self(*map(or_zeros, tangents, op.operands))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        start = 0
        for piece in op.operands:
            length = static(piece.shape[self.axis])
            if into.wants(piece):
                part = slice_along(cotangent, self.axis, start, length)
                into.add(piece, lambda part=part: part)  # type: ignore[misc]
            start += length

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return Concatenate(self.axis + 1)(*with_batch_axis(operands, batched, size))


def static(extent: Extent) -> int:
    assert isinstance(extent, int), "this operation needs an extent that is known when tracing"
    return extent


def static_size(shape: Sequence[Extent]) -> int:
    return math.prod(map(static, shape))


def _flat_positions(shape: Sequence[Extent]) -> Atom:
    order = full(shape, 0, INT)
    for axis, n in enumerate(shape):
        order = order * broadcast(as_atom(n), shape) + broadcast(Iota()(as_atom(n)), shape, [axis])
    return order


def slice_along(x: Atom, axis: int, start: int | Atom, length: Extent, step: int = 1) -> Atom:
    """`length` entries along one axis, from `start` on."""
    steps = tuple(step if a == axis else 1 for a in range(x.ndim))
    starts = (as_atom(start) if a == axis else ZERO for a in range(x.ndim))
    sizes = (as_atom(length if a == axis else n) for a, n in enumerate(x.shape))
    return Read(steps)(x, *starts, *sizes)


def flip(x: Atom, axis: int) -> Atom:
    return slice_along(x, axis, as_atom(x.shape[axis]) - 1, x.shape[axis], -1)


def read_row(x: Atom, i: Atom) -> Atom:
    """`x[i]`."""
    rest = x.shape[1:]
    return Read((0,) + (1,) * len(rest))(x, i, *[ZERO] * len(rest), *map(as_atom, rest))


def write_row(x: Atom, i: Atom, row: Atom) -> Atom:
    """`x` after `x[i] = row`."""
    return Write((0,) + (1,) * row.ndim)(x, row, i, *[ZERO] * row.ndim)


def stack(pieces: Sequence[Atom]) -> Atom:
    return Concatenate(0)(*(reshape(piece, (1, *piece.shape)) for piece in pieces))
