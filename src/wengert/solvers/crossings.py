"""Where a spline takes a value. SciPy finds the places, and they move as roots of the spline."""

from collections.abc import Callable
from typing import Any

import scipy.interpolate
from scipy.interpolate import PPoly, UnivariateSpline

from wengert.ir import Atom
from wengert.library.held import on_held
from wengert.library.interpolate.fitpack import splev
from wengert.library.interpolate.objects import field, option
from wengert.library.interpolate.piecewise import evaluate
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.solvers.implicit import root


def _zeros_of(function: Callable[[Any], Any], places: Any) -> Any:
    def residual(x: Atom) -> Atom:
        return atom(function(new_array(x)))

    if not places.size:
        return places
    masked = tracer().mode.masked  # type: ignore[attr-defined]
    return new_array(root(places.atom, residual, el.TRUE, masked, separable=True))


def _solved(c: Any, x: Any, *options: Any) -> Any:
    return PPoly.construct_fast(c, x).solve(*options)


@implements(PPoly.solve)
def _solve(self: Any, y: Any = 0.0, discontinuity: Any = True, extrapolate: Any = None) -> Any:
    if (c := field(self, "c")).ndim != 2 or c.dtype.kind == "c":
        raise Unsupported("it has several values at each point, or complex ones")
    extrapolate = option(self, "extrapolate") if extrapolate is None else extrapolate
    places = on_held(_solved, c, field(self, "x"), y, discontinuity, extrapolate)
    return _zeros_of(lambda x: evaluate(self, x, extrapolate=True) - y, places)


@implements(PPoly.roots)
def _roots(self: Any, discontinuity: Any = True, extrapolate: Any = None) -> Any:
    return _solve(self, 0.0, discontinuity, extrapolate)


@implements(scipy.interpolate.sproot)
def _sproot(tck: Any, mest: Any = 10) -> Any:
    if not isinstance(tck, tuple | list) or isinstance(tck[1], tuple | list):
        raise Unsupported("it is not given the knots and coefficients of one curve")
    return _zeros_of(lambda x: splev(x, tck), on_held(scipy.interpolate.sproot, tck, mest))


def _of_univariate(tck: Any) -> Any:
    return UnivariateSpline._from_tck(tck).roots()  # type: ignore[attr-defined]


@implements(UnivariateSpline.roots)
def _univariate_roots(self: Any) -> Any:
    tck = field(self, "_eval_args")
    return _zeros_of(lambda x: splev(x, tck), on_held(_of_univariate, tck))
