"""The univariate distributions of `scipy.stats`."""

import numpy as np
import pytest
from rule_checks import Case, integers, normal, rule_test, uniform
from scipy import special, stats
from scipy.stats import gamma, johnsonsu, norm

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CONTINUOUS = {
    "norm": [], "lognorm": [0.7], "expon": [], "gamma": [2.5], "invgamma": [3.5], "beta": [2.2, 3],
    "betaprime": [2, 4.5], "t": [4.5], "chi2": [3.5], "chi": [2.5], "f": [5, 7.5], "cauchy": [],
    "laplace": [], "logistic": [], "genlogistic": [0.6], "uniform": [], "weibull_min": [1.7],
    "weibull_max": [2.2], "gumbel_r": [], "gumbel_l": [], "genextreme": [-0.2],
    "genpareto": [-0.3], "pareto": [2.6], "lomax": [3.2], "rayleigh": [], "maxwell": [],
    "halfnorm": [], "halfcauchy": [], "truncnorm": [-0.5, 2], "skewnorm": [3.0],
    "invgauss": [0.6], "wald": [], "gennorm": [1.6], "exponnorm": [1.5], "fisk": [3.1],
    "burr12": [2, 3], "triang": [0.3], "loguniform": [0.1, 3], "nakagami": [1.8],
    "gompertz": [0.9], "powerlaw": [1.7], "johnsonsu": [0.5, 1.5],
}  # fmt: skip
DISCRETE = {
    "poisson": ([], [2.5]), "bernoulli": ([], [0.3]), "binom": ([6], [0.3]), "geom": ([], [0.3]),
    "nbinom": ([], [2.5, 0.4]), "betabinom": ([6], [1.5, 2.5]), "logser": ([], [0.6]),
}  # fmt: skip


