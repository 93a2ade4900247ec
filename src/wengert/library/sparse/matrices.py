"""A sparse matrix as a value of the program."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wengert.ir import BOOL, INT, Atom, Const
from wengert.library.sparse.frames import Frame
from wengert.library.tracer import tracer
from wengert.library.values import new_array, pin
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, ScatterAdd
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.structure import full, reshape


def _is_in_order(numbers: Indices, size: Any) -> bool:
    return numbers.shape == (size,) and np.array_equal(numbers, np.arange(size))


def picked(vector: Atom, numbers: Indices) -> Atom:
    """`vector[numbers]`, with 0 for -1."""
    if _is_in_order(numbers, vector.shape[0]):
        return vector
    if not (is_found := numbers >= 0).any():
        return full(numbers.shape, 0, vector.dtype)
    found = Gather(0)(vector, Const(np.maximum(numbers, 0), INT))
    return found if is_found.all() else el.select(Const(is_found), found, 0)


def placed(vector: Atom, numbers: Indices, size: int) -> Atom:
    """A vector of this size, with each entry added in at its number."""
    if np.bincount(numbers, minlength=1).max() > 1 or size > 8 * len(numbers):
        return ScatterAdd(0)(full((size,), 0, vector.dtype), vector, Const(numbers, INT))
    sources = np.full(size, -1)
    sources[numbers] = np.arange(len(numbers))
    return picked(vector, sources)


def product(x: Atom, has_x: Atom | None, y: Atom, has_y: Atom | None) -> Atom:
    """`x * y`, where an entry that is absent makes 0 even of an infinity, as in `A / degrees`."""
    left = x if has_y is None else el.select(has_y | el.isfinite(x), x, 0)
    right = y if has_x is None else el.select(has_x | el.isfinite(y), y, 0)
    return left * right


class Matrix(NamedTuple):
    """The frame holds every entry that some input could give it, since each has a derivative.

    SciPy drops those that come out as 0. `present` tells which it has kept, and None means all.
    """

    frame: Frame
    data: Atom  # Flat.
    present: Atom | None = None

    @staticmethod
    def of(frame: Frame, values: Atom, present: Atom | None = None) -> Matrix:
        """From a value for each entry of the frame's pattern."""
        if frame.slots is not None:
            return Matrix(frame, placed(values, frame.slots, frame.size))
        if frame.format in ("dia", "bsr") or present is None:
            return Matrix(frame, values)
        found = Matrix(frame, values, present)
        is_constant = isinstance(present, Const) and isinstance(values, Const)
        return found.stored() if is_constant else found

    @staticmethod
    def pruned(frame: Frame, values: Atom) -> Matrix:
        return Matrix.of(frame, values, el.not_equal(values, 0))

    @property
    def pattern(self) -> Pattern:
        return self.frame.pattern

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def values(self) -> Atom:
        """One for each entry of the pattern."""
        return self.data if self.frame.slots is None else picked(self.data, self.frame.slots)

    @property
    def flags(self) -> Atom | None:
        """Which entries of the pattern a conversion keeps. That from DIA drops zeros."""
        return el.not_equal(self.values, 0) if self.frame.format == "dia" else self.present

    @property
    def presence(self) -> Matrix:
        """True at each entry that a conversion keeps."""
        return Matrix.of(self.frame, self.flags or full((self.pattern.size,), True, BOOL))

    def astype(self, dtype: Any) -> Matrix:
        return self._replace(data=el.convert(self.data, dtype))

    def mapped(self, function: Callable[[Any], Any]) -> Matrix:
        """After a function of arrays that takes 0 to 0."""
        return self._replace(data=function(new_array(self.data)).atom)

    def spread(self, pattern: Pattern) -> Atom:
        """Its values on a pattern without duplicates that holds all its entries."""
        own = self.pattern
        if own is pattern:
            return self.values
        return placed(self.values, pattern.locate(own.rows, own.columns), pattern.size)

    def framed(self, frame: Frame) -> Matrix:
        """The same matrix, in a frame with its own pattern or one that it can be spread on."""
        if frame is self.frame:
            return self
        is_full = self.flags is None and frame.pattern.size <= self.pattern.size
        present = None if is_full else self.presence.astype(INT).spread(frame.pattern) > 0
        return Matrix.of(frame, self.spread(frame.pattern), present)

    def summed(self) -> Matrix:
        """With no duplicates. If it had none, it is not sorted either."""
        return self.framed(self.frame.summed) if self.pattern.has_duplicates else self

    def at(self, rows: Any, columns: Any) -> Atom:
        """The values at known positions."""
        whole = self.summed()
        return picked(whole.values, whole.pattern.locate(rows, columns))

    def kept(self) -> Indices | None:
        """Which of its data SciPy stores in this call, guarded. None if it stores all."""
        flags = None if self.present is None else np.asarray(pin(self.present))
        return None if flags is None or flags.all() else flags

    def stored(self) -> Matrix:
        """Just as SciPy has it."""
        if (kept := self.kept()) is None:
            return Matrix(self.frame, self.data)
        return Matrix(self.frame.only(kept), picked(self.data, np.flatnonzero(kept)))

    def dense(self) -> Atom:
        zeros = full((math.prod(self.frame.shape),), 0, self.dtype)
        flat = ScatterAdd(0)(zeros, self.values, Const(self.pattern.keys))
        return reshape(flat, self.frame.shape)

    def result(self, x: Atom) -> Any:
        """A dense result, which the matrix classes give as `np.matrix`."""
        return tracer().call(np.asmatrix, [new_array(x)]) if self.frame.is_matrix else new_array(x)
