"""FITPACK's splines, as tuples and as classes.

Any of them can be evaluated. Fitting is followed only where it interpolates: the knots of a
smoothing spline come from a search.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import BivariateSpline, UnivariateSpline

from wengert.library.interpolate import basis, bsplines
from wengert.library.interpolate.basis import Spline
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
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import clamped, weighted_sum
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete, new_scalar

_BEYOND = ["extrapolate", "zeros", "raise", "const"]


def _spline(tck: Any) -> Spline:
    t, c, k = tck
    if as_array(c).ndim != 1:
        raise ValueError("the coefficients must be a vector")
    return Spline(reals(t), reals(c), operator.index(k)).checked()


def _values(spline: Spline, x: Any, order: Any, beyond: Any) -> Array:
    at, order, beyond = reals(x), operator.index(order), concrete(beyond)
    if not 0 <= order <= spline.k or beyond not in range(4):
        raise ValueError("there is no such derivative, or no such way to extrapolate")
    if beyond == 2:
        require(~spline.is_outside(at), "the points lie within the knots")
    if beyond == 3 and order == 0:  # FITPACK's derivatives extrapolate instead.
        at = clamped(at, *spline.limits)
    values = spline.values(at, order)
    return as_array(np.where(spline.is_outside(at), 0, values) if beyond == 1 else values)


@implements(interpolate.splev)
def splev(x: Any, tck: Any, der: Any = 0, ext: Any = 0) -> Any:
    if not isinstance(tck, list | tuple):
        if bsplines.spline_of(tck).c.ndim > 1 or ext != 0:
            raise ValueError("a BSpline must have numbers for values, and extrapolate")
        return bsplines.evaluate(tck, x, der, True)
    t, c, k = tck
    if as_array(c).ndim > 1:
        return [splev(x, (t, row, k), der, ext) for row in as_array(c)]
    return _values(_spline(tck), x, der, ext)


@implements(interpolate.splint)
def splint(a: Any, b: Any, tck: Any, full_output: Any = 0) -> Any:
    if full_output or not isinstance(tck, list | tuple):
        raise Unsupported("only the integral of a tuple (t, c, k) is covered")
    total = _spline(tck).integral(reals(a).reshape(()), reals(b).reshape(()), False)
    return new_scalar(atom(total), python=True)


@implements(interpolate.splder)
def splder(tck: Any, n: Any = 1) -> Any:
    if not isinstance(tck, list | tuple):
        return bsplines.derivative(tck, n)
    return tuple(_spline(tck).derivative(operator.index(n)))


@implements(interpolate.splantider)
def splantider(tck: Any, n: Any = 1) -> Any:
    return splder(tck, -n) if isinstance(tck, list | tuple) else bsplines.antiderivative(tck, n)


def _through(x: Any, y: Any, k: Any, w: Any, s: Any, is_periodic: Any = False) -> Spline:
    """The spline through the points. Weights must be valid, but then make no difference."""
    if s is None or s != 0:
        raise Unsupported("it smooths the data; s=0 interpolates them")
    x, y, k = reals(x), reals(y), operator.index(k)
    if x.shape != y.shape[:1] or not 1 <= k <= min(5, len(x) - 1):
        raise ValueError("the points do not suit the degree")
    require(x[1:] > x[:-1], "the points increase")
    if w is not None:
        require(reals(w).reshape(x.shape) > 0, "the weights are positive")
    return basis.periodic(x, y, k) if is_periodic else basis.interpolating(x, y, k)


@implements(interpolate.splrep)
def splrep(
    x: Any, y: Any, w: Any = None, *, k: Any = 3, s: Any = None, per: Any = 0, quiet: Any = 1
) -> Any:
    if as_array(y).ndim != 1 or not quiet:
        raise Unsupported("the values are not a vector, or a report is wanted")
    return tuple(_through(x, y, k, w, 0 if s is None and w is None else s, per).padded())


@implements(interpolate.splprep)
def splprep(
    x: Any, w: Any = None, u: Any = None, *, k: Any = 3, s: Any = None, per: Any = 0
) -> Any:
    points = reals(x).T
    if points.ndim != 2 or points.shape[1] > 10:
        raise ValueError("a curve has between one and ten coordinates")
    if per:
        require(points[0] == points[-1], "the curve is closed")
    if u is None:
        lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
        u = np.concatenate([[0.0], lengths / lengths[-1]])
    t, c, k = _through(u, points, k, w, s, per)
    return [t, list(c.T.copy()), k], reals(u)


def _univariate(cls: Any, x: Any, y: Any, w: Any, k: Any, s: Any, **options: Any) -> Any:
    x, y = reals(x), reals(y)
    t, c, k = _through(x, y, k, w, s).padded()
    if options["check_finite"]:
        require(np.isfinite(x).all() & np.isfinite(y).all(), "the data are finite")
    model = cls(ramp(x), blank(y), k=k, **{name: concrete(v) for name, v in options.items()})
    # FITPACK's arguments, in its own order.
    record = dict(enumerate(model._data))
    weights = np.ones_like(x) if w is None else reals(w)
    record |= {0: x, 1: y, 2: weights, 3: x[0], 4: x[-1], 8: t, 9: c}
    kept = tuple(as_array(v) if isinstance(v, np.ndarray) else v for v in record.values())
    return like(model, _data=kept, _eval_args=(t, c, k))


@constructs(UnivariateSpline)
def _smoothing(
    x: Any,
    y: Any,
    w: Any = None,
    *,
    k: Any = 3,
    s: Any = None,
    ext: Any = 0,
    check_finite: Any = False,
) -> Any:
    return _univariate(
        partial(UnivariateSpline, s=0), x, y, w, k, s, ext=ext, check_finite=check_finite
    )


@constructs(interpolate.InterpolatedUnivariateSpline)
def _interpolating(
    x: Any, y: Any, w: Any = None, *, k: Any = 3, ext: Any = 0, check_finite: Any = False
) -> Any:
    cls = interpolate.InterpolatedUnivariateSpline
    return _univariate(cls, x, y, w, k, 0, ext=ext, check_finite=check_finite)


@implements(UnivariateSpline.__call__)
def _evaluate(self: Any, x: Any, nu: Any = 0, ext: Any = None) -> Array:
    ext = (
        option(self, "ext") if ext is None else _BEYOND.index(ext) if isinstance(ext, str) else ext
    )
    return _values(_spline(field(self, "_eval_args")), x, nu, ext)


@implements(UnivariateSpline.integral)
def _integral(self: Any, a: Any, b: Any) -> Any:
    return splint(a, b, field(self, "_eval_args"))


@implements(UnivariateSpline.derivatives)
def _derivatives(self: Any, x: Any) -> Any:
    spline, at = _spline(field(self, "_eval_args")), reals(x).reshape(())
    return np.stack([_values(spline, at, order, 2) for order in range(spline.k + 1)])


def _derived(self: Any, order: int, ext: int) -> Any:
    t, c, k = splder(field(self, "_eval_args"), order)
    record = (*[None] * 5, k, None, len(t), t, c, *[None] * 4)
    return tracer().new_object(UnivariateSpline, _eval_args=(t, c, k), _data=record, ext=ext)


@implements(UnivariateSpline.derivative)
def _derivative(self: Any, n: Any = 1) -> Any:
    ext = option(self, "ext")
    return _derived(self, n, 1 if ext == 3 else ext)  # What is constant has no slope.


@implements(UnivariateSpline.antiderivative)
def _antiderivative(self: Any, n: Any = 1) -> Any:
    return _derived(self, -n, option(self, "ext"))


@constructs(interpolate.RectBivariateSpline)
def surface(x: Any, y: Any, z: Any, *, kx: Any = 3, ky: Any = 3, s: Any = 0) -> Any:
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
