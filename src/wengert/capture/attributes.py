"""Python's attribute protocol, over the heap."""

from __future__ import annotations

import enum
import functools
import types
from typing import TYPE_CHECKING, Any, NoReturn

from wengert.capture import attached, kinds, matrices, opaque, prelude_library
from wengert.capture.bytecode import LAZY_IMPORT, MISSING
from wengert.capture.iteration import Cursor, Iteration, Range, length_and_items
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.families import family_of
from wengert.library.numpy_matrix import NumpyMatrix, as_matrix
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
    if kinds.is_compiled(kind) or isinstance(thing, Traced | Iteration | Range):
        return None
    if kinds.is_value(thing) or ev.is_foreign(thing):
        return None
    found = lookup(ev, kind, name)
    if found is MISSING or found is None:
        return None
    if isinstance(found, _COMPILED_METHODS) and found.__name__ == name:
        return None  # Under another name it is an alias: `__getattr__ = dict.get`.
    if isinstance(thing, kinds.VALUES) and kinds.is_frozen(found):
        return None
    return _bound(ev, found, thing, kind)


_COMPILED_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def _bound(ev: Evaluator, found: Any, instance: Any, owner: type, name: str = "") -> Any:
    """`found.__get__(instance, owner)`. The instance is MISSING for a read from the class."""
    if isinstance(found, staticmethod):
        return _accessor(ev, found, found.__func__, name)
    if isinstance(found, classmethod):
        return types.MethodType(_accessor(ev, found, found.__func__, name), owner)
    if isinstance(found, types.ClassMethodDescriptorType):
        return found.__get__(None, owner)
    if isinstance(found, functools.singledispatchmethod) and instance is not MISSING:
        dispatcher = get(ev, found, "dispatcher")
        return functools.partial(prelude_library.dispatched_method, dispatcher, instance, owner)
    if not kinds.is_compiled(type(found)) and not isinstance(found, functools.cached_property):
        getter = special(ev, found, "__get__")
        if getter or not isinstance(found, property):
            operands = [None if instance is MISSING else instance, owner]
            return ev.call(getter, operands) if getter else found
    is_descriptor = hasattr(type(found), "__get__") and not isinstance(found, functools.partial)
    if instance is MISSING or not is_descriptor:
        return found
    if isinstance(found, property):
        return ev.call(_accessor(ev, found, found.fget, name), [instance])
    if isinstance(found, functools.cached_property):
        ev.before_changing(instance)
        value = ev.call(_accessor(ev, found, found.func, name), [instance])
        ev.heap.store(_fields(ev, instance), found.attrname, value)
        return value
    if isinstance(found, types.MemberDescriptorType):
        return _present(ev.heap.load(instance, found), instance, found.__name__)
    if callable(found):
        return types.MethodType(found, instance)
    if isinstance(instance, tuple):  # A named tuple's field: a subclass may have hidden the name.
        return found.__get__(instance)
    return ev.heap.permanent(instance, name)


