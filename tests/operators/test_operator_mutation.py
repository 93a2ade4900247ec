"""What a differentiated function's writes leave behind."""

import numpy as np
import pytest
from tree_checks import Layer, assert_same, normal

import wengert as wg

X, V = normal(3), normal(3, seed=1)


def cube_in_place(x):
    x *= x * x
    return x.sum()


@pytest.mark.parametrize(
    ("g", "direction", "expected"),
    [
        (wg.grad(cube_in_place), (), 3 * X**2),
        (wg.jacobian(cube_in_place, mode="forward"), (), 3 * X**2),
        (wg.hessian(cube_in_place), (), np.diag(6 * X)),
        (wg.hvp(cube_in_place), (V,), 6 * X * V),
    ],
)
def test_a_differentiated_array_stays_untouched(run, g, direction, expected):
    x = X.copy()
    assert_same(run(g, x, *direction), expected)
    assert_same(x, X)


def test_a_differentiated_container_stays_untouched(run):
    def f(p):
        p["visits"] += 1
        p["terms"].append(p.pop("layer").weight)
        p["terms"][1] *= p["terms"][0]
        return p["terms"][1].sum()

    def make():
        return {"visits": np.zeros(2, int), "terms": [2.0], "layer": Layer(X.copy(), None)}

    p = make()
    expected = {"visits": None, "terms": [X.sum()], "layer": Layer(np.full(3, 2.0), None)}
    assert_same(run(wg.grad(f), p), expected)
    assert_same(p, make())


@pytest.mark.parametrize("operator", [wg.grad, wg.hessian, wg.jacobian])
def test_everything_else_holds_plain_numbers_afterwards(run, operator):
    class Model:
        def __init__(self):
            self.work, self.calls = np.zeros(3), 0

        def loss(self, x, output, history):
            self.calls += 1
            np.multiply(x, x, out=self.work)
            output[1:] = self.work[1:] * x[1:]
            self.last = self.work @ x
            history.append(self.last)
            return self.last

    model, output, history = Model(), np.ones(3), []
    found = run(operator(model.loss), X, output, history)
    assert_same(found, np.diag(6 * X) if operator is wg.hessian else 3 * X**2)
    total = np.sum(X**3)
    assert_same(vars(model), {"work": X**2, "calls": 1, "last": total})
    assert_same((output, history), (np.array([1, *X[1:] ** 3]), [total]))


def test_what_one_call_left_in_a_buffer_is_constant_in_the_next():
    def f(x, running):
        running += x
        return running @ running

    running, g = np.zeros(3), wg.grad(f)
    for calls in (1, 2, 3):
        assert_same(g(X, running), 2 * calls * X)


def test_the_direction_may_be_overwritten_by_the_function(run):
    def f(x, work):
        work[:] = x**2
        return work

    work = V.copy()
    assert_same(run(wg.pushforward(f), X, work, work), 2 * X * V)
    work[:] = V
    assert_same(run(wg.pullback(f), X, work, work), 2 * X * V)


def test_a_value_is_not_the_functions_work_buffer():
    work = np.zeros(3)

    def f(x):
        work[:] = x**2
        return work

    for g, x in [(wg.value_and_jacobian(f), X), (wg.value_and_derivative(f), 2.0)]:
        value, _ = g(x)
        g(2 * x)
        assert_same(value, np.ones(3) * x**2)


def test_an_inner_derivative_leaves_the_outer_functions_array_alone(run):
    def f(x):
        y = 2 * x
        return wg.grad(cube_in_place)(y) @ y  # 3 (2x)³

    assert_same(run(wg.grad(f), X), 72 * X**2)
