"""Operators and ufuncs. `np.ma.log(a)` and `np.log(a)` differ in what they mask and leave."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.library.arithmetic import UFUNCS
from wengert.library.masked.parts import Parts, data_of, fill_of, finished, mask_of, own_fill
from wengert.library.operands import as_array
from wengert.library.registry import call
from wengert.library.tracer import Unsupported, type_of

_TINY = np.finfo(float).tiny
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
_Domain = tuple[Callable[..., Any], float]  # What is outside it, and what a ufunc leaves there.
_DOMAINS: dict[Any, _Domain] = {
    np.sqrt: (lambda x: x < 0, 0),
    np.tan: (lambda x: abs(np.cos(x)) < 1e-35, 0),
    np.arccosh: (lambda x: x < 1, 1),
    np.arctanh: (lambda x: abs(x) > 1 - 1e-15, 0),
    **dict.fromkeys((np.log, np.log2, np.log10), (lambda x: x <= 0, 1)),
    **dict.fromkeys((np.arcsin, np.arccos), (lambda x: abs(x) > 1, 0)),
    **{ufunc: (lambda a, b: abs(a) * _TINY >= abs(b), 1) for ufunc in _DIVISIONS},
}


def _outside(ufunc: Any, *values: Any) -> Any:
    if ufunc not in _DIVISIONS and values[0].dtype.kind == "c":
        raise Unsupported("the domain is one of real numbers")
    return _DOMAINS[ufunc][0](*values)


def _replaced(values: Any, where: Any, other: Any) -> Any:
    return np.where(where, as_array(other, values.dtype), values)


def plain_ufunc(ufunc: Any, *operands: Any, dtype: Any = None) -> Any:
    """NumPy's own, which works on all the data."""
    if ufunc.nout != 1 or ufunc.signature or len(operands) != ufunc.nin:
        raise Unsupported("it is not a simple ufunc")
    values = [x.data if isinstance(x, Parts) else x for x in operands]
    options = {} if dtype is None else {"dtype": dtype}
    found, mask = as_array(call(ufunc, values, options)), mask_of(*operands)
    if ufunc in _DOMAINS:
        outside = _outside(ufunc, *map(as_array, values))
        if ufunc not in _DIVISIONS:  # That test sees the mask, and counts what is under it.
            outside = outside | mask
        found, mask = _replaced(found, outside, _DOMAINS[ufunc][1]), mask | outside
    return finished(found, mask, fill_of(*operands))


def masked_ufunc(ufunc: Any, *operands: Any) -> Any:
    """That of `numpy.ma`, which leaves the first operand under the mask."""
    if len(operands) != ufunc.nin:
        raise Unsupported("it is given an output")
    values = list(map(data_of, operands))
    found, mask = as_array(call(ufunc, values, {})), mask_of(*operands)
    if ufunc in _DOMAINS:
        mask = mask | ~np.isfinite(found) | _outside(ufunc, *values)
    return finished(_replaced(found, mask, values[0]), mask, fill_of(*operands))


def power(a: Any, b: Any) -> Any:
    mask = mask_of(a, b)
    found = as_array(np.where(mask, data_of(a), np.power(data_of(a), data_of(b))))
    invalid, fill = ~np.isfinite(found), fill_of(a)
    return finished(
        _replaced(found, invalid, own_fill(Parts(found, mask, fill))), mask | invalid, fill
    )


def compare(function: Any, a: Any, b: Any) -> Any:
    found = function(data_of(a), data_of(b))
    if function in (operator.eq, operator.ne):
        found = np.where(mask_of(a, b), function(mask_of(a), mask_of(b)), found)
    return finished(found, mask_of(a, b))


def in_place(function: Any, neutral: int, a: Parts, b: Any) -> Parts:
    other, mask = data_of(b), a.mask | mask_of(b)
    if function is operator.itruediv:
        mask = mask | _outside(np.divide, a.data, other)
    call(function, [a.data, _replaced(other, mask, neutral)], {})
    a.mask[...] = mask
    return a


def _operator(own: Callable[..., Any], ufunc: Any, a: Any, b: Any) -> Any:
    """A NumPy scalar on the left does not leave it to the masked array."""
    return plain_ufunc(ufunc, a, b) if issubclass(type_of(a), np.generic) else own(a, b)


OPERATORS: dict[Any, Callable[..., Any]] = {
    function: partial(plain_ufunc, ufunc) for function, ufunc in UFUNCS.items()
}
for _name in ("add", "sub", "mul", "truediv", "floordiv"):
    _function = getattr(operator, _name)
    OPERATORS[_function] = partial(
        _operator, partial(masked_ufunc, UFUNCS[_function]), UFUNCS[_function]
    )
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    OPERATORS[getattr(operator, _name)] = partial(compare, getattr(operator, _name))
for _name, _neutral in (("iadd", 0), ("isub", 0), ("imul", 1), ("itruediv", 1)):
    OPERATORS[getattr(operator, _name)] = partial(in_place, getattr(operator, _name), _neutral)
OPERATORS[operator.pow] = partial(_operator, power, np.power)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: partial(masked_ufunc, getattr(np, name))
    for name in """
        absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh conjugate cos cosh divide
        exp fabs floor_divide fmod hypot log log10 log2 multiply negative remainder sin sinh sqrt
        subtract tan tanh""".split()
} | {"power": power}
