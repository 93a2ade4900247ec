"""One distribution with its arguments: which formulas apply, and where."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from wengert.library.preconditions import require
from wengert.library.stats.arguments import constant, doubles, is_any_active, real_array, stored
from wengert.library.stats.borrowed import STOCK, Borrowed, overrides
from wengert.library.stats.factors import exp
from wengert.library.stats.family import FAMILIES, Family, completed
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete

_LOG_UNDERFLOW = -745.14


def _setting(dist: Any, name: str) -> Any:
    """An attribute. That of one of SciPy's own distributions follows from the class, mostly."""
    values = {getattr(stock, name) for stock in STOCK.get(type(dist), ())}
    return values.pop() if len(values) == 1 else stored(dist, name)


def parameter_names(dist: Any) -> list[str]:
    """The shape parameters, `loc`, and `scale` if there is one."""
    if not isinstance(dist, rv_continuous | rv_discrete):
        raise Unsupported("the distribution was made by code that has no rule")
    is_stock = any(
        (dist.a, dist.b, dist.shapes) == (stock.a, stock.b, stock.shapes)
        for stock in STOCK.get(type(dist), ())
    )
    is_users = not type(dist).__module__.startswith("scipy.")
    if not (is_stock or is_users) or overrides(dist, "_nonzero"):
        raise Unsupported("it has no rule for this kind of distribution")
    if not np.isnan(dist.badvalue if is_stock else concrete(stored(dist, "badvalue"))):
        raise Unsupported("`badvalue` is not NaN")
    shapes = (_setting(dist, "shapes") or "").replace(",", " ").split()
    return [*shapes, "loc"] if isinstance(dist, rv_discrete) else [*shapes, "loc", "scale"]


