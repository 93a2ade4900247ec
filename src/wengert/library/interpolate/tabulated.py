"""`interp1d`."""

from typing import Any

import numpy as np
from scipy.interpolate import interp1d

from wengert.library.interpolate import bsplines
from wengert.library.interpolate.objects import (
    blank,
    class_of,
    constructs,
    field,
    like,
    option,
    placed,
    ramp,
)
from wengert.library.operands import as_array, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import entries, interval_of, moved, spread
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete


@constructs(interp1d)
def _construct(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: Any = -1,
    copy: Any = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: Any = False,
) -> Any:
    x, y = as_array(x), as_array(y, inexact_dtype(as_array(y).dtype))
    kind, axis, copy, bounds_error = concrete((kind, axis, copy, bounds_error))
    model: Any = interp1d(ramp(x), blank(y), kind, axis, copy, bounds_error, blank(fill_value))
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], np.take(y, order, axis)
    elif copy:
        x, y = x.copy(), y.copy()
    rows = moved(y, axis, 0).reshape(len(x), -1)
    data = {"x": x, "y": y, "_y": rows, "x_bds": x[1:] / 2.0 + x[:-1] / 2.0}
    if kind in ("previous", "next"):
        data["_x_shift"] = np.nextafter(x, np.inf if kind == "next" else -np.inf)
        if isinstance(fill_value, str):
            ends = np.take(y, 0, axis), np.take(y, -1, axis)
            fill_value = (ends[0], np.nan) if kind == "next" else (np.nan, ends[1])
    if hasattr(model, "_spline"):
        require(~(np.isnan(x).any() | np.isnan(rows).any()), "the data hold no NaN")
        data["_spline"] = bsplines.make_interp_spline(x, rows, model._spline.k, check_finite=False)
    if not isinstance(fill_value, str):
        is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
        for side, fill in zip(("below", "above"), fill_value if is_pair else [fill_value] * 2):
            shape = moved(y, axis, 0).shape[1:] or (1,)
            data[f"_fill_value_{side}"] = np.broadcast_to(as_array(fill), shape).flatten()
        data["_fill_value_orig"] = fill_value if is_pair else as_array(fill_value)
    return like(model, **data)


def _rows_at(self: Any, x: Any, at: Any) -> Any:
    """The values, whose last axis stands for all the further axes of the data."""
    method = getattr(field(self, "_call"), "__name__", None)
    if method == "_call_linear_np":
        return spread(np.interp(at, x, as_array(field(self, "y"))), 1)
    if method == "_call_spline":
        return bsplines.evaluate(field(self, "_spline"), at)
    rows, last = as_array(field(self, "_y")), len(x) - 1
    if method == "_call_nearest":
        borders = as_array(field(self, "x_bds"))
        return entries(rows, np.searchsorted(borders, at, option(self, "_side")))
    if method == "_call_previousnext":
        if option(self, "_kind") == "previous":
            return entries(rows, interval_of(x, at, 0, last))
        return entries(rows, np.minimum(np.searchsorted(x, at), last))
    if method != "_call_linear" or last < 1:
        raise Unsupported("the data hold a NaN, or are too few")
    i = interval_of(x, at, 0, last - 1, "left")
    start, low = entries(x, i), entries(rows, i)
    slope = (entries(rows, i + 1) - low) / spread(entries(x, i + 1) - start, 1)
    return slope * spread(at - start, 1) + low


@implements(interp1d.__call__)
def _evaluate(self: Any, x: Any) -> Any:
    class_of(self, interp1d)
    knots, at = as_array(field(self, "x")), as_array(x, inexact_dtype(as_array(x).dtype))
    values = _rows_at(self, knots, at)
    if not option(self, "_extrapolate"):
        outside = {"below": at < knots[0], "above": at > knots[-1]}
        if option(self, "bounds_error"):
            require(~(outside["below"] | outside["above"]), "the points lie within the data")
        else:
            for side, mask in outside.items():
                fill = as_array(field(self, f"_fill_value_{side}"), values.dtype)
                values = np.where(spread(mask, 1), fill, values)
    rest = option(self, "_y_extra_shape")
    if len(rest) != 1:
        values = values.reshape(*at.shape, *rest) if rest else values[..., 0]
    return placed(values, at.ndim, option(self, "_y_axis"))
