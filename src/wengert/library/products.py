"""Matrix and tensor products."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.ir import BOOL, INT, Atom
from wengert.library.operands import (
    as_array,
    atom,
    broadcast_to,
    common_dtype,
    common_shape,
    deliver,
    dynamic_atom,
    same_length,
)
from wengert.library.registry import implements
from wengert.library.values import Method, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import linear_maps
from wengert.primitives.structure import reshape, transpose


def _product(a: Atom, b: Atom) -> Atom:
    if a.dtype == BOOL:
        return linear_maps.matmul(el.convert(a, INT), el.convert(b, INT)) > 0
    return linear_maps.matmul(a, b)


@implements(np.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    dtype = common_dtype(x1, x2)
    a, b = dynamic_atom(x1, dtype), dynamic_atom(x2, dtype)
    (*a_stack, k), (b_stack, inner) = a.shape, (b.shape[:-2], b.shape[-min(2, b.ndim)])
    rows, columns = a_stack[-1:], b.shape[1:][-1:]
    if not same_length(k, inner):
        raise ValueError("matmul: mismatch in the core dimension")
    k = inner if isinstance(inner, int) else k
    stack = common_shape([tuple(a_stack[:-1]), b_stack])
    a = reshape(a, (*a_stack[:-1], *(rows or [1]), k))
    b = reshape(b, (*b_stack, k, *(columns or [1])))
    if not b_stack and a.type.size is not None and k:  # The stack joins the rows: one product.
        y = _product(reshape(a, (a.type.size // k, k)), b)  # type: ignore[operator]
    else:
        y = _product(*(broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b)))
    return deliver(
        result(reshape(y, (*stack, *rows, *columns))), out[0] if isinstance(out, tuple) else out
    )


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    dtype = common_dtype(as_array(a), as_array(b))
    x, y = atom(a, dtype), atom(b, dtype)
    if not isinstance(axes, list | tuple):
        axes = range(-axes, 0), range(axes)
    summed_x, summed_y = (
        normalize_axis_tuple(axes[0], x.ndim),
        normalize_axis_tuple(axes[1], y.ndim),
    )
    x = transpose(x, (*(k for k in range(x.ndim) if k not in summed_x), *summed_x))
    y = transpose(y, (*summed_y, *(k for k in range(y.ndim) if k not in summed_y)))
    shapes: Any = (
        x.shape[: x.ndim - len(summed_x)],
        y.shape[: len(summed_y)],
        y.shape[len(summed_y) :],
    )
    if x.shape[len(shapes[0]) :] != shapes[1]:
        raise ValueError("shape-mismatch for sum")
    m, k, n = map(math.prod, shapes)
    return new_array(
        reshape(_product(reshape(x, (m, k)), reshape(y, (k, n))), (*shapes[0], *shapes[2]))
    )


@implements(np.dot, Method("dot"))
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return deliver(a * b, out)
    return deliver(matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2)), out)
