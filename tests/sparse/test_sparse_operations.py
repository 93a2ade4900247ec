"""Each operation against SciPy: values, class, storage, and derivatives to second order."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from rule_checks import first_order, matches_numpy, rule_test
from sparse_checks import FORMATS, case

import wengert as wg


def conversions(A, B, X):
    return [*(A.copy().asformat(format) for format in FORMATS if format != "bsr"), A.T, A.conj().T]


def sums(A, B, X):
    return [X[0, 0] * A + B * X[0, 1], -A / X[0, 0], X - A, sum([A, B]), (A - A + B).tocsr()]


def elementwise(A, B, X):
    A = A.tocsr()
    return [A.multiply(B), A.multiply(X[0]), A / X, A.power(3), abs(A).sqrt(), np.tanh(A), A.real]


def reductions(A, B, X):
    return [A.sum(), A.sum(0), A.mean(axis=-1), A.trace(), A.diagonal(-1), A.todense()]


def products(A, B, X):
    return [A * B, A @ B, A * X, X @ A, A.dot(X[0]), X[0] @ A]


def orderings(A, B, X):
    return [A.max(), A.min(axis=0), A.maximum(B), A.minimum(0), A > 0, A[A > 0], sp.find(A)[2]]


def indexing(A, B, X):
    mask = np.array([True, False, True, True])
    return [A[0, 3], A[1:, :2], A[:, [0, 3, 0]], A[[0, 3], [3, 0]], A[mask][:, mask], A[[1]] @ X]


def assignment(A, B, X):
    A[2, 2] = X[0, 0]
    A[[0, 2], [0, 1]] = X[1, :2]
    A[np.ix_([0, 3], [1, 2])] += X[2:, 2:]
    A.setdiag(X[0, :2], 1)
    A[1, :] = 0
    A *= X[3, 0]
    return A.tocsr().sorted_indices()


def writes_to_data(A, B, X):
    C, D = A @ B, (A - A + B).sorted_indices()
    A.data *= A.data
    C.data = np.sin(C.data)
    D.data[1:] += X[0, 0]
    B.data[0] = 0
    B.eliminate_zeros()
    return [A, B, C, D]


def shared_data(A, B, X):
    x, C = X[0].copy(), A @ B
    views = [A.T, A.real, type(A)(A), copy.copy(A), C.T, sp.coo_array((x, ([0, 1, 2, 3],) * 2))]
    copies = [A.copy(), type(A)(A, copy=True), copy.deepcopy(A), A.transpose(copy=True)]
    A.data *= X[1, 1]
    C *= X[2, 2]
    x[0] = 1
    return [*views, *copies]


def shared_with_arguments(A, B, X):
    rows, diagonal, pruned = np.arange(4), X[:1].copy(), sp.csr_array(np.tril(X))
    given = sp.coo_array((X[0], (rows, np.arange(4))))
    found = [given, given.tocsr(), sp.dia_array((diagonal, [0]), shape=(4, 4)), pruned]
    rows[0] = 1
    diagonal *= 2
    pruned.tocoo(copy=False).data[1] = X[3, 3]
    return found


def constructors(A, B, X):
    return [
        sp.csc_array(np.tril(X)),
        sp.csr_array((X[0], [2, 0, 2, 1], [0, 3, 3, 4])),
        sp.diags([X[0], X[1, :3], 2.0], [0, 1, -1], shape=(4, 4), format="csr"),
        sp.spdiags(X[:2], [0, 1], 4, 4, "csc"),
        sp.dia_array((X[:2], [0, -1]), shape=(4, 4)).T,
        sp.identity(4) * X[0, 0] - A,
        sp.coo_array(X[0]) @ X,
    ]


def joins(A, B, X):
    return [
        sp.vstack([A, B]),
        sp.bmat([[A, None], [X, B]]),
        sp.block_diag([A, X]),
        sp.kron(sp.eye(2), A, "csr"),
        sp.kronsum(A, B).toarray(),
        sp.triu(A, 1),
    ]


ANY_FORMAT = [conversions, sums, elementwise, reductions, products, joins]
COMPRESSED = [indexing, assignment, writes_to_data, shared_data]

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

test_rule = rule_test(
    [
        *(case(f.__name__, f) for f in [*ANY_FORMAT, *COMPRESSED, constructors, orderings]),
        case("shared_with_arguments", shared_with_arguments),
        case("complex_products", products, sp.csc_matrix, sp.coo_matrix, complex),
        case("complex_assignment", assignment, sp.lil_array, dtype=complex),
    ]
)


@pytest.mark.parametrize(
    "case",
    [
        *(case(f.__name__, f, sp.coo_array, sp.csc_array, complex) for f in ANY_FORMAT),
        *(case(f.__name__, f, sp.dia_matrix, sp.csr_matrix) for f in ANY_FORMAT),
        *(case(f.__name__, f, sp.csc_matrix, dtype=np.float32) for f in ANY_FORMAT + COMPRESSED),
        *(case(f.__name__, f, sp.lil_matrix) for f in [*ANY_FORMAT, indexing, assignment]),
        *(case(f.__name__, f, sp.dok_array) for f in [sums, products, indexing, assignment]),
        *(case(f.__name__, f, sp.bsr_array) for f in [elementwise, reductions, products]),
    ],
    ids=lambda case: case.name,
)
def test_other_classes(case):
    for check in (matches_numpy, first_order):
        check(case, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda A: A @ np.ones(3), ValueError),
        (lambda A: A + sp.eye_array(3), ValueError),
        (lambda A: A + 1, NotImplementedError),
        (lambda A: A[2, 0], IndexError),
        (lambda A: A.tolil().__setitem__((0, -3), 1.0), IndexError),
        (lambda A: A.tolil().__setitem__(0, np.ones(3)), ValueError),
        (lambda A: A.sum(axis=2), ValueError),
        (lambda A: sp.coo_array((A.data, ([0, 2], [0, 0])), (2, 2)), ValueError),
    ],
)
def test_bad_input_raises_what_scipy_raises(misuse, error):
    for f in (misuse, wg.grad(lambda A: misuse(A).sum())):
        with pytest.raises(error):
            f(sp.eye_array(2, format="csr"))


def test_nothing_dense_is_built():
    n = 20_000

    def f(x):
        A = sp.diags_array([x, x[1:]], offsets=[0, 1])
        B = (A.T @ A + sp.kron(sp.eye_array(n // 2), np.ones((2, 2)))).multiply(x).tocsr()
        B[[0, 5], :] = 0
        C = sp.hstack([sp.triu(B), B.tocsc()[:, ::2]]).tocsr()
        return abs(C).sum(axis=1) @ x + C.max() + C.diagonal().sum()

    x = np.linspace(1, 2, n)
    tracemalloc.start()
    try:
        value, gradient = wg.jit(wg.value_and_grad(f), backend="numpy")(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * n  # A dense matrix takes 160,000 bytes a row.
    assert value == pytest.approx(f(x))
    assert gradient.sum() == pytest.approx((f(x + 1e-5) - f(x - 1e-5)) / 2e-5)
