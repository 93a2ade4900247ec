"""Lists, dicts and plain instances that the function made, seen as their parts.

One new record can stand for any of several with like parts, so long as none of them is changed
afterwards. That is how `state = State(...)` is carried round a loop.
"""

import types
from typing import Any

from wengert.capture import kinds
from wengert.capture.slots import raw_get, raw_set, slots_of
from wengert.library.families import family_of

_MOST_PARTS = 64


def parts_of(value: Any) -> dict[Any, Any] | None:
    """By position, key, attribute or slot. None for anything but a tuple or a record."""
    kind = type(value)
    if isinstance(value, tuple):
        attributes = {"__dict__": vars(value)} if kinds.has_attributes(value) else {}
        return dict[Any, Any](enumerate(value)) | attributes
    if kind in (list, dict):
        parts = dict(enumerate(value)) if kind is list else dict(value)
    elif kind is types.SimpleNamespace or (_is_data(kind) and kinds.compiled_base(kind) is object):
        parts = {slot: raw_get(value, slot) for slot in slots_of(value)}
        parts |= getattr(value, "__dict__", {})
    else:
        return None
    return parts if len(parts) <= _MOST_PARTS else None


def _is_data(kind: type) -> bool:
    """Of wengert's own classes, only those with `__record__` are not the evaluator's machinery."""
    is_marked = hasattr(kind, "__record__")
    return bool(is_marked or kinds.is_users(kind) or kinds.is_numerical(kind) or family_of(kind))


def assemble(kind: type, parts: dict[Any, Any]) -> Any:
    if issubclass(kind, tuple):
        made = kinds.rebuilt_tuple(kind, [x for key, x in parts.items() if key != "__dict__"])
        if "__dict__" in parts:
            object.__setattr__(made, "__dict__", parts["__dict__"])
        return made
    if kind in (list, dict):
        return kind(parts.values() if kind is list else parts)
    base: Any = kinds.compiled_base(kind)
    made = base.__new__(kind)
    for key, part in parts.items():
        raw_set(made.__dict__ if isinstance(key, str) else made, key, part)
    return made
