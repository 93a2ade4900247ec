"""What each instruction does, apart from those in `control`.

The functions are found by the names that `bytecode` gives.
"""

from __future__ import annotations

import builtins
import importlib
import numbers
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, containers, kinds, objects, text
from wengert.capture.bytecode import LAZY_IMPORT, MISSING, NULL, Instruction
from wengert.capture.frames import DEAD, Frame
from wengert.capture.slots import CELL

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Handler = Callable[["Evaluator", Frame, Instruction], None]
HANDLERS: dict[str, Handler] = {}
_ITERABLE = ("__iter__", "__getitem__")


def instruction(handler: Handler) -> Handler:
    HANDLERS[handler.__name__.rstrip("_")] = handler
    return handler


# The stack and variables.


@instruction
def const(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(i.arg)


@instruction
def pop(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.pop(i.arg)


@instruction
def copy(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(frame.stack[-i.arg])


@instruction
def swap(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    stack = frame.stack
    stack[-1], stack[-i.arg] = stack[-i.arg], stack[-1]


def _unbound(frame: Frame, local: int) -> NameError:
    name = frame.code.local_names[local]
    if name in frame.code.raw.co_freevars:
        return NameError(
            f"cannot access free variable '{name}' where it is not associated with a value in "
            "enclosing scope"
        )
    return UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


@instruction
def load(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value = frame.locals[i.arg]
    if value is MISSING or value is DEAD:
        raise _unbound(frame, i.arg)
    frame.stack.append(value)


@instruction
def load_and_clear(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(frame.locals[i.arg])
    frame.locals[i.arg] = MISSING


@instruction
def store(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.locals[i.arg] = frame.stack.pop()


@instruction
def delete(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    if frame.locals[i.arg] is MISSING:
        raise _unbound(frame, i.arg)
    frame.locals[i.arg] = MISSING


@instruction
def make_cell(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value = frame.locals[i.arg]
    frame.locals[i.arg] = ev.heap.born(
        types.CellType() if value is MISSING else types.CellType(value)
    )


@instruction
def load_cell(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value = ev.heap.load(frame.locals[i.arg], CELL, frame.code.local_names[i.arg])
    if value is MISSING:
        raise _unbound(frame, i.arg)
    frame.stack.append(value)


@instruction
def store_cell(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    ev.before_changing(frame.locals[i.arg])
    ev.heap.store(frame.locals[i.arg], CELL, frame.stack.pop())


@instruction
def load_global(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    if type(frame.globals.get(i.arg)) is LAZY_IMPORT:
        eval(i.arg, frame.globals)  # Python's own read does the import, and keeps what it finds.
    value = ev.heap.load(frame.globals, i.arg, i.arg)
    if value is MISSING:
        value = _builtin(ev, frame, i.arg)
    if value is MISSING:
        raise NameError(f"name '{i.arg}' is not defined")
    frame.stack.append(value)


def _builtin(ev: Evaluator, frame: Frame, name: str) -> Any:
    provider = frame.globals.get("__builtins__", builtins)
    if isinstance(provider, dict) and provider is not vars(builtins):  # A restricted `eval`.
        return ev.heap.load(ev.heap.load(frame.globals, "__builtins__"), name, name)
    if not hasattr(builtins, name):
        return MISSING
    return attributes.get(ev, ev.heap.known(builtins, "builtins"), name)


@instruction
def store_global(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    ev.before_changing(frame.globals)
    ev.heap.store(frame.globals, i.arg, frame.stack.pop())


@instruction
def load_name(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    try:
        frame.stack.append(containers.get_item(ev, frame.namespace, i.arg))
    except KeyError:
        pass
    else:
        return
    load_global(ev, frame, i)


@instruction
def store_name(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    containers.set_item(ev, frame.namespace, i.arg, frame.stack.pop())


@instruction
def begin_annotations(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    if not containers.contains(ev, frame.namespace, "__annotations__"):
        containers.set_item(ev, frame.namespace, "__annotations__", ev.heap.born({}))


@instruction
def load_namespace(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(frame.namespace)


@instruction
def get_attribute(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(attributes.get(ev, frame.stack.pop(), i.arg))


@instruction
def set_attribute(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value, owner = frame.pop(2)
    attributes.assign(ev, owner, i.arg, value)


@instruction
def import_(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    level, names = frame.pop(2)
    frame.stack.append(ev.heap.known(__import__(i.arg, frame.globals, None, names, level), i.arg))


@instruction
def import_from(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    module = frame.stack[-1]
    if not hasattr(module, i.arg):
        try:
            importlib.import_module(f"{module.__name__}.{i.arg}")
        except ModuleNotFoundError:
            raise ImportError(f"cannot import name '{i.arg}' from '{module.__name__}'") from None
    frame.stack.append(attributes.get(ev, module, i.arg))


@instruction
def import_all(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    module = frame.stack[-1]
    public = [name for name in vars(module) if not name.startswith("_")]
    for name in getattr(module, "__all__", public):
        containers.set_item(ev, frame.namespace, name, attributes.get(ev, module, name))


# Calls.


@instruction
def apply(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    function, count = i.arg
    frame.stack.append(ev.call(function, frame.pop(count)))


@instruction
def keywords(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.keywords = frame.stack.pop()


@instruction
def call(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    names, frame.keywords = frame.keywords, ()
    kwargs = dict(zip(names, frame.pop(len(names))))
    function, *args = (x for x in frame.pop(i.arg - len(names) + 2) if x is not NULL)
    discards = frame.code.instructions[frame.position].name == "pop"
    frame.stack.append(ev.call(function, args, kwargs, discards))


@instruction
def call_unpacked(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    *slots, args, kwargs = frame.pop(4)
    function = next(x for x in slots if x is not NULL)
    named = {} if kwargs is NULL else containers.as_dict(ev, kwargs)
    frame.stack.append(ev.call(function, objects.as_list(ev, args), named))


@instruction
def call_super(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    function, *args = frame.pop(3)
    frame.stack.append(ev.call(function, args if i.arg or function is super else []))


@instruction
def make_function(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    code = frame.stack.pop()
    cells = tuple(types.CellType() for _ in code.co_freevars)
    function = types.FunctionType(code, frame.globals, None, None, cells)
    frame.stack.append(ev.heap.new_instance(function))


@instruction
def set_function_part(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    part, function = frame.pop(2)
    if i.arg == "__closure__":  # It cannot be assigned, and it comes before the other parts.
        function = types.FunctionType(function.__code__, frame.globals, None, None, part)
    elif i.arg == "__annotations__" and isinstance(part, tuple):
        function.__annotations__ = dict(zip(part[::2], part[1::2]))
    else:
        setattr(function, i.arg, part)
    frame.stack.append(ev.heap.new_instance(function))


# Building and taking apart.


@instruction
def build_tuple(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(tuple(frame.pop(i.arg)))


@instruction
def build_list(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(ev.heap.born(frame.pop(i.arg)))


@instruction
def build_set(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(ev.heap.born({containers.as_key(ev, x) for x in frame.pop(i.arg)}))


@instruction
def build_dict(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    items = frame.pop(2 * i.arg)
    frame.stack.append(
        ev.heap.born({containers.as_key(ev, k): v for k, v in zip(items[::2], items[1::2])})
    )


@instruction
def build_keyed_dict(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    *values, keys = frame.pop(i.arg + 1)
    frame.stack.append(ev.heap.born(dict(zip(keys, values))))


@instruction
def build_slice(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(slice(*frame.pop(i.arg)))


@instruction
def build_string(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(text.call(ev, str.join, ["", tuple(frame.pop(i.arg))], {}))


@instruction
def collect(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    method, count, depth = i.arg
    items = frame.pop(count)
    container = frame.stack[-depth]
    ev.call(getattr(type(container), method), [container, *items])


@instruction
def merge_keywords(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    for key, value in containers.as_dict(ev, frame.stack.pop()).items():
        if key in frame.stack[-i.arg]:
            raise TypeError(f"got multiple values for keyword argument '{key}'")
        frame.stack[-i.arg][key] = value


@instruction
def unpack(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    before, after = i.arg
    source, needed = frame.stack.pop(), before + (after or 0)
    kind = kinds.type_of(source)
    if issubclass(kind, numbers.Number) or not any(hasattr(kind, name) for name in _ITERABLE):
        raise TypeError(f"cannot unpack non-iterable {kinds.name_of(kind)} object")
    if after is not None or type(source) in (tuple, list):
        items = objects.as_list(ev, source)
    else:
        items = objects.first_items(ev, source, before + 1)
    if len(items) < needed:
        expected = needed if after is None else f"at least {needed}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    if after is not None:
        starred = slice(before, len(items) - after)
        items[starred] = [ev.heap.born(items[starred])]
    elif len(items) > before:
        # The wording depends on the version and on the type, so Python is left to choose it.
        surplus = items if kind in (tuple, list) else iter(items)
        exec(f"[{'_, ' * before}] = surplus", {"surplus": surplus})
    frame.stack += reversed(items)
