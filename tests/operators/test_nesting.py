"""Operators inside operators."""

import functools
import itertools

import numpy as np
import pytest
from tree_checks import assert_same, normal

import wengert as wg

X, V = normal(3), normal(3, seed=1)

SLOPE = {
    "reverse": wg.grad,
    "forward": wg.derivative,
    "jvp": lambda f: lambda t: wg.jvp(f, (t,), (1.0,))[1],
    "vjp": lambda f: lambda t: wg.vjp(f, t)[1](1.0)[0],
    "linearize": lambda f: lambda t: wg.linearize(f, t)[1](1.0),
}


def power_by_writes(t):
    powers = np.ones(8)
    for k in range(1, 8):
        powers[k] = powers[k - 1] * t
    return powers[-1]


def power_by_while(t):
    y = t
    while y < 15:
        y = y * t if t > 0 else -y
    return y


@pytest.mark.parametrize(
    "modes", list(itertools.product(["forward", "reverse"], repeat=3)), ids="-".join
)
@pytest.mark.parametrize("f", [lambda t: t**7, power_by_writes, power_by_while])
def test_third_derivatives(f, modes):
    g = functools.reduce(lambda g, mode: SLOPE[mode](g), modes, f)
    assert_same(g(1.5), 210 * 1.5**4)


def test_third_derivative_tensor(run):
    g = wg.jacobian(wg.hessian(lambda x: np.exp(V @ x)), mode="reverse")
    assert_same(run(g, X), np.exp(V @ X) * np.einsum("i,j,k", V, V, V))


def test_fifth_derivative(run):
    assert_same(run(wg.grad(wg.derivative(wg.grad(np.sin), 3)), 0.5), np.cos(0.5))


@pytest.mark.parametrize("inner", SLOPE.values(), ids=SLOPE)
@pytest.mark.parametrize("outer", SLOPE.values(), ids=SLOPE)
def test_perturbations_are_not_confused(outer, inner):
    assert_same(outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0), 1.0)
    assert_same(outer(lambda x: x * inner(lambda y: x + y)(x))(1.0), 1.0)
    assert_same(outer(lambda x: x * inner(lambda y: x * y**2)(x))(2.0), 24.0)
    assert_same(outer(lambda x: x * inner(lambda y: x)(x))(2.0), 0.0)


def test_the_outer_variable_may_arrive_through_a_buffer_or_an_attribute(run):
    class State:
        pass

    state, buffer = State(), np.zeros(1)

    def f(x):
        state.x, buffer[0] = x, x
        return wg.grad(lambda y: state.x * buffer[0] * y**2)(x)  # 2 x³

    assert_same(run(wg.grad(f), 2.0), 24.0)


def test_one_operator_object_nested_in_itself(run):
    def f(x, depth):
        return x**4 if depth == 0 else x * g(x, depth - 1)

    g = wg.grad(f)
    assert_same(run(g, 2.0, 2), 64 * 2.0**3)


def test_a_function_returned_as_aux_holds_the_inner_value_as_a_constant():
    def f(x):
        _, inner_x = wg.grad(lambda y: (y * y, lambda: y), has_aux=True)(x)
        return wg.grad(lambda z: z * inner_x())(x)

    assert_same(wg.value_and_grad(f)(3.0), (3.0, 1.0))


def test_values_and_directions_are_differentiable_from_outside(run):
    def f(x):
        (value, aux), gradient = wg.value_and_grad(lambda y: (y @ y, y**3), has_aux=True)(x)
        return value + aux.sum() + gradient @ V + wg.pushforward(np.sin)(V, x**2).sum()

    assert_same(run(wg.grad(f), X), 2 * X + 3 * X**2 + 2 * V + 2 * X * np.cos(V))


def test_gradient_descent_is_differentiated_by_its_step(run):
    def descend(rate):
        x = X
        for _ in range(20):
            x = x - rate * wg.grad(lambda x: 0.5 * x @ x)(x)
        return x

    assert_same(run(wg.derivative(descend), 0.1), -20 * 0.9**19 * X)
    assert_same(run(wg.jacobian(descend, mode="reverse"), 0.1), -20 * 0.9**19 * X)


def test_an_operator_inside_a_branch(run):
    def f(x):
        return wg.grad(np.sin)(x) if x > 0 else wg.derivative(np.exp)(2 * x)

    assert_same(run(wg.vmap(wg.grad(f)), np.array([1.0, -1.0])), np.r_[-np.sin(1), 2 * np.exp(-2)])


def test_closures_of_one_text_do_not_share_their_values():
    gradients = [wg.grad(lambda x, k=k: x**k) for k in range(1, 6)]
    assert_same([g(2.0) for g in gradients], [k * 2.0 ** (k - 1) for k in range(1, 6)])


def test_the_options_of_an_inner_operator_may_change_between_calls():
    axes, argnums, cube = [0], [0], normal(2, 3, 4)

    @wg.jit
    def f(cube, out_axis):
        doubled = wg.vmap(lambda m: 2 * m, axes, out_axes=out_axis)(cube)
        return doubled, wg.grad(lambda a, b: 2 * a + 3 * b, argnums)(1.0, 1.0)

    for axis, out_axis, argnum in [
        (0, 0, 0),
        (1, 0, 0),
        (1, 0, 1),
        (1, 1, 1),
        (0, 2, 0),
        (0, -2, 0),
    ]:
        axes[0], argnums[0] = axis, argnum
        assert_same(f(cube, out_axis), (np.moveaxis(2 * cube, axis, out_axis), (2.0 + argnum,)))
