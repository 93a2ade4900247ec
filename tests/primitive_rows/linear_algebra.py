"""Rows for the triangular factorisations, and the solves and determinants that stand on them."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from primitive_rows.row import DOUBLE, INEXACT, REAL, Operand, Row, array
from wengert.ir import Const
from wengert.primitives import determinants as dt
from wengert.primitives import elementwise as el
from wengert.primitives import solves as sv
from wengert.primitives import triangles as tri
from wengert.primitives.factorisations import LU, Cholesky, CholeskyTangent, RowOrder

SQUARES = [(2, 3, 3), (6, 6), (14, 14)]  # Unrolled, looped, and left to LAPACK.


@dataclass(frozen=True)
class Regular(Operand):
    """Well conditioned, and positive definite in either triangle unless its rows are shuffled."""

    shuffled: bool = False

    def draw(self, rng, row_dtype):
        m, n = self.shape[-2:]
        a = super().draw(rng, row_dtype) / (2 * max(m, n)) + np.eye(m, n, dtype=row_dtype) * 1.5
        return a[..., rng.permutation(m), :] if self.shuffled else a


def matrices(shapes=SQUARES, **options):
    return [[Regular(shape, **options)] for shape in shapes]


def systems(**options):
    return [
        [Regular(shape, **options), array(*shape[:-1], k)]
        for shape, k in zip([*SQUARES, SQUARES[-1]], (2, 1, 1, 3))
    ]


def hermitian(a):
    strict = np.tril(a, -1)
    return strict + strict.conj().mT + a.real * np.eye(a.shape[-1], dtype=a.dtype)


def triangular_row(lower, unit, transposed):
    def numpy(a, b):
        a = np.tril(a, -unit) if lower else np.triu(a, unit)
        a = a + unit * np.eye(a.shape[-1], dtype=a.dtype)
        return np.linalg.solve(a.mT if transposed else a, b)

    def emit(a, b):
        return sv.solve_triangular(a, b, lower, bool(unit), transposed)

    dtypes = INEXACT if lower and transposed and not unit else DOUBLE
    return Row(f"triangular_{lower:d}{unit:d}{transposed:d}", emit, numpy, systems(), dtypes)


def emit_lu(a):
    packed, swaps = LU().results(a)
    return packed, RowOrder(a.shape[-2])(swaps)


def numpy_lu(a):
    places, lower, upper = scipy.linalg.lu(a, p_indices=True)
    packed, k = np.zeros_like(a), min(a.shape[-2:])
    packed[..., :k] += np.tril(lower, -1)
    packed[..., :k, :] += upper
    return packed, np.argsort(places)


def numpy_cholesky_tangent(factor, x):
    inverse = np.linalg.inv(np.tril(factor))
    both = inverse @ hermitian(x) @ inverse.T
    return np.tril(factor) @ (np.tril(both) - np.diag(both.diagonal()) / 2)


def emit_positive(a, b):
    a = tri.hermitian(a, True)
    return sv.PositiveSolve()(a, b, Cholesky().results(el.stop_gradient(a))[0])


def emit_cofactors(a):
    """Rows that are equal by construction make it singular."""
    a = tri.permuted(a, Const([0, 1, 2, 2]))
    return dt.KnownCofactors()(dt.Cofactors()(el.stop_gradient(a)), a)


def numpy_cofactors(a):
    a, cofactors = a[[0, 1, 2, 2]], np.empty((4, 4), a.dtype)
    for i, j in np.ndindex(4, 4):
        cofactors[i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))
    return cofactors


ROWS = [
    *itertools.starmap(triangular_row, [(1, 0, 1), (1, 1, 0), (0, 0, 0), (0, 1, 1)]),
    Row(
        "cholesky",
        lambda a: Cholesky().results(a)[0],
        lambda a: np.linalg.cholesky(hermitian(a)),
        matrices(),
        INEXACT,
    ),
    Row(
        "cholesky_by_blocks",
        lambda a: Cholesky().results(a)[0],
        lambda a: np.linalg.cholesky(hermitian(a)),
        matrices([(2, 70, 70), (130, 130)]),
        REAL,
    ),
    Row(
        "cholesky_tangent",
        CholeskyTangent(),
        numpy_cholesky_tangent,
        [[Regular((5, 5)), array(5, 5)]],
        DOUBLE,
    ),
    Row("lu", emit_lu, numpy_lu, matrices([*SQUARES, (5, 2), (3, 13)], shuffled=True), "dD"),
    Row("solve", sv.solve, np.linalg.solve, systems(shuffled=True), "dF"),
    Row("positive", emit_positive, lambda a, b: np.linalg.solve(hermitian(a), b), systems(), "D"),
    Row("inverse", sv.inverse, np.linalg.inv, matrices(shuffled=True), "D"),
    Row(
        "determinant",
        lambda a: dt.determinant(a, sv.factor(a)),
        np.linalg.det,
        matrices([(1, 1), (2, 2), *SQUARES[:2]], shuffled=True),
        "dD",
    ),
    Row(
        "log_determinant",
        lambda a: dt.sign_and_logarithm(a, sv.factor(a)),
        lambda a: tuple(np.linalg.slogdet(a)),
        matrices(SQUARES[:2], shuffled=True),
        "dD",
    ),
    Row("cofactors", emit_cofactors, numpy_cofactors, [[array(3, 4)]], "dD"),
]
