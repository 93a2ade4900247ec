"""pandas' Series and DataFrames, on their way to an opaque call.

Whatever `library.labelled` has a function for is followed. The rest is left to pandas at run time,
and has no derivative.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import (
    kinds,
    labelled_groups,
    labelled_inputs,
    labelled_iteration,
    opaque,
    prelude,
)
from wengert.capture.labelled_changes import arguments_in, is_pandas, leave_to_pandas
from wengert.capture.labelled_inputs import Passenger, stay_as_they_are
from wengert.capture.labelled_objects import Index, Indexer, Labelled, StandIn, is_table
from wengert.errors import TraceError
from wengert.library.arithmetic import IN_PLACE
from wengert.library.labelled import arithmetic, methods, parts, selection
from wengert.library.labelled.parts import Frame, Labels, Table, pandas
from wengert.library.operands import as_array, extent_value
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, Traced, new_array

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Rule = Callable[..., Any]
_INDEXERS = {"loc": "loc", "at": "loc", "iloc": "iloc", "iat": "iloc"}
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, np.ufunc)
_REFUSALS = (Unsupported, TypeError, ValueError, LookupError, AttributeError)


def is_involved(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if (pd := pandas()) is None:
        return False
    is_class = function is pd.Series or function is pd.DataFrame
    return is_class or any(map(is_pandas, arguments_in(ev, [*args, *kwargs.values()])))


def call(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result, or else the `Unsupported` that says why it is left to pandas."""
    if _sees_arrays(function, args):
        return _on_arrays(ev, function, args, kwargs)
    if args and (found := _by_other_calls(ev, function, args, kwargs)) is not NotImplemented:
        return found
    is_frame = bool(args) and kinds.type_of(args[0]) is pandas().DataFrame
    given = arguments_in(ev, [*args, *kwargs.values()])
    are_at_hand = all(isinstance(x, StandIn) or _is_early(ev, x) for x in filter(is_table, given))
    is_needed = any(
        isinstance(x, Labelled) or (isinstance(x, Traced) and ev.is_active(x.atom)) for x in given
    )
    is_mapping = isinstance(function, Method) and function.__name__ in ("apply", "map")
    if is_mapping and are_at_hand and (is_needed or not ev.hints.changes_tables):
        if (found := _mapped(ev, function.__name__, args, kwargs)) is not None:
            return found
    # A frame is copied so that it can be given columns, which a real one could not take.
    is_copy = function == Method("copy") and is_frame and stay_as_they_are(ev)
    is_worthwhile = is_needed or is_copy or (are_at_hand and not isinstance(function, type))
    if function is operator.setitem and is_frame and not isinstance(args[0], StandIn):
        return Unsupported("only a frame from .copy() or .assign() can take such a column")
    if function == Method("map") and is_needed and len(args) == 2 and not (kwargs or is_frame):
        return _looked_up(ev, *args)
    if not is_worthwhile or (rule := _rule(ev, function, args)) is None:
        return Unsupported("")
    try:
        if isinstance(function, Method) or function is getattr:
            _require_own_meaning(ev, args[0], args[1] if function is getattr else function.__name__)
        found = rule(*(_read(ev, x) for x in args), **{k: _read(ev, x) for k, x in kwargs.items()})
        if isinstance(found, Frame):  # It must hold all its columns, as they are now.
            found = replace(found, cells=list(found.cells))
    except TraceError:
        raise
    except _REFUSALS as error:
        return error if isinstance(error, Unsupported) else Unsupported("")
    if isinstance(found, parts.Series) and isinstance(found.values, Passenger) and not is_needed:
        return Unsupported("")
    if isinstance(found, Labels):
        return Index(ev, found)
    return Labelled(ev, found) if isinstance(found, Table) else ev.wrapped(found)


