"""`sum_over` on worker processes, against closed forms and plain loops over the shards."""

import dataclasses
import gc
import os
import pickle
import signal
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg
from wengert.distributed import Client, LocalCluster, sum_over

# As for a script, the workers cannot import what is defined here.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

RNG = np.random.default_rng(0)
SHARDS = [(RNG.normal(size=(6, 3)) / 2, RNG.uniform(1, 2, 6)) for _ in range(4)]
A, B = (np.concatenate(parts) for parts in zip(*SHARDS))
X, V = np.array([0.3, -0.2, 0.5]), np.array([1.0, 2.0, -0.5])


def poisson(x, shard):
    a, b = shard
    return np.sum(np.exp(a @ x) - b * (a @ x))


def score(x, shard):
    """The gradient of `poisson`."""
    a, b = shard
    return a.T @ (np.exp(a @ x) - b)


def curvature(x):
    return A.T @ (np.exp(A @ x)[:, None] * A)


VALUE, GRADIENT, HESSIAN = poisson(X, (A, B)), score(X, (A, B)), curvature(X)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            yield client


@pytest.fixture(scope="module")
def total(client):
    return sum_over(poisson, SHARDS, client)


@pytest.fixture(scope="module")
def vector(client):
    return sum_over(score, SHARDS, client)


@pytest.fixture
def trips(client, monkeypatch):
    """It gains an entry for each round trip."""
    found, gather = [], client.gather
    monkeypatch.setattr(client, "gather", lambda futures: found.append(1) or gather(futures))
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


OF_A_SCALAR = {
    "value": (lambda f: f, (X,), VALUE, 1),
    "grad": (wg.grad, (X,), GRADIENT, 1),
    "value_and_grad": (
        lambda f: lambda x: np.hstack(wg.value_and_grad(f)(x)),
        (X,),
        [VALUE, *GRADIENT],
        1,
    ),
    "prepared": (lambda f: wg.prepare(wg.grad(f), V), (X,), GRADIENT, 1),
    "hvp": (wg.hvp, (X, V), HESSIAN @ V, 1),
    "hessian": (wg.hessian, (X,), HESSIAN, 1),
    "sparse hessian": (
        lambda f: lambda x: wg.hessian(f, sparse=True)(x).toarray(),
        (X,),
        HESSIAN,
        1,
    ),
    "pushforward": (wg.pushforward, (X, V), GRADIENT @ V, 1),
    "reverse twice": (lambda f: wg.grad(lambda x: wg.grad(f)(x) @ V), (X,), HESSIAN @ V, 1),
    "third order": (
        lambda f: wg.grad(lambda x: wg.hvp(f)(x, V) @ V),
        (X,),
        A.T @ (np.exp(A @ X) * (A @ V) ** 2),
        1,
    ),
    "inside": (
        lambda f: wg.jit(wg.grad(lambda x: np.log(f(2 * x)) + x @ x)),
        (X / 2,),
        2 * GRADIENT / VALUE + X,
        1,
    ),
    "vmap": (lambda f: wg.vmap(wg.grad(f)), (np.stack([X, V]),), [GRADIENT, score(V, (A, B))], 1),
    "branch": (lambda f: wg.grad(lambda x: x @ x if f(x) > 0 else x[0]), (X,), 2 * X, 1),
}


@pytest.mark.parametrize("name", OF_A_SCALAR)
def test_operators_on_a_scalar(name, total, trips):
    operator, args, expected, count = OF_A_SCALAR[name]
    function = operator(total)
    assert_allclose(function(*args), expected, rtol=1e-12)
    trips.clear()
    assert_allclose(function(*args), expected, rtol=1e-12)
    assert len(trips) == count


