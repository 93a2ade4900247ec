"""Sparse factorisations, against NumPy on the dense matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from primitive_rows.row import DOUBLE, Row, array
from wengert.ir import Const
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather
from wengert.primitives.elimination import Eliminate, EliminationTangent, Layout, SciPysPivots
from wengert.primitives.fill import filled_triangle
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_cholesky import (
    PositiveFactors,
    SelectedInverse,
    SparseLogDeterminant,
)
from wengert.primitives.sparse_solves import Shelf, SolveByObject, SparseFactor, SparseSolve

GENERAL = Pattern((4, 4), [3, 0, 1, 0, 2, 1, 3, 2], [1, 3, 1, 0, 2, 0, 3, 0])
RING = np.eye(5) + np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)  # It fills in.
SYMMETRIC, ENTRIES = Pattern((5, 5), *RING.nonzero()), np.sin(np.arange(15))
LAYOUT = Layout(filled_triangle(4, GENERAL.rows, GENERAL.columns))
POINT = np.cos(np.arange(LAYOUT.whole.size))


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


def symmetric_part(values):
    """With its shelf and its ticket."""
    mirrored = Gather(0)(values, Const(SYMMETRIC.locate(SYMMETRIC.columns, SYMMETRIC.rows)))
    values = (values + mirrored) * 0.5 + Const(shift(SYMMETRIC, values.dtype))
    shelf = Shelf(SYMMETRIC, 1, PositiveFactors)
    return shelf, values, SparseFactor(shelf)(el.stop_gradient(values))


def dense_symmetric_part(values):
    matrix = dense(SYMMETRIC, values)
    return (matrix + matrix.T) / 2


def log_determinant(values):
    shelf, values, ticket = symmetric_part(values)
    return SparseLogDeterminant(shelf)(values, ticket)


def scaled_by_inverse(values, x, expanded=False):
    """The inverse is held constant, since its second derivative is not taken."""
    shelf, values, ticket = symmetric_part(el.stop_gradient(values))
    inverse = SelectedInverse(shelf)
    return x * (inverse.for_back_end(values, ticket)[0] if expanded else inverse(values, ticket))


def selected_inverse(values):
    return np.linalg.inv(dense_symmetric_part(values))[SYMMETRIC.rows, SYMMETRIC.columns]


def eliminated(values):
    matrix = dense(LAYOUT.whole, values)
    for k in range(3):
        matrix[k + 1 :, k] /= matrix[k, k]
        matrix[k + 1 :, k + 1 :] -= np.outer(matrix[k + 1 :, k], matrix[k, k + 1 :])
    return matrix[LAYOUT.whole.rows, LAYOUT.whole.columns]


def eliminate(values):
    return Eliminate(LAYOUT)(values + Const(shift(LAYOUT.whole, values.dtype)))


def eliminated_tangent(x):
    return (eliminated(POINT + 1e-30j * x).imag * 1e30).astype(x.dtype)


def pivots(values):
    shifted = values + Const(shift(GENERAL, values.dtype))
    return SciPysPivots(GENERAL, splu).results(shifted, Const(np.ones(8, bool)))[0]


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
    Row(
        "sparse_log_determinant",
        log_determinant,
        lambda values: np.linalg.slogdet(dense_symmetric_part(values))[1],
        [[array(15)]],
        DOUBLE,
    ),
    *(
        Row(
            f"selected_inverse-{name}",
            lambda x, expanded=expanded: scaled_by_inverse(x * 0 + Const(ENTRIES), x, expanded),
            lambda x: x * selected_inverse(ENTRIES),
            [[array(15)]],
            DOUBLE,
        )
        for name, expanded in (("whole", False), ("steps", True))
    ),
    Row("eliminate", eliminate, eliminated, [[array(LAYOUT.whole.size)]], "dD"),
    Row(
        "elimination_tangent",
        lambda x: EliminationTangent(LAYOUT)(Const(eliminated(POINT)), x),
        eliminated_tangent,
        [[array(LAYOUT.whole.size)]],
        DOUBLE,
    ),
    Row(
        "scipys_pivots",
        pivots,
        lambda values: splu(sparse.csc_array(dense(GENERAL, values))).perm_r,
        [[array(8)]],
        DOUBLE,
    ),
]
