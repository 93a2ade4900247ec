"""Eigenvalues and eigenvectors of general matrices and pencils."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Op, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import ArgExtremum, Extremum
from wengert.primitives.solves import solve
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition, in_scipy
from wengert.primitives.stacked import Given
from wengert.primitives.structure import or_zeros, positions
from wengert.primitives.transcendental import sqrt


@dataclass(frozen=True, kw_only=True)
class Eig(Decomposition):
    """The eigenvalues, and left and right eigenvectors of length 1.

    All are complex, and the largest entry of each vector is real.
    """

    def factor_types(self, a: Atom, *_: Atom) -> Sequence[ArrayType]:
        vectors = ArrayType(a.shape[-2:], np.result_type(a.dtype, np.complex64))
        return ArrayType(a.shape[-1:], vectors.dtype), vectors, vectors

    @property
    def takes_stacks(self) -> bool:
        return self.driver == "numpy" and not self.wants(1)

    def factors(self, a: Any, b: Any = None) -> Sequence[Any]:
        found: list[Any]
        if self.takes_stacks:
            found = [*np.linalg.eig(a)] if self.wants(2) else [np.linalg.eigvals(a)]
        else:
            given = a.astype(np.result_type(a, float)) if self.driver == "numpy" else a
            left, right = self.wants(1), self.wants(1, 2)
            given = in_scipy("eig")(given, b, left, right, check_finite=False)
            found = [*given] if right else [given]
        w, *vectors = (x.astype(np.result_type(a, np.complex64), copy=False) for x in found)
        return w, *[None] * (2 - len(vectors)), *vectors

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], *tangents: Atom | None
    ) -> Sequence[Atom]:
        w, left, right = factors
        pencil = [el.convert(x, w.dtype) for x in operands]
        changes = [el.convert(or_zeros(dx, x), w.dtype) for x, dx in zip(operands, tangents)]
        dw, dright = _perturbed(pencil, changes, w, left, right)
        mirrored = [*map(la.adjoint, pencil)], [*map(la.adjoint, changes)]
        return dw, _perturbed(*mirrored, el.conj(w), right, left)[1], dright


@dataclass(frozen=True, kw_only=True)
class PencilEig(Eig):
    """`(a, b)`. The phase of a complex vector is whatever the iteration leaves.

    Its tangent ignores that, so it is fit only for what ignores the phase too, as eigenvalues do.
    """


@parametrised
class Erratic(Given):
    """`(x, where)`: `x`, with a derivative of NaN in those entries."""

    def jvp(self, op: Op, dx: Atom, _: None) -> Atom:
        return dx * la.nan_where(op.operands[1], dx)


def _perturbed(
    pencil: Sequence[Atom], changes: Sequence[Atom], w: Atom, left: Atom, v: Atom
) -> tuple[Atom, Atom]:
    """dw and dV. With Y = (B V)⁻¹, both come from Y (dA V - dB V W)."""
    a, *b = pencil
    infinite = ~el.isfinite(w)
    w = el.select(infinite, 0, w)
    image, moved, entries = v, la.product(changes[0], v), el.absolute(a)
    # LAPACK balances the matrix first, so rounding is judged by what diagonal scaling leaves alone.
    norm = la.largest(sqrt(entries) * sqrt(matrix_transpose(entries)), 2)
    if b:
        # B takes the vector of an infinite eigenvalue to 0. A then stands in for it.
        image = el.select(la.by_column(infinite, v), la.product(a, v), la.product(b[0], v))
        moved = moved - la.scaled_columns(la.product(changes[1], v), w)
        norm = norm / la.largest(b[0], 2)
    gaps = la.by_column(w, v) - la.by_row(w, v)
    scale = el.maximum(tri.to_each_entry(norm, v), la.by_column(el.absolute(w), v))
    unlike = el.not_equal(la.by_row(infinite, v), la.by_column(infinite, v))
    itself = tri.on_diagonal(v.shape)
    distances = el.select(unlike | itself, np.inf, el.absolute(gaps))
    tied = distances <= la.rounding(scale, la.sizes(v)[0])
    dual = _dual_basis(image, left, distances <= scale * la.epsilon(w) ** 0.25, tied)
    spoil = la.nan_where(infinite, w)
    dw = la.column_products(dual, moved) * spoil
    sensitivities = la.column_products(el.absolute(dual), la.product(entries, el.absolute(v)))
    tied = tied | (distances <= la.rounding(la.by_column(sensitivities, v), la.sizes(v)[0]))
    gaps = el.select(la.by_row(infinite, v), -1, gaps)
    weights = el.select(itself, 0, la.reciprocal(gaps, tied | itself))
    dv = la.product(v, la.product(la.adjoint(dual), moved) * weights)
    stretch = el.convert(el.real(la.column_products(v, dv)), v.dtype)
    dv = dv - la.scaled_columns(v, stretch)
    if b:
        return dw, la.scaled_columns(dv, spoil)
    return dw, dv + la.scaled_columns(v, _turns_of_largest(v, dv))


def _dual_basis(image: Atom, left: Atom, near: Atom, tied: Atom) -> Atom:
    """The columns of image⁻ᴴ, or NaN for an eigenvalue that lacks a full set of vectors.

    A lone eigenvalue has its left vector, which is accurate whatever the others do. A cluster needs
    the inverse, since its left vectors are not orthogonal to each other's right ones.
    """

    def any_in_column(flags: Atom) -> Atom:
        return Extremum((flags.ndim - 2,), largest=True)(flags)

    lone = la.scaled_columns(left, 1 / la.column_products(image, left))
    inverse = solve(la.adjoint(image), tri.identity_like(image))
    condition = la.largest(la.adjoint(inverse)) * la.largest(la.adjoint(image))
    defective = any_in_column(tied) & ~(condition < la.epsilon(image) ** -0.5)
    is_spoiled = Extremum((defective.ndim - 1,), largest=True)(defective)
    spoil = la.nan_where(tri.to_each_entry(is_spoiled, image), image)
    return el.select(la.by_column(any_in_column(near), image), inverse * spoil, lone)


def _turns_of_largest(v: Atom, dv: Atom) -> Atom:
    # Entries may tie for the largest. LAPACK's choice is the one that has no imaginary part.
    candidates = el.select(el.equal(el.imag(v), 0), 1 + el.absolute(v), el.absolute(v))
    row = ArgExtremum(v.ndim - 2, largest=True)(candidates)
    is_chosen = el.equal(positions(v.shape, v.ndim - 2), la.by_column(row, v))
    return la.turns_to_keep_real(*(la.column_sums(el.select(is_chosen, x, 0)) for x in (v, dv)))
