"""`scipy.special` where its usual derivatives are 0/0 or cancel; its refusals; its native code."""

import math

import numpy as np
import pytest
from scipy import special

import wengert as wg
from wengert.backends.native import callbacks

PI = math.pi

# The function, its arguments, the one that varies, and the first two derivatives by it.
FROM_SERIES = [
    ("j1", (0.0,), 0, 1 / 2, 0),
    ("i0", (0.0,), 0, 0, 1 / 2),
    ("jv", (2, 0.0), 1, 0, 1 / 4),
    ("spherical_jn", (0, 0.0), 1, 0, -1 / 3),
    ("spherical_in", (1, 0.0), 1, 1 / 3, 0),
    ("struve", (0, 0.0), 1, 2 / PI, 0),
    ("bei", (0.0,), 0, 0, 1 / 2),
    ("ellipk", (0.0,), 0, PI / 8, 9 * PI / 64),
    ("ellipe", (0.0,), 0, -PI / 8, -3 * PI / 64),
    ("ellipkinc", (PI / 2, 0.0), 1, PI / 8, 9 * PI / 64),
    ("elliprc", (1.0, 1.0), 1, -1 / 3, 2 / 5),
    ("exprel", (0.0,), 0, 1 / 2, 1 / 3),
    ("spence", (1.0,), 0, -1, 1 / 2),
    ("boxcox", (math.e, 0.0), 1, 1 / 2, 1 / 3),
    ("boxcox", (0.0, 2.0), 1, 1 / 4, -1 / 4),
    ("poch", (-1.0, 3), 0, -1, 0),
    ("gammainc", (2.0, 0.0), 1, 0, 1),
    ("gammainc", (2.0, math.inf), 0, 0, 0),
    ("gammaincinv", (2.0, 0.0), 0, 0, 0),
    ("betainc", (1.0, 2.0, 1.0), 2, 0, -2),
    ("stdtr", (math.inf, 0.0), 1, 1 / math.sqrt(2 * PI), 0),
    ("rel_entr", (0.0, 0.0), 1, 0, 0),
    ("voigt_profile", (1.0, 0.0, 1.0), 1, 0, 1 / (2 * PI)),
    ("eval_legendre", (60, 1.0), 1, 60 * 61 / 2, 59 * 60 * 61 * 62 / 8),
    ("eval_chebyt", (3, -1.0), 1, 9, -24),
    ("lpmv", (2, 3, 1.0), 2, -30, -90),
    ("hyp2f1", (-1, 2, 1, 1.0), 3, -2, 0),
]
FROM_MPMATH = [
    ("log_ndtr", (-40.0,), 0, 40.02496884721, -0.9993773316214),
    ("log_ndtr", (20.0,), 0, 5.52094836216e-88, -1.104189672432e-86),
    ("erfcx", (10000.0,), 0, -5.641895750849e-09, 1.128379133244e-12),
    ("dawsn", (100000.0,), 0, -5.00000000075e-11, 1.0000000003e-15),
    ("voigt_profile", (1.0, 1e-05, 1.0), 1, 1.591549430441e-06, 0.1591549429487),
    ("i0e", (1000000.0,), 0, -1.994712150025e-10, 2.992068973055e-16),
    ("kve", (2.5, 100000.0), 1, -1.981842001504e-08, 2.972941357929e-13),
    ("kv", (0.3, 1e-12), 0, 181973.6898811, 4606659.240549),
    ("kv", (80.0, 3.0), 0, 1.411895969402e103, 5.610626626061e103),
    ("iv", (7.0, 300.0), 0, -9.638580582028e126, -1.151432394715e126),
    ("iv", (-2.0, 3.0), 0, 1.489449111827, 0.6617559903618),
    ("betaln", (100000000.0, 0.5), 0, -5.0000000125e-09, 5.000000025e-17),
    ("gammainc", (1e-05, 0.5), 0, -0.5597794622766, -0.5867404955847),
    ("gammainc", (50.0, 0.001), 0, -3.557276251061e-214, 3.851789169848e-213),
    ("gammaincc", (3.0, 500.0), 0, 4.733430890157e-212, 2.470484443826e-211),
    ("betainc", (400.0, 0.001, 0.999), 0, -1.677825249033e-06, 5.874267286941e-09),
    ("betainc", (400.0, 300.0, 0.3), 1, 1.307458073877e-50, 6.396998259771e-51),
    ("stdtr", (3.0, -1000.0), 0, -6.614420967031e-09, 3.990390169331e-08),
    ("zeta", (-20.5,), 0, 300.5779229707, -305.9863981173),
    ("rgamma", (-3.0,), 0, -6, 15.07341202118),
    ("binom", (1.0, 40.0), 0, 0.0006410256410256, -0.004138335914481),
    ("ellipkinc", (0.001, 0.5), 1, 1.666667083333e-10, 1.500000625e-16),
    ("ellipkinc", (1.0, 1.0), 1, 0.4140708811864, 0.8450758758098),
    ("elliprj", (1.0, 1.0, 1.0, 1.0), 3, -0.6, 0.8571428571429),
]


