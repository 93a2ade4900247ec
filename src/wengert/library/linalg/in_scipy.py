"""Solves, inverses, determinants, Cholesky and LU in `scipy.linalg`.

`overwrite_a` and `overwrite_b` allow a write and promise none, so the arguments stay as they are.
"""

from typing import Any

import numpy as np
import scipy.linalg
from numpy.linalg import LinAlgError

from wengert.ir import INT, Atom
from wengert.library.linalg import checked
from wengert.library.linalg.checks import for_scipy, require, require_finite, require_square, solved
from wengert.library.linalg.trials import like, trial_of
from wengert.library.operands import as_array, atom, broadcast_to
from wengert.library.registry import call, implements
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array, result
from wengert.primitives import determinants, solves
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.buffers import static
from wengert.primitives.factorisations import LU, RowOrder
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import Argsort
from wengert.primitives.structure import broadcast, positions, reshape

_SINGULAR = "A singular matrix detected."
_NOT_DEFINITE = "{}-th leading minor of the array is not positive definite"


def _at_least_2d(a: Atom) -> Atom:
    return reshape(a, (1,) * (2 - a.ndim) + a.shape)


def _require_pivots(pivots: Atom) -> None:
    require(el.not_equal(pivots, 0), "a matrix is not singular", LinAlgError, _SINGULAR)


def _solve_structured(a: Atom, b: Atom, structure: Any, lower: bool, transposed: bool) -> Atom:
    """With no `structure`, SciPy looks for one. It reads every entry, so each has a derivative."""
    if structure == "diagonal":
        _require_pivots(pivots := tri.diagonal(a))
        return b / broadcast(pivots, b.shape, range(b.ndim - 1))
    if structure in ("upper triangular", "lower triangular"):
        _require_pivots(tri.diagonal(a))
        return solves.solve_triangular(a, b, structure[0] == "l", transposed=transposed)
    if structure in ("pos", "positive definite"):
        a = tri.hermitian(a, lower)
        factor = checked.cholesky(el.stop_gradient(a), True, _SINGULAR)
        return solves.PositiveSolve(transposed=transposed)(a, b, factor)
    if structure == "tridiagonal":
        return _solve_tridiagonal(matrix_transpose(a) if transposed else a, b)
    if structure in ("sym", "symmetric"):
        a = tri.symmetric(a, lower)
    elif structure in ("her", "hermitian"):
        a = tri.hermitian(a, lower)
    elif structure not in (None, "gen", "general", "banded"):
        raise ValueError("the structure is not recognised")
    return solves.solve(a, b, checked.regular_factors(a, _SINGULAR), transposed)


def _solve_tridiagonal(a: Atom, b: Atom) -> Atom:
    matrix: Any = new_array(a)
    bands = np.zeros_like(matrix, shape=(*matrix.shape[:-2], 3, matrix.shape[-1]))
    bands[..., 0, 1:] = matrix.diagonal(1, -2, -1)
    bands[..., 1, :] = matrix.diagonal(0, -2, -1)
    bands[..., 2, :-1] = matrix.diagonal(-1, -2, -1)
    return atom(
        call(scipy.linalg.solve_banded, [(1, 1), bands, new_array(b)], {"check_finite": False})
    )


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    a, b, transposed = _at_least_2d(atom(a)), atom(b), bool(transposed)
    named = {} if assume_a is None else {"assume_a": assume_a}
    trial = trial_of(scipy.linalg.solve, a, b, transposed=transposed, **named)
    a, b = el.convert(a, trial.dtype), el.convert(reshape(b, b.shape or (1,)), trial.dtype)
    require_finite(check_finite, a, b)
    if b.type.size == 0:
        return solved(a, b, lambda _, b: b)
    if a.type.size == 1:  # SciPy divides, whatever the structure and the shape of `b`.
        _require_pivots(a)
        return as_array(
            new_array(b) / new_array(reshape(a, a.shape[: -1 if b.ndim == 1 else None]))
        )
    options = assume_a, bool(lower), transposed
    return like(trial, solved(a, b, lambda a, b: _solve_structured(a, b, *options)).atom)


