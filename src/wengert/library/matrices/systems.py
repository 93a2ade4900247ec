"""Banded, Toeplitz and circulant systems.

The options that allow an argument to be overwritten promise no write, and none is made.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from wengert.ir import Atom
from wengert.library import preconditions
from wengert.library.linalg.checks import for_scipy, require, stacked_alike
from wengert.library.operands import as_array, atom, inexact_dtype
from wengert.library.registry import implements
from wengert.library.spectral.scipy_forms import column_major
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete, new_array
from wengert.primitives import banded
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, Gather, flip, static
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import Extremum, all_of
from wengert.primitives.structure import positions, reshape
from wengert.primitives.toeplitz import ToeplitzSolve, toeplitz_product
from wengert.primitives.triangles import columns


def _on_columns(function: Callable[[Atom, Atom], Atom], a: Atom, b: Atom, n: int) -> Atom:
    """`function(a, b)`, where `b` is one vector of length `n` or a stack of matrices."""
    if not b.ndim or b.shape[-min(2, b.ndim)] != n:
        raise ValueError("the shapes are incompatible")
    if not b.type.size or not a.type.size:
        raise Unsupported("the system is empty")
    x = function(*stacked_alike(a, b if b.ndim > 1 else reshape(b, (n, 1))))
    return x if b.ndim > 1 else reshape(x, x.shape[:-1])


def _band(ab: Atom) -> Atom:
    if ab.ndim < 2 or not ab.type.size:
        raise Unsupported("the band is not a matrix with entries")
    return matrix_transpose(ab)


def _solved(solve: Callable[[Atom, Atom], Atom], band: Atom, b: Atom) -> Array:
    solution: Array = column_major(_on_columns(solve, band, b, static(band.shape[-2])))
    return solution


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Array:
    below, above = map(operator.index, l_and_u)
    given = [as_array(x, inexact_dtype(as_array(x).dtype)) for x in (ab, b)]
    ab, b = for_scipy(*given, check_finite=check_finite)
    band = _band(ab)
    if min(below, above) < 0 or band.shape[-1] != below + above + 1:
        raise ValueError("the band does not have that many diagonals")

    def solve(band: Atom, b: Atom) -> Atom:
        factors, swaps = banded.BandedLU(below, above).results(el.stop_gradient(band))
        is_regular = el.not_equal(columns(factors, below + above, 1), 0)
        require(is_regular, "a matrix is not singular", LinAlgError, "singular matrix")
        return banded.BandedSolve(below, above)(band, b, factors, swaps)

    def divide(band: Atom, b: Atom) -> Atom:
        """SciPy divides `b` in place by a single unknown's coefficient, even if that is 0."""
        quotient = new_array(b) / new_array(columns(band, above, 1))
        return atom(quotient.astype(given[1].dtype, casting="same_kind"))

    return _solved(divide if band.shape[-2] == 1 else solve, band, b)


def _other_half(band: Atom, lower: bool) -> Atom:
    """The upper half of a Hermitian band from the `lower`, or the reverse, corner for corner."""
    n, width = map(static, band.shape[-2:])
    j, k = positions((n, width), 0), positions((n, width), 1)
    rows = el.remainder(j + k - (width - 1 if lower else 0), n)
    return el.conjugate(Gather(band.ndim - 2)(band, rows, width - 1 - k))


def _cholesky(band: Atom, message: str) -> Atom:
    factor, failed = banded.BandedCholesky().results(band)
    minor = Extremum(tuple(range(failed.ndim)), largest=True)(failed)
    require(el.equal(minor, 0), "a matrix is positive definite", LinAlgError, message, minor)
    return factor


@implements(scipy.linalg.cholesky_banded)
def _cholesky_banded(
    ab: Any, overwrite_ab: Any = False, lower: Any = False, check_finite: Any = True
) -> Any:
    band = _band(*for_scipy(ab, check_finite=check_finite))
    message = "{}-th leading minor not positive definite"
    if lower:
        factor = _cholesky(band, message)
    else:
        factor = _other_half(_cholesky(_other_half(band, lower=False), message), lower=True)
    return column_major(matrix_transpose(factor))


