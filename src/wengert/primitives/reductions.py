"""Reductions, scans and searches along axes. `Sum` stands beside its transpose, in structure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Cotangents, Op, Primitive, as_extent, parametrised
from wengert.primitives.buffers import Concatenate, flip, slice_along, static
from wengert.primitives.elementwise import convert, equal, isnan, select
from wengert.primitives.structure import Sum, broadcast, full, kept_axes, shifted


@parametrised
class Extremum(Primitive):
    """The largest or smallest entry along `axes`, which are not empty. On booleans, any or all."""

    axes: tuple[int, ...]
    largest: bool

    def result_type(self, x: Atom) -> ArrayType:
        return Sum(self.axes).result_type(x)

    def evaluate(self, x: Any) -> Any:
        if x.dtype.kind == "b":
            return (np.any if self.largest else np.all)(x, self.axes)
        return (np.max if self.largest else np.min)(x, self.axes)

    def simplify(self, x: Atom) -> Atom | None:
        return Sum(self.axes).simplify(x)

    def jvp(self, op: Op, dx: Atom) -> Atom:
        (x,) = op.operands
        tied = equal(x, broadcast(op.result, x.shape, kept_axes(x, self.axes))) | isnan(x)
        return Sum(self.axes)(select(tied, dx, 0)) / Sum(self.axes)(convert(tied, x.dtype))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return Extremum(shifted(self.axes), self.largest)(*operands)


@parametrised
class AlongAxis(Primitive):
    """A function of each line of an array along one axis."""

    axis: int

    def result_type(self, x: Atom) -> ArrayType:
        return x.type

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return replace(self, axis=self.axis + 1)(*operands)


class CumulativeSum(AlongAxis):
    moves_data = True

    def evaluate(self, x: Any) -> Any:
        return np.cumsum(x, self.axis, x.dtype)

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return self(dx)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: flip(self(flip(cotangent, self.axis)), self.axis))


class CumulativeProduct(AlongAxis):
    """Its derivative, and so that of `Product`, needs an axis whose length is fixed."""

    def evaluate(self, x: Any) -> Any:
        return np.cumprod(x, self.axis, x.dtype)

    def jvp(self, op: Op, dx: Atom) -> Atom:
        # dy[i] = x[i] dy[i-1] + dx[i] y[i-1]. Dividing by x would fail at a zero, so solve the
        # recurrence by doubling: after the pass with shift s, entry i covers the last 2s terms.
        factor, dy = op.operands[0], dx * delayed(op.result, self.axis, 1, fill=1)
        shift = 1
        while shift < static(dx.shape[self.axis]):
            dy = dy + delayed(dy, self.axis, shift, fill=0) * delayed_mask(factor, self.axis, shift)
            factor = factor * delayed(factor, self.axis, shift, fill=1)
            shift *= 2
        return dy


class Product(AlongAxis):
    def result_type(self, x: Atom) -> ArrayType:
        return Sum((self.axis,)).result_type(x)

    def evaluate(self, x: Any) -> Any:
        return np.prod(x, self.axis, x.dtype)

    def jvp(self, op: Op, dx: Atom) -> Atom:
        # Each factor's partial is the product of those before it and of those after it.
        def before(x: Atom) -> Atom:
            return delayed(CumulativeProduct(self.axis)(x), self.axis, 1, fill=1)

        (x,) = op.operands
        others = before(x) * flip(before(flip(x, self.axis)), self.axis)
        return Sum((self.axis,))(dx * others)


@parametrised
class ArgExtremum(AlongAxis):
    largest: bool
    differentiable = False

    def result_type(self, x: Atom) -> ArrayType:
        return ArrayType(Sum((self.axis,)).result_type(x).shape, INT)

    def evaluate(self, x: Any) -> Any:
        return (np.argmax if self.largest else np.argmin)(x, self.axis).astype(INT)


@parametrised
class Argsort(AlongAxis):
    kind: Any = "stable"
    descending: bool = False
    differentiable = False

    def result_type(self, x: Atom) -> ArrayType:
        return ArrayType(x.shape, INT)

    def evaluate(self, x: Any) -> Any:
        options: dict[str, Any] = {"kind": self.kind}
        if self.descending:  # NumPy has the option from 2.6 on, and takes no `kind` with it.
            options = {"descending": True, "stable": self.kind == "stable"}
        return np.argsort(x, self.axis, **options).astype(INT, copy=False)


@parametrised
class Nonzero(Primitive):
    """The positions of the true entries of a vector, of which there are `count`."""

    differentiable = False

    def result_type(self, mask: Atom, count: Atom) -> ArrayType:
        return ArrayType((as_extent(count),), INT)

    def evaluate(self, mask: Any, count: Any) -> Any:
        found = np.flatnonzero(mask).astype(INT, copy=False)
        return found if len(found) == count else np.resize(found, int(count))


def delayed(x: Atom, axis: int, shift: int, fill: float) -> Atom:
    """`x` moved `shift` places along an axis, with `fill` coming in at the front."""
    n = static(x.shape[axis])
    shift = min(shift, n)
    front = full((*x.shape[:axis], shift, *x.shape[axis + 1 :]), fill, x.dtype)
    return Concatenate(axis)(front, slice_along(x, axis, 0, n - shift))


def delayed_mask(x: Atom, axis: int, shift: int) -> Atom:
    """`x` with zeros where `delayed` brings in its fill, so that 0 never meets an infinity."""
    n = static(x.shape[axis])
    front = full((*x.shape[:axis], shift, *x.shape[axis + 1 :]), 0, x.dtype)
    return Concatenate(axis)(front, slice_along(x, axis, shift, n - shift))


def any_of(mask: Atom) -> Atom:
    return Extremum(tuple(range(mask.ndim)), largest=True)(mask)


def all_of(mask: Atom) -> Atom:
    return Extremum(tuple(range(mask.ndim)), largest=False)(mask)
