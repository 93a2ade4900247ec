"""The builtins and standard-library functions that the evaluator does itself."""

from __future__ import annotations

import builtins
import contextlib
import copy
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import attributes, containers, forms, kinds, objects, opaque, prelude, text
from wengert.capture.bytecode import MISSING
from wengert.capture.flow import analysed
from wengert.capture.frames import DEAD, RESULT, Frame, frame_for
from wengert.capture.heap import CELL, slots_of
from wengert.capture.iteration import ENDLESS, Cursor, Range, Zip, length_and_items
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.arithmetic import IN_PLACE, UFUNCS
from wengert.library.operands import as_array, dynamic_atom, extent_value
from wengert.library.values import Array, Scalar, Traced
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, read_row
from wengert.primitives.reductions import Extremum
from wengert.primitives.structure import broadcast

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
    bool: objects.as_bool,
    len: objects.length,
    list: objects.as_list,
    dict: containers.as_dict,
    tuple: lambda ev, iterable=(): tuple(objects.as_list(ev, iterable)),
    range: lambda ev, *args: Range.of(*args),
    setattr: attributes.assign,
    delattr: lambda ev, thing, name: attributes.assign(ev, thing, name, MISSING),
    object.__getattribute__: attributes.get_plainly,
    object.__setattr__: attributes.assign_plainly,
    object.__delattr__: attributes.assign_plainly,
    prelude.for_each: objects.for_each,
}


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        BUILTINS.update((function, handler) for function in functions)
        return handler

    return register


def _operator(function: Any, ev: Evaluator, *operands: Any, **options: Any) -> Any:
    if options or not operands:
        return ev.call_rule(function, operands, options)
    return objects.operate(ev, function, *operands)


def _in_prelude(
    replacement: Any, original: Any, ev: Evaluator, /, *args: Any, **kwargs: Any
) -> Any:
    if original in (sum, math.prod, math.fsum) and ev.is_plain(
        (*map(ev.heap.resolved, args), *kwargs.values())
    ):
        return original(*map(ev.heap.resolved, args), **kwargs)
    return ev.call(replacement, args, kwargs)


