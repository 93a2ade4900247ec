"""Functions of the standard library that keep state or call the user's code, and error settings."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import statistics
import types
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wengert.capture import (
    attributes,
    escape,
    kinds,
    numpy_objects,  # noqa: F401  (It fills the table.)
    objects,
    opaque,
    prelude,
    prelude_library,
)
from wengert.capture.builtins import CLOSURES, handles, handles_each, replace_with_python
from wengert.capture.reflection import asked_type
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.values import Array, Scalar, Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

CACHED = type(functools.cache(len))

replace_with_python(
    {
        CACHED: prelude_library.Cache,
        functools.cmp_to_key: prelude_library.cmp_to_key,
    }
)


# Records.


@handles_each(collections.namedtuple, dataclasses.make_dataclass)
def _record_class(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> type:
    options = {key: ev.heap.resolved(value) for key, value in kwargs.items()}
    return ev.adopt_class(function(*map(ev.heap.resolved, args), **options))


@handles(vars(dataclasses)["_process_class"])
def _data_class(ev: Evaluator, cls: type, *options: Any) -> Any:
    if not ev.made_class(cls):
        raise TraceError(
            f"cannot follow the change of {cls.__name__} into a dataclass",
            current.location,
            fix="decorate it where it is defined",
        )
    return ev.adopt_class(vars(dataclasses)["_process_class"](cls, *options))


@handles(dataclasses.is_dataclass)
def _is_dataclass(ev: Evaluator, obj: Any) -> bool:
    return dataclasses.is_dataclass(obj if isinstance(obj, type) else kinds.type_of(obj))


@handles(dataclasses.fields)
def _fields(ev: Evaluator, thing: Any) -> tuple[Any, ...]:
    cls = thing if isinstance(thing, type) else asked_type(ev, thing)
    found = dataclasses.fields(cls)
    return found if ev.made_class(cls) else tuple(ev.heap.known(x, x.name) for x in found)


@handles(types.MappingProxyType)
def _read_only(ev: Evaluator, mapping: Any) -> Any:
    return types.MappingProxyType(ev.heap.contents(mapping))


def _lookup_special(ev: Evaluator, thing: Any, name: str, default: Any) -> Any:
    if not hasattr(kinds.type_of(thing), name):
        return default
    return attributes.special(ev, thing, name) or attributes.get(ev, thing, name)


if "_lookup_special" in vars(contextlib):  # How `ExitStack` finds methods, where that is compiled.
    handles(vars(contextlib)["_lookup_special"])(_lookup_special)


# functools.


@handles(functools.partial)
def _partial(ev: Evaluator, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(function) is functools.partial:  # Python would merge the two, out of the heap's sight.
        function, args, kwargs = opened_partial(ev, function, args, kwargs)
    made = ev.heap.born(functools.partial(function, *args, **kwargs))
    ev.heap.born(made.keywords)
    return made


def opened_partial(
    ev: Evaluator, partial: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function that a call of a `partial` leads to, and all of its arguments."""
    function, bound, keywords = (
        ev.heap.permanent(partial, name) for name in ("func", "args", "keywords")
    )
    rest, placeholder = iter(args), getattr(functools, "Placeholder", object())
    filled = [next(rest, x) if x is placeholder else x for x in bound]
    return function, (*filled, *rest), {**ev.heap.contents(keywords), **kwargs}


@handles(prelude_library.is_worth_caching)
def _is_worth_caching(ev: Evaluator, arguments: tuple[Any, ...]) -> bool:
    """A stored result has no derivative by a number that was only its key."""
    traced = [x for x in ev.leaves(arguments) if isinstance(x, Traced)]
    if any(isinstance(x, Array) for x in traced):
        raise TypeError("unhashable type: 'numpy.ndarray'")
    return not traced or (ev.region is None and not any(x.atom.is_inexact for x in traced))


