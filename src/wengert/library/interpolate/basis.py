"""The mathematics of B-splines: knots `t`, coefficients `c` along the first axis, degree `k`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import call
from wengert.library.tables import Taps, clamped, entries, interval_of, moved, spread, weighted_sum

Conditions = Sequence[tuple[int, Any]]  # The orders and values of derivatives at one end.


def basis(t: Any, k: int, x: Any, order: int = 0) -> Taps:
    """The k + 1 B-splines that are not 0 at `x`, or their derivatives, by de Boor's recurrence."""
    if order < 0:
        raise ValueError("the order of a derivative cannot be negative")
    i = interval_of(t, x, k, len(t) - k - 2)
    near = {j: entries(t, i + j) for j in range(1 - k, k + 1)}
    values = [np.where(x == x, float(order <= k), np.nan)]
    for degree in range(1, k + 1):
        raised: list[Any] = [0.0]
        for j, value in enumerate(values, 1):
            low, high = near[j - degree], near[j]
            share = value / np.where(high == low, np.inf, high - low)
            down, up = (-degree, degree) if degree > k - order else (high - x, x - low)
            raised[-1:] = raised[-1] + share * down, share * up
        values = raised
    return [(i + (j - k), value) for j, value in enumerate(values)]


class Spline(NamedTuple):
    t: Any
    c: Any  # It may be longer than the knots call for: FITPACK pads it.
    k: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.t) - self.k - 1

    @property
    def limits(self) -> tuple[Any, Any]:
        return self.t[self.k], self.t[self.count]

    def checked(self) -> "Spline":
        if self.t.ndim != 1 or not 0 <= self.k < self.count <= len(self.c):
            raise ValueError("the knots, coefficients and degree do not agree")
        return self

    def padded(self) -> "Spline":
        zeros = np.zeros((max(len(self.t) - len(self.c), 0), *self.c.shape[1:]))
        return self._replace(c=np.concatenate([self.c, zeros]))

    def is_outside(self, x: Any) -> Any:
        return (x < self.limits[0]) | (x > self.limits[1])

    def folded(self, x: Any) -> Any:
        low, high = self.limits
        return low + (x - low) % (high - low)

    def values(self, x: Any, order: int = 0) -> Any:
        return weighted_sum(self.c, [basis(self.t, self.k, x, order)])

    def derivative(self, order: int) -> "Spline":
        """A negative order gives the antiderivative that is 0 at the first knot."""
        if order == 0:
            return self.padded()
        t, c, k, n = self.t, self.c, self.k, self.count
        if order < 0:
            areas = np.cumsum(c[:n] * spread(t[k + 1 :] - t[:n], c.ndim - 1), axis=0) / (k + 1)
            c = np.concatenate([np.zeros_like(c[:1]), areas, *[areas[-1:]] * (k + 2)])
            return Spline(np.concatenate([t[:1], t, t[-1:]]), c, k + 1).derivative(order + 1)
        widths = t[k + 1 : -1] - t[1:n]
        require((widths > 0) & (k > 0), "a spline has this many derivatives")
        c = (c[1:n] - c[: n - 1]) * k / spread(widths, c.ndim - 1)
        return Spline(t[1:-1], c, k - 1).derivative(order - 1)

    def integral(self, a: Any, b: Any, extrapolate: Any) -> Any:
        antiderivative, (low, high) = self.derivative(-1), self.limits

        def up_to(x: Any) -> Any:
            if extrapolate != "periodic":
                return antiderivative.values(x if extrapolate else clamped(x, low, high))
            period = antiderivative.values(high) - antiderivative.values(low)
            return (x - low) // (high - low) * period + antiderivative.values(self.folded(x))

        return up_to(b) - up_to(a)


def with_end_knots(x: Any, inner: Any, k: int) -> Any:
    return np.concatenate([*[x[:1]] * (k + 1), inner, *[x[-1:]] * (k + 1)])


def default_knots(x: Any, k: int) -> Any:
    """As many B-splines as points: knots at the points or between them, but not near the ends."""
    if k == 0:
        return with_end_knots(x, x[1:], k)
    sites, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    return with_end_knots(x, sites[skipped:-skipped], k)


