"""Summaries of a sample of angles."""

import math
from typing import Any

import numpy as np
from scipy import stats

from wengert.library.registry import implements
from wengert.library.stats.arguments import constant
from wengert.library.stats.sample import Sample

_TURN = 2 * math.pi


def _resultant(s: Sample, period: Any) -> tuple[Any, Any]:
    angles = s.x * (_TURN / period)
    return s.mean(np.sin(angles)), s.mean(np.cos(angles))


@implements(stats.circmean)
def _circmean(
    samples: Any,
    high: Any = _TURN,
    low: Any = 0,
    axis: Any = None,
    nan_policy: str = "propagate",
    *,
    keepdims: Any = False,
) -> Any:
    s, period = Sample(samples, axis, nan_policy), high - low
    direction = np.arctan2(*_resultant(s, period))
    return s.finish((direction * (period / _TURN) - low) % period + low, keepdims)


def _concentration(s: Sample, period: Any) -> Any:
    length = np.hypot(*_resultant(s, period))
    return length - constant(np.maximum(length - 1, 0))  # Rounding may take it past 1.


@implements(stats.circvar)
def _circvar(
    samples: Any,
    high: Any = _TURN,
    low: Any = 0,
    axis: Any = None,
    nan_policy: str = "propagate",
    *,
    keepdims: Any = False,
) -> Any:
    s = Sample(samples, axis, nan_policy)
    return s.finish(1 - _concentration(s, high - low), keepdims)


@implements(stats.circstd)
def _circstd(
    samples: Any,
    high: Any = _TURN,
    low: Any = 0,
    axis: Any = None,
    nan_policy: str = "propagate",
    *,
    normalize: Any = False,
    keepdims: Any = False,
) -> Any:
    s = Sample(samples, axis, nan_policy)
    radians = np.sqrt(np.abs(2 * np.log(_concentration(s, high - low))))
    return s.finish(radians if normalize else radians * ((high - low) / _TURN), keepdims)
