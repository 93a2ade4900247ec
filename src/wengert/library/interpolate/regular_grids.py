"""Interpolation on rectilinear grids: `RegularGridInterpolator`, `interpn` and `NdBSpline`."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import NdBSpline, RegularGridInterpolator, interpn

from wengert.library.interpolate import basis, bivariate
from wengert.library.interpolate.cubics import hermite_coefficients, monotone_slopes
from wengert.library.interpolate.objects import (
    blank,
    constructs,
    doubles,
    field,
    like,
    option,
    ramp,
    reals,
)
from wengert.library.interpolate.piecewise import Pieces, horner
from wengert.library.operands import as_array, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import Taps, entries, interval_of, moved, spread, weighted_sum
from wengert.library.values import Array, concrete

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}


@constructs(NdBSpline)
def _tensor_product(t: Any, c: Any, k: Any, *, extrapolate: Any = None) -> Any:
    knots, c = [reals(axis) for axis in t], doubles(c)
    ramps = type(t)(map(ramp, knots))
    model = NdBSpline(ramps, blank(c), concrete(k), extrapolate=concrete(extrapolate))
    for axis in knots:
        require(np.all(axis[1:] >= axis[:-1]) & np.isfinite(axis).all(), "the knots are in order")
    longest = max(map(len, knots))  # Some releases keep the knots as the rows of one array.
    padded = np.stack([np.pad(v, (0, longest - len(v)), constant_values=np.nan) for v in knots])
    return like(model, t=tuple(knots), _t=padded, c=c)


def _spline_values(spline: Any, points: Sequence[Any], nu: Any) -> tuple[Any, Any]:
    """The values, and which points are outside the knots."""
    c, degrees = doubles(field(spline, "c")), [int(k) for k in option(spline, "k")]
    orders = [0] * len(degrees) if nu is None else list(map(operator.index, concrete(nu)))
    taps, outside = [], np.False_
    for t, n, k, at, order in zip(
        field(spline, "t"), c.shape[: len(degrees)], degrees, points, orders, strict=True
    ):
        t = reals(t)[: n + k + 1]
        taps.append(basis.basis(t, k, at, order))
        outside = outside | (at < t[k]) | (at > t[n])
    return weighted_sum(c, taps), spread(outside, c.ndim - len(degrees))


@implements(NdBSpline.__call__)
def _evaluate_spline(self: Any, xi: Any, *, nu: Any = None, extrapolate: Any = None) -> Array:
    values, outside = _spline_values(self, list(moved(reals(xi), -1, 0)), nu)
    extrapolates = option(self, "extrapolate") if extrapolate is None else extrapolate
    return as_array(values if extrapolates else np.where(outside, np.nan, values))


def _fitted(grid: Sequence[Any], values: Any, degree: int) -> Any:
    """SciPy solves for this spline iteratively, and so agrees only to its solver's tolerance."""
    knots, c = basis.on_grid(grid, doubles(values), [degree] * len(grid))
    return _tensor_product(tuple(knots), c, degree)


@constructs(RegularGridInterpolator)
def _construct(
    points: Any,
    values: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = np.nan,
    *,
    solver: Any = None,
    solver_args: Any = None,
) -> Any:
    grid, values = (
        [reals(p) for p in points],
        as_array(values, inexact_dtype(as_array(values).dtype)),
    )
    if method not in _DEGREES and (solver is not None or solver_args):
        raise ValueError("this method takes no solver")
    options = method, concrete(bounds_error), blank(fill_value)
    model = RegularGridInterpolator(tuple(map(ramp, grid)), blank(values), *options)
    descending = tuple(axis for axis, p in enumerate(grid) if p[0] > p[-1])
    for axis in descending:
        grid[axis], values = grid[axis][::-1], np.flip(values, axis)
    for p in grid:
        require(p[1:] > p[:-1], "the grid is in order")
    return like(
        model,
        grid=tuple(grid),
        values=values,
        fill_value=fill_value,
        _descending_dimensions=descending,
        _spline=_fitted(grid, values, _DEGREES[method]) if method in _DEGREES else None,
    )


