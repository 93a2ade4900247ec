"""Decompositions at ties, at deficient rank, and on bad input."""

import numpy as np
import pytest
import scipy.linalg as sl
from numpy import linalg as nl

import wengert as wg

RNG = np.random.default_rng(0)
WEIGHTS, BASIS = RNG.normal(size=(2, 8, 8))
Q, X = nl.qr(BASIS[:4, :4]).Q, BASIS[:4, :4]
TIED = Q @ np.diag([1.0, 1, 3, 5]) @ Q.T
RANK_TWO = BASIS[:5, :2] @ BASIS[:2, 4:]
LESLIE = np.diag([0.8, 0.7, 0.6, 0.5], -1) + np.outer(np.eye(5)[0], [0.2, 1.5, 1, 0, 0])
LOCALISED = np.diag(np.arange(7.0)) + 0.01j * np.eye(7, k=-1)


def weighed(m):
    return np.sum(np.real(m * WEIGHTS[: m.shape[0], : m.shape[1]]))


def projector(q):
    return weighed(q @ q.conj().T)


def best_rank_one(a):
    u, s, vh = nl.svd(a)
    return weighed(s[0] * np.outer(u[:, 0], vh[0]))


def slope(f, x, v, h=1e-6):
    return (f(x + h * v) - f(x - h * v)) / (2 * h)


