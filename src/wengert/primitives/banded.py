"""Banded systems, and their derivatives, in time proportional to their length.

A band is stored as LAPACK stores it: row `j` holds column `j` of the matrix, from its highest
diagonal to its lowest. The corners of that array lie outside the matrix, and are never read.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Composite, Op, as_atom, as_extent, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, Accumulate, Read, Write, slice_along, static
from wengert.primitives.control import loop
from wengert.primitives.stacked import Stacked, each_matrix, routine
from wengert.primitives.structure import broadcast, empty, full, kept_axes, positions, zeros_like
from wengert.primitives.substitution import Solver
from wengert.primitives.triangles import columns

_MOST_UNROLLED_DIAGONALS = 9


def _starts(x: Atom, row: Atom, column: Atom = ZERO) -> list[Atom]:
    return [*[ZERO] * (x.ndim - 2), row, column]


def _steps(x: Atom, row: int = 1, column: int = 1) -> tuple[int, ...]:
    return (*[1] * (x.ndim - 2), row, column)


def _column(x: Atom, k: Atom, start: Atom, length: Atom) -> Atom:
    return Read(_steps(x, column=0))(x, *_starts(x, start, k), *map(as_atom, x.shape[:-2]), length)


def _repeated(vector: Atom, like: Atom, axis: int) -> Atom:
    return broadcast(vector, like.shape, kept_axes(like, [like.ndim + axis]))


def band_product(band: Atom, above: int, x: Atom, transposed: bool = False) -> Atom:
    """`A x`, or `Aᵀ x`, where the first diagonal of the band is `above` the main one."""
    n, count = map(static, band.shape[-2:])
    first, stop = max(0, above - n + 1), min(count, above + n)  # Those that meet the matrix.

    def add_diagonal(step: Atom, y: Atom) -> list[Atom]:
        k = step + first
        row, column = el.maximum(k - above, 0), el.maximum(above - k, 0)
        length = n - row - column
        source, target = (row, column) if transposed else (column, row)
        part = slice_along(x, x.ndim - 2, source, as_extent(length))
        term = _repeated(_column(band, k, column, length), part, -1) * part
        return [Accumulate(_steps(y))(y, term, *_starts(y, target))]

    y = zeros_like(x)
    if stop - first > _MOST_UNROLLED_DIAGONALS:
        return loop(stop - first, [y], add_diagonal)[0]
    for step in range(stop - first):
        (y,) = add_diagonal(as_atom(step), y)
    return y


@parametrised
class BandedLU(Stacked):
    """`(factors, swaps)` by partial pivoting, as constants. U gains `below` more diagonals."""

    below: int
    above: int
    differentiable = False
    is_auxiliary = True

    @property
    def name(self) -> str:
        return "banded_lu"

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (band,) = operands
        outer, width = band.shape[:-1], 2 * self.below + self.above + 1
        return ArrayType((*outer, width), band.dtype), ArrayType(outer, np.dtype(np.intc))

    def evaluate_all(self, band: Any) -> Sequence[Any]:
        n, width = band.shape[-2], 2 * self.below + self.above + 1

        def one(band: Any) -> Sequence[Any]:
            room = np.zeros((n, width), band.dtype)
            room[:, self.below :] = band
            gbtrf = routine("gbtrf", band.dtype)
            factors, swaps, _ = gbtrf(room.T, self.below, self.above, overwrite_ab=True)
            return factors.T, swaps + 1  # They count from 1, as LAPACK's own do.

        return each_matrix(one, [band], [((n, width), band.dtype), ((n,), np.intc)])


@parametrised
class BandedSolve(Solver):
    """`(band, b, *BandedLU)`."""

    below: int
    above: int

    def times(self, a: Atom, x: Atom) -> Atom:
        return band_product(a, self.above, x, self.transposed)

    def evaluate(self, _: Any, b: Any, factors: Any, swaps: Any) -> Any:
        def one(b: Any, factors: Any, swaps: Any) -> Sequence[Any]:
            rows = np.clip(swaps - 1, 0, len(b) - 1)
            gbtrs = routine("gbtrs", b.dtype)
            return gbtrs(factors.T, self.below, self.above, b, rows, trans=self.transposed)[:1]  # type: ignore[no-any-return]

        return each_matrix(one, [b, factors, swaps], [(b.shape[-2:], b.dtype)])[0]

    def for_back_end(self, _: Atom, b: Atom, factors: Atom, swaps: Atom) -> Sequence[Atom]:
        return (self(factors, b, factors, swaps),)  # So that nothing keeps the band for it.


@parametrised
class BandedTriangularSolve(Solver):
    """`(band, b)`. The main diagonal is the first if it is `lower`, and else the last."""

    lower: bool

    def times(self, a: Atom, x: Atom) -> Atom:
        return band_product(a, 0 if self.lower else static(a.shape[-1]) - 1, x, self.transposed)

    def evaluate(self, band: Any, b: Any) -> Any:
        def one(band: Any, b: Any) -> Sequence[Any]:
            flags = "UL"[self.lower], "NT"[self.transposed]
            x, singular = routine("tbtrs", b.dtype)(band.T, b, *flags)
            return (np.nan if singular else x,)

        return each_matrix(one, [band, b], [(b.shape[-2:], b.dtype)])[0]


def solve_by_cholesky(factor: Atom, b: Atom, lower: bool) -> Atom:
    """With the matrix `L Lᴴ`, or `Uᴴ U`."""
    plain = BandedTriangularSolve(lower), factor
    adjoint = BandedTriangularSolve(lower, transposed=True), el.conjugate(factor)
    for solver, band in (plain, adjoint) if lower else (adjoint, plain):
        b = solver(band, b)
    return b


@parametrised
class BandedPositiveSolve(Solver, Composite):
    """`(the lower half of a Hermitian band, b, its BandedCholesky)`."""

    def times(self, a: Atom, x: Atom) -> Atom:
        a = _with_real_diagonal(el.conjugate(a) if self.transposed else a)
        strict = el.conjugate(columns(a, 1, static(a.shape[-1]) - 1))
        return band_product(a, 0, x) + band_product(strict, -1, x, transposed=True)

    def for_back_end(self, _: Atom, b: Atom, factor: Atom) -> Sequence[Atom]:
        return (solve_by_cholesky(el.conjugate(factor) if self.transposed else factor, b, True),)


def _with_real_diagonal(band: Atom) -> Atom:
    if not band.is_complex:
        return band
    is_diagonal = el.equal(positions(band.shape, band.ndim - 1), 0)
    return el.select(is_diagonal, el.convert(el.real(band), band.dtype), band)


@parametrised
class BandedCholesky(Stacked):
    """Like `Cholesky`, for the lower half of a band. The corner is passed through."""

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (band,) = operands
        return band.type, ArrayType(band.shape[:-2], INT)

    def evaluate_all(self, band: Any) -> Sequence[Any]:
        def one(band: Any) -> Sequence[Any]:
            factor, failed = routine("pbtrf", band.dtype)(band.T, lower=True)
            return factor.T, failed

        return each_matrix(one, [band], [(band.shape[-2:], band.dtype), ((), INT)])

    def jvp_all(self, op: Op, *tangents: Any) -> Sequence[Atom | None]:
        factor, (da,) = op.results[0], tangents
        rows = positions(da.shape, da.ndim - 2) + positions(da.shape, da.ndim - 1)
        inside = rows < static(da.shape[-2])
        both = el.select(inside, factor, 0), el.select(inside, _with_real_diagonal(da), 0)
        return el.select(inside, _cholesky_tangent(*both), da), None


def _cholesky_tangent(factor: Atom, da: Atom) -> Atom:
    """`dA = dL Lᴴ + L dLᴴ`, a column at a time. The formula with `L⁻¹` would fill the matrix.

    What the columns so far add to the sum is carried in a window that slides down the diagonal.
    """
    *stack, n, width = map(static, factor.shape)
    nothing = full((*stack, width, width), 0, da.dtype)
    sizes = list(map(as_atom, (*stack, width)))

    def first(column: Atom) -> Atom:
        entry = Read((*[1] * len(stack), 0))(column, *[ZERO] * column.ndim, *sizes[:-1])
        return _repeated(entry, column, -1)

    def outer(a: Atom, b: Atom) -> Atom:
        return _repeated(a, nothing, -1) * _repeated(el.conjugate(b), nothing, -2)

    def step(j: Atom, window: Atom, done: Atom) -> list[Atom]:
        column, change = (Read(_steps(x, row=0))(x, *_starts(x, j), *sizes) for x in (factor, da))
        change = change - _column(window, ZERO, ZERO, sizes[-1])
        pivot = first(column)
        tangent = (change - column * (first(change) / (2 * pivot))) / pivot
        window = window + outer(tangent, column) + outer(column, tangent)
        rest = slice_along(columns(window, 1, width - 1), len(stack), 1, width - 1)
        return [
            Write(_steps(nothing))(nothing, rest, *_starts(nothing, ZERO)),
            Write(_steps(done, row=0))(done, tangent, *_starts(done, j)),
        ]

    return loop(n, [nothing, empty(da.shape, da.dtype)], step)[1]
