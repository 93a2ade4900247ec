"""Expressions that are smooth where their plain formula cancels, or is 0 / 0."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln, i0, i0e, log_ndtr, zeta

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

_LOG_LARGEST = 709.78
_NEAR = 0.03
_ORDERS = range(14)


def either(condition: Any, x: Any, *choices: tuple[Callable[[Any], Any], Any]) -> Any:
    """One of two functions of `x`. Each comes with a harmless argument, for where it is unused."""
    (first, for_first), (second, for_second) = choices
    return np.where(
        condition,
        first(np.where(condition, x, for_first)),
        second(np.where(condition, for_second, x)),
    )


def overflowing(growth: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function that grows as exp(x), made constant where it is infinite."""
    return lambda x: np.where(x > _LOG_LARGEST, np.inf, growth(np.where(x > _LOG_LARGEST, 0.0, x)))


def _series(coefficients: Sequence[float]) -> Callable[[Any], Any]:
    def evaluate(x: Any) -> Any:
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        return total

    return evaluate


def _through_zero(
    formula: Callable[[Any], Any], coefficients: Sequence[float]
) -> Callable[[Any], Any]:
    return lambda x: either(np.abs(x) < _NEAR, x, (_series(coefficients), 0.0), (formula, 0.5))


_log1p_ratio = _through_zero(lambda u: np.log1p(u) / u, [(-1) ** k / (k + 1) for k in _ORDERS])
_expm1_ratio = _through_zero(
    lambda u: np.expm1(u) / u, [1 / math.factorial(k + 1) for k in _ORDERS]
)
log_gamma_remainder = _through_zero(
    lambda c: (gammaln(1 + c) + np.euler_gamma * c) / c**2,
    [(-1) ** k * float(zeta(k + 2)) / (k + 2) for k in _ORDERS],
)
"""The R(c) of log Γ(1 + c) = c² R(c) - γ c."""


def log1p_over(c: Any, x: Any) -> Any:
    """log(1 + c x) / c, which is x at c = 0."""
    return x * _log1p_ratio(c * x)


def expm1_over(c: Any, x: Any) -> Any:
    """(exp(c x) - 1) / c, which is x at c = 0."""
    return x * _expm1_ratio(c * x)


def log1mexp(x: Any) -> Any:
    """log(1 - exp(x)), for x < 0."""
    near, far = lambda u: np.log(-np.expm1(u)), lambda u: np.log1p(-np.exp(u))
    return either(x > -math.log(2), x, (near, -1.0), (far, -1.0))


def log_i0e(x: Any) -> Any:
    """For x ≥ 0. `i0e` itself has a kink at 0, where only the slope on the right is wanted."""
    return either(x < 1, x, (lambda u: np.log(i0(u)) - u, 0.0), (lambda u: np.log(i0e(u)), 1.0))


def log_half_step(a: Any) -> Any:
    """log(Γ(a + ½) / (Γ(a) √a)), which tends to 0 as a grows."""

    def direct(a: Any) -> Any:
        return gammaln(a + 0.5) - gammaln(a) - 0.5 * np.log(a)

    def asymptotic(a: Any) -> Any:
        return _series([-1 / 8, 1 / 192, -1 / 640, 17 / 14336, -31 / 18432])(1 / (a * a)) / a

    return either(a < 25, a, (direct, 1.0), (asymptotic, 25.0))


def log_normal_below(x: Any) -> Any:
    """`log_ndtr`, constant at infinite bounds."""
    return either(np.isinf(x), x, (lambda u: np.where(u > 0, 0.0, -np.inf), 0.0), (log_ndtr, 0.0))


def log_normal_between(a: Any, b: Any) -> Any:
    """log(Φ(b) - Φ(a)). The upper tail is mirrored onto the lower, where Φ keeps its digits."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    whole = log_normal_below(high)
    return whole + log1mexp(log_normal_below(low) - whole)
