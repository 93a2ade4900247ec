"""Tensors under `jit`, under the derivative operators, and inside a NumPy function."""

import warnings

import numpy as np
import pytest

import wengert as wg
from wengert import Tensor
from wengert.eager.nested import apply_users

X = np.random.default_rng(0).normal(size=(8, 3))
Y = X @ [1.0, -2.0, 0.5]


def function(f, *args, **kwargs):
    return apply_users(f, args, kwargs, f.__code__)


def test_a_step_is_one_program_and_may_alternate_with_eager_ones():
    w, expected = Tensor(np.zeros(3), requires_grad=True), np.zeros(3)

    def step(x, y, rate):
        w.zero_grad()
        loss = ((x @ w - y) ** 2).mean()
        loss.backward()
        with wg.no_grad():
            w.sub_(w.grad, alpha=rate)
        return loss

    fast = wg.jit(step)
    with warnings.catch_warnings(action="error"):
        for k in range(20):
            residual, rate = X @ expected - Y, 0.1 / (1 + k)
            loss = (step if k % 3 == 2 else fast)(Tensor(X), Tensor(Y), rate)
            expected -= rate * 2 * X.T @ residual / len(X)
            assert loss.item() == pytest.approx(np.mean(residual**2))
            if k == 10:
                seen = w.numpy()
    np.testing.assert_allclose(seen, expected)
    assert "native code" in wg.explain(fast)
    assert "Calls into Python:\n  none" in wg.explain(fast)


def test_a_graph_may_pass_into_and_out_of_jit():
    forward = wg.jit(lambda h: (h * h).sin(), backend="numpy")
    backward = wg.jit(lambda y: y.sum().backward(), backend="numpy")
    for value in (0.3, 0.4, 0.5):
        x = Tensor([value], requires_grad=True)
        forward(2 * x).backward()
        backward(forward(2 * x))
        assert x.grad.item() == pytest.approx(16 * value * np.cos(4 * value**2))
        with wg.no_grad():
            assert not forward(x).requires_grad


def test_recorded_loops_and_branches():
    def step(x):
        h, terms = x, []
        for k in range(6):
            h = h * x if h.sum() > 0.1 else h + x
            terms.append(x * k)
        (h + sum(terms)).backward()

    fast = wg.jit(step, backend="numpy")
    for v, slope in ((0.9, 7 * 0.9**6), (-1.0, 7), (0.8, 7 * 0.8**6)):
        x = Tensor([v], requires_grad=True)
        fast(x)
        assert x.grad.item() == pytest.approx(slope + 15)


def test_a_loop_of_whole_steps():
    w = Tensor([0.0], requires_grad=True)

    def train(count):
        for _ in range(count):
            w.grad = None
            ((w - 1) ** 2).backward()
            with wg.no_grad():
                w.sub_(0.1 * w.grad)

    wg.jit(train)(12)
    assert w.item() == pytest.approx(1 - 0.8**12)


def test_prepare_fixes_the_shape_of_a_tensor():
    double = wg.prepare(lambda x: 2 * x, Tensor([1.0]))
    assert double(Tensor([2.0])).tolist() == [4]
    with pytest.raises(wg.SignatureError, match=r"shape \(1,\).*shape \(2,\)"):
        double(Tensor([1.0, 2.0]))


def test_an_operator_differentiates_through_tensors_and_their_gradients():
    def slope(v):
        x = Tensor(v, requires_grad=True)
        (x**3).backward()
        return x.grad.item()

    def stopped(v):
        x = Tensor(v)
        with wg.no_grad():
            square = x * x
        return (x * x.detach() + x * square).item()

    assert wg.grad(slope)(2.0) == 12
    assert wg.grad(stopped)(2.0) == 2 + 4
    with wg.no_grad():
        assert wg.grad(lambda v: (Tensor(v) ** 2).item())(3.0) == 6


def test_an_operator_refuses_a_tensor_for_an_argument():
    with pytest.raises(TypeError, match="Tensor"):
        wg.grad(lambda x: x.sum())(Tensor([1.0]))


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jit"])
def test_a_function_lifts_the_tensors_that_it_finds(wrap):
    rates = Tensor([0.5, 2.0], requires_grad=True)

    def decay(y, scale, steps):
        history = np.zeros(steps)
        for k in range(steps):
            y -= 0.001 * scale[0] * rates[0] * y
            history[k] = y[0]
        with wg.no_grad():
            ignored = rates[1] * 1
        return {"end": history[-1] + ignored + rates.detach()[1], "steps": steps}

    def step(y):
        scale = rates[1:] * 1
        found = function(lambda y: decay(y, scale, steps=1000), y)
        found["end"].backward()
        return found["steps"]

    run = wrap(step)
    for start in (1.0, 3.0):
        rates.grad, y = None, Tensor([start], requires_grad=True)
        assert run(y) == 1000
        assert y.item() == start
        assert y.grad.item() == pytest.approx(0.999**1000)
        np.testing.assert_allclose(rates.grad.numpy(), -start * 0.999**999 * np.array([2, 0.5]))
    if run is not step:
        assert "`for k in range(steps):`: kept as a loop" in wg.explain(run)


def test_tensors_are_carried_round_a_loop_inside_a_function():
    w = Tensor([0.999], requires_grad=True)

    def power(y):
        history = np.zeros((500, 1))
        for k in range(500):
            y = y * w
            history[k] = y
        return history[-1]

    run = wg.jit(lambda: function(power, np.ones(1)).backward())
    run()
    assert w.grad.item() == pytest.approx(500 * 0.999**499)
    assert "kept as a loop" in wg.explain(run)


def test_what_a_function_may_not_do():
    w = Tensor([2.0], requires_grad=True)

    def writes():
        before = w * 1
        with wg.no_grad():
            w.mul_(2)
        return before * w

    with pytest.raises(wg.TraceError, match="also writes"):
        function(writes)
    with pytest.raises(RuntimeError, match="wg.grad"):
        function(lambda: (w * w).backward())
    with pytest.raises(TypeError, match="returns a set"):
        function(lambda: {1})
    assert w.item() == 2
    assert (w * w).requires_grad
