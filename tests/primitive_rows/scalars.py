"""Rows for the elementwise primitives."""

import math
import operator
from dataclasses import replace

import numpy as np
from scipy import special

from primitive_rows.row import (
    BOOLEAN,
    COMPLEX,
    DOUBLE,
    INEXACT,
    INTEGER,
    REAL,
    Operand,
    Row,
    mask,
)
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr

# Unrolled, and beyond the stack with a part of a vector left over. Cheap rows take more.
SHAPES = [(), (7, 21)]
MORE_SHAPES = [*SHAPES, (2, 3), (13,), (0, 3)]

ANY, POSITIVE, SMALL = Operand(), Operand(low=0.3, high=3), Operand(low=-0.9, high=0.9)
WIDE, COUNT = Operand(low=-9, high=9), Operand(low=0, high=7)
ORDERED = REAL + INTEGER


def row(name, emit, numpy, operands, dtypes, shapes=SHAPES, **options):
    samples = [[replace(x, shape=shape) for x in operands] for shape in shapes]
    return Row(name, emit, numpy, samples, dtypes, **options)


def named(name, numpy, *operands, dtypes=REAL + "D", **options):
    return row(name, el.ELEMENTWISE[name], numpy, operands, dtypes, **options)


def ufuncs(names, *operands, **options):
    return [named(name, getattr(np, name), *operands, **options) for name in names.split()]


def specials(names, *operands):
    return [named(name, getattr(special, name), *operands, dtypes=REAL) for name in names.split()]


def constant_power(p, dtypes="dD"):
    return row(f"power-{p}", lambda x: tr.power(x, p), lambda x: x**p, [POSITIVE], dtypes)


def conversion(target, dtypes, **options):
    name = f"convert-to-{np.dtype(target)}"
    emit, numpy = lambda x: el.convert(x, target), lambda x: x.astype(target)
    return row(name, emit, numpy, [WIDE], dtypes, **options)


def sinc_derivative(n):
    def numpy(x):
        # sin(x)/x is the mean of cos(t x) for t from 0 to 1.
        nodes, weights = np.polynomial.legendre.leggauss(30)
        t = (nodes + 1) / 2
        return (np.cos(x[..., None] * t + n * math.pi / 2) @ (t**n * weights / 2)).astype(x.dtype)

    return row(f"sinc-{n}", lambda x: tr.sinc(n, x), numpy, [Operand(low=-5, high=5)], INEXACT)


def polygamma(n):
    emit, numpy = lambda x: tr.polygamma(n, x), lambda x: special.polygamma(n, x).astype(x.dtype)
    return row(f"polygamma-{n}", emit, numpy, [POSITIVE], REAL)


def same(x):
    return x


ROWS = [
    *ufuncs("add multiply", WIDE, WIDE, dtypes=INEXACT + INTEGER + BOOLEAN, shapes=MORE_SHAPES),
    *ufuncs("subtract", WIDE, WIDE, dtypes=INEXACT + INTEGER),
    *ufuncs("negative absolute", WIDE, dtypes=INEXACT + INTEGER),
    *ufuncs("divide", ANY, POSITIVE, dtypes=INEXACT, shapes=MORE_SHAPES),
    row("square", lambda x: x * x, np.square, [ANY], INEXACT),
    row("reciprocal", lambda x: 3 / x, lambda x: 3 / x, [POSITIVE], INEXACT),
    named("scale", operator.mul, ANY, ANY),
    named("gate", lambda t, _: t, ANY, ANY, dtypes=DOUBLE),
    named("identity", same, ANY, dtypes=DOUBLE),
    named("stop_gradient", same, ANY, dtypes=DOUBLE, differentiates_as=np.zeros_like),
    named("select", np.where, mask(), ANY, ANY, dtypes="dFl?", shapes=MORE_SHAPES),
    *ufuncs("conj real imag", ANY, dtypes=COMPLEX),
    named("complex", lambda re, im: re + 1j * im, ANY, ANY, dtypes=REAL),
    *ufuncs("maximum minimum", WIDE, WIDE, dtypes=ORDERED + BOOLEAN),
    *ufuncs("remainder fmod floor_divide", WIDE, POSITIVE, dtypes=ORDERED),
    *ufuncs("copysign nextafter hypot arctan2 logaddexp", ANY, ANY, dtypes=REAL),
    *ufuncs("sign", WIDE, dtypes=ORDERED),
    *ufuncs("floor ceil trunc rint signbit", WIDE, dtypes=REAL),
    *ufuncs("isfinite", ANY),
    *ufuncs("invert", WIDE, dtypes=INTEGER + BOOLEAN),
    *ufuncs("bitwise_and bitwise_or bitwise_xor", WIDE, WIDE, dtypes=INTEGER + BOOLEAN),
    *ufuncs("left_shift right_shift", WIDE, COUNT, dtypes=INTEGER),
    *ufuncs("equal not_equal", ANY, ANY, dtypes="dDl?"),
    *ufuncs("less less_equal", ANY, ANY, dtypes=ORDERED + BOOLEAN),
    conversion(np.float64, "flB?"),
    conversion(np.float32, "dl", differentiates_as=same),
    conversion(np.complex128, "dfF"),
    conversion(np.int32, "dfl?"),
    *ufuncs("power", POSITIVE, ANY),
    row("power-whole", tr.power, np.power, [WIDE, COUNT], INTEGER),
    *map(constant_power, [0, 1, 2, -1, 0.5, -3, 1.7]),
    constant_power(5, INEXACT + INTEGER),
    *ufuncs("sqrt log log2 log10 log1p", POSITIVE),
    named("length", np.sqrt, POSITIVE, dtypes=REAL),
    *ufuncs("cbrt", Operand(low=-3, high=-0.3), dtypes=REAL),
    *ufuncs("exp", ANY, dtypes=INEXACT, shapes=MORE_SHAPES),
    *ufuncs("exp2 expm1 sin cos sinh cosh tanh arctan arcsinh", ANY),
    *ufuncs("tan arcsin arccos arctanh", SMALL),
    *ufuncs("arccosh", Operand(low=1.2, high=5)),
    named("sech2", lambda x: np.cosh(x) ** -2, ANY),
    *map(sinc_derivative, [0, 1, 4]),
    *specials("expit erf erfc", ANY),
    *specials("gamma gammaln", POSITIVE),
    *map(polygamma, [0, 1, 2]),
]
