"""The Dirichlet and multinomial distributions."""

from typing import Any

import numpy as np
import scipy.stats
from scipy.special import gammaln

from wengert.library.preconditions import require
from wengert.library.registry import ALWAYS, implements
from wengert.library.stats.arguments import (
    constant,
    doubles,
    finished,
    real_array,
    squeezed,
    stored,
)
from wengert.library.stats.factors import Product, power
from wengert.library.stats.multivariate import stand_in
from wengert.warning_filters import filtered

_DIRICHLET: Any = type(scipy.stats.dirichlet)
_MULTINOMIAL: Any = type(scipy.stats.multinomial)
_COMPOUND: Any = type(scipy.stats.dirichlet_multinomial)
_FROZEN_DIRICHLET: Any = type(scipy.stats.dirichlet([1, 1]))
_FROZEN_MULTINOMIAL: Any = type(scipy.stats.multinomial(1, [0.5, 0.5]))
_FROZEN_COMPOUND: Any = type(scipy.stats.dirichlet_multinomial([1, 1], [1]))


def _rounded(y: Any, *arguments: Any) -> Any:
    """In single precision if all the arguments are."""
    is_single = all(real_array(x).dtype == np.float32 for x in arguments)
    return y.astype(np.float32) if is_single else y


def _concentrations(alpha: Any) -> Any:
    alpha = doubles(alpha)
    if alpha.ndim != 1:
        raise ValueError("the concentrations are not a vector")
    require(~(alpha <= 0), "the concentrations are positive")
    return alpha


def _dirichlet(x: Any, alpha: Any) -> tuple[Any, Product]:
    """The logarithm of the normalising factor, and a factor for each part along the last axis."""
    x, concentrations = real_array(x).T, _concentrations(alpha)
    if x.ndim not in (1, 2) or len(concentrations) - x.shape[-1] not in (0, 1):
        raise ValueError("the proportions have the wrong shape")
    if x.shape[-1] < len(concentrations):
        x = np.concatenate([x, 1 - np.sum(x, -1, keepdims=True)], -1)
    is_wrong = (x < 0) | (x > 1) | ((x == 0) & (concentrations < 1))
    is_wrong |= np.abs(np.sum(x, -1, keepdims=True) - 1.0) > 1e-9
    require(~is_wrong, "the proportions lie in the simplex")
    log_factor = gammaln(np.sum(concentrations)) - np.sum(gammaln(concentrations))
    return log_factor, power(doubles(x), concentrations - 1)


@implements(_DIRICHLET.logpdf)
def _dirichlet_logpdf(dist: Any, x: Any, alpha: Any) -> Any:
    log_factor, parts = _dirichlet(x, alpha)
    return squeezed(_rounded(log_factor + np.sum(parts.log_with_flat_edges(), -1), x, alpha))


@implements(_DIRICHLET.pdf)
def _dirichlet_pdf(dist: Any, x: Any, alpha: Any) -> Any:
    log_factor, parts = _dirichlet(x, alpha)
    return squeezed(_rounded(parts.product_along_rows(log_factor), x, alpha))


def _last_is_replaced() -> bool:
    """Older versions of SciPy complete probabilities whose sum is not 1. Newer ones give NaN."""
    with filtered("ignore"):
        return not np.isnan(scipy.stats.multinomial.pmf([1, 0], 1, [0.5, 0.25]))


_LAST_IS_REPLACED = _last_is_replaced()


def _probabilities(given: Any) -> Any:
    p = doubles(given)
    rest = 1 - np.sum(p[..., :-1], -1, keepdims=True)
    tolerance = 10 * np.finfo(np.result_type(real_array(given).dtype, np.float32)).eps
    is_off = np.abs(1 - np.sum(p, -1, keepdims=True)) > tolerance
    if not _LAST_IS_REPLACED:
        return p * np.where(is_off, np.nan, 1.0)
    # All around a point of the simplex, the last probability is what the others leave. So that
    # gives the slope, unless it is so small that the difference would lose its digits.
    last = p[..., -1:]
    last = np.where(last > 1e-6, constant(last) + (rest - constant(rest)), last)
    return np.concatenate([p[..., :-1], np.where(is_off, rest, last)], -1)


