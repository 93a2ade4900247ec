"""`frule`, `rrule`, `Thunk` and `non_differentiable`."""

import ctypes
import ctypes.util
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.3, -1.1, 0.8])


def from_libm(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.argtypes, function.restype = [ctypes.c_double], ctypes.c_double
    return function


def through_bytes(x):
    return np.frombuffer(np.asarray(x, float).tobytes()).reshape(np.shape(x)).copy()


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 1.0).result()


def ruled_exponential(form, hide=through_bytes):
    """`exp(p x)`, as a black box whose rule calls it again."""

    def box(x, p):
        return np.exp(hide(p * x))

    def forward(tangents, x, p):
        (dx, dp), y = tangents, box(x, p)
        return y, y * ((0 if dx is None else p * dx) + (0 if dp is None else x * dp))

    def reverse(x, p):
        y = box(x, p)
        return y, lambda dy: (dy * y * p, wg.Thunk(lambda: np.sum(dy * y * x)))

    if form != "rrule":
        wg.frule(box)(forward)
    if form != "frule":
        wg.rrule(box)(reverse)
    return box


FORMS = pytest.mark.parametrize("form", ["frule", "rrule", "both"])
MODES = pytest.mark.parametrize("mode", ["forward", "reverse"])


@FORMS
@MODES
@pytest.mark.parametrize("hide", [through_bytes, in_a_thread])
def test_either_rule_serves_both_modes(form, mode, hide):
    box, weights = ruled_exponential(form, hide), np.array([1.0, 2.0, 3.0])
    by_x, by_p = wg.jacobian(lambda x, p: box(x, p) * weights, (0, 1), mode=mode)(X, 0.7)
    assert_allclose(by_x, np.diag(0.7 * np.exp(0.7 * X) * weights))
    assert_allclose(by_p, X * np.exp(0.7 * X) * weights)


@FORMS
def test_higher_orders(form):
    box = ruled_exponential(form)

    def total(x):
        return box(x, 0.7).sum()

    expected = np.diag(0.49 * np.exp(0.7 * X))
    assert_allclose(wg.hessian(total)(X), expected)
    assert_allclose(wg.jacobian(wg.grad(total), mode="reverse")(X), expected)
    assert_allclose(wg.derivative(lambda p: box(X, p), 3)(0.7), X**3 * np.exp(0.7 * X))
    assert_allclose(wg.linearize(total, X)[1](X), 0.7 * X @ np.exp(0.7 * X))


@FORMS
def test_under_vmap_and_prepare(form):
    box, rows = ruled_exponential(form, lambda x: x), np.stack([X, 2 * X])
    inside = wg.grad(lambda rows, p: wg.vmap(box, (0, None))(rows, p).sum(), (0, 1))
    outside = wg.vmap(wg.grad(lambda x, p: box(x, p).sum()), (0, None))
    by_rows, by_p = wg.prepare(inside, rows * 0, 0.0)(rows, 0.7)
    assert_allclose(by_rows, 0.7 * np.exp(0.7 * rows))
    assert_allclose(by_p, np.sum(rows * np.exp(0.7 * rows)))
    assert_allclose(outside(rows, 0.7), by_rows)


@FORMS
@MODES
def test_in_a_loop_that_is_kept(form, mode):
    def iterated(box):
        def f(x):
            for _ in range(50):
                x = box(x, -0.9) if x[0] > 0.5 else box(-x, 0.9) + 0.1
            return x

        return f

    box, plain = ruled_exponential(form, lambda x: x), iterated(lambda x, p: np.exp(p * x))
    prepared = wg.prepare(wg.jacobian(iterated(box), mode=mode), X)
    assert "loop" in wg.explain(prepared)
    assert_allclose(np.diag(prepared(X)), plain(X + 1e-30j).imag / 1e-30)


def test_compiled_functions_with_rules_for_each_other():
    sin, cos = from_libm("sin"), from_libm("cos")
    wg.frule(sin)(lambda t, x: (sin(x), cos(x) * t[0]))
    wg.rrule(cos)(lambda x: (cos(x), lambda dy: (-sin(x) * dy,)))
    assert wg.derivative(sin, 3)(0.4) == pytest.approx(-np.cos(0.4))
    with warnings.catch_warnings(action="error"):
        prepared = wg.prepare(wg.grad(lambda x: sin(x) * cos(x)), 0.0)
        for x in np.linspace(0, 1, 10):
            assert prepared(x) == pytest.approx(np.cos(2 * x))
    with pytest.raises(wg.TraceError):  # Another function of its class has no rule.
        wg.grad(from_libm("tan"))(0.4)


def test_the_function_runs_once():
    calls = []

    def box(x):
        calls.append(1)
        return struct.unpack("d", struct.pack("d", x * x))[0]

    wg.rrule(box)(lambda x: (box(x), lambda dy: (2 * x * dy,)))
    assert wg.value_and_grad(box)(3.0) == (9, 6)
    assert wg.hessian(box)(3.0) == 2
    assert calls == [1, 1]


