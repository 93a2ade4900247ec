"""`stop_gradient` in a function that is called, and not traced."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.optional import imported

_hold: ContextVar[Callable[[Any], Any] | None] = ContextVar("hold", default=None)


def stopped(leaf: Any) -> Any:
    """A constant for JAX, for PyTorch, and for any differences that are being taken."""
    if (torch := imported("torch")) and torch.is_tensor(leaf):
        return leaf.detach().clone()
    if (jax := imported("jax")) and isinstance(leaf, jax.Array):
        return jax.lax.stop_gradient(leaf)
    hold = _hold.get()
    return hold(leaf) if hold else leaf


class Constants:
    """What `stop_gradient` gives in a first call, it gives again in each later one."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def recording(self, call: Callable[[], Any]) -> Any:
        outer = _hold.get()

        def record(leaf: Any) -> Any:
            leaf = outer(leaf) if outer else leaf
            self.values.append(_copy(leaf))
            return leaf

        return _holding(record, call)

    def replaying(self, call: Callable[[], Any]) -> Any:
        rest = self.values[::-1]

        def replay(leaf: Any) -> Any:
            if not rest or np.shape(rest[-1]) != np.shape(leaf):
                raise _out_of_step()
            return _copy(rest.pop())

        result = _holding(replay, call)
        if rest:
            raise _out_of_step()
        return result


def _copy(leaf: Any) -> Any:
    return copy.deepcopy(leaf) if hasattr(leaf, "shape") else leaf


def _holding(hold: Callable[[Any], Any], call: Callable[[], Any]) -> Any:
    token = _hold.set(hold)
    try:
        return call()
    finally:
        _hold.reset(token)


def _out_of_step() -> TraceError:
    return TraceError(
        "differences cannot keep the values of stop_gradient constant",
        cause="at a nearby point the function calls it more often, less often, or on other shapes",
        fix="use the default engine",
    )
