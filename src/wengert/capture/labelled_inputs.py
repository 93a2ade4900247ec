"""How the values and labels of a real Series or DataFrame get into a program.

They are read *early*, by the guards, so that the program needs no Python. What the function itself
may change, or has had pandas make, is read *late*: by an opaque call, at its place in the program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wengert.capture import kinds, opaque
from wengert.capture.guards import Source
from wengert.library.labelled.parts import Frame, Labels, Series, Table, known
from wengert.library.registry import call
from wengert.library.tracer import Unsupported

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MOST_FETCHED_SINGLY = 32


def _holds_numbers(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"


def _refusal(dtype: Any) -> Unsupported:
    return Unsupported(f"it holds {dtype}, and needs .to_numpy(float) or .astype(float) first")


def stay_as_they_are(ev: Evaluator) -> bool:
    """Whether the function changes no real table. If it tries to, the capture begins again."""
    return not (ev.hints.changes_tables or ev.hints.escapes)


def marked(ev: Evaluator, label: str) -> str:
    """An earlier capture left fewer calls to pandas: its outcomes must not pass for these."""
    if stay_as_they_are(ev):
        return label
    return f"{label} {'in' if ev.hints.changes_tables else 'by'} pandas"


def query(ev: Evaluator, function: Any, *args: Any) -> Any:
    label = marked(ev, f"pandas.{kinds.type_of(args[0]).__name__}")
    return opaque.emit_call(ev, function, args, {}, opaque.Nature.QUERY, label)


@dataclass(frozen=True, eq=False)
class Passenger:
    """A column of text, dates or the like. It stays in its real frame until pandas needs it."""

    frame: Any
    position: int
    rows: Any  # The positions that have been picked.
    holds: Any

    @property
    def extents(self) -> Any:
        return self.rows.extents

    @property
    def dtype(self) -> NoReturn:
        raise _refusal(self.holds)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise _refusal(self.holds)

    def __getitem__(self, picks: Any) -> Passenger:
        if not (rows := self.rows[picks]).ndim:
            raise _refusal(self.holds)
        return replace(self, rows=rows)


def _passenger(frame: Any, position: int, length: int, dtype: Any) -> Passenger:
    return Passenger(frame, position, call(np.arange, [length], {}), dtype)


class OutsideLabels(Labels):
    """Those of an argument. They may change between calls, as a batch's do."""

    def __init__(self, ev: Evaluator, index: Any, source: Source) -> None:
        super().__init__(self._guarded)
        self.ev, self.index, self.source = ev, index, source
        self._equal: set[Labels] = {self}
        self._is_guarded = False

    def _guarded(self) -> Any:
        if not self._is_guarded:
            x, index = self.source.name, self.ev.heap.prologue.constant(self.index)
            unless = f"{x} is not {index} and not {index}.identical({x})"
            self.ev.heap.prologue.require(self.source, unless, "has the same labels")
            self._is_guarded = True
        return self.index

    def equals(self, other: Labels) -> bool:
        if other in self._equal:
            return True
        if not (isinstance(other, OutsideLabels) and self.index.equals(other.index)):
            return super().equals(other)
        unless = f"not {self.source.name}.equals({other.source.name})"
        self.ev.heap.prologue.require(self.source, unless, f"equals {other.source.path}")
        self._equal.add(other)
        return True

    def at_run_time(self) -> Any:
        return self.ev.heap.adopt(self.index, self.source)


class _Cells(Sequence[Any]):
    def __init__(self, count: int, fetch: Callable[[int], Any]) -> None:
        self._found: list[Any] = [None] * count
        self._fetch = fetch

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, position: Any) -> Any:
        if self._found[position] is None:
            self._found[position] = self._fetch(int(position))
        return self._found[position]


def early(ev: Evaluator, thing: Any) -> Table:
    record = ev.heap.outside[id(thing)]
    if "table" not in record.first_read:
        record.first_read["table"] = _guarded(ev, thing, record.source)
    table: Table = record.first_read["table"]
    return table


