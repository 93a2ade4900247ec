"""Rules that first call the real function on ones, to have SciPy judge their arguments.

It raises what this release raises for bad shapes and options, and shows the dtype of the result.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.library.operands import as_array
from wengert.library.registry import Rule, implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Scalar, concrete


def _ones(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_ones, x))
    if isinstance(x, Scalar):
        return x.python_type(1)
    return np.ones(x.shape, x.dtype) if isinstance(x, Array) else x


def _typed(value: Any, model: Any) -> Any:
    if isinstance(model, tuple):
        return tuple(_typed(*pair) for pair in zip(value, model, strict=True))
    if model.dtype.kind not in "fc":
        raise Unsupported("its result is rounded to integers")
    if (found := as_array(value, model.dtype)).shape != model.shape:
        raise Unsupported("this release of SciPy gives another shape")
    return found


def rehearsal(rule: Callable[..., Any], function: Any, *data: str, in_place: bool = True) -> Any:
    """A rule in which the arguments named as `data` stay traced, and the rest are guarded.

    `rule` is called by keyword. An array given as `output` is filled here. It may be the input
    only if the real function works `in_place`.
    """
    signature = inspect.signature(function)
    gathers = [p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD]

    def run(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        for name in gathers:
            given |= given.pop(name, {})
        given = {k: x if k in (*data, "output") else concrete(x) for k, x in given.items()}
        if any(callable(x) and not isinstance(x, type) for x in given.values()):
            raise Unsupported("it is given a function to call")
        ones = {id(x): _ones(x) if k in (*data, "output") else x for k, x in given.items()}
        model = function(**{k: ones[id(x)] for k, x in given.items()})  # One array may come twice.
        if not isinstance(output := given.pop("output", None), Array):
            return _typed(rule(**given), model)
        if not in_place and output.storage is as_array(given["input"]).storage:
            raise Unsupported("it would overwrite its input while reading it")
        output[...] = _typed(rule(**given), model)
        return output

    return run


def rehearsed(function: Any, *data: str, in_place: bool = True) -> Callable[[Rule], Rule]:
    """Register the `rehearsal` of a rule. Other rules can still call the rule itself."""

    def register(rule: Rule) -> Rule:
        implements(function)(rehearsal(rule, function, *data, in_place=in_place))
        return rule

    return register
