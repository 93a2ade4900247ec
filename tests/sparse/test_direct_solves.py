"""`spsolve`, `splu`, `factorized`, `inv` and `norm`."""

import gc
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
import scaling
from rule_checks import Case, normal, rule_test
from scipy import sparse
from scipy.sparse import linalg
from sparse_checks import first, second, shown

import wengert as wg
from wengert.primitives import sparse_factors, sparse_orders, superlu_threads


def regular(values, cls=sparse.csc_array):
    return cls(first(values) + 6 * sparse.eye_array(4, dtype=values.dtype))


def solves(values, b):
    lu = linalg.splu(A := regular(values), permc_spec="NATURAL", options={"Equil": False})
    by_factors = [lu.solve(b, trans) for trans in "NTH"]
    return linalg.spsolve(A.tocsr(), b), linalg.factorized(A)(b[:, 0]), by_factors


def sparse_results(values, others):
    A = regular(values, sparse.csc_matrix)
    found = (
        linalg.inv(A),
        linalg.spsolve(A, second(others, sparse.csc_array)),
        linalg.spsolve(A, A[:, [0]]),
    )
    return [shown(x)[:3] for x in found]


def factors(values):
    lu = linalg.splu(regular(values)[[1, 2, 0, 3]].tocsc())
    return shown(lu.L)[:3], shown(lu.U)[:3], lu.perm_r, lu.perm_c, lu.nnz, lu.shape


def norms(values):
    A = regular(values)
    whole = [linalg.norm(A, order) for order in (None, "fro", 1, -1, np.inf, -np.inf)]
    return whole, [linalg.norm(A, order, axis) for order in (None, 1, 3, np.inf) for axis in (0, 1)]


OUTSIDE = linalg.splu(regular(np.arange(8) * (1 + 1j)))
SOLVE = linalg.factorized(regular(np.arange(8.0)))

test_rule = rule_test(
    [
        Case("solves", solves, normal(8), normal(4, 2)),
        Case("solves-complex", solves, normal(8, dtype=complex), normal(4, 1)),
        Case("solves-single", solves, normal(8, dtype=np.float32), normal(4, 2, dtype=np.float32)),
        Case("sparse-results", sparse_results, normal(8), normal(6, dtype=complex)),
        Case("factors", factors, normal(8)),
        Case("norms", norms, normal(8, dtype=complex)),
        Case("outside", lambda b: (OUTSIDE.solve(b, "H"), SOLVE(b[:, 0])), normal(4, 2)),
    ]
)


def laplacian(k):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(k, k))
    return sparse.kronsum(line, line, format="csc")


def hard_system(kind, k):
    A, rng = laplacian(k), np.random.default_rng(k)
    eye, scales = sparse.eye_array(k * k), sparse.diags_array(10 ** rng.uniform(-6, 6, k * k))
    constraints = A[::3]
    upwind = sparse.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=A.shape)
    central = sparse.diags_array([-1.0, 1.0], offsets=[-k, k], shape=A.shape)
    hermitian = A + 0.3j * central + eye
    return {
        "definite": A,
        "hermitian": hermitian,
        "scaled": scales @ A @ scales,
        "rows scaled": scales @ A,
        "penalty": A + sparse.diags_array(1e30 * (np.arange(k * k) < k)),
        "indefinite": A - 3.99 * eye,
        "saddle": sparse.block_array([[A, constraints.T], [constraints, None]]),
        "regularised saddle": sparse.block_array([[A, eye], [eye, -1e-13 * eye]]),
        "convection": A + 900 * central,
        "one-sided": A + sparse.eye_array(k * k, k=2 * k) + upwind,
    }[kind].tocsc()


@pytest.mark.parametrize("widest_band", [0, 1000])
@pytest.mark.parametrize(
    "kind",
    "definite,hermitian,scaled,rows scaled,penalty,indefinite,saddle,regularised saddle,"
    "convection,one-sided".split(","),
)
def test_as_accurate_as_scipy(kind, widest_band, monkeypatch):
    monkeypatch.setattr(sparse_factors, "_WIDEST_BAND", widest_band)
    A = hard_system(kind, 20)
    b = A @ np.cos(np.arange(A.shape[0]))

    def both(A, b):
        lu = linalg.splu(A)
        return lu.solve(b), lu.solve(b, "T")

    def error(M, x):
        return np.max(abs(b - M @ x) / (abs(M) @ abs(x) + abs(b)))

    for M, ours, theirs in zip((A, A.T), wg.jit(both, backend="numpy")(A, b), both(A, b)):
        assert error(M, ours) <= max(10 * error(M, theirs), 64 * np.finfo(float).eps)


def test_complex_step_is_not_taken_for_rounding():
    A, b = laplacian(3), np.ones(9)
    x = wg.jit(lambda z: linalg.spsolve(z * A, b), backend="numpy")(1 + 1e-30j)
    np.testing.assert_allclose(x.imag * 1e30, -linalg.spsolve(A, b))


