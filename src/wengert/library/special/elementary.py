"""`scipy.special`. It is slow to import, so its rules wait until the user has imported it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom
from wengert.library.operands import (
    as_array,
    broadcast_together,
    common_dtype,
    dynamic_atom,
    inexact_dtype,
)
from wengert.library.registry import RULES
from wengert.library.tracer import Unsupported
from wengert.library.ufuncs import Formula, elementwise
from wengert.library.values import Array, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr


def _real(formula: Formula) -> Formula:
    def checked(*operands: Atom) -> Any:
        if any(x.is_complex for x in operands):
            raise Unsupported("it has a rule for real numbers only")
        return formula(*operands)

    return checked


def _times(logarithm: Callable[[Atom], Atom], pole: int) -> Formula:
    """x logarithm(y). Where x = 0 hides a logarithm that is not finite, that is discarded."""

    def formula(x: Atom, y: Atom) -> Atom:
        outside = (el.equal(y, pole) if y.is_complex else y <= pole) | el.isinf(y)
        return x * logarithm(el.select(el.equal(x, 0) & outside, pole + 1, y))

    return formula


def _logit(p: Atom) -> Atom:
    central = el.absolute(p - 0.5) < 0.25  # There the quotient is near 1, and its log inaccurate.
    return el.select(central, 2 * tr.arctanh(el.select(central, 2 * p - 1, 0)), tr.log(p / (1 - p)))


def _entr(x: Atom) -> Atom:
    return el.select(x < 0, -np.inf, -_times(tr.log, 0)(x, x))  # type: ignore[operator]


_FORMULAS: dict[str, Formula] = {
    "xlogy": _times(tr.log, 0),
    "xlog1py": _times(tr.log1p, -1),
    "entr": _entr,
    "expit": tr.expit,
    "logit": _logit,
    "log_expit": lambda x: -tr.logaddexp(-x, 0),
    "erf": tr.erf,
    "erfc": tr.erfc,
    "ndtr": lambda x: 0.5 * tr.erfc(x * -math.sqrt(0.5)),
    "gamma": _real(tr.gamma),
    "gammaln": tr.gammaln,
    "digamma": _real(lambda x: tr.polygamma(0, x)),
    "expm1": tr.expm1,
    "log1p": tr.log1p,
    "exp2": tr.exp2,
    "exp10": lambda x: tr.power(10, x),
    "cbrt": tr.cbrt,
}


def _floats(x: Any) -> Array:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise Unsupported("it has a rule for real numbers only")
    return as_array(array, inexact_dtype(array.dtype))


def _peak(x: Array, axis: Any) -> Array:
    """The largest entry, as a constant: any shift gives the same function."""
    return new_array(el.stop_gradient(dynamic_atom(np.max(x, axis, keepdims=True))))


def _polygamma(n: Any, x: Any) -> Any:
    order, value = broadcast_together(dynamic_atom(n), _floats(x).atom)
    if order.dtype.kind not in "iu" or value.dtype != np.float64:
        raise Unsupported("the order is not an integer, or the argument not float64")
    return new_array(tr.polygamma(el.convert(order, value.dtype), value))


def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    if b is None and not return_sign:
        x = _floats(a)
        return np.logaddexp.reduce(x if x.ndim else x[None], axis, keepdims=keepdims)
    weights = 1.0 if b is None else b
    dtype = inexact_dtype(common_dtype(a, weights))
    terms, weights = _floats(as_array(a, dtype)), as_array(weights, dtype)
    terms = terms if terms.ndim else terms[None]
    peak = _peak(as_array(np.where(weights != 0, terms, -np.inf)), axis)
    shift = np.where(np.isfinite(peak), peak, 0)
    powers = np.exp(terms - shift)
    scaled = weights * np.where((weights == 0) & ~np.isfinite(powers), 0, powers)
    total = np.sum(scaled, axis, keepdims=True)
    is_empty = peak == -np.inf
    size = np.where(is_empty, 1, np.abs(total) if return_sign else total)
    found = np.where(is_empty, peak, np.log(size) + shift), np.sign(total)
    value, sign = (result(dynamic_atom(y if keepdims else np.squeeze(y, axis))) for y in found)
    return (value, sign) if return_sign else value


def _softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    powers = np.exp(x - _peak(x, axis))
    return powers / np.sum(powers, axis, keepdims=True)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    peak = _peak(x, axis)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def _load() -> None:
    import scipy.special

    for name, formula in _FORMULAS.items():
        if isinstance(ufunc := getattr(scipy.special, name), np.ufunc):
            elementwise(ufunc, formula)
    for rule in (_polygamma, _logsumexp, _softmax, _log_softmax):
        RULES[getattr(scipy.special, rule.__name__[1:])] = rule


_load()
