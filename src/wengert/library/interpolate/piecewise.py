"""`PPoly`: polynomials in the distance from each breakpoint, with the highest power first."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import PPoly

from wengert.library.creation import ascontiguousarray
from wengert.library.interpolate.objects import (
    class_of,
    constructs,
    doubles,
    extrapolation,
    field,
    like,
    option,
    placed,
    reals,
)
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import entries, interval_of, moved, spread
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete


def horner(c: Any, s: Any) -> Any:
    value, *lower = c
    for coefficient in lower:
        value = value * s + coefficient
    return value


def _differentiated(c: Any, order: int) -> Any:
    if order >= len(c):
        return np.zeros_like(c[:1])
    factors = [float(math.perm(power, order)) for power in range(len(c) - 1, order - 1, -1)]
    return c[: len(factors)] * spread(factors, c.ndim - 1)


def _integrated(c: Any) -> Any:
    """Each piece's integral from its own breakpoint, divided by the distance from there."""
    return c / spread(np.arange(len(c), 0.0, -1), c.ndim - 1)


class Pieces(NamedTuple):
    c: Any
    x: Any
    direction: int = 1  # -1 if the breakpoints decrease.

    def interval(self, at: Any) -> Any:
        x, at = (self.x, at) if self.direction > 0 else (-self.x, -at)
        return interval_of(x, at, 0, len(x) - 2)

    def covers(self, at: Any) -> Any:
        low, high = (self.x[0], self.x[-1])[:: self.direction]
        return (at >= low) & (at <= high)

    def folded(self, at: Any) -> Any:
        return self.x[0] + (at - self.x[0]) % (self.x[-1] - self.x[0])

    def values(self, at: Any, order: int = 0) -> Any:
        i, c = self.interval(at), _differentiated(self.c, order) if order else self.c
        return horner([entries(row, i) for row in c], spread(at - entries(self.x, i), c.ndim - 2))

    def integral(self, a: Any, b: Any) -> Any:
        """Only the pieces between the limits are summed, so that a small tail keeps its digits."""
        if self.direction < 0:
            raise Unsupported("the breakpoints decrease")
        backwards = b < a
        a, b = np.where(backwards, b, a), np.where(backwards, a, b)
        first, last, piece = self.interval(a), self.interval(b), np.arange(len(self.x) - 1)
        start = spread(np.where(piece == first, a - self.x[:-1], 0), self.c.ndim - 2)
        stop = spread(np.where(piece == last, b, self.x[1:]) - self.x[:-1], self.c.ndim - 2)
        c = _integrated(self.c)
        parts = horner(c, stop) * stop - horner(c, start) * start
        is_between = spread((piece >= first) & (piece <= last), self.c.ndim - 2)
        total = np.sum(np.where(is_between, parts, 0), axis=0)
        return np.where(backwards, -total, total)


def _pieces(spline: Any) -> Pieces:
    may_descend = class_of(spline, PPoly) is PPoly
    c, x = doubles(field(spline, "c")), reals(field(spline, "x"))
    if c.shape[1] != len(x) - 1:
        raise ValueError("the coefficients do not match the breakpoints")
    return Pieces(c, x, -1 if may_descend and x[-1] < x[0] else 1)


def piecewise(cls: Any, c: Any, x: Any, extrapolate: Any = None, axis: Any = 0) -> Any:
    model = cls.construct_fast(np.zeros((1, 1)), np.arange(2.0), *concrete((extrapolate, axis)))
    return like(model, c=as_array(c), x=as_array(x))


@implements(PPoly.construct_fast.__func__)  # type: ignore[attr-defined]
def _construct_fast(cls: Any, c: Any, x: Any, extrapolate: Any = None, axis: Any = 0) -> Any:
    return piecewise(cls, c, x, extrapolate, axis)


@constructs(PPoly)
def _construct(c: Any, x: Any, extrapolate: Any = None, axis: Any = 0) -> Any:
    c, x, axis = doubles(c), reals(x), operator.index(axis)
    if not 0 <= axis < c.ndim - 1:
        raise ValueError("the axis is out of range")
    c = moved(c, (axis, axis + 1), (0, 1))
    if x.shape != (c.shape[1] + 1,) or 0 in c.shape[:2]:
        raise ValueError("the coefficients do not match the breakpoints")
    require(np.all(x[1:] >= x[:-1]) | np.all(x[1:] <= x[:-1]), "the breakpoints are in order")
    return piecewise(PPoly, ascontiguousarray(c), x, extrapolate, axis)


@implements(PPoly.__call__)
def evaluate(self: Any, x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
    pieces, at, extrapolate = _pieces(self), reals(x), extrapolation(self, extrapolate)
    if (nu := operator.index(nu)) < 0:
        raise ValueError("the order of a derivative cannot be negative")
    if extrapolate == "periodic":
        at, extrapolate = pieces.folded(at), False
    is_defined = at == at if extrapolate else pieces.covers(at)
    values = np.where(spread(is_defined, pieces.c.ndim - 2), pieces.values(at, nu), np.nan)
    return placed(values, at.ndim, option(self, "axis"))


@implements(PPoly.derivative)
def derivative(self: Any, nu: Any = 1) -> Any:
    (c, x, _), nu = _pieces(self), operator.index(nu)
    extrapolate = option(self, "extrapolate")
    for _ in range(-nu):
        c, widths = _integrated(c), spread(np.diff(x), c.ndim - 2)
        ends = np.cumsum(horner(c, widths) * widths, axis=0)
        c = np.concatenate([c, np.concatenate([np.zeros_like(ends[:1]), ends[:-1]])[None]])
        extrapolate = extrapolate != "periodic" and extrapolate
    c = _differentiated(c, max(nu, 0))
    return piecewise(class_of(self), c, x, extrapolate, option(self, "axis"))


@implements(PPoly.antiderivative)
def antiderivative(self: Any, nu: Any = 1) -> Any:
    return derivative(self, -operator.index(nu))


@implements(PPoly.integrate)
def integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    pieces, extrapolate = _pieces(self), extrapolation(self, extrapolate)
    a, b = reals(a).reshape(()), reals(b).reshape(())
    if extrapolate == "periodic":
        start, stop = pieces.x[0], pieces.x[-1]
        turns = (b - start) // (stop - start) - (a - start) // (stop - start)
        rest = pieces.integral(pieces.folded(a), pieces.folded(b))
        return as_array(turns * pieces.integral(start, stop) + rest)
    total = pieces.integral(a, b)
    is_defined = extrapolate or pieces.covers(a) & pieces.covers(b)
    return as_array(np.where(is_defined, total, np.nan))
