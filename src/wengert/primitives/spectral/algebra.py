"""The notation in which the derivatives of decompositions are written. All of it takes stacks."""

import math
from functools import reduce

import numpy as np

from wengert.ir import Atom
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static
from wengert.primitives.linear_maps import matmul
from wengert.primitives.reductions import Extremum
from wengert.primitives.structure import Sum, broadcast, full, positions, reshape
from wengert.primitives.triangles import conjugate_transpose, rows, to_each_entry

adjoint = conjugate_transpose


def product(*factors: Atom) -> Atom:
    """The matrix product, taken from right to left."""
    return reduce(lambda right, left: matmul(left, right), reversed(factors))


def sizes(a: Atom) -> tuple[int, int]:
    return static(a.shape[-2]), static(a.shape[-1])


def first_row(a: Atom) -> Atom:
    return reshape(rows(a, 0, 1), (*a.shape[:-2], a.shape[-1]))


def by_row(x: Atom, like: Atom) -> Atom:
    """The matrix whose entry (i, j) is x[i]."""
    return broadcast(x, like.shape, range(x.ndim))


def by_column(x: Atom, like: Atom) -> Atom:
    """The matrix whose entry (i, j) is x[j]."""
    return broadcast(x, like.shape, (*range(x.ndim - 1), x.ndim))


def weighted(a: Atom, weights: Atom) -> Atom:
    """The entrywise product, with weights that may be real."""
    return a * el.convert(weights, a.dtype)


def scaled_rows(a: Atom, x: Atom) -> Atom:
    return weighted(a, by_row(x, a))


def scaled_columns(a: Atom, x: Atom) -> Atom:
    return weighted(a, by_column(x, a))


def below_diagonal(a: Atom) -> Atom:
    """i - j at each entry (i, j)."""
    return positions(a.shape, a.ndim - 2) - positions(a.shape, a.ndim - 1)


def column_sums(a: Atom) -> Atom:
    return Sum((a.ndim - 2,))(a)


def column_products(a: Atom, b: Atom) -> Atom:
    """The diagonal of AᴴB."""
    return column_sums(el.conjugate(a) * b)


def imaginary(x: Atom) -> Atom:
    """i Im(x), of a complex `x`."""
    return el.make_complex(0, el.imag(x))


def skew_from(a: Atom) -> Atom:
    """The skew-Hermitian matrix that the lower triangle stands for."""
    depth = below_diagonal(a)
    diagonal = imaginary(a) if a.is_complex else 0
    return el.select(depth > 0, a, el.select(depth < 0, -adjoint(a), diagonal))


def epsilon(x: Atom) -> float:
    return float(np.finfo(x.dtype).eps)


def largest(x: Atom, axes: int = 1) -> Atom:
    """The largest magnitude along the last axes."""
    return Extremum(tuple(range(x.ndim - axes, x.ndim)), largest=True)(el.absolute(x))


def rounding(norm: Atom, order: int) -> Atom:
    """How far apart rounding may leave two equal values of a matrix with this norm and order."""
    return norm * (8 * math.sqrt(order) * epsilon(norm))


def nan_where(undefined: Atom, like: Atom) -> Atom:
    """A factor for a tangent: NaN where there is no derivative, and elsewhere 1."""
    return el.select(undefined, math.nan, full(like.shape, 1, like.dtype))


def reciprocal(x: Atom, undefined: Atom, otherwise: float = math.nan) -> Atom:
    return el.select(undefined, otherwise, 1 / el.select(undefined, 1, x))


def reciprocal_beyond(x: Atom, noise: Atom) -> Atom:
    """1 / x, or NaN where x cannot be told from 0. Each problem has one level of `noise`."""
    return reciprocal(x, el.absolute(x) <= to_each_entry(noise, x))


def turns_to_keep_real(entries: Atom, tangents: Atom) -> Atom:
    """iθ for each unit vector v, such that dv + iθv leaves one real entry of v real.

    θ grows without bound as that entry vanishes. Its rounding error would then swamp the derivative
    of anything that ignores the phase, such as |v|², so there the phase is held still.
    """
    size = el.real(entries)
    vanishes = el.absolute(size) < epsilon(size) ** (1 / 3)
    return el.make_complex(0, -el.imag(tangents) * reciprocal(size, vanishes, 0))
