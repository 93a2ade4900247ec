"""The attributes of arrays and numbers, and the functions that ask for the same things."""

import math
from typing import Any

import numpy as np

from wengert.ir import INT, as_atom, as_extent
from wengert.library.operands import as_array, extent_value, promotion_key
from wengert.library.registry import attribute, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, Scalar, Traced, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.structure import reshape, zeros_like

_WIDEST = {"b": bool, "i": INT, "u": INT, "f": np.float64, "c": np.complex128}


@attribute("shape")
@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(extent_value, as_array(a).extents))


@attribute("ndim")
@implements(np.ndim)
def ndim(a: Any) -> int:
    return as_array(a).ndim


@attribute("size")
@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    extents = as_array(a).extents
    counted = map(as_atom, extents if axis is None else [extents[axis]])
    return extent_value(as_extent(math.prod(counted, start=as_atom(1))))


@implements(len)
def _len(a: Any) -> Any:
    return extent_value(a.extents[0])


@attribute("dtype")
def _dtype(a: Traced) -> np.dtype[Any]:
    if isinstance(a, Scalar):
        tracer().depends_on_scalar_types()
    return a.dtype


attribute("itemsize")(lambda a: a.dtype.itemsize)
attribute("nbytes")(lambda a: size(a) * a.dtype.itemsize)
attribute("strides")(lambda a: as_array(a).view.layout().strides)
attribute("flags")(lambda a: as_array(a).view.layout().flags)
attribute("device")(lambda a: "cpu")
implements(np.iscomplexobj)(lambda x: as_array(x).dtype.kind == "c")
implements(np.isrealobj)(lambda x: as_array(x).dtype.kind != "c")
implements(np.isscalar)(lambda element: isinstance(element, Scalar))
implements(np.iterable)(lambda y: isinstance(y, list | tuple) or bool(y.ndim))


@implements(np.result_type)
def _result_type(*operands: Any) -> np.dtype[Any]:
    tracer().depends_on_scalar_types()
    keys = [promotion_key(x) if isinstance(x, Traced) else x for x in operands]
    return np.result_type(
        *(k() if k is not x and isinstance(k, type) else k for k, x in zip(keys, operands))
    )


@attribute("real")
@implements(np.real)
def real(val: Any) -> Any:
    if isinstance(val, Scalar):
        return new_scalar(el.real_part(val.value), val.python)
    a = as_array(val)
    if a.dtype.kind != "c":
        return a
    return a.derived(el.real, lambda old, new: el.make_complex(new, el.imag(old)), np.real)


@attribute("imag")
@implements(np.imag)
def imag(val: Any) -> Any:
    if isinstance(val, Scalar):
        x = val.value
        return new_scalar(el.imag(x) if x.is_complex else zeros_like(x), val.python)
    a = as_array(val)
    if a.dtype.kind != "c":
        return Array(new_array(zeros_like(a.atom)).view, writeable=False)
    return a.derived(el.imag, lambda old, new: el.make_complex(el.real(old), new), np.imag)


@implements(Method("conj"), Method("conjugate"))
def _conjugate(a: Any) -> Any:
    if a.dtype.kind != "c":
        return a
    return new_scalar(el.conj(a.value), a.python) if isinstance(a, Scalar) else np.conjugate(a)


@implements(Method("item"))
def item(a: Any, *index: Any) -> Any:
    if index:
        where = index[0] if len(index) == 1 else index
        a = a[where] if isinstance(where, tuple) else a.reshape(-1)[where]
    a = as_array(a)
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return new_scalar(el.convert(reshape(a.atom, ()), _WIDEST[a.dtype.kind]), python=True)


@implements(Method("tolist"))
def tolist(a: Any) -> Any:
    return [tolist(as_array(row)) for row in a] if a.ndim else item(a)


@implements(Method("view"))
def _view(a: Any, dtype: Any = None) -> Any:
    if not isinstance(a, Array) or not (dtype is None or dtype is np.ndarray or a.dtype == dtype):
        raise Unsupported("it reinterprets the bits of its argument")
    return a.viewed(a.view)


@implements(Method("is_integer"))
def _is_integer(a: Scalar) -> Any:
    x = a.value
    return new_scalar(el.equal(x - el.floor(x), 0), python=True) if x.is_inexact else True
