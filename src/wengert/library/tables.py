"""Reading a table at computed places, as every kind of interpolation does."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from wengert.ir import INT
from wengert.library.operands import as_array, atom, dynamic_atom
from wengert.library.values import result
from wengert.primitives.buffers import Gather

Taps = Sequence[tuple[Any, Any]]  # The places that are read along one axis, and their weights.

_MOST_UNROLLED = 16


def entries(table: Any, places: Any) -> Any:
    """`table[places]`, for places that are known to lie in the table."""
    return result(Gather(0)(atom(table), dynamic_atom(places, INT)))


def moved(x: Any, source: Any, destination: Any) -> Any:
    """`np.moveaxis`, for anything that can be read as an array."""
    return np.moveaxis(as_array(x), source, destination)  # type: ignore[type-var]


def spread(x: Any, count: int) -> Any:
    """`x` with `count` more axes at the end, to broadcast against the entries of a table."""
    return as_array(x)[(..., *(None,) * count)] if count else x


def interval_of(knots: Any, x: Any, first: int, last: int, side: Any = "right") -> Any:
    """The interval between knots that holds `x`, or else the nearer of the first and the last."""
    return np.clip(np.searchsorted(as_array(knots), as_array(x), side) - 1, first, last)


def clamped(x: Any, low: Any, high: Any) -> Any:
    """`np.clip`, but a point that is on a limit keeps its whole derivative."""
    return np.where(x < low, low, np.where(x > high, high, x))


def weighted_sum(table: Any, taps: Sequence[Taps]) -> Any:
    """The sum, over a tap for each leading axis, of their entry times their weights.

    All places and weights broadcast together, and have as many axes as one another.
    """
    lengths, rest = table.shape[: len(taps)], table.shape[len(taps) :]
    rows = as_array(table).reshape(math.prod(lengths), *rest)

    def from_axis(axis: int, row: Any, stacked: int) -> Any:
        if axis == len(taps):
            return entries(rows, row)
        row = row * lengths[axis]
        if math.prod(map(len, taps[axis:])) <= _MOST_UNROLLED:
            terms = (
                spread(weight, len(rest)) * from_axis(axis + 1, row + place, stacked)
                for place, weight in taps[axis]
            )
            return reduce(add, terms)
        # There are too many combinations to write out, so these taps become an axis.
        places, weights = (
            np.stack(np.broadcast_arrays(*map(as_array, part)))[(slice(None), *(None,) * stacked)]
            for part in zip(*taps[axis])
        )
        return np.sum(
            spread(weights, len(rest)) * from_axis(axis + 1, row + places, stacked + 1), 0
        )

    return from_axis(0, 0, 0)
