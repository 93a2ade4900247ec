"""Householder's QR decomposition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import CumulativeSum, Extremum
from wengert.primitives.solves import factor, solve
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition, in_scipy
from wengert.primitives.substitution import divide_triangular


@dataclass(frozen=True, kw_only=True)
class Qr(Decomposition):
    """Q, R and the order of the columns, which the driver "geqp3" pivots.

    R has min(m, n) rows, even if Q is `complete`.
    """

    complete: bool = False

    @property
    def takes_stacks(self) -> bool:
        return self.driver == "numpy"

    def is_safe(self, a: Any) -> bool:
        return True

    def factor_types(self, a: Atom) -> Sequence[ArrayType]:
        m, n = la.sizes(a)
        k = min(m, n)
        q = ArrayType((m, m if self.complete else k), a.dtype)
        return q, ArrayType((k, n), a.dtype), ArrayType((n,), INT)

    def factors(self, a: Any) -> Sequence[Any]:
        *stack, m, n = a.shape
        order = np.broadcast_to(np.arange(n, dtype=INT), (*stack, n))
        if self.driver == "numpy":
            if not self.wants(0):
                return None, np.linalg.qr(a, "r"), order
            q, r = np.linalg.qr(a, "complete" if self.complete else "reduced")
        else:
            mode = "raw" if not self.wants(0) else "full" if self.complete else "economic"
            pivoting = self.driver == "geqp3"
            q, r, *pivots = in_scipy("qr")(a, mode=mode, pivoting=pivoting, check_finite=False)
            order = pivots[0].astype(INT) if pivoting else order
        return q, r[..., : min(m, n), :], order

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], da: Atom
    ) -> Sequence[Atom | None]:
        whole, r, order = factors
        if self.driver == "geqp3":
            da = matrix_transpose(tri.permuted(matrix_transpose(da), order))
        m, k = la.sizes(whole)[0], la.sizes(r)[0]
        q = tri.columns(whole, 0, k)
        dq, dr = thin_tangents(q, r, da)
        if self.complete and m > k:
            rest = tri.columns(whole, k, m - k)
            tilt = la.product(q, la.adjoint(dq), rest)
            dq = Concatenate(q.ndim - 1)(dq, completion_spin(q, dq, rest, rest) - tilt)
        return dq, dr, None


def thin_tangents(q: Atom, r: Atom, da: Atom) -> tuple[Atom, Atom]:
    """dQ and dR. Qᴴ dA R⁻¹ is the sum of the skew Qᴴ dQ and dR R⁻¹, whose diagonal is real."""
    m, k = la.sizes(q)
    square = tri.columns(r, 0, k)
    noise = la.rounding(la.largest(matrix_transpose(square)), m)
    dependent = el.absolute(tri.diagonal(square)) <= noise
    # A column that depends on those before it leaves the rest of Q to chance, but not the start.
    # The last column of a real orthogonal matrix is fixed by the others, so it is no exception.
    regular = el.select(tri.on_diagonal(square.shape) & la.by_column(dependent, square), 1, square)
    lost = CumulativeSum(dependent.ndim - 1)(el.convert(dependent, INT)) > 0
    spoil = la.nan_where(lost, noise)
    x = divide_triangular(tri.columns(da, 0, k), regular, lower=False)
    inside = la.product(la.adjoint(q), x)
    turn = la.skew_from(la.scaled_columns(inside, spoil))
    dq = la.product(q, turn)
    if m > k:
        dq = dq + la.scaled_columns(x - la.product(q, inside), spoil)
    dr = la.product(la.adjoint(q), da) - la.product(turn, r)
    return dq, tri.triangle(dr, lower=False)


def completion_spin(q: Atom, dq: Atom, rest: Atom, basis: Atom) -> Atom:
    """`basis` times Ω, where Ω = restᴴ d(rest) for the product [q rest] of k reflections.

    That product fixes the columns of X = [-Z; I], where (Q₁₁ - I) Z = Q₁₂. So Xᴴ (Qᴴ dQ) X = 0,
    which gives Ω = G Z - Zᴴ Gᴴ - Zᴴ (qᴴ dq) Z, with G = restᴴ dq.
    """
    k = la.sizes(q)[1]
    corner = tri.rows(q, 0, k)
    shifted = corner - tri.identity_like(corner)
    # LAPACK skips the reflection of a column that is already reduced, and there its Q jumps. Z is
    # then taken to be 0: any skew Ω is right for what depends only on the span of `rest`.
    pivots = el.absolute(tri.diagonal(factor(shifted).packed))
    jumps = Extremum((pivots.ndim - 1,), largest=False)(pivots) < la.epsilon(q) ** 0.5
    shifted = el.select(tri.to_each_entry(jumps, corner), tri.identity_like(corner), shifted)
    z = solve(shifted, tri.rows(rest, 0, k))
    z = el.select(tri.to_each_entry(jumps, z), 0, z)
    g, back = la.product(la.adjoint(rest), dq), la.product(basis, la.adjoint(z))
    others = la.adjoint(g) + la.product(la.product(la.adjoint(q), dq), z)
    return la.product(la.product(basis, g), z) - la.product(back, others)