OF_A_VECTOR = {
    "forward": (lambda f: wg.jacobian(f, mode="forward")(X), HESSIAN),
    "reverse": (lambda f: wg.jacobian(f, mode="reverse")(X), HESSIAN),
    "vjp": (lambda f: wg.vjp(f, X)[1](V)[0], HESSIAN @ V),
    "linearize": (lambda f: wg.linearize(f, X)[1](V), HESSIAN @ V),
    "inside": (lambda f: wg.grad(lambda x: f(x) @ f(x))(X), 2 * HESSIAN @ GRADIENT),
}


@pytest.mark.parametrize("name", OF_A_VECTOR)
def test_operators_on_a_vector(name, vector):
    derivative, expected = OF_A_VECTOR[name]
    assert_allclose(derivative(vector), expected, rtol=1e-12)


def test_in_a_loop(total):
    def descended(x):
        for _ in range(5):
            x = x - 0.01 * wg.grad(total)(x)
        return x @ V

    x, product = X, np.eye(3)
    for _ in range(5):
        x, product = x - 0.01 * score(x, (A, B)), product - 0.01 * curvature(x) @ product
    assert_allclose(wg.grad(descended)(X), V @ product, rtol=1e-12)


@pytest.mark.parametrize("method", ["L-BFGS-B", "Newton-CG", "trust-ncg"])
def test_minimize(method, total):
    best = np.zeros(3)
    for _ in range(20):
        best -= np.linalg.solve(curvature(best), score(best, (A, B)))
    assert_allclose(wg.optimize.minimize(total, X, method=method).x, best, atol=1e-4)


@dataclasses.dataclass
class Parameters:
    weights: np.ndarray
    extra: dict
    power: int = 2


class Box:
    def __init__(self, scale):
        self.scale = scale


def test_containers_and_further_arguments(client):
    def f(p, shard, box, *, shift):
        y = box.scale * (shard.scale @ p.weights + shift) ** p.power
        y = y + abs(p.extra["z"]) ** 2 + (p.extra["m"] @ shard.scale).sum()
        return y, {"count": 1, "rows": shard.scale > 0}

    total, box = sum_over(f, [Box(row) for row in A[:3]], client), Box(2.0)
    p = Parameters(X, {"z": 1 + 2j, "m": sp.csr_array([[1.0, 0, 2]]), "name": "p"})
    for box.scale in (2.0, 3.0):
        found, aux = wg.grad(total, has_aux=True)(p, box, shift=0.5)
        assert_allclose(found.weights, 2 * box.scale * A[:3].T @ (A[:3] @ X + 0.5))
    assert found.extra["z"] == pytest.approx(6 + 12j) and found.power is None
    assert_allclose(found.extra["m"].toarray(), [A[:3].sum(0) * [1, 0, 1]])
    assert aux["count"] == 3
    assert_array_equal(aux["rows"], (A[:3] > 0).sum(0))
    by_shift = wg.grad(lambda s: total(p, box, shift=s)[0])(0.5)
    assert by_shift == pytest.approx(6 * np.sum(A[:3] @ X + 0.5))


def test_complex_results(client):
    total, z = sum_over(lambda z, c: c * z * z, [1 + 2j, 0.5 - 1j], client), X + 1j * V
    assert_allclose(wg.pullback(total)(z, z), np.conj((3 + 2j) * z) * z)


def test_shapes_may_depend_on_values(client):
    total = sum_over(lambda x, c: c * x[x > 0], [1.0, 2.0], client)
    gradient = wg.grad(lambda x: np.sum(total(x) ** 2))
    for x in (X, -X, X):
        assert_allclose(gradient(x), 18 * x * (x > 0))


def test_terms_are_added_in_order(client):
    terms = [1e16, 1.0, -1e16, 1.0, 3.0, 1e-3, -4.0]
    expected = 0.0
    for term in terms:
        expected += term
    assert wg.value_and_grad(sum_over(lambda x, c: c * x, terms, client))(1.0) == (expected,) * 2


