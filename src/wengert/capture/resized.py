"""Arrays that gain or lose as many entries on each trip, as in `y = np.append(y, v)`.

What a loop carries has one type. So it carries room for the array at its largest, and each trip
reads the corner that is in use, whose extents follow from the counter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.capture.forms import Form, Mismatch
from wengert.ir import ArrayType, Atom, Extent, as_atom
from wengert.library import integers
from wengert.library.values import Array, new_array
from wengert.primitives.buffers import Read, Write
from wengert.primitives.structure import full

FEWEST_TRIPS = 16  # A shorter loop is faster unrolled, where every extent is known.
_MOST_ELEMENTS = 1 << 25


@dataclass(frozen=True)
class Resized(Form):
    """A leaf whose `type` is the room, and whose extents are `first + gains * trips done`."""

    first: tuple[Extent, ...] = ()
    gains: tuple[int, ...] = ()

    def extents(self, trips_done: Extent) -> list[Extent]:
        done = as_atom(trips_done)
        return [integers.difference(n, done * -gain) for n, gain in zip(self.first, self.gains)]

    def atom(self, value: Any) -> Atom:
        assert self.type is not None
        room = full(self.type.shape, 0, self.type.dtype)
        return Write((1,) * room.ndim)(room, super().atom(value), *[as_atom(0)] * room.ndim)

    def corner(self, room: Atom, trips_done: Extent) -> Array:
        """An array of its own, not a view: NumPy's would be contiguous."""
        window = [0] * room.ndim + self.extents(trips_done)
        return new_array(Read((1,) * room.ndim)(room, *map(as_atom, window)))

    def confirm(self, start: Any, end: Any) -> None:
        """Raise Mismatch unless a trip with a symbolic counter has made the gains assumed."""
        if not (_are_alike(start, end) and _changes(start, end) == self.gains):
            raise Mismatch("holds an array whose length does not change by the same on each trip")


def guess(start: Any, end: Any, trips: Extent) -> Resized | None:
    """The form of a variable whose first trip takes it from `start` to `end`, if it is resized."""
    if not _are_alike(start, end) or start.extents == end.extents:
        return None
    # The end may depend on the counter, as `v[: n - i]` does. That is 0 on the first trip.
    gains = tuple(map(integers.constant_term, _changes(start, end)))
    last = Resized(first=start.extents, gains=gains).extents(trips)
    ranges = [(*integers.bounds(a), *integers.bounds(b)) for a, b in zip(start.extents, last)]
    room = tuple(map(max, ranges))
    if any(min(found) < 0 for found in ranges) or math.prod(room) > _MOST_ELEMENTS:
        return None
    return Resized(np.ndarray, ArrayType(room, start.dtype), first=start.extents, gains=gains)


def _are_alike(a: Any, b: Any) -> bool:
    return type(a) is Array and type(b) is Array and (a.ndim, a.dtype) == (b.ndim, b.dtype)


def _changes(start: Array, end: Array) -> tuple[Extent, ...]:
    return tuple(map(integers.difference, end.extents, start.extents))
