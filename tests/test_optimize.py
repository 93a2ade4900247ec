"""`wg.optimize`, and our operators inside SciPy's own functions."""

import numpy as np
import pytest
import reaction_diffusion
import scipy.optimize as so
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.integrate import solve_ivp

import wengert as wg

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore:numpy.isfortran is deprecated",  # SciPy 1.18 calls it, and NumPy 2.6 deprecates it.
    # On its first step, SciPy's BDF subtracts a row of `np.empty`, and discards the result.
    "ignore:invalid value encountered in subtract::scipy.integrate._ivp.bdf",
)
X0 = np.array([-1.2, 1.0, 0.5])
METHODS = (
    "BFGS CG L-BFGS-B TNC SLSQP Newton-CG dogleg trust-ncg trust-krylov trust-exact trust-constr"
)


def valley(x, depth):
    return np.array([np.sum(depth * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)])


@pytest.mark.parametrize("method", [None, *METHODS.split(), "Nelder-Mead"])
def test_minimize_takes_the_path_that_exact_derivatives_give(method):
    exact = {} if method == "Nelder-Mead" else {"jac": so.rosen_der}
    if method in ("dogleg", "trust-exact", "trust-constr"):
        exact["hess"] = so.rosen_hess
    elif method in ("Newton-CG", "trust-ncg", "trust-krylov"):
        exact["hessp"] = so.rosen_hess_prod
    x0, options = [0.9, 0.8, 0.6], {"maxfun" if method == "TNC" else "maxiter": 6}
    found = wg.optimize.minimize(valley, x0, 100.0, method, options=options)
    expected = so.minimize(so.rosen, x0, method=method, options=options, **exact)
    assert type(found) is so.OptimizeResult and found.keys() == expected.keys()
    assert_allclose(found.x, expected.x, rtol=1e-6)


def test_a_point_is_evaluated_once():
    calls = []

    def residuals(x):
        calls.append(1)
        return [10 * (x[1] - x[0] ** 2), 1 - x[0]]

    found = wg.optimize.least_squares(residuals, [-1, 1])
    assert_allclose(found.x, 1)
    assert len(calls) == found.nfev
    calls.clear()
    found = wg.optimize.minimize(lambda x: np.sum(np.square(residuals(x))), [-1, 1])
    assert len(calls) == found.nfev


def test_the_callers_own_derivatives_are_used():
    calls = []

    def gradient(x):
        calls.append(1)
        return so.rosen_der(x)

    assert wg.optimize.minimize(so.rosen, X0, jac=gradient, method="trust-exact").njev == len(calls)
    found = wg.optimize.minimize(
        lambda x: (so.rosen(x), so.rosen_der(x)), X0, (), "Newton-CG", True
    )
    assert_allclose(found.x, 1, atol=1e-3)


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
@pytest.mark.parametrize("n", [2, 220])
def test_constraints(method, n):
    """The points of unit circles that are furthest down and left, and to the right of -0.6."""

    def on_circles(x):
        return x[::2] ** 2 + x[1::2] ** 2

    constraints = [
        so.NonlinearConstraint(on_circles, 1, 1),
        {"type": "ineq", "fun": lambda x, edge: x[0] - edge, "args": (-0.6,)},
    ][:: 1 if n == 2 else -1]
    found = wg.optimize.minimize(
        np.sum, np.full(n, -0.5), method=method, constraints=constraints, tol=1e-10
    )
    assert_allclose(found.x, [-0.6, -0.8, *[-(0.5**0.5)] * (n - 2)], atol=1e-3)
    assert method == "SLSQP" or sparse.issparse(found.jac[0]) == (n > 2)


def bratu(u, load=1.0):
    padded = np.pad(u, 1)
    return (padded[2:] - 2 * u + padded[:-2]) * (len(u) + 1) ** 2 + load * np.exp(u)


