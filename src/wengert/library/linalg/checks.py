"""What NumPy and SciPy make of a matrix argument, and the conditions that they check.

Where a condition fails in the call being traced, the rule gives up, and the real function raises.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom
from wengert.library.operands import atom, broadcast_to, size_of
from wengert.library.tracer import tracer
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import move_axis, reshape


def require(ok: Atom, claim: str, kind: type[Exception], message: str, *witnesses: Atom) -> None:
    """Raise as the real function does unless all is `ok`. The message may format the witnesses."""

    def fail(*values: Any) -> None:
        raise kind(message.format(*values))

    if ok.type.size != 0 and not tracer().holds(all_of(ok), claim, fail, witnesses):
        raise ValueError(f"it needs that {claim}")


def require_finite(check: Any, *arrays: Atom) -> None:
    """SciPy's `check_finite`."""
    for x in arrays if check else ():
        message = "array must not contain infs or NaNs"
        require(el.isfinite(x), "a matrix is finite", ValueError, message)


def require_square(a: Atom) -> None:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("the matrix is not square")


def for_numpy(*arrays: Any) -> tuple[list[Atom], np.dtype[Any]]:
    """The operands in double precision, where NumPy always works, and the dtype of its result."""
    atoms = list(map(atom, arrays))
    dtypes = [x.dtype if x.is_inexact else np.dtype(float) for x in atoms]
    if any(dtype.char not in "fdFD" for dtype in dtypes):
        raise TypeError("the dtype is unsupported in linalg")
    dtype = np.result_type(*dtypes)
    return [el.convert(x, np.result_type(dtype, float)) for x in atoms], dtype


def for_scipy(*arrays: Any, check_finite: Any = False) -> list[Atom]:
    """The operands in the dtype of the routine that SciPy picks."""
    atoms = list(map(atom, arrays))
    dtype = np.result_type(np.float32, *(x.dtype for x in atoms))
    if dtype.char not in "fdFD":
        raise TypeError("LAPACK has no routine for the dtype")
    atoms = [el.convert(x, dtype) for x in atoms]
    require_finite(check_finite, *atoms)
    return atoms


def stacked_alike(*matrices: Atom) -> list[Atom]:
    """Stacks of matrices, broadcast to the same leading axes."""
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))  # type: ignore[arg-type]
    return [broadcast_to(x, (*stack, *x.shape[-2:])) for x in matrices]


def solved(a: Atom, b: Atom, solve: Callable[[Atom, Atom], Atom]) -> Any:
    """`solve(a, b)` as a new array, where `b` is one vector or a stack of matrices.

    A single matrix stays single, so that it is factored once for all of a stack.
    """
    require_square(a)
    if not b.ndim or b.shape[-min(2, b.ndim)] != a.shape[-1]:
        raise ValueError("the shapes are incompatible")
    if b.ndim == 1:
        x = solve(*stacked_alike(a, reshape(b, (*b.shape, 1))))
        return new_array(reshape(x, x.shape[:-1]))
    if a.ndim == 2 and b.ndim > 2:
        columns = move_axis(b, b.ndim - 2, 0)
        x = solve(a, reshape(columns, (a.shape[-1], size_of(columns.shape[1:]))))
        return new_array(move_axis(reshape(x, columns.shape), 0, b.ndim - 2))
    return new_array(solve(*stacked_alike(a, b)))
