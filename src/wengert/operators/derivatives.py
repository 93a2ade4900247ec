"""Gradients, Jacobians, Hessians and their products with vectors."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom
from wengert.operators import jacobians, trees
from wengert.operators.base import Operator, constructs, signature_of_call
from wengert.operators.engines import derived
from wengert.operators.engines.base import Engine
from wengert.operators.engines.delegation import Delegable, EngineName
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import copy_of
from wengert.operators.recording import Argnums, Function, Recording, positions, pull
from wengert.primitives.patterns import Pattern
from wengert.primitives.ruled import Use
from wengert.primitives.structure import full

AnyFunction = Callable[..., Any]
Mode = Literal["auto", "forward", "reverse"]
Results = tuple[Any, ...]


def _whole(number: Any, requirement: str) -> int:
    if not isinstance(number, numbers.Integral) or isinstance(number, bool):
        raise TypeError(f"{requirement}, not {number!r}")
    return int(number)


def _checked(argnums: int | Sequence[int]) -> Argnums:
    requirement = "argnums must be an integer or a tuple of different integers"
    if not isinstance(argnums, tuple | list | range):
        return _whole(argnums, requirement)
    found = tuple(_whole(k, requirement) for k in argnums)
    if not found or len(set(found)) < len(found):
        raise TypeError(f"{requirement}, not {argnums!r}")
    return found


def _checked_order(order: int) -> int:
    if (found := _whole(order, "order must be an integer")) < 0:
        raise ValueError(f"order must not be negative, and is {found}")
    return found


@dataclass(frozen=True)
class _Derivative(Delegable):
    argnums: Argnums
    with_value: bool

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        args, kwargs, direction = self._own_arguments(function, args, kwargs)
        direction = trees.snapshot(ev, direction)  # The function may overwrite it.
        found = self.compute(ev, lambda given: ev.call(function, given, kwargs), args, direction)
        return found if self.with_value else self.without_value(found)

    def by_engine(
        self, engine: Engine, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        args, kwargs, direction = self._own_arguments(function, args, kwargs)
        problem = Problem(engine, function, args, kwargs, self.argnums)
        found = self.solve(problem, copy_of(direction))
        return found if self.with_value else self.without_value(found)

    def _own_arguments(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any], Any]:
        """Those of the function, and the direction."""
        args, kwargs, direction = list(args), dict(kwargs), None
        if self.takes_direction:
            if len(args) < 2:
                raise TypeError("this function takes a point and a direction, both by position")
            direction = args.pop(1)
        _make_positional(function, args, kwargs, self.argnums)
        return args, kwargs, direction

    def compute(
        self, ev: Evaluator, function: Function, args: list[Any], direction: Any
    ) -> Results:
        """The result of the form that returns the value first."""
        raise NotImplementedError

    def solve(self, problem: Problem, direction: Any) -> Results:
        """The same, by another engine."""
        raise NotImplementedError

    def without_value(self, found: Results) -> Any:
        return found[-1]

    def differentiated(self, count: int) -> Collection[int]:
        own = count - self.takes_direction
        wanted = (self.argnums,) if isinstance(self.argnums, int) else self.argnums
        found = positions(tuple(k for k in wanted if -own <= k < own), own)
        return [1, *(k + (k > 0) for k in found)] if self.takes_direction else found


def _make_positional(
    function: Any, args: list[Any], kwargs: dict[str, Any], argnums: Argnums
) -> None:
    """A differentiated argument may be given by keyword."""
    last = argnums if isinstance(argnums, int) else max(argnums)
    if last < len(args) or not kwargs:
        return
    parameters = list(signature_of_call(function).parameters.values())
    for parameter in parameters[len(args) : last + 1]:
        if parameter.name not in kwargs or parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
            break
        args.append(kwargs.pop(parameter.name))


def _value_and_gradient(
    ev: Evaluator, function: Function, args: Sequence[Any], argnums: Argnums, has_aux: bool = False
) -> tuple[Any, Any]:
    recording = Recording(ev, function, args, argnums, has_aux, Use.PULL)
    y = recording.y.type
    if y is None or y.shape or y.dtype.kind == "c":
        is_pair = issubclass(recording.y.kind, tuple) and len(recording.value) == 2
        raise TypeError(
            "a gradient needs a function that returns a real scalar, and this one returns "
            f"{trees.describe(recording.value)}; use jacobian or pullback"
            + ", or has_aux=True for a pair (value, aux)"
            * is_pair
        )
    gradient = recording.like_x(pull(ev, recording.adjoint(), [full((), 1, y.dtype)]))
    return ((recording.value, recording.aux) if has_aux else recording.value), gradient


def _recorded_gradient(
    ev: Evaluator, function: Function, args: list[Any], argnums: Argnums
) -> Recording:
    """Second derivatives are forward over reverse. The value rides along as `aux`."""

    def gradient_and_value(given: Sequence[Any]) -> Results:
        return _value_and_gradient(ev, function, given, argnums)[::-1]

    return Recording(ev, gradient_and_value, args, argnums, True, Use.PUSH)


@dataclass(frozen=True)
class _Grad(_Derivative):
    has_aux: bool

    def compute(self, ev: Evaluator, function: Function, args: list[Any], _: Any) -> Results:
        return _value_and_gradient(ev, function, args, self.argnums, self.has_aux)

    def solve(self, problem: Problem, _: Any) -> Results:
        problem.has_aux = self.has_aux
        gradient = derived.gradient(problem)
        return (tuple(problem.result) if self.has_aux else problem.result), gradient

    def without_value(self, found: Results) -> Any:
        value, gradient = found
        return (gradient, value[1]) if self.has_aux else gradient


def _checked_sparsity(sparse: Any) -> bool | Pattern:
    """The stored entries of a sparse matrix count, zeros too, and the true ones of a dense one."""
    if sparse is None or isinstance(sparse, bool | np.bool_):
        return bool(sparse)
    if hasattr(sparse, "tocoo") and sparse.ndim == 2:
        shape, (rows, columns) = sparse.shape, sparse.tocoo().coords
    elif (dense := np.asarray(sparse)).ndim == 2 and dense.dtype.kind in "biufc":
        shape, (rows, columns) = dense.shape, dense.nonzero()
    else:
        raise TypeError(f"sparse must be True, False or a matrix, not {trees.describe(sparse)}")
    keys = np.unique(np.ravel_multi_index((rows, columns), shape)) if len(rows) else rows
    return Pattern(shape, *np.divmod(keys, max(1, shape[1])))


@dataclass(frozen=True)
class _Matrix(_Derivative):
    """A whole Jacobian or Hessian. If `sparse` is None, only its pattern is wanted."""

    mode: str
    sparse: bool | Pattern | None

    def __post_init__(self) -> None:
        if self.mode not in ("auto", "forward", "reverse"):
            raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {self.mode!r}")

    def matrix(self, recording: Recording, is_hessian: bool) -> Any:
        if self.sparse is False:
            return jacobians.jacobian(recording, "forward" if is_hessian else self.mode)
        from wengert.operators.sparse_jacobians import SparseJacobian  # It imports scipy.sparse.

        found = SparseJacobian(recording, self.mode, is_hessian)
        if self.sparse is None:
            return found.sparsity()
        is_cut = not isinstance(self.argnums, int)
        given = self.sparse if isinstance(self.sparse, Pattern) else None
        return found.matrix(given, (is_cut and is_hessian, is_cut))

    def sparsity(self, problem: Problem) -> Pattern | Callable[[], Any]:
        """For another engine: the given pattern, or a way to find it."""
        if isinstance(self.sparse, Pattern):
            return self.sparse
        finder = Operator(replace(self, with_value=False, sparse=None), problem.function)
        return functools.partial(finder, *problem.args, **problem.kwargs)


class _Jacobian(_Matrix):
    def compute(self, ev: Evaluator, function: Function, args: list[Any], _: Any) -> Results:
        use = {"forward": Use.PUSH, "reverse": Use.PULL, "auto": Use.ANY}[self.mode]
        recording = Recording(ev, function, args, self.argnums, use=use)
        return recording.value, self.matrix(recording, is_hessian=False)

    def solve(self, problem: Problem, _: Any) -> Results:
        if self.sparse is False:
            matrix = derived.jacobian(problem, self.mode)
        else:
            from wengert.operators.engines import coloured  # It imports scipy.sparse.

            matrix = coloured.jacobian(problem, self.sparsity(problem), self.mode)
        return problem.result, matrix


class _Hessian(_Matrix):
    def compute(self, ev: Evaluator, function: Function, args: list[Any], _: Any) -> Results:
        recording = _recorded_gradient(ev, function, args, self.argnums)
        return recording.aux, recording.value, self.matrix(recording, is_hessian=True)

    def solve(self, problem: Problem, _: Any) -> Results:
        if self.sparse is False:
            found = derived.gradient_and_hessian(problem)
        else:
            from wengert.operators.engines import coloured

            found = coloured.gradient_and_hessian(problem, self.sparsity(problem))
        return problem.result, *found


@dataclass(frozen=True)
class _ByScalar(_Derivative):
    order: int

    def compute(self, ev: Evaluator, function: Function, args: list[Any], _: Any) -> Results:
        if args and (not trees.is_differentiable(args[0], False) or trees.inexact(args[0]).shape):
            raise TypeError(
                f"derivative needs a scalar argument, not {trees.describe(args[0])}; "
                "use jacobian or grad"
            )

        def nth_and_value(order: int, given: Sequence[Any]) -> Results:
            if order == 0:
                value = function(given)
                return trees.snapshot(ev, value), trees.snapshot(ev, value)
            lower = functools.partial(nth_and_value, order - 1)
            recording = Recording(ev, lower, given, 0, True, Use.PUSH)
            (t,) = recording.inputs
            if t.is_complex:
                return jacobians.jacobian(recording, "forward", dtype_of_result=True), recording.aux
            return recording.like_y(recording.push([full((), 1, t.dtype)])), recording.aux

        return nth_and_value(self.order, args)[::-1]

    def solve(self, problem: Problem, _: Any) -> Results:
        found = derived.derivative(problem, self.order)
        return problem.result, found


@dataclass(frozen=True)
class _Product(_Derivative):
    batched: bool
    takes_direction = True

    def directions(
        self, ev: Evaluator, tree: trees.Tree, given: Any
    ) -> tuple[list[Atom], int | None]:
        if self.batched:
            return tree.match_batch(ev, given, "the direction")
        return tree.match(ev, given, "the direction"), None


class _Pushforward(_Product):
    def record(self, ev: Evaluator, function: Function, args: list[Any]) -> Recording:
        return Recording(ev, function, args, self.argnums, use=Use.PUSH)

    def compute(self, ev: Evaluator, function: Function, args: list[Any], v: Any) -> Results:
        recording = self.record(ev, function, args)
        pushed = recording.push(*self.directions(ev, recording.x, v))
        return recording.value, recording.like_y(pushed)

    def solve(self, problem: Problem, v: Any) -> Results:
        pushed = derived.pushforward(problem, v, self.batched)
        return problem.result, pushed


class _Hvp(_Pushforward):
    def record(self, ev: Evaluator, function: Function, args: list[Any]) -> Recording:
        return _recorded_gradient(ev, function, args, self.argnums)

    def solve(self, problem: Problem, v: Any) -> Results:
        return derived.gradient_and_hvp(problem, v, self.batched)


class _Pullback(_Product):
    def compute(self, ev: Evaluator, function: Function, args: list[Any], w: Any) -> Results:
        recording = Recording(ev, function, args, self.argnums, use=Use.PULL)
        pulled = pull(ev, recording.adjoint(), *self.directions(ev, recording.y, w))
        return recording.value, recording.like_x(pulled)

    def solve(self, problem: Problem, w: Any) -> Results:
        pulled = derived.pullback(problem, w, self.batched)
        return problem.result, pulled


@constructs
def grad(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """The gradient of a real scalar function, shaped like argument `argnums`.

    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    return _Grad(_checked(argnums), False, bool(has_aux)).of(f, engine)


