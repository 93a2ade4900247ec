"""`inplace`: a function that fills an output, as one that returns it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.library.values import concrete
from wengert.operators import trees
from wengert.operators.base import signature_of_call
from wengert.operators.engines.spaces import copy_of
from wengert.operators.signatures import parts_of


class InPlace:
    def __init__(self, function: Callable[..., Any], output: Any, position: int) -> None:
        self.function, self.output, self.position = function, output, position

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.function(*_inserted(self.output, self.position, args), **kwargs)
        return copy_of(self.output)  # The next call leaves a copy alone.

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        fields = (ev.heap.permanent(self, name) for name in ("function", "output", "position"))
        function, output, position = fields
        ev.call(function, _inserted(output, concrete(position), args), kwargs, True)
        return trees.snapshot(ev, output)

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = list(signature_of_call(self.function).parameters.values())
        if all(p.kind is not p.VAR_POSITIONAL for p in parameters[: self.position + 1]):
            del parameters[self.position : self.position + 1]
        return inspect.Signature(parameters)

    def __repr__(self) -> str:
        return f"<wengert inplace of {self.function!r}>"


def _inserted(output: Any, position: int, args: tuple[Any, ...]) -> list[Any]:
    if position > len(args):
        raise TypeError(
            f"the output stands at position {position}, and the call has only {len(args)} "
            "positional argument(s) to put before it"
        )
    return [*args[:position], output, *args[position:]]


def _checked(f: Any, y: Any, position: Any, children: Callable[[Any], Any]) -> InPlace:
    def check(node: Any) -> None:
        if (parts := children(node)) is not None:
            for part in parts.values():
                check(part)
        elif kinds.type_of(node) is not np.ndarray or node.dtype.kind not in "fc":
            raise TypeError(
                f"the output must be a real or complex array, not {trees.describe(node)}"
            )

    if not (callable(f) or isinstance(f, kinds.Foreign)):
        raise TypeError(f"expected a function, not {trees.describe(f)}")
    if operator.index(position) < 0:
        raise ValueError(f"position must not be negative, and is {position}")
    check(y)
    return InPlace(f, y, operator.index(position))


def inplace(f: Callable[..., Any], y: Any, position: int = 0) -> InPlace:
    """`f(y, x, *args)`, which fills `y`, as a function of `(x, *args)` for any operator.

    Each call leaves the value in `y`, so each thread needs its own. `position` is where `y` stands
    among the arguments of `f`. It may be a tuple, list, dict or dataclass of arrays.
    """
    return _checked(f, y, position, parts_of)


@handles(inplace)
def _inplace(ev: Evaluator, f: Any, y: Any, position: Any = 0) -> Any:
    return ev.heap.new_instance(_checked(f, y, position, lambda node: trees.children(ev, node)))
