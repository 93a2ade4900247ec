"""Formatting. A traced number is formatted at run time, so that printing it needs no guard."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wengert.capture import kinds, opaque
from wengert.capture.attributes import special
from wengert.capture.iteration import Range

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_METHODS = {
    format: ("__format__", "__str__", "__repr__"),
    str: ("__str__", "__repr__"),
    repr: ("__repr__",),
}


def call(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A function that makes a string of its arguments."""
    args = [x.plain() if isinstance(x, Range) else x for x in args]
    for name in _METHODS.get(function, ()) if args else ():
        if (method := special(ev, args[0], name)) is None:
            continue
        written_by = getattr(method, "__func__", method)
        if kinds.is_unreadable(written_by) or kinds.is_frozen(written_by):
            break
        specification = args[1] if len(args) > 1 else ""
        if name == "__format__":
            return ev.call(method, [specification])
        if isinstance(specification, str) and specification == "":
            return ev.call(method, [])
    if ev.is_plain((*args, *kwargs.values())):
        return function(*args, **kwargs)
    label = "a number that was turned into text"
    return opaque.call(ev, function, args, kwargs, opaque.Nature.TEXT, label)
