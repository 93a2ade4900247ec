"""Each product, with each operand and the result plain, transposed or adjoint."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import wengert as wg

# Each is its own inverse, and its own adjoint under Re Σ conj(w) v.
FORMS = {"plain": lambda A: A, "transposed": lambda A: A.T, "adjoint": lambda A: A.conj().T}


def dense(A):
    return A.toarray() if sparse.issparse(A) else A


def drawn(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def operand(rng, shape, form, cls):
    """One that has this shape once it is in its form, and where it has entries."""
    x = form(drawn(rng, shape))
    if cls is None:
        return x, 1
    is_stored = rng.random(x.shape) < 0.6
    return cls(x * is_stored), is_stored


@pytest.mark.parametrize("forms", list(itertools.product(FORMS, repeat=3)), ids="-".join)
@pytest.mark.parametrize(
    "classes",
    [(sparse.csr_array, None), (None, sparse.csc_matrix), (sparse.csr_array, sparse.coo_array)],
    ids=["sparse_dense", "dense_sparse", "sparse_sparse"],
)
def test_product(classes, forms):
    rng, (left, right, outer) = np.random.default_rng(0), map(FORMS.get, forms)
    A, in_a = operand(rng, (3, 4), left, classes[0])
    B, in_b = operand(rng, (4, 5), right, classes[1])
    dA, dB, W = drawn(rng, A.shape), drawn(rng, B.shape), outer(drawn(rng, (3, 5)))

    def f(A, B):
        return outer(left(A) @ right(B))

    def both_modes(A, B, dA, dB, W):
        return *wg.jvp(f, (A, B), (dA, dB)), *wg.vjp(f, A, B)[1](W)

    backend = "native" if len(set(forms)) == 1 else "numpy"
    found = wg.jit(both_modes, backend=backend)(A, B, dA, dB, W)
    a, b, w = dense(A), dense(B), outer(W)
    expected = (
        f(a, b),
        f(dA * in_a, b) + f(a, dB * in_b),
        left(w @ right(b).conj().T) * in_a,
        right(left(a).conj().T @ w) * in_b,
    )
    assert list(map(type, found)) == [type(f(A, B)), type(f(A, B)), type(A), type(B)]
    for ours, closed_form in zip(found, expected):
        assert_allclose(dense(ours), closed_form, atol=1e-13)


def test_a_transpose_moves_no_values():
    A = sparse.random_array((30, 20), density=0.2, format="csr")
    g = wg.prepare(lambda A, x: A.T @ x, A, np.ones(30), backend="numpy")
    program = str(wg.explain(g)).split("Program:")[1]
    assert "sparse_matmul" in program and "gather" not in program


def test_kernels_that_share_their_rows_among_threads():
    rng, n = np.random.default_rng(0), 3000
    A = sparse.csr_array((rng.normal(size=10 * n), rng.integers(0, n, (2, 10 * n))), (n, n))
    X, u = rng.normal(size=(n, 8)), rng.normal(size=n)

    def f(A, X):
        return np.sum((A @ X) ** 2) + u @ (A @ A).sum(axis=1)

    by_matrix, by_dense = wg.prepare(wg.grad(f, (0, 1)), A, X)(A, X)
    (i, j), Y = A.tocoo().coords, A @ X
    expected = 2 * np.sum(Y[i] * X[j], 1) + u[i] * A.sum(axis=1)[j] + (u @ A)[i]
    assert_allclose(by_matrix.data, expected, atol=1e-10)
    assert_allclose(by_dense, 2 * A.T @ Y, atol=1e-10)
