"""Patterns and values of sparse Jacobians and Hessians, against finite differences."""

import importlib
import warnings

import numpy as np
import pytest
import random_stencils
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import wengert as wg

N = 12
EDGES = np.array([[0, 3], [3, 5], [5, 0], [7, 8], [8, 11], [3, 7], [0, 3]])
RING = sparse.csr_array(np.eye(N, k=2) - 2 * np.eye(N, k=-1))


def differences(f, x, *args, h=1e-6):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([np.ravel(f(x + d, *args) - f(x - d, *args)) / (2 * h) for d in steps]).T


def stencil_in_place(x):
    y = np.zeros_like(x)
    y[1:-1] = x[2:] * x[:-2]
    y[::3] = np.sin(x[::3])
    y[1:] += x[:-1] ** 2
    return y


def scalar_loop(x):
    y = np.empty(len(x))
    for i in range(len(x)):
        y[i] = x[i] ** 2 * (x[i - 1] if i else 1.0)
    return y


def both_arms(x):
    y = np.zeros(len(x))
    for i in range(1, len(x) - 1):
        if x[i] > 0:
            y[i] = x[i - 1] * x[i]
        else:
            y[i] = x[i + 1] ** 3
    return y


def springs(x):
    pull = np.sinh(x[EDGES[:, 0]] - x[EDGES[:, 1]])
    force = np.zeros_like(x)
    np.add.at(force, EDGES[:, 0], pull)
    return np.sin(force) - np.bincount(EDGES[:, 1], pull, len(x))


def springs_in_a_loop(x):
    force = np.zeros_like(x)
    for a, b in EDGES:
        force[a] += x[a] * x[b]
        force[b] -= np.sin(x[a])
    return force


def masked(x):
    y, is_up = np.cos(np.roll(x, 1)), x > 0
    y[is_up] = x[is_up] ** 3
    return y


def until_converged(x):
    y = x * x + 1
    while np.abs(y * y - x * x - 1).max() > 1e-14:
        y = (y + (x * x + 1) / y) / 2
    return y * np.roll(x, 1)


def with_break(x):
    y = x * 1.0
    for i in range(1, len(x)):
        if x[i] > 0.9:
            break
        y[i] = x[i - 1] ** 2
    return y


def writes_before_and_in_a_branch(x):
    y = x * 1.0
    y[1] = x[0] * x[1]
    if x[3] > 0:
        y[2:4] = x[8:10] ** 2
    return y


def a_loop_that_only_counts(x):
    level, steps = np.ones(len(x)), abs(x[1])
    while steps < 1:
        level[5:] = 2 * level[:-5]
        steps = steps + 0.3
    return x * level


def time_steps(x):
    for _ in range(4):
        x = x + 0.1 * np.sin(np.roll(x, 1))
    return x


