"""Making arrays: from lists, filled with a number, or like another."""

import enum
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import Shape, as_atom
from wengert.library import integers
from wengert.library.layouts import order_letter, with_fixed_extents
from wengert.library.operands import (
    as_array,
    as_sequence,
    assignable,
    common_dtype,
    dynamic_atom,
    integer,
    is_ndarray,
    numeric,
)
from wengert.library.registry import RULES, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, Traced, new_array, result
from wengert.library.views import Layout, typical
from wengert.primitives import elementwise as el
from wengert.primitives.structure import Iota, broadcast, reshape


def shape_of(shape: Any) -> Shape:
    """A `shape` argument, whose traced entries become run-time extents."""
    extents = tuple(map(integer, as_sequence(shape)))
    for n in extents:
        if integers.bounds(n)[0] < 0 and not tracer().holds(
            as_atom(n) >= 0, "a length is not negative"
        ):
            raise ValueError("negative dimensions are not allowed")
    return extents


def laid_out(value: Any, order: Any, model: Any = None) -> Array:
    """A new array with the memory order that NumPy's `order` argument asks for."""
    order = order_letter(order, "K")
    follows = order in "AK" and isinstance(model, Array) and model.ndim == value.ndim
    if order != "F" and not (follows and not model.view.is_row_major):
        return new_array(value)

    def layout() -> Layout:
        like = model.view.layout() if follows else np.empty(typical(value.shape))
        return np.empty_like(like, value.dtype, order, shape=typical(value.shape))

    return new_array(value, layout)


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
) -> Array:
    if ndmax and as_array(object).ndim > ndmax:
        raise ValueError("there are more axes than `ndmax`")
    if isinstance(copy, enum.Enum):  # SciPy passes NumPy's own names for the three choices.
        copy = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}[copy.name]
    if is_ndarray(object) and not copy and (dtype is None or object.dtype == dtype):
        made = _in_order(object, order_letter(order, "K"), may_copy=copy is None)
    elif copy is False:
        raise ValueError("unable to avoid a copy")
    else:
        made = laid_out(dynamic_atom(object, dtype), order, object)
    return made[(None,) * (ndmin - made.ndim)] if made.ndim < ndmin else made


def _in_order(a: Array, order: str, may_copy: bool) -> Array:
    """`a` itself if it is contiguous in this order, and otherwise a copy."""
    if order in "AK":
        return a
    if order == "F":
        return _in_order(a.T, "C", may_copy).T  # type: ignore[no-any-return]

    def contiguous(layout: Layout) -> Layout:
        if not layout.flags.c_contiguous:
            raise ValueError("a copy is needed")
        return layout

    if not may_copy:
        contiguous(with_fixed_extents(a).view.layout())
        return a
    a = with_fixed_extents(a) if a.ndim > 1 else a
    return a.derived(lambda x: x, lambda _, new: new, contiguous, may_copy=True)


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@implements(Method("copy"))
def _copy_method(a: Any, order: Any = "C") -> Any:
    return array(a, order=order) if isinstance(a, Array) else a


@implements(Method("astype"), np.astype)
def astype(
    a: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError("the cast is not allowed")
    if not isinstance(a, Array):
        return result(dynamic_atom(a, dtype))
    return array(a, np.dtype(dtype), copy=copy or None, order=order)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    dtype = dynamic_atom(fill_value).dtype if dtype is None else numeric(dtype)
    if order_letter(order, "C") not in "CF":
        raise ValueError("only 'C' or 'F' order is permitted")
    return laid_out(assignable(fill_value, shape_of(shape), dtype), order)


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
) -> Array:
    a = as_array(a)
    extents = a.extents if shape is None else shape_of(shape)
    return laid_out(assignable(fill_value, extents, numeric(dtype or a.dtype)), order, a)


def _filled(number: int) -> Callable[..., Array]:
    return lambda shape, dtype=None, order="C": full(shape, number, dtype or float, order)


def _filled_like(number: int, a: Any, *args: Any, **kwargs: Any) -> Array:
    return full_like(a, number, *args, **kwargs)


# `empty` gives zeros, so that a call never depends on what was in memory.
for _plain, _like, _number in (
    (np.zeros, np.zeros_like, 0),
    (np.empty, np.empty_like, 0),
    (np.ones, np.ones_like, 1),
):
    RULES[_plain], RULES[_like] = _filled(_number), partial(_filled_like, _number)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    start, stop = (0, start) if stop is None else (start, stop)
    common = np.result_type(common_dtype(start, stop, step), np.int64)
    if common.kind == "i" and not isinstance(step, Traced) and step:
        count = integers.trip_count(integer(start), integer(stop), int(step))
    elif common.kind == "f" and np.dtype(dtype).kind == "f":
        count = shape_of(np.maximum(np.ceil(np.divide(stop - start, step)), 0).astype(int))[0]
        if dtype is not None:  # NumPy rounds the first two entries, and repeats their difference.
            common = np.dtype(dtype)
            start, step = as_array(start, common), as_array(start + step, common)
            step = step - start
    else:
        raise Unsupported("a traced step or dtype of integers")
    first, stride = (broadcast(dynamic_atom(x, common), (count,)) for x in (start, step))
    values = first + el.convert(Iota()(as_atom(count)), common) * stride
    return new_array(el.convert(values, dtype or common))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Array) or not np.can_cast(common_dtype(dst, src), dst.dtype, casting):
        raise TypeError("cannot copy to this destination")
    mask = assignable(where, dst.extents, np.dtype(bool))
    dst.assign(el.select(mask, assignable(src, dst.extents, dst.dtype), dst.atom))


@implements(Method("fill"))
def fill(a: Array, value: Any) -> None:
    a.assign(broadcast(reshape(dynamic_atom(value, a.dtype), ()), a.extents))


def on_cpu(
    rule: Callable[..., Any], /, *args: Any, device: Any = None, like: Any = None, **kwargs: Any
) -> Any:
    if device not in (None, "cpu") or not (like is None or isinstance(like, Array)):
        raise Unsupported("it asks for another kind of array")
    return rule(*args, **kwargs)


@implements(np.from_dlpack)
def from_dlpack(x: Any, /, *, copy: bool | None = None) -> Array:
    if not is_ndarray(x):
        raise Unsupported("it is given another kind of array")
    return array(x, copy=True) if copy else x.viewed(x.view)


for _name in (
    "array asarray asanyarray ascontiguousarray asfortranarray astype from_dlpack arange "
    "full zeros ones empty full_like zeros_like ones_like empty_like"
).split():
    RULES[getattr(np, _name)] = partial(on_cpu, RULES[getattr(np, _name)])
