"""`wg.sparse`, against dense closed forms."""

import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from rule_checks import Case, normal, rule_test
from scipy import sparse, special
from sparse_checks import CLASSES, first, second, shown

import wengert as wg


def grid(k, dtype=float):
    """Positive definite, with fill, and with values that differ from entry to entry."""
    line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(k, k))
    half = sparse.csr_array(sparse.triu(sparse.kronsum(line, line, format="csr")), dtype=dtype)
    half.data = normal(half.nnz, dtype=dtype)(np.random.default_rng(k)) / 3
    return sparse.csr_array(half + half.T.conj() + 5 * sparse.eye_array(k * k), dtype=dtype)


def on_pattern(dense, A):
    return dense[A.tocoo().coords]


def factored(values, b):
    A = first(values)
    factor = wg.sparse.cholesky(A @ A.T.conj() + 0.1 * A + 2 * sparse.eye_array(4, dtype=A.dtype))
    return factor.solve(b), factor.logdet()


def attention(values, u, v):
    scores = wg.sparse.sampled_matmul(second(np.ones(6), sparse.csc_array), u, v)
    return shown(
        [scores, wg.sparse.softmax(scores), wg.sparse.softmax(first(values, sparse.coo_array))]
    )


test_rule = rule_test(
    [
        Case("cholesky", factored, normal(8), normal(4, 2, dtype=complex)),
        Case("cholesky-complex", factored, normal(8, dtype=complex), normal(4)),
        Case("cholesky-single", factored, *(normal(n, dtype=np.float32) for n in (8, 4))),
        Case("attention", attention, normal(8), normal(4, 3), normal(3, 4)),
        Case(
            "attention-complex",
            attention,
            normal(8, dtype=complex),
            normal(4, 3, dtype=np.float32),
            normal(3, 4, dtype=complex),
        ),
    ]
)


@pytest.mark.parametrize("cls", CLASSES)
def test_results_keep_the_class(cls):
    A, u = cls(grid(3)), np.arange(18).reshape(9, 2)
    numbered = A.copy()
    if A.format in ("dia", "bsr"):  # They store zeros too.
        numbered.data[...] = 1
    stored, dense = numbered.toarray() != 0, A.toarray()

    def both(A):
        return wg.sparse.softmax(A), wg.sparse.sampled_matmul(A, u, u.T)

    for weights, product in (both(A), wg.jit(both, backend="numpy")(A)):
        assert (type(weights), type(product), product.dtype) == (cls, cls, u.dtype)
        expected = special.softmax(np.where(stored, dense, -np.inf), axis=1)
        np.testing.assert_allclose(weights.toarray(), expected)
        np.testing.assert_array_equal(product.toarray(), stored * (u @ u.T))
    np.testing.assert_allclose(wg.sparse.cholesky(A).solve(u), np.linalg.solve(dense, u))
    assert wg.sparse.logdet(A) == pytest.approx(np.linalg.slogdet(dense)[1])
    np.testing.assert_array_equal(A.toarray(), dense)


def test_softmax_of_extreme_empty_and_masked_rows():
    def weights(data):
        structure = [0, 1, 2, 0, 1, 0, 1, 2], [0, 3, 3, 5, 8]
        return wg.sparse.softmax(sparse.csr_array((data, *structure), shape=(4, 3))).data

    data = np.array([1e4, 1e4, -1e4, -np.inf, -np.inf, 0, -np.inf, 0])
    with warnings.catch_warnings(action="error"):
        for function in (weights, wg.prepare(weights, data)):
            np.testing.assert_array_equal(function(data), [0.5, 0.5, 0, 0, 0, 0.5, 0, 0.5])
    found = wg.grad(lambda x: weights(x) @ np.arange(8.0))(data)
    np.testing.assert_allclose(found, [-0.25, 0.25, 0, 0, 0, -0.5, 0, 0.5])


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("dtype", [float, complex])
def test_derivatives_of_logdet_are_selected_from_the_inverse(backend, dtype):
    A = grid(9, dtype)
    V = A.copy()
    V.data = normal(A.nnz, dtype=dtype)(np.random.default_rng(0)) * 1e12
    gradient, product = wg.jit(wg.grad_and_hvp(wg.sparse.logdet), backend=backend)(A, V)
    inverse, direction = np.linalg.inv(A.toarray()), (V + V.T.conj()).toarray() / 2
    np.testing.assert_allclose(gradient.data, on_pattern(inverse, A), atol=1e-14)
    np.testing.assert_allclose(
        product.data, on_pattern(-inverse @ direction @ inverse, A), atol=1e-2
    )


