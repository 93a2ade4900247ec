"""What every operator returns: a callable that is captured when called, and inlined when traced."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, ClassVar, TypeVar

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.capture.guards import Missed
from wengert.library.families import family_of
from wengert.library.values import concrete
from wengert.operators import trees

Public = TypeVar("Public", bound=Callable[..., Any])


def constructs(function: Public) -> Public:
    """Mark a public function that wraps `f` with some options, so that traced code can call it."""

    @handles(function)
    def construct(ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        def settled(option: Any) -> Any:
            """With guards on all of it: a list of axes may change between calls."""
            if family := family_of(kinds.type_of(option)):
                return family.split(option)[0].ones()  # A pattern.
            return trees.map_leaves(ev, lambda leaf, *_: concrete(leaf), option)

        named = {key: x if key == "f" else settled(x) for key, x in kwargs.items()}
        return ev.heap.new_instance(function(*args[:1], *map(settled, args[1:]), **named))

    return function


class Recipe(kinds.Constant):
    """An operator and its options."""

    takes_direction: ClassVar[bool] = False  # As a second argument, which the function lacks.

    def differentiated(self, count: int) -> Collection[int]:
        """The positions, in a call with `count` of them, where integers stand for floats."""
        return ()

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        raise NotImplementedError


class Captured:
    """A callable that runs through captured programs."""

    _captures: Captures
    function: Callable[..., Any] | None = None

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {trees.describe(function)}")
        self.function = function
        if isinstance(function, types.FunctionType | types.MethodType | Captured):
            for name in ("__name__", "__qualname__", "__doc__"):
                setattr(self, name, getattr(function, name, None))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variant = self._captures.quickest
        if variant is None or variant.quick is None:
            return self._call_slowly(args, kwargs, None)
        result = variant.quick(self, args, kwargs)
        if type(result) is not Missed:
            return result
        return self._call_slowly(args, kwargs, result.bailout and (variant, result.bailout))

    def _call_slowly(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        return self._captures.call(self, args, kwargs, stopped)

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        return ev.call(ev.heap.permanent(self, "function"), args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        origin = "" if self.function is None else f" of {self.function!r}"
        return f"<wengert {type(self).__name__}{origin}>"


class Operator(Captured):
    """An operator applied to a function."""

    def __init__(self, recipe: Recipe, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.recipe = recipe
        self._captures = _captures_for(sharing_key(self))

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        recipe, function = ev.heap.permanent(self, "recipe"), ev.heap.permanent(self, "function")
        return recipe.apply(ev, function, args, kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        """The function's own, which `scipy.optimize.curve_fit` reads to count the parameters."""
        if self.recipe.takes_direction:
            return inspect.signature(lambda x, direction, /, *args, **kwargs: None)
        return signature_of_call(self.function).replace(return_annotation=inspect.Signature.empty)

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.recipe, self.function)

    def __repr__(self) -> str:
        return f"<wengert {self.recipe} of {self.function!r}>"


def signature_of_call(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Compiled code need not have one.
        return inspect.signature(lambda *args, **kwargs: None)


def innermost(function: Any) -> Any:
    """The user's own function, inside any operators."""
    while isinstance(function, Captured) and function.function is not None:
        function = function.function
    return function


def sharing_key(function: Any) -> Hashable:
    """Functions with one key share their captures; the guards tell them apart."""
    kind: Any = type(function)
    if isinstance(function, Captured):
        return getattr(function, "recipe", kind), sharing_key(function.function)
    if isinstance(function, types.MethodType):
        return kind, sharing_key(function.__func__)
    if isinstance(function, functools.partial):
        return kind, sharing_key(function.func)
    if isinstance(function, types.FunctionType):
        return function.__code__, function.__code__.co_filename
    is_unique = isinstance(function, (*kinds.SINGLETONS, types.BuiltinFunctionType))
    # A class goes by its name: one that is defined again and again must not fill the cache.
    return (function,) if is_unique else (str(kind.__module__), kind.__qualname__)


@functools.lru_cache(maxsize=512)
def _captures_for(key: Hashable) -> Captures:
    return Captures("auto", is_prepared=False)
