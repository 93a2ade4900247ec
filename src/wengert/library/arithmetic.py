"""Python's operators and numeric builtins, on arrays and on Python's own numbers.

Python's numbers raise where NumPy's give inf or NaN, and its integers never overflow. Each such
precondition is a check; where one fails, the rule gives up, and Python itself does the operation.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import BOOL, INT, Atom
from wengert.library import integers
from wengert.library.operands import common_dtype, dynamic_atom, is_python_number
from wengert.library.registry import RULES, call, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.ufuncs import FORMULAS
from wengert.library.values import Array, Scalar, Traced, concrete, new_scalar, truth
from wengert.primitives import elementwise as el
from wengert.primitives.structure import reshape

_FLOAT = np.dtype(np.float64)
_SAFELY_INT64 = 9e18
_EXACT_IN_FLOAT = 2**53
_SINGLETONS_CONVERT = np.lib.NumpyVersion(np.__version__) < "2.4.0"  # `float(np.ones(1))`

UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply,
    operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder,
    operator.pow: np.power, operator.matmul: np.matmul, divmod: np.divmod,
    operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift,
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater,
    operator.ge: np.greater_equal, operator.eq: np.equal, operator.ne: np.not_equal,
    operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert,
    abs: np.absolute,
}  # fmt: skip
IN_PLACE: dict[Any, Any] = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift".split()
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_ON_BOOLEANS = (operator.and_, operator.or_, operator.xor)
_MAY_OVERFLOW = {operator.add: el.add, operator.sub: el.subtract, operator.mul: el.multiply}


def require(ok: Atom, claim: str, function: Callable[..., Any], *operands: Atom) -> None:
    """Go on only where `ok`. Elsewhere Python's own `function` of the operands decides."""
    if not tracer().holds(ok, claim, function, operands):
        raise Unsupported(f"it is not true here that {claim}")


def _apply(function: Any, *operands: Any) -> Any:
    if all(map(is_python_number, operands)):
        return _on_python_numbers(function, *operands)
    sequences = [x for x in operands if isinstance(x, list | tuple | str)]
    if function is operator.mul and sequences and not any(isinstance(x, Array) for x in operands):
        if all(x.dtype.kind in "iub" for x in operands if isinstance(x, Traced)):
            return function(*(concrete(x) if isinstance(x, Traced) else x for x in operands))
    if function in (operator.eq, operator.ne) and any(
        x is None or type(x) is str for x in operands
    ):
        (x,) = (x for x in operands if isinstance(x, Traced))
        answer = function is operator.ne
        return call(np.full, (x.shape, answer), {}) if x.ndim else answer
    if function is operator.pow and isinstance(operands[0], Array) and operands[0].dtype == BOOL:
        raise Unsupported("a power of a boolean array")
    return call(UFUNCS[function], operands, {})


def _apply_in_place(function: Any, target: Any, other: Any) -> Any:
    if isinstance(target, Array):
        return call(UFUNCS[function], (target, other), {"out": target})
    return _apply(function, target, other)


def _on_python_numbers(function: Any, *operands: Any) -> Any:
    if function is operator.matmul:
        raise TypeError("numbers have no matrix product")
    dtype = common_dtype(*operands)
    if dtype.kind == "c" and function in _COMPARISONS[:4]:
        raise TypeError("Python's complex numbers have no order")
    if dtype == BOOL and function not in _ON_BOOLEANS:
        dtype = INT
    exact = values = [dynamic_atom(x, dtype) for x in operands]
    if function in _COMPARISONS and dtype.kind in "fc":
        _require_exact(function, [dynamic_atom(x) for x in operands])
    if dtype == INT and function is operator.pow and integers.bounds(values[1])[0] < 0:
        dtype = INT if tracer().decide(values[1] >= 0) else _FLOAT
    if function is operator.truediv:
        dtype = np.result_type(dtype, _FLOAT)
    values = [el.convert(x, dtype) for x in values]
    if function in _DIVISIONS:
        require(el.not_equal(values[1], 0), "a divisor is not zero", function, *exact)
    ufunc = UFUNCS[function]
    ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,) * ufunc.nout)  # Raises for `1.0 & 2.0`.
    if dtype == INT:
        _require_int64(function, values)
    y = FORMULAS[ufunc](*values)
    if not isinstance(y, Atom):
        return tuple(new_scalar(part, python=True) for part in y)
    if function is operator.pow and dtype != INT:
        # Python raises on overflow and at 0**-1, and a negative base can give a complex number.
        ordinary = el.isfinite(y) | ~el.isfinite(values[0]) | ~el.isfinite(values[1])
        require(ordinary, "a power is a finite number of its base's type", function, *values)
    return new_scalar(y, python=True)