def _multinomial(x: Any, n: Any, p: Any) -> tuple[Any, Product, Any]:
    """As for `_dirichlet`, and which counts are impossible."""
    x, n, p = doubles(x), np.trunc(doubles(n)), _probabilities(p)
    if x.shape[-1] != p.shape[-1]:
        raise ValueError("the counts and the probabilities differ in number")
    is_invalid = (n < 0) | np.any(~((p >= 0) & (p <= 1)), -1)
    is_impossible = np.any((x != np.trunc(x)) | (x < 0), -1) | (np.sum(x, -1) != n)
    counts = np.where(is_impossible[..., None], 0.0, np.trunc(x))
    log_orders = gammaln(n + 1) - np.sum(gammaln(counts + 1), -1)
    return (
        log_orders + np.where(is_invalid, np.nan, 0.0),
        power(p, counts),
        is_impossible & ~is_invalid,
    )


@implements(_MULTINOMIAL.logpmf)
def _multinomial_logpmf(dist: Any, x: Any, n: Any, p: Any) -> Any:
    log_orders, parts, is_impossible = _multinomial(x, n, p)
    return np.where(is_impossible, -np.inf, log_orders + np.sum(parts.log(), -1))


@implements(_MULTINOMIAL.pmf)
def _multinomial_pmf(dist: Any, x: Any, n: Any, p: Any) -> Any:
    log_orders, parts, is_impossible = _multinomial(x, n, p)
    return finished(np.where(is_impossible, 0.0, parts.product_along_rows(log_orders)))


@implements(_COMPOUND.logpmf)
def _compound_logpmf(dist: Any, x: Any, alpha: Any, n: Any) -> Any:
    given = x, alpha, n
    x, alpha = np.broadcast_arrays(doubles(x), doubles(alpha))
    n, total = doubles(n), np.sum(alpha, -1)
    for counts in (x, n):
        require((counts >= 0) & (counts == np.floor(counts)), "the counts are whole numbers")
    require(~(alpha <= 0), "the concentrations are positive")
    x, n = np.floor(x), np.floor(n)
    parts = np.sum(gammaln(x + alpha) - gammaln(alpha) - gammaln(x + 1), -1)
    y = gammaln(total) + gammaln(n + 1) - gammaln(n + total) + parts
    return finished(_rounded(np.where(np.sum(x, -1) == n, y, -np.inf), *given))


@implements(_COMPOUND.pmf)
def _compound_pmf(dist: Any, x: Any, alpha: Any, n: Any) -> Any:
    return np.exp(_compound_logpmf(dist, x, alpha, n))


@implements(_DIRICHLET.__call__)
def _freeze_dirichlet(dist: Any, alpha: Any) -> Any:
    _concentrations(alpha)
    return stand_in(dist, _FROZEN_DIRICHLET, {"alpha": real_array(alpha)})


@implements(_MULTINOMIAL.__call__)
def _freeze_multinomial(dist: Any, n: Any, p: Any) -> Any:
    return stand_in(dist, _FROZEN_MULTINOMIAL, {"n": n, "p": np.copy(real_array(p))})


@implements(_COMPOUND.__call__)
def _freeze_compound(dist: Any, alpha: Any, n: Any) -> Any:
    require(~(doubles(alpha) <= 0), "the concentrations are positive")
    return stand_in(dist, _FROZEN_COMPOUND, {"alpha": alpha, "n": n})


implements(_FROZEN_DIRICHLET.logpdf)(lambda d, x: _dirichlet_logpdf(d, x, stored(d, "alpha")))
implements(_FROZEN_DIRICHLET.pdf)(lambda d, x: _dirichlet_pdf(d, x, stored(d, "alpha")))

ALWAYS.update((_DIRICHLET.__call__, _MULTINOMIAL.__call__, _COMPOUND.__call__))
