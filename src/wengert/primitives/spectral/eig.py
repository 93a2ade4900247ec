"""Eigenvalues and eigenvectors of general matrices and pencils."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.reductions import ArgExtremum, Extremum
from wengert.primitives.solves import solve
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral.decomposition import Decomposition
from wengert.primitives.structure import full, or_zeros, positions


@dataclass(frozen=True, kw_only=True)
class Eig(Decomposition):
    """`(a)` or `(a, b)`: the eigenvalues, and left and right eigenvectors of length 1.

    All are complex. Without `b`, the largest entry of each vector is real.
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
            import scipy.linalg

            given = a.astype(np.result_type(a, float)) if self.driver == "numpy" else a
            left, right = self.wants(1), self.wants(1, 2)
            given = scipy.linalg.eig(given, b, left, right, check_finite=False)
            found = [*given] if right else [given]
        w, *vectors = (x.astype(np.result_type(a, np.complex64), copy=False) for x in found)
        return w, *[None] * (2 - len(vectors)), *vectors

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], *tangents: Atom | None
    ) -> Sequence[Atom]:
        w, left, right = factors
        pencil = [el.convert(x, w.dtype) for x in operands]
        changes = [el.convert(or_zeros(dx, x), w.dtype) for x, dx in zip(operands, tangents)]
        is_real = not operands[0].is_complex
        dw, dright = _perturbed(pencil, changes, w, left, right, is_real)
        mirrored = [*map(la.adjoint, pencil)], [*map(la.adjoint, changes)]
        return dw, _perturbed(*mirrored, el.conj(w), right, left, is_real)[1], dright


def _perturbed(
    pencil: Sequence[Atom], changes: Sequence[Atom], w: Atom, left: Atom, v: Atom, is_real: bool
) -> tuple[Atom, Atom]:
    """dw and dV. With Y = (B V)⁻¹, both come from Y (dA V - dB V W)."""
    a, *b = pencil
    infinite = ~el.isfinite(w)
    w = el.select(infinite, 0, w)
    image, moved, norm = v, la.product(changes[0], v), la.largest(a, 2)
    if b:
        # B takes the vector of an infinite eigenvalue to 0. A then stands in for it.
        image = el.select(la.by_column(infinite, v), la.product(a, v), la.product(b[0], v))
        moved = moved - la.scaled_columns(la.product(changes[1], v), w)
        norm = norm / la.largest(b[0], 2)
    gaps = la.by_column(w, v) - la.by_row(w, v)
    scale = el.maximum(tri.to_each_entry(norm, v), la.by_column(el.absolute(w), v))
    unlike = el.not_equal(la.by_row(infinite, v), la.by_column(infinite, v))
    distances = el.select(unlike | tri.on_diagonal(v.shape), np.inf, el.absolute(gaps))
    tied = distances <= la.rounding(scale, la.sizes(v)[0])
    dual = _dual_basis(image, left, distances <= scale * la.epsilon(w) ** 0.25, tied)
    spoil = el.select(infinite, np.nan, full(w.shape, 1, w.dtype))
    dw = la.column_products(dual, moved) * spoil
    gaps = el.select(la.by_row(infinite, v), -1, gaps)
    weights = el.select(tri.on_diagonal(v.shape), 0, la.reciprocal(gaps, tied))
    dv = la.product(v, la.product(la.adjoint(dual), moved) * weights)
    stretch = el.convert(el.real(la.column_products(v, dv)), v.dtype)
    dv = dv - la.scaled_columns(v, stretch)
    if not b:
        return dw, dv + la.scaled_columns(v, _turns_of_largest(v, dv))
    # The phase of a pencil's complex vector is whatever the iteration leaves.
    has_phase = el.not_equal(el.imag(w), 0) if is_real else full(w.shape, True, bool)
    return dw, la.scaled_columns(dv, el.select(has_phase, np.nan, spoil))


def _dual_basis(image: Atom, left: Atom, near: Atom, tied: Atom) -> Atom:
    """The columns of image⁻ᴴ, or NaN for an eigenvalue that lacks a full set of vectors.

    A lone eigenvalue has its left vector, which is accurate whatever the others do. Within a
    cluster, the left vectors are not orthogonal to each other's right ones, and the inverse is used.
    """

    def any_in_column(flags: Atom) -> Atom:
        return Extremum((flags.ndim - 2,), largest=True)(flags)

    lone = la.scaled_columns(left, 1 / la.column_products(image, left))
    inverse = solve(la.adjoint(image), tri.identity_like(image))
    condition = la.largest(la.adjoint(inverse)) * la.largest(la.adjoint(image))
    defective = any_in_column(tied) & ~(condition < la.epsilon(image) ** -0.5)
    is_spoiled = Extremum((defective.ndim - 1,), largest=True)(defective)
    spoil = el.select(
        tri.to_each_entry(is_spoiled, image), np.nan, full(image.shape, 1, image.dtype)
    )
    return el.select(la.by_column(any_in_column(near), image), inverse * spoil, lone)


def _turns_of_largest(v: Atom, dv: Atom) -> Atom:
    # Entries may tie for the largest. LAPACK's choice is the one that has no imaginary part.
    candidates = el.select(el.equal(el.imag(v), 0), 1 + el.absolute(v), el.absolute(v))
    row = ArgExtremum(v.ndim - 2, largest=True)(candidates)
    is_chosen = el.equal(positions(v.shape, v.ndim - 2), la.by_column(row, v))
    return la.turns_to_keep_real(*(la.column_sums(el.select(is_chosen, x, 0)) for x in (v, dv)))
