"""Signatures and calling conventions of prepare and jit, and what explain tells."""

import dataclasses
import inspect
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from tree_checks import Layer, assert_same, normal

import wengert as wg
from wengert.backends import cost

X, V, M = normal(3), normal(3, seed=1), normal(4, 3)


def loss(x, data, *, scale=1.0):
    return scale * np.sum((data @ x) ** 2)


def gradient(x, data, scale=1.0):
    return 2 * scale * data.T @ (data @ x)


def decay(rates, steps=50):
    level = np.ones(len(rates))
    for _ in range(steps):
        level *= 1 - 0.01 * rates
    return level.sum()


@wg.jit
def squared(x):
    return x * x


@pytest.fixture(scope="module", params=["native", "numpy"])
def g(request):
    return wg.prepare(wg.grad(loss), X, M, backend=request.param)


def test_values_and_strides_may_change(g):
    for x, data in [
        (V, 2 * M),
        (X[::-1], np.asfortranarray(M)),
        (M[1:, 0], normal(8, 6)[::2, ::2]),
    ]:
        assert_same(g(x, data), gradient(x, data))


def test_an_integer_is_accepted_for_a_float(g):
    assert_same(g(np.array([1, 2, 3]), M), gradient(np.array([1.0, 2.0, 3.0]), M))
    h = wg.prepare(lambda p, t: p["a"][0] * t**-1, {"a": [1.0]}, np.float32(2))
    assert_same(h({"a": [3]}, 2), np.float32(1.5))


def test_an_integer_example_stands_for_a_float_where_it_is_differentiated():
    assert_same(wg.prepare(wg.grad(lambda t: t**3), 2)(0.5), 0.75)
    h = wg.prepare(wg.hvp(lambda x, n: np.sum(x**n)), np.array([1, 2, 3]), [1, 0, 0], 3)
    assert_same(h(X, [0.5, 0, 0], 3), 3 * X * [1, 0, 0])
    with pytest.raises(wg.SignatureError, match=r"argument 2 \(n\).*int64.*float64"):
        h(X, [1, 0, 0], 2.5)


def test_an_integer_array_is_refused_where_floats_would_be_written():
    def halve(x, output):
        output[:] = x / 2

    with pytest.raises(wg.SignatureError, match=r"\(output\).*writes to.*int64"):
        wg.prepare(halve, X, np.zeros(3))(X, np.zeros(3, int))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((normal(4), M), {}, r"argument 0 \(x\) was prepared as .*\(3,\), and came as .*\(4,\)"),
        ((X, M.astype(np.float32)), {}, r"argument 1 \(data\).*float64.*float32"),
        ((X + 0j, M), {}, "float64.*complex128"),
        ((list(X), M), {}, "came as a list of 3 items"),
        ((1.0, M), {}, "came as a scalar of float64"),
        (("x", M), {}, "came as a str"),
        ((X, None), {}, "came as None"),
        ((X,), {}, "prepared for 2 positional.*called with 1"),
        ((X, M), {"scale": 2.0}, r"keywords \['scale'\]"),
    ],
)
def test_another_signature_is_refused_and_the_next_call_works(g, args, kwargs, message):
    with pytest.raises(wg.SignatureError, match=message):
        g(*args, **kwargs)
    assert_same(g(V, M), gradient(V, M))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"top": Layer(X, M), "unread": [X]}, r"\['top'\].bias was prepared as a scalar"),
        ({"top": Layer(X, 1.0), "unread": [M]}, r"\['unread'\]\[0\] was prepared as .*\(3,\)"),
        ({"top": Layer(X, 1.0), "unread": [X, X]}, "list of 1 item, .* list of 2 items"),
        ({"top": Layer(X, 1.0), "unread": (X,)}, "came as a tuple"),
        ({"top": Layer(X, 1.0)}, r"came as a dict with the entries \['top'\]"),
    ],
)
def test_the_signature_covers_parts_that_are_never_read(other, message):
    h = wg.prepare(lambda p: 2 * p["top"].weight, {"top": Layer(X, 1.0), "unread": [X]})
    with pytest.raises(wg.SignatureError, match=message):
        h(other)
    assert_same(h({"unread": [V], "top": Layer(V, 2)}), 2 * V)


