"""The primitives behind `scipy.special`: SciPy gives each value, and a formula each derivative."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Op
from wengert.primitives.effects import Underivable
from wengert.primitives.elementwise import Elementwise, add

Slope = Callable[..., Atom]
"""`(y, *operands)` to the derivative of the result `y` by one operand."""


class Special(Elementwise):
    """One result of the function of this name in `scipy.special`, in double precision.

    Operands are integers, or have the dtype of the last. So the real parameters of a complex
    function are held as complex numbers. It is an error to differentiate by one that has no slope.
    """

    costly = True

    def __init__(
        self,
        function_name: str,
        *slopes: Slope | None,
        output: int = 0,
        caller: Callable[..., Any] = operator.call,
    ) -> None:
        """`caller(function, *operands)` makes the call, if the operands are not its arguments."""
        self.function_name, self.slopes = function_name, slopes
        self.output, self.caller = output, caller
        self.label = f"special.{function_name}.{output}"

    def result_type(self, *operands: Atom) -> ArrayType:
        last = operands[-1]
        if any(x.shape != last.shape or (x.is_inexact and x.dtype != last.dtype) for x in operands):
            raise AssertionError(f"{self.name} of unlike types {[x.type for x in operands]}")
        return last.type

    def evaluate(self, *values: Any) -> Any:
        import scipy.special  # Slow to import, and most programs never need it.

        function = getattr(scipy.special, self.function_name)
        *parameters, last = values
        if not any(loop.startswith("DD") for loop in getattr(function, "types", ())):
            parameters = [x.real for x in parameters]
        found = self.caller(function, *parameters, last)
        return np.asarray(found[self.output] if isinstance(found, tuple) else found, last.dtype)

    def jvp(self, op: Op, *tangents: Any, **_: Any) -> Atom:
        terms: list[Atom] = []
        for k, t in enumerate(tangents):
            if t is not None:
                slope = self.slopes[k] if self.slopes else None
                if slope is None:
                    return Underivable(op.result.type, self._refusal(op, k))(t)
                terms.append(t * slope(op.result, *op.operands))
        return reduce(add, terms)

    def _refusal(self, op: Op, position: int) -> TraceError:
        kind = "complex " if op.result.is_complex else ""
        return TraceError(
            f"cannot differentiate {kind}{self.function_name} by its argument {position + 1}",
            op.location,
            cause="there is no rule for that argument, and it depends on the input",
            fix="pass it through wg.stop_gradient, if it is meant to be constant",
        )


class _StandIn(Elementwise):
    def for_back_end(self, formula: Atom, value: Atom) -> Sequence[Atom]:
        return (value,)


# `(formula, value)`: the value, with the derivatives of a formula that equals it but for rounding.
stand_in = _StandIn("stand_in", lambda formula, value: value, lambda t, *_: t, None)
