"""Simpler forms of a matrix, and what can be read from them."""

from typing import Any

import numpy as np
import scipy.linalg

from wengert.library.linalg.checks import for_scipy, require_square
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.registry import call, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.indefinite import LDL


def _matrix(a: Any, check_finite: Any = True) -> Array:
    (x,) = for_scipy(a, check_finite=check_finite)
    require_square(x)
    if not x.type.size:
        raise Unsupported("the matrix is empty")
    return new_array(x)


def _of_constant(function: Any, a: Any, **options: Any) -> Any:
    """The real function, for a result that is constant between jumps."""
    return tracer().without_rule(function, [new_array(el.stop_gradient(atom(a)))], options, "")


@implements(scipy.linalg.bandwidth)
def _bandwidth(a: Any) -> Any:
    return _of_constant(scipy.linalg.bandwidth, a)


@implements(scipy.linalg.ldl)
def _ldl(
    A: Any,
    lower: Any = True,
    hermitian: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
) -> Any:
    a = _matrix(np.atleast_2d(as_array(A)), check_finite)
    parts = map(new_array, LDL(bool(lower), bool(hermitian)).results(a.atom))
    return list(parts) if a.ndim > 2 else tuple(parts)


@implements(scipy.linalg.matrix_balance)
def _matrix_balance(
    A: Any, permute: Any = True, scale: Any = True, separate: Any = False, overwrite_a: Any = False
) -> Any:
    """T⁻¹ A T, where T permutes, and scales by powers of two."""
    a = _matrix(A)
    if a.ndim > 2:
        raise Unsupported("it is given a stack of matrices")
    options = {"permute": permute, "scale": scale, "separate": True}
    _, (scales, order) = _of_constant(scipy.linalg.matrix_balance, a, **options)
    balanced = (a[order[:, None], order] * scales / scales[:, None]).astype(a.dtype)
    return balanced, (scales, order) if separate else np.diag(scales)[np.argsort(order)]


@implements(scipy.linalg.funm)
def _funm(A: Any, func: Any, disp: Any = True) -> Any:
    """V f(Λ) V⁻¹. Like SciPy's recurrence, it divides by the differences of the eigenvalues."""
    a = _matrix(A)
    if a.ndim > 2 or not disp:
        raise Unsupported("it is given a stack of matrices, or asked to estimate its error")
    values, vectors = call(scipy.linalg.eig, [a], {})
    gaps = abs(values[:, None] - values) + np.diag(np.full(len(a), np.inf))
    precision = np.finfo(a.dtype).eps
    require(gaps > precision**0.25 * abs(values).max(), "the eigenvalues are well apart")
    images = as_array(tracer().call(func, [values.copy()]), values.dtype)
    result = np.linalg.solve(vectors.T, (vectors * images).T).T
    tolerance = precision * (1e3 if a.dtype == np.float32 else 1e6)
    is_real = a.dtype.kind == "f" and np.all(abs(result.imag) <= tolerance)
    return result.real if is_real else result


@implements(scipy.linalg.subspace_angles)
def _subspace_angles(A: Any, B: Any) -> Any:
    """Small angles come from their sines, since their cosines are too near 1 to tell them apart."""
    wide, narrow = sorted(
        (call(scipy.linalg.orth, [as_array(x)], {}) for x in (A, B)), key=lambda q: -q.shape[-1]
    )
    overlap = wide.conj().mT @ narrow
    cosines = np.linalg.svd(overlap, compute_uv=False)[..., ::-1]
    sines = np.linalg.svd(narrow - wide @ overlap, compute_uv=False)
    return np.arctan2(sines, cosines)
