"""Bad input gets a message that names the cause, and spoils nothing."""

import types

import numpy as np
import pytest
from tree_checks import assert_same, normal

import wengert as wg

X, V = normal(3), normal(3, seed=1)


def total(x, *_):
    return np.sum(np.sin(x))


def first(p):
    return p["a"]


def ma_median(x):
    return np.ma.median(np.ma.masked_less(x, -9))


def grouped(x):
    try:
        y = x.sum()
    except* KeyError:
        y = 0.0
    return y


MISTAKES = [
    (lambda: wg.grad(X), TypeError, "expected a function, not an array"),
    (lambda: wg.grad(total, 1.0), TypeError, "argnums must be an integer"),
    (lambda: wg.grad(total, True), TypeError, "argnums must be an integer"),
    (lambda: wg.grad(total, (0, 0)), TypeError, "different integers"),
    (lambda: wg.grad(total, ()), TypeError, "argnums must be"),
    (lambda: wg.grad(total, (0, -1))(X), TypeError, "one argument twice"),
    (lambda: wg.grad(total, 1)(X), TypeError, "argument 1: the call has 1 positional"),
    (lambda: wg.grad(total)(X, other=1), TypeError, "unexpected keyword argument 'other'"),
    (lambda: wg.grad(np.sin)(X), TypeError, r"real scalar.*shape \(3,\); use jacobian"),
    (lambda: wg.hessian(np.sin)(X), TypeError, "real scalar"),
    (lambda: wg.grad(total)(1j), TypeError, "real scalar.*complex"),
    (lambda: wg.grad(lambda x: None)(X), TypeError, "returns None"),
    (lambda: wg.grad(lambda x: x[0] > 0)(X), TypeError, "returns a bool"),
    (lambda: wg.grad(lambda x: (x[0], x))(X), TypeError, "has_aux=True"),
    (lambda: wg.grad(total, has_aux=True)(X), TypeError, "must return a pair"),
    (lambda: wg.grad(total)("x"), TypeError, "argument 0 is a str"),
    (lambda: wg.grad(total)(None), TypeError, "argument 0 is None"),
    (lambda: wg.grad(total)(X > 0), TypeError, "argument 0 is an array of bool"),
    (lambda: wg.grad(total)(X.astype(object)), TypeError, "argument 0 is an array of object"),
    (lambda: wg.grad(total)(np.array(["a"])), TypeError, "argument 0 is an array of <U1"),
    (lambda: wg.grad(total)(np.ma.masked_less(X, 0)), TypeError, "MaskedArray"),
    (lambda: wg.grad(total)([1.0, {2.0}]), TypeError, r"argument 0\[1\] is a set"),
    (lambda: wg.grad(first)({"a": 1}), TypeError, "no real or complex number"),
    (lambda: wg.grad(total)(types.SimpleNamespace(x=X)), TypeError, "SimpleNamespace.*dataclass"),
    (lambda: wg.jacobian(lambda x: types.SimpleNamespace(x=x))(X), TypeError, "result is a Simple"),
    (lambda: wg.jacobian(lambda x: {"a": types.SimpleNamespace(x=x)})(X), TypeError, "Simple"),
    (lambda: wg.jacobian(wg.Tensor)(X), TypeError, r"result is a Tensor.*\.numpy\(\)"),
    (lambda: wg.grad(ma_median)(X), wg.TraceError, "given a MaskedArray"),
    (lambda: wg.grad(grouped)(X), wg.TraceError, r"it uses async, except\*"),
    (lambda: wg.jacobian(lambda x: None)(X), TypeError, "function returns None"),
    (lambda: wg.jacobian(total, mode="back"), ValueError, "mode must be.*'back'"),
    (lambda: wg.derivative(total, -1), ValueError, "order must not be negative"),
    (lambda: wg.derivative(total, 1.5), TypeError, "order must be an integer"),
    (lambda: wg.derivative(total)(X), TypeError, "scalar argument.*jacobian or grad"),
    (lambda: wg.pushforward(total)(X), TypeError, "a point and a direction"),
    (lambda: wg.pushforward(total)(X, X[:2]), ValueError, r"shape \(2,\), and must .* \(3,\)"),
    (lambda: wg.pushforward(total)(X, 1.0), ValueError, r"must have shape \(3,\)"),
    (lambda: wg.pushforward(total)(X, "v"), TypeError, "number or an array, not a str"),
    (lambda: wg.pushforward(total)(X, 1j * X), TypeError, "direction is complex"),
    (lambda: wg.pushforward(first)({"a": X}, {"b": X}), ValueError, r"\['a'\], not .*\['b'\]"),
    (lambda: wg.pullback(np.sin)(X, np.eye(3)), ValueError, r"must have shape \(3,\)"),
    (lambda: wg.pullback(total, batched=True)(X, 1.0), ValueError, "leading axis"),
    (lambda: wg.hvp(total, batched=True)(X, V), ValueError, r"must have shape \(3, 3\)"),
    (lambda: wg.jvp(total, X, V), TypeError, "tuple of primals"),
    (lambda: wg.jvp(total, (X,), (V, V)), ValueError, "tuple of 1 item, not a tuple of 2"),
    (lambda: wg.vjp(total), TypeError, "at least one primal"),
    (lambda: wg.vjp(np.sin, X)[1](X, X), TypeError, "one cotangent"),
    (lambda: wg.vjp(np.sin, X)[1](1.0), ValueError, "cotangent has shape"),
    (lambda: wg.linearize(np.sin, X)[1](), ValueError, "tangents must be"),
    (lambda: wg.vmap(total, "0"), TypeError, "axis must be an integer or None"),
    (lambda: wg.prepare(total, X, backend="cuda"), ValueError, "backend must be.*'cuda'"),
    (lambda: wg.prepare(wg.grad(np.sin), X), TypeError, "real scalar"),
    (lambda: wg.prepare(wg.grad(total)), TypeError, "the call has 0 positional"),
    (lambda: wg.prepare(wg.hvp(total), X), TypeError, "a point and a direction"),
    (lambda: wg.explain(total), TypeError, "result of prepare, jit or an operator"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_message_names_the_cause_and_the_next_call_works(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
    assert_same(wg.grad(total)(X), np.cos(X))


def test_the_rule_that_a_refusal_suggests_mends_it():
    def through_bytes(x):
        return np.frombuffer(x.tobytes()).sum()

    with pytest.raises(wg.TraceError, match=r"Fix: give it a rule with wg\.rrule"):
        wg.grad(through_bytes)(X)
    wg.rrule(through_bytes)(lambda x: (through_bytes(x), lambda dy: (np.full(3, dy),)))
    assert_same(wg.grad(through_bytes)(X), np.ones(3))


def test_numpys_errors_are_raised_as_numpy_raises_them():
    def f(x, picks):
        return x[picks] @ V

    good, bad = np.array([0, 0, 2]), np.array([0, 3, 2])
    for g in (wg.grad(f), wg.prepare(wg.grad(f), X, good)):
        with pytest.raises(IndexError, match="index 3 is out of bounds"):
            g(X, bad)
        assert_same(g(X, good), np.array([V[0] + V[1], 0, V[2]]))
    with pytest.raises(ValueError, match="mismatch"):
        wg.grad(f)(X, good[:2])
