"""Compiled functions from arrays to arrays, closed under differentiation and batching."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wengert.bridges.flattening import Flattened
from wengert.operators.derivatives import pullback, pushforward
from wengert.operators.mapping import vmap
from wengert.operators.preparation import jit

Arrays = tuple[Any, ...]
Function = Callable[[Arrays, Any], tuple[Arrays, Any]]  # Skeletons go with the arrays, both ways.


class Operation:
    """`is_primal` holds for the user's function, batched or not."""

    def __init__(self, function: Function, is_primal: bool) -> None:
        self.function, self.is_primal = function, is_primal
        self.compiled = jit(function)
        self._derived: dict[Hashable, Operation] = {}

    @staticmethod
    def of(f: Callable[..., Any]) -> Operation:
        return Operation(Flattened(f), True)

    def derived(self, transform: Callable[..., Function], *options: Hashable) -> Operation:
        if (key := (transform, *options)) not in self._derived:
            is_primal = self.is_primal and transform is _mapped
            self._derived[key] = Operation(transform(self.function, *options), is_primal)
        return self._derived[key]


def _mapped(function: Function, axes: tuple[int | None, ...]) -> Function:
    return vmap(function, (axes, None))


def _product(
    function: Function, operator: Any, count: int, kept: int, active: tuple[int, ...]
) -> Function:
    """A function of the `count` operands, the `kept` results that they gave, and a direction."""

    def of_active(varied: Arrays, operands: Arrays, earlier: Arrays, skeleton: Any) -> Arrays:
        given = list(operands)
        for k, x in zip(active, varied):
            given[k] = x
        results = function(tuple(given), skeleton)[0]
        _require_the_same(results, earlier)
        return tuple(y for y in results if y.dtype.kind in "fc")

    apply = operator(of_active)

    def product(arrays: Arrays, skeleton: Any) -> tuple[Arrays, Any]:
        operands, earlier = arrays[:count], arrays[count : count + kept]
        varied = tuple(operands[k] for k in active)
        return apply(varied, arrays[count + kept :], operands, earlier, skeleton), None

    return product


def _require_the_same(results: Arrays, earlier: Arrays) -> None:
    """A derivative runs the function again, and must not be that of a different one."""
    for now, then in zip(results, earlier):
        if then.dtype.kind in "fc":
            slack = np.finfo(then.dtype).eps ** 0.5 * np.max(abs(then), initial=1)
            if np.any(abs(now - then) > slack):
                raise RuntimeError(
                    "the function gave another value when it ran again for its derivative: it "
                    "draws random numbers, or something that it reads has changed. Pass those "
                    "values to it as the framework's own arrays"
                )


@dataclass(eq=False)
class Call:
    """An operation with its constants, which the frameworks do not look into."""

    operation: Operation
    arguments: Any  # Their skeleton.
    outcome: list[Any] = field(default_factory=lambda: [None])  # The result's, once it is known.

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        results, self.outcome[0] = self.operation.compiled(tuple(arrays), self.arguments)
        return list(map(np.asarray, results))

    def kept(self, results: Sequence[Any]) -> Sequence[Any]:
        """The results that a derivative wants to see again."""
        return results if self.operation.is_primal else ()

    def pushed(self, count: int, kept: int, active: Sequence[int]) -> Call:
        """From `(*operands, *kept, *tangents)` to the tangents of the inexact results."""
        return self._product(pushforward, count, kept, tuple(active))

    def pulled(self, count: int, kept: int, active: Sequence[int]) -> Call:
        """From `(*operands, *kept, *weights)` to `Jᴴ w` for each active operand."""
        return self._product(pullback, count, kept, tuple(active))

    def _product(self, *options: Hashable) -> Call:
        return Call(self.operation.derived(_product, *options), self.arguments)

    def mapped(self, axes: Sequence[int | None]) -> Call:
        """The results have the batch along their first axis."""
        return Call(self.operation.derived(_mapped, tuple(axes)), self.arguments, self.outcome)
