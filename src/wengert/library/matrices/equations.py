"""The matrix equations of Sylvester, Lyapunov and Riccati."""

from typing import Any

import numpy as np
import scipy.linalg

from wengert.ir import Atom
from wengert.library.linalg import checked
from wengert.library.linalg.checks import for_scipy, require_finite, require_square, stacked_alike
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives import schur
from wengert.primitives.buffers import static
from wengert.primitives.reductions import all_of
from wengert.primitives.riccati import Riccati
from wengert.primitives.solves import inverse, solve
from wengert.primitives.structure import reshape, zeros_like
from wengert.primitives.triangles import conjugate_transpose, identity_like

_SMALLEST_BILINEAR = 10  # Below this order, SciPy solves one system for all the entries.


def _matrices(*arrays: Any, least: Any = np.float32) -> list[Atom]:
    given = list(map(as_array, arrays))
    matrices = for_scipy(*(as_array(x, np.result_type(x.dtype, least)) for x in given))
    if not all(x.type.size and x.ndim > 1 for x in matrices):
        raise Unsupported("an argument is not a matrix with entries")
    return stacked_alike(*matrices)


def _at_least_2d(*arrays: Any) -> list[Any]:
    return [np.atleast_2d(as_array(x)) for x in arrays if x is not None]


def _unique(x: Atom, q: Atom) -> Array:
    """If the equation is singular, SciPy solves another one nearby. That has no derivative."""
    is_solved = all_of(el.isfinite(x)) | ~all_of(el.isfinite(q))
    require(new_scalar(is_solved), "the equation has just one solution")
    return new_array(x)


def _require_alike(a: Atom, q: Atom) -> None:
    require_square(a)
    if a.shape != q.shape:
        raise ValueError("the matrices differ in shape")


@implements(scipy.linalg.solve_sylvester)
def _solve_sylvester(a: Any, b: Any, q: Any) -> Array:
    a, b, q = _matrices(a, b, q)
    require_square(a)
    require_square(b)
    if q.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError("the shapes are incompatible")
    require_finite(True, a, b)
    return _unique(schur.sylvester(a, b, q), q)


@implements(scipy.linalg.solve_continuous_lyapunov)
def _solve_continuous_lyapunov(a: Any, q: Any) -> Array:
    a, q = _matrices(*_at_least_2d(a, q))
    _require_alike(a, q)
    require_finite(True, a, q)
    return _unique(schur.lyapunov(a, q), q)


@implements(scipy.linalg.solve_discrete_lyapunov)
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Array:
    a, q = _matrices(a, q, least=float)
    _require_alike(a, q)
    require_finite(True, a, q)
    *stack, n, _ = map(static, a.shape)
    method = method or ("direct" if n < _SMALLEST_BILINEAR else "bilinear")
    if {"direct": False, "bilinear": True}[method.lower()]:
        factors = checked.regular_factors(a + identity_like(a))
        return _unique(schur.discrete_lyapunov(a, q, factors), q)
    left, right = new_array(a), new_array(el.conjugate(a))
    products = left[..., :, None, :, None] * right[..., None, :, None, :]
    system = reshape(products.atom, (*stack, n * n, n * n))
    system = identity_like(system) - system
    x = solve(system, reshape(q, (*stack, n * n, 1)), checked.regular_factors(system))
    return new_array(reshape(x, q.shape))


def _riccati(equation: Riccati, a: Any, b: Any, q: Any, r: Any, e: Any, s: Any) -> Array:
    a, b, q, r, *given = _matrices(*_at_least_2d(a, b, q, r, e, s), least=float)
    s = zeros_like(b) if s is None else given[-1]
    _require_alike(a, q)
    require_square(r)
    if b.shape[-2:] != (a.shape[-1], r.shape[-1]) or s.shape != b.shape:
        raise ValueError("the shapes are incompatible")
    if e is None:
        x = equation(a, b, q, r, s)
    else:  # Eᴴ X E solves the plain equation of the system that is multiplied through by E⁻¹.
        _require_alike(a, e := given[0])
        factors = checked.regular_factors(e, "Matrix e is numerically singular.")
        back = conjugate_transpose(inverse(e, factors))
        y = equation(solve(e, a, factors), solve(e, b, factors), q, r, s)
        x = schur.from_basis(back, y, back)
        x = (x + conjugate_transpose(x)) * 0.5
    require(new_array(el.isfinite(x)), "the equation has a stabilising solution")
    return new_array(x)


@implements(scipy.linalg.solve_continuous_are)
def _solve_continuous_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True
) -> Array:
    return _riccati(Riccati(False, bool(balanced)), a, b, q, r, e, s)


@implements(scipy.linalg.solve_discrete_are)
def _solve_discrete_are(
    a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: Any = True
) -> Array:
    return _riccati(Riccati(True, bool(balanced)), a, b, q, r, e, s)