@constructs
def value_and_grad(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(value, gradient)` from one evaluation; with `has_aux`, `((value, aux), gradient)`."""
    return _Grad(_checked(argnums), True, bool(has_aux)).of(f, engine)


@constructs
def jacobian(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    mode: Mode = "auto",
    sparse: Any = False,
    engine: EngineName = "wengert",
) -> Operator:
    """The Jacobian, of shape `y.shape + x.shape`. `"auto"` takes the mode with fewer directions.

    With `sparse=True`, or a known pattern, it is a `csr_array` of shape `(y.size, x.size)`.
    """
    return _Jacobian(_checked(argnums), False, mode, _checked_sparsity(sparse)).of(f, engine)


@constructs
def value_and_jacobian(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    mode: Mode = "auto",
    sparse: Any = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(value, jacobian)` from one evaluation."""
    return _Jacobian(_checked(argnums), True, mode, _checked_sparsity(sparse)).of(f, engine)


@constructs
def hessian(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    sparse: Any = False,
    engine: EngineName = "wengert",
) -> Operator:
    """The Hessian of a real scalar function, of shape `x.shape + x.shape`.

    With `sparse=True`, or a known pattern, it is a `csr_array` of shape `(x.size, x.size)`.
    """
    return _Hessian(_checked(argnums), False, "auto", _checked_sparsity(sparse)).of(f, engine)


@constructs
def value_grad_and_hessian(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    sparse: Any = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(value, gradient, hessian)` from one evaluation."""
    return _Hessian(_checked(argnums), True, "auto", _checked_sparsity(sparse)).of(f, engine)


def jacobian_sparsity(f: AnyFunction, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Where the Jacobian by `x` can be other than 0, at any `x`: a `csr_array` of booleans."""
    return _pattern_of(f, False)(x, *args, **kwargs)


def hessian_sparsity(f: AnyFunction, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The same for the Hessian."""
    return _pattern_of(f, True)(x, *args, **kwargs)


@constructs
def _pattern_of(f: AnyFunction, is_hessian: bool) -> Operator:
    return Operator((_Hessian if is_hessian else _Jacobian)(0, False, "auto", None), f)


@constructs
def derivative(f: AnyFunction, order: int = 1, *, engine: EngineName = "wengert") -> Operator:
    """The derivative of a given order by a scalar first argument, shaped like the value."""
    return _ByScalar(0, False, _checked_order(order)).of(f, engine)


@constructs
def value_and_derivative(
    f: AnyFunction, order: int = 1, *, engine: EngineName = "wengert"
) -> Operator:
    """`(value, derivative)` from one evaluation."""
    return _ByScalar(0, True, _checked_order(order)).of(f, engine)


@constructs
def pushforward(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, v, *args)` to `J v`. With `batched`, `v` and the result have a leading axis."""
    return _Pushforward(_checked(argnums), False, bool(batched)).of(f, engine)


@constructs
def value_and_pushforward(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, v, *args)` to `(value, J v)`."""
    return _Pushforward(_checked(argnums), True, bool(batched)).of(f, engine)


@constructs
def pullback(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, w, *args)` to `Jᴴ w`. With `batched`, `w` and the result have a leading axis."""
    return _Pullback(_checked(argnums), False, bool(batched)).of(f, engine)


@constructs
def value_and_pullback(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, w, *args)` to `(value, Jᴴ w)`."""
    return _Pullback(_checked(argnums), True, bool(batched)).of(f, engine)


@constructs
def hvp(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, v, *args)` to the Hessian times `v`, as SciPy's `hessp`."""
    return _Hvp(_checked(argnums), False, bool(batched)).of(f, engine)


@constructs
def grad_and_hvp(
    f: AnyFunction,
    argnums: int | Sequence[int] = 0,
    *,
    batched: bool = False,
    engine: EngineName = "wengert",
) -> Operator:
    """`(x, v, *args)` to `(gradient, H v)`."""
    return _Hvp(_checked(argnums), True, bool(batched)).of(f, engine)
