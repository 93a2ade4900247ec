"""Banded, Toeplitz and circulant systems, and the constructors of special matrices."""

import numpy as np
import pytest
import scipy.linalg as sl
from numpy.linalg import LinAlgError
from rule_checks import Case, normal, rule_test

import wengert as wg


def dominant(row, *shape, dtype=float):
    """A band in which one diagonal outweighs the others."""

    def draw(rng):
        ab = normal(*shape, dtype=dtype)(rng) / (2 * shape[-2])
        ab[..., row, :] += 2
        return ab

    return draw


def in_time(ab, u):
    for step in range(40):
        u = sl.solve_banded((1, 1), ab + 0.01 * step * np.sin(u), u + 1)
    return u


def by_cholesky(ab, b):
    upper, lower = sl.cholesky_banded(ab[::-1]), sl.cholesky_banded(ab, lower=True)
    solutions = sl.cho_solve_banded((upper, False), b), sl.cho_solve_banded((lower, True), b)
    return upper, lower, solutions


def constructors(c, r):
    return (
        sl.toeplitz(c), sl.toeplitz(c, r), sl.hankel(c), sl.hankel(c, r), sl.circulant(c),
        sl.convolution_matrix(c, 5, "same"), sl.leslie(c, r), sl.diagsvd(r, 3, 5),
    )  # fmt: skip


CASES = [
    Case("tridiagonal_in_time", in_time, dominant(1, 3, 7), normal(7)),
    Case(
        "banded_stack",
        lambda ab, b: (sl.solve_banded((2, 1), ab, b), sl.solve_banded((2, 1), ab, b[:, 0])),
        dominant(1, 2, 4, 6, dtype=complex),
        normal(6, 2),
    ),
    Case(
        "hermitian_band",
        lambda ab, b: (sl.solveh_banded(ab, b, lower=True), sl.solveh_banded(ab[::-1], b)),
        dominant(0, 3, 6, dtype=np.complex64),
        normal(6, dtype=np.float32),
    ),
    Case("banded_cholesky", by_cholesky, dominant(0, 3, 5, dtype=complex), normal(5, 2)),
    Case(
        "toeplitz_system",
        lambda c, r, b: (sl.solve_toeplitz((c[0], r), b), sl.matmul_toeplitz(c[0], b[:, 0])),
        lambda rng: normal(1, 5)(rng) + [9, 0, 0, 0, 0],
        normal(5, dtype=complex),
        normal(5, 2),
    ),
    Case("long_toeplitz", lambda c, r: sl.matmul_toeplitz((c, r), r), normal(150), normal(120)),
    Case(
        "circulant_system",
        lambda c, b: (
            sl.solve_circulant(c + [6, 0, 0, 0], b, outaxis=-1),
            sl.solve_circulant(c - c.mean(), b[:, 0], singular="lstsq", tol=1e-9),
        ),
        normal(4),
        normal(4, 3),
    ),
    Case("constructors", constructors, normal(4, dtype=complex), normal(3, dtype=np.float32)),
    Case(
        "from_matrices",
        lambda a, b: (
            sl.block_diag(a, 2, b[0], b),
            sl.khatri_rao(a, b),
            sl.fiedler(a[0]),
            sl.companion(b[0] + 5),
            sl.fiedler_companion(a.ravel() + 5),
        ),
        normal(2, 3),
        normal(4, 3),
    ),
]

test_rule = rule_test(CASES)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("half", [1, 7])
def test_the_corners_of_a_band_are_never_read(backend, half):
    n, rng = 9, np.random.default_rng(0)
    rows = np.arange(2 * half + 1)[:, None] - half + np.arange(n)
    outside = (rows < 0) | (rows >= n)
    ab = np.where(outside, np.nan, dominant(half, *rows.shape)(rng))

    def f(ab):
        x = sl.solve_banded((half, half), ab, np.ones(n), check_finite=False)
        y = sl.solveh_banded(ab[half:], x, lower=True, check_finite=False)
        factor = sl.cholesky_banded(ab[: half + 1], check_finite=False)
        return sl.cho_solve_banded((factor, False), y, check_finite=False).sum()

    value, gradient = wg.jit(wg.value_and_grad(f), backend=backend)(ab)
    assert value == pytest.approx(f(ab))
    assert (gradient[outside] == 0).all() and (gradient[~outside] != 0).all()
    assert gradient[~outside] @ ab[~outside] == pytest.approx(-3 * f(ab))  # Euler's identity.


def test_a_long_band_is_never_a_full_matrix():
    n = 200_000
    ab = np.stack([np.full(n, 5.0), np.full(n, -2.0)])

    def log_determinant(ab):
        return 2 * np.log(sl.cholesky_banded(ab, lower=True)[0]).sum()

    # Far from its ends, the inverse has 1/3 on its diagonal, and halves with each step off it.
    np.testing.assert_allclose(wg.grad(log_determinant)(ab)[:, n // 2], [1 / 3, 2 / 6])


def test_a_band_is_factored_once():
    def f(ab):
        return (sl.solve_banded((1, 1), ab, np.ones(20)) ** 2).sum()

    prepared = wg.prepare(wg.hvp(f), np.ones((3, 20)) + [[0], [2], [0]], np.ones((3, 20)))
    assert wg.explain(prepared).count("= banded_lu") == 1


FAILURES = [
    (lambda d: sl.solve_banded((1, 1), np.stack([0 * d, d, 0 * d]), d), 0.0, LinAlgError),
    (lambda d: sl.solve_banded((0, 0), d[None], d), np.inf, ValueError),
    (lambda d: sl.solveh_banded(np.stack([0 * d, d]), d), -1.0, LinAlgError),
    (lambda d: sl.solve_toeplitz(d, d), 0.0, LinAlgError),
    (lambda d: sl.solve_circulant(d, d), 1.0, LinAlgError),
    (sl.companion, 0.0, ValueError),
]


@pytest.mark.parametrize(("function", "entry", "error"), FAILURES)
def test_errors_are_those_of_a_plain_call(function, entry, error):
    good, bad = np.array([4.0, 1, 1]), np.array([entry, 1, 1])
    prepared = wg.prepare(wg.grad(lambda d: function(d).sum()), good)
    for attempt in (function, prepared):
        with pytest.raises(error):
            attempt(bad)
    assert np.isfinite(prepared(good)).all()
