"""What stands for pandas' objects in a capture. Each is made real if an opaque call needs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wengert.capture import kinds, labelled_inputs, opaque
from wengert.ir import Atom
from wengert.library.labelled.parts import Labels, Series, Table, pandas

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]


def is_table(x: Any) -> bool:
    """A subclass is not one: it may have changed anything."""
    return (pd := pandas()) is not None and kinds.type_of(x) in (pd.Series, pd.DataFrame)


@dataclass(frozen=True, eq=False)
class _Held(kinds.Constant):
    thing: Any


def _opened(x: Any) -> Any:
    return x.thing if isinstance(x, _Held) else x


def _exported(labels: Labels) -> Any:
    is_outside = isinstance(labels, labelled_inputs.OutsideLabels)
    return labels.at_run_time() if is_outside else _Held(labels.real())  # type: ignore[attr-defined]


def _packed(cell: Any) -> Any:
    is_passenger = isinstance(cell, labelled_inputs.Passenger)
    return (cell.frame, cell.position, cell.rows) if is_passenger else cell


def _unpacked(cell: Any) -> Any:
    """A passenger comes as a Series, since pandas would infer a dtype for an array of objects."""
    if not isinstance(cell, tuple):
        return cell
    frame, position, rows = cell
    return frame.iloc[:, position].take(rows).reset_index(drop=True)


def _series(index: Any, name: _Held, values: Any) -> Any:
    made = pandas().Series(_unpacked(values), copy=True)
    made.index, made.name = _opened(index).view(), name.thing
    return made


def _frame(index: Any, columns: _Held, *cells: Any) -> Any:
    index = _opened(index)
    made = pandas().DataFrame(dict(enumerate(map(_unpacked, cells))), range(len(index)))
    made.index, made.columns = index.view(), columns.thing.view()
    return made


class StandIn(kinds.Composite):
    def __init__(self, ev: Evaluator, python_type: type) -> None:
        self.ev, self.python_type = ev, python_type
        ev.heap.born(self)

    @property
    def handle(self) -> Atom:  # type: ignore[override]
        """That of a real copy."""
        real: kinds.Foreign = opaque.emit_call(self.ev, _opened, [self], {}, opaque.Nature.PURE)
        return real.handle


class Labelled(StandIn):
    """A Series or a DataFrame that the function has computed."""

    def __init__(self, ev: Evaluator, table: Table, is_view: bool = False) -> None:
        super().__init__(ev, pandas().Series if isinstance(table, Series) else pandas().DataFrame)
        self.table = table
        self.is_view = is_view  # Of an array that the function may still write to.
        self.is_watched = False  # By groups or windows, which hold a copy in its place.

    def exported(self) -> Recipe:
        x = self.table
        if isinstance(x, Series):
            return _series, (_exported(x.index), _Held(x.name()), _packed(x.values))
        return _frame, (_exported(x.index), _Held(x.columns), *map(_packed, x.cells))


class Index(StandIn):
    def __init__(self, ev: Evaluator, labels: Labels) -> None:
        is_outside = isinstance(labels, labelled_inputs.OutsideLabels)
        real = _opened(_exported(labels)) if is_outside else labels.real()
        super().__init__(ev, type(real))
        self.labels = labels

    def exported(self) -> Recipe:
        return _opened, (_exported(self.labels),)


class Indexer(StandIn):
    """`table.loc`, `iloc`, `at` or `iat`."""

    def __init__(self, ev: Evaluator, owner: Any, name: str) -> None:
        super().__init__(ev, type(getattr(pandas().Series(dtype=float), name)))
        self.owner, self.name = owner, name

    def exported(self) -> Recipe:
        return getattr, (self.owner, self.name)
