"""Loops whose trips run side by side give exactly what Python's own loop gives."""

import math

import numpy as np
import pytest
import random_loops

import wengert as wg
from wengert.backends.native import blocks

N = 45
RNG = np.random.default_rng(0)
X, ORDER = RNG.normal(size=N) * 10.0 ** RNG.integers(-8, 8, N), RNG.integers(N // 4, size=N)


@pytest.fixture
def vectorised(monkeypatch):
    """For each loop that is compiled, whether it has a vector form."""
    found, write = [], blocks.run_in_vectors

    def watched(*args):
        done = write(*args)
        found.append(not isinstance(done, int))
        return done

    monkeypatch.setattr(blocks, "run_in_vectors", watched)
    return found


def sums_in_order(x, order):
    total, clock = x.dtype.type(1), 0.0
    for i in range(N):
        total += x[i]
        clock += 0.01
        if x[i] > 0:
            total -= x[order[i]]
    return total, clock


def overlapping_updates(x, order):
    added, written = x.copy(), np.zeros_like(x)
    for i in range(N - 2, 0, -1):
        np.add.at(added, i - 1, x[i])
        np.add.at(added, i + 1, 3 * x[i])
        written[i + 1] = x[i]
        if x[i] > 0:
            written[i] = 2 * x[i]
    return added, written


def colliding_updates(x, order):
    latest = np.zeros_like(x)
    for i in range(N):
        latest[order[i]] = x[i]
        if x[i] < 0:
            latest[order[i] + 1] = -x[i]
    return (latest,)


def guarded_reads(x, order):
    total = x.dtype.type(0)
    for i in range(N):
        if order[i] == 0:
            total += x[order[i] * 10**12]
        if i + 9 < N:
            total += x[i + 9]
    return (total,)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "f", [sums_in_order, overlapping_updates, colliding_updates, guarded_reads]
)
def test_results_are_pythons_to_the_bit(f, dtype, vectorised):
    x = X.astype(dtype)
    for ours, theirs in zip(wg.jit(f)(x, ORDER), f(x, ORDER), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert any(vectorised)


def test_a_recurrence_is_left_alone(vectorised):
    def running_sums(x):
        y = x.copy()
        for i in range(1, N):
            y[i] += y[i - 1]
        return y

    np.testing.assert_array_equal(wg.jit(running_sums)(X), np.cumsum(X))
    assert vectorised == [False]


def test_only_the_arm_taken_raises_or_counts():
    def f(x, low):
        total = 0.0
        for value in x:
            if value > low:
                total += math.sqrt(value)
        return total

    x = np.linspace(-1, 2, N)
    g = wg.prepare(wg.grad(f), x, 0.0)
    np.testing.assert_allclose(g(x, 0.0), (x > 0) * 0.5 / np.sqrt(abs(x)))
    with pytest.raises(ValueError):
        g(x, -0.5)


@pytest.mark.parametrize("seed", [*range(11), 28])
def test_random_loops(seed):
    random_loops.check(seed)
