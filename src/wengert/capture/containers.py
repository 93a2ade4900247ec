"""Indexing, and the methods of Python's lists, dicts, sets and deques."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from wengert.capture import collectors, kinds, objects, opaque
from wengert.capture.attributes import special
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Range
from wengert.ir import emit
from wengert.library import registry
from wengert.library.values import Array, Scalar, Traced, concrete
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Frozen

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_ONLY_READ = {
    "copy", "count", "index", "keys", "values", "items", "union", "intersection", "difference",
    "symmetric_difference", "issubset", "issuperset", "isdisjoint", "__len__", "__iter__",
    "__contains__", "__repr__", "__eq__", "__reversed__", "__reduce_ex__",
}  # fmt: skip


def as_key(ev: Evaluator, key: Any) -> Any:
    """A plain object to hash in place of this one."""
    if isinstance(key, kinds.VALUES):
        return concrete(key)
    if isinstance(key, tuple):
        return kinds.rebuilt_tuple(type(key), [as_key(ev, part) for part in key])
    if isinstance(key, kinds.Foreign):
        plain = ev.journal.handles[int(ev.peek(key.handle))]
        refusal = opaque.refusal_for(
            "a value that is used as a key", "it was made by compiled code"
        )
        emit(Frozen(refusal), [key.handle, el.TRUE])
        bool(opaque.call(ev, operator.eq, [key, plain], {}, opaque.Nature.PURE))  # The guard.
        return plain
    if isinstance(key, Array):
        raise TypeError("unhashable type: 'numpy.ndarray'")
    ev.heap.pin_identity(key)
    return key.plain() if isinstance(key, Range) else concrete(key)


def _array_index(ev: Evaluator, index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(_array_index(ev, part) for part in index)
    return index.plain() if isinstance(index, Range) else ev.heap.resolved(index)


def get_item(ev: Evaluator, thing: Any, index: Any) -> Any:
    if isinstance(thing, Traced):
        return ev.wrapped(registry.call(operator.getitem, [thing, _array_index(ev, index)], {}))
    if isinstance(thing, type):
        return thing[index]  # type: ignore[index]
    if ev.is_foreign(thing):
        return opaque.call(ev, operator.getitem, [thing, index], {}, opaque.Nature.PURE)
    if method := special(ev, thing, "__getitem__"):
        return ev.call(method, [index])
    return _get_plainly(ev, thing, index)


def _get_plainly(ev: Evaluator, thing: Any, index: Any) -> Any:
    if isinstance(thing, dict):
        return _get_entry(ev, thing, as_key(ev, index))
    if isinstance(thing, list) and type(index) is int and 0 <= index < len(thing):
        ev.heap.note_read(thing)
        return ev.heap.load(thing, index)
    items = ev.heap.contents(thing) if isinstance(thing, kinds.CONTAINERS) else thing
    if isinstance(index, Scalar) and isinstance(items, list | tuple) and index.dtype.kind in "iu":
        if at := objects.stacked(items, fewest=1):
            return at(index)
    found = (items.plain() if isinstance(items, Range) else items)[as_key(ev, index)]
    return ev.heap.born(found) if isinstance(index, slice) else ev.wrapped(found, deep=False)


def _get_entry(ev: Evaluator, mapping: Any, key: Any) -> Any:
    value = ev.heap.load(mapping, key)
    if value is not MISSING:
        return value
    if method := special(ev, mapping, "__missing__"):
        return ev.call(method, [key])
    if isinstance(mapping, collections.defaultdict) and mapping.default_factory:
        factory = ev.heap.load(mapping, vars(collections.defaultdict)["default_factory"])
        return _set_default(ev, mapping, key, ev.call(factory, []))
    raise KeyError(key)


def set_item(ev: Evaluator, thing: Any, index: Any, value: Any = MISSING) -> None:
    """Assign an item, or with MISSING delete it."""
    operands = [index] if value is MISSING else [index, value]
    function = operator.delitem if value is MISSING else operator.setitem
    if isinstance(thing, Traced):
        registry.call(
            function, [thing, _array_index(ev, index), *map(ev.heap.resolved, operands[1:])], {}
        )
    elif ev.is_foreign(thing):
        opaque.call(ev, function, [thing, *operands], {}, opaque.Nature.UNKNOWN, discards=True)
    elif method := special(ev, thing, f"__{function.__name__}__"):
        ev.call(method, operands)
    else:
        _set_plainly(ev, thing, index, value)


def _set_plainly(ev: Evaluator, thing: Any, index: Any, value: Any = MISSING) -> None:
    key = as_key(ev, index)
    if isinstance(thing, dict):
        if value is MISSING and ev.heap.load(thing, key) is MISSING:
            raise KeyError(key)
        ev.heap.store(thing, key, value)
    elif value is MISSING:
        del ev.heap.mutable(thing)[key]
    elif isinstance(thing, list) and not isinstance(key, slice):
        if not -len(items := ev.heap.contents(thing)) <= key < len(items):
            raise IndexError("list assignment index out of range")
        ev.heap.store(thing, operator.index(key) % len(items), value)
    else:
        ev.heap.mutable(thing)[key] = (
            objects.as_list(ev, value) if isinstance(key, slice) else value
        )


def contains(ev: Evaluator, thing: Any, item: Any) -> Any:
    if ev.is_foreign(thing):
        return opaque.call(ev, operator.contains, [thing, item], {}, opaque.Nature.PURE)
    if method := special(ev, thing, "__contains__"):
        return objects.as_bool(ev, ev.call(method, [item]))
    if isinstance(thing, Array):
        return objects.as_bool(ev, (thing == item).any())
    if isinstance(thing, dict):
        return ev.heap.load(thing, as_key(ev, item)) is not MISSING
    if (
        isinstance(thing, set | frozenset | str | bytes | range)
        or type(thing).__name__ == "dict_keys"
    ):
        return as_key(ev, item) in ev.heap.contents(thing)
    found: Any = False
    for x in objects.items_of(ev, thing):
        if (
            x is item
            or (found := found | objects.as_bool(ev, ev.call(operator.eq, [x, item]))) is True
        ):
            return True
    return found


def as_dict(ev: Evaluator, source: Any = (), /, **more: Any) -> dict[Any, Any]:
    if isinstance(source, dict):
        found = dict(ev.heap.contents(source))
    elif ev.call(hasattr, [source, "keys"]):
        keys = objects.as_list(ev, ev.call(ev.call(getattr, [source, "keys"]), []))
        found = {as_key(ev, key): get_item(ev, source, key) for key in keys}
    else:
        pairs = (objects.as_list(ev, pair) for pair in objects.items_of(ev, source))
        found = {as_key(ev, key): value for key, value in pairs}
    return ev.heap.born(found | more)  # type: ignore[no-any-return]


def _get(ev: Evaluator, mapping: Any, key: Any, default: Any = None) -> Any:
    value = ev.heap.load(mapping, as_key(ev, key))
    return default if value is MISSING else value


def _set_default(ev: Evaluator, mapping: Any, key: Any, default: Any = None) -> Any:
    ev.heap.store(mapping, as_key(ev, key), value := _get(ev, mapping, key, default))
    return value


def _update(ev: Evaluator, mapping: Any, /, *args: Any, **kwargs: Any) -> None:
    for key, value in as_dict(ev, *args, **kwargs).items():
        ev.heap.store(mapping, key, value)


def _extend(ev: Evaluator, target: list[Any], iterable: Any) -> None:
    for item in objects.as_list(ev, iterable):
        collectors.append(ev, target, item)


def _sort(ev: Evaluator, target: list[Any], **options: Any) -> None:
    ev.heap.mutable(target)[:] = ev.call(sorted, [target], options)


_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (list, "append"): collectors.append,
    (list, "extend"): _extend,
    (list, "sort"): _sort,
    (dict, "get"): _get,
    (dict, "setdefault"): _set_default,
    (dict, "update"): _update,
    (dict, "__init__"): _update,
    **{(kind, "__getitem__"): _get_plainly for kind in (list, dict)},
    **{
        (kind, name): _set_plainly
        for kind in (list, dict)
        for name in ("__setitem__", "__delitem__")
    },
}


def call_method(ev: Evaluator, method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A compiled method of a container, which is the first argument."""
    container, *rest = args
    name = method.__name__
    for kind in (list, dict):
        if isinstance(container, kind) and (kind, name) in _METHODS:
            if name != "__init__" or type(container) is not collections.defaultdict:
                return _METHODS[kind, name](ev, *args, **kwargs)
    if isinstance(container, dict | set) and name in (
        "add",
        "pop",
        "remove",
        "discard",
        "__contains__",
    ):
        rest[:1] = [as_key(ev, key) for key in rest[:1]]
    elif name in ("extend", "extendleft", "update", "__init__") and rest and not callable(rest[0]):
        rest[0] = objects.as_list(ev, rest[0])
    elif isinstance(container, set):
        rest = [ev.heap.contents(x) for x in rest]
    target = ev.heap.contents(container) if name in _ONLY_READ else ev.heap.mutable(container)
    found = method(target, *rest, **kwargs)
    return ev.heap.born(found) if name in _ONLY_READ else found
