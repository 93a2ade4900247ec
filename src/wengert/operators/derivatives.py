"""Gradients, Jacobians, Hessians and their products with vectors."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.library.operands import atom
from wengert.operators import jacobians, trees
from wengert.operators.base import Operator, Recipe, constructs
from wengert.operators.recording import Argnums, Function, Recording, pull
from wengert.primitives.structure import full

AnyFunction = Callable[..., Any]
Mode = Literal["auto", "forward", "reverse"]


def _checked(argnums: int | Sequence[int]) -> Argnums:
    found = tuple(argnums) if isinstance(argnums, tuple | list | range) else (argnums,)
    if not found or not all(type(k) is int for k in found) or len(set(found)) < len(found):
        raise TypeError(
            f"argnums must be an integer or a tuple of different integers, not {argnums!r}"
        )
    return argnums if isinstance(argnums, int) else found  # type: ignore[return-value]


@dataclass(frozen=True)
class _Derivative(Recipe):
    argnums: Argnums
    with_value: bool

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        args, kwargs = list(args), dict(kwargs)
        direction = self.take_direction(args)
        _make_positional(function, args, kwargs, self.argnums)
        found = self.compute(ev, lambda given: ev.call(function, given, kwargs), args, *direction)
        return found if self.with_value else self.without_value(*found)

    def take_direction(self, args: list[Any]) -> list[Any]:
        return []

    def compute(
        self, ev: Evaluator, function: Function, args: list[Any], *direction: Any, **_: Any
    ) -> tuple[Any, ...]:
        raise NotImplementedError

    def without_value(self, *found: Any) -> Any:
        return found[-1]


def _make_positional(
    function: Any, args: list[Any], kwargs: dict[str, Any], argnums: Argnums
) -> None:
    """A differentiated argument may be given by keyword."""
    last = argnums if isinstance(argnums, int) else max(argnums)
    while isinstance(function, Operator) or hasattr(type(function), "__capture__"):
        function = getattr(function, "function", None)
    if last >= len(args) and isinstance(function, types.FunctionType | types.MethodType):
        for parameter in list(inspect.signature(function).parameters.values())[
            len(args) : last + 1
        ]:
            if (
                parameter.name not in kwargs
                or parameter.kind is not parameter.POSITIONAL_OR_KEYWORD
            ):
                break
            args.append(kwargs.pop(parameter.name))


def _value_and_gradient(
    ev: Evaluator, function: Function, args: Sequence[Any], argnums: Argnums, has_aux: bool = False
) -> tuple[Any, Any]:
    recording = Recording(ev, function, args, argnums, has_aux)
    y = recording.y.type
    if y is None or y.shape or y.dtype.kind == "c":
        got = (
            f"a {recording.y.kind.__name__}"
            if y is None
            else f"an array of shape {y.shape}"
            if y.shape
            else "a complex number"
        )
        hint = (
            "has_aux=True for a (value, extra) pair"
            if recording.y.parts and len(recording.y.parts) == 2
            else "jacobian or pullback"
        )
        raise TypeError(
            f"grad needs a function that returns a real scalar, and this one returns {got}; use {hint}"
        )
    gradient = recording.x.build(ev, iter(pull(ev, recording.adjoint(), [full((), 1, y.dtype)])))
    return ((recording.value, recording.aux) if has_aux else recording.value), gradient


@dataclass(frozen=True)
class _Grad(_Derivative):
    has_aux: bool

    def compute(self, ev: Evaluator, function: Function, args: list[Any]) -> tuple[Any, ...]:  # type: ignore[override]
        return _value_and_gradient(ev, function, args, self.argnums, self.has_aux)

    def without_value(self, *found: Any) -> Any:
        value, gradient = found
        return (gradient, value[1]) if self.has_aux else gradient


@dataclass(frozen=True)
class _Jacobian(_Derivative):
    mode: str

    def __post_init__(self) -> None:
        if self.mode not in ("auto", "forward", "reverse"):
            raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {self.mode!r}")

    def compute(self, ev: Evaluator, function: Function, args: list[Any]) -> tuple[Any, ...]:  # type: ignore[override]
        recording = Recording(ev, function, args, self.argnums)
        return recording.value, jacobians.jacobian(recording, self.mode)


def _recorded_gradient(
    ev: Evaluator, function: Function, args: list[Any], argnums: Argnums
) -> Recording:
    """Second derivatives are forward over reverse. The value rides along as `aux`."""
    return Recording(
        ev,
        lambda given: _value_and_gradient(ev, function, given, argnums)[::-1],
        args,
        argnums,
        has_aux=True,
    )


class _Hessian(_Derivative):
    def compute(self, ev: Evaluator, function: Function, args: list[Any]) -> tuple[Any, ...]:  # type: ignore[override]
        recording = _recorded_gradient(ev, function, args, self.argnums)
        return recording.aux, recording.value, jacobians.jacobian(recording, "forward")


@dataclass(frozen=True)
class _Scalar(_Derivative):
    order: int

    def __post_init__(self) -> None:
        if type(self.order) is not int or self.order < 0:
            raise ValueError(f"order must be a whole number, not {self.order!r}")

    def compute(self, ev: Evaluator, function: Function, args: list[Any]) -> tuple[Any, ...]:  # type: ignore[override]
        if args and not (trees.is_numeric(args[0]) and not atom(args[0]).shape):
            raise TypeError(
                f"derivative needs a scalar argument, not a {kinds.type_of(args[0]).__name__}; use jacobian or grad"
            )

        def nth(order: int, given: Sequence[Any]) -> tuple[Any, Any]:
            if order == 0:
                return (value := function(given)), value
            recording = Recording(ev, lambda inner: nth(order - 1, inner), given, 0, has_aux=True)
            if recording.inputs[0].is_complex:
                return jacobians.jacobian(recording, "forward", dtype_of_result=True), recording.aux
            return recording.y.build(
                ev, iter(recording.push([full((), 1, recording.inputs[0].dtype)]))
            ), recording.aux

        return nth(self.order, args)[::-1]


@dataclass(frozen=True)
class _Product(_Derivative):
    batched: bool

    def take_direction(self, args: list[Any]) -> list[Any]:
        if len(args) < 2:
            raise TypeError("this function takes a point and then a direction, both by position")
        return [args.pop(1)]

    def directions(
        self, ev: Evaluator, tree: trees.Tree, given: Any
    ) -> tuple[list[Any], int | None]:
        if not self.batched:
            return tree.match(ev, given, "the direction"), None
        first = given
        while tree.parts and (parts := trees.children(ev, first)) and not trees.is_numeric(first):
            first = next(part for part in parts.values() if part is not None)
        shape = atom(ev.heap.resolved(first)).shape
        if not shape:
            raise ValueError("with batched=True, the direction needs a leading axis")
        size = int(shape[0])  # type: ignore[arg-type]
        return tree.match(ev, given, "the batch of directions", (size,)), size


class _Pushforward(_Product):
    def record(self, ev: Evaluator, function: Function, args: list[Any]) -> Recording:
        return Recording(ev, function, args, self.argnums)

    def compute(
        self, ev: Evaluator, function: Function, args: list[Any], v: Any
    ) -> tuple[Any, ...]:  # type: ignore[override]
        v = snapshot(ev, v)
        recording = self.record(ev, function, args)
        # The direction's own operations come before the recorded ones, which will read them.
        return recording.value, recording.y.build(
            ev, iter(recording.push(*self.directions(ev, recording.x, v)))
        )


class _Hvp(_Pushforward):
    def record(self, ev: Evaluator, function: Function, args: list[Any]) -> Recording:
        return _recorded_gradient(ev, function, args, self.argnums)


class _Pullback(_Product):
    def compute(
        self, ev: Evaluator, function: Function, args: list[Any], w: Any
    ) -> tuple[Any, ...]:  # type: ignore[override]
        w = snapshot(ev, w)
        recording = Recording(ev, function, args, self.argnums)
        adjoint = recording.adjoint()
        return recording.value, recording.x.build(
            ev, iter(pull(ev, adjoint, *self.directions(ev, recording.y, w)))
        )


def snapshot(ev: Evaluator, direction: Any) -> Any:
    """A copy of a direction, which the function could otherwise overwrite."""
    return trees.map_leaves(
        ev, lambda x, *_: trees.like(x, atom(x)) if trees.is_numeric(x) else x, direction
    )


@constructs
def grad(f: AnyFunction, argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Operator:
    """The gradient of a real scalar function, shaped like argument `argnums`.

    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    return Operator(_Grad(_checked(argnums), False, bool(has_aux)), f)


