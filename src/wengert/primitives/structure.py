"""Primitives that make and rearrange arrays without arithmetic."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Const,
    Cotangents,
    Extent,
    Op,
    Primitive,
    Var,
    as_atom,
    as_extent,
    parametrised,
    splat,
)


def producer(x: Atom, kind: Primitive | type[Primitive]) -> Op | None:
    """The operation that computed `x`, if it applies this primitive or one of this class."""
    if isinstance(x, Var) and x.op is not None:
        found = x.op.primitive
        if found is kind or type(found) is kind:
            return x.op
    return None


def shifted(axes: Sequence[int]) -> tuple[int, ...]:
    """The same axes of an array that has gained a leading batch axis."""
    return tuple(axis + 1 for axis in axes)


def _shape(extents: Sequence[Atom]) -> tuple[Extent, ...]:
    return tuple(map(as_extent, extents))


@parametrised
class Broadcast(Primitive):
    """Repeat an array along new axes. Its own axes become `axes`, in order and at full length."""

    axes: tuple[int, ...]
    moves_data = True

    def result_type(self, x: Atom, *extents: Atom) -> ArrayType:
        shape = _shape(extents)
        if tuple(shape[axis] for axis in self.axes) != x.shape:
            raise ValueError(f"cannot broadcast shape {x.shape} to {shape}")
        return ArrayType(shape, x.dtype)

    def evaluate(self, x: Any, *extents: Any) -> Any:
        index = tuple(slice(None) if axis in self.axes else None for axis in range(len(extents)))
        return np.broadcast_to(np.asarray(x)[index], tuple(map(int, extents)))

    def simplify(self, x: Atom, *extents: Atom) -> Atom | None:
        if len(extents) == x.ndim:
            return x
        if isinstance(x, Const) and all(isinstance(n, Const) for n in extents):
            return Const(self.evaluate(x.value, *_shape(extents)))
        if inner := producer(x, Broadcast):
            assert isinstance(inner.primitive, Broadcast)
            axes = tuple(self.axes[axis] for axis in inner.primitive.axes)
            return Broadcast(axes)(inner.operands[0], *extents)
        return None

    def jvp(self, op: Op, dx: Atom, *_: None) -> Atom:
        return self(dx, *op.operands[1:])

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        new = tuple(axis for axis in range(cotangent.ndim) if axis not in self.axes)
        into.add(op.operands[0], lambda: Sum(new)(cotangent))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        if any(batched[1:]):
            return None
        return Broadcast((0, *shifted(self.axes)))(operands[0], as_atom(size), *operands[1:])


@parametrised
class Sum(Primitive):
    """Add up along `axes`: the transpose of `Broadcast`."""

    axes: tuple[int, ...]
    moves_data = True

    def result_type(self, x: Atom) -> ArrayType:
        return ArrayType(tuple(x.shape[axis] for axis in kept_axes(x, self.axes)), x.dtype)

    def evaluate(self, x: Any) -> Any:
        return np.add.reduce(x, self.axes, x.dtype)

    def simplify(self, x: Atom) -> Atom | None:
        if all(x.shape[axis] == 1 for axis in self.axes):
            return reshape(x, self.result_type(x).shape)
        return None

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        (x,) = op.operands
        into.add(x, lambda: broadcast(cotangent, x.shape, kept_axes(x, self.axes)))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return Sum(shifted(self.axes))(*operands)


@parametrised
class Reshape(Primitive):
    """The same elements in row-major order, under other extents."""

    moves_data = True

    def result_type(self, x: Atom, *extents: Atom) -> ArrayType:
        result = ArrayType(_shape(extents), x.dtype)
        if x.type.is_static and result.is_static and x.type.size != result.size:
            raise ValueError(f"cannot reshape array of size {x.type.size} into {result.shape}")
        return result

    def evaluate(self, x: Any, *extents: Any) -> Any:
        return x.reshape(tuple(map(int, extents)))

    def simplify(self, x: Atom, *extents: Atom) -> Atom | None:
        shape = _shape(extents)
        if shape == x.shape:
            return x
        if (fill := uniform_value(x)) is not None:
            return broadcast(fill, shape)
        if inner := producer(x, Reshape):
            # Run-time extents are equal only behind a check, which a rewrite must not jump.
            if inner.operands[0].type.is_static or not ArrayType(shape, x.dtype).is_static:
                return self(inner.operands[0], *extents)
        return None

    def jvp(self, op: Op, dx: Atom, *_: None) -> Atom:
        return self(dx, *op.operands[1:])

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: reshape(cotangent, op.operands[0].shape))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        return None if any(batched[1:]) else self(operands[0], as_atom(size), *operands[1:])


@parametrised
class Transpose(Primitive):
    order: tuple[int, ...]
    moves_data = True

    @property
    def inverse(self) -> "Transpose":
        return Transpose(tuple(self.order.index(axis) for axis in range(len(self.order))))

    def result_type(self, x: Atom) -> ArrayType:
        if sorted(self.order) != list(range(x.ndim)):
            raise ValueError("axes don't match array")
        return ArrayType(tuple(x.shape[axis] for axis in self.order), x.dtype)

    def evaluate(self, x: Any) -> Any:
        return x.transpose(self.order)

    def simplify(self, x: Atom) -> Atom | None:
        if self.order == tuple(range(x.ndim)):
            return x
        if (fill := uniform_value(x)) is not None:
            return broadcast(fill, self.result_type(x).shape)
        if inner := producer(x, Transpose):
            assert isinstance(inner.primitive, Transpose)
            return transpose(inner.operands[0], [inner.primitive.order[a] for a in self.order])
        return None

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: self.inverse(cotangent))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return Transpose((0, *shifted(self.order)))(*operands)


@parametrised
class Iota(Primitive):
    """The integers from 0 to n - 1."""

    differentiable = False

    def result_type(self, n: Atom) -> ArrayType:
        return ArrayType((as_extent(n),), INT)

    def evaluate(self, n: Any) -> Any:
        return np.arange(n, dtype=INT)


@parametrised
class Empty(Primitive):
    """A buffer whose entries are written before they are read."""

    dtype: np.dtype[Any] = field(repr=False)
    differentiable = False
    foldable = False

    def result_type(self, *extents: Atom) -> ArrayType:
        return ArrayType(_shape(extents), self.dtype)

    def evaluate(self, *extents: Any) -> Any:
        return np.zeros(tuple(map(int, extents)), self.dtype)


def kept_axes(x: Atom, removed: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if axis not in removed)


def uniform_value(x: Atom) -> Atom | None:
    """The scalar that an array merely repeats, if it does."""
    if isinstance(x, Const):
        return None if not x.shape or x.fill is None else Const(x.fill)
    op = producer(x, Broadcast)
    return op.operands[0] if op and not op.operands[0].shape else None


def is_filled_with(x: Atom, number: float) -> bool:
    scalar = uniform_value(x) if isinstance(x, Var) else x
    return isinstance(scalar, Const) and scalar.fill is not None and bool(scalar.fill == number)


def broadcast(x: Atom, shape: Sequence[Extent], axes: Sequence[int] = ()) -> Atom:
    return Broadcast(tuple(axes))(x, *map(as_atom, shape))


def reshape(x: Atom, shape: Sequence[Extent]) -> Atom:
    return x if tuple(shape) == x.shape else Reshape()(x, *map(as_atom, shape))


def transpose(x: Atom, order: Sequence[int]) -> Atom:
    return Transpose(tuple(order))(x)


def move_axis(x: Atom, source: int, destination: int) -> Atom:
    order = list(kept_axes(x, [source]))
    order.insert(destination, source)
    return transpose(x, order)


def full(shape: Sequence[Extent], number: Any, dtype: DTypeLike) -> Atom:
    static = [n for n in shape if isinstance(n, int)]
    if len(static) == len(shape):
        return splat(number, static, dtype)
    return broadcast(Const(number, dtype), shape)


def zeros_like(x: Atom) -> Atom:
    return full(x.shape, 0, x.dtype)


def or_zeros(tangent: Atom | None, like: Atom) -> Atom:
    return zeros_like(like) if tangent is None else tangent


def empty(shape: Sequence[Extent], dtype: np.dtype[Any]) -> Atom:
    return Empty(dtype)(*map(as_atom, shape))


def positions(shape: Sequence[Extent], axis: int) -> Atom:
    """Each element's own index along `axis`."""
    return broadcast(Iota()(as_atom(shape[axis])), shape, [axis])


def with_batch_axis(operands: Sequence[Atom], batched: Sequence[bool], size: int) -> list[Atom]:
    """All operands with a leading batch axis, repeating those that had none."""
    return [
        x if has_axis else broadcast(x, (size, *x.shape), range(1, x.ndim + 1))
        for x, has_axis in zip(operands, batched)
    ]
