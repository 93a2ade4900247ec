"""Correlation and the straight line. With nothing to differentiate, they are left to SciPy."""

from typing import Any

import numpy as np
from scipy import special, stats

from wengert.library.operands import common_dtype, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.stats.arguments import constant, finished, is_any_active, real_array
from wengert.library.tracer import Unsupported

_CORRELATION: Any = type(stats.pearsonr([0, 1, 3], [0, 2, 1]))
_LINE: Any = type(stats.linregress([0, 1, 3], [0, 2, 1]))


def _pairs(x: Any, y: Any, axis: Any) -> tuple[Any, Any]:
    """Floats of one dtype, with the observations along the last axis."""
    x, y = real_array(x), real_array(y)
    if not is_any_active([x, y]):
        raise Unsupported("there is nothing to differentiate")
    dtype, ndim = inexact_dtype(common_dtype(x, y)), max(x.ndim, y.ndim)
    x, y = (
        np.ravel(a) if axis is None else np.moveaxis(a[(None,) * (ndim - a.ndim)], axis, -1)
        for a in (x.astype(dtype), y.astype(dtype))
    )
    if x.shape[-1] != y.shape[-1] or x.shape[-1] < 3:
        raise Unsupported("it has a rule for three or more pairs only")
    return x, y


def _centred(x: Any) -> Any:
    return x - np.mean(x, -1, keepdims=True)


def _correlation(x: Any, y: Any) -> Any:
    def direction(a: Any) -> Any:
        is_constant = np.all(a == a[..., :1], -1, keepdims=True)
        size = np.max(np.abs(constant(_centred(a))), -1, keepdims=True)
        scaled = _centred(a) / np.where(is_constant, np.nan, size)
        return scaled / np.sqrt(np.sum(scaled * scaled, -1, keepdims=True))

    r = np.sum(direction(x) * direction(y), -1)
    return r + constant(np.clip(r, -1, 1) - r)  # `clip` itself would flatten r at its maximum.


def _p_value(r: Any, n: int, alternative: str) -> Any:
    """If the samples are independent and normal, (1 + r) / 2 has a beta distribution."""
    sides = {"less": (1, r), "greater": (1, -r), "two-sided": (2, -np.abs(r))}
    tails, signed = sides[alternative]
    return tails * special.betainc(n / 2 - 1, n / 2 - 1, (1 + signed) / 2).astype(r.dtype)


@implements(stats.pearsonr)
def _pearsonr(x: Any, y: Any, *, alternative: str = "two-sided", axis: Any = 0) -> Any:
    x, y = _pairs(x, y, axis)
    r, n = finished(_correlation(x, y)), x.shape[-1]
    p = finished(_p_value(r, n, alternative))
    return _CORRELATION(statistic=r, pvalue=p, n=n, alternative=alternative, x=x, y=y, axis=-1)


@implements(stats.linregress)
def _linregress(x: Any, y: Any, alternative: str = "two-sided", *, axis: Any = 0) -> Any:
    x, y = _pairs(x, y, axis)
    require(np.any(x != x[..., :1], -1), "x is not constant")
    n, spread = x.shape[-1], np.sum(np.square(_centred(x)), -1)
    slope, r = np.sum(_centred(x) * _centred(y), -1) / spread, _correlation(x, y)
    error = np.sqrt((1 - r * r) * np.sum(np.square(_centred(y)), -1) / spread / (n - 2))
    fields = {
        "slope": slope,
        "intercept": np.mean(y, -1) - slope * np.mean(x, -1),
        "rvalue": r,
        "pvalue": _p_value(r, n, alternative),
        "stderr": error,
        "intercept_stderr": error * np.sqrt(np.mean(x * x, -1)),
    }
    return _LINE(**{name: finished(value) for name, value in fields.items()})
