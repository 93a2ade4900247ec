"""The reductions that LAPACK makes before it iterates. They fix the extra columns of a full SVD."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wengert.ir import ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import ZERO, Write, slice_along
from wengert.primitives.control import loop
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition
from wengert.primitives.stacked import routine
from wengert.primitives.structure import broadcast, positions, zeros_like


@dataclass(frozen=True, kw_only=True)
class Tridiagonalise(Decomposition):
    """The unitary P whose first column is e₀, such that PᴴHP is real and tridiagonal.

    For H = AᴴA, it is the right factor in the reduction of A to bidiagonal form.
    """

    def factor_types(self, h: Atom) -> Sequence[ArrayType]:
        return (ArrayType(h.shape[-2:], h.dtype),)

    def factors(self, h: Any) -> Sequence[Any]:
        reduced, tau, _ = routine("gehrd", h.dtype)(h)
        return (routine("unghr" if h.dtype.kind == "c" else "orghr", h.dtype)(reduced, tau)[0],)

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], dh: Atom
    ) -> Sequence[Atom]:
        (p,) = factors
        t, moved = (la.product(la.adjoint(p), x, p) for x in (operands[0], dh))
        return (la.product(p, la.skew_from(_turn(t, moved))),)


def _turn(t: Atom, moved: Atom) -> Atom:
    """The lower triangle of K = Pᴴ dP, given T = PᴴHP and `moved` = Pᴴ dH P.

    dT = moved + T K - K T is real and tridiagonal, so its column j gives column j + 1 of K.
    """
    n, last = la.sizes(t)[0], t.ndim - 1
    diagonal = tri.diagonal(t)
    beside = la.column_sums(el.select(el.equal(la.below_diagonal(t), 1), t, 0))
    # Where T splits, the rest of P is left to chance. It is then held still.
    splits = (
        el.absolute(beside) <= tri.to_each_entry(la.largest(t, 2), beside) * la.epsilon(t) ** 0.5
    )
    inverse = la.reciprocal(beside, splits, 0)

    def step(j: Atom, turn: Atom, column: Atom, earlier: Atom) -> Sequence[Atom]:
        def times(x: Atom, entries: Atom) -> Atom:
            return la.scaled_columns(x, slice_along(entries, last - 1, j, 1))

        balance = slice_along(moved, last, j, 1) + la.product(t, column) - earlier
        found = times(balance - times(column, diagonal), inverse)
        depth = positions(found.shape, last - 1) - broadcast(j + 1, found.shape)
        corner = el.select(el.equal(depth, 0), la.imaginary(found), 0) if t.is_complex else 0
        found = el.select(depth > 0, found, corner)
        turn = Write((1,) * t.ndim)(turn, found, *[ZERO] * last, j + 1)
        return turn, found, times(column, beside)

    start = zeros_like(tri.columns(t, 0, 1))
    return loop(n - 1, [zeros_like(t), start, start], step)[0]
