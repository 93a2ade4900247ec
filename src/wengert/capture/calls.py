"""Deciding what a call is: an intrinsic, a rule, Python to interpret, or something opaque."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import logging
import operator
import random
import types
import typing
import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import (
    attached,
    attributes,
    comparisons,
    containers,
    conversions,
    copies,  # noqa: F401  (It fills the table, as `sequences` does.)
    following,
    kinds,
    matrices,
    objects,
    opaque,
    sequences,  # noqa: F401
    standard_library,
)
from wengert.capture.builtins import BUILTINS, CLOSURES
from wengert.capture.bytecode import UnknownBytecode
from wengert.capture.flow import analysed
from wengert.capture.iteration import Iteration
from wengert.capture.opaque import Nature
from wengert.library import registry
from wengert.library.arithmetic import UFUNCS
from wengert.library.values import Method, Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

NATIVE: set[Any] = {
    slice, property, classmethod, staticmethod, issubclass, functools.cached_property,
    functools.singledispatch, dataclasses.field, operator.itemgetter,
    operator.attrgetter, operator.methodcaller, types.MethodType, typing.cast, object.__init__,
    object.__init_subclass__, compile,
}  # fmt: skip
"""Functions that only put their arguments into a new object, and so can simply be called."""

_PURE_PACKAGES = {
    "math", "cmath", "re", "string", "struct", "_struct", "_operator", "fractions", "decimal",
    "textwrap", "_statistics", "_math_integer",
}  # fmt: skip
_PURE_BUILTINS = [getattr(builtins, name) for name in ("bin", "chr", "hex", "oct", "ord")]
_OPERATORS = {f"__{function.__name__.rstrip('_')}__": function for function in (*UFUNCS, float)}
_LOGGING = {"debug", "info", "warning", "error", "critical", "exception", "log"}
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)


def dispatch(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    if attachment := attached.find(ev, function):
        return attachment.call(ev, function, args, kwargs)
    return dispatch_plainly(ev, function, args, kwargs, discards)


def dispatch_plainly(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    kind = type(function)
    if kind is functools.partial:
        return ev.call(*standard_library.opened_partial(ev, function, args, kwargs), discards)
    if kind is types.MethodType or (
        kind in kinds.BUILTIN_METHODS and not isinstance(function.__self__, types.ModuleType | None)
    ):
        return _bound(ev, function, args, kwargs, discards)
    if kind is Method:
        return _method(ev, function, args, kwargs, discards)
    if capture := getattr(kind, "__capture__", None):
        return capture(function, ev, *args, **kwargs)
    if _is_in_tables(function):
        rule, handler = registry.rule_for(function), BUILTINS.get(function)
        if rule or handler:
            ev.heap.pin_identity(function)  # Decorated functions share their code, or their class.
        if handler:
            return handler(ev, *args, **kwargs)
        if function in NATIVE:
            return ev.heap.born(function(*args, **kwargs))
        if rule:
            return by_rule(ev, function, args, kwargs)
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType) and args:
        return _descriptor(ev, function, args, kwargs, discards)
    if isinstance(function, type):
        return _instantiate(ev, function, args, kwargs)
    if kind is standard_library.CACHED:
        return standard_library.call_cached(ev, function, args, kwargs)
    if kind in _GETTERS:
        return _getter(ev, function, *args)
    if kind is types.FunctionType:
        if handler := CLOSURES.get(function.__code__):
            return handler(ev, function, *args, **kwargs)
    elif kind is staticmethod:
        return ev.call(ev.heap.permanent(function, "__func__"), args, kwargs, discards)
    elif method := attributes.special(ev, function, "__call__"):
        return ev.call(method, args, kwargs)
    elif ev.is_foreign(function) and (method := _with_rule(function, "__call__")):
        return by_rule(ev, method, [function, *args], kwargs)
    if not ev.call(callable, [function]):
        raise TypeError(f"'{kinds.name_of(kinds.type_of(function))}' object is not callable")
    # Library code that is being followed makes closures and comprehensions of its own.
    is_own = kind is types.FunctionType and "<" in function.__qualname__ and not ev.is_old(function)
    if isinstance(function, np.ufunc) or (kinds.is_numerical(function) and not is_own):
        return following.call(ev, function, args, kwargs)
    if kind is types.FunctionType and not kinds.is_unreadable(function) and is_readable(function):
        return ev.interpret(function, args, kwargs)
    return _compiled(ev, function, args, kwargs, discards)


def _is_in_tables(function: Any) -> bool:
    """Whether a callable can be looked up: its hash must not run anyone's Python."""
    if isinstance(function, type):
        return type(function).__hash__ is type.__hash__
    kind: Any = type(function)
    if kind.__hash__ is object.__hash__ and kind.__eq__ is object.__eq__:
        return True
    return kinds.is_compiled(kind) and kind.__hash__ is not None and kind is not weakref.ref


def is_readable(function: types.FunctionType) -> bool:
    try:
        analysed(function.__code__)
    except UnknownBytecode:
        return False
    return True


