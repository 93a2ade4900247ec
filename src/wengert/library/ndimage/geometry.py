"""Resampling an image at other coordinates, with uniform B-splines of order 0 to 5."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import ndimage, special

from wengert.library.ndimage.filters import correlate1d, doubles, per_axis
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import call, implements
from wengert.library.rehearsal import rehearsal, rehearsed
from wengert.library.sliding import along
from wengert.library.tables import Taps, moved, weighted_sum
from wengert.library.values import Array, concrete

_MARGIN = 12  # SciPy pads by this much before it prefilters, where it has no exact boundary.
_REACH = {2: 21, 3: 28, 4: 37, 5: 44}  # Taps after which the prefilter is below rounding.
_SYMMETRIES = {"reflect": "reflect", "grid-mirror": "reflect", "nearest": "reflect"}
_SYMMETRIES |= {"grid-wrap": "grid-wrap"}


def _weights(u: Any, order: int) -> list[Any]:
    """The B-splines that are not 0 at `u` in [0, 1], for knots at the integers."""
    weights = [1 + 0 * u]
    for d in range(1, order + 1):
        pairs = enumerate(zip([0, *weights], [*weights, 0]))
        weights = [((u + (d - j)) * left + (j + 1 - u) * right) / d for j, (left, right) in pairs]
    return weights


@rehearsed(ndimage.spline_filter1d, "input")
def spline_filter1d(input: Any, order: Any = 3, axis: Any = -1, mode: Any = "mirror") -> Any:
    """The inverse of sampling a spline. Its response dies out so fast that it is a short filter."""
    if order < 2:
        return doubles(input).copy()
    if (n := as_array(input).shape[axis]) <= _REACH[order]:
        # SciPy's ends are not exact on so short an axis, so its own matrix is used.
        matrix = ndimage.spline_filter1d(np.eye(n), order, mode=mode)
        return moved(moved(doubles(input), axis, -1) @ matrix, -1, axis)
    samples = np.fft.fft(_weights(0.0 if order % 2 else 0.5, order), 256)
    response = np.fft.ifft(1 / abs(samples)).real[abs(np.arange(-_REACH[order], _REACH[order] + 1))]
    return correlate1d(input, response, axis, _SYMMETRIES.get(mode, "mirror"))


@rehearsed(ndimage.spline_filter, "input")
def spline_filter(input: Any, order: Any = 3, mode: Any = "mirror") -> Any:
    for axis in range(as_array(input).ndim):
        input = spline_filter1d(input, order, axis, mode)
    return input


def _folded(x: Any, n: int, mode: str) -> Any:
    """Coordinates or indices, brought into an axis of `n` samples by the mode's symmetry."""
    if n == 1 or mode == "nearest":
        return np.clip(x, 0, n - 1)
    if mode == "grid-wrap":
        return x % n
    period, gap = (2 * n, 1) if _SYMMETRIES.get(mode) == "reflect" else (2 * n - 2, 0)
    rest = x % period
    return np.where(
        np.where(x < 0, rest >= n - 0.5 + gap / 2, rest >= n), period - gap - rest, rest
    )


class _Image(NamedTuple):
    """The coefficients of a spline, which begin `margin` samples before the image does."""

    table: Any
    margin: int
    order: int
    mode: str
    cval: Any

    def taps(self, x: Any, axis: int) -> Taps:
        n, order, mode, x = self.table.shape[axis], self.order, self.mode, x + self.margin
        if mode == "wrap" and n > 1:  # The first and the last sample are at the same place.
            x = np.where(x < 0, n - 1 - -x % (n - 1), np.where(x > n - 1, x % (n - 1), x))
        if order == 0 and mode in ("mirror", "reflect", "grid-mirror"):  # Ties go by the image.
            x = _folded(x, n, mode)
        x = x if order % 2 else x + 0.5
        start = np.floor(x)
        if order == 1 and mode in ("constant", "wrap"):  # The last sample takes the slope inside.
            start = np.minimum(start, n - 2)
        first = as_array(np.clip(start, -(2.0**52), 2.0**52), int) - order // 2
        symmetry = "nearest" if mode == "grid-constant" else mode
        weights = _weights(x - start, order)
        return [
            (np.clip(_folded(first + j, n, symmetry), 0, n - 1), w) for j, w in enumerate(weights)
        ]

    def filled(self, values: Any, coordinates: Sequence[Any]) -> Any:
        if self.mode != "constant":
            return values
        outside = (~((x >= 0) & (x <= n - 1)) for x, n in zip(coordinates, self.table.shape))
        return np.where(reduce(or_, outside), self.cval, values)

    def at(self, coordinates: Sequence[Any]) -> Any:
        taps = [self.taps(x, axis) for axis, x in enumerate(coordinates)]
        return self.filled(weighted_sum(self.table, taps), coordinates)

    def on_grid(self, vectors: Sequence[Any]) -> Any:
        """Axes that move independently are resampled one after the other."""
        values = self.table
        for axis, x in enumerate(vectors):
            rows = weighted_sum(moved(values, axis, 0), [self.taps(x, axis)])
            values = moved(rows, 0, axis)
        return self.filled(values, [along(x, k, len(vectors)) for k, x in enumerate(vectors)])


