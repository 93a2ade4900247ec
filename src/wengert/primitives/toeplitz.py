"""Toeplitz matrices, each stored as one row that lists its diagonals from the top right."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import Atom, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, Gather, flip, static
from wengert.primitives.linear_maps import Fourier, matmul
from wengert.primitives.stacked import each_matrix
from wengert.primitives.structure import broadcast, full, positions, reshape
from wengert.primitives.substitution import Solver
from wengert.primitives.triangles import rows

_LARGEST_DENSE = 128**2  # Entries. Beyond this, Fourier transforms are quicker.


def toeplitz_product(diagonals: Atom, x: Atom) -> Atom:
    """`T x`, which is the middle of a convolution."""
    *stack, n, count = map(static, x.shape)
    length, axis = static(diagonals.shape[-1]), len(stack)
    m, diagonals = length - n + 1, reshape(diagonals, (*stack, length))
    if m * n <= _LARGEST_DENSE:
        places = positions((m, n), 0) - positions((m, n), 1) + (n - 1)
        return matmul(Gather(axis)(diagonals, places), x)
    period, dtype = 1 << (length - 1).bit_length(), np.result_type(x.dtype, np.complex64)

    def spectrum(a: Atom) -> Atom:
        zeros = full((*stack, period - static(a.shape[axis]), *a.shape[axis + 1 :]), 0, dtype)
        return Fourier(axis)(Concatenate(axis)(el.convert(a, dtype), zeros))

    product = broadcast(spectrum(diagonals), (*stack, period, count), range(axis + 1)) * spectrum(x)
    convolution = el.conj(Fourier(axis)(el.conj(product)))
    return el.convert(rows(convolution, n - 1, m), x.dtype) / period


@parametrised
class ToeplitzSolve(Solver):
    """By Levinson's recursion, which has no factors. A singular principal minor gives NaNs."""

    def times(self, a: Atom, x: Atom) -> Atom:
        return toeplitz_product(flip(a, a.ndim - 1) if self.transposed else a, x)

    def evaluate(self, a: Any, b: Any) -> Any:
        from scipy.linalg import solve_toeplitz

        def one(a: Any, b: Any) -> Sequence[Any]:
            column, row = np.array(a[0, len(b) - 1 :]), np.array(a[0, len(b) - 1 :: -1])
            edges = (row, column) if self.transposed else (column, row)
            try:
                return (solve_toeplitz(edges, np.array(b), check_finite=False),)
            except np.linalg.LinAlgError:
                return (np.nan,)

        return each_matrix(one, [a, b], [(b.shape[-2:], b.dtype)])[0]
