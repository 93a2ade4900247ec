"""The table of functions that the evaluator does itself, and the plainest of them.

`reflection`, `sequences`, `copies` and `standard_library` add the rest.
"""

from __future__ import annotations

import functools
import math
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, containers, objects, opaque, prelude, text
from wengert.capture.bytecode import MISSING
from wengert.capture.iteration import Range
from wengert.library.arithmetic import IN_PLACE, UFUNCS
from wengert.library.values import Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Handler = Callable[..., Any]
BUILTINS: dict[Any, Handler] = {
    operator.getitem: containers.get_item,
    operator.setitem: containers.set_item,
    operator.delitem: containers.set_item,
    operator.contains: containers.contains,
    operator.is_: objects.is_same,
    operator.is_not: lambda ev, a, b: objects.negation(ev, objects.is_same(ev, a, b)),
    operator.not_: objects.negation,
    operator.truth: objects.as_bool,
    operator.concat: lambda ev, a, b: objects.operate(ev, operator.add, a, b),
    bool: objects.as_bool,
    len: objects.length,
    list: objects.as_list,
    dict: containers.as_dict,
    tuple: lambda ev, iterable=(): tuple(objects.as_list(ev, iterable)),
    range: lambda ev, *args: Range.of(*(objects.as_index(ev, x) for x in args)),
    setattr: lambda ev, thing, name, value: attributes.assign(
        ev, thing, containers.as_key(ev, name), value
    ),
    delattr: lambda ev, thing, name: attributes.assign(
        ev, thing, containers.as_key(ev, name), MISSING
    ),
    object.__getattribute__: attributes.get_plainly,
    object.__setattr__: attributes.assign_plainly,
    object.__delattr__: attributes.assign_plainly,
    prelude.for_each: objects.for_each,
}
"""Each handler takes the evaluator, and then the arguments of the call."""

CLOSURES: dict[types.CodeType, Handler] = {}
"""For functions that a library makes, by their code. The handler is given the function too."""


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        BUILTINS.update((function, handler) for function in functions)
        return handler

    return register


def handles_each(*functions: Any) -> Callable[[Handler], Handler]:
    """Like `handles`, for a handler whose first argument says which function was called."""

    def register(handler: Handler) -> Handler:
        BUILTINS.update((function, functools.partial(handler, function)) for function in functions)
        return handler

    return register


def replace_with_python(replacements: dict[Any, Any]) -> None:
    """Have the evaluator interpret a function of the prelude in place of each of these."""

    @handles_each(*replacements)
    def interpret(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        return ev.call(replacements[function], args, kwargs)


replace_with_python(
    {
        any: prelude.any_,
        all: prelude.all_,
        filter: prelude.filter_,
        functools.reduce: prelude.reduce,
    }
)


@handles_each(*UFUNCS, *IN_PLACE, operator.abs, operator.index, pow, float, int, complex, round)
def _operator(function: Any, ev: Evaluator, *operands: Any, **options: Any) -> Any:
    if function is round and options.keys() == {"ndigits"}:
        return objects.operate(ev, round, *operands, options["ndigits"])
    if options or not operands:
        return ev.call_rule(function, operands, options)
    return objects.operate(ev, function, *operands)


@handles(operator.call)
def _call(ev: Evaluator, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return ev.call(function, args, kwargs)


_TOTALS: dict[Any, Any] = {sum: prelude.sum_, math.prod: prelude.prod, math.fsum: prelude.fsum}


@handles_each(*_TOTALS)
def _total(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    resolved = [ev.heap.resolved(x) for x in args]
    if ev.is_plain((*resolved, *kwargs.values())):
        return ev.heap.born(function(*resolved, **kwargs))
    return ev.call(_TOTALS[function], args, kwargs)


@handles_each(set, frozenset)
def _set(kind: type, ev: Evaluator, iterable: Any = ()) -> Any:
    return ev.heap.born(kind(containers.as_keys(ev, iterable)))


@handles(dict.fromkeys)
def _from_keys(ev: Evaluator, keys: Any, value: Any = None) -> Any:
    return ev.heap.born(dict.fromkeys(containers.as_keys(ev, keys), value))


@handles_each(format, str, repr, ascii, str.format, str.format_map)
def _format(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    return text.call(ev, function, args, kwargs)


@handles(str.join)
def _join(ev: Evaluator, separator: str, iterable: Any) -> Any:
    return text.call(ev, str.join, [separator, tuple(objects.as_list(ev, iterable))], {})


@handles(print)
def _print(ev: Evaluator, *args: Any, **options: Any) -> Any:
    shown = [
        x if isinstance(x, Traced) or ev.is_foreign(x) else text.call(ev, str, [x], {})
        for x in args
    ]
    return opaque.call(ev, print, shown, options, opaque.Nature.REPORT)
