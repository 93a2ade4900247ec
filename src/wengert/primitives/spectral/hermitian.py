"""Eigenvalues and eigenvectors of Hermitian matrices, dense or tridiagonal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import Concatenate, flip, static
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition, in_scipy
from wengert.primitives.structure import or_zeros, zeros_like


@dataclass(frozen=True, kw_only=True)
class _Hermitian(Decomposition):
    """Ascending eigenvalues, and eigenvectors. The signs of those depend on the `driver`."""

    subset: range | None = None

    def factor_types(self, a: Atom, *_: Atom) -> Sequence[ArrayType]:
        n = a.shape[-1]
        count = n if self.subset is None else len(self.subset)
        return ArrayType((count,), el.real_dtype(a.dtype)), ArrayType((n, count), a.dtype)

    def perturbed(
        self, operands: Sequence[Atom], w: Atom, v: Atom, moved: Atom
    ) -> tuple[Atom, Atom]:
        """dw and dV from `moved` = dA V. Each dvⱼ is Σ vᵢ (vᵢᴴ dA vⱼ) / (wⱼ - wᵢ) over i ≠ j."""
        spectrum, basis = w, v
        if self.subset is not None:
            spectrum, basis, _ = replace(self, subset=None).results(*operands)
        couplings = la.product(la.adjoint(basis), moved)
        gaps = la.by_column(w, couplings) - la.by_row(spectrum, couplings)
        noise = la.rounding(la.largest(spectrum), static(spectrum.shape[-1]))
        itself = el.equal(la.below_diagonal(gaps), self.subset.start if self.subset else 0)
        weights = el.select(itself, 0, la.reciprocal_beyond(gaps, noise))
        dw = el.real_part(la.column_products(v, moved))
        return dw, la.product(basis, la.weighted(couplings, weights))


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
        dw, dv = self.perturbed(operands, w, v, la.product(tri.hermitian(da, self.lower), v))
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
        return self.perturbed(operands, w, v, moved)
