"""The search for an order of the vertices in which greedy colouring needs few colours.

Smallest last and incidence degree are left out. On stencils, meshes and random matrices they cost
as much as saturation, and seldom beat both it and largest first.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wengert.primitives.patterns import Indices
from wengert.sparsity import greedy, kernels
from wengert.sparsity.lattices import lattice_colours

_RECOLOURINGS = 4
_LONGEST_WALK = 32  # Steps for each entry that the order by saturation may take.


class Found(NamedTuple):
    order: str
    colours: Indices  # -1 for a vertex that needs none.
    used: int


def colour_columns(matrix: Any, most: int) -> Found | None:
    """At most `most` colours, with each true entry alone of its colour in its row.

    `matrix` is a square `csc_array`. Its false entries are not read, but can be in the way.
    """
    n, read = matrix.shape[0], matrix.copy()
    read.eliminate_zeros()
    wanted = np.flatnonzero(np.diff(read.indptr))
    least = int(np.bincount(read.indices, minlength=1).max())
    if least > most:
        return None
    if least == len(wanted):
        colours = np.full(n, -1)
        colours[wanted] = np.arange(least)
        return Found("natural order", colours, least)

    def fit(name: str, order: Indices, most: int) -> Found | None:
        padded = np.full(n, -1)  # All orders, and both sides, then share one compiled kernel.
        padded[: len(order)] = order
        arguments = matrix.indptr, matrix.indices, matrix.data, padded, np.array(most)
        colours = kernels.run(greedy.first_fit, *arguments, steps=2 * matrix.nnz + n)
        return None if (colours[order] < 0).any() else Found(name, colours, int(colours.max()) + 1)

    best = fit("natural order", wanted, most)
    if best and best.used == least:
        return best
    by_rows = read.tocsr()
    for name, orders in _ORDERS.items():
        for order in orders(read, by_rows, wanted, best.used - 1 if best else most):
            best = fit(name, order, best.used - 1 if best else most) or best
            if best and best.used == least:
                return best
        if best and best.order == "lattice order":
            break  # The others do worse on a grid.
    # Taken class by class, a colouring never needs more colours, and sometimes needs fewer
    # (Culberson, "Iterated greedy graph coloring and the difficulty landscape", 1992).
    latest = best
    for _ in range(_RECOLOURINGS):
        if best is None or latest is None or best.used == least:
            break
        latest = fit(best.order, _sorted_by(wanted, latest.used - latest.colours), best.used)
        best = latest if latest and latest.used < best.used else best
    return best


def colour_stars(graph: Any, most: int) -> Found | None:
    """A star colouring with at most `most` colours, of a `csc_array` with no diagonal."""
    n, best, words = graph.shape[0], None, -(-most // greedy.WORD)
    vertices, degrees = np.arange(n), np.diff(graph.indptr)
    orders = {
        "natural order": vertices,
        "largest first": _sorted_by(vertices, degrees.max() - degrees),
    }
    for name, order in orders.items():
        arguments = graph.indptr, graph.indices, order, np.array(most), words
        colours = kernels.run(greedy.star_fit, *arguments, steps=6 * graph.nnz + n)
        if colours.min() >= 0:
            best = Found(name, colours, int(colours.max()) + 1)
            most = best.used - 1
    return best


def _lattice_orders(by_columns: Any, by_rows: Any, wanted: Indices, most: int) -> Iterator[Indices]:
    heights = np.diff(by_columns.indptr)
    # A parameter that every point of a grid depends on is no part of the grid.
    is_dense = heights > max(len(wanted) / 4, 4 * np.median(heights[wanted]))
    grid = np.flatnonzero(~is_dense[: wanted[-1] + 1])
    on_grid, most = by_rows[:, grid], most - int(is_dense.sum())
    for guess in lattice_colours(on_grid.indptr, on_grid.indices, len(grid), most):
        colours = np.full(len(heights), most)
        colours[grid] = guess
        yield _sorted_by(wanted, colours)


def _largest_first(by_columns: Any, by_rows: Any, wanted: Indices, most: int) -> Iterator[Indices]:
    degrees = by_columns.T @ (np.diff(by_rows.indptr).astype(np.int64) - 1)
    yield _sorted_by(wanted, degrees.max() - degrees)


def _by_saturation(by_columns: Any, by_rows: Any, wanted: Indices, most: int) -> Iterator[Indices]:
    lengths = np.diff(by_rows.indptr).astype(np.int64)
    if most <= greedy.WORD and (walk := lengths @ lengths) <= _LONGEST_WALK * by_rows.nnz:
        arguments = by_columns.indptr, by_columns.indices, by_rows.indptr, by_rows.indices
        order = kernels.run(greedy.saturation_order, *arguments, steps=walk + len(lengths))
        yield order[np.diff(by_columns.indptr)[order] > 0]


# The cheapest first. Each is worked out only if those before it have missed the lower bound.
_ORDERS = {
    "lattice order": _lattice_orders,
    "largest first": _largest_first,
    "saturation order": _by_saturation,
}


def _sorted_by(vertices: Indices, keys: Indices) -> Indices:
    keys = keys[vertices]
    narrow = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts 16 bits in linear time.
    return vertices[np.argsort(narrow, kind="stable")]
