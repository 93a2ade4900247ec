"""Logarithms and powers, all from x = 2ᵏ (1 + f) with 1 + f between √½ and √2.

With s = f / (2 + f), log(1 + f) = 2 atanh(s), whose series is odd and falls off quickly.
"""

import math
from fractions import Fraction

import numpy as np

from wengert.backends.native.code import Value
from wengert.backends.native.vector_math import coefficients
from wengert.backends.native.vector_math.exponentials import exponential, in_range, ln2_pieces
from wengert.backends.native.vector_math.routines import (
    LN2,
    LN10,
    as_unsigned,
    clamp,
    exponent_bias,
    fraction_bits,
    is_single,
    leading_bits,
    multiply_add,
    ordered_sum,
    pieces,
    polynomial,
    vector_routine,
    with_sign_of,
)

_HALF_PRECISION = 26  # Bits. Two float64 numbers this short have an exact product.


def _decompose(x: Value) -> tuple[Value, Value]:
    """k and f, for a positive finite `x`."""
    bits, bias = fraction_bits(x), exponent_bias(x)
    subnormal = x < 2.0 ** (1 - bias)
    root_half = as_unsigned(x.like(math.sqrt(0.5)))
    # Moving √½ up to 1 makes the exponent field step at √2.
    moved = as_unsigned(subnormal.select(x * 2.0**bits, x)) + (as_unsigned(x.like(1)) - root_half)
    field = (moved >> bits).to(np.int32).to(x.dtype)
    k = field - subnormal.select(x.like(bias + bits), bias)
    return k, ((moved & (2**bits - 1)) + root_half).bits(x.dtype) - 1


def _log(x: Value, correction: Value | None = None) -> Value:
    k, f = _decompose(x)
    high, low = ln2_pieces(x)
    s = f / (2 + f)
    z = s * s
    # 2s = f - s f, which leaves the exact f as the leading term.
    bend = multiply_add(z, polynomial(z, coefficients.LOG[x.dtype.itemsize]), -f)
    small = k * low if correction is None else multiply_add(k, low, correction)
    return multiply_add(k, high, f + multiply_add(s, bend, small))


def _long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a float64 to 63 bits, as a term of half precision and the rest."""
    k, f = _decompose(x)
    reciprocal = 1 / (2 + f)
    s_high, f_high = leading_bits(f * reciprocal, 17), leading_bits(f, _HALF_PRECISION)
    s_low = (((f - 2 * s_high) - s_high * f_high) - s_high * (f - f_high)) * reciprocal
    s = s_high + s_low
    z = s * s
    # The term 2s³/3 needs extra precision too. The cube of 17 bits is exact.
    cube = s_high * s_high * s_high
    third = leading_bits(cube * (1 / 3), _HALF_PRECISION)
    cube_rest = multiply_add(s_low, multiply_add(s_high, s + s_high, z), cube - 3 * third)
    high, low = ln2_pieces(x)
    series, series_error = ordered_sum(2 * s_high, 2 * third)
    total, total_error = ordered_sum(k * high, series)
    rest = multiply_add(k, low, series_error + total_error)
    rest = multiply_add(cube_rest, 2 / 3, multiply_add(s_low, 2, rest))
    rest = multiply_add(s * z * z, polynomial(z, coefficients.LONG_LOG[8]), rest)
    head = leading_bits(total + rest, _HALF_PRECISION)
    return head, (total - head) + rest


def _with_edges(x: Value, logarithm: Value) -> Value:
    edge = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(logarithm, edge)


@vector_routine("log")
def log(x: Value) -> Value:
    return _with_edges(x, _log(x))


@vector_routine("log1p")
def log1p(x: Value) -> Value:
    u = 1 + x
    lost = x - (u - 1)  # log(u + lost) = log(u) + lost / u.
    return x.equals(0).select(x, _with_edges(u, _log(u, lost / u)))


def _log_to_base(x: Value, log_of_base: Fraction) -> Value:
    """Rounded only once, so that a power of the base gives a whole number."""
    factor = float(1 / log_of_base)
    if is_single(x):
        return _with_edges(x, (_log(x.to(np.float64)) * factor).to(x.dtype))
    head, rest = _long_log(x)
    high, low = pieces(1 / log_of_base, _HALF_PRECISION)
    return _with_edges(x, multiply_add(head, high, multiply_add(head, low, rest * factor)))


@vector_routine("log2")
def log2(x: Value) -> Value:
    return _log_to_base(x, LN2)


@vector_routine("log10")
def log10(x: Value) -> Value:
    return _log_to_base(x, LN10)


def _positive_power(x: Value, y: Value) -> Value:
    """exp(y log(x)). The exponent's absolute error is the result's relative error."""
    y = clamp(y, -(2.0**70), 2.0**70)  # Enough to take any x but 1 out of range.
    if is_single(x):
        exponent = y.to(np.float64) * _log(x.to(np.float64))
        return exponential(in_range(exponent)).value().to(x.dtype)
    head, rest = _long_log(x)
    y_high = leading_bits(y, _HALF_PRECISION)
    exponent, correction = y_high * head, multiply_add(y - y_high, head, y * rest)
    return exponential(in_range(exponent), clamp(correction, -(2.0**-10), 2.0**-10)).value()


def _is_whole(x: Value) -> Value:
    return x.intrinsic("trunc").equals(x)


@vector_routine("pow")
def power(x: Value, y: Value) -> Value:
    size = abs(x)
    ordinary = (size > 0) & (size < math.inf)
    edge = ((y < 0) ^ size.equals(0)).select(x.like(0), math.inf)
    result = ordinary.select(_positive_power(size, y), edge)
    result = (_is_whole(y) & ~_is_whole(0.5 * y)).select(with_sign_of(x, result), result)
    undefined = (ordinary & (x < 0) & ~_is_whole(y)) | x.differs(x) | y.differs(y)
    return (x.equals(1) | y.equals(0)).select(1, undefined.select(math.nan, result))
