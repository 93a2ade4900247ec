"""Moments: variances, weighted averages and covariances."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.library.operands import as_array, deliver, dynamic_atom, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.reductions import ABSENT, count_of, per
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr


def squared_magnitude(z: Any) -> Any:
    """|z|², without the kink that `abs` has at 0."""
    return z.real * z.real + z.imag * z.imag if z.dtype.kind == "c" else z * z


def root_of_squares(squares: Any) -> Any:
    """The square root of a sum of squares, whose derivative at 0 is 0."""
    return result(tr.length(dynamic_atom(squares)))


@implements(np.var, Method("var"))
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = ABSENT,
) -> Any:
    if correction is not ABSENT:
        if ddof != 0:
            raise ValueError("ddof and correction can't both be given")
        ddof = correction
    a = as_array(a)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise Unsupported("the variance is accumulated in integers")
    if mean is None or mean is ABSENT:
        mean = np.mean(a, axis, dtype, keepdims=True, where=where)
    centred = a - mean  # E[x²] - E[x]² would cancel when the mean is large.
    squares = as_array(squared_magnitude(centred))
    total = np.sum(
        squares, axis, dtype or inexact_dtype(squares.dtype), None, keepdims, where=where
    )
    return deliver(per(total, np.maximum(count_of(a, axis, keepdims, where) - ddof, 0)), out)


@implements(np.std, Method("std"))
def std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
) -> Any:
    return deliver(root_of_squares(var(a, axis, dtype, None, *args, **options)), out)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    a = as_array(a)
    return np.subtract(a.max(axis, None, keepdims), a.min(axis, None, keepdims), out=out)


def minmax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    if out is not None:
        raise Unsupported("it takes no `out`")
    a = as_array(a)
    return a.min(axis, None, keepdims), a.max(axis, None, keepdims)


if hasattr(np, "minmax"):  # From NumPy 2.6 on.
    implements(np.minmax)(minmax)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = as_array(a)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = count_of(a, axis, keepdims)
    else:
        w = _aligned(as_array(weights), a, axis)
        dtype = np.result_type(inexact_dtype(a.dtype), w.dtype)
        total = np.sum(w, axis, dtype, keepdims=keepdims)
        require(total != 0, "weights do not add up to zero")
        mean = np.sum(np.multiply(a, w, dtype=dtype), axis, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, result(dynamic_atom(np.full_like(as_array(mean), total)))


def _aligned(weights: Array, a: Array, axis: Any) -> Any:
    """Weights for all of `a`, or for its axes `axis` in that order, made to broadcast with it."""
    if weights.extents == a.extents or weights.shape == a.shape:
        return weights
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError("the weights do not match the axes")
    ordered = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return ordered[tuple(slice(None) if k in axes else None for k in range(a.ndim))]


def _variables(data: Any, dtype: Any, rowvar: Any) -> Any:
    """A matrix with one variable in each row."""
    x = as_array(data, dtype)
    if x.ndim not in (1, 2) or (x.ndim == 2 and not rowvar and x.extents[0] == 1):
        raise Unsupported("the data are not a vector or a matrix of several observations")
    return x[None] if x.ndim == 1 else x if rowvar else x.T


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None:
        require(ddof % 1 == 0, "ddof is a whole number")
    ddof = int(not bias) if ddof is None else ddof
    given = [as_array(data) for data in (m, y) if data is not None]
    dtype = dtype or np.result_type(*(data.dtype for data in given), np.float64)
    x = _variables(m, dtype, rowvar)
    if y is not None:
        x = np.concatenate([x, _variables(y, dtype, rowvar)])
    if fweights is None and aweights is None:
        centred = weighted = x - np.mean(x, 1, keepdims=True)
        freedom = count_of(x, 1) - ddof
    else:
        frequency, importance = (
            as_array(np.ones(x.shape[1]) if w is None else w, float) for w in (fweights, aweights)
        )
        if not frequency.shape == importance.shape == x.shape[1:] or x.dtype.char not in "dD":
            raise Unsupported("the weights do not match the observations, in double precision")
        is_valid = (frequency >= 0) & (importance >= 0) & (frequency == np.rint(frequency))
        require(is_valid, "weights are not negative, and frequencies are whole")
        w = frequency * importance
        centred = x - average(x, 1, w, keepdims=True)
        weighted, freedom = centred * w, np.sum(w) - ddof * np.sum(w * importance) / np.sum(w)
    return as_array(per(centred @ weighted.T.conj(), np.maximum(freedom, 0))).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    diagonal = np.arange(len(c))
    spread = np.sqrt(c[diagonal, diagonal].real)
    r = c / spread[:, None] / spread
    # Clipping only undoes rounding, so it must not act on the derivatives.
    excess = r - np.clip(r.real, -1, 1)
    if r.dtype.kind == "c":
        excess = excess - 1j * np.clip(r.imag, -1, 1)
    return r - new_array(el.stop_gradient(excess.atom))
