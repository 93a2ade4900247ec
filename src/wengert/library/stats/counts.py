"""Distributions on the integers. Their tails are asked only at integers."""

from typing import Any

import numpy as np
from scipy import special
from scipy.special import betaln, gammaln

from wengert.library.stats.factors import Product, complement_power, exp, power
from wengert.library.stats.family import Family, family
from wengert.library.stats.limits import either


def _is_count(n: Any) -> Any:
    return (n >= 0) & (n == np.floor(n))


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _log_choices(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


@family("poisson")
def _poisson(mu: Any) -> Family:
    return Family(
        density=lambda k: power(mu, k) * exp(-gammaln(k + 1) - mu),
        cdf=lambda k: special.gammaincc(k + 1, mu),
        sf=lambda k: special.gammainc(k + 1, mu),
        mean=lambda: mu,
        var=lambda: mu,
        valid=mu >= 0,
    )


@family("bernoulli")
def _bernoulli(p: Any) -> Family:
    return Family(
        density=lambda k: power(p, k) * complement_power(p, 1 - k),
        cdf=lambda k: 1 - p + k,
        sf=lambda k: p - k,
        mean=lambda: p,
        var=lambda: p * (1 - p),
        entropy=lambda: special.entr(p) + special.entr(1 - p),
        valid=_is_probability(p),
    )


@family("binom")
def _binomial(n: Any, p: Any) -> Family:
    return Family(
        density=lambda k: power(p, k) * complement_power(p, n - k) * exp(_log_choices(n, k)),
        cdf=lambda k: special.betaincc(k + 1, np.maximum(n - k, 0.5), p),  # Harmless at n = 0.
        sf=lambda k: special.betainc(k + 1, np.maximum(n - k, 0.5), p),
        mean=lambda: n * p,
        var=lambda: n * p * (1 - p),
        valid=_is_count(n) & _is_probability(p),
        support=(0.0, n),
    )


@family("nbinom")
def _negative_binomial(n: Any, p: Any) -> Family:
    def density(k: Any) -> Product:
        log_orders = gammaln(n + k) - gammaln(k + 1) - gammaln(n)
        return complement_power(p, k) * exp(log_orders + n * np.log(p))

    return Family(
        density=density,
        cdf=lambda k: special.betainc(n, k + 1, p),
        sf=lambda k: special.betaincc(n, k + 1, p),
        mean=lambda: n * (1 - p) / p,
        var=lambda: n * (1 - p) / p**2,
        valid=(n > 0) & (p > 0) & (p <= 1),
    )


@family("geom")
def _geometric(p: Any) -> Family:
    def cdf(k: Any) -> Any:
        small, large = lambda p: -np.expm1(k * np.log1p(-p)), lambda p: 1 - (1 - p) ** k
        return either(p < 0.5, p, (small, 0.25), (large, 0.75))

    return Family(
        density=lambda k: complement_power(p, k - 1) * exp(np.log(p)),
        cdf=cdf,
        sf=lambda k: complement_power(p, k).value(),
        logsf=lambda k: k * np.log1p(-p),
        mean=lambda: 1 / p,
        var=lambda: (1 - p) / p**2,
        valid=(p > 0) & (p <= 1),
    )


@family("betabinom")
def _beta_binomial(n: Any, a: Any, b: Any) -> Family:
    return Family(
        density=lambda k: exp(_log_choices(n, k) + betaln(k + a, n - k + b) - betaln(a, b)),
        valid=_is_count(n) & (a > 0) & (b > 0),
        support=(0.0, n),
    )


@family("skellam")
def _skellam(mu1: Any, mu2: Any) -> Family:
    def density(k: Any) -> Product:
        root1, root2 = np.sqrt(mu1), np.sqrt(mu2)
        bessel = special.ive(np.abs(np.floor(k)), 2 * root1 * root2)
        return power(bessel, 1) * exp(k * np.log(root1 / root2) - (root1 - root2) ** 2)

    return Family(density=density, mean=lambda: mu1 - mu2, var=lambda: mu1 + mu2)
