"""What each instruction does. The functions are found by the names that `bytecode` gives."""

from __future__ import annotations

import builtins
import collections.abc
import importlib
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, branches, containers, kinds, loops, objects, recall, text
from wengert.capture.bytecode import MISSING, NULL, Instruction
from wengert.capture.frames import DEAD, RESULT, Frame
from wengert.capture.generators import Generator
from wengert.capture.heap import CELL
from wengert.capture.regions import CannotStage
from wengert.ir import Atom

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Handler = Callable[["Evaluator", Frame, Instruction], None]
HANDLERS: dict[str, Handler] = {}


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


def _unbound(frame: Frame, local: int) -> UnboundLocalError:
    name = frame.code.local_names[local]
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
    ev.heap.store(frame.locals[i.arg], CELL, frame.stack.pop())


@instruction
def load_global(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value = ev.heap.load(frame.globals, i.arg, i.arg)
    if value is MISSING:
        if not hasattr(builtins, i.arg):
            raise NameError(f"name '{i.arg}' is not defined")
        value = attributes.get(ev, ev.heap.known(builtins, "builtins"), i.arg)
    frame.stack.append(value)


@instruction
def store_global(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    ev.heap.store(frame.globals, i.arg, frame.stack.pop())


@instruction
def load_name(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    value = ev.heap.load(frame.namespace, i.arg, i.arg)
    if value is MISSING:
        load_global(ev, frame, i)
    else:
        frame.stack.append(value)


@instruction
def store_name(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    ev.heap.store(frame.namespace, i.arg, frame.stack.pop())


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
        importlib.import_module(f"{module.__name__}.{i.arg}")
    frame.stack.append(attributes.get(ev, module, i.arg))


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
    frame.stack.append(ev.heap.born(types.FunctionType(code, frame.globals, None, None, cells)))


@instruction
def set_function_part(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    part, function = frame.pop(2)
    if i.arg == "__closure__":
        old, function = (
            function,
            types.FunctionType(function.__code__, frame.globals, None, None, part),
        )
        function.__defaults__, function.__kwdefaults__ = old.__defaults__, old.__kwdefaults__
    elif i.arg is not None:
        setattr(function, i.arg, part)
    frame.stack.append(ev.heap.born(function))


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
    items = objects.as_list(ev, frame.stack.pop())
    if len(items) < before + (after or 0):
        least = "" if after is None else "at least "
        raise ValueError(
            f"not enough values to unpack (expected {least}{before + (after or 0)}, got {len(items)})"
        )
    if after is not None:
        items[before : len(items) - after] = [ev.heap.born(items[before : len(items) - after])]
    elif len(items) > before:
        raise ValueError(f"too many values to unpack (expected {before})")
    frame.stack += reversed(items)


# Control flow.


@instruction
def jump(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    assert i.target is not None
    frame.position = i.target


@instruction
def branch(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    assert i.target is not None
    condition = objects.truth(ev, frame.stack.pop())
    positions = (i.target, frame.position) if i.arg else (frame.position, i.target)
    if not isinstance(condition, Atom):
        frame.position = positions[0 if condition else 1]
        return
    recall.forbid_recall(ev, condition)
    at = frame.position - 1
    starts = [lambda p=p: setattr(frame, "position", p) for p in positions]
    branches.fork(ev, frame, condition, starts, at, frame.code.join(at))


def _iterator_on(frame: Frame, skip: int = 0) -> Any:
    return next(x for x in reversed(frame.stack[: len(frame.stack) - skip]) if x is not NULL)


@instruction
def for_iter(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    def leave() -> None:
        assert i.target is not None
        frame.stack.pop() if i.arg else frame.stack.append(None)
        frame.position = i.target

    header, iterator = frame.position - 1, _iterator_on(frame)
    if frame.iterators.get(header) is not iterator:
        frame.iterators[header] = iterator
        frame.visits.pop(header, None)
    if not loops.try_for(ev, frame, header, iterator, leave):
        try:
            frame.stack.append(objects.advance(ev, iterator))
        except StopIteration:
            leave()


@instruction
def return_(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.locals[RESULT] = frame.stack.pop()
    frame.stack.clear()
    frame.position = frame.code.exit


def _suspend(frame: Frame, value: Any) -> None:
    frame.locals[RESULT] = value
    frame.suspended_at, frame.position = frame.position, frame.code.exit


@instruction
def make_generator(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    _suspend(frame, ev.heap.born(Generator(ev, frame)))


@instruction
def yield_(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    if frame.consumer is not None:
        frame.consumer(frame.stack.pop())
        frame.stack.append(None)
    elif regions := [region for region in ev.regions() if region.frame is frame]:
        raise CannotStage(regions[-1], "it yields")
    else:
        _suspend(frame, frame.stack.pop())


@instruction
def send(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    assert i.target is not None
    sent, receiver = frame.stack.pop(), _iterator_on(frame)
    try:
        frame.stack.append(objects.advance(ev, receiver) if sent is None else receiver.send(sent))
    except StopIteration as stop:
        frame.pop(i.arg)
        frame.stack.append(stop.value)
        frame.position = i.target


# Exceptions.


def _exception(ev: Evaluator, raised: Any) -> Any:
    return ev.call(raised, []) if isinstance(raised, type) else raised


@instruction
def raise_(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    if not i.arg:
        raise ev.handling or RuntimeError("No active exception to reraise")
    error, *cause = (_exception(ev, x) for x in frame.pop(i.arg))
    if cause:
        raise error from cause[0]
    raise error


@instruction
def reraise(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    raise frame.stack.pop()


@instruction
def begin_except(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.insert(-1, ev.handling)
    ev.handling = frame.stack[-1]


@instruction
def end_except(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    ev.handling = frame.stack.pop()


@instruction
def match_exception(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    kind = frame.stack.pop()
    frame.stack.append(isinstance(frame.stack[-1], kind))


@instruction
def exit_with_exception(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    error = frame.stack[-1]
    frame.stack.append(ev.call(_iterator_on(frame, skip=3), [type(error), error, None]))


# Structural pattern matching.


@instruction
def match_sequence(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    kind = kinds.type_of(frame.stack[-1])
    frame.stack.append(
        issubclass(kind, collections.abc.Sequence) and not issubclass(kind, str | bytes)
    )


@instruction
def match_mapping(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    frame.stack.append(issubclass(kinds.type_of(frame.stack[-1]), collections.abc.Mapping))


@instruction
def match_keys(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    subject, keys = frame.stack[-2:]
    has_all = all(ev.call(operator.contains, [subject, key]) for key in keys)
    frame.stack.append(
        tuple(ev.call(operator.getitem, [subject, k]) for k in keys) if has_all else None
    )


@instruction
def match_class(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    subject, cls, names = frame.pop(3)
    found = None
    if ev.call(isinstance, [subject, cls]):
        positional = getattr(cls, "__match_args__", [None])[: i.arg]
        parts = [
            subject if n is None else ev.call(getattr, [subject, n, MISSING])
            for n in (*positional, *names)
        ]
        found = None if any(part is MISSING for part in parts) else tuple(parts)
    frame.stack.append(found)
