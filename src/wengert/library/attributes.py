"""The attributes of arrays and numbers, and the functions that ask for the same things."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from wengert.errors import TraceError
from wengert.ir import INT, Atom, current
from wengert.library.indexing import Flat
from wengert.library.layouts import with_fixed_extents
from wengert.library.operands import as_array, extent_value, flattened, promotion_key, size_of
from wengert.library.registry import RULES, attribute, call, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method, Scalar, Traced, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along, static
from wengert.primitives.reductions import any_of
from wengert.primitives.structure import full, reshape, zeros_like

_REAL_AND_COMPLEX = [{np.dtype(code).str for code in pair} for pair in ("fF", "dD")]
_WIDEST: dict[str, Any] = {"b": bool, "i": INT, "u": INT, "f": np.float64, "c": np.complex128}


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
    return extent_value(size_of(extents if axis is None else [extents[axis]]))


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
attribute("strides")(lambda a: with_fixed_extents(as_array(a)).view.layout().strides)
attribute("device")(lambda a: "cpu")
implements(np.iscomplexobj)(lambda x: as_array(x).dtype.kind == "c")
implements(np.isrealobj)(lambda x: as_array(x).dtype.kind != "c")
implements(np.isscalar)(lambda element: isinstance(element, Scalar))
implements(np.iterable)(lambda y: isinstance(y, list | tuple) or bool(y.ndim))


@attribute("base")
def _base(a: Traced) -> Array | None:
    """An array from outside the function counts as the owner of its memory."""
    if isinstance(a, Flat):
        return a.source
    if not isinstance(a, Array):
        return None
    a.storage.settle()
    return None if a.storage.owner is a else a.storage.owner


@attribute("flags")
def _flags(a: Traced) -> Any:
    array = as_array(a)
    layout = with_fixed_extents(array).view.layout()
    model = np.empty_like(layout) if _base(a) is None and layout.flags.forc else layout.view()
    model.flags.writeable = isinstance(a, Array) and a.writeable and a.storage.writeable
    return model.flags


@implements(np.may_share_memory)
def may_share_memory(a: Any, b: Any, /) -> bool:
    """True for any two views of one array. Arrays from outside count as separate."""
    a, b = as_array(a), as_array(b)
    a.storage.settle()
    b.storage.settle()
    return bool(a.storage is b.storage and a.size and b.size)


@implements(np.shares_memory)
def shares_memory(a: Any, b: Any, /) -> Any:
    """Whether marks that are written through one array can be seen through the other."""
    if not may_share_memory(a, b):
        return False
    storage, saved = a.storage, a.storage.value
    once = a.view._replace(axes=tuple(axis for axis in a.view.axes if axis.source is not None))
    try:
        storage.value = zeros_like(saved)
        once.set(full(once.shape, 1 + 1j if a.dtype.kind == "c" else 1, a.dtype))
        return new_scalar(any_of(el.convert(b.atom, bool)), python=True)
    finally:
        storage.value = saved


def _refusal(action: str, cause: str, fix: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise TraceError(f"cannot {action}", current.location, cause=cause, fix=fix)

    return refuse


implements(Method("resize"))(
    _refusal(
        "resize an array in place",
        "wengert follows the contents of an array, and not changes to the array object",
        "make a new array with np.resize, np.pad or reshape",
    )
)


@implements(Method("setflags"))
def _setflags(a: Any, write: Any = None) -> None:
    if (
        not isinstance(a, Array)
        or write is None
        or write
        or a.storage.region is not tracer().region
    ):
        raise Unsupported("only an array of this loop or branch can be made read-only")
    a.writeable = False


@implements(Method("to_device"))
def _to_device(a: Any, device: Any, /) -> Any:
    if device != "cpu":
        raise ValueError("unsupported device")
    return a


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
        a = a[where] if isinstance(where, tuple) else flattened(a)[where]
    a = as_array(a)
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return new_scalar(el.convert(reshape(a.atom, ()), _WIDEST[a.dtype.kind]), python=True)


@implements(Method("tolist"))
def tolist(a: Any) -> Any:
    return [tolist(as_array(row)) for row in a] if a.ndim else item(a)


@implements(Method("view"))
def _view(a: Any, dtype: Any = None, type: Any = np.ndarray) -> Any:
    if not isinstance(a, Array) or type is not np.ndarray:
        raise Unsupported("it makes a view of another class")
    if dtype is not None and dtype is not np.ndarray and a.dtype in tracer().swapped:
        raise Unsupported("it may have the other byte order")
    if dtype is None or dtype is np.ndarray or a.dtype == dtype:
        return a.viewed(a.view)
    dtype = np.dtype(dtype)
    if {a.dtype.str, dtype.str} not in _REAL_AND_COMPLEX:
        raise Unsupported("it reinterprets the bits of its argument")
    a = with_fixed_extents(a)
    a.view.layout().view(dtype)  # Raises unless the last axis is contiguous and divides.
    there, back = (_paired, _unpaired) if dtype.kind == "c" else (_unpaired, _paired)
    return a.derived(there, lambda _, new: back(new), lambda layout: layout.view(dtype))


def _paired(x: Atom) -> Atom:
    """Complex numbers from real and imaginary parts that alternate along the last axis."""
    half = static(x.shape[-1]) // 2
    return el.make_complex(*(slice_along(x, x.ndim - 1, k, half, 2) for k in (0, 1)))


def _unpaired(z: Atom) -> Atom:
    parts = (reshape(part(z), (*z.shape, 1)) for part in (el.real, el.imag))
    return reshape(Concatenate(z.ndim)(*parts), (*z.shape[:-1], 2 * static(z.shape[-1])))


@implements(Method("is_integer"))
def _is_integer(a: Scalar) -> Any:
    x = a.value
    return new_scalar(el.equal(x - el.floor(x), 0), python=True) if x.is_inexact else True


def _special_method(function: Any, reflected: bool, a: Any, *args: Any) -> Any:
    """`a.__add__(b)`, spelled out. Those of numbers may answer NotImplemented, so they are left."""
    if not isinstance(a, Array):
        raise Unsupported("it is a special method of a number")
    return call(function, (*args, a) if reflected else (a, *args), {})


for _name in "add sub mul truediv floordiv mod pow matmul".split():
    for _prefix in ("", "r", "i"):
        _function = getattr(operator, f"i{_name}" if _prefix == "i" else _name)
        RULES[Method(f"__{_prefix}{_name}__")] = partial(_special_method, _function, _prefix == "r")
for _name in "neg pos abs lt le gt ge getitem setitem".split():
    RULES[Method(f"__{_name}__")] = partial(_special_method, getattr(operator, _name), False)