@implements(scipy.linalg.solveh_banded)
def _solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Array:
    ab, b = for_scipy(ab, b, check_finite=check_finite)

    def solve(band: Atom, b: Atom) -> Atom:
        factor = _cholesky(el.stop_gradient(band), "{}th leading minor not positive definite")
        return banded.BandedPositiveSolve()(band, b, factor)

    return _solved(solve, _band(ab) if lower else _other_half(_band(ab), lower=False), b)


@implements(scipy.linalg.cho_solve_banded)
def _cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True
) -> Array:
    cb, lower = cb_and_lower
    cb, b = for_scipy(cb, b, check_finite=check_finite)
    return _solved(lambda band, b: banded.solve_by_cholesky(band, b, bool(lower)), _band(cb), b)


def _toeplitz_operands(c_or_cr: Any, x: Any, check_finite: Any) -> tuple[Atom, Atom, int, int]:
    """The diagonals, `x`, and the numbers of rows and columns. SciPy works in double precision."""
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, as_array(c_or_cr).conj())
    dtype = np.result_type(float, *(as_array(a).dtype for a in (c, r, x)))
    c, r, x = for_scipy(*(as_array(a, dtype) for a in (c, r, x)), check_finite=check_finite)
    if not (c.ndim and r.ndim and c.type.size and r.type.size):
        raise Unsupported("the matrix is not given by vectors with entries")
    m, n = static(c.shape[-1]), static(r.shape[-1])
    c, r = stacked_alike(*(reshape(a, (*a.shape[:-1], 1, a.shape[-1])) for a in (c, r)))
    return Concatenate(c.ndim - 1)(flip(columns(r, 1, n - 1), r.ndim - 1), c), x, m, n


@implements(scipy.linalg.matmul_toeplitz)
def _matmul_toeplitz(c_or_cr: Any, x: Any, check_finite: Any = False, workers: Any = None) -> Array:
    diagonals, x, _, n = _toeplitz_operands(c_or_cr, x, check_finite)
    return new_array(_on_columns(toeplitz_product, diagonals, x, n))


@implements(scipy.linalg.solve_toeplitz)
def _solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Array:
    diagonals, b, m, n = _toeplitz_operands(c_or_cr, b, check_finite)
    if m != n:
        raise ValueError("the matrix is not square")
    x = _on_columns(ToeplitzSolve(), diagonals, b, n)
    was_finite = all_of(el.isfinite(diagonals)) & all_of(el.isfinite(b))
    is_regular = ~was_finite | all_of(~el.isnan(x))
    preconditions.require(new_array(is_regular), "no principal minor is singular")
    return new_array(x)


@implements(scipy.linalg.solve_circulant)
def _solve_circulant(
    c: Any,
    b: Any,
    singular: str = "raise",
    tol: Any = None,
    caxis: Any = -1,
    baxis: Any = 0,
    outaxis: Any = 0,
) -> Any:
    c, b = (
        np.moveaxis(np.atleast_1d(as_array(x)), concrete(axis), -1)
        for x, axis in ((c, caxis), (b, baxis))
    )
    if c.shape[-1] != b.shape[-1] or not b.size:
        raise ValueError("the shapes are incompatible")
    eigenvalues = np.fft.fft(c)
    sizes = abs(eigenvalues)
    if tol is None:
        tol = sizes.max(axis=-1, keepdims=True) * c.shape[-1] * np.finfo(float).eps
    is_null = sizes <= tol
    if singular == "raise":
        message = "near singular circulant matrix."
        require(atom(~is_null), "a matrix is not singular", LinAlgError, message)
        x = np.fft.ifft(np.fft.fft(b) / eigenvalues)
    else:
        x = np.fft.ifft(np.where(is_null, 0, np.fft.fft(b) / np.where(is_null, 1, eigenvalues)))
    is_complex = "c" in (c.dtype.kind, b.dtype.kind)
    return np.moveaxis(x if is_complex else x.real, -1, concrete(outaxis))
