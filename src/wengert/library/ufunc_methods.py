"""`ufunc.at`, `ufunc.outer` and `ufunc.reduceat`."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import BOOL, INT, Atom, Const, as_atom, as_extent
from wengert.library.folds import fold_at, step_of
from wengert.library.indexing import select
from wengert.library.operands import (
    as_array,
    atom,
    broadcast_to,
    deliver,
    dynamic_atom,
    fixed,
    is_python_number,
)
from wengert.library.reductions import accumulator
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, Gather, ScatterAdd, slice_along
from wengert.primitives.patterns import grouping
from wengert.primitives.reductions import CumulativeSum, all_of
from wengert.primitives.sparse_products import RowReduction
from wengert.primitives.structure import Iota, Sum, full, move_axis, reshape

_OUTER_KEEPS_NUMBERS_WEAK = np.add.outer(np.float32(1), 1.0).dtype == np.float32  # NumPy 2.6.


def _flat(x: Atom) -> Atom:
    return reshape(x, (as_extent(math.prod(map(as_atom, x.shape), start=as_atom(1))),))


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, /, *b: Any) -> None:
    if not isinstance(a, Array) or len(b) != ufunc.nin - 1:
        raise TypeError("ufunc.at needs an array, and a second operand if the ufunc has one")
    found = select(a, indices)
    values = [broadcast_to(dynamic_atom(x), found.shape) for x in b]
    step = step_of(ufunc, a.dtype, *(x.dtype for x in values))
    target = a.viewed(found.view)
    if not found.indices:
        target.assign(step(target.atom, *values))
    elif (
        ufunc in (np.add, np.subtract)
        and a.dtype != BOOL
        and np.can_cast(values[0].dtype, a.dtype, "same_kind")
    ):
        terms = el.convert(values[0], a.dtype)
        target.assign(found.scattered(ScatterAdd, terms if ufunc is np.add else -terms))
    else:
        old = fixed(target.atom)
        numbered = new_array(reshape(Iota()(as_atom(target.size)), target.extents))
        places = found._replace(view=numbered.view).gather()
        new = fold_at(step, _flat(old), _flat(places), *map(_flat, values))
        target.assign(reshape(new, target.extents))


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        raise ValueError("outer is only for elementwise functions of two arguments")
    if _OUTER_KEEPS_NUMBERS_WEAK and (is_python_number(a) or is_python_number(b)):
        return ufunc(*(x if is_python_number(x) else as_array(x) for x in (a, b)), **options)
    b = as_array(b)
    return ufunc(as_array(a)[(..., *[None] * b.ndim)], b, **options)


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    x, starts = dynamic_atom(array), atom(indices)
    if starts.ndim != 1 or starts.shape == (0,) or starts.dtype.kind not in "iu":
        raise Unsupported("the indices are not a vector of integers")
    axis = normalize_axis_index(axis, x.ndim)
    rows = move_axis(el.convert(x, accumulator(ufunc, x.dtype, dtype, out)), axis, 0)
    starts, last = el.convert(starts, INT), as_atom(rows.shape[0]) - 1
    lasts = broadcast_to(last, starts.shape)
    if not tracer().holds(all_of((starts >= 0) & (starts <= lasts)), "an index is in range"):
        raise IndexError("an index is out of bounds")
    starts = el.maximum(el.minimum(starts, lasts), 0)
    if (totals := _over_known_runs(ufunc, rows, starts)) is not None:
        return deliver(result(totals), out)
    segments, sources = _later_entries(starts, last)
    first, later = Gather(0)(rows, starts), Gather(0)(rows, sources)
    if ufunc is np.add and rows.dtype != BOOL:
        totals = ScatterAdd(0)(first, later, segments)
    else:
        totals = fold_at(step_of(ufunc, rows.dtype, rows.dtype), first, segments, later)
    return deliver(result(move_axis(totals, 0, axis)), out)


def _over_known_runs(ufunc: np.ufunc, x: Atom, starts: Atom) -> Atom | None:
    """The usual case: a vector cut into runs, as the rows of a sparse matrix cut its values."""
    if ufunc not in (np.add, np.maximum, np.minimum) or not isinstance(starts, Const):
        return None
    if x.ndim != 1 or not isinstance(size := x.shape[0], int) or x.dtype.kind != "f":
        return None
    if starts.value[0] or not ((counts := np.diff(starts.value, append=size)) > 0).all():
        return None
    runs = grouping(np.repeat(np.arange(len(counts)), counts), len(counts))
    return RowReduction(runs, ufunc.__name__)(x)


def _later_entries(starts: Atom, last: Atom) -> tuple[Atom, Atom]:
    """The segment and the position of each entry that follows the first of its segment."""
    following = slice_along(starts, 0, 1, as_extent(as_atom(starts.shape[0]) - 1))
    counts = el.maximum(Concatenate(0)(following - 1, reshape(last, (1,))) - starts, 0)
    ends, total = CumulativeSum(0)(counts), Sum((0,))(counts)
    marks = ScatterAdd(0)(full((as_extent(total + 1),), 0, INT), full(ends.shape, 1, INT), ends)
    segments = slice_along(CumulativeSum(0)(marks), 0, 0, as_extent(total))
    return segments, Iota()(total) + Gather(0)(starts + 1 - (ends - counts), segments)
