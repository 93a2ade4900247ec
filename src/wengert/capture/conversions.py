"""What NumPy and `math` make of the user's own objects."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import attributes, containers, kinds, objects
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Range
from wengert.library.arithmetic import IN_PLACE, UFUNCS
from wengert.library.families import family_of
from wengert.library.values import Array, Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_DEEPEST = 32  # Of nested sequences; a list may hold itself.
_SIMPLE = (Traced, *kinds.VALUES, *kinds.SINGLETONS)


def for_numpy(ev: Evaluator, x: Any, depth: int = 0) -> Any:
    """Whatever NumPy would read as an array, as arrays, lists and tuples that a rule can read."""
    if isinstance(x, _SIMPLE) or depth > _DEEPEST or ev.is_foreign(x) or family_of(type(x)):
        return x
    if isinstance(x, Range):
        return x.plain()
    if method := attributes.special(ev, x, "__array__"):
        return ev.call(method, [])
    if isinstance(x, list | tuple | collections.deque):
        items = containers.items(ev.heap.contents(x))
    elif _is_sequence(ev, x):
        items = objects.as_list(ev, x)
    else:
        return x
    items = [for_numpy(ev, item, depth + 1) for item in items]
    return kinds.with_items(x, items) if isinstance(x, tuple) else items


def _is_sequence(ev: Evaluator, x: Any) -> bool:
    if isinstance(x, Mapping) or kinds.is_numerical(type(x)):  # `np.r_` only looks like one.
        return False
    return all(attributes.special(ev, x, name) for name in ("__len__", "__getitem__"))


def for_math(ev: Evaluator, function: Any, x: Any) -> Any:
    if isinstance(x, _SIMPLE):
        return x
    for name in (f"__{function.__name__}__", "__float__", "__index__"):  # The first: `__floor__`.
        if method := attributes.special(ev, x, name):
            return ev.call(method, [])
    return for_numpy(ev, x)


def overridden(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of an argument's `__array_ufunc__` or `__array_function__`, or NotImplemented."""
    if isinstance(function, np.ufunc):
        return _ufunc_overridden(ev, function, "__call__", args, kwargs)
    if getattr(function, "__objclass__", None) is np.ufunc and args:  # `np.add.reduce`
        return _ufunc_overridden(ev, args[0], function.__name__, args[1:], kwargs)
    if type(function) is type(np.sum):
        for x in _objects_among(ev, [*args, *kwargs.values()]):
            if method := attributes.special(ev, x, "__array_function__"):
                named = ev.heap.born(dict(kwargs))
                return ev.call(method, [function, (type(x),), tuple(args), named])
    return NotImplemented


def _ufunc_overridden(
    ev: Evaluator, ufunc: np.ufunc, name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    out = kwargs.get("out")
    outs = () if out is None else out if isinstance(out, tuple) else (out,)
    for x in (*args, *outs):
        if isinstance(x, _SIMPLE):
            continue
        if name == "__call__" and not kwargs and (family := family_of(kinds.type_of(x))):
            if not any(map(kinds.is_tensor, args)):
                return family.ufunc(ufunc, *args)
        if method := attributes.special(ev, x, "__array_ufunc__"):
            return ev.call(method, [ufunc, name, *args], kwargs | ({"out": outs} if outs else {}))
    return NotImplemented


def _objects_among(ev: Evaluator, values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    """Those in a sequence count too, as `np.concatenate` and `np.block` have it."""
    for x in values:
        if type(x) in (list, tuple) and depth < 2:
            yield from _objects_among(ev, ev.heap.contents(x), depth + 1)
        elif not isinstance(x, _SIMPLE):
            yield x


def numpy_operator(ev: Evaluator, function: Any, first: Any, second: Any) -> Any:
    """An operator with NumPy on the left and the user's object on the right.

    NumPy seldom leaves it to the object's reflected method; NotImplemented means that it does.
    """
    ufunc = UFUNCS.get(IN_PLACE.get(function, function))
    override = attributes.lookup(ev, type(second), "__array_ufunc__")
    if ufunc is None or override is None:
        return NotImplemented
    if kinds.type_of(first) is np.matrix and ufunc is np.multiply:
        if attributes.lookup(ev, type(second), "__rmul__") is not MISSING:
            return NotImplemented
    if override is not MISSING:
        writes = function in IN_PLACE and isinstance(first, Array)
        return ev.call(ufunc, [first, second], {"out": first} if writes else {})
    if attributes.lookup(ev, type(second), "__array_priority__") is not MISSING:
        return NotImplemented
    converted = for_numpy(ev, second)
    if converted is not second or isinstance(first, Array):
        return ev.call_rule(function, [first, converted], {})
    return objects.operate(ev, function, first.item(), second)
