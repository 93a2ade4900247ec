"""The exponential and trigonometric integrals, the dilogarithm, and Lambert's function."""

import math
from typing import Any

import scipy.special

from wengert.ir import INT, Atom
from wengert.library.operands import broadcast_together, dynamic_atom
from wengert.library.registry import implements
from wengert.library.special.definitions import define, result_dtype, with_results, with_slopes
from wengert.library.special.formulas import piecewise, polynomial, series_near_zero
from wengert.library.values import result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Special

_SINH_OVER_X = [1 / math.factorial(2 * k + 1) for k in range(11)]  # In powers of x².
_LOG1P_OVER_X = [(-1) ** k / (k + 1) for k in range(22)]


def _expn_slope(y: Atom, n: Atom, x: Atom) -> Atom:
    lowest = el.equal(n, 0)
    return -piecewise(
        lowest, x, lambda x: y * (1 + 1 / x), lambda x: _expn(el.select(lowest, 0, n - 1), x)
    )


def _sinh_over_argument(y: Atom, x: Atom) -> Atom:
    near = el.absolute(x) < 1
    return piecewise(near, x, lambda x: polynomial(x * x, _SINH_OVER_X), lambda x: tr.sinh(x) / x)


def _spence_slope(y: Atom, z: Atom) -> Atom:
    return -series_near_zero(z - 1, _LOG1P_OVER_X, lambda offset: tr.log(z) / offset, 0.1)


_expn = Special("expn", None, _expn_slope)
define("expn", lambda n, x: _expn(el.convert(n, INT), x))
with_slopes("expi", lambda y, x: tr.exp(x) / x)
with_slopes("exp1", lambda y, x: -tr.exp(-x) / x)
with_results("sici", [lambda y, x: tr.sinc(0, x)], [lambda y, x: tr.cos(x) / x])
with_results("shichi", [_sinh_over_argument], [lambda y, x: tr.cosh(x) / x])
with_slopes("spence", _spence_slope)
with_slopes("wrightomega", lambda y, z: y / (1 + y))

_lambertw = Special(
    "lambertw",
    None,
    None,
    lambda y, k, tolerance, z: tr.exp(-y) / (1 + y),
    caller=lambda function, k, tolerance, z: function(z, k, tolerance),
)


@implements(scipy.special.lambertw)
def _lambertw_rule(z: Any, k: Any = 0, tol: Any = 1e-8) -> Any:
    dtype = result_dtype(scipy.special.lambertw, z, k, tol)
    operands = dynamic_atom(k, INT), dynamic_atom(tol, complex), dynamic_atom(z, complex)
    return result(el.convert(_lambertw(*broadcast_together(*operands)), dtype), like=[z])