def _bound(
    ev: Evaluator, method: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    receiver, name = method.__self__, getattr(method, "__name__", "")
    if isinstance(receiver, Iteration):
        return method(*args, **kwargs)
    if ev.is_foreign(receiver) or _is_generator(type(receiver)):
        unbound = getattr(method, "__func__", None)
        if unbound is not None and attached.find(ev, unbound):
            return ev.call(unbound, [receiver, *args], kwargs, discards)
        owners = kinds.type_of(receiver).__mro__
        meanings = [vars(cls)[name] for cls in owners if name in vars(cls)]
        if any(unbound is x for x in meanings[1:]) and unbound is not meanings[0]:  # By `super`.
            return opaque.call(ev, unbound, [receiver, *args], kwargs, Nature.UNKNOWN)
        return _method(ev, Method(name), [receiver, *args], kwargs, discards)
    if isinstance(method, types.MethodType):
        return ev.call(method.__func__, [receiver, *args], kwargs, discards)
    if isinstance(receiver, type):  # `object.__new__`, `dict.fromkeys`
        if handler := BUILTINS.get(method):
            return handler(ev, *args, **kwargs)
        if name == "__new__" and kinds.is_transparent(args[0]):
            rest = [objects.as_list(ev, x) for x in args[1:2]] if receiver is tuple else []
            return ev.heap.new_instance(method(args[0], *rest))
        return _on_plain_values(ev, method, args, kwargs)
    return ev.call(getattr(type(receiver), name), [receiver, *args], kwargs, discards)


def _with_rule(thing: Any, name: str) -> Any:
    """The method of a foreign object, unbound, if there is a rule for it."""
    if following.is_mutator(thing, name):
        return None
    method = getattr(kinds.type_of(thing), name, None)
    return method if method is not None and registry.rule_for(method) else None


def _is_generator(kind: type) -> bool:
    return kind is random.Random or (
        kind.__module__.startswith("numpy.random") and kind.__name__ in ("Generator", "RandomState")
    )


def _method(
    ev: Evaluator, method: Method, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    """A method of a traced array or of a foreign object."""
    kind, name = kinds.type_of(args[0]), method.__name__
    if isinstance(args[0], Traced):
        if name == "as_integer_ratio":  # Integers, but not constant between jumps.
            return opaque.call(ev, getattr(kind, name), args, kwargs, Nature.PURE)
        if name in _OPERATORS and all(isinstance(x, Traced) or kinds.is_number(x) for x in args):
            return ev.call(_OPERATORS[name], args)
        return by_rule(ev, method, args, kwargs)
    if unbound := _with_rule(args[0], name):
        return by_rule(ev, unbound, args, kwargs)
    if _is_generator(kind):
        nature = Nature.DRAW
    elif issubclass(kind, logging.Logger | logging.LoggerAdapter) and name in _LOGGING:
        nature = Nature.REPORT
    elif issubclass(kind, kinds.VALUES) or (
        kinds.is_numerical(kind) and name in following.PURE_METHODS
    ):
        nature = Nature.PURE
    else:
        nature = Nature.UNKNOWN
    return opaque.call(
        ev, method, args, kwargs, nature, f"{kind.__name__}.{name}", discards=discards
    )


def _descriptor(
    ev: Evaluator, method: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    """A compiled method, unbound."""
    receiver = args[0]
    if kinds.type_of(receiver) is np.matrix and method.__name__ in vars(np.matrix):
        return opaque.call(ev, method, args, kwargs, Nature.PURE)  # The class's own is bypassed.
    if isinstance(receiver, Traced) or ev.is_foreign(receiver):
        return _method(ev, Method(method.__name__), args, kwargs, discards)
    name = method.__name__
    if name == "__call__" and isinstance(receiver, type):  # From a metaclass, by `super`.
        return construct(ev, receiver, args[1:], kwargs)
    if name == "__call__":
        return ev.call(receiver, args[1:], kwargs, discards)
    if isinstance(receiver, (np.ufunc, *kinds.VALUES)):
        return _on_plain_values(ev, method, args, kwargs)
    if name in comparisons.OPERATORS and len(args) == 2:
        found = comparisons.compare(ev, comparisons.OPERATORS[name], *args)
        if found is not NotImplemented:
            return found
    if name in ("__repr__", "__str__", "__format__"):
        return opaque.call(ev, method, args, kwargs, Nature.TEXT)
    if name in ("__setattr__", "__delattr__"):
        return attributes.assign_plainly(ev, *args)
    if name == "__getattribute__" and not isinstance(receiver, type):
        return attributes.get_plainly(ev, *args)
    if isinstance(receiver, (tuple, *kinds.CONTAINERS)):
        return containers.call_method(ev, method, args, kwargs)
    if isinstance(receiver, types.SimpleNamespace) and name == "__init__":
        return ev.call(dict.update, [ev.heap.permanent(receiver, "__dict__"), *args[1:]], kwargs)
    if isinstance(receiver, property) and name in ("__get__", "__set__"):
        accessor = ev.heap.permanent(receiver, "fget" if name == "__get__" else "fset")
        return ev.call(accessor, args[1:2] if name == "__get__" else args[1:])
    if not ev.is_old(receiver) or name in _NEVER_CHANGE or isinstance(receiver, property):
        ev.heap.pin_identity(receiver)
        return method(*args, **kwargs)
    return opaque.call(ev, method, args, kwargs, Nature.UNKNOWN, discards=discards)


_NEVER_CHANGE = {"__get__", "__hash__", "__or__", "mro", "__eq__", "__ne__"}


def _on_plain_values(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    args = [ev.heap.resolved(x) for x in args]
    if ev.is_plain((*args, *kwargs.values())):
        return ev.heap.born(ev.wrapped(function(*args, **kwargs)))
    return opaque.call(ev, function, args, kwargs, Nature.PURE)


def _getter(ev: Evaluator, getter: Any, thing: Any) -> Any:
    """An `itemgetter`, `attrgetter` or `methodcaller`. Only pickling tells what it holds."""
    ev.heap.pin_identity(getter)
    maker, held = getter.__reduce__()
    options = {}
    if isinstance(maker, functools.partial):
        held, options = (*maker.args, *held), maker.keywords
    if ev.is_old(getter):
        held = ev.heap.known(held, "a getter's arguments")
        options = {key: ev.heap.known(value, key) for key, value in options.items()}
    if isinstance(getter, operator.methodcaller):
        return ev.call(attributes.get(ev, thing, held[0]), held[1:], options)
    if isinstance(getter, operator.itemgetter):
        found = [containers.get_item(ev, thing, key) for key in held]
    else:
        get = functools.partial(attributes.get, ev)
        found = [functools.reduce(get, path.split("."), thing) for path in held]
    return found[0] if len(found) == 1 else tuple(found)


def _instantiate(ev: Evaluator, cls: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, kinds.VALUES):
        return _on_plain_values(ev, cls, args, kwargs)
    if kinds.is_numerical(cls) and not issubclass(cls, BaseException | tuple):
        return following.call(ev, cls, args, kwargs)
    if not kinds.is_transparent(cls):
        return _compiled(ev, cls, args, kwargs, False)
    if method := attributes.special(ev, cls, "__call__"):  # Of a metaclass.
        return ev.call(method, args, kwargs)
    return construct(ev, cls, args, kwargs)


def construct(ev: Evaluator, cls: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    new = attributes.lookup(ev, cls, "__new__")
    if not isinstance(new, types.BuiltinFunctionType):
        instance = ev.call(attributes.get(ev, cls, "__new__"), [cls, *args], kwargs)
    elif new is tuple.__new__:
        instance = ev.heap.new_instance(kinds.rebuilt_tuple(cls, objects.as_list(ev, *args)))
    else:
        given = args if issubclass(cls, BaseException) else ()
        instance = ev.heap.new_instance(new(cls, *given))
    if isinstance(instance, cls):
        initialise = attributes.lookup(ev, kinds.type_of(instance), "__init__")
        if initialise is not object.__init__:
            ev.call(initialise, [instance, *args], kwargs)
        elif (args or kwargs) and new is object.__new__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def by_rule(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if (found := conversions.overridden(ev, function, args, kwargs)) is not NotImplemented:
        return found
    is_polynomial = getattr(function, "__name__", "").startswith("poly")
    if is_polynomial and any(isinstance(x, np.poly1d) for x in args):  # It may return one too.
        return following.call(ev, function, args, kwargs)
    if getattr(function, "__module__", None) in ("math", "cmath"):
        args = [conversions.for_math(ev, function, x) for x in args]
    else:
        args = [conversions.for_numpy(ev, x) for x in args]
    kwargs = {key: conversions.for_numpy(ev, x) for key, x in kwargs.items()}
    if ev.is_plain((*args, *kwargs.values())) and function not in registry.ALWAYS:
        with np.errstate(all="ignore"):
            return ev.wrapped(function(*args, **kwargs))
    return ev.wrapped(matrices.call(ev, function, args, kwargs))


registry.ALWAYS.update([np.zeros, np.ones, np.empty, np.full])  # They store one number, not many.


def _compiled(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    package, name = kinds.package_of(function), getattr(function, "__name__", "")
    if function is warnings.warn or (package == "logging" and name in _LOGGING):
        return opaque.call(ev, function, args, kwargs, Nature.REPORT)
    is_pure = package in _PURE_PACKAGES and not following.IMPURE_NAMES.search(str(name))
    if is_pure or any(function is pure for pure in _PURE_BUILTINS):
        return _on_plain_values(ev, function, args, kwargs)
    reason = ""
    if type(function) is types.FunctionType and not is_readable(function):
        reason = "it uses async, except*, a t-string or a type parameter"
    return opaque.call(ev, function, args, kwargs, Nature.UNKNOWN, "", reason, discards)
