"""The builtins that ask about types and attributes, make classes, and run text."""

from __future__ import annotations

import builtins
import sys
import types
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, containers, kinds
from wengert.capture.builtins import handles, handles_each
from wengert.capture.bytecode import MISSING, UnknownBytecode
from wengert.capture.flow import analysed
from wengert.capture.frames import DEAD, RESULT, Frame, frame_for
from wengert.capture.slots import CELL
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.values import Array, Scalar, Traced

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


def asked_type(ev: Evaluator, thing: Any) -> type:
    if isinstance(thing, Scalar):
        ev.depends_on_scalar_types()
    return kinds.type_of(thing)


@handles(type)
def _type(ev: Evaluator, *args: Any, **options: Any) -> Any:
    if len(args) == 3:
        name, bases, members = args
        members = {"__module__": ev.module_name(), **containers.as_dict(ev, members)}
        return _new_class(ev, name, bases, members, options)
    kind = asked_type(ev, *args)
    return ev.heap.known(kind, kind.__name__)


@handles(isinstance)
def _isinstance(ev: Evaluator, thing: Any, classes: Any) -> Any:
    if isinstance(classes, tuple) and not isinstance(thing, Traced):
        return any(_isinstance(ev, thing, cls) for cls in classes)
    if isinstance(classes, type) and kinds.is_users(type(classes)):
        test = attributes.special(ev, classes, "__instancecheck__")
        if test and not kinds.is_frozen(test.__func__):
            return ev.call(bool, [ev.call(test, [thing])])
    kind = kinds.type_of(thing)
    if kind is type(thing):
        return isinstance(thing, classes)
    if isinstance(thing, Scalar) and len({issubclass(k, classes) for k in (int, float, kind)}) > 1:
        ev.depends_on_scalar_types()
    return issubclass(kind, classes)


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
        return hasattr(asked_type(ev, thing), name)
    return _getattr(ev, thing, name, MISSING) is not MISSING


@handles(super)
def _super(ev: Evaluator, *args: Any) -> Any:
    if args:
        return super(*args)
    frame = ev.frames[-1]
    if "__class__" not in frame.code.local_names:
        raise RuntimeError("super(): __class__ cell not found")
    cls = ev.heap.load(frame.locals[frame.code.local_names.index("__class__")], CELL, "__class__")
    first = frame.locals[0]
    if isinstance(first, types.CellType):
        first = ev.heap.load(first, CELL, "self")
    return super(cls, first)


@handles(sys.exception)
def _exception(ev: Evaluator) -> BaseException | None:
    return ev.handling


@handles(sys.exc_info)
def _exc_info(ev: Evaluator) -> tuple[Any, ...]:
    return (None if ev.handling is None else type(ev.handling), ev.handling, None)


# Making classes.


@handles(builtins.__build_class__)
def _build_class(ev: Evaluator, body: Any, name: str, *bases: Any, **options: Any) -> type:
    frame = frame_for(ev.heap, body, (), {})
    frame.namespace = ev.heap.born({})
    ev.enter(frame)
    return _new_class(ev, name, bases, frame.namespace, options)


def _new_class(
    ev: Evaluator,
    name: str,
    bases: tuple[Any, ...],
    members: dict[str, Any],
    options: dict[str, Any],
) -> type:
    """Python makes the class, so it must not be led to run any of the user's code."""
    _refuse_hooks(name, types.resolve_bases(bases), options.get("metaclass"))
    namers = {
        key: method
        for key, value in members.items()
        if kinds.is_users(type(value)) and (method := attributes.special(ev, value, "__set_name__"))
    }

    def fill(namespace: dict[str, Any]) -> None:
        for key, value in members.items():
            namespace[key] = None if key in namers else value

    cls = ev.adopt_class(types.new_class(name, bases, options, fill))
    for key, method in namers.items():
        setattr(cls, key, members[key])
        ev.call(method, [cls, key])
    return cls


def _refuse_hooks(name: str, bases: tuple[Any, ...], metaclass: Any) -> None:
    metaclasses = [metaclass or type, *map(type, bases)]
    hooks = [(base, "__init_subclass__") for base in bases]
    hooks += [(cls, hook) for cls in metaclasses for hook in ("__new__", "__init__", "__prepare__")]
    for cls, hook in hooks:
        for owner in getattr(cls, "__mro__", ()):
            if kinds.is_users(owner) and hook in vars(owner):
                raise TraceError(
                    f"cannot follow the making of the class {name}",
                    current.location,
                    cause=f"it runs {owner.__name__}.{hook}",
                    fix="define the class outside the function",
                )


# Namespaces.


@handles(globals)
def _globals(ev: Evaluator) -> Any:
    return ev.frames[-1].globals


@handles(locals)
def _locals(ev: Evaluator) -> Any:
    frame = ev.frames[-1]
    if frame.namespace is not None:
        return frame.namespace
    cells = (*frame.code.raw.co_cellvars, *frame.code.raw.co_freevars)
    found = {
        name: ev.heap.load(value, CELL, name) if isinstance(value, types.CellType) else value
        for name, value in zip(frame.code.local_names, frame.locals)
        if name in cells or not isinstance(value, types.CellType)
    }
    return ev.heap.born({k: v for k, v in found.items() if v is not MISSING and v is not DEAD})


@handles(vars)
def _vars(ev: Evaluator, thing: Any = MISSING) -> Any:
    found = _locals(ev) if thing is MISSING else _getattr(ev, thing, "__dict__", MISSING)
    if found is MISSING:
        raise TypeError("vars() argument must have __dict__ attribute")
    return found


@handles_each(eval, exec)
def _run_text(
    function: Any, ev: Evaluator, source: Any, /, globals: Any = None, locals: Any = None
) -> Any:
    code = containers.as_key(ev, source)
    if not isinstance(code, types.CodeType):
        code = compile(code.lstrip() if function is eval else code, "<string>", function.__name__)
    if locals is None:
        locals = _locals(ev) if globals is None else globals
    try:
        frame = Frame(analysed(code), ev.frames[-1].globals if globals is None else globals, locals)
    except UnknownBytecode as unknown:
        raise TraceError(
            f"cannot follow the code that {function.__name__} is given",
            current.location,
            cause=f"it uses the instruction {unknown}",
            fix="run it before the function is called",
        ) from None
    frame.is_users = False  # The line that called `eval` says more than "<string>".
    ev.enter(frame)
    return frame.locals[RESULT] if function is eval else None
