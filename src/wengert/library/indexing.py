"""Reading and assigning by index: basic indices give views, and arrays and masks gather."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.ir import BOOL, INT, Atom, Extent, Shape, as_atom, as_extent
from wengert.library import integers
from wengert.library.operands import (
    as_array,
    assignable,
    broadcast_to,
    common_shape,
    dynamic_atom,
    fixed_extent,
    flattened,
    integer,
    is_sequence,
    size_of,
)
from wengert.library.registry import attribute, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, Scalar, Traced, new_array, new_scalar, result
from wengert.library.views import Axis, Layout, View, typical
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, IndexedUpdate, Scatter, slice_along
from wengert.primitives.reductions import Extremum, Nonzero, all_of
from wengert.primitives.structure import Iota, Sum, Transpose, broadcast, reshape


def in_range(index: Atom, length: Extent, axis: int) -> Atom:
    """Indices counted from the front, after NumPy's check.

    They are also clamped, so that no read leaves the array even if it is moved before the check.
    """
    low, high = integers.bounds(index)
    shortest = integers.bounds(length)[0]
    if 0 in index.shape or 0 <= low and high < shortest:
        return index
    n = broadcast(as_atom(length), index.shape)
    wrapped = (
        index if low >= 0 else index + n if high < 0 else el.select(index < 0, index + n, index)
    )
    if -shortest <= low and high < shortest:
        return wrapped

    def out_of_bounds(least: int, most: int, size: int) -> None:
        bad = most if most >= size else least
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {size}")

    axes = tuple(range(index.ndim))
    witnesses = [Extremum(axes, False)(index), Extremum(axes, True)(index), as_atom(length)]
    if index.type.is_static:
        ok = (witnesses[0] >= -witnesses[2]) & (witnesses[1] < witnesses[2])
        fine = tracer().holds(ok, "an index is in range", out_of_bounds, witnesses)
    else:
        fine = tracer().holds(all_of((wrapped >= 0) & (wrapped < n)), "an index is in range")
    if not fine:
        raise IndexError("an index is out of bounds")
    return el.maximum(el.minimum(wrapped, n - 1), 0)


def _position(i: Extent, length: Extent, axis: int) -> Extent:
    if isinstance(i, int) and isinstance(length, int):
        return range(length)[i]
    if length == 0:
        raise IndexError("an index into an empty axis")
    return as_extent(in_range(as_atom(i), length, axis))


def _sliced(window: slice, n: Extent) -> tuple[Extent, int, Extent]:
    """The start, step and length of a slice."""
    step = 1 if window.step is None else operator.index(window.step)
    ends = [None if end is None else integer(end) for end in (window.start, window.stop)]
    if isinstance(n, int) and all(end is None or isinstance(end, int) for end in ends):
        picked = range(*slice(ends[0], ends[1], step).indices(n))
        return (picked.start if picked else 0), step, len(picked)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    last = integers.difference(n, 1)
    low, high = (0, n) if step > 0 else (-1, last)

    def resolved(end: Extent | None, default: Extent) -> Extent:
        if end is None:
            return default
        least, most = integers.bounds(end)
        if least < 0:
            wrapped = as_atom(end) + as_atom(n)
            end = as_extent(
                wrapped if most < 0 else el.select(as_atom(end) < 0, wrapped, as_atom(end))
            )
        return integers.clamp(end, low, high)

    start, stop = (
        resolved(ends[0], low if step > 0 else high),
        resolved(ends[1], high if step > 0 else low),
    )
    return integers.clamp(start, 0, None), step, integers.trip_count(start, stop, step)


class Selection(NamedTuple):
    """An index, applied as far as it gives a view. `indices` then pick along `axes` of that."""

    view: View
    axes: list[int]
    indices: list[Atom]
    adjacent: bool  # If not, the picked axes come first in the result.
    is_element: bool
    is_one_mask: bool  # The index is a single mask over all axes.

    def _arrangement(self) -> tuple[Transpose, int]:
        ndim = len(self.view.axes)
        if self.adjacent:
            return Transpose(tuple(range(ndim))), self.axes[0]
        return Transpose((*self.axes, *(k for k in range(ndim) if k not in self.axes))), 0

    @property
    def shape(self) -> Shape:
        if not self.indices:
            return self.view.shape
        rest = [n for k, n in enumerate(self.view.shape) if k not in self.axes]
        at = self._arrangement()[1]
        return (*rest[:at], *self.indices[0].shape, *rest[at:])

    def gather(self) -> Atom:
        arrange, axis = self._arrangement()
        return Gather(axis)(arrange(self.view.get()), *self.indices)

    def scattered(self, update: Callable[[int], IndexedUpdate], values: Atom) -> Atom:
        """The value of the view after an update at the picked entries."""
        arrange, axis = self._arrangement()
        return arrange.inverse(update(axis)(arrange(self.view.get()), values, *self.indices))


def _index_item(item: Any) -> Any:
    """A slice, None, `...`, an integer as an extent, or a wrapped array of integers or booleans."""
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    value = dynamic_atom(item)
    if isinstance(item, list | tuple) and value.type.size == 0:
        value = el.convert(value, INT)
    if value.dtype.kind not in "iub":
        raise IndexError("arrays used as indices must be of integer or boolean type")
    if value.dtype != BOOL and not value.shape and not isinstance(item, Array):
        return as_extent(el.convert(value, INT))
    return _Picker(value if value.dtype == BOOL else el.convert(value, INT))


class _Picker(NamedTuple):
    value: Atom

    @property
    def span(self) -> int:
        return self.value.ndim if self.value.dtype == BOOL else 1


def nonzero(mask: Atom) -> list[Atom]:
    """The indices of the true entries. Their number is a run-time extent."""
    if mask.ndim != 1:
        shape = [fixed_extent(n) for n in mask.shape]
        (flat,) = nonzero(reshape(mask, (int(np.prod(shape)),)))
        strides = [int(np.prod(shape[k + 1 :])) for k in range(len(shape))]
        return [el.remainder(flat // max(s, 1), max(n, 1)) for s, n in zip(strides, shape)]
    return [Nonzero()(mask, Sum((0,))(el.convert(mask, INT)))]


def select(array: Array, index: Any) -> Selection:
    items = [_index_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    spans = [
        0 if x is None or x is Ellipsis else x.span if isinstance(x, _Picker) else 1 for x in items
    ]
    spare = array.ndim - sum(spans)
    ellipses = sum(item is Ellipsis for item in items)
    if spare < 0 or ellipses > 1:
        raise IndexError("too many indices for array")
    fancy = any(isinstance(item, _Picker) for item in items)
    view, source = array.view, 0
    axes: list[Axis] = []
    picked_axes: list[int] = []
    indices: list[Atom] = []
    places, unchecked = [], []
    for place, (item, span) in enumerate(zip(items, spans)):
        span = spare if item is Ellipsis else span
        taken = array.view.axes[source : source + span]
        if item is None:
            axes.append(Axis(None, 1, 1))
        elif item is Ellipsis:
            axes += taken
        elif isinstance(item, slice):
            start, step, length = _sliced(item, taken[0].length)
            view = view.moved(taken[0], start)
            axes.append(Axis(taken[0].source, taken[0].step * step, length))
        elif not fancy:
            view = view.moved(taken[0], _position(item, taken[0].length, source))
        else:  # Beside an array, an integer is an array too.
            value = item.value if isinstance(item, _Picker) else as_atom(item)
            if value.dtype == BOOL:
                taken = taken or (Axis(None, 1, 1),)
                indices += nonzero(_matching(value, [axis.length for axis in taken]))
            else:
                unchecked.append((len(indices), taken[0].length, source))
                indices.append(value)
            picked_axes += range(len(axes), len(axes) + len(taken))
            places.append(place)
            axes += taken
        source += span
    view = view._replace(axes=(*axes, *array.view.axes[source:]))
    adjacent = not places or places[-1] - places[0] == len(places) - 1
    indices = _checked_together(indices, unchecked) if indices else []
    is_one_mask = len(items) == 1 and not spare and fancy and items[0].value.dtype == BOOL
    is_element = not view.axes and not ellipses
    return Selection(view, picked_axes, indices, adjacent, is_element, is_one_mask)


def _checked_together(indices: list[Atom], unchecked: list[tuple[int, Extent, int]]) -> list[Atom]:
    """Broadcast indices, in range. NumPy checks no array among them if together they are empty."""
    shape = common_shape([index.shape for index in indices])
    may_be_empty = any(integers.bounds(n)[0] < 1 for n in shape)
    for k, length, axis in unchecked:
        index = broadcast_to(indices[k], shape) if may_be_empty and indices[k].ndim else indices[k]
        indices[k] = in_range(index, length, axis)
    return [broadcast_to(index, shape) for index in indices]


def _matching(mask: Atom, shape: Sequence[Extent]) -> Atom:
    if mask.shape and any(a != b and 1 in (a, b) for a, b in zip(mask.shape, shape)):
        raise IndexError("boolean index did not match indexed array")
    return broadcast_to(mask, tuple(shape))


class Flat(Array):
    """`a.flat`: a vector that writes through to `a`, whatever its layout."""

    python_type: Any = np.flatiter

    def __init__(self, source: Array) -> None:
        whole = source.derived(
            lambda x: reshape(x, (size_of(x.shape),)),
            lambda old, new: reshape(new, old.shape),
            lambda layout: np.empty(layout.size, layout.dtype),
        )
        super().__init__(whole.view, source.writeable)
        self.source, self.vector = source, whole
        self.cursor: Any = None  # How far capture has iterated.


attribute("flat")(lambda a: Flat(as_array(a)))


def _flat_index(index: Any) -> Any:
    """An index into `a.flat`. NumPy's versions disagree on those that are left out."""
    (item,) = index if isinstance(index, tuple) else (index,)
    found = _index_item(item)
    is_mask = isinstance(found, _Picker) and found.value.dtype == BOOL
    if item is None or (is_mask and not (isinstance(item, Array) and item.ndim == 1)):
        raise Unsupported("this is not an ordinary index for a flat iterator")
    return item


