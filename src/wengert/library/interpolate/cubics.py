"""Cubic interpolants. Each is Hermite's, with its own choice of the slopes at the knots."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import interpolate
from scipy.linalg import solve_banded

from wengert.library.interpolate.objects import constructs, doubles, reals
from wengert.library.interpolate.piecewise import piecewise
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import call
from wengert.library.tables import moved, spread
from wengert.library.values import concrete

_NAMED_ENDS = {"clamped": 1, "natural": 2}  # The derivative that is 0 there.


def _checked(x: Any, y: Any, axis: Any) -> tuple[Any, Any, int]:
    x, y = reals(x).copy(), doubles(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x.shape != (y.shape[axis],) or len(x) < 2:
        raise ValueError("there must be two knots or more, and a value for each")
    require(np.isfinite(x).all() & np.isfinite(y).all(), "the data are finite")
    require(x[1:] > x[:-1], "the knots increase")
    return x, moved(y, axis, 0), axis


def _chords(x: Any, y: Any) -> tuple[Any, Any]:
    """The width and the mean slope of each interval."""
    h = spread(np.diff(x), y.ndim - 1)
    return h, np.diff(y, axis=0) / h


def hermite_coefficients(x: Any, y: Any, slopes: Any) -> Any:
    h, d = _chords(x, y)
    excess = (slopes[:-1] + slopes[1:] - 2 * d) / h
    return np.stack([excess / h, (d - slopes[:-1]) / h - excess, slopes[:-1], y[:-1]])


def _hermite(cls: type, x: Any, y: Any, slopes: Any, axis: int, extrapolate: Any) -> Any:
    return piecewise(cls, hermite_coefficients(x, y, slopes), x, extrapolate, axis)


@constructs(interpolate.CubicHermiteSpline)
def _given_slopes(x: Any, y: Any, dydx: Any, axis: Any = 0, extrapolate: Any = None) -> Any:
    if as_array(dydx).shape != as_array(y).shape:
        raise ValueError("there must be a slope for each value")
    x, y, axis = _checked(x, y, axis)
    slopes = moved(doubles(dydx), axis, 0)
    require(np.isfinite(slopes), "the slopes are finite")
    return _hermite(interpolate.CubicHermiteSpline, x, y, slopes, axis, extrapolate)


def monotone_slopes(x: Any, y: Any) -> Any:
    """Fritsch and Butland's weighted harmonic means of the chords, and 0 where the data turn."""
    h, d = _chords(x, reals(y))
    if len(d) == 1:
        return np.concatenate([d, d])
    turns = np.sign(d[:-1]) * np.sign(d[1:]) <= 0
    before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    share = (before + after) * d[1:] / np.where(turns, 1, before * d[1:] + after * d[:-1])
    first = _monotone_end(h[:1], h[1:2], d[:1], d[1:2])
    last = _monotone_end(h[-1:], h[-2:-1], d[-1:], d[-2:-1])
    return np.concatenate([first, np.where(turns, 0, share * d[:-1]), last])


def _monotone_end(h0: Any, h1: Any, d0: Any, d1: Any) -> Any:
    slope = d0 + h0 * (d0 - d1) / (h0 + h1)
    overshoots = (np.sign(d0) != np.sign(d1)) & (abs(slope) > 3 * abs(d0))
    return np.where(np.sign(slope) != np.sign(d0), 0, np.where(overshoots, 3 * d0, slope))


@constructs(interpolate.PchipInterpolator)
def _pchip(x: Any, y: Any, axis: Any = 0, extrapolate: Any = None) -> Any:
    x, y, axis = _checked(x, y, axis)
    return _hermite(interpolate.PchipInterpolator, x, y, monotone_slopes(x, y), axis, extrapolate)


@constructs(interpolate.Akima1DInterpolator)
def _akima(x: Any, y: Any, axis: Any = 0, *, method: Any = "akima", extrapolate: Any = None) -> Any:
    x, y, axis = _checked(x, reals(y), axis)
    _, d = _chords(x, y)
    d = np.concatenate([d, d, d, d, d]) if len(d) == 1 else _continued(_continued(d))
    weights = abs(d[1:] - d[:-1])
    if {"akima": False, "makima": True}[method]:
        weights = weights + abs(d[1:] + d[:-1]) / 2
    total = weights[:-2] + weights[2:]
    is_bent = total > 1e-9 * np.max(total)
    blend = d[1:-2] + weights[:-2] / np.where(is_bent, total, 1) * (d[2:-1] - d[1:-2])
    slopes = np.where(is_bent, blend, (d[:-3] + d[3:]) / 2)
    return _hermite(interpolate.Akima1DInterpolator, x, y, slopes, axis, extrapolate or False)


