"""Functions of a matrix, and matrix equations."""

import math

import numpy as np
import pytest
import scipy.linalg as sl
from rule_checks import Case, normal, rule_test, uniform

import wengert as wg


def near(centre, *shape, dtype=float):
    return lambda rng: (centre + 0.2 * normal(*shape, dtype=dtype)(rng)).astype(dtype)


TURN = np.array([[-1.0, 3, 0], [-3, -1, 0], [0, 0, 2]])  # A complex pair in the left half-plane.
SIGNS = np.diag([-2.0, 1, 3])
EYE = np.eye(3)


def symmetric(a):
    return a + a.conj().T


def riccati(a, b, q, r):
    return sl.solve_continuous_are(a, b, symmetric(q), r.real + 3)


def general_riccati(a, b, q, e):
    return sl.solve_discrete_are(a, b, symmetric(q), np.eye(2) + b.T @ b, e, 0.1 * b, False)


CASES = [
    Case("expm", lambda a: sl.expm(3 * a), normal(2, 3, 3)),
    Case("tanm", sl.tanm, near(0.5 * EYE, 3, 3, dtype=np.float32)),
    Case("expm_frechet", sl.expm_frechet, normal(2, 2), normal(2, 2, dtype=complex)),
    Case("sqrtm", lambda a: (sl.sqrtm(a), sl.signm(a)), near(TURN, 2, 3, 3)),
    Case("on_the_cut", sl.sqrtm, near(SIGNS, 3, 3)),
    Case("logm", sl.logm, near(TURN, 3, 3)),
    Case("power", sl.fractional_matrix_power, near(EYE, 3, 3, dtype=complex), uniform(-2, 2)),
    Case(
        "linear_equations",
        lambda a, b, q: (
            sl.solve_sylvester(a, b, q[:, :2]),
            sl.solve_continuous_lyapunov(a, q),
            sl.solve_discrete_lyapunov(a, q),
            sl.solve_discrete_lyapunov(a, q, "bilinear"),
        ),
        near(4 * EYE, 3, 3, dtype=complex),
        normal(2, 2),
        normal(3, 3),
    ),
    Case("riccati", riccati, near(-EYE, 3, 3), normal(3, 1), near(EYE, 3, 3), uniform(0, 1)),
    Case(
        "general_riccati",
        general_riccati,
        near(0.2 * EYE, 3, 3, dtype=complex),
        normal(3, 2),
        near(2 * EYE, 3, 3),
        near(2 * EYE, 3, 3),
    ),
]

test_rule = rule_test(CASES)

JORDAN = np.eye(3, k=1)
# Each function with its derivatives at 2.
TAYLOR = [
    (sl.expm, lambda k: math.exp(2)),
    (sl.sqrtm, lambda k: math.prod(0.5 - j for j in range(k)) * 2 ** (0.5 - k)),
    (sl.logm, lambda k: -math.factorial(k - 1) / (-2) ** k),
]


@pytest.mark.parametrize(("function", "derivative"), TAYLOR)
def test_repeated_and_defective_eigenvalues(function, derivative):
    """At 2 I + N, with N³ = 0, the derivative along E is a finite sum of terms Nⁱ E Nʲ."""
    e, power = np.arange(9.0).reshape(3, 3) ** 2, np.linalg.matrix_power
    push = wg.jit(wg.pushforward(function))
    for n in (0 * JORDAN, JORDAN.T):
        expected = sum(
            derivative(i + j + 1) / math.factorial(i + j + 1) * power(n, i) @ e @ power(n, j)
            for i, j in np.ndindex(3, 3)
        )
        np.testing.assert_allclose(push(2 * EYE + n, e), expected, rtol=1e-12, atol=1e-12)


def test_one_program_serves_the_exponential_at_every_norm():
    traces = []

    def f(a):
        return sl.expm(a)

    a, e = TURN - 2 * EYE + JORDAN, np.arange(9.0).reshape(3, 3)
    push = wg.prepare(wg.pushforward(f), a, e)
    for scale in (0, 1e-9, 0.1, 1, 30, 1e3):
        expected = sl.expm_frechet(scale * a, e)[1]
        np.testing.assert_allclose(push(scale * a, e), expected, atol=1e-11 * abs(expected).max())
        traces.append(wg.explain(push))
    assert len(set(traces)) == 1


def test_the_exponential_keeps_slow_rates_beside_fast_ones():
    def survivors(rates):
        slow, middle, fast = rates
        return np.diag(sl.expm(np.array([[-slow, 0, 0], [slow, -middle, 0], [0, middle, -fast]])))

    rates = np.array([1e-3, 200, 1e14])
    expected = np.diag(-np.exp(-rates))
    np.testing.assert_allclose(wg.jacobian(survivors)(rates), expected, rtol=1e-12, atol=1e-300)


def test_the_dtype_follows_the_eigenvalues():
    prepared = wg.prepare(lambda a: (sl.sqrtm(a), sl.fractional_matrix_power(a, 0.5)), EYE)
    for a in (EYE + JORDAN, SIGNS + JORDAN, TURN):
        for found, expected in zip(prepared(a), (sl.sqrtm(a), sl.fractional_matrix_power(a, 0.5))):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(found, expected, atol=1e-13)


def test_a_whole_exponent():
    power = wg.jit(sl.fractional_matrix_power)
    np.testing.assert_array_equal(power(JORDAN, 2.0), JORDAN @ JORDAN)
    slope = wg.derivative(lambda t: sl.fractional_matrix_power(TURN, t))(2.0)
    np.testing.assert_allclose(slope, TURN @ TURN @ sl.logm(TURN), atol=1e-12)


def test_the_logarithm_of_a_singular_matrix_has_no_derivative():
    with pytest.raises(wg.TraceError, match="singular"):
        wg.grad(lambda a: sl.logm(a).sum())(np.diag([1.0, 0.0]))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_infinite_slope_of_the_root_is_not_made_finite(backend):
    gradient = wg.jit(wg.grad(lambda a: sl.sqrtm(a)[1, 1]), backend=backend)
    assert not np.isfinite(gradient(np.diag([1.0, 0.0]))[1, 1])


def test_a_system_that_cannot_be_stabilised():
    def cost(b):
        return sl.solve_continuous_are(np.eye(2), np.diag(b), np.eye(2), np.eye(2))[0, 0]

    gradient = wg.prepare(wg.grad(cost), np.ones(2))
    with pytest.raises(np.linalg.LinAlgError):
        gradient(np.array([1.0, 0.0]))
    # x = (1 + √(1 + b²)) / b².
    np.testing.assert_allclose(gradient(np.ones(2)), [0.5**0.5 - 2 - 8**0.5, 0], atol=1e-12)