def ragged_rows(x):
    return np.array([np.sum(x[i // 2 : i] ** 2) for i in range(len(x))])


def points(x):
    p = np.tile(x.reshape(4, 3), (20, 1))
    q = np.cross(p, np.roll(p, 1, 0)) / np.linalg.norm(p, axis=1, keepdims=True)
    q[:, 1] = p[:, 0] ** 2
    return q @ np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])


EXACT = {
    "in place": stencil_in_place,
    "scalar loop": scalar_loop,
    "both arms": both_arms,
    "where": lambda x: np.where(x > 0, np.roll(x, 1) ** 2, np.roll(x, -1) ** 3),
    "springs": springs,
    "springs in a loop": springs_in_a_loop,
    "mask": masked,
    "while": until_converged,
    "writes before and in a branch": writes_before_and_in_a_branch,
    "a loop that only counts": a_loop_that_only_counts,
    "time steps": time_steps,
    "ragged rows": ragged_rows,
    "points": points,
    "arrowhead": lambda x: np.concatenate([[np.sum(np.tile(x, 3) ** 2)], x[1:] ** 2 * x[0]]),
    "cumulative": lambda x: np.cumsum(x.reshape(3, 4) ** 2, 1),
    "triangle": lambda x: np.tril(np.outer(x[:4], x[4:8])),
    "sparse product": lambda x: np.sin(RING @ x) + (RING * x) @ (RING * x) @ np.ones(N),
    "constant matrix": lambda x: np.eye(N, k=1) @ np.exp(x),
    "stack of solves": lambda x: np.linalg.inv(x.reshape(3, 2, 2) + 4 * np.eye(2)),
    "transform": lambda x: np.fft.fft(x.reshape(4, 3) ** 2).real,
    "constant": lambda x: np.ones(3),
}
COVERED = {
    "break": with_break,
    "sort": lambda x: np.sort(x) * x,
    "neighbours in a mask": lambda x: np.sum(np.diff(x[x > 0]) ** 2) * x[:2],
    "computed index": lambda x: x[np.argmax(x)] * x[:3],
}


def points_to_try(count):
    return np.random.default_rng(0).uniform(-1, 1, (count, N))


@pytest.mark.parametrize("name", EXACT | COVERED)
def test_jacobian(name):
    f, xs = (EXACT | COVERED)[name], points_to_try(24)
    expected = [differences(f, x) for x in xs]
    if name in EXACT:
        anywhere = np.any(np.abs(expected) > 1e-8, 0)
        assert_array_equal(wg.jacobian_sparsity(f, xs[0]).toarray(), anywhere)
    for mode in ("auto", "forward", "reverse"):
        g = wg.prepare(
            wg.jacobian(f, sparse=True, mode=mode),
            xs[0],
            backend="native" if mode == "auto" else "numpy",
        )
        with warnings.catch_warnings(action="error" if name in EXACT else "ignore"):
            for x, slopes in zip(xs[:8], expected):
                assert type(found := g(x)) is sparse.csr_array
                assert_allclose(found.toarray(), slopes, atol=1e-6)
        assert name not in EXACT or (found.nnz == anywhere.sum() and found.has_sorted_indices)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize("name", EXACT | COVERED)
def test_hessian(name):
    f, xs = (EXACT | COVERED)[name], points_to_try(3)

    def total(x):
        return np.sum(np.sin(f(x)))

    g, gradient = wg.jit(wg.hessian(total, sparse=True), backend="numpy"), wg.grad(total)
    for x in xs:
        found = g(x).toarray()
        assert_allclose(found, differences(gradient, x), atol=1e-5 * max(1, abs(found).max()))
        assert_array_equal(found, found.T)


@pytest.mark.parametrize(
    ("name", "entries"),
    [("brusselator", 6 * 288), ("bundle_adjustment", 12 * 240), ("minimal_surface", 7 * 144 - 94)],
)
def test_workload(name, entries):
    workload = importlib.import_module(f"workloads.{name}")
    f, x0, args = workload.make("small")
    is_hessian = workload.KIND == "sparse_hessian"
    operator = (wg.hessian if is_hessian else wg.jacobian)(f, sparse=True)
    prepared, x = wg.prepare(operator, x0, *args), x0 * 1.01
    expected = differences(wg.grad(f) if is_hessian else f, x, *args)
    for g in (operator, prepared):
        found = g(x, *args)
        assert_allclose(found.toarray(), expected, atol=1e-6 * abs(expected).max())
        assert found.nnz == entries
    assert "assembled directly" in wg.explain(prepared)


def test_a_pattern_is_found_again_when_an_index_argument_changes():
    def gathered(x, index):
        return x[index] ** 2

    def looped(x, index):
        return np.array([x[i] ** 2 for i in index])

    x, index = np.arange(1.0, 7), np.array([0, 1, 1, 5, 2])
    for f in (gathered, looped):
        g = wg.prepare(wg.jacobian(f, sparse=True), x, index)
        for _ in range(2):
            assert_array_equal(g(x, index).toarray(), np.diag(2 * x)[index])
            index[:2] = (index[:2] + 1) % 6


def test_an_exit_that_data_decides_leaves_the_pattern_open():
    def f(x, data):
        last = 0
        for i in range(len(x)):
            if data[i] > 0:
                break
            last = i
        return x[:2] * x[last]

    x = np.arange(1.0, N + 1)
    g = wg.prepare(wg.jacobian(f, sparse=True), x, -x)
    for data in (-x, x - 5.5, x):
        assert_allclose(g(x, data).toarray(), differences(f, x, data), atol=1e-7)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize("seed", range(1, 9))
def test_a_random_program(seed):
    random_stencils.check(seed)


def test_entries_that_happen_to_be_zero_are_kept():
    g = wg.prepare(wg.jacobian(lambda x, a: a * x * x, sparse=True), np.zeros(4), np.zeros(4))
    assert g(np.zeros(4), np.zeros(4)).nnz == 4
    assert_array_equal(g(np.ones(4), np.ones(4)).toarray(), 2 * np.eye(4))


@pytest.mark.parametrize("f", [stencil_in_place, scalar_loop])
def test_a_known_pattern(f):
    (x,) = points_to_try(1)
    expected, band = differences(f, x), sum(np.eye(N, k=k) for k in (-1, 0, 1))
    for mode in ("auto", "reverse"):
        for pattern in (band, sparse.coo_matrix(band)):
            found = wg.jacobian(f, sparse=pattern, mode=mode)(x)
            assert found.nnz == 3 * N - 2
            assert_allclose(found.toarray(), expected, atol=1e-8)
        with pytest.raises(ValueError, match="lacks an entry"):
            wg.jacobian(f, sparse=np.eye(N), mode=mode)(x)
    with pytest.raises(ValueError, match="shape"):
        wg.jacobian(f, sparse=np.eye(3))(x)
    with pytest.raises(TypeError, match="sparse must be"):
        wg.jacobian(f, sparse="yes")


def test_an_arrowhead_takes_few_products():
    def f(x):
        y, total = np.empty(len(x)), 0.0
        for i in range(len(x)):
            total = np.sin(total) * 0.0 + total + x[i] ** 2
            y[i] = x[i] * x[0]
        y[0] = total
        return y

    x = np.linspace(1, 2, 20_000)
    g = wg.prepare(wg.jacobian(f, sparse=True), x)
    found = g(x)
    assert found.nnz == 3 * len(x) - 2
    assert_allclose(found[[0]].toarray()[0], 2 * x)
    assert_allclose(found.diagonal()[1:], x[0])
    assert_allclose(found[:, [0]].toarray()[1:, 0], x[1:])
    assert "3 colours" in wg.explain(g)


def test_scipys_rosenbrock():
    x = np.linspace(-1, 1, 50)
    value, gradient, hessian = wg.value_grad_and_hessian(scipy.optimize.rosen, sparse=True)(x)
    assert_allclose(hessian.toarray(), scipy.optimize.rosen_hess(x), atol=1e-10)
    assert_allclose(gradient, scipy.optimize.rosen_der(x), atol=1e-10)
    assert hessian.nnz == wg.hessian_sparsity(scipy.optimize.rosen, x).nnz == 148


def test_trees_blocks_complex_numbers_and_single_precision():
    a, b = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    by_a, by_b = wg.jacobian(lambda a, b: {"p": a * b, "q": b[0]}, (0, 1), sparse=True)(a, b)
    assert_array_equal(by_a.toarray(), [[3, 0], [0, 4], [0, 0]])
    assert_array_equal(by_b.toarray(), [[1, 0], [0, 2], [1, 0]])
    (aa, ab), (_, bb) = wg.hessian(lambda a, b: a @ b**2, (0, 1), sparse=True)(a, b)
    assert (aa.nnz, ab.diagonal().tolist(), bb.diagonal().tolist()) == (0, [6, 8], [2, 4])
    for mode in ("forward", "reverse"):
        found = wg.jacobian(lambda z: z**2, sparse=True, mode=mode)(a + 1j * b)
        assert_array_equal(found.toarray(), np.diag(2 * a + 2j * b))
    assert wg.jacobian(np.sin, sparse=True)(a.astype(np.float32)).dtype == np.float32


def test_discarded_values_give_no_nan():
    x = np.array([-1.0, 0.0, 4.0])
    found = wg.jacobian(lambda x: np.where(x > 0, np.sqrt(x), 0) + np.roll(x, 1), sparse=True)(x)
    assert_array_equal(found.toarray(), [[0, 0, 1], [1, 0, 0], [0, 1, 0.25]])
    found = wg.jacobian(np.sqrt, sparse=True, mode="forward")(x[1:])
    assert_array_equal(found.toarray(), [[np.inf, 0], [0, 0.25]])


def test_newtons_method_can_be_differentiated():
    def root(load):
        def residual(u):
            return u**3 + 2 * u - np.roll(u, 1) - load

        u = np.zeros(N)
        for _ in range(12):
            u = u - sparse.linalg.spsolve(wg.jacobian(residual, sparse=True)(u), residual(u))
        return u

    (load,) = points_to_try(1)
    assert_allclose(wg.jacobian(root)(load), differences(root, load), atol=1e-7)


def test_rules_that_cannot_be_traced_count_as_dense_blocks():
    def pair(x):
        return x * x[::-1]

    def hidden(x):
        return np.frombuffer(x.tobytes())

    wg.rrule(pair)(lambda x: (pair(x), lambda dy: (hidden((dy + dy[::-1]) * x[::-1]),)))

    def f(x):
        return np.concatenate([pair(x[:2]), x[2:] ** 2])

    x = np.arange(1.0, 5)
    found = wg.jacobian(f, sparse=True)(x)
    assert found.nnz == 6
    assert_allclose(found.toarray(), differences(f, x), atol=1e-8)
