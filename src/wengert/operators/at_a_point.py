"""Derivatives at one point: `jvp`, `vjp`, `linearize`, and `stop_gradient`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.errors import TraceError
from wengert.ir import Atom, Block, Const, Scope, Var, current, inline
from wengert.library.families import family_of
from wengert.library.operands import dynamic_atom, fixed, fixed_extent
from wengert.library.values import new_array
from wengert.operators import trees
from wengert.operators.base import Captured
from wengert.operators.engines import derived
from wengert.operators.engines.base import Engine
from wengert.operators.engines.delegation import Delegable, EngineName, Plain
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import copy_of
from wengert.operators.engines.stopping import stopped
from wengert.operators.recording import Recording, apply_linear, pull
from wengert.operators.signatures import parts_of, with_parts
from wengert.primitives import elementwise as el
from wengert.primitives.ruled import Use
from wengert.transforms.reverse import transpose

Value = TypeVar("Value")


def _all_of(primals: Sequence[Any]) -> tuple[int, ...]:
    if not primals:
        raise TypeError("there must be at least one primal argument")
    return tuple(range(len(primals)))


def _record(
    ev: Evaluator, function: Any, primals: Sequence[Any], has_aux: bool, use: Use
) -> Recording:
    argnums = _all_of(primals)
    return Recording(ev, lambda given: ev.call(function, given), primals, argnums, has_aux, use)


def _require_tuples(args: Sequence[Any]) -> None:
    if not all(isinstance(x, tuple | list) for x in args):
        raise TypeError(
            "jvp takes a tuple of primals and a tuple of tangents, one for each argument"
        )


def _beside_the_value(problem: Problem, found: Any) -> tuple[Any, ...]:
    result = problem.result
    return (result[0], found, result[1]) if problem.has_aux else (result, found)


@dataclass(frozen=True)
class _Jvp(Delegable):
    has_aux: bool

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        _require_tuples(args)
        primals, tangents = ev.heap.contents(args[0]), trees.snapshot(ev, args[1])
        recording = _record(ev, function, primals, self.has_aux, Use.PUSH)
        pushed = recording.like_y(recording.push(recording.x.match(ev, tangents, "tangents")))
        return (recording.value, pushed, recording.aux)[: 2 + self.has_aux]

    def by_engine(
        self, engine: Engine, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        _require_tuples(args)
        primals, tangents = args
        problem = Problem(engine, function, primals, {}, _all_of(primals), self.has_aux)
        pushed = derived.pushforward(problem, copy_of(tangents), False, "tangents")
        return _beside_the_value(problem, pushed)


@dataclass(frozen=True, eq=False)
class _Adjoint(kinds.Constant):
    """The transposed Jacobian as a program, with the variables that its residuals stand for."""

    block: Block
    residuals: tuple[Var, ...]
    extents: dict[Atom, Atom]
    x: trees.Tree
    y: trees.Tree
    is_pushed: bool
    captures: Captures = field(default_factory=lambda: Captures("auto", is_prepared=False))


class LinearMap(Captured):
    """The `pull` of `vjp` or the `push` of `linearize`. It owns copies of all that it needs."""

    def __init__(self, adjoint: _Adjoint, residuals: tuple[Any, ...]) -> None:
        self.adjoint, self.residuals = adjoint, residuals

    @property
    def _captures(self) -> Captures:  # type: ignore[override]
        return self.adjoint.captures

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise TypeError(f"pull and push take no keywords, and were given {list(kwargs)}")
        adjoint: _Adjoint = ev.heap.permanent(self, "adjoint")
        residuals = map(dynamic_atom, ev.heap.permanent(self, "residuals"))
        env = dict(zip(adjoint.residuals, residuals)) | adjoint.extents
        if not adjoint.is_pushed:
            if len(args) != 1:
                raise TypeError("pull takes one cotangent, shaped like the function's result")
            weights = adjoint.y.match(ev, args[0], "the cotangent")
            return adjoint.x.build(ev, iter(pull(ev, adjoint.block, weights, env=env)))
        seeds = [Var(param.type) for param in adjoint.block.params]
        with Scope() as scope:
            results = inline(adjoint.block, seeds, env)
        jacobian = transpose(scope.ops, seeds, results, ev.hints.memory)
        tangents = adjoint.x.match(ev, args, "tangents")
        return adjoint.y.build(ev, iter(apply_linear(ev, jacobian, tangents)))


@dataclass(frozen=True)
class _Linearize(Delegable):
    is_pushed: bool
    has_aux: bool

    def apply(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        use = Use.ANY if self.is_pushed else Use.PULL
        recording = _record(ev, function, args, self.has_aux, use)
        block = recording.adjoint(use)
        lengths = {n for x in block.free for n in x.shape if isinstance(n, Var)}
        extents: dict[Atom, Atom] = {n: Const(fixed_extent(n), n.dtype) for n in lengths}
        adjoint = _Adjoint(block, block.free, extents, recording.x, recording.y, self.is_pushed)
        linear = ev.heap.new_instance(
            LinearMap(adjoint, tuple(new_array(fixed(x)) for x in block.free))
        )
        return (recording.value, linear, recording.aux)[: 2 + self.has_aux]

    def by_engine(
        self, engine: Engine, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        problem = Problem(engine, function, args, {}, _all_of(args), self.has_aux)
        linear = Plain().of(derived.linear_map(problem, self.is_pushed), engine.name)
        return _beside_the_value(problem, linear)


def jvp(
    f: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
    *,
    engine: EngineName = "wengert",
) -> Any:
    """`(y, dy)`: `f(*primals)`, and its derivative in the direction of `tangents`.

    With `has_aux`, here and in `vjp` and `linearize`, `f` returns `(y, aux)`, and `aux` comes last.
    """
    return _Jvp(bool(has_aux)).of(f, engine)(primals, tangents)


def vjp(
    f: Callable[..., Any], *primals: Any, has_aux: bool = False, engine: EngineName = "wengert"
) -> Any:
    """`(y, pull)`, where `pull(w)` is the tuple of `Jᴴ w` for each primal. It can be reused."""
    return _Linearize(False, bool(has_aux)).of(f, engine)(*primals)


def linearize(
    f: Callable[..., Any], *primals: Any, has_aux: bool = False, engine: EngineName = "wengert"
) -> Any:
    """`(y, push)`, where `push(*tangents)` is `J v`. It can be reused, and does not call `f`."""
    return _Linearize(True, bool(has_aux)).of(f, engine)(*primals)


def stop_gradient(x: Value) -> Value:
    """A copy of a value, which every derivative treats as a constant."""
    found: Any = x.copy("K") if isinstance(x, np.ndarray) else x
    if family_of(type(x)):
        found = found.copy()
    elif (parts := parts_of(x)) is not None:
        return cast(Value, with_parts(x, {key: stop_gradient(part) for key, part in parts.items()}))
    return cast(Value, stopped(found))


@handles(jvp)
def _jvp(
    ev: Evaluator,
    f: Any,
    primals: Any,
    tangents: Any,
    has_aux: bool = False,
    *,
    engine: str = "wengert",
) -> Any:
    return _Jvp(bool(has_aux)).using(engine).apply(ev, f, (primals, tangents), {})


@handles(vjp)
def _vjp(
    ev: Evaluator, f: Any, *primals: Any, has_aux: bool = False, engine: str = "wengert"
) -> Any:
    return _Linearize(False, bool(has_aux)).using(engine).apply(ev, f, primals, {})


@handles(linearize)
def _linearize(
    ev: Evaluator, f: Any, *primals: Any, has_aux: bool = False, engine: str = "wengert"
) -> Any:
    return _Linearize(True, bool(has_aux)).using(engine).apply(ev, f, primals, {})


@handles(stop_gradient)
def _stop_gradient(ev: Evaluator, x: Any) -> Any:
    def stopped(leaf: Any, *_: Any) -> Any:
        if sparse := trees.split(leaf):
            return sparse.with_values(el.stop_gradient(sparse.vector.atom))
        if trees.is_sparse(leaf):
            return trees.copied(leaf)
        if isinstance(leaf, kinds.Foreign):
            return kinds.Foreign(el.stop_gradient(leaf.handle), leaf.python_type)
        if trees.is_numeric(leaf):
            return trees.like(leaf, el.stop_gradient(dynamic_atom(leaf)))
        # An object from outside holds nothing that is differentiated, until something is written.
        is_untouched = ev.is_old(leaf) and not (any(ev.heap.written()) or ev.heap.inputs.written())
        if trees.is_inert(leaf) or is_untouched or ev.is_foreign(leaf):
            return leaf
        raise TraceError(
            f"cannot stop the gradient of {trees.describe(leaf)}",
            current.location,
            cause="only numbers, arrays, tuples, lists, dicts and dataclasses are looked into",
            fix="pass the arrays that it holds through wg.stop_gradient",
        )

    return trees.map_leaves(ev, stopped, x)


def derivative_depth() -> int:
    """How many operators such as `grad` are differentiating the code that is running."""
    return 0


handles(derivative_depth)(lambda ev: len(ev.uses))
