"""Norms that need no factorisation. At the origin, where each has a kink, the derivative is 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.library.operands import as_array, axes_of, inexact_dtype
from wengert.library.registry import implements
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete


def _floats(x: Any) -> Array:
    return as_array(x, inexact_dtype(as_array(x).dtype))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x, ord = _floats(x), concrete(ord)
    axes = axes_of(axis, x.ndim)
    if ord is None or ord == 2:
        return root_of_squares(np.sum(as_array(squared_magnitude(x)), axes, keepdims=keepdims))
    sizes = as_array(np.abs(x))
    if ord == np.inf:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(sizes, axes, keepdims=keepdims)
    total = np.sum(sizes ** float(ord), axes, keepdims=keepdims)
    at_origin = (total == 0) & (ord > 0)
    return np.where(at_origin, 0, np.where(at_origin, 1, total) ** (1 / float(ord)))[()]


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, ord = _floats(x), concrete(ord)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    rows, columns = axes
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise Unsupported(f"the matrix norm with ord={ord!r} needs singular values")
    sums = np.sum(np.abs(x), rows if abs(ord) == 1 else columns, keepdims=True)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=np.inf if ord > 0 else -np.inf)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
