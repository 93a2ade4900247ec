"""`numpy.ma`: masks and the data under them are NumPy's, and a masked NaN harms no derivative."""

import numpy as np
import pytest
from numpy import ma
from numpy.testing import assert_allclose, assert_array_equal
from python_checks import Table, central_differences

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([0.3, -0.8, 1.4])
GAPPY = ma.masked_invalid([[1.0, np.nan, 3.0], [-2.0, np.nan, 0.5]])
FLAGGED = ma.array([[0.4, 2.0, 0.0], [1.0, 2.0, 3.0]], mask=[[1, 0, 0], [0, 0, 0]], fill_value=-9)
followed = Table()


@followed
def operators(x):
    m = GAPPY - x
    return m, x * GAPPY, x / FLAGGED, x[0] / FLAGGED, m**2, m**0.5, abs(m), m > 0, m == m


@followed
def ufuncs(x):
    m = GAPPY - x
    return np.exp(m), np.log(m), ma.log(m), ma.sqrt(x), np.divide(x, FLAGGED), np.maximum(m, 0)


@followed
def reductions(x):
    m = GAPPY - x
    whole = m.sum(), np.mean(m), m.var(), np.std(m, ddof=1), m.max(), m[:, 1].sum(), m.count()
    along = m.sum(0), m.mean(0), m.std(axis=1), np.min(m, axis=0), m.prod(1), np.cumsum(m, 1)
    return *whole, *along, ma.average(GAPPY, axis=1, weights=x**2), ma.dot(m, x)


@followed
def masking(x):
    m = GAPPY - x
    made = ma.array(x, mask=[0, 1, 0]), ma.masked_less(x, 0), ma.masked_invalid(np.log(x))
    chosen = ma.masked_where(m < 0, m), ma.where(x > 0, x, ma.masked), ma.concatenate([m, m])
    return *made, *chosen, m.filled(0), (FLAGGED * x).filled(), m.compressed(), m[~m.mask]


@followed
def indexing_and_writes(x):
    m, made, plain = GAPPY - x, ma.zeros(3), 2 * x
    row = m[0]
    row *= x
    m /= FLAGGED
    m[1, 0] = ma.masked
    made[:] = m[1]
    plain += FLAGGED[0]
    return m, made, plain, m.T, m[1, 2], m[0, 1], sum(line.sum() for line in FLAGGED * x)


def total(results):
    return sum(np.sum(np.sin(1.0 * ma.filled(r, 0))) for r in results if r is not ma.masked)


@followed.each()
def test_values_masks_and_gradient(function):
    def both(x):
        results = function(x)
        return total(results), results

    gradient, results = wg.grad(both, has_aux=True)(X)
    for found, expected in zip(results, function(X), strict=True):
        assert type(found) is type(expected)
        assert_array_equal(ma.getmaskarray(found), ma.getmaskarray(expected), strict=True)
        assert_allclose(ma.getdata(found), ma.getdata(expected), rtol=1e-12, strict=True)
    assert_allclose(gradient, central_differences(lambda x: total(function(x)), X), rtol=1e-6)


def test_a_prepared_loop_sees_the_mask_change():
    data = ma.array([1.0, 2.0, 4.0])

    def loss(x):
        return sum([((data - k * x) ** 2).sum() for k in range(20)])

    prepared = wg.prepare(wg.hessian(loss), X)
    assert "kept as a loop" in wg.explain(prepared)
    for k in (None, 0, 2):
        if k is not None:
            data[k] = ma.masked
        curvature = 2 * np.sum(np.arange(20) ** 2) * ~ma.getmaskarray(data)
        assert_allclose(prepared(X), np.diag(curvature))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ma.median(GAPPY - x),
        lambda x: (GAPPY - x).harden_mask().sum(),
        lambda x: (ma.array(X, mask=[0, 1, 0], hard_mask=True) * x).sum(),
    ],
)
def test_the_rest_is_refused(function):
    with pytest.raises(wg.TraceError):
        wg.grad(function)(X)
