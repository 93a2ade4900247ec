"""Sums, products, extrema and their cumulative forms, as functions and as ufunc methods."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import BOOL, INT, Atom, as_atom
from wengert.library import integers
from wengert.library.operands import (
    as_array,
    atom,
    axes_of,
    broadcast_to,
    deliver,
    dynamic_atom,
    fixed,
    inexact_dtype,
    numeric,
)
from wengert.library.registry import RULES, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.ufuncs import FORMULAS
from wengert.library.values import Method, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.reductions import (
    ArgExtremum,
    CumulativeProduct,
    CumulativeSum,
    Extremum,
    Product,
)
from wengert.primitives.structure import Sum, broadcast, full, kept_axes, reshape, transpose

Axes = tuple[int, ...]
_ABSENT = np._NoValue  # type: ignore[attr-defined]


def _merged(x: Atom, axes: Axes) -> Atom:
    """`x` with `axes` joined into one, the last."""
    kept = kept_axes(x, axes)
    x = transpose(fixed(x), (*kept, *axes))
    return reshape(x, (*x.shape[: len(kept)], math.prod(x.shape[len(kept) :])))  # type: ignore[arg-type]


def _product(x: Atom, axes: Axes) -> Atom:
    x = _merged(x, axes)
    return Product(x.ndim - 1)(x) if x.shape[-1] else full(x.shape[:-1], 1, x.dtype)


def _require_entries(x: Atom, axes: Axes) -> None:
    for n in (x.shape[axis] for axis in axes):
        if integers.bounds(n)[0] < 1 and not tracer().holds(
            as_atom(n) > 0, "an array is not empty"
        ):
            raise ValueError("zero-size array to a reduction which has no identity")


def _extremum(largest: bool, x: Atom, axes: Axes) -> Atom:
    if x.is_complex:
        raise Unsupported("complex numbers have no order to differentiate by")
    _require_entries(x, axes)
    return Extremum(axes, largest)(x)


def _log_sum_exp(x: Atom, axes: Axes) -> Atom:
    if any(x.shape[axis] == 0 for axis in axes):
        return full(Sum(axes).result_type(x).shape, -np.inf, x.dtype)
    peak = el.stop_gradient(_extremum(True, x, axes))
    usable = el.isfinite(peak)
    shift = broadcast(el.select(usable, peak, 0), x.shape, kept_axes(x, axes))
    return el.select(usable, tr.log(Sum(axes)(tr.exp(x - shift))) + peak, peak)


_REDUCTIONS: dict[np.ufunc, Callable[[Atom, Axes], Atom]] = {
    np.add: lambda x, axes: Sum(axes)(x),
    np.multiply: _product,
    np.maximum: partial(_extremum, True),
    np.minimum: partial(_extremum, False),
    np.logical_or: lambda x, axes: Extremum(axes, True)(x),
    np.logical_and: lambda x, axes: Extremum(axes, False)(x),
    np.logaddexp: _log_sum_exp,
    np.hypot: lambda x, axes: tr.length(Sum(axes)(x * x)),
}


def _accumulator(ufunc: np.ufunc, operand: np.dtype[Any], dtype: Any, out: Any) -> np.dtype[Any]:
    if dtype is not None:
        return numeric(dtype)
    given = None if out is None else out.dtype
    return ufunc.resolve_dtypes((given, operand, None), casting="unsafe", reduction=True)[0]


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _ABSENT,
    where: Any = True,
) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    x = dynamic_atom(array)
    is_logical = ufunc in (np.logical_and, np.logical_or)
    x = el.convert(x, BOOL if is_logical else _accumulator(ufunc, x.dtype, dtype, out))
    axes = () if not x.ndim and axis in (0, -1) else axes_of(axis, x.ndim)
    start = None if initial is _ABSENT or initial is None else dynamic_atom(initial, x.dtype)
    if where is not True and where is not _ABSENT:
        if ufunc.identity is None and start is None:
            raise ValueError("a reduction with `where` needs `initial`")
        neutral = dynamic_atom(ufunc.identity, x.dtype) if ufunc.identity is not None else start
        assert neutral is not None
        mask = broadcast_to(dynamic_atom(where, BOOL), x.shape)
        x = el.select(mask, x, broadcast(el.stop_gradient(neutral), x.shape))
    if ufunc not in _REDUCTIONS:
        y = _in_sequence(ufunc, x, axes, start)
    elif start is not None and any(x.shape[k] == 0 for k in axes):
        y = broadcast(start, Sum(axes).result_type(x).shape)
    else:
        y = _REDUCTIONS[ufunc](x, axes)
        if start is not None:
            y = FORMULAS[ufunc](y, broadcast(start, y.shape))  # type: ignore[assignment]
    if keepdims and keepdims is not _ABSENT:
        y = reshape(y, [1 if k in axes else n for k, n in enumerate(x.shape)])
    return deliver(result(y), out)


def _in_sequence(ufunc: np.ufunc, x: Atom, axes: Axes, start: Atom | None) -> Atom:
    if ufunc not in FORMULAS or (len(axes) > 1 and ufunc not in (np.fmax, np.fmin)):
        raise Unsupported(f"{ufunc.__name__}.reduce is not supported along these axes")
    terms = list(np.moveaxis(as_array(result(_merged(x, axes))), -1, 0))
    total = terms.pop(0) if start is None else new_scalar(start)
    for term in terms:
        total = ufunc(total, term)
    return atom(total)


def _register(function: Any, method: str, rule: Callable[..., Any]) -> None:
    RULES[function] = RULES[Method(method)] = rule


def _with_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    return reduce(ufunc, a, axis, *args, **kwargs)


def _without_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    return reduce(ufunc, a, axis, None, *args, **kwargs)


_register(np.sum, "sum", partial(_with_dtype, np.add))
_register(np.prod, "prod", partial(_with_dtype, np.multiply))
_register(np.max, "max", partial(_without_dtype, np.maximum))
_register(np.min, "min", partial(_without_dtype, np.minimum))
_register(np.any, "any", partial(_without_dtype, np.logical_or))
_register(np.all, "all", partial(_without_dtype, np.logical_and))
RULES[np.amax], RULES[np.amin] = RULES[np.max], RULES[np.min]


@implements(np.mean, Method("mean"))
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    x = dynamic_atom(a)
    dtype = inexact_dtype(x.dtype) if dtype is None else dtype
    total = dynamic_atom(reduce(np.add, result(x), axis, dtype, None, keepdims, where=where))
    if where is True or where is _ABSENT:
        count = math.prod((as_atom(x.shape[k]) for k in axes_of(axis, x.ndim)), start=as_atom(1))
    else:
        mask = result(broadcast_to(dynamic_atom(where, BOOL), x.shape))
        count = dynamic_atom(reduce(np.add, mask, axis, INT, None, keepdims))
    total = el.convert(total, inexact_dtype(total.dtype))
    quotient = total / broadcast_to(el.convert(count, total.dtype), total.shape)
    return deliver(result(el.convert(quotient, dtype)), out)


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    x = dynamic_atom(array)
    x = el.convert(x, _accumulator(ufunc, x.dtype, dtype, out))
    axis = normalize_axis_index(axis, x.ndim)
    if ufunc is np.add and x.dtype != BOOL:
        return deliver(result(CumulativeSum(axis)(x)), out)
    if ufunc is np.multiply:
        return deliver(result(CumulativeProduct(axis)(fixed(x))), out)
    running = np.moveaxis(result(x), axis, 0)
    for k in range(1, len(running)):
        running[k] = ufunc(running[k - 1], running[k])
    return deliver(np.moveaxis(running, 0, axis), out)


def _cumulative(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    a = as_array(a)
    return accumulate(
        ufunc, a.reshape(-1) if axis is None or not a.ndim else a, axis or 0, dtype, out
    )


_register(np.cumsum, "cumsum", partial(_cumulative, np.add))
_register(np.cumprod, "cumprod", partial(_cumulative, np.multiply))


def _arg_extremum(
    largest: bool, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    a = as_array(a)
    x = (a.reshape(-1) if axis is None else a).atom
    along = normalize_axis_index(axis or 0, x.ndim)
    _require_entries(x, (along,))
    y = ArgExtremum(along, largest)(x)
    if keepdims and keepdims is not _ABSENT:
        y = reshape(y, [1 if axis is None or k == along else n for k, n in enumerate(a.extents)])
    return deliver(result(y), out)


_register(np.argmax, "argmax", partial(_arg_extremum, True))
_register(np.argmin, "argmin", partial(_arg_extremum, False))
