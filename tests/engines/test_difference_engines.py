"""Where finite differences and the complex step are hard to get right, or must refuse."""

import math

import numpy as np
import pytest
from engine_cases import engines
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.3, -1.2, 2.0])


@engines("finite_diff", "complex_step")
@pytest.mark.parametrize(
    ("f", "slope", "t"),
    [
        (np.log, np.reciprocal, 1e-12),
        (np.log, np.reciprocal, 1e12),
        (np.sin, np.cos, 1e-12),
        (np.sin, np.cos, 1e5),
        (np.exp, np.exp, 300.0),
        (np.arctanh, lambda t: 1 / (1 - t * t), 0.9999),
    ],
)
def test_steps_suit_the_scale(engine, f, slope, t):
    assert_allclose(engine(wg.derivative, f)(t), slope(t), rtol=1e-6)


def test_a_step_outside_the_domain_is_shortened():
    assert_allclose(wg.grad(math.sqrt, engine="finite_diff")(1e-8), 5e3, rtol=1e-6)


@engines("finite_diff", "complex_step")
def test_a_random_function_is_refused(engine):
    rng = np.random.default_rng(0)
    with pytest.raises(wg.TraceError, match=engine.name):
        engine(wg.grad, lambda x: x @ rng.normal(size=3))(X)


def test_stop_gradient_holds_for_an_outer_difference():
    inner = wg.grad(lambda t: t * t * wg.stop_gradient(t), engine="complex_step")
    assert_allclose(wg.grad(inner, engine="finite_diff")(3.0), 6, rtol=1e-9)
    with pytest.raises(wg.TraceError, match="stop_gradient"):
        wg.grad(lambda t: wg.stop_gradient(t) if t > 0 else t, engine="finite_diff")(0.0)


def into_a_real_array(x):
    y = np.zeros(3)
    y[:] = x
    return y.sum()


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: abs(x).sum(), X),
        (np.linalg.norm, X),
        (np.var, X),
        (lambda x: math.sin(x[0]), X),
        (into_a_real_array, X),
        (lambda z: z.real.sum(), X + 1j),
    ],
)
def test_the_complex_step_refuses_what_is_not_analytic(f, x):
    with pytest.raises(wg.TraceError, match="complex_step"):
        wg.grad(f, engine="complex_step")(x)


def test_a_sparse_jacobian_of_code_that_cannot_be_traced():
    def hidden(x):
        return np.frombuffer((x * np.roll(x, 1)).tobytes())

    found = wg.jacobian(hidden, sparse=True, engine="finite_diff")(X)
    assert found.nnz == 6
    expected = np.diag(np.roll(X, 1)) + np.roll(np.diag(X), -1, 1)
    assert_allclose(found.toarray(), expected, atol=1e-9)


@engines("finite_diff", "complex_step")
def test_a_sparse_jacobian_costs_by_colours(engine):
    calls = []

    def f(x):
        calls.append(None)
        return x[1:] * x[:-1]

    x = np.linspace(1, 2, 500)
    found = engine(wg.jacobian, f, sparse=True)(x)
    assert_allclose(found.diagonal(), x[1:], atol=1e-9)
    assert len(calls) < 20
