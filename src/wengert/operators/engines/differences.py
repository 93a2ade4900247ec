"""`engine="finite_diff"`, which needs nothing of a function but to call it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.operators.engines import stencils
from wengert.operators.engines.base import Engine
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import copy_of
from wengert.operators.engines.stencils import Estimate, Stencil, Vector
from wengert.operators.engines.stopping import Constants


class FiniteDifferences(Engine):
    """An instance serves one problem."""

    name = "finite_diff"
    contents: list[Vector]  # Of the problem's buffers, before the first call.
    constants: Constants
    value: Vector

    @contextmanager
    def session(self, problem: Problem) -> Iterator[None]:
        """The last call is at the point itself, so what the function writes is as after that."""
        self.contents = [buffer.copy() for buffer in problem.buffers]
        self.constants = Constants()
        problem.result = copy_of(self.constants.recording(lambda: problem.call(problem.point)))
        self.value = problem.vector_of(problem.result)
        with np.errstate(all="ignore"):
            yield
            problem.refill(self.contents)
            result = self.call(problem, problem.point)
            self._require_the_same(problem, problem.vector_of(result))
        problem.result = copy_of(result)

    def call(self, problem: Problem, point: Vector, stand_ins: dict[int, Any] | None = None) -> Any:
        return self.constants.replaying(lambda: problem.call(point, stand_ins))

    def _require_the_same(self, problem: Problem, again: Vector) -> None:
        size = np.max(abs(again), initial=0, where=np.isfinite(again))
        slack = problem.y.eps**0.5 * max(size, min(abs(problem.point).max(initial=0), 1))
        if (abs(again - self.value) > slack).any():
            raise TraceError(
                f"engine={self.name!r} cannot differentiate this function",
                cause="two calls at the same point gave different values",
                fix="seed its random numbers inside it, and reset any state that it advances",
            )

    def accuracy(self, eps: float) -> float:
        return float(eps**0.4)

    def _sample(self, problem: Problem, point: Vector) -> Vector:
        problem.refill(self.contents)
        try:
            result = self.call(problem, point)
        except (ArithmeticError, ValueError):  # The step has left the function's domain.
            return np.full_like(self.value, np.nan)
        found: Vector = problem.vector_of(result)
        return found

    def precision(self, problem: Problem, rows: Vector) -> float:
        """That of the values along these directions."""
        return max(problem.y.eps, float(problem.x.epsilons[rows.any(0)].max()))

    def difference(self, problem: Problem, stencil: Stencil, *directions: Vector) -> Estimate:
        rows = np.array(directions)
        if not (rows.any(1).all() and np.isfinite(rows).all()):
            nothing = np.full_like(self.value, 0.0 if np.isfinite(rows).all() else np.nan)
            return Estimate(nothing, nothing)
        return stencils.estimate(
            lambda point: self._sample(problem, point),
            problem.point,
            stencil,
            rows,
            self.precision(problem, rows),
        )

    def push(self, problem: Problem, directions: Vector) -> Vector:
        slopes = [self.along(problem, v, 1) for v in directions]
        return np.reshape(slopes, (len(directions), problem.y.dimension))

    def along(self, problem: Problem, direction: Vector, order: int) -> Vector:
        return self.difference(problem, stencils.central(order), direction).value

    def curvature(self, problem: Problem, directions: Vector, wanted: Any) -> tuple[Vector, Vector]:
        products = np.zeros(directions.shape)
        for k, i in zip(*np.nonzero(np.broadcast_to(wanted, directions.shape))):
            unit = np.eye(1, problem.x.dimension, i)[0]
            products[k, i] = self.difference(problem, stencils.MIXED, directions[k], unit).value[0]
        return self.gradient(problem), products

    def gradient(self, problem: Problem) -> Vector:
        n = problem.x.dimension
        return np.array([self.along(problem, np.eye(1, n, i)[0], 1)[0] for i in range(n)])
