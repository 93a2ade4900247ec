"""Python's operators, truth and iteration, for any mix of traced values and other objects."""

from __future__ import annotations

import fractions
import itertools
import operator
from collections.abc import Callable, Iterator
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import (
    attributes,
    collectors,
    comparisons,
    containers,
    conversions,
    forms,
    kinds,
    labelled,
    masked,
    matrices,
    opaque,
    prelude,
    text,
)
from wengert.capture.generators import Generator
from wengert.capture.iteration import Cursor, Iteration, ListCursor, Map, Range, length_and_items
from wengert.ir import Atom, Const
from wengert.library import registry, values
from wengert.library.arithmetic import IN_PLACE
from wengert.library.families import family_of
from wengert.library.operands import as_array, atom, extent_value, is_python_number, row_of
from wengert.library.values import Array, Entry, Scalar, Traced, concrete, new_scalar
from wengert.library.views import Storage, View

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_ON_TEXT = (operator.mod, operator.imod, operator.add, operator.iadd)
_CONVERSIONS = {int: ["__index__"], float: ["__index__"], complex: ["__float__", "__index__"]}
_FEWEST_STACKED = 9


def operate(ev: Evaluator, function: Any, *operands: Any) -> Any:
    """A unary or binary operator, or a builtin like `abs` or `float` that has a special method."""
    if all(map(kinds.is_value, operands)):
        return ev.wrapped(function(*operands))
    if not all(isinstance(x, Traced) or kinds.is_value(x) for x in operands):
        operands = tuple(x.plain() if isinstance(x, Range) else x for x in operands)
        if (found := _by_special_methods(ev, function, operands)) is not NotImplemented:
            return found
    first = operands[0]
    if isinstance(first, list) and function is operator.iadd:
        ev.call(list.extend, operands)
        return first
    if kinds.type_of(first) is str and function in _ON_TEXT:
        return text.call(ev, function, operands, {})
    if any(map(ev.is_foreign, operands)):
        return _on_foreign(ev, function, operands)
    if any(isinstance(x, Traced) for x in operands):
        return _on_traced(ev, function, operands)
    if all(isinstance(x, kinds.VALUES) for x in operands):
        return ev.wrapped(function(*operands))
    return _on_objects(ev, function, operands)


def _on_foreign(ev: Evaluator, function: Any, operands: tuple[Any, ...]) -> Any:
    first = operands[0]
    if function in IN_PLACE and isinstance(first, Array):
        if masked.is_masked(operands[1]):  # An array has no mask to keep.
            return operate(ev, function, first, ev.call(np.asarray, [operands[1]]))
        first[...] = operate(ev, IN_PLACE[function], *operands)
        return labelled.after_update(ev, first, operands[1])
    is_mutable = ev.is_foreign(first) and not issubclass(kinds.type_of(first), kinds.VALUES)
    name = IN_PLACE.get(function, function).__name__.rstrip("_")
    changes_itself = is_mutable and function in IN_PLACE
    if not (changes_itself and hasattr(kinds.type_of(first), f"__i{name}__")):
        for given, method in ((operands, f"__{name}__"), (operands[::-1], f"__r{name}__")):
            kind = kinds.type_of(given[0])
            has_its_turn = family_of(kind) or (given is operands and not isinstance(first, Traced))
            if has_its_turn and registry.rule_for(found := getattr(kind, method, None)):
                return ev.call_rule(found, given, {})
    nature = opaque.Nature.UNKNOWN if changes_itself else opaque.Nature.PURE
    return opaque.call(ev, function, operands, {}, nature)


def _on_traced(ev: Evaluator, function: Any, operands: tuple[Any, ...]) -> Any:
    if all(isinstance(x, Traced) or kinds.is_number(x) for x in operands):
        return ev.wrapped(matrices.call(ev, function, operands, {}))
    traced = next(x for x in operands if isinstance(x, Traced))
    if is_python_number(traced) and len(operands) == 2:
        other = operands[operands[0] is traced]
        if isinstance(other, list | tuple) and function in (operator.mul, operator.imul):
            return _on_objects(ev, function, tuple(map(_fixed_number, operands)))
        if not isinstance(other, (Traced, *kinds.VALUES)):
            # A Python number can do nothing with such an object, whatever its value.
            stand_ins = (traced.python_type(1) if x is traced else x for x in operands)
            return _on_objects(ev, function, tuple(stand_ins))
    converted = [conversions.for_numpy(ev, _as_number(x, traced)) for x in operands]
    return ev.wrapped(matrices.call(ev, function, converted, {}))


