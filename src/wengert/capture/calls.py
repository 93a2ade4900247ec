"""Deciding what a call is: an intrinsic, a rule, Python to interpret, or something opaque."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import logging
import operator
import random
import re
import types
import typing
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import attributes, containers, kinds, objects, opaque
from wengert.capture.builtins import BUILTINS
from wengert.capture.bytecode import MISSING, UnknownBytecode
from wengert.capture.flow import analysed
from wengert.capture.iteration import Iteration, Range
from wengert.capture.opaque import Nature
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library import registry
from wengert.library.values import Method, Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

NATIVE: set[Any] = {
    slice, property, classmethod, staticmethod, issubclass, functools.partial, functools.wraps,
    functools.update_wrapper, functools.lru_cache, functools.cache, functools.cached_property,
    collections.namedtuple, dataclasses.dataclass, dataclasses.field, dataclasses.fields,
    dataclasses.is_dataclass, operator.itemgetter, operator.attrgetter, contextlib.contextmanager,
    types.MethodType, typing.cast, object.__init__, object.__init_subclass__, compile,
}  # fmt: skip
"""Functions that only put their arguments into a new object, and so can simply be called."""

_PURE_PACKAGES = {
    "math",
    "cmath",
    "builtins",
    "re",
    "string",
    "struct",
    "_struct",
    "_operator",
    "fractions",
    "decimal",
    "_bisect",
    "textwrap",
}
_IMPURE_NAMES = re.compile(
    r"open|input|breakpoint|rand|rvs|load|save|dump|genfromtxt|fromfile|tofile|memmap|^set|\.io\."
)
_LOGGING = {"debug", "info", "warning", "error", "critical", "exception", "log"}
_CACHED = type(functools.cache(len))


def dispatch(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    kind = type(function)
    if kind is functools.partial:
        bound, keywords, inner = (
            ev.heap.permanent(function, name) for name in ("args", "keywords", "func")
        )
        return ev.call(inner, [*bound, *args], {**ev.heap.contents(keywords), **kwargs}, discards)
    if kind is types.MethodType or (
        kind in kinds.BUILTIN_METHODS and not isinstance(function.__self__, types.ModuleType | None)
    ):
        return _bound(ev, function, args, kwargs, discards)
    if kind is Method:
        return _method(ev, function, args, kwargs, discards)
    if capture := getattr(kind, "__capture__", None):
        return capture(function, ev, *args, **kwargs)
    if kind.__hash__ is not None and (kinds.is_compiled(kind) or isinstance(function, type)):
        if handler := BUILTINS.get(function):
            return handler(ev, *args, **kwargs)
        if function in NATIVE:
            return ev.heap.born(function(*args, **kwargs))
        if registry.rule_for(function):
            return by_rule(ev, function, args, kwargs)
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType) and args:
        return _descriptor(ev, function, args, kwargs, discards)
    if isinstance(function, type):
        return _instantiate(ev, function, args, kwargs)
    if kind is _CACHED and not ev.is_plain((*args, *kwargs.values())):
        return ev.call(ev.heap.known(function.__wrapped__, function.__name__), args, kwargs)
    if kind in (operator.itemgetter, operator.attrgetter):
        return _getter(ev, function, *args)
    if kind is not types.FunctionType and (method := attributes.special(ev, function, "__call__")):
        return ev.call(method, args, kwargs)
    if not ev.call(callable, [function]):
        raise TypeError(f"'{kinds.type_of(function).__name__}' object is not callable")
    if kinds.is_numerical(function) or isinstance(function, np.ufunc):
        return numerical(ev, function, args, kwargs)
    if kind is types.FunctionType and not kinds.is_unreadable(function) and _is_readable(function):
        return ev.interpret(function, args, kwargs)
    return _compiled(ev, function, args, kwargs, discards)


def _is_readable(function: types.FunctionType) -> bool:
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
        return _method(ev, Method(name), [receiver, *args], kwargs, discards)
    if isinstance(method, types.MethodType):
        return ev.call(method.__func__, [receiver, *args], kwargs, discards)
    if isinstance(receiver, type):  # `object.__new__`, `dict.fromkeys`
        if name == "__new__" and kinds.is_transparent(args[0]):
            rest = [objects.as_list(ev, x) for x in args[1:2]] if receiver is tuple else []
            return ev.heap.new_instance(method(args[0], *rest))
        return _on_plain_values(ev, method, args, kwargs)
    return ev.call(getattr(type(receiver), name), [receiver, *args], kwargs, discards)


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
        return by_rule(ev, method, args, kwargs)
    if _is_generator(kind):
        nature = Nature.DRAW
    elif issubclass(kind, logging.Logger | logging.LoggerAdapter) and name in _LOGGING:
        nature = Nature.REPORT
    elif issubclass(kind, kinds.VALUES) or (
        kinds.is_numerical(kind) and name in ("__call__", "dot", "toarray", "copy")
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
    if isinstance(receiver, Traced) or ev.is_foreign(receiver):
        return _method(ev, Method(method.__name__), args, kwargs, discards)
    if isinstance(receiver, kinds.CONTAINERS):
        return containers.call_method(ev, method, args, kwargs)
    if isinstance(receiver, (np.ufunc, *kinds.VALUES)):
        return _on_plain_values(ev, method, args, kwargs)
    return method(*args, **kwargs)


def _on_plain_values(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    args = [ev.heap.resolved(x) for x in args]
    if ev.is_plain((*args, *kwargs.values())):
        return ev.heap.born(ev.wrapped(function(*args, **kwargs)))
    return opaque.call(ev, function, args, kwargs, Nature.PURE)


def _getter(ev: Evaluator, getter: Any, thing: Any) -> Any:
    def get(key: Any) -> Any:
        if isinstance(getter, operator.itemgetter):
            return containers.get_item(ev, thing, key)
        return functools.reduce(functools.partial(attributes.get, ev), key.split("."), thing)

    ev.heap.pin_identity(getter)
    found = tuple(map(get, getter.__reduce__()[1]))
    return found[0] if len(found) == 1 else found


def _instantiate(ev: Evaluator, cls: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, kinds.VALUES):
        return _on_plain_values(ev, cls, args, kwargs)
    if kinds.is_numerical(cls) and not issubclass(cls, BaseException | tuple):
        return numerical(ev, cls, args, kwargs)
    if not kinds.is_transparent(cls):
        return _compiled(ev, cls, args, kwargs, False)
    if method := attributes.special(ev, cls, "__call__"):  # Of a metaclass.
        return ev.call(method, args, kwargs)
    return _construct(ev, cls, args, kwargs)


def _construct(ev: Evaluator, cls: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    new = attributes.lookup(ev, cls, "__new__")
    if isinstance(new, staticmethod):
        instance = ev.call(attributes.get(ev, cls, "__new__"), [cls, *args], kwargs)
    elif cls.__new__ is tuple.__new__:
        instance = tuple.__new__(cls, objects.as_list(ev, *args))
    else:
        given = args if issubclass(cls, BaseException) else ()
        instance = ev.heap.new_instance(cls.__new__(cls, *given))
    if isinstance(instance, cls):
        initialise = attributes.lookup(ev, cls, "__init__")
        if initialise is not object.__init__:
            ev.call(initialise, [instance, *args], kwargs)
        elif (args or kwargs) and new is object.__new__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def _resolved(ev: Evaluator, x: Any) -> Any:
    if isinstance(x, Range):
        return x.plain()
    return (
        objects.as_list(ev, x)
        if isinstance(x, collections.deque) and not ev.is_foreign(x)
        else ev.heap.resolved(x)
    )


def by_rule(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    args = [_resolved(ev, x) for x in args]
    kwargs = {key: _resolved(ev, x) for key, x in kwargs.items()}
    if ev.is_plain((*args, *kwargs.values())) and function not in _FILLS:
        with np.errstate(all="ignore"):
            return ev.wrapped(function(*args, **kwargs))
    for k, x in enumerate(args):
        if not isinstance(x, (Traced, list, tuple, *kinds.VALUES, *kinds.SINGLETONS)):
            args[k] = _as_numbers(ev, function, x)
    return ev.wrapped(registry.call(function, args, kwargs))


_FILLS = {np.zeros, np.ones, np.empty, np.full}  # Their rules store one number, not an array.


def _as_numbers(ev: Evaluator, function: Any, x: Any) -> Any:
    """What a user's object gives when `math` or NumPy converts it."""
    names = ("__float__",) if kinds.package_of(function) in ("math", "cmath") else ("__array__",)
    for name in names:
        if method := attributes.special(ev, x, name):
            return ev.call(method, [])
    return objects.as_list(ev, x) if isinstance(x, Iteration) and function is np.fromiter else x


