"""`math` and `cmath`: Python numbers out, and Python's errors where NumPy gives inf or NaN."""

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from wengert.ir import INT, Atom
from wengert.library import ufuncs
from wengert.library.arithmetic import number, real_number, require, whole_number
from wengert.library.registry import RULES, call, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Scalar, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr

Formula = Callable[..., Any]


def _real(x: Any) -> Atom:
    return el.convert(real_number(x), np.float64)


def _complex(x: Any) -> Atom:
    return el.convert(number(x), np.complex128)


def _python(y: Atom | tuple[Atom, ...]) -> Any:
    return new_scalar(y, python=True) if isinstance(y, Atom) else tuple(map(_python, y))


def _require_defined(function: Any, y: Atom, *operands: Atom) -> None:
    """Python raises for a NaN that comes from numbers, and an infinity from finite numbers."""
    ok = el.isfinite(y)
    if not y.is_complex:
        for x in operands:
            ok = ok | el.isnan(x) | (el.isinf(x) & el.isinf(y)) if x.is_inexact else ok
    require(ok, f"{function.__name__} is defined and does not overflow", function, *operands)


def _register(
    function: Any, formula: Formula, arity: int = 1, read: Formula = _real, total: bool = False
) -> None:
    def rule(*args: Any) -> Any:
        if len(args) != arity:
            raise TypeError("wrong number of arguments")
        operands = [read(x) for x in args]
        y = formula(*operands)
        if not total:
            _require_defined(function, y, *operands)
        return _python(y)

    RULES[function] = rule


def _remainder(a: Atom, b: Atom) -> Atom:
    """The remainder nearest to 0. Half-way, it is the one whose quotient is even."""
    rest, size = el.fmod(a, b), el.absolute(b)
    is_odd = el.absolute(el.fmod(a, 2 * b)) >= size
    twice = 2 * el.absolute(rest)
    overshoots = (twice > size) | (el.equal(twice, size) & is_odd)
    return el.select(overshoots, rest - el.copysign(b, rest), rest)


_SHARED = {
    "sqrt": tr.sqrt, "exp": tr.exp, "log10": tr.log10, "sin": tr.sin, "cos": tr.cos, "tan": tr.tan,
    "asin": tr.arcsin, "acos": tr.arccos, "atan": tr.arctan, "sinh": tr.sinh, "cosh": tr.cosh,
    "tanh": tr.tanh, "asinh": tr.arcsinh, "acosh": tr.arccosh, "atanh": tr.arctanh,
}  # fmt: skip
for _name, _primitive in _SHARED.items():
    _register(getattr(math, _name), _primitive, total=_name in ("atan", "tanh", "asinh"))
    _register(getattr(cmath, _name), _primitive, read=_complex)
for _name in ("exp2", "expm1", "log2", "log1p", "gamma"):
    _register(getattr(math, _name), getattr(tr, _name))
for _name in ("fabs", "cbrt", "degrees", "radians", "modf", "isnan", "isinf", "isfinite"):
    _register(getattr(math, _name), ufuncs.FORMULAS[getattr(np, _name)], total=True)
for _name in ("isnan", "isinf", "isfinite"):
    _register(getattr(cmath, _name), ufuncs.FORMULAS[getattr(np, _name)], 1, _complex, True)
_register(math.lgamma, lambda x: el.select(el.isinf(x), np.inf, tr.gammaln(x)))
_register(math.erf, tr.erf, total=True)
_register(math.erfc, tr.erfc, total=True)
_register(math.frexp, ufuncs.frexp, total=True)
_register(math.pow, ufuncs.power, 2)
_register(math.fmod, el.fmod, 2)
_register(math.remainder, _remainder, 2)
_register(math.atan2, tr.arctan2, 2, total=True)
_register(math.copysign, el.copysign, 2, total=True)
_register(math.nextafter, el.nextafter, 2, total=True)
_register(cmath.phase, lambda z: tr.arctan2(el.imag(z), el.real(z)), 1, _complex, True)
_register(cmath.rect, lambda r, phi: el.make_complex(r * tr.cos(phi), r * tr.sin(phi)), 2)

