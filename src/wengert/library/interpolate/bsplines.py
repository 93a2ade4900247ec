"""`BSpline`, and the functions that fit one."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import interpolate
from scipy.interpolate import BSpline

from wengert.library.creation import ascontiguousarray
from wengert.library.interpolate import basis
from wengert.library.interpolate.basis import Conditions, Spline
from wengert.library.interpolate.objects import (
    class_of,
    constructs,
    doubles,
    extrapolation,
    field,
    like,
    option,
    placed,
    reals,
)
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import moved, spread
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete

_NAMED_ENDS = {"clamped": 1, "natural": 2}  # The derivative that is 0 there.


def spline_of(thing: Any) -> Spline:
    class_of(thing, BSpline)
    return Spline(
        reals(field(thing, "t")), doubles(field(thing, "c")), option(thing, "k")
    ).checked()


def bspline(spline: Spline, extrapolate: Any = True, axis: Any = 0, cls: Any = BSpline) -> Any:
    t, c, k = spline
    model = cls.construct_fast(np.arange(2.0), np.zeros(1), *concrete((k, extrapolate, axis)))
    return like(model, t=as_array(t), c=as_array(c))


@implements(BSpline.construct_fast.__func__)  # type: ignore[attr-defined]
def _construct_fast(
    cls: Any, t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0
) -> Any:
    return bspline(Spline(t, c, k), extrapolate, axis, cls)


@constructs(BSpline)
def _construct(t: Any, c: Any, k: Any, extrapolate: Any = True, axis: Any = 0) -> Any:
    t, c = reals(t), doubles(c)
    axis = normalize_axis_index(axis, c.ndim)
    spline = Spline(t, ascontiguousarray(moved(c, axis, 0)), operator.index(k)).checked()
    low, high = spline.limits
    require(np.all(t[1:] >= t[:-1]) & np.isfinite(t).all() & (low < high), "the knots are in order")
    return bspline(spline, extrapolate, axis)


@implements(BSpline.basis_element.__func__)  # type: ignore[attr-defined]
def _basis_element(cls: Any, t: Any, extrapolate: Any = True) -> Any:
    t = reals(t)
    k = len(t) - 2
    t = np.concatenate([*[t[:1] - 1] * k, t, *[t[-1:] + 1] * k])
    return bspline(Spline(t, np.eye(len(t))[k], k), extrapolate, cls=cls)


@implements(BSpline.__call__)
def evaluate(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    spline, at, extrapolate = spline_of(self), reals(x), extrapolation(self, extrapolate)
    if extrapolate == "periodic":
        at, extrapolate = spline.folded(at), False
    values = spline.values(at, operator.index(nu))
    if not extrapolate:
        values = np.where(spread(spline.is_outside(at), spline.c.ndim - 1), np.nan, values)
    return placed(values, at.ndim, option(self, "axis"))


@implements(BSpline.derivative)
def derivative(self: Any, nu: Any = 1) -> Any:
    spline = spline_of(self).derivative(operator.index(nu))
    return bspline(spline, option(self, "extrapolate"), option(self, "axis"), class_of(self))


@implements(BSpline.antiderivative)
def antiderivative(self: Any, nu: Any = 1) -> Any:
    spline, extrapolate = (
        spline_of(self).derivative(-operator.index(nu)),
        extrapolation(self, None),
    )
    extrapolate = extrapolate != "periodic" and extrapolate
    return bspline(spline, extrapolate, option(self, "axis"), class_of(self))


@implements(BSpline.integrate)
def integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    a, b = reals(a).reshape(()), reals(b).reshape(())
    return as_array(spline_of(self).integral(a, b, extrapolation(self, extrapolate)))


def _data(x: Any, y: Any, axis: Any, check_finite: Any) -> tuple[Any, Any, int]:
    x, y = reals(x), doubles(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x.shape != (y.shape[axis],):
        raise ValueError("there must be a value for each point")
    if check_finite:
        require(np.isfinite(x).all() & np.isfinite(y).all(), "the data are finite")
    return x, moved(y, axis, 0), axis


def _knots(t: Any, x: Any, k: int) -> Any:
    if (t := reals(t)).ndim != 1 or k < 1:
        raise Unsupported("the knots are not a vector, or the degree is 0")
    require(np.all(t[1:] >= t[:-1]) & (t[k] <= x[0]) & (x[-1] <= t[-k]), "the knots span the data")
    return t


def _conditions(given: Any, y: Any, k: int) -> Conditions:
    if isinstance(given, str):
        given = [(_NAMED_ENDS[given], np.zeros(y.shape[1:]))]
    found = [(operator.index(order), doubles(v)) for order, v in (() if given is None else given)]
    if any(not 0 <= order <= k or k == 0 for order, _ in found):
        raise ValueError("a derivative at an end has a bad order")
    return found


@implements(interpolate.make_interp_spline)
def make_interp_spline(
    x: Any,
    y: Any,
    k: Any = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: Any = 0,
    check_finite: Any = True,
) -> Any:
    (x, y, axis), k = _data(x, y, axis, check_finite), operator.index(k)
    require(~(x[1:] <= x[:-1]), "the points increase")
    if bc_type == "periodic":
        require(np.isclose(y[0], y[-1], atol=1e-15), "the ends have the same value")
        if k > 1 and t is None:
            return bspline(basis.periodic(x, y, k), "periodic", axis)
        if t is not None:
            raise Unsupported("a periodic spline chooses its own knots")
    if bc_type in (None, "not-a-knot", "periodic"):
        bc_type = None, None
    start, end = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    t = None if t is None else _knots(t, x, k)
    if k < 0 or (k == 1 and t is None and (start, end) != (None, None)):
        raise ValueError("there are too many conditions for this degree")
    spline = basis.interpolating(x, y, k, t, _conditions(start, y, k), _conditions(end, y, k))
    return bspline(spline, axis=axis)


@implements(interpolate.make_lsq_spline)
def make_lsq_spline(
    x: Any,
    y: Any,
    t: Any,
    k: Any = 3,
    w: Any = None,
    axis: Any = 0,
    check_finite: Any = True,
    *,
    method: Any = "qr",
) -> Any:
    (x, y, axis), k = _data(x, y, axis, check_finite), operator.index(k)
    w = np.ones_like(x) if w is None else reals(w)
    if w.shape != x.shape or method not in ("qr", "norm-eq"):
        raise ValueError("the weights or the method are wrong")
    require(x[1:] >= x[:-1] if method == "qr" else x[1:] > x[:-1], "the points are in order")
    return bspline(basis.least_squares(x, y, w, _knots(t, x, k), k), axis=axis)
