"""Summaries of one sample.

SciPy's own are Python, but wrapped in code that branches on the data, and so cannot stay in a loop.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.stats.arguments import constant
from wengert.library.stats.sample import Sample, floats
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete

_QUARTILE = float(special.ndtri(0.75))


@implements(stats.entropy)
def _entropy(
    pk: Any,
    qk: Any = None,
    base: Any = None,
    axis: Any = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: Any = False,
) -> Any:
    p, q = (floats(pk), None) if qk is None else np.broadcast_arrays(floats(pk), floats(qk))
    s = Sample(p, axis, nan_policy, weights=q)

    def shares(x: Any) -> Any:  # The infinite slope at an entry of 0 must not reach the others.
        return x / np.where(x == 0, constant(s.sum(x)), s.sum(x))

    total = s.sum(special.entr(shares(p)) if q is None else special.rel_entr(shares(p), shares(q)))
    if base is not None:
        require(np.greater(base, 0), "the base is positive")
        total = total / np.log(base).astype(total.dtype)
    return s.finish(total, keepdims)


@implements(stats.zscore)
def _zscore(a: Any, axis: Any = 0, ddof: Any = 0, nan_policy: str = "propagate") -> Any:
    s = Sample(a, axis, nan_policy)
    mean, deviation = s.mean(s.x), s.deviation(ddof)
    is_constant = deviation <= np.abs(np.finfo(s.x.dtype).eps * mean)
    is_undefined = is_constant | np.isnan(s.given)
    return np.where(is_undefined, np.nan, (s.x - mean) / deviation)


@implements(stats.zmap)
def _zmap(
    scores: Any, compare: Any, axis: Any = 0, ddof: Any = 0, nan_policy: str = "propagate"
) -> Any:
    if scores is compare:
        return _zscore(scores, axis, ddof, nan_policy)
    s = Sample(compare, axis, nan_policy)
    return (floats(scores) - s.mean(s.x)) / s.deviation(ddof)


def _standard_moment(s: Sample, order: int) -> Any:
    mean, variance = s.mean(s.x), s.variance(s.x)
    is_constant = variance <= np.square(np.finfo(s.x.dtype).eps * mean)
    return s.mean((s.x - mean) ** order) / np.where(is_constant, np.nan, variance) ** (order / 2)


@implements(stats.skew)
def _skew(
    a: Any, axis: Any = 0, bias: Any = True, nan_policy: str = "propagate", *, keepdims: Any = False
) -> Any:
    s = Sample(a, axis, nan_policy)
    y, n = _standard_moment(s, 3), np.full((), 1, s.x.dtype) * s.count
    if not bias:
        y = y * np.where(n > 2, np.sqrt(n * (n - 1)) / np.maximum(n - 2, 1), 1)
    return s.finish(y, keepdims)


@implements(stats.kurtosis)
def _kurtosis(
    a: Any,
    axis: Any = 0,
    fisher: Any = True,
    bias: Any = True,
    nan_policy: str = "propagate",
    *,
    keepdims: Any = False,
) -> Any:
    s = Sample(a, axis, nan_policy)
    y, n = _standard_moment(s, 4), np.full((), 1, s.x.dtype) * s.count
    if not bias:
        excess = ((n + 1) * y - 3 * (n - 1)) * (n - 1) / np.maximum((n - 2) * (n - 3), 1)
        y = np.where(n > 3, excess + 3, y)
    return s.finish(y - 3 if fisher else y, keepdims)


@implements(stats.moment)
def _moment(
    a: Any,
    order: Any = 1,
    axis: Any = 0,
    nan_policy: str = "propagate",
    *,
    center: Any = None,
    keepdims: Any = False,
) -> Any:
    s, orders = Sample(a, axis, nan_policy), np.asarray(concrete(order))
    if orders.ndim > 1 or orders.shape == (1,) or np.any((orders % 1 != 0) | (orders < 0)):
        raise Unsupported("it has a rule for whole orders only")
    if np.ndim(center):
        raise Unsupported("it has a rule for a scalar centre only")
    gaps = s.x - (s.mean(s.x) if center is None else np.multiply(center, 1, dtype=s.x.dtype))

    def of_order(k: int) -> Any:
        y = s.mean(gaps**k)
        if k == 0 or (k == 1 and center is None):
            y = np.where(np.isnan(s.mean(s.x)), np.nan, np.full_like(y, 1 - k))
        return s.finish(y, keepdims)

    return np.stack([of_order(int(k)) for k in orders]) if orders.ndim else of_order(int(orders))


@implements(stats.pmean)
def _pmean(
    a: Any,
    p: Any,
    *,
    axis: Any = 0,
    dtype: Any = None,
    weights: Any = None,
    nan_policy: str = "propagate",
    keepdims: Any = False,
) -> Any:
    if dtype is not None or getattr(p, "python_type", type(p)) not in (int, float, np.float64):
        raise Unsupported("it has no rule for `dtype`, or for this exponent")
    s = Sample(a, axis, nan_policy, weights)
    if isinstance(p, int | float) and p == 0:
        return s.finish(np.exp(s.mean(np.log(s.x))), keepdims)
    require(np.isfinite(p) & np.not_equal(p, 0), "the exponent is finite and not 0")
    require(~(s.x < 0), "no observation is negative")
    return s.finish(s.mean(s.x ** (1.0 * p)) ** (1 / p), keepdims)


@implements(stats.gmean)
def _gmean(a: Any, axis: Any = 0, dtype: Any = None, weights: Any = None, **options: Any) -> Any:
    return _pmean(a, 0, axis=axis, dtype=dtype, weights=weights, **options)


@implements(stats.hmean)
def _hmean(a: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return _pmean(a, -1, axis=axis, dtype=dtype, **options)


@implements(stats.sem)
def _sem(
    a: Any, axis: Any = 0, ddof: Any = 1, nan_policy: str = "propagate", *, keepdims: Any = False
) -> Any:
    s = Sample(a, axis, nan_policy)
    return s.finish(s.deviation(ddof) / s.count**0.5, keepdims)


@implements(stats.variation)
def _variation(
    a: Any, axis: Any = 0, nan_policy: str = "propagate", ddof: Any = 0, *, keepdims: Any = False
) -> Any:
    s = Sample(a, axis, nan_policy)
    return s.finish(s.deviation(ddof) / s.mean(s.x), keepdims)


def _scale(scale: Any, of_normal: float) -> Any:
    if isinstance(scale, str) and scale.lower() == "normal":
        return of_normal
    if isinstance(scale, str) or np.ndim(scale):
        raise Unsupported("the scale is neither a number nor 'normal'")
    return scale


@implements(stats.iqr)
def _iqr(
    x: Any,
    axis: Any = None,
    rng: Any = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    interpolation: Any = "linear",
    keepdims: Any = False,
) -> Any:
    s, (low, high) = Sample(x, axis, nan_policy), sorted(concrete(rng))
    percentile = np.percentile if s.present is None else np.nanpercentile
    bottom, top = percentile(s.given, [low, high], s.axes, method=interpolation, keepdims=True)
    width = (top - bottom) / _scale(scale, 2 * _QUARTILE)
    return s.finish(width.astype(s.x.dtype), keepdims)


@implements(stats.median_abs_deviation)
def _median_abs_deviation(
    x: Any,
    axis: Any = 0,
    center: Any = None,
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    *,
    keepdims: Any = False,
) -> Any:
    s = Sample(x, axis, nan_policy)
    median = np.median if s.present is None else np.nanmedian
    if center is None or center is np.median:
        middle = median(s.given, s.axes, keepdims=True)
    elif s.present is None and len(s.axes) == 1:
        middle = np.expand_dims(tracer().call(center, [s.x], {"axis": s.axes[0]}), s.axes)
    else:
        raise Unsupported("another centre has a rule along one axis only, with no omissions")
    spread = median(np.abs(s.given - middle), s.axes, keepdims=True)
    return s.finish(spread / _scale(scale, _QUARTILE), keepdims)


@implements(stats.trim_mean)
def _trim_mean(
    a: Any,
    proportiontocut: Any,
    axis: Any = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: Any = False,
) -> Any:
    s = Sample(a, axis, nan_policy)
    if s.present is not None:
        require(s.present, "the sample holds no NaN")
    rows = np.moveaxis(s.x, s.axes, range(len(s.axes)))
    rows = np.sort(rows.reshape(-1, *rows.shape[len(s.axes) :]), 0)
    cut = int(concrete(proportiontocut) * len(rows))
    if not 0 <= 2 * cut < len(rows):
        raise ValueError("nothing is left")
    mean = np.where(np.isnan(rows[-1]), np.nan, np.mean(rows[cut : len(rows) - cut], 0))
    return s.finish(np.expand_dims(mean, s.axes), keepdims)
