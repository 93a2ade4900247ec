"""The entries of an inverse on the pattern of its factor, by Takahashi's recurrences."""

from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, Primitive, parametrised
from wengert.primitives.fill import supernodes
from wengert.primitives.patterns import Pattern


@parametrised
class Takahashi(Primitive):
    """`(factor)`: `Z = (L D Lᵀ)⁻¹` on a filled triangle, which holds `Lᵀ` with `D` as its diagonal.

    Above the diagonal `Lᵀ Z = D⁻¹ L⁻¹` is 0. So a row of `Z` follows from later rows, and needs
    only entries that the filled triangle has. The rows of a supernode share them, in a dense front.
    """

    triangle: Pattern
    differentiable = False  # It is a step of `SelectedInverse`, which has the derivatives.
    is_auxiliary = True

    def result_type(self, factor: Atom) -> ArrayType:
        assert factor.shape == (self.triangle.size,)
        return factor.type

    def evaluate(self, factor: Any) -> Any:
        starts, columns, _ = self.triangle.by_rows
        z, keys, n = np.empty_like(factor), self.triangle.keys, self.triangle.shape[0]
        bounds, starts = supernodes(self.triangle).tolist(), starts.tolist()
        for first, stop in zip(bounds[-2::-1], bounds[:0:-1]):
            later = columns[starts[stop - 1] + 1 : starts[stop]].astype(np.int64)
            width = stop - first
            front = np.empty((width + len(later),) * 2, factor.dtype)
            wanted = np.minimum.outer(later, later) * n + np.maximum.outer(later, later)
            front[width:, width:] = z[keys.searchsorted(wanted)]
            for t in reversed(range(width)):
                row = slice(starts[first + t], starts[first + t + 1])
                pivot, multipliers = factor[row.start], factor[row][1:]
                front[t, t + 1 :] = front[t + 1 :, t] = -(front[t + 1 :, t + 1 :] @ multipliers)
                front[t, t] = 1 / pivot - front[t, t + 1 :] @ multipliers
                z[row] = front[t, t:]
        return z
