"""Where a sparse matrix has entries. A program knows that when it is made, and computes values."""

from __future__ import annotations

import copy
import hashlib
import weakref
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.primitives.hashing import slots_for, table_of

Indices = NDArray[Any]


def narrowed(indices: Any, bound: int) -> Indices:
    """In 32 bits if all are below a `bound` that fits. Kernels mostly wait for memory."""
    return np.ascontiguousarray(indices, np.int32 if bound < 2**31 else np.int64)


def digest(*arrays: Indices) -> Hashable:
    return tuple(
        (x.dtype, x.shape, hashlib.sha256(np.ascontiguousarray(x).data).digest()) for x in arrays
    )


class Rows(NamedTuple):
    """The entries row by row. Step `k` is at `columns[k]`, and has the value at `places[k]`."""

    starts: Indices
    columns: Indices
    places: Indices | None  # None if the entries are stored in this order.


class Pattern:
    """The row and column of each entry, in any order. Duplicates add up.

    Equal patterns are one object, so that what is worked out for one is worked out once.
    """

    _known: weakref.WeakValueDictionary[Hashable, Pattern] = weakref.WeakValueDictionary()
    shape: tuple[int, int]
    rows: Indices
    columns: Indices

    def __new__(cls, shape: tuple[int, int], rows: Any, columns: Any) -> Pattern:
        rows, columns = narrowed(rows, max(shape)), narrowed(columns, max(shape))
        key = shape, digest(rows, columns)
        if (found := cls._known.get(key)) is None:
            found = cls._known[key] = super().__new__(cls)
            found.shape, found.rows, found.columns = shape, rows, columns
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Pattern, (self.shape, self.rows, self.columns)

    def __repr__(self) -> str:
        return f"<{self.size} entries of {self.shape[0]} x {self.shape[1]}>"

    @property
    def size(self) -> int:
        return len(self.rows)

    @cached_property
    def transposed(self) -> Pattern:
        """It shares the entries' order, so a matrix and its transpose share their values."""
        return Pattern(self.shape[::-1], self.columns, self.rows)

    @property
    def keys(self) -> Indices:
        """The row-major position of each entry."""
        return self.rows.astype(np.int64) * self.shape[1] + self.columns

    @cached_property
    def order(self) -> Indices | None:
        """What sorts the entries by row and column, or None if they are sorted."""
        keys = self.keys
        if (keys[1:] >= keys[:-1]).all():
            return None
        return narrowed(np.argsort(keys, kind="stable"), self.size)

    @cached_property
    def has_duplicates(self) -> bool:
        keys = self.keys if self.order is None else self.keys[self.order]
        return bool((keys[1:] == keys[:-1]).any())

    @cached_property
    def hashed(self) -> tuple[Indices, Indices]:
        """A hash table of the keys, which must differ, and the entry in each slot, or else -1."""
        table, slots = table_of(self.keys, slots_for(self.size))
        entries = np.full(len(table), -1)
        entries[slots] = np.arange(self.size)
        return table, entries

    @cached_property
    def by_rows(self) -> Rows:
        counts = np.bincount(self.rows, minlength=self.shape[0])
        starts = np.concatenate([[0], np.cumsum(counts)])
        if (self.rows[1:] >= self.rows[:-1]).all():
            return Rows(starts, self.columns, None)
        return Rows(starts, self.columns[self.order], self.order)

    def locate(self, rows: Any, columns: Any) -> Indices:
        """The number of an entry at each of these positions, or -1."""
        wanted = np.asarray(rows, np.int64) * self.shape[1] + columns
        if not self.size:
            return np.full(wanted.shape, -1)
        keys = self.keys if self.order is None else self.keys[self.order]
        near = np.minimum(np.searchsorted(keys, wanted), self.size - 1)
        return np.where(keys[near] == wanted, near if self.order is None else self.order[near], -1)

    def matrix(self, values: NDArray[Any]) -> Any:
        """SciPy's matrix, in a format that needs no sorting. It shares memory with this pattern."""
        made = copy.copy(self._template)
        made.data = np.ascontiguousarray(values)
        return made

    @cached_property
    def _template(self) -> Any:
        from scipy import sparse

        ones = np.ones(self.size, bool)
        if (self.rows[1:] >= self.rows[:-1]).all():
            return sparse.csr_array((ones, self.columns, self.by_rows.starts), self.shape)
        return sparse.coo_array((ones, (self.rows, self.columns)), self.shape)


def grouping(groups: Indices, count: int) -> Pattern:
    """The pattern that has entry `k` in row `groups[k]`."""
    return Pattern((count, len(groups)), groups, np.arange(len(groups)))
