"""Eigenvalues and eigenvectors of Hermitian matrices, dense or tridiagonal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate, flip, static
from wengert.primitives.reductions import Extremum
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition, in_scipy
from wengert.primitives.spectral.least_squares import SelfAdjoint
from wengert.primitives.structure import full, or_zeros, zeros_like


@parametrised
class ReducedResolvent(SelfAdjoint):
    """`(r, a, w, v, basis, weights)`: each xⱼ ⟂ vⱼ such that (wⱼ - A) xⱼ = rⱼ - vⱼ vⱼᴴ rⱼ.

    It is computed in the eigenbasis, with constant weights 1 / (wⱼ - wᵢ). But its derivative needs
    no eigenvector except vⱼ, so ties among the others do no harm.
    """

    by_columns = True

    def for_back_end(self, r: Atom, *rest: Atom) -> Sequence[Atom]:
        *_, basis, weights = rest
        return (la.product(basis, la.weighted(la.product(la.adjoint(basis), r), weights)),)

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom:
        (r, *rest), x = op.operands, op.result
        dr, da, dw, dv = tangents[:4]
        terms = [] if dr is None else [dr]
        if da is not None:
            terms.append(la.product(da, x))
        if dw is not None:
            terms.append(-la.scaled_columns(x, dw))
        if dv is None:
            return self(sum(terms[1:], terms[0]), *rest)
        v = rest[2]
        right = sum(terms, -la.scaled_columns(dv, la.column_products(v, r)))
        return self(right, *rest) - la.scaled_columns(v, la.column_products(dv, x))


@dataclass(frozen=True, kw_only=True)
class _Hermitian(Decomposition):
    """Ascending eigenvalues, and eigenvectors. The signs of those depend on the `driver`."""

    subset: range | None = None

    def factor_types(self, a: Atom, *_: Atom) -> Sequence[ArrayType]:
        n = a.shape[-1]
        count = n if self.subset is None else len(self.subset)
        return ArrayType((count,), el.real_dtype(a.dtype)), ArrayType((n, count), a.dtype)

    def perturbed(
        self, operands: Sequence[Atom], a: Atom, w: Atom, v: Atom, moved: Atom
    ) -> tuple[Atom, Atom]:
        """dw and dV from `moved` = dA V. Each dvⱼ is Σ vᵢ (vᵢᴴ dA vⱼ) / (wⱼ - wᵢ) over i ≠ j."""
        spectrum, basis = w, v
        if self.subset is not None:
            spectrum, basis, _ = replace(self, subset=None).results(*operands)
        spectrum, basis = el.stop_gradient(spectrum), el.stop_gradient(basis)
        gaps = la.by_column(el.stop_gradient(w), v) - la.by_row(spectrum, v)
        noise = la.rounding(la.largest(spectrum), static(spectrum.shape[-1]))
        itself = el.equal(la.below_diagonal(gaps), self.subset.start if self.subset else 0)
        tied = ~itself & (el.absolute(gaps) <= tri.to_each_entry(noise, gaps))
        dv = ReducedResolvent()(moved, a, w, v, basis, la.reciprocal(gaps, itself | tied, 0))
        spoil = la.nan_where(Extremum((tied.ndim - 2,), largest=True)(tied), w)
        return el.real_part(la.column_products(v, moved)), la.scaled_columns(dv, spoil)


@dataclass(frozen=True, kw_only=True)
class Eigh(_Hermitian):
    """Of the matrix that one triangle stands for. The driver is "numpy", or one of SciPy's."""

    lower: bool

    @property
    def takes_stacks(self) -> bool:
        return self.driver == "numpy"

    def is_safe(self, a: Any) -> bool:
        if self.driver == "numpy" or np.isfinite(a).all():
            return True
        return super().is_safe(np.tril(a) if self.lower else np.triu(a))

    def factors(self, a: Any) -> Sequence[Any]:
        if self.driver == "numpy":
            triangle: Any = "L" if self.lower else "U"
            if self.wants(1):
                return np.linalg.eigh(a, triangle)
            return np.linalg.eigvalsh(a, triangle), None
        found = in_scipy("eigh")(
            a,
            lower=self.lower,
            eigvals_only=not self.wants(1),
            check_finite=False,
            subset_by_index=self.subset and (self.subset[0], self.subset[-1]),
            driver=self.driver,
        )
        return tuple(found) if self.wants(1) else (found, None)

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], da: Atom
    ) -> Sequence[Atom]:
        w, v = factors
        a, da = (tri.hermitian(x, self.lower) for x in (operands[0], da))
        dw, dv = self.perturbed(operands, a, w, v, la.product(da, v))
        if v.is_complex:
            # The reduction to a real tridiagonal matrix leaves alone the row that it starts from.
            real_row = (la.first_row(x if self.lower else flip(x, x.ndim - 2)) for x in (v, dv))
            dv = dv + la.scaled_columns(v, la.turns_to_keep_real(*real_row))
        return dw, dv


@dataclass(frozen=True, kw_only=True)
class EighTridiagonal(_Hermitian):
    """`(diagonal, off-diagonal)`, both real."""

    tolerance: float = 0.0
    problem_axes = 1

    def factors(self, d: Any, e: Any) -> Sequence[Any]:
        found = in_scipy("eigh_tridiagonal")(
            d,
            e,
            eigvals_only=not self.wants(1),
            select="i" if self.subset else "a",
            select_range=self.subset and (self.subset[0], self.subset[-1]),
            check_finite=False,
            tol=self.tolerance,
            lapack_driver=self.driver,
        )
        return tuple(found) if self.wants(1) else (found, None)

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], dd: Atom | None, de: Atom | None
    ) -> Sequence[Atom]:
        w, v = factors
        moved, n = la.scaled_rows(v, or_zeros(dd, operands[0])), la.sizes(v)[0]
        if de is not None and n > 1:
            join, edge = Concatenate(v.ndim - 2), zeros_like(tri.rows(v, 0, 1))
            moved = moved + join(la.scaled_rows(tri.rows(v, 1, n - 1), de), edge)
            moved = moved + join(edge, la.scaled_rows(tri.rows(v, 0, n - 1), de))
        return self.perturbed(operands, _dense(*operands), w, v, moved)


def _dense(d: Atom, e: Atom) -> Atom:
    like = full((*d.shape, d.shape[-1]), 0, d.dtype)
    padded = Concatenate(d.ndim - 1)(e, full((*d.shape[:-1], 1), 0, d.dtype))
    below = el.select(el.equal(la.below_diagonal(like), 1), la.by_column(padded, like), 0)
    return el.select(tri.on_diagonal(like.shape), la.by_row(d, like), below + la.adjoint(below))
