"""jvp, vjp, linearize and stop_gradient."""

import types

import numpy as np
import pytest
from tree_checks import Layer, assert_same, normal

import wengert as wg

X, V, W = (normal(3, seed=k) for k in range(3))


def scaled_sine(x, t):
    return t * np.sin(x)


def counted(x):
    for _ in range(30):
        x = x + 0.01 * x * x
    return x


def until_small(x):
    while x @ x > 1e-3:
        x = 0.5 * np.sin(x)
    return x


def slopes_of_counted(x):
    slopes = 1.0
    for _ in range(30):
        x, slopes = x + 0.01 * x * x, slopes * (1 + 0.02 * x)
    return slopes


def slopes_of_until_small(x):
    slopes = np.ones(3)
    while x @ x > 1e-3:
        x, slopes = 0.5 * np.sin(x), slopes * 0.5 * np.cos(x)
    return slopes


def test_two_arguments():
    y, dy = 2 * np.sin(X), 2 * np.cos(X) * V + 3 * np.sin(X)
    assert_same(wg.jvp(scaled_sine, (X, 2.0), (V, 3.0)), (y, dy))
    assert_same(wg.jvp(scaled_sine, [X, 2], [V, 3]), (y, dy))
    value, push = wg.linearize(scaled_sine, X, 2.0)
    assert_same((value, push(V, 3.0)), (y, dy))
    value, pull = wg.vjp(scaled_sine, X, 2.0)
    assert_same((value, pull(W)), (y, (2 * np.cos(X) * W, np.sin(X) @ W)))


def test_containers_and_complex_numbers():
    def f(layer):
        return {"y": layer.weight * layer.bias}

    layer = Layer(X + 1j * V, 2 - 1j, "top")
    expected = Layer((2 + 1j) * W, (X - 1j * V) @ W)
    assert_same(wg.vjp(f, layer)[1]({"y": W}), (expected,))
    assert_same(wg.linearize(f, layer)[1](Layer(1j * W, None)), {"y": (1 + 2j) * W})


def test_aux_comes_last():
    def f(x):
        return x**2, "note"

    assert_same(wg.jvp(f, (X,), (V,), has_aux=True), (X**2, 2 * X * V, "note"))
    y, pull, aux = wg.vjp(f, X, has_aux=True)
    assert_same((y, pull(V), aux), (X**2, (2 * X * V,), "note"))
    y, push, aux = wg.linearize(f, X, has_aux=True)
    assert_same((y, push(V), aux), (X**2, 2 * X * V, "note"))


def test_reuse_after_everything_that_was_read_is_overwritten():
    x, scale, calls = X.copy(), V.copy(), []

    def f(x):
        calls.append(1)
        return np.exp(scale * x * x)

    (y, pull), (z, push) = wg.vjp(f, x), wg.linearize(f, x)
    slopes = 2 * V * X * np.exp(V * X * X)
    for array in (x, scale, y, z):
        array[:] = np.nan
    for direction in (V, W, V):
        (pulled,), pushed = pull(direction), push(direction)
        assert_same((pulled, pushed), (slopes * direction,) * 2)
        pulled[:] = pushed[:] = np.nan
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("f", "slopes"),
    [
        (counted, slopes_of_counted),
        (until_small, slopes_of_until_small),
        (lambda x: x**2 if x[0] > 0 else x**3, lambda x: 2 * x if x[0] > 0 else 3 * x**2),
        (lambda x: np.sum(x[x > 0] ** 2) * (x == x[0]), None),
    ],
    ids=["for", "while", "branch", "mask"],
)
def test_maps_from_several_points_are_alive_together(f, slopes):
    points = [np.array(x) for x in ([1.0, 0.5, -0.2], [-0.1, 0.05, 0.1], [1e-3, 1e-3, 2e-3])]
    maps = [(wg.vjp(f, x)[1], wg.linearize(f, x)[1]) for x in points]
    for x, (pull, push) in zip(points, maps):
        jacobian = np.diag(slopes(x)) if slopes else np.outer(x == x[0], 2 * x * (x > 0))
        assert_same(pull(W), (W @ jacobian,))
        assert_same(push(V), jacobian @ V)


