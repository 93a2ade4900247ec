"""The instructions that decide what runs next: jumps, yields, exceptions and patterns."""

from __future__ import annotations

import collections.abc
import functools
import operator
from typing import TYPE_CHECKING, Any

from wengert.capture import attributes, branches, comparisons, kinds, loops, objects, recall
from wengert.capture.bytecode import MISSING, Instruction
from wengert.capture.frames import RESULT, Frame
from wengert.capture.generators import Generator
from wengert.capture.instructions import instruction
from wengert.capture.regions import CannotStage
from wengert.ir import Atom

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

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
    starts = [functools.partial(setattr, frame, "position", p) for p in positions]
    branches.fork(ev, frame, condition, starts, at, frame.code.join(at))


@instruction
def for_iter(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    def leave() -> None:
        assert i.target is not None
        if i.arg:
            frame.stack.pop()
        else:
            frame.stack.append(None)
        frame.position = i.target

    header, iterator = frame.position - 1, frame.topmost()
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
    sent, receiver = frame.stack.pop(), frame.topmost()
    try:
        if sent is None:
            frame.stack.append(objects.advance(ev, receiver))
        else:
            frame.stack.append(ev.call(attributes.get(ev, receiver, "send"), [sent]))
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
        raise RuntimeError("No active exception to reraise") if ev.handling is None else ev.handling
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
def get_context_method(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    manager = frame.stack.pop()
    if not hasattr(kind := kinds.type_of(manager), i.arg):
        problem = f"'{kinds.name_of(kind)}' object does not support the context manager protocol"
        raise TypeError(problem)
    method = attributes.special(ev, manager, i.arg)
    frame.stack.append(method or attributes.get(ev, manager, i.arg))


@instruction
def exit_with_exception(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    error = frame.stack[-1]
    frame.stack.append(ev.call(frame.topmost(skip=3), [type(error), error, None]))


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
    has_all = all(comparisons.decided(ev, ev.call(operator.contains, [subject, k])) for k in keys)
    frame.stack.append(
        tuple(ev.call(operator.getitem, [subject, k]) for k in keys) if has_all else None
    )


_MATCH_WHOLE = (bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


@instruction
def match_class(ev: Evaluator, frame: Frame, i: Instruction) -> None:
    subject, cls, names = frame.pop(3)
    if not ev.call(isinstance, [subject, cls]):
        frame.stack.append(None)
        return
    default = (None,) if issubclass(cls, _MATCH_WHOLE) else ()
    positional = ev.call(getattr, [cls, "__match_args__", default])
    if i.arg > (most := len(positional)):
        patterns = "sub-pattern" if most == 1 else "sub-patterns"
        raise TypeError(f"{cls.__name__}() accepts {most} positional {patterns} ({i.arg} given)")
    parts = tuple(
        subject if name is None else ev.call(getattr, [subject, name, MISSING])
        for name in (*positional[: i.arg], *names)
    )
    frame.stack.append(None if any(part is MISSING for part in parts) else parts)