for _function, _rounding in ((math.floor, el.floor), (math.ceil, el.ceil)):
    RULES[_function] = partial(whole_number, rounding=_rounding, function=_function)


@implements(math.trunc)
def _trunc(x: Any, /) -> Any:
    if not hasattr(getattr(x, "python_type", None), "__trunc__"):
        raise TypeError("it does not define __trunc__")
    return whole_number(x, el.trunc, math.trunc)


def _log(function: Any, read: Formula, x: Any, /, *base: Any) -> Any:
    operands = [read(value) for value in (x, *base)]
    y, *unit = logarithms = [tr.log(value) for value in operands]
    ok = reduce(el.bitwise_and, map(el.isfinite, logarithms)) if y.is_complex else el.TRUE
    for value in () if y.is_complex else operands:
        ok = ok & ~(value <= 0)
    if unit:
        (divisor,) = unit
        ok, y = ok & el.not_equal(divisor, 0), y / divisor
    require(ok, "a logarithm is defined", function, *operands)
    return _python(y)


RULES[math.log] = partial(_log, math.log, _real)
RULES[cmath.log] = partial(_log, cmath.log, _complex)


@implements(cmath.polar)
def _polar(z: Any, /) -> Any:
    value = _complex(z)
    size = el.absolute(value)
    _require_defined(cmath.polar, size, value)
    return _python((size, tr.arctan2(el.imag(value), el.real(value))))


@implements(math.ldexp)
def _ldexp(x: Any, i: Any, /) -> Any:
    if not issubclass(getattr(i, "python_type", type(i)), int):
        raise TypeError("the exponent is not an int")
    operands = _real(x), el.convert(number(i), INT)
    y = ufuncs.ldexp(*operands)
    _require_defined(math.ldexp, y, *operands)
    return _python(y)


def _length(coordinates: list[Atom]) -> Any:
    if len(coordinates) < 2:
        return _python(el.absolute(coordinates[0])) if coordinates else 0.0
    return _python(reduce(tr.hypot, coordinates))


@implements(math.hypot)
def _hypot(*coordinates: Any) -> Any:
    return _length([_real(x) for x in coordinates])


def _pairs(p: Any, q: Any) -> list[tuple[Any, Any]]:
    if not all(isinstance(x, list | tuple | Array) for x in (p, q)):
        raise Unsupported("it was given an iterator, where a list would do")
    return list(zip(p, q, strict=True))


@implements(math.dist)
def _dist(p: Any, q: Any, /) -> Any:
    return _length([_real(a) - _real(b) for a, b in _pairs(p, q)])


def _isclose(read: Formula, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y, relative, least = read(a), read(b), _real(rel_tol), _real(abs_tol)
    if not tracer().holds(~((relative < 0) | (least < 0)), "tolerances are not negative"):
        raise ValueError("tolerances must be non-negative")
    gap = el.absolute(x - y)
    near = (gap <= relative * el.maximum(el.absolute(x), el.absolute(y))) | (gap <= least)
    return _python(el.equal(x, y) | (near & ~el.isinf(x) & ~el.isinf(y)))


RULES[math.isclose], RULES[cmath.isclose] = partial(_isclose, _real), partial(_isclose, _complex)


def _sumprod(p: Any, q: Any, /) -> Any:
    return sum(call(operator.mul, pair, {}) for pair in _pairs(p, q))


def _fma(x: Any, y: Any, z: Any, /) -> Any:
    # The single rounding is the point of it, so Python gives the value and a formula the slope.
    a, b, c = operands = _real(x), _real(y), _real(z)
    constants = [Scalar(el.stop_gradient(value), python=True) for value in operands]
    exact = _real(tracer().without_rule(vars(math)["fma"], constants, {}, ""))
    rounded = a * b + c
    vanishing = el.select(el.isfinite(rounded), el.stop_gradient(rounded) - rounded, 0)
    return _python(exact - vanishing)


for _name, _rule in (("sumprod", _sumprod), ("fma", _fma)):  # New in Python 3.12 and 3.13.
    if hasattr(math, _name):
        implements(getattr(math, _name))(_rule)
