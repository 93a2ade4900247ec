"""The formulas that a distribution's class defines for itself, followed like the user's code.

They are the methods that SciPy documents for subclasses: `_pdf`, `_cdf`, `_argcheck` and so on.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from scipy.stats import rv_continuous, rv_discrete

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.preconditions import holds
from wengert.library.registry import interpreted
from wengert.library.stats.arguments import doubles, is_any_active, real_array, stored
from wengert.library.stats.family import Formula
from wengert.library.tracer import Unsupported, tracer

_UNUSUAL = {"levy_stable", "poisson_binom"}  # One has settings, and one a vector as its parameter.
STOCK: dict[type, list[Any]] = {}  # SciPy's own distributions, by class.
for _name, _dist in vars(scipy.stats).items():
    if isinstance(_dist, rv_continuous | rv_discrete) and _name not in _UNUSUAL:
        STOCK.setdefault(type(_dist), []).append(_dist)
# These switch to a formula without a shape parameter when it is near 0, and so lose its slope.
_SWITCHES = {"kappa4": 0.0, "pearson3": 1.6e-5, "tukeylambda": 1e-4}
_TWINS: dict[str, Any] = {}


def _twin(name: str) -> Any:
    return _TWINS[name]


def overrides(dist: Any, method: str) -> bool:
    base = rv_discrete if isinstance(dist, rv_discrete) else rv_continuous
    return getattr(type(dist), method, None) is not getattr(base, method, None)


class Borrowed:
    """The methods of a distribution, with its shape parameters filled in."""

    def __init__(self, dist: Any, shapes: Sequence[Any]) -> None:
        self.dist, self.shapes = dist, shapes

    def _method(self, name: str) -> Any:
        dist = self.dist
        if type(dist) in STOCK:
            # One that the user holds is a black box. A copy that only a library holds is not.
            if (key := type(dist).__name__) not in _TWINS:
                _TWINS[key] = copy.copy(STOCK[type(dist)][0])
            dist = tracer().call(_twin, [key])
        return stored(dist, name)

    def _entrywise(self, function: Any, *points: Any, **options: Any) -> tuple[Any, Any]:
        """The result on vectors of one length, as SciPy passes them, and the way back."""
        self._refuse_at_switch()
        arrays = np.broadcast_arrays(*points, *self.shapes)
        shape = np.shape(arrays[0]) if arrays else ()
        found = tracer().call(function, [np.ravel(x).copy() for x in arrays], options)
        size = int(np.prod(shape))
        return found, lambda y: np.reshape(np.broadcast_to(doubles(y), (size,)), shape)

    def _refuse_at_switch(self) -> None:
        width = _SWITCHES.get(self.dist.name) if type(self.dist) in STOCK else None
        for shape in self.shapes if width is not None else ():
            if is_any_active([shape]) and not holds(~(np.abs(shape) <= width), "a shape is not 0"):
                raise TraceError(
                    f"cannot differentiate scipy.stats.{self.dist.name} by a shape parameter of 0",
                    current.location,
                    cause="SciPy switches there to a formula that does not depend on it",
                    fix="start from a small value, such as 0.01",
                )

    def valid(self) -> Any:
        if not overrides(self.dist, "_argcheck"):
            return None
        return real_array(tracer().call(self._method("_argcheck"), self.shapes)) != 0

    def support(self) -> tuple[Any, Any] | None:
        if not overrides(self.dist, "_get_support"):
            return None
        lower, upper = tracer().call(self._method("_get_support"), self.shapes)
        return doubles(lower), doubles(upper)

    def is_open(self) -> bool:
        if not overrides(self.dist, "_support_mask"):
            return False
        if type(self.dist)._support_mask is getattr(rv_continuous, "_open_support_mask", None):
            return True
        raise Unsupported("the distribution has its own test of its support")

    def formula(self, name: str) -> Formula | None:
        """`_logpdf` for "logpdf", and so on, unless the class leaves it to SciPy's default."""
        if not overrides(self.dist, f"_{name}"):
            return None

        def evaluate(x: Any) -> Any:
            found, restore = self._entrywise(self._method(f"_{name}"), x)
            return restore(found)

        return evaluate

    def moment(self, letter: str) -> Any:
        """The mean, variance, skewness or kurtosis, by its initial."""
        options = {"moments": letter} if getattr(self.dist, "_stats_has_moments", False) else {}
        if overrides(self.dist, "_stats"):
            found, restore = self._entrywise(self._method("_stats"), **options)
            if (value := found["mvsk".index(letter)]) is not None:
                return restore(value)
        if letter not in "mv" or not overrides(self.dist, "_munp"):
            raise Unsupported("SciPy has no formula for this moment")
        if letter == "m":
            return self._raw_moment(1)
        mean = self.moment("m")
        return np.where(np.isinf(mean), np.inf, self._raw_moment(2) - mean**2)

    def _raw_moment(self, order: int) -> Any:
        found, restore = self._entrywise(tracer().call(partial, [self._method("_munp"), order]))
        return restore(found)

    def entropy(self) -> Any:
        if not overrides(self.dist, "_entropy"):
            raise Unsupported("SciPy has no formula for this entropy")
        found, restore = self._entrywise(
            tracer().call(partial, [_for_each, self._method("_entropy")])
        )
        return restore(found)


def _apply_where(
    cond: Any, args: Any, f1: Any, f2: Any = None, *, fill_value: Any = None, xp: Any = None
) -> Any:
    """SciPy's way to keep a formula from the entries that it does not suit."""
    arrays = args if isinstance(args, tuple) else (args,)
    return np.where(cond, f1(*arrays), fill_value if f2 is None else f2(*arrays))


for _package in ("scipy._lib", "scipy._external"):  # It moved in 1.18.
    if _real := getattr(sys.modules.get(f"{_package}.array_api_extra"), "apply_where", None):
        interpreted(_real)(_apply_where)


def _for_each(function: Callable[..., Any], *vectors: Any) -> Any:
    if not vectors:
        return function()
    found = np.zeros(len(vectors[0]))
    for k in range(len(found)):
        found[k] = function(*[x[k] for x in vectors])
    return found
