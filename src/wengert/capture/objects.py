"""Python's operators, truth and iteration, for any mix of traced values and other objects."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import collectors, forms, kinds, opaque, prelude, text
from wengert.capture.attributes import special
from wengert.capture.generators import Generator
from wengert.capture.iteration import Cursor, Iteration, ListCursor, Range, length_and_items
from wengert.ir import Atom, Const
from wengert.library import registry, values
from wengert.library.arithmetic import IN_PLACE
from wengert.library.operands import as_array, extent_value, is_python_number, row_of
from wengert.library.values import Array, Scalar, Traced, new_scalar
from wengert.library.views import View

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_FEWEST_STACKED = 9


def operate(ev: Evaluator, function: Any, *operands: Any) -> Any:
    """A unary or binary operator, or a builtin like `abs` or `float` that has a special method."""
    if all(isinstance(x, kinds.VALUES) for x in operands):
        return ev.wrapped(function(*operands))
    if not all(isinstance(x, (Traced, *kinds.VALUES)) for x in operands):
        found = _by_special_methods(ev, function, operands)
        if found is not NotImplemented:
            return found
    first = operands[0]
    if isinstance(first, list) and function is operator.iadd:
        ev.call(list.extend, operands)
        return first
    if kinds.type_of(first) is str and function in (operator.mod, operator.add, operator.iadd):
        return text.call(ev, function, operands, {})
    if any(map(ev.is_foreign, operands)):
        changes = (
            function in IN_PLACE
            and ev.is_foreign(first)
            and not issubclass(kinds.type_of(first), kinds.VALUES)
        )
        if function in IN_PLACE and isinstance(first, Array):
            first[...] = operate(ev, IN_PLACE[function], *operands)
            return first
        return opaque.call(
            ev, function, operands, {}, opaque.Nature.UNKNOWN if changes else opaque.Nature.PURE
        )
    if any(isinstance(x, Traced) for x in operands):
        return ev.wrapped(registry.call(function, [ev.heap.resolved(x) for x in operands], {}))
    plain = [ev.heap.contents(x) if isinstance(x, kinds.CONTAINERS) else x for x in operands]
    if function in IN_PLACE and isinstance(first, kinds.CONTAINERS):
        function(ev.heap.mutable(first), *plain[1:])
        return first
    if any(isinstance(x, kinds.CONTAINERS) or isinstance(x, tuple) for x in operands):
        if any(
            kinds.is_number(x) and not is_python_number(x) and x.dtype.kind in "fc"
            for x in operands
        ):
            return ev.wrapped(registry.call(function, [ev.heap.resolved(x) for x in operands], {}))
        if function in (operator.eq, operator.ne):
            plain = [ev.heap.resolved(x) for x in plain]
        return ev.heap.born(function(*plain))
    if function in (operator.eq, operator.ne):
        return (
            is_same(ev, *operands) == (function is operator.eq)
            if kinds.is_transparent(type(first))
            else function(*operands)
        )
    return function(*plain)


def _by_special_methods(ev: Evaluator, function: Any, operands: tuple[Any, ...]) -> Any:
    name = function.__name__.rstrip("_")
    first, *rest = operands
    attempts = [(first, f"__{name}__", rest)]
    if function in IN_PLACE:
        attempts.append((first, f"__{(name := name[1:])}__", rest))
    if len(rest) == 1 and function is not round:
        reflected = (rest[0], f"__{_MIRRORED.get(name, 'r' + name)}__", [first])
        overrides = type(rest[0]) is not type(first) and isinstance(rest[0], type(first))
        attempts.insert(len(attempts) - overrides, reflected)
    for receiver, method_name, arguments in attempts:
        if method := special(ev, receiver, method_name):
            if (found := ev.call(method, arguments)) is not NotImplemented:
                return found
    if (
        function is operator.ne
        and (found := _by_special_methods(ev, operator.eq, operands)) is not NotImplemented
    ):
        return negation(ev, found)
    return NotImplemented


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
    elif a is not b and not isinstance(a, kinds.VALUES) and not isinstance(b, kinds.VALUES):
        if isinstance(a, kinds.Foreign) or isinstance(b, kinds.Foreign):
            return opaque.call(ev, operator.is_, [a, b], {}, opaque.Nature.QUERY)
        ev.heap.pin_identity(a)
        ev.heap.pin_identity(b)
    return a is b


def truth(ev: Evaluator, thing: Any) -> bool | Atom:
    if isinstance(thing, kinds.VALUES):
        return bool(thing)
    if isinstance(thing, Traced):
        condition = values.truth(thing)
        return bool(condition.value) if isinstance(condition, Const) else condition
    if ev.is_foreign(thing):
        return truth(ev, opaque.call(ev, bool, [thing], {}, opaque.Nature.PURE))
    if method := special(ev, thing, "__bool__") or special(ev, thing, "__len__"):
        return truth(ev, ev.call(method, []))
    return (
        truth(ev, length(ev, thing))
        if isinstance(thing, (Range, *kinds.CONTAINERS))
        else bool(thing)
    )


def as_bool(ev: Evaluator, thing: Any = False) -> Any:
    found = truth(ev, thing)
    return Scalar(found, python=True) if isinstance(found, Atom) else found


def negation(ev: Evaluator, thing: Any) -> Any:
    found = truth(ev, thing)
    return Scalar(~found, python=True) if isinstance(found, Atom) else not found


def length(ev: Evaluator, thing: Any) -> Any:
    if isinstance(thing, Range):
        return extent_value(length_and_items(thing)[0])
    if isinstance(thing, list) and not special(ev, thing, "__len__"):
        return ev.heap.length(thing)
    return operate(ev, len, thing)


def advancing(ev: Evaluator) -> Callable[[Any], None]:
    return lambda iterator: ev.heap.require_young(
        iterator, "it advances an iterator that was made before it"
    )


def iterate(ev: Evaluator, thing: Any) -> Any:
    """`iter(thing)`."""
    if isinstance(thing, Iteration):
        return thing
    if isinstance(thing, range | Range | Array):
        return ev.heap.born(Cursor(*length_and_items(thing), advancing(ev)))
    if isinstance(thing, Scalar):
        raise TypeError(f"'{thing.python_type.__name__}' object is not iterable")
    if ev.is_foreign(thing):
        if hasattr(kinds.type_of(thing), "__next__"):
            return thing
        return opaque.call(ev, iter, [thing], {}, opaque.Nature.QUERY)
    if method := special(ev, thing, "__iter__"):
        return ev.call(method, [])
    if isinstance(thing, list | tuple):
        contents = (lambda: thing) if isinstance(thing, tuple) else lambda: ev.heap.contents(thing)
        return ev.heap.born(ListCursor(contents, stacked, advancing(ev)))
    if not isinstance(thing, dict) and special(ev, thing, "__getitem__"):
        return ev.call(prelude.by_index, [thing])
    iterator = iter(ev.heap.contents(thing) if isinstance(thing, kinds.CONTAINERS) else thing)
    return iterator if iterator is thing else ev.heap.born(iterator)


def stacked(items: Any, fewest: int = _FEWEST_STACKED) -> Callable[[Any], Any] | None:
    """A way to index a sequence by a traced integer, if it holds like numbers or an array's rows."""
    if len(items) < fewest:
        return None
    if all(map(forms.is_numeric, items)) and len(set(map(kinds.type_of, items))) == 1:
        vector, is_python = as_array(items), is_python_number(items[0])
        return lambda k: new_scalar(as_array(vector[k]).atom, is_python)
    rows = [row_of(item) for item in items]
    if rows[0] is not None and rows == [(rows[0][0], rows[0][1] + k) for k in range(len(rows))]:
        return Array(View.of(rows[0][0]))[rows[0][1] : rows[0][1] + len(rows)].__getitem__  # type: ignore[no-any-return]
    return None


def advance(ev: Evaluator, iterator: Any) -> Any:
    """`next(iterator)`."""
    if isinstance(iterator, Iteration):
        return next(iterator)
    if ev.is_foreign(iterator):
        return opaque.call(ev, next, [iterator], {}, opaque.Nature.UNKNOWN)
    if method := special(ev, iterator, "__next__"):
        return ev.call(method, [])
    advancing(ev)(iterator)
    return ev.wrapped(next(iterator), deep=False)


def items_of(ev: Evaluator, iterable: Any) -> Any:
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


def as_list(ev: Evaluator, iterable: Any = ()) -> list[Any]:
    """A new list of the items."""
    if type(iterable) in (tuple, list):
        return ev.heap.born(list(ev.heap.contents(iterable)))  # type: ignore[no-any-return]
    items: list[Any] = ev.heap.born([])
    if isinstance(iterable, Generator):
        iterable.drain(lambda item: collectors.append(ev, items, item))
    else:
        items += items_of(ev, iterable)
    return items
