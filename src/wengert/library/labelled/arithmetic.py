"""Operators, ufuncs and products, which pair entries by their labels."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wengert.library.arithmetic import UFUNCS
from wengert.library.labelled.parts import Frame, Series, Table, frame_of, known, pandas, plain
from wengert.library.operands import as_array, common_shape, dynamic_atom, same_length
from wengert.library.registry import call
from wengert.library.tracer import Unsupported
from wengert.library.values import new_scalar

_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide, np.power, np.remainder)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_WIDEST = {"f": np.float64, "i": np.int64}


def elementwise(ufunc: Any, *operands: Any) -> Table:
    if ufunc is np.matmul:
        return matmul(*operands)  # type: ignore[no-any-return]
    if ufunc.nout != 1 or ufunc.signature or len(operands) != ufunc.nin:
        raise Unsupported("it is not a simple ufunc")
    is_operator = ufunc in (*_ARITHMETIC, *_COMPARISONS)
    if ufunc in _ARITHMETIC and all(isinstance(x, Series) for x in operands):
        operands = _aligned(*operands)
    model = common_labels(operands, is_operator)
    values = [_weak(x) if is_operator else x for x in plain(operands)]
    kinds: set[str] = {as_array(x).dtype.kind for x in values}
    if _is_its_own(ufunc, kinds):
        raise Unsupported(f"pandas has its own {ufunc.__name__} for these dtypes")
    if isinstance(model, Frame):
        _require_one_dtype(ufunc, operands)
    return model.like(call(ufunc, values, {}))


def _is_its_own(ufunc: Any, kinds: set[str]) -> bool:
    """pandas divides integers by zero to floats, and computes with booleans in its own way."""
    if ufunc in _LOGICAL:
        return kinds != {"b"}
    if ufunc is np.remainder:
        return "f" not in kinds
    return ufunc is np.floor_divide or (kinds == {"b"} and ufunc in (np.divide, np.power))


def _require_one_dtype(ufunc: Any, operands: Any) -> None:
    """pandas works column by column, so all of them must come to the same dtype."""
    choices = [
        {cell.dtype for cell in x.cells} if isinstance(x, Frame) else {as_array(plain(x)).dtype}
        for x in operands
    ]
    if any(len(dtypes) > 1 for dtypes in choices):
        are_wide = set().union(*choices) <= {np.dtype(np.int64), np.dtype(np.float64)}
        if not (are_wide and (ufunc is np.divide or {np.dtype(np.float64)} in choices)):
            raise Unsupported("its columns have different dtypes")


def _weak(x: Any) -> Any:
    """To pandas' operators, a NumPy scalar is a Python number."""
    found = as_array(x)
    if found.ndim or found.dtype.kind not in _WIDEST:
        return x
    return new_scalar(dynamic_atom(found, _WIDEST[found.dtype.kind]), python=True)


def common_labels(operands: Any, spreads: bool = False) -> Table:
    """The operand whose labels all have. With `spreads`, a Series may stand for each row."""
    tables = [x for x in operands if isinstance(x, Table)]
    model = next((x for x in tables if isinstance(x, Frame)), tables[0])
    for x in tables:
        if isinstance(model, Series) or isinstance(x, Frame):
            agrees = x.index.equals(model.index)
            agrees &= isinstance(x, Series) or x.columns.equals(model.columns)  # type: ignore[union-attr]
        else:
            agrees = spreads and model.columns.equals(x.index.real())
        if not agrees:
            raise Unsupported("the labels of its operands differ")
    shape = (model.length, len(model.cells)) if isinstance(model, Frame) else (model.length,)
    for x in operands:
        extents = () if isinstance(x, Table) else as_array(x).extents
        if extents and not (_fits(extents, shape) and (spreads or len(extents) == len(shape))):
            raise Unsupported("pandas does not broadcast these shapes")
    if isinstance(model, Frame) or len(tables) == 1:
        return model

    def name() -> Any:
        first, *others = (x.name() for x in tables if isinstance(x, Series))
        return first if all(other == first for other in others) else None

    return replace(model, name=name)


