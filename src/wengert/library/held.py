"""Compiled code that only makes choices: which neighbour, which simplex, which peak.

A choice is constant between jumps. So the real function makes it, from values that are held still,
and a formula in what it chose carries the derivative.
"""

from collections.abc import Callable
from typing import Any

from wengert.library.operands import broadcast_to, dynamic_atom
from wengert.library.registry import Rule, implements
from wengert.library.tracer import Constant, tracer
from wengert.library.values import Array, Scalar, new_array, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives.spectral.eig import Erratic


def held(x: Any) -> Any:
    """The same numbers with no derivative. Lists and tuples may hold them."""
    if type(x) in (list, tuple):
        return type(x)(map(held, x))
    if isinstance(x, Scalar):
        return new_scalar(el.stop_gradient(x.atom), x.python)
    return new_array(el.stop_gradient(x.atom)) if isinstance(x, Array) else x


class _Unread(Constant):
    """A function that is not to be interpreted, under the name that errors give it."""

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self.function, self.__qualname__, self.__module__ = function, label, "builtins"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def on_values(label: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure function at run time. A derivative that needs its result is an error."""
    return tracer().without_rule(_Unread(function, label), args, kwargs, "")


def on_held(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The same, for a result that is taken to be constant."""
    options = {name: held(x) for name, x in kwargs.items()}
    return on_values(function.__name__.lstrip("_"), function, *held(args), **options)


def choice(function: Rule) -> Rule:
    """Mark a function that interpreted code calls, and that is to be run `on_held`."""
    implements(function)(lambda *args, **kwargs: on_held(function, *args, **kwargs))
    return function


def moving_as(value: Any, formula: Any, is_smooth: Any = None) -> Any:
    """The real function's `value`, with the derivative of a formula that nearly equals it.

    The derivative is NaN where it is not smooth.
    """
    x = dynamic_atom(formula, dynamic_atom(value).dtype)
    if is_smooth is not None:
        x = Erratic()(x, broadcast_to(~dynamic_atom(is_smooth), x.shape))
    return held(value) + result(el.select(el.isfinite(x), x - el.stop_gradient(x), 0))


class Pinned(Constant):
    """An object from outside that never changes, to be handed to a `choice`."""

    def __init__(self, thing: Any) -> None:
        tracer().pin_identity(thing)
        self.thing = thing