def _image(
    input: Any, order: Any = 3, mode: Any = "constant", cval: Any = 0.0, prefilter: Any = True
) -> _Image:
    table, margin = doubles(input), 0
    if prefilter and order > 1:
        if mode == "nearest":
            table, margin = np.pad(table, _MARGIN, "edge"), _MARGIN
        elif mode == "grid-constant":
            table, margin = np.pad(table, _MARGIN, constant_values=cval), _MARGIN
        table = spline_filter(table, order, mode)
    if mode == "grid-constant":  # One more sample stands for all that lies beyond.
        table, margin = np.pad(table, 1, constant_values=cval), margin + 1
    return _Image(table, margin, order, mode, cval)


def _counts(shape: Sequence[int]) -> list[Array]:
    return [as_array(np.arange(float(n))) for n in shape]


@rehearsed(ndimage.map_coordinates, "input", "coordinates", "cval", in_place=False)
def map_coordinates(input: Any, coordinates: Any, **options: Any) -> Any:
    return _image(input, **options).at(list(doubles(coordinates)))


@rehearsed(ndimage.shift, "input", "shift", "cval", in_place=False)
def shift(input: Any, shift: Any, **options: Any) -> Any:
    shape = as_array(input).shape
    vectors = [k - step for k, step in zip(_counts(shape), per_axis(shift, len(shape)))]
    return _image(input, **options).on_grid(vectors)


@rehearsed(ndimage.zoom, "input", "cval", in_place=False)
def zoom(input: Any, zoom: Any, grid_mode: Any = False, **options: Any) -> Any:
    shape, vectors = as_array(input).shape, []
    for n, factor in zip(shape, per_axis(zoom, len(shape))):
        (k,) = _counts([m := int(round(n * factor))])
        vectors.append((k + 0.5) * (n / m) - 0.5 if grid_mode else k * ((n - 1) / max(m - 1, 1)))
    return _image(input, **options).on_grid(vectors)


def _transformed(image: _Image, matrix: Any, offsets: Sequence[Any], shape: Sequence[int]) -> Any:
    grid = [along(k, axis, len(shape)) for axis, k in enumerate(_counts(shape))]
    return image.at(
        [sum((k * m for k, m in zip(grid, row)), start) for row, start in zip(matrix, offsets)]
    )


def _affine(
    input: Any, matrix: Any, offset: Any = 0.0, output_shape: Any = None, **options: Any
) -> Any:
    image, matrix, ndim = _image(input, **options), doubles(matrix), as_array(input).ndim
    shape, offsets = (
        as_array(input).shape if output_shape is None else output_shape,
        per_axis(offset, ndim),
    )
    if matrix.ndim == 1:
        return image.on_grid([(k + b / m) * m for k, m, b in zip(_counts(shape), matrix, offsets)])
    if matrix.shape[1] == ndim + 1:
        matrix, offsets = matrix[:, :ndim], list(matrix[:, ndim])
    return _transformed(image, matrix, offsets, shape)


_rehearsed_affine = rehearsal(
    _affine, ndimage.affine_transform, "input", "matrix", "offset", "cval", in_place=False
)


@implements(ndimage.affine_transform)
def affine_transform(input: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    """The last row of a homogeneous matrix is checked here: ones would not pass in a rehearsal."""
    matrix, ndim = as_array(matrix), as_array(input).ndim
    if matrix.shape == (ndim + 1, ndim + 1):
        require(matrix[ndim] == np.eye(ndim + 1)[ndim], "a matrix is homogeneous")
        matrix = matrix[:ndim]
    return _rehearsed_affine(input, matrix, *args, **kwargs)


@implements(ndimage.rotate)
def rotate(
    input: Any, angle: Any, axes: Any = (1, 0), reshape: Any = True, *args: Any, **kwargs: Any
) -> Any:
    """With `reshape`, the shape is a step function of the angle, and is guarded."""
    shape = list(as_array(input).shape)
    plane = sorted(normalize_axis_tuple(concrete(axes), len(shape)))
    cosine, sine = (
        call(f, [as_array(angle, np.float64)[()]], {}) for f in (special.cosdg, special.sindg)
    )
    turn, before = as_array([[cosine, sine], [-sine, cosine]]), np.array(shape)[plane]
    after = concrete(as_array(abs(turn) @ before + 0.5, int)) if reshape else before
    matrix, offset = as_array(np.eye(len(shape))), as_array(np.zeros(len(shape)))
    matrix[np.ix_(plane, plane)] = turn
    offset[plane] = (before - 1) / 2 - turn @ ((after - 1) / 2)
    shape[plane[0]], shape[plane[1]] = map(int, after)
    return affine_transform(input, matrix, offset, tuple(shape), *args, **kwargs)
