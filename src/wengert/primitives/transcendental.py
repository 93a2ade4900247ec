"""Powers, exponentials, trigonometry and special functions.

Each derivative is written in the form that stays accurate and finite over the whole range.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from wengert.ir import Atom, Const
from wengert.primitives.elementwise import (
    Elementwise,
    Partial,
    absolute,
    equal,
    imag,
    isinf,
    make_complex,
    real,
    select,
    unless_overflowed,
)
from wengert.primitives.structure import full, is_filled_with, uniform_value


def _numpy(ufunc: np.ufunc, *partials: Partial) -> Elementwise:
    return Elementwise(ufunc.__name__, ufunc, *partials, costly=True)


def _scipy(name: str) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        import scipy.special  # Slow to import, and most programs never need it.

        return np.asarray(getattr(scipy.special, name)(*values), values[-1].dtype)

    return function


class _Polygamma(Elementwise):
    def simplify(self, order: Atom, x: Atom) -> Atom | None:
        for n, lowest in enumerate((digamma, trigamma)):  # These two have native code.
            if is_filled_with(order, n):
                return lowest(x)
        return super().simplify(order, x)


class _Power(Elementwise):
    def simplify(self, x: Atom, p: Atom) -> Atom | None:
        if is_filled_with(p, 0):
            return full(x.shape, 1, x.dtype)
        if is_filled_with(p, 1):
            return x
        if is_filled_with(p, 2):
            return x * x
        if x.is_inexact and is_filled_with(p, -1):
            return 1 / x
        if x.is_inexact and is_filled_with(p, 0.5):
            return sqrt(x)
        return super().simplify(x, p)


def _power_base(t: Atom, y: Atom, x: Atom, p: Atom) -> Atom:
    # x**0 is constant even at x = 0, where p x**(p-1) would be 0 * inf.
    slope = p * power(x, select(equal(p, 0) & equal(x, 0), 1, p - 1))
    return unless_overflowed(t * slope, x, y)


def _power_exponent(t: Atom, y: Atom, x: Atom, p: Atom) -> Atom:
    # 0**p is constant for p > 0, and inf**p for p < 0, where y log(x) would be 0 * inf.
    return t * (y * log(select((equal(x, 0) | isinf(x)) & equal(y, 0), 1, x)))


def _times_i(z: Atom) -> Atom:
    return make_complex(-imag(z), real(z))


def _plus_one(x: Atom) -> Atom:
    """Adding 1 + 0j would turn an imaginary -0 into +0, which is across a branch cut."""
    return x - -1


def _cosine_of_arcsin(x: Atom) -> Atom:
    """sqrt(1 - x²), accurate near ±1, and on the same side of the cuts as `x`."""
    if x.is_complex:
        return sqrt(-(x - 1)) * sqrt(_plus_one(x))
    return sqrt((1 - x) * (1 + x))


def _one_plus_square(x: Atom) -> Atom:
    if x.is_complex:  # The factors do not cancel near ±i.
        return (1 - _times_i(x)) * (1 + _times_i(x))
    return 1 + x * x


def _tan_partial(t: Atom, y: Atom, x: Atom) -> Atom:
    # Away from the real axis, y tends to ±i and 1 + y² cancels.
    return t * (sech2(_times_i(x)) if x.is_complex else 1 + y * y)


def _arcsinh_partial(t: Atom, y: Atom, x: Atom) -> Atom:
    return t / (_cosine_of_arcsin(_times_i(x)) if x.is_complex else hypot(x, 1))


def _over_length(t: Atom, length: Atom, x: Atom) -> Atom:
    """t x / length, and 0 at the origin, where a length has its kink."""
    at_origin = equal(length, 0)
    return select(at_origin, 0, t * (x / select(at_origin, 1, length)))


def _length_partial(t: Atom, y: Atom, x: Atom) -> Atom:
    return _over_length(t, y, full(y.shape, 0.5, y.dtype))


def _angle_slope(x: Atom, a: Atom, b: Atom) -> Atom:
    length = hypot(a, b)  # a² + b² overflows and underflows sooner than the result.
    return x / length / length


def _softmax_share(t: Atom, a: Atom, b: Atom) -> Atom:
    return t * expit(select(isinf(a) & equal(a, b), 0, a - b))


def _sech_squared(x: Any) -> Any:
    e = np.exp(-2 * np.where(np.real(x) < 0, -x, x))
    return 4 * e / ((1 + e) * (1 + e))


def _sinc_derivative(n: int, x: Any, xp: Any = np) -> Any:
    """The derivative of sin(x)/x of order `n`, by the functions of `xp`."""
    near = xp.abs(x) < 1 + n / 2
    far, close = xp.where(near, 1, x), xp.where(near, x, 0)
    # Differentiating x f = sin(x) gives x f⁽ᵏ⁾ = sin⁽ᵏ⁾(x) - k f⁽ᵏ⁻¹⁾, which cancels near 0.
    cycle = xp.sin(far), xp.cos(far), -xp.sin(far), -xp.cos(far)
    recurrence = cycle[0] / far
    for k in range(1, n + 1):
        recurrence = (cycle[k % 4] - k * recurrence) / far
    series, square = 0, close * close
    for m in reversed(range(n % 2, 24 + 2 * n, 2)):
        series = series * square + (-1) ** ((m + n) // 2) / (math.factorial(m) * (m + n + 1))
    return xp.where(near, series * close if n % 2 else series, recurrence)


class _Sinc(Elementwise):
    """`(n, x)`: a derivative of sin(x)/x. Its order is a constant, the same for every element."""

    def for_back_end(self, order: Atom, x: Atom) -> Sequence[Atom] | None:
        constant = uniform_value(order) or order
        if x.is_complex or not isinstance(constant, Const) or constant.fill is None:
            return None
        primitives = SimpleNamespace(abs=absolute, where=select, sin=sin, cos=cos)
        return (_sinc_derivative(int(constant.fill), x, primitives),)


def _sinc(order: Any, x: Any) -> Any:
    return _sinc_derivative(int(np.real(order).flat[0]) if np.size(order) else 0, x)


power = _Power("power", np.power, _power_base, _power_exponent, costly=True)
sqrt = Elementwise("sqrt", np.sqrt, lambda t, y, x: t * (0.5 / y), costly=True)
# The square root of a sum of squares: a norm, whose derivative at 0 is taken to be 0.
length = Elementwise("length", np.sqrt, _length_partial, costly=True)
cbrt = _numpy(np.cbrt, lambda t, y, x: t / (3 * y * y))
hypot = _numpy(
    np.hypot, lambda t, y, a, b: _over_length(t, y, a), lambda t, y, a, b: _over_length(t, y, b)
)

exp = _numpy(np.exp, lambda t, y, x: unless_overflowed(t * y, x, y))
exp2 = _numpy(np.exp2, lambda t, y, x: t * (y * math.log(2)))
expm1 = _numpy(np.expm1, lambda t, y, x: t * exp(x))
log = _numpy(np.log, lambda t, y, x: t / x)
log2 = _numpy(np.log2, lambda t, y, x: t / (x * math.log(2)))
log10 = _numpy(np.log10, lambda t, y, x: t / (x * math.log(10)))
log1p = _numpy(np.log1p, lambda t, y, x: t / (1 + x))
logaddexp = _numpy(
    np.logaddexp,
    lambda t, y, a, b: _softmax_share(t, a, b),
    lambda t, y, a, b: _softmax_share(t, b, a),
)

sin = _numpy(np.sin, lambda t, y, x: t * cos(x))
cos: Elementwise = _numpy(np.cos, lambda t, y, x: t * -sin(x))
tan = _numpy(np.tan, _tan_partial)
arcsin = _numpy(np.arcsin, lambda t, y, x: t / _cosine_of_arcsin(x))
arccos = _numpy(np.arccos, lambda t, y, x: t / -_cosine_of_arcsin(x))
arctan = _numpy(np.arctan, lambda t, y, x: t / _one_plus_square(x))
arctan2 = _numpy(
    np.arctan2,
    lambda t, y, a, b: t * _angle_slope(b, a, b),
    lambda t, y, a, b: t * -_angle_slope(a, a, b),
)

sinh = _numpy(np.sinh, lambda t, y, x: t * cosh(x))
cosh: Elementwise = _numpy(np.cosh, lambda t, y, x: t * sinh(x))
tanh = _numpy(np.tanh, lambda t, y, x: t * sech2(x))  # 1 - y² is 0 from x = 19 on.
sech2: Elementwise = Elementwise(
    "sech2", _sech_squared, lambda t, y, x: t * (-2 * y * tanh(x)), costly=True
)
arcsinh = _numpy(np.arcsinh, _arcsinh_partial)
arccosh = _numpy(np.arccosh, lambda t, y, x: t / (sqrt(x - 1) * sqrt(_plus_one(x))))
arctanh = _numpy(np.arctanh, lambda t, y, x: t / ((1 - x) * (1 + x)))

sinc: Elementwise = _Sinc("sinc", _sinc, None, lambda t, y, n, x: t * sinc(n + 1, x), costly=True)
expit: Elementwise = Elementwise(
    "expit", _scipy("expit"), lambda t, y, x: t * (y * expit(-x)), costly=True
)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
erf = Elementwise(
    "erf", _scipy("erf"), lambda t, y, x: t * (_ERF_SLOPE * exp(-(x * x))), costly=True
)
erfc = Elementwise(
    "erfc", _scipy("erfc"), lambda t, y, x: t * (-_ERF_SLOPE * exp(-(x * x))), costly=True
)
gamma = Elementwise("gamma", _scipy("gamma"), lambda t, y, x: t * (y * digamma(x)), costly=True)
gammaln = Elementwise("gammaln", _scipy("gammaln"), lambda t, y, x: t * digamma(x), costly=True)
digamma: Elementwise = Elementwise(
    "digamma", _scipy("digamma"), lambda t, y, x: t * trigamma(x), costly=True
)
trigamma: Elementwise = Elementwise(
    "trigamma", partial(_scipy("polygamma"), 1), lambda t, y, x: t * polygamma(2, x), costly=True
)
polygamma: Elementwise = _Polygamma(
    "polygamma", _scipy("polygamma"), None, lambda t, y, n, x: t * polygamma(n + 1, x), costly=True
)
