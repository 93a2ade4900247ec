"""Where finite differences cannot judge a rule: extremes, kinks, branch cuts and failures."""

import cmath
import math

import numpy as np
import pytest
from primitive_programs import Trial, together

from wengert.backends.native import compile_program
from wengert.backends.reference import Interpreted
from wengert.errors import TraceError
from wengert.ir import Bailout, emit
from wengert.primitives import elementwise as el
from wengert.primitives import reductions as rd
from wengert.primitives import transcendental as tr
from wengert.primitives.effects import Frozen, Opaque, Remedy, WatchNan, check
from wengert.transforms.simplify import simplify

INF, TINY = math.inf, 2.0**-30
REFUSAL = TraceError("this has no derivative")

# A primitive, its operands, and the partial derivative by each.
SLOPES = [
    (tr.tanh, [20.0], [4 * math.exp(-40)]),
    (tr.tanh, [-1e4], [0.0]),
    (tr.tanh, [-20 + 1j], [cmath.cosh(-20 + 1j) ** -2]),
    (tr.tan, [1 + 20j], [cmath.cos(1 + 20j) ** -2]),
    (tr.expit, [50.0], [math.exp(-50)]),
    (tr.expit, [-800.0], [0.0]),
    (tr.expm1, [-50.0], [math.exp(-50)]),
    (tr.erf, [10.0], [2 / math.sqrt(math.pi) * math.exp(-100)]),
    (tr.arcsin, [1 - TINY], [(2 * TINY - TINY**2) ** -0.5]),
    (tr.arcsin, [1.0], [INF]),
    (tr.arccos, [-1.0], [-INF]),
    (tr.arcsin, [1e200 + 1e200j], [1j / (1e200 + 1e200j)]),
    (tr.arctanh, [1 - TINY], [1 / (2 * TINY - TINY**2)]),
    (tr.arctan, [(1 - TINY) * 1j], [1 / (2 * TINY - TINY**2)]),
    (tr.arcsinh, [1e200], [1e-200]),
    (tr.arcsinh, [1e200 + 0j], [1e-200]),
    (tr.arccosh, [1e200], [1e-200]),
    (tr.arctan2, [3e200, 4e200], [4e-200 / 25, -3e-200 / 25]),
    (tr.hypot, [3e-200, 4e-200], [0.6, 0.8]),
    (tr.hypot, [0.0, 0.0], [0.0, 0.0]),
    (tr.length, [0.0], [0.0]),
    (tr.sqrt, [0.0], [INF]),
    (tr.logaddexp, [1000.0, 900.0], [1.0, math.exp(-100)]),
    (tr.logaddexp, [-INF, -INF], [0.5, 0.5]),
    (tr.logaddexp, [-INF, 1.0], [0.0, 1.0]),
    (tr.power, [0.0, 2.0], [0.0, 0.0]),
    (tr.power, [0.0, 1.0], [1.0, 0.0]),
    (tr.power, [0.0, 0.0], [0.0, -INF]),
    (tr.power, [INF, -2.0], [0.0, 0.0]),
    (lambda x: tr.power(x, 3), [-2.0], [12.0]),
    (lambda x: tr.sinc(1, x), [0.0], [-1 / 3]),
    (lambda x: tr.sinc(0, x), [1e-9], [-1e-9 / 3]),
    (tr.gamma, [1 + 0j], [-np.euler_gamma]),
    (el.divide, [1e200, 1e200], [1e-200, -1e-200]),
    (el.absolute, [0.0], [0.0]),
    (el.absolute, [0j], [0.0]),
    (el.absolute, [complex(3 * 2.0**-1070, 4 * 2.0**-1070)], [0.6]),
    (el.maximum, [1.0, 1.0], [0.5, 0.5]),
    (el.minimum, [-INF, 1.0], [1.0, 0.0]),
    (el.remainder, [1.0, 0.1], [1.0, -9.0]),  # 1.0 / 0.1 rounds up to 10.
]