def test_thunks_and_tangents_of_constants():
    seen = []

    def product(x, p):
        return x * p

    @wg.rrule(product)
    def _(x, p):
        return x * p, lambda dy: (dy * p, wg.Thunk(lambda: seen.append("dp") or dy * x))

    @wg.frule(product)
    def _(tangents, x, p):
        seen.append([t is None for t in tangents])
        return x * p, tangents[0] * p

    assert (wg.grad(product)(2.0, 3.0), seen) == (3, [])
    assert (wg.grad(product, 1)(2.0, 3.0), seen) == (2, ["dp"])
    assert (wg.derivative(product)(2.0, 3.0), seen) == (3, ["dp", [False, True]])


def test_a_rule_that_is_not_linear_serves_its_own_mode():
    def clipped(x):
        return x

    wg.rrule(clipped)(lambda x: (x, lambda dy: (np.clip(dy, -1, 1),)))

    def f(x):
        return clipped(x) * np.array([0.5, 5, -5])

    assert_allclose(wg.jacobian(f)(X), np.diag([0.5, 1, -1]))
    with pytest.raises(wg.TraceError, match="rrule of .*clipped"):
        wg.jvp(f, [X], [X])


@pytest.mark.parametrize(
    "hide",
    [
        through_bytes,
        in_a_thread,
        lambda x: np.vectorize(float.fromhex)([v.hex() for v in x.tolist()]),
    ],
)
@pytest.mark.parametrize("form", ["frule", "rrule"])
def test_a_linear_part_that_cannot_be_traced(form, hide):
    def square(x):
        return hide(x) ** 2

    if form == "frule":
        wg.frule(square)(lambda t, x: (square(x), hide(2 * x * t[0])))
    else:
        wg.rrule(square)(lambda x: (square(x), lambda dy: (hide(2 * x * dy),)))
    jacobian = wg.prepare(wg.jacobian(square), X)
    assert_allclose(jacobian(X), np.diag(2 * X))
    assert_allclose(jacobian(3 * X), np.diag(6 * X))
    if form == "rrule":
        assert_allclose(wg.vjp(square, X)[1](X)[0], 2 * X * X)
    with pytest.raises(wg.TraceError, match=f"{form} of .*square"):
        wg.jacobian(square, mode="reverse" if form == "frule" else "forward")(X)
    with pytest.raises(wg.TraceError):
        wg.hessian(lambda x: square(x).sum())(X)


def test_a_rule_whose_loop_computes_value_and_tangent_together():
    def cube_root(a):
        return through_bytes(np.cbrt(a))

    @wg.frule(cube_root)
    def _(tangents, a):
        y, dy = a, tangents[0]
        for _ in range(60):
            y, dy = (2 * y + a / y**2) / 3, (2 * dy + tangents[0] / y**2 - 2 * a * dy / y**3) / 3
        return y, dy

    assert_allclose(wg.value_and_grad(cube_root)(8.0), [2, 1 / 12])


@dataclass
class Spring:
    k: float
    turns: int


@MODES
def test_trees_keywords_defaults_and_complex_numbers(mode):
    def response(spring, z, scale=2.0, *, label=""):
        return {"force": spring.k * z * z * scale, "turns": spring.turns}

    @wg.rrule(response)
    def _(spring, z, scale, *, label=""):
        def pull(dy):
            w = dy["force"]
            return (
                Spring(np.conj(z * z * scale) * w, None),
                np.conj(2 * spring.k * z * scale) * w,
                None,
            )

        return wg.stop_gradient(response(spring, z, scale)), pull

    def f(spring, z):
        return response(spring, z=z, label="a")["force"].imag

    by_spring, by_z = wg.jacobian(f, (0, 1), mode=mode)(Spring(3.0, 4), 1 + 2j)
    assert (by_spring, by_z) == (Spring(8, None), 24 + 12j)


def test_methods():
    class Model:
        def __call__(self, x):
            return through_bytes(x)

        def twice(self, x):
            return 2 * through_bytes(x)

    first, second = Model(), Model()
    wg.frule(Model.__call__)(lambda t, self, x: (self(x), t[1]))
    wg.frule(first.twice)(lambda t, x: (first.twice(x), 2 * t[0]))
    gradient = wg.grad(lambda x, model: model.twice(model(x)))
    assert gradient(1.0, first) == 2
    with pytest.raises(wg.TraceError):
        gradient(1.0, second)


def test_a_method_of_a_compiled_class():
    packer = struct.Struct("d")
    wg.non_differentiable(packer.pack)
    assert wg.grad(lambda x: x * packer.unpack(packer.pack(x))[0])(3.0) == 3


