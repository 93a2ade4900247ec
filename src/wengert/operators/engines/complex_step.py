"""`engine="complex_step"`: `Im f(x + i h v) / h`, in which nothing cancels, so `h` can be tiny.

That is the derivative only if `f` is analytic. Each answer is therefore compared, in a random
combination, with a finite difference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.operators.engines import stencils
from wengert.operators.engines.differences import FiniteDifferences
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Leaf
from wengert.operators.engines.stencils import Estimate, Vector
from wengert.warning_filters import filtered

_COMPLEX = np.dtype(np.complex128)
_STEP = 2.0**-100


def _refusal(cause: str) -> TraceError:
    return TraceError(
        "engine='complex_step' cannot differentiate this function",
        cause=cause,
        fix="use the default engine, or engine='finite_diff'",
    )


class ComplexStep(FiniteDifferences):
    name = "complex_step"
    has_complex_buffers = False

    @contextmanager
    def session(self, problem: Problem) -> Iterator[None]:
        if any(leaf.is_complex for leaf in problem.x.leaves):
            raise _refusal("its argument is complex, which leaves no imaginary part for the step")
        with super().session(problem):
            if any(leaf.is_complex for leaf in problem.y.leaves):
                raise _refusal("its result is complex, and would be taken for the derivative")
            yield

    def argument(self, entries: Vector, leaf: Leaf) -> Any:
        if entries.dtype.kind != "c":
            return super().argument(entries, leaf)
        return leaf.formed(entries.copy())  # Never Python's complex, which cannot be compared.

    def _stepped(self, problem: Problem, point: Vector) -> Vector:
        """The function at a complex point. Its other arguments turn complex if it needs them to."""
        problem.refill(self.contents)
        buffers = [x for x in problem.buffers if self.has_complex_buffers and x.dtype.kind == "f"]
        try:
            with filtered("error", np.exceptions.ComplexWarning):
                result = self.call(problem, point, {id(x): x.astype(_COMPLEX) for x in buffers})
        except (np.exceptions.ComplexWarning, TypeError, ValueError) as error:
            if self.has_complex_buffers or not problem.buffers:
                raise _refusal(f"it does not carry complex numbers through ({error})") from error
            self.has_complex_buffers = True
            return self._stepped(problem, point)
        found: Vector = problem.vector_of(result, _COMPLEX)
        return found

    def _slope(self, problem: Problem, x: Vector, v: Vector) -> Vector:
        if not v.any():
            return np.zeros_like(self.value)
        smallest = np.min(abs(x), initial=1.0, where=(x != 0) & (v != 0))
        step = stencils.power_of_two(_STEP * max(smallest, _STEP) / abs(v).max())
        slope = self._stepped(problem, self.complex(x, step * v)).imag / step
        return np.where(np.isnan(self.value), np.nan, slope)  # `log(-1 + i h)` has a value.

    def _difference_of(
        self, problem: Problem, slopes: Callable[[Vector], Vector], v: Vector, order: int
    ) -> Vector:
        """Higher derivatives are differences of first ones."""
        if not v.any():
            return 0 * slopes(problem.point)
        eps = self.precision(problem, v[None])
        return stencils.estimate(slopes, problem.point, stencils.central(order), v[None], eps).value

    def push(self, problem: Problem, directions: Vector) -> Vector:
        slopes = [self._slope(problem, problem.point, v) for v in directions]
        found = np.reshape(slopes, (len(directions), problem.y.dimension))
        weights = _random_weights(problem, directions)
        check = self.difference(problem, stencils.central(1), weights @ directions)
        self._compare(problem, weights @ found, abs(weights) @ abs(found), check)
        return found

    def along(self, problem: Problem, direction: Vector, order: int) -> Vector:
        slope: Vector = self.push(problem, direction[None])[0]
        if order == 1:
            return slope
        found = self._difference_of(
            problem, lambda x: self._slope(problem, x, direction), direction, order - 1
        )
        self._compare(
            problem, found, abs(found), self.difference(problem, stencils.central(order), direction)
        )
        return found

    def curvature(self, problem: Problem, directions: Vector, wanted: Any) -> tuple[Vector, Vector]:
        basis = problem.x.basis()

        def gradient(x: Vector) -> Vector:
            return np.array([self._slope(problem, x, unit)[0] for unit in basis])

        first = self.push(problem, basis)[:, 0]
        products = [self._difference_of(problem, gradient, v, 1) for v in directions]
        found = np.reshape(products, directions.shape)
        # `abs(x) ** 2` at 0 has no slope to lose, but it has curvature.
        left, right = _random_weights(problem, directions), _random_weights(problem, basis)
        check = self.difference(problem, stencils.MIXED, left @ directions, right)
        self._compare(problem, left @ found @ right, abs(left) @ abs(found) @ abs(right), check)
        return first, found

    def _compare(self, problem: Problem, found: Vector, size: Vector, check: Estimate) -> None:
        eps = max(problem.x.eps, problem.y.eps)
        # If no step was confirmed, the difference may be all rounding, or the truth may be 0.
        error = np.where(np.isfinite(check.error), check.error, _rounding_floor(size, eps))
        agrees = abs(found - check.value) <= 8 * error + eps**0.5 * size
        if not (agrees | ~np.isfinite(self.value)).all():
            raise _refusal(
                "a finite difference disagrees, so it is not analytic here: it may use abs, "
                "a norm, conj, real or var, or be at a kink"
            )


def _rounding_floor(size: Vector, eps: float) -> float:
    return float(eps**0.6 * max(np.max(size, initial=0), 1.0))


def _random_weights(problem: Problem, directions: Vector) -> Vector:
    """For a combination of the directions, in which each moves the point by about as much."""
    rng = np.random.default_rng(len(directions))
    lengths = (abs(directions) / np.maximum(abs(problem.point), 1.0)).max(1, initial=0)
    return rng.uniform(0.5, 1.0, len(directions)) / np.where(lengths > 0, lengths, np.inf)