def call_cached(ev: Evaluator, cached: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A function under an `lru_cache` that was made before the call."""
    given = (*args, *kwargs.values())
    is_simple = all(isinstance(x, Scalar) or ev.is_plain(x) for x in ev.leaves(given))
    ev.heap.pin_identity(cached)
    if not (_is_worth_caching(ev, given) and is_simple):
        return ev.call(ev.heap.permanent(cached, "__wrapped__"), args, kwargs)
    has_writes = any(ev.heap.written()) or ev.heap.inputs.written()
    if has_writes and id(cached) not in ev.heap.frozen:  # On a miss, it may read them.
        return escape.call(ev, cached, args, kwargs, opaque.refusal_for(opaque.label_of(cached)))
    return opaque.call(ev, cached, args, kwargs, opaque.Nature.QUERY)


def _overload(ev: Evaluator, dispatch: Any, cls: type) -> Any:
    """What a `singledispatch` function picks for a class."""
    record, prologue = ev.heap.outside.get(id(dispatch)), ev.heap.prologue
    if record is None:
        return dispatch(cls)
    expression = f"{record.source.name}({prologue.constant(cls)})"
    return ev.heap.adopt(dispatch(cls), prologue.read(expression, f"the overload for {cls}"))


def _register_overload(ev: Evaluator, register: Any, *args: Any, **kwargs: Any) -> Any:
    if ev.is_old(register):
        return escape.call(ev, register, args, kwargs, None)
    return register(*args, **kwargs)


_generic: Any = functools.singledispatch(len)
CLOSURES[_generic.dispatch.__code__] = _overload
CLOSURES[_generic.register.__code__] = _register_overload


# statistics, whose exact fractions would lose the derivative.

_STATISTICS = {
    getattr(statistics, name): getattr(prelude_library, name)
    for name in ("mean", "fmean", "harmonic_mean", "variance", "pvariance", "stdev", "pstdev")
}


@handles_each(*_STATISTICS)
def _statistic(function: Any, ev: Evaluator, data: Any, *args: Any, **kwargs: Any) -> Any:
    data = objects.as_list(ev, data)
    given = ev.leaves((data, *args, *kwargs.values()))
    if len(data) > 1 and any(isinstance(x, Traced) and x.atom.is_inexact for x in given):
        return ev.call(_STATISTICS[function], [data, *args], kwargs)
    return opaque.call(ev, function, [data, *args], kwargs, opaque.Nature.PURE)


# Floating-point errors and warnings.


class _Unchanged(contextlib.ContextDecorator):
    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        return None


def _refuse_acting_on_errors() -> NoReturn:
    raise TraceError(
        "cannot trace code that acts on floating-point errors",
        current.location,
        cause="a program gives inf and NaN silently, as under np.errstate(all='ignore')",
        fix="test the result with np.isfinite instead",
    )


def _check_error_settings(settings: Any) -> None:
    if any(isinstance(x, str) and x in ("raise", "call", "log") for x in settings):
        _refuse_acting_on_errors()


@handles(np.errstate)
def _errstate(ev: Evaluator, **settings: Any) -> Any:
    _check_error_settings(settings.values())
    return _Unchanged()


def _under_errstate(ev: Evaluator, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function that `np.errstate` has decorated."""
    ev.heap.pin_identity(wrapper)
    cells = dict(zip(wrapper.__code__.co_freevars, wrapper.__closure__))
    state = cells["self"].cell_contents
    _check_error_settings(getattr(state, name, None) for name in type(state).__slots__)
    return ev.call(ev.call(getattr, [wrapper, "__wrapped__"]), args, kwargs)


CLOSURES[np.errstate()(prelude.each).__code__] = _under_errstate


@handles(np.seterr)
def _seterr(ev: Evaluator, *args: Any, **kwargs: Any) -> Any:
    _check_error_settings((*args, *kwargs.values()))
    return opaque.call(ev, np.seterr, args, kwargs, opaque.Nature.UNKNOWN)


@handles_each(warnings.simplefilter, warnings.filterwarnings, warnings.catch_warnings)
def _warning_filter(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    given = (*args, *kwargs.values())
    raises = any(isinstance(x, str) and x == "error" for x in given)
    category = next((x for x in given if isinstance(x, type)), Warning)
    if kwargs.get("record") or (raises and issubclass(RuntimeWarning, category)):
        _refuse_acting_on_errors()
    return opaque.call(ev, function, args, kwargs, opaque.Nature.UNKNOWN)
