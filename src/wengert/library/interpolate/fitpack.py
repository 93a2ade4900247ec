"""FITPACK's splines, as tuples `(t, c, k)`.

Any of them can be evaluated. Fitting is followed only where it interpolates: the knots of a
smoothing spline come from a search.
"""

import operator
from typing import Any

import numpy as np
from scipy import interpolate

from wengert.library.interpolate import basis, bsplines
from wengert.library.interpolate.basis import Spline
from wengert.library.interpolate.objects import (
    reals,
)
from wengert.library.operands import as_array, atom
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import clamped
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete, new_scalar


def as_spline(tck: Any) -> Spline:
    t, c, k = tck
    if as_array(c).ndim != 1:
        raise ValueError("the coefficients must be a vector")
    return Spline(reals(t), reals(c), operator.index(k)).checked()


def values_of(spline: Spline, x: Any, order: Any, beyond: Any) -> Array:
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
    return values_of(as_spline(tck), x, der, ext)


@implements(interpolate.splint)
def splint(a: Any, b: Any, tck: Any, full_output: Any = 0) -> Any:
    if full_output or not isinstance(tck, list | tuple):
        raise Unsupported("only the integral of a tuple (t, c, k) is covered")
    total = as_spline(tck).integral(reals(a).reshape(()), reals(b).reshape(()), False)
    return new_scalar(atom(total), python=True)


@implements(interpolate.splder)
def splder(tck: Any, n: Any = 1) -> Any:
    if not isinstance(tck, list | tuple):
        return bsplines.derivative(tck, n)
    return tuple(as_spline(tck).derivative(operator.index(n)))


@implements(interpolate.splantider)
def splantider(tck: Any, n: Any = 1) -> Any:
    return splder(tck, -n) if isinstance(tck, list | tuple) else bsplines.antiderivative(tck, n)


def without_bounds(bounds: Any) -> None:
    if any(bound is not None for bound in bounds):
        raise Unsupported("it is given bounds other than those of the data")


def through(x: Any, y: Any, k: Any, w: Any, s: Any, is_periodic: Any = False) -> Spline:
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
    x: Any,
    y: Any,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: Any = 3,
    task: Any = 0,
    s: Any = None,
    *,
    per: Any = 0,
) -> Any:
    without_bounds([xb, xe])
    if as_array(y).ndim != 1 or task:
        raise Unsupported("the values are not a vector, or an earlier fit is continued")
    return tuple(through(x, y, k, w, 0 if s is None and w is None else s, per).padded())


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
    t, c, k = through(u, points, k, w, s, per)
    return [t, list(c.T.copy()), k], reals(u)