def test_futures_stay_and_workers_prepare_once(client):
    def count_compilations():
        from wengert.backends import native

        def counting(program, compile_program=native.compile_program):
            native.compiled += 1
            return compile_program(program)

        native.compiled, native.compile_program = 0, counting

    futures = client.scatter(SHARDS[:2], hash=False) + [
        client.submit(lambda shard: shard, shard, pure=False) for shard in SHARDS[2:]
    ]
    gradient = wg.grad(sum_over(poisson, futures, client))
    before = client.who_has(futures)
    client.run(count_compilations)
    with ThreadPoolExecutor(3) as pool:
        for k, found in enumerate(pool.map(gradient, [k * X for k in range(6)])):
            assert_allclose(found, score(k * X, (A, B)))
    assert client.who_has(futures) == before
    counts = client.run(lambda: sys.modules["wengert.backends.native"].compiled)
    assert counts == {w: int(any(w in x for x in before.values())) for w in counts}


def test_a_shard_may_hold_futures(client):
    pairs = [tuple(client.scatter([A, B], hash=False))]
    assert sum_over(poisson, pairs, client)(X) == pytest.approx(VALUE)


def test_the_closure_is_current_and_the_shards_are_copies(client):
    scale, shards = np.ones(3), [np.ones(3), np.ones(3)]
    total = sum_over(lambda x, shard: scale * shard * x * x, shards, client)
    pull = wg.vjp(total, X)[1]
    assert_allclose(total(X), 2 * X * X)
    scale[:], shards[0][:] = 5, 0
    assert_allclose(total(X), 10 * X * X)
    assert_allclose(pull(V)[0], 4 * X * V)


def test_a_method_of_the_object_that_holds_the_sum(client):
    class Model:
        def term(self, x, shard):
            return self.scale * shard * x

    model = Model()
    model.client, model.total = client, sum_over(model.term, [1.0, 2.0], client)
    for model.scale in (2.0, 3.0):
        assert model.total(1.0) == 3 * model.scale


def test_a_differentiated_value_cannot_hide_in_a_closure(client):
    state, array, cell = types.SimpleNamespace(t=1.0), np.ones(1), 1.0
    total = sum_over(lambda x, c, *_: c * x * state.t * array[0] * cell, [1.0], client)

    def by_attribute(t):
        state.t = t
        return total(1.0)

    def by_array(t):
        array[0] = t
        return total(1.0)

    def by_cell(t):
        nonlocal cell
        cell = t
        return total(1.0)

    def on_a_later_trip(t):
        y = 0.0
        for _ in range(100):
            y += total(1.0)
            state.t = t
        return y

    def by_object(t):
        return total(1.0, Box(t))

    def by_new_sum(t):
        return sum_over(lambda x, c: t * c * x, [1.0], client)(1.0)

    for function in (by_attribute, by_array, by_cell, on_a_later_trip, by_object, by_new_sum):
        with pytest.raises(wg.TraceError, match="test_distributed.py"):
            wg.grad(function)(2.0)

    def by_argument(t, target):
        target.t = t
        return total(t)

    assert wg.grad(by_argument)(2.0, types.SimpleNamespace(t=1.0)) == 1
    with pytest.raises(wg.TraceError, match="cannot follow a value"):
        wg.grad(by_argument)(2.0, state)


def test_draws(client):
    generator = np.random.default_rng(0)
    noisy = sum_over(lambda x, _: np.sum(generator.normal(size=3) * x), [0], client)
    value, gradient = wg.value_and_grad(noisy)(X)
    assert value == pytest.approx(gradient @ X)
    with pytest.raises(wg.TraceError, match="draws other numbers"):
        wg.jvp(noisy, (0 * X,), (V,))
    seeded = sum_over(lambda x, seed: np.random.default_rng(seed).normal(size=3) * x, [7], client)
    assert_allclose(wg.pullback(seeded)(X, V), np.random.default_rng(7).normal(size=3) * V)


class TooLarge(Exception):
    def __init__(self, limit, *, unit):
        super().__init__(f"over {limit} {unit}")
        self.limit = limit