def _fits(extents: Any, shape: Any) -> bool:
    if len(extents) == len(shape) == 2:
        return extents != (1, 1) and bool(common_shape([shape, extents]) == shape)
    return len(extents) == 1 and same_length(extents[0], shape[-1])


def _aligned(a: Series, b: Series) -> tuple[Series, Series]:
    """On the union of their labels, with NaN for those that one of them lacks."""
    if a.index.equals(b.index):
        return a, b
    numbered = [pandas().Series(np.arange(len(x.values)), x.index.real()) for x in (a, b)]
    left, right = numbered[0].align(numbered[1])
    index = known(left.index)
    return _spread(a, left.to_numpy(), index), _spread(b, right.to_numpy(), index)


def _spread(x: Series, positions: Any, index: Any) -> Series:
    is_missing = np.isnan(positions)
    found = x.rows(np.where(is_missing, 0, positions).astype(np.intp), index)
    return found.like(with_gaps(found.values, is_missing)) if is_missing.any() else found


def with_gaps(values: Any, is_missing: Any) -> Any:
    if values.dtype.kind == "b":
        raise Unsupported("booleans with gaps are objects")
    return np.where(is_missing, np.nan, values)


def matmul(a: Any, b: Any) -> Any:
    left, right = as_array(plain(a)), as_array(plain(b))
    if not {left.ndim, right.ndim} <= {1, 2}:
        raise Unsupported("pandas multiplies vectors and matrices only")
    if isinstance(a, Table) and isinstance(b, Table):
        inner = known(a.columns) if isinstance(a, Frame) else a.index
        if not inner.equals(b.index):
            right = right[_reordering(inner.real(), b.index.real())]
    found = left @ right
    if not (isinstance(a, Frame) or isinstance(b, Frame)):
        return found
    if found.ndim == 1:
        return Series(found, a.index if isinstance(a, Frame) else known(b.columns))
    numbers = pandas().RangeIndex
    rows = a.index if isinstance(a, Frame) else known(numbers(len(left)))
    return frame_of(found, rows, b.columns if isinstance(b, Frame) else numbers(right.shape[1]))


def _reordering(wanted: Any, present: Any) -> Any:
    if not (wanted.is_unique and present.is_unique and len(wanted) == len(present)):
        raise Unsupported("the labels of its operands differ")
    positions = present.get_indexer(wanted)
    if (positions < 0).any():
        raise ValueError("matrices are not aligned")
    return positions


def _by_name(ufunc: Any, is_reflected: bool, x: Table, other: Any, axis: Any = None) -> Any:
    if isinstance(x, Frame) and axis in (0, "index"):
        if isinstance(other, Series) and not x.index.equals(other.index):
            raise Unsupported("the labels of its operands differ")
        other = plain(other)[:, None] if as_array(plain(other)).ndim == 1 else other
    elif axis not in ((None, 1, "columns") if isinstance(x, Frame) else (None, 0, "index")):
        raise ValueError("no such axis")
    return elementwise(ufunc, other, x) if is_reflected else elementwise(ufunc, x, other)


OPERATORS: dict[Any, Callable[..., Any]] = {
    function: partial(elementwise, ufunc) for function, ufunc in UFUNCS.items()
}
METHODS: dict[str, Callable[..., Any]] = {"abs": OPERATORS[abs], "dot": matmul}
for _name in ("add", "sub", "mul", "truediv", "pow", "mod"):
    for _prefix in ("", "r"):
        _ufunc = UFUNCS[getattr(operator, _name)]
        METHODS[_prefix + _name] = partial(_by_name, _ufunc, bool(_prefix))
METHODS |= {"subtract": METHODS["sub"], "multiply": METHODS["mul"], "rdiv": METHODS["rtruediv"]}
METHODS |= dict.fromkeys(("div", "divide"), METHODS["truediv"])
