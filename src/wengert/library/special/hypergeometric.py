"""Hypergeometric functions and the orthogonal polynomials, differentiated by their argument.

Each derivative is a member of the same family with shifted parameters, so no point is special.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import INT, Atom
from wengert.library.operands import as_array
from wengert.library.registry import ALWAYS, RULES
from wengert.library.special.definitions import define, with_slopes
from wengert.library.special.formulas import constant
from wengert.library.special.gammas import binom
from wengert.library.tracer import tracer
from wengert.library.values import concrete
from wengert.primitives import elementwise as el
from wengert.primitives.special import Special


def _unless_ended(factor: Atom, function: Special, *operands: Atom) -> Atom:
    """factor function(*operands), which is 0 with the factor even where the function diverges."""
    ended = el.equal(factor, 0)
    return factor * function(*(el.select(ended, 0.25, x) for x in operands))


hyp0f1: Special = with_slopes("hyp0f1", None, lambda y, b, z: hyp0f1(b + 1, z) / b)
_hyp1f1: Special = with_slopes(
    "hyp1f1", None, None, lambda y, a, b, z: _unless_ended(a / b, _hyp1f1, a + 1, b + 1, z)
)
_hyp2f1: Special = with_slopes(
    "hyp2f1",
    *[None] * 3,
    lambda y, a, b, c, z: _unless_ended(a * b / c, _hyp2f1, a + 1, b + 1, c + 1, z),
)
_hyperu: Special = with_slopes(
    "hyperu", None, None, lambda y, a, b, x: _unless_ended(-a, _hyperu, a + 1, b + 1, x)
)
_wright_bessel: Special = with_slopes(
    "wright_bessel", None, None, lambda y, a, b, x: _wright_bessel(a, a + b, x)
)


def _lowered(n: Atom, slope: Callable[[Atom], Atom]) -> Atom:
    """slope(n - 1), and 0 for the polynomial of degree 0."""
    is_constant = el.equal(n, 0)
    return el.select(is_constant, 0, slope(el.select(is_constant, 0, n - 1)))


def _as_number(n: Atom, like: Atom) -> Atom:
    return el.convert(n, like.dtype)


def _is_negative(n: Atom) -> Atom:
    return el.real_part(n) < 0


def gegenbauer(n: Atom, alpha: Atom, x: Atom) -> Atom:
    """SciPy takes an integer degree by a recurrence, and any other by a less accurate series."""
    if not n.is_inexact or x.is_complex:
        return _gegenbauer(n, alpha, x)
    whole = el.equal(n, el.floor(n))
    by_recurrence = _gegenbauer(el.convert(el.select(whole, n, 0), INT), alpha, x)
    return el.select(whole, by_recurrence, _gegenbauer(el.select(whole, 0, n), alpha, x))


def _gegenbauer_slope(n: Atom, alpha: Atom, x: Atom) -> Atom:
    return _lowered(n, lambda m: 2 * alpha * gegenbauer(m, alpha + 1, x))


def _legendre_slope(y: Atom, n: Atom, x: Atom) -> Atom:
    return _gegenbauer_slope(el.select(_is_negative(n), -n - 1, n), constant(0.5, x), x)


def _chebyu_slope(y: Atom, n: Atom, x: Atom) -> Atom:
    reflected = _is_negative(n + 1)  # U(n) = -U(-n - 2).
    slope = _gegenbauer_slope(el.select(reflected, -n - 2, n), constant(1, x), x)
    return el.select(reflected, -slope, slope)


def _jacobi_slope(y: Atom, n: Atom, alpha: Atom, beta: Atom, x: Atom) -> Atom:
    factor = (_as_number(n, x) + alpha + beta + 1) / 2
    return _lowered(n, lambda m: factor * _jacobi(m, alpha + 1, beta + 1, x))


def _laguerre_slope(y: Atom, n: Atom, alpha: Atom, x: Atom) -> Atom:
    return _lowered(n, lambda m: -_genlaguerre(m, alpha + 1, x))


def _hermite(name: str, factor: int) -> None:
    def slope(y: Atom, n: Atom, x: Atom) -> Atom:
        return _lowered(n, lambda m: factor * _as_number(n, x) * hermite(m, x))

    hermite: Special = with_slopes(name, None, slope)


def _shifted_jacobi(n: Atom, p: Atom, q: Atom, x: Atom) -> Atom:
    degree = _as_number(el.real_part(n), el.real_part(x))
    leading = binom(2 * degree + el.real_part(p) - 1, degree)
    return _jacobi(n, p - q, q - 1, 2 * x - 1) / _as_number(leading, x)


_gegenbauer = with_slopes("eval_gegenbauer", None, None, lambda y, *xs: _gegenbauer_slope(*xs))
_legendre = with_slopes("eval_legendre", None, _legendre_slope)
_chebyu = with_slopes("eval_chebyu", None, _chebyu_slope)
_chebyt = with_slopes("eval_chebyt", None, lambda y, n, x: _as_number(n, x) * _chebyu(n - 1, x))
_jacobi = with_slopes("eval_jacobi", None, None, None, _jacobi_slope)
_genlaguerre = with_slopes("eval_genlaguerre", None, None, _laguerre_slope)
with_slopes("eval_laguerre", None, lambda y, n, x: _laguerre_slope(y, n, constant(0, x), x))
_hermite("eval_hermite", 2)
_hermite("eval_hermitenorm", 1)
define("eval_chebyc", lambda n, x: 2 * _chebyt(n, x / 2))
define("eval_chebys", lambda n, x: _chebyu(n, x / 2))
define("eval_sh_chebyt", lambda n, x: _chebyt(n, 2 * x - 1))
define("eval_sh_chebyu", lambda n, x: _chebyu(n, 2 * x - 1))
define("eval_sh_legendre", lambda n, x: _legendre(n, 2 * x - 1))
define("eval_sh_jacobi", _shifted_jacobi)


def _polynomial_object(constructor: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """What `legendre(n)` and the like return, made now so that its call can be followed."""
    made = constructor(*concrete(args), **{key: concrete(x) for key, x in options.items()})
    fields = {key: as_array(x) if type(x) is np.ndarray else x for key, x in vars(made).items()}
    copy = tracer().new_object(type(made))
    vars(copy).update(fields)  # Not by assignment: a property forbids one of them.
    return copy


for _name in (
    "legendre chebyt chebyu chebyc chebys jacobi laguerre genlaguerre hermite hermitenorm "
    "gegenbauer sh_legendre sh_chebyt sh_chebyu sh_jacobi"
).split():
    _constructor = getattr(scipy.special, _name)
    RULES[_constructor] = partial(_polynomial_object, _constructor)
    ALWAYS.add(_constructor)