def test_a_rule_replaces_the_librarys_in_a_process_of_its_own():
    program = """
import numpy as np, wengert as wg
g = wg.prepare(wg.grad(lambda x: np.round(x) * 3), 0.2)
print(g(0.2))
wg.frule(np.round)(lambda t, x: (np.round(x), t[0]))
print(g(0.2))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "0.0",
        "3.0",
    ]


def test_closures_of_one_text_keep_their_own_rules_through_pickling():
    def make():
        return lambda x: x * x

    plain, ruled = make(), make()
    assert wg.grad(ruled)(3.0) == 6
    wg.frule(ruled)(lambda t, x: (x * x, 7 * t[0]))
    assert [wg.grad(f)(3.0) for f in (plain, ruled, plain)] == [6, 7, 6]
    assert cloudpickle.loads(cloudpickle.dumps(wg.prepare(wg.grad(ruled), 1.0)))(3.0) == 7


def test_a_rule_attached_while_tracing_and_one_that_wraps_the_default():
    def f(x):
        def inner(x):
            return np.sin(x)

        @wg.rrule(inner)
        def _(x):
            y, pull = wg.vjp(inner, x)
            return y, lambda dy: pull(-dy)

        return inner(x)

    assert wg.grad(f)(0.3) == pytest.approx(-np.cos(0.3))


def test_a_rule_may_solve():
    def root(a):
        return through_bytes(np.linalg.inv(a))

    @wg.rrule(root)
    def _(a):
        y = root(a)
        return y, lambda dy: (-scipy.linalg.solve(a.T, dy) @ y.T,)

    wg.check_grads(root, np.array([[2.0, 0.3], [0.1, 1.0]]), order=2)


def test_what_a_rule_does_not_cover_is_refused():
    class State:
        pass

    state = State()

    def scaled(x):
        state.last = x
        return state.k * x

    wg.frule(scaled)(lambda t, x: (scaled(x), state.k * t[0]))

    def by_attribute(x):
        state.k = x
        return scaled(x)

    def by_leak(x):
        state.k = 2.0
        return scaled(x) + state.last

    def overwriting(x):
        x *= 2
        return x.sum()

    wg.frule(overwriting)(lambda t, x: (overwriting(x), 2 * t[0].sum()))
    for f, x, cause in [
        (by_attribute, 1.0, "not among"),
        (by_leak, 1.0, "kept elsewhere"),
        (overwriting, X, "writes"),
    ]:
        with pytest.raises(wg.TraceError, match=cause):
            wg.grad(f)(x)


BAD_RULES = [
    (wg.frule, lambda t, x: (x, t[0]), "does not fit"),
    (wg.frule, lambda t, x, p: x, r"\(y, dy\)"),
    (wg.frule, lambda t, x, p: (x, t[0][:2]), r"dy has shape \(2,\)"),
    (wg.frule, lambda t, x, p: (x, "one"), "must be a number"),
    (wg.rrule, lambda x, p: (x, x), "its pull is"),
    (wg.rrule, lambda x, p: (x, lambda: (x, None)), "its pull does not fit"),
    (wg.rrule, lambda x, p: (x, lambda dy: dy), "has 2 arguments"),
    (wg.rrule, lambda x, p: (x, lambda dy: (dy,)), "1 entries"),
    (wg.rrule, lambda x, p: (x, lambda dy: (dy.sum(), None)), r"argument 0 has shape \(\)"),
    (wg.rrule, lambda x, p: (x, lambda dy: (in_a_thread(dy)[:2], None)), r"has shape \(2,\)"),
]


@pytest.mark.parametrize(("attach", "rule", "message"), BAD_RULES)
def test_a_bad_rule_is_named(attach, rule, message):
    def victim(x, p):
        return x

    attach(victim)(rule)
    with pytest.raises(wg.TraceError, match=f"(?s){attach.__name__} of .*victim.*{message}"):
        wg.jacobian(victim)(X, 1.0)


def test_non_differentiable():
    table = {2.0: 5.0}

    @wg.non_differentiable
    def looked_up(x):
        return table[x], float(f"{x:.1f}")

    def f(x):
        return x * sum(looked_up(x))

    assert looked_up(2.0) == (5, 2)
    assert (wg.grad(f)(2.0), wg.derivative(f)(2.0), wg.hessian(f)(2.0)) == (7, 7, 0)


def test_a_rule_is_found_through_the_library_that_holds_its_function():
    lib = ctypes.CDLL(ctypes.util.find_library("m"))
    lib.sin.argtypes, lib.sin.restype = [ctypes.c_double], ctypes.c_double
    wg.frule(lib.sin)(lambda tangents, x: (lib.sin(x), tangents[0] * np.cos(x)))
    slope = wg.jit(wg.grad(lambda x: lib.sin(2 * x)))
    assert [slope(0.5), slope(1.0)] == pytest.approx(2 * np.cos([1, 2]))