@pytest.mark.parametrize(("name", "args", "k", "slope", "curvature"), FROM_SERIES + FROM_MPMATH)
def test_first_two_derivatives(name, args, k, slope, curvature):
    function, before, after = getattr(special, name), args[:k], args[k + 1 :]
    found = wg.value_grad_and_hessian(lambda x: function(*before, x, *after))(args[k])
    assert found[1] == pytest.approx(slope, rel=1e-11, abs=0 if slope else 1e-15)
    assert found[2] == pytest.approx(curvature, rel=1e-10, abs=0 if curvature else 1e-14)


@pytest.mark.skipif(not hasattr(special, "sph_harm_y"), reason="it is new in SciPy 1.15")
def test_a_spherical_harmonic_has_its_slope_at_the_pole():
    slope = wg.grad(lambda theta: special.sph_harm_y(1, 1, theta, 0.0).real)(0.0)
    assert slope == pytest.approx(-math.sqrt(3 / (8 * PI)))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(
    "function",
    [
        lambda p: special.jv(p, 2.0),
        lambda p: special.kv(p, 2j).real,
        lambda p: special.hyp2f1(p, 1, 3, 0.5),
        lambda p: special.eval_legendre(p, 0.3),
        lambda p: special.lpmv(1, p, 0.3),
        lambda p: wg.grad(lambda x: special.hyp1f1(p - 2, 1, x))(0.5),
        lambda p: special.genlaguerre(2, p)(0.5),
    ],
)
def test_a_parameter_with_no_slope_is_refused(function, mode):
    with pytest.raises(wg.TraceError, match="test_special_edges.py"):
        wg.jacobian(function, mode=mode)(2.0)


def test_a_parameter_with_no_slope_may_change_between_calls():
    prepared = wg.prepare(wg.grad(lambda x, v: special.jv(v, x)), 1.0, 0.5)
    for v in (0.5, 2.25):
        assert prepared(3.0, v) == pytest.approx(special.jvp(v, 3.0), rel=1e-13)
    held = wg.grad(lambda v: v * wg.stop_gradient(special.jv(v, 3.0)))
    assert held(0.5) == special.jv(0.5, 3.0)


def test_multigammaln_raises_outside_its_domain():
    prepared = wg.prepare(wg.grad(lambda a: special.multigammaln(a, 3)), 2.0)
    with pytest.raises(ValueError, match="condition a"):
        prepared(0.5)


def test_native_code_needs_no_python_for_real_arguments(monkeypatch):
    def functions(n, x):
        return [
            special.eval_legendre(n, x),
            special.eval_legendre(n + 0.5, x / 9),
            special.spherical_jn(n, x),
            special.jv(n, x),
            special.erfcx(x.astype(np.float32)),
            special.polygamma(1, x),
            special.digamma(x),
            np.sinc(x),
            *special.airy(x),
        ]

    def no_callback(op, table):
        raise AssertionError(f"{op.primitive.name} was called back")

    n, x = np.arange(37) % 5, np.linspace(-7.25, 8, 37)
    prepared = wg.prepare(functions, n, x)
    monkeypatch.setattr(callbacks, "_evaluate", no_callback)
    for found, expected in zip(prepared(n, x), functions(n, x), strict=True):
        known = ~np.isnan(expected)  # Older versions of SciPy do not reflect spherical_jn.
        np.testing.assert_allclose(found[known], expected[known], 1e-13, 1e-15, strict=True)


def test_a_series_in_a_kept_loop():
    def plane_wave(x, cosine, terms):
        total = 0j
        for n in range(terms):
            total += (
                (2 * n + 1) * 1j**n * special.spherical_jn(n, x) * special.eval_legendre(n, cosine)
            )
        return total.real

    gradient = wg.prepare(wg.grad(plane_wave, (0, 1)), 1.0, 0.1, 30)
    expected = -0.4 * math.sin(1.2), -3 * math.sin(1.2)
    assert gradient(3.0, 0.4, 40) == pytest.approx(expected, rel=1e-12)
