"""What a solver's callback may read, change and raise."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq

import wengert as wg

SETTINGS = {"power": 2.0}


class Spring:
    """It counts its calls, and fills the same array in each."""

    def __init__(self, stiffness):
        self.stiffness, self.calls, self.rates = stiffness, 0, np.zeros(2)

    def __call__(self, t, y, mass):
        self.calls += 1
        self.force = -self.stiffness * y[0]
        self.rates[0], self.rates[1] = y[1], self.force / mass
        return self.rates


def test_what_it_reads_is_never_stale(monkeypatch):
    def f(a):
        return brentq(lambda x: x ** SETTINGS["power"] - a, 0, 9)

    prepared = wg.prepare(wg.grad(f), 2.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", wg.RetraceWarning)
        for power in np.linspace(2, 3, 12).tolist():
            monkeypatch.setitem(SETTINGS, "power", power)
            assert prepared(power) == pytest.approx(power ** (1 / power - 2))


@pytest.mark.parametrize(
    "solve",
    [
        lambda spring, m: solve_ivp(spring, (0, 1), [1.0, 0], args=(m,)).y[0, -1],
        lambda spring, m: odeint(spring, [1.0, 0], [0, 1], args=(m,), tfirst=True)[1, 0],
    ],
    ids=["solve_ivp", "odeint"],
)
def test_counters_and_scratch_space_end_as_in_a_plain_call(solve):
    ours, theirs = Spring(3.0), Spring(3.0)
    prepared = wg.prepare(wg.value_and_grad(solve, 1), ours, 1.0, backend="numpy")
    assert ours.calls == 0
    for mass in 1.0, 2.0:
        value, derivative = prepared(ours, mass)
        frequency = math.sqrt(3 / mass)
        assert value == pytest.approx(solve(theirs, mass), rel=1e-12)
        assert derivative == pytest.approx(math.sin(frequency) * frequency / (2 * mass), rel=1e-6)
        assert (ours.calls, ours.force) == (theirs.calls, pytest.approx(theirs.force))
        np.testing.assert_allclose(ours.rates, theirs.rates)


def remembering(a, log):
    def f(x):
        log[0] = log[0] / 2 + x
        return x - a + log[0] / 1000

    return brentq(f, 0, 3)


def appending(a, log):
    return brentq(lambda x, log: log.append(x) or x - a, 0, 3, args=(log,))


@pytest.mark.parametrize("f", [remembering, appending])
def test_other_effects_happen_and_have_no_derivative(f):
    ours, theirs = [0.0], [0.0]
    assert wg.jit(f, backend="numpy")(1.0, ours) == f(1.0, theirs)
    assert ours == theirs
    with pytest.raises(wg.TraceError, match="callback"):
        wg.grad(f)(1.0, [0.0])


def test_a_write_to_the_state_is_followed_while_it_changes_nothing():
    def f(k, start):
        def rate(y, t):
            y[y < 0] = 0
            return -k * y

        return odeint(rate, [start], [0, 1])[1, 0]

    assert wg.grad(f)(2.0, 1.0) == pytest.approx(-math.exp(-2))
    with pytest.raises(wg.TraceError, match="argument stays"):
        wg.grad(f)(2.0, -1.0)


def picky(x, a):
    if x < a:
        raise RuntimeError(f"{x} is too small")
    return x - 2 * a


@pytest.mark.parametrize(
    ("f", "kind", "message"),
    [
        (lambda a: brentq(lambda x: x - 4 * a, 1, 5), ValueError, "different signs"),
        (lambda a: brentq(lambda x: math.log(x - a), 1, 5), ValueError, "domain|positive"),
        (lambda a: brentq(picky, 1, 5, args=a), RuntimeError, "1.0 is too small"),
        (lambda a: quad(lambda x: 1 / (x - float(a)), 1, 2)[0], ZeroDivisionError, "zero"),
    ],
)
def test_errors_are_pythons_own(f, kind, message):
    prepared = wg.prepare(wg.grad(f), 0.6)
    assert prepared(0.6) == pytest.approx((f(0.6001) - f(0.5999)) / 0.0002, rel=1e-6)
    with pytest.raises(kind, match=message):
        prepared(1.5)


def test_errors_can_be_caught():
    def f(a):
        try:
            return brentq(lambda x: x * x - a, 0, 2)
        except ValueError:
            return a * a

    prepared = wg.prepare(wg.grad(f), 2.0, backend="numpy")
    assert [prepared(a) for a in (1.0, 9.0, 10.0, 1.0)] == pytest.approx([0.5, 18, 20, 0.5])


def test_a_derivative_within_the_callback_and_a_reused_pullback():
    def position(k):
        def rate(t, z):
            by_position, by_momentum = wg.grad(lambda z: z[1] ** 2 / 2 + k * z[0] ** 2 / 2)(z)
            return [by_momentum, -by_position]

        return solve_ivp(rate, (0, 1), [1.0, 0]).y[0, -1]

    _, pull = wg.vjp(position, 1.0)
    for weight in 1.0, 2.0:
        assert pull(weight)[0] == pytest.approx(-weight * math.sin(1) / 2)


def test_threads():
    def f(k):
        return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0]).y[0, -1]

    prepared, k = wg.prepare(wg.grad(f), 1.0), np.linspace(0.5, 5, 16)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(prepared, k.tolist())), -np.exp(-k), rtol=1e-5)


def largest_in_a_loop(roots):
    largest = -np.inf
    for z in roots:
        if np.isreal(z) and z.real > largest:
            largest = z.real
    return largest


@pytest.mark.parametrize(
    "largest",
    [
        lambda roots: max(roots[np.isreal(roots)].real),
        lambda roots: np.max(roots[(abs(roots.imag) < 1e-9) & (roots > 0)]).real,
        largest_in_a_loop,
    ],
)
def test_a_callback_picks_among_roots_that_are_real_only_sometimes(largest):
    def constant_term(p):  # 2 is a root of z³ - p z - t where t = 8 - 2 p.
        return brentq(lambda t: largest(np.roots([1, 0, -p, -t])) - 2, 0.1, 20)

    assert wg.value_and_grad(constant_term)(1.0) == pytest.approx((6, -2))


def test_a_switch_so_steep_that_its_exponential_overflows():
    def area(start):
        return quad(lambda t: t / (1 + np.exp(500 * (start - t))), -1, 2, points=[1])[0]

    def amount(start):
        def rate(t, y):
            return [t / (1 + np.exp(500 * (start - t)))]

        return solve_ivp(rate, (-1, 2), [0.0], rtol=1e-9, atol=1e-11, max_step=0.1).y[0, -1]

    for f in area, amount:  # 2 - start² / 2, less a constant.
        assert [wg.grad(f)(1.0), wg.hessian(f)(1.0)] == pytest.approx([-1, -1], rel=1e-5)
