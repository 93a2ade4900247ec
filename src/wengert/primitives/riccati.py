"""Algebraic Riccati equations, differentiated implicitly."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Op, parametrised
from wengert.primitives.linear_maps import matmul
from wengert.primitives.schur import discrete_lyapunov, lyapunov
from wengert.primitives.solves import solve
from wengert.primitives.stacked import Stacked, each_matrix
from wengert.primitives.triangles import conjugate_transpose as adjoint


@parametrised
class Riccati(Stacked):
    """`(a, b, q, r, s)` to the stabilising solution x, or to NaNs if SciPy finds none.

    x is the cost of the best feedback k, so a change in k does not change it to first order. What
    is left is a Lyapunov equation in the closed loop a - b k.
    """

    discrete: bool
    balanced: bool = True

    def result_type(self, a: Atom, *others: Atom) -> ArrayType:
        assert all(x.dtype == a.dtype for x in others)
        return a.type

    def evaluate(self, *matrices: Any) -> Any:
        from scipy.linalg import solve_continuous_are, solve_discrete_are

        solver = solve_discrete_are if self.discrete else solve_continuous_are

        def one(a: Any, b: Any, q: Any, r: Any, s: Any) -> Sequence[Any]:
            # Given s without e, SciPy 1.16 takes it for e.
            crossed = {"e": np.eye(len(a), dtype=a.dtype), "s": s} if s.any() else {}
            try:
                return (solver(a, b, q, r, balanced=self.balanced, **crossed),)
            except ValueError:
                return (np.nan,)

        return each_matrix(one, matrices, [(matrices[0].shape[-2:], matrices[0].dtype)])[0]

    def jvp(self, op: Op, *tangents: Any, **_: Any) -> Atom:
        (a, b, _q, r, s), x = op.operands, op.result
        bx = matmul(adjoint(b), x)
        if self.discrete:
            gain = solve(r + matmul(bx, b), matmul(bx, a) + adjoint(s))
        else:
            gain = solve(r, bx + adjoint(s))
        closed = adjoint(a - matmul(b, gain))
        weight = 2 * (matmul(closed, x) if self.discrete else x)
        partials: Sequence[Callable[[Atom], Atom]] = (
            lambda da: matmul(weight, da),
            lambda db: -matmul(matmul(weight, db), gain),
            lambda dq: dq,
            lambda dr: matmul(adjoint(gain), matmul(dr, gain)),
            lambda ds: -2 * matmul(ds, gain),
        )
        terms = [partial(t) for partial, t in zip(partials, tangents) if t is not None]
        change = sum(terms[1:], terms[0])
        dx = discrete_lyapunov(closed, change) if self.discrete else lyapunov(closed, -change)
        return (dx + adjoint(dx)) * 0.5
