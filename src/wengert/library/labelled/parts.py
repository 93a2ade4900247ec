"""A Series and a DataFrame as their values and labels, and the ways to make them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wengert.library.operands import as_array, atom, fixed_extent, same_length
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete, new_array
from wengert.optional import imported


def pandas() -> Any:
    """None unless the user has imported it."""
    return imported("pandas")


def copies_on_write() -> bool:
    """Whether one pandas object is never changed through another."""
    return int(pandas().__version__.partition(".")[0]) >= 3


class Labels:
    """An index. A program holds for any labels until `real` is called, which guards them."""

    def __init__(self, find: Callable[[], Any], key: Hashable = None) -> None:
        self.real = find
        self.key = self if key is None else key  # Equal only if the labels are.

    def equals(self, other: "Labels") -> bool:
        return self.key == other.key or bool(self.real().equals(other.real()))

    def taken(self, picks: Any) -> "Labels":
        """By a slice, positions or a mask."""
        if isinstance(picks, slice):
            return Labels(
                lambda: self.real()[picks], (self.key, picks.start, picks.stop, picks.step)
            )
        picks = new_array(as_array(picks).atom)
        return Labels(lambda: self.real()[concrete(picks)], (self.key, picks.atom))


def known(index: Any) -> Labels:
    return Labels(lambda: index)


def no_name() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Series:
    values: Any
    index: Labels
    name: Callable[[], Any] = no_name  # Like the labels, it is guarded only if it is asked for.

    def like(self, values: Any) -> "Series":
        return replace(self, values=as_array(values))

    def rows(self, picks: Any, index: Labels | None = None) -> "Series":
        return Series(self.values[picks], index or self.index.taken(picks), self.name)

    @property
    def length(self) -> Any:
        return self.values.extents[0]


@dataclass(frozen=True, eq=False)
class Frame:
    cells: Sequence[Any]  # A vector for each column. Those from outside are fetched on demand.
    index: Labels
    columns: Any  # The real index.
    length: Any

    @property
    def values(self) -> Any:
        kinds = {x.dtype.kind for x in self.cells}
        if not kinds or ("b" in kinds and len(kinds) > 1):
            raise Unsupported("its values together are objects")
        return as_array(list(self.cells)).T

    def like(self, values: Any) -> "Frame":
        return frame_of(values, self.index, self.columns)

    def rows(self, picks: Any, index: Labels | None = None) -> "Frame":
        cells = [x[picks] for x in self.cells]
        return Frame(cells, index or self.index.taken(picks), self.columns, cells[0].extents[0])

    def column(self, position: int) -> Series:
        return Series(self.cells[position], self.index, lambda: self.columns[position])


Table = Series | Frame


def frame_of(matrix: Any, index: Labels, columns: Any) -> Frame:
    by_column = new_array(as_array(matrix).T.atom)
    return Frame(list(by_column), index, columns, by_column.extents[1])


def plain(x: Any) -> Any:
    """What `np.asarray` would see, in any tuples and lists."""
    if type(x) in (list, tuple):
        return type(x)(map(plain, x))
    return x.values if isinstance(x, Table) else x


def _labels(given: Any, length: Any) -> Labels:
    if isinstance(given, Labels):
        found = given
    elif given is None:
        return known(pandas().RangeIndex(fixed_extent(length)))
    else:
        found = known(pandas().Index(concrete(given)))
    if len(found.real()) != fixed_extent(length):
        raise ValueError("the labels have another length")
    return found


def _own_copy(data: Any, dtype: Any, ndim: int) -> Array:
    if isinstance(data, Array) and not copies_on_write():
        raise Unsupported("before pandas 3, it shares its memory with the array")
    if isinstance(data, list | tuple) and not all(_is_float(x) for x in data):
        raise Unsupported("pandas infers the dtype of a list in its own way")
    found = new_array(atom(data, dtype))
    if found.ndim != ndim:
        raise Unsupported("its data has another number of axes")
    return found


def _is_float(x: Any) -> bool:
    return not isinstance(x, list | tuple) and as_array(x).dtype == np.float64


def new_series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Series:
    if isinstance(data, dict) and index is None:
        data, index = list(data.values()), list(data)
    values, name = _own_copy(data, dtype, 1), concrete(name)
    return Series(values, _labels(index, len(values)), lambda: name)


def new_frame(data: Any, index: Any = None, columns: Any = None) -> Frame:
    if not isinstance(data, dict):
        values = _own_copy(data, None, 2)
        rows, names = map(_labels, (index, columns), values.shape)
        return frame_of(values, rows, names.real())
    if columns is not None:
        raise Unsupported("it picks columns from a dict")
    first = next(iter(data.values()))
    series = [x for x in data.values() if isinstance(x, Series)]
    length = series[0].length if series else len(as_array(first))
    rows = series[0].index if series and index is None else _labels(index, length)
    cells = [_as_column(x, rows, length) for x in data.values()]
    return Frame(cells, rows, pandas().Index(list(data)), length)


def _as_column(x: Any, index: Labels, length: Any) -> Any:
    if isinstance(x, Series):
        if not index.equals(x.index):
            raise Unsupported("the indexes differ")
        return x.values
    values = new_array(as_array(x).atom)
    if not values.ndim:
        return np.broadcast_to(values, (fixed_extent(length),))
    if values.ndim > 1 or not same_length(values.extents[0], length):
        raise ValueError("the column has another length")
    return values


def with_column(frame: Frame, label: Any, value: Any) -> Frame:
    columns, cells = frame.columns, list(frame.cells)
    if not isinstance(label, str) or not columns.is_unique or columns.nlevels > 1:
        raise Unsupported("only a column with a name of its own can be set")
    position = columns.get_loc(label) if label in columns else len(cells)
    cells[position : position + 1] = [_as_column(value, frame.index, frame.length)]
    if position == len(columns):
        columns = columns.insert(position, label)
    return replace(frame, cells=cells, columns=columns)
