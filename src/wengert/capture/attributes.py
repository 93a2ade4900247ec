"""Python's attribute protocol, over the heap."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

from wengert.capture import kinds, opaque
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Iteration, Range
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.values import Array, Method, Traced, attribute_of

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


def lookup(ev: Evaluator, cls: type, name: str, after: type | None = None) -> Any:
    """A class attribute, along the method resolution order."""
    order = cls.__mro__
    for base in order[order.index(after) + 1 :] if after else order:
        if base is not object or name in vars(object):
            found = ev.heap.load(ev.heap.known(base, base.__name__), name, name)
            if found is not MISSING:
                return found
    return MISSING


def special(ev: Evaluator, thing: Any, name: str) -> Any:
    """A special method that is written in Python, bound; or None."""
    kind = type(thing)
    if kinds.is_compiled(kind) or isinstance(thing, (Traced, Iteration, Range, *kinds.VALUES)):
        return None
    if ev.is_foreign(thing):
        return None
    found = lookup(ev, kind, name)
    if (
        found is MISSING
        or found is None
        or isinstance(found, types.WrapperDescriptorType | types.MethodDescriptorType)
    ):
        return None
    return _bound(ev, found, thing, kind)


def _bound(ev: Evaluator, found: Any, instance: Any, owner: type, name: str = "") -> Any:
    """`found.__get__(instance, owner)`. The instance is MISSING for a read from the class."""
    if isinstance(found, staticmethod):
        return ev.heap.known(found.__func__, name) if ev.is_old(found) else found.__func__
    if isinstance(found, classmethod):
        return types.MethodType(
            ev.heap.known(found.__func__, name) if ev.is_old(found) else found.__func__, owner
        )
    if isinstance(found, types.ClassMethodDescriptorType):
        return found.__get__(None, owner)
    if not kinds.is_compiled(type(found)) and not isinstance(found, functools.cached_property):
        getter = special(ev, found, "__get__")
        return (
            ev.call(getter, [None if instance is MISSING else instance, owner]) if getter else found
        )
    if (
        instance is MISSING
        or not hasattr(type(found), "__get__")
        or isinstance(found, functools.partial)
    ):
        return found
    if isinstance(found, property):
        return ev.call(_accessor(ev, found, found.fget, name), [instance])
    if isinstance(found, functools.cached_property):
        value = ev.call(_accessor(ev, found, found.func, name), [instance])
        ev.heap.store(ev.heap.permanent(instance, "__dict__"), found.attrname, value)
        return value
    if isinstance(found, types.MemberDescriptorType):
        return _present(ev.heap.load(instance, found), instance, found.__name__)
    return (
        types.MethodType(found, instance) if callable(found) else ev.heap.permanent(instance, name)
    )


def _accessor(ev: Evaluator, descriptor: Any, function: Any, name: str) -> Any:
    if function is None:
        raise AttributeError(f"property '{name}' does not allow this")
    return ev.heap.known(function, name) if ev.is_old(descriptor) else function


def _present(value: Any, owner: Any, name: str) -> Any:
    if value is MISSING:
        raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")
    return value


def get(ev: Evaluator, thing: Any, name: str) -> Any:
    if name == "__class__":
        return ev.call(type, [thing])
    if isinstance(thing, Traced):
        return attribute_of(thing, name)
    if isinstance(thing, types.ModuleType):
        return _of_module(ev, thing, name)
    if isinstance(thing, super):
        found = lookup(ev, thing.__self_class__, name, after=thing.__thisclass__)  # type: ignore[attr-defined]
        instance = thing.__self__  # type: ignore[attr-defined]
        on_class = instance is thing.__self_class__  # type: ignore[attr-defined]
        return _bound(
            ev,
            _present(found, thing, name),
            MISSING if on_class else instance,
            thing.__self_class__,
            name,
        )  # type: ignore[attr-defined]
    if isinstance(thing, type):
        return _of_class(ev, thing, name)
    if ev.is_foreign(thing):
        if callable(getattr(kinds.type_of(thing), name, None)):
            return functools.partial(Method(name), thing)
        return opaque.call(
            ev, getattr, [thing, name], {}, opaque.Nature.QUERY, f"the attribute {name}"
        )
    if isinstance(thing, types.MethodType) and not name.startswith(("__self__", "__func__")):
        return get(ev, thing.__func__, name)
    if isinstance(
        thing, (Iteration, Range, types.MethodType, *kinds.VALUES)
    ) or not kinds.is_transparent(type(thing)):
        return ev.wrapped(ev.heap.permanent(thing, name))
    try:
        custom = special(ev, thing, "__getattribute__")
        return ev.call(custom, [name]) if custom else get_plainly(ev, thing, name)
    except AttributeError:
        if fallback := special(ev, thing, "__getattr__"):
            return ev.call(fallback, [name])
        raise


def get_plainly(ev: Evaluator, thing: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    if name == "__dict__":
        return ev.heap.permanent(thing, name)
    found = lookup(ev, type(thing), name)
    if not hasattr(type(found), "__set__") and type(thing).__dictoffset__:
        own = ev.heap.load(ev.heap.permanent(thing, "__dict__"), name, name)
        if own is not MISSING:
            return own
    return _bound(ev, _present(found, thing, name), thing, type(thing), name)


def _of_module(ev: Evaluator, module: types.ModuleType, name: str) -> Any:
    getattr(module, name) if name not in vars(module) and id(module) in ev.heap.frozen else None
    value = ev.heap.load(ev.heap.permanent(module, "__dict__"), name, name)
    return ev.heap.known(getattr(module, name), name) if value is MISSING else value


def _of_class(ev: Evaluator, cls: type, name: str) -> Any:
    found = MISSING if hasattr(vars(type).get(name), "__set__") else lookup(ev, cls, name)
    if found is MISSING or kinds.is_compiled(cls) or issubclass(cls, kinds.VALUES):
        return ev.heap.known(value, name) if callable(value := getattr(cls, name)) else value
    return _bound(ev, found, MISSING, cls, name)


def assign(ev: Evaluator, thing: Any, name: str, value: Any) -> None:
    """Set an attribute, or with MISSING delete it."""
    operands = [name] if value is MISSING else [name, value]
    if isinstance(thing, Traced):
        _assign_to_array(ev, thing, name, value)
    elif ev.is_foreign(thing):
        function = delattr if value is MISSING else setattr
        opaque.call(ev, function, [thing, *operands], {}, opaque.Nature.UNKNOWN, discards=True)
    elif isinstance(thing, type):
        ev.heap.store(ev.heap.known(thing, thing.__name__), name, value)
    elif custom := special(ev, thing, "__delattr__" if value is MISSING else "__setattr__"):
        ev.call(custom, operands)
    else:
        assign_plainly(ev, thing, name, value)


def assign_plainly(ev: Evaluator, thing: Any, name: str, value: Any = MISSING) -> None:
    """`object.__setattr__`, or `object.__delattr__`."""
    found = lookup(ev, type(thing), name)
    operands = [thing] if value is MISSING else [thing, value]
    if isinstance(found, property):
        ev.call(
            _accessor(ev, found, found.fdel if value is MISSING else found.fset, name), operands
        )
    elif isinstance(found, types.MemberDescriptorType):
        ev.heap.store(thing, found, value)
    elif found is not MISSING and (
        setter := special(ev, found, "__delete__" if value is MISSING else "__set__")
    ):
        ev.call(setter, operands)
    elif hasattr(type(found), "__set__") or not type(thing).__dictoffset__:
        ev.heap.require_young(thing, f"it sets `{name}`")
        setattr(thing, name, value)
    else:
        ev.heap.store(ev.heap.permanent(thing, "__dict__"), name, value)


def _assign_to_array(ev: Evaluator, array: Traced, name: str, value: Any) -> None:
    if isinstance(array, Array) and name in ("real", "imag"):
        attribute_of(array, name)[...] = value
    elif (
        isinstance(array, Array)
        and name == "shape"
        and ev.region is None
        and array.storage not in ev.heap.inputs.by_storage
    ):
        array.view = array.reshape(value, copy=False).view
    else:
        raise TraceError(
            f"cannot set the attribute `{name}` of an array",
            current.location,
            cause="wengert follows the contents of an array, and not changes to the array object",
            fix="make a new array or view instead",
        )
