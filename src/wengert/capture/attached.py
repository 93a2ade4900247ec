"""Finding what users have attached to a function, and keeping programs in step with it.

Programs are shared among functions of one *kind*: the same code, or callables of the same class.
Once one of a kind has an attachment, a call of any of them is guarded on which it is.
"""

from __future__ import annotations

import types
import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from wengert.capture import kinds, variants

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


class Attachment(kinds.Constant):
    """It takes over the calls of one function."""

    function: Any

    def call(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        raise NotImplementedError


_attachments: weakref.WeakValueDictionary[Hashable, Attachment] = weakref.WeakValueDictionary()
_kept: dict[Hashable, Attachment] = {}  # Of functions that cannot hold their own.
_kinds: set[Hashable] = set()
OTHERS = object()  # The key of what a rule attaches to the functions that have nothing else.


def _parts(function: Any) -> tuple[Any, Any]:
    """A bound method is a new object at each access. This is what stays the same."""
    if isinstance(function, types.MethodType):
        return function.__func__, function.__self__
    if type(function) in kinds.BUILTIN_METHODS:
        unbound = getattr(type(function.__self__), function.__name__, None)
        if isinstance(unbound, types.MethodDescriptorType):
            return unbound, function.__self__
    return function, None


def key_of(function: Any) -> Hashable:
    return tuple(map(id, _parts(function)))


def _kind_of(function: Any) -> Hashable:
    inner = _parts(function)[0]
    if type(inner) is types.FunctionType:
        return id(inner.__code__)
    is_unique = isinstance(inner, (*kinds.SINGLETONS, types.BuiltinFunctionType))
    return id(inner if is_unique else type(inner))


def of(function: Any) -> Attachment | None:
    return _attachments.get(key_of(function))


def attach(attachment: Attachment) -> None:
    function, key = attachment.function, key_of(attachment.function)
    _attachments[key] = attachment
    if type(function) is types.FunctionType and not kinds.is_frozen(function):
        vars(function)["_wengert_rules"] = attachment  # So it is pickled, and freed, with it.
    else:
        _kept[key] = attachment
    _kinds.add(kind := _kind_of(function))
    variants.drop_callers_of(kind)


def method_of(ev: Evaluator, thing: Any, method: Any) -> Any:
    """A method of a foreign object, bound, if one of its kind has an attachment; or None."""
    ev.called.add(kind := _kind_of(method))
    return types.MethodType(ev.heap.known(method, ""), thing) if kind in _kinds else None


def member_of(ev: Evaluator, thing: Any, name: str) -> Any:
    """The same for a function that the object itself holds, as a library of ctypes does."""
    if id(thing) not in ev.heap.outside or not type(thing).__dictoffset__:
        return None
    if not callable(member := vars(thing).get(name)):
        return None
    ev.called.add(_kind_of(member))
    return ev.heap.load(ev.heap.permanent(thing, "__dict__"), name, name) if of(member) else None


def find(ev: Evaluator, function: Any) -> Attachment | None:
    found = own_of(ev, function)
    return found or (ev.attachments.get(OTHERS) if type(function) is types.FunctionType else None)


def own_of(ev: Evaluator, function: Any) -> Attachment | None:
    ev.called.add(kind := _kind_of(function))
    if ev.attachments and (own := ev.attachments.get(key_of(function))):
        return own
    if kind not in _kinds:
        return None
    for part in _parts(function):
        ev.heap.pin_identity(part)
    return of(function)
