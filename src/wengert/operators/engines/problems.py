"""One call of an operator, as a function from a real vector to a real vector."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.operators import trees
from wengert.operators.engines.base import Array, DType, Engine
from wengert.operators.engines.spaces import Space, leaves_of, replaced
from wengert.operators.recording import Argnums, positions


def _output_of(function: Any) -> Any:
    """What the function fills, if it is from `wg.inplace`."""
    is_wengerts = kinds.package_of(type(function)) == "wengert"
    return getattr(function, "output", None) if is_wengerts else None


class Problem:
    """`function(*args, **kwargs)`, by the arguments `argnums`."""

    y: Space  # These two are known once the function has been called.
    result: Any

    def __init__(
        self,
        engine: Engine,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Argnums,
        has_aux: bool = False,
    ) -> None:
        self.engine, self.function, self.has_aux = engine, function, has_aux
        self.args, self.kwargs, self.argnums = list(args), kwargs, argnums
        self.positions = positions(argnums, len(args))
        self.needs_real_scalar = False
        for k in self.positions:
            if not Space(engine, args[k], f"argument {k}").leaves and leaves_of(args[k]):
                raise TypeError(
                    f"argument {k} is {trees.describe(args[k])}, "
                    "with no real or complex number to differentiate by"
                )
        varied = tuple(args[k] for k in self.positions)
        self.varied = varied[0] if isinstance(argnums, int) else varied
        self.x = Space(engine, self.varied, "the argument")
        self.output = _output_of(function)
        others = [x for k, x in enumerate(args) if k not in self.positions]
        arrays = filter(kinds.is_numeric_array, leaves_of((others, kwargs, self.output)))
        self.buffers = list({id(x): x for x in arrays}.values())  # The function may write to them.

    @functools.cached_property
    def point(self) -> Array:
        return self.x.vector(self.varied, "the argument")

    def call(self, point: Array, stand_ins: Mapping[int, Any] | None = None) -> Any:
        """The function's result. `stand_ins` replace some of the `buffers`, by their `id`."""
        args, kwargs, output = list(self.args), self.kwargs, self.output
        for k in self.positions:
            args[k] = None
        if stand_ins:
            args, kwargs, output = replaced(
                (args, kwargs, output), lambda x: stand_ins.get(id(x), x)
            )
        moved = self.x.moved(self.varied, point)
        for k, x in zip(self.positions, [moved] if isinstance(self.argnums, int) else moved):
            args[k] = x
        if output is None:
            return self.function(*args, **kwargs)

        def fill(other: Any) -> Any:
            function: Any = copy.copy(self.function)
            function.output = other
            return function(*args, **kwargs)

        return self.engine.filled(fill, output)

    def vector_of(self, result: Any, dtype: DType | None = None) -> Array:
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    "with has_aux=True the function must return a pair (value, aux), "
                    f"not {trees.describe(result)}"
                )
            result = result[0]
        if not hasattr(self, "y"):
            self.y = self._space_of(result)
        return self.y.vector(result, "the function's result", dtype)

    def _space_of(self, value: Any) -> Space:
        if value is None:
            raise TypeError("the function returns None, and must return what is differentiated")
        space = Space(self.engine, value, "the function's result")
        is_real_scalar = any(
            leaf is space.root and not (leaf.shape or leaf.is_complex) for leaf in space.leaves
        )
        if self.needs_real_scalar and not is_real_scalar:
            is_pair = isinstance(value, tuple) and len(value) == 2
            raise TypeError(
                "a gradient needs a function that returns a real scalar, and this one returns "
                f"{trees.describe(value)}; use jacobian or pullback"
                + ", or has_aux=True for a pair (value, aux)"
                * is_pair
            )
        return space

    def refill(self, contents: Sequence[Any]) -> None:
        """Put these in the `buffers`, without touching those that hold them already."""
        for buffer, new in zip(self.buffers, contents):
            if buffer.flags.writeable and not np.array_equal(buffer, new):
                buffer[...] = new
