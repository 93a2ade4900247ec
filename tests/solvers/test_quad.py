"""Integrals, against differences of SciPy's own results and closed forms."""

import math

import numpy as np
import pytest
from rule_checks import Case, rule_test, uniform
from scipy import integrate, optimize

import wengert as wg

P = uniform(0.5, 1.5, 2)
RATES = np.array([0.5, 1.0, 2.0])


def limits(p):
    finite, _ = integrate.quad(lambda x, a: math.exp(-a * x * x), p[1], 2 + p[0], args=(p[0],))
    backwards = integrate.quad(lambda x: np.sin(p[0] * x), p[1], 0, points=[0.25])[0]
    return finite, backwards


def vectors(p):
    return (
        integrate.quad_vec(lambda x: np.exp(-p[0] * x * RATES), 0, p[1])[0],
        integrate.quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)[0],
    )


test_rule = rule_test([Case(f.__name__, f, P) for f in (limits, vectors)])

# Each integral, and its closed form.
CLOSED_FORMS = {
    "infinite and singular": (
        lambda a, b: integrate.quad(lambda x: np.exp(-a * x) / np.sqrt(x), 0, np.inf)[0] * b,
        lambda a, b: np.sqrt(np.pi / a) * b,
    ),
    "overflowing tail": (
        lambda a, b: integrate.quad(lambda x: 1 / (1 + np.exp((x - b) / a)), 0, np.inf)[0],
        lambda a, b: a * np.log1p(np.exp(b / a)),
    ),
    "fourier": (
        lambda a, b: integrate.quad(lambda x: np.exp(-a * x), 0, np.inf, weight="cos", wvar=b)[0],
        lambda a, b: a / (a * a + b * b),
    ),
    "algebraic weight": (
        lambda a, b: integrate.quad(lambda x: (a + b * x) ** 2, 0, 1, weight="alg", wvar=(-0.5, 0))[
            0
        ],
        lambda a, b: 2 * a * a + 4 / 3 * a * b + 0.4 * b * b,
    ),
    "kink": (
        lambda a, b: integrate.quad(lambda x: a * abs(x - b) + max(x, b), 0, 1, points=[b])[0],
        lambda a, b: a * (b * b + (1 - b) ** 2) / 2 + (1 + b * b) / 2,
    ),
    "fixed jump": (
        lambda a, b: integrate.quad(lambda x: a * a if x < 0.25 else b**3, 0, 1)[0],
        lambda a, b: a * a / 4 + 0.75 * b**3,
    ),
    "double": (
        lambda a, b: integrate.dblquad(lambda y, x, c: c * x * y, 0, b, 0, lambda x: a * x, (a,))[
            0
        ],
        lambda a, b: a**3 * b**4 / 8,
    ),
    "over a root": (
        lambda a, b: integrate.quad(lambda x: optimize.brentq(lambda z: z * z - a * x, 0, 9), b, 1)[
            0
        ],
        lambda a, b: np.sqrt(a) * (1 - b**1.5) / 1.5,
    ),
}
POINT = np.array([1.3, 0.6])


def differences(f, x, h=1e-3):
    """The gradient, to fourth order."""
    steps = h * np.eye(len(x))
    return np.array([8 * (f(x + s) - f(x - s)) - f(x + 2 * s) + f(x - 2 * s) for s in steps]) / (
        12 * h
    )


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_gradient_and_hessian(name):
    ours, exact = CLOSED_FORMS[name]
    value, gradient, hessian = wg.value_grad_and_hessian(lambda p: ours(*p))(POINT)

    def expected(p):
        return differences(lambda q: exact(*q), p)

    assert value == pytest.approx(exact(*POINT), rel=1e-7)
    np.testing.assert_allclose(gradient, expected(POINT), rtol=1e-7)
    np.testing.assert_allclose(hessian, differences(expected, POINT), atol=1e-6)


def test_a_jump_that_moves_adds_its_term():
    def step(p):
        return integrate.quad(lambda x: p[0] * x if x < p[1] else 0.0, 0, 1)[0]

    def in_the_outer_variable(p):
        return integrate.nquad(lambda y, x: x * (x < p[1]), [(0, p[0]), lambda: (0, 1)])[0]

    a, b = POINT
    for f in step, in_the_outer_variable:
        np.testing.assert_allclose(wg.grad(f)(POINT), [b * b / 2, a * b])
    with pytest.raises(wg.TraceError, match="higher derivative across a jump"):
        wg.hessian(step)(POINT)


@pytest.mark.parametrize("compare", [np.less, np.less_equal])
def test_a_jump_at_the_limit_itself(compare):
    assert wg.grad(lambda b: integrate.quad(lambda x: x * compare(x, b), 0, b)[0])(2.0) == (
        pytest.approx(2)
    )


def test_many_parameters():
    powers = np.arange(300)

    def f(c):
        return integrate.quad(lambda x: np.sum(c * x**powers) ** 2, 0, 1)[0]

    c, hilbert = np.cos(powers), 1 / (1 + powers + powers[:, None])
    gradient, product = wg.grad_and_hvp(f)(c, np.sin(powers))
    np.testing.assert_allclose(gradient, 2 * hilbert @ c, atol=1e-9)
    np.testing.assert_allclose(product, 2 * hilbert @ np.sin(powers), atol=1e-9)


def test_a_singular_limit_that_moves_has_no_plausible_derivative():
    def period(a):
        return integrate.quad(lambda x: 1 / np.sqrt(np.cos(x) - np.cos(a)), 0, a)[0]

    def area(r):
        return integrate.quad(lambda x: np.sqrt(r * r - x * x), -r, r)[0]

    assert np.isnan(wg.grad(period)(0.5))
    assert wg.grad(area)(0.5) == pytest.approx(np.pi / 2)
    assert np.isnan(wg.hessian(area)(0.5))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: integrate.quad(lambda x: a * x, 0, 1)[1], "iterations"),
        (lambda a: integrate.quad(np.cos, 0, 1, weight="cauchy", wvar=a)[0], "weight"),
        (lambda a: integrate.quad(np.cos, 0, a, weight="alg", wvar=(0.5, 0.5))[0], "weight"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(wg.TraceError, match=message):
        wg.grad(f)(0.5)


@pytest.mark.skipif(not hasattr(integrate, "cubature"), reason="SciPy before 1.15")
def test_a_mesh_that_adapts_to_the_value_alone_is_refused():
    with pytest.raises(wg.TraceError, match="cubature"):
        wg.grad(lambda a: integrate.cubature(np.exp, [0.0], [a]).estimate[0])(2.0)


def test_a_warning_and_the_longer_report_of_a_failure():
    def f(k, **options):
        return integrate.quad(lambda x: np.sin(k * x), 0, 1, limit=2, **options)

    with pytest.warns(integrate.IntegrationWarning, match="subdivisions"):
        wg.jit(f, backend="numpy")(500.0)
    reported = wg.prepare(lambda k: f(k, full_output=True), 1.0, backend="numpy")
    assert len(reported(1.0)) == 3
    assert reported(500.0)[3] == f(500.0, full_output=True)[3]