def _fixed_number(x: Any) -> Any:
    return concrete(x) if isinstance(x, Scalar) else x


def _as_number(x: Any, partner: Traced) -> Any:
    """An `IntEnum` or the like, as the plain number that it is in arithmetic with `partner`."""
    if isinstance(x, fractions.Fraction) and isinstance(partner, Scalar):
        return float(x) if partner.atom.is_inexact else x
    if isinstance(x, int | float) and not isinstance(x, bool | np.generic):
        return int.__int__(x) if isinstance(x, int) else float.__float__(x)
    return x


def _on_objects(ev: Evaluator, function: Any, operands: tuple[Any, ...]) -> Any:
    """Containers, and objects whose own methods have declined."""
    first = operands[0]
    is_comparison = function in comparisons.OPERATORS.values()
    if is_comparison:
        if (found := comparisons.compare(ev, function, *operands)) is not NotImplemented:
            return found
    if not any(isinstance(x, (tuple, *kinds.CONTAINERS)) for x in operands):
        if function in (operator.eq, operator.ne) and _has_identity_only(first):
            return is_same(ev, *operands) == (function is operator.eq)
        return function(*operands)
    if any(isinstance(x, np.inexact) for x in operands):
        return ev.call_rule(function, operands, {})
    plain = [ev.heap.contents(x) if isinstance(x, kinds.CONTAINERS) else x for x in operands]
    if function in IN_PLACE and isinstance(first, kinds.CONTAINERS):
        ev.before_changing(first)
        function(ev.heap.mutable(first), *plain[1:])
        return first
    return ev.heap.born(function(*plain))


def _has_identity_only(thing: Any) -> bool:
    return kinds.is_transparent(type(thing)) and not isinstance(thing, kinds.VALUES)


def _by_special_methods(ev: Evaluator, function: Any, operands: tuple[Any, ...]) -> Any:
    name = function.__name__.rstrip("_")
    first, *rest = operands
    attempts = [(first, f"__{name}__", rest)]
    if function in IN_PLACE:
        name = name[1:]
        attempts.append((first, f"__{name}__", rest))
    elif function in (int, float, complex):
        attempts += [(first, fallback, rest) for fallback in _CONVERSIONS[function]]
    if len(rest) == 1 and function not in (round, int, complex):
        second = rest[0]
        if issubclass(kinds.type_of(first), np.ndarray | np.generic) and _is_instance(ev, second):
            found = conversions.numpy_operator(ev, function, first, second)
            if found is not NotImplemented:
                return found
        # A subclass on the right is asked before its parent on the left.
        goes_first = type(second) is not type(first) and isinstance(second, type(first))
        if kinds.is_tensor(second) and family_of(kinds.type_of(first)):
            goes_first = True  # SciPy would decline.
        reflected = (second, f"__{_MIRRORED.get(name, 'r' + name)}__", [first])
        attempts.insert(len(attempts) - goes_first, reflected)
    for receiver, method_name, arguments in attempts:
        if method := attributes.special(ev, receiver, method_name):
            if (found := ev.call(method, arguments)) is not NotImplemented:
                is_fallback = function in _CONVERSIONS and method_name != f"__{name}__"
                return operate(ev, function, found) if is_fallback else found
    # Tuples, lists and dicts have a `!=` of their own.
    if function is operator.ne and not isinstance(first, (tuple, *kinds.CONTAINERS)):
        found = _by_special_methods(ev, operator.eq, operands)
        return found if found is NotImplemented else negation(ev, found)
    return NotImplemented