def chain(weights, ground, format="csc"):
    """It is singular unless it is grounded."""
    D = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(5, 6))
    corner = sparse.coo_array((ground * np.ones(1), ([0], [0])), shape=(6, 6))
    return (D.T @ sparse.diags_array(weights) @ D + corner).asformat(format)


@pytest.mark.parametrize("weights", [np.ones(5), np.zeros(5), np.array([2.0, 0, 2, 2, 2])])
def test_singular_systems(weights):
    def total(weights, ground):
        return linalg.spsolve(chain(weights, ground, "csr"), np.ones(6)).sum()

    both = wg.value_and_grad(total)
    with pytest.warns(linalg.MatrixRankWarning):
        assert np.isnan(total(weights, 0.0))
    for function in (both, wg.prepare(both, np.ones(5), 1.0, backend="numpy")):
        with pytest.warns(linalg.MatrixRankWarning):
            value, gradient = function(weights, 0.0)
        assert np.isnan(value) and np.isnan(gradient).all()

    for solve in (lambda A: linalg.splu(A).solve(np.ones(6)), linalg.inv):
        plain = lambda weights, ground: solve(chain(weights, ground)).sum()  # noqa: E731, B023
        prepared = wg.prepare(wg.grad(plain), np.ones(5), 1.0, backend="numpy")
        for function in (plain, wg.grad(plain), prepared):
            with pytest.raises(RuntimeError, match="exactly singular"):
                function(weights, 0.0)


def test_singular_factors_can_be_caught():
    def total(ground):
        try:
            return linalg.splu(chain(np.ones(5), ground)).solve(np.ones(6)).sum()
        except RuntimeError:
            return 7 * ground

    gradient = wg.prepare(wg.grad(total), 1.0)
    assert [gradient(t) for t in (2.0, 0.0, 1.0)] == pytest.approx([-9, 7, -36])


@pytest.mark.parametrize(
    "call",
    [
        lambda A: linalg.spsolve(A, np.ones(3)),
        lambda A: linalg.spsolve(A[:3], np.ones(3)),
        lambda A: linalg.spsolve(A, np.ones(4), permc_spec="best"),
        lambda A: linalg.splu(A, options={"Best": True}).solve(np.ones(4)),
        lambda A: linalg.splu(A).solve(np.ones(3)),
        lambda A: linalg.splu(A).solve(np.ones(4), "X"),
        lambda A: linalg.splu(A).solve(np.ones(4, complex)),
        lambda A: linalg.inv(A.toarray()),
    ],
)
def test_bad_input_raises_as_in_scipy(call):
    with pytest.raises((ValueError, TypeError)) as expected:
        call(laplacian(2))
    with pytest.raises(expected.type) as found:
        wg.grad(lambda A: call(A).sum())(laplacian(2))
    assert str(found.value) == str(expected.value)


@pytest.fixture
def counts(monkeypatch):
    """Of factorisations, and of the orderings for them."""
    found = {"factors": 0, "orders": 0}

    def count(kind, owner, name):
        real = getattr(owner, name)

        def counted(*args, **kwargs):
            found[kind] += 1
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    count("factors", sparse_factors.Factors, "__init__")
    count("orders", sparse_orders, "spilu")
    count("orders", sparse_orders, "reverse_cuthill_mckee")
    return found


def heat(k, A, steps, is_linear=True):
    u = np.ones(len(k))
    for _ in range(steps):
        u = linalg.spsolve(A + sparse.diags_array(k if is_linear else k + u**2), u)
    return u.sum()


@pytest.mark.parametrize("widest_band", [0, 1000])
def test_each_call_factors_once_and_orders_nothing(counts, widest_band, monkeypatch):
    monkeypatch.setattr(sparse_factors, "_WIDEST_BAND", widest_band)
    A = laplacian(6 if widest_band else 7)
    k = np.ones(A.shape[0])
    product = wg.prepare(wg.hvp(heat), k, k, A, 20)
    product(k, k, A, 20)
    before = dict(counts)
    for _ in range(3):  # Even the same values are factored again.
        product(k, k, A, 20)
    assert before["orders"] and counts == before | {"factors": before["factors"] + 3}


@pytest.mark.parametrize("steps", [10, 150])
def test_the_reverse_of_a_loop_finds_the_factors_of_each_step(counts, steps):
    A, k = laplacian(3), np.linspace(0.1, 0.2, 9)
    gradient = wg.prepare(wg.grad(heat), k, A, steps, False)
    found = gradient(k, A, steps, False)
    before = counts["factors"]
    np.testing.assert_array_equal(gradient(k, A, steps, False), found)
    assert counts["factors"] == before + steps
    ahead, behind = (heat(k + h, A, steps, False) for h in (1e-7, -1e-7))
    assert found.sum() == pytest.approx((ahead - behind) / 2e-7, rel=1e-6)


