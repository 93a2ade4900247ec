"""Programs as their authors write them. Each agrees with a plain run, and keeps its loops."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

import wengert as wg


def check(f, x, *args, backend="numpy"):
    """At a point other than the prepared one, along one direction."""
    g = wg.prepare(wg.value_and_grad(f), x, *args, backend=backend)
    rng = np.random.default_rng(0)
    x, v, h = x * rng.uniform(0.9, 1.1, x.shape), rng.normal(size=x.shape), 1e-4
    value, gradient = g(x, *args)
    a, b, c, d = (f(x + k * h * v, *args) for k in (-2, -1, 1, 2))
    assert value == pytest.approx(f(x, *args), rel=1e-9)
    assert np.sum(gradient * v) == pytest.approx((8 * (c - b) - (d - a)) / (12 * h), rel=1e-6)
    loops = str(wg.explain(g)).split("Loops and branches:")[1].split("\n\n")[0]
    assert not re.search("unrolled: (?!it has at most 3 trips)", loops), loops


def bar(stiffness, cls):
    n = len(stiffness) + 1
    K = cls((n, n))
    for e, k in enumerate(stiffness):
        K[e, e] += k
        K[e + 1, e + 1] += k
        K[e, e + 1] -= k
        K[e + 1, e] -= k
    K[0, :] = 0
    K[0, 0] = 1.0
    load = np.ones(n) / n
    load[0] = 0
    return spsolve(K.tocsr(), load)[-1]


@pytest.mark.parametrize("cls", [sp.lil_matrix, sp.dok_array])
def test_a_bar_entry_by_entry(cls):
    check(bar, np.linspace(1, 2, 100), cls, backend="native")


@pytest.mark.parametrize("cls", [sp.lil_matrix, sp.lil_array, sp.dok_matrix])
def test_a_beam_by_slices(cls):
    element = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4.0]])

    def deflection(rigidity):
        n = 2 * len(rigidity) + 2
        K = cls((n, n))
        for e in range(len(rigidity)):
            K[2 * e : 2 * e + 4, 2 * e : 2 * e + 4] += rigidity[e] * element
        return spsolve(K[2:, 2:].tocsc(), np.ones(n - 2))[-2]

    check(deflection, np.linspace(2, 1, 20))


class Plate:
    """Linear triangles on a square."""

    def __init__(self, n):
        x, y = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n))
        self.nodes = np.column_stack([x.ravel(), y.ravel()])
        corners = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
        self.elements = np.vstack([corners + [0, 1, n], corners + [1, n + 1, n]])
        self.boundary = np.flatnonzero((self.nodes % 1 == 0).any(axis=1))

    def assemble(self, conductivity):
        n = len(self.nodes)
        K, M = sp.lil_matrix((n, n)), sp.lil_matrix((n, n))
        for e, element in enumerate(self.elements):
            corners = np.column_stack([np.ones(3), self.nodes[element]])
            area, slopes = abs(np.linalg.det(corners)) / 2, np.linalg.inv(corners)[1:]
            K[np.ix_(element, element)] += conductivity[e] * area * slopes.T @ slopes
            for a in range(3):
                for b in range(3):
                    M[element[a], element[b]] += area * (1 + (a == b)) / 12
        return K, M.tocsr() @ np.ones(n)

    def by_rows(self, conductivity):
        K, load = self.assemble(conductivity)
        for i in self.boundary:
            K[i, :] = 0
            K[i, i] = 1
            load[i] = 0
        self.K = K.tocsr()
        return np.sum(spsolve(self.K, load) ** 2)

    def all_at_once(self, conductivity):
        K, load = self.assemble(conductivity)
        K[self.boundary, :] = 0
        K[:, self.boundary] = 0
        K[self.boundary, self.boundary] = 1
        load[self.boundary] = 0
        return load @ spsolve(K.tocsc(), load)

    def by_penalty(self, conductivity):
        K, load = self.assemble(conductivity)
        K = K.tocsr()
        for i in self.boundary:
            K[i, i] += 1e3
        return load @ spsolve(K, load)

    def by_elimination(self, conductivity):
        K, load = self.assemble(conductivity)
        free = np.setdiff1d(np.arange(len(load)), self.boundary)
        return load[free] @ spsolve(K.tocsr()[free][:, free], load[free])


@pytest.mark.parametrize("method", ["by_rows", "all_at_once", "by_penalty", "by_elimination"])
def test_a_plate_and_its_boundary(method):
    plate = Plate(5)
    check(getattr(plate, method), np.linspace(1, 2, len(plate.elements)))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_table_grows(backend):
    def band(x, width):
        A = sp.dok_array((40, 40))
        for i in range(40):
            for j in range(width[0]):
                A[i, (i + j) % 40] = x[i] * (j + 1)
        return np.sum(A.tocsr() @ np.ones(40))

    x = np.ones(40)
    g = wg.prepare(wg.grad(band), x, np.array([3]), backend=backend)
    for width in (3, 25):
        assert_allclose(g(x, np.array([width])), width * (width + 1) / 2)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_loop_adds_entries_to_a_compressed_matrix():
    def f(x):
        A = sp.eye_array(40, format="csr")
        for i in range(40):
            A[i, 39 - i // 38] += x[i] ** 2
        return A.sum(axis=1) @ np.arange(40.0)

    assert_allclose(wg.grad(f)(np.ones(40)), 2 * np.arange(40.0))


LINES = [(i, (i + step) % 40) for i in range(40) for step in (1, 7)]


def test_a_power_grid():
    def losses(reactance):
        Y = sp.lil_matrix((40, 40), dtype=complex)
        for (a, b), x in zip(LINES, reactance):
            y = 1 / (0.1 + 1j * x)
            Y[a, a] += y
            Y[b, b] += y
            Y[a, b] -= y
            Y[b, a] -= y
        Y.setdiag(Y.diagonal() + 0.02j)
        Y = Y.tocsr()
        V = np.ones(40, complex)
        for _ in range(20):
            current = np.conj(-0.02 / V[1:]) - Y[1:, 0].toarray().ravel()
            V[1:] = spsolve(Y[1:, 1:], current)
        return np.sum(sp.diags(V) * np.conj(Y * V)).real

    check(losses, np.linspace(0.2, 0.5, len(LINES)))


def adjacency(weights, n=41):
    """The last node is isolated."""
    rows, columns = np.transpose(LINES)
    return sp.coo_matrix((weights, (rows, columns)), shape=(n, n))


def test_a_graph_convolution():
    features = np.random.default_rng(1).normal(size=(41, 3))

    def loss(weights):
        A = adjacency(weights)
        A = A + A.T.multiply(A.T > A) - A.multiply(A.T > A)
        degree = np.array(A.sum(1)).flatten()
        with np.errstate(divide="ignore"):
            scale = np.power(degree, -0.5)
        scale[np.isinf(scale)] = 0.0
        D = sp.diags(scale)
        A, H = D.dot(A).dot(D).tocoo() + sp.eye(41), features
        for _ in range(20):
            H = np.tanh(A @ H)
        return np.sum(H**2) + np.sum(H * (csgraph.laplacian(A, normed=True) @ H))

    check(loss, np.linspace(1, 2, len(LINES)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_page_rank_with_a_dangling_node():
    def score(weights):
        A = sp.csr_array(weights * adjacency(np.ones(len(LINES))).toarray())
        P = sp.diags_array(1 / A.sum(axis=1)) @ A
        rank = np.full(41, 1 / 41)
        for _ in range(200):
            rank, previous = 0.85 * rank @ P + 0.15 / 41, rank
            if np.abs(rank - previous).sum() < 1e-15:
                break
        return rank[3]

    check(score, np.random.default_rng(2).uniform(1, 2, (41, 41)))


def test_implicit_steps_with_a_matrix_that_depends_on_the_state():
    def heat(parameters):
        n, (diffusivity, growth) = 6, parameters
        second = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n))
        laplacian = sp.kron(sp.eye(n), second) + sp.kron(second, sp.eye(n))
        u = np.linspace(0, 1, n * n)
        for _ in range(20):
            J = diffusivity * laplacian + sp.diags(growth * (1 - u))
            u = spsolve((sp.identity(n * n) - 0.05 * J).tocsc(), u)
        return u @ u

    check(heat, np.array([0.5, 1.0]))


def test_a_matrix_goes_round_a_loop_and_through_a_branch():
    def balance(weights):
        A = (adjacency(weights, 40) + sp.eye(40)).tocsr()
        for _ in range(30):
            A = sp.diags(1 / np.ravel(A.sum(axis=1))) @ A
            A = A.multiply(1 / A.sum(axis=0)).tocsr()
            A.sort_indices()
            if A.max() > 0.5:
                A = 0.9 * A
        return A.power(2).sum()

    check(balance, np.linspace(1, 3, len(LINES)))


GLOBAL = sp.csr_array(np.array([[1.0, 2.0], [0.0, 3.0]]))


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize("format", ["csr", "coo", "dia", "lil", "dok"])
def test_matrices_from_outside_are_never_stale(format, monkeypatch):
    held = GLOBAL.asformat(format, copy=True)
    monkeypatch.setitem(globals(), "GLOBAL", GLOBAL.copy())
    g, x = wg.prepare(wg.grad(lambda x: np.sum(GLOBAL @ (held @ x))), np.ones(2)), np.ones(2)

    def assert_current():
        assert_allclose(g(x), (GLOBAL @ held).sum(axis=0))

    assert_current()
    held *= 2
    GLOBAL.data[0] = 5
    assert_current()
    GLOBAL.indices[2] = 0
    assert_current()
    held.setdiag([4.0], -1)
    assert_current()
    held = held.T
    assert_current()


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
def test_indices_that_change_in_place():
    def f(x, edges):
        return np.array([1.0, 10.0]) @ sp.coo_array((x, (edges[0], edges[1])), (2, 2)) @ [1.0, 2.0]

    x, edges = np.ones(2), np.array([[0, 1], [0, 1]])
    g = wg.prepare(wg.grad(f), x, edges)
    assert_allclose(g(x, edges), [1, 20])
    edges[0] = 1, 0
    assert_allclose(g(x, edges), [10, 2])
    assert_allclose(g(x, np.array([[0, 1], [0, 1]])), [1, 20])


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda A, x: A.data.__setitem__(slice(None), x),
        lambda A, x: setattr(A, "data", x**2),
        lambda A, x: A.setdiag(x[:2]),
        lambda A, x: A.__setitem__((1, 0), x[2]),
        lambda A, x: A.__imul__(x[1]),
        lambda A, x: (A.__setitem__((0, 1), 0.0), A.eliminate_zeros()),
    ],
    ids=["fill", "assign", "setdiag", "insert", "scale", "drop"],
)
def test_writes_to_a_matrix_on_self(change):
    class Model:
        def __init__(self):
            self.A = GLOBAL.copy()
            self.transposed = self.A.T

        def loss(self, x):
            change(self.A, x)
            return x[:2] @ (self.A @ x[1:])

    ours, theirs, x = Model(), Model(), np.array([2.0, 3.0, 5.0])
    step = 1e-6 * np.eye(3)
    slopes = [(Model().loss(x + h) - Model().loss(x - h)) / 2e-6 for h in step]
    g = wg.jit(wg.value_and_grad(ours.loss), backend="numpy")
    value, gradient = g(x)
    assert_allclose(gradient, slopes, rtol=1e-7)
    assert (value, g(x)[0]) == (theirs.loss(x), theirs.loss(x))
    assert ours.A.nnz == theirs.A.nnz
    assert_allclose(ours.A.toarray(), theirs.A.toarray())
    if ours.A.nnz == 3:
        assert_allclose(ours.transposed.toarray(), theirs.transposed.toarray())


def test_the_lists_of_a_lil_matrix_are_refused():
    def f(x):
        A = sp.lil_array((2, 2))
        A.rows[0], A.data[0] = [1], [x]
        return A.sum()

    with pytest.raises(wg.TraceError, match="lists of a LIL matrix"):
        wg.grad(f)(1.0)


@pytest.mark.parametrize("format", ["lil", "dok"])
def test_a_table_from_outside_cannot_take_a_differentiated_value(format):
    A = GLOBAL.asformat(format)

    def f(x):
        A[0, 0] = x
        return A.sum()

    with pytest.raises(wg.TraceError):
        wg.grad(f)(1.0)
