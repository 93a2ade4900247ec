"""What real objects hold, read and written with no call of any method of theirs."""

import collections
import types
from typing import Any

from wengert.capture import kinds
from wengert.capture.bytecode import MISSING

CELL = "cell_contents"


def raw_get(owner: Any, key: Any) -> Any:
    """What a slot really holds. The key of an entry in `__slots__` is its descriptor."""
    try:
        if isinstance(key, types.MemberDescriptorType) and not isinstance(owner, Overlay):
            return key.__get__(owner)
        if isinstance(owner, dict):
            return dict.get(owner, key, MISSING)
        if isinstance(owner, list):
            return list.__getitem__(owner, key)
        return vars(owner).get(key, MISSING) if isinstance(owner, type) else getattr(owner, key)
    except (AttributeError, ValueError):  # An unset slot, an empty cell.
        return MISSING


def raw_set(owner: Any, key: Any, value: Any) -> None:
    if isinstance(key, types.MemberDescriptorType):
        if value is not MISSING:
            key.__set__(owner, value)
        elif raw_get(owner, key) is not MISSING:
            key.__delete__(owner)
    elif isinstance(owner, dict | list):
        base = _base(owner)
        if value is not MISSING:
            base.__setitem__(owner, key, value)
        elif base.__contains__(owner, key):
            base.__delitem__(owner, key)
    elif value is not MISSING:
        setattr(owner, key, value)
    elif raw_get(owner, key) is not MISSING:
        delattr(owner, key)


def plain_name(owner: Any, key: Any) -> str | None:
    """The name of a slot, if `owner.name` is sure to reach it and to run no code."""
    kind = type(owner)
    if not (
        isinstance(key, types.MemberDescriptorType) and all(map(kinds.is_frozen, kind.__mro__))
    ):
        return None
    hooks = ("__getattr__", "__getattribute__", "__setattr__")
    is_hooked = any(hook in vars(cls) for cls in kind.__mro__[:-1] for hook in hooks)
    name = key.__name__
    return name if not is_hooked and getattr(kind, name, None) is key else None


def slots_of(thing: Any) -> list[Any]:
    """The keys of an object's state, apart from its items and its `__dict__`."""
    if isinstance(thing, types.CellType):
        return [CELL]
    return [
        slot
        for cls in type(thing).__mro__
        if not kinds.is_compiled(cls) or cls is collections.defaultdict
        for slot in vars(cls).values()
        if isinstance(slot, types.MemberDescriptorType)
    ]


def _base(container: Any) -> Any:
    """The class whose methods bypass those that a container's own class has replaced."""
    return kinds.compiled_base(type(container))


def members(container: Any) -> tuple[Any, ...]:
    """The items of a sequence or set, or the keys of a dict."""
    return tuple(_base(container).__iter__(container))


def refill(container: Any, contents: Any) -> None:
    base = _base(container)
    base.clear(container)
    if isinstance(container, dict):
        for key, value in contents.items():
            base.__setitem__(container, key, value)
    else:
        (base.update if isinstance(container, set) else base.extend)(container, contents)


def plain_copy(container: Any) -> Any:
    base = _base(container)
    if base is collections.deque:
        return base(members(container), container.maxlen)
    copied, keys = base(), members(container)
    is_dict = isinstance(container, dict)
    refill(copied, {key: raw_get(container, key) for key in keys} if is_dict else keys)
    return copied


class Overlay(dict[Any, Any]):
    """The slots of an outside object, as the function sees them."""


def snapshot(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [x for key in members(container) for x in (key, raw_get(container, key))]
    return list(members(container))


def same_contents(container: Any, before: list[Any]) -> bool:
    now = snapshot(container)
    return len(now) == len(before) and all(a is b for a, b in zip(now, before))
