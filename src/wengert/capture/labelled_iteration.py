"""Going through a Series, the rows of a DataFrame or an index, in loops that can stay loops."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import kinds
from wengert.capture.iteration import Cursor
from wengert.capture.labelled_objects import Labelled
from wengert.library.labelled import selection
from wengert.library.labelled.parts import Frame, Labels, Series, known, pandas
from wengert.library.operands import as_array
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

At = Callable[[Any], Any]


def _entries(values: Any) -> At:
    """pandas gives Python's numbers."""
    own: Any = new_array(values.atom)
    return lambda k: own[k].item()


def _labels(ev: Evaluator, labels: Labels) -> At:
    index = labels.real()
    if isinstance(index, pandas().RangeIndex):
        return lambda k: index.start + k * index.step
    if kinds.is_numeric_array(index.values):
        return _entries(as_array(index.values))
    items = list(index)
    return lambda k: ev.heap.known(items[concrete(k)], "a label")


def _cursor(ev: Evaluator, length: Any, at: At) -> Any:
    return ev.heap.born(Cursor(length, at, ev.before_advancing))


def iterate(ev: Evaluator, x: Series | Frame | Labels) -> Any:
    if isinstance(x, Series):
        return _cursor(ev, x.length, _entries(x.values))
    labels = known(x.columns) if isinstance(x, Frame) else x
    return _cursor(ev, len(labels.real()), _labels(ev, labels))


def items(ev: Evaluator, x: Series | Frame) -> Any:
    if isinstance(x, Series):
        label, entry = _labels(ev, x.index), _entries(x.values)
        return _cursor(ev, x.length, lambda k: (label(k), entry(k)))
    label, columns = _labels(ev, known(x.columns)), list(map(x.column, range(len(x.cells))))
    return _cursor(ev, len(columns), lambda k: (label(k), Labelled(ev, columns[concrete(k)])))


def _rows(ev: Evaluator, x: Frame) -> At:
    selection.require_numeric_rows(x)
    return lambda k: Labelled(ev, selection.row(x, k))


def rows(ev: Evaluator, x: Frame) -> Any:
    return _cursor(ev, x.length, _rows(ev, x))


def iterrows(ev: Evaluator, x: Frame) -> Any:
    row, label = _rows(ev, x), _labels(ev, x.index)
    return _cursor(ev, x.length, lambda k: (label(k), row(k)))


def itertuples(ev: Evaluator, x: Frame, index: Any = True, name: Any = "Pandas") -> Any:
    if not isinstance(name, str | None):
        raise Unsupported("its name is not a string")
    fields = ([_labels(ev, x.index)] if index else []) + list(map(_entries, x.cells))
    names = ["Index"] * bool(index) + list(x.columns)
    kind = tuple if name is None else collections.namedtuple(name, names, rename=True)
    return _cursor(ev, x.length, lambda k: kinds.rebuilt_tuple(kind, [at(k) for at in fields]))


METHODS: dict[str, Callable[..., Any]] = {
    "items": items,
    "iterrows": iterrows,
    "itertuples": itertuples,
}