def _guarded(ev: Evaluator, thing: Any, source: Source) -> Table:
    prologue = ev.heap.prologue

    def part(name: str) -> Source:
        return prologue.read(f"{source.name}.{name}", f"{source.path}.{name}")

    def fetched(function: Callable[..., Any], path: str, *args: int) -> Any:
        text = f"{prologue.constant(function)}({', '.join(map(str, [source.name, *args]))})"
        return ev.heap.adopt(function(thing, *args), prologue.read(text, path))

    def column(k: int) -> Any:
        if not _holds_numbers(dtypes[k]):
            return _passenger(thing, k, len(thing), dtypes[k])
        return fetched(_column, f"{source.path}[{thing.columns[k]!r}]", k)

    def name() -> Any:
        prologue.require_equal(part("name"), thing.name)
        return thing.name

    index = OutsideLabels(ev, thing.index, part("index"))
    if thing.ndim == 1:
        if not _holds_numbers(thing.dtype):
            raise _refusal(thing.dtype)
        return Series(ev.heap.adopt(thing.values, part("values")), index, name)
    columns, dtypes = OutsideLabels(ev, thing.columns, part("columns")).real(), list(thing.dtypes)
    prologue.require(source, f"len({index.source.name}) != {len(thing)}", "has as many rows")
    if len(columns) > _MOST_FETCHED_SINGLY and _block(thing) is not None:
        block = _Cells(1, lambda _: fetched(_block, f"{source.path}.values"))
        return Frame(_Cells(len(columns), lambda k: block[0][k]), index, columns, len(thing))
    return Frame(_Cells(len(columns), column), index, columns, len(thing))


def _column(frame: Any, position: int) -> Any:
    """pandas' public ways to a column make a Series, which takes ten times as long."""
    fetch = getattr(frame, "_get_column_array", None)
    return frame.iloc[:, position].values if fetch is None else fetch(position)


def _block(frame: Any) -> Any:
    """The columns as the rows of one array, or None unless they all hold float64."""
    return frame.to_numpy().T if set(frame.dtypes) == {np.dtype(np.float64)} else None


@dataclass(frozen=True, eq=False)
class _Outline(kinds.Constant):
    """All of a table but its values."""

    axes: list[Any]
    dtypes: list[Any]
    name: Any

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Outline)
            and (self.dtypes, self.name) == (other.dtypes, other.name)
            and all(a.identical(b) for a, b in zip(self.axes, other.axes))
        )


def _outline(x: Any) -> _Outline:
    if x.ndim == 1:
        return _Outline(x.axes, [x.dtype], x.name)
    return _Outline(x.axes, list(x.dtypes), None)


def _copied(x: Any, position: int) -> Any:
    return np.array(x.values if x.ndim == 1 else _column(x, position))


def _copied_frame(x: Any, position: int) -> Any:
    return x.iloc[:, [position]].copy()


@dataclass(frozen=True)
class _Question(kinds.Constant):
    """A bare function would count as the user's, which could change anything."""

    function: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def late(ev: Evaluator, thing: Any) -> Table:
    """Its columns must be used before anything else runs, which could change them."""

    def ask(function: Callable[..., Any], *args: int) -> Any:
        return query(ev, _Question(function), thing, *args)

    def column(k: int) -> Any:
        if _holds_numbers(outline.dtypes[k]):
            return ask(_copied, k)
        if not columns:
            raise _refusal(outline.dtypes[k])
        place = (thing, k) if stay_as_they_are(ev) else (ask(_copied_frame, k), 0)
        return _passenger(*place, len(index), outline.dtypes[k])

    if isinstance(thing, kinds.Foreign) and ev.is_active(thing.handle):
        raise Unsupported("pandas has made it from values that depend on the input")
    outline = ev.as_key(ask(_outline))
    index, *columns = outline.axes
    if not columns:
        return Series(column(0), known(index), lambda: outline.name)
    return Frame(_Cells(len(columns[0]), column), known(index), columns[0], len(index))
