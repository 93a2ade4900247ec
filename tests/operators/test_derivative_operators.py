"""Each operator against closed forms."""

import functools
import inspect

import numpy as np
import pytest
from scipy.optimize import minimize, rosen_der, rosen_hess, rosen_hess_prod
from tree_checks import assert_same, normal

import wengert as wg

A, X, V, W = normal(4, 3), normal(3), normal(3, seed=1), normal(4)
MODES = ["auto", "forward", "reverse"]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def layer(x, a=A):
    return np.sin(a @ x)


def layer_jacobian(x, a=A):
    return np.cos(a @ x)[:, None] * a


def trilinear(x, y, z=1.0, *, scale=1.0):
    return scale * z * (x @ y)


def test_grad(run):
    assert_same(run(wg.grad(rosenbrock), X), rosen_der(X))
    assert_same(run(wg.value_and_grad(rosenbrock), X), (rosenbrock(X), rosen_der(X)))


@pytest.mark.parametrize("mode", MODES)
def test_jacobian(run, mode):
    assert_same(run(wg.jacobian(layer, mode=mode), X), layer_jacobian(X))
    assert_same(run(wg.value_and_jacobian(layer, mode=mode), X), (layer(X), layer_jacobian(X)))


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_has_the_axes_of_y_and_then_of_x(run, mode):
    found = run(wg.jacobian(lambda m: A @ m, mode=mode), normal(3, 2))
    assert_same(found, np.einsum("ik,jl->ijkl", A, np.eye(2)))


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_of_scalar_and_empty_values(mode):
    assert_same(wg.jacobian(lambda t: t * X, mode=mode)(2.0), X)
    assert_same(wg.jacobian(lambda t: t**3, mode=mode)(2.0), 12.0)
    assert_same(wg.jacobian(lambda x: x[:0], mode=mode)(X), np.zeros((0, 3)))
    assert_same(wg.jacobian(lambda x: X + x.sum(), mode=mode)(X[:0]), np.zeros((3, 0)))
    assert_same(wg.jacobian(lambda x: W, mode=mode)(X), np.zeros((4, 3)))


@pytest.mark.parametrize("mode", MODES)
def test_jacobian_blocks_are_indexed_by_result_and_then_by_argument(run, mode):
    g = wg.jacobian(lambda x, t: {"line": t * x, "norm": x @ x}, (0, 1), mode=mode)
    assert_same(run(g, X, 2.0), {"line": (2 * np.eye(3), X), "norm": (2 * X, 0.0)})


def test_hessian(run):
    assert_same(run(wg.hessian(rosenbrock), X), rosen_hess(X))
    everything = rosenbrock(X), rosen_der(X), rosen_hess(X)
    assert_same(run(wg.value_grad_and_hessian(rosenbrock), X), everything)


def test_hessian_of_a_matrix_and_of_several_arguments(run):
    expected = np.diag(6 * A.ravel()).reshape(4, 3, 4, 3)
    assert_same(run(wg.hessian(lambda a: np.sum(a**3)), A), expected)
    zero = np.zeros((3, 3))
    assert_same(run(wg.hessian(trilinear, (0, 2)), X, V, 2.0), ((zero, V), (V, 0.0)))


@pytest.mark.parametrize("order", range(5))
def test_derivative(run, order):
    def f(t, rates):
        return {"growth": np.exp(rates * t), "wave": np.sin(t)}

    expected = {"growth": X**order * np.exp(X / 2), "wave": np.sin(0.5 + order * np.pi / 2)}
    assert_same(run(wg.value_and_derivative(f, order), 0.5, X), (f(0.5, X), expected))
    assert_same(wg.derivative(f, order=order)(0.5, X), expected)


def test_products(run):
    jacobian = layer_jacobian(X)
    assert_same(run(wg.pushforward(layer), X, V), jacobian @ V)
    assert_same(run(wg.pullback(layer), X, W), W @ jacobian)
    assert_same(run(wg.hvp(rosenbrock), X, V), rosen_hess_prod(X, V))
    assert_same(run(wg.value_and_pushforward(layer), X, V), (layer(X), jacobian @ V))
    assert_same(run(wg.value_and_pullback(layer), X, W), (layer(X), W @ jacobian))
    assert_same(run(wg.grad_and_hvp(rosenbrock), X, V), (rosen_der(X), rosen_hess_prod(X, V)))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_batched_products_leave_the_value_unbatched(run, count):
    vs, ws, jacobian = normal(count, 3), normal(count, 4), layer_jacobian(X)
    pushed = run(wg.value_and_pushforward(layer, batched=True), X, vs)
    assert_same(pushed, (layer(X), vs @ jacobian.T))
    assert_same(run(wg.value_and_pullback(layer, batched=True), X, ws), (layer(X), ws @ jacobian))
    curved = run(wg.grad_and_hvp(rosenbrock, batched=True), X, vs)
    assert_same(curved, (rosen_der(X), vs @ rosen_hess(X)))