def _require_exact(function: Any, values: list[Atom]) -> None:
    """Python compares an integer with a float as it is, without rounding it first."""
    for x in values:
        if not x.is_inexact and max(map(abs, integers.bounds(x))) > _EXACT_IN_FLOAT:
            size = el.absolute(el.convert(x, _FLOAT))
            require(size < _EXACT_IN_FLOAT, "a float holds an integer exactly", function, *values)


def _require_int64(function: Any, values: list[Atom]) -> None:
    if function in _MAY_OVERFLOW:
        if integers.fits(integers.corners(_MAY_OVERFLOW[function], *map(integers.bounds, values))):
            return
    elif function in (operator.lshift, operator.rshift):
        require(values[1] >= 0, "a shift is not negative", function, *values)
    if function is operator.lshift:
        estimate = el.convert(values[0], _FLOAT) * el.ELEMENTWISE["exp2"](
            el.convert(values[1], _FLOAT)
        )
    elif function in _MAY_OVERFLOW or function is operator.pow:
        formula = el.ELEMENTWISE[UFUNCS[function].__name__]
        estimate = formula(*(el.convert(x, _FLOAT) for x in values))
    else:
        return
    require(el.absolute(estimate) < _SAFELY_INT64, "an integer fits 64 bits", function, *values)


for _function in UFUNCS:
    RULES[_function] = partial(_apply, _function)
for _function, _plain in IN_PLACE.items():
    RULES[_function] = partial(_apply_in_place, _plain)
RULES[operator.abs] = RULES[abs]
RULES[operator.inv] = RULES[operator.invert]


@implements(pow)
def _pow(base: Any, exp: Any) -> Any:
    return _apply(operator.pow, base, exp)


def number(x: Any) -> Atom:
    """The value of something that `float()` accepts, as a scalar of the program."""
    value = dynamic_atom(x)
    if isinstance(x, list | tuple) or value.shape:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return value


def real_number(x: Any) -> Atom:
    value = number(x)
    if value.is_complex:
        raise Unsupported("it discards an imaginary part")
    return value


@implements(float)
def _float(x: Any) -> Any:
    if isinstance(x, Array) and x.size == 1 and _SINGLETONS_CONVERT:
        x = new_scalar(reshape(x.atom, ()))
    return new_scalar(el.convert(real_number(x), _FLOAT), python=True)


def whole_number(x: Any, rounding: el.Elementwise, function: Callable[[Any], int]) -> Any:
    """A Python integer, from a real number that is rounded if it must be."""
    value = real_number(x)
    if value.is_inexact:
        require(el.absolute(value) < _SAFELY_INT64, "a number fits 64 bits", function, value)
        value = rounding(value)
    return new_scalar(el.convert(value, INT), python=True)


@implements(int)
def _int(x: Any) -> Any:
    return whole_number(x, el.trunc, int)


@implements(operator.index)
def _index(x: Traced) -> Any:
    if x.dtype.kind not in "iub":
        raise TypeError("not an integer")
    return _int(x)


@implements(complex)
def _complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    a, b = (el.convert(number(x), np.complex128) for x in (real, imag))
    value = el.make_complex(el.real(a) - el.imag(b), el.imag(a) + el.real(b))
    return new_scalar(value, python=True)


@implements(bool, operator.truth)
def _bool(x: Traced) -> Any:
    return new_scalar(truth(x), python=True)


@implements(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Scalar):
        raise TypeError("only numbers define __round__")
    if ndigits is None:
        return whole_number(number, el.rint, round)
    # Python rounds the decimal expansion, which no formula reproduces. The slope is 0 anyway.
    constant = Scalar(el.stop_gradient(number.value), number.python)
    return tracer().without_rule(round, (constant, ndigits), {}, "")


def _numpy_scalar(kind: type, x: Any) -> Any:
    value = dynamic_atom(x, kind)
    return call(np.array, (x, kind), {}) if value.shape else new_scalar(value)


for _kind in {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}:
    RULES[_kind] = partial(_numpy_scalar, _kind)
