"""Summaries of samples in `scipy.stats`."""

import numpy as np
import pytest
from rule_checks import Case, normal, rule_test, uniform
from scipy import stats

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore:An input array is constant")

GAPS = np.array([[1, np.nan, 1, 1, 1], [1, 1, 1, 1, 1]])
positive = uniform(0.5, 2, 2, 5)

CASES = [
    Case(
        "moments",
        lambda x: [
            stats.skew(x, 1, bias=False),
            stats.kurtosis(x, None, bias=False, keepdims=True),
            stats.moment(x, [0, 1, 3], axis=1),
            stats.zscore(x, axis=1, ddof=1),
            stats.zmap(x[0], x[1]),
        ],
        normal(2, 5),
    ),
    Case(
        "means",
        lambda x, w: [
            stats.gmean(x, weights=w),
            stats.hmean(x, axis=1, weights=w[0]),
            stats.pmean(x[0], 2.5),
            stats.entropy(x, w, base=2, axis=1),
        ],
        positive, positive,
    ),
    Case(
        "single",
        lambda x: [stats.entropy(x), stats.sem(x), stats.variation(x), stats.skew(x, bias=False)],
        uniform(0.5, 2, 6, dtype=np.float32),
    ),
    Case(
        "omitted",
        lambda x: [
            f(x * GAPS, axis=1, nan_policy="omit")
            for f in (stats.kurtosis, stats.gmean, stats.circmean)
        ],
        positive,
    ),
    Case(
        "robust",
        lambda x: [
            stats.iqr(x, scale="normal"),
            stats.trim_mean(x, 0.2, axis=1),
            stats.median_abs_deviation(x, axis=1, center=np.mean),
        ],
        normal(2, 5),
    ),
    Case("circular", lambda x: [stats.circvar(x, 4, 1), stats.circstd(x, axis=1)], positive),
    Case(
        "regression",
        lambda x, y: [*stats.pearsonr(x, y, alternative="less"), *stats.linregress(x, y)],
        normal(6), normal(6),
    ),
    Case(
        "power-transforms",
        lambda x, p: [
            stats.boxcox(x, p),
            stats.yeojohnson(x - 1, p),
            stats.boxcox_llf(p, x),
            stats.yeojohnson_llf(p, x - 1),
        ],
        uniform(0.5, 2, 5), normal(),
    ),
]  # fmt: skip
test_rule = rule_test(CASES)


@pytest.mark.parametrize("at", [0.0, 2.0])
def test_yeo_johnson_where_its_formula_switches(at):
    def f(p):
        return stats.yeojohnson(np.array([-2.0, 0.0, 3.0]), p)

    np.testing.assert_allclose(wg.derivative(f)(at), (f(at + 1e-5) - f(at - 1e-5)) / 2e-5)


def test_the_wasserstein_distance_moves_each_point_towards_its_partner():
    gradient = wg.grad(stats.wasserstein_distance)(np.array([3.0, 0.0]), [1.0, 2.0])
    np.testing.assert_allclose(gradient, [0.5, -0.5])


def test_an_empty_bin_does_not_spoil_the_slopes_of_an_entropy():
    p, q = np.array([0, 1.0, 3.0]), np.array([0, 1.0, 1.0])
    by_p, by_q = wg.grad(stats.entropy, (0, 1))(p, q)
    np.testing.assert_allclose(by_p[1:], (np.log(p[1:] / 2) - stats.entropy(p, q)) / 4)
    np.testing.assert_allclose(by_q[1:], [0.25, -0.25])


def test_a_result_has_its_named_fields():
    x, y = np.array([0.0, 1, 2, 4]), np.array([1.0, 3, 2, 6])
    value, gradient = wg.value_and_grad(lambda y: stats.linregress(x, y).slope)(y)
    assert value == pytest.approx(stats.linregress(x, y).slope)
    np.testing.assert_allclose(gradient, (x - x.mean()) / (4 * x.var()))
    value, _ = wg.value_and_grad(lambda y: stats.pearsonr(x, y).statistic)(y)
    assert value == pytest.approx(np.corrcoef(x, y)[0, 1])


def test_a_nan_is_propagated_or_raises():
    assert np.isnan(wg.jit(lambda x: stats.skew(x, 1))(GAPS * np.arange(5))).tolist() == [1, 0]
    g = wg.prepare(wg.grad(lambda x: stats.sem(x, nan_policy="raise")), np.arange(5.0))
    with pytest.raises(ValueError, match="contains nan"):
        g(GAPS[0])


SAMPLE = np.array([1.2, 1.9, 1.4, 2.8, 1.1, 2.3])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.gumbel_r.fit(x)[1] + stats.gamma.fit(x, floc=0)[0],
        lambda x: stats.lognorm.fit(x, floc=0, fs=2.0)[2] + stats.gamma.fit(x, floc=0, fa=2.0)[2],
        lambda x: stats.alexandergovern(x[:3], x[3:]).statistic,
    ],
    ids=["two fits", "options taken out of a dict", "validation of inputs"],
)
def test_helpers_of_scipy_are_followed(f):
    slope = (f(SAMPLE ** (1 + 1e-5)) - f(SAMPLE ** (1 - 1e-5))) / 2e-5
    assert wg.grad(lambda t: f(SAMPLE**t))(1.0) == pytest.approx(slope, rel=1e-6)