def test_batched_directions_in_containers():
    vs = normal(5, 3)
    g = wg.pushforward(lambda p: p["t"] * p["x"], batched=True)
    point = {"name": "a", "t": 2.0, "x": X}
    assert_same(g(point, {"name": "a", "t": None, "x": vs}), 2 * vs)
    product = wg.pushforward(lambda p: p[0] * p[1], batched=True)
    assert_same(product([2, 3], np.eye(2)), np.array([3.0, 2.0]))


def test_the_direction_is_second_whichever_argument_is_differentiated(run):
    assert_same(run(wg.pushforward(layer, 1), X, 2 * A, A), np.cos(A @ X) * (2 * A @ X))
    assert_same(run(wg.pullback(layer, 1), X, W, A), np.outer(W * np.cos(A @ X), X))
    assert_same(run(wg.hvp(trilinear, (0, 1)), X, (3 * X, 2 * V), V), (2 * V, 3 * X))


def test_argnums(run):
    assert_same(run(wg.grad(trilinear, 1), X, V), X)
    assert_same(run(wg.grad(trilinear, -1), X, V, 2.0), X @ V)
    assert_same(run(wg.grad(trilinear, (2, 0)), X, V, 2.0), (X @ V, 2 * V))
    assert_same(run(wg.grad(trilinear, [np.int64(1)]), X, V), (X,))


def test_one_array_as_two_arguments_is_two_variables(run):
    assert_same(run(wg.grad(trilinear), X, X), X)
    assert_same(run(wg.grad(lambda x, y: x @ y**2, (0, 1)), X, X), (X**2, 2 * X**2))
    assert_same(run(wg.grad(lambda x: x @ X), X), X)


def test_keywords(run):
    assert_same(run(wg.grad(trilinear), X, V, z=2.0, scale=3.0), 6 * V)
    assert_same(run(wg.grad(trilinear, 1), y=V, x=X), X)
    assert_same(run(wg.pushforward(layer), X, V, a=2 * A), layer_jacobian(X, 2 * A) @ V)
    named_like_internals = wg.grad(lambda x, self, ev, f: self * ev * f * x)
    assert_same(run(named_like_internals, 1.0, self=2.0, ev=3.0, f=4.0), 24.0)


def test_an_operator_shows_its_signature():
    assert inspect.signature(wg.vmap(wg.grad(trilinear))) == inspect.signature(trilinear)
    assert list(inspect.signature(wg.hvp(trilinear)).parameters)[:2] == ["x", "direction"]


def test_has_aux(run):
    def f(x):
        return x @ x, {"doubled": 2 * x, "label": "fit", "size": len(x)}

    aux = f(X)[1]
    assert_same(run(wg.grad(f, has_aux=True), X), (2 * X, aux))
    assert_same(run(wg.value_and_grad(f, has_aux=True), X), ((X @ X, aux), 2 * X))


@pytest.mark.parametrize(
    ("operator", "direction"),
    [
        (wg.value_and_grad, ()),
        (wg.value_and_jacobian, ()),
        (wg.value_grad_and_hessian, ()),
        (wg.value_and_derivative, ()),
        (wg.value_and_pushforward, (1.0,)),
        (wg.value_and_pullback, (1.0,)),
        (wg.grad_and_hvp, (1.0,)),
    ],
)
def test_value_forms_evaluate_once(run, operator, direction):
    seen = []

    def f(t):
        seen.append(t)
        return t**3

    run(operator(f), 2.0, *direction)
    assert_same(seen, [2.0])


def test_any_callable_can_be_differentiated():
    class Model:
        weights = V

        def __call__(self, x):
            return self.weights @ x

        def twice(self, x):
            return 2 * self(x)

    assert_same(wg.grad(Model())(x=X), V)
    assert_same(wg.grad(functools.partial(trilinear, y=V))(x=X), V)
    assert_same(wg.grad(Model().twice)(X), 2 * V)
    assert_same(wg.grad(np.sin)(0.5), np.cos(0.5))
    assert_same(wg.grad(V.dot)(X), V)


def test_scipy_takes_the_operators_as_they_are():
    options = {"jac": True, "hessp": wg.hvp(rosenbrock), "method": "trust-ncg", "tol": 1e-10}
    found = minimize(wg.value_and_grad(rosenbrock), np.zeros(4), **options)
    np.testing.assert_allclose(found.x, 1, rtol=1e-8)
