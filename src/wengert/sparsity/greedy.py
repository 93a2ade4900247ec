"""The loops of greedy colouring, for `kernels.run`.

A set of colours is a set of bits. Each row keeps the colours that it holds, so a column finds the
ones that are closed to it from its own entries, and never walks along a row that may be dense.

`most` is an array with no axes, since the compiler would make a program for each integer.
"""

import numpy as np

from wengert.primitives.patterns import Indices

WORD = 62  # Colours in one integer.
_FULL = (1 << WORD) - 1


def first_fit(
    starts: Indices, rows: Indices, is_read: Indices, order: Indices, most: Indices
) -> Indices:
    """Each column in `order` takes the least colour that leaves all entries that are read alone
    of their colour in their rows. It gives up, leaving -1, at one that needs more than `most`.

    The matrix is square and by columns, and `order` is padded with -1. A round hands out one word
    of colours, and leaves the columns that find it full to the next.
    """
    colours = np.full(len(order), -1)
    for base in range(0, most, WORD):
        present, read = np.zeros(len(order), np.int64), np.zeros(len(order), np.int64)
        waiting = 0
        for j in order:
            if j < 0 or colours[j] >= 0:
                continue
            closed = np.int64(0)
            for e in range(starts[j], starts[j + 1]):
                closed |= present[rows[e]] if is_read[e] else read[rows[e]]
            if closed == _FULL:
                waiting += 1
                continue
            c = _least_open(closed)
            if base + c >= most:
                return colours
            colours[j], bit = base + c, np.int64(1) << c
            for e in range(starts[j], starts[j + 1]):
                present[rows[e]] |= bit
                read[rows[e]] |= bit * is_read[e]
        if not waiting:
            break
    return colours


def saturation_order(
    starts: Indices, rows: Indices, row_starts: Indices, columns: Indices
) -> Indices:
    """The order in which columns are coloured if the next is always the one to which most colours
    are closed (Brélaz, "New methods to color the vertices of a graph", 1979).

    It walks along each row once for each of its entries, and counts only one word of colours.
    """
    n = len(starts) - 1
    order, closed, level = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    # The columns of each level are a ring through the node `n + level`. All begin at level 0.
    after, before = np.arange(n + WORD + 1), np.arange(n + WORD + 1)
    after[:n] += 1
    before[1 : n + 1] -= 1
    after[n], before[0] = 0, n
    top = np.int64(0)
    for k in range(n):
        for _ in range(WORD):
            if after[n + top] < n:
                break
            top -= 1
        order[k] = j = after[n + top]
        _unlink(after, before, j)
        bit = ~closed[j] & (closed[j] + 1) & _FULL
        closed[j] = _FULL
        for e in range(starts[j], starts[j + 1]):
            for f in range(row_starts[rows[e]], row_starts[rows[e] + 1]):
                other = columns[f]
                if bit & ~closed[other]:
                    closed[other] |= bit
                    level[other] += 1
                    top = np.maximum(top, level[other])
                    _unlink(after, before, other)
                    _link(after, before, other, n + level[other])
    return order


def star_fit(
    starts: Indices, neighbours: Indices, order: Indices, most: Indices, words: int
) -> Indices:
    """Each vertex in `order` takes the least colour that no neighbour has, and that leaves no path
    of four vertices in two colours. It gives up, leaving -1, at one that needs more than `most`.

    This is the colouring of Gebremedhin, Tarafdar, Manne and Pothen ("New acyclic and star
    coloring algorithms with application to computing Hessians", 2007), with sets for its stars.
    """
    n = len(order)
    colours = np.full(n, -1)
    once = np.zeros((n, words), np.int64)  # The colours of a vertex's neighbours.
    twice = np.zeros((n, words), np.int64)  # Those that two or more of them have.
    hubs = np.zeros((n, words), np.int64)  # Those of neighbours that see its own colour twice.
    for v in order:
        c = np.int64(most)
        for word in range((most + WORD - 1) // WORD):
            closed = once[v, word]
            for e in range(starts[v], starts[v + 1]):
                w = neighbours[e]
                if colours[w] >= 0:  # `v` would be second on such a path, or first.
                    closed |= once[w, word] if _has(twice, v, colours[w]) else hubs[w, word]
            if closed != _FULL:
                c = WORD * word + _least_open(closed)
                break
        if c >= most:
            break
        colours[v] = c
        for e in range(starts[v], starts[v + 1]):
            w = neighbours[e]
            if colours[w] >= 0:
                if _has(twice, v, colours[w]):
                    _add(hubs, w, c)
                if _has(twice, w, c):
                    _add(hubs, v, colours[w])
                elif _has(once, w, c):  # `w` becomes a hub, which happens once for each colour.
                    for f in range(starts[w], starts[w + 1]):
                        if colours[neighbours[f]] == c:
                            _add(hubs, neighbours[f], colours[w])
            if _has(once, w, c):
                _add(twice, w, c)
            _add(once, w, c)
    return colours


def _least_open(closed: np.int64) -> np.int64:
    c = np.int64(0)
    for _ in range(WORD):
        if not (closed >> c) & 1:
            break
        c += 1
    return c


def _has(sets: Indices, v: int, c: np.int64) -> bool:
    return bool((sets[v, c // WORD] >> c % WORD) & 1)


def _add(sets: Indices, v: int, c: np.int64) -> None:
    sets[v, c // WORD] |= np.int64(1) << c % WORD


def _unlink(after: Indices, before: Indices, node: int) -> None:
    after[before[node]] = after[node]
    before[after[node]] = before[node]


def _link(after: Indices, before: Indices, node: int, head: int) -> None:
    after[node], before[node] = after[head], head
    before[after[head]] = node
    after[head] = node
