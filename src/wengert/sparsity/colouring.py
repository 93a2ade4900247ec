"""Which columns or rows of a sparse derivative can be found from one product."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wengert.primitives.patterns import Indices, Pattern
from wengert.sparsity import kernels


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
    m, n = pattern.shape
    i, j = pattern.rows, pattern.columns
    if mode == "auto":
        is_forward = np.bincount(i, minlength=m)[i] <= max(64, pattern.size**0.5)
    else:
        is_forward = np.full(pattern.size, mode == "forward")
    columns = _colours(Pattern((m, n), i[is_forward], j[is_forward]))
    rows = _colours(Pattern((n, m), j[~is_forward], i[~is_forward]))
    forward, reverse = int(columns.max(initial=-1)) + 1, int(rows.max(initial=-1)) + 1
    sources = np.where(is_forward, columns[j] * m + i, forward * m + rows[i] * n + j)
    method = "two-sided" if forward and reverse else "rows" if reverse else "columns"
    return Colouring(f"{method}, natural order", columns, rows, forward, reverse, sources)


def colour_hessian(pattern: Pattern) -> Colouring:
    found = colour_jacobian(pattern, "forward")
    mirror = pattern.locate(pattern.columns, pattern.rows)
    return found._replace(sources=np.minimum(found.sources, found.sources[mirror]))


def _colours(pattern: Pattern) -> Indices:
    starts, rows, _ = pattern.transposed.by_rows
    colours: Indices = kernels.run(_first_fit, starts, rows, pattern.shape[0], steps=pattern.size)
    return colours


def _first_fit(starts: Indices, rows: Indices, height: int) -> Indices:
    colours = np.full(len(starts) - 1, -1)
    base, is_done = 0, False
    while not is_done:
        is_done = True
        present = np.zeros(height, np.int64)
        for j in range(len(colours)):
            if colours[j] < 0 and starts[j] < starts[j + 1]:
                taken = np.int64(0)
                for e in range(starts[j], starts[j + 1]):
                    taken |= present[rows[e]]
                c = 0
                while (taken >> c) & 1:
                    c += 1
                if c < 62:
                    colours[j] = base + c
                    for e in range(starts[j], starts[j + 1]):
                        present[rows[e]] |= np.int64(1) << c
                else:
                    is_done = False
        base += 62
    return colours
