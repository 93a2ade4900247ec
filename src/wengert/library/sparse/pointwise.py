"""Functions of each stored entry by itself."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.library.operands import numeric, promotion_key
from wengert.library.sparse.frames import TABULAR, Frame
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import dense_operand, is_sparse, memory_of, methods, new, read
from wengert.library.sparse.tables import Table
from wengert.library.tracer import Unsupported
from wengert.library.values import Traced, new_array

UFUNCS = (
    "sin tan arcsin arctan sinh tanh arcsinh arctanh rint sign expm1 log1p deg2rad rad2deg "
    "floor ceil trunc sqrt"
).split()

Function = Callable[[Any], Any]


def is_scalar(x: Any) -> bool:
    return np.isscalar(x) or (isinstance(x, Traced) and not x.ndim)


def stand_in(x: Any) -> Any:
    """A real operand with ones for values, and the same type."""
    if is_sparse(x):
        matrix = read(x)
        return matrix.frame.ones(matrix.dtype)
    if is_scalar(x):
        key = promotion_key(x)
        return key(1) if isinstance(key, type) else key.type(1)
    dense = dense_operand(x)
    return np.broadcast_to(np.ones((), dense.dtype), dense.shape)


def _entrywise(matrix: Matrix, operation: Function, function: Function) -> Matrix:
    """`function` of each value, in the frame and the dtype that SciPy's `operation` gives."""
    real = operation(matrix.frame.ones(matrix.dtype))
    matrix = matrix.framed(Frame.of(real)[0]).astype(np.result_type(matrix.dtype, real.dtype))
    return matrix.mapped(function).astype(real.dtype)


def scaled(name: str, self: Any, factor: Any) -> Any:
    """By a scalar, where `name` is the method that multiplies or divides."""
    by = operator.truediv if "div" in name else operator.mul
    one = stand_in(factor)
    return new(_entrywise(read(self), lambda real: by(real, one), lambda data: by(data, factor)))


@methods("__imul__", "__itruediv__")
def _scale_in_place(name: str, self: Any, factor: Any) -> Any:
    if not is_scalar(factor):
        return NotImplemented
    table = Table.of(self)
    data: Any = table.values[1:] if table else memory_of(self)
    (np.multiply if name == "__imul__" else np.divide)(data, factor, out=data)
    return self


def _raised(self: Any, operation: Function, exponent: Any) -> Any:
    """A power below 1 has no slope at 0, so there an absent entry stays absent."""
    matrix = read(self).summed()

    def function(data: Any) -> Any:
        if matrix.present is None:
            return data**exponent
        is_kept = new_array(matrix.present) | (np.real(exponent) >= 1)
        return np.where(is_kept, np.where(is_kept, data, 1) ** exponent, 0)

    return new(_entrywise(matrix, operation, function))


@methods("power")
def power(_: str, self: Any, n: Any, dtype: Any = None) -> Any:
    if not is_scalar(n) or n == 0:
        raise Unsupported("the exponent is 0, or is not a scalar")
    base = self if dtype is None else new(read(self).summed().astype(numeric(dtype)))
    return _raised(base, lambda real: real.power(stand_in(n)), n)


@methods(*UFUNCS)
def _ufunc(name: str, self: Any) -> Any:
    operation = operator.methodcaller(name)
    if name == "sqrt":
        return _raised(self, operation, 0.5)
    return new(_entrywise(read(self).summed(), operation, getattr(np, name)))


@methods("__abs__")
def _absolute(_: str, self: Any) -> Any:
    return new(_entrywise(read(self).summed(), abs, np.abs))


@methods("__neg__")
def _negative(_: str, self: Any) -> Any:
    return new(_entrywise(read(self), operator.neg, np.negative))


@methods("__round__")
def _round(_: str, self: Any, ndigits: Any = 0) -> Any:
    return new(_entrywise(read(self).summed(), round, lambda data: np.round(data, ndigits)))


def part(name: str, self: Any) -> Any:
    """`real` or `imag`, whose data is a view."""
    matrix, function, memory = read(self), getattr(np, name), memory_of(self)
    found = _entrywise(matrix, operator.attrgetter(name), function)
    if memory is None or matrix.frame.format in TABULAR:
        return new(found)
    return new(found, function(memory) if name == "real" or matrix.dtype.kind == "c" else None)


@methods("conj", "conjugate")
def _conjugate(name: str, self: Any, copy: Any = True) -> Any:
    matrix = read(self)
    if not copy and matrix.dtype.kind != "c":
        return self
    return new(_entrywise(matrix, operator.methodcaller(name), np.conj))


@methods("astype")
def _astype(_: str, self: Any, dtype: Any, casting: Any = "unsafe", copy: Any = True) -> Any:
    matrix, dtype = read(self), numeric(dtype)
    if not np.can_cast(matrix.dtype, dtype, casting):
        raise TypeError("the cast is not allowed")
    if matrix.dtype == dtype:
        return new(matrix) if copy else self
    frame = Frame.of(matrix.frame.ones(bool).astype(float))[0]
    return new(matrix.astype(dtype).framed(frame))


@methods("asfptype")
def _as_floats(_: str, self: Any) -> Any:
    return _astype("", self, np.result_type(read(self).dtype, np.float32), copy=False)
