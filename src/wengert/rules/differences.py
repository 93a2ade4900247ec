"""Finite differences that choose a step for each entry, and bound their own error."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]

_RATIO = 8.0  # Between one step and the next.
_LEVELS = 15


def slopes(
    f: Callable[[float], Vector], value: Vector, size: float, eps: float
) -> tuple[Vector, Vector]:
    """`f'(0)` and a bound on its error. `size` is that of the entries which the steps change.

    The function may vary on the scale of that size or on the scale of 1, so steps descend from
    both. The gap to the next two estimates shows the truncation error, and the noise of an
    iterative function too.
    """
    tops = (round(math.log(eps**0.2 * scale, _RATIO)) + 1 for scale in (size, 1))
    powers = sorted({top - k for top in tops for k in range(_LEVELS)}, reverse=True)
    steps = [_RATIO**power for power in powers if _RATIO**power >= 4 * eps * size]
    with np.errstate(all="ignore"):
        estimates, doubts = np.swapaxes([_estimate(f, value, h, eps) for h in steps], 0, 1)
        first = estimates[:-2]
        gaps = np.maximum(abs(first - estimates[1:-1]), abs(first - estimates[2:]) / _RATIO)
        errors = np.nan_to_num(2 * gaps + doubts[:-2], nan=np.inf, posinf=np.inf)
        # Steps that are far too long or too short may agree on nothing, which is 0. They count only
        # if no other estimate is clearly more.
        is_clear = np.any(abs(first) > 30 * errors, 0)
        best = np.argmin(np.where(is_clear & (abs(first) <= errors), np.inf, errors), 0)[None]
    return np.take_along_axis(first, best, 0)[0], np.take_along_axis(errors, best, 0)[0]


def _estimate(f: Callable[[float], Vector], value: Vector, h: float, eps: float) -> list[Vector]:
    """A central difference of fourth order, and what rounding or a kink may have done to it."""
    try:
        a, b, c, d = (f(k * h) for k in (-2, -1, 1, 2))
    except (ArithmeticError, ValueError):  # The step has left the function's domain.
        a = b = c = d = np.full_like(value, np.nan)
    roughness = abs((a + d - 2 * value) - 4 * (b + c - 2 * value))
    rounding = 4 * eps * np.maximum(abs(a), abs(d))
    return [(8 * (c - b) - (d - a)) / (12 * h), (roughness + rounding) / h]
