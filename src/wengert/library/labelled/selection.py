"""`[]`, `loc` and `iloc`. What a label picks is found by giving it to a Series of positions."""

from dataclasses import replace
from typing import Any

import numpy as np

from wengert.library.labelled.parts import Frame, Labels, Series, Table, known, pandas
from wengert.library.operands import as_array, same_length
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Scalar, concrete


def _is_integer(key: Any) -> bool:
    if isinstance(key, Scalar):
        return key.dtype.kind in "iu"
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _mask(key: Any, table: Table) -> Any:
    """The key as a vector of booleans, or None if it is something else."""
    values = key.values if isinstance(key, Series) else key
    if not (isinstance(values, Array) and values.dtype.kind == "b" and values.ndim == 1):
        return None
    if isinstance(key, Series) and not key.index.equals(table.index):
        raise Unsupported("the mask has other labels")
    if not same_length(values.extents[0], table.length):
        raise IndexError("the mask has another length")
    return values


def _constant(key: Any) -> Any:
    if isinstance(key, Labels):
        return key.real()
    if isinstance(key, Frame | tuple) or callable(key):
        raise Unsupported("its key is a frame, a tuple or a function")
    return concrete(key.values if isinstance(key, Series) else key)


def _positions(index: Any, key: Any, how: str | None) -> tuple[Any, Any]:
    """What `[key]`, or else `loc` or `iloc`, picks; and its labels, unless it is one entry."""
    numbered = pandas().Series(np.arange(len(index)), index)
    try:
        found = (getattr(numbered, how) if how else numbered)[_constant(key)]
    except (pandas().errors.IndexingError, pandas().errors.InvalidIndexError) as error:
        raise Unsupported(str(error)) from None
    return (int(found), None) if np.ndim(found) == 0 else (found.to_numpy(), found.index)


def _rows(table: Table, key: Any, how: str | None) -> tuple[Any, Labels | None]:
    """The same, with as few guards on the labels as will do."""
    if isinstance(key, slice) and (how == "iloc" or key == slice(None)):
        return (picks := concrete(key)), table.index.taken(picks)
    if how == "iloc" and _is_integer(key):
        return key, None
    if how == "iloc" and isinstance(key, Array) and key.ndim == 1 and key.dtype.kind == "i":
        return key, table.index.taken(key)
    if how != "iloc" and (mask := _mask(key, table)) is not None:
        return mask, table.index.taken(mask)
    index = table.index.real()
    is_counted = isinstance(index, pandas().RangeIndex) and index.step == 1
    if is_counted and how != "iloc" and _is_integer(key):
        is_there = as_array((key >= index.start) & (key < index.stop))
        if not tracer().holds(is_there.atom, "a label is in the index"):
            raise KeyError(key)
        return key - index.start, None
    picks, labels = _positions(index, key, how)
    return picks, None if labels is None else known(labels)


def require_numeric_rows(frame: Frame) -> None:
    if len({x.dtype.kind == "b" for x in frame.cells}) != 1:
        raise Unsupported("a row of it holds objects")


def row(frame: Frame, position: Any) -> Series:
    require_numeric_rows(frame)
    values = as_array([x[position] for x in frame.cells])
    return Series(values, known(frame.columns), lambda: frame.index.real()[concrete(position)])


def _columns(frame: Frame, key: Any, how: str) -> Table:
    if frame.columns.nlevels > 1:
        raise Unsupported("its columns have several levels")
    picks, labels = _positions(frame.columns, key, how)
    if labels is None:
        return frame.column(picks)
    return replace(frame, cells=[frame.cells[k] for k in picks], columns=labels)


def locate(how: str | None, table: Table, key: Any) -> Any:
    if isinstance(table, Frame) and isinstance(key, tuple) and how:
        if how == "loc" and table.index.real().nlevels > 1:
            raise Unsupported("its index has several levels")
        key, across = key
        table = _columns(table, across, how)
    picks, labels = _rows(table, key, how)
    if labels is not None:
        return table.rows(picks, labels)
    return row(table, picks) if isinstance(table, Frame) else table.values[picks]


def get_item(table: Table, key: Any) -> Any:
    if isinstance(table, Series) or isinstance(key, slice) or _mask(key, table) is not None:
        return locate(None, table, key)
    if np.asarray(_constant(key)).dtype.kind == "b":
        raise Unsupported("its key is a list of booleans")
    return _columns(table, key, "loc")


def member(table: Table, name: str) -> Any:
    """A column, or an entry of a Series, as an attribute."""
    labels = table.columns if isinstance(table, Frame) else table.index.real()
    if name.startswith("_") or labels.inferred_type != "string" or name not in labels:
        raise AttributeError(name)
    return get_item(table, name)