@constructs
def value_and_grad(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Operator:
    """`(value, gradient)` from one evaluation; with `has_aux`, `((value, aux), gradient)`."""
    return Operator(_Grad(_checked(argnums), True, bool(has_aux)), f)


@constructs
def jacobian(f: AnyFunction, argnums: int | Sequence[int] = 0, *, mode: Mode = "auto") -> Operator:
    """The Jacobian, of shape `y.shape + x.shape`. `"auto"` takes the mode with fewer directions."""
    return Operator(_Jacobian(_checked(argnums), False, mode), f)


@constructs
def value_and_jacobian(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, mode: Mode = "auto"
) -> Operator:
    """`(value, jacobian)` from one evaluation."""
    return Operator(_Jacobian(_checked(argnums), True, mode), f)


@constructs
def hessian(f: AnyFunction, argnums: int | Sequence[int] = 0) -> Operator:
    """The Hessian of a real scalar function, of shape `x.shape + x.shape`."""
    return Operator(_Hessian(_checked(argnums), False), f)


@constructs
def value_grad_and_hessian(f: AnyFunction, argnums: int | Sequence[int] = 0) -> Operator:
    """`(value, gradient, hessian)` from one evaluation."""
    return Operator(_Hessian(_checked(argnums), True), f)


@constructs
def derivative(f: AnyFunction, order: int = 1) -> Operator:
    """The derivative of a given order by a scalar first argument, shaped like the value."""
    return Operator(_Scalar(0, False, order), f)


@constructs
def value_and_derivative(f: AnyFunction, order: int = 1) -> Operator:
    """`(value, derivative)` from one evaluation."""
    return Operator(_Scalar(0, True, order), f)


@constructs
def pushforward(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False
) -> Operator:
    """`(x, v, *args)` to `J v`. With `batched`, `v` and the result have a leading axis."""
    return Operator(_Pushforward(_checked(argnums), False, bool(batched)), f)


@constructs
def value_and_pushforward(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False
) -> Operator:
    """`(x, v, *args)` to `(value, J v)`."""
    return Operator(_Pushforward(_checked(argnums), True, bool(batched)), f)


@constructs
def pullback(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False
) -> Operator:
    """`(x, w, *args)` to `Jᴴ w`. With `batched`, `w` and the result have a leading axis."""
    return Operator(_Pullback(_checked(argnums), False, bool(batched)), f)


@constructs
def value_and_pullback(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False
) -> Operator:
    """`(x, w, *args)` to `(value, Jᴴ w)`."""
    return Operator(_Pullback(_checked(argnums), True, bool(batched)), f)


@constructs
def hvp(f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False) -> Operator:
    """`(x, v, *args)` to the Hessian times `v`, as SciPy's `hessp`."""
    return Operator(_Hvp(_checked(argnums), False, bool(batched)), f)


@constructs
def grad_and_hvp(
    f: AnyFunction, argnums: int | Sequence[int] = 0, *, batched: bool = False
) -> Operator:
    """`(x, v, *args)` to `(gradient, H v)`."""
    return Operator(_Hvp(_checked(argnums), True, bool(batched)), f)
