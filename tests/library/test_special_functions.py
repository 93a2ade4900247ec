"""`scipy.special`, `math`, `cmath`, and NumPy's elementwise functions that are not ufuncs."""

import cmath
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from rule_checks import Case, exactly, integers, normal, rule_test, uniform
from scipy import special

import wengert as wg

EXTREMES = np.array([1.0, np.nan, np.inf, -np.inf])
SHARED = "sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh"
UNARY = f"{SHARED} exp2 expm1 log2 log1p gamma lgamma erf erfc fabs cbrt degrees radians modf frexp"
UNARY += " floor ceil trunc isnan isinf isfinite"
BINARY = "pow fmod remainder atan2 copysign hypot log isclose"


def each(module, names):
    functions = [getattr(module, name) for name in names.split()]
    return lambda *args: [function(*args) for function in functions]


def cleaned_in_place(a):
    a = a * EXTREMES
    np.nan_to_num(a, copy=False, nan=2.0, posinf=3.0, neginf=a[0])
    return a


def closeness(a, b):
    return (
        np.isclose(a, b, 0.3),
        np.allclose(a, b, atol=2),
        np.array_equal(a, b),
        np.array_equiv(a, a[:1]),
    )


CASES = [
    Case("sinc", np.sinc, normal(5)),
    Case(
        "clip",
        lambda a, b: (np.clip(a, -0.5, b), a.clip(min=b), a.clip(None, 0)),
        normal(2, 4),
        normal(4),
    ),
    Case("clip-wide-bounds", lambda a: np.clip(a.astype(np.uint8), -5, 300), integers(0, 9, 3)),
    Case("round", lambda a: (np.round(a, 1), (100 * a).round(-1), np.trunc(a)), normal(3)),
    Case("round-integers", lambda a: np.around(a, -1), integers(0, 99, 3)),
    Case("nan-to-num", cleaned_in_place, normal(4)),
    Case(
        "infinities",
        lambda a: each(np, "isposinf isneginf isreal iscomplex")(a * EXTREMES),
        normal(4),
    ),
    Case("angle", lambda z: (np.angle(z), np.angle(z.real, deg=True)), normal(3, dtype=complex)),
    Case(
        "real-if-close", lambda a: (np.real_if_close(a + 0j), np.real_if_close(a + 1j)), normal(2)
    ),
    Case("closeness", closeness, normal(6), normal(6)),
    Case("sigmoids", each(special, "expit log_expit erf erfc ndtr"), normal(4)),
    Case(
        "on-the-unit-interval",
        each(special, "logit entr gamma gammaln digamma"),
        uniform(0.1, 0.9, 6),
    ),
    Case("elementary", each(special, "expm1 log1p exp2 exp10 cbrt"), uniform(1, 2, 2)),
    Case("polygamma", lambda x: special.polygamma([1, 2], x), uniform(1, 2, 2)),
    Case("xlogy", each(special, "xlogy xlog1py"), normal(3), uniform(1, 2, 2, 1)),
    Case(
        "logsumexp",
        lambda a: (special.logsumexp(a), special.logsumexp(a, 1, keepdims=True)),
        normal(2, 3),
    ),
    Case(
        "logsumexp-weights",
        lambda a, b: special.logsumexp(a, 0, b),
        normal(3, 1),
        uniform(1, 2, 3, 2),
    ),
    Case(
        "logsumexp-sign",
        lambda a: special.logsumexp(a, b=[1, -9, 0], return_sign=True),
        uniform(0, 1, 3),
    ),
    Case("softmax", each(special, "softmax log_softmax"), normal(2, 3), exactly(1)),
    Case("math", each(math, UNARY), uniform(0.1, 0.9)),
    Case("math-binary", each(math, BINARY), uniform(3, 9), uniform(1.5, 2)),
    Case(
        "math-lengths",
        lambda p, q: (math.dist(p, q), math.hypot(*p), math.ldexp(p[0], 3)),
        normal(3),
        normal(3),
    ),
    Case("cmath", each(cmath, f"{SHARED} acosh phase polar isnan isfinite"), normal(dtype=complex)),
    Case("cmath-rect", cmath.rect, normal(), normal()),
    Case("logit-centre", lambda t: special.logit(0.5 + t) / 4, exactly(2.0**-50), grad=1),
    Case(
        "log-expit-tail",
        special.log_expit,
        exactly(np.array([-800.0, 50.0])),
        grad=[1, math.exp(-50)],
    ),
]
test_rule = rule_test(CASES)

EDGES = [0.0, -0.0, 1.0, -1.0, 2.5, -3.0, 5.0, 1e300, math.inf, -math.inf, math.nan]


def outcome(function, *args):
    try:
        value = function(*args)
    except (ValueError, ArithmeticError) as error:
        return type(error), str(error)
    return type(value), pytest.approx(value, rel=1e-13, nan_ok=True)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    ("name", "arity"),
    [*((name, 1) for name in UNARY.split()), *((name, 2) for name in BINARY.split())],
)
def test_math_returns_and_raises_what_python_does(name, arity, backend):
    function = getattr(math, name)
    prepared = wg.prepare(lambda *args: function(*args), *[0.5] * arity, backend=backend)
    for args in itertools.product(EDGES, repeat=arity):
        kind, found = outcome(prepared, *args)
        assert (kind, getattr(found, "expected", found)) == outcome(function, *args), args


@pytest.mark.skipif(sys.version_info < (3, 13), reason="math.fma is new in Python 3.13")
def test_fma_rounds_once():
    f = wg.value_and_grad(lambda x: math.fma(x, 10.0, -1.0) + math.sumprod([x, 2.0], [0.0, 0.0]))
    assert f(0.1) == (2.0**-54, 10.0)


def test_scipy_special_is_imported_only_by_the_user():
    code = "import sys, wengert; sys.exit('scipy.special' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
