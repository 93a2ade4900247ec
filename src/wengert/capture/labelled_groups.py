"""`groupby` of a computed table. pandas finds the groups, from the keys alone."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import kinds, labelled_inputs
from wengert.capture.labelled_changes import leave_to_pandas
from wengert.capture.labelled_objects import Labelled, Recipe, StandIn
from wengert.library.labelled import selection
from wengert.library.labelled.parts import Frame, pandas
from wengert.library.registry import call
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


class Grouped(StandIn):
    def __init__(self, owner: Labelled, keys: Any, options: dict[str, Any]) -> None:
        kind = getattr(pandas().api.typing, f"{owner.python_type.__name__}GroupBy")
        super().__init__(owner.ev, kind)
        self.owner, self.options = owner, options
        self.keys = keys  # One, or a tuple in place of a list.
        self._first_table = owner.table

    def table(self) -> Any:
        """pandas would keep the groups of the first table, and take the values of the latest."""
        if self.owner.table is not self._first_table:
            leave_to_pandas(self.ev, "follow the groups of a table that has since changed")
        return self._first_table

    def exported(self) -> Recipe:
        self.table()
        return _grouped, (self.owner, tuple(self.options.items()), self.keys)


def _grouped(table: Any, options: Any, keys: Any) -> Any:
    return table.groupby(list(keys) if type(keys) is tuple else keys, **dict(options))


def _each(change: Callable[[Any], Any], keys: Any) -> Any:
    return tuple(map(change, keys)) if type(keys) is tuple else change(keys)


def group(ev: Evaluator, args: Sequence[Any], options: dict[str, Any]) -> Grouped | Unsupported:
    if len(args) != 2 or args[0].is_view or options.keys() - {"sort", "observed", "dropna"}:
        return Unsupported("it has options")
    owner, by = args

    def kept(key: Any) -> Any:
        if isinstance(key, Array) or kinds.type_of(key) is pandas().Series:
            return ev.call(Method("copy"), [key])
        if type(key) is str and isinstance(owner.table, Frame):
            columns = owner.table.columns
            if columns.is_unique and columns.nlevels == 1 and key in columns:
                return key
        raise Unsupported("its keys are not columns, Series or arrays")

    try:
        keys = tuple(map(kept, ev.heap.contents(by))) if type(by) is list else kept(by)
    except Unsupported as error:
        return error
    return Grouped(owner, keys, options)


def use(ev: Evaluator, function: Any, grouped: Grouped, *args: Any) -> Any:
    """A column of the groups, or their sums or means."""
    table, names = grouped.table(), [x for x in args if type(x) is str]
    if len(names) != len(args):
        return Unsupported("")
    if isinstance(table, Frame):
        is_member = function is getattr and not hasattr(grouped.python_type, names[0])
        if not (is_member or function is operator.getitem) or names[0] not in table.columns:
            return Unsupported("")

        def column(key: Any) -> Any:
            return Labelled(ev, selection.get_item(table, key)) if type(key) is str else key

        return Grouped(column(names[0]), _each(column, grouped.keys), grouped.options)
    if not (isinstance(function, Method) and isinstance(table.values, Array)):
        return Unsupported("")
    *how, reduction = function.__name__, *names
    if how not in ([], ["transform"], ["agg"]) or reduction not in ("sum", "mean"):
        return Unsupported("only the sums and means of groups are followed")
    if table.values.dtype != np.float64 or not ev.is_active(table.values.atom):
        return Unsupported("it does not hold float64")
    return Labelled(ev, _reduced(ev, grouped, reduction == "mean", how == ["transform"]))


def _reduced(ev: Evaluator, grouped: Grouped, is_mean: bool, is_spread: bool) -> Any:
    """Each group is summed at its first row. Two more places are for no group and for no rows."""
    x = grouped.table()
    n = len(x.values)
    numbered = Labelled(ev, x.like(call(np.arange, [float(n)], {})))
    groups = Grouped(numbered, grouped.keys, grouped.options)

    def first_rows(name: str, *args: str) -> Any:
        return labelled_inputs.late(ev, labelled_inputs.query(ev, Method(name), groups, *args))

    def places(rows: Any, otherwise: int) -> Any:
        return np.where(np.isnan(rows.values), otherwise, rows.values).astype(np.intp)

    own, is_there = places(first_rows("transform", "min"), n), ~np.isnan(x.values)
    totals, counts = (call(np.zeros, [n + 2], {}) for _ in range(2))
    np.add.at(totals, own, np.where(is_there, x.values, 0))
    if is_mean:
        np.add.at(counts, own, is_there)
        totals = np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
    if is_spread:
        return x.like(np.where(own < n, totals[own], np.nan))
    return (firsts := first_rows("min")).like(totals[places(firsts, n + 1)])