def test_errors_arrive_as_themselves(client):
    def f(x, limit):
        if x > limit:
            raise TooLarge(3, unit="m")
        return np.linalg.cholesky(np.eye(1) * x)[0, 0]

    def forgiving(x):
        try:
            return total(x)
        except TooLarge:
            return -x

    total = sum_over(f, [9.0, 3.0], client)
    for x, slope in [(4.0, -1), (1.0, 1), (4.0, -1), (1.0, 1)]:
        assert wg.grad(forgiving)(x) == pytest.approx(slope)
    with pytest.raises(TooLarge, match="(?s)over 3 m.*shard 1") as caught:
        wg.grad(total)(4.0)
    assert caught.value.limit == 3
    with pytest.raises(np.linalg.LinAlgError):
        wg.grad(total)(-1.0)


@pytest.mark.parametrize(
    ("f", "shards", "error", "message"),
    [
        (poisson, [], ValueError, "at least one"),
        (poisson, {"a": 1}, TypeError, "sequence"),
        (poisson, [(k for k in ())], TypeError, "shard 0 cannot be sent"),
        (3, [1], TypeError, "expected a function"),
        (lambda x, n: x[:n], [1, 2], ValueError, r"shard 0 gives \(1,\) and shard 1 gives \(2,\)"),
        (lambda x, n: "text", [1], TypeError, "cannot be summed"),
        (lambda x, n: np.frombuffer(x.tobytes())[0], [1], wg.TraceError, "cannot differentiate"),
    ],
)
def test_bad_input(f, shards, error, message, client):
    with pytest.raises(error, match=message):
        wg.grad(sum_over(f, shards, client))(X)


def test_it_belongs_to_a_client(total):
    with pytest.raises(TypeError, match="distributed.Client"):
        sum_over(poisson, SHARDS, None)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(total)


def test_dropping_it_frees_the_workers(client):
    def keys():
        return {key for held in client.has_what().values() for key in held}

    before, total = keys(), sum_over(lambda x, c: c * x, [A[0], A[1]], client)
    assert_allclose(wg.grad(lambda x, f: f(x).sum())(X, total), A[0] + A[1])
    pull = wg.vjp(total, X)[1]
    assert keys() - before
    del total
    gc.collect()
    eventually(lambda: keys() <= before)
    with pytest.raises(ReferenceError, match="dropped"):
        pull(V)


def test_a_worker_is_killed_mid_run(client, total, tmp_path):
    gate, entered = str(tmp_path / "gate"), tmp_path / "entered"

    @wg.non_differentiable
    def wait_at_gate():
        while os.path.exists(gate):
            (entered / str(os.getpid())).touch()
            time.sleep(0.01)

    def f(x, shard):
        wait_at_gate()
        return poisson(x, shard)

    entered.mkdir()
    victim, pid = min(client.run(os.getpid).items())
    computed = client.submit(lambda: SHARDS[0], workers=[victim], allow_other_workers=True)
    both = wg.value_and_grad(sum_over(f, [computed, *SHARDS[1:]], client))
    doomed = sum_over(poisson, client.scatter(SHARDS[:1], [victim], hash=False), client)
    value, gradient = both(X)
    assert_allclose(gradient, GRADIENT)
    open(gate, "w").close()
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(both, X)
            eventually((entered / str(pid)).exists)
            os.kill(pid, signal.SIGKILL)
        finally:
            os.remove(gate)
        again = running.result()
    assert again[0] == value
    assert_array_equal(again[1], gradient)
    with pytest.raises(RuntimeError, match="shard 0 is gone"):
        doomed(X)
    assert_allclose(wg.grad(total)(X), GRADIENT)  # This one was idle when the worker died.
    client.wait_for_workers(2)


def test_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "wengert.distributed")
    monkeypatch.delattr(wg, "distributed")
    with pytest.raises(ImportError, match="needs Dask"):
        wg.distributed.sum_over(poisson, SHARDS, None)
