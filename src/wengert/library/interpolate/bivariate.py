"""FITPACK's surfaces. Any can be evaluated, and `RectBivariateSpline` can be fitted with s=0."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BivariateSpline

from wengert.library.interpolate import basis
from wengert.library.interpolate.basis import Spline
from wengert.library.interpolate.fitpack import splint, without_bounds
from wengert.library.interpolate.objects import (
    blank,
    class_of,
    constructs,
    field,
    like,
    option,
    ramp,
    reals,
)
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import clamped, weighted_sum
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete


@constructs(interpolate.RectBivariateSpline)
def surface(x: Any, y: Any, z: Any, bbox: Any = (), kx: Any = 3, ky: Any = 3, s: Any = 0) -> Any:
    without_bounds(bbox)
    points, z, degrees = [reals(x).ravel(), reals(y).ravel()], reals(z), concrete((kx, ky))
    if s != 0:
        raise Unsupported("it smooths the data; s=0 interpolates them")
    model = interpolate.RectBivariateSpline(
        ramp(points[0]), ramp(points[1]), blank(z), kx=degrees[0], ky=degrees[1]
    )
    for axis in points:
        require(axis[1:] > axis[:-1], "the points increase")
    knots, c = basis.on_grid(points, z, degrees)
    return like(model, tck=(*knots, c.flatten()))


@implements(BivariateSpline.__call__)
def on_surface(self: Any, x: Any, y: Any, dx: Any = 0, dy: Any = 0, grid: Any = True) -> Array:
    """Beyond its knots a surface keeps the value that it has at their edge."""
    class_of(self)
    (*knots, c), degrees = field(self, "tck"), option(self, "degrees")
    if grid:
        x, y = (np.atleast_1d(reals(v)) for v in (x, y))
        if min(x.size, y.size) == 0 or any(v.size != max(v.shape) for v in (x, y)):
            raise ValueError("the axes of a grid must be vectors")
        x, y = x.reshape(-1), y.reshape(-1)
        require(np.all(x[1:] >= x[:-1]) & np.all(y[1:] >= y[:-1]), "the grid is in order")
        points = [x[:, None], y[None]]
    else:
        points = list(np.broadcast_arrays(reals(x), reals(y)))
    taps, counts = [], []
    for t, k, at, order in zip(map(reals, knots), degrees, points, concrete((dx, dy))):
        if order >= k:
            raise ValueError("the order of a derivative must be less than the degree")
        taps.append(basis.basis(t, k, clamped(at, t[k], t[-k - 1]), order))
        counts.append(len(t) - k - 1)
    return as_array(weighted_sum(reals(c)[: counts[0] * counts[1]].reshape(counts), taps))


@implements(BivariateSpline.ev)
def _at_points(self: Any, xi: Any, yi: Any, dx: Any = 0, dy: Any = 0) -> Array:
    return on_surface(self, xi, yi, dx, dy, grid=False)


@implements(BivariateSpline.integral)
def _volume(self: Any, xa: Any, xb: Any, ya: Any, yb: Any) -> Any:
    (tx, ty, c), (kx, ky) = map(reals, field(self, "tck")), option(self, "degrees")
    rows = c.reshape(len(tx) - kx - 1, len(ty) - ky - 1)
    return splint(ya, yb, (ty, Spline(tx, rows, kx).integral(reals(xa), reals(xb), False), ky))
