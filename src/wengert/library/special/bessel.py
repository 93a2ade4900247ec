"""Bessel functions: of any order, of orders 0 and 1, and scaled.

A derivative is a combination of the two neighbouring orders. Unlike the recurrences that divide by
the argument, that holds at 0 too.
"""

import math
from functools import partial

from wengert.ir import INT, Atom
from wengert.library.special.bessel_orders import iv_by_order, kve_by_order
from wengert.library.special.definitions import (
    Function,
    define,
    rescaled,
    with_slopes,
)
from wengert.library.special.formulas import constant, polynomial, sin_pi
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Slope, Special, stand_in


def _family(
    name: str, below: int, above: int, growth: complex = 0, by_order: Slope | None = None
) -> Function:
    """f(v, z) with f' = (below f(v - 1) + above f(v + 1)) / 2 + growth f."""

    def slope(y: Atom, v: Atom, z: Atom) -> Atom:
        neighbours = member(v - 1, z) * (below / 2) + member(v + 1, z) * (above / 2)
        return neighbours + growth * y if growth else neighbours

    of_real, of_complex = Special(name, by_order, slope), Special(name, None, slope)

    def member(v: Atom, z: Atom) -> Atom:
        return of_complex(v, z) if z.is_complex else of_real(v, z)

    return member


def _iv_by_order(v: Atom, x: Atom, scale: Atom) -> Atom:
    """exp(-scale) ∂I/∂v. A negative order is reflected: I(-u) = I(u) + 2/π sin(π u) K(u)."""
    negative = v < 0
    u, z = el.select(negative, -v, 1), el.select(negative, x, 1)
    of_k = sin_pi(u, 0.5) * _kve(u, z) + sin_pi(u) / math.pi * kve_by_order(u, z)
    direct = iv_by_order(el.select(negative, -v, v), x, scale)
    return el.select(negative, -direct - 2 * of_k * tr.exp(-z - scale), direct)


def _exact_when_far(near: Atom, v: Atom, x: Atom, sign: int) -> Atom:
    """`ive` (sign -1) or `kve` (sign 1), whose recurrences cancel for large real arguments.

    There they are differentiated by Hankel's expansion.
    """
    if x.is_complex:
        return near
    far = (x > 50) & (x > v * v)
    x = el.select(far, x, 50)
    r, series = sign / x, constant(1, x)
    for k in range(15, 0, -1):
        series = 1 + series * r * ((4 * v * v - (2 * k - 1) ** 2) / (8 * k))
    return stand_in(el.select(far, series * math.pi ** (sign / 2) / tr.sqrt(2 * x), near), near)


def _ive(frozen: Atom, v: Atom, z: Atom) -> Atom:
    return _exact_when_far(rescaled(frozen, -el.absolute(el.real_part(z))), v, z, -1)


def _without_imaginary_growth(frozen: Function, v: Atom, z: Atom) -> Atom:
    return rescaled(frozen(v, z), -el.absolute(el.imag(z))) if z.is_complex else frozen(v, z)


def _of_whole_order(function: Function, n: Atom, x: Atom) -> Atom:
    return function(el.convert(n, INT), x)


_kve = _family("kve", -1, -1, 1, lambda y, v, x: kve_by_order(v, x))
_frozen_ive = _family("ive", 1, 1, 0, lambda y, v, x: _iv_by_order(v, x, el.stop_gradient(x)))


def ive(v: Atom, z: Atom) -> Atom:
    return _ive(_frozen_ive(v, z), v, z)


for _name in ("jv", "yv", "hankel1", "hankel2"):
    define(_name, _family(_name, 1, -1))
for _name in ("jve", "yve"):
    define(_name, partial(_without_imaginary_growth, _family(_name, 1, -1)))
define("hankel1e", _family("hankel1e", 1, -1, -1j))
define("hankel2e", _family("hankel2e", 1, -1, 1j))
define("iv", _family("iv", 1, 1, 0, lambda y, v, x: _iv_by_order(v, x, constant(0, x))))
define("kv", _family("kv", -1, -1, 0, lambda y, v, x: kve_by_order(v, x) * tr.exp(-x)))
define("ive", ive)
define("kve", lambda v, z: _exact_when_far(_kve(v, z), v, z, 1))
define("yn", partial(_of_whole_order, _family("yn", 1, -1)))
define("kn", partial(_of_whole_order, _family("kn", -1, -1)))


def _over_argument(y: Atom, x: Atom, sign: int, scale: Atom | float = 1) -> Atom:
    """y / x, where y is `scale` times J₁ (sign -1) or I₁ (sign 1)."""
    near = el.absolute(x) < 1
    terms = [sign**k / (2 * 4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(10)]
    series = polynomial(x * x, terms) * scale
    return el.select(near, series, y / el.select(near, 1, x))


def _frozen_i1e_slope(y: Atom, x: Atom) -> Atom:
    return _frozen_i0e(x) - _over_argument(y, x, 1, tr.exp(-el.absolute(el.stop_gradient(x))))


j0: Special = with_slopes("j0", lambda y, x: -_j1(x))
_j1: Special = with_slopes("j1", lambda y, x: j0(x) - _over_argument(y, x, -1))
y0: Special = with_slopes("y0", lambda y, x: -_y1(x))
_y1: Special = with_slopes("y1", lambda y, x: y0(x) - y / x)
i0: Special = with_slopes("i0", lambda y, x: _i1(x))
_i1: Special = with_slopes("i1", lambda y, x: i0(x) - _over_argument(y, x, 1))
k0: Special = with_slopes("k0", lambda y, x: -_k1(x))
_k1: Special = with_slopes("k1", lambda y, x: -k0(x) - y / x)
_frozen_i0e: Special = Special("i0e", lambda y, x: _frozen_i1e(x))
_frozen_i1e: Special = Special("i1e", _frozen_i1e_slope)
_k0e: Special = Special("k0e", lambda y, x: y - _k1e(x))
_k1e: Special = Special("k1e", lambda y, x: y - _k0e(x) - y / x)
define("i0e", lambda x: _ive(_frozen_i0e(x), constant(0, x), x))
define("i1e", lambda x: _ive(_frozen_i1e(x), constant(1, x), x))
define("k0e", lambda x: _exact_when_far(_k0e(x), constant(0, x), x, 1))
define("k1e", lambda x: _exact_when_far(_k1e(x), constant(1, x), x, 1))