def test_threads_and_pickling(monkeypatch):
    monkeypatch.setattr(sparse_factors, "_WIDEST_BAND", 0)
    A = laplacian(8)
    gradient = wg.prepare(wg.grad(heat), np.ones(64), A, 1)

    def check(t):
        x = linalg.spsolve(A + t * sparse.eye_array(64), np.ones(64))
        np.testing.assert_allclose(
            (copy if t % 2 else gradient)(np.full(64, t * 1.0), A, 1), -x * x
        )

    copy = cloudpickle.loads(cloudpickle.dumps(gradient))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(1, 60)))


def test_factors_outlive_the_call():
    kept = []

    def total(t, A):
        kept.append(linalg.splu(t * A))
        return kept[-1].solve(np.ones(9)).sum()

    A, b = laplacian(3), np.arange(9.0)
    gradient = wg.prepare(wg.grad(total), 1.0, A, backend="numpy")
    for t in (2.0, 3.0):
        gradient(t, A)
    for t, lu in zip((2.0, 3.0), kept, strict=True):
        real = linalg.splu(t * A)
        np.testing.assert_allclose(lu.solve(b), real.solve(b))
        np.testing.assert_allclose(lu.U.toarray(), real.U.toarray())
        found = wg.grad(lambda b, lu: b @ lu.solve(b))(b, lu)
        np.testing.assert_allclose(found, 2 * real.solve(b))


def test_log_determinant_from_the_pivots():
    def logdet(A):
        return np.log(abs(linalg.splu(A).U.diagonal())).sum()

    gradient = wg.prepare(wg.grad(logdet), hard_system("convection", 5))
    for A in (hard_system("convection", 5), hard_system("indefinite", 5)):  # The pivots change.
        expected = np.linalg.inv(A.toarray()).T[A.tocoo().coords]
        np.testing.assert_allclose(gradient(A).data, expected, atol=1e-10 * abs(expected).max())


def peak_of(function, *args):
    gc.collect()
    tracemalloc.start()
    try:
        return function(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_inverse_of_small_blocks_stays_sparse():
    def total(d):
        blocks = sparse.kron(sparse.diags_array(d), np.array([[2.0, 1], [1, 2]]), format="csc")
        return linalg.inv(blocks).sum()

    d = np.linspace(1, 2, 5000)
    gradient, peak = peak_of(wg.grad(total), d)
    np.testing.assert_allclose(gradient, -2 / 3 / d**2)
    assert peak < 1000 * 4 * len(d)


def test_memory_stays_flat():
    def alive():
        return sum(isinstance(x, sparse_factors.Factors) for x in gc.get_objects())

    def steps(k):
        u = np.ones(len(k))
        for _ in range(20):
            u = linalg.spsolve(A + sparse.diags_array(k + u**2), u)
        return u.sum()

    A, k = laplacian(3), np.ones(9)
    gradient = wg.prepare(wg.grad(steps), k, backend="numpy")
    gradient(k)
    gc.collect()
    before = alive()
    with warnings.catch_warnings(action="error"):
        for t in range(5):
            gradient(k + t)
    assert alive() <= before


def test_memory_grows_with_the_stored_entries(monkeypatch):
    """SuperLU's own memory is not seen here. benchmarks/scaling.py measures the whole process."""
    monkeypatch.setattr(sparse_factors, "_WIDEST_BAND", 0)
    for side in (50, 160):
        conductance, ends, source = scaling.grid(side)
        gradient, peak = peak_of(wg.grad(scaling.plate), conductance, ends, source)
        assert peak < 400 * (side**2 + 2 * len(conductance))
        ahead, behind = (scaling.plate(conductance + h, ends, source) for h in (1e-5, -1e-5))
        assert gradient.sum() == pytest.approx((ahead - behind) / 2e-5, rel=1e-5)


def test_empty_system():
    def total(t):
        A, b = t * sparse.csc_array((0, 0)), np.ones(0)
        return t + linalg.spsolve(A, b).sum() + linalg.splu(A).solve(b).sum() + wg.sparse.logdet(A)

    assert wg.value_and_grad(total)(2.0) == (2.0, 1.0)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_dtypes_of_norms(dtype):
    def norms(A):
        return [linalg.norm(A, order, axis) for order in (None, 1, np.inf) for axis in (None, 0)]

    A = laplacian(2).astype(dtype)
    for found, expected in zip(wg.jit(norms, backend="numpy")(A), norms(A), strict=True):
        np.testing.assert_allclose(found, expected, strict=True)


def test_factors_of_a_thread_that_ends_are_dropped_where_they_were_made():
    threads, dropped, local = [], threading.Event(), threading.local()

    class Factors:
        def __init__(self):
            threads.append(threading.current_thread())

        def __del__(self):
            threads.append(threading.current_thread())
            dropped.set()

    def work():
        local.factors = superlu_threads.safely_freed(Factors)

    (thread := threading.Thread(target=work)).start()
    assert dropped.wait(60)
    assert threads[0] is threads[1] is not thread
