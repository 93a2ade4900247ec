"""A distribution in standard form, as the formulas for given values of its shape parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.stats

from wengert.library.stats.factors import Product
from wengert.library.stats.limits import either

Formula = Callable[[Any], Any]


class Family(NamedTuple):
    """A formula is used only inside the support, and must give NaN for NaN.

    One that is left out follows from the others, or else is SciPy's own.
    """

    density: Callable[[Any], Product] | None = None
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None
    mean: Callable[[], Any] | None = None
    var: Callable[[], Any] | None = None
    entropy: Callable[[], Any] | None = None
    valid: Any = None  # By default, where all the shape parameters are positive.
    support: tuple[Any, Any] | None = None  # If it depends on them.
    is_open: bool = False  # Whether the density is 0 at the ends, whatever its formula says.


Maker = TypeVar("Maker", bound=Callable[..., Family])
FAMILIES: dict[type, Callable[..., Family]] = {}


def family(*names: str) -> Callable[[Maker], Maker]:
    """Register a function from shape parameters, in SciPy's order, to their formulas."""

    def register(make: Maker) -> Maker:
        FAMILIES.update((type(getattr(scipy.stats, name)), make) for name in names)
        return make

    return register


def completed(known: Family) -> Family:
    """With each tail and its logarithm, if either form of both tails is known."""
    cdf = known.cdf or _after(np.exp, known.logcdf)
    sf = known.sf or _after(np.exp, known.logsf)
    if cdf is None or sf is None:
        return known
    return known._replace(
        cdf=cdf,
        sf=sf,
        logcdf=known.logcdf or _log_of(cdf, sf),
        logsf=known.logsf or _log_of(sf, cdf),
    )


def _log_of(tail: Formula, rest: Formula) -> Formula:
    def formula(x: Any) -> Any:
        share = tail(x)
        is_small = share < 0.5
        return either(is_small, np.where(is_small, share, -rest(x)), (np.log, 1.0), (np.log1p, 0.0))

    return formula


def _after(outer: Callable[[Any], Any] | None, inner: Formula | None) -> Formula | None:
    return None if outer is None or inner is None else lambda x: outer(inner(x))


def warped(base: Family, forward: Formula, inverse: Formula, **rest: Any) -> Family:
    """The X for which `forward(X)`, an increasing function, has the `base` distribution."""
    tails: dict[str, Any] = {
        name: _after(getattr(base, name), forward) for name in ("cdf", "sf", "logcdf", "logsf")
    }
    quantiles: dict[str, Any] = {
        name: _after(inverse, getattr(base, name)) for name in ("ppf", "isf")
    }
    return Family(**tails, **(quantiles | rest))


def mirrored(base: Family) -> Family:
    """The distribution of -X."""
    mean = base.mean
    return base._replace(
        density=_after(base.density, np.negative),
        cdf=_after(base.sf, np.negative),
        sf=_after(base.cdf, np.negative),
        logcdf=_after(base.logsf, np.negative),
        logsf=_after(base.logcdf, np.negative),
        ppf=_after(np.negative, base.isf),
        isf=_after(np.negative, base.ppf),
        mean=None if mean is None else lambda: -mean(),
    )


def symmetric(**formulas: Any) -> Family:
    """A distribution that is its own mirror image, from the formulas for its lower tail."""
    half = Family(**formulas)
    other = mirrored(half)
    return half._replace(sf=other.sf, logsf=other.logsf, isf=other.isf)