# The function, the point, and the order to which its derivatives must be finite.
SMOOTH = {
    "value beside a tie": (lambda a: nl.eigvalsh(a)[-1], TIED, 2),
    "symmetric in tied eigenvalues": (lambda a: np.sum(nl.eigvalsh(a) ** 3), TIED, 1),
    "symmetric in tied singular values": (lambda a: np.sum(nl.svdvals(a) ** 3), TIED, 1),
    "not Hermitian": (lambda a: np.sum(sl.eigvals(a) ** 3).real, X @ TIED @ nl.inv(X), 1),
    "vector beside a tie": (lambda a: nl.eigh(a).eigenvectors[0, 3] ** 2, TIED, 2),
    "complex vectors beside a tie": (lambda a: projector(sl.eigh(a)[1][:, 2:]), TIED + 0j, 2),
    "rank one": (best_rank_one, np.outer(BASIS[0, :4], BASIS[1, :3]), 1),
    "beside a Jordan block": (lambda a: np.max(nl.eigvals(a).real), LESLIE, 1),
    "badly scaled": (
        lambda c: np.sum(np.roots(np.poly([1e5, 2e5, 3e5, 5e5]) * c) ** 2),
        np.ones(5),
        1,
    ),
    "phase of a localised vector": (lambda a: projector(nl.eigh(a)[1][:, -1:]), LOCALISED, 2),
    "pinv at equal values": (lambda a: weighed(nl.pinv(a)), np.eye(4, 3), 2),
    "pinv at deficient rank": (lambda a: weighed(nl.pinv(a, 1e-3)), RANK_TWO, 2),
    "pinv cut between ties": (lambda a: weighed(nl.pinv(a, 0.5)), Q * [1, 1j, 3, 3], 2),
    "polar at equal values": (lambda a: weighed(sl.polar(a)[0]), np.eye(4, 3) + 0j, 2),
    "nuclear norm at equal values": (lambda a: nl.norm(a, "nuc"), np.eye(3), 2),
    "QR of a singular matrix": (lambda a: weighed(nl.qr(a).Q), RANK_TWO[:3, :3], 2),
    "pivoted columns": (lambda a: weighed(sl.qr(a, pivoting=True)[0][:, :2]), RANK_TWO, 1),
    "null space of a reduced matrix": (lambda a: projector(sl.null_space(a)), np.eye(1, 3), 2),
    "complex null vector": (
        lambda a: weighed(sl.null_space(a, 1e-3) ** 2),
        Q * [2, 1j, 3, 0] @ (X + 1j),
        2,
    ),
    "null vector beside a tie": (
        lambda a: projector(sl.null_space(a, 1e-3)),
        Q * [1, 1, 3, 0] @ Q,
        2,
    ),
    "p and a zero entry": (lambda z: nl.norm(z[1:], z[0]), np.array([2.0, 3, 0, -4]), 2),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_at_a_degenerate_point(name):
    f, x, order = SMOOTH[name]
    re, im = np.random.default_rng(1).normal(size=(2, *x.shape))
    v = re + 1j * im if np.iscomplexobj(x) else re
    gradient, expected = wg.grad(f), slope(f, x, v)
    assert np.vdot(gradient(x), v).real == pytest.approx(expected, rel=1e-6)
    assert wg.pushforward(f)(x, v) == pytest.approx(expected, rel=1e-6)
    found = wg.hvp(f)(x, v)
    if order == 2 or not np.isnan(found).any():
        expected = slope(gradient, x, v)
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


UNDEFINED = {
    "eigenvector at a tie": (lambda a: nl.eigh(a)[1][0, 0] ** 2, TIED),
    "singular vector at a tie": (lambda a: nl.svd(a).U[0, 3] ** 2, TIED),
    "null vector at a tie": (lambda a: sl.null_space(a)[0, -1] ** 2, RANK_TWO),
    "column after the rank": (lambda a: nl.qr(a).Q[0, 3], RANK_TWO),
    "defective eigenvalue": (lambda a: sl.eigvals(a)[0].real, np.array([[1.0, 1], [0, 1]])),
    "phase of a pencil's vector": (lambda a: sl.eig(a, TIED)[1][0, 0].real, X * 1j + Q),
}


@pytest.mark.parametrize("name", UNDEFINED)
def test_no_derivative_is_nan(name):
    f, x = UNDEFINED[name]
    assert np.isnan(wg.grad(f)(x)).any()


def test_norms_have_no_slope_at_their_kinks():
    def norms(a, p):
        return nl.norm(a, "nuc") + nl.norm(a, 2) + nl.norm(a[0], p) + nl.norm(a[0] + [0, 1], -p)

    by_matrix, by_order = wg.grad(norms, (0, 1))(np.zeros((3, 2)), 2.5)
    assert not by_matrix.any() and by_order == 0


def test_scipy_norm_does_not_overflow():
    value, gradient = wg.value_and_grad(sl.norm)(np.array([3e200, 4e200]))
    assert value == pytest.approx(5e200)
    np.testing.assert_allclose(gradient, [0.6, 0.8])


def test_prepared_results_follow_the_rank_and_the_spectrum():
    def f(a):
        return nl.lstsq(a, np.ones(3), 1e-9)[1:3], sl.null_space(a, 1e-9), nl.eigvals(a[:2])

    prepared = wg.prepare(f, X[:3, :2])
    for a in np.array([[[0, 1], [-1, 0], [1, 1]], [[1, 2], [2, 4], [3, 6]]], float):
        ((residuals, rank), basis, w), (expected, *rest) = prepared(a), f(a)
        assert rank == expected[1] and w.dtype == rest[1].dtype
        for ours, theirs in zip((residuals, basis, w), (expected[0], *rest)):
            np.testing.assert_allclose(ours, theirs, atol=1e-14, strict=True)


@pytest.mark.parametrize("driver", ["gelsd", "gelsy"])
def test_residuals_where_the_rank_is_too_low(driver):
    """SciPy 1.18 gives NaN for them, and earlier releases an empty array."""

    def f(a):
        return sl.lstsq(a, np.eye(3, 2), 1e-9, lapack_driver=driver)[:3]

    prepared = wg.prepare(f, X[:3, :2], backend="numpy")
    for a in (X[:3, :2], np.outer([1.0, 2, 3], [1, 2])):
        for ours, theirs in zip(prepared(a), f(a)):
            np.testing.assert_allclose(ours, theirs, atol=1e-13, strict=True)


def test_a_loop_of_decompositions_is_kept():
    def f(a):
        total = 0.0
        for k in range(50):
            shifted = a + k / 50
            total += nl.eigvalsh(shifted)[0] + nl.lstsq(shifted[:, :2], a[0])[0][0]
        return total

    gradient = wg.prepare(wg.grad(f), X)
    assert 0 < wg.explain(gradient).count("= eigh[") < 5
    assert np.sum(gradient(X) * Q) == pytest.approx(slope(f, X, Q), rel=1e-6)


def oscillator(p, k):
    """Its eigenvalues are complex for small `k`, and real for large."""
    return np.array([[0, 1], [-p[0], -p[1] * k / 4]])


def growth_rates(p):
    return sum(nl.eigvals(oscillator(p, k)).real.max() for k in range(1, 20))


def by_dtype(p):
    return sum(np.iscomplexobj(nl.eigvals(oscillator(p, k))) * p[0] for k in range(1, 20))


def from_either_arm(p):
    w = nl.eigvals(oscillator(p, 15)) if p[0] > 0 else nl.eigvals(oscillator(p, 1))
    return w[0] * w[1] ** 2 if MAY_BE_REAL else (w[0] * w[1] ** 2).real


MAY_BE_REAL = np.isrealobj(nl.eigvals(np.eye(1)))  # From NumPy 2.5 they are always complex.
COUNTS = {growth_rates: 1, by_dtype: 1, from_either_arm: 2}
if MAY_BE_REAL:  # A guard then unrolls the loop, and leaves one arm of the branch.
    COUNTS |= {by_dtype: 19, from_either_arm: 1}


@pytest.mark.parametrize(("f", "count"), COUNTS.items())
def test_the_dtype_of_eigenvalues_is_guarded_only_where_it_matters(f, count):
    p, v = np.array([[1.1, 1.03], [1, 2]])
    gradient = wg.prepare(wg.grad(f), p, backend="numpy")
    assert wg.explain(gradient).count("= eig[") == count
    assert gradient(p) @ v == pytest.approx(slope(f, p, v), rel=1e-6)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    ("f", "bad", "error", "message"),
    [
        (nl.svdvals, np.nan, nl.LinAlgError, "SVD did not converge"),
        (nl.eigvals, np.inf, nl.LinAlgError, "infs or NaNs"),
        (sl.eigh, np.nan, ValueError, "infs or NaNs"),
        (lambda b: sl.eigvalsh(TIED, b), -9, nl.LinAlgError, "order 1 of B is not positive"),
    ],
)
def test_bad_values_raise_when_prepared(f, bad, error, message, backend):
    prepared, a = wg.prepare(f, TIED, backend=backend), TIED.copy()
    a[0, 0] = bad
    for function in (f, prepared):
        with pytest.raises(error, match=message):
            function(a)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: nl.qr(a, "raw")[0],
        lambda a: sl.eigvals(a, TIED, homogeneous_eigvals=True).real,
        lambda a: sl.lstsq(a, a[0] ** 2, 0.5, lapack_driver="gelsy")[0],
    ],
)
def test_options_without_a_derivative_are_refused(f):
    with pytest.raises(wg.TraceError):
        wg.grad(lambda a: np.sum(f(a)))(X)
