"""Tensors that an `nn.Function` finds for itself, such as the parameters of a network.

They are known only once the function has been traced, and then become further operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wengert.capture import attributes
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.errors import TraceError
from wengert.ir import Atom, Op, Scope, current, walk
from wengert.library.operands import atom
from wengert.library.values import new_array
from wengert.operators.recording import Recording
from wengert.primitives import elementwise as el


class _Operand(NamedTuple):
    vertex: Any
    memory: Any
    contents: Atom  # Of all its memory, when it was first read.
    marked: Atom


class Lifted:
    def __init__(self, ev: Evaluator) -> None:
        self.ev = ev
        self.operands: dict[int, _Operand] = {}
        self.ops: list[Op] = []  # They make the marked values, ahead of the function's own.

    def _contents(self, memory: Any) -> Atom:
        contents: Atom = attributes.get(self.ev, memory, "array").storage.value
        return contents

    def read(self, vertex: Any, memory: Any, read: Callable[[], Any]) -> Atom:
        if id(vertex) not in self.operands:
            with Scope() as scope:
                marked = el.identity(atom(self.ev.call(read, [])))
            self.ops += scope.ops
            self.ev.differentiated.add(marked)
            self.operands[id(vertex)] = _Operand(vertex, memory, self._contents(memory), marked)
        return self.operands[id(vertex)].marked

    def join(self, recording: Recording) -> tuple[Any, ...]:
        """Make them inputs of the recording, and return their vertices."""
        made = {y for op in walk(recording.ops) for y in op.results} if self.operands else ()
        for operand in self.operands.values():
            if operand.contents in made or operand.contents is not self._contents(operand.memory):
                raise TraceError(
                    "cannot differentiate by a tensor that the function also writes to",
                    current.location,
                    cause="it requires grad, and an nn.Function changes its values",
                    fix="change it before or after the call",
                )
            recording.inputs.append(operand.marked)
        current.scope.ops += self.ops
        return tuple(operand.vertex for operand in self.operands.values())


_innermost: WeakKeyDictionary[Evaluator, Lifted | None] = WeakKeyDictionary()


@contextmanager
def collected(ev: Evaluator) -> Iterator[Lifted]:
    outer, lifted = _innermost.get(ev), Lifted(ev)
    _innermost[ev] = lifted
    try:
        yield lifted
    finally:
        _innermost[ev] = outer


def lift(vertex: Any, memory: Any, read: Callable[[], Any]) -> Any:
    """`read()`, as an operand of the function that is being linearised."""
    raise TraceError(
        "cannot differentiate through a tensor that compiled code uses",
        cause="it requires grad, and is read where an nn.Function cannot be traced",
        fix="use it in the function itself, or detach it",
    )


@handles(lift)
def _lift(ev: Evaluator, vertex: Any, memory: Any, read: Callable[[], Any]) -> Any:
    lifted = _innermost.get(ev)
    if lifted is None:
        return lift(vertex, memory, read)
    return new_array(lifted.read(vertex, memory, read))