def test_inverse_is_found_where_the_factor_has_exact_zeros():
    A = grid(5)
    A.data[np.sum(A.tocoo().coords, axis=0) % 3 == 0] *= 0
    A.setdiag(5)
    gradient = wg.prepare(wg.grad(wg.sparse.logdet), grid(5))(A)
    np.testing.assert_allclose(gradient.data, on_pattern(np.linalg.inv(A.toarray()), A), atol=1e-15)


def test_third_derivative_of_logdet_is_refused():
    A = grid(2)
    with pytest.raises(wg.TraceError, match="third derivative"):
        wg.derivative(lambda t: wg.sparse.logdet(t * A), order=3)(1.0)


@pytest.mark.parametrize("diagonal", [-5, 0, 0.1, np.nan, np.inf])
def test_not_positive_definite(diagonal):
    bad = grid(3)
    bad.data[np.equal(*bad.tocoo().coords)] = diagonal
    gradient = wg.grad(wg.sparse.logdet)
    for function in (wg.sparse.cholesky, gradient, wg.prepare(gradient, grid(3), backend="numpy")):
        with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
            function(bad)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: wg.sparse.softmax(A.toarray()), TypeError, "must be a scipy.sparse"),
        (lambda A: wg.sparse.logdet(A[:3]), ValueError, "must be square"),
        (lambda A: wg.sparse.logdet(sparse.tril(A)), ValueError, "only one triangle"),
        (lambda A: wg.sparse.cholesky(A).solve(np.ones(3)), ValueError, "right side has shape"),
        (lambda A: wg.sparse.sampled_matmul(A, np.eye(4), np.eye(3)), ValueError, "U and V have"),
        (lambda A: wg.sparse.sampled_matmul(A, np.eye(3), np.eye(3)), ValueError, "the pattern"),
        (lambda A: wg.sparse.sampled_matmul(A, A, A), TypeError, "must be dense"),
    ],
)
def test_bad_input(call, error, message):
    for function in (call, wg.grad(lambda A: call(A).sum())):
        with pytest.raises(error, match=message):
            function(grid(2))


def test_factors_from_outside():
    def energy(b, factor):
        return b @ factor.solve(b) + factor.logdet()

    A, b = grid(3), np.arange(9.0)
    prepared = wg.prepare(wg.value_and_grad(energy), b, wg.sparse.cholesky(A))
    makers = wg.sparse.cholesky, wg.jit(wg.sparse.cholesky, backend="numpy")
    copiers = (lambda x: x), copy.deepcopy, (lambda x: pickle.loads(pickle.dumps(x)))
    with warnings.catch_warnings(action="error"):
        for k in range(12):
            dense = (k + 1) * A.toarray()
            factor = copiers[k % 3](makers[k % 2]((k + 1) * A))
            x = np.linalg.solve(dense, b)
            value, gradient = prepared(b, factor)
            assert value == pytest.approx(b @ x + np.linalg.slogdet(dense)[1])
            assert value == pytest.approx(energy(b, factor))
            np.testing.assert_allclose(gradient, 2 * x)


@pytest.mark.parametrize("statement", ["pass", "import wengert.sparse"])
def test_module_is_loaded_by_traced_code(statement):
    program = f"""
import sys, wengert as wg
assert "scipy.sparse" not in sys.modules
def f(t):
    {statement}
    logdet = wg.sparse.logdet
    from scipy.sparse import eye_array
    return logdet(t * eye_array(3))
assert abs(wg.grad(f)(2.0) - 1.5) < 1e-15
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_hub_fills_nothing_in():
    """Its factor would otherwise be dense."""
    n = 5000
    spokes = sparse.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    A = sparse.csr_array(spokes + spokes.T + n * sparse.eye_array(n))
    value, gradient = wg.prepare(wg.value_and_grad(wg.sparse.logdet), A)(A)
    pivot = n - (n - 1) / n
    assert value == pytest.approx((n - 1) * np.log(n) + np.log(pivot))
    assert gradient[0, 0] == pytest.approx(1 / pivot)
    assert gradient[0, 7] == pytest.approx(-1 / (n * pivot))
