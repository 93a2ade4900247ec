"""Linear solves as linear maps, and the one that the others come down to: a triangular system."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

from wengert.ir import ArrayType, Atom, Cotangents, Op, as_atom, as_extent, parametrised
from wengert.primitives.linear_maps import matmul, matrix_transpose
from wengert.primitives.stacked import Stacked, each_matrix, routine
from wengert.primitives.structure import Transpose, move_axis, producer, reshape
from wengert.primitives.triangles import triangle


@parametrised
class Solver(Stacked):
    """`(a, b, *factors)`: the `x` for which `A x = b`, or `Aᵀ x = b` if `transposed`.

    `a` holds `A` in some form, and `b` is a matrix. The factors are constants that were computed
    from `a`. Every derivative is another solve with them, since `A dx = db - dA x`.
    """

    transposed: bool = field(default=False, kw_only=True)

    def times(self, a: Atom, x: Atom) -> Atom:
        """`A x`, or `Aᵀ x`. It is linear in `a`."""
        return matmul(matrix_transpose(a) if self.transposed else a, x)

    def result_type(self, a: Atom, b: Atom, *factors: Atom) -> ArrayType:
        assert a.dtype == b.dtype and a.shape[:-2] == b.shape[:-2]
        return b.type

    def jvp(self, op: Op, da: Atom | None, db: Atom | None, *_: None) -> Atom:
        a, _b, *factors = op.operands
        if da is not None:
            moved = self.times(da, op.result)
            db = -moved if db is None else db - moved
        return self(a, db, *factors)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b, *factors = op.operands
        into.add(b, lambda: replace(self, transposed=not self.transposed)(a, cotangent, *factors))

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        if sum(batched) > 1 or not batched[1]:
            return super().batch_all(operands, batched, size)
        a, b, *factors = operands  # One matrix: the batch joins the columns.
        b = move_axis(b, 0, b.ndim - 1)
        joined = reshape(b, (*b.shape[:-2], as_extent(as_atom(b.shape[-2]) * size)))
        return (move_axis(reshape(self(a, joined, *factors), b.shape), b.ndim - 1, 0),)


@parametrised
class TriangularSolve(Solver):
    """It reads one triangle of `a`, and not the diagonal if that is `unit`."""

    lower: bool
    unit: bool = False

    def times(self, a: Atom, x: Atom) -> Atom:
        return super().times(triangle(a, self.lower, strict=self.unit), x)

    def simplify(self, a: Atom, b: Atom) -> Atom | None:
        if view := producer(a, Transpose):
            if view.primitive == Transpose((*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)):
                flipped = replace(self, lower=not self.lower, transposed=not self.transposed)
                return flipped(view.operands[0], b)
        return None

    def evaluate(self, a: Any, b: Any) -> Any:
        trsm = routine("trsm", a.dtype)

        def one(a: Any, b: Any) -> Sequence[Any]:  # As Xᵀ Aᵀ = Bᵀ, which is column-major already.
            flags = {"lower": not self.lower, "trans_a": self.transposed, "diag": self.unit}
            return (trsm(1, a.T, b.T, side=1, **flags).T,)

        return each_matrix(one, [a, b], [(b.shape[-2:], b.dtype)])[0]


def solve_triangular(
    a: Atom, b: Atom, lower: bool, unit: bool = False, transposed: bool = False
) -> Atom:
    return TriangularSolve(lower, unit, transposed=transposed)(a, b)


def divide_triangular(b: Atom, a: Atom, lower: bool, transposed: bool = False) -> Atom:
    """`b A⁻¹`, or `b A⁻ᵀ`."""
    return matrix_transpose(solve_triangular(a, matrix_transpose(b), lower, False, not transposed))
