"""Exponentials and hyperbolic functions, all from exp(x) = 2ᵏ exp(r) with |r| ≤ ln(2) / 2."""

import math
from typing import NamedTuple

from wengert.backends.native.code import Value
from wengert.backends.native.vector_math import coefficients
from wengert.backends.native.vector_math.routines import (
    LN2,
    at_most,
    clamp,
    exponent_bias,
    fraction_bits,
    multiply_add,
    nearest_integer,
    ordered_sum,
    pieces,
    polynomial,
    routine,
    vector_routine,
    with_sign_of,
)


class Exponential(NamedTuple):
    """2ᵏ (1 + head + tail). The head is exact, so rounding has touched only the small tail."""

    biased: Value  # The low bits hold k plus twice the exponent's bias.
    head: Value
    tail: Value

    def value(self, doublings: int = 0) -> Value:
        # 2ᵏ itself may be out of range. As two factors, only the last product rounds.
        biased = self.biased + doublings
        half = biased >> 1
        return (1 + (self.head + self.tail)) * self._float(half) * self._float(biased - half)

    def less_one(self, doublings: int = 0) -> tuple[Value, Value]:
        """Two terms that add up to (value - 1) 2^doublings. That power of 2ᵏ must be in range."""
        scale = self._float(self.biased - (exponent_bias(self.head) - doublings))
        return multiply_add(scale, self.head, scale - 2.0**doublings), scale * self.tail

    def _float(self, exponent_field: Value) -> Value:
        return (exponent_field << fraction_bits(self.head)).bits(self.head.dtype)


def ln2_pieces(x: Value) -> list[float]:
    """ln(2) as a sum, whose first term has an exact product with any exponent of `x`."""
    return pieces(LN2, fraction_bits(x) - exponent_bias(x).bit_length() - 1)


def exponent_range(x: Value) -> tuple[int, int]:
    """Powers of two at which a result is sure to be 0, and infinite even if it is halved."""
    return -exponent_bias(x) - fraction_bits(x) - 2, exponent_bias(x) + 3


def in_range(x: Value) -> Value:
    low, high = exponent_range(x)
    return clamp(x, low * math.log(2), high * math.log(2))


def exponential(x: Value, correction: Value | None = None) -> Exponential:
    """exp(x + correction), for an `x` that is `in_range` and a far smaller correction."""
    k, biased = nearest_integer(x, 1 / math.log(2), 2 * exponent_bias(x))
    high, low = ln2_pieces(x)
    head = multiply_add(k, -high, x)
    rest = k * -low if correction is None else multiply_add(k, -low, correction)
    return Exponential(biased, head, _curvature(head + rest, rest))


def _curvature(r: Value, plus: Value | float) -> Value:
    """exp(r) - 1 - r + plus."""
    return multiply_add(r * r, polynomial(r, coefficients.EXP[r.dtype.itemsize]), plus)


def _saturation(x: Value) -> float:
    """From here on, exp(-x) is lost beside 1."""
    return (fraction_bits(x) + 4) * math.log(2)


@vector_routine("exp")
def exp(x: Value) -> Value:
    return exponential(in_range(x)).value()


@vector_routine("exp2")
def exp2(x: Value) -> Value:
    x = clamp(x, *exponent_range(x))
    k, biased = nearest_integer(x, 1, 2 * exponent_bias(x))
    r = (x - k) * math.log(2)
    return Exponential(biased, r, _curvature(r, 0)).value()


@routine
def expm1(x: Value) -> Value:
    overflow = (exponent_bias(x) + 1.25) * math.log(2)
    # Halved, because 2ᵏ overflows before the result does. That would round a subnormal x.
    large, small = exponential(clamp(x, -_saturation(x), overflow)).less_one(doublings=-1)
    return (abs(x) < 2.0 ** -(fraction_bits(x) + 2)).select(x, 2 * (large + small))


@routine
def tanh(x: Value) -> Value:
    # t / (t + 2) with t = expm1(2|x|), corrected to first order for the rounding of both sums.
    t, t_error = ordered_sum(*exponential(at_most(2 * abs(x), _saturation(x))).less_one())
    divisor, sum_error = ordered_sum((t < 2).select(2, t), at_most(t, 2))
    y, divisor_error = t / divisor, sum_error + t_error
    reciprocal = multiply_add(y, -0.5, 0.5)
    return with_sign_of(x, multiply_add(multiply_add(-y, divisor_error, t_error), reciprocal, y))


def _half_exp(x: Value) -> Value:
    return exponential(in_range(abs(x))).value(doublings=-1)


@routine
def cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


@routine
def sinh(x: Value) -> Value:
    half, z = _half_exp(x), x * x
    series = multiply_add(x * z, polynomial(z, coefficients.SINH[x.dtype.itemsize]), x)
    return (z < 1).select(series, with_sign_of(x, half - 0.25 / half))
