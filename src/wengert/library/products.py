"""Matrix and tensor products."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.ir import BOOL, INT, Atom
from wengert.library.creation import full_like
from wengert.library.joining import stack
from wengert.library.layouts import copying
from wengert.library.operands import (
    as_array,
    broadcast_to,
    common_dtype,
    common_shape,
    deliver,
    dynamic_atom,
    flattened,
    same_length,
    size_of,
    with_extents,
)
from wengert.library.registry import implements
from wengert.library.shapes import matrix_transpose, moveaxis
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import linear_maps
from wengert.primitives.structure import kept_axes, reshape, transpose


def _product(a: Atom, b: Atom) -> Atom:
    if a.dtype == BOOL:
        return linear_maps.matmul(el.convert(a, INT), el.convert(b, INT)) > 0
    return linear_maps.matmul(a, b)


def _only(out: Any) -> Any:
    """The output of a ufunc, which NumPy passes on in a tuple."""
    return out[0] if isinstance(out, tuple) else out


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    common = common_dtype(x1, x2)
    if not np.can_cast(common, dtype := common if dtype is None else dtype, "same_kind"):
        raise TypeError("the cast is not allowed")
    a, b = dynamic_atom(x1, dtype), dynamic_atom(x2, dtype)
    (*a_stack, k), (b_stack, inner) = a.shape, (b.shape[:-2], b.shape[-min(2, b.ndim)])
    rows, columns = a_stack[-1:], b.shape[1:][-1:]
    if not same_length(k, inner):
        raise ValueError("matmul: mismatch in the core dimension")
    k = inner if isinstance(inner, int) else k
    leading = common_shape([tuple(a_stack[:-1]), b_stack])
    a = reshape(a, (*a_stack[:-1], *(rows or [1]), k))
    b = reshape(b, (*b_stack, k, *(columns or [1])))
    if not b_stack and a.type.size is not None and k:  # The stack joins the rows: one product.
        y = _product(reshape(a, (a.type.size // k, k)), b)  # type: ignore[operator]
    else:
        y = _product(*(broadcast_to(x, (*leading, *x.shape[-2:])) for x in (a, b)))
    return deliver(result(reshape(y, (*leading, *rows, *columns))), _only(out))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    dtype = common_dtype(as_array(a), as_array(b))
    x, y = dynamic_atom(a, dtype), dynamic_atom(b, dtype)
    axes = concrete(axes)
    if not np.iterable(axes):
        axes = range(-axes, 0), range(axes)
    summed_x, summed_y = (
        normalize_axis_tuple(k, z.ndim) for k, z in zip(axes, (x, y), strict=True)
    )
    rows, columns = kept_axes(x, summed_x), kept_axes(y, summed_y)
    x, y = transpose(x, (*rows, *summed_x)), transpose(y, (*summed_y, *columns))
    left, inner, right = x.shape[: len(rows)], x.shape[len(rows) :], y.shape[len(summed_y) :]
    y = with_extents(y, (*inner, *right))
    m, k, n = map(size_of, (left, inner, right))
    return new_array(reshape(_product(reshape(x, (m, k)), reshape(y, (k, n))), (*left, *right)))


@implements(np.dot, Method("dot"))
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        y = a * b
    else:
        y = matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))
    if isinstance(out, Array) and out.dtype != y.dtype:
        raise ValueError("the output array must have the dtype of the result")
    return deliver(y, out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_array(a), as_array(b)
    return result(tensordot(a, b, (-1, -1)).atom) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(flattened(a)[:, None], flattened(b), out=out)


@implements(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if as_array(x1).ndim != 1 or as_array(x2).ndim != 1:
        raise ValueError("the operands must be vectors")
    return outer(x1, x2)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return matmul(flattened(a).conj(), flattened(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, keepdims: bool = False) -> Any:
    a, b = (moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    if not same_length(a.extents[-1], b.extents[-1]):
        raise ValueError("vecdot: mismatch in the core dimension")
    products = a.conj() * b
    y = np.sum(products, -1, products.dtype)
    return deliver(np.expand_dims(y, axis) if keepdims else y, _only(out))


def matvec(x1: Any, x2: Any, /, out: Any = None) -> Any:
    a, v = as_array(x1), as_array(x2)
    if a.ndim < 2 or not v.ndim:
        raise ValueError("matvec takes matrices and vectors")
    return deliver(matmul(v, a.T) if a.ndim == 2 else matmul(a, v[..., None])[..., 0], _only(out))


def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return matvec(matrix_transpose(as_array(x2)), as_array(x1).conj(), out)


for _rule in (matvec, vecmat):
    if hasattr(np, _rule.__name__):  # From NumPy 2.2 on.
        implements(getattr(np, _rule.__name__))(_rule)


@copying(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    ndim = max(a.ndim, b.ndim)
    a, b = (x[(*(None,) * (ndim - x.ndim), ...)] for x in (a, b))
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return result(reshape(dynamic_atom(blocks), list(map(size_of, zip(a.extents, b.extents)))))


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(as_array(a), axisa, -1), moveaxis(as_array(b), axisb, -1)
    if not all(same_length(x.extents[-1], 3) for x in (a, b)):
        raise Unsupported("the vectors do not have three entries")
    parts = [a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return moveaxis(new_array(stack(parts, -1).atom), -1, axisc)


@implements(np.linalg.cross)
def _cross_of_stacks(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    first, *middle, last = chain = list(map(as_array, arrays))
    if not middle:
        return dot(first, last, out)
    if any(x.ndim != 2 for x in middle) or {first.ndim, last.ndim} - {1, 2}:
        raise ValueError("only the ends of a chain of matrices may be vectors")
    sizes = [first.shape[0] if first.ndim == 2 else 1, *(x.shape[0] for x in chain[1:])]
    sizes.append(last.shape[1] if last.ndim == 2 else 1)

    @functools.cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The fewest multiplications for the product of `chain[i:j]`, and where to cut it."""
        options = (
            (cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k)
            for k in range(i + 1, j)
        )
        return min(options, default=(0, i))

    def product(i: int, j: int) -> Any:
        cut = cheapest(i, j)[1]
        return chain[i] if j == i + 1 else matmul(product(i, cut), product(cut, j))

    return deliver(product(0, len(chain)), out)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a, n = as_array(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("the matrices must be square")
    if n == 0:
        return full_like(a, np.eye(a.shape[-1], dtype=a.dtype))
    power = a = np.linalg.inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        power = matmul(power, a) if bit == "1" else power
    return power
