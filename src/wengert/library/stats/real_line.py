"""Distributions on the whole line, and those that are one of them in log x."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln, log_expit, log_ndtr, ndtr

from wengert.library.stats.factors import Product, exp, power
from wengert.library.stats.family import Family, completed, family, mirrored, symmetric, warped
from wengert.library.stats.half_line import exponential, gamma, weibull
from wengert.library.stats.limits import (
    LOG_ROOT_2PI,
    either,
    expm1_over,
    log1p_over,
    log_gamma_remainder,
    log_half_step,
    overflowing,
)

_growth = overflowing(np.exp)


def log_phi(x: Any) -> Any:
    return -0.5 * x * x - LOG_ROOT_2PI


@family("norm")
def _normal() -> Family:
    return symmetric(
        density=lambda x: exp(log_phi(x)),
        cdf=ndtr,
        logcdf=log_ndtr,
        ppf=special.ndtri,
        mean=lambda: 0.0,
        var=lambda: 1.0,
        entropy=lambda: 0.5 + LOG_ROOT_2PI,
    )


@family("lognorm")
def _lognormal(s: Any) -> Family:
    return warped(
        _normal(),
        lambda x: np.log(x) / s,
        lambda y: np.exp(s * y),
        density=lambda x: exp(log_phi(np.log(x) / s) - np.log(x) - np.log(s)),
        mean=lambda: np.exp(s * s / 2),
        var=lambda: np.exp(s * s) * np.expm1(s * s),
        entropy=lambda: 0.5 + LOG_ROOT_2PI + np.log(s),
        is_open=True,
    )


@family("t")
def _student(df: Any) -> Family:
    def density(x: Any) -> Product:
        nu = np.where(np.isinf(df), 1.0, df)
        kernel = np.where(np.isinf(df), x * x, (nu + 1) * np.log1p(x * x / nu))
        return exp(np.where(np.isinf(df), 0.0, log_half_step(nu / 2)) - LOG_ROOT_2PI - kernel / 2)

    return symmetric(
        density=density, cdf=lambda x: special.stdtr(df, x), ppf=lambda q: special.stdtrit(df, q)
    )


@family("cauchy")
def _cauchy() -> Family:
    def ppf(q: Any) -> Any:
        central = lambda p: np.tan(math.pi * (p - 0.5))  # noqa: E731
        outer = lambda p: -1 / np.tan(math.pi * (p - np.rint(p)))  # noqa: E731
        return either(np.abs(q - 0.5) < 0.25, q, (central, 0.5), (outer, 0.25))

    return symmetric(
        density=lambda x: exp(-math.log(math.pi) - 2 * np.log(np.hypot(1, x))),
        cdf=lambda x: np.arctan2(1, -x) / math.pi,
        ppf=ppf,
    )


def _two_sided(size: Family) -> Family:
    """A size with a random sign. `abs` would lose the slope of the tails at the median."""
    density, sf, isf = size.density, completed(size).sf, size.isf
    assert density and sf and isf

    def cdf(x: Any) -> Any:
        tail = 0.5 * sf(np.where(x > 0, x, -x))
        return np.where(x > 0, 1 - tail, tail)

    return symmetric(
        density=lambda x: exp(-math.log(2)) * density(np.abs(x)),
        cdf=cdf,
        ppf=lambda q: np.where(q > 0.5, 1, -1) * isf(2 * np.where(q > 0.5, 1 - q, q)),
    )


family("laplace")(lambda: _two_sided(exponential()))
family("dgamma")(lambda a: _two_sided(gamma(a)))
family("dweibull")(lambda c: _two_sided(weibull(c)))


@family("logistic")
def _logistic() -> Family:
    return symmetric(
        density=lambda x: exp(log_expit(x) + log_expit(-x)),
        cdf=special.expit,
        logcdf=log_expit,
        ppf=special.logit,
    )


@family("genlogistic")
def _generalised_logistic(c: Any) -> Family:
    return Family(
        density=lambda x: exp(np.log(c) + c * log_expit(x) + log_expit(-x)),
        logcdf=lambda x: c * log_expit(x),
        sf=lambda x: -np.expm1(c * log_expit(x)),
        ppf=lambda q: -np.log(np.expm1(-np.log(q) / c)),
        isf=lambda q: -np.log(np.expm1(-np.log1p(-q) / c)),
    )


@family("fisk")
def _log_logistic(c: Any) -> Family:
    def density(x: Any) -> Product:
        near, far = lambda u: -np.log1p(u**c), lambda u: log_expit(-c * np.log(u))
        survival = either(x < 1, x, (near, 0.5), (far, 1.0))
        return power(x, c - 1) * exp(np.log(c) + 2 * survival)

    return warped(_logistic(), lambda x: c * np.log(x), lambda y: np.exp(y / c), density=density)


@family("gumbel_l")
def _gumbel_of_minima() -> Family:
    return warped(exponential(), _growth, np.log, density=lambda x: exp(x - _growth(x)))


@family("gumbel_r")
def _gumbel_of_maxima() -> Family:
    return mirrored(_gumbel_of_minima())


@family("genextreme")
def _generalised_extreme(c: Any) -> Family:
    def density(x: Any) -> Product:
        at_end = c * x >= 1
        y = log1p_over(-c, np.where(at_end, 0.0, x))
        inside = exp(np.where(at_end, 0.0, (c - 1) * y - _growth(-y)))
        return inside * power(np.where(at_end, 0.0, 1.0), np.where(c == 1, 0.0, 1.0))

    def log_gamma_slope() -> Any:
        """log Γ(1 + c) / c."""
        return c * log_gamma_remainder(c) - np.euler_gamma

    def var() -> Any:
        spread = 4 * log_gamma_remainder(2 * c) - 2 * log_gamma_remainder(c)
        return np.exp(2 * c * log_gamma_slope()) * expm1_over(c * c, spread)

    end = 1 / np.where(c == 0, 1.0, c)
    return warped(
        _gumbel_of_maxima(),
        lambda x: log1p_over(-c, x),
        lambda y: expm1_over(-c, y),
        density=density,
        mean=lambda: np.where(c < -1, np.nan, -expm1_over(c, log_gamma_slope())),
        var=lambda: np.where(c < -0.5, np.nan, var()),
        entropy=lambda: np.euler_gamma * (1 - c) + 1,
        valid=np.isfinite(c),
        support=(np.where(c < 0, end, -np.inf), np.where(c > 0, end, np.inf)),
    )


@family("gennorm")
def _generalised_normal(beta: Any) -> Family:
    log_peak = np.log(beta / 2) - gammaln(1 / beta)

    def size(x: Any) -> Any:  # Where |x| ** beta is smooth, `abs` would lose its curvature at 0.
        return np.where(beta > 1, np.where(x < 0, -x, x), np.abs(x)) ** beta

    def off_centre(x: Any) -> Any:
        tail = 0.5 * special.gammaincc(1 / beta, size(x))
        return np.where(x > 0, 1 - tail, tail)

    def central(x: Any) -> Any:
        return 0.5 + np.exp(log_peak) * x * (1 - size(x) / (beta + 1))

    return symmetric(
        density=lambda x: exp(log_peak - size(x)),
        cdf=lambda x: either(size(x) < 1e-10, x, (central, 0.0), (off_centre, 1.0)),
        var=lambda: np.exp(gammaln(3 / beta) - gammaln(1 / beta)),
    )


_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(32)


@family("skewnorm")
def _skew_normal(a: Any) -> Family:
    def cdf(x: Any, a: Any) -> Any:
        is_light = (x < 0) & (a * x < -2.5)  # There the terms of Owen's formula cancel.
        light = _light_tail(np.where(is_light, x, -1.0), np.where(is_light, a, 3.0))
        return np.where(is_light, light, ndtr(x) - 2 * special.owens_t(x, a))

    return Family(
        density=lambda x: exp(math.log(2) + log_phi(x) + log_ndtr(a * x)),
        cdf=lambda x: cdf(x, a),
        sf=lambda x: cdf(-x, -a),
        valid=np.isfinite(a),
    )


def _light_tail(x: Any, a: Any) -> Any:
    """∫ exp(-x² (1 + t²) / 2) / (π (1 + t²)) dt over t > a, in the variable x² (t² - a²) / 2."""
    squares = np.expand_dims(a * a, -1) + 2 * _NODES / np.expand_dims(x * x, -1)
    integral = np.sum(_WEIGHTS / ((1 + squares) * np.sqrt(squares)), -1)
    return integral * np.exp(-0.5 * x * x * (1 + a * a)) / (math.pi * x * x)


@family("exponnorm")
def _exponentially_modified_normal(k: Any) -> Family:
    def log_excess(x: Any) -> Any:
        return (0.5 / k - x) / k + log_ndtr(x - 1 / k)

    return Family(
        density=lambda x: exp(log_excess(x) - np.log(k)),
        cdf=lambda x: ndtr(x) - np.exp(log_excess(x)),
        sf=lambda x: ndtr(-x) + np.exp(log_excess(x)),
    )
