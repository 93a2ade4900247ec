"""The values of a tensor and of its views.

An array is never written to until someone may hold it as a plain array. Until then, an assignment
replaces it, and the graph can keep it with no copy. From then on, the graph copies what it needs.
Either way, no write can spoil a gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Step = tuple[Callable[[Any, Any], Any], Any]
"""A function that makes a view of an array, and its second argument."""


class Span(NamedTuple):
    """A slice. Its numbers may become inputs of a program, where each slice would need its own."""

    start: Any
    stop: Any
    step: Any


def _decoded(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([slice(x.start, x.stop, x.step) if type(x) is Span else x for x in index])


def indexed(x: Any, index: tuple[Any, ...]) -> Any:
    return x[_decoded(index)]


def reshaped(x: Any, shape: tuple[int, ...]) -> Any:
    return x.reshape(shape, copy=False)


def viewed(x: Any, steps: tuple[Step, ...]) -> Any:
    for function, argument in steps:
        x = function(x, argument)
    return x


def replaced(x: Any, value: Any, steps: tuple[Step, ...], index: tuple[Any, ...]) -> Any:
    """A copy of `x`, with `value` assigned at an index of one of its views."""
    made = x.copy("K")
    viewed(made, steps)[_decoded(index)] = value
    return made


class Memory:
    __slots__ = ("array", "is_exposed")
    __record__ = True

    def __init__(self, array: Any, is_exposed: bool = False) -> None:
        self.array, self.is_exposed = array, is_exposed

    def exposed(self) -> Any:
        """The array, which may be written to and stays the tensor's own."""
        if not self.is_exposed:
            self.array, self.is_exposed = self.array.copy("K"), True
        return self.array

    def replace(self, array: Any) -> None:
        """Take all the values of a like array, which nothing will write to."""
        if self.is_exposed:
            self.array[...] = array
        else:
            self.array = array

    def write(self, value: Any, steps: tuple[Step, ...], index: tuple[Any, ...]) -> None:
        if self.is_exposed or steps or len(index) > 1:  # Each index has an ellipsis.
            viewed(self.exposed(), steps)[_decoded(index)] = value
        else:
            made = np.empty(self.array.shape, self.array.dtype)
            made[...] = value
            self.array = made


class Snapshot(Memory):
    """What `detach` gives under an operator such as `grad`: a constant, and so a copy."""

    __slots__ = ()

    def replace(self, array: Any) -> None:
        raise RuntimeError(
            "cannot write to a detached tensor inside a derivative operator or an nn.Function: "
            "there it is a copy. Write to the tensor itself under no_grad(), or to a clone"
        )

    def write(self, value: Any, steps: tuple[Step, ...], index: tuple[Any, ...]) -> None:
        self.replace(value)