def _is_instance(ev: Evaluator, thing: Any) -> bool:
    """Whether this is an object of a class written in Python, whose methods are interpreted."""
    is_special = isinstance(thing, (Traced, Iteration, type, *kinds.VALUES)) or ev.is_foreign(thing)
    return not is_special and not kinds.is_compiled(type(thing))


def as_index(ev: Evaluator, thing: Any) -> Any:
    """An object's `__index__`, if it has one in Python; otherwise the object."""
    method = attributes.special(ev, thing, "__index__")
    return ev.call(method, []) if method else thing


def is_same(ev: Evaluator, a: Any, b: Any) -> Any:
    """`a is b`."""
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Scalar) and x.python_type is bool and type(other) is bool:
            return x if other else negation(ev, x)
    if isinstance(a, Array) and isinstance(b, Array) and a is not b:
        for storage in (a.storage, b.storage):
            if storage.on_write:
                storage.on_write()  # It was merged with another array, so it may be the same.
        arrays = ev.heap.inputs.by_storage
        if a.storage in arrays and b.storage in arrays and a.storage is not b.storage:
            first, second = arrays[a.storage].source, arrays[b.storage].source
            ev.heap.prologue.require(
                first, f"{first.name} is {second.name}", f"is not {second.path}"
            )
        ev.heap.require_young(a, "it asks whether two arrays are the same object")
    elif a is not b and (isinstance(a, kinds.Foreign) or isinstance(b, kinds.Foreign)):
        if kinds.type_of(a) is kinds.type_of(b):
            return opaque.call(ev, operator.is_, [a, b], {}, opaque.Nature.QUERY)
    elif a is not b and not isinstance(a, kinds.VALUES) and not isinstance(b, kinds.VALUES):
        ev.heap.pin_identity(a)
        ev.heap.pin_identity(b)
    return a is b


def truth(ev: Evaluator, thing: Any) -> bool | Atom:
    if kinds.is_value(thing):
        return bool(thing)
    if isinstance(thing, Traced):
        condition = values.truth(thing)
        return bool(condition.value) if isinstance(condition, Const) else condition
    if ev.is_foreign(thing):
        return truth(ev, opaque.call(ev, bool, [thing], {}, opaque.Nature.PURE))
    if method := attributes.special(ev, thing, "__bool__") or attributes.special(
        ev, thing, "__len__"
    ):
        return truth(ev, ev.call(method, []))
    if isinstance(thing, (Range, *kinds.CONTAINERS)):
        return truth(ev, length(ev, thing))
    return bool(thing)


def as_bool(ev: Evaluator, thing: Any = False) -> Any:
    found = truth(ev, thing)
    return Scalar(found, python=True) if isinstance(found, Atom) else found


def negation(ev: Evaluator, thing: Any) -> Any:
    found = truth(ev, thing)
    return Scalar(~found, python=True) if isinstance(found, Atom) else not found


def length(ev: Evaluator, thing: Any) -> Any:
    if isinstance(thing, Range):
        return extent_value(length_and_items(thing)[0])
    if isinstance(thing, list) and not attributes.special(ev, thing, "__len__"):
        return ev.heap.length(thing)
    return operate(ev, len, thing)


def iterate(ev: Evaluator, thing: Any) -> Any:
    """`iter(thing)`."""
    if isinstance(thing, Iteration):
        return thing
    if isinstance(thing, Array) and vars(thing).get("cursor"):
        return vars(thing)["cursor"]  # Of `array.flat`.
    if isinstance(thing, range | Range | Array):
        return ev.heap.born(Cursor(*length_and_items(thing), ev.before_advancing))
    if isinstance(thing, Scalar):
        return iter(thing.python_type(0))  # Raises Python's error.
    if ev.is_foreign(thing):
        if hasattr(kinds.type_of(thing), "__next__"):
            return thing
        return opaque.call(ev, iter, [thing], {}, opaque.Nature.QUERY)
    if method := attributes.special(ev, thing, "__iter__"):
        return ev.call(method, [])
    if isinstance(thing, list | tuple):
        cursor = ListCursor(
            lambda: containers.items(ev.heap.contents(thing)), stacked, ev.before_advancing
        )
        return ev.heap.born(cursor)
    if not isinstance(thing, dict) and attributes.special(ev, thing, "__getitem__"):
        return ev.call(prelude.by_index, [thing])
    iterator = iter(ev.heap.contents(thing) if isinstance(thing, kinds.CONTAINERS) else thing)
    return iterator if iterator is thing else ev.heap.born(iterator)


