"""The methods of `rv_continuous` and `rv_discrete`.

Each shifts and scales its argument, applies a formula inside the support, and gives a constant
outside it. There the formula is given a harmless point, so that no NaN reaches a derivative.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from wengert.library.preconditions import require
from wengert.library.registry import RULES
from wengert.library.stats.arguments import doubles, finished, is_any_active
from wengert.library.stats.distribution import Distribution, bound, parameter_names
from wengert.library.tracer import Unsupported


def _density(is_log: bool, d: Distribution, x: Any) -> Any:
    z = d.standardised(x)
    below, above = (np.less_equal, np.greater_equal) if d.family.is_open else (np.less, np.greater)
    outside = below(z, d.lower) | above(z, d.upper) | np.isinf(z)
    if d.is_discrete:
        outside = outside | (np.floor(z) < z)
    y = d.density(is_log, np.where(outside, d.interior(), z), doubles(d.scale))
    return np.where(outside, -np.inf if is_log else 0.0, y)


_ENDS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-np.inf, 0.0), "logsf": (0.0, -np.inf)}


def _tail(name: str, d: Distribution, x: Any) -> Any:
    z = d.standardised(x)
    below, above = z <= d.lower, z >= d.upper
    if d.is_discrete:
        below = (z < d.lower) | (z == -np.inf)
        z = np.floor(z) * d.unit
    y = d.tail(name, np.where(below | above, d.interior(), z)) * d.unit
    return np.where(above, _ENDS[name][1], np.where(below, _ENDS[name][0], y))


def _ends(d: Distribution) -> tuple[Any, ...]:
    """The ends of the support, shifted and scaled. An infinite one stays where it is."""
    return tuple(
        np.where(np.isinf(end), end, np.where(np.isinf(end), 0.0, end) * d.scale + d.loc) * d.unit
        for end in map(doubles, (d.lower, d.upper))
    )


def _support(d: Distribution) -> tuple[Any, ...]:
    if d.is_discrete or not is_any_active([*d.shapes, d.loc, d.scale]):
        raise Unsupported("it has a rule for a continuous distribution that is differentiated only")
    return _ends(d)


def _quantile(name: str, d: Distribution, q: Any) -> Any:
    if d.is_discrete:
        raise Unsupported("a quantile of a discrete distribution has no rule")
    q = doubles(q)
    inside = (q > 0) & (q < 1)
    y = d.quantile(name, np.where(inside, q, 0.5) * d.unit) * d.scale + d.loc
    first, last = _ends(d) if name == "ppf" else _ends(d)[::-1]
    return np.where(inside, y, np.where(q == 0, first, np.where(q == 1, last, np.nan)))


def _interval(d: Distribution, confidence: Any) -> tuple[Any, ...]:
    level = doubles(confidence)
    require(~((level < 0) | (level > 1)), "a confidence is between 0 and 1")
    return tuple(_quantile("ppf", d, (1 + sign * level) / 2) for sign in (-1, 1))


def _moment(letter: str, d: Distribution) -> Any:
    if formula := {"m": d.family.mean, "v": d.family.var}.get(letter):
        y = formula()
    else:
        d.leave_to_scipy_unless_active()
        y = d.borrowed.moment(letter)
    if letter == "m":
        return (y * d.scale + d.loc) * d.unit
    return (y * d.scale * d.scale if letter == "v" else y) * d.unit


def _entropy(d: Distribution) -> Any:
    if d.family.entropy is None:
        d.leave_to_scipy_unless_active()
    return ((d.family.entropy or d.borrowed.entropy)() + np.log(doubles(d.scale))) * d.unit


def _stats(dist: Any, /, *args: Any, **kwargs: Any) -> Any:
    parameters = bound([*parameter_names(dist), "moments"], args, kwargs)
    wanted = parameters.pop("moments")
    d = Distribution(dist, parameters)
    found = tuple(finished(_moment(letter, d)) for letter in "mvsk" if letter in wanted)
    return found[0] if len(found) == 1 else found


def _nnlf(dist: Any, theta: Any, x: Any) -> Any:
    if isinstance(dist, rv_discrete) or np.ndim(x := doubles(x)) != 1:
        raise Unsupported("it has a rule for one sample of a continuous distribution only")
    d = Distribution(dist, bound(parameter_names(dist), list(theta), {}))
    total = -np.sum(_density(True, d, x))
    return finished(np.where(total < np.inf, total, np.inf))


def _rule(method: Callable[..., Any], leading: list[str]) -> Callable[..., Any]:
    def rule(dist: Any, /, *args: Any, **kwargs: Any) -> Any:
        parameters = bound([*leading, *parameter_names(dist)], args, kwargs)
        points = [parameters.pop(name) for name in leading]
        found = method(Distribution(dist, parameters), *points)
        return tuple(map(finished, found)) if isinstance(found, tuple) else finished(found)

    return rule


def _register() -> None:
    for cls, point, density in ((rv_continuous, "x", "pdf"), (rv_discrete, "k", "pmf")):
        rules = {
            density: _rule(functools.partial(_density, False), [point]),
            f"log{density}": _rule(functools.partial(_density, True), [point]),
            **{name: _rule(functools.partial(_tail, name), [point]) for name in _ENDS},
            "mean": _rule(functools.partial(_moment, "m"), []),
            "var": _rule(functools.partial(_moment, "v"), []),
            "std": _rule(lambda d: np.sqrt(_moment("v", d)), []),
            "entropy": _rule(_entropy, []),
            "stats": _stats,
            "support": _rule(_support, []),
        }
        RULES.update((getattr(cls, name), rule) for name, rule in rules.items())
    rules = {
        "ppf": _rule(functools.partial(_quantile, "ppf"), ["q"]),
        "isf": _rule(functools.partial(_quantile, "isf"), ["q"]),
        "median": _rule(lambda d: _quantile("ppf", d, 0.5), []),
        "interval": _rule(_interval, ["confidence"]),
        "nnlf": _nnlf,
    }
    RULES.update((getattr(rv_continuous, name), rule) for name, rule in rules.items())


_register()
