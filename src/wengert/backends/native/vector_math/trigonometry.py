"""Sine, cosine, arctangent and the hypotenuse."""

import math

import numpy as np

from wengert.backends.native.code import Value, Variable
from wengert.backends.native.vector_math import coefficients
from wengert.backends.native.vector_math.routines import (
    PI,
    as_unsigned,
    fraction_bits,
    is_single,
    libm,
    multiply_add,
    nearest_integer,
    pieces,
    polynomial,
    routine,
    with_sign_of,
)

# Up to here, a count of quarter turns has an exact product with each 33-bit piece of π/2.
_LARGEST_REDUCED = 2.0**20


def _negated_if_odd(x: Value, count: Value) -> Value:
    return (as_unsigned(x) ^ (count << 63)).bits(x.dtype)


def _double_sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns π/2), from x = k π/2 + r + error with |r| ≤ π/4 (Cody and Waite)."""
    k, count = nearest_integer(x, 2 / math.pi)
    first, second, third, last = pieces(PI / 2, 33, 33, 33)
    r, error = multiply_add(k, -first, x), k * -last
    for piece in (second, third):
        r, before = multiply_add(k, -piece, r), r
        error = error + multiply_add(k, -piece, before - r)
    z = r * r
    sine_rest = multiply_add(r, polynomial(z, coefficients.SIN[8]), -0.5 * error)
    sine = r + multiply_add(z, sine_rest, error)
    cosine_rest = multiply_add(z * z, polynomial(z, coefficients.COS[8]), -r * error)
    cosine = 1 + multiply_add(z, -0.5, cosine_rest)
    count = count + quarter_turns
    return _negated_if_odd((count & 1).equals(0).select(sine, cosine), count >> 1)


def _single_sine(x: Value, quarter_turns: int) -> Value:
    """The same for float32. Computed in float64, one polynomial can cover half a turn."""
    wide = x.to(np.float64)
    k, count = nearest_integer(wide + math.pi / 2 if quarter_turns else wide, 1 / math.pi)
    k = k - quarter_turns / 2
    high, low = pieces(PI, 33)
    r = multiply_add(k, -low, multiply_add(k, -high, wide))
    z = r * r
    sine = multiply_add(r * z, polynomial(z, coefficients.WIDE_SIN[8]), r)
    return _negated_if_odd(sine, count).to(x.dtype)


def _sine(x: Value, quarter_turns: int) -> Value:
    def libm_sin(x: Value) -> Value:
        return libm("sin", x)

    def libm_cos(x: Value) -> Value:
        return libm("cos", x)

    result = Variable(x.code, x.dtype, x.width)
    reduced = (_single_sine if is_single(x) else _double_sine)(x, quarter_turns)
    reduced = reduced if quarter_turns else x.equals(0).select(x, reduced)  # sin(-0.0) is -0.0.
    result.set(reduced)
    huge = abs(x) > _LARGEST_REDUCED
    with x.code.when(huge.any(), rarely=True):
        by_lane = routine(libm_cos if quarter_turns else libm_sin, rare=True)
        result.set(huge.select(by_lane(x), reduced))
    return result.get()


@routine
def sin(x: Value) -> Value:
    return _sine(x, quarter_turns=0)


@routine
def cos(x: Value) -> Value:
    return _sine(x, quarter_turns=1)


@routine
def arctan(x: Value) -> Value:
    # atan(a) = π/4 + atan((a - 1) / (a + 1)) = π/2 + atan(-1 / a). From ½ to 2, a - 1 is exact.
    a = abs(x)
    middle, far = a > 0.5, a > 2
    t = far.select(-1, middle.select(a - 1, a)) / far.select(a, middle.select(a + 1, 1))
    eighth_turns = far.select(2, middle.select(x.like(1), 0))
    high, low = pieces(PI / 4, fraction_bits(x) + 1)
    z = t * t
    series = polynomial(z, coefficients.ARCTAN[x.dtype.itemsize])
    rest = multiply_add(t * z, series, eighth_turns * low)
    return with_sign_of(x, multiply_add(eighth_turns, high, t) + rest)


def _length(a: Value, b: Value) -> Value:
    return multiply_add(a, a, b * b).intrinsic("sqrt")


@routine
def hypot(a: Value, b: Value) -> Value:
    a, b = abs(a), abs(b)
    if is_single(a):
        length = _length(a.to(np.float64), b.to(np.float64)).to(a.dtype)
    else:
        # A power of two brings the squares into range, and rounds nothing.
        huge, tiny = a + b > 2.0**500, a + b < 2.0**-500
        down, up = a.like(2.0**-600), a.like(2.0**600)
        scale = huge.select(down, tiny.select(up, 1))
        length = _length(a * scale, b * scale) * huge.select(up, tiny.select(down, 1))
    return (a.equals(math.inf) | b.equals(math.inf)).select(math.inf, length)  # Even beside a NaN.
