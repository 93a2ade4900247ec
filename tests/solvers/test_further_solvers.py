"""Boundary value problems, constrained minima, roots of splines and the older interfaces."""

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize

import wengert as wg

GRID = np.linspace(0, 1, 6)


def fin(m, length):
    def rate(x, y):
        return np.vstack([y[1], m * m * y[0]])

    def ends(a, b):
        return np.array([a[0] - 1, b[1]])

    return integrate.solve_bvp(rate, ends, length * GRID, np.ones((2, 6)), tol=1e-6)


def test_boundary_value_problem():
    def tip(p):
        return fin(*p).sol(p[1])[0]

    p, slope = np.array([1.5, 0.8]), -np.tanh(1.2) / np.cosh(1.2)
    gradient = wg.prepare(wg.value_and_grad(tip), p + 0.5, backend="numpy")
    assert gradient(p)[0] == pytest.approx(tip(p), rel=1e-12)
    np.testing.assert_allclose(gradient(p)[1], slope * p[::-1], rtol=1e-5)
    curvature = wg.derivative(lambda m: fin(m, 1.0).y[0, -1], 2)(1.2)
    assert curvature == pytest.approx((2 * np.tanh(1.2) ** 2 - 1) / np.cosh(1.2), rel=1e-5)


def test_eigenvalue_of_a_boundary_value_problem():
    def frequency(density):
        return integrate.solve_bvp(
            lambda x, y, p: [y[1], -density * p[0] ** 2 * y[0]],
            lambda a, b, p: [a[0], b[0], a[1] - 1],
            GRID,
            [np.sin(3 * GRID) / 3, np.cos(3 * GRID)],
            p=[3.0],
            tol=1e-6,
        ).p[0]

    assert wg.grad(frequency)(1.0) == pytest.approx(-np.pi / 2, rel=1e-5)


def test_minimum_variance_portfolio():
    def weights(variances):
        constraints = [
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            {"type": "ineq", "fun": lambda w, most: most - w[1:], "args": (0.9,)},
        ]
        bounds = [(0, variances[0] / 4), (0, None), (0, None)]
        start = np.full(3, 0.2)
        return optimize.minimize(
            lambda w: variances @ w**2, start, bounds=bounds, constraints=constraints, tol=1e-14
        ).x

    # The first weight is at its bound, and the others share the rest in inverse proportion.
    expected = [[0.25, 0, 0], [-0.15, -0.09, 0.06], [-0.1, 0.09, -0.06]]
    np.testing.assert_allclose(wg.jacobian(weights)(np.array([1.0, 2, 3])), expected, atol=1e-6)


def bowl(a):
    return lambda x: np.sum((x - a * a) ** 2)


SQUARES = {
    "fmin": lambda a: optimize.fmin(bowl(a), [1.0], xtol=1e-9, disp=False)[0],
    "fmin_bfgs": lambda a: optimize.fmin_bfgs(bowl(a), [1.0], disp=False, full_output=True)[0][0],
    "fminbound": lambda a: optimize.fminbound(bowl(a), 0, 9),
    "brent": lambda a: optimize.brent(bowl(a)),
    "leastsq": lambda a: optimize.leastsq(lambda x: x * GRID - a * a * GRID, 1.0)[0][0],
    "broyden1": lambda a: optimize.broyden1(lambda x: x - a * a, [1.0])[0],
    "approx_fprime": lambda a: optimize.approx_fprime([1], lambda x: a * a * x[0], 0.1)[0],
    "PPoly": lambda a: interpolate.CubicSpline(4 * GRID, 4 * GRID).solve(a * a, extrapolate=False)[
        0
    ],
    "sproot": lambda a: interpolate.sproot(interpolate.splrep(4 * GRID, 4 * GRID - a * a))[0],
    "spline": lambda a: interpolate.UnivariateSpline(a * GRID * 2, GRID - a / 2, s=0).roots()[0],
}


@pytest.mark.parametrize("name", SQUARES)
def test_solution_that_is_a_square(name):
    square = SQUARES[name]
    value, slope = wg.value_and_derivative(square)(1.3)
    assert value == pytest.approx(square(1.3), rel=1e-9)
    assert [slope, wg.derivative(square, 2)(1.3)] == pytest.approx([2.6, 2], rel=1e-5)
