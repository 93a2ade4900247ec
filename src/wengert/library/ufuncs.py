"""NumPy's ufuncs: the calling convention, and each one in terms of primitives."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import BOOL, INT, Atom
from wengert.library.creation import laid_out
from wengert.library.operands import (
    broadcast_to,
    common_dtype,
    common_shape,
    dynamic_atom,
    numeric,
    promotion_key,
)
from wengert.library.registry import RULES, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Scalar, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import full, is_filled_with, producer, zeros_like

Formula = Callable[..., Atom | Sequence[Atom]]
FORMULAS: dict[np.ufunc, Formula] = {}


def elementwise(ufunc: np.ufunc, formula: Formula) -> None:
    """Give a ufunc its formula, in values that have been promoted and broadcast."""
    FORMULAS[ufunc] = formula
    RULES[ufunc] = partial(call_ufunc, ufunc)


def _operand(x: Any, dtype: np.dtype[Any]) -> Atom:
    """NumPy never wraps a Python integer into a narrow dtype: it raises, or compares exactly."""
    if promotion_key(x) is int and isinstance(x, Scalar) and dtype.kind in "iu" and dtype != INT:
        limits = np.iinfo(dtype)
        fits = (x.value >= limits.min) & (x.value <= min(limits.max, np.iinfo(INT).max))
        if not tracer().holds(fits, f"an integer fits {dtype}"):
            raise OverflowError(f"a Python integer is out of bounds for {dtype}")
    return dynamic_atom(x, dtype)


def mask_of(where: Any) -> Atom:
    """A `where` argument. An array must hold booleans already."""
    if isinstance(where, Array | np.ndarray) and where.dtype != BOOL:
        raise TypeError("`where` is not an array of booleans")
    return dynamic_atom(where, BOOL)


def call_ufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
    signature: Any = None,
) -> Any:
    if order not in ("K", "C", "F") or not ufunc.nin <= len(args) <= ufunc.nargs:
        raise Unsupported(f"order={order!r} is not supported")
    inputs = [
        new_array(dynamic_atom(x)) if isinstance(x, list | tuple) else x for x in args[: ufunc.nin]
    ]
    outs = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    if len(outs) != ufunc.nout or not all(x is None or isinstance(x, Array) for x in outs):
        raise TypeError("return arrays must be of ArrayType")
    keys = (*map(promotion_key, inputs), *(None if x is None else x.dtype for x in outs))
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    options = {} if signature is None else {"signature": signature}
    if len(inputs) > 1 and all(isinstance(key, type) for key in keys[: ufunc.nin]):
        keys = (*map(np.dtype, keys[: ufunc.nin]), *keys[ufunc.nin :])
    dtypes = ufunc.resolve_dtypes(keys, casting=casting, **options)
    values = [_operand(x, numeric(t)) for x, t in zip(inputs, dtypes)]
    mask = [] if where is True else [mask_of(where)]
    targets = [x.extents for x in outs if x is not None]
    shape = common_shape([*targets, *(x.shape for x in (*values, *mask))])
    computed = FORMULAS[ufunc](*(broadcast_to(x, shape) for x in values))
    results = []
    for y, y_dtype, target in zip(
        [computed] if isinstance(computed, Atom) else computed, dtypes[ufunc.nin :], outs
    ):
        y = el.convert(y, y_dtype)
        if target is not None:
            y = broadcast_to(el.convert(y, target.dtype), target.extents)
        if mask:
            kept = zeros_like(y) if target is None else target.atom
            y = el.select(broadcast_to(mask[0], y.shape), y, kept)
        if target is not None:
            target.assign(y)
            results.append(target)
        else:
            results.append(laid_out(y, order) if order != "K" and y.ndim else result(y, inputs))
    return results[0] if ufunc.nout == 1 else tuple(results)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(new_array(dynamic_atom(condition)))
    a, b = choices
    dtype = common_dtype(a, b)
    values = [dynamic_atom(condition, BOOL), dynamic_atom(a, dtype), dynamic_atom(b, dtype)]
    shape = common_shape([x.shape for x in values])
    chosen = el.select(*(broadcast_to(x, shape) for x in values))
    return result(chosen, like=(condition, a, b)) if shape else new_array(chosen)


def square(x: Atom) -> Atom:
    # |u|² and ‖u‖² are smooth at 0, where |u| and ‖u‖ are not: keep their curvature there.
    if inner := producer(x, el.absolute):
        (u,) = inner.operands
        return el.real(u * el.conj(u)) if u.is_complex else u * u
    if inner := producer(x, tr.length):
        return inner.operands[0]
    return x * x


def power(x: Atom, p: Atom) -> Atom:
    if p.dtype.kind == "i" and 0 not in p.shape:
        if not tracer().holds(all_of(p >= 0), "an integer's exponent is not negative"):
            raise ValueError("Integers to negative integer powers are not allowed.")
    return square(x) if is_filled_with(p, 2) else tr.power(x, p)


Binary = Callable[[Atom, Atom], Atom]


def _ordering(primitive: Binary) -> Binary:
    """Complex numbers are ordered by their real parts, and then by their imaginary ones."""

    def compare(a: Atom, b: Atom) -> Atom:
        if not a.is_complex:
            return _comparison(primitive)(a, b)
        by_real, by_imag = (primitive(part(a), part(b)) for part in (el.real, el.imag))
        is_tie = el.equal(el.real(a), el.real(b))
        return el.select(is_tie, by_imag, by_real) & ~(el.isnan(a) | el.isnan(b))

    return compare


def _extreme(primitive: Binary, beats: Binary) -> Binary:
    def choose(a: Atom, b: Atom) -> Atom:
        if not a.is_complex:
            return primitive(a, b)
        return el.select(_ordering(beats)(a, b) | el.isnan(a), a, b)

    return choose


_maximum, _minimum = _extreme(el.maximum, operator.ge), _extreme(el.minimum, operator.le)


def _comparison(primitive: Binary) -> Binary:
    def compare(a: Atom, b: Atom) -> Atom:
        if a.dtype == b.dtype:
            return primitive(a, b)
        # No integer dtype holds both int64 and uint64. A negative one settles it by its sign.
        by_sign = primitive(*(el.convert(x >= 0, INT) for x in (a, b)))
        by_size = primitive(el.convert(a, np.uint64), el.convert(b, np.uint64))
        return el.select((a < 0) | (b < 0), by_sign, by_size)

    return compare


def _on_floats(primitive: Formula) -> Formula:
    return lambda x: primitive(x) if x.is_inexact else x


def _by_parts(primitive: el.Elementwise) -> Formula:
    return lambda z: (
        el.make_complex(primitive(el.real(z)), primitive(el.imag(z)))
        if z.is_complex
        else primitive(z)
    )


def _sign(x: Atom) -> Atom:
    if not x.is_complex:
        return el.sign(x)
    at_zero = el.equal(x, 0)
    return el.select(at_zero, 0, x / el.convert(el.select(at_zero, 1, el.absolute(x)), x.dtype))


def _skipping_nan(primitive: Binary) -> Formula:
    return lambda a, b: el.select(el.isnan(a), b, el.select(el.isnan(b), a, primitive(a, b)))


def _logical(primitive: el.Elementwise) -> Formula:
    return lambda *operands: primitive(*(el.convert(x, BOOL) for x in operands))


def _heaviside(x: Atom, at_zero: Atom) -> Atom:
    return el.select(el.equal(x, 0), at_zero, el.stop_gradient((el.sign(x) + 1) * 0.5))


def ldexp(x: Atom, n: Atom) -> Atom:
    # 2**n alone may overflow where the result does not, so it is applied in three parts.
    limits = np.finfo(x.dtype)
    furthest = limits.maxexp - limits.minexp + limits.nmant + 2
    n = el.maximum(el.minimum(el.convert(n, INT), furthest), -furthest)
    first, second, third = (tr.exp2(el.convert((n + k) // 3, x.dtype)) for k in range(3))
    return x * first * second * third


def frexp(x: Atom) -> tuple[Atom, Atom]:
    is_ordinary = el.isfinite(x) & el.not_equal(x, 0)
    size = el.select(is_ordinary, el.absolute(el.stop_gradient(x)), 0.5)
    guess = el.convert(el.floor(tr.log2(size)), INT) + 1  # Off by one if the logarithm rounds.
    scaled = ldexp(size, -guess)
    exponent = guess + el.convert(scaled >= 1, INT) - el.convert(scaled < 0.5, INT)
    return ldexp(x, -exponent), exponent


def _modf(x: Atom) -> tuple[Atom, Atom]:
    return el.fmod(el.select(el.isinf(x), el.sign(x), x), 1), el.trunc(x)


def _spacing(x: Atom) -> Atom:
    x = el.stop_gradient(x)
    towards = full(x.shape, np.inf, x.dtype)
    if x.dtype != np.float16:  # There NumPy steps upwards, and elsewhere away from zero.
        towards = el.select(x < 0, -towards, towards)
    return el.select(el.isinf(x), np.nan, el.nextafter(x, towards) - x)


def _logaddexp2(a: Atom, b: Atom) -> Atom:
    a, b = (el.convert(x, np.result_type(x.dtype, np.float32)) for x in (a, b))
    high, low = el.select(a < b, b, a), el.select(a < b, a, b)  # Not `maximum`: there is no kink.
    gap = el.select(el.isinf(a) & el.equal(a, b), 0, low - high)
    return high + tr.log1p(tr.exp2(gap)) / math.log(2)


for _name in (
    "add subtract multiply divide negative absolute invert bitwise_and bitwise_or "
    "bitwise_xor left_shift right_shift floor_divide remainder fmod copysign nextafter signbit "
    "sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos "
    "arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh"
).split():
    elementwise(getattr(np, _name), el.ELEMENTWISE[_name])

_FORMULAS: dict[np.ufunc, Formula] = {
    np.positive: lambda x: x,
    np.conjugate: el.conjugate,
    np.fabs: el.absolute,
    np.sign: _sign,
    np.square: square,
    np.power: power,
    np.float_power: power,
    np.reciprocal: lambda x: el.convert(1 / el.convert(x, np.result_type(x.dtype, 1.0)), x.dtype),
    np.floor: _on_floats(el.floor),
    np.ceil: _on_floats(el.ceil),
    np.trunc: _on_floats(el.trunc),
    np.rint: _by_parts(el.rint),
    np.divmod: lambda a, b: (el.floor_divide(a, b), el.remainder(a, b)),
    np.modf: _modf,
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.fmax: _skipping_nan(_maximum),
    np.fmin: _skipping_nan(_minimum),
    np.less: _ordering(el.less),
    np.less_equal: _ordering(el.less_equal),
    np.greater: _ordering(operator.gt),
    np.greater_equal: _ordering(operator.ge),
    np.equal: _comparison(el.equal),
    np.not_equal: _comparison(el.not_equal),
    np.logical_and: _logical(el.bitwise_and),
    np.logical_or: _logical(el.bitwise_or),
    np.logical_xor: _logical(el.bitwise_xor),
    np.logical_not: _logical(el.invert),
    np.isnan: el.isnan,
    np.isinf: el.isinf,
    np.isfinite: lambda x: el.isfinite(x) if x.is_inexact else full(x.shape, True, BOOL),
    np.heaviside: _heaviside,
    np.spacing: _spacing,
    np.ldexp: ldexp,
    np.frexp: frexp,
    np.logaddexp2: _logaddexp2,
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
}
for _ufunc, _formula in _FORMULAS.items():
    elementwise(_ufunc, _formula)