def _continued(d: Any) -> Any:
    return np.concatenate([2 * d[:1] - d[1:2], d, 2 * d[-1:] - d[-2:-1]])


@constructs(interpolate.CubicSpline)
def _smooth(
    x: Any, y: Any, axis: Any = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    x, y, axis = _checked(x, y, axis)
    h, d = np.diff(x), _chords(x, y)[1]
    if bc_type == "periodic":
        require(abs(y[0] - y[-1]) <= 1e-15 * (1 + abs(y[-1])), "the ends have the same value")
        slopes, extrapolate = (
            _periodic_slopes(h, d),
            "periodic" if extrapolate is None else extrapolate,
        )
    else:
        start, end = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        if len(x) == 3 and all(isinstance(e, str) and e == "not-a-knot" for e in (start, end)):
            rows = (1, 1, 2 * d[0]), (1, 1, 2 * d[1])  # The two conditions are one: a parabola.
        else:
            rows = _end_row(start, h, d, 1), _end_row(end, h[::-1], d[::-1], -1)
        slopes = _solved(h, _sources(h, d), *rows)
    return _hermite(interpolate.CubicSpline, x, y, slopes, axis, extrapolate)


def _end_row(condition: Any, h: Any, d: Any, direction: int) -> tuple[Any, Any, Any]:
    """`(p, q, r)` with p s₀ + q s₁ = r, where slopes and intervals are counted from this end."""
    if isinstance(condition, str) and condition == "not-a-knot":
        if len(h) == 1:
            return 1, 0, d[0]
        both = h[0] + h[1]
        return h[1], both, ((h[0] + 2 * both) * h[1] * d[0] + h[0] * h[0] * d[1]) / both
    if isinstance(condition, str):
        condition = _NAMED_ENDS[condition], np.zeros(d.shape[1:])
    order, value = condition
    if (value := doubles(value)).shape != d.shape[1:]:
        raise ValueError("a derivative at an end has the wrong shape")
    return {1: (1, 0, value), 2: (2, 1, 3 * d[0] - direction * h[0] * value / 2)}[concrete(order)]


def _sources(h: Any, d: Any) -> Any:
    h = spread(h, d.ndim - 1)
    return 3 * (h[1:] * d[:-1] + h[:-1] * d[1:])


def _solved(h: Any, sources: Any, first: tuple[Any, ...], last: tuple[Any, ...]) -> Any:
    """The slopes with a continuous curvature: hᵢ sᵢ₋₁ + 2 (hᵢ₋₁ + hᵢ) sᵢ + hᵢ₋₁ sᵢ₊₁ = sourceᵢ."""
    bands = [
        np.concatenate([[0, first[1]], h[:-1]]),
        np.concatenate([[first[0]], 2 * (h[:-1] + h[1:]), [last[0]]]),
        np.concatenate([h[1:], [last[1], 0]]),
    ]
    right = np.concatenate([as_array(first[2])[None], sources, as_array(last[2])[None]])
    system = (1, 1), np.stack(bands), right.reshape(len(right), -1)
    return call(solve_banded, system, {"check_finite": False}).reshape(right.shape)


def _periodic_slopes(h: Any, d: Any) -> Any:
    """The slopes are affine in the one that the two ends share, which the last equation gives."""
    zero = np.zeros(d.shape[1:])
    level = _solved(h, _sources(h, d), (1, 0, zero), (1, 0, zero))
    response = _solved(h, np.zeros(len(h) - 1), (1, 0, 1.0), (1, 0, 1.0))
    source = 3 * (h[0] * d[-1] + h[-1] * d[0]) - h[0] * level[-2] - h[-1] * level[1]
    shared = source / (h[0] * (2 + response[-2]) + h[-1] * (2 + response[1]))
    return level + shared * spread(response, d.ndim - 1)
