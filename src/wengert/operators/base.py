"""What every operator returns: a callable that is captured when called, and an intrinsic when traced."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from wengert.capture import calls, kinds
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.ir import Bailout

Public = TypeVar("Public", bound=Callable[..., Any])


def constructs(function: Public) -> Public:
    """Mark a public function that only wraps its arguments, so that traced code can call it."""
    calls.NATIVE.add(function)
    return function


class Recipe(kinds.Constant):
    """An operator and its options."""

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        raise NotImplementedError


class Captured:
    """A callable that runs through captured programs."""

    _captures: Captures

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {kinds.type_of(function).__name__}")
        self.function = function
        if isinstance(function, types.FunctionType | types.MethodType | Captured):
            for name in ("__name__", "__qualname__", "__doc__"):
                setattr(self, name, getattr(function, name, None))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # The whole cost of a small call is here, so the usual case is spelled out.
        variant, stopped = self._captures.quickest, None
        if variant is not None:
            entered = variant.enter(self, args, kwargs)
            if type(entered) is not int:
                try:
                    return variant.leave(variant.executable.run(*entered[0]), entered[1])
                except Bailout as bailout:
                    stopped = variant, bailout
        return self._call_slowly(args, kwargs, stopped)

    def _call_slowly(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        return self._captures.call(self, args, kwargs, stopped)

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        return ev.call(ev.heap.permanent(self, "function"), args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


class Operator(Captured):
    """An operator applied to a function."""

    def __init__(self, recipe: Recipe, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.recipe = recipe
        self._captures = _captures_for(_key(self))

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        recipe, function = ev.heap.permanent(self, "recipe"), ev.heap.permanent(self, "function")
        return recipe.apply(ev, function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.recipe, self.function)

    def __repr__(self) -> str:
        return f"<wengert {self.recipe} of {self.function!r}>"


def _key(function: Any) -> Hashable:
    """Functions with one key share their captures; the guards tell them apart."""
    if isinstance(function, Captured):
        return getattr(function, "recipe", None), _key(function.function)
    if isinstance(function, types.MethodType | functools.partial):
        return type(function), _key(getattr(function, "__func__", None) or function.func)  # type: ignore[union-attr]
    if isinstance(function, types.FunctionType):
        return function.__code__, function.__code__.co_filename
    return (
        function
        if isinstance(function, (*kinds.SINGLETONS, types.BuiltinFunctionType))
        else type(function)
    )


@functools.lru_cache(maxsize=512)
def _captures_for(key: Hashable) -> Captures:
    return Captures("auto", is_prepared=False)
