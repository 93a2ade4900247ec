"""Whether operations are recorded. Each thread has its own answer."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.operators.at_a_point import derivative_depth

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class State:
    __slots__ = ("disabled_at", "is_enabled", "is_lifting")

    def __init__(self) -> None:
        self.is_enabled = True
        self.disabled_at = 0  # The `derivative_depth` at which it was last switched off.
        self.is_lifting = False  # Inside an `nn.Function`, which is differentiated as a whole.


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = State()


_local = _Local()


def state() -> State:
    return _local.state


@handles(state)
def _state(ev: Evaluator) -> Any:
    """A program that depends on the mode is guarded by that of the thread which calls it."""
    if id(real := state()) in ev.heap.outside:
        return real
    prologue = ev.heap.prologue
    return ev.heap.adopt(real, prologue.read(f"{prologue.constant(state)}()", "the grad mode"))


def is_grad_enabled() -> bool:
    """Whether this thread records operations for `backward`."""
    return state().is_enabled


class _Switch:
    """A context manager, and a decorator."""

    enables: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)

    def __init__(self) -> None:
        self._earlier: tuple[Any, ...] = ()

    def __enter__(self) -> None:
        now = state()
        self._earlier = now.is_enabled, now.disabled_at, self._earlier
        now.is_enabled, now.disabled_at = self.enables, derivative_depth()

    def __exit__(self, *_: object) -> None:
        now = state()
        now.is_enabled, now.disabled_at, self._earlier = self._earlier

    def __call__(self, function: Decorated) -> Decorated:
        switch = type(self)

        def switched(*args: Any, **kwargs: Any) -> Any:
            with switch():
                return function(*args, **kwargs)

        def switched_at_each_step(*args: Any, **kwargs: Any) -> Any:
            generator, sent = function(*args, **kwargs), None
            try:
                while True:
                    with switch():
                        item = generator.send(sent)
                    sent = yield item
            except StopIteration as stop:
                return stop.value

        chosen = switched_at_each_step if inspect.isgeneratorfunction(function) else switched
        return cast(Decorated, functools.wraps(function)(chosen))


class no_grad(_Switch):
    """Inside it, operations are not recorded, and tensors that require grad may be written to."""

    enables = False


class enable_grad(_Switch):
    """Records operations again inside `no_grad`."""

    enables = True
