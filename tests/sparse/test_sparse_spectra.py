"""A few eigenpairs and singular triplets of sparse matrices and operators."""

import numpy as np
import pytest
from rule_checks import Case, assert_close, normal, rule_test, uniform
from scipy import sparse
from scipy.sparse import linalg

import wengert as wg

N = 8
RAMP = np.arange(1.0, N + 1)


def chain(diagonal, beside):
    bands = [np.conj(beside), diagonal + 3 * RAMP, beside]
    return sparse.diags_array(bands, offsets=[-1, 0, 1], format="csc")


def modes(diagonal, beside, masses):
    w, v = linalg.eigsh(chain(diagonal, beside), 2, sparse.diags_array(masses).tocsc(), sigma=0)
    return w, v * v[0]


def ground_state(diagonal, beside):
    H = linalg.aslinearoperator(chain(diagonal, beside))
    w, v = linalg.eigsh(H, 2, which="SA")
    return np.sort(w), abs(v[:, np.argmin(w)]) ** 2


def oscillation(diagonal, beside):
    twist = sparse.diags_array([3.0, -3.0], offsets=[1, -1], shape=(N, N))
    w, v = linalg.eigs(chain(diagonal, beside / 9) + twist, 2, sigma=0)
    return abs(w).sum(), (abs(v) ** 2).sum(axis=1)


def truncated(diagonal, beside):
    u, s, vh = linalg.svds(chain(diagonal, beside)[:, 2:], 2)
    return (u * s) @ vh


def chains(dtype=float):
    return uniform(0, 1, N), normal(N - 1, dtype=dtype)


test_rule = rule_test(
    [
        Case("shifted pencil", modes, *chains(), uniform(1, 1.2, N)),
        Case("complex operator", ground_state, *chains(complex)),
        Case("eigs", oscillation, *chains()),
        Case("svds", truncated, *chains()),
    ]
)


def ring(weights):
    """Its eigenvalues but the least and the largest come in pairs, if the weights are equal."""
    step = sparse.eye_array(N) - sparse.eye_array(N, k=1) - sparse.eye_array(N, k=1 - N)
    return (step.T @ sparse.diags_array(weights) @ step + sparse.diags_array(weights)).tocsc()


@pytest.mark.parametrize("which", ["LM", "SM", "SA"])
def test_values_alone_come_in_the_same_order(which):
    def values(shift):
        A = chain(shift + np.zeros(N), np.ones(N - 1))
        return linalg.eigsh(A, 3, which=which, return_eigenvectors=False)

    assert_close(wg.value_and_derivative(values)(-13.0), [values(-13.0), np.ones(3)], 1e-12)


def test_repeated_values_have_derivatives_and_their_vectors_none():
    def lowest(weights):
        return linalg.eigsh(ring(weights), 3, sigma=0)

    ones, h = np.ones(N), 1e-5
    (w, v), (dw, dv) = wg.jvp(lowest, (ones,), (RAMP,))
    dense = [np.linalg.eigh(ring(ones + t * RAMP).toarray()) for t in (h, -h)]
    assert w[1] == pytest.approx(w[2])
    assert dw.sum() == pytest.approx((dense[0][0] - dense[1][0])[:3].sum() / (2 * h), rel=1e-7)
    assert np.isnan(dv[:, 1:]).all()
    slope = (dense[0][1][:, 0] ** 2 - dense[1][1][:, 0] ** 2) / (2 * h)
    assert_close(2 * v[:, 0] * dv[:, 0], slope, 1e-6)
    gradient = wg.grad(lambda weights: lowest(weights)[1][0, 0] ** 2)(ones)
    assert gradient @ RAMP == pytest.approx(slope[0], rel=1e-6)


def test_a_tie_with_a_value_that_was_not_asked_for_is_nan():
    _, (_, dv) = wg.jvp(lambda x: linalg.eigsh(ring(x), 2, sigma=0), (np.ones(N),), (RAMP**2,))
    assert np.isfinite(dv[:, 0]).all() and np.isnan(dv[:, 1]).all()


def test_signs_are_the_same_in_each_run():
    def vector(diagonal):
        return linalg.eigsh(chain(diagonal, np.ones(N - 1)), 1)[1][:, 0]

    gradient = wg.grad(lambda x: RAMP @ wg.checkpoint(vector)(x) ** 2)
    h, dense = 1e-5, lambda x: np.linalg.eigh(chain(x, np.ones(N - 1)).toarray())[1][:, -1]
    slope = RAMP @ (dense(RAMP * (1 + h)) ** 2 - dense(RAMP * (1 - h)) ** 2) / (2 * h)
    assert [gradient(RAMP) @ RAMP for _ in range(8)] == pytest.approx([slope] * 8, rel=1e-6)


def test_lobpcg_has_a_derivative_only_if_it_converges():
    def largest(diagonal, maxiter):
        A = chain(diagonal, np.ones(N - 1))
        return linalg.lobpcg(A, np.ones((N, 1)), maxiter=maxiter)[0][0]

    vector = np.linalg.eigh(chain(RAMP, np.ones(N - 1)).toarray())[1][:, -1]
    assert_close(wg.grad(largest)(RAMP, 100), vector**2, 1e-6)
    with pytest.warns(UserWarning):
        assert np.isnan(wg.grad(largest)(RAMP, 1)).all()


def test_arpack_raises_as_it_does_in_a_plain_call():
    def lowest(diagonal):
        return linalg.eigsh(chain(diagonal, np.ones(N - 1)), 1, which="SM", ncv=2, maxiter=1)[0][0]

    with pytest.raises(linalg.ArpackNoConvergence):
        wg.grad(lowest)(RAMP)
