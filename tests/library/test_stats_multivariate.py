"""The multivariate distributions of `scipy.stats`, and kernel density estimates."""

import numpy as np
import pytest
from rule_checks import Case, normal, rule_test, uniform
from scipy import stats
from scipy.special import softmax
from scipy.stats import multivariate_normal as mvn

import wengert as wg

COV = np.array([[3.0, 0.5, 0.2], [0.5, 4.0, -1.0], [0.2, -1.0, 3.5]])
POINTS = np.random.default_rng(0).normal(size=(6, 3))
FROZEN = [mvn(POINTS[0], COV), stats.multivariate_t(POINTS[0], COV, 4)]
PRECISE = mvn(POINTS[0], stats.Covariance.from_precision(COV))
KDE = stats.gaussian_kde(POINTS.T, weights=np.arange(1.0, 7))
nudge = uniform(-0.4, 0.4, 3, 3)

CASES = [
    Case(
        "normal",
        lambda x, m, c: [mvn.logpdf(x, m, COV + c), mvn(m, COV + c).entropy()],
        normal(2, 3), normal(3), nudge,
    ),
    Case(
        "normal-variances",
        lambda x, v: [mvn.pdf(x, [0, 1, 2], v), mvn(x, v[0]).logpdf(POINTS), mvn.pdf(x, cov=v[1])],
        normal(3), uniform(1, 2, 3),
    ),
    Case("frozen-outside", lambda x: [d.logpdf(x) for d in FROZEN], normal(2, 3)),
    Case(
        "student",
        lambda m, c, df: stats.multivariate_t(m, COV + c, df).logpdf(POINTS),
        normal(3), nudge, uniform(2, 5),
    ),
    Case(
        "matrix-normal",
        lambda x, c, v: stats.matrix_normal.logpdf(x, POINTS[:2], v, COV + c),
        normal(2, 2, 3), nudge, uniform(1, 2, 2),
    ),
    Case(
        "wishart",
        lambda x, n, c: [d.logpdf(COV + x, n, COV + c) for d in (stats.wishart, stats.invwishart)],
        nudge, uniform(3, 5), nudge,
    ),
    Case(
        "proportions",
        lambda z, a: [
            stats.dirichlet(a).logpdf(softmax(z)),
            stats.multinomial.pmf([[1, 2, 0], [1, 1, 0]], 3, softmax(z)),
            stats.dirichlet_multinomial.logpmf([1, 2, 0], a, 3),
        ],
        normal(3), uniform(0.5, 3, 3),
    ),
    Case("kde", lambda x: [KDE(x), KDE.logpdf(x[:, 0])], normal(3, 2)),
]  # fmt: skip
test_rule = rule_test(CASES)


def test_only_the_lower_triangle_is_read_and_equal_eigenvalues_do_no_harm():
    x = POINTS[0]
    symmetric = np.outer(x, x) - np.eye(3)
    expected = np.tril(symmetric) - np.diag(np.diag(symmetric)) / 2
    np.testing.assert_allclose(wg.grad(lambda c: mvn(cov=c).logpdf(x))(np.eye(3)), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda b: mvn.logpdf(b @ [1, 2], cov=b @ b.T, allow_singular=True),
        lambda b: PRECISE.logpdf(b[:, 0]),
        lambda b: mvn.logpdf(POINTS[0, :2], cov=stats.Covariance.from_cholesky(np.tril(b[:2]))),
        lambda b: mvn.rvs(b[:, 0], COV, random_state=0)[1],
        lambda b: stats.gaussian_kde(b.ravel(), b[0, 0]).logpdf(0.3)[0],
    ],
)
def test_against_differences(f):
    b, v, h = np.eye(3, 2), POINTS[:3, :2], 1e-6
    value, gradient = wg.value_and_grad(f)(b)
    assert value == pytest.approx(f(b), rel=1e-12)
    assert np.sum(gradient * v) == pytest.approx((f(b + h * v) - f(b - h * v)) / (2 * h), rel=1e-7)


@pytest.mark.parametrize(
    "cov", [np.diag([1, 1, 1e-11]), np.diag([1, 1, -1.0]), np.diag([1, 1, np.nan])]
)
def test_a_bad_covariance_raises_as_in_scipy(cov):
    def f(c):
        return mvn.logpdf(POINTS[0], cov=c)

    with pytest.raises(ValueError) as expected:
        f(cov)
    with pytest.raises(expected.type, match=str(expected.value)):
        wg.prepare(wg.grad(f), COV)(cov)


def test_proportions_outside_the_simplex_raise_as_in_scipy():
    g = wg.prepare(wg.grad(lambda x: stats.dirichlet.logpdf(x, [2, 3])), np.full(2, 0.5))
    with pytest.raises(ValueError, match="simplex"):
        g(np.full(2, 0.6))


def test_a_probability_of_zero():
    slope = wg.derivative(lambda p: stats.multinomial.pmf([[0, 3], [1, 2], [2, 1]], 3, [p, 1 - p]))
    np.testing.assert_allclose(slope(0.0), [-3, 3, 0])


def test_a_frozen_distribution_keeps_the_covariance_that_it_was_given():
    def f(m):
        cov = COV * m[0]
        frozen = mvn(m, cov)
        cov *= 2
        return frozen.logpdf(POINTS[0]), frozen

    value, frozen = wg.jit(f)(np.ones(3))
    expected = mvn(np.ones(3), COV)
    assert value == pytest.approx(expected.logpdf(POINTS[0]))
    np.testing.assert_allclose(frozen.pdf(POINTS), expected.pdf(POINTS))


def test_objects_from_outside_are_never_stale():
    kde, prior = stats.gaussian_kde(POINTS.T), mvn(POINTS[1], COV)

    def f(x):
        return kde.logpdf(x)[0] + prior.logpdf(x)

    g = wg.prepare(f, POINTS[0])
    kde.set_bandwidth(2.0)
    prior = mvn(POINTS[2], 2)
    assert g(POINTS[0]) == pytest.approx(f(POINTS[0]))


def test_a_filter_keeps_its_loop():
    def f(q):
        cov, total = COV, 0.0
        for y in POINTS:
            cov = 0.5 * cov + q * np.eye(3)
            total += mvn(np.zeros(3), cov).logpdf(y)
        return total

    g = wg.prepare(wg.grad(f), 1.0)
    assert "kept as a loop" in wg.explain(g)
    assert g(2.0) == pytest.approx((f(2 + 1e-5) - f(2 - 1e-5)) / 2e-5, rel=1e-8)
