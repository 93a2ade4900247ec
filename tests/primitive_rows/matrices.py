"""Rows for banded and Toeplitz systems, and for what is computed from Schur forms."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sl

from primitive_rows.row import Operand, Row, array
from wengert.primitives import banded, schur
from wengert.primitives import elementwise as el
from wengert.primitives.indefinite import LDL
from wengert.primitives.riccati import Riccati
from wengert.primitives.toeplitz import ToeplitzSolve
from wengert.primitives.triangles import identity_like


@dataclass(frozen=True)
class Dominant(Operand):
    """Small entries, but for one large one in each row."""

    column: int = 0

    def draw(self, rng, row_dtype):
        a = super().draw(rng, row_dtype) / (4 * self.shape[-1])
        a[..., self.column] += 2
        return a


@dataclass(frozen=True)
class Exchanged(Operand):
    """A band whose large entries are just off the diagonal, so that every other step must pivot."""

    above: int = 1

    def draw(self, rng, row_dtype):
        a = super().draw(rng, row_dtype) / (4 * self.shape[-1])
        a[..., 0::2, self.above + 1] += 2
        a[..., 1::2, self.above - 1] += 2
        return a


def dense(band, above):
    n, width = band.shape[-2:]
    a = np.zeros((*band.shape[:-1], n), band.dtype)
    for j, k in np.ndindex(n, width):
        if 0 <= j + k - above < n:
            a[..., j + k - above, j] = band[..., j, k]
    return a


def hermitian(band):
    strict = dense(band[..., 1:], -1)
    return strict + strict.conj().mT + dense(band[..., :1].real, 0)


def general_row(below, above, sides, dtypes):
    def emit(band, b):
        factors = banded.BandedLU(below, above).results(el.stop_gradient(band))
        return banded.BandedSolve(below, above)(band, b, *factors)

    samples = [[Exchanged((*b[:-1], below + above + 1), above=above), array(*b)] for b in sides]
    solve = lambda band, b: np.linalg.solve(dense(band, above), b)  # noqa: E731
    return Row(f"banded_{below}_{above}", emit, solve, samples, dtypes)


def emit_positive(band, b):
    factor, _ = banded.BandedCholesky().results(el.stop_gradient(band))
    return banded.BandedPositiveSolve()(band, b, factor)


def numpy_cholesky(band):
    factor, found = np.linalg.cholesky(hermitian(band)), band.copy()
    for j, k in np.ndindex(band.shape[-2:]):
        if j + k < band.shape[-2]:
            found[..., j, k] = factor[..., j + k, j]
    return found


@dataclass(frozen=True)
class Turning(Operand):
    """Eigenvalues near 1, of which the first two are a complex pair if the matrix is real."""

    def draw(self, rng, row_dtype):
        a = super().draw(rng, row_dtype) / 16 + np.eye(self.shape[-1], dtype=row_dtype)
        a[..., 0, 1] += 1
        a[..., 1, 0] -= 1
        return a


def emit_root(a, decomposition=schur.schur):
    t, u = decomposition(a)
    return schur.from_basis(u, schur.TriangularRoot()(t), u)


def emit_riccati(a, b):
    eye = identity_like(a)
    return Riccati(discrete=False)(-a, b, eye, eye, b * 0.125)


ROWS = [
    Row("ldl", LDL(lower=True, hermitian=True).results, sl.ldl, [[array(5, 5)]], "d"),
    Row("root", emit_root, sl.sqrtm, [[Turning((4, 4))]], "dD"),
    Row(
        "complex_root",
        lambda a: emit_root(a, schur.ComplexSchur().results),
        lambda a: sl.sqrtm(a) + 0j,
        [[Turning((3, 3))]],
        "d",
    ),
    Row(
        "sylvester",
        schur.sylvester,
        sl.solve_sylvester,
        [[Turning((3, 3)), Turning((2, 2)), array(3, 2)]],
        "f",
    ),
    Row(
        "riccati",
        emit_riccati,
        lambda a, b: sl.solve_continuous_are(-a, b, np.eye(2), np.eye(2), s=b / 8),
        [[Turning((2, 2)), array(2, 2)]],
        "d",
    ),
    general_row(1, 1, [(6, 9)], "f"),
    general_row(2, 1, [(2, 4, 1)], "D"),
    general_row(5, 6, [(8, 2)], "d"),
    Row(
        "banded_upper",
        banded.BandedTriangularSolve(lower=False),
        lambda band, b: np.linalg.solve(dense(band, band.shape[-1] - 1), b),
        [[Dominant((5, width), column=-1), array(5, 2)] for width in (3, 14)],
        "d",
    ),
    Row(
        "banded_positive",
        emit_positive,
        lambda band, b: np.linalg.solve(hermitian(band), b),
        [[Dominant((5, 3)), array(5, 1)]],
        "D",
    ),
    Row(
        "banded_cholesky",
        lambda band: banded.BandedCholesky().results(band)[0],
        numpy_cholesky,
        [[Dominant(shape)] for shape in [(2, 4, 2), (9, 8)]],
        "D",
    ),
    Row(
        "toeplitz",
        ToeplitzSolve(),
        lambda a, b: np.linalg.solve(sl.toeplitz(a[0, 3:], a[0, 3::-1]), b),
        [[Dominant((1, 7), column=3), array(4, 2)]],
        "D",
    ),
]
