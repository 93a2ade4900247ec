"""The singular value decomposition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.bidiagonal import Tridiagonalise
from wengert.primitives.spectral.decomposition import Decomposition, in_scipy
from wengert.primitives.spectral.qr import Qr, completion_spin, thin_tangents


@dataclass(frozen=True, kw_only=True)
class Svd(Decomposition):
    """U, the descending singular values, and Vᴴ."""

    complete: bool = False

    @property
    def takes_stacks(self) -> bool:
        return self.driver == "numpy"

    def factor_types(self, a: Atom) -> Sequence[ArrayType]:
        m, n = la.sizes(a)
        k = min(m, n)
        u, vh = ((m, m), (n, n)) if self.complete else ((m, k), (k, n))
        s = ArrayType((k,), el.real_dtype(a.dtype))
        return ArrayType(u, a.dtype), s, ArrayType(vh, a.dtype)

    def factors(self, a: Any) -> Sequence[Any]:
        vectors: Any = self.wants(0, 2)
        if self.driver == "numpy":
            found = np.linalg.svd(a, self.complete, vectors)
        else:
            found = in_scipy("svd")(
                a, self.complete, vectors, check_finite=False, lapack_driver=self.driver
            )
        return found if vectors else (None, found, None)

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], da: Atom
    ) -> Sequence[Atom]:
        (a,), (u, s, vh) = operands, factors
        m, n = la.sizes(a)
        if m >= n:
            du, ds, dv = self._of_tall(a, da, u, s, la.adjoint(vh))
        else:  # LAPACK's steps for a wide matrix mirror those for its adjoint.
            dv, ds, du = self._of_tall(la.adjoint(a), la.adjoint(da), la.adjoint(vh), s, u)
        return du, ds, la.adjoint(dv)

    def _of_tall(self, a: Atom, da: Atom, whole: Atom, s: Atom, v: Atom) -> Sequence[Atom]:
        m, n = la.sizes(a)
        u, moved = tri.columns(whole, 0, n), la.product(da, v)
        inside = la.product(la.adjoint(u), moved)
        noise = la.rounding(la.largest(s), m)
        inverse = la.reciprocal_beyond(s, noise)

        # Uᴴ dA V = (Uᴴ dU) S + dS - S (Vᴴ dV). Its Hermitian part turns U and V together, and its
        # skew part turns them apart.
        def turn(part: Atom, divisors: Atom) -> Atom:
            weights = 0.5 * la.reciprocal_beyond(divisors, noise)
            return la.weighted(part, el.select(tri.on_diagonal(part.shape), 0, weights))

        own, other = la.by_column(s, inside), la.by_row(s, inside)
        together = turn(inside + la.adjoint(inside), own - other)
        apart = turn(inside - la.adjoint(inside), own + other)
        du, dv = la.product(u, together + apart), la.product(v, together - apart)
        along = la.column_products(u, moved)
        if m > n:
            du = du + la.scaled_columns(moved - la.product(u, inside), inverse)
        if a.is_complex:  # The reduction to a real bidiagonal matrix leaves V's first row real.
            phases = la.turns_to_keep_real(la.first_row(v), la.first_row(dv))
            dv = dv + la.scaled_columns(v, phases)
            du = du + la.scaled_columns(u, phases + la.weighted(la.imaginary(along), inverse))
        if self.complete and m > n:
            rest = tri.columns(whole, n, m - n)
            tilt = la.product(u, la.scaled_rows(la.product(la.adjoint(moved), rest), inverse))
            spins = m - n > 1 or a.is_complex
            drest = self._spin(a, da, rest) - tilt if spins else -tilt
            du = Concatenate(a.ndim - 1)(du, drest)
        return du, el.real_part(along), dv

    def _spin(self, a: Atom, da: Atom, rest: Atom) -> Atom:
        """How U's extra columns move within their span. They are those of a complete Q."""
        m, n = la.sizes(a)
        crossover = (
            1.6 * n if self.driver == "gesvd" else 17 * n / 9 if a.is_complex else 11 * n / 6
        )
        if m < int(crossover):  # Too nearly square for LAPACK to start with a QR decomposition.
            gram, half = la.product(la.adjoint(a), a), la.product(la.adjoint(a), da)
            p, _ = Tridiagonalise(driver="gehrd").results(gram)
            (dp,) = Tridiagonalise(driver="gehrd").tangents([gram], [p], half + la.adjoint(half))
            a, da = la.product(a, p), la.product(da, p) + la.product(a, dp)
        whole, r, _, _ = Qr(driver="geqrf", complete=True).results(a)
        q = tri.columns(whole, 0, n)
        return completion_spin(q, thin_tangents(q, r, da)[0], tri.columns(whole, n, m - n), rest)