@pytest.mark.parametrize(
    ("n", "method"), [(9, None), (9, "lm"), (301, None), (20_001, None), (9, "krylov")]
)
def test_root(n, method):
    theta = so.brentq(lambda t: t - 2**0.5 * np.cosh(t / 4), 0, 4)
    found = wg.optimize.root(bratu, np.zeros(n), (1.0,), method)
    assert found.success
    assert found.x[n // 2] == pytest.approx(2 * np.log(np.cosh(theta / 4)), abs=0.1 / n**2 + 1e-7)


def test_a_large_system_with_no_root_fails():
    assert not wg.optimize.root(bratu, np.zeros(1500), 50.0).success


def test_least_squares_goes_sparse():
    def residuals(x, target, *, weight):
        return np.concatenate([x**3 - target, weight * np.diff(x)])

    given = {"args": (8.0,), "kwargs": {"weight": 0.5}}
    for options, is_sparse in [({"loss": "soft_l1"}, True), ({"method": "lm"}, False)]:
        found = wg.optimize.least_squares(residuals, np.linspace(1, 3, 250), **given, **options)
        assert_allclose(found.x, 2, rtol=1e-6)
        assert sparse.issparse(found.jac) == is_sparse


@pytest.mark.parametrize(
    "options", [{}, {"bounds": (0, 9)}, {"sigma": np.arange(1.0, 21)}, {"nan_policy": "omit"}]
)
def test_curve_fit(options):
    def decay(t, size, rate):
        return size * np.exp(-rate * t)

    t = np.linspace(0, 3, 20)
    y = decay(t, 2.5, 1.3) + 0.01 * np.cos(40 * t)
    y[3] = np.nan if "nan_policy" in options else y[3]
    found, expected = (module.curve_fit(decay, t, y, **options) for module in (wg.optimize, so))
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert_allclose(found[1], expected[1], rtol=1e-4)
    if not options:
        assert wg.optimize.curve_fit(lambda t, level: level, t, y)[0] == pytest.approx(y.mean())


def test_operators_drop_into_scipy():
    for curvature in (
        {"hess": wg.hessian(so.rosen)},
        {"hessp": wg.hvp(so.rosen)},
        {"hess": wg.hessian(so.rosen, sparse=True)},
    ):
        found = so.minimize(so.rosen, X0, method="trust-constr", jac=wg.grad(so.rosen), **curvature)
        assert_allclose(found.x, 1, atol=1e-6)

    def decay(t, y, rate):
        return [-rate * y[0], y[0] - y[1]]

    for method in ("Radau", "LSODA"):
        jac = wg.jacobian(lambda *args: np.array(decay(*args)), 1)
        found = solve_ivp(
            decay, (0, 1), [1, 0], method, args=(1e3,), jac=jac, rtol=1e-8, atol=1e-12
        )
        assert found.y[1, -1] == pytest.approx(np.exp(-1) / 999, rel=1e-5)


def test_an_optimum_can_be_differentiated():
    def best(a):
        return wg.optimize.minimize(lambda x: np.exp(x[0]) - a * x[0], [0.0], tol=1e-12).x[0]

    assert wg.grad(best)(2.0) == pytest.approx(0.5)


T = np.linspace(0, 1, 5)
LINE = {"type": "eq", "fun": lambda x, a: x[0] + x[1] - a * a}


@pytest.mark.parametrize(
    "square",
    [
        lambda a: wg.optimize.root(lambda x: np.sqrt(x) - a, [a]).x[0],
        lambda a: wg.optimize.least_squares(lambda x, a: T * (x - a * a), [1.0], args=(a,)).x[0],
        lambda a: wg.optimize.least_squares(lambda x: x - a * a, [1.0], jac_sparsity=[[1]]).x[0],
        lambda a: wg.optimize.curve_fit(lambda t, k, c: k * t + c, T, a * a * T + 1)[0][0],
        lambda a: wg.optimize.minimize(
            lambda x: x @ x, [1.0, 1.0], constraints=LINE | {"args": (a,)}
        ).x.sum(),
    ],
    ids=["root", "least_squares", "sparse least_squares", "curve_fit", "constraint"],
)
def test_each_solution_can_be_differentiated(square):
    assert wg.value_and_grad(square)(1.5) == pytest.approx((2.25, 3))


def test_a_sparse_root_has_the_derivatives_of_a_root_wherever_the_search_starts():
    def cube_root(a, start=1.0, **options):
        found = wg.optimize.root(lambda x: x**3 - a, np.full(1001, start), options=options)
        assert found.method == "newton"
        return found.x[0]

    assert wg.hessian(cube_root)(1.0) == pytest.approx(-2 / 9)
    assert np.isnan(wg.grad(cube_root)(1.0, 3.0, maxfev=2))


def test_the_reaction_diffusion_example():
    ours, *others = reaction_diffusion.main(6)
    assert_allclose(others, [ours] * 2, rtol=1e-3)


@pytest.mark.parametrize("xdata", [None, 2.0, np.ones((4, 2))])
def test_a_constant_model_is_fitted_whatever_its_xdata(xdata):
    fitted, _ = wg.optimize.curve_fit(lambda _, c: c, xdata, [1.0, 2.0, 4.0, 5.0])
    assert_allclose(fitted, [3])


def test_a_constant_model_omits_missing_points():
    x, y = [0, np.nan, 2, 3], [1, 9, np.nan, 5]
    assert_allclose(wg.optimize.curve_fit(lambda _, c: c, x, y, nan_policy="omit")[0], [3])


def test_a_constraints_own_gradient_serves_beside_a_sparse_one():
    constraints = [
        so.NonlinearConstraint(lambda x: x[1:] * x[:-1], -9, 9),
        so.NonlinearConstraint(np.sum, 100, 100, jac=np.ones_like),
        {"type": "ineq", "fun": lambda x: x @ x, "jac": lambda x: 2 * x},
    ]
    found = wg.optimize.minimize(
        lambda x: x @ x, np.ones(200), method="trust-constr", constraints=constraints
    )
    assert_allclose(found.x, 0.5, atol=1e-3)
