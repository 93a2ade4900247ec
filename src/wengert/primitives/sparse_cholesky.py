"""Real symmetric positive definite matrices: their factors, log-determinant and its derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Composite,
    Const,
    Cotangents,
    Op,
    Primitive,
    parametrised,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather
from wengert.primitives.fill import filled_triangle, once_for_each
from wengert.primitives.patterns import Indices, Pattern, narrowed
from wengert.primitives.reductions import Extremum
from wengert.primitives.sparse_factors import Method, Values, solve_by, solved, superlu
from wengert.primitives.sparse_orders import minimum_degree, mirrors
from wengert.primitives.sparse_solves import SINGULAR, Shelf
from wengert.primitives.structure import Sum, broadcast
from wengert.primitives.takahashi import Takahashi

_STEP = 1e-60  # Of the size of the matrix. Its square vanishes, and its products do not underflow.


def _unpivoted(pattern: Pattern, values: Values) -> Any:
    """`L D Lᵀ` in a fill-reducing order, as SuperLU's `L U`."""
    lu = superlu(minimum_degree(pattern).matrix(values), 0, True)
    if not (lu.perm_r == lu.perm_c).all():
        raise RuntimeError("a pivot is 0")
    return lu


class PositiveFactors:
    """It raises RuntimeError unless the matrix is positive definite."""

    def __init__(self, pattern: Pattern, values: Values) -> None:
        if not np.isfinite(values).all():
            raise RuntimeError("the matrix is not finite")
        self.lu = lu = _unpivoted(pattern, values)
        pivots, ordering = lu.U.diagonal(), minimum_degree(pattern)
        if not (pivots > 0).all():
            raise RuntimeError("a pivot is negative")
        self.logdet = np.log(pivots).sum()
        self._method = Method(partial(solve_by, lu), ordering.order, ordering.rank, lu.nnz)
        self.size_in_bytes = 24 * lu.nnz  # SciPy keeps the copies that it has shown.

    def solve(self, b: Values, transposed: bool = False) -> Values:
        return solved(self._method, b, False)


@once_for_each
def _filled(pattern: Pattern) -> tuple[Pattern, Indices]:
    """The triangle of the factor, and where in it each entry or its mirror image lies."""
    rank = minimum_degree(pattern).rank
    rows, columns = rank[pattern.rows], rank[pattern.columns]
    triangle = filled_triangle(pattern.shape[0], rows, columns)
    places = triangle.locate(np.minimum(rows, columns), np.maximum(rows, columns))
    return triangle, narrowed(places, triangle.size)


@parametrised
class PackedFactor(Primitive):
    """`(values, ticket, *imaginary parts)`: `Lᵀ` on the filled triangle, with `D` as diagonal."""

    shelf: Shelf = field(repr=False)
    differentiable = False  # It is a step of `SelectedInverse`, which has the derivatives.
    is_auxiliary = True

    def result_type(self, values: Atom, ticket: Atom, *imaginary: Atom) -> ArrayType:
        size = _filled(self.shelf.pattern)[0].size
        return ArrayType((size,), np.dtype(complex if imaginary else float))

    def evaluate(self, values: Any, ticket: Any, *imaginary: Any) -> Any:
        triangle = _filled(self.shelf.pattern)[0]
        if ticket == SINGULAR or not np.isfinite(imaginary).all():
            return np.full(triangle.size, complex(np.nan, np.nan) if imaginary else np.nan)
        if imaginary:
            lu = _unpivoted(self.shelf.pattern, values + 1j * imaginary[0])
        else:
            lu = self.shelf.factors(ticket, values).lu
        lower = lu.L.sorted_indices()
        packed = lower.data
        if lower.nnz < triangle.size:  # SuperLU leaves out what has come out as 0.
            entries = lower.tocoo(copy=False)
            packed = np.zeros(triangle.size, lower.dtype)
            packed[triangle.locate(entries.col, entries.row)] = entries.data
        packed[triangle.by_rows.starts[:-1]] = lu.U.diagonal()
        return packed


@parametrised
class SparseLogDeterminant(Primitive):
    """`(values, ticket)`, where the ticket is for `PositiveFactors`."""

    shelf: Shelf = field(repr=False)

    def result_type(self, values: Atom, ticket: Atom) -> ArrayType:
        return ArrayType((), values.dtype)

    def evaluate(self, values: Any, ticket: Any) -> Any:
        if ticket == SINGULAR:
            return np.float64(np.nan)
        return self.shelf.factors(ticket, values).logdet

    def jvp(self, op: Op, da: Atom, _: None) -> Atom | None:
        if not self.shelf.pattern.size:
            return None
        return Sum((0,))(da * SelectedInverse(self.shelf)(*op.operands))


@parametrised
class SelectedInverse(Composite):
    """`(values, ticket, *directions)`: `A⁻¹` on the pattern of `A`, or its derivative along one.

    That derivative is a complex step through the same recurrences, which loses no digits. It is the
    Hessian of the log-determinant, and so is its own transpose.
    """

    shelf: Shelf = field(repr=False)

    def result_type(self, values: Atom, ticket: Atom, *directions: Atom) -> ArrayType:
        return values.type

    def for_back_end(self, values: Atom, ticket: Atom, *directions: Atom) -> Sequence[Atom]:
        pattern = self.shelf.pattern
        triangle, places = _filled(pattern)

        def selected(*imaginary: Atom) -> Atom:
            factor = PackedFactor(self.shelf)(values, ticket, *imaginary)
            return Gather(0)(Takahashi(triangle)(factor), Const(places, INT))

        if not directions:
            return (selected(),)
        direction = 0.5 * (directions[0] + Gather(0)(directions[0], Const(mirrors(pattern), INT)))
        own, size = _largest(values), _largest(direction)
        size = el.select(el.equal(size, 0), 1, size)
        return (el.imag(selected(direction / size * own * _STEP)) / _STEP / own * size,)

    def jvp(self, op: Op, da: Atom | None, _: None, *tangents: Atom | None) -> Atom:
        if da is not None and tangents:
            raise TraceError(
                "cannot take a third derivative of a sparse log-determinant",
                op.location,
                cause="selected inversion gives its gradient, and products with its Hessian",
                fix="use np.linalg.slogdet(A.toarray())",
            )
        return self(*op.operands[:2], *(tangents or [da]))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        values, ticket, direction = op.operands
        into.add(direction, lambda: self(values, ticket, cotangent))


def _largest(x: Atom) -> Atom:
    return broadcast(Extremum((0,), largest=True)(el.absolute(x)), x.shape)
