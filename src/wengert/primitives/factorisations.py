"""The triangular factorisations: Cholesky and LU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Cotangents, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, static
from wengert.primitives.linear_maps import matmul, matrix_transpose
from wengert.primitives.stacked import Stacked, each_matrix, routine
from wengert.primitives.structure import full
from wengert.primitives.substitution import divide_triangular, solve_triangular
from wengert.primitives.triangles import (
    columns,
    hermitian,
    in_triangle,
    on_diagonal,
    permuted,
    rows,
    triangle,
)

_SMALLEST_BLOCKED = 65


@parametrised
class Cholesky(Stacked):
    """`A = L Lᴴ`, from the lower triangle: `(L, the order of the first minor that fails, or 0)`."""

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (a,) = operands
        return a.type, ArrayType(a.shape[:-2], INT)

    def evaluate_all(self, a: Any) -> Sequence[Any]:
        def one(a: Any) -> Sequence[Any]:
            factor, failed = routine("potrf", a.dtype)(a.T, lower=False, clean=True)
            return factor.T, failed

        return each_matrix(one, [a], [(a.shape[-2:], a.dtype), ((), INT)])

    def jvp_all(self, op: Op, *tangents: Any) -> Sequence[Atom | None]:
        factor, da = op.results[0], tangents[0]
        if static(da.shape[-1]) >= _SMALLEST_BLOCKED and not da.is_complex:
            return triangle(CholeskyTangent()(factor, triangle(da, True)), lower=True), None
        # L⁻¹ dA L⁻ᴴ = X + Xᴴ, where X = L⁻¹ dL is lower triangular with a real diagonal.
        da = hermitian(da, lower=True)
        left = solve_triangular(factor, da, lower=True)
        both = divide_triangular(left, el.conjugate(factor), lower=True, transposed=True)
        x = el.select(on_diagonal(both.shape), both * 0.5, triangle(both, lower=True))
        return triangle(matmul(factor, x), lower=True), None


@parametrised
class CholeskyTangent(Stacked):
    """`(L, X)`, real: the `T` for which `T Lᵀ + L Tᵀ = X`. All three are lower triangles.

    If it is `transposed`, the equation is `(T + Tᵀ) L = X`.
    """

    transposed: bool = False

    def result_type(self, factor: Atom, x: Atom) -> ArrayType:
        return x.type

    def evaluate(self, factor: Any, x: Any) -> Any:
        trsm, trmm = routine("trsm", x.dtype), routine("trmm", x.dtype)

        def one(factor: Any, x: Any) -> Sequence[Any]:
            x = np.tril(trmm(1, factor, np.tril(x), lower=1, trans_a=1) if self.transposed else x)
            x = trsm(1, factor, x + np.tril(x, -1).T, lower=1, trans_a=self.transposed)
            x = trsm(1, factor, x, side=1, lower=1, trans_a=not self.transposed)
            x = np.tril(x) - 0.5 * np.diag(x.diagonal())
            return (x if self.transposed else np.tril(trmm(1, factor, x, lower=1)),)

        return each_matrix(one, [factor, x], [(x.shape[-2:], x.dtype)])[0]

    def jvp(self, op: Op, dl: Atom | None, dx: Atom | None) -> Atom:
        if dl is not None:
            t, dl = op.result, triangle(dl, lower=True)
            if self.transposed:
                moved = matmul(t + matrix_transpose(t), dl)
            else:
                moved = (half := matmul(t, matrix_transpose(dl))) + matrix_transpose(half)
            dx = -moved if dx is None else dx - moved
        assert dx is not None
        return triangle(self(op.operands[0], triangle(dx, lower=True)), lower=True)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        factor, x = op.operands
        into.add(x, lambda: CholeskyTangent(not self.transposed)(factor, cotangent))


@parametrised
class LU(Stacked):
    """`P A = L U` by partial pivoting: `(L - I + U, the row that each step swapped with)`."""

    @property
    def name(self) -> str:
        return "lu"

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (a,) = operands
        return a.type, ArrayType((*a.shape[:-2], min(map(static, a.shape[-2:]))), INT)

    def evaluate_all(self, a: Any) -> Sequence[Any]:
        cores = [(a.shape[-2:], a.dtype), ((min(a.shape[-2:]),), INT)]
        return each_matrix(lambda a: routine("getrf", a.dtype)(a)[:2], [a], cores)

    def jvp_all(self, op: Op, *tangents: Any) -> Sequence[Atom | None]:
        packed, swaps = op.results
        m, n = map(static, packed.shape[-2:])
        da = permuted(tangents[0], RowOrder(m)(swaps))
        if m <= n:
            return _wide_tangent(packed, da), None
        top, below = rows(packed, 0, n), rows(packed, n, m - n)
        d_top = _wide_tangent(top, rows(da, 0, n))
        rest = rows(da, n, m - n) - matmul(below, triangle(d_top, lower=False))
        return Concatenate(da.ndim - 2)(d_top, divide_triangular(rest, top, lower=False)), None


def _wide_tangent(packed: Atom, da: Atom) -> Atom:
    """`L⁻¹ dA = S U + dU`, where `S = L⁻¹ dL` is strictly lower triangular.

    The last column of `S` is 0, so the last pivot is never a divisor, and may be 0 itself.
    """
    m, n = map(static, packed.shape[-2:])
    if m < 2:
        return da
    square, upper = columns(packed, 0, m), triangle(rows(packed, 0, m - 1), lower=False)
    y = solve_triangular(square, da, lower=True, unit=True)
    quotient = divide_triangular(columns(y, 0, m - 1), columns(upper, 0, m - 1), lower=False)
    s = triangle(quotient, lower=True, strict=True)
    dl = s + matmul(triangle(square, lower=True, strict=True), s)
    padding = full((*da.shape[:-1], n - m + 1), 0, da.dtype)
    is_lower = in_triangle(da.shape, lower=True, strict=True)
    return el.select(is_lower, Concatenate(da.ndim - 1)(dl, padding), y - matmul(s, upper))


@parametrised
class RowOrder(Stacked):
    """The permutation of `count` rows that LU's swaps add up to. Wild ones are clamped."""

    count: int
    differentiable = False

    def result_type(self, swaps: Atom) -> ArrayType:
        return ArrayType((*swaps.shape[:-1], self.count), INT)

    def evaluate(self, swaps: Any) -> Any:
        order = np.empty((*swaps.shape[:-1], self.count), INT)
        for index in np.ndindex(swaps.shape[:-1]):
            line = list(range(self.count))
            for i, j in enumerate(np.clip(swaps[index], 0, self.count - 1).tolist()):
                line[i], line[j] = line[j], line[i]
            order[index] = line
        return order
