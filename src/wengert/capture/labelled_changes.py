"""Calls that are left to pandas, and may change a table.

Such a call would miss a stand-in, of which it gets a copy, and the guards would miss what it does
to a real table. So the function is captured again, with all left to pandas that has no derivative.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wengert.capture import kinds, opaque
from wengert.capture.labelled_objects import Indexer, Labelled, StandIn, is_table
from wengert.capture.regions import Restart
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.arithmetic import IN_PLACE
from wengert.library.values import Method

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_CHANGES = (operator.setitem, operator.delitem, setattr, delattr, *IN_PLACE)
_CHANGE_THE_FIRST = {"insert", "isetitem", "pop", "update"} | {
    name for f in _CHANGES for name in (f.__name__, f"__{f.__name__}__")
}
_CHANGE_THE_SECOND = {"at", "shuffle"}  # The first is a ufunc or a random generator.
_WATCHING = {"ewm", "expanding", "groupby", "resample", "rolling"}
_WITH_EFFECTS = ("boxplot", "hist", "info", "plot", "sample", "to_")
_CONVERSIONS = {"to_dict", "to_frame", "to_list", "to_numpy"}


def is_pandas(x: Any) -> bool:
    return kinds.package_of(kinds.type_of(x)) == "pandas"


def arguments_in(ev: Evaluator, values: Sequence[Any], depth: int = 0) -> list[Any]:
    """The arguments, and what the function has put in lists and dicts among them."""
    found = []
    for x in values:
        if type(x) in (list, tuple, dict) and depth < 3 and not ev.is_old(x):
            found += arguments_in(ev, list(x.values()) if type(x) is dict else x, depth + 1)
        else:
            found.append(x.owner if isinstance(x, Indexer) else x)
    return found


def nature_of(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], nature: opaque.Nature
) -> opaque.Nature:
    """Of a call that is left to pandas. It begins again if the call may change what was read."""
    name, is_method = getattr(function, "__name__", ""), isinstance(function, Method)
    targets = [kwargs.get("out")]
    if (name in _CHANGE_THE_FIRST and function is not np.insert) or "inplace" in kwargs:
        targets += args[:1]
    elif name in _CHANGE_THE_SECOND:
        targets += args[1:2]
    elif isinstance(function, np.ufunc):
        targets += args[function.nin :]
    if name in _WATCHING and isinstance(args[0], Labelled):
        args[0].is_watched = True
    changed = arguments_in(ev, targets)
    if any(isinstance(x, StandIn) for x in changed):
        leave_to_pandas(ev, "follow this change to a pandas object")
    is_strange = not is_method and kinds.package_of(function) != "pandas"
    if any(map(is_pandas, changed)) or (is_strange and nature is opaque.Nature.UNKNOWN):
        if not ev.hints.changes_tables:
            leave_to_pandas(ev, "")
    elif is_method and is_table(args[0]):
        if name in _CONVERSIONS or not name.startswith(_WITH_EFFECTS):
            return opaque.Nature.QUERY
    return nature


def leave_to_pandas(ev: Evaluator, action: str) -> NoReturn:
    if not ev.hints.changes_tables:
        ev.hints.changes_tables = True
        raise Restart
    cause = "it depends on the input, and wengert has its values but no real pandas object"
    fix = "work on .to_numpy(copy=True), or make a new one with .where or .assign"
    raise TraceError(f"cannot {action}", current.location, cause, fix)