def interpret(program):
    return Interpreted(simplify(program))


def compile_natively(program):
    return compile_program(simplify(program))


@pytest.fixture(params=[interpret, compile_natively])
def run(request):
    return lambda trial: request.param(trial.block)(*trial.arguments)


def at(primitive, *operands):
    return Trial(primitive, list(map(np.asarray, operands)))


def partial_derivative(trial, k=0):
    return trial.pushed([np.ones_like(trial.arguments[k])], [k])


def test_slopes_at_extremes_and_kinks(run):
    cases = [(f, x, k, slope) for f, x, slopes in SLOPES for k, slope in enumerate(slopes)]
    found = run(together([partial_derivative(at(f, *x), k) for f, x, k, _ in cases]))
    for (f, x, k, slope), ours in zip(cases, found):
        message = f"{getattr(f, 'name', f)}{x} by operand {k}"
        np.testing.assert_allclose(ours, slope, rtol=1e-14, err_msg=message)


@pytest.mark.parametrize(
    "name", "sqrt log log2 log10 log1p arcsin arccos arctan arcsinh arccosh arctanh".split()
)
def test_a_slope_on_a_cut_belongs_to_the_side_that_the_zero_names(name, run):
    # Cuts lie on the axes, and along an axis the function is smooth on either side.
    offsets = np.array([-2.5, -0.5, 0.5, 2.5])
    on_real = [complex(x, zero) for x in offsets for zero in (0.0, -0.0)]
    z = np.array(on_real + [complex(w.imag, w.real) for w in on_real])
    function, step = getattr(np, name), 1e-6
    slopes = (function(stretched(z, 1 + step)) - function(stretched(z, 1 - step))) / 2
    (found,) = run(partial_derivative(at(el.ELEMENTWISE[name], z)))
    np.testing.assert_allclose(found, slopes / (step * z), rtol=1e-7)


def stretched(z, factor):
    """`z * factor`, with the signs of its zeros."""
    return (z.view(float) * factor).view(complex)


@pytest.mark.parametrize(
    ("primitive", "x", "gradient"),
    [
        (rd.Product(0), [2.0, 0.0, 3.0], [0, 6, 0]),
        (rd.Product(0), [0.0, 2.0, 0.0], [0, 0, 0]),
        (rd.CumulativeProduct(0), [2.0, 0.0, 3.0, 5.0], [1, 2 + 6 + 30, 0, 0]),
        (rd.Extremum((0,), largest=True), [3.0, 1.0, 3.0], [0.5, 0, 0.5]),
        (rd.Extremum((0,), largest=False), [-INF, 1.0, 0.0], [1, 0, 0]),
    ],
)
def test_reductions_at_zeros_and_ties(primitive, x, gradient, run):
    trial = at(primitive, x)
    np.testing.assert_array_equal(run(trial.pulled([np.ones_like(*trial.results)]))[0], gradient)


def test_a_failed_check_stops_with_its_witness(run):
    def checked(i):
        check(i < 3, Remedy.STEP, "the index is in range", witnesses=[i])
        return i

    with pytest.raises(Bailout) as stop:
        run(at(checked, 7))
    assert list(stop.value.witnesses) == [7]
    with pytest.raises(Bailout):
        run(at(checked, 0).batched({0: np.array([0, 7, 1])}, 3))


@pytest.mark.parametrize("length", [1, 8, 77])
def test_a_watched_nan_stops_the_program(length, run):
    with pytest.raises(Bailout):
        run(at(WatchNan(), [1.0] * (length - 1) + [math.nan]))


def test_opaque_and_frozen_values_refuse_a_derivative():
    def opaque(x):
        return emit(Opaque("sine", lambda x: [np.sin(x)], (x.type,), REFUSAL), [x])

    def frozen(x):
        emit(Frozen(REFUSAL), [x, el.TRUE])
        return x

    for function in (opaque, frozen):
        with pytest.raises(TraceError, match="this has no derivative"):
            simplify(partial_derivative(at(function, 1.0)).block)