def _table(taps: Sequence[Taps]) -> tuple[Any, Any]:
    """The columns and the entries of a matrix with one row for each point."""
    columns, values = (
        np.concatenate([np.stack([tap[part] for tap in group], axis=-1) for group in taps])
        for part in (0, 1)
    )
    return columns, values


def _solved(rows: Any, columns: Any, values: Any, width: int, right: Any) -> Any:
    """Solve with a matrix whose entries lie within `width` of the diagonal. Repeats are summed."""
    offsets = rows - columns
    require((abs(offsets) <= width) | (values == 0), "each point is near its own B-spline")
    bands = as_array(np.zeros((2 * width + 1, len(right))))
    np.add.at(bands, (np.clip(offsets, -width, width) + width, columns), values)
    system = (width, width), bands, right.reshape(len(right), -1)
    return call(solve_banded, system, {"check_finite": False}).reshape(right.shape)


def interpolating(
    x: Any, y: Any, k: int, t: Any = None, start: Conditions = (), end: Conditions = ()
) -> Spline:
    if t is None and not (start or end):
        if len(x) <= k:
            raise ValueError("there are too few points for this degree")
        t = default_knots(x, k)
        if k < 2:
            return Spline(t, y, k)
    elif t is None:
        t = with_end_knots(x, x[1:-1], k)
    taps = [
        *(basis(t, k, x[:1], order) for order, _ in start),
        basis(t, k, x),
        *(basis(t, k, x[-1:], order) for order, _ in end),
    ]
    before, after = ([v.reshape(1, *y.shape[1:]) for _, v in given] for given in (start, end))
    right = np.concatenate([*before, y, *after], dtype=y.dtype)
    if len(right) != len(t) - k - 1:
        raise ValueError("the conditions do not match the knots")
    return Spline(t, _solved(np.arange(len(right))[:, None], *_table(taps), k, right), k)


def periodic(x: Any, y: Any, k: int) -> Spline:
    """The last value is taken to be the first, and is not read."""
    n = len(x) - 1
    sites = x[:-1] if k % 2 else np.concatenate([x[:1], (x[:-2] + x[1:-1]) / 2])
    turns, places = np.divmod(np.arange(-k, n + k + 1), n)
    t = np.where(places == 0, np.where(turns > 0, x[-1], x[0]), sites[places])
    t = t + (turns - ((places == 0) & (turns > 0))) * (x[-1] - x[0])
    columns, values = _table([basis(t, k, x[:-1])])
    # The matrix is a band that wraps around. Counting from both ends at once makes it a plain one.
    rank = as_array(np.minimum(2 * np.arange(n), 2 * np.arange(n)[::-1] + 1))
    right = y[np.argsort(rank)]
    c = _solved(rank[:, None], rank[columns % n], values, min(2 * k + 2, n - 1), right)
    return Spline(t, c[rank[np.arange(n + k) % n]], k)


def least_squares(x: Any, y: Any, w: Any, t: Any, k: int) -> Spline:
    """By the normal equations, which are banded. A second step removes what they lose."""
    taps = basis(t, k, x)
    columns, values = _table([taps])
    weighted = values * spread(w * w, 1)
    gram = columns[:, :, None], columns[:, None], weighted[:, :, None] * values[:, None]
    c = as_array(np.zeros((len(t) - k - 1, *y.shape[1:]), y.dtype))
    for _ in range(2):
        right = np.zeros_like(c)
        np.add.at(
            right, columns, spread(weighted, y.ndim - 1) * (y - weighted_sum(c, [taps]))[:, None]
        )
        c = c + _solved(*gram, k, right)
    return Spline(t, c, k)


def on_grid(points: Sequence[Any], values: Any, degrees: Sequence[int]) -> tuple[list[Any], Any]:
    """The knots along each axis, and the coefficients, of the tensor product through the values."""
    knots = []
    for axis, (x, k) in enumerate(zip(points, degrees)):
        t, c, _ = interpolating(x, moved(values, axis, 0), k)
        knots.append(t)
        values = moved(c, 0, axis)
    return knots, values
