"""Central differences, with a step that is found by trying smaller and smaller ones.

A function may vary on the scale of its argument, like `log`, or on the scale of 1, like `sin`. So
the steps run from the larger of those scales to below the smaller, and each entry of the result
takes the first estimate that the next one confirms. Most take the very first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]
_MOST_STEPS = 40
_WIDEST_GAP = 1e-2  # Two estimates that differ by more say nothing for each other.


class Stencil(NamedTuple):
    """`sum(weight * f(x + h * offset)) / h**order`, with an error of the order `h**accuracy`."""

    order: int
    accuracy: int
    offsets: Vector  # A row for each sample, and a column for each direction.
    weights: Vector


class Estimate(NamedTuple):
    value: Vector
    error: Vector


@functools.cache
def central(order: int) -> Stencil:
    """The derivative at 0 of the polynomial through the samples."""
    accuracy = 2 if order == 1 else 4
    reach = (order + accuracy - 1) // 2
    nodes, weights = range(-reach, reach + 1), {}
    for node in nodes:
        lagrange = [Fraction(1)]  # Its coefficients, from the constant upwards.
        for other in set(nodes) - {node}:
            pairs = zip([Fraction(0), *lagrange], [*lagrange, Fraction(0)])
            lagrange = [(shifted - other * c) / (node - other) for shifted, c in pairs]
        if lagrange[order]:
            weights[node] = float(lagrange[order] * math.factorial(order))
    return Stencil(order, accuracy, np.array([*weights])[:, None], np.array([*weights.values()]))


_CORNERS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
MIXED = Stencil(
    2, 4, np.concatenate([_CORNERS, 2 * _CORNERS]), np.kron([1 / 3, -1 / 48], _CORNERS.prod(1))
)
"""The second derivative along two directions: the four corners at two steps, extrapolated."""


def power_of_two(x: Any) -> Any:
    """The nearest. A step of that size is added to `x` and divided by without rounding."""
    return np.exp2(np.round(np.log2(x)))


def estimate(
    function: Callable[[Vector], Vector], x: Vector, stencil: Stencil, rows: Vector, eps: float
) -> Estimate:
    """The derivative of `function` at `x` along `rows`, none of which is zero."""
    lengths = power_of_two(abs(rows).max(1))
    rows = rows / lengths[:, None]
    sizes = np.where(np.isfinite(x) & (x != 0), abs(x), 1.0)
    largest = power_of_two(np.maximum((abs(rows) * sizes).max(1), 1.0))
    smallest = np.minimum((sizes / abs(rows)).min(1), 1.0)
    power = stencil.order + stencil.accuracy
    first = power_of_two(eps ** (1 / power))
    ratio = 2.0 ** max(1, round(4 / stencil.order))  # Each step has some 16 times more rounding.

    def at_step(k: int) -> Estimate:
        # A direction stops shrinking below its own scale while another still has far to go.
        behind = np.maximum(largest / ratio**k, smallest / ratio ** min(k, 3))
        steps = first * behind
        samples = np.array([function(x + shift) for shift in stencil.offsets * steps @ rows])
        volume = np.prod(steps / lengths) ** (stencil.order // len(rows))
        # Without their common part, equal samples give exactly 0.
        value = stencil.weights @ (samples - samples[0]) / volume
        return Estimate(value, eps * abs(stencil.weights) @ abs(samples) / volume)

    count = math.ceil(math.log((largest / smallest).max(), ratio)) + 3
    return _confirmed(at_step, min(count, _MOST_STEPS), eps ** (0.75 * stencil.accuracy / power))


def _confirmed(at_step: Callable[[int], Estimate], count: int, tolerance: float) -> Estimate:
    """For each entry, the first estimate that the next confirms, or else the nearest to that."""
    coarse = at_step(0)
    best, error = coarse.value.copy(), np.full(coarse.value.shape, np.inf)
    least_gap = np.full(best.shape, _WIDEST_GAP)
    is_open = np.ones(best.shape, bool)
    for k in range(1, count + 1):
        fine = at_step(k)
        gap = abs(fine.value - coarse.value)
        agrees = gap <= tolerance * abs(coarse.value) + 4 * fine.error
        agrees &= np.isfinite(gap)
        if k > 1:  # A step that is lost in rounding gives 0, as does the next.
            agrees &= (coarse.value != 0) | ~np.isfinite(best)
        relative_gap = gap / abs(coarse.value)
        is_better = is_open & (agrees | (relative_gap < least_gap) | ~np.isfinite(best))
        best[is_better] = coarse.value[is_better]
        error[is_better] = (gap + coarse.error)[is_better]
        least_gap = np.fmin(least_gap, relative_gap)
        is_open &= ~agrees
        if not is_open.any():
            break
        coarse = fine
    return Estimate(best, error)
