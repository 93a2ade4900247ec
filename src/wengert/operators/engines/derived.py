"""Each operator, from the few derivatives that an engine has. The value is left in the problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.operators import trees
from wengert.operators.engines.base import Array, Engine
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Leaf, Space


def gradient(problem: Problem) -> Any:
    problem.needs_real_scalar = True
    return pullback(problem, 1.0, batched=False)


def pushforward(problem: Problem, v: Any, batched: bool, role: str = "the direction") -> Any:
    with problem.engine.session(problem):
        images = problem.engine.push(problem, problem.x.directions(v, role, batched))
        return problem.y.derivative(images if batched else images[0])


def pullback(problem: Problem, w: Any, batched: bool) -> Any:
    with problem.engine.session(problem):
        pull = problem.engine.puller(problem)
        images = pull(problem.y.directions(w, "the direction", batched))
        return problem.x.derivative(images if batched else images[0])


def linear_map(problem: Problem, is_pushed: bool) -> Callable[..., Any]:
    """The `push` of `linearize`, or the `pull` of `vjp`."""
    engine = problem.engine
    with engine.session(problem):
        linear = engine.pusher(problem) if is_pushed else engine.puller(problem)

    def push(*tangents: Any) -> Any:
        with engine.settings(problem):
            return problem.y.derivative(linear(problem.x.directions(tangents, "tangents"))[0])

    def pull(cotangent: Any) -> Any:
        with engine.settings(problem):
            return problem.x.derivative(linear(problem.y.directions(cotangent, "the cotangent"))[0])

    return push if is_pushed else pull


def gradient_and_hvp(problem: Problem, v: Any, batched: bool) -> tuple[Any, Any]:
    problem.needs_real_scalar, x = True, problem.x
    with problem.engine.session(problem):
        rows = x.directions(v, "the direction", batched)
        first, products = problem.engine.curvature(problem, rows, True)
        return x.derivative(first), x.derivative(products if batched else products[0])


def gradient_and_hessian(problem: Problem) -> tuple[Any, Any]:
    problem.needs_real_scalar, engine, x = True, problem.engine, problem.x
    lower = np.tri(x.dimension, dtype=bool)
    with engine.session(problem):
        first, products = engine.curvature(problem, x.basis(), lower)
        symmetric = engine.library(products).where(
            engine.array(lower, lower.dtype), products, products.T
        )
        return x.derivative(first), _blocks(symmetric, x, x)


def jacobian(problem: Problem, mode: str) -> Any:
    with problem.engine.session(problem):
        matrix = _real_jacobian(problem, mode)
        return _blocks(matrix, problem.x, problem.y)


def _real_jacobian(problem: Problem, mode: str) -> Array:
    engine = problem.engine
    if mode != "forward" and engine.has_reverse_mode:
        try:
            pull = engine.puller(problem)
            if mode == "reverse" or problem.y.dimension < problem.x.dimension:
                return pull(problem.y.basis())
        except ValueError:  # JAX's, for a `while_loop`. If it is the function's, it comes again.
            if mode == "reverse":
                raise
    return engine.push(problem, problem.x.basis()).T


def derivative(problem: Problem, order: int) -> Any:
    engine, x = problem.engine, problem.x
    if x.root not in x.leaves or x.leaves[0].shape:
        raise TypeError(
            f"derivative needs a scalar argument, not {trees.describe(problem.varied)}; "
            "use jacobian or grad"
        )
    with engine.session(problem):
        if not order:
            engine.evaluate(problem)
            return problem.y.derivative(problem.vector_of(problem.result))
        if x.leaves[0].is_complex:
            return _by_complex_scalar(problem, order)
        found = engine.along(problem, x.basis()[0], order)
        return problem.y.derivative(found)


def _by_complex_scalar(problem: Problem, order: int) -> Any:
    """Along i, the derivative of order k of a holomorphic function is i**k times that along 1."""
    engine, x = problem.engine, problem.x
    matrix = _real_jacobian(problem, "forward")
    slopes = _blocks(matrix, x, problem.y, dtype_of_result=True)
    if order == 1:
        return slopes
    if not all(leaf.is_complex for leaf in problem.y.leaves):
        raise _not_holomorphic()
    for k in range(2, order + 1):
        along_one, along_i = (engine.along(problem, v, k) for v in x.basis())
        for (_, a), (_, b) in zip(problem.y.split(along_one), problem.y.split(along_i)):
            require_equal(a * 1j**k, b, engine, x.eps)
    return problem.y.derivative(along_one)


def _not_holomorphic() -> TraceError:
    return TraceError(
        "this function has no complex Jacobian",
        cause="it is not holomorphic, so no one complex matrix holds its derivative",
        fix="use pushforward, pullback or hvp, or pass the real and imaginary parts separately",
    )


def require_equal(expected: Array, found: Array, engine: Engine, eps: float) -> None:
    """The Cauchy-Riemann equations. Each entry is judged by its own size, but for rounding."""
    size = abs(expected)
    if math.prod(size.shape):
        largest = engine.library(size).where(size < math.inf, size, 0.0).max()
        if (abs(found - expected) > size * eps**0.5 + largest * engine.accuracy(eps)).any():
            raise _not_holomorphic()


def _blocks(matrix: Array, x: Space, y: Space, dtype_of_result: bool = False) -> Any:
    """A real Jacobian, shaped like `y` with something shaped like `x` at each leaf."""
    engine, eps = x.engine, max(x.eps, y.eps)

    def block(responses: list[Array], x_leaf: Leaf, y_leaf: Leaf) -> Any:
        dtype = y_leaf.dtype if dtype_of_result else x_leaf.dtype
        if x_leaf.is_complex or y_leaf.is_complex:
            dtype = np.result_type(dtype, np.complex64)
        found = responses[0]
        if x_leaf.is_complex and y_leaf.is_complex:
            require_equal(found * 1j, responses[1], engine, eps)
        elif x_leaf.is_complex:
            found = engine.complex(*responses)
        return _presented(engine.released(engine.array(found, dtype)), x_leaf, y_leaf)

    def row(y_leaf: Leaf, columns: Array) -> Any:
        halves = x.halves(engine.library(columns).moveaxis(columns, 0, -1))
        return x.built(block(responses, x_leaf, y_leaf) for x_leaf, responses in halves)

    return y.built(row(*pair) for pair in y.split(matrix.T))


def _presented(block: Array, x: Leaf, y: Leaf) -> Any:
    """A sparse leaf stays sparse against a scalar. No sparse class has more axes than two."""
    if not y.shape:
        return x.formed(block)
    if not x.shape:
        return y.formed(block)
    block = x.stored.scattered(block, block.ndim - 1) if x.stored else block
    return y.stored.scattered(block, 0) if y.stored else block
