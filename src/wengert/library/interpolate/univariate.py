"""`UnivariateSpline` and its subclasses."""

from functools import partial
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import UnivariateSpline

from wengert.library.interpolate.fitpack import (
    as_spline,
    splder,
    splint,
    through,
    values_of,
    without_bounds,
)
from wengert.library.interpolate.objects import (
    blank,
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
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete

_BEYOND = ["extrapolate", "zeros", "raise", "const"]


def _univariate(
    cls: Any, x: Any, y: Any, w: Any, bbox: Any, k: Any, ext: Any, check_finite: Any
) -> Any:
    without_bounds(bbox)
    x, y = reals(x), reals(y)
    t, c, k = through(x, y, k, w, 0).padded()
    if check_finite:
        require(np.isfinite(x).all() & np.isfinite(y).all(), "the data are finite")
    model = cls(ramp(x), blank(y), k=k, ext=concrete(ext))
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
    bbox: Any = (None, None),
    k: Any = 3,
    s: Any = None,
    ext: Any = 0,
    check_finite: Any = False,
) -> Any:
    if s is None or s != 0:
        raise Unsupported("it smooths the data; s=0 interpolates them")
    return _univariate(partial(UnivariateSpline, s=0), x, y, w, bbox, k, ext, check_finite)


@constructs(interpolate.InterpolatedUnivariateSpline)
def _interpolating(
    x: Any,
    y: Any,
    w: Any = None,
    bbox: Any = (),
    k: Any = 3,
    ext: Any = 0,
    check_finite: Any = False,
) -> Any:
    return _univariate(
        interpolate.InterpolatedUnivariateSpline, x, y, w, bbox, k, ext, check_finite
    )


@implements(UnivariateSpline.__call__)
def _evaluate(self: Any, x: Any, nu: Any = 0, ext: Any = None) -> Array:
    ext = (
        option(self, "ext") if ext is None else _BEYOND.index(ext) if isinstance(ext, str) else ext
    )
    return values_of(as_spline(field(self, "_eval_args")), x, nu, ext)


@implements(UnivariateSpline.integral)
def _integral(self: Any, a: Any, b: Any) -> Any:
    return splint(a, b, field(self, "_eval_args"))


@implements(UnivariateSpline.derivatives)
def _derivatives(self: Any, x: Any) -> Any:
    spline, at = as_spline(field(self, "_eval_args")), reals(x).reshape(())
    return np.stack([values_of(spline, at, order, 2) for order in range(spline.k + 1)])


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
