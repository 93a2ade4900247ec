"""What a factorisation can know from a pattern alone. Each is worked out once for each pattern."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spilu

from wengert.primitives.fill import once_for_each, postorder
from wengert.primitives.patterns import Indices, Pattern, narrowed


def inverted(order: Indices) -> Indices:
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return rank


def _numbered(shape: tuple[int, int], rows: Indices, columns: Indices) -> Any:
    """A sorted CSC matrix whose values are the numbers of the entries. There are no duplicates."""
    return sparse.csc_array((narrowed(np.arange(len(rows)), len(rows)), (rows, columns)), shape)


@once_for_each
def mirrors(pattern: Pattern) -> Indices | None:
    """For each entry, the one across the diagonal. None unless all have one."""
    ours = _numbered(pattern.shape, pattern.rows, pattern.columns)
    theirs = ours.T.tocsc()
    if (ours.indptr != theirs.indptr).any() or (ours.indices != theirs.indices).any():
        return None
    return theirs.data[inverted(ours.data)]  # type: ignore[no-any-return]


@once_for_each
def diagonal_entries(pattern: Pattern) -> Indices | None:
    """Row by row. None unless the diagonal is full."""
    found = np.flatnonzero(pattern.rows == pattern.columns)
    return found[np.argsort(pattern.rows[found])] if len(found) == pattern.shape[0] else None


class Ordering:
    """A pattern with row and column `k` moved to `rank[k]`, in the form that SuperLU takes."""

    def __init__(self, pattern: Pattern, rank: Indices) -> None:
        self.shape, self.rank, self.order = pattern.shape, rank, inverted(rank)
        numbered = _numbered(self.shape, rank[pattern.rows], rank[pattern.columns])
        self._sources = numbered.data
        self._structure = narrowed(numbered.indices, 0), narrowed(numbered.indptr, 0)

    def matrix(self, values: NDArray[Any]) -> Any:
        made = sparse.csc_array((values[self._sources], *self._structure), self.shape)
        made.has_canonical_format = True
        return made


def _ordered_by_superlu(n: int, rows: Indices, columns: Indices, method: Any) -> Indices:
    """SuperLU orders only as part of factoring, so let it factor something that costs nothing."""
    values = np.full(len(rows), 1e-20, np.float32)
    trivial: Any = sparse.csc_array((values, (rows, columns)), (n, n))
    trivial += sparse.eye_array(n, dtype=np.float32, format="csc")
    options = {"SymmetricMode": method != "COLAMD"}
    factors = spilu(trivial, 0.5, 1, "basic", method, 0, 1, 1, options)
    return np.array(factors.perm_c)  # The view would keep the factors.


@once_for_each
def minimum_degree(pattern: Pattern) -> Ordering:
    """For pivots on the diagonal. It has about half the fill of an order for any pivots."""
    n = pattern.shape[0]
    # A row that meets most others belongs last, and SuperLU would take quadratic time to see that.
    is_hub = np.bincount(pattern.rows, minlength=n) > 10 * n**0.5
    kept = ~(is_hub[pattern.rows] | is_hub[pattern.columns])
    rank = _ordered_by_superlu(n, pattern.rows[kept], pattern.columns[kept], "MMD_AT_PLUS_A")
    rank = inverted(narrowed(np.argsort(rank + n * is_hub), n))
    rows, columns = rank[pattern.rows], rank[pattern.columns]
    is_above = rows < columns
    above = _numbered(pattern.shape, rows[is_above], columns[is_above]).tocoo()
    return Ordering(pattern, postorder(n, above.col, above.row)[rank])


@once_for_each
def column_minimum_degree(pattern: Pattern) -> Ordering:
    """Its fill is bounded whichever rows are swapped."""
    rank = _ordered_by_superlu(pattern.shape[0], pattern.rows, pattern.columns, "COLAMD")
    return Ordering(pattern, rank)


class Band:
    """The narrower of a pattern's own order and that of reverse Cuthill-McKee."""

    def __init__(self, pattern: Pattern) -> None:
        graph = pattern.matrix(np.ones(pattern.size, bool)).tocsr()
        orders = np.arange(pattern.shape[0], dtype=np.intc), reverse_cuthill_mckee(graph)

        def reaches(order: Indices) -> tuple[int, int]:
            rank = inverted(order)
            depths = rank[pattern.rows] - rank[pattern.columns]
            return int(depths.max(initial=0)), -int(depths.min(initial=0))

        self.order = min(orders, key=lambda order: sum(reaches(order)))
        self.rank = inverted(self.order)
        self.below, self.above = reaches(self.order)


narrowest_band = once_for_each(Band)


@once_for_each
def lower_band_places(pattern: Pattern) -> tuple[Indices, Indices]:
    """The entries of the lower triangle, and their places in the storage of LAPACK's `pbtrf`."""
    band = narrowest_band(pattern)
    rows, columns = band.rank[pattern.rows], band.rank[pattern.columns].astype(np.int64)
    lower = np.flatnonzero(rows >= columns)
    return lower, (columns * band.below + rows)[lower]


@once_for_each
def band_places(pattern: Pattern) -> Indices:
    """In the storage of LAPACK's `gbtrf`."""
    band = narrowest_band(pattern)
    rows, columns = band.rank[pattern.rows], band.rank[pattern.columns].astype(np.int64)
    return columns * (2 * band.below + band.above) + rows + band.below + band.above
