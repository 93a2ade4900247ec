"""vmap against the loop that it stands for."""

import types

import numpy as np
import pytest
from tree_checks import Layer, Point, assert_same, normal

import wengert as wg

M, N, V = normal(5, 3), normal(5, 3, seed=1), normal(3)


def looped(f, *batches):
    return np.array([f(*element) for element in zip(*batches)])


@pytest.mark.parametrize(("in_axis", "out_axis"), [(0, 0), (1, 2), (-1, 1), (2, -1)])
def test_axes(run, in_axis, out_axis):
    def f(m):
        return m @ m.T

    cube = normal(2, 3, 4)
    expected = np.moveaxis(looped(f, np.moveaxis(cube, in_axis, 0)), 0, out_axis)
    assert_same(run(wg.vmap(f, in_axis, out_axis), cube), expected)


def test_unmapped_arguments_and_keywords_are_passed_whole(run):
    def f(x, y, z, *, shift):
        return x * y + z + shift

    assert_same(run(wg.vmap(f, (0, None, 1)), M, V, N.T, shift=V), M * V + N + V)


def test_results_that_do_not_depend_on_the_element(run):
    assert_same(run(wg.vmap(lambda x: (V, 2)), M), (np.tile(V, (5, 1)), np.full(5, 2)))
    assert_same(run(wg.vmap(lambda x, v: (x, 2 * v), (0, None), (1, None)), M, V), (M.T, 2 * V))


def test_containers(run):
    def f(p, point):
        return Layer(p["x"] * p["scale"], [point.position.sum() * point.count], "out")

    g = wg.vmap(f, in_axes=({"x": 1, "scale": None}, 0))
    found = run(g, {"x": M.T, "scale": 2.0}, Point(N, 3))
    assert_same(found, Layer(2 * M, [3 * N.sum(1)], "out"))


def test_a_dataclass_of_axes():
    g = wg.vmap(lambda layer: layer.weight + layer.bias, [Layer(1, None)])
    assert_same(g(Layer(M.T, V)), M + V)


def test_names_in_a_mapped_container_are_passed_whole():
    g = wg.vmap(lambda layer: layer.weight * len(layer.name))
    assert_same(g(Layer(M, None, "top")), 3 * M)


def test_dtypes_are_kept(run):
    found = run(wg.vmap(lambda k, x: (k + 1, x * 2, x > 0)), np.arange(3), V.astype(np.float32))
    assert_same(found, (np.arange(1, 4), 2 * V.astype(np.float32), V > 0))


def test_an_empty_batch(run):
    assert_same(run(wg.vmap(lambda x: np.outer(x, V)), M[:0]), np.zeros((0, 3, 3)))


def test_nested(run):
    inner = wg.vmap(np.dot, (None, 0))
    assert_same(run(wg.vmap(inner, (0, None)), M, N), M @ N.T)
    assert_same(run(wg.vmap(lambda x: wg.vmap(lambda y: x @ y)(N)), M), M @ N.T)


def branching(x):
    if x[0] > 0:
        return np.sqrt(x[0]) * x
    return x**2 if x[1] > 0 else -x


def halving(x):
    while x @ x > 0.01:
        x = 0.5 * np.sin(x)
    return x


def repeated(x):
    for _ in range(int(3 * abs(x[0]))):
        x = np.cos(x)
    return x


def recurrence(x):
    y = np.zeros(3)
    for k in range(1, 3):
        y[k] = y[k - 1] * x[k] + x[0]
    return y


def selecting(x):
    return x * np.sum(x[x > 0] ** 2) + x[np.argmax(x)]


CONTROL = [branching, halving, repeated, recurrence, selecting]


@pytest.mark.parametrize("f", CONTROL)
def test_each_element_takes_its_own_path(f):
    prepared = wg.prepare(wg.vmap(f), M)
    for batch in (M, N):
        assert_same(wg.vmap(f)(batch), looped(f, batch))
        assert_same(prepared(batch), looped(f, batch))


