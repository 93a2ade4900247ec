"""`scipy.interpolate`, in the values, the knots and the query points."""

import warnings

import numpy as np
import pytest
from rule_checks import Case, exactly, first_order, matches_numpy, normal, rule_test, uniform
from scipy import interpolate as si
from scipy.sparse.linalg import spsolve

import wengert as wg

X = np.array([0.0, 0.7, 1.5, 2.0, 3.1, 4.0, 5.0])
Y = np.sin(X)
Z = np.outer(Y, np.cos(X))
queries = uniform(-0.5, 5.5, 2, 2)


def increasing(n):
    return lambda rng: np.cumsum(rng.uniform(0.6, 1, n))


def closed(y):
    return np.concatenate([y, y[:1]])


def calculus(spline, q):
    return (
        spline(q, 1),
        spline.derivative(2)(q[0, 0]),
        spline.antiderivative()(q),
        spline.integrate(*q[0]),
        spline.integrate(*(3 * q[1]), extrapolate="periodic"),
    )


def fitpack(x, y, q):
    tck, spline = si.splrep(x, y, k=2), si.InterpolatedUnivariateSpline(x, y, ext="const")
    return si.splev(q, tck, 1), si.splint(*q[0], tck), spline(q), spline.derivative()(q)


def lines(x, y, q):
    kinds = "linear", "nearest", "previous", "next", "quadratic"
    return [
        si.interp1d(x[::-1], y, k, bounds_error=False, fill_value=(y[:, 0], 2))(q) for k in kinds
    ]


def grid(method, **options):
    def interpolated(x, z, q):
        return si.RegularGridInterpolator((x, -x), z, method, False, None, **options)(q * [1, -1])

    return interpolated


def surface(x, z, q):
    spline = si.RectBivariateSpline(x, x, z, ky=2)
    return spline(np.sort(q[0]), 2.0), spline.ev(q[0], q[1], dx=1)


def table(n, *rest, dtype=float):
    return increasing(n), normal(n, *rest, dtype=dtype), queries


CASES = [
    Case("CubicSpline", lambda x, y, q: si.CubicSpline(x, y)(q), *table(5, 2, dtype=complex)),
    Case("pchip", lambda x, y, q: si.PchipInterpolator(x, y)(q), *table(4)),
    Case("BSpline", lambda x, y, q: si.make_interp_spline(x, y, 2)(q), *table(5)),
    Case("linear-grid", grid("linear"), *table(3, 3)),
    Case(
        "on-the-knots",
        lambda q: si.CubicSpline(X, X**3)(q) + si.splev(q, si.splrep(X, X**2 + X), ext=3),
        exactly(X),
        grad=3 * X**2 + 2 * X + 1,
    ),
    Case(
        "pchip-level",
        lambda y: si.PchipInterpolator([0, 1, 2, 3], y)(1.5),
        exactly(np.array([0.0, 1, 1, 2])),
        grad=[0, 0.5, 0.5, 0],
    ),
]
test_rule = rule_test(CASES)

OPTIONS = [
    Case(
        "ends",
        lambda x, y, q: si.CubicSpline(x, y.T, 1, ((1, y[0]), "natural"))(q),
        *table(4, 2),
    ),
    Case("parabola", lambda x, y, q: si.CubicSpline(x, y)(q), *table(3)),
    Case(
        "periodic",
        lambda x, y, q: [
            make(x, closed(y[1:]), bc_type="periodic")(q)
            for make in (si.CubicSpline, si.make_interp_spline)
        ],
        *table(5),
    ),
    Case("Hermite", lambda x, y, q: calculus(si.CubicHermiteSpline(x, y, y * y), q), *table(4)),
    Case("PPoly", lambda x, c, q: si.PPoly(c[1:].T, x[::-1])(q), *table(4, 3)),
    Case(
        "Akima",
        lambda x, y, q: si.Akima1DInterpolator(x, y, method="makima", extrapolate=True)(q),
        *table(5),
    ),
    Case("BSpline-calculus", lambda t, c, q: calculus(si.BSpline(t, c, 2), q), *table(7)),
    Case(
        "BSpline-ends", lambda x, y: si.make_interp_spline(x, y, bc_type="natural").c, *table(4)[:2]
    ),
    Case(
        "least-squares",
        lambda x, y, q: si.make_lsq_spline(x, y, [0, 0, 0, 3, 9, 9, 9], 2, w=x)(q),
        *table(8),
    ),
    Case("FITPACK", fitpack, *table(5)),
    Case("curve", lambda p: si.splev([0.3, 0.8], si.splprep(p, s=0)[0]), normal(2, 5)),
    Case("interp1d", lines, increasing(5), normal(2, 5), queries),
    Case(
        "interp1d-single",
        lambda y, q: si.interp1d(X.astype(y.dtype), y, fill_value="extrapolate")(q),
        normal(7, dtype=np.float32),
        normal(dtype=np.float32),
    ),
    Case("nearest-grid", grid("nearest"), *table(3, 3, 2)),
    Case("cubic-grid", grid("cubic", solver=spsolve), *table(4, 4)),
    Case("pchip-grid", grid("pchip"), *table(4, 4)),
    Case(
        "interpn",
        lambda z, q: si.interpn((X, X), z, q, "linear", False, 1.0),
        normal(7, 7),
        queries,
    ),
    Case("surface", surface, *table(4, 4)),
]


