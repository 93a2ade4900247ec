"""Sparse triangles, and the primitives that know a matrix only by its products."""

from functools import partial

import numpy as np

from primitive_rows.row import DOUBLE, INEXACT, Operand, Row, array
from wengert.errors import TraceError
from wengert.ir import Const
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import flip
from wengert.primitives.incomplete_factors import IncompleteFactors, IncompleteSolve
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_solves import Shelf, SparseFactor
from wengert.primitives.sparse_systems import SparseTriangularSolve
from wengert.primitives.structure import broadcast, reshape
from wengert.solvers.eigenpairs import eigenpairs
from wengert.solvers.inverses import Inverse, Solved, converged, system_of
from wengert.solvers.linear_operators import LinearMap
from wengert.solvers.refinement import Method

LOWER = Pattern((3, 3), [2, 0, 1, 2, 1], [0, 0, 1, 2, 0])  # In no order.
ABOVE = Pattern((3, 3), [1, 0], [2, 1])
VALUES, DOMINANT = np.array([1.0, 2, 3, 4, 5]), Operand((2,), 2, 3)


def dense(pattern, values):
    return pattern.matrix(values).toarray()


def incomplete(b):
    shelf, values = Shelf(LOWER, method=partial(IncompleteFactors, drop_tol=0)), Const(VALUES)
    return IncompleteSolve(LOWER, shelf, TraceError(""))(values, b, SparseFactor(shelf)(values))


def solved(d, b):
    """The solution of `d x + reversed(x) = b`."""
    map = LinearMap.of(b.type, lambda x: d * x + flip(x, 0), masked=False)
    system, operands = system_of(map, None, Method("gcrotmk"), Const(0.0))
    x = el.stop_gradient(Inverse(system)(b, *operands))
    return converged(Solved(system)(x, b, *operands), el.TRUE, [d])


def largest_pair(t):
    """Of the reflection about the angle `t / 2`, scaled by `t`."""
    cos, sin = (broadcast(f(t), (2,)) for f in (tr.cos, tr.sin))
    half = broadcast(t * 0.5, (2,))
    v = el.select(Const([True, False]), tr.cos(half), tr.sin(half))

    def times(x):
        return broadcast(t, (2,)) * (cos * Const([1.0, -1.0]) * x + sin * flip(x, 0))

    pair = reshape(t, (1,)), reshape(v, (2, 1))
    return eigenpairs(*pair, Const(1e-8), [times, el.identity], masked=False)


ROWS = [
    Row(
        "sparse_triangular_solve",
        SparseTriangularSolve(LOWER, lower=True),
        lambda a, b: np.linalg.solve(dense(LOWER, a), b),
        [[Operand((5,), 1, 2), array(3, 2)]],
        INEXACT,
    ),
    Row(
        "sparse_triangular_solve-unit",
        SparseTriangularSolve(ABOVE, lower=False, unit=True, transposed=True),
        lambda a, b: np.linalg.solve(dense(ABOVE, a).T + np.eye(3), b),
        [[array(2), array(3, 1)]],
        DOUBLE,
    ),
    Row(
        "incomplete_solve",
        incomplete,
        lambda b: np.linalg.solve(dense(LOWER, VALUES), b),
        [[array(3, 2)]],
        DOUBLE,
    ),
    Row(
        "inverse",
        solved,
        lambda d, b: np.linalg.solve(np.diag(d) + np.eye(2)[::-1], b),
        [[DOMINANT, array(2)]],
        "dD",
    ),
    Row(
        "eigenpairs",
        largest_pair,
        lambda t: [t.reshape(1), np.array([[np.cos(t / 2)], [np.sin(t / 2)]])],
        [[Operand((), 1, 2)]],
        DOUBLE,
    ),
]
