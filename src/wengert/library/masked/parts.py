"""A masked array as its data and its mask, and the ways to make one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.library.creation import array
from wengert.library.operands import as_array, is_ndarray
from wengert.library.tracer import Unsupported, tracer


@dataclass(eq=False)
class Parts:
    data: Any
    mask: Any  # Always in full, where NumPy may have `nomask`.
    fill: Any = None  # None for the default of the dtype.
    is_constant: bool = False  # It is `np.ma.masked`.

    def mapped(self, change: Callable[[Any], Any]) -> "Parts":
        return Parts(change(self.data), change(self.mask), self.fill)


def data_of(x: Any) -> Any:
    return x.data if isinstance(x, Parts) else as_array(x)


def mask_of(*operands: Any) -> Any:
    """Where any operand is masked. It may still need broadcasting."""
    found: Any = as_array(False)
    for x in operands:
        found = found | x.mask if isinstance(x, Parts) else found
    return found


def fill_of(*operands: Any) -> Any:
    return next((x.fill for x in operands if isinstance(x, Parts)), None)


def parts_of(x: Any) -> Parts:
    if isinstance(x, Parts):
        return x
    return Parts(as_array(x), array(np.zeros_like(as_array(x), bool)))


def finished(data: Any, mask: Any, fill: Any = None) -> Any:
    """A result with a mask of its own. With no axes it is a number, or else `masked`."""
    data = as_array(data)
    if data.ndim:
        return Parts(data, array(np.broadcast_to(as_array(mask), data.shape)), fill)
    is_there = tracer().holds(~as_array(mask).atom, "a number is not masked")
    return data[()] if is_there else np.ma.masked


def own_fill(a: Parts) -> Any:
    fill = np.ma.default_fill_value(a.data.dtype) if a.fill is None else a.fill
    return as_array(as_array(fill), a.data.dtype)[()]


def filled(a: Any, fill_value: Any = None) -> Any:
    if not isinstance(a, Parts):
        return as_array(a)
    fill = own_fill(a) if fill_value is None else as_array(fill_value, a.data.dtype)
    return as_array(np.where(a.mask, fill, a.data))


def masked_array(
    data: Any, mask: Any = False, dtype: Any = None, copy: Any = False, *, fill_value: Any = None
) -> Parts:
    values = array(data.data if isinstance(data, Parts) else data, dtype, copy=bool(copy) or None)
    given = mask.data if isinstance(mask, Parts) else False if mask is None else mask
    is_kept = is_ndarray(given) and not copy
    hidden: Any = as_array(given, bool) if is_kept else array(given, bool)
    if hidden.size == 1 and hidden.shape != values.shape:
        hidden = array(np.broadcast_to(hidden.reshape(()), values.shape))
    elif hidden.shape != values.shape:
        hidden = hidden.reshape(values.shape)
    if isinstance(data, Parts):
        is_shared = (mask is False or mask is np.ma.nomask) and not copy
        hidden = data.mask if is_shared else as_array(hidden | data.mask)
    return Parts(values, hidden, fill_of(data) if fill_value is None else fill_value)


def masked_where(condition: Any, a: Any, copy: Any = True) -> Parts:
    hidden = as_array(filled(condition, True), bool)
    if hidden.ndim and hidden.shape != data_of(a).shape:
        raise IndexError("the condition has another shape")
    if isinstance(a, Parts) and not copy:
        raise Unsupported("it changes the mask of its argument")
    return masked_array(
        array(data_of(a), copy=bool(copy) or None), hidden | mask_of(a), fill_value=fill_of(a)
    )


def masked_invalid(a: Any, copy: Any = True) -> Parts:
    return masked_where(~np.isfinite(data_of(a)), a, copy)


def where(condition: Any, x: Any, y: Any) -> Parts:
    x, y = (
        Parts(as_array(0, data_of(other).dtype), one.mask)
        if isinstance(one, Parts) and one.is_constant
        else one
        for one, other in ((x, y), (y, x))
    )
    picks = filled(condition, False)
    masks = np.where(picks, mask_of(x), mask_of(y)) | mask_of(condition)
    values = as_array(np.where(picks, data_of(x), data_of(y)))
    return Parts(values, array(np.broadcast_to(as_array(masks), values.shape)))


def concatenate(arrays: Any, axis: Any = 0) -> Parts:
    pieces = list(map(parts_of, arrays))
    data, masks = [x.data for x in pieces], [x.mask for x in pieces]
    return Parts(np.concatenate(data, axis), np.concatenate(masks, axis))


def get_item(a: Parts, index: Any) -> Any:
    found = a.mapped(lambda x: x[_plain_index(index)])
    return found if is_ndarray(found.data) else finished(found.data, found.mask)


def set_item(a: Parts, index: Any, value: Any) -> None:
    is_hiding = isinstance(value, Parts) and value.is_constant
    keeps_mask = isinstance(index, Parts) and not isinstance(value, Parts)
    if not is_hiding:
        a.data[_plain_index(index)] = value.data if isinstance(value, Parts) else value
    if not keeps_mask:
        a.mask[_plain_index(index)] = mask_of(value)


def _plain_index(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_plain_index, index))
    return index.data if isinstance(index, Parts) else index
