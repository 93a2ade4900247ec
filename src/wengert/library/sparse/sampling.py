"""New values for the stored entries of a matrix: plain functions, and their rules."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from wengert.ir import Atom
from wengert.library.operands import atom, inexact_dtype
from wengert.library.registry import implements
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import dense_operand, new, read
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.sparse_products import RowReduction, SampledMatmul, to_entries


def entries_of(A: Any, name: str) -> tuple[Frame, NDArray[Any]]:
    """The frame of a plain matrix without its duplicates, and a value for each entry."""
    if not sparse.issparse(A):
        raise TypeError(f"{name} must be a scipy.sparse array or matrix, not {type(A).__name__}")
    frame, data = Frame.of(cast(Any, A).copy())
    values = data if frame.slots is None else data[frame.slots]
    if not frame.pattern.has_duplicates:
        return frame, values
    own, summed = frame.pattern, frame.summed.pattern
    totals = np.zeros(summed.size, values.dtype)
    np.add.at(totals, summed.locate(own.rows, own.columns), values)
    return frame.summed, totals


def _with_entries(frame: Frame, values: NDArray[Any]) -> Any:
    data = np.zeros(frame.size, values.dtype)
    data[slice(None) if frame.slots is None else frame.slots] = values
    return frame.real(data)


def softmax(A: Any) -> Any:
    """The softmax of each row over its stored entries, with the class and pattern of `A`.

    An explicit zero counts as an entry, and duplicates are summed first. An entry of `-inf` gives
    0, even in a row that has no other.
    """
    frame, x = entries_of(A, "A")
    pattern, x = frame.pattern, x.astype(inexact_dtype(x.dtype))
    peak = RowReduction(pattern, "maximum").evaluate(x.real)
    is_vacant = peak == -np.inf
    powers = np.exp(x - np.where(is_vacant, 0, peak)[pattern.rows])
    totals = np.where(is_vacant, 1, RowReduction(pattern, "add").evaluate(powers))
    return _with_entries(frame, powers / totals[pattern.rows])


@implements(softmax)
def _softmax(A: Any) -> Any:
    """The shift changes nothing, so it is a constant."""
    matrix = read(A).summed()
    pattern, x, flags = matrix.pattern, matrix.values, matrix.present
    x = el.convert(x, inexact_dtype(x.dtype))
    x = x if flags is None else el.select(flags, x, -np.inf)
    peak = RowReduction(pattern, "maximum")(el.real_part(el.stop_gradient(x)))
    is_vacant = el.equal(peak, -np.inf)
    shift = el.convert(el.select(is_vacant, 0, peak), x.dtype)
    powers = atom(np.exp(new_array(x - to_entries(pattern, shift))))
    totals = el.select(is_vacant, 1, RowReduction(pattern, "add")(powers))
    return new(Matrix.of(matrix.frame, powers * to_entries(pattern, 1 / totals), flags))


def _product_dtype(frame: Frame, u: Atom | NDArray[Any], v: Atom | NDArray[Any]) -> np.dtype[Any]:
    if not (u.ndim == v.ndim == 2 and u.shape[1] == v.shape[0]):
        raise ValueError(f"U and V have shapes {u.shape} and {v.shape}, not (m, k) and (k, n)")
    if (shape := (u.shape[0], v.shape[1])) != frame.shape:
        raise ValueError(f"U @ V has shape {shape}, and the pattern has shape {frame.shape}")
    if not all(x.dtype.kind in "biufc" for x in (u, v)):
        raise TypeError(f"U and V must hold numbers, not {u.dtype} and {v.dtype}")
    return np.result_type(u.dtype, v.dtype)


def sampled_matmul(pattern: Any, U: ArrayLike, V: ArrayLike) -> Any:
    """The entries of `U @ V` that the sparse matrix `pattern` stores, in its class.

    `U` and `V` are dense, of shapes `(m, k)` and `(k, n)`. The values of `pattern` are not read,
    and its duplicates count once.
    """
    if sparse.issparse(U) or sparse.issparse(V):
        raise TypeError("U and V must be dense")
    frame, u, v = entries_of(pattern, "pattern")[0], np.asarray(U), np.asarray(V)
    dtype = _product_dtype(frame, u, v)
    u, v = np.ascontiguousarray(u, dtype), np.ascontiguousarray(v.T, dtype)
    return _with_entries(frame, SampledMatmul(frame.pattern).evaluate(u, v))


@implements(sampled_matmul)
def _sampled_matmul(pattern: Any, U: Any, V: Any) -> Any:
    matrix, u, v = read(pattern).summed(), atom(dense_operand(U)), atom(dense_operand(V))
    dtype, flags = _product_dtype(matrix.frame, u, v), matrix.present
    u, v = el.convert(u, dtype), matrix_transpose(el.convert(v, dtype))
    values = SampledMatmul(matrix.pattern)(u, v)
    return new(Matrix.of(matrix.frame, el.select(flags, values, 0) if flags else values, flags))
