"""NumPy functions as layers, and layers inside NumPy functions."""

import copy

import numpy as np
import pytest

import wengert as wg
from wengert import nn

X = np.array([1.0, -2.0])


def decay(u, rate, steps=10):
    for _ in range(steps):
        u -= rate * u
    return {"state": u, "steps": steps}


def test_a_simulation_may_write_to_its_arguments_and_return_a_structure():
    u, rate = wg.tensor(X, requires_grad=True), nn.Parameter(0.1)
    result = nn.Function(decay)(u, rate=rate)
    result["state"].sum().backward()
    assert (result["steps"], u.tolist()) == (10, [1, -2])
    np.testing.assert_allclose(result["state"].numpy(), X * 0.9**10)
    np.testing.assert_allclose(u.grad.numpy(), 0.9**10)
    assert rate.grad.item() == pytest.approx(-10 * 0.9**9 * X.sum())


def test_a_function_follows_the_branch_and_the_outside_values_of_each_call():
    settings = {"factor": 2.0}
    layer = nn.Function(lambda x: x * settings["factor"] if x > 0 else x**2)
    for value, factor, slope in (1.0, 2.0, 2), (-3.0, 2.0, -6), (1.0, 5.0, 5):
        settings["factor"] = factor
        layer(x := wg.tensor(value, requires_grad=True)).backward()
        assert x.grad.item() == slope


class Growth(nn.Module):
    """`x (1 + w)⁶`, by a layer that the function is not given."""

    def __init__(self):
        super().__init__()
        self.rate, self.solve = nn.Linear(1, 1, bias=False, dtype=float), nn.Function(self.steps)
        nn.init.constant_(self.rate.weight, 0.5)

    def steps(self, x):
        for _ in range(6):
            x = x + self.rate(x)
        return x

    def forward(self, x):
        return self.solve(x[:, None]).sum()


def test_gradients_reach_the_modules_that_a_function_calls():
    twin = copy.deepcopy(model := Growth())
    nn.init.constant_(twin.rate.weight, 1)
    for each, w in (model, 0.5), (twin, 1):
        each(X).backward()
        assert each.rate.weight.grad.item() == pytest.approx(6 * (1 + w) ** 5 * X.sum())
    assert not model.requires_grad_(False)(X).requires_grad


def test_operators_differentiate_a_network_by_its_input():
    layer = nn.Sequential(nn.Linear(2, 3), nn.Tanh()).double()
    w, b = layer[0].weight.numpy(), layer[0].bias.numpy()
    expected = w / np.cosh(w @ X + b)[:, None] ** 2
    np.testing.assert_allclose(wg.jacobian(lambda x: layer(x).numpy())(X), expected)


def test_a_result_that_is_no_number_is_refused():
    with pytest.raises(TypeError, match="returns a set"):
        nn.Function(lambda x: (x, {1}))(wg.tensor(X, requires_grad=True))
