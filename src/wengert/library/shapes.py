"""Views with another shape, or another order or direction of axes."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.ir import Extent, Shape
from wengert.library.creation import ascontiguousarray, shape_of
from wengert.library.layouts import order_letter, with_fixed_extents
from wengert.library.operands import (
    as_array,
    as_sequence,
    axes_of,
    common_shape,
    fixed_extent,
    flattened,
    integer,
    same_length,
)
from wengert.library.registry import attribute, implements
from wengert.library.values import Array, Method, Scalar, new_array, result
from wengert.library.views import Axis, Layout
from wengert.primitives import structure


def _like_input(a: Any, array: Array) -> Any:
    is_numpy_scalar = isinstance(a, Scalar) and not a.python
    return result(array.atom) if is_numpy_scalar and not array.ndim else array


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
@implements(np.matrix_transpose, np.linalg.matrix_transpose)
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
    order = order_letter(order, "C")
    if order == "A":
        return "F" if with_fixed_extents(a).view.layout().flags.fnc else "C"
    return str(order)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    array = as_array(a)
    if order_letter(order, "C") == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    shape = as_sequence(shape)
    extents = [integer(n) for n in shape]
    moving = [n for n in array.extents if n != 1]
    if len(moving) == 1:  # Keeps a run-time extent through `reshape(-1, 1)`.
        extents = [moving[0] if n == -1 else n for n in extents]
    if not copy and (same := _with_unit_axes(array, extents)) is not None:
        return _like_input(a, same)
    array = with_fixed_extents(array)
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
    return reshape(ascontiguousarray(_in_reading_order(as_array(a), order)), -1)


def _in_reading_order(a: Array, order: Any) -> Any:
    """The transpose whose row-major order is this order of `a`."""
    order = _memory_order(a, order)
    if order != "K" or a.ndim < 2:
        return a.T if order == "F" else a
    a = with_fixed_extents(a)
    strides = result(a.atom, like=[a]).view.layout().strides  # Those of `a` itself may be 0.
    return transpose(a, sorted(range(a.ndim), key=lambda k: -strides[k]))


@implements(Method("flatten"))
def flatten(a: Any, order: Any = "C") -> Array:
    return flattened(_in_reading_order(as_array(a), order))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    array = as_array(a)
    ndim = array.ndim + (len(axis) if isinstance(axis, list | tuple) else 1)
    new = normalize_axis_tuple(axis, ndim)
    return array[(*(None if k in new else slice(None) for k in range(ndim)), ...)]


@implements(np.squeeze, Method("squeeze"))
def squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    asked = axes_of(axis, array.ndim)
    dropped = [k for k in asked if fixed_extent(array.extents[k]) == 1]
    if axis is not None and len(dropped) < len(asked):
        raise ValueError("cannot squeeze out an axis whose size is not one")
    if not dropped:
        return _like_input(a, array)
    return array[(*(0 if k in dropped else slice(None) for k in range(array.ndim)), ...)]


@implements(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    if not -a.ndim <= start <= a.ndim:
        raise ValueError("`start` is out of range")
    start += a.ndim if start < 0 else 0
    return moveaxis(a, axis, start - (axis < start))


def with_ndim(shape: Shape, ndim: int) -> Shape:
    """The shape that `atleast_1d`, `atleast_2d` or `atleast_3d` gives."""
    if ndim == 3 and len(shape) < 3:
        return (*with_ndim(shape, 2), 1)
    return (*(1,) * (ndim - len(shape)), *shape)


def _at_least(ndim: int, *arys: Any) -> Any:
    found = [
        a if a.ndim >= ndim else _with_unit_axes(a, with_ndim(a.extents, ndim))
        for a in map(as_array, arys)
    ]
    return found[0] if len(found) == 1 else tuple(found)


for _ndim in (1, 2, 3):
    implements(getattr(np, f"atleast_{_ndim}d"))(partial(_at_least, _ndim))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    return _stretched(as_array(array), shape_of(shape))


def _stretched(a: Array, shape: Shape) -> Array:
    axes = [Axis(None, 1, 1)] * (len(shape) - a.ndim) + list(a.view.axes)
    for k, (axis, n) in enumerate(zip(axes, shape, strict=True)):
        if axis.length == n or (axis.length != 1 and same_length(axis.length, n)):
            axes[k] = axis._replace(length=n)
        elif fixed_extent(axis.length) == 1:
            axes[k] = Axis(None, 1, n)
        else:
            raise ValueError(f"cannot broadcast shape {a.extents} to {shape}")
    return Array(a.view._replace(axes=tuple(axes)), writeable=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    """Those that are stretched are read-only. NumPy deprecates writing to them."""
    arrays = list(map(as_array, args))
    shape = common_shape([a.extents for a in arrays])
    return tuple(a if a.extents == shape else _stretched(a, shape) for a in arrays)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    flipped = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    turns = operator.index(k % 4)
    m = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(m, first, second) if turns % 2 else m
