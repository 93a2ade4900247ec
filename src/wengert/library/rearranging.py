"""Copies in which entries are shifted, repeated, inserted or left out."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.ir import BOOL, INT, Atom, Const, Extent, as_atom, as_extent
from wengert.library.creation import arange, full, shape_of
from wengert.library.indexing import along, cycled, in_range
from wengert.library.joining import join
from wengert.library.layouts import copying
from wengert.library.operands import (
    as_array,
    as_sequence,
    assignable,
    broadcast_to,
    dynamic_atom,
    extent_value,
    fixed,
    fixed_extent,
    flattened,
    integer,
    size_of,
)
from wengert.library.shapes import moveaxis
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives import structure
from wengert.primitives.buffers import Gather, ScatterAdd, slice_along
from wengert.primitives.reductions import Argsort, CumulativeSum, all_of
from wengert.primitives.structure import Iota, Sum, broadcast, reshape


def array_and_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """For functions where `axis=None` means the flattened array."""
    if axis is None:
        return flattened(a), 0
    array = as_array(a)
    return array, normalize_axis_index(axis, array.ndim)


@copying(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = as_array(a)
    x = flattened(a).atom if axis is None else a.atom
    shifts = as_sequence(shift)
    axes = normalize_axis_tuple(0 if axis is None else axis, x.ndim, allow_duplicate=True)
    (count,) = np.broadcast_shapes((len(shifts),), (len(axes),))
    for k in range(count):
        x = _rolled(x, integer(shifts[k % len(shifts)]), axes[k % len(axes)])
    return new_array(reshape(x, a.extents))


def _rolled(x: Atom, shift: Extent, axis: int) -> Atom:
    n = x.shape[axis]
    if isinstance(n, int) and isinstance(shift, int):
        if not n or not (shift := shift % n):
            return x
        return join(
            [slice_along(x, axis, n - shift, shift), slice_along(x, axis, 0, n - shift)], axis
        )
    places = Iota()(as_atom(n)) - broadcast(as_atom(shift), (n,))
    return Gather(axis)(x, el.remainder(places, broadcast(el.maximum(as_atom(n), 1), (n,))))


def _copies(x: Atom, axis: int, count: Extent, adjacent: bool) -> Atom:
    """`count` copies along an axis: of each entry in turn if `adjacent`, or else of the whole."""
    if count == 1:
        return x
    new = axis + adjacent
    spread = (*x.shape[:new], count, *x.shape[new:])
    y = broadcast(x, spread, [k for k in range(len(spread)) if k != new])
    return reshape(y, (*x.shape[:axis], size_of((count, x.shape[axis])), *x.shape[axis + 1 :]))


@copying(np.tile)
def tile(A: Any, reps: Any) -> Array:
    x, counts = dynamic_atom(A), shape_of(reps)
    x = reshape(x, (*(1,) * (len(counts) - x.ndim), *x.shape))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, count, adjacent=False)
    return new_array(x)


@copying(np.repeat, Method("repeat"))
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    a, axis = array_and_axis(a, axis)
    counts = dynamic_atom(repeats)
    if counts.ndim > 1 or not np.can_cast(counts.dtype, INT):
        raise TypeError("the counts must be a vector of integers")
    counts = el.convert(counts, INT)
    if not tracer().holds(all_of(counts >= 0), "no count is negative"):
        raise ValueError("repeats may not contain negative values")
    counts = el.maximum(counts, 0)  # So that nothing depends on the check coming first.
    if counts.type.size == 1:
        return new_array(_copies(a.atom, axis, as_extent(reshape(counts, ())), adjacent=True))
    return new_array(Gather(axis)(a.atom, _sources(broadcast_to(counts, (a.extents[axis],)))))


def _sources(counts: Atom) -> Atom:
    """Each position `i`, `counts[i]` times: at a place, that is how many runs have ended."""
    if isinstance(counts, Const):
        return Const(np.repeat(np.arange(counts.value.size), counts.value), INT)
    total = Sum((0,))(counts)
    nothing = structure.full((as_extent(total + 1),), 0, INT)
    ends = ScatterAdd(0)(nothing, structure.full(counts.shape, 1, INT), CumulativeSum(0)(counts))
    return slice_along(CumulativeSum(0)(ends), 0, 0, as_extent(total))


@copying(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    shape = shape_of(new_shape)
    return new_array(reshape(cycled(a, size_of(shape)), shape))


_COPYING_MODES = ("edge", "wrap", "reflect", "symmetric")


@copying(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    x, widths = dynamic_atom(array), np.asarray(concrete(pad_width))
    if widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError("the widths must be integers that are not negative")
    if mode == "constant":
        given = dynamic_atom(options.pop("constant_values", 0), x.dtype)
        fills = new_array(broadcast_to(given, (x.ndim, 2)))
    elif mode in ("reflect", "symmetric") and options.get("reflect_type") == "even":
        del options["reflect_type"]
    if options or mode not in ("constant", *_COPYING_MODES):
        raise Unsupported(f"mode {mode!r} is not covered with these options")
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        if mode == "constant":
            borders = [
                assignable(fills[axis, side], (*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype)
                for side, n in enumerate((before, after))
            ]
        else:
            n = fixed_extent(x.shape[axis])
            places = np.pad(np.arange(n), (before, after), mode)
            x = reshape(x, (*x.shape[:axis], n, *x.shape[axis + 1 :]))
            borders = [_lines(x, axis, part) for part in (places[:before], places[before + n :])]
        x = join([y for y in (borders[0], x, borders[1]) if y is x or y.shape[axis] != 0], axis)
    return new_array(x)


def _lines(x: Atom, axis: int, places: Any) -> Atom:
    """The entries at known places along an axis, read as a slice if they are evenly spaced."""
    steps = set(np.diff(places).tolist()) or {1}
    if len(steps) > 1:
        return Gather(axis)(x, Const(places, INT))
    start, (step,) = int(places[0]) if len(places) else 0, steps
    if step == 0:
        return _copies(slice_along(x, axis, start, 1), axis, len(places), adjacent=True)
    return slice_along(x, axis, start, len(places), step)


@copying(np.delete, always=True)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = array_and_axis(arr, axis)
    n = a.extents[axis]
    if not isinstance(obj, slice):
        index = dynamic_atom(obj)
        if index.type.size == 1 and index.dtype.kind in "iu":  # The length of the result is known.
            gap = in_range(el.convert(reshape(index, ()), INT), n, axis)
            return new_array(_without(a.atom, axis, as_extent(gap)))
        if index.dtype == BOOL and index.ndim != 1:
            raise ValueError("a mask of entries to delete must be a vector")
        obj = (
            as_array(obj, INT)
            if isinstance(obj, list | tuple) and 0 in index.shape
            else as_array(obj)
        )
    kept = full(extent_value(n), True)
    kept[obj] = False
    return a[along(axis, kept)]


def _without(x: Atom, axis: int, gap: Extent) -> Atom:
    n = x.shape[axis]
    if isinstance(n, int) and isinstance(gap, int):
        return join(
            [slice_along(x, axis, 0, gap), slice_along(x, axis, gap + 1, n - gap - 1)], axis
        )
    places = Iota()(el.maximum(as_atom(n) - 1, 0))
    return Gather(axis)(
        x, places + el.convert(places >= broadcast(as_atom(gap), places.shape), INT)
    )


@copying(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    a, axis = array_and_axis(arr, axis)
    n = fixed_extent(a.extents[axis])
    index = fixed(
        dynamic_atom(arange(*concrete(obj).indices(n)) if isinstance(obj, slice) else obj)
    )
    if index.ndim > 1 or (index.dtype.kind != "i" and not (type(obj) is list and not obj)):
        raise Unsupported("the places are not a vector of integers")
    index = el.convert(index, INT)
    if not tracer().holds(all_of((index >= -n) & (index <= n)), "an index is in range"):
        raise IndexError("an index is out of bounds")
    places = el.select(index < 0, index + n, index)
    if index.type.size != 1:
        return _interleaved(a, places, values, axis)
    new = as_array(values, a.dtype)
    new = new[(*(None,) * (a.ndim - new.ndim), ...)]
    new = new if index.ndim else moveaxis(new, 0, axis)
    shape = (*a.extents[:axis], new.extents[axis], *a.extents[axis + 1 :])
    cut = extent_value(as_extent(reshape(places, ())))
    before, after = (a[along(axis, part)].atom for part in (slice(cut), slice(cut, None)))
    return new_array(join([before, assignable(new, shape, a.dtype), after], axis))


def _interleaved(a: Array, places: Atom, values: Any, axis: int) -> Array:
    """Sort old and new entries by place. A stable sort puts the new ones first, in their order."""
    (count,) = places.shape
    new = assignable(values, (*a.extents[:axis], count, *a.extents[axis + 1 :]), a.dtype)
    keys = join([places, Iota()(as_atom(a.shape[axis]))], 0)
    return new_array(Gather(axis)(join([new, fixed(a.atom)], axis), Argsort(0)(keys)))