def test_counts_flags_and_strings_may_change():
    def f(x, power, negate, how):
        return (-1 if negate else 1) * getattr(x**power, how)()

    h = wg.prepare(f, X, 2, False, "sum")
    for options in [(3, False, "sum"), (np.int32(2), True, "max"), (2, False, "mean")]:
        assert_same(h(V, *options), f(V, *options))


def test_a_list_that_the_function_appends_to_may_grow():
    def f(x, history):
        history.append(x.sum())
        return x @ x

    history = []
    for h in (wg.prepare(wg.grad(f), X, history), wg.jit(wg.grad(f))):
        with warnings.catch_warnings(action="error"):
            for k in range(10):
                assert_same(h(k * X, history), 2 * k * X)
        assert_same(history, [np.sum(k * X) for k in range(10)])
        history.clear()


def test_an_argument_may_refer_to_itself():
    @dataclasses.dataclass
    class Node:
        weight: np.ndarray
        parent: object = None

    node = Node(V)
    node.parent = node
    for h in (wg.prepare(lambda x, n: x @ n.parent.weight, X, node), wg.jit(lambda x, n: x @ V)):
        assert_same(h(np.arange(3), node), np.arange(3) @ V)


def test_keywords():
    h = wg.prepare(wg.grad(loss), X, kwargs={"data": M, "scale": 2.0})
    assert_same(h(V, scale=3, data=2 * M), gradient(V, 2 * M, 3))
    with pytest.raises(wg.SignatureError, match="argument 'data' was prepared as"):
        h(V, data=M.T, scale=1.0)


def test_out_and_into(g):
    buffer = np.zeros(6)[::2]
    assert g(V, M, out=buffer) is buffer
    assert_same(buffer, gradient(V, M))
    assert g.into(buffer, X, M) is buffer
    assert_same(buffer, gradient(X, M))
    assert_same(g(V, M, out=None), gradient(V, M))


def test_out_is_structured_like_the_result():
    h = wg.prepare(wg.value_and_grad(lambda p: p.weight @ p.weight), Layer(X, 3))
    buffer = np.zeros(()), Layer(np.zeros(3), None)
    assert h(Layer(V, 3), out=buffer) is buffer
    assert_same(buffer, (V @ V, Layer(2 * V, None)))


def test_the_functions_own_out_wins():
    def double(x, out):
        out[:] = 2 * x
        return -x

    own, buffer = np.zeros(3), np.zeros(3)
    h = wg.prepare(double, X, kwargs={"out": own})
    assert_same((h(V, out=own), own), (-V, 2 * V))
    assert_same((h.into(buffer, X, out=own), own), (-X, 2 * X))


@pytest.mark.parametrize(
    "buffer", [np.zeros(4), np.zeros(3, np.float32), [0.0] * 3, np.broadcast_to(0.0, 3)]
)
def test_an_unfit_buffer_is_refused(g, buffer):
    with pytest.raises(ValueError, match=r"out (must be .*float64 with shape \(3,\)|is read-only)"):
        g(X, M, out=buffer)


def test_buffers_inside_a_differentiated_function(g):
    def f(x):
        first, second = np.empty(3), np.empty(3)
        g(x, M, out=first)
        g.into(second, x, M)
        return (first + second) @ V

    assert_same(wg.grad(f)(X), 2 * gradient(V, M))


def test_differentiated_and_mapped_again(g, run):
    assert_same(run(wg.jacobian(g), X, M), 2 * M.T @ M)
    assert_same(run(wg.vmap(g, (0, None)), M, M), gradient(M.T, M).T)
    assert_same(run(wg.grad(lambda x: wg.prepare(np.sin, x)(x) @ V), X), np.cos(X) * V)


def test_pickling(g):
    scale = V.copy()
    local = wg.prepare(wg.vmap(wg.grad(lambda x: scale @ x**2)), M)
    assert_same(cloudpickle.loads(cloudpickle.dumps(local))(2 * M), 4 * M * V)
    assert_same(cloudpickle.loads(cloudpickle.dumps(wg.jit(lambda x: x * scale)))(X), X * V)
    assert_same(pickle.loads(pickle.dumps(squared))(X), X * X)
    restored = pickle.loads(pickle.dumps(g))
    assert_same(restored(V, M), gradient(V, M))
    assert restored.backend == g.backend
    with pytest.raises(wg.SignatureError):
        restored(M, M)


