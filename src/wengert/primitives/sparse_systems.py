"""What all sparse solves share, and the one that needs no factors: a triangular system."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.ir import ArrayType, Atom, parametrised
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_products import SparseMatmul
from wengert.primitives.substitution import Solver


@parametrised
class SparseSolver(Solver):
    """A solve with a matrix that is given by its values on a pattern."""

    pattern: Pattern
    stacks = False

    def result_type(self, a: Atom, b: Atom, *factors: Atom) -> ArrayType:
        assert a.type == ArrayType((self.pattern.size,), b.dtype) and b.ndim == 2
        return b.type

    def times(self, a: Atom, x: Atom) -> Atom:
        return SparseMatmul(self.pattern.transposed if self.transposed else self.pattern)(a, x)

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        is_one_matrix = sum(batched) == 1 and batched[1]
        return super().batch_all(operands, batched, size) if is_one_matrix else None


@parametrised
class SparseTriangularSolve(SparseSolver):
    """`(values, B)`. The pattern lies in one triangle, and has no duplicates.

    It has the whole diagonal, or none of it if that is `unit`.
    """

    lower: bool
    unit: bool = False

    @property
    def oriented(self) -> tuple[Pattern, bool]:
        """The pattern of the system that is solved, and whether that is lower triangular."""
        pattern = self.pattern.transposed if self.transposed else self.pattern
        return pattern, self.lower != self.transposed

    def evaluate(self, values: Any, b: Any) -> Any:
        from scipy.sparse import eye_array, linalg, safely_cast_index_arrays

        pattern, lower = self.oriented
        matrix = pattern.matrix(values).tocsr(copy=True)
        if self.unit:
            matrix = matrix + eye_array(len(b), dtype=b.dtype, format="csr")
        if not (b.size and np.isfinite(values).all() and matrix.diagonal().all()):
            return np.full_like(b, np.nan)
        # SuperLU's indices have 32 bits, and SciPy 1.16 does not convert them here.
        matrix.indices, matrix.indptr = safely_cast_index_arrays(matrix, np.intc, "SuperLU")
        return linalg.spsolve_triangular(matrix, b, lower).astype(b.dtype, copy=False)