def _fields(ev: Evaluator, thing: Any) -> Any:
    """The `__dict__` of an object."""
    if isinstance(thing, kinds.VALUES) and not ev.made_class(type(thing)):
        return ev.heap.known(vars(thing), type(thing).__name__)  # The heap has no record of it.
    return ev.heap.permanent(thing, "__dict__")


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
        return _of_traced(ev, thing, name)
    if isinstance(thing, types.ModuleType):
        return _of_module(ev, thing, name)
    if isinstance(thing, super):
        return _of_super(ev, thing, name)
    if isinstance(thing, type):
        return _of_class(ev, thing, name)
    if family := family_of(kinds.type_of(thing)):
        if (found := family.attribute(thing, name)) is not NotImplemented:
            return found
    if ev.is_foreign(thing):
        method = getattr(kinds.type_of(thing), name, None)
        if callable(method) and not isinstance(method, type):  # `Series.str` is a class.
            if bound := attached.method_of(ev, thing, method):
                return bound
            return functools.partial(Method(name), thing)
        if (member := attached.member_of(ev, thing, name)) is not None:
            return member
        label = f"the attribute {name}"
        return opaque.call(ev, getattr, [thing, name], {}, opaque.Nature.QUERY, label)
    if isinstance(thing, types.MethodType) and not hasattr(types.MethodType, name):
        return get(ev, thing.__func__, name)
    if isinstance(thing, Range) and name not in ("start", "stop", "step"):
        thing = thing.plain()
    if isinstance(thing, Iteration | Range) or not _has_visible_state(thing):
        return ev.wrapped(ev.heap.permanent(thing, name))
    try:
        custom = special(ev, thing, "__getattribute__")
        return ev.call(custom, [name]) if custom else get_plainly(ev, thing, name)
    except AttributeError:
        if fallback := special(ev, thing, "__getattr__"):
            return ev.call(fallback, [name])
        raise


def _has_visible_state(thing: Any) -> bool:
    if isinstance(thing, kinds.VALUES):
        return kinds.is_users(type(thing))
    return kinds.is_transparent(type(thing))


