"""`logsumexp` and the softmax functions."""

from typing import Any

import numpy as np
import scipy.special

from wengert.library.operands import as_array, common_dtype, dynamic_atom, inexact_dtype
from wengert.library.registry import implements
from wengert.library.values import Array, new_array, result
from wengert.primitives import elementwise as el


def _floats(x: Any) -> Array:
    array = as_array(x)
    return as_array(array, inexact_dtype(array.dtype))


def _peak(x: Array, axis: Any) -> Array:
    """The largest real part, as a constant: any shift gives the same function."""
    return new_array(el.stop_gradient(dynamic_atom(np.max(np.real(x), axis, keepdims=True))))


@implements(scipy.special.logsumexp)
def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    if b is None and not return_sign and as_array(a).dtype.kind != "c":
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


@implements(scipy.special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    powers = np.exp(x - _peak(x, axis))
    return powers / np.sum(powers, axis, keepdims=True)


@implements(scipy.special.log_softmax)
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = as_array(x)
    peak = _peak(x, axis)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
