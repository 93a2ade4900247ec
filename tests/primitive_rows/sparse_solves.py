"""Sparse factorisations, against NumPy on the dense matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from primitive_rows.row import Row, array
from wengert.ir import Const
from wengert.primitives import elementwise as el
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_solves import Shelf, SolveByObject, SparseFactor, SparseSolve

GENERAL = Pattern((4, 4), [3, 0, 1, 0, 2, 1, 3, 2], [1, 3, 1, 0, 2, 0, 3, 0])


def shift(pattern, dtype):
    return (9 * (pattern.rows == pattern.columns)).astype(dtype)


def dense(pattern, values):
    matrix = np.zeros(pattern.shape, values.dtype)
    matrix[pattern.rows, pattern.columns] = values + shift(pattern, values.dtype)
    return matrix


def solved(values, b):
    shelf, values = Shelf(GENERAL), values + Const(shift(GENERAL, values.dtype))
    return SparseSolve(GENERAL, shelf)(values, b, SparseFactor(shelf)(el.stop_gradient(values)))


OUTSIDE = dense(GENERAL, np.arange(8.0) * (1 + 0.5j))


ROWS = [
    Row(
        "sparse_solve",
        solved,
        lambda values, b: np.linalg.solve(dense(GENERAL, values), b),
        [[array(8), array(4, 2)]],
        "dfD",
    ),
    Row(
        "solve_by_object",
        SolveByObject(splu(sparse.csc_array(OUTSIDE))),
        lambda b: np.linalg.solve(OUTSIDE, b),
        [[array(4, 2)]],
        "D",
    ),
]