@pytest.mark.parametrize("case", OPTIONS, ids=lambda case: case.name)
def test_option(case):
    for check in (matches_numpy, first_order):
        check(case, np.random.default_rng(0))


OUTSIDE = {
    "CubicSpline": si.CubicSpline(X, Y),
    "interp1d": si.interp1d(X, Y, "cubic"),
    "smoothing": si.UnivariateSpline(X, Y, s=0.1),
    "grid": si.RegularGridInterpolator((X,), Y, "cubic"),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_an_object_from_outside_in_a_kept_loop(name):
    spline = OUTSIDE[name]

    def drift(x):
        for _ in range(30):
            x = x + 0.1 * spline(x)
        return x[0]

    prepared = wg.prepare(wg.grad(drift), np.array([0.2]))
    for x in np.array([[0.3], [1.9], [4.4]]):
        assert prepared(x) == pytest.approx((drift(x + 1e-5) - drift(x - 1e-5)) / 2e-5, rel=1e-6)
    assert "kept as a loop" in wg.explain(prepared)


def test_moving_points_cause_no_new_trace():
    prepared = wg.prepare(lambda y, q: si.CubicSpline(X, y)(q), Y, 0.1, backend="numpy")
    with warnings.catch_warnings(action="error"):
        for q in np.linspace(-1, 6, 40).tolist():
            assert prepared(Y, q) == pytest.approx(si.CubicSpline(X, Y)(q))


def test_a_changed_object_is_noticed():
    spline = si.CubicSpline(X, Y)
    slope = wg.prepare(wg.grad(lambda q: spline(q)), 1.0, backend="numpy")
    spline.c[2] += 1
    assert slope(1.0) == pytest.approx(spline(1.0, 1))
    spline.extrapolate = "periodic"
    assert slope(7.2) == pytest.approx(spline(2.2, 1))


def test_an_interpolant_that_is_returned_is_a_real_one():
    made = wg.jit(lambda y: si.CubicSpline(X, y), backend="numpy")(Y)
    np.testing.assert_allclose(made.roots(), si.CubicSpline(X, Y).roots(), atol=1e-12)


def test_bad_values_raise_when_prepared():
    prepared = wg.prepare(wg.grad(lambda q, x: si.interp1d(x, Y)(q)), 1.0, X, backend="numpy")
    with pytest.raises(ValueError, match="above the interpolation range"):
        prepared(6.0, X)
    prepared = wg.prepare(lambda x: si.CubicSpline(x, Y)(1.0), X, backend="numpy")
    with pytest.raises(ValueError, match="strictly increasing"):
        prepared(-X)


def test_a_subclass_builds_on_the_rules():
    class Logarithmic(si.CubicSpline):
        def __init__(self, x, y):
            super().__init__(x, np.log(y))

    gradient = wg.grad(lambda y: Logarithmic(X, y)(1.2))(2 + Y)
    np.testing.assert_allclose(gradient, si.CubicSpline(X, np.eye(7))(1.2) / (2 + Y))


def test_smoothing_is_followed_only_on_constant_data():
    slope = wg.grad(lambda q: si.UnivariateSpline(X, Y, s=0.1)(q))(1.2)
    assert slope == pytest.approx(si.UnivariateSpline(X, Y, s=0.1)(1.2, 1))
    with pytest.raises(wg.TraceError):
        wg.grad(lambda y: si.UnivariateSpline(X, y, s=0.1)(1.0))(Y)
