"""Views with another shape or order of axes, and concatenation."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.ir import Extent
from wengert.library.creation import ascontiguousarray, shape_of
from wengert.library.operands import as_array, atom, common_dtype, deliver, integer
from wengert.library.registry import attribute, implements
from wengert.library.values import Array, Method, new_array, result
from wengert.library.views import Axis, Layout, typical
from wengert.primitives import structure
from wengert.primitives.buffers import Concatenate


def _like_input(a: Any, array: Array) -> Any:
    return array if isinstance(a, Array) or array.ndim else result(array.atom)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    array = as_array(a)
    order = range(array.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    view = array.view._replace(axes=tuple(array.view.axes[k] for k in order))
    return _like_input(a, array.viewed(view))


attribute("T")(transpose)


@implements(Method("transpose"))
def _transpose_method(a: Any, *axes: Any) -> Any:
    is_packed = len(axes) == 1 and (axes[0] is None or isinstance(axes[0], list | tuple | Array))
    return transpose(a, axes[0] if is_packed else axes or None)


@implements(np.swapaxes, Method("swapaxes"))
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(as_array(a).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


@attribute("mT")
@implements(np.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    ndim = as_array(a).ndim
    source, destination = (
        normalize_axis_tuple(source, ndim),
        normalize_axis_tuple(destination, ndim),
    )
    order = [k for k in range(ndim) if k not in source]
    for to, axis in sorted(zip(destination, source, strict=True)):
        order.insert(to, axis)
    return transpose(a, order)


def _with_unit_axes(a: Array, shape: Sequence[Extent]) -> Array | None:
    """The view of this shape, if it differs only in axes of length 1."""
    moving = [axis for axis in a.view.axes if axis.length != 1]
    if [axis.length for axis in moving] != [n for n in shape if n != 1]:
        return None
    axes = tuple(Axis(None, 1, 1) if n == 1 else moving.pop(0) for n in shape)
    return a.viewed(a.view._replace(axes=axes))


def _resolved(a: Array, shape: Any) -> tuple[int, ...]:
    wanted = [operator.index(n) for n in shape]
    if wanted.count(-1) == 1 and min(wanted) == -1:
        wanted[wanted.index(-1)] = a.size // -math.prod(wanted)
    if math.prod(wanted) != a.size or min(wanted, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {tuple(shape)}")
    return tuple(wanted)


def _memory_order(a: Array, order: Any) -> str:
    if order not in (None, "C", "F", "A"):
        raise ValueError(f"order {order!r} is not understood")
    if order == "A":
        flags = a.view.layout().flags
        return "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    return order or "C"


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    array = as_array(a)
    shape = list(shape) if isinstance(shape, list | tuple) or getattr(shape, "ndim", 0) else [shape]
    extents = [integer(n) for n in shape]
    moving = [n for n in array.extents if n != 1]
    if len(moving) == 1:  # Keeps a run-time extent through `reshape(-1, 1)`.
        extents = [moving[0] if n == -1 else n for n in extents]
    if not copy and (same := _with_unit_axes(array, extents)) is not None:
        return same
    wanted = _resolved(array, shape)
    if _memory_order(array, order) == "F":
        return reshape(array.T, wanted[::-1], copy=copy).T
    if copy:
        return new_array(structure.reshape(array.atom, wanted))

    def relayout(layout: Layout) -> Layout:
        return np.reshape(layout, wanted, copy=False)

    if copy is False:
        relayout(array.view.layout())
    return array.derived(
        lambda x: structure.reshape(x, wanted),
        lambda old, new: structure.reshape(new, old.shape),
        relayout,
        may_copy=True,
    )


@implements(Method("reshape"))
def _reshape_method(a: Any, *shape: Any, **options: Any) -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape or options.pop("shape"), **options)


@implements(np.ravel, Method("ravel"))
def ravel(a: Any, order: Any = "C") -> Any:
    array = as_array(a)
    if order == "K":
        strides = array.view.layout().strides
        array = transpose(array, sorted(range(array.ndim), key=lambda k: -abs(strides[k])))
    elif _memory_order(array, order) == "F":
        array = array.T
    return reshape(ascontiguousarray(array), -1)


@implements(Method("flatten"))
def flatten(a: Any, order: Any = "C") -> Array:
    return new_array(ravel(a, order).atom)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    array = as_array(a)
    ndim = array.ndim + (len(axis) if isinstance(axis, list | tuple) else 1)
    new = normalize_axis_tuple(axis, ndim)
    return array[(*(None if k in new else slice(None) for k in range(ndim)), ...)]


@implements(np.squeeze, Method("squeeze"))
def squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    units = [k for k, n in enumerate(array.shape) if n == 1]
    dropped = units if axis is None else normalize_axis_tuple(axis, array.ndim)
    if not set(dropped) <= set(units):
        raise ValueError("cannot squeeze out an axis whose size is not one")
    return _like_input(
        a, array[(*(0 if k in dropped else slice(None) for k in range(array.ndim)), ...)]
    )


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    array, extents = as_array(array), shape_of(shape)
    np.broadcast_to(np.empty(array.shape, []), typical(extents))  # Raises if it cannot be done.
    axes = [Axis(None, 1, 1)] * (len(extents) - array.ndim) + list(array.view.axes)
    stretched = (Axis(None, 1, n) if axis.length == 1 else axis for axis, n in zip(axes, extents))
    return Array(array.view._replace(axes=tuple(stretched)), writeable=False)


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces = [ravel(x) if axis is None else as_array(x) for x in arrays]
    common = common_dtype(*pieces) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(piece.dtype, common, casting) for piece in pieces):
        raise TypeError("the cast is not allowed")
    axis = normalize_axis_index(axis or 0, pieces[0].ndim)
    joined = Concatenate(axis)(*(atom(piece, common) for piece in pieces))
    if all(piece.view.is_row_major for piece in pieces):
        return deliver(new_array(joined), out)

    def layout() -> Layout:
        return np.concatenate([np.zeros_like(piece.view.layout()) for piece in pieces], axis)

    return deliver(new_array(joined, layout), out)