@pytest.mark.parametrize("f", CONTROL)
def test_with_derivatives_inside_and_outside(run, f):
    def slope(x, v, h=1e-6):
        return (f(x + h * v) - f(x - h * v)) @ V / (2 * h)

    expected = np.array([[slope(x, v) for v in np.eye(3)] for x in M])
    inside = run(wg.vmap(wg.grad(lambda x: f(x) @ V)), M)
    outside = run(wg.grad(lambda m: np.sum(wg.vmap(f)(m) @ V)), M)
    np.testing.assert_allclose([inside, outside], [expected] * 2, atol=1e-7)


def test_gradients_for_each_example_and_for_a_shared_argument(run):
    def loss(w, x):
        return np.sin(w @ x)

    each = np.cos(M @ V)[:, None] * M
    assert_same(run(wg.vmap(wg.grad(loss), (None, 0)), V, M), each)
    assert_same(run(wg.grad(lambda w: wg.vmap(loss, (None, 0))(w, M).sum()), V), each.sum(0))


def test_indices_and_counts_of_each_element(run):
    def f(x, k):
        return x[k] + x[:k].sum() + sum(x[j] ** 2 for j in range(k))

    ks = np.array([0, 2, 1, 2, 0])
    assert_same(run(wg.vmap(f), M, ks), looped(f, M, ks))


def test_effects_happen_once_for_each_element_in_order(run, capsys):
    state = types.SimpleNamespace(calls=0, seen=[], total=np.zeros(3))

    def f(x):
        state.calls += 1
        state.seen.append(x[0])
        state.total += x
        print("element")
        return state.total * state.calls

    assert_same(run(wg.vmap(f), M), np.cumsum(M, 0) * np.arange(1, 6)[:, None])
    assert_same(vars(state), {"calls": 5, "seen": list(M[:, 0]), "total": M.sum(0)})
    assert capsys.readouterr().out == "element\n" * 5


def test_each_element_draws_its_own_random_numbers(run):
    rng = np.random.default_rng(3)
    found = run(wg.vmap(lambda x: x + rng.normal(size=3)), M)
    assert_same(found, M + np.random.default_rng(3).normal(size=(5, 3)))


def test_writes_to_an_element_reach_the_batch_as_in_a_loop(run):
    def f(x, output):
        output[:] = 2 * x
        return output.sum()

    outputs = np.zeros((3, 5))
    assert_same(run(wg.vmap(f, (0, 1)), M, outputs), 2 * M.sum(1))
    assert_same(outputs, 2 * M.T)


def test_an_element_raises_as_in_a_loop(run):
    def f(x):
        if x[0] == M[3, 0]:
            raise KeyError("the fourth")
        return x

    with pytest.raises(KeyError, match="the fourth"):
        run(wg.vmap(f), M)
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        run(wg.vmap(lambda k: V[k]), np.array([0, 7]))


@pytest.mark.parametrize(
    ("g", "args", "error", "message"),
    [
        (wg.vmap(np.add), (M, V), ValueError, r"lengths are \[5, 3\]"),
        (wg.vmap(np.add), (M, 2.0), ValueError, "axis 0 of a float.*None"),
        (wg.vmap(np.sin), ([1.0, 2.0],), ValueError, "pass an array"),
        (wg.vmap(np.sin, None), (M,), ValueError, "at least one"),
        (wg.vmap(np.sin, 2), (M,), ValueError, "in_axes: axis 2 is out of bounds"),
        (wg.vmap(np.sin, 0, 2), (M,), ValueError, "out_axes: axis 2 is out of bounds"),
        (wg.vmap(np.add, (0,)), (M, M), ValueError, "in_axes has the entries"),
        (wg.vmap(np.sin, 0, None), (M,), ValueError, "differs between the elements"),
        (wg.vmap(lambda x: x[x > 0]), (M,), ValueError, "shape"),
        (wg.vmap(lambda x: types.SimpleNamespace(x=x)), (M,), TypeError, "SimpleNamespace"),
        (wg.vmap(lambda x: "+" if x[0] > 0 else "-"), (M,), ValueError, "differ in more than"),
        (wg.vmap(lambda x: {"a": x} if x[0] > 0 else {"b": x}), (M,), ValueError, "differ in"),
    ],
)
def test_bad_input(g, args, error, message):
    with pytest.raises(error, match=message):
        g(*args)
