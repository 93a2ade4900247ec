"""`np.matrix`: an array with two axes, whose `*` and `**` are those of linear algebra.

Only the user's code sees the difference, by way of `capture.matrices`. Inside a rule it is an
ordinary array.
"""

from typing import Any

import numpy as np

from wengert.library.creation import array
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array


class NumpyMatrix(Array):
    python_type: Any = np.matrix


def as_matrix(x: Array) -> Array:
    """A view. A vector becomes a row."""
    if x.ndim > 2:
        raise Unsupported("a matrix has two axes")
    x = x[(None,) * (2 - x.ndim)] if x.ndim < 2 else x
    return NumpyMatrix(x.view, x.writeable)


def in_class(kind: type | None, x: Array) -> Array:
    """`x` as a matrix if `kind` is that class and `x` has two axes, and otherwise as it is."""
    return as_matrix(x) if kind is np.matrix and x.ndim == 2 else x


def plain(x: Any) -> Any:
    """`np.asarray` of a matrix, which is a view. Anything else is left as it is."""
    return Array(x.view, x.writeable) if isinstance(x, NumpyMatrix) else x


@implements(np.matrix)
def matrix(data: Any, dtype: Any = None, copy: Any = True) -> Array:
    if not (isinstance(data, Array) and data.python_type in (np.ndarray, np.matrix)):
        return as_matrix(array(data, dtype))
    if dtype is not None and data.dtype != dtype:
        return as_matrix(array(data, dtype))
    if isinstance(data, NumpyMatrix):
        return as_matrix(array(data)) if copy else data
    return as_matrix(array(data, order="C") if copy else data)


@implements(np.asmatrix)
def asmatrix(data: Any, dtype: Any = None) -> Array:
    return matrix(data, dtype, copy=False)


def product(a: Any, b: Any) -> Array:
    """`a * b`, where one or both are matrices. On the right of one, a vector is a row."""
    if isinstance(a, NumpyMatrix) and isinstance(b, Array | list | tuple):
        b = asmatrix(b)
    return as_matrix(np.dot(as_array(plain(a)), as_array(plain(b))))


def power(a: Array, exponent: Any) -> Array:
    x = plain(a)
    found = np.linalg.matrix_power(x, exponent)
    return a if found is x else asmatrix(found)


def inverse(a: Array) -> Array:
    rows, columns = a.shape
    x = plain(a)
    return asmatrix(np.linalg.inv(x) if rows == columns else np.linalg.pinv(x))


def get_item(a: Array, index: Any) -> Any:
    found = plain(a)[index]
    if not isinstance(found, Array):
        return found
    if not found.ndim:
        return found[()]
    if found.ndim == 1 and isinstance(index, tuple) and len(index) > 1 and np.isscalar(index[1]):
        found = found[:, None]
    return as_matrix(found)


def set_item(a: Array, index: Any, value: Any) -> None:
    """A window is assigned in the shape in which it is read. Picked entries are an array's."""
    parts = index if isinstance(index, tuple) else (index,)
    picks = any(isinstance(part, Array | list | tuple | range | bool | np.bool_) for part in parts)
    if not picks and (len(parts) < 2 or not all(map(np.isscalar, parts))):
        if isinstance(window := get_item(a, index), Array):
            a, index = window, ...
    plain(a)[index] = value
