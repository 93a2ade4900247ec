"""Which columns or rows of a sparse derivative can be found from one product.

A product with the sum of some columns yields each entry that is the only one of them in its row.
Gebremedhin, Manne and Pothen survey the colouring problems that this leads to, in "What color is
your Jacobian? Graph coloring for computing derivatives" (2005).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wengert.primitives.patterns import Indices, Pattern
from wengert.sparsity.orders import Found, colour_columns, colour_stars

# Costs, in forward products.
_REVERSE = 1.5
_BOTH_SIDES = 1.0  # A second program runs the function again.

_MUCH_LONGER = 4


class Colouring(NamedTuple):
    """With `P[c] = J @ (columns == c)` and `Q[c] = (rows == c) @ J`, the entries of `J` are
    `np.concatenate([P.ravel(), Q.ravel()])[sources]`."""

    method: str
    columns: Indices  # The colour of each column, or -1 if it is in no forward product.
    rows: Indices  # The colour of each row, or -1 if it is in no reverse product.
    forward: int
    reverse: int
    sources: Indices


def colour_jacobian(pattern: Pattern, mode: str) -> Colouring:
    """The cheapest colouring found for a pattern that is sorted and has no duplicates.

    Each entry is first given to the forward or the reverse products, and then each side is coloured
    by itself, as by Coleman and Verma ("The efficient computation of sparse Jacobian matrices using
    automatic differentiation", 1998). Of several such splits, those with the lowest bounds come
    first, and one is dropped once it cannot win.
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
    (m, n), i, j = pattern.shape, pattern.rows, pattern.columns
    splits = _splits(i, j) if mode == "auto" else [np.full(pattern.size, mode == "forward")]
    bounded = [(_longest(i[split]), _longest(j[~split]), split) for split in splits]
    best, cost = None, _cost(n, m) + 1
    for forward, reverse, is_forward in sorted(bounded, key=lambda b: _cost(b[0], b[1])):
        if _cost(forward, reverse) >= cost:
            break
        most = math.ceil(cost - _cost(forward, reverse)) + forward - 1
        if not (columns := _colour_side(i, j, is_forward, max(m, n), most)):
            continue
        most = math.ceil((cost - _cost(columns.used, reverse)) / _REVERSE) + reverse - 1
        if rows := _colour_side(j, i, ~is_forward, max(m, n), most):
            best, cost = (columns, rows, is_forward), _cost(columns.used, rows.used)
    assert best is not None  # A colour for each column and row is within the first limit.
    columns, rows, is_forward = best
    sources = np.where(
        is_forward, columns.colours[j] * m + i, columns.used * m + rows.colours[i] * n + j
    )
    method = f"rows, {rows.order}" if rows.used else f"columns, {columns.order}"
    if rows.used and columns.used:
        method = f"two-sided: columns, {columns.order}; {method}"
    return Colouring(
        method, columns.colours[:n], rows.colours[:m], columns.used, rows.used, sources
    )


def colour_hessian(pattern: Pattern) -> Colouring:
    """A star colouring: it yields one of the entries `(i, j)` and `(j, i)`, which serves for both.

    No one way to find it is best. A stencil's columns are coloured as a Jacobian's, but for dense
    rows. In a mesh or a network, each entry is read from the shorter of its two rows. Greedy star
    colouring, which decides as it goes, wins where rows are long and alike.
    """
    n, i, j = pattern.shape[0], pattern.rows, pattern.columns
    mirrors = _mirrors(pattern)
    is_dense = _in_dense_rows(i, j, 1.0, 1.0)
    method, is_read = "symmetric", ~is_dense | is_dense[mirrors]
    found = _colour_side(i, j, is_read, n, n)
    assert found is not None
    # Symmetry seldom gets below the length of the average row, and never does in a band.
    if found.used > max(math.ceil(np.count_nonzero(is_read) / max(n, 1)), 1):
        lengths = np.bincount(i)
        is_shorter = (lengths[i] < lengths[j]) | ((lengths[i] == lengths[j]) & (i <= j))
        if better := _colour_side(i, j, is_shorter, n, found.used - 1):
            method, found, is_read = "star by row length", better, is_shorter
        if better := colour_stars(_matrix(i[i != j], j[i != j], n), found.used - 1):
            method, found, is_read = "star", better, _is_alone(i, better.colours[j])
    is_source = is_read & ((i <= j) | ~is_read[mirrors])
    assert (is_source | is_source[mirrors]).all()
    colours, used = _without_unread(found.colours, j[is_source])
    places = colours[j] * n + i
    sources = np.where(is_source, places, places[mirrors])
    return Colouring(f"{method}, {found.order}", colours, np.full(n, -1), used, 0, sources)


def _cost(forward: int, reverse: int) -> float:
    return forward + _REVERSE * reverse + _BOTH_SIDES * bool(forward and reverse)


def _longest(lines: Indices) -> int:
    """The most entries in one row or column. They need a colour each."""
    return int(np.bincount(lines, minlength=1).max())


def _splits(i: Indices, j: Indices) -> Iterator[Indices]:
    """Ways to say which entries the forward products yield."""
    yield np.ones(len(i), bool)
    yield np.zeros(len(i), bool)
    lengths, heights = np.bincount(i, minlength=1), np.bincount(j, minlength=1)
    if min(_cost(int(lengths.max()), 0), _cost(0, int(heights.max()))) <= _cost(1, 1):
        return
    yield ~_in_dense_rows(i, j, 1.0, _REVERSE)
    yield _in_dense_rows(j, i, _REVERSE, 1.0)
    yield lengths[i] <= _MUCH_LONGER * heights[j]  # For many long rows that cross a dense column.


def _in_dense_rows(i: Indices, j: Indices, along: float, across: float) -> Indices:
    """The entries of the longest rows, if those are better read across: from their columns.

    Reading costs `along` for each entry of the longest row that is left, and `across` for each
    entry that a column has in the dense rows.
    """
    lengths = np.bincount(i, minlength=1)
    distinct = np.flatnonzero(np.bincount(lengths))
    octaves = np.frexp(distinct)[1]
    of_entries, longest = lengths[i], distinct[-1]
    cost = along * longest
    for limit in distinct[:-1][octaves[:-1] < octaves[1:]][::-1]:
        if (dense := across * _longest(j[of_entries > limit]) + _BOTH_SIDES) >= cost:
            break
        if along * limit + dense < cost:
            longest, cost = limit, along * limit + dense
    return np.asarray(of_entries > longest)


def _colour_side(i: Indices, j: Indices, is_read: Indices, size: int, most: int) -> Found | None:
    if not is_read.any():
        return Found("natural order", np.full(size, -1), 0)
    return colour_columns(_matrix(i, j, size, is_read), most)


def _matrix(i: Indices, j: Indices, size: int, values: Indices | None = None) -> Any:
    """A square `csc_array`, which SciPy sorts in linear time."""
    from scipy import sparse

    values = np.ones(len(i), bool) if values is None else values
    return sparse.csc_array((values, (i, j)), (size, size))


def _mirrors(pattern: Pattern) -> Indices:
    """The number of the entry `(j, i)`, for each `(i, j)`."""
    (m, n), i, j = pattern.shape, pattern.rows, pattern.columns
    mirrors: Indices = _matrix(i, j, max(m, n), np.arange(pattern.size)).data
    if m != n or (i[mirrors] != j).any() or (j[mirrors] != i).any():
        raise ValueError("the pattern is not symmetric")
    return mirrors


def _is_alone(rows: Indices, colours: Indices) -> Indices:
    keys = rows.astype(np.int64) * (colours.max() + 1) + colours
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[groups] == 1)


def _without_unread(colours: Indices, read: Indices) -> tuple[Indices, int]:
    """Leave out the columns that yield nothing, and so perhaps some colours (Montoison, Dalle and
    Gebremedhin, "Revisiting sparse matrix coloring and bicoloring", 2025)."""
    is_needed = np.bincount(read, minlength=len(colours)) > 0
    is_used = np.bincount(colours[is_needed], minlength=1) > 0
    kept = np.full(len(colours), -1)
    kept[is_needed] = (np.cumsum(is_used) - 1)[colours[is_needed]]
    return kept, int(is_used.sum())
