"""The gamma function, its ratios and its logarithmic derivatives, and the zeta functions."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import Atom
from wengert.library.operands import as_array, broadcast_together, deliver, dynamic_atom, is_ndarray
from wengert.library.registry import implements
from wengert.library.special.definitions import (
    Function,
    define,
    in_double,
    like,
    result_dtype,
    value_of,
    with_slopes,
)
from wengert.library.special.formulas import (
    constant,
    minus_one_to,
    piecewise,
    polynomial,
    sin_pi,
    weighted_sum,
)
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.reductions import all_of
from wengert.primitives.special import Special, stand_in

_Arguments = Callable[..., Sequence[Atom]]

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B₂, B₄...
_SUMMED = 12  # Terms that are added one by one, before an asymptotic series gives the rest.


def _leading_terms(term: Function, *parameters: Atom) -> Atom:
    return weighted_sum(term, np.arange(_SUMMED), np.ones(_SUMMED), *parameters)


def _complex_trigamma(z: Atom) -> Atom:
    left = el.real(z) < 0
    right = el.select(left, 1 - z, z)
    r = 1 / (right + _SUMMED)
    rest = r + r * r * (0.5 + r * polynomial(r * r, _BERNOULLI))
    total = _leading_terms(lambda k, z: 1 / ((z + k) * (z + k)), right) + rest
    cosecant_squared = tr.sech2((1j * math.pi) * el.select(left, z - 0.5, 0))  # Cannot overflow.
    return el.select(left, math.pi**2 * cosecant_squared - total, total)


_complex_digamma = Special("psi", lambda y, z: _complex_trigamma(z))
_complex_gamma = Special("gamma", lambda y, z: y * _complex_digamma(z))


def digamma(x: Atom) -> Atom:
    return _complex_digamma(x) if x.is_complex else tr.digamma(x)


def gamma(x: Atom) -> Atom:
    return _complex_gamma(x) if x.is_complex else tr.gamma(x)


def digamma_gap(x: Atom, h: Atom) -> Atom:
    """ψ(x + h) - ψ(x), which does not cancel for large x."""

    def series(r: Atom) -> Atom:
        return r * polynomial(r, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])

    large = (x > _SUMMED) & (x + h > _SUMMED)
    start, step = el.select(large, x, 1), el.select(large, h, 0)
    a, b = 1 / start, 1 / (start + step)
    asymptotic = tr.log1p(step * a) + (step * a * b / 2 + (series(a * a) - series(b * b)))
    return el.select(large, asymptotic, digamma(x + h) - digamma(x))


def _rgamma_slope(y: Atom, x: Atom) -> Atom:
    def reflected(x: Atom) -> Atom:  # 1/Γ(x) = Γ(1 - x) sin(πx)/π has no poles on this side.
        return gamma(1 - x) * (sin_pi(x, 0.5) - sin_pi(x) * digamma(1 - x) / math.pi)

    near_poles = (el.real_part(x) < 0.5) & (el.absolute(x - el.conjugate(x)) < 1)
    return piecewise(near_poles, x, reflected, lambda x: -y * digamma(x), 0.5)


def _gamma_ratio(above: Sequence[Atom], below: Sequence[Atom]) -> Atom:
    """Π Γ(above) / Π Γ(below), through its zeros. Poles above and below may cancel in pairs."""
    logs, sines = [], []
    on_pole = [(x <= 0) & el.equal(x, el.rint(x)) for x in (*above, *below)]
    cancel = reduce(el.bitwise_or, on_pole[: len(above)]) & reduce(
        el.bitwise_or, on_pole[len(above) :]
    )
    for x, is_pole in zip((*above, *below), on_pole):
        left = x < 0.5
        log = tr.gammaln(el.select(left, 1 - x, x))
        sine = el.select(cancel & is_pole, minus_one_to(el.rint(x)), sin_pi(x) / math.pi)
        logs.append(el.select(left, -log, log))
        sines.append(el.select(left, sine, 1))
    n = len(above)
    size = tr.exp(reduce(el.add, logs[:n]) - reduce(el.add, logs[n:]))
    return size * reduce(el.multiply, sines[n:]) / reduce(el.multiply, sines[:n])


def _ratio_of_gammas(regular: Special, above: _Arguments, below: _Arguments) -> Function:
    """A function whose `regular` slopes are 0 * inf at the poles of the gamma functions."""

    def function(*operands: Atom) -> Atom:
        tops, bottoms = above(*operands), below(*operands)
        positive = reduce(el.bitwise_and, [*(x > 0 for x in tops), *(x > 0.01 for x in bottoms)])
        inside = regular(*(el.select(positive, x, 1) for x in operands))
        outside = _gamma_ratio(*([el.select(positive, 1, x) for x in xs] for xs in (tops, bottoms)))
        return el.select(positive, inside, outside)

    return like(regular.function_name, function)


define("gamma", gamma)
define("psi", digamma)
define("gammaln", tr.gammaln)
define("gammasgn", lambda x: value_of("gammasgn", x))
with_slopes("loggamma", lambda y, x: digamma(x))
rgamma = with_slopes("rgamma", _rgamma_slope)
betaln = with_slopes(
    "betaln", lambda y, a, b: -digamma_gap(a, b), lambda y, a, b: -digamma_gap(b, a)
)
beta = _ratio_of_gammas(
    Special("beta", lambda y, a, b: -y * digamma_gap(a, b), lambda y, a, b: -y * digamma_gap(b, a)),
    lambda a, b: (a, b),
    lambda a, b: (a + b,),
)
poch = _ratio_of_gammas(
    Special("poch", lambda y, z, m: y * digamma_gap(z, m), lambda y, z, m: y * digamma(z + m)),
    lambda z, m: (z + m,),
    lambda z, m: (z,),
)
binom = _ratio_of_gammas(
    Special(
        "binom",
        lambda y, n, k: y * digamma_gap(n - k + 1, k),
        lambda y, n, k: y * digamma_gap(k + 1, n - 2 * k),
    ),
    lambda n, k: (n + 1,),
    lambda n, k: (k + 1, n - k + 1),
)


def _hurwitz(s: Atom, q: Atom) -> Atom:
    """Σ (q + k)**-s, by the Euler-Maclaurin formula."""
    edge = q + _SUMMED
    rest, rising = edge / (s - 1) + 0.5, s / edge
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rest = rest + rising * (bernoulli / math.factorial(2 * k))
        rising = rising * ((s + (2 * k - 1)) / edge) * ((s + 2 * k) / edge)
    return _leading_terms(lambda k, s, q: tr.power(q + k, -s), s, q) + rest * tr.power(edge, -s)


def _riemann(s: Atom) -> Atom:
    left = s < -0.5
    t = el.select(left, 1 - s, 2)
    reflection = 2 * sin_pi((1 - t) / 2) * tr.exp(tr.gammaln(t) - t * math.log(2 * math.pi))
    right = el.select(left, t, s)
    return el.select(left, reflection, 1) * _hurwitz(right, constant(1, s))


like("zetac", _riemann)


@implements(scipy.special.zeta)
def _zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    given = [x] if q is None else [x, q]
    operands = in_double(broadcast_together(*map(dynamic_atom, given)))
    if operands[0].is_complex:
        raise Unsupported("it has a rule for real numbers only")
    y = stand_in((_riemann if q is None else _hurwitz)(*operands), value_of("zeta", *operands))
    return deliver(result(el.convert(y, result_dtype(scipy.special.zeta, *given)), given), out)


@implements(scipy.special.polygamma)
def _polygamma(n: Any, x: Any) -> Any:
    dtype = result_dtype(scipy.special.polygamma, as_array(n), as_array(x))
    order, value = broadcast_together(dynamic_atom(n), dynamic_atom(x))
    if order.is_inexact or value.is_complex:
        raise Unsupported("the order is not an integer, or the argument is not real")
    return new_array(el.convert(tr.polygamma(*in_double([order, value])), dtype))


def _countable(n: Any, k: Any, value: Any) -> Any:
    return np.where((k <= n) & (n >= 0) & (k >= 0), value, 0)[()]


@implements(scipy.special.comb)
def _comb(N: Any, k: Any, *, exact: Any = False, repetition: Any = False) -> Any:
    if exact:
        raise Unsupported("an exact result is an integer")
    n, k = as_array(N), as_array(k)
    if repetition:
        return np.where((k == 0) & (n >= 0), 1, scipy.special.binom(n + k - 1, k))[()]
    return _countable(n, k, scipy.special.binom(n, k))


@implements(scipy.special.perm)
def _perm(N: Any, k: Any, exact: Any = False) -> Any:
    if exact:
        raise Unsupported("an exact result is an integer")
    n, k = as_array(N), as_array(k)
    return _countable(n, k, scipy.special.poch(n - k + 1, k))


@implements(scipy.special.factorial)
def _factorial(n: Any, exact: Any = False, **options: Any) -> Any:
    if exact:
        raise Unsupported("an exact result is an integer")
    dtype = result_dtype(scipy.special.factorial, n, **options)
    (x,) = in_double([dynamic_atom(n)])
    if options.get("extend") == "complex":
        y = gamma(x + 1)
    else:
        y = el.select(x < 0, 0, gamma(el.select(x < 0, 0, x) + 1))
    return (new_array if is_ndarray(n) else result)(el.convert(y, dtype))


@implements(scipy.special.multigammaln)
def _multigammaln(a: Any, d: Any) -> Any:
    x, dimension = as_array(a), concrete(d)
    if dimension != int(dimension) or dimension < 1:
        raise ValueError("the dimension is not a positive integer")
    is_valid = all_of(dynamic_atom(~(x <= (dimension - 1) / 2)))
    if not tracer().holds(is_valid, "multigammaln is given more than (d - 1) / 2"):
        raise ValueError("the argument is too small")
    terms = (scipy.special.gammaln(x - j / 2) for j in range(int(dimension)))
    return np.float64(dimension * (dimension - 1) / 4 * math.log(math.pi)) + reduce(
        operator.add, terms
    )
