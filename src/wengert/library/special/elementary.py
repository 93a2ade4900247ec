"""Sigmoids, entropies, losses, and elementary functions in forms that do not cancel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import Atom
from wengert.library.operands import as_array, broadcast_together, dynamic_atom, inexact_dtype
from wengert.library.registry import implements
from wengert.library.special.definitions import define, in_double, inverse, like, with_slopes
from wengert.library.special.error_functions import ndtr
from wengert.library.special.formulas import minus_one_to, series_near_zero, sin_pi
from wengert.library.ufuncs import Formula, elementwise
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Special

_complex_log1p = Special("log1p", lambda y, z: 1 / (1 + z))  # NumPy's is inaccurate near 0.
_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(20)]


def _times(logarithm: Callable[[Atom], Atom], pole: int) -> Formula:
    """x logarithm(y). Where x = 0 hides a logarithm that is not finite, that is discarded."""

    def formula(x: Atom, y: Atom) -> Atom:
        outside = (el.equal(y, pole) if y.is_complex else y <= pole) | el.isinf(y)
        return x * logarithm(el.select(el.equal(x, 0) & outside, pole + 1, y))

    return formula


def _log1p(x: Atom) -> Atom:
    return _complex_log1p(x) if x.is_complex else tr.log1p(x)


def _logit(p: Atom) -> Atom:
    central = el.absolute(p - 0.5) < 0.25  # There the quotient is near 1, and its log inaccurate.
    return el.select(central, 2 * tr.arctanh(el.select(central, 2 * p - 1, 0)), tr.log(p / (1 - p)))


def _entr(x: Atom) -> Atom:
    return el.select(x < 0, -np.inf, -_times(tr.log, 0)(x, x))  # type: ignore[operator]


def _huber(delta: Atom, r: Atom) -> Atom:
    size = el.absolute(r)
    loss = el.select(size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta))
    return el.select(delta < 0, np.inf, loss)


# These are computed in the precision of their operands.
_FORMULAS: dict[str, Formula] = {
    "xlogy": _times(tr.log, 0),
    "xlog1py": _times(_log1p, -1),
    "entr": _entr,
    "huber": _huber,
    "expit": tr.expit,
    "logit": _logit,
    "log_expit": lambda x: -tr.logaddexp(-x, 0),
    "erf": tr.erf,
    "erfc": tr.erfc,
    "ndtr": ndtr,
    "expm1": tr.expm1,
    "log1p": _log1p,
    "exp2": tr.exp2,
    "exp10": lambda x: tr.power(10, x),
    "cbrt": tr.cbrt,
    "round": el.rint,
}
for _name, _formula in _FORMULAS.items():
    if isinstance(_ufunc := getattr(scipy.special, _name), np.ufunc):
        elementwise(_ufunc, _formula)


def _exprel_slope(x: Atom) -> Atom:
    return series_near_zero(x, _EXPREL_SLOPE, lambda x: (tr.exp(x) * (1 - 1 / x) + 1 / x) / x)


def _boxcox_by_power(y: Atom, log: Atom, power: Atom) -> Atom:
    """The transform is log exprel(power log), and -1 / power where the log is infinite."""
    at_end = el.isinf(log)
    log = el.select(at_end, 0, log)
    return el.select(at_end, y * y, log * log * _exprel_slope(power * log))


def _share(x: Atom, q: Atom) -> Atom:
    """x / q, where an event that never happens has no share whatever its model says."""
    return x / el.select(el.equal(x, 0) & el.equal(q, 0), 1, q)


def _pseudo_huber_by_scale(y: Atom, delta: Atom, r: Atom) -> Atom:
    length = tr.hypot(delta, r)
    excess = r * (r / (length + delta))
    return excess * (excess / length)


with_slopes("exprel", lambda y, x: _exprel_slope(x))
with_slopes("rel_entr", lambda y, x, q: tr.log(_share(x, q)) + 1, lambda y, x, q: -_share(x, q))
with_slopes("kl_div", lambda y, x, q: tr.log(_share(x, q)), lambda y, x, q: 1 - _share(x, q))
with_slopes(
    "pseudo_huber", _pseudo_huber_by_scale, lambda y, delta, r: delta * (r / tr.hypot(delta, r))
)
_boxcox = with_slopes(
    "boxcox", lambda y, x, p: tr.power(x, p - 1), lambda y, x, p: _boxcox_by_power(y, tr.log(x), p)
)
_boxcox1p = with_slopes(
    "boxcox1p",
    lambda y, x, p: tr.power(1 + x, p - 1),
    lambda y, x, p: _boxcox_by_power(y, tr.log1p(x), p),
)
inverse("inv_boxcox", _boxcox, "p power -> x power")
inverse("inv_boxcox1p", _boxcox1p, "p power -> x power")
like("powm1", lambda x, p: tr.power(x, p) - 1)
like("cosm1", lambda x: tr.cos(x) - 1)

_DEGREE = math.pi / 180
like("sindg", lambda x: sin_pi(x / 180))
like("cosdg", lambda x: sin_pi(x / 180, 0.5))
with_slopes("tandg", lambda y, x: _DEGREE * (1 + y * y))
with_slopes("cotdg", lambda y, x: -_DEGREE * (1 + y * y))
define(
    "radian", lambda degrees, minutes, seconds: (degrees + (minutes + seconds / 60) / 60) * _DEGREE
)


@implements(scipy.special.diric)
def _diric(x: Any, n: Any) -> Any:
    """sin(n x / 2) / n sin(x / 2), as a quotient of sincs about the nearest peak."""
    x, n = as_array(x), as_array(n)
    dtype = inexact_dtype(np.result_type(x.dtype, n.dtype))
    angle, count = in_double(broadcast_together(dynamic_atom(x), dynamic_atom(n)))
    whole, turns = el.floor(count), el.rint(angle / (2 * math.pi))
    offset = angle / 2 - math.pi * turns
    y = minus_one_to(turns * (whole - 1)) * tr.sinc(0, whole * offset) / tr.sinc(0, offset)
    return new_array(el.convert(el.select((count > 0) & el.equal(count, whole), y, np.nan), dtype))
