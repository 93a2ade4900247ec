"""Distributions on an interval, and on the circle."""

import math
from typing import Any

import numpy as np
from scipy import special

from wengert.library.stats.factors import Product, complement_power, exp, power
from wengert.library.stats.family import Family, family, warped
from wengert.library.stats.limits import log1mexp, log_i0e, log_normal_below, log_normal_between
from wengert.library.stats.real_line import log_phi


@family("uniform")
def _uniform() -> Family:
    return Family(
        density=lambda x: exp(np.where(np.isnan(x), x, 0.0)),
        cdf=lambda x: x,
        sf=lambda x: 1 - x,
        ppf=lambda q: q,
        isf=lambda q: 1 - q,
        mean=lambda: 0.5,
        var=lambda: 1 / 12,
        entropy=lambda: 0.0,
    )


@family("loguniform")
def _log_uniform(a: Any, b: Any) -> Family:
    width = np.log(b) - np.log(a)
    return warped(
        _uniform(),
        lambda x: (np.log(x) - np.log(a)) / width,
        lambda u: np.exp(np.log(a) + u * width),
        density=lambda x: exp(-np.log(x) - np.log(width)),
        valid=(a > 0) & (b > a),
        support=(a, b),
    )


@family("beta")
def _beta(a: Any, b: Any) -> Family:
    return Family(
        density=lambda x: power(x, a - 1) * complement_power(x, b - 1) * exp(-special.betaln(a, b)),
        cdf=lambda x: special.betainc(a, b, x),
        sf=lambda x: special.betaincc(a, b, x),
        ppf=lambda q: special.betaincinv(a, b, q),
        isf=lambda q: special.betainccinv(a, b, q),
        mean=lambda: a / (a + b),
        var=lambda: a * b / ((a + b) ** 2 * (a + b + 1)),
    )


@family("powerlaw")
def _power_law(a: Any) -> Family:
    return Family(
        density=lambda x: power(x, np.where((x == 0) & (a < 1), 1.0, a - 1)) * exp(np.log(a)),
        logcdf=lambda x: a * np.log(x),
        sf=lambda x: -np.expm1(a * np.log(x)),
        ppf=lambda q: q ** (1 / a),
        isf=lambda q: (1 - q) ** (1 / a),
    )


@family("triang")
def _triangular(c: Any) -> Family:
    def side(is_rising: Any, x: Any) -> Any:
        """The distance from the near end of the support."""
        return np.where(is_rising, x, 1 - x)

    def density(x: Any) -> Product:
        is_rising = (x < c) | (c == 1)
        return power(2 * side(is_rising, x) / side(is_rising, c), 1)

    def tail(x: Any, is_lower: bool) -> Any:
        corner = side(x < c, x) ** 2 / side(x < c, c)
        return np.where((x < c) == is_lower, corner, 1 - corner)

    def ppf(q: Any) -> Any:
        return side(q < c, np.sqrt(side(q < c, c) * side(q < c, q)))

    return Family(
        density=density,
        cdf=lambda x: tail(x, True),
        sf=lambda x: tail(x, False),
        ppf=ppf,
        isf=lambda q: ppf(1 - q),
        valid=(c >= 0) & (c <= 1),
    )


@family("truncnorm")
def _truncated_normal(a: Any, b: Any) -> Family:
    log_mass = log_normal_between(a, b)

    def log_share(part: Any, rest: Any) -> Any:
        is_most = part > rest
        return np.where(
            is_most, log1mexp(np.where(is_most, rest - log_mass, -1.0)), part - log_mass
        )

    def quantile(log_below: Any, log_above: Any) -> Any:
        """From whichever tail of the whole normal distribution is the smaller."""
        lower = np.logaddexp(log_normal_below(a), log_below + log_mass)
        upper = np.logaddexp(log_normal_below(-b), log_above + log_mass)
        is_lower = lower < upper
        return np.where(is_lower, 1, -1) * special.ndtri_exp(np.where(is_lower, lower, upper))

    def boundary_term(order: int) -> Any:
        """x ** order times the density, at a less at b."""

        def at(end: Any) -> Any:
            x = np.where(np.isinf(end), 0.0, end)
            return x**order * np.exp(np.where(np.isinf(end), -np.inf, log_phi(x) - log_mass))

        return at(a) - at(b)

    return Family(
        density=lambda x: exp(log_phi(x) - log_mass),
        logcdf=lambda x: log_share(log_normal_between(a, x), log_normal_between(x, b)),
        logsf=lambda x: log_share(log_normal_between(x, b), log_normal_between(a, x)),
        ppf=lambda q: quantile(np.log(q), np.log1p(-q)),
        isf=lambda q: quantile(np.log1p(-q), np.log(q)),
        mean=lambda: boundary_term(0),
        var=lambda: 1 + boundary_term(1) - boundary_term(0) ** 2,
        entropy=lambda: 0.5 - log_phi(0) + log_mass + boundary_term(1) / 2,
        valid=a < b,
        support=(a, b),
    )


@family("vonmises")
def _von_mises(kappa: Any) -> Family:
    log_peak = -math.log(2 * math.pi) - log_i0e(kappa)
    return Family(
        density=lambda x: exp(log_peak - 2 * kappa * np.sin(x / 2) ** 2), valid=kappa >= 0
    )
