"""Every derivative, from the `jvp`, `vjp` and `vmap` that JAX and PyTorch have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.operators.engines.base import Array, DType, Engine, Linear
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Leaf, leaves_of, replaced

# From a vector to a vector, and to arrays that ride along without a derivative.
Function = Callable[[Array], tuple[Array, Any]]


class Framework(Engine):
    """An instance serves one problem."""

    has_reverse_mode, calls_numpy_code = True, False
    transforms: Any  # The module with `jvp` and `vjp`.
    array_type: type
    latest: Any  # The function's result, whose arrays were valid only inside a transform.

    def vmap(self, function: Function, rows: Array) -> tuple[Array, Any]:
        """What rides along is the same for each row."""
        raise NotImplementedError

    def stand_ins(self, problem: Problem) -> list[Array]:
        """What the function is given for each of the problem's buffers, if not the buffer."""
        return []

    def settled(self, array: Array) -> Array:
        """A transform's result, in the form in which it is best sliced and reshaped."""
        return array

    def working_dtype(self, leaves: list[Leaf]) -> DType:
        return np.result_type(np.float32, *(np.finfo(leaf.dtype).dtype for leaf in leaves))

    def _evaluate(self, problem: Problem, point: Array) -> tuple[Array, Any]:
        stand_ins = self.stand_ins(problem)
        self.latest = problem.call(point, dict(zip(map(id, problem.buffers), stand_ins)))
        arrays = [x for x in leaves_of(self.latest) if isinstance(x, self.array_type)]
        return problem.vector_of(self.latest), (arrays, stand_ins)

    def keep(self, problem: Problem, riders: Any) -> None:
        arrays, stand_ins = iter(riders[0]), riders[1]

        def for_caller(leaf: Any) -> Any:
            if not isinstance(leaf, self.array_type):
                return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
            array = self.released(next(arrays))
            return array[()] if isinstance(array, np.ndarray) and not array.ndim else array

        problem.result = replaced(self.latest, for_caller)
        contents = list(map(self.released, stand_ins))
        if all(isinstance(x, np.ndarray) for x in contents):
            problem.refill(contents)

    def evaluate(self, problem: Problem) -> None:
        self.keep(problem, self._evaluate(problem, problem.point)[1])

    def _each(self, function: Function, rows: Array) -> tuple[Array, Any]:
        if len(rows) > 1:
            images, riders = self.vmap(function, rows)
            return self.settled(images), riders
        image, riders = function(rows[0] if len(rows) else rows.sum(0))
        return self.settled(image)[None][: len(rows)], riders

    def _pushed(self, function: Function, point: Array, rows: Array) -> tuple[Array, Any]:
        def push(v: Array) -> Any:
            return self.transforms.jvp(function, (point,), (v,), has_aux=True)[1:]

        try:
            return self._each(push, rows)
        except (TypeError, NotImplementedError) as error:
            if "forward" not in str(error):
                raise
        # Some operation has only a reverse rule.
        transposed, riders = self._transposed(function, point)
        return transposed(rows), riders

    def _transposed(self, function: Function, point: Array) -> tuple[Linear, Any]:
        """Pulling is linear, so pulling through it is pushing."""
        value, pull, riders = self.transforms.vjp(function, point, has_aux=True)
        _, push = self.transforms.vjp(pull, self.library(value).zeros_like(value))
        return lambda rows: self._each(lambda v: (push((v,))[0], ()), rows)[0], riders

    def push(self, problem: Problem, directions: Array) -> Array:
        function = functools.partial(self._evaluate, problem)
        images, riders = self._pushed(function, problem.point, directions)
        self.keep(problem, riders)
        return images

    def pusher(self, problem: Problem) -> Linear:
        push, riders = self._transposed(functools.partial(self._evaluate, problem), problem.point)
        self.keep(problem, riders)
        return push

    def puller(self, problem: Problem) -> Linear:
        function = functools.partial(self._evaluate, problem)
        _, pull, riders = self.transforms.vjp(function, problem.point, has_aux=True)
        self.keep(problem, riders)
        return lambda rows: self._each(lambda w: (pull(w)[0], ()), rows)[0]

    def curvature(self, problem: Problem, directions: Array, wanted: Any) -> tuple[Array, Array]:
        def gradient(point: Array) -> tuple[Array, Any]:
            function = functools.partial(self._evaluate, problem)
            value, pull, riders = self.transforms.vjp(function, point, has_aux=True)
            (found,) = pull(self.library(value).ones_like(value))
            return found, (found, riders)

        products, (first, riders) = self._pushed(gradient, problem.point, directions)
        self.keep(problem, riders)
        return self.settled(first), products

    def along(self, problem: Problem, direction: Array, order: int) -> Array:
        def nth(order: int, point: Array) -> tuple[Array, Any]:
            if not order:
                return self._evaluate(problem, point)
            rows, riders = self._pushed(functools.partial(nth, order - 1), point, direction[None])
            return rows[0], riders

        found, riders = nth(order, problem.point)
        self.keep(problem, riders)
        return found
