"""The Airy, Kelvin, Struve and parabolic cylinder functions, and integrals of their kind."""

import math
from collections.abc import Callable, Sequence

from wengert.ir import Atom
from wengert.library.special.bessel import i0, j0, k0, y0
from wengert.library.special.definitions import define, rescaled, with_results, with_slopes
from wengert.library.special.formulas import ROOT_PI, constant, polynomial
from wengert.library.special.gammas import rgamma
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Special


def _solution(
    name: str, coefficient: Callable[..., Atom], parameters: int = 0, first: int = 0
) -> list[Special]:
    """Two consecutive results, w and w', where w'' = coefficient(*operands) w."""
    fixed = [None] * parameters
    value: Special = Special(name, *fixed, lambda y, *xs: slope(*xs), output=first)
    slope = Special(name, *fixed, lambda y, *xs: coefficient(*xs) * value(*xs), output=first + 1)
    return [value, slope]


def _define_results(name: str, results: Sequence[Special]) -> None:
    define(name, lambda *operands: [result(*operands) for result in results])


def _airy_results(name: str) -> list[Special]:
    return [*_solution(name, lambda z: z), *_solution(name, lambda z: z, first=2)]


def _airye(z: Atom) -> list[Atom]:
    ai, aip, bi, bip = (frozen(z) for frozen in _FROZEN_AIRYE)
    exponent = 2 / 3 * tr.power(z if z.is_complex else el.select(z < 0, 0, z), 1.5)
    growth = el.absolute(el.real_part(exponent))
    return [*(rescaled(y, exponent) for y in (ai, aip)), *(rescaled(y, -growth) for y in (bi, bip))]


_AIRY, _FROZEN_AIRYE = _airy_results("airy"), _airy_results("airye")
_define_results("airy", _AIRY)
define("airye", _airye)
for _name in ("pbdv", "pbvv"):
    _define_results(_name, _solution(_name, lambda v, x: x * x / 4 - v - 0.5, parameters=1))
_define_results("pbwa", _solution("pbwa", lambda a, x: a - x * x / 4, parameters=1))


def _kelvin_over_argument(y: Atom, x: Atom, first: int) -> Atom:
    """y / x, where y is the slope of Σ ±(x/2)²ᵏ / k!² over every other k from `first`."""
    terms = [0.0] * 10
    for k in range(first, 11, 2):
        terms[k - 1] = (-1) ** (k // 2) * 2 * k / (4**k * math.factorial(k) ** 2)
    near = el.absolute(x) < 1
    return el.select(near, polynomial(x * x, terms), y / el.select(near, 1, x))


_ber: Special = with_slopes("ber", lambda y, x: _berp(x))
_bei: Special = with_slopes("bei", lambda y, x: _beip(x))
_ker: Special = with_slopes("ker", lambda y, x: _kerp(x))
_kei: Special = with_slopes("kei", lambda y, x: _keip(x))
_berp: Special = with_slopes("berp", lambda y, x: -_bei(x) - _kelvin_over_argument(y, x, 2))
_beip: Special = with_slopes("beip", lambda y, x: _ber(x) - _kelvin_over_argument(y, x, 1))
_kerp: Special = with_slopes("kerp", lambda y, x: -_kei(x) - y / x)
_keip: Special = with_slopes("keip", lambda y, x: _ker(x) - y / x)
_KELVIN = (_ber, _bei), (_ker, _kei), (_berp, _beip), (_kerp, _keip)
define("kelvin", lambda x: [el.make_complex(re(x), im(x)) for re, im in _KELVIN])


def _struve(name: str, sign: int) -> Special:
    def slope(y: Atom, v: Atom, x: Atom) -> Atom:
        # Order -1 is taken from order 1, since its own slope would be inf - inf at x = 0.
        lowest, above = el.equal(v, 0), sign * struve(v + 1, x)
        below = el.select(lowest, 2 / math.pi + above, struve(el.select(lowest, 1, v - 1), x))
        return (below + above + tr.power(x / 2, v) * rgamma(v + 1.5) / ROOT_PI) / 2

    struve: Special = with_slopes(name, None, slope)
    return struve


_struve_h, _struve_l = _struve("struve", -1), _struve("modstruve", 1)
with_slopes("itstruve0", lambda y, x: _struve_h(constant(0, x), x))
with_slopes("itmodstruve0", lambda y, x: _struve_l(constant(0, x), x))
with_results("itj0y0", [lambda y, x: j0(x)], [lambda y, x: y0(x)])
with_results("iti0k0", [lambda y, x: i0(x)], [lambda y, x: k0(x)])
with_results(
    "itairy",
    [lambda y, x: _AIRY[0](x)],
    [lambda y, x: _AIRY[2](x)],
    [lambda y, x: _AIRY[0](-x)],
    [lambda y, x: _AIRY[2](-x)],
)
