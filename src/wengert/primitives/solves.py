"""General and positive definite systems, and inverses. Each factors its matrix once."""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.ir import Atom, Composite, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static
from wengert.primitives.factorisations import LU, RowOrder
from wengert.primitives.linear_maps import matmul
from wengert.primitives.reductions import any_of
from wengert.primitives.stacked import Given
from wengert.primitives.substitution import Solver, solve_triangular
from wengert.primitives.triangles import diagonal, identity_like, permuted, unpermuted

__all__ = [
    "Factors", "Inverse", "PositiveSolve", "Solve", "Solver", "factor", "inverse", "solve",
    "solve_by_lu", "solve_triangular",
]  # fmt: skip


class Factors(NamedTuple):
    """The LU factors of a square matrix, as constants."""

    packed: Atom
    swaps: Atom

    @property
    def is_singular(self) -> Atom:
        pivots = diagonal(self.packed)
        return any_of(el.equal(pivots, 0)) if pivots.type.size else el.FALSE


def factor(a: Atom) -> Factors:
    return Factors(*LU().results(el.stop_gradient(a)))


def solve_by_lu(packed: Atom, swaps: Atom, b: Atom, transposed: bool = False) -> Atom:
    order = RowOrder(static(b.shape[-2]))(swaps)
    if transposed:
        y = solve_triangular(packed, b, lower=False, transposed=True)
        return unpermuted(solve_triangular(packed, y, True, unit=True, transposed=True), order)
    y = solve_triangular(packed, permuted(b, order), lower=True, unit=True)
    return solve_triangular(packed, y, lower=False)


@parametrised
class Solve(Solver, Composite):
    """`(a, b, *Factors)`."""

    def for_back_end(self, a: Atom, b: Atom, packed: Atom, swaps: Atom) -> Sequence[Atom]:
        return (solve_by_lu(packed, swaps, b, self.transposed),)


@parametrised
class PositiveSolve(Solver, Composite):
    """`(a, b, L)`, where `A = L Lᴴ`, and so `Aᵀ` has the conjugate factor."""

    def for_back_end(self, a: Atom, b: Atom, lower: Atom) -> Sequence[Atom]:
        first, second = (lower, el.conjugate(lower))[:: -1 if self.transposed else 1]
        y = solve_triangular(first, b, lower=True)
        return (solve_triangular(second, y, lower=True, transposed=True),)


@parametrised
class Inverse(Given):
    """`(A⁻¹, a)`."""

    def jvp(self, op: Op, _: None, da: Atom) -> Atom:
        return -matmul(matmul(op.result, da), op.result)


def solve(a: Atom, b: Atom, factors: Factors | None = None, transposed: bool = False) -> Atom:
    """If `a` is singular, the result is not finite."""
    return Solve(transposed=transposed)(a, b, *(factors or factor(a)))


def inverse(a: Atom, factors: Factors | None = None) -> Atom:
    return Inverse()(solve_by_lu(*(factors or factor(a)), identity_like(a)), a)
