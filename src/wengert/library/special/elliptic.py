"""Elliptic integrals in Legendre's and Carlson's forms, and Jacobi's elliptic functions.

The closed forms of their derivatives are 0/0 wherever two arguments meet. Carlson's duplication
has no such points, so it is what is differentiated.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from wengert.ir import Atom
from wengert.library.special.definitions import like, with_results, with_slopes
from wengert.library.special.formulas import constant, series_near_zero
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.special import Slope, Special

_DUPLICATIONS = 16  # Each divides the error by 64, once the arguments are of one size.
_K_SERIES = [math.pi / 2 * (math.comb(2 * n, n) / 4**n) ** 2 for n in range(22)]
_K_SLOPE = [n * c for n, c in enumerate(_K_SERIES)][1:]
_E_SLOPE = [n * c / (1 - 2 * n) for n, c in enumerate(_K_SERIES)][1:]
_ARCTAN_OVER_X = [(-1) ** n / (2 * n + 1) for n in range(11)]  # In powers of x².


def _duplicated(roots: Sequence[Atom]) -> Iterator[Sequence[Atom]]:
    """The square roots of x, y, z and perhaps p, as duplication draws them together."""
    for _ in range(_DUPLICATIONS):
        yield roots
        a, b, c = roots[:3]
        shift = a * b + c * (a + b)
        roots = [tr.sqrt(r * r + shift) / 2 for r in roots]
    yield roots


def _remainder(a: Atom, b: Atom, c: Atom, d: Atom) -> Atom:
    """What is left of R_J after the last duplication, from the roots of its arguments."""
    mean = (a + b + c + 2 * d) / 5
    return 4.0**-_DUPLICATIONS / (mean * mean * mean)


def _rd_of_roots(*roots: Atom) -> Atom:
    *steps, (a, b, c) = _duplicated(roots)
    total = _remainder(a, b, c, c)
    for k, (a, b, c) in enumerate(steps):
        total = total + 3 / 4**k / (c * (c + a) * (c + b))
    return total


def _rc_from_one(e: Atom) -> Atom:
    """R_C(1, 1 + e), which is arctan(√e) / √e."""

    def closed_form(e: Atom) -> Atom:
        if e.is_complex:
            return tr.arctan(tr.sqrt(e)) / tr.sqrt(e)
        root = tr.sqrt(el.absolute(e))
        return el.select(e < 0, tr.arctanh(el.select(e < 0, root, 0)), tr.arctan(root)) / root

    return series_near_zero(e, _ARCTAN_OVER_X, closed_form, 0.02)


def _rj_of_roots(*roots: Atom) -> Atom:
    *steps, last = _duplicated(roots)
    total = _remainder(*last)
    for k, (a, b, c, d) in enumerate(steps):
        product = (d + a) * (d + b) * (d + c)
        total = total + 6 / 4**k * _rc_from_one((d - a) * (d - b) * (d - c) / product) / product
    return total


def _by_each(slope_by_last: Slope) -> list[Slope]:
    """The slopes of a function that is symmetric in its first three operands."""
    return [
        lambda r, x, y, z, *rest: slope_by_last(r, y, z, x, *rest),
        lambda r, x, y, z, *rest: slope_by_last(r, z, x, y, *rest),
        slope_by_last,
    ]


def _times_rd(x: Atom, y: Atom, z: Atom) -> Atom:
    """z R_D(x, y, z), which is 0 at z = 0."""
    return el.select(el.equal(z, 0), 0, z * _rd(x, y, el.select(el.equal(z, 0), 1, z)))


def _rj_by_pole(r: Atom, x: Atom, y: Atom, z: Atom, p: Atom) -> Atom:
    """By Euler's theorem, since R_J is homogeneous of degree -3/2."""
    terms = [
        (c * r - _times_rd(a, b, c)) / (p - c) for a, b, c in ((y, z, x), (z, x, y), (x, y, z))
    ]
    return -(3 * r + terms[0] + terms[1] + terms[2]) / (2 * p)


def _rj(x: Atom, y: Atom, z: Atom, p: Atom) -> Atom:
    # Duplication is slow to draw in a huge p, and cannot take a principal value.
    size = el.absolute(x) + el.absolute(y) + el.absolute(z)
    apart = (el.real_part(p) < 0) | (el.absolute(p) > 100 * size)
    near = _rj_of_roots(*(tr.sqrt(a) for a in (x, y, z, el.select(apart, 1, p))))
    return el.select(apart, _rj_apart(x, y, z, el.select(apart, p, -1)), near)


