"""The entries that elimination fills in, whether or not their values cancel."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from wengert.primitives.patterns import Indices, Pattern

T = TypeVar("T")


def once_for_each(function: Callable[[Pattern], T]) -> Callable[[Pattern], T]:
    """Remember a result, which must not refer to its pattern, for as long as the pattern lives."""
    known: weakref.WeakKeyDictionary[Pattern, T] = weakref.WeakKeyDictionary()

    @functools.wraps(function, updated=())
    def remembered(pattern: Pattern) -> T:
        if pattern not in known:
            known[pattern] = function(pattern)
        return known[pattern]

    return remembered


def postorder(n: int, rows: Indices, columns: Indices) -> Indices:
    """New ranks with the same fill, in which each subtree of the elimination tree is contiguous.

    What is eliminated together then lies together in memory. The entries are below the diagonal,
    and sorted by row.
    """
    parent, ancestor = [n] * n, [n] * n
    for i, j in zip(rows.data, columns.data):
        while j < i:  # Climb to the root so far, and shorten the way for the next climb.
            above, ancestor[j] = ancestor[j], i
            if above == n:
                parent[j] = i
            j = above
    sizes = [1] * (n + 1)
    for j, above in enumerate(parent):
        sizes[above] += sizes[j]
    ranks, free_end = [0] * n, [n] * (n + 1)
    for j in reversed(range(n)):
        ranks[j] = free_end[j] = free_end[parent[j]] - 1
        free_end[parent[j]] -= sizes[j]
    return np.array(ranks, np.intc)


def filled_triangle(n: int, rows: Indices, columns: Indices) -> Pattern:
    """The sorted pattern of `Lᵀ`, where `L Lᵀ` has these entries and their mirror images.

    A row of `Lᵀ` passes what follows its diagonal on to the first row among those, its parent.
    """
    above = Pattern((n, n), np.minimum(rows, columns), np.maximum(rows, columns)).by_rows
    starts = above.starts.tolist()
    inherited: dict[int, list[Indices]] = {}
    lines = []
    for i in range(n):
        own, parts = above.columns[starts[i] : starts[i + 1]].tolist(), inherited.pop(i, [])
        line = max(parts, key=len, default=None)
        if line is None or len(parts) > 1 or not _holds(line, own):
            entries = {i, *own}.union(*(part.tolist() for part in parts))
            line = np.array(sorted(entries), above.columns.dtype)
        lines.append(line)
        if len(line) > 1:
            inherited.setdefault(int(line[1]), []).append(line[1:])
    rows = np.repeat(np.arange(n, dtype=np.intc), np.fromiter(map(len, lines), int, n))
    return Pattern((n, n), rows, np.concatenate(lines) if n else rows)


def _holds(line: Indices, entries: list[int]) -> bool:
    return bool(line.take(line.searchsorted(entries), mode="clip").tolist() == entries)


@once_for_each
def supernodes(triangle: Pattern) -> Indices:
    """The bounds of the runs of rows in which each is the one before, less its diagonal entry."""
    starts, columns, _ = triangle.by_rows
    counts, n = np.diff(starts), triangle.shape[0]
    continues = (counts[1:] == counts[:-1] - 1) & (columns[starts[:-2] + 1] == np.arange(1, n))
    return np.flatnonzero(np.concatenate([[True], ~continues, [True]]))
