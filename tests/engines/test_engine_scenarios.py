"""Scenarios with known answers, under every operator of every engine."""

import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from engine_cases import engines
from scipy import sparse

import wengert as wg

X = np.array([0.3, -1.2, 2.0])
V = np.array([[1.0, 0.5, -2.0], [0.0, 3.0, 0.25]])
Z = X + 1j * V[0]


def cubic(x, scale=1.0):
    return scale * (x[0] * x[1] + (x * x * x).sum())


def cubic_derivatives(x):
    """The value, the gradient and the Hessian."""
    coupling = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], x.dtype)
    return cubic(x), 3 * x * x + coupling @ x, np.diag(6 * x) + coupling


def chain(xp):
    return lambda x: x[1:] * xp.sin(x[:-1])


def chain_jacobian(x):
    shape = len(x) - 1, len(x)
    diagonals = [x[1:] * np.cos(x[:-1]), np.sin(x[:-1])]
    return sparse.diags_array(diagonals, offsets=[0, 1], shape=shape).tocsr()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_scalar_function(engine, dtype):
    x, v = X.astype(dtype), V.astype(dtype)
    value, gradient, hessian = cubic_derivatives(x)
    engine.check(engine(wg.grad, cubic)(x), gradient)
    engine.check(engine(wg.value_and_grad, cubic)(x), (value, gradient))
    engine.check(engine(wg.hessian, cubic)(x), hessian, 2)
    engine.check(engine(wg.value_grad_and_hessian, cubic)(x), (value, gradient, hessian), 2)
    engine.check(engine(wg.hvp, cubic)(x, V[0]), hessian @ v[0], 2)
    engine.check(engine(wg.grad_and_hvp, cubic, batched=True)(x, V), (gradient, v @ hessian), 2)


def test_a_vector_function(engine):
    f, y, jacobian, w = chain(engine.xp), chain(np)(X), chain_jacobian(X).toarray(), V[:, :2]
    for mode in ("auto", "forward", "reverse"):
        engine.check(engine(wg.value_and_jacobian, f, mode=mode)(X), (y, jacobian))
    engine.check(engine(wg.jacobian, f)(X), jacobian)
    engine.check(engine(wg.pushforward, f)(X, V[0]), jacobian @ V[0])
    engine.check(engine(wg.value_and_pushforward, f, batched=True)(X, V), (y, V @ jacobian.T))
    engine.check(engine(wg.pullback, f)(X, w[0]), w[0] @ jacobian)
    engine.check(engine(wg.value_and_pullback, f, batched=True)(X, w), (y, w @ jacobian))
    engine.check(engine(wg.jvp, f, (X,), (V[0],)), (y, jacobian @ V[0]))

    x = X.copy()
    (_, pull), (_, push) = engine(wg.vjp, f, x), engine(wg.linearize, f, x)
    x[:] = 0
    for k in range(2):
        engine.check(pull(w[k]), (w[k] @ jacobian,))
        engine.check(push(V[k]), jacobian @ V[k])


def test_a_function_of_a_scalar(engine):
    def f(t, rate):
        return engine.xp.exp(rate * t)

    value = np.exp(2.0 * X)[0]
    for order in range(4):
        found = engine(wg.value_and_derivative, f, order)(X[0], 2.0)
        engine.check(found, (value, 2**order * value), order)
    engine.check(engine(wg.derivative, f)(0, X), X)


class Point(NamedTuple):
    position: object
    mass: object


@dataclasses.dataclass
class Model:
    point: Point
    power: object
    name: object


def test_trees_and_their_constants(engine):
    def f(tree):
        model = tree["model"]
        return {"moment": model.point.mass * model.point.position**model.power, "label": "m"}

    def like_x(position, mass):
        return {"model": Model(Point(position, mass), None, None)}

    tree = {"model": Model(Point(X, 1.5), 2, "bead")}
    jacobian = {"moment": like_x(np.diag(3 * X), X**2), "label": None}
    engine.check(engine(wg.jacobian, f)(tree), jacobian)
    pushed = engine(wg.pushforward, f)(tree, like_x(V[0], None))
    engine.check(pushed, {"moment": 3 * X * V[0], "label": None})
    pulled = engine(wg.pullback, f)(tree, {"moment": V[0], "label": None})
    engine.check(pulled, like_x(3 * X * V[0], X**2 @ V[0]))


