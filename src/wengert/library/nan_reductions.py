"""Reductions that skip NaNs. A skipped entry is selected away, so its derivative is exactly 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.library.operands import as_array, deliver, dynamic_atom
from wengert.library.reductions import ABSENT, count_of
from wengert.library.registry import RULES, implements
from wengert.library.statistics import root_of_squares, var
from wengert.library.tracer import tracer
from wengert.library.values import Array
from wengert.primitives.reductions import all_of


def _filled(a: Any, neutral: float) -> Any:
    a = as_array(a)
    return np.where(np.isnan(a), neutral, a) if a.dtype.kind in "fc" else a


def _filling(function: Any, neutral: float) -> Callable[..., Any]:
    return lambda a, *args, **options: function(_filled(a, neutral), *args, **options)


def _reducing(ufunc: np.ufunc) -> Callable[..., Any]:
    def rule(a: Any, axis: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
        return RULES[np.ufunc.reduce](ufunc, a, axis, None, out, *args, **options)

    return rule


def _locating(function: Any, worst: float) -> Callable[..., Any]:
    def rule(a: Any, axis: Any = None, out: Any = None, **options: Any) -> Any:
        has_number = np.any(~np.isnan(as_array(a)), axis)
        if not tracer().holds(all_of(dynamic_atom(has_number)), "a slice is not all NaN"):
            raise ValueError("All-NaN slice encountered")
        return function(_filled(a, worst), axis, out, **options)

    return rule


RULES[np.nansum], RULES[np.nancumsum] = _filling(np.sum, 0), _filling(np.cumsum, 0)
RULES[np.nanprod], RULES[np.nancumprod] = _filling(np.prod, 1), _filling(np.cumprod, 1)
RULES[np.nanmax], RULES[np.nanmin] = _reducing(np.fmax), _reducing(np.fmin)
RULES[np.nanargmax] = _locating(np.argmax, -np.inf)
RULES[np.nanargmin] = _locating(np.argmin, np.inf)


def _counted(a: Array, dtype: Any, where: Any) -> Any:
    if a.dtype.kind in "fc" and dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("if a is inexact, then dtype must be inexact")
    return ~np.isnan(a) if where is True or where is ABSENT else ~np.isnan(a) & as_array(where)


@implements(np.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    a = as_array(a)
    return np.mean(a, axis, dtype, out, keepdims, where=_counted(a, dtype, where))


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    **options: Any,
) -> Any:
    a = as_array(a)
    counted = _counted(a, dtype, where)
    y = var(_filled(a, 0), axis, dtype, None, ddof, keepdims, where=counted, **options)
    if a.dtype.kind in "fc":  # With no degree of freedom left it is NaN, where `var` gives inf.
        correction = options.get("correction", ABSENT)
        is_defined = count_of(a, axis, keepdims, counted) > (
            ddof if correction is ABSENT else correction
        )
        y = np.where(is_defined, as_array(y), np.nan)[()]
    return deliver(y, out)


@implements(np.nanstd)
def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
) -> Any:
    return deliver(root_of_squares(nanvar(a, axis, dtype, None, *args, **options)), out)
