"""Quadrature on samples, and on Gauss's fixed nodes."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import integrate
from scipy.special import roots_legendre

from wengert.library.operands import as_array, is_python_number, promotion_key
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete


def _miniature(x: Any, length: int = 0) -> Any:
    """An increasing vector of this length, or else a number, that promotes as `x` does."""
    if x is None or is_python_number(x):
        return x if x is None else promotion_key(x)(1)
    return (np.arange(length) if length else np.ones(())).astype(as_array(x).dtype)[()]


def _typed(value: Any, function: Any, length: int, y: Any, x: Any, **numbers: Any) -> Any:
    """In SciPy's dtype, which depends on its release and on the rule that this length takes."""
    length = min(length, 4 - length % 2)
    numbers = {name: _miniature(number) for name, number in numbers.items()}
    samples = _miniature(y, length)
    model = function(
        samples[None] if as_array(y).ndim > 1 else samples, x=_miniature(x, length), **numbers
    )
    found = as_array(value, model.dtype)
    return found if found.ndim else found[()]


def _samples(y: Any, x: Any, axis: Any) -> tuple[Any, Any]:
    """The values with the axis of integration last, and the widths of the intervals or None."""
    y = as_array(y)
    if y.dtype == bool:
        raise Unsupported("the samples are booleans")
    y = np.moveaxis(y, axis, -1)
    if x is None:
        return y, None
    x = as_array(x)
    if x.ndim not in (1, y.ndim):
        raise ValueError("x must be a vector, or have as many axes as y")
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("x and y must have one length")
    return y, np.diff(x)


@implements(integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = as_array(y)
    axis = normalize_axis_index(axis, y.ndim) - y.ndim
    return _typed(np.trapezoid(y, x, dx, axis), integrate.trapezoid, 2, y, x, dx=dx)


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    values, widths = _samples(y, x, axis)
    if not values.shape[-1] or concrete(initial) not in (None, 0):
        raise ValueError("there must be a sample, and the integral must start from 0")
    sums = np.moveaxis(values[..., 1:] + values[..., :-1], -1, axis)
    if widths is not None:
        dx = np.moveaxis(widths[(None,) * (values.ndim - widths.ndim)], -1, axis)
    totals = np.cumsum(sums * dx / 2.0, axis)
    if initial is None:
        return totals
    margins = [(int(k == axis % totals.ndim), 0) for k in range(totals.ndim)]
    return np.pad(totals, margins)


def _ratio(a: Any, b: Any) -> Any:
    """A quotient that is 0 for an interval of no width."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


def _first_interval(y0: Any, y1: Any, y2: Any, h0: Any, h1: Any) -> Any:
    """The integral from the first to the second of three points, of the parabola through them."""
    return (
        _ratio(h0 * (2 * h0 + 3 * h1), 6 * (h0 + h1)) * y0
        + _ratio(h0 * (h0 + 3 * h1), 6 * h1) * y1
        - _ratio(h0 * h0 * h0, 6 * h1 * (h0 + h1)) * y2
    )


@implements(integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: Any = -1) -> Any:
    values, h = _samples(y, x, axis)
    n = values.shape[-1]
    if n < 3:
        return _typed(np.trapezoid(as_array(y), x, dx, axis), integrate.simpson, n, y, x, dx=dx)
    end = n - 1 if n % 2 else n - 2  # Pairs of intervals reach this far.
    y0, y1, y2 = values[..., 0:end:2], values[..., 1:end:2], values[..., 2 : end + 1 : 2]
    if h is None:
        total = np.sum(y0 + 4.0 * y1 + y2, -1) * (dx / 3.0)
    else:
        h = as_array(h, np.float64)
        h0, h1 = h[..., 0:end:2], h[..., 1:end:2]
        both = h0 + h1
        weighted = (
            y0 * (2 - _ratio(h1, h0))
            + y1 * (both * _ratio(both, h0 * h1))
            + y2 * (2 - _ratio(h0, h1))
        )
        total = np.sum(both / 6 * weighted, -1)
    if n % 2 == 0:
        last = (dx, dx) if h is None else (h[..., -1], h[..., -2])
        total = total + _first_interval(values[..., -1], values[..., -2], values[..., -3], *last)
    return _typed(total, integrate.simpson, n, y, x, dx=dx)


def _one_per_line(x: Any, values: Array, axis: Any) -> Any:
    """A number, or an array shaped like the samples but for a single entry along the axis."""
    shape = (*values.shape[:-1], 1)
    x = as_array(x)
    if x.ndim and np.moveaxis(x, axis, -1).shape != shape:
        raise ValueError("there must be one number for each line of samples")
    return np.moveaxis(x, axis, -1) if x.ndim else np.broadcast_to(x, shape)


@implements(integrate.cumulative_simpson)
def cumulative_simpson(
    y: Any, *, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    values, h = _samples(y, x, axis)
    n = values.shape[-1]
    if n < 3:
        totals = np.moveaxis(cumulative_trapezoid(y, x, dx, axis), axis, -1)
    else:
        if h is None:
            h = np.broadcast_to(_one_per_line(dx, values, axis), (*values.shape[:-1], n - 1))
        else:
            require(~(h <= 0), "the sample points increase")
        y0, y1, y2 = values[..., :-2], values[..., 1:-1], values[..., 2:]
        ahead = _first_interval(y0, y1, y2, h[..., :-1], h[..., 1:])
        behind = _first_interval(y2, y1, y0, h[..., 1:], h[..., :-1])
        # Intervals share a parabola in pairs. One that is left over takes the last parabola.
        pairs = np.stack([ahead[..., ::2], behind[..., ::2]], -1).reshape(*values.shape[:-1], -1)
        parts = pairs if n % 2 else np.concatenate([pairs, behind[..., -1:]], -1)
        totals = np.cumsum(parts, -1)
    if initial is not None:
        start = _one_per_line(initial, values, axis)
        totals = np.concatenate([start, totals + start], -1)
    totals = np.moveaxis(totals, -1, axis)
    return _typed(totals, integrate.cumulative_simpson, n, y, x, dx=dx, initial=initial)


@implements(integrate.romb)
def romb(y: Any, dx: Any = 1.0, axis: Any = -1, show: Any = False) -> Any:
    values, _ = _samples(y, None, axis)
    intervals = values.shape[-1] - 1
    if show or intervals < 1 or intervals & (intervals - 1):
        raise Unsupported("it shows its table, or the intervals are not a power of two")
    # Richardson's extrapolation is linear, so it is applied to the trapezoid rules' weights.
    levels = intervals.bit_length()
    shares = np.eye(levels)
    for k in range(1, levels):
        shares = shares[1:] + np.diff(shares, axis=0) / (4**k - 1)
    weights = np.zeros(intervals + 1)
    for level, share in enumerate(shares[0]):
        weights[:: intervals >> level] += share * (intervals >> level)
    weights[[0, -1]] /= 2
    return values @ weights * as_array(dx, np.float64)


@implements(integrate.fixed_quad)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: Any = 5) -> Any:
    nodes, weights = map(as_array, roots_legendre(operator.index(n)))
    require(~(np.isinf(a) | np.isinf(b)), "the limits are finite")
    values = tracer().call(func, [(b - a) * (nodes + 1) / 2.0 + a, *args])
    return (b - a) / 2.0 * np.sum(weights * values, axis=-1), None
