"""Callbacks whose arms cannot be merged, and sparse solves inside callbacks."""

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import quad, solve_ivp
from scipy.linalg import solve_banded
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

import wengert as wg


def end_of(rate, y0=(0.0,)):
    return solve_ivp(rate, (0, 1), y0, max_step=0.02, rtol=1e-8, atol=1e-10).y[0, -1]


@pytest.mark.parametrize(("n", "orders"), [(7, [1]), (2, [1, -1])])
def test_a_schedule_that_is_searched_with_break(n, orders):
    def infused(rates, starts):
        def rate(t, y):
            for dose in [{"start": starts[k], "rate": rates[k]} for k in range(n)]:
                if dose["start"] <= t < dose["start"] + 0.05:
                    return dose["rate"] - y
            return -y

        return end_of(rate)

    slope, rates = wg.jit(wg.grad(infused, (0, 1))), 1.0 + np.arange(n)
    for starts in (rates[::order] / 10 for order in orders):
        each = np.exp(starts - 1) * np.expm1(0.05)
        np.testing.assert_allclose(slope(rates, starts), [each, rates * each], rtol=1e-6)


def test_a_named_regime_has_its_jump():
    def level(k):
        return end_of(lambda t, y: [{"low": k, "high": 3}["low" if y[0] < 0.5 else "high"]])

    assert wg.grad(level)(2.0) == pytest.approx(3 * 0.5 / 2**2)


def test_lists_of_any_length_and_generators():
    def area(a):
        def height(t):
            ramps = [a * (t - s) for s in (0.25, 0.5) if s <= t]
            return sum(ramps) + next(h for end, h in ((0.5, 1), (2, a**2)) if t < end)

        return quad(height, 0, 1, points=[0.25, 0.5])[0]

    assert wg.grad(area)(3.0) == pytest.approx((0.75**2 + 0.5**2) / 2 + 3)
    assert wg.derivative(area, 2)(3.0) == pytest.approx(1)


def test_a_list_that_a_kept_loop_filters():
    def area(knots):
        return quad(lambda t: len([k for k in knots if k < t]), 0, 1, points=knots)[0]

    np.testing.assert_allclose(wg.grad(area)(np.array([0.2, 0.7, 0.4, 0.5, 0.9])), -1)


def test_a_path_that_raises():
    def root(a):
        return brentq(lambda x: next(k * x for k in (1, 2) if x < k) - a, 0, a / 2 + 0.4)

    slope = wg.jit(wg.grad(root))
    assert slope(3.0) == pytest.approx(0.5)
    with pytest.raises(StopIteration):
        slope(3.5)


def test_a_print_matters_only_if_it_happens(capsys):
    def last(k, late):
        def rate(t, y):
            if t > late:
                print("late", t)
            return [k]

        return end_of(rate)

    slope = wg.jit(wg.value_and_grad(last))
    assert slope(2.0, 5.0) == pytest.approx((2, 1)) and not capsys.readouterr().out
    with pytest.raises(wg.TraceError, match="prints"):
        slope(2.0, 0.99)


@pytest.mark.parametrize(
    "divide",
    [
        lambda d, b: spsolve(sparse.diags_array(d).tocsc(), b),
        lambda d, b: solve_banded((1, 1), np.array([0 * d, d, 0 * d]), b),
    ],
)
def test_a_factorisation_is_no_discontinuity(divide):
    slope = wg.grad(lambda k: end_of(lambda t, y: divide(y, np.full(3, k)), np.ones(3)))
    assert slope(4.0) == pytest.approx(1 / 3)  # y is sqrt(1 + 2 k t).


@pytest.mark.parametrize(
    "pick",
    [
        lambda a, k: [{"k": a}, {"k": 1}, {"k": a**2}][k - 3]["k"],
        lambda a, k: {0: a, 2: a**2}.get(k, 1),
        lambda a, k: a if k in {0, 7} else {1: 1, 2: a**2}[k],
    ],
)
def test_a_computed_integer_as_a_key(pick):
    slope = wg.grad(lambda a: quad(lambda t: pick(a, int(t)), 0, 3, points=[1, 2])[0])
    assert slope(3.0) == pytest.approx(7)


class Tank:
    def __init__(self, k):
        self.k, self.flow = k, np.zeros(1)

    def rate(self, t, y):
        self.flow = self.k * y
        return -self.flow

    def half_life(self, event):
        event.terminal = True
        return solve_ivp(self.rate, (0, 9), [1.0], events=event, rtol=1e-9, atol=1e-9).t[-1]


def test_a_callback_that_stores_an_array_beside_an_event():
    def half_life(k, tank):
        tank.k = k
        return tank.half_life(lambda t, y: y[0] - 0.5)

    traced, plain = Tank(0), Tank(0)
    assert wg.grad(half_life)(2.0, traced) == pytest.approx(-np.log(2) / 4)
    half_life(2.0, plain)
    np.testing.assert_allclose(traced.flow, plain.flow, rtol=1e-9)


def test_what_an_earlier_call_stored_is_refused():
    def by_event(k):
        tank = Tank(k)
        return tank.half_life(lambda t, y: y[0] - 0.5 + 0.01 * tank.flow[0])

    def lagging(k):
        tank = Tank(k)
        return end_of(lambda t, y: 0.01 * tank.flow + tank.rate(t, y), [1.0])

    for f, cause in (by_event, "another might read"), (lagging, "earlier calls"):
        with pytest.raises(wg.TraceError, match=cause):
            wg.grad(f)(2.0)


def test_a_sparse_jacobian_with_two_patterns_is_refused():
    def last(k):
        def jac(t, y):
            return sparse.csc_array(([-k], ([0], [0] if t < 0.5 else [1])), shape=(2, 2))

        return solve_ivp(lambda t, y: -k * y, (0, 1), [1, 1], "BDF", jac=jac).y[0, -1]

    with pytest.raises(wg.TraceError, match="that is jac"):
        wg.grad(last)(1.0)
