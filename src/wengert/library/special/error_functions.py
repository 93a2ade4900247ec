"""The error function, its scaled and inverse forms, and the profiles that are made from them."""

import math

from wengert.ir import Atom
from wengert.library.special.definitions import like, with_results, with_slopes
from wengert.library.special.formulas import ROOT_PI, piecewise, polynomial
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr

_ROOT_HALF = math.sqrt(0.5)
ROOT_TWO_PI = math.sqrt(2 * math.pi)

_FAR = 8  # From here on, the asymptotic series below is exact to rounding.
_DOUBLE_FACTORIALS = [float(math.prod(range(1, 2 * n, 2))) for n in range(20)]  # (2n - 1)!!


def _asymptotic_tail(r: Atom) -> Atom:
    """Σ (2n - 1)!! rⁿ from n = 1: what is left of 2x dawsn(x) - 1, for r = 1 / 2x²."""
    return r * polynomial(r, _DOUBLE_FACTORIALS[1:])


def _erfcx_slope(y: Atom, x: Atom) -> Atom:
    def far(x: Atom) -> Atom:
        slope = _asymptotic_tail(-0.5 / (x * x)) * (2 / ROOT_PI)
        if not x.is_complex:
            return slope
        # erfcx(x) = 2 exp(x²) - erfcx(-x) on the left, and half of that term is on the axis.
        share = el.convert(1 - el.sign(el.real(x)), x.dtype)
        return slope + 2 * share * x * tr.exp(el.select(el.equal(share, 0), 0, x * x))

    is_far = (el.absolute(x) if x.is_complex else x) > _FAR
    return piecewise(is_far, x, far, lambda x: 2 * x * y - 2 / ROOT_PI, _FAR)


def _dawsn_slope(y: Atom, x: Atom) -> Atom:
    is_far = el.real_part(x * x) > _FAR**2
    return piecewise(
        is_far, x, lambda x: -_asymptotic_tail(0.5 / (x * x)), lambda x: 1 - 2 * x * y, _FAR
    )


def normal_density(x: Atom) -> Atom:
    return tr.exp(-0.5 * (x * x)) / ROOT_TWO_PI


def ndtr(x: Atom) -> Atom:
    return 0.5 * tr.erfc(x * -_ROOT_HALF)


def _log_ndtr_slope(y: Atom, x: Atom) -> Atom:
    return piecewise(
        el.real_part(x) < 0,
        x,
        lambda x: (2 / ROOT_TWO_PI) / erfcx(x * -_ROOT_HALF),
        lambda x: normal_density(x) / ndtr(x),
    )


def _voigt(x: Atom, sigma: Atom, gamma: Atom) -> Atom:
    z, width = el.make_complex(x, gamma), el.make_complex(sigma, 0)
    # A narrow Gaussian only perturbs the Lorentzian, and dividing by its width would cancel.
    narrow = (el.absolute(z) > 1.5 * _FAR * sigma) & (gamma >= 1e-9 * sigma)
    pole, width = el.select(narrow, z, 1), el.select(narrow, width, 0)
    series = (1 + _asymptotic_tail((width / pole) * (width / pole))) / pole
    sigma = el.select(narrow, 1, sigma)
    w = wofz(el.make_complex(x / sigma, gamma / sigma) * _ROOT_HALF)
    return el.select(narrow, el.imag(series) / -math.pi, el.real(w) / (sigma * ROOT_TWO_PI))


erfcx = with_slopes("erfcx", _erfcx_slope)
wofz = with_slopes("wofz", lambda y, z: -1j * _erfcx_slope(y, -1j * z))
with_slopes("dawsn", _dawsn_slope)
with_slopes("erfi", lambda y, x: (2 / ROOT_PI) * tr.exp(x * x))
with_slopes("erfinv", lambda y, p: (ROOT_PI / 2) * tr.exp(y * y))
with_slopes("erfcinv", lambda y, p: (-ROOT_PI / 2) * tr.exp(y * y))
with_slopes("log_ndtr", _log_ndtr_slope)
ndtri = with_slopes("ndtri", lambda y, p: ROOT_TWO_PI * tr.exp(0.5 * (y * y)))
with_slopes("ndtri_exp", lambda y, log_p: 1 / _log_ndtr_slope(log_p, y))
like("nrdtrimn", lambda p, deviation, x: x - deviation * ndtri(p))
like("nrdtrisd", lambda mean, p, x: (x - mean) / ndtri(p))
like("voigt_profile", _voigt)
with_slopes(
    "owens_t",
    lambda y, h, a: -0.5 * normal_density(h) * tr.erf(a * h * _ROOT_HALF),
    lambda y, h, a: normal_density(h) * normal_density(a * h) / (1 + a * a),
)
with_results(
    "fresnel",
    [lambda y, x: tr.sin((math.pi / 2) * (x * x))],
    [lambda y, x: tr.cos((math.pi / 2) * (x * x))],
)
