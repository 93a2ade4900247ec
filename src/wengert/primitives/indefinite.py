"""The factorisation of a symmetric matrix that need not be definite."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import static
from wengert.primitives.linear_maps import matmul, matrix_transpose
from wengert.primitives.reductions import Extremum
from wengert.primitives.solves import solve, solve_triangular
from wengert.primitives.stacked import Stacked, each_matrix
from wengert.primitives.structure import broadcast, positions


@parametrised
class LDL(Stacked):
    """`A = L D Lᴴ`, or `L D Lᵀ`, from one triangle: `(L, D, the rows that make L triangular)`.

    D has blocks of one or two rows. Their sizes and the order of the rows are constants.
    """

    lower: bool
    hermitian: bool

    @property
    def name(self) -> str:
        return "ldl"

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        (a,) = operands
        return a.type, a.type, ArrayType(a.shape[:-1], INT)

    def evaluate_all(self, a: Any) -> Sequence[Any]:
        from scipy.linalg import ldl

        def one(a: Any) -> Sequence[Any]:
            if self.hermitian:  # SciPy would warn that it ignores the diagonal's imaginary part.
                a = np.where(np.eye(len(a), dtype=bool), a.real, a)
            return ldl(a, self.lower, self.hermitian, check_finite=False)

        square = a.shape[-2:], a.dtype
        return each_matrix(one, [a], [square, square, (a.shape[-1:], INT)])

    def jvp_all(self, op: Op, *tangents: Any) -> Sequence[Atom | None]:
        """`L⁻¹ dA L⁻ᴴ = S D + dD + D Sᴴ`, where `S = L⁻¹ dL` lies outside the blocks of D."""
        factor, d, order = op.results
        mirror = tri.conjugate_transpose if self.hermitian else matrix_transpose
        da = (tri.hermitian if self.hermitian else tri.symmetric)(tangents[0], self.lower)
        triangular = tri.permuted(factor, order)
        for _ in range(2):
            da = mirror(solve_triangular(triangular, tri.permuted(da, order), self.lower, True))
        in_blocks = tri.on_diagonal(d.shape) | el.not_equal(d, 0)
        outside = el.select(in_blocks, 0, tri.triangle(da, self.lower))
        # The last pivot divides nothing, and may be 0.
        last = static(d.shape[-1]) - 1 if self.lower else 0
        in_last_row = el.equal(positions(d.shape, d.ndim - 2), last)
        is_alone = in_last_row & tri.on_diagonal(d.shape) & _is_empty_row(d)
        s = solve(el.select(is_alone, 1, d), matrix_transpose(outside), transposed=True)
        return matmul(factor, matrix_transpose(s)), el.select(in_blocks, da, 0), None


def _is_empty_row(d: Atom) -> Atom:
    is_empty = Extremum((d.ndim - 1,), largest=False)(el.equal(d, 0))
    return broadcast(is_empty, d.shape, range(is_empty.ndim))