def test_argnums_keywords_and_aux(engine):
    def f(x, scale, *, shift):
        return cubic(x, scale) + shift, {"twice": x + x, "note": "text"}

    value, gradient, hessian = cubic_derivatives(X)
    aux = {"twice": 2 * X, "note": "text"}
    found = engine(wg.value_and_grad, f, (1, 0), has_aux=True)(X, scale=2.0, shift=1.0)
    engine.check(found, ((2 * value + 1, aux), (value, 2 * gradient)))
    engine.check(engine(wg.grad, f, -1, has_aux=True)(X, 2.0, shift=1.0), (value, aux))
    blocks = (2 * hessian, gradient), (gradient, np.float64(0))
    engine.check(engine(wg.hessian, cubic, (0, 1))(X, 2.0), blocks, 2)


def test_integers_are_floats(engine):
    engine.check(engine(wg.grad, cubic)(np.array([1, 2, 3])), np.array([5.0, 13.0, 27.0]))
    engine.check(engine(wg.grad, lambda p: p[0] * p[1])([2, 2.5]), [np.float64(2.5), np.float64(2)])


@engines(but=["complex_step"])
def test_the_complex_convention(engine):
    def square(z):
        return z * z

    def energy(z):
        return (z * z.conj()).real.sum()

    engine.check(engine(wg.grad, energy)(Z), 2 * Z)
    engine.check(engine(wg.hvp, energy)(Z, 1j * X), 2j * X, 2)
    engine.check(engine(wg.pullback, square)(Z, 1j * X), 2j * Z.conj() * X)
    engine.check(engine(wg.jacobian, square, mode="reverse")(Z), np.diag(2 * Z))
    engine.check(engine(wg.jacobian, square, sparse=np.eye(3))(Z), sparse.csr_array(np.diag(2 * Z)))
    engine.check(engine(wg.jacobian, lambda x: 1j * x)(X), 1j * np.eye(3))
    engine.check(engine(wg.derivative, square, 2)(Z[0]), np.complex128(2), 2)
    with pytest.raises(wg.TraceError, match="holomorphic"):
        engine(wg.jacobian, lambda z: z.conj())(Z)


@pytest.mark.parametrize("mode", ["auto", "reverse"])
def test_sparse_jacobians(engine, mode):
    f, expected = chain(engine.xp), chain_jacobian(X)
    for given in (expected, True):
        found = engine(wg.value_and_jacobian, f, mode=mode, sparse=given)(X)
        engine.check(found, (chain(np)(X), expected))
        assert found[1].nnz == 4
    with pytest.raises(ValueError, match="lacks an entry"):
        engine(wg.jacobian, f, mode=mode, sparse=np.eye(2, 3))(X)
    with pytest.raises(ValueError, match="must have shape"):
        engine(wg.jacobian, f, mode=mode, sparse=np.eye(3))(X)


def test_sparse_hessians(engine):
    value, gradient, hessian = cubic_derivatives(X)
    for given in (np.tril(hessian), True):
        found = engine(wg.value_grad_and_hessian, cubic, sparse=given)(X)
        engine.check(found, (value, gradient, sparse.csr_array(hessian)), 2)
        assert found[2].nnz == 5


@engines("wengert", "finite_diff", "complex_step")
def test_a_sparse_argument(engine):
    matrix = sparse.csc_array(([2.0, 0.0, 3.0], ([0, 1, 2], [1, 1, 0])), (3, 3))
    found = engine(wg.grad, lambda a: X @ (a @ X))(matrix)
    engine.check(found, sparse.csc_array(np.outer(X, X) * [[0, 1, 0], [0, 1, 0], [1, 0, 0]]))
    assert found.nnz == 3