def _by_other_calls(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    first, name = args[0], function.__name__ if isinstance(function, Method) else None
    if isinstance(first, labelled_groups.Grouped) and not kwargs:
        return labelled_groups.use(ev, function, *args)
    if name == "groupby" and isinstance(first, Labelled):
        return labelled_groups.group(ev, args, kwargs)
    if name == "pipe" and args[1:] and is_table(first) and type(args[1]) is not tuple:
        piped = ev.call(Method("copy"), [first]) if parts.copies_on_write() else first
        return ev.call(args[1], [piped, *args[2:]], kwargs)
    if name == "assign" and kinds.type_of(first) is pandas().DataFrame:
        if any(kinds.type_of(x) in _FUNCTIONS for x in kwargs.values()):
            return ev.call(prelude.assigned, args, kwargs)
    return NotImplemented


def _mapped(ev: Evaluator, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`apply` or `map` of a function that gives floats, over entries or rows; or None."""
    if len(args) != 2 or not is_table(args[0]) or kinds.type_of(args[1]) not in _FUNCTIONS:
        return None
    by_rows = kinds.type_of(args[0]) is pandas().DataFrame
    if ev.as_key(tuple(kwargs.items())) != (("axis", 1),) * by_rows or (by_rows and name == "map"):
        return None
    try:
        table = _read(ev, args[0])
        items = labelled_iteration.rows(ev, table) if by_rows else ev.call(iter, args[:1])
    except Unsupported:
        return None
    if isinstance(args[1], np.ufunc) and name == "apply" and not by_rows:
        return ev.call(args[1], args[:1])
    found = ev.heap.contents(ev.call(prelude.mapped, [args[1], items]))
    if not found or not all(kinds.type_of(x) in (float, np.float64) for x in found):
        leave_to_pandas(ev, f"follow `{name}` of a function that does not return floats")
    return Labelled(
        ev, parts.Series(as_array(found), table.index) if by_rows else table.like(found)
    )


def _looked_up(ev: Evaluator, keys: Any, mapping: Any) -> Any:
    """`keys.map(mapping)`, from a dict or a Series of floats. pandas finds only the positions."""
    try:
        found = _read(ev, mapping)
        if type(found) is dict:
            found = parts.new_series(found)
        if not (is_table(keys) and isinstance(found, parts.Series) and found.values.dtype == float):
            return Unsupported("")
        numbered = Labelled(ev, found.like(np.arange(float(len(found.values)))))
        picks = _read(ev, labelled_inputs.query(ev, Method("map"), keys, numbered))
    except Unsupported as error:
        return error
    is_missing = np.isnan(picks.values)
    values = found.values[np.where(is_missing, 0, picks.values).astype(np.intp)]
    return Labelled(ev, picks.like(arithmetic.with_gaps(values, is_missing)))


def _is_early(ev: Evaluator, x: Any) -> bool:
    return id(x) in ev.heap.outside and stay_as_they_are(ev)


def _require_own_meaning(ev: Evaluator, thing: Any, name: str) -> None:
    """An attribute of the instance hides a column or a method."""
    if is_table(thing) and (record := ev.heap.outside.get(id(thing))):
        if name in vars(thing):
            raise Unsupported("it is an attribute of the user's")
        unless = f"{name!r} in {record.source.name}.__dict__"
        ev.heap.prologue.require(record.source, unless, f"has no attribute {name} of its own")


def _read(ev: Evaluator, x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(_read(ev, item) for item in ev.heap.contents(x))
    if type(x) is dict:
        return {key: _read(ev, item) for key, item in ev.heap.contents(x).items()}
    if isinstance(x, Indexer):
        return _read(ev, x.owner)
    if isinstance(x, Index):
        return x.labels
    if isinstance(x, Labelled):
        return x.table.like(new_array(x.table.values.atom)) if x.is_view else x.table
    if is_table(x):
        return (labelled_inputs.early if _is_early(ev, x) else labelled_inputs.late)(ev, x)
    return ev.as_key(x) if kinds.type_of(x) is str else x


def _rule(ev: Evaluator, function: Any, args: Sequence[Any]) -> Rule | None:
    first = args[0] if args else None
    if isinstance(first, Index):
        return _of_index(ev, function, args)
    if isinstance(first, Indexer):
        how = _INDEXERS[first.name]
        return partial(selection.locate, how) if function is operator.getitem else None
    if isinstance(function, np.ufunc):
        return partial(arithmetic.elementwise, function)
    if isinstance(function, type):
        if function is pandas().Series:
            return parts.new_series
        return parts.new_frame if function is pandas().DataFrame else None
    if is_table(first) and (rule := _of_table(ev, function, args)):
        return rule
    return arithmetic.OPERATORS.get(function)


def _of_table(ev: Evaluator, function: Any, args: Sequence[Any]) -> Rule | None:
    thing = args[0]
    if function is getattr:
        return _attribute(ev, thing, args[1])
    if isinstance(function, Method):
        name = function.__name__
        if name in labelled_iteration.METHODS:
            return partial(labelled_iteration.METHODS[name], ev)
        return partial(_to_numpy, ev) if name == "to_numpy" else methods.METHODS.get(name)
    if isinstance(thing, Labelled) and (function is operator.setitem or function in IN_PLACE):
        return partial(_change, ev, thing, function)
    if function in (np.asarray, np.asanyarray):
        return partial(_as_array, ev)
    builtins: dict[Any, Rule] = {
        operator.getitem: selection.get_item,
        len: lambda x: extent_value(x.length),
        iter: partial(labelled_iteration.iterate, ev),
    }
    return builtins.get(function) or methods.FUNCTIONS.get(function)


def _attribute(ev: Evaluator, thing: Any, name: str) -> Rule | None:
    if name in _INDEXERS:
        return lambda *_: Indexer(ev, thing, name)
    if name == "values":
        return lambda x, _: _to_numpy(ev, x)
    if name in ("attrs", "flags") and isinstance(thing, Labelled):
        leave_to_pandas(ev, f"follow the `{name}` of a pandas object")
    if not hasattr(kinds.type_of(thing), name):
        return selection.member
    return _property if name in methods.ATTRIBUTES else None


def _property(x: Table, name: str) -> Any:
    return methods.ATTRIBUTES[name](x)


def _of_index(ev: Evaluator, function: Any, args: Sequence[Any]) -> Rule | None:
    if function is iter:
        return partial(labelled_iteration.iterate, ev)
    if function is len:
        return lambda labels: len(labels.real())
    if function == Method("to_numpy") or (function is getattr and args[1] == "values"):
        return _numbers
    return None


def _numbers(labels: Labels, name: Any = "values") -> Any:
    if not (isinstance(name, str) and name == "values"):
        raise Unsupported("it is given a dtype")
    return Array(as_array(labels.real().values).view, writeable=False)


def _sees_arrays(function: Any, args: Sequence[Any]) -> bool:
    if isinstance(function, Method) or function in (operator.getitem, operator.setitem):
        return isinstance(args[0], Array)
    if function is np.ufunc.at:
        return isinstance(args[1], Array)
    if not kinds.is_numerical(function) or isinstance(function, np.ufunc):
        return False
    module = str(getattr(function, "__module__", ""))
    return function in methods.SEE_ARRAYS or module.startswith(methods.MODULES_THAT_SEE_ARRAYS)


def _on_arrays(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The call with arrays in place of tables, but for those that are passed on in `args`."""
    calls_back, converted = bool(args) and isinstance(args[0], _FUNCTIONS), []

    def array_of(x: Any) -> Any:
        if (
            type(x) in (list, tuple)
            and not calls_back
            and any(map(is_table, arguments_in(ev, [x])))
        ):
            return ev.heap.born(type(x)(map(array_of, x)))
        if not is_table(x):
            return x
        converted.append(x)
        return ev.call(np.asarray, [x])

    given = list(map(array_of, args))
    named = {key: x if key in ("args", "out") else array_of(x) for key, x in kwargs.items()}
    return ev.call(function, given, named) if converted else Unsupported("")


def _as_array(ev: Evaluator, a: Table, dtype: Any = None) -> Any:
    return _to_numpy(ev, a, dtype)


def _to_numpy(ev: Evaluator, x: Table, dtype: Any = None, copy: Any = False) -> Any:
    """Only pandas knows whether this is a view, a copy or read-only."""
    values = as_array(x.values, dtype)
    found = new_array(values.T.atom).T if isinstance(x, Frame) else new_array(values.atom)
    if not copy:
        found.storage.on_write = partial(leave_to_pandas, ev, "write to a pandas object's values")
    return found


def _change(ev: Evaluator, thing: Labelled, function: Any, x: Table, *operands: Any) -> Any:
    ev.heap.require_young(thing, "it changes a pandas object that was made before it")
    if thing.is_watched:
        raise Unsupported("its groups or windows would not see the change")
    if function is operator.setitem and isinstance(x, Frame) and not thing.is_view:
        thing.table = parts.with_column(x, *operands)
        return None
    if function is operator.setitem or not parts.copies_on_write():
        raise Unsupported("it may write to memory that is shared")
    found = arithmetic.OPERATORS[IN_PLACE[function]](x, *operands)
    if type(found) is not type(x) or not found.index.equals(x.index):
        raise Unsupported("the labels of its operands differ")
    thing.table = found if isinstance(x, Frame) else x.like(found.values)
    return thing


def after_update(ev: Evaluator, array: Array, operand: Any) -> Any:
    """`array += table` writes to the array, and gives a table over the same memory."""
    if not is_table(operand):
        return array
    try:
        table = _read(ev, operand)
    except Unsupported as error:
        raise opaque.refusal_for("an update of an array by a pandas object", str(error)) from None
    if isinstance(table, Frame):
        return Labelled(ev, replace(table, cells=list(array.T)), is_view=True)
    return Labelled(ev, table.like(array), is_view=True)


def as_result(ev: Evaluator, value: Any) -> Any:
    """To an operator, a table that a function returns is the array of its values."""
    return ev.call(np.array, [value]) if is_table(value) else value
