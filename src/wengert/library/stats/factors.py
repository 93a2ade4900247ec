"""Densities as products of powers and exponentials.

One product gives a density and its logarithm. Neither can be had from the other: the density
underflows in the tails, and the logarithm has no slope where a base is 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlog1py, xlogy

_LOG_HUGE = 700.0


class _Power(NamedTuple):
    """`x ** exponent`, or `(1 - x) ** exponent`, which must not round the difference."""

    x: Any
    exponent: Any
    is_complement: bool

    @property
    def base(self) -> Any:
        return 1 - self.x if self.is_complement else self.x

    def log(self) -> Any:
        if self.is_complement:
            return xlog1py(self.exponent, -self.x)
        return xlogy(self.exponent, self.x)

    def value_where(self, is_zero: Any) -> Any:
        """The power where the base is 0, and 1 elsewhere.

        The derivatives of a fractional power are 0 or infinite there. They are taken to be 0, as
        they are just outside the support.
        """
        is_whole = self.exponent == np.floor(self.exponent)
        fractional = np.where(is_zero & ~is_whole, np.where(self.exponent > 0, 0.0, np.inf), 1.0)
        return fractional * np.where(is_zero & is_whole, self.base, 1.0) ** self.exponent

    def log_unless(self, skipped: Any) -> Any:
        """The logarithm, but 0 where it is `skipped`."""
        if self.is_complement:
            return self.exponent * np.log1p(-np.where(skipped, 0.0, self.x))
        return self.exponent * np.log(np.where(skipped, 1.0, self.x))


@dataclass(frozen=True)
class Product:
    exponent: Any
    powers: tuple[_Power, ...] = ()

    def __mul__(self, other: Product) -> Product:
        return Product(self.exponent + other.exponent, self.powers + other.powers)

    def value(self) -> Any:
        return _joined(*self._split()) if self.powers else np.exp(self.exponent)

    def product_along_rows(self, log_coefficient: Any) -> Any:
        vanishing, log_rest = self._split()
        return _joined(np.prod(vanishing, -1), np.sum(log_rest, -1) + log_coefficient)

    def _split(self) -> tuple[Any, Any]:
        """The powers of 0, and the logarithm of the other factors."""
        vanishing, log_rest = 1.0, self.exponent
        for factor in self.powers:
            is_zero = factor.base == 0
            vanishing = vanishing * factor.value_where(is_zero)
            log_rest = log_rest + factor.log_unless(is_zero)
        return vanishing, log_rest

    def log(self) -> Any:
        return sum((factor.log() for factor in self.powers), self.exponent)

    def log_with_flat_edges(self) -> Any:
        """The same value. Where a base of 0 makes it infinite, it is constant, as it is beyond."""
        _, total = self._split()
        for factor in self.powers:
            is_pole = (factor.base == 0) & (factor.exponent != 0) & ~np.isnan(total)
            total = np.where(is_pole, np.where(factor.exponent > 0, -np.inf, np.inf), total)
        return total


def _joined(vanishing: Any, log_rest: Any) -> Any:
    """A huge coefficient may stand beside a factor of 0, and must not overflow."""
    return vanishing * np.exp(np.where(log_rest > _LOG_HUGE, _LOG_HUGE, log_rest))


def exp(exponent: Any) -> Product:
    return Product(exponent)


def power(x: Any, exponent: Any) -> Product:
    return Product(0.0, (_Power(x, exponent, False),))


def complement_power(x: Any, exponent: Any) -> Product:
    """`(1 - x) ** exponent`."""
    return Product(0.0, (_Power(x, exponent, True),))