def stacked(items: Any, fewest: int = _FEWEST_STACKED) -> Callable[[Any], Any] | None:
    """A way to index a sequence by a traced integer, if it holds like numbers, tuples or rows."""
    if len(items) < fewest:
        return None
    if all(map(forms.is_numeric, items)) and len(set(map(kinds.type_of, items))) == 1:
        vector, is_python = as_array(items), is_python_number(items[0])
        return lambda k: new_scalar(as_array(vector[k]).atom, is_python)
    kind = type(items[0])
    if kinds.has_attributes(items[0]):
        return None
    if issubclass(kind, tuple) and {(type(x), type(x) is kind and len(x)) for x in items} == {
        (kind, len(items[0]))
    }:
        columns = [stacked(column, fewest) for column in zip(*items)]
        if not all(columns):
            return None
        return lambda k: kinds.rebuilt_tuple(kind, [at(k) for at in columns if at])
    rows = [row_of(item) for item in items]
    if rows[0] is None or any(kinds.type_of(item) is np.matrix for item in items):
        return None
    storage, first = rows[0]
    if rows != [(storage, first + k) for k in range(len(rows))]:
        return None
    block: Array = Array(View.of(storage))[first : first + len(rows)]
    return block.__getitem__


def advance(ev: Evaluator, iterator: Any) -> Any:
    """`next(iterator)`."""
    if isinstance(iterator, Iteration):
        return next(iterator)
    if isinstance(iterator, Array) and vars(iterator).get("cursor"):
        return next(iterate(ev, iterator))
    if ev.is_foreign(iterator):
        return opaque.call(ev, next, [iterator], {}, opaque.Nature.UNKNOWN)
    if method := attributes.special(ev, iterator, "__next__"):
        return ev.call(method, [])
    if not hasattr(kind := kinds.type_of(iterator), "__next__"):
        raise TypeError(f"'{kind.__name__}' object is not an iterator")
    ev.before_advancing(iterator)
    return ev.wrapped(next(iterator), deep=False)


def items_of(ev: Evaluator, iterable: Any) -> Iterator[Any]:
    """An iterator that compiled code can run."""
    iterator = iterate(ev, iterable)
    while True:
        try:
            yield advance(ev, iterator)
        except StopIteration:
            return


def for_each(ev: Evaluator, iterable: Any, consumer: Any) -> None:
    """Call `consumer` with every item, in a loop that may be staged."""
    if isinstance(iterable, Generator):
        iterable.drain(lambda item: ev.call(consumer, [item]))
    else:
        ev.call(prelude.each, [iterable, consumer])


def first_items(ev: Evaluator, iterable: Any, most: int) -> list[Any]:
    return list(itertools.islice(items_of(ev, iterable), most))


def _is_long_vector(x: Any) -> bool:
    is_computed = type(x) is Array and x.ndim == 1 and not isinstance(x.atom, Const)
    return is_computed and len(x) >= _FEWEST_STACKED


def as_list(ev: Evaluator, iterable: Any = ()) -> list[Any]:
    """A new list of the items."""
    items: list[Any] = ev.heap.born([])
    if type(iterable) in (tuple, list):
        items += ev.heap.contents(iterable)
    elif _is_long_vector(iterable):
        snapshot = Storage(atom(iterable))
        items += [Entry(snapshot, k, python=False) for k in range(len(iterable))]
    elif isinstance(iterable, Generator):
        iterable.drain(lambda item: collectors.append(ev, items, item))
    elif isinstance(iterable, Map):
        for_each(ev, iterable, MethodType(list.append, items))
    else:
        items += items_of(ev, iterable)
    return items
