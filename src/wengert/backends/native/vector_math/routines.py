"""Formulas as functions of the module, and the floating-point tools that they share."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import wraps

import numpy as np

from wengert.backends.native.code import Function, Value, mangled

Formula = Callable[..., Value]

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628773")
PI = Fraction("3.141592653589793238462643383279502884197169399375106")


def routine(formula: Formula, rare: bool = False) -> Formula:
    """Write a formula once for each type, and call it. The caller's basic block is not split.

    Inlining costs LLVM a few milliseconds for each call. Vector loops gain 10 to 40 percent by it,
    since a call spills every vector register. Scalar code gains nothing, and has many more calls.
    """

    @wraps(formula)
    def call(*operands: Value) -> Value:
        code = operands[0].code
        first, *_ = values = code.unify(*operands)
        dtype, width = first.dtype, first.width
        name = f"wengert.{formula.__name__}.{mangled(dtype, width)}"
        if name not in code.module.parts:
            names = [f"%x{k}" for k in range(len(values))]
            params = ", ".join(f"{first.type} {x}" for x in names)
            inlining = "noinline cold" if rare else "noinline" if width == 1 else "alwaysinline"
            heading = f"define internal {first.type} @{name}({params}) nounwind {inlining}"
            body = Function(code.module, name, heading)
            body.line(f"ret {formula(*(Value(body, x, dtype, width) for x in names))}")
        return code.call(name, dtype, width, *values)

    return call


def vector_routine(scalar_name: str) -> Callable[[Formula], Formula]:
    """A `routine` that leaves single numbers to the C library, whose tables are quicker there."""

    def decorate(formula: Formula) -> Formula:
        for_vectors = routine(formula)

        def call(*operands: Value) -> Value:
            if all(x.width == 1 for x in operands):
                return libm(scalar_name, *operands)
            return for_vectors(*operands)

        return call

    return decorate


def libm(name: str, *operands: Value) -> Value:
    """The C library's function, called for one lane at a time."""
    first, *_ = values = operands[0].code.unify(*operands)
    name += "f" if is_single(first) else ""
    result = first
    for k in range(first.width):
        lane = first.code.call(name, first.dtype, 1, *(x.lane(k) for x in values))
        result = result.with_lane(k, lane)
    return result


def is_single(x: Value) -> bool:
    return x.dtype.itemsize == 4


def fraction_bits(x: Value) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Value) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def as_unsigned(x: Value) -> Value:
    return x.bits(f"u{x.dtype.itemsize}")


def multiply_add(a: Value, b: Value | float, c: Value | float) -> Value:
    """`a * b + c`, rounded once or twice as the processor prefers. No formula relies on which."""
    return a.intrinsic("fmuladd", b, c)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is logarithmic in the degree."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [multiply_add(x, high, low) for low, high in zip(terms[::2], terms[1::2])]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def at_most(x: Value, limit: float) -> Value:
    """A NaN comes through."""
    return (x > limit).select(limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_most((x < low).select(low, x), high)


def nearest_integer(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The integer k nearest to `x * factor`: as a float, and with `k + offset` in the low bits.

    The shift moves the product to where floats are one apart, so the addition does the rounding.
    """
    shift = 1.5 * 2.0 ** fraction_bits(x) + offset
    shifted = multiply_add(x, factor, shift)
    return shifted - shift, as_unsigned(shifted)


def leading_bits(x: Value, count: int) -> Value:
    """`x` cut to `count` significant bits. Products of short numbers are exact."""
    dropped = fraction_bits(x) + 1 - count
    return (as_unsigned(x) >> dropped << dropped).bits(x.dtype)


def pieces(number: Fraction, *lengths: int) -> list[float]:
    """Floats that add up to a constant: one of each length in bits, and then the rest."""
    found = []
    for length in lengths:
        unit = Fraction(2) ** (int(np.frexp(float(number))[1]) - length)
        found.append(float(round(number / unit) * unit))
        number -= Fraction(found[-1])
    return [*found, float(number)]


def ordered_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """A rounded sum and its exact error, if `large` is 0 or no smaller than `small` (Dekker)."""
    total = large + small
    return total, (large - total) + small


def with_sign_of(x: Value, magnitude: Value) -> Value:
    return magnitude.intrinsic("copysign", x)
