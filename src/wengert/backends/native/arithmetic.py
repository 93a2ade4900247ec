"""Elementwise primitives in registers, with NumPy's results at the edges of their domains."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.backends.native import special
from wengert.backends.native import vector_math as vm
from wengert.backends.native.addressing import Complex, Number, choose
from wengert.backends.native.code import Value
from wengert.primitives.elementwise import real_dtype

Formula = Callable[..., Number]


def _maximum(a: Value, b: Value) -> Value:
    return ((a > b) | a.differs(a)).select(a, b)  # A NaN on either side comes through.


def _minimum(a: Value, b: Value) -> Value:
    return ((a < b) | a.differs(a)).select(a, b)


def _sign(x: Value) -> Value:
    return (x > 0).select(x.like(1), (x < 0).select(x.like(-1), abs(x)))


def _signbit(x: Value) -> Value:
    return x.bits(f"i{x.dtype.itemsize}") < 0


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = vm.libm("fmod", a, b)
    wrong_side = rest.differs(0) & ((rest < 0) ^ (b < 0))
    quotient = ((a - rest) / b).intrinsic("rint")
    quotient = wrong_side.select(quotient - 1, quotient)
    quotient = quotient.equals(0).select(a.like(0).intrinsic("copysign", a / b), quotient)
    rest = wrong_side.select(rest + b, rest.intrinsic("copysign", b))
    return b.equals(0).select(a / b, quotient), rest


def _truncated_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    # The processor traps on a zero divisor, and on the lowest integer over -1. NumPy does not.
    traps = b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0)
    divisor = traps.select(1, b)
    return traps.select(a * b, a / divisor), a % divisor


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    quotient, rest = _truncated_divmod(a, b)
    wrong_side = rest.differs(0) & ((rest < 0) ^ (b < 0))
    return wrong_side.select(quotient - 1, quotient), wrong_side.select(rest + b, rest)


def _shift(direction: Callable[[Value, Value], Value], a: Value, count: Value) -> Value:
    bits = 8 * a.dtype.itemsize
    furthest = direction(direction(a, a.like(bits - 1)), a.like(1))
    return count.below(bits).select(direction(a, count & (bits - 1)), furthest)


def _expit(x: Value) -> Value:
    e = vm.exp(-abs(x))  # The derivative needs expit(-x) too, which shares it.
    return (x < 0).select(e, 1) / (1 + e)


def _sech_squared(x: Value) -> Value:
    e = vm.exp(-2 * abs(x))
    return 4 * e / ((1 + e) * (1 + e))


def _logaddexp(a: Value, b: Value) -> Value:
    apart = _maximum(a, b) + vm.log1p(vm.exp(-abs(a - b)))
    return a.equals(b).select(a + math.log(2), apart)


def _complex_multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def _complex_divide(z: Complex, w: Complex) -> Number:
    # Smith's method: divide through by the larger part of w, so that nothing overflows.
    wide = abs(w.re) >= abs(w.im)
    large, small = wide.select(w.re, w.im), wide.select(w.im, w.re)
    p, q = wide.select(z.re, z.im), wide.select(z.im, z.re)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    cross = wide.select(q - p * ratio, p * ratio - q)
    quotient = Complex((p + q * ratio) * scale, cross * scale)
    by_zero = w.re.equals(0) & w.im.equals(0)
    return choose(by_zero, Complex(z.re / abs(large), z.im / abs(large)), quotient)


def _complex_exp(z: Complex) -> Complex:
    # The parts of the result may be finite where its size overflows. That is then two factors.
    huge = z.re > math.floor(math.log(np.finfo(z.re.dtype).max))
    size = vm.exp(huge.select(0.5 * z.re, z.re))
    again = huge.select(size, 1)
    angle = (z.re.equals(-math.inf) & ~(abs(z.im) < math.inf)).select(0, z.im)
    re = size * vm.cos(angle) * again
    return Complex(re, angle.equals(0).select(angle, size * vm.sin(angle) * again))


def _intrinsic(name: str) -> Formula:
    return lambda x, *rest: x.intrinsic(name, *rest)


_ANY_REAL: dict[str, Formula] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "maximum": _maximum,
    "minimum": _minimum,
    "sign": _sign,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "select": choose,
}
_INTEGER: dict[str, Formula] = _ANY_REAL | {
    "floor_divide": lambda a, b: _integer_divmod(a, b)[0],
    "remainder": lambda a, b: _integer_divmod(a, b)[1],
    "fmod": lambda a, b: _truncated_divmod(a, b)[1],
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": partial(_shift, operator.lshift),
    "right_shift": partial(_shift, operator.rshift),
}
_BOOLEAN: dict[str, Formula] = _INTEGER | {"add": operator.or_, "multiply": operator.and_}
_VECTORISED = "exp exp2 expm1 log log1p log2 log10 power sin cos arctan hypot sinh cosh tanh"
_LIBM = {
    "arcsin": "asin", "arccos": "acos", "arctan2": "atan2", "arcsinh": "asinh",
    "arccosh": "acosh", "arctanh": "atanh", "gamma": "tgamma", "gammaln": "lgamma",
    **{name: name for name in "tan cbrt erf erfc fmod nextafter".split()},
}  # fmt: skip
_FLOAT: dict[str, Formula] = _ANY_REAL | {
    "divide": operator.truediv,
    "floor_divide": lambda a, b: _float_divmod(a, b)[0],
    "remainder": lambda a, b: _float_divmod(a, b)[1],
    "signbit": _signbit,
    "isfinite": lambda x: abs(x) < math.inf,
    "complex": Complex,
    "length": _intrinsic("sqrt"),
    "rint": _intrinsic("rint"),
    "expit": _expit,
    "sech2": _sech_squared,
    "logaddexp": _logaddexp,
    "digamma": partial(special.call, "psi", 0),
    "trigamma": special.trigamma,
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
    **{name: partial(vm.libm, symbol) for name, symbol in _LIBM.items()},
    **{name: getattr(vm, name) for name in _VECTORISED.split()},
}
_COMPLEX: dict[str, Formula] = {
    "add": lambda z, w: Complex(z.re + w.re, z.im + w.im),
    "subtract": lambda z, w: Complex(z.re - w.re, z.im - w.im),
    "multiply": _complex_multiply,
    "divide": _complex_divide,
    "negative": lambda z: Complex(-z.re, -z.im),
    "conj": lambda z: Complex(z.re, -z.im),
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "absolute": lambda z: vm.hypot(z.re, z.im),
    "exp": _complex_exp,
    "equal": lambda z, w: z.re.equals(w.re) & z.im.equals(w.im),
    "not_equal": lambda z, w: z.re.differs(w.re) | z.im.differs(w.im),
    "isfinite": lambda z: (abs(z.re) < math.inf) & (abs(z.im) < math.inf),
    "select": choose,
}
_BY_KIND = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT, "c": _COMPLEX}


def _formula(name: str, dtype: np.dtype[Any]) -> Formula | None:
    if not name.startswith("special."):
        return _BY_KIND[dtype.kind].get(name)
    _, function, output = name.split(".")
    is_native = dtype.kind == "f" and special.is_exported(function)
    return partial(special.call, function, int(output)) if is_native else None


def has_formula(name: str, dtype: np.dtype[Any]) -> bool:
    """Whether a primitive has native code for operands of a dtype. The others call NumPy."""
    return _formula(name, dtype) is not None


def apply(name: str, dtype: np.dtype[Any], operands: Sequence[Number]) -> Number:
    formula = _formula(name, dtype)
    assert formula is not None
    return formula(*operands)


def less_product(dtype: np.dtype[Any], c: Number, a: Number, b: Number) -> Number:
    return apply("subtract", dtype, [c, apply("multiply", dtype, [a, b])])


def convert(number: Number, dtype: np.dtype[Any]) -> Number:
    part = real_dtype(dtype)
    if isinstance(number, Complex):
        return Complex(number.re.to(part), number.im.to(part))
    value = number.to(part)
    return Complex(value, value.like(0)) if dtype.kind == "c" else value
