"""Indexing, and the methods of Python's lists, dicts, sets and deques."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, KeysView, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import (
    attributes,
    collectors,
    comparisons,
    conversions,
    forms,
    kinds,
    matrices,
    objects,
    opaque,
    recall,
)
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Range
from wengert.ir import INT, Const, emit
from wengert.library.values import Array, Scalar, Traced, concrete
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Frozen

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_ONLY_READ = {
    "copy", "count", "index", "keys", "values", "items", "union", "intersection", "difference",
    "symmetric_difference", "issubset", "issuperset", "isdisjoint", "__len__", "__iter__",
    "__contains__", "__reversed__", "__add__", "__mul__", "__rmul__", "__or__", "__ror__",
    "__and__", "__sub__", "__xor__", "get", "__getitem__", "__eq__",
}  # fmt: skip
_TAKE_A_KEY = {"add", "pop", "remove", "discard", "move_to_end", "__contains__"}
_TAKE_ITEMS = {"extend", "extendleft", "__init__", "__iadd__"}


def items(container: Any) -> Sequence[Any]:
    """What a real container holds, with no call of any method that a subclass has replaced."""
    if type(container) in (list, tuple):
        return container  # type: ignore[no-any-return]
    base: Any = kinds.compiled_base(type(container))
    return list(base.__iter__(container))


def entries(ev: Evaluator, mapping: Any) -> dict[Any, Any]:
    """The same for a dict, which may be from outside."""
    contents = ev.heap.contents(mapping)
    return {key: dict.__getitem__(contents, key) for key in items(contents)}


def as_keys(ev: Evaluator, iterable: Any) -> list[Any]:
    return [as_key(ev, x) for x in objects.as_list(ev, iterable)]


def as_key(ev: Evaluator, key: Any) -> Any:
    """A plain object to hash in place of this one."""
    if isinstance(key, kinds.VALUES):
        return concrete(key)
    if isinstance(key, tuple):
        return kinds.with_items(key, [as_key(ev, part) for part in key])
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


def _key_in(ev: Evaluator, thing: Any, key: Any) -> Any:
    """A key to look up. Where each path is traced, an integer is compared with those that exist.

    Any other one then stands for all that are missing.
    """
    is_integer = isinstance(key, Scalar) and key.dtype.kind == "i"
    if not (is_integer and ev.region and ev.region.choose) or isinstance(key.atom, Const):
        plain = as_key(ev, key)
        if isinstance(thing, dict) and ev.is_old(thing) and ev.assigns("[]"):
            _forbid_recall(ev, thing, key, plain)
        return plain
    if type(thing) not in (list, tuple, dict, set, frozenset):
        return as_key(ev, key)
    known = list(thing if type(thing) is frozenset else ev.heap.contents(thing))
    if isinstance(thing, list | tuple):
        known = list(range(-len(known), len(known)))
    if not all(isinstance(k, int | np.integer) for k in known):
        return as_key(ev, key)
    matches = (k for k in known if ev.decide(el.equal(el.convert(key.atom, INT), int(k))))
    return next(matches, max(known, default=0) + 1)


def _forbid_recall(ev: Evaluator, cache: Any, key: Any, plain: Any) -> None:
    parts = [
        x.handle if isinstance(x, kinds.Foreign) else x.atom
        for x in ev.leaves(key)
        if isinstance(x, kinds.Foreign) or (isinstance(x, Scalar) and x.atom.is_inexact)
    ]
    if parts and dict.__contains__(cache, plain):
        recall.forbid_rounded_key(parts)


def _array_index(ev: Evaluator, index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(_array_index(ev, part) for part in index)
    return conversions.for_numpy(ev, objects.as_index(ev, index))


def get_item(ev: Evaluator, thing: Any, index: Any) -> Any:
    if isinstance(thing, Traced):
        given = [thing, _array_index(ev, index)]
        return ev.wrapped(matrices.call(ev, operator.getitem, given, {}))
    if isinstance(thing, type) and not kinds.is_users(type(thing)):
        return thing[as_key(ev, index)]  # type: ignore[index]
    if ev.is_foreign(thing):
        return opaque.call(ev, operator.getitem, [thing, index], {}, opaque.Nature.PURE)
    if method := attributes.special(ev, thing, "__getitem__"):
        return ev.call(method, [index])
    return _get_plainly(ev, thing, index)


def _get_plainly(ev: Evaluator, thing: Any, index: Any) -> Any:
    if isinstance(thing, dict):
        return _get_entry(ev, thing, _key_in(ev, thing, index))
    if type(thing) is list and type(index) is int and index < 0:
        return collectors.from_end(ev, thing, index)
    if isinstance(thing, list) and type(index) is int and 0 <= index < list.__len__(thing):
        ev.heap.note_read(thing)
        return ev.heap.load(thing, index)
    index = objects.as_index(ev, index)
    if type(thing) is list and isinstance(index, Scalar) and index.dtype.kind == "i":
        if (found := collectors.at_counter(ev, thing, index)) is not MISSING:
            return found
    if isinstance(thing, Range):
        thing = thing.plain()
    elif isinstance(thing, list | tuple | collections.deque):
        thing = ev.heap.contents(thing)
        if isinstance(index, Scalar) and index.dtype.kind in "iu":
            if at := objects.stacked(items(thing), fewest=1):
                return at(index)
    lookup = getattr(kinds.compiled_base(type(thing)), "__getitem__", operator.getitem)
    found = lookup(thing, _key_in(ev, thing, index))
    return ev.heap.born(found) if isinstance(index, slice) else ev.wrapped(found, deep=False)


def _get_entry(ev: Evaluator, mapping: Any, key: Any) -> Any:
    value = ev.heap.load(mapping, key)
    if value is not MISSING:
        return value
    if method := attributes.special(ev, mapping, "__missing__"):
        return ev.call(method, [key])
    if isinstance(mapping, collections.defaultdict):
        factory = ev.heap.load(mapping, vars(collections.defaultdict)["default_factory"])
        if factory is not None:
            return _set_default(ev, mapping, key, ev.call(factory, []))
    raise KeyError(key)


def set_item(ev: Evaluator, thing: Any, index: Any, value: Any = MISSING) -> None:
    """Assign an item, or with MISSING delete it."""
    operands = [index] if value is MISSING else [index, value]
    function = operator.delitem if value is MISSING else operator.setitem
    if isinstance(thing, Traced):
        values = [conversions.for_numpy(ev, x) for x in operands[1:]]
        matrices.call(ev, function, [thing, _array_index(ev, index), *values], {})
    elif ev.is_foreign(thing):
        opaque.call(ev, function, [thing, *operands], {}, opaque.Nature.UNKNOWN, discards=True)
    elif method := attributes.special(ev, thing, f"__{function.__name__}__"):
        ev.call(method, operands)
    else:
        _set_plainly(ev, thing, index, value)


def _set_plainly(ev: Evaluator, thing: Any, index: Any, value: Any = MISSING) -> None:
    ev.before_changing(thing)
    key = as_key(ev, index if isinstance(thing, dict) else objects.as_index(ev, index))
    base: Any = kinds.compiled_base(type(thing))
    if isinstance(thing, dict):
        if value is MISSING and ev.heap.load(thing, key) is MISSING:
            raise KeyError(key)
        ev.heap.store(thing, key, value)
    elif not isinstance(thing, list | collections.deque):
        action = "deletion" if value is MISSING else "assignment"
        raise TypeError(f"'{kinds.type_of(thing).__name__}' object does not support item {action}")
    elif value is MISSING:
        base.__delitem__(ev.heap.mutable(thing), key)
    elif isinstance(key, slice):
        base.__setitem__(ev.heap.mutable(thing), key, objects.as_list(ev, value))
    elif isinstance(thing, list):
        length = list.__len__(ev.heap.contents(thing))
        if not -length <= operator.index(key) < length:
            raise IndexError("list assignment index out of range")
        ev.heap.store(thing, operator.index(key) % length, value)
    else:
        base.__setitem__(ev.heap.mutable(thing), key, value)


def contains(ev: Evaluator, thing: Any, item: Any) -> Any:
    if ev.is_foreign(thing):
        return opaque.call(ev, operator.contains, [thing, item], {}, opaque.Nature.PURE)
    if method := attributes.special(ev, thing, "__contains__"):
        return objects.as_bool(ev, ev.call(method, [item]))
    return _contains_plainly(ev, thing, item)


def _contains_plainly(ev: Evaluator, thing: Any, item: Any) -> Any:
    if isinstance(thing, Array):
        return objects.as_bool(ev, ev.call(operator.eq, [thing, item]).any())
    if isinstance(thing, dict):
        return ev.heap.load(thing, _key_in(ev, thing, item)) is not MISSING
    if isinstance(thing, set):
        return set.__contains__(ev.heap.contents(thing), _key_in(ev, thing, item))
    is_hashed = isinstance(thing, KeysView) and kinds.is_compiled(type(thing))
    if is_hashed or isinstance(thing, frozenset | str | bytes | range):
        return _key_in(ev, thing, item) in thing
    # Numbers in a sequence can be compared past a match; an iterator must stop at it.
    goes_on = isinstance(thing, list | tuple) and forms.is_numeric(item)
    found: Any = False
    for x in objects.items_of(ev, thing):
        found = found | comparisons.equal(ev, x, item)
        if found is True or (not goes_on and comparisons.decided(ev, found)):
            return True
        found = found if goes_on else False
    return found


def as_dict(ev: Evaluator, source: Any = (), /, **more: Any) -> dict[Any, Any]:
    if isinstance(source, dict) and not attributes.special(ev, source, "__iter__"):
        found = entries(ev, source)
    elif ev.call(hasattr, [source, "keys"]):
        keys = objects.as_list(ev, ev.call(ev.call(getattr, [source, "keys"]), []))
        found = {as_key(ev, key): get_item(ev, source, key) for key in keys}
    else:
        pairs = (objects.as_list(ev, pair) for pair in objects.items_of(ev, source))
        found = {as_key(ev, key): value for key, value in pairs}
    return ev.heap.born(found | more)  # type: ignore[no-any-return]


def _get(ev: Evaluator, mapping: Any, key: Any, default: Any = None) -> Any:
    value = ev.heap.load(mapping, _key_in(ev, mapping, key))
    return default if value is MISSING else value


def _set_default(ev: Evaluator, mapping: Any, key: Any, default: Any = None) -> Any:
    ev.before_changing(mapping)
    ev.heap.store(mapping, as_key(ev, key), value := _get(ev, mapping, key, default))
    return value


def _update(ev: Evaluator, mapping: Any, /, *args: Any, **kwargs: Any) -> None:
    for key, value in as_dict(ev, *args, **kwargs).items():
        ev.heap.store(mapping, key, value)


def _start_default_dict(
    ev: Evaluator, mapping: Any, factory: Any = None, /, *args: Any, **kwargs: Any
) -> None:
    collections.defaultdict.__init__(mapping, factory)
    _update(ev, mapping, *args, **kwargs)


def _start_deque(ev: Evaluator, target: Any, iterable: Any = (), maxlen: Any = None) -> None:
    collections.deque.__init__(ev.heap.mutable(target), objects.as_list(ev, iterable), maxlen)


def _search(name: str, ev: Evaluator, sequence: Any, item: Any, *bounds: Any) -> Any:
    """`index`, `count` or `remove`."""
    candidates = [comparisons.Compared(ev, x) for x in items(ev.heap.contents(sequence))]
    wanted = comparisons.Compared(ev, item)
    if name == "count":
        return candidates.count(wanted)
    try:
        position = candidates.index(wanted, *bounds)
    except ValueError:
        kind = kinds.compiled_base(type(sequence)).__name__
        raise ValueError(f"{kind}.{name}(x): x not in {kind}") from None
    return _set_plainly(ev, sequence, position) if name == "remove" else position


def _extend(ev: Evaluator, target: list[Any], iterable: Any) -> None:
    for item in objects.as_list(ev, iterable):
        collectors.append(ev, target, item)


def _sort(ev: Evaluator, target: list[Any], **options: Any) -> None:
    _set_plainly(ev, target, slice(None), ev.call(sorted, [target], options))


_SEQUENCES = (list, tuple, collections.deque)
_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (list, "append"): collectors.append,
    (list, "extend"): _extend,
    (list, "sort"): _sort,
    (dict, "get"): _get,
    (dict, "setdefault"): _set_default,
    (dict, "update"): _update,
    (dict, "__init__"): _update,
    (collections.defaultdict, "__init__"): _start_default_dict,
    (collections.deque, "__init__"): _start_deque,
}
for _kind in (dict, *_SEQUENCES):
    _METHODS[_kind, "__getitem__"] = _get_plainly
    _METHODS[_kind, "__contains__"] = _contains_plainly
    _METHODS[_kind, "__setitem__"] = _METHODS[_kind, "__delitem__"] = _set_plainly
for _kind in _SEQUENCES:
    for _name in ("index", "count", "remove"):
        _METHODS[_kind, _name] = functools.partial(_search, _name)


def call_method(ev: Evaluator, method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A compiled method of a container or a tuple, which is the first argument."""
    container, *rest = args
    name = method.__name__
    only_reads = name in _ONLY_READ or isinstance(container, tuple)
    if not only_reads:
        ev.before_changing(container)
    for kind in type(container).__mro__:
        if (kind, name) in _METHODS:
            return _METHODS[kind, name](ev, *args, **kwargs)
    if isinstance(container, dict | set) and name in _TAKE_A_KEY:
        rest[:1] = [as_key(ev, key) for key in rest[:1]]
    elif name.startswith("__") and name not in _TAKE_ITEMS:
        rest = [ev.heap.contents(x) if isinstance(x, kinds.CONTAINERS) else x for x in rest]
    elif isinstance(container, set):
        rest = [as_keys(ev, x) for x in rest]
    elif name in _TAKE_ITEMS:
        rest = [objects.as_list(ev, x) for x in rest]
    target = ev.heap.contents(container) if only_reads else ev.heap.mutable(container)
    found = method(target, *rest, **kwargs)
    if found is target:
        return container
    return ev.heap.born(found) if only_reads else found
