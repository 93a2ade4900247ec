"""The unitary factor of a polar decomposition, U Vᴴ, which is smooth where U and V are not."""

from collections.abc import Sequence

import numpy as np

from wengert.ir import BOOL, Atom, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.least_squares import MinimumNorm, SelfAdjoint
from wengert.primitives.stacked import Given
from wengert.primitives.structure import Sum, full


def unitary_factor(a: Atom, u: Atom, s: Atom, vh: Atom) -> Atom:
    """Given the thin SVD of `a`."""
    m, n = la.sizes(a)
    if m < n:
        return la.adjoint(unitary_factor(la.adjoint(a), la.adjoint(vh), s, la.adjoint(u)))
    u, s, vh = map(el.stop_gradient, (u, s, vh))
    return UnitaryFactor()(la.product(u, vh), a, s, vh)


def nuclear_norm(a: Atom, u: Atom, s: Atom, vh: Atom) -> Atom:
    """Given the thin SVD of `a`. A singular value of 0 is at a kink, and adds no slope."""
    u, s, vh = map(el.stop_gradient, (u, s, vh))
    slope = unitary_factor(a, u, s, vh) - la.product(la.scaled_columns(u, el.equal(s, 0)), vh)
    return NuclearNorm()(Sum((s.ndim - 1,))(s), a, slope)


@parametrised
class NuclearNorm(Given):
    """`(sum of singular values, a, gradient)`."""

    def jvp(self, op: Op, _: None, da: Atom, *__: Atom | None) -> Atom:
        return Sum((da.ndim - 2,))(el.real_part(la.column_products(op.operands[2], da)))


@parametrised
class UnitaryFactor(Given):
    """`(Q, a, s, Vᴴ)`, where A = Q H is not wide."""

    def jvp(self, op: Op, _: None, da: Atom, *__: None) -> Atom:
        q, (a, s, vh) = op.result, op.operands[1:]
        h, inside = la.product(la.adjoint(q), a), la.product(la.adjoint(q), da)
        dq = la.product(q, SkewLyapunov()(inside, h, s, vh))
        m, n = la.sizes(a)
        if m == n:
            return dq
        s = el.select(s <= tri.to_each_entry(la.rounding(la.largest(s), m), s), np.nan, s)
        outside = la.adjoint(da - la.product(q, inside))
        factors = la.adjoint(vh), s, vh, full(s.shape, True, BOOL)
        return dq + la.adjoint(MinimumNorm()(h, outside, *factors))


@parametrised
class SkewLyapunov(SelfAdjoint):
    """`(c, h, s, Vᴴ)`: the skew X such that H X + X H = C - Cᴴ, where H = V diag(s) Vᴴ."""

    def for_back_end(self, c: Atom, h: Atom, s: Atom, vh: Atom) -> Sequence[Atom]:
        inside = la.product(vh, c - la.adjoint(c), la.adjoint(vh))
        noise = la.rounding(la.largest(s), la.sizes(h)[0])
        weights = la.reciprocal_beyond(la.by_row(s, c) + la.by_column(s, c), noise)
        if not c.is_complex:  # The diagonal of a real X is 0, so one singular value may be too.
            weights = el.select(tri.on_diagonal(c.shape), 0, weights)
        return (la.product(la.adjoint(vh), la.weighted(inside, weights), vh),)

    def jvp(self, op: Op, dc: Atom | None, dh: Atom | None, *_: None) -> Atom:
        if dh is not None:
            moved = la.product(dh, op.result)
            dc = -moved if dc is None else dc - moved
        return self(dc, *op.operands[1:])
