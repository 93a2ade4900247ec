"""Linear filters."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import ndimage

from wengert.ir import Atom
from wengert.library.operands import as_array, as_sequence, broadcast_to, common_dtype, is_sequence
from wengert.library.rehearsal import rehearsed
from wengert.library.sliding import along, extended, slide
from wengert.library.statistics import root_of_squares
from wengert.library.tracer import Unsupported
from wengert.library.values import Array
from wengert.primitives import elementwise as el

PADDINGS = {
    "constant": "constant",
    "grid-constant": "constant",
    "grid-mirror": "symmetric",
    "grid-wrap": "wrap",
    "mirror": "reflect",
    "nearest": "edge",
    "reflect": "symmetric",
    "wrap": "wrap",
}


def doubles(x: Any) -> Any:
    return as_array(x, common_dtype(as_array(x), np.float64(0)))


def per_axis(x: Any, count: int) -> list[Any]:
    return list(x) if is_sequence(x) else [x] * count


def _axes(axes: Any, ndim: int) -> Sequence[int]:
    return normalize_axis_tuple(range(ndim) if axes is None else as_sequence(axes), ndim)


def _unless_skipped(weight: Atom, window: Atom) -> Atom:
    """A weight of 0 is skipped, so it hides a NaN or an infinity. It still has its derivative."""
    is_counted = broadcast_to(el.absolute(weight) > np.finfo(float).eps, window.shape)
    seen = el.select(is_counted | el.isfinite(window), window, 0)
    return broadcast_to(weight, window.shape) * seen


def _correlated(
    x: Any, kernel: Any, origins: Sequence[int], mode: str, cval: Any, *how: Any
) -> Any:
    margins = [(m // 2 + o, (m - 1) // 2 - o) for m, o in zip(kernel.shape, origins)]
    return slide(extended(doubles(x), margins, PADDINGS[mode], cval), doubles(kernel), *how)


def _mirrored(origin: int, width: int) -> int:
    return -origin - (width + 1) % 2


@rehearsed(ndimage.correlate1d, "input", "weights", "cval")
def correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    x = as_array(input)
    origins = [origin if k == axis % x.ndim else 0 for k in range(x.ndim)]
    return _correlated(x, along(weights, axis, x.ndim).conj(), origins, mode, cval)


@rehearsed(ndimage.convolve1d, "input", "weights", "cval")
def convolve1d(input: Any, weights: Any, origin: Any = 0, **options: Any) -> Any:
    kernel = as_array(weights)[::-1].conj()
    return correlate1d(input, kernel, origin=_mirrored(origin, len(kernel)), **options)


@rehearsed(ndimage.correlate, "input", "weights", "cval")
def correlate(
    input: Any,
    weights: Any,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Any:
    x, axes = as_array(input), _axes(axes, as_array(input).ndim)
    if list(axes) != sorted(axes):
        raise Unsupported("the axes are not in order")
    others = tuple(k for k in range(x.ndim) if k not in axes)
    kernel = np.expand_dims(as_array(weights).conj(), others)
    origins = dict(zip(axes, per_axis(origin, len(axes))))
    shifts = [origins.get(k, 0) for k in range(x.ndim)]
    return _correlated(x, kernel, shifts, mode, cval, _unless_skipped)


@rehearsed(ndimage.convolve, "input", "weights", "cval")
def convolve(input: Any, weights: Any, origin: Any = 0, **options: Any) -> Any:
    kernel = np.flip(as_array(weights)).conj()
    origins = list(map(_mirrored, per_axis(origin, kernel.ndim), kernel.shape))
    return correlate(input, kernel, origin=origins, **options)


def _separable(step: Callable[..., Any], x: Any, axes: Any, **options: Any) -> Any:
    """`step` along each axis in turn. An option is the same for all, or has a value for each."""
    x = as_array(x)
    axes = _axes(axes, x.ndim)
    columns = {name: per_axis(value, len(axes)) for name, value in options.items()}
    for k, axis in enumerate(axes):
        x = step(x, axis=axis, **{name: column[k] for name, column in columns.items()})
    return x.copy()


@rehearsed(ndimage.uniform_filter1d, "input", "cval")
def uniform_filter1d(input: Any, size: Any, **options: Any) -> Any:
    return correlate1d(input, np.ones(int(size)), **options) / int(size)


@rehearsed(ndimage.uniform_filter, "input", "cval")
def uniform_filter(input: Any, size: Any = 3, axes: Any = None, **options: Any) -> Any:
    def step(x: Any, size: Any, **options: Any) -> Any:
        return uniform_filter1d(x, size, **options) if size > 1 else x

    return _separable(step, input, axes, size=size, **options)


def _by_parts(x: Any, kernel: Any, axis: Any = -1, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    """Apply an odd kernel to differences, so that the result is exactly 0 where `x` is flat."""
    x, radius = doubles(x), len(kernel) // 2
    margins = [(radius, radius) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)]
    steps = np.diff(extended(x, margins, PADDINGS[mode], cval), axis=axis)
    half = -np.cumsum(kernel[:radius])
    return slide(steps, along(np.concatenate([half, half[::-1]]), axis, x.ndim))


@rehearsed(ndimage.gaussian_filter1d, "input", "sigma", "cval")
def gaussian_filter1d(
    input: Any, sigma: Any, order: Any = 0, truncate: Any = 4.0, radius: Any = None, **options: Any
) -> Any:
    """The radius is a step function of `sigma`. It is guarded, and has no derivative."""
    sigma = as_array(sigma, np.float64)[()]
    if radius is None:
        radius = operator.index(as_array(truncate * sigma + 0.5, int))
    if radius < 0 or sigma == 0:
        raise ValueError("the width must be positive")
    u = as_array(np.arange(-radius, radius + 1)) / sigma
    bell = np.exp(-0.5 * u * u)
    # Each derivative of the bell is a Hermite polynomial times the bell.
    previous, hermite = 0, 1
    for n in range(order):
        previous, hermite = hermite, u * hermite - n * previous
    kernel = hermite * bell / (np.sum(bell) * sigma**order)
    return (_by_parts if order % 2 and radius else correlate1d)(input, kernel, **options)


@rehearsed(ndimage.gaussian_filter, "input", "sigma", "cval")
def gaussian_filter(input: Any, sigma: Any, axes: Any = None, **options: Any) -> Any:
    def step(x: Any, sigma: Any, **options: Any) -> Any:
        return gaussian_filter1d(x, sigma, **options) if sigma > 1e-15 else x

    return _separable(step, input, axes, sigma=sigma, **options)


def _edges(
    x: Any, smoothing: list[int], axis: Any = -1, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    x = as_array(x)
    modes, axis = per_axis(mode, x.ndim), axis % x.ndim
    for k in sorted(range(x.ndim), key=lambda k: k != axis):
        x = correlate1d(x, [-1, 0, 1] if k == axis else smoothing, k, modes[k], cval)
    return x


@rehearsed(ndimage.sobel, "input", "cval")
def sobel(input: Any, **options: Any) -> Any:
    return _edges(input, [1, 2, 1], **options)


@rehearsed(ndimage.prewitt, "input", "cval")
def prewitt(input: Any, **options: Any) -> Any:
    return _edges(input, [1, 1, 1], **options)


def _axes_and_modes(x: Array, axes: Any, mode: Any) -> list[tuple[int, str]]:
    axes = _axes(axes, x.ndim)
    return list(zip(axes, per_axis(mode, len(axes))))


@rehearsed(ndimage.laplace, "input", "cval", in_place=False)
def laplace(input: Any, mode: Any = "reflect", cval: Any = 0.0, axes: Any = None) -> Any:
    pairs = _axes_and_modes(as_array(input), axes, mode)
    return reduce(operator.add, (correlate1d(input, [1, -2, 1], k, m, cval) for k, m in pairs))


def _gaussian_derivatives(
    x: Any, sigma: Any, order: int, mode: Any = "reflect", axes: Any = None, **options: Any
) -> list[Any]:
    """One for each of the axes. Every axis that has a `sigma` is smoothed."""
    x = as_array(x)
    return [
        gaussian_filter(x, sigma, order=order * np.eye(x.ndim, dtype=int)[k], mode=m, **options)
        for k, m in _axes_and_modes(x, axes, mode)
    ]


@rehearsed(ndimage.gaussian_laplace, "input", "sigma", "cval", in_place=False)
def gaussian_laplace(input: Any, sigma: Any, axes: Any = None, **options: Any) -> Any:
    ndim = as_array(input).ndim
    if len(axes := _axes(axes, ndim)) < ndim:
        given = dict(zip(axes, per_axis(sigma, len(axes))))
        sigma = [given.get(k, 0) for k in range(ndim)]
    return reduce(operator.add, _gaussian_derivatives(input, sigma, 2, axes=axes, **options))


@rehearsed(ndimage.gaussian_gradient_magnitude, "input", "sigma", "cval", in_place=False)
def gaussian_gradient_magnitude(input: Any, sigma: Any, **options: Any) -> Any:
    """Where the image is flat, the derivative is 0."""
    slopes = _gaussian_derivatives(input, sigma, 1, **options)
    return root_of_squares(reduce(operator.add, (slope * slope for slope in slopes)))