def bound(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = {"loc": 0, "scale": 1, "size": None, "moments": "mv"}
    kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    parameters = [inspect.Parameter(n, kind, default=defaults.get(n, required)) for n in names]
    found = inspect.Signature(parameters).bind(*args, **kwargs)
    found.apply_defaults()
    return dict(found.arguments)


class Distribution:
    def __init__(self, dist: Any, parameters: dict[str, Any]) -> None:
        self.dist, self.is_discrete = dist, isinstance(dist, rv_discrete)
        given = {name: real_array(x) for name, x in parameters.items()}
        self.loc: Any = given.pop("loc")
        self.scale: Any = given.pop("scale", 1)
        self.shapes = [doubles(x) for x in given.values()]
        self.borrowed = borrowed = Borrowed(dist, list(given.values()))
        if make := FAMILIES.get(type(dist)):
            self.family = completed(make(*self.shapes))
        else:
            self.family = Family(
                valid=borrowed.valid(), support=borrowed.support(), is_open=borrowed.is_open()
            )
        self.lower, self.upper = self.family.support or (_setting(dist, "a"), _setting(dist, "b"))

    @functools.cached_property
    def unit(self) -> Any:
        """1 where the parameters are valid. Elsewhere NaN, which reaches the derivatives too."""
        valid = self.family.valid
        if valid is None:
            valid = functools.reduce(np.logical_and, (x > 0 for x in self.shapes), True)
        shapes = np.broadcast_arrays(valid, *self.shapes)
        return np.where(shapes[0] & (self.scale > 0) & ~np.isnan(self.loc), 1.0, np.nan)

    def standardised(self, x: Any) -> Any:
        shifted = np.subtract(real_array(x), self.loc)
        return doubles(shifted if self.is_discrete else shifted / self.scale) * self.unit

    def interior(self) -> Any:
        """A point at which the formulas are finite, to stand in for those outside the support."""
        lower, upper = constant(self.lower), constant(self.upper)
        step = 0 if self.is_discrete else np.minimum((upper - lower) / 2, 1)
        return np.where(lower == -np.inf, np.minimum(upper - 1, 0), lower + step)

    def leave_to_scipy_unless_active(self, *points: Any) -> None:
        """With nothing to differentiate, SciPy's own formulas are best run by SciPy."""
        values = (*points, *self.shapes, self.loc, self.scale)
        if type(self.dist) in STOCK and not is_any_active(values):
            raise Unsupported("it has no formula for this distribution")

    def density(self, is_log: bool, x: Any, scale: Any = 1.0) -> Any:
        """At a standardised point, and divided by `scale`."""
        name, log_scale = "pmf" if self.is_discrete else "pdf", np.log(scale) * self.unit
        if self.family.density is None:
            y = _or_nan(self._borrowed_density(name, is_log, x), x)
            return y - log_scale if is_log else y / scale
        product = self.family.density(x)
        if not is_log:
            return product.value() / (scale * self.unit)
        product *= exp(-log_scale)
        y = product.log() if self.is_discrete else product.log_with_flat_edges()
        return self._underflowed(f"log{name}", y, log_scale)

    def _borrowed_density(self, name: str, is_log: bool, x: Any) -> Any:
        self.leave_to_scipy_unless_active(x)
        if is_log and (formula := self.borrowed.formula(f"log{name}")):
            return formula(x)
        if formula := self.borrowed.formula(name):
            value = formula(x)
        elif self.is_discrete and (cdf := self.borrowed.formula("cdf")):
            value = cdf(x) - cdf(x - 1)
        else:
            raise Unsupported("the distribution has no formula for its density")
        return np.log(value) if is_log else value

    def tail(self, name: str, x: Any) -> Any:
        """`cdf`, `sf`, `logcdf` or `logsf`."""
        if formula := getattr(self.family, name):
            return self._underflowed(name, formula(x))
        self.leave_to_scipy_unless_active(x)
        own = self.borrowed.formula
        cdf = own("cdf") or self._accumulated
        sf = own("sf") or (lambda x: 1 - cdf(x))
        tails = completed(Family(cdf=cdf, sf=sf, logcdf=own("logcdf"), logsf=own("logsf")))
        return _or_nan(getattr(tails, name)(x), x)

    def _accumulated(self, x: Any) -> Any:
        """The distribution function of a class that defines only its density."""
        if not self.is_discrete:
            raise Unsupported("SciPy integrates the density numerically")
        first = constant(self.lower)
        require(np.isfinite(first), "the support has a least point")
        terms = np.where(np.isnan(x), 0, constant(x) - first)
        steps = np.arange(concrete(np.max(terms, initial=0).astype(int)) + 1.0)
        points = first + steps.reshape(-1, *[1] * np.ndim(x))
        masses = self.density(False, np.where(points <= self.upper, points, first))
        return np.sum(np.where(points <= x, masses, 0.0), 0)

    def quantile(self, name: str, q: Any) -> Any:
        """`ppf` or `isf`, for 0 < q < 1."""
        if formula := getattr(self.family, name):
            return formula(q)
        self.leave_to_scipy_unless_active(q)
        if type(self.dist) not in FAMILIES and (formula := self.borrowed.formula(name)):
            return _or_nan(formula(q), q)
        return self._inverted(name, q)

    def _inverted(self, name: str, q: Any) -> Any:
        """SciPy's root is a constant. Newton's steps from it give the derivatives, to order 7."""
        held = [constant(x) for x in (q, *self.shapes)]
        x = root = tracer().without_rule(getattr(rv_continuous, name), [self.dist, *held], {}, "")
        if not is_any_active([q, *self.shapes]):
            return root
        tail, sign = ("cdf", 1) if name == "ppf" else ("sf", -1)
        for _ in range(3):
            x = x - sign * (self.tail(tail, x) - q) / self.density(False, x)
        return root + (x - constant(x))

    def _underflowed(self, name: str, y: Any, log_scale: Any = 0.0) -> Any:
        """Where SciPy takes the logarithm of a number that has underflowed, the value is -inf."""
        if not name.startswith("log") or overrides(self.dist, f"_{name}"):
            return y
        return y + np.where(y < _LOG_UNDERFLOW - log_scale, -np.inf, 0.0)


def _or_nan(y: Any, x: Any) -> Any:
    return y * np.where(np.isnan(x), np.nan, 1.0)
