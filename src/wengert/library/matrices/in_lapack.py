"""The routines of `scipy.linalg.lapack` that factor, solve and invert."""

from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import INT, Atom, current
from wengert.library.matrices.routines import (
    Dtype,
    as_square,
    left_in,
    on_sides,
    operand,
    routine,
    substituted,
)
from wengert.library.operands import atom
from wengert.library.preconditions import require
from wengert.library.values import concrete, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives import solves
from wengert.primitives import triangles as tri
from wengert.primitives.banded import BandedLU, BandedSolve
from wengert.primitives.effects import Opaque
from wengert.primitives.factorisations import LU, Cholesky
from wengert.primitives.linear_maps import matmul, matrix_transpose


def _require_pivots(a: Atom) -> None:
    """Where a routine of LAPACK would report a failure, the real one runs instead."""
    require(new_array(el.not_equal(tri.diagonal(a), 0)), "the matrix is not singular")


@routine("trtrs")
def _trtrs(
    dtype: Dtype, a: Any, b: Any, lower: Any = 0, trans: Any = 0, unitdiag: Any = 0,
    *, overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    a = as_square(a, dtype)
    if not unitdiag:
        _require_pivots(a)
    return left_in(b, overwrite_b, substituted(a, b, lower, trans, unitdiag)), 0


@routine("trtri")
def _trtri(dtype: Dtype, c: Any, lower: Any = 0, unitdiag: Any = 0, overwrite_c: Any = 0) -> Any:
    a = as_square(c, dtype)
    inverse, _ = _trtrs(dtype, c, new_array(tri.identity_like(a)), lower, 0, unitdiag)
    is_written = tri.in_triangle(a.shape, bool(lower), strict=bool(unitdiag))
    return left_in(c, overwrite_c, el.select(is_written, inverse.atom, a)), 0


@routine("potrf")
def _potrf(dtype: Dtype, a: Any, lower: Any = 0, clean: Any = 1, overwrite_a: Any = 0) -> Any:
    x = as_square(a, dtype)
    factor, failed = Cholesky().results(x if lower else matrix_transpose(x))
    require(new_scalar(el.equal(failed, 0)), "the matrix is positive definite")
    factor = factor if lower else matrix_transpose(factor)
    if not clean:
        factor = el.select(tri.in_triangle(x.shape, bool(lower)), factor, x)
    return left_in(a, overwrite_a, factor), 0


@routine("potrs")
def _potrs(dtype: Dtype, c: Any, b: Any, lower: Any = 0, overwrite_b: Any = 0) -> Any:
    x = b
    for trans in (0, 2) if lower else (2, 0):
        x = new_array(substituted(as_square(c, dtype), x, lower, trans, unit=False))
    return left_in(b, overwrite_b, x), 0


@routine("potri")
def _potri(dtype: Dtype, c: Any, lower: Any = 0, overwrite_c: Any = 0) -> Any:
    a = as_square(c, dtype)
    _require_pivots(a)
    half = solves.solve_triangular(a, tri.identity_like(a), bool(lower))
    inverse = matmul(*(tri.conjugate_transpose(half), half)[:: 1 if lower else -1])
    return left_in(c, overwrite_c, el.select(tri.in_triangle(a.shape, bool(lower)), inverse, a)), 0


@routine("posv")
def _posv(
    dtype: Dtype, a: Any, b: Any, lower: Any = 0, overwrite_a: Any = 0, overwrite_b: Any = 0
) -> Any:
    factor, _ = _potrf(dtype, a, lower, clean=False)
    x, _ = _potrs(dtype, factor, b, lower, overwrite_b)
    return left_in(a, overwrite_a, factor), x, 0


@routine("getrf")
def _getrf(dtype: Dtype, a: Any, overwrite_a: Any = 0) -> Any:
    packed, swaps = LU().results(atom(operand(a, dtype, 2)))
    _require_pivots(packed)
    return left_in(a, overwrite_a, packed), new_array(el.convert(swaps, np.int32)), 0


@routine("getrs")
def _getrs(dtype: Dtype, lu: Any, piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = 0) -> Any:
    a, swaps = as_square(lu, dtype), atom(piv, INT)
    if swaps.shape != a.shape[:1]:
        raise ValueError("the shapes are incompatible")
    a = {0: a, 1: a, 2: el.conjugate(a)}[concrete(trans)]
    x = on_sides(b, a, lambda x: solves.solve_by_lu(a, swaps, x, bool(trans)))
    return left_in(b, overwrite_b, x), 0


@routine("gesv")
def _gesv(dtype: Dtype, a: Any, b: Any, overwrite_a: Any = 0, overwrite_b: Any = 0) -> Any:
    packed, swaps, _ = _getrf(dtype, a)
    x, _ = _getrs(dtype, packed, swaps, b, 0, overwrite_b)
    return left_in(a, overwrite_a, packed), swaps, x, 0


@routine("gtsv")
def _gtsv(
    dtype: Dtype, dl: Any, d: Any, du: Any, b: Any,
    overwrite_dl: Any = 0, overwrite_d: Any = 0, overwrite_du: Any = 0, overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    below, main, above = (operand(x, dtype, 1) for x in (dl, d, du))
    zero = np.zeros(1, dtype)
    band = atom(np.stack([np.append(zero, above), main, np.append(below, zero)], axis=1))
    factors, swaps = BandedLU(1, 1).results(el.stop_gradient(band))
    require(new_array(factors)[:, 2] != 0, "the matrix is not singular")
    x = on_sides(b, band, lambda x: BandedSolve(1, 1)(band, x, factors, swaps))
    refusal = TraceError(
        "cannot differentiate the factors that gtsv returns",
        current.location,
        cause="only its solution has a derivative",
        fix="use scipy.linalg.lu_factor",
    )
    u = new_array(Opaque("gtsv", _first, (factors.type,), refusal)(factors, band))
    diagonals = np.append(u[2:, 0], below[-1]), u[:, 2], u[1:, 1], x
    flags = overwrite_dl, overwrite_d, overwrite_du, overwrite_b
    return *map(left_in, (dl, d, du, b), flags, diagonals), 0


def _first(*values: Any) -> Any:
    return values[:1]