def _coordinates(xi: Any, count: int) -> list[Any]:
    if isinstance(xi, tuple) and len(xi) > 1:
        points = list(np.broadcast_arrays(*map(reals, xi)))
    else:
        table = reals(xi[0] if isinstance(xi, tuple) else xi)
        table = table.reshape(-1, count) if table.ndim == 1 else table
        points = [table[..., axis] for axis in range(table.shape[-1])]
    if len(points) != count:
        raise ValueError("the points do not have a coordinate for each axis")
    return points


def _neighbours(axis: Any, at: Any) -> Taps:
    if len(axis) == 1:
        return [(np.zeros_like(at, int), np.ones_like(at))]
    i = interval_of(axis, at, 0, len(axis) - 2)
    share = (at - entries(axis, i)) / (entries(axis, i + 1) - entries(axis, i))
    return [(i, 1 - share), (i + 1, share)]


def _nearest(axis: Any, at: Any) -> Taps:
    place, share = _neighbours(axis, at)[-1]
    return [(np.where(share <= 0.5, place - 1, place), 1)]


def _monotone(grid: Sequence[Any], values: Any, points: Sequence[Any]) -> Any:
    """One axis at a time, from the last. After the first step each point has data of its own."""
    flat, count = [at.reshape(-1) for at in points], len(grid)
    each = np.arange(len(flat[0]))
    for axis in reversed(range(count)):
        x, at, is_first = grid[axis], flat[axis], axis == count - 1
        y = moved(values, axis + (not is_first), 0)
        pieces = Pieces(hermite_coefficients(x, y, monotone_slopes(x, y)), x)
        if is_first:
            values = pieces.values(at)
        else:
            i = pieces.interval(at)
            values = horner(pieces.c[:, i, each], spread(at - x[i], y.ndim - 2))
    return values.reshape((*points[0].shape, *values.shape[1:]))


def _interpolated(self: Any, grid: Any, values: Any, points: Any, method: Any, nu: Any) -> Any:
    if method in _DEGREES:
        is_own = method == option(self, "method")
        spline = field(self, "_spline") if is_own else _fitted(grid, values, _DEGREES[method])
        return _spline_values(spline, points, nu)[0]
    if nu is not None:
        raise ValueError("only splines give derivatives")
    if method in ("linear", "nearest"):
        taps = _neighbours if method == "linear" else _nearest
        return weighted_sum(values, list(map(taps, grid, points)))
    if method == "pchip":
        if min(map(len, grid)) < 4:
            raise ValueError("there are too few points")
        require(np.isfinite(values), "the data are finite")
        return as_array(_monotone(grid, reals(values), points), values.dtype)
    spline = _fitted(grid, values, _DEGREES[method.removesuffix("_legacy")])
    return as_array(_spline_values(spline, points, None)[0], values.dtype)


@implements(RegularGridInterpolator.__call__)
def _evaluate(self: Any, xi: Any, method: Any = None, *, nu: Any = None) -> Array:
    grid, table = [reals(axis) for axis in field(self, "grid")], as_array(field(self, "values"))
    points, rest = _coordinates(xi, len(grid)), table.ndim - len(grid)
    values = _interpolated(self, grid, table, points, method or option(self, "method"), nu)
    outside, is_nan = np.False_, np.False_
    for axis, at in zip(grid, points):
        outside, is_nan = outside | (at < axis[0]) | (at > axis[-1]), is_nan | (at != at)
    if option(self, "bounds_error"):
        require(~(outside | is_nan), "the points lie within the grid")
        return as_array(values)
    if (fill := field(self, "fill_value")) is not None:
        values = np.where(spread(outside, rest), as_array(fill, values.dtype), values)
    return as_array(np.where(spread(is_nan, rest), np.nan, values))


@implements(interpn)
def _interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = np.nan,
) -> Array:
    if method != "splinef2d":
        return _evaluate(_construct(points, values, method, bounds_error, fill_value), xi)
    (x, y), (u, v) = map(reals, points), _coordinates(xi, 2)
    inside = (x[0] <= u) & (u <= x[-1]) & (y[0] <= v) & (v <= y[-1])
    found = bivariate.on_surface(bivariate.surface(x, y, values), u, v, grid=False)
    if bounds_error:
        require(inside, "the points lie within the grid")
        return found
    return as_array(np.where(inside, found, reals(fill_value)))
