"""Matrix products and Fourier transforms."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from wengert.ir import (
    ArrayType,
    Atom,
    Cotangents,
    Op,
    Primitive,
    Var,
    as_atom,
    as_extent,
    parametrised,
)
from wengert.primitives.elementwise import negative
from wengert.primitives.reductions import AlongAxis
from wengert.primitives.structure import (
    Broadcast,
    Transpose,
    broadcast,
    producer,
    reshape,
    transpose,
    with_batch_axis,
)


class Bilinear(Primitive):
    """Sums of products of an entry of one operand with an entry of the other."""

    scales = False

    def jvp(self, op: Op, da: Atom | None, db: Atom | None) -> Atom:
        a, b = op.operands
        if da is None or db is None:
            return self(a if da is None else da, b if db is None else db)
        return self(da, b) + self(a, db)


@parametrised
class Matmul(Bilinear):
    """The product of two stacks of matrices, whose leading extents are the same.

    `scales` marks the product of a tangent and a constant, as `elementwise.scale` does.
    """

    scales: bool = field(default=False, repr=False)

    def result_type(self, a: Atom, b: Atom) -> ArrayType:
        if a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
            raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
        assert a.dtype == b.dtype
        return ArrayType((*a.shape[:-1], b.shape[-1]), a.dtype)

    def evaluate(self, a: Any, b: Any) -> Any:
        return np.matmul(a, b)

    def jvp(self, op: Op, da: Atom | None, db: Atom | None) -> Atom:
        a, b = op.operands
        product = Matmul(scales=da is None or db is None)
        if da is None:
            return product(a, db)
        *stack, _, n = shape = op.result.shape
        if row := _repeated_row(da):  # As in (X - mean) @ B. The transpose then sums first.
            kept = [*range(len(stack)), len(stack) + 1]
            left = broadcast(reshape(product(row, b), (*stack, n)), shape, kept)
        else:
            left = product(da, b)
        return left if db is None else left + product(a, db)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b = op.operands
        into.add(a, lambda: self(cotangent, matrix_transpose(b)))
        into.add(b, lambda: self(matrix_transpose(a), cotangent))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        a, b = operands
        if not batched[1] and b.ndim == 2:  # The batch joins the rows: one large product.
            rows = as_extent(as_atom(a.shape[1]) * size)
            return reshape(self(reshape(a, (rows, a.shape[2])), b), (size, a.shape[1], b.shape[1]))
        if not batched[0] and a.ndim == 2:
            swapped = [matrix_transpose(b), matrix_transpose(a)]
            return matrix_transpose(self.batch(swapped, [True, False], size))
        return self(*with_batch_axis(operands, batched, size))

    def for_back_end(self, a: Atom, b: Atom) -> Sequence[Atom]:
        return (matmul(a, b),)


matmul = Matmul()


def _repeated_row(x: Atom) -> Atom | None:
    """The one row of each matrix, if all its rows are known to be the same."""
    if negated := producer(x, negative):
        row = _repeated_row(negated.operands[0])
        return row and negative(row)
    spread = x.op if isinstance(x, Var) else None
    if spread and isinstance(spread.primitive, Broadcast):
        if x.ndim - 2 not in (axes := spread.primitive.axes):
            return broadcast(spread.operands[0], (*x.shape[:-2], 1, x.shape[-1]), axes)
    return None


def matrix_transpose(x: Atom) -> Atom:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def flip_of(x: Atom) -> Op | None:
    """The operation that made `x`, if it is a `matrix_transpose`."""
    op, order = producer(x, Transpose), (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
    return op if op is not None and op.primitive == Transpose(order) else None


class Fourier(AlongAxis):
    """The unscaled discrete Fourier transform of complex numbers. Its matrix is symmetric."""

    def evaluate(self, z: Any) -> Any:
        return np.fft.fft(z, axis=self.axis).astype(z.dtype, copy=False)

    def jvp(self, op: Op, dz: Atom) -> Atom:
        return self(dz)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: self(cotangent))
