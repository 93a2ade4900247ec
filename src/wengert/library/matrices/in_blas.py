"""The common routines of `scipy.linalg.blas`."""

from typing import Any

import numpy as np

from wengert.library.matrices.routines import (
    Dtype,
    as_matrix,
    as_square,
    left_in,
    operand,
    routine,
    substituted,
)
from wengert.library.operands import as_array, atom
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives import triangles as tri
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.structure import reshape


def _turned(a: Any, trans: Any) -> Any:
    return {0: a, 1: a.T, 2: a.conj().T}[concrete(trans)]


def _updated(dtype: Dtype, alpha: Any, product: Any, beta: Any, old: Any) -> Any:
    """α product + β old. If β is 0, BLAS does not read the old value, which may be anything."""
    new = as_array(alpha, dtype) * product
    if old is None:
        return new
    old, beta = operand(old, dtype, new.ndim), as_array(beta, dtype)
    if old.shape != new.shape:
        raise Unsupported("the output has another shape than the product")
    return new + beta * np.where((beta == 0) & ~np.isfinite(old), 0, old)


@routine("dot", "dotu", conjugates=False)
@routine("dotc", conjugates=True)
def _dot(dtype: Dtype, x: Any, y: Any, *, conjugates: bool) -> Any:
    x, y = operand(x, dtype, 1), operand(y, dtype, 1)
    total = (x.conj() if conjugates else x) @ y
    return new_scalar(atom(total, np.result_type(dtype, float)), python=True)


@routine("nrm2")
def _nrm2(dtype: Dtype, x: Any) -> Any:
    return new_scalar(atom(np.linalg.norm(operand(x, dtype, 1)), float), python=True)


@routine("scal")
def _scal(dtype: Dtype, a: Any, x: Any) -> Any:
    return left_in(x, True, as_array(a, dtype) * operand(x, dtype, 1))


@routine("axpy")
def _axpy(dtype: Dtype, x: Any, y: Any, n: Any = None, a: Any = 1.0) -> Any:
    x = operand(x, dtype, 1)
    if n is not None and n != len(x):
        raise Unsupported("it updates only a part of the vector")
    return left_in(y, True, _updated(dtype, a, x, 1, y))


@routine("gemv")
def _gemv(
    dtype: Dtype, alpha: Any, a: Any, x: Any, beta: Any = 0.0, y: Any = None,
    *, trans: Any = 0, overwrite_y: Any = 0,
) -> Any:  # fmt: skip
    product = _turned(as_matrix(a, dtype), trans) @ operand(x, dtype, 1)
    return left_in(y, overwrite_y, _updated(dtype, alpha, product, beta, y))


@routine("ger", "geru", conjugates=False)
@routine("gerc", conjugates=True)
def _ger(
    dtype: Dtype, alpha: Any, x: Any, y: Any,
    *, a: Any = None, overwrite_a: Any = 0, conjugates: bool,
) -> Any:  # fmt: skip
    x, y = operand(x, dtype, 1), operand(y, dtype, 1)
    product = np.outer(x, y.conj() if conjugates else y)
    return left_in(a, overwrite_a, _updated(dtype, alpha, product, 1, a))


@routine("gemm")
def _gemm(
    dtype: Dtype, alpha: Any, a: Any, b: Any, beta: Any = 0.0, c: Any = None,
    trans_a: Any = 0, trans_b: Any = 0, overwrite_c: Any = 0,
) -> Any:  # fmt: skip
    product = _turned(as_matrix(a, dtype), trans_a) @ _turned(as_matrix(b, dtype), trans_b)
    return left_in(c, overwrite_c, _updated(dtype, alpha, product, beta, c))


@routine("syrk")
def _syrk(
    dtype: Dtype, alpha: Any, a: Any, beta: Any = 0.0, c: Any = None,
    trans: Any = 0, lower: Any = 0, overwrite_c: Any = 0,
) -> Any:  # fmt: skip
    a = as_matrix(a, dtype).T if trans else as_matrix(a, dtype)
    new = atom(_updated(dtype, alpha, a @ a.T, beta, c))
    kept = 0 if c is None else atom(c, dtype)
    return left_in(c, overwrite_c, el.select(tri.in_triangle(new.shape, bool(lower)), new, kept))


@routine("trsm")
def _trsm(
    dtype: Dtype, alpha: Any, a: Any, b: Any, side: Any = 0,
    lower: Any = 0, trans_a: Any = 0, diag: Any = 0, overwrite_b: Any = 0,
) -> Any:  # fmt: skip
    a, x = as_square(a, dtype), as_array(alpha, dtype) * as_matrix(b, dtype)
    if side:
        x = matrix_transpose(substituted(matrix_transpose(a), x.T, not lower, trans_a, diag))
    else:
        x = substituted(a, x, lower, trans_a, diag)
    return left_in(b, overwrite_b, reshape(x, as_array(b).shape))
