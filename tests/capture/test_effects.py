"""Draws, printing and outside writes happen once in every call, and never in `prepare`."""

import collections
import ctypes
import logging
import random
import struct
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.5, -1.5, 2.0])
pytestmark = pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")


class Model:
    def __init__(self):
        self.calls, self.time, self.history, self.work = 0, 0.0, [], np.zeros(3)

    def loss(self, x):
        self.calls += 1
        self.time += 0.5
        self.work[:] = x * self.time
        value = self.work @ x
        self.history.append(value)
        return value


def test_state_holds_plain_numbers_after_each_call():
    ours, theirs = Model(), Model()
    g = wg.prepare(wg.grad(ours.loss), X)
    assert (ours.calls, ours.time, ours.history, ours.work.any()) == (0, 0, [], False)
    for k in range(1, 12):
        assert_allclose(g(X * k), k * k * X)
        theirs.loss(X * k)
    assert (type(ours.calls), ours.calls, ours.time) == (int, 11, 5.5)
    assert [type(x) for x in ours.history] == [np.float64] * 11
    assert_allclose(ours.history, theirs.history)
    assert_allclose(ours.work, theirs.work)
    assert len(g._captures.variants) == 1


def test_a_growing_history_needs_few_programs():
    history = []

    def f(x):
        history.append((len(history), x**2))
        return x**2 if len(history) < 2 else x * history[-2][1]

    g = wg.prepare(wg.grad(f), 1.0)
    assert [g(float(k)) for k in range(1, 13)] == [2, *(k**2 for k in range(1, 12))]
    assert history == [(k, (k + 1) ** 2) for k in range(12)]
    assert len(g._captures.variants) <= 6


def test_the_differentiated_argument_stays_untouched():
    def f(x, out):
        x *= 2
        out += x
        return np.sum(x)

    x, out = X.copy(), np.ones(3)
    assert_allclose(wg.grad(f)(x, out), 2)
    assert_allclose([x, out], [X, 1 + 2 * X])


def test_printing_and_logging(capsys, caplog):
    log = logging.getLogger("model")

    def f(x):
        for step in range(5):
            x = x * 2
            print(f"{step}: {x:.1f}", end=" ")
        log.warning("ends at %s", x)
        return x

    g = wg.prepare(wg.grad(f), 1.0)
    assert capsys.readouterr().out == "" and not caplog.messages
    assert (g(1.0), g(0.5)) == (32, 32)
    assert capsys.readouterr().out == "".join(
        f"{k}: {x * 2.0**k} " for x in (2, 1) for k in range(5)
    )
    assert caplog.messages == ["ends at 32.0", "ends at 16.0"]
    assert "kept as a loop" in wg.explain(g)


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda rng: rng.normal(size=3)),
        (np.random.default_rng, lambda rng: rng.permutation(3) + rng.random()),
        (np.random.default_rng, lambda rng: sum(rng.uniform(0, 1, 3) for _ in range(6))),
        (np.random.RandomState, lambda rng: rng.rand(3)),
        (random.Random, lambda rng: np.array([rng.gauss(0, 1), rng.random(), rng.randint(0, 9)])),
    ],
)
def test_draws_follow_the_stream(make, draw):
    ours, theirs = make(1), make(1)
    g = wg.prepare(wg.grad(lambda x: x @ draw(ours)), X)
    for _ in range(3):
        assert_allclose(g(X), draw(theirs))


def test_global_and_local_generators():
    def f(x):
        order = np.arange(3)
        np.random.shuffle(order)
        return x @ (np.random.randn(3) + order + np.random.default_rng(3).normal(size=3))

    g = wg.prepare(wg.value_and_grad(f), X)
    np.random.seed(0)
    ours = [g(X)[0] for _ in range(3)]
    np.random.seed(0)
    assert_allclose(ours, [f(X) for _ in range(3)])


def test_draws_are_differentiated_by_location_and_scale():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    jacobian = wg.jacobian(lambda p: ours.normal(p[0], p[1], size=4))(np.array([1.0, 2.0]))
    assert_allclose(jacobian, np.stack([np.ones(4), theirs.standard_normal(4)], axis=1))


@pytest.mark.parametrize("x", [0.5, 1.5, -1.0, 0.0])
def test_nothing_happens_twice_when_a_program_stops_halfway(x, capsys):
    """A failed guard, a caught exception and a NaN each run the call again."""
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    state = types.SimpleNamespace(calls=0)

    def f(x):
        state.calls += 1
        noise = ours.normal()
        print("once")
        try:
            y = {0: 2.0, 1: 3.0, -1: 4.0}[int(x)] / x
        except ZeroDivisionError:
            y = 0.0
        return noise * x + 0 * y + np.where(x > 0, 0.0, 0 * np.sqrt(np.abs(x)))

    g = wg.prepare(wg.grad(f), 0.5)
    assert [g(x), g(x)] == list(theirs.normal(size=2))
    assert (state.calls, capsys.readouterr().out) == (2, "once\nonce\n")


