"""`inplace`, and `out=` with no allocation."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg

X, V = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, 3.0])
VALUE, JACOBIAN = (
    3 * X * np.roll(X, 1),
    3 * (np.diag(np.roll(X, 1)) + X[:, None] * np.roll(np.eye(3), 1, 0)),
)


def fills(y, x, scale, work):
    work[1:], work[0] = x[:-1], x[-1]
    np.multiply(x, work, out=y)
    y *= scale


OPERATORS = [
    (wg.jacobian, (), JACOBIAN),
    (lambda f: wg.jacobian(f, mode="reverse"), (), JACOBIAN),
    (lambda f: lambda *args: wg.jacobian(f, sparse=True)(*args).toarray(), (), JACOBIAN),
    (wg.pushforward, (V,), JACOBIAN @ V),
    (wg.pullback, (V,), V @ JACOBIAN),
    (lambda f: wg.pushforward(f, batched=True), (np.eye(3),), JACOBIAN.T),
    (lambda f: wg.pullback(f, batched=True), (np.eye(3),), JACOBIAN),
    (lambda f: lambda *args: wg.value_and_jacobian(f)(*args)[0], (), VALUE),
    (lambda f: wg.hessian(lambda *args: f(*args).sum()), (), 3 - 3 * np.eye(3)),
    (lambda f: f, (), VALUE),
]


@pytest.mark.parametrize("way", [lambda g: g, wg.jit])
@pytest.mark.parametrize(("operator", "direction", "expected"), OPERATORS)
def test_every_operator_leaves_the_value(operator, direction, expected, way):
    y, work = np.full(3, np.nan), np.zeros(3)
    g = way(operator(wg.inplace(fills, y)))
    first = g(2 * X, *direction, 1.0, work)
    found = g(X, *direction, 3.0, work)
    assert_allclose(found, expected)
    assert_allclose(y, VALUE)
    assert_array_equal(work, np.roll(X, 1))
    assert not np.shares_memory(first, found) and not np.shares_memory(found, y)


def test_positions_trees_and_a_derivative_by_a_scalar():
    def rates(t, u, out, *, gain=1.0):
        out["du"][:] = gain * t * t * u

    y = {"du": np.zeros(3)}
    f = wg.inplace(rates, y, position=2)
    assert_allclose(wg.derivative(f)(2.0, X, gain=5.0)["du"], 20 * X)
    assert_allclose(wg.jacobian(f, 1)(2.0, X)["du"], 4 * np.eye(3))
    assert_allclose(wg.vmap(f, (0, None))(V, X)["du"], np.outer(V**2, X))
    assert_allclose(y["du"], 9 * X)


def test_inplace_inside_a_traced_function():
    def total(x):
        return wg.jacobian(wg.inplace(fills, np.empty(3)))(x, 3.0, np.empty(3)).sum()

    assert_allclose(wg.grad(total)(X), [6, 6, 6])


def test_bad_outputs():
    with pytest.raises(TypeError, match="real or complex array"):
        wg.inplace(fills, np.zeros(3, int))
    with pytest.raises(TypeError, match="position 5"):
        wg.jacobian(wg.inplace(fills, np.zeros(3), 5))(X)


def peak_of(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_out_allocates_no_array():
    x = np.linspace(1, 2, 100_000)
    y, work, buffers = (
        np.empty_like(x),
        np.empty_like(x),
        (np.empty_like(x), np.empty(2 * len(x))[::2]),
    )
    f = wg.inplace(fills, y)
    push = wg.prepare(wg.value_and_pushforward(f), x, x, 3.0, work)
    contiguous = (buffers[0], np.empty_like(x))
    assert peak_of(lambda: push(x, x, 3.0, work, out=contiguous)) < 10_000
    assert push(x, x, 3.0, work, out=buffers) is buffers
    assert_allclose(buffers, [3 * x * np.roll(x, 1), 6 * x * np.roll(x, 1)])
    assert_allclose(y, buffers[0])

    jacobian = wg.prepare(wg.jacobian(f, sparse=True), x, 3.0, work)
    matrix = jacobian(2 * x, 3.0, work)
    assert peak_of(lambda: jacobian.into(matrix, x, 3.0, work)) < 10_000
    assert_allclose(matrix.diagonal(), 3 * np.roll(x, 1))
    with pytest.raises(ValueError, match="pattern"):
        jacobian(x, 3.0, work, out=matrix.T.tocsr())


def test_an_out_that_overlaps_is_an_error_and_is_left_unwritten():
    memory, data = np.arange(8.0), np.ones(3)
    g = wg.prepare(wg.grad(lambda x: np.sum(data * x * x)), X)
    assert_array_equal(g(memory[:3], out=memory[3:6]), [0, 2, 4])
    before = memory.copy()
    for x, out in [(memory[:3], memory[2:5]), (memory[:3],) * 2, (X, data)]:
        with pytest.raises(ValueError, match="overlaps"):
            g(x, out=out)
    assert_array_equal(memory, before)
    assert_array_equal(data, 1)
    assert_array_equal(g(memory[:3], out=memory[5:]), [0, 2, 4])
    with pytest.raises(ValueError, match="overlaps"):
        wg.jit(lambda x: (x + 1, x + 2))(X, out=(data, data))


def test_threads_with_buffers_of_their_own():
    def doubled(y, x):
        y[:] = 2 * x
        return y + 1

    g = wg.prepare(doubled, np.zeros(50_000), np.zeros(50_000))

    def run(k):
        y, out = np.zeros((2, 50_000))
        return all(
            (g(y, np.full(50_000, k + 0.0), out=out) - y == 1).all() and y[-1] == 2 * k
            for _ in range(20)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(8)))