def numerical(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str = ""
) -> Any:
    """A function of NumPy or SciPy that no rule covers."""
    label = opaque.label_of(function)
    if _IMPURE_NAMES.search(f"{getattr(function, '__name__', '')} {label}") and not label.endswith(
        "default_rng"
    ):
        return opaque.call(ev, function, args, kwargs, Nature.UNKNOWN)
    given = (*args, *kwargs.values())
    calls_back = any(
        isinstance(x, types.FunctionType | types.MethodType | functools.partial) for x in given
    )
    is_numpy = kinds.package_of(function) == "numpy"
    if (is_numpy and (calls_back or ev.holds_own_objects(given))) or (
        ev.is_any_active(given) and not calls_back
    ):
        found = _try_interpreting(ev, function, args, kwargs)
        if found is not MISSING:
            return found
    return opaque.call(ev, function, args, kwargs, Nature.PURE, label, reason)


def _try_interpreting(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Follow a library's own Python. If that fails, the real call will say whether it should."""
    inner = function.__wrapped__ if type(function) is type(np.sum) else function
    location = current.location
    try:
        if isinstance(inner, types.FunctionType) and _is_readable(inner):
            with ev.inside(opaque.label_of(function)):
                return ev.interpret(
                    inner if inner is function else ev.heap.known(inner, ""), args, kwargs
                )
        if isinstance(inner, type) and kinds.is_transparent(inner):
            return _construct(ev, inner, args, kwargs)
    except Exception as error:
        if isinstance(error, TraceError) and error.location not in (None, location):
            raise  # From the user's own code, which the library called.
    return MISSING


def _compiled(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any], discards: bool
) -> Any:
    package, name = kinds.package_of(function), getattr(function, "__name__", "")
    if type(function) is _CACHED:  # With plain arguments, its cache does what it is there for.
        ev.heap.pin_identity(function)
        return opaque.call(ev, function, args, kwargs, Nature.QUERY)
    if function is warnings.warn or (package == "logging" and name in _LOGGING):
        return opaque.call(ev, function, args, kwargs, Nature.REPORT)
    if (
        package in _PURE_PACKAGES
        and isinstance(name, str)
        and name
        and not _IMPURE_NAMES.search(name)
    ):
        return _on_plain_values(ev, function, args, kwargs)
    return opaque.call(ev, function, args, kwargs, Nature.UNKNOWN, discards=discards)