def test_pull_and_push_are_functions_like_any_other(run):
    pull, push = wg.vjp(counted, X)[1], wg.linearize(counted, X)[1]
    jacobian = np.diag(slopes_of_counted(X))
    assert_same(run(wg.vmap(pull), np.eye(3)), (jacobian,))
    assert_same(run(wg.jacobian(push), V), jacobian)
    assert_same(run(wg.grad(lambda w: pull(w)[0] @ V), W), jacobian @ V)
    assert_same(run(pull, W), (jacobian @ W,))


@pytest.mark.parametrize(
    "cosines_times_v",
    [
        lambda x: wg.jvp(np.sin, (x,), (V,))[1],
        lambda x: wg.vjp(np.sin, x)[1](V)[0],
        lambda x: wg.linearize(np.sin, x)[1](V),
        lambda x: V @ wg.vmap(wg.linearize(np.sin, x)[1])(np.eye(3)),
    ],
    ids=["jvp", "vjp", "linearize", "mapped"],
)
def test_inside_other_operators(run, cosines_times_v):
    assert_same(run(wg.grad(lambda x: cosines_times_v(x) @ W), X), -np.sin(X) * V * W)
    assert_same(run(wg.vmap(cosines_times_v), np.stack([X, W])), np.cos([X, W]) * V)


def test_a_map_made_outside_a_loop_and_one_made_inside(run):
    def f(x):
        _, pull = wg.vjp(lambda x: x**2, x)
        w = V
        for _ in range(6):
            (w,) = pull(w)
            w = wg.linearize(np.exp, x)[1](w)
        return w.sum()  # V (2 x exp(x))⁶

    assert_same(run(wg.grad(f), X), 6 * V * (2 * X * np.exp(X)) ** 6 * (1 / X + 1))


def test_a_map_through_a_loop_is_differentiated(run):
    found = run(wg.jacobian(lambda x: wg.vjp(counted, x)[1](W)[0]), X)
    curvatures = slopes_of_counted(X + 1e-30j).imag / 1e-30
    assert_same(found, np.diag(curvatures * W))


def test_a_prepared_function_can_return_a_map():
    g = wg.prepare(lambda x: wg.vjp(np.sin, x), X)
    (_, first), (_, second) = g(X), g(V)
    assert_same((first(W), second(W)), ((np.cos(X) * W,), (np.cos(V) * W,)))


def test_stop_gradient(run):
    def f(x):
        return np.sum(x**2 * wg.stop_gradient(x))

    assert_same(f(X), np.sum(X**3))
    assert_same(run(wg.value_and_grad(f), X), (np.sum(X**3), 2 * X**2))
    assert_same(run(wg.hessian(f), X), np.diag(2 * X))
    assert_same(run(wg.pushforward(f), X, V), 2 * X**2 @ V)


def test_stop_gradient_of_containers(run):
    def f(x):
        held = wg.stop_gradient({"layer": Layer(x, x[0], "top"), "n": 2})
        return held["n"] * held["layer"].bias * (held["layer"].weight @ x)

    assert_same(run(wg.grad(f), X), 2 * X[0] * X)


def test_stop_gradient_refuses_an_object_that_it_cannot_look_into():
    def f(x):
        return wg.stop_gradient(types.SimpleNamespace(x=x)).x @ x

    with pytest.raises(wg.TraceError, match="cannot stop the gradient of a SimpleNamespace"):
        wg.grad(f)(X)


def test_stop_gradient_copies_in_a_plain_call_too():
    def f(x):
        y = 2 * x
        (held,) = wg.stop_gradient([y])
        y[:] = 0
        return held @ x

    assert_same((f(X), wg.value_and_grad(f)(X)), (2 * X @ X, (2 * X @ X, 2 * X)))
