"""Iterators whose state the evaluator can see. The counted ones can drive a staged loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wengert.ir import Extent, as_atom, as_extent
from wengert.library import integers
from wengert.library.numpy_matrix import NumpyMatrix, get_item
from wengert.library.operands import extent_value, fixed_extent, integer
from wengert.library.values import Array, Traced, concrete

ENDLESS = 2**62


class Iteration:
    """An iterator of the evaluator's own."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def cursors(self) -> list[Cursor] | None:
        """The cursors that move in step under this iterator, or None if it is not counted."""
        return None

    def item(self, ahead: Extent) -> Any:
        """The item that would come after `ahead` others."""
        raise NotImplementedError


class Cursor(Iteration):
    """A position in a sequence whose items can be had by a traced index."""

    def __init__(
        self, length: Extent, at: Callable[[Any], Any], advancing: Callable[[Any], None]
    ) -> None:
        self.length, self.at, self.advancing = length, at, advancing
        self.position = 0

    @property
    def remaining(self) -> Extent:
        return integers.clamp(integers.difference(self.length, self.position), 0, None)

    def __next__(self) -> Any:
        self.advancing(self)
        self.length = fixed_extent(self.length)
        if self.position >= self.length:
            raise StopIteration
        self.position += 1
        return self.at(self.position - 1)

    def cursors(self) -> list[Cursor] | None:
        return [self]

    def item(self, ahead: Extent) -> Any:
        return self.at(extent_value(as_extent(as_atom(ahead) + self.position)))

    def skip(self, count: int) -> None:
        self.position += count


class ListCursor(Cursor):
    """A position in a list, which may change meanwhile. It is counted if its items stack."""

    def __init__(
        self,
        contents: Callable[[], Sequence[Any]],
        stacked: Callable[[Sequence[Any]], Callable[[Any], Any] | None],
        advancing: Callable[[Any], None],
    ) -> None:
        super().__init__(0, lambda k: contents()[k], advancing)
        self.contents, self.stacked = contents, stacked

    def __next__(self) -> Any:
        self.advancing(self)
        if self.position >= len(self.contents()):
            raise StopIteration
        self.position += 1
        return self.contents()[self.position - 1]

    def cursors(self) -> list[Cursor] | None:
        at = self.stacked(self.contents())
        if at is None:
            return None
        self.length = len(self.contents())

        def read(k: Any) -> Any:
            self.contents()  # A loop that reads a list is not allowed to append to it.
            return at(k)

        self.at = read
        return [self]


class Zip(Iteration):
    def __init__(self, parts: Sequence[Any], strict: bool, advance: Callable[[Any], Any]) -> None:
        self.parts, self.strict, self.advance = parts, strict, advance

    def __next__(self) -> Any:
        return next(zip(*map(self._items, self.parts), strict=self.strict))

    def _items(self, part: Any) -> Iterator[Any]:
        try:
            yield self.advance(part)
        except StopIteration:
            return

    def cursors(self) -> list[Cursor] | None:
        found: list[Cursor] = []
        for part in self.parts:
            inner = part.cursors() if isinstance(part, Iteration) else None
            is_checked = getattr(part, "strict", False)  # A loop sees only the outermost's.
            if inner is None or is_checked or any(cursor in found for cursor in inner):
                return None
            found += inner
        return found or None

    def item(self, ahead: Extent) -> Any:
        return tuple(part.item(ahead) for part in self.parts)


class Map(Iteration):
    python_type = map

    def __init__(self, apply: Callable[[Any], Any], arguments: Zip) -> None:
        self.apply, self.arguments, self.strict = apply, arguments, arguments.strict

    def __next__(self) -> Any:
        return self.apply(next(self.arguments))

    def cursors(self) -> list[Cursor] | None:
        return self.arguments.cursors()

    def item(self, ahead: Extent) -> Any:
        return self.apply(self.arguments.item(ahead))


@dataclass(frozen=True)
class Range:
    """A `range` whose ends may be traced."""

    start: Any
    stop: Any
    step: int
    python_type = range

    @staticmethod
    def of(*args: Any) -> Range | range:
        if not any(isinstance(x, Traced) for x in args):
            return range(*args)
        start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
        ends = [extent_value(integer(x)) for x in (start, stop)]
        range(0, 0, step := concrete(step))  # Raises for a bad step.
        return Range(ends[0], ends[1], int(step))

    def plain(self) -> range:
        return range(concrete(self.start), concrete(self.stop), self.step)


def grid(ranges: Sequence[range], advancing: Callable[[Any], None]) -> Cursor:
    """Every tuple of one item from each range, with the last changing fastest."""

    def at(k: Any) -> tuple[Any, ...]:
        found = []
        for items in reversed(ranges):
            k, position = k // len(items), k % len(items)
            found.append(items.start + position * items.step)
        return tuple(found[::-1])

    return Cursor(math.prod(map(len, ranges)), at, advancing)


def length_and_items(sequence: Any) -> tuple[Extent, Callable[[Any], Any]]:
    """Of a range or an array."""
    if isinstance(sequence, Array):
        if not sequence.ndim:
            raise TypeError("iteration over a 0-d array")
        if isinstance(sequence, NumpyMatrix):
            return sequence.extents[0], lambda k: get_item(sequence, k)
        return sequence.extents[0], sequence.__getitem__
    start, step = sequence.start, sequence.step
    count = integers.trip_count(integer(start), integer(sequence.stop), step)
    return count, lambda k: start + k * step
