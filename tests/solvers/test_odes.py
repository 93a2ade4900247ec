"""Differential equations, against closed forms and differences of SciPy's own solutions."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.integrate import ODEintWarning, odeint, solve_ivp
from scipy.linalg import expm

import wengert as wg

T = np.linspace(0, 2, 5)
TIGHT = {"rtol": 1e-11, "atol": 1e-12}


def slope(f, x, v, h=1e-3):
    return (8 * (f(x + h * v) - f(x - h * v)) - f(x + 2 * h * v) + f(x - 2 * h * v)) / (12 * h)


def differences(f, x):
    return np.stack([slope(f, x, v) for v in np.eye(len(x))], axis=-1)


def assert_jacobian(f, exact, x, tolerance=1e-6, modes=("reverse",)):
    x = np.array(x, float)
    for mode in modes:
        found = wg.jacobian(f, mode=mode)(x)
        np.testing.assert_allclose(found, differences(exact, x), tolerance, tolerance)


def assert_hessian(f, exact, x):
    x = np.array(x, float)
    expected = differences(lambda p: differences(exact, p), x)
    np.testing.assert_allclose(wg.hessian(f)(x), expected, 1e-5, 1e-5)


def logistic(t, y, rate):
    return rate * y * (1 - y)


def sigmoid(rate, y0, t):
    return 1 / (1 + (1 / y0 - 1) * np.exp(-rate * t))


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_scipys_value_with_the_exact_solutions_derivative(method):
    def solve(p):
        return solve_ivp(logistic, (0, 2), p[1:], method, t_eval=T, args=(p[0],))

    p = np.array([1.5, 0.2])
    ours, theirs = wg.jit(solve, backend="numpy")(p), solve(p)
    assert (type(ours), list(ours)) == (type(theirs), list(theirs))
    assert (ours.message, ours.nfev) == (theirs.message, theirs.nfev)
    np.testing.assert_allclose(ours.y, theirs.y, rtol=1e-12)
    assert_jacobian(lambda p: solve(p).y[0], lambda p: sigmoid(*p, T), p)


def test_the_span_to_second_order():
    def end(p):
        return solve_ivp(logistic, p[2:], [p[1]], args=(p[0],)).y[0, -1]

    def exact(p):
        return sigmoid(p[0], p[1], p[3] - p[2])

    assert_jacobian(end, exact, [1.5, 0.2, 2, 0.3], modes=("forward", "reverse"))
    assert_hessian(end, exact, [1.5, 0.2, 0.3, 2])


def test_odeint_and_its_times():
    def f(p):
        y, report = odeint(logistic, p[1], T * p[2], args=(p[0],), tfirst=True, full_output=True)
        return y[:, 0] if report["nfe"][-1] > 0 else T

    assert_jacobian(f, lambda p: sigmoid(p[0], p[1], T * p[2]), [1.5, 0.2, 1.1])
    third = wg.derivative(lambda a: odeint(lambda y, t: a * y, 1.0, [0, a])[1, 0], 3)(0.5)
    assert third == pytest.approx(7 * np.exp(0.25))  # Of exp(a²).


def test_dense_output_and_a_root_of_it():
    def f(p):
        dense = solve_ivp(logistic, (0, 3), [0.2], args=(p[0],), dense_output=True, **TIGHT).sol
        return np.append(
            dense(p[1] * T[::-1])[0], optimize.brentq(lambda t: dense(t)[0] - 0.5, 0, 3)
        )

    def exact(p):
        return np.append(sigmoid(p[0], 0.2, p[1] * T[::-1]), np.log(4) / p[0])

    assert_jacobian(f, exact, [1.5, 1.1])


def test_a_state_at_rest_has_an_accurate_sensitivity():
    def f(a):
        return solve_ivp(lambda t, y: [y[1], a * np.sin(7 * t) - 25 * y[0]], (0, 3), [0, 0]).y[
            0, -1
        ]

    assert wg.grad(f)(0.0) == pytest.approx((np.sin(21) - 1.4 * np.sin(15)) / -24, rel=1e-5)


def test_stiff_kinetics():
    def robertson(t, y, k):
        slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return [back - slow, slow - back - fast, fast]

    def f(p, method="BDF", rtol=1e-4, atol=1e-8):
        k = np.exp(p) * [0.04, 3e7, 1e4]
        options = {"t_eval": [1, 1e2, 1e4], "args": (k,), "rtol": rtol, "atol": atol}
        return solve_ivp(robertson, (0, 1e4), [1, 0, 0], method, **options).y[0]

    assert_jacobian(f, lambda p: f(p, "LSODA", 1e-11, 1e-15), np.zeros(3))


def test_complex_state_in_single_precision():
    def f(w):
        return solve_ivp(lambda t, y: -1j * w * y, (0, 2), [1 + 0j], vectorized=True).y[0, -1].real

    found = wg.grad(f)(np.float32(1.5))
    assert found.dtype == np.float32 and found == pytest.approx(-2 * np.sin(3), rel=1e-3)


def test_many_parameters_by_the_adjoint():
    rng = np.random.default_rng(0)
    x, v, w = rng.normal(size=(3, 9, 8)) / 3

    def loss(y):
        return np.sum(np.sin(y + w[:5].T))

    def f(x):
        return loss(solve_ivp(lambda t, y: x[1:] @ y, (0, 2), x[0], t_eval=T, **TIGHT).y)

    def exact(x):
        return loss(np.stack([expm(x[1:] * t) @ x[0] for t in T], axis=1))

    gradient, product = wg.grad_and_hvp(f)(x, v)
    assert np.sum(gradient * v) == pytest.approx(slope(exact, x, v), rel=1e-8)
    assert wg.pushforward(f)(x, v) == pytest.approx(slope(exact, x, v), rel=1e-8)
    assert np.sum(product * w) == pytest.approx(slope(lambda x: slope(exact, x, v), x, w), rel=1e-6)
    np.testing.assert_allclose(wg.pullback(wg.grad(f))(x, v), product, atol=1e-8)


@pytest.mark.parametrize("n", [20, 160], ids=["forward", "adjoint"])
def test_a_large_stiff_system(n):
    laplacian = n * n * (np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n))
    start, (k, v) = np.sin(np.arange(n) / 9), 1 + np.sin(np.arange(2 * n)).reshape(2, n) / 2

    def f(k):
        return solve_ivp(lambda t, u: k * (laplacian @ u), (0, 0.1), start, "BDF").y[:, -1].sum()

    expected = slope(lambda k: np.sum(expm(0.1 * k[:, None] * laplacian) @ start), k, v)
    assert wg.grad(f)(k) @ v == pytest.approx(expected, rel=1e-6)


def test_a_terminal_event():
    def flight(p):
        def landing(t, y):
            return y[0] - p[2]

        landing.terminal, landing.direction = True, -1
        found = solve_ivp(lambda t, y: [y[1], -p[0]], (0, 9), [0, p[1]], events=landing)
        return np.array(
            [found.t_events[0][0], found.t[-1], found.y_events[0][0, 1], found.y[1, -1]]
        )

    def exact(p):
        speed = np.sqrt(p[1] ** 2 - 2 * p[0] * p[2])
        return np.repeat([(p[1] + speed) / p[0], -speed], 2)

    assert_jacobian(flight, exact, [9.8, 5, -1])
    assert_hessian(lambda p: flight(p)[0], lambda p: exact(p)[0], [9.8, 5, -1])


def test_repeated_events():
    def crossings(k):
        found = solve_ivp(
            lambda t, y: [y[1], -k * y[0]], (0, 5), [1, 0], events=lambda t, y: y[0], **TIGHT
        )
        return found.t_events[0]

    times = np.pi * (np.arange(3) + 0.5) / 2
    np.testing.assert_allclose(wg.derivative(crossings)(4.0), -times / 8, rtol=1e-7)


@pytest.mark.parametrize("padding", [0, 80], ids=["forward", "adjoint"])
def test_jumps_that_move_with_a_parameter_and_with_the_state(padding):
    def f(p):
        def rate(t, y):
            return (t > p[1]) * (p[0] if y[0] < p[2] else 3.0) + np.sum(p[3:] * y)

        return solve_ivp(rate, (0, 2), [0.0], max_step=0.1).y[0, -1]

    a, start, level = 2.0, 0.4, 1.0
    p = np.array([a, start, level] + [0] * padding)
    np.testing.assert_allclose(wg.grad(f)(p)[:3], [3 * level / a**2, -3, 1 - 3 / a], rtol=1e-6)
    with pytest.raises(wg.TraceError, match="higher derivative across a jump"):
        wg.hvp(f)(p, np.ones_like(p))


def test_periodic_pulses():
    def dosed(period):
        return odeint(lambda y, t: t * (t % period < 0.2), 0.0, [0, 2], hmax=0.05)[1, 0]

    assert wg.grad(dosed)(0.53) == pytest.approx(0.2 * (1 + 2 + 3), rel=1e-6)


def test_a_kink_to_second_order():
    def f(p):
        return odeint(lambda y, t: -max(y[0], p[1]), [p[0]], [0, 2], **TIGHT)[1, 0]

    def exact(p):
        return p[1] * (1 - (2 - np.log(p[0] / p[1])))

    assert_hessian(f, exact, [2, 0.7])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_discarded_branch_and_a_tank_that_empties():
    def level(p):
        return odeint(lambda h, t: np.where(h > 0, -p[0] * np.sqrt(h), 0), p[1], T, **TIGHT)[:, 0]

    assert_jacobian(level, lambda p: np.maximum(np.sqrt(p[1]) - p[0] * T / 2, 0) ** 2, [1, 0.5])


def test_jumps_that_coincide():
    def handover(p):
        return odeint(lambda y, t: 2.0 * (t < p[0]) + p[2] * (t >= p[1]), 0, [0, 2])[1, 0]

    def twins(p):
        return odeint(lambda y, t: np.where(y < p, 1, 3), [0, 0], [0, 2])[1] @ [1, 10]

    for second in 2, 5:
        np.testing.assert_allclose(wg.grad(handover)([0.7, 0.7, second]), [2, -second, 1.3], 1e-6)
    np.testing.assert_allclose(wg.grad(twins)(np.ones(2)), [-2, -20], 1e-6)


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (lambda t, y, p: 0.5 - p[0] * np.sign(y), "slides"),
        (lambda t, y, p: np.argsort(np.append(p, y))[0] + 1.0, "sort"),
    ],
)
def test_refused_jumps(rate, message):
    def f(p):
        return solve_ivp(rate, (0, 2), [0.5], args=(p,), atol=1e-2).y[0, -1]

    with pytest.raises(wg.TraceError, match=message):
        wg.grad(f)(np.ones(2))


def test_failures():
    def blows_up(a):
        found = solve_ivp(lambda t, y: a * y * y, (0, 2), [1.0], t_eval=T)
        return found.y[0, -1], (found.success, found.t)

    prepared = wg.prepare(wg.grad(blows_up, has_aux=True), 0.1, backend="numpy")
    for a, end, succeeds in (0.1, 2, True), (0.7, 1, False):
        derivative, (success, t) = prepared(a)
        assert (success, t[-1]) == (succeeds, end)
        assert derivative == pytest.approx(end / (1 - a * end) ** 2, rel=1e-5)
    with pytest.warns(ODEintWarning, match="Excess work"):
        assert np.isnan(
            wg.grad(lambda a: odeint(logistic, 0.2, T, (a,), mxstep=3, tfirst=True)[1, 0])(9.0)
        )


def test_restarts_in_a_loop_prepared_and_mapped():
    def f(k):
        y, t = np.ones(1), 0.0
        for _ in range(5):
            y, t = solve_ivp(lambda t, y: -k * y, (t, t + 0.3), y, **TIGHT).y[:, -1] + 1, t + 0.3
        return y[0]

    k = np.array([0.5, 4.0])
    expected = sum(-0.3 * n * np.exp(-0.3 * n * k) for n in range(1, 6))
    prepared = wg.prepare(wg.grad(f), 1.0)
    assert "kept as a loop" in wg.explain(prepared)
    np.testing.assert_allclose([prepared(x) for x in k], expected, rtol=1e-7)
    np.testing.assert_allclose(wg.vmap(wg.grad(f))(k), expected, rtol=1e-7)


@pytest.mark.parametrize("format", ["dia", "csc", None])
def test_a_stiff_solve_takes_a_sparse_jacobian(format):
    L, y0 = sparse.diags_array([1, -2.0, 1], offsets=[-1, 0, 1], shape=(4, 4)), np.arange(4.0)

    def last(k):
        def rate(t, y):
            return k * (L @ y)

        own = wg.jacobian(rate, 1, sparse=True)
        jac = (lambda t, y: (k * L).asformat(format)) if format else own
        return solve_ivp(rate, (0, 1), y0, "Radau", jac=jac).y[0, -1]

    value, found = wg.value_and_grad(last)(0.7)
    assert value == pytest.approx(last(0.7), rel=1e-12)
    assert found == pytest.approx((L @ expm(0.7 * L.toarray()) @ y0)[0], rel=1e-6)
