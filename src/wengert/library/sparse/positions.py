"""Indices that only the running program knows, as row-major positions."""

import math
from typing import Any

import numpy as np

from wengert.ir import INT, Atom, Const
from wengert.library import integers
from wengert.library.linalg.checks import require
from wengert.library.operands import as_array, atom
from wengert.library.sparse.objects import is_sparse, known
from wengert.library.tracer import tracer
from wengert.library.values import Array, Traced, new_array
from wengert.primitives import elementwise as el

_MOST_LINES = 4  # Whole rows or columns. SciPy is asked where the entries of a larger part go.
SMALL_BLOCK = 1024


def is_known(index: Any) -> bool:
    if isinstance(index, slice):
        return is_known((index.start, index.stop, index.step))
    if isinstance(index, tuple | list):
        return all(map(is_known, index))
    return not isinstance(index, Traced) or isinstance(index.atom, Const)


def _of_slice(part: slice, n: int) -> Array:
    """One like `2 * e : 2 * e + 4` may move, since its length is known."""
    ends = part.start, part.stop
    if part.step is None and all(isinstance(x, Traced) and x.dtype.kind in "iu" for x in ends):
        start, stop = (atom(x, INT) for x in ends)
        length = integers.difference(stop, start)
        if isinstance(length, int) and tracer().holds((start >= 0) & (stop <= n), "a slice fits"):
            return as_array(new_array(start) + np.arange(length))
    return as_array(np.arange(*known(part).indices(n)))


def _of_integers(index: Any, n: int) -> Array | None:
    i = atom(index)
    if i.dtype.kind not in "iu" or i.ndim > 2:
        return None
    i = el.convert(i, INT)
    require((i >= -n) & (i < n), "an index is in range", IndexError, "index out of range")
    return new_array(el.select(i < 0, i + n, i))


def as_pair(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index, slice(None))


def positions(shape: tuple[int, ...], index: Any) -> Atom | None:
    """What an index of a matrix picks, as NumPy would shape it. None if that is too much."""
    pair = as_pair(index)
    if (
        len(shape) != 2
        or len(pair) != 2
        or any(x is None or x is ... or is_sparse(x) for x in pair)
    ):
        return None
    rows, columns = (
        _of_slice(x, n) if isinstance(x, slice) else _of_integers(x, n) for x, n in zip(pair, shape)
    )
    if rows is None or columns is None:
        return None
    if any(isinstance(x, slice) for x in pair):
        if rows.ndim > 1 or columns.ndim > 1:
            return None
        rows = as_array(rows[:, None]) if rows.ndim and columns.ndim else rows
    size = math.prod(np.broadcast_shapes(rows.shape, columns.shape))
    if size > max(SMALL_BLOCK, _MOST_LINES * max(shape)):
        return None
    return atom(rows * shape[1] + columns)
