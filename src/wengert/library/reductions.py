"""Sums, products, extrema and their cumulative forms, as functions and as ufunc methods."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import BOOL, INT, Atom, Const, as_atom, as_extent
from wengert.library import integers
from wengert.library.folds import fold, scan, step_of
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
from wengert.library.ufuncs import FORMULAS, mask_of
from wengert.library.values import Array, Method, new_array, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import Concatenate, read_row, slice_along
from wengert.primitives.reductions import (
    ArgExtremum,
    CumulativeProduct,
    CumulativeSum,
    Extremum,
    Product,
)
from wengert.primitives.structure import (
    Sum,
    broadcast,
    full,
    kept_axes,
    move_axis,
    reshape,
    transpose,
)

Axes = tuple[int, ...]
ABSENT = vars(np)["_NoValue"]  # What NumPy's own functions pass on for an omitted argument.


def merged(x: Atom, axes: Axes) -> Atom:
    """`x` with `axes` joined into one, the last."""
    kept = kept_axes(x, axes)
    x = transpose(x, (*kept, *axes))
    length = math.prod(map(as_atom, x.shape[len(kept) :]), start=as_atom(1))
    return reshape(x, (*x.shape[: len(kept)], as_extent(length)))


def _product(x: Atom, axes: Axes) -> Atom:
    x = merged(fixed(x), axes)
    return Product(x.ndim - 1)(x) if x.shape[-1] else full(x.shape[:-1], 1, x.dtype)


def _is_empty(x: Atom, axes: Axes) -> bool:
    """Whether an axis has no entries. A run-time extent is assumed to have some, with a check."""
    return not all(
        integers.bounds(n)[0] > 0 or tracer().holds(as_atom(n) > 0, "an array is not empty")
        for n in (x.shape[axis] for axis in axes)
    )


def _require_entries(x: Atom, axes: Axes) -> None:
    if _is_empty(x, axes):
        raise ValueError("zero-size array to a reduction which has no identity")


def _extremum(largest: bool, x: Atom, axes: Axes) -> Atom:
    _require_entries(x, axes)
    extremum = Extremum(axes, largest)
    if not x.is_complex:
        return extremum(x)
    # By the real part, and then by the imaginary one. A number with a NaN in either part wins.
    kept, worst = kept_axes(x, axes), -np.inf if largest else np.inf
    competes = el.isnan(x) | ~broadcast(Extremum(axes, True)(el.isnan(x)), x.shape, kept)
    real = extremum(el.select(competes, el.real(x), worst))
    leads = el.equal(el.real(x), broadcast(real, x.shape, kept)) | el.isnan(el.real(x))
    return el.make_complex(real, extremum(el.select(competes & leads, el.imag(x), worst)))


def _extremum_of_numbers(largest: bool, x: Atom, axes: Axes) -> Atom:
    if not x.is_inexact:
        return _extremum(largest, x, axes)
    missing = el.isnan(x)
    best = _extremum(largest, el.select(missing, -np.inf if largest else np.inf, x), axes)
    return el.select(Extremum(axes, False)(missing), np.nan, best)


def _log_sum_exp(x: Atom, axes: Axes) -> Atom:
    if _is_empty(x, axes):
        return full(Sum(axes).result_type(x).shape, -np.inf, x.dtype)
    peak = el.stop_gradient(_extremum(True, x, axes))
    shifted = x - broadcast(el.select(el.isinf(peak), 0, peak), x.shape, kept_axes(x, axes))
    # The sum less 1, with the largest terms kept apart so that they do not swamp the rest.
    on_top = el.convert(el.equal(shifted, 0), x.dtype)
    excess = Sum(axes)(tr.exp(shifted) - on_top) + (Sum(axes)(on_top) - 1)
    return tr.log1p(el.select(el.equal(peak, -np.inf), 0, excess)) + peak


def _hypot(x: Atom, axes: Axes) -> Atom:
    if _is_empty(x, axes):
        return Sum(axes)(x)
    peak = el.stop_gradient(_extremum(True, el.absolute(x), axes))
    unit = el.select(el.isfinite(peak) & (peak > 0), peak, 1)  # So that no square overflows.
    scaled = x / broadcast(unit, x.shape, kept_axes(x, axes))
    is_infinite = Extremum(axes, True)(el.isinf(x))
    return el.select(is_infinite, np.inf, unit * tr.length(Sum(axes)(scaled * scaled)))


_REDUCTIONS: dict[np.ufunc, Callable[[Atom, Axes], Atom]] = {
    np.add: lambda x, axes: Sum(axes)(x),
    np.multiply: _product,
    np.maximum: partial(_extremum, True),
    np.minimum: partial(_extremum, False),
    np.logical_or: lambda x, axes: Extremum(axes, True)(x),
    np.logical_and: lambda x, axes: Extremum(axes, False)(x),
    np.logaddexp: _log_sum_exp,
    np.fmax: partial(_extremum_of_numbers, True),
    np.fmin: partial(_extremum_of_numbers, False),
    np.hypot: _hypot,
}


def accumulator(ufunc: np.ufunc, operand: np.dtype[Any], dtype: Any, out: Any) -> np.dtype[Any]:
    if dtype is not None:
        return numeric(dtype)
    given = None if out is None else out.dtype
    return ufunc.resolve_dtypes((given, operand, None), casting="unsafe", reduction=True)[0]


def _neutral(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Atom:
    """An entry that leaves a reduction as it is."""
    if ufunc.identity is not None:
        return Const(np.asarray(ufunc.identity).astype(dtype))
    if ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin) or dtype.kind not in "iuf":
        raise Unsupported(f"{ufunc.__name__}.reduce does not take `where`")
    is_largest = ufunc in (np.maximum, np.fmax)
    if dtype.kind != "f":
        return Const(np.iinfo(dtype).min if is_largest else np.iinfo(dtype).max, dtype)
    if ufunc in (np.fmax, np.fmin):
        return Const(np.nan, dtype)
    return Const(-np.inf if is_largest else np.inf, dtype)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    x = dynamic_atom(array)
    is_logical = ufunc in (np.logical_and, np.logical_or)
    x = el.convert(x, BOOL if is_logical else accumulator(ufunc, x.dtype, dtype, out))
    axes = () if not x.ndim and axis in (0, -1) else axes_of(axis, x.ndim)
    start = None if initial is ABSENT or initial is None else dynamic_atom(initial, x.dtype)
    if where is not True and where is not ABSENT:
        if ufunc.identity is None and start is None:
            raise ValueError("a reduction with `where` needs `initial`")
        mask = broadcast_to(mask_of(where), x.shape)
        x = el.select(mask, x, broadcast(_neutral(ufunc, x.dtype), x.shape))
    if initial is None:
        _require_entries(x, axes)
    if ufunc not in _REDUCTIONS:
        y = _in_sequence(ufunc, x, axes, start)
    elif start is not None and ufunc.identity is None and _is_empty(x, axes):
        y = broadcast(start, Sum(axes).result_type(x).shape)
    else:
        y = _REDUCTIONS[ufunc](x, axes)
        if start is not None:
            y = FORMULAS[ufunc](y, broadcast(start, y.shape))  # type: ignore[assignment]
    if keepdims and keepdims is not ABSENT:
        y = reshape(y, [1 if k in axes else n for k, n in enumerate(x.shape)])
    return deliver(result(y), out)


def _in_sequence(ufunc: np.ufunc, x: Atom, axes: Axes, start: Atom | None) -> Atom:
    if len(axes) > 1 and ufunc.identity is None:
        raise ValueError("a reduction that cannot be reordered takes at most one axis")
    step = step_of(ufunc, x.dtype, x.dtype)
    rows = merged(x, axes)
    rows = move_axis(rows, rows.ndim - 1, 0)
    if start is None and ufunc.identity is not None:
        start = _neutral(ufunc, x.dtype)
    if start is not None:
        return fold(step, broadcast(start, rows.shape[1:]), rows)
    _require_entries(rows, (0,))
    rest = slice_along(rows, 0, 1, integers.trip_count(1, rows.shape[0], 1))
    return fold(step, read_row(rows, as_atom(0)), rest)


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
    a = as_array(a)
    dtype = inexact_dtype(a.dtype) if dtype is None else numeric(dtype)
    wide = np.float32 if dtype == np.float16 else dtype
    total = reduce(np.add, a, axis, wide, None, keepdims, where=where)
    quotient = per(total, count_of(a, axis, keepdims, where))
    return deliver(result(dynamic_atom(quotient, dtype)), out)


def count_of(a: Array, axis: Any, keepdims: Any = False, where: Any = True) -> Any:
    """How many entries go into each result of a reduction."""
    if where is True or where is ABSENT:
        lengths = (as_atom(a.extents[k]) for k in axes_of(axis, a.ndim))
        return new_scalar(math.prod(lengths, start=as_atom(1)), python=True)
    mask = new_array(broadcast_to(mask_of(where), a.extents))
    return reduce(np.add, mask, axis, INT, None, keepdims)


def per(total: Any, count: Any) -> Any:
    """`total / count`, in the precision of `total`."""
    x = dynamic_atom(total)
    x = el.convert(x, inexact_dtype(x.dtype))
    return result(x / broadcast_to(dynamic_atom(count, x.dtype), x.shape))


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    x = dynamic_atom(array)
    x = el.convert(x, accumulator(ufunc, x.dtype, dtype, out))
    axis = normalize_axis_index(axis, x.ndim)
    if ufunc is np.add and x.dtype != BOOL:
        return deliver(result(CumulativeSum(axis)(x)), out)
    if ufunc is np.multiply:
        return deliver(result(CumulativeProduct(axis)(fixed(x))), out)
    running = scan(step_of(ufunc, x.dtype, x.dtype), move_axis(x, axis, 0))
    return deliver(result(move_axis(running, 0, axis)), out)


def _cumulative(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    a = as_array(a)
    return accumulate(
        ufunc, a.reshape(-1) if axis is None or not a.ndim else a, axis or 0, dtype, out
    )


_register(np.cumsum, "cumsum", partial(_cumulative, np.add))
_register(np.cumprod, "cumprod", partial(_cumulative, np.multiply))


def _running(
    ufunc: np.ufunc,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: Any = False,
) -> Any:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("an array with several axes needs `axis`")
    if not include_initial:
        return _cumulative(ufunc, x, axis, dtype, out)
    y = atom(_cumulative(ufunc, x, axis, dtype))
    axis = normalize_axis_index(axis or 0, y.ndim)
    first = full((*y.shape[:axis], 1, *y.shape[axis + 1 :]), ufunc.identity, y.dtype)
    return deliver(result(Concatenate(axis)(first, y)), out)


RULES[np.cumulative_sum] = partial(_running, np.add)
RULES[np.cumulative_prod] = partial(_running, np.multiply)


def _arg_extremum(
    largest: bool, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    a = as_array(a)
    x = (a.reshape(-1) if axis is None else a).atom
    along = normalize_axis_index(axis or 0, x.ndim)
    _require_entries(x, (along,))
    y = ArgExtremum(along, largest)(x)
    if keepdims and keepdims is not ABSENT:
        y = reshape(y, [1 if axis is None or k == along else n for k, n in enumerate(a.extents)])
    return deliver(result(y), out)


_register(np.argmax, "argmax", partial(_arg_extremum, True))
_register(np.argmin, "argmin", partial(_arg_extremum, False))