def cycled(values: Any, count: Extent, dtype: Any = None) -> Atom:
    """The first `count` entries of the values, repeated as often as that takes."""
    x = flattened(values, dtype).atom
    if x.shape == (count,):
        return x
    if (n := fixed_extent(x.shape[0])) == 0:
        raise Unsupported("there are no values to repeat")
    if n == 1:
        return broadcast(reshape(x, ()), (count,))
    if integers.bounds(count)[1] <= n:
        return slice_along(x, 0, 0, count)
    return Gather(0)(x, el.remainder(Iota()(as_atom(count)), n))


def _set_flat(flat: Flat, index: Any, value: Any) -> None:
    found = select(flat.vector, _flat_index(index))
    if not found.is_element:
        value = new_array(reshape(cycled(value, size_of(found.shape), flat.dtype), found.shape))
    _store(flat.vector, found, value)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to one axis."""
    return (*(slice(None),) * axis, index)


@implements(operator.getitem)
def getitem(array: Any, index: Any) -> Any:
    if isinstance(array, Flat):
        entries = getitem(array.vector, _flat_index(index))
        return new_array(entries.atom) if isinstance(entries, Array) else entries
    if isinstance(array, Scalar) and array.python:
        raise TypeError("a number is not subscriptable")
    array = as_array(array)
    found = select(array, index)
    if not found.indices:
        return new_scalar(found.view.get()) if found.is_element else array.viewed(found.view)
    picked = found.gather()
    if picked.ndim < 2 or (found.axes[0] == 0 and found.view.is_row_major):
        return result(picked)

    def layout() -> Layout:
        zeros = np.zeros(typical(found.indices[0].shape), int)
        sample = [zeros if k in found.axes else slice(None) for k in range(len(found.view.axes))]
        ordered = np.zeros_like(found.view.layout())[tuple(sample)]
        return (
            ordered if ordered.shape == typical(picked.shape) else np.empty(typical(picked.shape))
        )

    return new_array(picked, layout)


@implements(operator.setitem)
def setitem(array: Any, index: Any, value: Any) -> None:
    if not isinstance(array, Array):
        raise TypeError("only arrays support item assignment")
    if isinstance(array, Flat):
        return _set_flat(array, index, value)
    if (
        isinstance(index, Traced)
        and index.dtype == BOOL
        and index.extents == array.extents[: index.ndim]
    ):
        if not is_sequence(value):
            mask = broadcast(index.atom, array.extents, range(index.ndim))
            array.assign(el.select(mask, assignable(value, array.extents, array.dtype), array.atom))
            return
    found = select(array, index)
    if found.is_one_mask and dynamic_atom(value).ndim > 1:
        raise TypeError("assignment through a mask takes a number or a vector")
    _store(array, found, value)


def _store(array: Array, found: Selection, value: Any) -> None:
    if found.is_element and is_sequence(value):
        raise ValueError("setting an array element with a sequence")
    if found.indices and isinstance(value, list | tuple):
        value = as_array(value, array.dtype)  # As an array, it may have spare leading axes.
    values = assignable(value, found.shape, array.dtype)
    array.viewed(found.view).assign(found.scattered(Scatter, values) if found.indices else values)


@implements(np.nonzero, Method("nonzero"))
def _nonzero(a: Any) -> tuple[Any, ...]:
    mask = dynamic_atom(a, BOOL)
    if not mask.shape:
        raise ValueError("nonzero of an array with no axes")
    return tuple(map(new_array, nonzero(mask)))
