"""Vector and matrix norms. At the origin, where each has a kink, the derivative is 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.library.linalg.checks import for_numpy
from wengert.library.operands import as_array, atom, axes_of, inexact_dtype
from wengert.library.registry import implements
from wengert.library.spectral import checked
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.values import Array, Traced, concrete, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives.spectral.polar import nuclear_norm


def _floats(x: Any) -> Array:
    return as_array(x, inexact_dtype(as_array(x).dtype))


def _order(ord: Any) -> Any:
    """A plain value, except for a traced number at which the norm is a smooth function of it."""
    if not isinstance(ord, Traced) or ord.dtype.kind != "f" or ord.ndim:
        return concrete(ord)
    if np.isfinite(ord) & (ord != 0):
        return ord
    return concrete(new_scalar(el.stop_gradient(ord.atom))) if ord != 0 else concrete(ord)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x, ord = _floats(x), _order(ord)
    axes = axes_of(axis, x.ndim)
    if isinstance(ord, Traced) or ord not in (None, 2, np.inf, -np.inf, 0, 1):
        return _power_norm(x, ord, axes, keepdims)
    if ord is None or ord == 2:
        return root_of_squares(np.sum(as_array(squared_magnitude(x)), axes, keepdims=keepdims))
    sizes = as_array(np.abs(x))
    if ord == np.inf:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    return np.sum(sizes, axes, keepdims=keepdims)


def _power_norm(x: Any, ord: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    sizes = as_array(np.abs(x))
    p: Any = as_array(ord, sizes.dtype) if isinstance(ord, Traced) else ord + 0.0
    is_zero = sizes == 0
    # A zero adds nothing to the sum, whatever p is. Only for p = 2 does it add a curvature.
    vanishing = np.where(p == 2, squared_magnitude(x), 0) if isinstance(ord, Traced) else 0
    terms = np.where(is_zero, vanishing, as_array(np.where(is_zero, 1, sizes) ** p, sizes.dtype))
    total = np.sum(terms, axes, keepdims=keepdims)
    at_origin = (total == 0) & (p > 0)
    if isinstance(ord, Traced) or p < 0:
        at_origin = at_origin | ((p < 0) & np.any(is_zero, axes, keepdims=keepdims))
    root = as_array(np.where(at_origin, 1, total) ** (1 / p), sizes.dtype)
    return np.where(at_origin, 0, root)[()]


def _of_singular_values(x: Any, ord: Any) -> Any:
    if ord == "nuc" and x.size:
        a = atom(x, for_numpy(x)[1])
        return result(nuclear_norm(a, *checked.svd(a)))
    s = as_array(np.linalg.svdvals(x))
    return vector_norm(s, axis=-1, ord=1 if ord == "nuc" else ord * np.inf)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = _floats(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    (rows, columns), ord = axes, concrete(ord)
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        found = _of_singular_values(np.moveaxis(x, axes, (-2, -1)), ord)
        return np.expand_dims(found, axes) if keepdims else found
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("there is no matrix norm of this order")
    sums = np.sum(np.abs(x), rows if abs(ord) == 1 else columns, keepdims=True)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=np.inf if ord > 0 else -np.inf)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
