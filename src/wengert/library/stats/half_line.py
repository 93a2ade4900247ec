"""Distributions of positive quantities: sizes, and times to an event."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import betaln, gammaln, log_ndtr

from wengert.library.stats.factors import Product, exp, power
from wengert.library.stats.family import Family, family, mirrored, warped
from wengert.library.stats.limits import (
    LOG_ROOT_2PI,
    expm1_over,
    log1mexp,
    log1p_over,
    log_i0e,
    overflowing,
)


@family("expon")
def exponential() -> Family:
    return Family(
        density=lambda x: exp(-x),
        cdf=lambda x: -np.expm1(-x),
        logsf=np.negative,
        ppf=lambda q: -np.log1p(-q),
        isf=lambda q: -np.log(q),
        mean=lambda: 1.0,
        var=lambda: 1.0,
        entropy=lambda: 1.0,
    )


# Any distribution is the exponential one, warped by its cumulative hazard.


@family("weibull_min")
def weibull(c: Any) -> Family:
    return warped(
        exponential(),
        lambda x: x**c,
        lambda h: h ** (1 / c),
        density=lambda x: power(x, c - 1) * exp(np.log(c) - x**c),
        mean=lambda: special.gamma(1 + 1 / c),
        var=lambda: special.gamma(1 + 2 / c) - special.gamma(1 + 1 / c) ** 2,
        entropy=lambda: np.euler_gamma * (1 - 1 / c) - np.log(c) + 1,
    )


@family("weibull_max")
def _reversed_weibull(c: Any) -> Family:
    return mirrored(weibull(c))


@family("rayleigh")
def _rayleigh() -> Family:
    return warped(
        exponential(),
        lambda x: 0.5 * x * x,
        lambda h: np.sqrt(2 * h),
        density=lambda x: power(x, 1) * exp(-0.5 * x * x),
    )


@family("pareto")
def _pareto(b: Any) -> Family:
    return warped(
        exponential(),
        lambda x: b * np.log(x),
        lambda h: np.exp(h / b),
        density=lambda x: exp(np.log(b) - (b + 1) * np.log(x)),
    )


@family("lomax")
def _lomax(c: Any) -> Family:
    return warped(
        exponential(),
        lambda x: c * np.log1p(x),
        lambda h: np.expm1(h / c),
        density=lambda x: exp(np.log(c) - (c + 1) * np.log1p(x)),
    )


@family("gompertz")
def _gompertz(c: Any) -> Family:
    hazard = overflowing(lambda x: c * np.expm1(x))
    return warped(
        exponential(),
        hazard,
        lambda h: np.log1p(h / c),
        density=lambda x: exp(np.log(c) + x - hazard(x)),
    )


@family("burr12")
def _burr12(c: Any, d: Any) -> Family:
    return warped(
        exponential(),
        lambda x: d * np.log1p(x**c),
        lambda h: np.expm1(h / d) ** (1 / c),
        density=lambda x: power(x, c - 1) * exp(np.log(c * d) - (d + 1) * np.log1p(x**c)),
    )


@family("genpareto")
def _generalised_pareto(c: Any) -> Family:
    negative = np.where(c < 0, c, -1.0)

    def density(x: Any) -> Product:
        at_end = c * x <= -1
        inside = exp(-(c + 1) * log1p_over(c, np.where(at_end, 0.0, x)))
        return inside * power(np.where(at_end, 0.0, 1.0), -1 - 1 / negative)

    return warped(
        exponential(),
        lambda x: log1p_over(c, x),
        lambda h: expm1_over(c, h),
        density=density,
        entropy=lambda: 1 + c,
        valid=np.isfinite(c),
        support=(0.0, np.where(c < 0, -1 / negative, np.inf)),
    )


@family("gamma", "erlang")
def gamma(a: Any) -> Family:
    return Family(
        density=lambda x: power(x, a - 1) * exp(-x - gammaln(a)),
        cdf=lambda x: special.gammainc(a, x),
        sf=lambda x: special.gammaincc(a, x),
        ppf=lambda q: special.gammaincinv(a, q),
        isf=lambda q: special.gammainccinv(a, q),
        mean=lambda: a,
        var=lambda: a,
    )


@family("invgamma")
def _inverse_gamma(a: Any) -> Family:
    return warped(
        mirrored(gamma(a)),
        lambda x: -1 / x,
        lambda y: -1 / y,
        density=lambda x: exp(-(a + 1) * np.log(x) - gammaln(a) - 1 / x),
        is_open=True,
    )


@family("chi2")
def _chi_squared(df: Any) -> Family:
    a = df / 2
    return warped(
        gamma(a),
        lambda x: x / 2,
        lambda y: 2 * y,
        density=lambda x: power(x, a - 1) * exp(-x / 2 - (gammaln(a) + a * math.log(2))),
        mean=lambda: df,
        var=lambda: 2 * df,
    )


def _root_of_gamma(a: Any, rate: Any) -> Family:
    return warped(
        gamma(a),
        lambda x: rate * x * x,
        lambda y: np.sqrt(y / rate),
        density=lambda x: (
            power(x, 2 * a - 1) * exp(math.log(2) + a * np.log(rate) - gammaln(a) - rate * x * x)
        ),
    )


family("chi")(lambda df: _root_of_gamma(df / 2, 0.5))
family("maxwell")(lambda: _root_of_gamma(1.5, 0.5))
family("nakagami")(lambda nu: _root_of_gamma(nu, nu))


@family("betaprime")
def _beta_prime(a: Any, b: Any) -> Family:
    def ppf(q: Any, a: Any, b: Any) -> Any:
        return special.betaincinv(a, b, q) / special.betainccinv(b, a, q)

    return Family(
        density=lambda x: power(x, a - 1) * exp(-(a + b) * np.log1p(x) - betaln(a, b)),
        cdf=lambda x: special.betainc(a, b, x / (1 + x)),
        sf=lambda x: special.betainc(b, a, 1 / (1 + x)),
        ppf=lambda q: ppf(q, a, b),
        isf=lambda q: 1 / ppf(q, b, a),
        is_open=True,
    )


@family("f")
def _fisher(dfn: Any, dfd: Any) -> Family:
    a, b, ratio = dfn / 2, dfd / 2, dfn / dfd
    return warped(
        _beta_prime(a, b),
        lambda x: ratio * x,
        lambda y: y / ratio,
        density=lambda x: (
            power(x, a - 1) * exp(a * np.log(ratio) - betaln(a, b) - (a + b) * np.log1p(ratio * x))
        ),
    )


@family("halfnorm")
def _half_normal() -> Family:
    return Family(
        density=lambda x: exp(math.log(2) - LOG_ROOT_2PI - 0.5 * x * x),
        cdf=lambda x: special.erf(x / math.sqrt(2)),
        sf=lambda x: 2 * special.ndtr(-x),
        ppf=lambda q: special.ndtri((1 + q) / 2),
        isf=lambda q: -special.ndtri(q / 2),
    )


@family("halfcauchy")
def _half_cauchy() -> Family:
    return Family(
        density=lambda x: exp(math.log(2 / math.pi) - np.log1p(x * x)),
        cdf=lambda x: 2 / math.pi * np.arctan(x),
        sf=lambda x: 2 / math.pi * np.arctan2(1, x),
        ppf=lambda q: np.tan(math.pi / 2 * q),
        isf=lambda q: 1 / np.tan(math.pi / 2 * q),
    )


@family("invgauss")
def _inverse_gaussian(mu: Any) -> Family:
    def direct(x: Any) -> Any:
        return (x / mu - 1) / np.sqrt(x)

    def log_reflected(x: Any) -> Any:
        return 2 / mu + log_ndtr(-(x / mu + 1) / np.sqrt(x))

    def logsf(x: Any) -> Any:
        upper = log_ndtr(-direct(x))
        return upper + log1mexp(log_reflected(x) - upper)

    return Family(
        density=lambda x: exp(-LOG_ROOT_2PI - 1.5 * np.log(x) - (x / mu - 1) ** 2 / (2 * x)),
        logcdf=lambda x: np.logaddexp(log_ndtr(direct(x)), log_reflected(x)),
        logsf=logsf,
        mean=lambda: mu,
        var=lambda: mu**3,
        is_open=True,
    )


family("wald")(lambda: _inverse_gaussian(1.0))


@family("rice")
def _rice(b: Any) -> Family:
    return Family(
        density=lambda x: power(x, 1) * exp(log_i0e(x * b) - 0.5 * (x - b) ** 2), valid=b >= 0
    )
