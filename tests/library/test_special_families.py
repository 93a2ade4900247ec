"""The families of `scipy.special`, against SciPy's values and differences of them."""

import numpy as np
import pytest
from rule_checks import Case, assert_close, exactly, integers, leaves, rule_test, uniform
from scipy import special

import wengert as wg


def each(names, *parameters, **options):
    """The functions that this SciPy has, with constant parameters before the arguments."""
    functions = [getattr(special, name) for name in names.split() if hasattr(special, name)]
    return lambda *args: [function(*parameters, *args, **options) for function in functions]


def complex_points(rng):
    return rng.uniform(0.3, 2, 2) * [1, -1] + 1j * rng.uniform(0.3, 1, 2)


SHAPE, SHARE, ANY = uniform(0.5, 4, 3), uniform(0.1, 0.9, 3), uniform(-3, 3, 3)
SINGLE = uniform(0.5, 2, 2, dtype=np.float32)

# A few of each kind go through every check.
CASES = [
    Case("one-result", each("erfcx j1 exprel spence"), SHAPE),
    Case("several-results", each("airy sici"), uniform(0.5, 3)),
    Case("shape-parameters", each("gammainc kv"), uniform(0.5, 4, 2, 1), SHAPE),
    Case("many-shapes", special.gammaincc, uniform(0.5, 4), uniform(0.5, 4, 300)),
    Case("complex", lambda z: (special.gamma(z), special.jve(1.5, z)), complex_points),
    Case("single", each("betaln ive zeta"), lambda rng: SINGLE(rng) + 1, SINGLE),
    Case("run-time-degree", each("eval_legendre spherical_jn yn"), integers(0, 5, 3), SHARE),
    Case("masked", lambda a, x: special.chdtrc(a, x[x > 0]).sum(), uniform(1, 3), ANY),
    Case("out", lambda x: special.ndtri(x, out=x * 0, where=[True, False, True]), SHARE),
    Case("lambertw", lambda x, k: special.lambertw(x, k), SHAPE, integers(-1, 2)),
    Case("complex-logsumexp", special.logsumexp, complex_points),
]
test_rule = rule_test(CASES)

NEGATIVE, WHOLE = uniform(-3, -0.5, 3), exactly(np.array([0, 1, 4]))
LEGENDRE = special.legendre(4)
POLYNOMIALS = """eval_legendre eval_laguerre eval_chebyt eval_chebyu eval_chebyc eval_chebys
    eval_sh_legendre eval_sh_chebyt eval_sh_chebyu"""
CYLINDER = "jv yv jve yve hankel1 hankel2 hankel1e hankel2e jvp kvp h1vp"


def polynomial_objects(x):
    made = special.jacobi(3, 1, 0.5)
    return [LEGENDRE(x), made(x), made.deriv()(x), special.hermite(2, monic=True)(x)]


