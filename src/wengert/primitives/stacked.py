"""What the primitives of linear algebra share: stacks of problems, and LAPACK on each."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Composite, Primitive
from wengert.primitives.structure import with_batch_axis


class Stacked(Primitive):
    """Every operand and result has the same leading axes, which index separate problems.

    Evaluation never raises, since an operation may be moved ahead of the check that protects it.
    Failure shows in the results, and the library checks those.
    """

    stacks = True

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        return self.results(*with_batch_axis(operands, batched, size))


class Given(Stacked, Composite):
    """`(value, *arguments)`: a value that was computed as a constant, and here gains a derivative.

    That lets several functions of one matrix share its factors.
    """

    def result_type(self, value: Atom, *arguments: Atom) -> ArrayType:
        return value.type

    def for_back_end(self, value: Atom, *arguments: Atom) -> Sequence[Atom]:
        return (value,)


def each_matrix(
    function: Callable[..., Sequence[Any]],
    operands: Sequence[Any],
    cores: Sequence[tuple[Sequence[int], Any]],
) -> list[Any]:
    """Apply `function` to each problem of a stack. The first operand holds matrices.

    `cores` are the shapes and dtypes of one problem's results.
    """
    stack = operands[0].shape[:-2]
    results = [np.zeros((*stack, *shape), dtype) for shape, dtype in cores]
    if all(x.size for x in operands):
        for index in np.ndindex(stack):
            for result, value in zip(results, function(*(x[index] for x in operands))):
                result[index] = value
    return results


@cache
def routine(name: str, dtype: np.dtype[Any]) -> Callable[..., Any]:
    """SciPy's wrapper of a routine of LAPACK or BLAS, named without its prefix."""
    from scipy.linalg import blas, lapack

    full_name = PREFIXES[dtype.char] + name
    return getattr(lapack, full_name, None) or getattr(blas, full_name)  # type: ignore[no-any-return]


PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