def test_state_is_written_before_an_exception_leaves():
    def f(x, picks, state):
        state.before += 1
        if x[0] < 0:
            raise ValueError(f"negative: {x[0]}")
        y = x[picks[0]]
        state.after += 1
        return y

    state = types.SimpleNamespace(before=0, after=0)
    g = wg.prepare(wg.grad(f), X, np.array([0]), state)
    with pytest.raises(ValueError, match="negative: -0.5"):
        g(-X, np.array([0]), state)
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 3"):
        g(X, np.array([7]), state)
    assert_allclose(g(X, np.array([1]), state), [0, 1, 0])
    assert (state.before, state.after) == (3, 1)


def test_objects_that_only_python_can_use(tmp_path):
    recent, lock = collections.deque(maxlen=2), threading.Lock()
    batches = iter([np.full(3, k) for k in (1.0, 2.0, 3.0)])

    def f(x):
        start = time.perf_counter()
        with lock, open(tmp_path / "log", "a") as file:
            y = x @ next(batches)
            file.write(f"{y}\n")
        recent.append(y)
        assert time.perf_counter() >= start
        return y

    g = wg.prepare(wg.grad(f), X)
    assert not (tmp_path / "log").exists()
    assert [g(X)[0] for _ in range(3)] == [1, 2, 3]
    assert (tmp_path / "log").read_text().split() == ["1.0", "2.0", "3.0"]
    assert list(recent) == [2, 3] and not lock.locked()


def test_compiled_code_sees_and_changes_the_state():
    state = types.SimpleNamespace(k=1.0, seen=None)

    def meddle():
        state.seen, state.k = state.k, state.k + 10

    def f(x):
        state.k += 1
        first = state.k
        thread = threading.Thread(target=meddle)
        thread.start()
        thread.join()
        return (first + 100 * state.k) * x

    g = wg.prepare(wg.grad(f), 1.0)
    assert state.seen is None
    assert (g(1.0), state.seen, g(1.0), state.seen) == (1202, 2, 2313, 13)


def test_compiled_code_writes_through_a_pointer():
    source, seen = np.array([1.0, 2.0, 3.0]), np.zeros(3)
    address = seen.ctypes.data

    def f(x):
        local, before = np.zeros(3), x @ seen
        ctypes.memmove(local.ctypes.data, source.ctypes.data, 24)
        ctypes.memmove(address, source.ctypes.data, 24)
        return before + x @ (10 * local + 100 * seen)

    g = wg.prepare(wg.grad(f), X)
    assert_allclose([g(X), g(X)], [110 * source, 111 * source])


def test_an_object_sees_later_writes_to_an_array_that_it_holds():
    def f(x):
        entries = np.ones(3)
        matrix = scipy.sparse.csr_array((entries, np.arange(3), np.arange(4)))
        entries *= 5
        return x @ (matrix @ np.ones(3))

    assert_allclose(wg.value_and_grad(f)(X)[0], f(X))


def test_compiled_code_is_fine_on_data():
    data = np.array([1.0, 2.0, 3.0])

    def f(x):
        root = scipy.optimize.brentq(lambda t: t * t - data[1], 0, 9)
        return x @ (scipy.special.j0(data) + root + scipy.special.j1(wg.stop_gradient(x)))

    g = wg.prepare(wg.grad(f), X)
    for _ in range(2):
        data += 1
        assert_allclose(g(X), scipy.special.j0(data) + data[1] ** 0.5 + scipy.special.j1(X))


class Parabola:
    def __init__(self, centre):
        self.centre = centre

    def __call__(self, t):
        return (t[0] - self.centre) ** 2


def through_a_thread(x):
    found = []
    thread = threading.Thread(target=lambda: found.append(x[0] * 2))
    thread.start()
    thread.join()
    return found[0]


def through_a_pool(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x[0] * 2).result()


def through_a_queue(x):
    import queue

    waiting = queue.SimpleQueue()
    waiting.put(x[0])
    return waiting.get()


DOUBLE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda t: 2 * t)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.special.mathieu_a(0, x).sum(),
        lambda x: DOUBLE(x[0]),
        lambda x: np.frombuffer(x.tobytes()).sum(),
        lambda x: x.view(np.int64).view(np.float64).sum(),
        lambda x: struct.unpack("d", struct.pack("d", x[0]))[0],
        lambda x: float(f"{x[0]}"),
        lambda x: scipy.optimize.direct(lambda t: (t[0] - x[0]) ** 2, [(0, 9)], maxiter=2).fun,
        lambda x: scipy.optimize.direct(Parabola(x[0]), [(0, 9)], maxiter=2).fun,
        through_a_thread,
        through_a_pool,
        through_a_queue,
    ],
)
def test_a_derivative_that_cannot_be_followed_is_an_error(f):
    for operator in (wg.grad(f), lambda x: wg.pushforward(f)(x, x)):
        with pytest.raises(wg.TraceError, match=r"test_effects.py.*line(.|\n)*Fix:"):
            operator(X)
    assert_allclose(wg.jit(f)(X), f(X))
