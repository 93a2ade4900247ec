"""`copy.copy` and `copy.deepcopy`, over the heap."""

from __future__ import annotations

import collections
import copy
import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, containers, kinds, opaque
from wengert.capture.builtins import handles
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Range
from wengert.capture.slots import slots_of
from wengert.library.creation import laid_out
from wengert.library.numpy_matrix import in_class
from wengert.library.values import Array, Scalar

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_IMMUTABLE = (Scalar, Range, types.FunctionType, types.BuiltinFunctionType, *kinds.VALUES,
              *kinds.SINGLETONS)  # fmt: skip


@handles(copy.copy)
def _shallow(ev: Evaluator, x: Any) -> Any:
    return _copy(ev, x, None)


@handles(copy.deepcopy)
def _deep(ev: Evaluator, x: Any, memo: Any = None) -> Any:
    return _copy(ev, x, ev.heap.born({}) if memo is None else memo)


def _copy(ev: Evaluator, thing: Any, memo: dict[int, Any] | None) -> Any:
    """A deep copy has a `memo` of what has been copied so far."""

    def part(x: Any) -> Any:
        return x if memo is None or x is MISSING else _copy(ev, x, memo)

    def noted(made: Any) -> Any:
        if memo is not None:
            memo[id(ev.heap.keep(thing))] = made
        return made

    if memo is not None and id(thing) in memo:
        return memo[id(thing)]
    if isinstance(thing, _IMMUTABLE):
        return thing
    if isinstance(thing, Array):
        return noted(in_class(thing.python_type, laid_out(thing.atom, "K", thing)))
    if not kinds.is_transparent(type(thing)) or ev.is_foreign(thing):
        if isinstance(thing, types.MethodType):
            return types.MethodType(thing.__func__, part(thing.__self__))
        function = copy.copy if memo is None else copy.deepcopy
        return noted(opaque.call(ev, function, [thing], {}, opaque.Nature.QUERY))
    if method := attributes.special(ev, thing, "__copy__" if memo is None else "__deepcopy__"):
        return noted(ev.call(method, [] if memo is None else [memo]))
    if (method := attributes.special(ev, thing, "__reduce__")) is not None:
        recipe = ev.call(method, [])
        return noted(ev.call(vars(copy)["_reconstruct"], [thing, memo, *recipe]))
    if isinstance(thing, tuple):
        made = kinds.rebuilt_tuple(type(thing), map(part, containers.items(thing)))
        if kinds.has_attributes(made):
            _copy_state(ev, thing, ev.heap.new_instance(made), part)
        return made
    if type(thing) is functools.partial:
        function, args, keywords = (
            part(ev.heap.permanent(thing, name)) for name in ("func", "args", "keywords")
        )
        return ev.call(functools.partial, [function, *args], containers.entries(ev, keywords))
    base: Any = kinds.compiled_base(type(thing))
    made = noted(ev.heap.new_instance(base.__new__(type(thing))))
    _copy_items(ev, thing, made, part)
    _copy_state(ev, thing, made, part)
    return made


def _copy_items(ev: Evaluator, thing: Any, made: Any, part: Callable[[Any], Any]) -> None:
    if isinstance(thing, dict):
        for key, value in containers.entries(ev, thing).items():
            ev.heap.store(made, key, part(value))
    elif isinstance(thing, kinds.CONTAINERS):
        base: Any = kinds.compiled_base(type(thing))
        bound = [ev.heap.permanent(thing, "maxlen")] if base is collections.deque else []
        base.__init__(made, map(part, containers.items(ev.heap.contents(thing))), *bound)
    elif isinstance(thing, BaseException):
        made.args = part(ev.heap.permanent(thing, "args"))


def _copy_state(ev: Evaluator, thing: Any, made: Any, part: Callable[[Any], Any]) -> None:
    if get_state := attributes.special(ev, thing, "__getstate__"):
        state = ev.call(get_state, [])
    else:
        for slot in slots_of(thing):
            ev.heap.store(made, slot, part(ev.heap.load(thing, slot)))
        state = ev.heap.permanent(thing, "__dict__") if type(thing).__dictoffset__ else None
    if state is None:
        return
    if set_state := attributes.special(ev, made, "__setstate__"):
        ev.call(set_state, [part(state)])
    else:
        vars(made).update((k, part(v)) for k, v in containers.entries(ev, state).items())
