"""Medians and quantiles, as mixtures of two neighbours in a sorted line."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import INT, Atom, as_atom
from wengert.library.operands import (
    as_array,
    axes_of,
    broadcast_to,
    common_dtype,
    deliver,
    dynamic_atom,
    inexact_dtype,
    is_python_number,
)
from wengert.library.reductions import ABSENT, merged
from wengert.library.registry import RULES
from wengert.library.sorting import in_order, take_along
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import result
from wengert.primitives import elementwise as el
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import Sum, broadcast, move_axis, reshape

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1), "hazen": (1 / 2, 1 / 2), "weibull": (0, 0),
    "linear": (1, 1), "median_unbiased": (1 / 3, 1 / 3), "normal_unbiased": (3 / 8, 3 / 8),
}  # fmt: skip
"""Hyndman and Fan's α and β: the k-th of n entries is the (k - α) / (n + 1 - α - β) quantile."""
_RANKS: dict[str, Callable[[Atom, Atom], Atom]] = {
    "lower": lambda n, p: el.floor((n - 1) * p),
    "higher": lambda n, p: el.ceil((n - 1) * p),
    "nearest": lambda n, p: el.rint((n - 1) * p),
    "inverted_cdf": lambda n, p: el.maximum(el.ceil(n * p - 1), 0),
    "closest_observation": lambda n, p: el.maximum(el.rint(n * p) - 1, 0),
}
"""For the methods that pick one of n entries: which, counting from 0."""


class _Lines:
    """The entries to reduce, sorted along a last axis, with the NaNs at its end."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool) -> None:
        self.given = x = dynamic_atom(a)
        self.axes = axes_of(axis, x.ndim)
        x = merged(x, self.axes)
        self.last, self.skips_nan = x.ndim - 1, skips_nan
        self.length = as_atom(x.shape[-1])
        if x.dtype.kind not in "iuf" or not tracer().holds(self.length > 0, "there are entries"):
            raise Unsupported("only real numbers, at least one, have quantiles")
        self.sorted = in_order(x, self.last)
        self.numbers = Sum((self.last,))(el.convert(~el.isnan(x), INT))

    def spread(self, per_line: Atom, width: Any) -> Atom:
        return broadcast(per_line, (*per_line.shape, width), range(self.last))

    def counts(self, width: Any) -> Atom:
        """How many entries of each line take part, repeated along the last axis."""
        counted = el.maximum(self.numbers, 1) if self.skips_nan else self.length
        return self.spread(broadcast_to(counted, self.numbers.shape), width)

    def at(self, ranks: Atom) -> Atom:
        """The entries of these ranks. A line that holds a NaN gives that, unless it is skipped."""
        end = broadcast(self.length - 1, ranks.shape)
        if not self.skips_nan and self.sorted.is_inexact:
            ranks = el.select(self.spread(self.numbers, ranks.shape[-1]) <= end, end, ranks)
        return take_along(self.sorted, el.maximum(el.minimum(ranks, end), 0), self.last)

    def finish(self, y: Atom, leading: tuple[Any, ...], keepdims: Any, out: Any) -> Any:
        shape = self.numbers.shape
        if keepdims and keepdims is not ABSENT:
            shape = tuple(1 if k in self.axes else n for k, n in enumerate(self.given.shape))
        return deliver(result(reshape(move_axis(y, self.last, 0), (*leading, *shape))), out)


def _median(
    skips_nan: bool,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,  # It permits scrambling `a`, and promises nothing.
    keepdims: Any = False,
) -> Any:
    lines = _Lines(a, axis, skips_nan)
    n, dtype = lines.counts(1), inexact_dtype(lines.sorted.dtype)
    low, high = (el.convert(lines.at(rank), dtype) for rank in ((n - 1) // 2, n // 2))
    middle = el.select(el.equal(n & 1, 1), low, (low + high) / 2)
    return lines.finish(middle, (), keepdims, out)


def _between(low: Atom, high: Atom, t: Atom) -> Atom:
    """Measured from the nearer end, so that it is exact at both."""
    gap = high - low
    gap = el.select(el.equal(t, 1) & el.isinf(low) & ~el.isinf(high), 0, gap)
    return el.select(t < 0.5, low + gap * t, high - gap * (1 - t))


def _quantile(
    skips_nan: bool,
    whole: int,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: str = "linear",
    keepdims: Any = False,
    *,
    weights: Any = None,
) -> Any:
    if weights is not None:
        raise Unsupported("it is given weights")
    a, q = as_array(a), q if is_python_number(q) else as_array(q)
    lines, levels = _Lines(a, axis, skips_nan), as_array(q)
    if levels.ndim > 2 or levels.dtype.kind == "c":
        raise Unsupported("the levels are not a vector or a matrix of real numbers")
    if whole == 1 and levels.dtype.kind != "f" and method == "linear":
        method = "lower"  # The levels 0 and 1 pick an entry, which keeps its dtype.
    dtype = inexact_dtype(common_dtype(a, q / whole))
    p = dynamic_atom(levels.reshape(-1) / whole, np.float64)
    if not tracer().holds(all_of((p >= 0) & (p <= 1)), "a quantile is between 0 and 1"):
        raise ValueError("quantiles must be in the range [0, 1]")
    n = el.convert(lines.counts(p.shape[0]), np.float64)
    p = broadcast_to(p, n.shape)
    rank = (n - 1) * p
    if method in _RANKS:
        y = lines.at(el.convert(_RANKS[method](n, p), INT))
        return lines.finish(y, levels.extents, keepdims, out)
    if method == "midpoint":
        rank = (el.floor(rank) + el.ceil(rank)) / 2
    elif method == "averaged_inverted_cdf":
        rank = el.maximum(el.minimum((el.ceil(n * p - 1) + el.floor(n * p - 1) + 1) / 2, n - 1), 0)
    elif method != "linear":
        if method not in _PLOTTING_POSITIONS:
            raise Unsupported(f"method={method!r} is not supported")
        alpha, beta = _PLOTTING_POSITIONS[method]
        rank = el.maximum(el.minimum(p * (n + (1 - alpha - beta)) + (alpha - 1), n - 1), 0)
    # The top level belongs to the last interval, so that it has that slope in `q`.
    below = el.maximum(el.minimum(el.floor(rank), n - 2), 0)
    above = el.minimum(below + 1, n - 1)
    low, high = (el.convert(lines.at(el.convert(k, INT)), dtype) for k in (below, above))
    y = _between(low, high, el.convert(rank - below, dtype))
    return lines.finish(y, levels.extents, keepdims, out)


RULES[np.median], RULES[np.nanmedian] = partial(_median, False), partial(_median, True)
for _name, _whole in (("quantile", 1), ("percentile", 100)):
    RULES[getattr(np, _name)] = partial(_quantile, False, _whole)
    RULES[getattr(np, f"nan{_name}")] = partial(_quantile, True, _whole)
