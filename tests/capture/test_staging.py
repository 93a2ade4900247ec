"""Loops and branches stay in the program, and what cannot stay is still right."""

import dataclasses
import math
import os
import signal
import sys
import warnings

import numpy as np
import pytest
import random_programs
from numpy.testing import assert_allclose

import wengert as wg


def counted(x):
    total = 0
    for i in range(len(x)):
        total += x[i] * x[i - 1]
    return total


def over_arrays(x):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, reversed(x)), start=1):
        total += np.sin(a * b) / k
    return total


def triangular(x):
    a = np.outer(x, x) + np.eye(len(x)) * 9
    for i in range(len(x)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.sum(np.log(np.diag(a)))


def rotating_buffers(x):
    old, now, new = np.zeros_like(x), x.copy(), np.zeros_like(x)
    for _ in range(10):
        new[1:-1] = np.sin(now[2:] + now[:-2]) - old[1:-1]
        old, now, new = now, new, old
    return now @ now


def until_converged(x):
    y, target = 1.0, 2 + x @ x
    while abs(y * y - target) > 1e-13:
        y = 0.5 * (y + target / y)
    return y


def early_exits(x):
    total = 0.0
    for a in x:
        if a < -0.5:
            continue
        if total > 1.2:
            return total * a
        total += a * a
    return total


def appends(x):
    y, kept = x, []
    for step in range(12):
        y = np.sin(y) + 0.1 * y[::-1]
        if step % 3 == 0:
            kept.append(y)
    return np.sum(np.array(kept) ** 2)


def reads_what_it_appended(x):
    ys = [x[0], x[1]]
    for a in x:
        ys.append(np.sin(ys[-1]) * a - ys[-2])
    return np.sum(np.array(ys) ** 2)


def indexes_what_it_appended(x):
    ys = [x[0]]
    for i in range(8):
        ys.append(ys[i] + np.sin(ys[i]) * x[i])
    return sum(ys)


def appends_until_done(x):
    t, ys = 0.0, [x[0]]
    while t < 2:
        t += 0.1
        ys.append(np.cos(ys[-1] + t * x[1]))
    return np.mean(ys)


@dataclasses.dataclass
class Point:
    position: float
    speed: float


def new_objects_each_trip(x):
    point, state = Point(x[0], x[1]), {"total": 0.0, "pair": [x[2], x[3]]}
    for a in x:
        point = Point(point.position + a * point.speed, np.sin(point.speed))
        state = {"total": state["total"] + point.position, "pair": state["pair"][::-1]}
    return state["total"] * state["pair"][0]


def repeats_until_converged(x):
    y = 1.0
    while True:
        step = (y * y - 2 - x[0]) / (2 * y)
        y -= step
        if abs(step) < 1e-14:
            return y


def returns_from_an_inner_loop(x):
    for i in range(len(x)):
        for j in range(i):
            if abs(x[i] - x[j]) < 0.03:
                return x[i] * x[j] + max(x)
    return x @ x


def appends_lists(x):
    table = [[a * b for b in x] for a in x]
    return np.sum(np.sin(np.array(table)))


def appends_one_list_again(x):
    row, kept = [x[0]], []
    for a in x:
        kept.append(row)
        row[0] = row[0] * a
    return np.sum(kept)


def may_be_the_same_list(x):
    a = [x[1]]
    b = a if x[0] > 0 else [x[2]]
    b[0] = b[0] * x[3]
    return a[0] * b[0]


def comprehensions(x):
    squares = [a * a for a in x]
    return np.array(squares) @ x + sum(np.cos(a) * k for k, a in enumerate(x))


def first_trip_differs(x):
    previous, total = None, 0.0
    for a in x:
        if previous is not None:
            total += a * previous
        previous = a
    return total


def moving_window(x):
    start, total = 0, 0.0
    for _ in range(4):
        total += np.prod(x[start : start + 2])
        start += 2
    return total


def appends_one_array_again(x):
    y, kept = x.copy(), []
    for _ in range(5):
        y *= np.cos(y)
        kept.append(y)
    return np.sum(np.array(kept))


def may_be_the_same_array(x):
    a = 2 * x
    b = a if x[0] > 0 else 3 * x
    b += x * x
    return a @ b


def keyed_by_the_counter(x):
    table = {}
    for i in range(6):
        table[f"k{i}"] = x[i] ** 2
    return table["k2"] * table["k5"]


KEPT = [
    counted, over_arrays, triangular, rotating_buffers, until_converged, early_exits, appends,
    reads_what_it_appended, indexes_what_it_appended, appends_until_done, new_objects_each_trip,
    returns_from_an_inner_loop, appends_lists, repeats_until_converged, comprehensions,
    first_trip_differs, moving_window,
]  # fmt: skip
NOT_KEPT = [
    appends_one_array_again,
    may_be_the_same_array,
    may_be_the_same_list,
    appends_one_list_again,
    keyed_by_the_counter,
]


@pytest.mark.parametrize("f", KEPT + NOT_KEPT)
def test_control_flow(f):
    rng = np.random.default_rng(0)
    g = wg.prepare(wg.value_and_grad(f), rng.uniform(-1, 1, 9))
    for x, v in rng.uniform(-1, 1, (4, 2, 9)):
        value, gradient = g(x)
        assert_allclose(value, f(x), rtol=1e-12)
        assert_allclose(gradient @ v, (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6, rtol=1e-6)
        assert_allclose(wg.pushforward(f)(x, v), gradient @ v, rtol=1e-10)
    curvature = (g(x + 1e-6 * v)[1] - g(x - 1e-6 * v)[1]) / 2e-6
    assert_allclose(wg.hvp(f)(x, v), curvature, atol=1e-6)
    account = wg.explain(g)
    is_staged = "unrolled" not in account and "guarded" not in account
    assert is_staged == (f in KEPT), account
    assert len(g._captures.variants) == 1 or f in NOT_KEPT


def test_an_objects_own_buffers_rotate():
    class Wave:
        def __init__(self):
            self.buffers = self.old, self.now = np.zeros(4), np.ones(4)

        def run(self, x):
            for _ in range(7):
                self.old[:] = np.sin(self.now * x) - self.old
                self.old, self.now = self.now, self.old
            return self.now @ self.buffers[1]

    ours, theirs = Wave(), Wave()
    g = wg.prepare(wg.value_and_grad(ours.run), 0.5)
    assert "kept as a loop" in wg.explain(g)
    for _ in range(3):
        assert_allclose(g(0.5)[0], theirs.run(0.5))
        assert_allclose(ours.buffers, theirs.buffers)
        assert (ours.now is ours.buffers[0]) == (theirs.now is theirs.buffers[0])


def test_the_program_does_not_grow_with_the_trips():
    def decay(x, steps):
        for _ in range(steps):
            x = x - 1e-6 * x
        return x

    short, long = (wg.prepare(wg.grad(decay), 1.0, steps) for steps in (1000, 1_000_000))
    assert wg.explain(short).splitlines()[0] == wg.explain(long).splitlines()[0]
    assert_allclose(long(1.0, 1_000_000), (1 - 1e-6) ** 1e6)


def test_a_direct_call_compiles_a_loop_of_unknown_length():
    def decay(x):
        t = 0.0
        while t < 1:
            x, t = x - 2.0**-20 * x, t + 2.0**-20
        return x

    g = wg.grad(decay)
    assert_allclose(g(1.0), (1 - 2.0**-20) ** 2**20)
    assert "native code" in wg.explain(g)


def test_a_long_list_of_edges_is_data():
    edges = [(k % 5, k * 3 % 5, 0.1 * k) for k in range(200)]
    weights = [1.0] * 200

    def f(x):
        return sum(w * k * x[i] * x[j] for (i, j, k), w in zip(edges, weights))

    def expected(x):
        matrix = np.zeros((5, 5))
        for (i, j, k), w in zip(edges, weights):
            matrix[i, j] += w * k
        return (matrix + matrix.T) @ x

    x = np.arange(5.0)
    g = wg.prepare(wg.grad(f), x)
    edges[7], weights[9] = (4, 0, 50.0), -2.0
    assert_allclose(g(x), expected(x))
    assert "kept as a loop" in wg.explain(g) and len(g._captures.variants) == 1
    edges[8], weights[3] = (1, 1, 7), 2**70
    assert_allclose(g(x), expected(x))


def test_an_exception_after_a_loop_leaves_it_a_loop():
    def f(x):
        for _ in range(1000):
            x = 0.999 * x
        try:
            return math.log(x)
        except ValueError:
            return x

    g = wg.prepare(wg.grad(f), 2.0)
    assert_allclose([g(2.0), g(-2.0)], [0.5, 0.999**1000])
    assert all("kept as a loop" in v.notes.values() for v in g._captures.variants)


def test_a_list_whose_final_length_changes():
    def f(x):
        halves = [x]
        while halves[-1] > 1:
            halves.append(halves[-1] / 2)
        return sum(halves)

    g = wg.prepare(wg.grad(f), 100.0)
    for x, count in ((100.0, 8), (5000.0, 14), (0.5, 1), (40.0, 7)):
        assert_allclose(g(x), 2 - 0.5 ** (count - 1))


def test_a_long_unrolled_loop():
    def f(x, trips):
        table = {}
        for k in range(trips):
            table[k] = np.sin(x * k)
        return sum(entry.sum() for entry in table.values())

    x, k = np.linspace(0, 1, 21), np.arange(1500)[:, None]
    g = wg.prepare(wg.grad(f), x, 1500)
    assert_allclose(g(x, 1500), np.sum(k * np.cos(x * k), axis=0))
    assert "run as NumPy" in wg.explain(g)
    with pytest.raises(wg.TraceError, match=r"unrolls(.|\n)*for k in range\(trips\)"):
        wg.prepare(f, x, 10**9)


def test_an_index_error_in_a_loop_is_numpys():
    g = wg.prepare(wg.grad(lambda x, picks: sum(x[k] for k in picks)), np.ones(4), np.arange(9) % 4)
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        g(np.ones(4), np.arange(9))
    assert_allclose(g(np.ones(4), np.arange(9) % 2), [5, 4, 0, 0])


@pytest.mark.parametrize("length", [2**50, 2**61, 2**62 + 5])
def test_an_array_too_large_for_memory(length):
    g = wg.prepare(lambda n: np.sort(np.ones(n[0]) * n[0]).sum(), np.array([5]))
    with pytest.raises(MemoryError):
        g(np.array([length]))
    assert g(np.array([3])) == 9


def test_python_integers_do_not_overflow():
    def f(x):
        n = 1
        for _ in range(50):
            n *= 3
        return x * n

    assert wg.prepare(wg.grad(f), 1.0)(2.0) == float(3**50)


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_a_signal_stops_native_code():
    def spin(x):
        while x > 0:
            x = np.sin(x) + 1
        return x

    def interrupt(*_):
        raise KeyboardInterrupt

    g = wg.prepare(spin, -1.0)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            g(1.0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert g(-2.0) == -2


@pytest.mark.parametrize("seed", range(int(os.environ.get("WENGERT_SEEDS", 64))))
def test_random_program(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wg.RetraceWarning)
        random_programs.check(seed, depth=3 if seed % 5 == 0 else 2)