@pytest.mark.parametrize("way", ["prepared", "jit", "direct"])
def test_many_threads_at_once(way):
    h = wg.grad(decay)
    h = {"prepared": wg.prepare(h, np.ones(2000)), "jit": wg.jit(h), "direct": h}[way]
    inputs = [normal(2000 + (way != "prepared") * (k % 2), seed=k) for k in range(64)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(h, inputs))
    assert_same(found, [-0.5 * (1 - 0.01 * x) ** 49 for x in inputs])


def test_jit_takes_any_signature_without_a_warning():
    @wg.jit
    def total(x, scale=1):
        """Adds up."""
        return scale * np.sum(x)

    with warnings.catch_warnings(action="error"):
        for x in 2 * [*(normal(n) for n in range(7)), X.astype(np.float32), np.arange(3), 2.0]:
            assert_same(total(x), np.sum(x))
    assert_same(total(X, scale=2), 2 * X.sum())
    assert (total.__name__, total.__doc__, total.__module__) == ("total", "Adds up.", __name__)
    assert list(inspect.signature(total).parameters) == ["x", "scale"]


def test_jit_on_methods():
    class Model:
        offset = 1.0

        def __init__(self, weights):
            self.weights = weights

        @wg.jit
        def predict(self, x):
            return self.weights @ x

        @classmethod
        @wg.jit
        def shift(cls, x):
            return x + cls.offset

        @staticmethod
        @wg.jit
        def double(x):
            return 2 * x

    first, second = Model(V), Model(2 * V)
    assert_same([first.predict(X), second.predict(x=X)], [V @ X, 2 * V @ X])
    first.weights = M
    assert_same(first.predict(X), M @ X)
    assert_same([first.shift(X), Model.double(X)], [X + 1, 2 * X])
    assert_same(wg.grad(second.predict)(X), 2 * V)
    assert_same(wg.grad(lambda x: second.predict(second.double(Model.shift(x))))(X), 4 * V)
    assert "self.weights @ x" in wg.explain(second.predict)
    buffer = np.zeros(4)
    assert first.predict(V, out=buffer) is buffer
    assert_same(buffer, M @ V)


def test_an_operator_that_is_called_often_moves_to_native_code():
    def f(x):
        return decay(x, 10)

    for _ in range(100_000):
        found = wg.grad(f)(X)
        if "run as native code" in wg.explain(wg.grad(f)):
            break
    else:
        pytest.fail("it is still run on NumPy")
    assert_same([found, wg.grad(f)(X)], [-0.1 * (1 - 0.01 * X) ** 9] * 2)


def test_a_single_call_does_not_both_interpret_and_compile(monkeypatch):
    monkeypatch.setattr(cost, "is_worth_compiling", lambda program: False)
    monkeypatch.setattr(cost, "compiling_seconds", lambda program: 0.0)
    g = wg.grad(lambda x: np.sum(x**3))
    for backend in ("NumPy", "native code"):
        assert_same(g(X), 3 * X**2)
        assert backend in wg.explain(g).splitlines()[0]


def test_explain_names_the_backend(g):
    expected = "native code" if g.backend == "native" else "NumPy"
    assert f"run as {expected}" in wg.explain(g)


def test_explain_tells_of_lines_loops_memory_and_guards():
    text = wg.explain(wg.prepare(wg.grad(decay), X))
    sections = {part.split(":\n")[0]: part for part in text.split("\n\n")}
    assert "`for _ in range(steps):`" in sections["Loops and branches"]
    assert f"{50 * 3 * 8:,} bytes" in sections["Memory kept for the reverse pass"]
    assert "float64 and shape (3,)" in sections["Guards checked before each call"]
    assert "level *= 1 - 0.01 * rates" in sections["Program"]


def test_explain_says_why_a_loop_was_not_kept():
    def f(x):
        table = {}
        for k in range(20):
            table[f"term {k}"] = x * k
        return table["term 3"]

    assert "unrolled" in wg.explain(wg.prepare(f, X))


def test_explain_before_the_first_call():
    assert "first call" in wg.explain(wg.jit(loss))