@implements(scipy.linalg.inv)
def inv(
    a: Any,
    overwrite_a: Any = False,
    check_finite: Any = True,
    *,
    assume_a: Any = None,
    lower: Any = False,
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    require_square(a)
    named = {} if assume_a is None or a.type.size == 0 else {"assume_a": assume_a}
    trial = trial_of(scipy.linalg.inv, a, **named)
    if assume_a in (None, "gen", "general"):
        return like(trial, solves.inverse(a, checked.regular_factors(a, _SINGULAR)))
    found = _solve_structured(a, tri.identity_like(a), assume_a, bool(lower), False)
    if assume_a == "diagonal" and trial[..., 0, 1].any():  # It has left the rest as it was.
        found = el.select(tri.on_diagonal(a.shape), found, a)
    return like(trial, found)


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    require_square(a)
    a = el.convert(a, np.result_type(a.dtype, float))
    return result(determinants.determinant(a, solves.factor(a)))


def _flags(trans: Any) -> tuple[bool, bool]:
    """Whether LAPACK's `trans` transposes, and whether it conjugates."""
    code = {"N": 0, "T": 1, "C": 2, 0: 0, 1: 1, 2: 2}[concrete(trans)]
    return code > 0, code == 2


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    a, b = for_scipy(a, b, check_finite=check_finite)
    transposed, conjugated = _flags(trans)
    require_square(a)
    if not unit_diagonal and b.type.size:
        _require_pivots(tri.diagonal(a))
    options = bool(lower), bool(unit_diagonal), transposed
    a = el.conjugate(a) if conjugated else a
    x = solved(a, b, lambda a, b: solves.solve_triangular(a, b, *options))
    return like(trial_of(scipy.linalg.solve_triangular, a, b), x.atom)


@implements(scipy.linalg.cholesky)
def cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    a, lower = _at_least_2d(a), bool(lower)
    trial = trial_of(scipy.linalg.cholesky, a, lower=lower)
    return like(trial, checked.cholesky(a, lower, _NOT_DEFINITE))


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    a, lower = _at_least_2d(a), concrete(lower)
    factor = checked.cholesky(a, bool(lower), _NOT_DEFINITE)
    trial, flags = trial_of(scipy.linalg.cho_factor, a, lower=lower)
    if trial.all():  # It has left the other triangle as it was.
        factor = el.select(tri.in_triangle(a.shape, bool(lower)), factor, a)
    if np.ndim(flags):
        lower = np.full(tuple(map(static, a.shape[:-2])), lower)
    return like(trial, factor), lower


@implements(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    c, lower = c_and_lower
    c, b = for_scipy(c, b, check_finite=check_finite)
    (lower,) = np.unique(concrete(lower))

    def by_halves(c: Atom, b: Atom) -> Atom:
        factor = c if lower else tri.conjugate_transpose(c)
        y = solves.solve_triangular(factor, b, lower=True)
        return solves.solve_triangular(el.conjugate(factor), y, lower=True, transposed=True)

    trial = trial_of(lambda c, b: scipy.linalg.cho_solve((c, bool(lower)), b), c, b)
    return like(trial, solved(c, b, by_halves).atom)


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    if a.ndim < 2:
        raise ValueError("it is not a matrix")
    packed, swaps = LU().results(a)
    trials = trial_of(scipy.linalg.lu_factor, a)
    return like(trials[0], packed), new_array(el.convert(swaps, trials[1].dtype))


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    packed, swaps = lu_and_piv
    (packed, b), swaps = for_scipy(packed, b), atom(swaps, INT)
    require_finite(check_finite, b)
    transposed, conjugated = _flags(trans)

    def by_halves(packed: Atom, b: Atom) -> Atom:
        return solves.solve_by_lu(packed, broadcast_to(swaps, packed.shape[:-1]), b, transposed)

    trial = trial_of(lambda a, b: scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b), packed, b)
    return like(trial, solved(el.conjugate(packed) if conjugated else packed, b, by_halves).atom)


@implements(scipy.linalg.lu)
def lu(
    a: Any,
    permute_l: Any = False,
    overwrite_a: Any = False,
    check_finite: Any = True,
    p_indices: Any = False,
) -> Any:
    (a,) = for_scipy(a, check_finite=check_finite)
    if a.ndim < 2 or not a.type.size:
        raise Unsupported("it is not a matrix with entries")
    m, n = map(static, a.shape[-2:])
    packed, swaps = LU().results(a)
    left = tri.columns(packed, 0, min(m, n))
    left = el.select(tri.on_diagonal(left.shape), 1, tri.triangle(left, lower=True))
    upper = new_array(tri.triangle(tri.rows(packed, 0, min(m, n)), lower=False))
    places = Argsort(a.ndim - 2)(RowOrder(m)(swaps))  # A = L[places] U.
    if permute_l:
        return new_array(tri.permuted(left, places)), upper
    if p_indices:
        return new_array(el.convert(places, np.int32 if m * n > 1 else INT)), new_array(left), upper
    shape = (*places.shape, m)
    ones = el.equal(broadcast(places, shape, range(places.ndim)), positions(shape, places.ndim))
    dtype = el.real_dtype(a.dtype) if m * n > 1 else a.dtype
    return new_array(el.convert(ones, dtype)), new_array(left), upper
