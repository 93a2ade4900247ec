"""What the multivariate distributions share: a density with its logarithm, and freezing."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.library.registry import RULES, Rule
from wengert.library.stats.arguments import squeezed
from wengert.library.tracer import tracer
from wengert.library.values import Array


def frozen_density_rules(cls: Any) -> Callable[[Rule], Rule]:
    """Make `logpdf` and `pdf` from a function of the object and the method's arguments."""

    def register(log_density: Rule) -> Rule:
        RULES[cls.logpdf] = lambda *args, **kwargs: squeezed(log_density(*args, **kwargs))
        RULES[cls.pdf] = lambda *args, **kwargs: squeezed(np.exp(log_density(*args, **kwargs)))
        return log_density

    return register


def density_rules(cls: Any) -> Callable[[Rule], Rule]:
    """The same, from a function of the method's arguments alone."""

    def register(log_density: Rule) -> Rule:
        frozen_density_rules(cls)(lambda _, /, *args, **kwargs: log_density(*args, **kwargs))
        return log_density

    return register


class Frozen:
    """Stands for a distribution that is frozen from traced parameters.

    SciPy's own would factorise its matrices by eigenvectors. This one passes the parameters to the
    unfrozen methods, and makes SciPy's own only to answer anything else. It is plain Python, so it
    still works if it outlives the call.
    """

    _make: Callable[[], Any]
    _draw: Callable[..., Any]

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        return self._draw(size=size, random_state=random_state)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "python_type":  # Capture asks everything for that.
            raise AttributeError(name)
        return getattr(self._make(), name)


_FACTORISED = ("cov", "shape", "scale", "rowcov", "colcov")  # Later writes do not reach these.
_FORWARDED = ("logpdf", "pdf", "logpmf", "pmf", "entropy", "mean", "var", "cov", "rvs")


def stand_in(dist: Any, frozen_class: type, parameters: dict[str, Any], **fields: Any) -> Any:
    parameters = {
        key: x.copy() if key in _FACTORISED and isinstance(x, Array) else x
        for key, x in parameters.items()
    }
    for name in _FORWARDED:
        if method := getattr(type(dist), name, None):
            accepted = inspect.signature(method).parameters
            given = {key: x for key, x in parameters.items() if key in accepted}
            fields["_draw" if name == "rvs" else name] = tracer().call(
                partial, [method, dist], given
            )
    make = tracer().call(partial, [frozen_class], parameters)
    return tracer().new_object(Frozen, _make=make, **fields)