FAMILIES = {
    "error": (each("erfcx erfi dawsn log_ndtr fresnel"), ANY),
    "error-complex": (each("erf ndtr erfcx erfi dawsn wofz log_ndtr fresnel"), complex_points),
    "error-inverse": (each("erfinv erfcinv ndtri"), SHARE),
    "ndtri-exp": (special.ndtri_exp, NEGATIVE),
    "owens-t": (special.owens_t, ANY, ANY),
    "voigt": (special.voigt_profile, ANY, SHAPE, SHARE),
    "gamma": (each("rgamma gammasgn loggamma factorial"), SHAPE),
    "gamma-complex": (each("psi loggamma rgamma log1p"), complex_points),
    "gamma-ratios": (each("beta betaln poch binom comb perm"), uniform(4, 9, 3), SHAPE),
    "gamma-ratios-reflected": (each("beta poch binom"), uniform(-0.7, -0.6), uniform(1.2, 1.3)),
    "multigammaln": (lambda a: special.multigammaln(a + 1, 3), SHAPE),
    "riemann": (each("zeta zetac"), exactly(np.array([-3.3, 0.2, 4.0]))),
    "incomplete-gamma": (each("gammainc gammaincc chdtr chdtrc"), SHAPE, SHAPE),
    "quantiles": (each("gammaincinv gammainccinv chdtri stdtrit"), SHAPE, uniform(0.6, 0.9, 3)),
    "incomplete-beta": (each("betainc betaincc fdtr fdtrc gdtr gdtrc"), SHAPE, SHAPE, SHARE),
    "beta-quantiles": (each("betaincinv betainccinv fdtri gdtrix"), SHAPE, SHAPE, SHARE),
    "student": (special.stdtr, SHAPE, exactly(np.array([0.0, -0.4, 2.5]))),
    "poisson": (each("pdtr pdtrc pdtri"), WHOLE, SHARE),
    "binomial": (each("bdtr bdtrc bdtri nbdtr nbdtrc nbdtri"), WHOLE, exactly(6), SHARE),
    "noncentral": (lambda x, shift: special.chndtr(x, 3, shift), *[exactly(np.r_[1.0, 70])] * 2),
    "losses": (each("rel_entr kl_div huber pseudo_huber powm1"), SHAPE, SHAPE),
    "boxcox": (each("boxcox boxcox1p inv_boxcox inv_boxcox1p"), SHAPE, exactly(np.r_[0, 0.1, 2])),
    "elementary": (each("exprel cosm1 softplus sinc sindg cosdg tandg"), ANY),
    "diric": (special.diric, exactly(np.array([0, 1, 2 * np.pi])), exactly(4)),
    "bessel-0-1": (each("j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e"), exactly(np.r_[0.4, 3, 60])),
    "bessel": (each(CYLINDER, 1.3), SHAPE),
    "bessel-complex": (each(f"{CYLINDER} iv kv ive kve", 1.3), complex_points),
    "bessel-order": (each("iv kv ive kve"), ANY, SHAPE),
    "whole-order": (each("yn kn expn"), WHOLE, SHAPE),
    "spherical": (each("spherical_jn spherical_yn spherical_in spherical_kn"), WHOLE, SHAPE),
    "spherical-slope": (each("spherical_jn spherical_kn", 2, derivative=True), complex_points),
    "riccati": (each("riccati_jn riccati_yn", 3), uniform(1, 4)),
    "airy-kelvin": (each("airy airye kelvin"), exactly(np.r_[0.4, 3])),
    "struve-parabolic": (each("struve modstruve pbdv pbvv pbwa", 1.5), uniform(0.5, 2, 3)),
    "integrals": (each("expi exp1 sici shichi spence wrightomega itj0y0 itstruve0"), SHAPE),
    "complete-elliptic": (each("ellipk ellipe ellipkm1"), exactly(np.r_[0.05, 0.5, 0.95])),
    "incomplete-elliptic": (each("ellipkinc ellipeinc ellipj"), uniform(-9, 9, 3), SHARE),
    "carlson": (each("elliprf elliprg"), SHAPE, SHAPE, SHAPE),
    "carlson-third": (
        lambda z, p: special.elliprj(1, 2, z, p),
        SHAPE,
        exactly(np.r_[2.0, -1, 1e4]),
    ),
    "agm": (special.agm, SHAPE, SHAPE),
    "hypergeometric": (each("hyp1f1 hyperu", 0.7, 1.6), SHAPE),
    "hyp0f1-hyp2f1": (lambda x: (special.hyp0f1(2, x), special.hyp2f1(0.3, 1, 2.5, x)), NEGATIVE),
    "polynomials": (each(f"{POLYNOMIALS} eval_hermite eval_hermitenorm"), WHOLE, ANY),
    "polynomials-of-any-degree": (each(POLYNOMIALS, 2.4), SHARE),
    "one-parameter": (each("eval_gegenbauer eval_genlaguerre", 3, 0.7), ANY),
    "two-parameters": (each("eval_jacobi eval_sh_jacobi", 3, 1.7, 0.4), ANY),
    "polynomial-objects": (polynomial_objects, ANY),
    "lpmv": (lambda x: special.lpmv([1, -2, 1], [3, 3, 2.5], x), SHARE),
    "legendre-tables": (each("assoc_legendre_p_all sph_legendre_p_all", 2, 2), SHARE),
    "legendre-slopes": (each("legendre_p legendre_p_all", 3, diff_n=2), ANY),
    "harmonics": (each("sph_harm_y sph_harm_y_all", 3, 2), ANY, ANY),
    "older-harmonics": (each("sph_harm", -1, 3), ANY, ANY),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_value_slope_and_curvature_along_a_line(name):
    """Differences are of SciPy's own values, and of fourth order."""
    function, *draws = FAMILIES[name]
    rng = np.random.default_rng(0)
    point = [draw(rng) for draw in draws]
    steps = [rng.uniform(0.3, 1) if np.asarray(x).dtype.kind in "fc" else 0 for x in point]

    def line(t):
        return leaves(function(*(x + t * v if v else x for x, v in zip(point, steps))))

    def everything(t):
        return line(t), wg.derivative(line)(t), wg.derivative(line, 2)(t)

    if not line(0.0):
        pytest.skip("this version of SciPy has none of these")
    h = 1e-3
    found = wg.jit(everything, backend="numpy")(0.0)
    samples = [line(k * h) for k in range(-2, 3)]
    assert_close(found[0], samples[2], 1e-13)
    for (a, b, y, c, d), value, slope, curvature in zip(zip(*samples), *found, strict=True):
        assert (type(value), value.dtype) == (type(y), y.dtype)
        size = 1 + abs(y) + abs(curvature)
        assert np.all(abs(slope - (8 * (c - b) - (d - a)) / (12 * h)) < 1e-7 * size)
        assert np.all(
            abs(curvature - (16 * (b + c) - (a + d) - 30 * y) / (12 * h * h)) < 1e-6 * size
        )
