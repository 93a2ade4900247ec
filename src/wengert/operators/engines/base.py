"""What the operators need of an engine."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import kinds

if TYPE_CHECKING:
    from wengert.operators.engines.problems import Problem
    from wengert.operators.engines.spaces import Leaf

Array = Any  # Of the engine's own library.
Linear = Callable[[Array], Array]  # From directions in rows to their images in rows.
DType = np.dtype[Any]


class Engine:
    """The defaults are those of an engine that works on NumPy's arrays, in forward mode only."""

    name: str
    calls_numpy_code = True
    has_reverse_mode = False

    # Derivatives. Each leaves the function's result in the problem.

    def session(self, problem: Problem) -> AbstractContextManager[Any]:
        """What must be done before and after them."""
        return self.settings(problem)

    def settings(self, problem: Problem) -> AbstractContextManager[Any]:
        """What the engine's library needs in order to compute, in a session or after it."""
        return nullcontext()

    def evaluate(self, problem: Problem) -> None:
        """Call the function, unless the session has done so."""

    def push(self, problem: Problem, directions: Array) -> Array:
        raise NotImplementedError

    def pusher(self, problem: Problem) -> Linear:
        """`push`, for use after the session. It does not call the function."""
        return _product_with(self.push(problem, problem.x.basis()))

    def puller(self, problem: Problem) -> Linear:
        return _product_with(self.push(problem, problem.x.basis()).T)

    def curvature(self, problem: Problem, directions: Array, wanted: Any) -> tuple[Array, Array]:
        """The gradient, and the Hessian times each direction, at least where `wanted` is true."""
        raise NotImplementedError

    def along(self, problem: Problem, direction: Array, order: int) -> Array:
        """The derivative of a positive order along a line."""
        raise NotImplementedError

    def accuracy(self, eps: float) -> float:
        """The error of a derivative, relative to the largest one beside it."""
        return 256 * eps

    # Arrays.

    def dtype_of(self, leaf: Any) -> DType | None:
        """None for what is neither a number nor an array."""
        if type(leaf) is int:  # It may be too large for NumPy to call it an integer.
            return np.dtype(int)
        is_numeric = kinds.is_number(leaf) or isinstance(leaf, np.ndarray)
        return np.asarray(leaf).dtype if is_numeric else None

    def library(self, *arrays: Array) -> Any:
        """The module whose functions work on these."""
        return np

    def working_dtype(self, leaves: list[Leaf]) -> DType:
        """That of the vector which holds these leaves."""
        return np.dtype(np.float64)

    def array(self, value: Any, dtype: DType) -> Array:
        return np.asarray(value, dtype)

    def complex(self, real: Array, imaginary: Array) -> Array:
        made = np.array(real, np.result_type(real, np.complex64))
        made.imag = imaginary  # Multiplying an infinity by i would give NaN.
        return made

    def argument(self, entries: Array, leaf: Leaf) -> Any:
        """What the function is given in a leaf's place. It may write to it."""
        made = leaf.formed(np.array(entries, leaf.dtype))
        return made.item() if leaf.kind in (int, float, complex) else made

    def released(self, array: Array) -> Array:
        """A NumPy array for the caller, unless an outer derivative of this engine's follows it."""
        return np.array(array)

    def filled(self, fill: Callable[[Any], Any], output: Any) -> Any:
        """The result of a function from `wg.inplace`, which `fill` calls with a given output."""
        return fill(output)


def _product_with(matrix: Array) -> Linear:
    def apply(rows: Array) -> Array:
        if np.isfinite(matrix).all():
            return rows @ matrix
        # A zero entry of a direction contributes nothing, even against an infinity.
        products = [row[row != 0] @ matrix[row != 0] for row in rows]
        return np.reshape(products, (len(rows), matrix.shape[1]))

    return apply
