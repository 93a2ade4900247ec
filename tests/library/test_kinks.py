"""Where there is no derivative to measure: the conventions for kinks and for discarded values."""

import math

import numpy as np
import pytest
from rule_checks import Case, exactly, rule_test
from scipy import special

import wengert as wg

INF, NAN = np.inf, np.nan
norm = np.linalg.norm


def at(name, function, point, grad):
    return Case(name, function, exactly(np.array(point, float)), grad=grad)


def overwritten(x):
    y = np.sqrt(x)
    y[0] = 0.0
    return y


def divided_where_possible(x):
    return np.divide(1.0, x, out=np.zeros(2), where=x != 0)


KINKS = [
    at("abs", np.abs, [0, -0.0, -2], [0, 0, -1]),
    at("complex-abs", lambda x: np.abs(x * (3 + 4j)), [0, 1], [0, 5]),
    at("math-fabs", lambda x: math.fabs(x[0]) + math.hypot(*x), [0, 0], [0, 0]),
    at("hypot", lambda x: np.hypot(x[0], x[1]) + np.hypot.reduce(x), [0, 0], [0, 0]),
    at("norms", lambda x: norm(x) + norm(x, 1) + norm(x, 3) + norm(x, INF), [0, 0], [0, 0]),
    at("row-norms", lambda x: norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    at("std", lambda x: np.std(x) + np.nanstd(x), [2, 2, 2], [0, 0, 0]),
    at("max", np.max, [1, 3, 3, 3], [0, 1 / 3, 1 / 3, 1 / 3]),
    at("nanmin", np.nanmin, [1, NAN, 1, 1], [1 / 3, 0, 1 / 3, 1 / 3]),
    at("maximum", lambda x: np.maximum(x, 1.0), [0, 1, 2], [0, 0.5, 1]),
    at("fmin", lambda x: np.fmin(x, 1.0), [0, 1, NAN], [1, 0.5, 0]),
    at("clip", lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
    at("max-where", lambda x: np.max(x, where=x < 5, initial=1.0), [1, 7, 8], [0.5, 0, 0]),
    at("steps", lambda x: np.sign(x) + np.floor(x) + np.round(x, 1), [0, 1], [0, 0]),
    at("remainder", lambda x: math.remainder(x[0], 2) + np.modf(x[1])[0], [0, 0], [1, 1]),
]
DISCARDED = [
    at("where", lambda x: np.where(x > 0, np.log(x), x), [0, 2], [1, 0.5]),
    at("ufunc-where", divided_where_possible, [0, 2], [0, -0.25]),
    at("sum-where", lambda x: np.sum(np.sqrt(x), where=x > 0), [-1, 4], [0, 0.25]),
    at("var-where", lambda x: np.var(np.sqrt(x), where=x > 0), [-1, 1, 9], [0, -0.5, 1 / 6]),
    at("mask", lambda x: np.sqrt(x)[x > 0], [0, 4], [0, 0.25]),
    at("index", lambda x: np.sqrt(x)[1], [0, 4], [0, 0.25]),
    at("overwrite", overwritten, [0, 4], [0, 0.25]),
    at("nansum", lambda x: np.nansum(np.sqrt(x)), [-1, 4], [0, 0.25]),
    at("nanmean", lambda x: np.nanmean(np.sqrt(x)), [-1, 4, 1], [0, 0.125, 0.25]),
    at("nanprod", lambda x: np.nanprod(np.sqrt(x)), [-1, 4, 9], [0, 0.75, 1 / 3]),
    at("nanmedian", lambda x: np.nanmedian(np.sqrt(x)), [-1, 0, 4, 9], [0, 0, 0.25, 0]),
    at("nan-to-num", lambda x: np.nan_to_num(np.log(x), neginf=0), [-1, 0, 2], [0, 0, 0.5]),
    at("max-loser", lambda x: np.max(np.log(x)), [0, 2], [0, 0.5]),
    at("zero-factor", lambda x: np.array([0.0, 2.0]) * np.sqrt(x), [0, 4], [0, 0.5]),
    at("xlogy", lambda x: special.xlogy([0.0, 3.0], x), [0, 2], [0, 1.5]),
    at("logsumexp", lambda x: special.logsumexp(x, 1), [[-INF, -INF], [0, -INF]], [[0, 0], [1, 0]]),
    at("logsumexp-weights", lambda x: special.logsumexp(x, b=[0, 2]), [1e4, 0], [0, 1]),
    at("not-discarded", lambda x: np.sqrt(x) ** 2, [0.0], [NAN]),
]
LEVELLING_OFF = {
    "logistic": lambda x: 1 / (1 + np.exp(x)),
    "planck": lambda x: x**3 / np.expm1(x),
    "soliton": lambda x: 1 / np.cosh(x) ** 2,
    "titration": lambda x: (1 + 10**x) ** -2,
    "gumbel": lambda x: np.exp(-np.exp(x)),
}
test_rule = rule_test(KINKS + DISCARDED)


@pytest.mark.parametrize("name", LEVELLING_OFF)
def test_a_function_is_flat_where_its_exponential_overflows(name):
    f, x = LEVELLING_OFF[name], np.float64(800)
    assert wg.grad(f)(x) == wg.derivative(f)(x) == wg.hessian(f)(x) == 0


def test_a_pole_is_no_overflow():
    assert np.isnan(wg.grad(lambda x: 1 / (np.exp(x) + 1 / x))(np.float64(0)))


@pytest.mark.parametrize("x", [np.float32(60), np.float64(400)])
def test_the_logarithm_of_a_tiny_logistic_keeps_its_slope(x):
    def f(x):
        return np.log(1 / (1 + np.exp(x)))

    assert [wg.grad(f)(x), wg.derivative(f)(x)] == pytest.approx([-1, -1])


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (lambda x: norm(x) ** 2, 2 * np.eye(2)),
        (lambda x: np.sum(np.abs(x) ** 2), 2 * np.eye(2)),
        (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    ],
)
def test_the_square_of_a_kink_is_smooth(f, curvature):
    np.testing.assert_allclose(wg.hessian(f)(np.zeros(2)), curvature)


@pytest.mark.parametrize(
    "same", [np.array_equal, np.array_equiv, np.allclose, lambda a, b: np.isclose(a, b).all()]
)
def test_a_remembered_result_is_refused(same):
    class Memoised:
        point = None

        def __call__(self, x):
            if self.point is None or not same(x, self.point):
                self.point, self.value = x.copy(), np.sum(x**2)
            return self.value

    f, x = Memoised(), np.array([1.0, 2.0])
    f(x)
    with pytest.raises(wg.TraceError, match="memoised"):
        wg.grad(f)(x)
    np.testing.assert_allclose(wg.grad(f)(2 * x), 4 * x)
