"""The methods and attributes of a Series and a DataFrame, and NumPy functions that call them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import as_atom
from wengert.library.labelled import arithmetic
from wengert.library.labelled.parts import (
    Frame,
    Series,
    Table,
    copies_on_write,
    frame_of,
    known,
    pandas,
    plain,
    with_column,
)
from wengert.library.operands import as_array, extent_value, fixed_extent, numeric
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete

_AXES = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}


def _reduce(
    function: Any, skipping: Any, x: Table, axis: Any = 0, *, skipna: Any = True, **options: Any
) -> Any:
    if options.keys() - ({"ddof"} if function in (np.std, np.var) else set()):
        raise Unsupported(f"it is given {', '.join(options)}")
    if axis is None and isinstance(x, Frame) and not copies_on_write():
        raise Unsupported("before pandas 3, axis=None has several meanings")
    needs_rows = function in (np.min, np.max, np.median)
    if needs_rows and not tracer().holds(as_atom(x.length) > 0, "a table has rows"):
        raise Unsupported("it is empty")
    axis = None if axis is None else _AXES[concrete(axis)]
    found = (skipping if skipna else function)(x.values, axis, **options)
    if isinstance(x, Series) or axis is None:
        return found
    return Series(found, x.index if axis else known(x.columns))


def _count(values: Any, axis: Any) -> Any:
    return np.sum(~np.isnan(values), axis)


def _truth(function: Any, x: Table, axis: Any = 0) -> Any:
    if x.values.dtype.kind != "b":
        raise Unsupported("it holds numbers")
    return _reduce(function, function, x, axis)


def _by_column(method: Callable[..., Any]) -> Callable[..., Table]:
    """A method from a function of one vector, since each column has a dtype of its own."""

    def apply(x: Table, *args: Any, **kwargs: Any) -> Table:
        if isinstance(x, Series):
            return x.like(method(x.values, *args, **kwargs))
        return replace(x, cells=[as_array(method(cell, *args, **kwargs)) for cell in x.cells])

    return apply


def _running(skipping: Any, values: Any) -> Any:
    found = skipping(values)
    return np.where(np.isnan(values), np.nan, found) if values.dtype.kind in "fc" else found


def _shift(values: Any, periods: Any = 1, *, fill_value: Any = None) -> Any:
    if not (periods := int(concrete(periods))):
        return values
    sources = np.arange(len(values)) - periods
    moved, is_missing = np.roll(values, periods), (sources < 0) | (sources >= len(values))
    if fill_value is None:
        return arithmetic.with_gaps(moved, is_missing)
    return _replaced(moved, is_missing, fill_value)


def _difference(values: Any, periods: Any = 1) -> Any:
    if values.dtype.kind != "f" and (values.dtype != np.int64 or not periods):
        raise Unsupported("pandas chooses the dtype in its own way")
    return values - _shift(values, periods)


def _replaced(values: Any, where: Any, other: Any) -> Any:
    if values.dtype != np.float64 or as_array(other).dtype.kind not in "fi":
        raise Unsupported("its dtype would depend on the values")
    return np.where(where, other, values)


def _filled(values: Any, value: Any) -> Any:
    if as_array(value).ndim:
        raise Unsupported("it is given several values")
    return _replaced(values, np.isnan(values), value) if values.dtype.kind in "fc" else values


def _where(keeps: bool, x: Table, cond: Any, other: Any = np.nan) -> Table:
    arithmetic.common_labels([x, cond, other])
    cond, other = as_array(plain(cond)), plain(other)
    if cond.dtype.kind != "b" or cond.ndim != x.values.ndim:
        raise Unsupported("its condition is not an array of booleans")
    return x.like(_replaced(_uniform(x), ~cond if keeps else cond, other))


def _uniform(x: Table) -> Any:
    if isinstance(x, Frame) and len({cell.dtype for cell in x.cells}) > 1:
        raise Unsupported("its columns have different dtypes")
    return x.values


def _clip(x: Table, lower: Any = None, upper: Any = None) -> Table:
    """A bound that is NaN is no bound, and two numbers in the wrong order change places."""
    arithmetic.common_labels([x, *(b for b in (lower, upper) if b is not None)])
    values, lower, upper = _uniform(x), plain(lower), plain(upper)
    if values.dtype != np.float64:
        raise Unsupported("its dtype would depend on the values")
    if lower is not None and upper is not None:
        is_in_order = as_array(~np.any(as_array(lower) > upper))
        if not tracer().holds(is_in_order.atom, "the bounds are in order"):
            raise Unsupported("its bounds are in the wrong order")
    for bound, limit in ((lower, np.maximum), (upper, np.minimum)):
        if bound is not None:
            values = np.where(np.isnan(as_array(bound)), values, limit(values, bound))
    return x.like(values)


def _dropna(x: Table) -> Table:
    is_missing = np.isnan(x.values)
    return x.rows(~(is_missing if isinstance(x, Series) else np.any(is_missing, 1)))


def _renumbered(x: Table, *, drop: Any = False) -> Table:
    if not drop:
        raise Unsupported("it makes a column of the index")
    return replace(x, index=known(pandas().RangeIndex(fixed_extent(x.length))))


def _transposed(x: Table) -> Table:
    return x if isinstance(x, Series) else frame_of(x.values.T, known(x.columns), x.index.real())


def _assign(x: Frame, **columns: Any) -> Frame:
    for label, value in columns.items():
        x = with_column(x, label, value)
    return x


def _shape(x: Table) -> tuple[Any, ...]:
    return (extent_value(x.length), *([len(x.cells)] if isinstance(x, Frame) else []))


def _of_series(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(x: Table, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(x, Series):
            raise Unsupported("it is not a Series")
        return method(x, *args, **kwargs)

    return checked


METHODS: dict[str, Callable[..., Any]] = {
    **arithmetic.METHODS,
    **{
        name: partial(_reduce, getattr(np, name), getattr(np, f"nan{name}"))
        for name in ("sum", "prod", "mean", "median", "min", "max")
    },
    "std": partial(_reduce, np.std, np.nanstd, ddof=1),
    "var": partial(_reduce, np.var, np.nanvar, ddof=1),
    "count": partial(_reduce, _count, _count),
    "any": partial(_truth, np.any),
    "all": partial(_truth, np.all),
    "cumsum": _by_column(partial(_running, np.nancumsum)),
    "cumprod": _by_column(partial(_running, np.nancumprod)),
    "shift": _by_column(_shift),
    "diff": _by_column(_difference),
    "fillna": _by_column(_filled),
    "astype": _by_column(lambda values, dtype: _as_floats(values, numeric(dtype))),
    **dict.fromkeys(("isna", "isnull"), _by_column(np.isnan)),
    **dict.fromkeys(("notna", "notnull"), _by_column(lambda values: ~np.isnan(values))),
    **dict.fromkeys(("tolist", "to_list"), _of_series(lambda x: x.values.tolist())),
    "where": partial(_where, True),
    "mask": partial(_where, False),
    "clip": _clip,
    "round": _by_column(lambda values, decimals=0: np.round(values, decimals)),
    "dropna": _dropna,
    "reset_index": _renumbered,
    "transpose": _transposed,
    "assign": _assign,
    "copy": lambda x: x,
    "head": lambda x, n=5: x.rows(slice(concrete(n))),
    "tail": lambda x, n=5: x.rows(slice(-concrete(n), None) if n else slice(0)),
    "rename": _of_series(lambda x, index: _renamed(x, index)),
}


def _as_floats(values: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iu" and values.dtype.kind in "fc":
        raise Unsupported("pandas refuses to make an integer of NaN")
    return values.astype(dtype)


def _renamed(x: Series, name: Any) -> Series:
    if not isinstance(name, str):
        raise Unsupported("it changes the labels")
    return replace(x, name=lambda: name)


ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "T": _transposed,
    "shape": _shape,
    "ndim": lambda x: len(_shape(x)),
    "size": lambda x: extent_value(x.length) * (len(x.cells) if isinstance(x, Frame) else 1),
    "dtype": _of_series(lambda x: x.values.dtype),
    "index": lambda x: x.index,
    "columns": lambda x: known(x.columns),
}


def _delegating(name: str, **defaults: Any) -> Callable[..., Any]:
    return lambda a, axis=None, **options: METHODS[name](a, axis, **(defaults | options))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name): _delegating(name)
        for name in ("sum", "prod", "mean", "min", "max", "any", "all")
    },
    np.amin: _delegating("min"),
    np.amax: _delegating("max"),
    np.std: _delegating("std", ddof=0),
    np.var: _delegating("var", ddof=0),
    np.cumsum: lambda a: METHODS["cumsum"](a),
    np.cumprod: lambda a: METHODS["cumprod"](a),
    np.clip: lambda a, a_min, a_max: _clip(a, a_min, a_max),
    np.round: METHODS["round"],
    np.shape: _shape,
    np.ndim: ATTRIBUTES["ndim"],
    np.size: ATTRIBUTES["size"],
    np.transpose: _transposed,
}
"""Those that leave the work to the method of their first argument."""

SEE_ARRAYS: set[Any] = {
    getattr(np, name)
    for name in """
        append array atleast_1d atleast_2d average bincount column_stack concatenate convolve
        corrcoef correlate cov diff digitize dot einsum empty_like full_like gradient hstack inner
        interp median nanmean nanstd nansum nanvar ones_like outer percentile polyfit polyval
        quantile ravel stack tensordot trapezoid unwrap vander vdot vstack where
        zeros_like""".split()
}
"""Those that begin by making arrays of their arguments, as all in these modules do."""
MODULES_THAT_SEE_ARRAYS = (
    "numpy.fft", "numpy.linalg", "scipy.fft", "scipy.integrate", "scipy.interpolate",
    "scipy.linalg", "scipy.special._logsumexp", "scipy.stats._distn", "scipy.stats._multivariate",
)  # fmt: skip
