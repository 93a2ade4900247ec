"""Sparse LU factors by SuperLU, with the ordering worked out once for each pattern."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spilu, splu

from wengert.primitives.patterns import Pattern

_LEAST_DIAGONAL_PIVOT = 1e-3  # Relative to its column. A smaller one gives way to the largest.
_MOST_REFINEMENTS = 3


class Ordering:
    """A fill-reducing order for a square pattern without duplicates, and the pattern in it.

    A symmetric pattern with a full diagonal is ordered on both sides, by minimum degree, and keeps
    to its diagonal where it can. That has about half the fill of ordering only the columns.
    """

    def __init__(self, pattern: Pattern, is_symmetric: bool) -> None:
        n, rows, columns = pattern.shape[0], pattern.rows, pattern.columns
        self.is_symmetric, self.shape = is_symmetric, pattern.shape
        # SuperLU orders only as part of factoring, so let it factor something that costs nothing.
        trivial = sparse.csc_array((np.full(pattern.size, 1e-30), (rows, columns)), self.shape)
        method = "MMD_AT_PLUS_A" if is_symmetric else "COLAMD"
        options = {"SymmetricMode": is_symmetric}
        self.rank = spilu(
            trivial + sparse.eye_array(n, format="csc"), 0.5, 1, "basic", method, 0, options=options
        ).perm_c
        self.order = np.argsort(self.rank)
        moved = self.rank[rows] if is_symmetric else rows, self.rank[columns]
        numbered = sparse.csc_array((np.arange(pattern.size, dtype=np.intc), moved), self.shape)
        numbered.sort_indices()
        self.sources = numbered.data
        self.structure = numbered.indices.astype(np.intc), numbered.indptr.astype(np.intc)

    def matrix(self, values: NDArray[Any]) -> Any:
        made = sparse.csc_array((values[self.sources], *self.structure), self.shape)
        made.has_canonical_format = True
        return made


_orderings: weakref.WeakKeyDictionary[Pattern, dict[bool, Ordering]] = weakref.WeakKeyDictionary()
_symmetries: weakref.WeakKeyDictionary[Pattern, bool] = weakref.WeakKeyDictionary()
_thinned: weakref.WeakKeyDictionary[Pattern, tuple[Any, Pattern]] = weakref.WeakKeyDictionary()


def ordering_of(pattern: Pattern, is_symmetric: bool) -> Ordering:
    known = _orderings.setdefault(pattern, {})
    if is_symmetric not in known:
        known[is_symmetric] = Ordering(pattern, is_symmetric)
    return known[is_symmetric]


def _is_symmetric(pattern: Pattern) -> bool:
    if pattern not in _symmetries:
        has_diagonal = np.count_nonzero(pattern.rows == pattern.columns) == pattern.shape[0]
        is_mirrored = has_diagonal and (pattern.locate(pattern.columns, pattern.rows) >= 0).all()
        _symmetries[pattern] = bool(is_mirrored)
    return _symmetries[pattern]


def _without_zeros(pattern: Pattern, values: NDArray[Any]) -> tuple[Pattern, NDArray[Any]]:
    """A matrix that was made from a dense one has an entry everywhere, and most may be 0."""
    if 2 * np.count_nonzero(values) >= len(values):
        return pattern, values
    kept = values != 0
    if pattern not in _thinned or not np.array_equal(kept, _thinned[pattern][0]):
        _thinned[pattern] = kept, Pattern(pattern.shape, pattern.rows[kept], pattern.columns[kept])
    return _thinned[pattern][1], values[kept]


class Factors:
    """It raises RuntimeError if the matrix is singular."""

    def __init__(self, pattern: Pattern, values: NDArray[Any]) -> None:
        pattern, values = _without_zeros(pattern, values)
        self.ordering = ordering = ordering_of(pattern, _is_symmetric(pattern))
        self.matrix = ordering.matrix(values)
        if ordering.is_symmetric and not self.matrix.diagonal().all():  # A saddle point, say.
            self.ordering = ordering = ordering_of(pattern, False)
            self.matrix = ordering.matrix(values)
        threshold = _LEAST_DIAGONAL_PIVOT if ordering.is_symmetric else 1.0
        options = {"SymmetricMode": ordering.is_symmetric}
        self.lu = splu(self.matrix, "NATURAL", threshold, options=options)
        self.size_in_bytes = (self.lu.nnz + 2 * len(values)) * (values.itemsize + 4)
        self._largest = float(abs(values).max(initial=0))

    def solve(self, b: NDArray[Any], transposed: bool) -> NDArray[Any]:
        """`b` is a matrix."""
        order, rank, is_symmetric = (
            self.ordering.order,
            self.ordering.rank,
            self.ordering.is_symmetric,
        )
        b, trans = b[order] if transposed or is_symmetric else b, "T" if transposed else "N"
        x = self.lu.solve(b, trans)
        # Small pivots that were allowed for the sake of sparsity may have cost some accuracy.
        for _ in range(_MOST_REFINEMENTS if is_symmetric else 0):
            residual = b - (self.matrix.T if transposed else self.matrix) @ x
            allowed = 64 * np.finfo(x.dtype).eps * (self._largest * abs(x).max(0) + abs(b).max(0))
            if not (abs(residual).max(0) > allowed).any():
                break
            x += self.lu.solve(residual, trans)
        return x[rank] if is_symmetric or not transposed else x  # type: ignore[no-any-return]
