"""Functions that read or write entries by position or by condition, and that compute positions."""

import math
from typing import Any

import numpy as np

from wengert.ir import BOOL, INT, Atom, Extent, as_atom
from wengert.library.creation import arange
from wengert.library.indexing import Flat, along, cycled, nonzero
from wengert.library.layouts import copying, order_letter
from wengert.library.operands import (
    as_array,
    broadcast_together,
    common_dtype,
    deliver,
    dynamic_atom,
    extent_value,
    flattened,
    is_ndarray,
    size_of,
    with_extents,
)
from wengert.library.rearranging import array_and_axis
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import broadcast, reshape

_MOST_CHOICES = 16  # Beyond this, one gather is better than a chain of selections.


def _positions(indices: Any) -> Atom:
    index = dynamic_atom(indices)
    if index.is_inexact and not (isinstance(indices, list | tuple) and 0 in index.shape):
        raise TypeError("indices must be integers")
    return el.convert(index, INT)


def _folded(index: Atom, n: Extent, mode: Any) -> Atom:
    """Indices that are wrapped or clipped into an axis, or with "raise" left as they are."""
    length = broadcast(el.maximum(as_atom(n), 1), index.shape)
    if mode == "wrap":
        return el.remainder(index, length)
    if mode == "clip":
        return el.maximum(el.minimum(index, length - 1), 0)
    if mode != "raise":
        raise ValueError("the mode must be 'clip', 'raise' or 'wrap'")
    return index


def _inside(index: Atom, n: int, mode: Any = "raise") -> Atom:
    """The same, where a negative index is an error too."""
    index = _folded(index, n, mode)
    if not tracer().holds(all_of((index >= 0) & (index < n)), "an index is in range"):
        raise ValueError("an index is out of bounds")
    return index


def _destination(a: Any) -> Array:
    if not is_ndarray(a):
        raise TypeError("the destination must be an array")
    return a


def _deliver_uncast(value: Any, out: Any) -> Any:
    if isinstance(out, Array) and out.dtype != value.dtype:
        raise Unsupported("`out` has another dtype")
    return deliver(value, out)


@copying(np.take, Method("take"))
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, axis = array_and_axis(a, axis)
    index = _folded(_positions(indices), a.extents[axis], mode)
    return _deliver_uncast(a[along(axis, result(index))], out)


@implements(np.put, Method("put"))
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    index = _folded(_positions(ind), size_of(_destination(a).extents), mode)
    Flat(a)[flattened(result(index))] = v


def _index_along(a: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    if not isinstance(indices, Array) or indices.dtype.kind not in "iu" or indices.ndim != a.ndim:
        raise ValueError("`indices` must be an array of integers with the axes of `arr`")
    own = ix_(*(arange(extent_value(n)) for n in a.extents))
    return (*own[:axis], indices, *own[axis + 1 :])


@copying(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a, axis = array_and_axis(_destination(arr), axis)
    return a[_index_along(a, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise Unsupported("NumPy's versions disagree on `axis=None`")
    a, axis = array_and_axis(_destination(arr), axis)
    a[_index_along(a, indices, axis)] = values


def _flat_mask(a: Any, mask: Any, values: Any) -> Array:
    if isinstance(values, Array) and not np.can_cast(values.dtype, _destination(a).dtype):
        raise TypeError("the values cannot be cast safely")
    size = size_of(_destination(a).extents)
    return new_array(with_extents(flattened(mask, BOOL).atom, (size,)))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    chosen = _flat_mask(a, mask, values).atom
    new = cycled(values, chosen.shape[0], a.dtype)
    a.assign(el.select(reshape(chosen, a.extents), reshape(new, a.extents), a.atom))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen = _flat_mask(arr, mask, vals)
    Flat(arr)[chosen] = vals


@copying(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    mask = dynamic_atom(condition, BOOL)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, new_array(nonzero(mask)[0]), axis, out)


@copying(Method("compress"))
def _compress_method(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(flattened(condition), arr)


@copying(np.choose, Method("choose"))
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    choices = list(choices)
    dtype = common_dtype(*choices)
    index = _inside(_positions(a), len(choices), mode)
    index, *values = broadcast_together(index, *(dynamic_atom(x, dtype) for x in choices))
    if len(values) > _MOST_CHOICES:
        table = new_array(Concatenate(0)(*(reshape(x, (1, *x.shape)) for x in values)))
        picked = take_along_axis(table, new_array(reshape(index, (1, *index.shape))), 0)
        return _deliver_uncast(picked[0], out)
    chosen = values[0]
    for k, value in enumerate(values[1:], 1):
        chosen = el.select(el.equal(index, k), value, chosen)
    return _deliver_uncast(result(chosen), out)


@copying(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    masks, choices = list(map(dynamic_atom, condlist)), [*choicelist, default]
    if not masks or len(choices) != len(masks) + 1 or any(x.dtype != BOOL for x in masks):
        raise ValueError("there must be one boolean condition for each choice")
    dtype = common_dtype(*choices)
    *operands, chosen = broadcast_together(*masks, *(dynamic_atom(x, dtype) for x in choices))
    for k in reversed(range(len(masks))):
        chosen = el.select(operands[k], operands[len(masks) + k], chosen)
    return new_array(chosen)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return new_array(nonzero(flattened(a, BOOL).atom)[0])


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return as_array(list(np.nonzero(as_array(a)))).T


def _dimensions(shape: Any, order: Any) -> list[tuple[int, int]]:
    """The length of each axis, and the distance between its entries."""
    lengths = np.atleast_1d(concrete(shape))
    if lengths.ndim > 1 or lengths.dtype.kind not in "iu" or not (lengths > 0).all():
        raise ValueError("the dimensions must be positive integers")
    if (order := order_letter(order, "C")) not in "CF":
        raise ValueError("only 'C' or 'F' order is permitted")
    sizes = lengths.tolist()
    if math.prod(sizes) >= 2**63:
        raise ValueError("the dimensions are too large")
    return [
        (n, math.prod(sizes[k + 1 :] if order == "C" else sizes[:k])) for k, n in enumerate(sizes)
    ]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    dimensions = _dimensions(shape, order)
    flat = _inside(_positions(as_array(indices)), math.prod(n for n, _ in dimensions))
    return tuple(result(el.remainder(flat // stride, n)) for n, stride in dimensions)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    dimensions = _dimensions(dims, order)
    modes = [mode] * len(dimensions) if isinstance(mode, str) else mode
    indices = broadcast_together(*(_positions(as_array(index)) for index in multi_index))
    first, *rest = (
        _inside(index, n, how) * stride
        for index, (n, stride), how in zip(indices, dimensions, modes, strict=True)
    )
    return result(sum(rest, first))


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    mesh = []
    for axis, given in enumerate(args):
        index = as_array(given)
        if index.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if index.dtype == BOOL:
            index = flatnonzero(index)
        elif index.extents == (0,) and index is not given:
            index = as_array(index, INT)
        mesh.append(index[tuple(slice(None) if k == axis else None for k in range(len(args)))])
    return tuple(mesh)
