"""The pseudo-inverse, applied by way of an SVD but differentiated without it.

Singular vectors have no derivative where values are equal, and A⁺ does. So the primitives here take
the factors as constants beside the matrix, and their JVPs are written in terms of each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.ir import (
    ArrayType,
    Atom,
    Composite,
    Cotangents,
    Op,
    as_atom,
    as_extent,
    build,
    parametrised,
)
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.control import branch
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import Extremum, all_of
from wengert.primitives.spectral import algebra as la
from wengert.primitives.stacked import Given, Stacked
from wengert.primitives.structure import full, move_axis, reshape


class Singular(NamedTuple):
    """A thin SVD as constants, in any order, and which of its values are above the cutoff."""

    u: Atom
    s: Atom
    vh: Atom
    kept: Atom

    @classmethod
    def of(cls, u: Atom, s: Atom, vh: Atom, kept: Atom) -> "Singular":
        return cls(el.stop_gradient(u), el.stop_gradient(s), el.stop_gradient(vh), kept)

    @property
    def adjoint(self) -> "Singular":
        return self._replace(u=la.adjoint(self.vh), vh=la.adjoint(self.u))

    @property
    def transposed(self) -> "Singular":
        return self._replace(u=matrix_transpose(self.vh), vh=matrix_transpose(self.u))

    def beyond_rank(self, x: Atom) -> Atom:
        """`x`, which is orthogonal to U's kept columns. If those span all, it is only rounding."""
        if self.u.shape[-2] != self.u.shape[-1]:
            return x
        spans = Extremum((self.kept.ndim - 1,), largest=False)(self.kept)
        return el.select(tri.to_each_entry(spans, x), 0, x)


@parametrised
class MinimumNorm(Stacked, Composite):
    """`(a, b, *Singular)`: A⁺b, where `a` has just the kept values, and keeps its rank."""

    def result_type(self, a: Atom, b: Atom, *_: Atom) -> ArrayType:
        return ArrayType((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype)

    def for_back_end(self, a: Atom, b: Atom, *factors: Atom) -> Sequence[Atom]:
        u, s, vh, kept = factors
        along = la.scaled_rows(la.product(la.adjoint(u), b), la.reciprocal(s, ~kept, 0))
        return (la.product(la.adjoint(vh), along),)

    def jvp(self, op: Op, da: Atom | None, db: Atom | None, *_: None) -> Atom:
        (a, b, *rest), x = op.operands, op.result
        svd = Singular(*rest)
        if da is None:
            return self(a, db, *svd)
        # Golub and Pereyra: dx = A⁺ (db - dA x + A⁺ᴴ dAᴴ r) + (I - A⁺A) dAᴴ A⁺ᴴ x.
        moved = la.product(da, x)
        residual = svd.beyond_rank(b - la.product(a, x))
        pulled = self(la.adjoint(a), la.product(la.adjoint(da), residual), *svd.adjoint)
        dx = self(a, pulled - moved if db is None else pulled - moved + db, *svd)
        tilt = la.product(la.adjoint(da), self(la.adjoint(a), x, *svd.adjoint))
        return dx + _outside_range(la.adjoint(a), tilt, svd.adjoint)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b, *svd = op.operands
        into.add(b, lambda: self(matrix_transpose(a), cotangent, *Singular(*svd).transposed))

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        if sum(batched) > 1 or not batched[1]:
            return super().batch_all(operands, batched, size)
        a, b, *svd = operands  # One matrix: the batch joins the columns.
        b = move_axis(b, 0, b.ndim - 1)
        x = self(a, reshape(b, (*b.shape[:-2], as_extent(as_atom(b.shape[-2]) * size))), *svd)
        return (move_axis(reshape(x, (*x.shape[:-1], *b.shape[-2:])), b.ndim - 1, 0),)


def _outside_range(a: Atom, b: Atom, svd: Singular) -> Atom:
    """(I - A A⁺) b."""
    return svd.beyond_rank(b - la.product(a, MinimumNorm()(a, b, *svd)))


def pseudo_inverse(a: Atom, svd: Singular) -> Atom:
    m, n = la.sizes(a)
    if m > n:
        return la.adjoint(pseudo_inverse(la.adjoint(a), svd.adjoint))
    return MinimumNorm()(a, tri.identity_like(full((*a.shape[:-1], m), 0, a.dtype)), *svd)


def truncated(a: Atom, svd: Singular) -> Atom:
    """`a` without the singular values that are not kept."""

    def without() -> Sequence[Atom]:
        dropped = la.product(la.scaled_columns(svd.u, el.select(svd.kept, 0, svd.s)), svd.vh)
        return (Truncation()(el.stop_gradient(a) - dropped, a, *svd),)

    return branch(all_of(svd.kept), build((), lambda: (a,)), build((), without))[0]


@parametrised
class Truncation(Given):
    """`(T, a, *Singular)`: the part of `a` that is kept. The rest, E = A - T, is orthogonal to it.

    Differentiating TᴴE = 0 and E Tᴴ = 0 gives dT - T⁺ᴴ dTᴴ E - E dTᴴ T⁺ᴴ = dA, less the part of dA
    that lies outside T's range on both sides.
    """

    def jvp(self, op: Op, _: None, da: Atom, *__: None) -> Atom:
        t, (a, *rest) = op.result, op.operands[1:]
        svd = Singular(*rest)
        outside = _outside_range(la.adjoint(t), la.adjoint(da), svd.adjoint)
        tangential = da - _outside_range(t, la.adjoint(outside), svd)
        return Uncouple()(tangential, la.adjoint(pseudo_inverse(t, svd)), a - t, *svd)


class SelfAdjoint(Stacked, Composite):
    """A linear map of its first operand, which is self-adjoint under Re tr(XᴴY)."""

    def result_type(self, c: Atom, *_: Atom) -> ArrayType:
        return c.type

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        c, *rest = op.operands
        into.add(c, lambda: el.conjugate(self(el.conjugate(cotangent), *rest)))


@parametrised
class Uncouple(SelfAdjoint):
    """`(c, p, e, *Singular)`: X such that X - P Xᴴ E - E Xᴴ P = C, with P = T⁺ᴴ and E as above."""

    def for_back_end(self, c: Atom, p: Atom, e: Atom, *factors: Atom) -> Sequence[Atom]:
        # In the singular bases, it reads xᵢⱼ - ρ x̄ⱼᵢ = cᵢⱼ, with ρ a dropped value over a kept one.
        u, s, vh, kept = factors
        inside = la.product(la.adjoint(u), c, la.adjoint(vh))
        dropped, inverse = el.select(kept, 0, s), la.reciprocal(s, ~kept, 0)
        ratio = la.by_row(dropped, inside) * la.by_column(inverse, inside)
        ratio = ratio + matrix_transpose(ratio)
        gain = ratio / ((1 - ratio) * (1 + ratio))
        extra = la.weighted(la.weighted(inside, ratio) + la.adjoint(inside), gain)
        return (c + la.product(u, extra, vh),)

    def jvp(self, op: Op, dc: Atom | None, dp: Atom | None, de: Atom | None, *_: None) -> Atom:
        _c, p, e, *svd = op.operands
        terms, xh = [] if dc is None else [dc], la.adjoint(op.result)
        for change, other in ((dp, e), (de, p)):
            if change is not None:
                terms += [la.product(change, xh, other), la.product(other, xh, change)]
        return self(sum(terms[1:], terms[0]), p, e, *svd)
