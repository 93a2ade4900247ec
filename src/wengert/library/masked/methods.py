"""The attributes and methods of a masked array."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.library.masked.arithmetic import masked_ufunc
from wengert.library.masked.parts import Parts, filled, finished, own_fill, parts_of
from wengert.library.operands import as_array
from wengert.library.tracer import Unsupported


def _no_output(out: Any) -> None:
    if out is not None:
        raise Unsupported("it is given an output")


def count(a: Parts, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sum(~a.mask, axis, keepdims=keepdims)


def _total(
    function: Any,
    neutral: int,
    a: Parts,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
) -> Any:
    _no_output(out)
    found = function(filled(a, neutral), axis, dtype, keepdims=keepdims)
    return finished(found, np.all(a.mask, axis, keepdims=keepdims))


total = partial(_total, np.sum, 0)


def mean(
    a: Parts, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    if dtype is None and a.data.dtype.kind in "biu":
        dtype = np.float64
    found = total(a, axis, dtype, out, keepdims)
    return _divided(found, count(a, axis, keepdims))


def _divided(x: Any, n: Any) -> Any:
    if x is np.ma.masked:
        return x
    return masked_ufunc(np.divide, x, n) if isinstance(x, Parts) else x / n


def var(
    a: Parts,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    _no_output(out)
    if not a.data.ndim:
        raise Unsupported("it has no axes")
    deviations = masked_ufunc(np.subtract, a, mean(a, axis, dtype, keepdims=True))
    x = deviations.data
    squares = Parts(np.real(x * np.conjugate(x)), deviations.mask)
    found, n = total(squares, axis, keepdims=keepdims), count(a, axis, keepdims) - ddof
    if found is np.ma.masked:
        return found
    found = masked_ufunc(np.divide, found, n)
    return (
        Parts(found.data, as_array(n <= 0) | (n + ddof == 0), a.fill)
        if isinstance(found, Parts)
        else found
    )


def std(a: Parts, *args: Any, **kwargs: Any) -> Any:
    found = var(a, *args, **kwargs)
    return found if found is np.ma.masked else masked_ufunc(np.sqrt, found)


def _extreme(
    function: Any,
    a: Parts,
    axis: Any = None,
    out: Any = None,
    fill_value: Any = None,
    keepdims: Any = False,
) -> Any:
    _no_output(out)
    if fill_value is None:
        losing = np.ma.maximum_fill_value if function is np.max else np.ma.minimum_fill_value
        fill_value = losing(a.data.dtype)
    found = as_array(function(filled(a, fill_value), axis, keepdims=keepdims))
    mask = np.all(a.mask, axis, keepdims=keepdims)
    return finished(filled(Parts(found, mask)), mask)


def cumsum(a: Parts, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    _no_output(out)
    found = np.cumsum(filled(a, 0), axis, dtype)
    return finished(found, a.mask.reshape(found.shape))


def dot(a: Any, b: Any, strict: Any = False, out: Any = None) -> Any:
    """Masked entries count as zeros."""
    _no_output(out)
    if strict:
        raise Unsupported("it is strict")
    a, b = parts_of(a), parts_of(b)
    found = as_array(np.dot(filled(a, 0), filled(b, 0)))
    return Parts(found, as_array(np.dot(1 * ~a.mask, 1 * ~b.mask) == 0))


def _astype(a: Parts, dtype: Any) -> Parts:
    return Parts(a.data.astype(dtype), a.mask.copy(), a.fill)


def _on_both(name: str, a: Parts, *args: Any, **kwargs: Any) -> Parts:
    if any(isinstance(x, str) and x.upper() in "AK" for x in (*args, *kwargs.values())):
        raise Unsupported("its order depends on the layout")
    return a.mapped(operator.methodcaller(name, *args, **kwargs))


OF_THE_DATA = ("dtype", "ndim", "shape", "size")
VIEWS = ("ravel", "reshape", "squeeze", "swapaxes", "transpose")
METHODS: dict[str, Callable[..., Any]] = {
    "anom": lambda a: masked_ufunc(np.subtract, a, mean(a)),
    "astype": _astype,
    "compressed": lambda a: a.data.ravel()[~a.mask.ravel()],
    "count": count,
    "cumsum": cumsum,
    "dot": lambda a, b: dot(a, b),
    "filled": filled,
    "max": partial(_extreme, np.max),
    "mean": mean,
    "min": partial(_extreme, np.min),
    "prod": partial(_total, np.prod, 1),
    "std": std,
    "sum": total,
    "var": var,
    **{name: partial(_on_both, name) for name in ("copy", "flatten", "repeat", *VIEWS)},
}
ATTRIBUTES: dict[str, Callable[[Parts], Any]] = {
    "T": lambda a: a.mapped(np.transpose),
    "fill_value": own_fill,
    "imag": lambda a: Parts(a.data.imag, a.mask.copy()),
    "real": lambda a: Parts(a.data.real, a.mask.copy()),
    **dict.fromkeys(("data", "_data"), lambda a: a.data),
    **dict.fromkeys(("mask", "_mask"), lambda a: a.mask),
    **{name: operator.attrgetter(f"data.{name}") for name in OF_THE_DATA},
}
