"""Rows for the orthogonal and spectral decompositions, and the functions that stand on them."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from primitive_rows.row import DOUBLE, Operand, Row, array
from wengert.ir import BOOL
from wengert.primitives import elementwise as el
from wengert.primitives.spectral import algebra as la
from wengert.primitives.spectral import least_squares as ls
from wengert.primitives.spectral import polar
from wengert.primitives.spectral.bidiagonal import Tridiagonalise
from wengert.primitives.spectral.eig import Eig, Erratic, PencilEig
from wengert.primitives.spectral.hermitian import Eigh, EighTridiagonal, ReducedResolvent
from wengert.primitives.spectral.qr import Qr
from wengert.primitives.spectral.svd import Svd
from wengert.primitives.structure import full
from wengert.primitives.triangles import identity_like, on_diagonal


@dataclass(frozen=True)
class Spread(Operand):
    """A matrix whose eigenvalues and singular values are near 1, 3, 5 and so on."""

    def draw(self, rng, row_dtype):
        m, n = self.shape[-2:]
        centre = np.eye(m, n) * (1 + 2 * np.arange(n))
        return (super().draw(rng, row_dtype) / 8 + centre).astype(row_dtype)


def one(*shape):
    return [[Spread(shape)]]


def svd(a):
    return Svd(driver="numpy").results(a)[:3]


def emit_truncated_solve(a, b):
    u, s, vh = svd(a)
    factors = ls.Singular.of(u, s, vh, s > 2)
    return ls.MinimumNorm()(ls.truncated(a, factors), b, *factors)


def numpy_truncated_solve(a, b):
    return scipy.linalg.pinv(a, atol=2) @ b


def emit_uncouple(a, c):
    u, s, vh = svd(a)
    factors = ls.Singular.of(u, s, vh, s > 2)
    p = la.product(la.scaled_columns(u, el.select(factors.kept, 1 / s, 0)), vh)
    e = la.product(la.scaled_columns(u, el.select(factors.kept, 0, s)), vh)
    return ls.Uncouple()(c, p, e, *factors)


def numpy_uncouple(a, c):
    p = scipy.linalg.pinv(a, atol=2).T
    e, x = a - a @ p.T @ a, c
    for _ in range(100):  # Each pass shrinks the error by the ratio of the singular values.
        x = c + p @ x.T @ e + e @ x.T @ p
    return x


def emit_lyapunov(a, c):
    h = la.product(la.adjoint(a), a)
    return polar.SkewLyapunov()(c, h, *map(el.stop_gradient, svd(h)[1:]))


def emit_resolvent(a, r):
    w, v, _ = Eigh(driver="numpy", lower=True).results(a := a + la.adjoint(a))
    weights = la.reciprocal(la.by_column(w, v) - la.by_row(w, v), on_diagonal(v.shape), 0)
    return ReducedResolvent()(r, a, w, v, el.stop_gradient(v), el.stop_gradient(weights))


def numpy_resolvent(a, r):
    shifted = np.linalg.eigvalsh(a + a.T)[:, None, None] * np.eye(len(a)) - (a + a.T)
    return np.einsum("jik,kj->ij", np.linalg.pinv(shifted, 1e-9), r)


def emit_pencil(a, b):
    w, _, v, _ = PencilEig(driver="scipy").results(a, b)
    return w, Erratic()(v, full(v.shape, False, BOOL))


def numpy_pencil(a, b):
    w, v = scipy.linalg.eig(a, b)
    return w, v.astype(w.dtype)


ROWS = [
    Row(
        "qr",
        lambda a: Qr(driver="numpy", complete=True).results(a)[0],
        lambda a: np.linalg.qr(a, "complete").Q,
        one(4, 2),
        DOUBLE,
    ),
    Row(
        "eigh",
        lambda a: Eigh(driver="numpy", lower=False).results(a)[:2],
        lambda a: tuple(np.linalg.eigh(a, "U")),
        one(2, 3, 3),
        DOUBLE,
    ),
    Row(
        "eigh_tridiagonal",
        lambda d, e: EighTridiagonal(driver="stev").results(d, e)[:2],
        lambda d, e: scipy.linalg.eigh_tridiagonal(d, e, lapack_driver="stev"),
        [[array(3), Operand((2,), 1, 2)]],
        DOUBLE,
    ),
    Row(
        "tridiagonalise",
        lambda a: Tridiagonalise(driver="gehrd").results(a + la.adjoint(a))[0],
        lambda a: scipy.linalg.hessenberg(a + a.T, calc_q=True)[1],
        [[Operand((4, 4), 0.5, 2)]],
        DOUBLE,
    ),
    Row("svd", svd, lambda a: tuple(np.linalg.svd(a, full_matrices=False)), one(3, 2), DOUBLE),
    Row(
        "eig",
        lambda a: Eig(driver="scipy").results(a)[0],
        scipy.linalg.eigvals,
        one(2, 2),
        DOUBLE,
    ),
    Row(
        "pencil",
        lambda a, b: emit_pencil(a, b + identity_like(b)),
        lambda a, b: numpy_pencil(a, b + np.eye(2)),
        [[Spread((2, 2)), Operand((2, 2), -0.1, 0.1)]],
        DOUBLE,
    ),
    Row(
        "minimum_norm",
        emit_truncated_solve,
        numpy_truncated_solve,
        [[Spread((2, 2)), array(2, 1)]],
        DOUBLE,
    ),
    Row("resolvent", emit_resolvent, numpy_resolvent, [[Spread((3, 3)), array(3, 3)]], DOUBLE),
    Row("uncouple", emit_uncouple, numpy_uncouple, [[Spread((2, 2)), array(2, 2)]], DOUBLE),
    Row(
        "nuclear_norm",
        lambda a: polar.nuclear_norm(a, *svd(a)),
        lambda a: np.linalg.norm(a, "nuc"),
        one(3, 2),
        DOUBLE,
    ),
    Row(
        "skew_lyapunov",
        emit_lyapunov,
        lambda a, c: scipy.linalg.solve_continuous_lyapunov(a.T @ a, c - c.T),
        [[Spread((2, 2)), array(2, 2)]],
        DOUBLE,
    ),
]