def assert_matches_scipy(f, theta):
    """Where the value is infinite, the derivative is 0."""
    theta, h = np.array(theta, float), 1e-6
    value, pull = wg.vjp(f, theta)
    expected = f(theta)
    np.testing.assert_allclose(value, expected, rtol=1e-10, atol=1e-15)
    seed = np.random.default_rng(0).uniform(1, 2, np.shape(expected))
    steps = [(f(theta + h * e) - f(theta - h * e)) / (2 * h) for e in np.eye(len(theta))]
    slopes = [np.sum(seed * np.where(np.isinf(expected), 0, step)) for step in steps]
    np.testing.assert_allclose(pull(seed)[0], slopes, rtol=1e-6, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous(name):
    dist, theta = getattr(stats, name), [*CONTINUOUS[name], 0.3, 1.7]
    q = np.array([0.02, 0.25, 0.6, 0.97])
    outside = [end + step for end, step in zip(dist.support(*theta), (-1, 1)) if np.isfinite(end)]
    x = np.array([*dist.ppf(q, *theta), *outside])
    methods = [dist.pdf, dist.logpdf, dist.cdf, dist.sf, dist.logcdf, dist.logsf]

    def f(t):
        return np.concatenate([m(x, *t) for m in methods] + [dist.ppf(q, *t), dist.isf(q, *t)])

    assert_matches_scipy(f, theta)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete(name):
    dist, (counts, theta), k = getattr(stats, name), DISCRETE[name], [-1, 0, 1, 2, 5, 6, 7]
    methods = [dist.pmf, dist.logpmf, dist.cdf, dist.sf, dist.logcdf]

    def f(t):
        return np.concatenate([m(k, *counts, *t) for m in methods] + [dist.pmf([0.5], *counts, *t)])

    assert_matches_scipy(f, theta)


def test_densities_made_of_bessel_functions():
    x = np.array([0.5, 1.0, 4.0])

    def f(t):
        on_the_circle = stats.vonmises.logpdf(x, t[0], t[1]), stats.vonmises_line.pdf(x, t[0])
        return np.stack([*on_the_circle, stats.rice.pdf(x, *t), stats.skellam.pmf([-2, 0, 3], *t)])

    assert_matches_scipy(f, [0.8, 0.3])
    slope = wg.grad(lambda kappa: stats.vonmises.logpdf(1.0, kappa))(0.0)
    assert slope == pytest.approx(np.cos(1.0))


@pytest.mark.parametrize(
    "name", ["norm", "lognorm", "gamma", "t", "weibull_min", "truncnorm", "genextreme", "pareto"]
)
def test_moments(name):
    def f(t):
        d = getattr(stats, name)(*t)
        return np.array([d.mean(), d.var(), d.std(), d.entropy(), d.median(), *d.interval(0.8)])

    assert_matches_scipy(f, [*CONTINUOUS[name], 0.3, 1.7])


class Cubic(stats.rv_continuous):
    def _pdf(self, x, k):
        return k * x ** (k - 1)

    def _cdf(self, x, k):
        return x**k


CUBIC = Cubic(a=0, b=1, name="cubic")
PRIOR = stats.gamma(2.5, scale=np.array([1.0, 2.0]))

CASES = [
    Case(
        "keywords-broadcast",
        lambda x, m, s: [norm.logpdf(x, scale=s, loc=m), stats.t.pdf(x=x, df=s, loc=m)],
        normal(3, 1), normal(2), uniform(1, 2),
    ),
    Case(
        "single",
        lambda x, s: [norm.logcdf(x, x[0], s), stats.expon.pdf(s)],
        normal(3, dtype=np.float32), uniform(1, 2, dtype=np.float32),
    ),
    Case(
        "frozen",
        lambda x, a: [gamma(a, scale=2).logpdf(x), PRIOR.pdf(x), stats.norm(0, 2).sf(a)],
        uniform(1, 2, 2), uniform(1, 3),
    ),
    Case(
        "counts",
        lambda k, p: [stats.binom.logpmf(k, 5, p), stats.poisson(3 * p, loc=-1).pmf(k)],
        integers(0, 6, 4), uniform(0.2, 0.8),
    ),
    Case(
        "own-formulas",
        lambda x, k: [CUBIC.logpdf(x, k, scale=2), CUBIC(k).sf(x / 2), johnsonsu.pdf(x, k, 2)],
        uniform(0.5, 1.5, 3), uniform(1, 3),
    ),
    Case("nnlf", lambda t, x: gamma.nnlf((t[0], 0, t[1]), x), uniform(1, 2, 2), uniform(1, 2, 4)),
    Case("stats", lambda a: gamma.stats(a, scale=a, moments="mvsk"), uniform(1, 2, 2)),
]  # fmt: skip
test_rule = rule_test(CASES)

SMOOTH_POINTS = {
    "genextreme": lambda c: stats.genextreme.logpdf(1.3, c) + stats.genextreme.ppf(0.9, c),
    "genpareto": lambda c: stats.genpareto.logpdf(1.3, c) + stats.genpareto.cdf(1.3, c),
    "skewnorm": lambda a: stats.skewnorm.logpdf(0.7, a),
    "logistic": stats.logistic.logpdf,
    "cauchy": stats.cauchy.logpdf,
    "gennorm": lambda x: stats.gennorm.logpdf(x, 2) + stats.gennorm.cdf(x, 2),
    "t": lambda x: stats.t.logpdf(x, np.inf) + stats.t.logpdf(x, 1e9),
}


@pytest.mark.parametrize("name", SMOOTH_POINTS)
def test_at_zero_where_scipy_switches_formula(name):
    f, h = SMOOTH_POINTS[name], 1e-4
    value, slope, curvature = wg.value_grad_and_hessian(f)(0.0)
    assert value == pytest.approx(f(0.0), rel=1e-13)
    assert slope == pytest.approx((f(h) - f(-h)) / (2 * h), abs=1e-7)
    assert curvature == pytest.approx((f(h) - 2 * f(0.0) + f(-h)) / h**2, abs=1e-6)


def test_a_switch_that_hides_a_parameter_is_refused():
    with pytest.raises(wg.TraceError, match="shape parameter of 0"):
        wg.grad(lambda skew: stats.pearson3.pdf(2.0, skew))(0.0)


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    [
        (lambda mu: stats.poisson.pmf([0, 1, 2], mu), 0.0, [-1, 1, 0]),
        (lambda mu: stats.poisson.logpmf(0, mu), 0.0, -1),
        (lambda p: stats.binom.pmf([0, 1, 1000], 2000, p), 0.0, [-2000, 2000, 0]),
        (lambda p: stats.binom.logpmf(4, 4, p), 1.0, 4),
        (lambda p: stats.geom.cdf([1, 2], p), 1.0, [1, 0]),
        (lambda t: gamma.pdf(0.0, t, scale=t), 1.5, 0),
        (lambda s: gamma.logpdf(0.0, [1, 2], scale=s), 2.0, [-0.5, 0]),
        (lambda m: norm.cdf([-np.inf, np.inf], m, m), 1.0, [0, 0]),
        (lambda x: stats.gumbel_r.pdf(x), -900.0, 0),
        (lambda x: stats.laplace.logpdf(x), 900.0, -1),
        (lambda x: norm.logcdf(x), -1e5, 1e5 + 1e-5),
        (lambda b: stats.truncnorm.logpdf(41, 40, np.inf * b), 1.0, 0),
    ],
)
def test_edges_and_far_tails(f, at, slope):
    for mode in ("forward", "reverse"):
        value, found = wg.value_and_jacobian(f, mode=mode)(at)
        np.testing.assert_allclose(value, f(at), rtol=1e-11)
        np.testing.assert_allclose(found, slope, rtol=1e-11, atol=1e-14, equal_nan=False)


