"""The state of one running function, and binding arguments to its parameters."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from wengert.capture import kinds
from wengert.capture.bytecode import MISSING, NULL, Marker
from wengert.capture.flow import Code, analysed
from wengert.capture.heap import Heap

DEAD = Marker("DEAD")  # In a variable that nothing will read before it is assigned.
RESULT, EXIT_CODE = -1, -2  # Two more locals, so that staging merges them like the others.
END_OF_TRIP = -1


@dataclass
class Trip:
    """One pass of a loop that is being staged. It ends at the header, or on leaving the body."""

    header: int
    body: frozenset[int]
    resume: int  # Where the variables that the next trip reads are live.
    depth: int
    # Exit code k leads to the position in `exits[k - 1]`, with that much more on the stack.
    exits: list[tuple[int, int]] = field(default_factory=list)

    def is_over(self, position: int) -> bool:
        return position == self.header or position not in self.body


class Saved(NamedTuple):
    position: int
    locals: list[Any]
    stack: list[Any]


class Frame:
    def __init__(self, code: Code, globals: dict[str, Any], namespace: Any = None) -> None:
        self.code, self.globals = code, globals
        self.namespace = namespace  # Of a class body, or of `eval`.
        self.locals: list[Any] = [*[MISSING] * len(code.local_names), 0, None]
        self.stack: list[Any] = []
        self.position = 0
        self.keywords: tuple[str, ...] = ()
        self.trip: Trip | None = None
        self.visits: dict[int, int] = {}  # To the header of each loop that is running.
        self.sizes: dict[int, int] = {}  # Of the program, some trips into each unrolled loop.
        self.iterators: dict[int, Any] = {}
        self.suspended_at: int | None = None
        self.consumer: Callable[[Any], None] | None = None  # Takes what a generator yields.
        self.is_users = not kinds.is_frozen_package(globals.get("__name__"))

    def pop(self, count: int) -> list[Any]:
        items = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return items

    def topmost(self, skip: int = 0) -> Any:
        """The top of the stack that is not padding, below the first `skip` places."""
        return next(x for x in reversed(self.stack[: len(self.stack) - skip]) if x is not NULL)

    def save(self) -> Saved:
        return Saved(self.position, self.locals.copy(), self.stack.copy())

    def restore(self, saved: Saved) -> None:
        self.position, self.locals[:], self.stack[:] = saved

    def forget_dead(self, position: int) -> None:
        for k in range(len(self.code.local_names)):
            if not self.code.is_live(k, position):
                self.locals[k] = DEAD
        if position != self.code.exit:
            self.locals[RESULT] = DEAD


def frame_for(heap: Heap, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Frame:
    raw = function.__code__
    frame = Frame(analysed(raw), heap.permanent(function, "__globals__"))
    has_stars = raw.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    if kwargs or len(args) != raw.co_argcount or raw.co_kwonlyargcount or has_stars:
        binder = types.FunctionType(
            _binder(raw, raw.co_qualname), {}, None, heap.permanent(function, "__defaults__")
        )
        if keyword_defaults := heap.permanent(function, "__kwdefaults__"):
            binder.__kwdefaults__ = heap.contents(keyword_defaults)
        args = binder(*args, **kwargs)
        if raw.co_flags & inspect.CO_VARKEYWORDS:
            heap.born(args[-1])
    frame.locals[: len(args)] = args
    if raw.co_freevars:
        end = len(frame.code.local_names)
        frame.locals[end - len(raw.co_freevars) : end] = heap.permanent(function, "__closure__")
    return frame


@lru_cache(maxsize=4096)
def _binder(code: types.CodeType, name: str) -> types.CodeType:
    """Code with the same parameters that returns them, so that Python does the binding."""
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    has_args = bool(code.co_flags & inspect.CO_VARARGS)
    has_kwargs = bool(code.co_flags & inspect.CO_VARKEYWORDS)
    names = [f"p{k}" for k in range(named + has_args + has_kwargs)]
    signature = names[:positional]
    if code.co_posonlyargcount:
        signature.insert(code.co_posonlyargcount, "/")
    if has_args or named > positional:
        signature.append(f"*{names[named]}" if has_args else "*")
    signature += names[positional:named]
    if has_kwargs:
        signature.append(f"**{names[-1]}")
    binder: types.CodeType = eval(f"lambda {', '.join(signature)}: [{', '.join(names)}]").__code__
    return binder.replace(co_varnames=code.co_varnames[: len(names)], co_qualname=name)
