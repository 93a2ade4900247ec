"""Solves, inverses, determinants and Cholesky in `numpy.linalg`."""

import math
from typing import Any

import numpy as np

from wengert.library.linalg import checked
from wengert.library.linalg.checks import for_numpy, require_square, solved
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.values import new_array, result
from wengert.primitives import determinants, solves
from wengert.primitives import elementwise as el

_SlogdetResult: Any = type(np.linalg.slogdet(np.empty((0, 0))))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    (a, b), dtype = for_numpy(a, b)
    return solved(
        a, b, lambda a, b: el.convert(solves.solve(a, b, checked.regular_factors(a)), dtype)
    )


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    (a,), dtype = for_numpy(a)
    return new_array(el.convert(solves.inverse(a, checked.regular_factors(a)), dtype))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    (a,), dtype = for_numpy(a)
    require_square(a)
    return result(el.convert(determinants.determinant(a, solves.factor(a)), dtype))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    (a,), dtype = for_numpy(a)
    require_square(a)
    sign, logarithm = determinants.sign_and_logarithm(a, solves.factor(a))
    logarithm = el.convert(logarithm, el.real_dtype(dtype))
    return _SlogdetResult(result(el.convert(sign, dtype)), result(logarithm))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    (a,), dtype = for_numpy(a)
    return new_array(el.convert(checked.cholesky(a, not upper), dtype))


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim - a.ndim :]
    size = math.prod(shape)
    return solve(a.reshape(size, size), b.ravel()).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    a = as_array(a)
    if ind <= 0:
        raise ValueError("the number of indices must be positive")
    inverse = inv(a.reshape(math.prod(a.shape[ind:]), -1))
    return inverse.reshape(a.shape[ind:] + a.shape[:ind])