def test_the_light_tail_of_the_skew_normal_keeps_its_digits():
    value, slope = wg.value_and_grad(stats.skewnorm.logcdf)(-3.0, 4.0)
    assert value == pytest.approx(stats.skewnorm.logcdf(-3.0, 4.0), rel=1e-8)
    assert slope == pytest.approx(np.exp(stats.skewnorm.logpdf(-3.0, 4.0) - value), rel=1e-10)


def test_invalid_parameters_give_nan_unless_discarded():
    x = np.array([-1.0, 1.0])
    for f in (lambda s: norm.logpdf(x, 0, s), lambda a: stats.weibull_min.cdf(x, a + 1)):
        value, slope = wg.value_and_derivative(f)(-1.0)
        assert np.isnan(value).all() and np.isnan(slope).all()
    kept = wg.grad(lambda s: np.nansum(norm.logpdf(0.0, 0, s)))(2 * x)
    np.testing.assert_array_equal(kept, [0, -0.5])


def test_bad_arguments_raise_as_in_scipy():
    with pytest.raises(TypeError, match="missing 1 required"):
        wg.grad(lambda x: gamma.pdf(x))(1.0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        wg.prepare(lambda c: norm.interval(c), 0.5)(1.5)


def test_a_frozen_distribution_from_outside_is_never_stale():
    prior = norm(np.zeros(2), scale=1.0)

    def f(x):
        return prior.logpdf(x).sum()

    g, x = wg.prepare(wg.value_and_grad(f), np.ones(2)), np.array([0.5, 4.0])
    prior.args[0][:] = 3
    np.testing.assert_allclose(g(x)[1], 3 - x)
    prior.kwds["scale"] = 2.0
    np.testing.assert_allclose(g(x)[1], (3 - x) / 4)
    for prior in (gamma(2), stats.vonmises(2.0), stats.vonmises_line(2.0)):
        assert g(x)[0] == pytest.approx(prior.logpdf(x).sum())


def test_a_hidden_markov_model_keeps_its_loop():
    data = np.random.default_rng(0).normal(size=50)

    def f(t):
        belief = np.zeros(2)
        for y in data:
            belief = special.logsumexp(belief) + norm(t[:2], t[2]).logpdf(y)
        return belief[0]

    assert "kept as a loop" in wg.explain(wg.prepare(f, np.ones(3)))
    assert_matches_scipy(f, [-1, 1, 2])


def test_draws_follow_their_parameters():
    def f(t):
        draws = [
            norm.rvs(t[0], t[1], size=3, random_state=1),
            gamma(2, scale=t[1]).rvs(3, random_state=2),
            stats.weibull_min.rvs(t[1], size=3, random_state=3),
        ]
        return np.stack(draws)

    assert_matches_scipy(f, [0.5, 1.5])
    with pytest.raises(wg.TraceError):
        wg.grad(lambda a: gamma.rvs(a, random_state=0))(2.0)


def test_each_call_draws_anew():
    def f(x):
        return x * stats.norm.rvs() + stats.norm(0, 1).rvs() + norm.rvs(x)

    g = wg.jit(f)
    np.random.seed(0)
    expected = [f(2.0) for _ in range(3)]
    np.random.seed(0)
    np.testing.assert_allclose([g(2.0) for _ in range(3)], expected)