def _rc(x: Atom, y: Atom) -> Atom:
    on_cut = (el.real_part(y) < 0) & el.equal(y, el.conjugate(y))  # The principal value.
    factor = tr.sqrt(el.select(on_cut, x / el.select(on_cut, x - y, 1), 1))
    x, y = el.select(on_cut, x - y, x), el.select(on_cut, -y, y)
    return factor * _rf(x, y, y)


_rd = like("elliprd", lambda *operands: _rd_of_roots(*map(tr.sqrt, operands)))
_rf = with_slopes("elliprf", *_by_each(lambda r, x, y, z: _rd(x, y, z) / -6))
with_slopes("elliprg", *_by_each(lambda r, x, y, z: _rf(x, y, z) / 4 - _times_rd(x, y, z) / 12))
_rj_apart = Special(
    "elliprj", *_by_each(lambda r, x, y, z, p: (r - _rd(x, y, z)) / (2 * (p - z))), _rj_by_pole
)
like("elliprj", _rj)
like("elliprc", _rc)


def _ellipk_slope(k: Atom, m: Atom, complement: Atom) -> Atom:
    return series_near_zero(m, _K_SLOPE, lambda m: (_ellipe(m) / complement - k) / (2 * m), 0.1)


def _ellipe_slope(e: Atom, m: Atom) -> Atom:
    return series_near_zero(m, _E_SLOPE, lambda m: (e - _ellipk(m)) / (2 * m), 0.1)


_ellipk = with_slopes("ellipk", lambda k, m: _ellipk_slope(k, m, 1 - m))
_ellipkm1 = with_slopes("ellipkm1", lambda k, p: -_ellipk_slope(k, 1 - p, p))
_ellipe = with_slopes("ellipe", _ellipe_slope)
like("agm", lambda a, b: math.pi / 2 * a / _ellipkm1((b / a) * (b / a)))


def _delta(phi: Atom, m: Atom) -> Atom:
    """√(1 - m sin²φ), in a form that does not cancel as m nears 1."""
    sine, cosine = tr.sin(phi), tr.cos(phi)
    return tr.sqrt(cosine * cosine + (1 - m) * sine * sine)


def _incomplete_by_parameter(phi: Atom, m: Atom, first_kind: bool) -> Atom:
    """Each half turn adds two complete integrals, and the rest is Carlson's R_D."""
    turns = el.rint(phi / math.pi)
    phi, inner = phi - math.pi * turns, el.select(el.equal(turns, 0), 0, m)
    sine, cosine, delta, one = tr.sin(phi), tr.cos(phi), _delta(phi, m), constant(1, m)
    if first_kind:
        complete = _ellipk_slope(_ellipk(inner), inner, 1 - inner)
        rest = _rd_of_roots(cosine, one, delta)
    else:
        complete, rest = _ellipe_slope(_ellipe(inner), inner), -_rd_of_roots(cosine, delta, one)
    return 2 * turns * complete + sine * sine * sine * rest / 6


with_slopes(
    "ellipkinc",
    lambda y, phi, m: 1 / _delta(phi, m),
    lambda y, phi, m: _incomplete_by_parameter(phi, m, first_kind=True),
)
with_slopes(
    "ellipeinc",
    lambda y, phi, m: _delta(phi, m),
    lambda y, phi, m: _incomplete_by_parameter(phi, m, first_kind=False),
)


def _jacobi_by_argument(k: int, y: Atom, u: Atom, m: Atom) -> Atom:
    sn, cn, dn = (result(u, m) for result in _JACOBI[:3])
    return (cn * dn, -sn * dn, -m * sn * cn, dn)[k]


def _jacobi_by_parameter(k: int, y: Atom, u: Atom, m: Atom) -> Atom:
    """u = F(amplitude, m), so at a fixed amplitude u moves with m. Only dn changes then."""
    sn, _, dn, amplitude = (result(u, m) for result in _JACOBI)
    lag = _incomplete_by_parameter(amplitude, m, first_kind=True)
    slope = -lag * _jacobi_by_argument(k, y, u, m)
    return slope - sn * sn / (2 * dn) if k == 2 else slope


_JACOBI: list[Special] = with_results(
    "ellipj",
    *([partial(_jacobi_by_argument, k), partial(_jacobi_by_parameter, k)] for k in range(4)),
)
