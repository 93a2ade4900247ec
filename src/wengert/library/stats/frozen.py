"""Univariate distributions that hold their parameters, and random draws."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.stats
from scipy.stats import rv_continuous, rv_discrete

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.preconditions import require
from wengert.library.registry import ALWAYS, RULES, implements
from wengert.library.stats.arguments import constant, finished, is_any_active, real_array, stored
from wengert.library.stats.borrowed import overrides
from wengert.library.stats.distribution import Distribution, bound, parameter_names
from wengert.library.tracer import Unsupported, tracer

_CONTINUOUS: Any = type(scipy.stats.uniform())
_DISCRETE: Any = type(scipy.stats.bernoulli(0.5))


@implements(rv_continuous.__call__, rv_continuous.freeze)
def _freeze(dist: Any, /, *args: Any, **kwargs: Any) -> Any:
    if overrides(dist, "freeze"):
        raise Unsupported("the distribution has its own way to freeze")
    d = Distribution(dist, bound(parameter_names(dist), args, kwargs))
    return tracer().new_object(
        _DISCRETE if d.is_discrete else _CONTINUOUS,
        dist=dist,
        args=args,
        kwds=tracer().call(dict, [], kwargs),
        a=d.lower,
        b=d.upper,
    )


def _thawed(dist: Any, name: str, points: Any, args: Any, kwds: Any, options: Any) -> Any:
    return getattr(dist, name)(*points, *args, **kwds, **dict(options))


def _frozen_rule(method: Any, name: str) -> Callable[..., Any]:
    signature = inspect.signature(method)

    def rule(frozen: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(frozen, _CONTINUOUS | _DISCRETE):
            raise Unsupported("the distribution was made by code that has no rule")
        given = signature.bind(frozen, *args, **kwargs)
        given.apply_defaults()
        _, *values = given.arguments.items()
        is_optional = name in ("rvs", "stats")
        points, options = ((), values) if is_optional else ([x for _, x in values], ())
        dist, *parameters = (stored(frozen, field) for field in ("dist", "args", "kwds"))
        return tracer().call(_thawed, [dist, name, points, *parameters, options])

    return rule


_METHODS = (
    "pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "median",
    "interval", "mean", "var", "std", "stats", "entropy", "support", "rvs",
)  # fmt: skip
for _cls in (_CONTINUOUS, _DISCRETE):
    for _name in _METHODS:
        if _method := getattr(_cls, _name, None):
            RULES[_method] = _frozen_rule(_method, _name)


def _frozen_expect(
    dist: Any, names: Any, args: Any, kwds: Any, func: Any, limits: Any, options: Any
) -> Any:
    *shapes, loc, scale = [(dict(zip(names, args)) | kwds).get(name) for name in names]
    place = 0 if loc is None else loc, 1 if scale is None else scale
    return dist.expect(func, shapes, *place, *limits, **dict(options))


@implements(_CONTINUOUS.expect)
def _expect(
    frozen: Any,
    func: Any = None,
    lb: Any = None,
    ub: Any = None,
    conditional: Any = False,
    **more: Any,
) -> Any:
    if not isinstance(frozen, _CONTINUOUS):
        raise Unsupported("it sums a series, or the distribution was made by code that has no rule")
    dist, args, kwds = (stored(frozen, field) for field in ("dist", "args", "kwds"))
    given = [dist, parameter_names(dist), args, kwds, func, (lb, ub, conditional)]
    return tracer().call(_frozen_expect, [*given, tuple(more.items())])


@implements(_CONTINUOUS.random_state.fset)
def _refuse_seed(frozen: Any, seed: Any) -> None:
    raise TraceError(
        "cannot set the attribute `random_state`",
        current.location,
        cause="a distribution that the function has frozen shares its generator with SciPy's own",
        fix="pass `random_state` to `rvs`",
    )


@implements(rv_continuous.rvs)
def _rvs(dist: Any, /, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
    """SciPy's own standard draw, shifted and scaled here."""
    parameters = bound([*parameter_names(dist), "size"], args, kwargs)
    size = parameters.pop("size")
    *shapes, loc, scale = map(real_array, parameters.values())
    if isinstance(dist, rv_discrete) or not is_any_active([*shapes, loc, scale]):
        raise Unsupported("its draws are not a smooth function of the parameters")
    require(np.all(scale >= 0) & np.any(scale > 0), "the scale is positive")
    is_monotone = not overrides(dist, "_rvs") or isinstance(dist, type(scipy.stats.lognorm))
    follows_shapes = is_monotone and is_any_active(shapes)
    held = [constant(x) for x in shapes] if follows_shapes else shapes
    options = {"loc": np.zeros_like(constant(loc + scale), float), "size": size}
    options["random_state"] = random_state
    z = tracer().without_rule(rv_continuous.rvs, [dist, *held], options, _REJECTS)
    if follows_shapes:  # The draw stays at the same quantile as they change.
        moved = RULES[rv_continuous.ppf](dist, RULES[rv_continuous.cdf](dist, z, *held), *shapes)
        z = z + (moved - constant(moved))
    return finished(z * scale + loc)


_REJECTS = "its draws are not a smooth function of the shape parameters"

ALWAYS.update((rv_continuous.__call__, rv_continuous.freeze, rv_continuous.rvs, _CONTINUOUS.rvs))