@engines(but=["jax"])
def test_what_the_function_writes(engine):
    def f(x, total):
        x *= 2
        total += x
        return (total * total).sum()

    x, total = X.copy(), np.ones(3)
    engine.check(engine(wg.grad, f)(x, total), 4 * (1 + 2 * X))
    engine.check((x, total), (X, 1 + 2 * X), 0)


def test_a_function_that_fills_its_result(engine):
    def fill(x, y):
        y[...] = chain(engine.xp)(x)

    y, expected = np.zeros(2), chain_jacobian(X)
    f = wg.inplace(fill, y, position=1)
    engine.check(engine(wg.pullback, f)(V[0], X[:2]), X[:2] @ chain_jacobian(V[0]))
    engine.check(engine(wg.jacobian, f, sparse=True)(X), expected)
    engine.check(y, chain(np)(X), 0)


def test_stop_gradient_and_checkpoint(engine):
    def f(x):
        held = wg.stop_gradient({"x": x})["x"]
        return (wg.checkpoint(lambda x: x * x)(x) * held).sum()

    engine.check(engine(wg.grad, f)(X), 2 * X * X)
    engine.check(engine(wg.hessian, f)(X), np.diag(2 * X), 2)


def test_results_belong_to_the_caller(engine):
    x, v = X.copy(), V[0].copy()
    for result in engine(wg.value_and_pushforward, lambda x: x)(x, v):
        result += 1
    engine.check((x, v), (X, V[0]), 0)


@pytest.mark.filterwarnings("error::wengert.RetraceWarning")
def test_under_prepare_jit_and_vmap(engine):
    gradient = engine(wg.grad, cubic)
    first, second = (cubic_derivatives(x)[1] for x in (X, V[0]))
    for compiled in (wg.prepare(gradient, X), wg.jit(gradient)):
        engine.check([compiled(x) for x in [X, V[0]] * 4], [first, second] * 4)
        engine.check(compiled(X, out=np.empty(3)), first)
    with pytest.raises(ValueError, match="overlaps"):
        compiled(x := X.copy(), out=x)
    engine.check(wg.vmap(gradient)(np.stack([X, V[0]])), np.stack([first, second]))
    engine.check(pickle.loads(pickle.dumps(gradient))(X), first)


def test_differences_of_any_engine(engine):
    found = wg.jacobian(engine(wg.grad, cubic), engine="finite_diff")(X)
    np.testing.assert_allclose(found, cubic_derivatives(X)[2], atol=1e-4)


@engines("wengert", "jax", "torch")
def test_an_engine_inside_itself(engine):
    engine.check(engine(wg.jacobian, engine(wg.grad, cubic))(X), cubic_derivatives(X)[2])
    # The inner derivative is x, whatever the outer one makes of the x that it closes over.
    outer = engine(wg.grad, lambda x: x * engine(wg.grad, lambda y: x * y)(1.0))
    engine.check(outer(3.0), np.float64(6))


@engines(but=["wengert"])
def test_wengert_does_not_follow_another_engine(engine):
    with pytest.raises(wg.TraceError, match=engine.name):
        wg.jacobian(engine(wg.grad, cubic))(X)
    with pytest.raises(wg.TraceError, match=engine.name):
        wg.grad(lambda a: wg.grad(lambda y: a * y, engine=engine.name)(1.0))(2.0)


@engines(but=["wengert"])
def test_explain_names_the_engine(engine):
    assert engine.name in wg.explain(engine(wg.grad, cubic))


def test_bad_calls(engine):
    f = chain(engine.xp)
    with pytest.raises(TypeError, match="real scalar"):
        engine(wg.grad, f)(X)
    with pytest.raises(TypeError, match="pair"):
        engine(wg.grad, cubic, has_aux=True)(X)
    with pytest.raises(TypeError, match="no real or complex number"):
        engine(wg.grad, cubic)("x")
    with pytest.raises(TypeError, match="scalar argument"):
        engine(wg.derivative, f)(X)
    with pytest.raises(ValueError, match=r"must have shape \(3,\)"):
        engine(wg.pushforward, f)(X, X[:2])
    with pytest.raises(TypeError, match="is complex"):
        engine(wg.pushforward, f)(X, Z)
