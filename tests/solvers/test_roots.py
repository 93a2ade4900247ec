"""Root finders and minimisers, against differences of SciPy's own results and closed forms."""

import math

import numpy as np
import pytest
from rule_checks import Case, rule_test, uniform
from scipy import optimize

import wengert as wg

P = uniform(0.5, 1.5, 2)
ANOMALIES = np.linspace(0.1, 3, 5)
T = np.linspace(0, 3, 7)


def cubic(x, a, b):
    return x**3 + a * x - b


def bracketing(p):
    finders = [optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748]
    roots = [find(cubic, 0, 3, args=(p[0], p[1]), xtol=1e-15) for find in finders]
    x, report = optimize.brentq(lambda x: x - p[0] * math.exp(-x), 0, 3, full_output=True)
    return roots, x, report.root, report.converged


def open_methods(p):
    secant = optimize.newton(cubic, p[0], args=p, tol=1e-13)
    kepler = optimize.newton(
        lambda e: e - p[0] / 2 * np.sin(e) - ANOMALIES,
        ANOMALIES,
        lambda e: 1 - p[0] / 2 * np.cos(e),
    )
    complex_root = optimize.newton(
        lambda z: z * z + p[0] * z + p[1] + 1, 1j, lambda z: 2 * z + p[0]
    )
    both = optimize.root_scalar(lambda x: (x**3 - p[1], 3 * x**2), x0=1, fprime=True)
    return secant, kepler, complex_root, both.root


def circle_and_cubic(x, a, b):
    return [x[0] ** 2 + x[1] ** 2 - a, x[0] - b * x[1] ** 3]


def systems(p):
    x = optimize.fsolve(circle_and_cubic, [1, 1], args=(p[0], p[1]), xtol=1e-12)
    result = optimize.root(circle_and_cubic, [1, 1], args=(p[1], p[0]), method="lm", tol=1e-14)
    fixed = optimize.fixed_point(lambda x: np.cos(p * x[::-1]) / 2, [0.4, 0.4], xtol=1e-14)
    return x, result.x, result.success, fixed


def in_a_loop(p):
    x, path = 1.0, np.zeros(6)
    for i in range(6):
        path[i] = x = optimize.brentq(cubic, 0, 9, args=(p[0], x + i * p[1]), xtol=1e-15)
    return path


test_rule = rule_test(
    [Case(f.__name__, f, P) for f in (bracketing, open_methods, systems, in_a_loop)]
)


@pytest.mark.parametrize("method", ["hybr", "broyden1", "krylov", "df-sane"])
def test_root_gives_scipys_result(method):
    def solve(a):
        return optimize.root(lambda x: x + 0.1 * x[::-1] - a, [0.0, 0.0], method=method, tol=1e-12)

    a = np.array([1.0, 2.0])
    ours, theirs = wg.jit(solve, backend="numpy")(a), solve(a)
    assert (type(ours), list(ours)) == (type(theirs), list(theirs))
    assert (ours.message, ours.nfev) == (theirs.message, theirs.nfev)
    expected = np.linalg.inv([[1, 0.1], [0.1, 1]])
    np.testing.assert_allclose(wg.jacobian(lambda a: solve(a).x)(a), expected)


def test_third_derivative_and_single_precision():
    def square_root(a):
        return optimize.brentq(lambda x: x * x - a, 0, 3)

    assert wg.derivative(square_root, 3)(4.0) == pytest.approx(3 / 8 / 4**2.5)
    slope = wg.grad(square_root)(np.float32(4))
    assert slope.dtype == np.float32 and slope == pytest.approx(0.25)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda a: optimize.fsolve(lambda x: x * x + a, 2.0)[0],
        lambda a: optimize.newton(lambda x: x * x - a, 100.0, maxiter=2, disp=False),
        lambda a: optimize.brentq(lambda x: np.sign(x - a) + 0.1 * x, -3, 3),
        lambda a: optimize.newton(lambda x: x + 0.1 * x[::-1] - a, np.zeros(2), np.ones_like)[0],
        lambda a: optimize.minimize_scalar(lambda x: abs(x - a) + 0.1 * x * x).x,
    ],
    ids=["no root", "stopped early", "jump", "coupled", "kink"],
)
def test_what_is_no_regular_solution_has_no_plausible_derivative(solve):
    value, slope = wg.value_and_grad(solve)(1.0)
    assert value == pytest.approx(solve(1.0), abs=1e-3)
    assert np.isnan(slope) and np.isnan(wg.derivative(solve)(1.0))


def test_a_failure_is_reported_as_scipy_reports_it():
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        wg.jit(lambda a: optimize.fsolve(lambda x: x * x + a, 2.0), backend="numpy")(1.0)
    with pytest.raises(RuntimeError, match="Failed to converge after 2"):
        wg.grad(lambda a: optimize.newton(lambda x: x * x - a, 100.0, maxiter=2))(1.0)


def test_minimum_and_its_value():
    def inner(a):
        result = optimize.minimize(lambda x: np.sum(np.exp(x) - a * x), np.zeros(2))
        return result.x, result.fun

    a = np.array([2.0, 3.0])
    by_x, by_value = wg.jacobian(inner)(a)
    np.testing.assert_allclose(by_x, np.diag(1 / a), rtol=1e-4)
    np.testing.assert_allclose(by_value, -np.log(a), rtol=1e-4)
    np.testing.assert_allclose(wg.hessian(lambda a: inner(a)[1])(a), np.diag(-1 / a), rtol=1e-4)


def test_an_active_bound_holds_its_entry():
    def inner(p):
        def objective(x):
            return (x[0] - 5 * p[0]) ** 2 + (x[1] - p[0] * x[0]) ** 2

        return optimize.minimize(objective, [0.0, 0.0], bounds=[(None, p[1]), (0, None)]).x

    def scalar(high):
        return optimize.minimize_scalar(lambda x: (x - 5) ** 2, bounds=(0, high)).x

    found = wg.jacobian(inner)(np.array([1.5, 2.0]))  # The minimum is (p[1], p[0] p[1]).
    np.testing.assert_allclose(found, [[0, 1], [2, 1.5]], atol=1e-6)
    assert wg.grad(scalar)(2.0) == pytest.approx(1)


def test_fits_are_linear_in_the_data_of_a_linear_model():
    design, sigma = np.stack([T, np.ones(7)], axis=1), 1 + T

    def fits(y):
        line = optimize.curve_fit(lambda t, a, b: a * t + b, T, y, sigma=sigma)[0]
        return line, optimize.least_squares(lambda c: (design @ c - y) / sigma, [0, 0]).x

    for found in wg.jacobian(fits)(np.sin(T)):
        np.testing.assert_allclose(found, np.linalg.pinv(design / sigma[:, None]) / sigma)


def test_cobyla_and_covariances_are_refused():
    def constrained(a):
        equality = {"type": "eq", "fun": lambda x: x[0] - a}
        return optimize.minimize(
            lambda x: x @ x, [1.0, 1.0], method="COBYLA", constraints=equality
        ).fun

    with pytest.raises(wg.TraceError, match="constraints"):
        wg.grad(constrained)(2.0)
    with pytest.raises(wg.TraceError, match="iterations"):
        wg.grad(lambda y: optimize.curve_fit(lambda t, a: a * t, T, y)[1][0, 0])(np.sin(T))
