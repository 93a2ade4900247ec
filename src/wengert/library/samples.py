"""Calculus on sampled functions: differences, gradients, integrals, interpolation, unwrapping."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.library.operands import as_array, common_dtype, dynamic_atom, fixed, inexact_dtype
from wengert.library.reductions import ABSENT
from wengert.library.registry import implements
from wengert.library.sorting import insertion_points
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el


def _part(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return a[(slice(None),) * axis + (slice(start, stop),)]


def _along(vector: Any, axis: int, ndim: int) -> Any:
    return vector[(slice(None),) + (None,) * (ndim - axis - 1)]


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ABSENT, append: Any = ABSENT) -> Any:
    if (n := operator.index(n)) < 0:
        raise ValueError("order must be non-negative")
    if n == 0:
        return a
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not ABSENT or append is not ABSENT:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        pieces = [as_array(x) for x in (prepend, a, append) if x is not ABSENT]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in pieces], axis)
    subtract = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = subtract(_part(a, axis, 1, None), _part(a, axis, None, -1))
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = as_array(ary).reshape(-1)
    steps = a[1:] - a[:-1]
    pieces = [as_array(x).reshape(-1) for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(pieces, dtype=a.dtype) if len(pieces) > 1 else steps


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = as_array(y)
    along = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_array(x)
        dx = _along(diff(x), along, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum((_part(y, along, 1, None) + _part(y, along, None, -1)) * dx / 2.0, axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    if as_array(f).dtype == bool:
        raise TypeError("booleans cannot be subtracted")
    f = as_array(f, inexact_dtype(as_array(f).dtype))
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = [as_array(x, inexact_dtype(as_array(x).dtype)) for x in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if edge_order not in (1, 2) or any(f.shape[k] <= edge_order for k in axes):
        raise ValueError("too few samples for this edge_order")
    slopes = [_slope(f, x, k, edge_order) for x, k in zip(spacings, axes, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Array, x: Array, axis: int, edge_order: int) -> Array:
    """The slope at each sample of the parabola through it and its neighbours."""
    if x.ndim and x.shape != (f.shape[axis],):
        raise ValueError("the coordinates do not match the axis")
    steps = _along(diff(x), axis, f.ndim) if x.ndim else x
    chords = diff(f, axis=axis) / steps
    before, after = _part(chords, axis, None, -1), _part(chords, axis, 1, None)
    first, last = _part(chords, axis, None, 1), _part(chords, axis, -1, None)
    if x.ndim:
        share = steps[:-1] / (steps[:-1] + steps[1:])
        inside, ends = before + share * (after - before), (share[:1], 1 - share[-1:])
    else:
        inside = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2 * x)
        ends = (0.5, 0.5)
    if edge_order == 2:
        first = first - ends[0] * (_part(after, axis, None, 1) - first)
        last = last + ends[1] * (last - _part(before, axis, -1, None))
    return as_array(np.concatenate([first, inside, last], axis), f.dtype)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """At a knot the slope is that of the next interval, and at the last knot that of the last."""
    if common_dtype(x, xp).kind == "c":
        raise TypeError("the abscissae are complex")
    x, xp = as_array(x, np.float64), as_array(xp, np.float64)
    fp = as_array(fp, np.result_type(as_array(fp).dtype, np.float64))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("xp and fp must be vectors of one length")
    if period is not None:
        if not tracer().holds(dynamic_atom(period != 0), "a period is not zero"):
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, xp = as_array(x % period), xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    y = _on_chords(x, xp, fp) if xp.size > 1 else fp[0]
    y = np.where(x < xp[0], fp[0] if left is None else as_array(left, fp.dtype), y)
    y = np.where(x > xp[-1], fp[-1] if right is None else as_array(right, fp.dtype), y)
    return y if y.ndim else y[()]


def _on_chords(x: Any, xp: Any, fp: Any) -> Any:
    passed = insertion_points(fixed(xp.atom), x.atom, right=True)
    # The knot at or before x, and the interval from there. They differ beyond the last knot.
    knot, j = (new_array(el.maximum(el.minimum(passed, xp.size - k) - 1, 0)) for k in (0, 1))
    width, low, high = xp[j + 1] - xp[j], fp[j], fp[j + 1]
    slope = (high - low) / np.where(width == 0, 1, width)
    start = xp[knot]
    y = slope * (x - start) + fp[knot]
    # An infinite ordinate gives NaN that way, even at the knots and on a level stretch.
    otherwise = np.where((x == start) | (low == high), fp[knot], slope * (x - xp[j + 1]) + high)
    return np.where(np.isnan(y) & ~np.isnan(x), otherwise, y)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    dtype = common_dtype(as_array(p), period)
    if dtype.kind != "f":
        raise Unsupported("only floats are unwrapped")
    p = as_array(p)
    axis = normalize_axis_index(axis, p.ndim)
    steps, half = diff(p, axis=axis), period / 2
    shortest = (steps + half) % period - half
    shortest = np.where((shortest == -half) & (steps > 0), shortest + period, shortest)
    is_small = abs(steps) < (half if discont is None else discont)
    corrections = np.cumsum(np.where(is_small, 0, shortest - steps), axis)
    return np.concatenate([_part(p, axis, None, 1), _part(p, axis, 1, None) + corrections], axis)