def get_plainly(ev: Evaluator, thing: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    if name == "__dict__":
        return _fields(ev, thing)
    found = lookup(ev, type(thing), name)
    if not hasattr(type(found), "__set__") and type(thing).__dictoffset__:
        own = ev.heap.load(_fields(ev, thing), name, name)
        if own is not MISSING:
            return own
    return _bound(ev, _present(found, thing, name), thing, type(thing), name)


def _of_traced(ev: Evaluator, thing: Traced, name: str) -> Any:
    is_matrix = isinstance(thing, NumpyMatrix)
    found = matrices.attribute(thing, name) if is_matrix else attribute_of(thing, name)
    if name == "flat" and isinstance(found, Array):  # An iterator, as old as this moment.
        cursor = Cursor(*length_and_items(found), ev.before_advancing)
        vars(found)["cursor"] = ev.heap.born(cursor)
    return found


def _of_super(ev: Evaluator, proxy: Any, name: str) -> Any:
    instance, cls = proxy.__self__, proxy.__self_class__
    found = _present(lookup(ev, cls, name, after=proxy.__thisclass__), proxy, name)
    return _bound(ev, found, MISSING if instance is cls else instance, cls, name)


def _of_module(ev: Evaluator, module: types.ModuleType, name: str) -> Any:
    is_library = id(module) in ev.heap.frozen
    if type(vars(module).get(name)) is LAZY_IMPORT or (is_library and name not in vars(module)):
        getattr(module, name)  # It may import something, and keep it.
    members = ev.heap.permanent(module, "__dict__")
    if name == "__dict__":
        return members
    if (value := ev.heap.load(members, name, name)) is not MISSING:
        return value
    fallback = MISSING if is_library else ev.heap.load(members, "__getattr__", "__getattr__")
    if fallback is MISSING or kinds.is_unreadable(module):
        return ev.heap.known(getattr(module, name), name)
    return ev.call(fallback, [name])


def _of_class(ev: Evaluator, cls: type, name: str) -> Any:
    if kinds.is_compiled(cls) or (isinstance(cls, enum.EnumType) and name in cls.__members__):
        value = getattr(cls, name)
        return ev.heap.known(value, name) if callable(value) else value
    if name == "__dict__":
        return _members(ev, cls)
    metaclass = type(cls)
    on_metaclass = lookup(ev, metaclass, name)
    if isinstance(on_metaclass, types.GetSetDescriptorType | types.MemberDescriptorType):
        value = getattr(cls, name)
        return value if ev.made_class(cls) else ev.heap.known(value, f"{cls.__name__}.{name}")
    found = MISSING if isinstance(on_metaclass, property) else lookup(ev, cls, name)
    if found is not MISSING:
        return _bound(ev, found, MISSING, cls, name)
    if on_metaclass is not MISSING:
        return _bound(ev, on_metaclass, cls, metaclass, name)
    if fallback := special(ev, cls, "__getattr__"):
        return ev.call(fallback, [name])
    raise AttributeError(f"type object '{cls.__name__}' has no attribute '{name}'")


def _members(ev: Evaluator, cls: type) -> Any:
    """`vars(cls)`, as it is now."""
    names = list(vars(cls))
    if record := ev.heap.outside.get(id(ev.heap.known(cls, cls.__name__))):
        prologue = ev.heap.prologue
        unless = f"list({prologue.constant(vars(cls))}) != {prologue.constant(names)}"
        prologue.require(record.source, unless, "has the same attributes")
        names += record.overlay
    values = {name: ev.heap.load(cls, name, name) for name in names}
    return types.MappingProxyType({k: v for k, v in values.items() if v is not MISSING})


def assign(ev: Evaluator, thing: Any, name: str, value: Any) -> None:
    """Set an attribute, or with MISSING delete it."""
    operands = [name] if value is MISSING else [name, value]
    if isinstance(thing, Traced):
        _assign_to_array(ev, thing, name, value)
    elif ev.is_foreign(thing):
        function = delattr if value is MISSING else setattr
        opaque.call(ev, function, [thing, *operands], {}, opaque.Nature.UNKNOWN, discards=True)
    elif custom := special(ev, thing, "__delattr__" if value is MISSING else "__setattr__"):
        ev.call(custom, operands)
    else:
        assign_plainly(ev, thing, name, value)


def assign_plainly(ev: Evaluator, thing: Any, name: str, value: Any = MISSING) -> None:
    """`object.__setattr__`, or `object.__delattr__`."""
    deletes = value is MISSING
    operands = [thing] if deletes else [thing, value]
    found = lookup(ev, type(thing), name)
    if isinstance(thing, type):
        ev.heap.known(thing, thing.__name__)
    ev.before_changing(thing)
    if setter := special(ev, found, "__delete__" if deletes else "__set__"):
        ev.call(setter, operands)
    elif isinstance(found, property):
        ev.call(_accessor(ev, found, found.fdel if deletes else found.fset, name), operands)
    elif isinstance(found, types.MemberDescriptorType):
        ev.heap.store(thing, found, value)
    elif not hasattr(type(found), "__set__") and type(thing).__dictoffset__:
        owner = thing if isinstance(thing, type) else _fields(ev, thing)
        if deletes:
            _present(ev.heap.load(owner, name, name), thing, name)
        ev.heap.store(owner, name, value)
    elif ev.is_old(thing) and isinstance(found, types.GetSetDescriptorType):
        _refuse_assignment(name, "Python itself keeps it, in an object from outside the function")
    else:
        ev.heap.require_young(thing, f"it sets `{name}`")
        base: Any = kinds.compiled_base(type(thing))
        (base.__delattr__ if deletes else base.__setattr__)(thing, name, *operands[1:])


def _refuse_assignment(name: str, cause: str, fix: str = "set it before the call") -> NoReturn:
    raise TraceError(f"cannot set the attribute `{name}`", current.location, cause, fix)


def _assign_to_array(ev: Evaluator, array: Traced, name: str, value: Any) -> None:
    if isinstance(array, Array) and name in ("real", "imag", "flat"):
        attribute_of(array, name)[...] = ev.heap.resolved(value)
        return
    is_own = isinstance(array, Array) and array.storage not in ev.heap.inputs.by_storage
    if not (isinstance(array, Array) and is_own and name == "shape" and ev.region is None):
        cause = "wengert follows the contents of an array, and not changes to the array object"
        _refuse_assignment(name, cause, "make a new array or view instead")
    reshaped = array.reshape(ev.heap.resolved(value), copy=False)
    array.view = (as_matrix(reshaped) if isinstance(array, NumpyMatrix) else reshaped).view
