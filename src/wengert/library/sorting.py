"""Sorting and searching. A sorted array is a gather, so each entry keeps its own derivative."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import BOOL, INT, Atom, as_atom, as_extent
from wengert.library import integers
from wengert.library.creation import laid_out
from wengert.library.indexing import nonzero
from wengert.library.operands import (
    as_array,
    atom,
    broadcast_to,
    common_dtype,
    dynamic_atom,
    fixed,
    integer,
    same_length,
)
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Scatter, ScatterAdd, static
from wengert.primitives.control import loop
from wengert.primitives.reductions import Argsort, CumulativeSum, Extremum, all_of
from wengert.primitives.structure import Iota, full, positions, reshape

_COUNTS_ARE_PYTHON = np.lib.NumpyVersion(np.__version__) < "2.3.0"


def take_along(x: Atom, indices: Atom, axis: int) -> Atom:
    """`np.take_along_axis`, for indices that are in range and span the other axes."""
    return Gather(0)(
        x, *(indices if k == axis else positions(indices.shape, k) for k in range(x.ndim))
    )


def in_order(x: Atom, axis: int, descending: bool = False) -> Atom:
    return take_along(x, Argsort(axis, descending=descending)(x), axis)


def _lines(a: Any, axis: Any) -> tuple[Array, int]:
    array = as_array(a)
    if axis is None:
        return array.reshape(-1), 0
    return array, normalize_axis_index(axis, array.ndim)


def _algorithm(kind: Any, order: Any, options: dict[str, Any]) -> tuple[Any, bool]:
    """The kind of sort, and whether it descends."""
    np.sort(np.zeros(0), kind=kind, order=order, **options)  # Raises for bad options.
    if options.keys() - {"stable", "descending"}:
        raise Unsupported("it is given an option that is newer than its rule")
    return "stable" if options.get("stable") else kind, bool(options.get("descending"))


@implements(np.argsort, Method("argsort"))
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Array:
    array, axis = _lines(a, axis)
    return new_array(Argsort(axis, *_algorithm(kind, order, options))(array.atom))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    _, descending = _algorithm(kind, order, options)
    array, axis = _lines(a, axis)
    return laid_out(in_order(array.atom, axis, descending), "K", array)


@implements(Method("sort"))
def _sort_in_place(a: Any, axis: Any = -1, *args: Any, **options: Any) -> None:
    a.assign(sort(a, normalize_axis_index(axis, a.ndim), *args, **options).atom)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, *args: Any, **options: Any) -> Any:
    # The order on either side of `kth` is up to NumPy's algorithm: ask it, and match by rank.
    array, axis = _lines(a, axis)
    x = fixed(array.atom)
    constant = new_array(el.stop_gradient(x))
    arranged = tracer().without_rule(np.partition, (constant, kth, axis, *args), options, "")
    ranks = Argsort(axis)(Argsort(axis)(dynamic_atom(arranged)))
    return laid_out(take_along(in_order(x, axis), ranks, axis), "K", array)


@implements(Method("partition"))
def _partition_in_place(a: Any, kth: Any, axis: Any = -1, *args: Any, **options: Any) -> None:
    arranged = partition(a, kth, normalize_axis_index(axis, a.ndim), *args, **options)
    a.assign(reshape(arranged.atom, a.extents))


def _sorts_before(a: Atom, b: Atom) -> Atom:
    return (a < b) | (el.isnan(b) & ~el.isnan(a)) if a.is_inexact else a < b


def insertion_points(table: Atom, values: Atom, right: bool) -> Atom:
    """How many entries of a sorted vector come before each value, found bit by bit."""
    n = static(table.shape[0])
    table, values = el.stop_gradient(table), el.stop_gradient(values)

    def halve(_: Atom, count: Atom, bit: Atom) -> list[Atom]:
        more = count + broadcast_to(bit, count.shape)
        entry = Gather(0)(table, el.minimum(more, n) - 1)
        passed = ~_sorts_before(values, entry) if right else _sorts_before(entry, values)
        return [el.select(passed & (more <= n), more, count), el.right_shift(bit, 1)]

    none = full(values.shape, 0, INT)
    bits = n.bit_length()
    return loop(bits, [none, as_atom(1 << (bits - 1))], halve)[0] if n else none


@implements(np.searchsorted, Method("searchsorted"))
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v = as_array(a), as_array(v)
    dtype = common_dtype(a, v)
    if a.ndim != 1 or side not in ("left", "right") or dtype.kind == "c" or sorter is not None:
        raise Unsupported("only real vectors that are already sorted are searched")
    table = fixed(dynamic_atom(a, dtype))
    return result(insertion_points(table, dynamic_atom(v, dtype), side == "right"))


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Any:
    """Of equal entries, the first one stands for all, and gets the derivative."""
    array = as_array(ar)
    if axis is not None or array.dtype.kind == "c":
        wanted = return_index, return_inverse, return_counts
        return _unique_by_numpy(array, wanted, axis, equal_nan, sorted)
    if not (sorted or array.dtype.kind == "f"):
        raise Unsupported("NumPy finds integers by hashing, in an order of its own")
    x = array.reshape(-1).atom
    order, place = Argsort(0)(x), Iota()(as_atom(x.shape[0]))
    ordered = Gather(0)(x, order)
    previous = Gather(0)(ordered, el.maximum(place - 1, 0))
    differs = el.not_equal(ordered, previous)
    is_first = (differs & ~el.isnan(previous) if equal_nan else differs) | el.equal(place, 0)
    (firsts,) = nonzero(is_first)
    group = CumulativeSum(0)(el.convert(is_first, INT)) - 1
    found = [Gather(0)(ordered, firsts)]
    if return_index:
        found.append(Gather(0)(order, firsts))
    if return_inverse:
        found.append(reshape(Scatter(0)(place, group, order), array.extents))
    if return_counts:
        found.append(ScatterAdd(0)(full(firsts.shape, 0, INT), full(x.shape, 1, INT), group))
    return tuple(map(new_array, found)) if len(found) > 1 else new_array(found[0])


def _unique_by_numpy(a: Array, wanted: Any, axis: Any, equal_nan: Any, is_sorted: Any) -> Any:
    """NumPy says which rows or complex numbers to keep. Their count is guarded."""
    if not is_sorted:
        raise Unsupported("the order is NumPy's own")
    args = new_array(el.stop_gradient(a.atom)), True, True, True, axis
    _, *positions = tracer().without_rule(np.unique, args, {"equal_nan": equal_nan}, "")
    found = np.take(a, positions[0], axis)
    extras = [x for x, is_wanted in zip(positions, wanted) if is_wanted]
    return (found, *extras) if extras else found


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = as_array(bins)
    if bins.ndim != 1 or not tracer().holds(atom(np.all(bins[:-1] <= bins[1:])), "bins increase"):
        raise Unsupported("the bins are not an increasing vector")
    return searchsorted(bins, x, "left" if right else "right")


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    bins, least = dynamic_atom(x), as_atom(integer(minlength))
    terms = full(bins.shape, 1, INT) if weights is None else dynamic_atom(weights)
    if not (bins.ndim == terms.ndim == 1 and np.can_cast(bins.dtype, INT)) or terms.is_complex:
        raise TypeError("bincount takes a vector of integers, and one of real weights")
    bins = el.convert(bins, INT)
    is_valid = all_of(bins >= 0) & (least >= 0) & (as_atom(bins.shape[0]) > 0)
    if not same_length(bins.shape[0], terms.shape[0]) or not tracer().holds(
        is_valid, "there are bins, and none is negative"
    ):
        raise ValueError("the bins are empty or negative, or do not match the weights")
    needed = Extremum((0,), True)(bins) + 1
    # A `minlength` that covers every bin is meant to fix the shape, so let it.
    is_fixed = integers.bounds(least)[0] > 0 and _is_expected(needed <= least)
    length = least if is_fixed else el.maximum(needed, least)
    terms = reshape(terms if weights is None else el.convert(terms, np.float64), bins.shape)
    inside = el.maximum(el.minimum(bins, broadcast_to(length - 1, bins.shape)), 0)
    return new_array(ScatterAdd(0)(full((as_extent(length),), 0, terms.dtype), terms, inside))


def _is_expected(covers: Atom) -> bool:
    """Inside a loop it is assumed, since asking for the value would unroll the loop."""
    if tracer().region is None:
        return tracer().decide(covers)
    return tracer().holds(covers, "`minlength` covers every bin")


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = np.sum(new_array(dynamic_atom(a, BOOL)), axis, keepdims=keepdims)
    return count.item() if _COUNTS_ARE_PYTHON and axis is None and not keepdims else count
