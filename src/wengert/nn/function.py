"""Any NumPy function as a layer."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from wengert.capture.builtins import handles
from wengert.eager.nested import apply_users
from wengert.nn.module import Module
from wengert.operators.base import sharing_key


class Function(Module):
    """Calls `function` with arrays in place of tensors, and returns tensors in place of arrays.

    It is one operation of the graph, and its loops stay loops. Gradients also flow to the
    parameters that it reads, and to those of the modules that it calls.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        if not callable(function):
            raise TypeError(f"nn.Function takes a function, not {type(function).__name__}")
        self.function = function

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return apply_users(self.function, args, kwargs, _key(self.function))

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")


def _key(function: Any) -> Hashable:
    return sharing_key(function)


handles(_key)(lambda ev, function: None)  # A function that is traced in line has no program.