def _formatting(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    return text.call(ev, function, args, kwargs)


def _set_like(kind: type, ev: Evaluator, iterable: Any = ()) -> Any:
    return ev.heap.born(kind(containers.as_key(ev, x) for x in objects.as_list(ev, iterable)))


for _function in (
    *UFUNCS,
    *IN_PLACE,
    operator.abs,
    operator.index,
    pow,
    float,
    int,
    complex,
    round,
):
    BUILTINS[_function] = functools.partial(_operator, _function)
for _function, _replacement in {
    sum: prelude.sum_, any: prelude.any_, all: prelude.all_, map: prelude.map_,
    filter: prelude.filter_, functools.reduce: prelude.reduce, math.prod: prelude.prod,
    math.fsum: prelude.fsum,
}.items():  # fmt: skip
    BUILTINS[_function] = functools.partial(_in_prelude, _replacement, _function)
for _function in (format, str, repr, ascii, str.format, str.format_map):
    BUILTINS[_function] = functools.partial(_formatting, _function)
for _kind in (set, frozenset):
    BUILTINS[_kind] = functools.partial(_set_like, _kind)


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


# Types and attributes.


def _asked_type(ev: Evaluator, thing: Any) -> type:
    if isinstance(thing, Scalar):
        ev.depends_on_scalar_types()
    return kinds.type_of(thing)


@handles(type)
def _type(ev: Evaluator, *args: Any) -> Any:
    if len(args) == 1:
        return ev.heap.known(kind := _asked_type(ev, args[0]), kind.__name__)
    return _new_class(ev, type(*args))


@handles(isinstance)
def _isinstance(ev: Evaluator, thing: Any, classes: Any) -> bool:
    if kinds.type_of(thing) is type(thing):
        return isinstance(thing, classes)
    if (
        isinstance(thing, Scalar)
        and len({issubclass(k, classes) for k in (int, float, thing.python_type)}) > 1
    ):
        ev.depends_on_scalar_types()
    return issubclass(kinds.type_of(thing), classes)


@handles(callable)
def _callable(ev: Evaluator, thing: Any) -> bool:
    return any("__call__" in vars(base) for base in kinds.type_of(thing).__mro__)


@handles(id)
def _id(ev: Evaluator, thing: Any) -> Any:
    ev.heap.pin_identity(thing)
    if isinstance(thing, Array) and (outside := ev.heap.inputs.by_storage.get(thing.storage)):
        if outside.traced is thing:
            ev.heap.prologue.require_same(outside.source, outside.real)
            return id(outside.real)
    return id(ev.heap.keep(thing))


@handles(hash)
def _hash(ev: Evaluator, thing: Any) -> Any:
    method = attributes.special(ev, thing, "__hash__")
    return ev.call(method, []) if method else hash(containers.as_key(ev, thing))


@handles(getattr)
def _getattr(ev: Evaluator, thing: Any, name: Any, *default: Any) -> Any:
    try:
        return attributes.get(ev, thing, containers.as_key(ev, name))
    except AttributeError:
        if default:
            return default[0]
        raise


@handles(hasattr)
def _hasattr(ev: Evaluator, thing: Any, name: Any) -> bool:
    if isinstance(thing, Traced):
        return hasattr(_asked_type(ev, thing), name)
    return _getattr(ev, thing, name, MISSING) is not MISSING


@handles(super)
def _super(ev: Evaluator, *args: Any) -> Any:
    if not args:
        frame = ev.frames[-1]
        first = frame.locals[0]
        cls = ev.heap.load(
            frame.locals[frame.code.local_names.index("__class__")], CELL, "__class__"
        )
        args = (
            cls,
            ev.heap.load(first, CELL, "self") if isinstance(first, types.CellType) else first,
        )
    return super(*args)


def _new_class(ev: Evaluator, cls: type) -> type:
    ev.classes[id(cls)] = ev.heap.born(cls)
    return cls


@handles(builtins.__build_class__)
def _build_class(ev: Evaluator, body: Any, name: str, *bases: Any, **options: Any) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        frame = frame_for(ev.heap, body, (), {})
        frame.namespace = ev.heap.born({"__annotations__": {}})
        ev.enter(frame)
        for key, value in frame.namespace.items():
            if key != "__annotations__" or value:
                namespace[key] = value

    return _new_class(ev, types.new_class(name, bases, options, fill))


# Namespaces.


@handles(globals)
def _globals(ev: Evaluator) -> Any:
    return ev.frames[-1].globals


@handles(locals, vars)
def _locals(ev: Evaluator, *thing: Any) -> Any:
    frame = ev.frames[-1]
    if thing or frame.namespace is not None:
        return attributes.get(ev, thing[0], "__dict__") if thing else frame.namespace
    cells = (*frame.code.raw.co_cellvars, *frame.code.raw.co_freevars)
    found = {
        name: ev.heap.load(value, CELL, name) if name in cells else value
        for name, value in zip(frame.code.local_names, frame.locals)
    }
    return ev.heap.born({k: v for k, v in found.items() if v is not MISSING and v is not DEAD})


def _run_source(
    mode: str, ev: Evaluator, source: Any, /, globals: Any = None, locals: Any = None
) -> Any:
    source = containers.as_key(ev, source)
    code = (
        source
        if isinstance(source, types.CodeType)
        else compile(source.lstrip(" \t"), "<string>", mode)
    )
    if locals is None:
        locals = _locals(ev) if globals is None else globals
    frame = Frame(analysed(code), ev.frames[-1].globals if globals is None else globals, locals)
    frame.is_users = False  # The line that called `eval` says more than "<string>".
    ev.enter(frame)
    return frame.locals[RESULT]


BUILTINS[eval] = functools.partial(_run_source, "eval")
BUILTINS[exec] = functools.partial(_run_source, "exec")


# Iteration.


@handles(iter)
def _iter(ev: Evaluator, thing: Any, *sentinel: Any) -> Any:
    return ev.call(prelude.until, [thing, *sentinel]) if sentinel else objects.iterate(ev, thing)


@handles(next)
def _next(ev: Evaluator, iterator: Any, *default: Any) -> Any:
    try:
        return objects.advance(ev, iterator)
    except StopIteration:
        if default:
            return default[0]
        raise


@handles(zip)
def _zip(ev: Evaluator, *iterables: Any, strict: bool = False) -> Zip:
    return Zip(
        [objects.iterate(ev, x) for x in iterables], strict, functools.partial(objects.advance, ev)
    )


@handles(enumerate)
def _enumerate(ev: Evaluator, iterable: Any, start: Any = 0) -> Zip:
    return _zip(
        ev, ev.heap.born(Cursor(ENDLESS, lambda k: start + k, objects.advancing(ev))), iterable
    )


@handles(reversed)
def _reversed(ev: Evaluator, thing: Any) -> Any:
    if isinstance(thing, range | Range | Array):
        count, at = length_and_items(thing)
        return ev.heap.born(
            Cursor(count, lambda k: at(extent_value(count) - 1 - k), objects.advancing(ev))
        )
    if method := attributes.special(ev, thing, "__reversed__"):
        return ev.call(method, [])
    return objects.iterate(ev, tuple(objects.as_list(ev, thing)[::-1]))


def _numbers(ev: Evaluator, items: list[Any]) -> forms.Form | None:
    """The one form of a list of real numbers, some of them traced."""
    if all(map(forms.is_numeric, items)) and any(isinstance(x, Scalar) for x in items):
        with contextlib.suppress(forms.Mismatch):
            form = forms.leaf_form(ev, items)
            return form if form.type and form.type.dtype.kind != "c" else None
    return None


@handles(sorted)
def _sorted(
    ev: Evaluator, iterable: Any, /, *, key: Any = None, reverse: bool = False
) -> list[Any]:
    items = objects.as_list(ev, iterable)
    keys = items if key is None else [ev.call(key, [x]) for x in items]
    if key is None and (form := _numbers(ev, items)):
        vector = as_array(items)
        ordered = vector[np.argsort(-vector if reverse else vector, stable=True)]
        return ev.heap.born([form.leaf(form.atom(x)) for x in ordered])  # type: ignore[no-any-return]
    comparable = functools.cmp_to_key(
        lambda j, k: -1 if ev.call(operator.lt, [keys[j], keys[k]]) else 0
    )
    return ev.heap.born(
        [items[k] for k in sorted(range(len(items)), key=comparable, reverse=bool(reverse))]
    )  # type: ignore[no-any-return]


def _extreme(
    largest: bool, ev: Evaluator, *args: Any, key: Any = None, default: Any = MISSING
) -> Any:
    items = objects.as_list(ev, args[0] if len(args) == 1 else args)
    if not items:
        return (max if largest else min)(items) if default is MISSING else default
    form = _numbers(ev, items) if key is None else None
    if form is None or form.type is None:
        keys = items if key is None else [ev.call(key, [x]) for x in items]
        return ev.call(prelude.best, [items, keys, largest])
    if len(items) == 2:
        a, b = map(form.atom, items)
        chosen = (el.maximum if largest else el.minimum)(a, b)
        return form.leaf(el.select(el.isnan(b), a, chosen) if a.is_inexact else chosen)
    # Python skips a NaN unless it comes first.
    vector = dynamic_atom(items, form.type.dtype)
    vector = el.select(
        el.isnan(vector), el.stop_gradient(broadcast(read_row(vector, ZERO), vector.shape)), vector
    )
    return form.leaf(Extremum((0,), largest)(vector))


BUILTINS[max] = functools.partial(_extreme, True)
BUILTINS[min] = functools.partial(_extreme, False)


def _itertool(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    """Compiled, but it only calls and iterates over what it is given."""

    def adapted(x: Any) -> Any:
        if function in (itertools.repeat, itertools.count) or isinstance(
            x, (Scalar, *kinds.VALUES)
        ):
            return x
        return (lambda *given: ev.call(x, given)) if _callable(ev, x) else objects.items_of(ev, x)

    options = {k: adapted(v) if k in ("func", "key") else v for k, v in kwargs.items()}
    return ev.heap.born(function(*map(adapted, args), **options))


for _function in vars(itertools).values():
    if isinstance(
        _function, type | types.BuiltinFunctionType
    ) and not _function.__name__.startswith(("_", "Builtin")):
        BUILTINS[_function] = functools.partial(_itertool, _function)


# Copies.


def _copy(deep: bool, ev: Evaluator, thing: Any, memo: Any = None) -> Any:
    memo = ev.heap.born({}) if memo is None else memo

    def part(x: Any) -> Any:
        return _copy(True, ev, x, memo) if deep else x

    if id(thing) in memo:
        return memo[id(thing)]
    if isinstance(thing, (Scalar, types.FunctionType, *kinds.VALUES, *kinds.SINGLETONS)):
        return thing
    if ev.is_foreign(thing):
        return opaque.call(
            ev, copy.deepcopy if deep else copy.copy, [thing], {}, opaque.Nature.QUERY
        )
    if method := attributes.special(ev, thing, "__deepcopy__" if deep else "__copy__"):
        return ev.call(method, [memo] if deep else [])
    if isinstance(thing, Array):
        return memo.setdefault(id(ev.heap.keep(thing)), np.copy(thing))
    if isinstance(thing, tuple):
        return kinds.rebuilt_tuple(type(thing), map(part, thing))
    if isinstance(thing, types.MethodType):
        return types.MethodType(thing.__func__, part(thing.__self__))
    base = next(cls for cls in type(thing).__mro__ if kinds.is_compiled(cls))
    made = memo[id(ev.heap.keep(thing))] = ev.heap.new_instance(base.__new__(type(thing)))
    if isinstance(thing, dict):
        containers.call_method(
            ev, dict.update, [made, {k: part(v) for k, v in ev.heap.contents(thing).items()}], {}
        )
    elif isinstance(thing, kinds.CONTAINERS):
        base.__init__(
            made,
            map(part, ev.heap.contents(thing)),
            *[thing.maxlen] if hasattr(thing, "maxlen") else [],
        )
    for slot in slots_of(thing):
        ev.heap.store(
            made,
            slot,
            ev.heap.load(thing, slot)
            if ev.heap.load(thing, slot) is MISSING
            else part(ev.heap.load(thing, slot)),
        )
    if hasattr(made, "__dict__"):
        fields = ev.heap.contents(ev.heap.permanent(thing, "__dict__"))
        made.__dict__.update({name: part(value) for name, value in fields.items()})
    return made


BUILTINS[copy.copy] = functools.partial(_copy, False)
BUILTINS[copy.deepcopy] = functools.partial(_copy, True)


class _Unchanged(contextlib.ContextDecorator):
    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        return None


@handles(np.errstate)
def _errstate(ev: Evaluator, **settings: Any) -> Any:
    if {"raise", "call", "log"} & set(settings.values()):
        raise TraceError(
            "cannot trace code that acts on floating-point errors",
            current.location,
            cause="a program gives inf and NaN silently, as under np.errstate(all='ignore')",
            fix="test the result with np.isfinite instead",
        )
    return _Unchanged()
