"""Sums, elementwise products and elementwise functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import Atom, Const
from wengert.library.operands import atom, numeric, promotion_key
from wengert.library.sparse.frames import Frame, class_of
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    dense_operand,
    from_dense,
    is_sparse,
    methods,
    new,
    overwrite,
    read,
)
from wengert.library.sparse.rearranging import converted
from wengert.library.sparse.tables import Table
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Scalar, Traced, new_array
from wengert.primitives.buffers import Gather

UFUNCS = (
    "sin tan arcsin arctan sinh tanh arcsinh arctanh rint sign expm1 log1p deg2rad rad2deg "
    "floor ceil trunc sqrt"
).split()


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


def _sampled(x: Any, frame: Frame, dtype: Any) -> Atom:
    """An operand at the entries of a frame, to whose shape it is broadcast."""
    whole = read(x).astype(dtype) if is_sparse(x) else atom(np.atleast_2d(dense_operand(x)), dtype)
    shape = whole.pattern.shape if isinstance(whole, Matrix) else whole.shape
    where = frame.pattern.rows, frame.pattern.columns
    rows, columns = (i * (n != 1) for i, n in zip(where, shape, strict=True))
    if isinstance(whole, Matrix):
        return whole.at(rows, columns)
    return Gather(0)(whole, Const(rows, np.int64), Const(columns, np.int64))


def _entrywise(
    self: Any, operation: Callable[[Any], Any], function: Callable[[Any], Any]
) -> Matrix:
    """`function` of each value, in the frame and the dtype that `operation` gives."""
    matrix = read(self)
    real = operation(matrix.frame.ones(matrix.dtype))
    frame = Frame.of(real)[0]
    matrix = matrix if frame is matrix.frame else matrix.framed(frame)
    if matrix.dtype.kind != "c" or real.dtype.kind == "c":
        matrix = matrix.astype(np.result_type(matrix.dtype, real.dtype))
    return matrix.mapped(function).astype(real.dtype)


def scaled(name: str, self: Any, factor: Any) -> Any:
    """By a scalar, where `name` is the method that multiplies or divides."""
    function = operator.truediv if "div" in name else operator.mul
    scale = lambda real: function(real, stand_in(factor))  # noqa: E731
    return new(_entrywise(self, scale, lambda data: function(data, factor)))


@methods("__imul__", "__itruediv__")
def _scale_in_place(name: str, self: Any, factor: Any) -> Any:
    if not is_scalar(factor):
        return NotImplemented
    table, fields = Table.of(self), tracer().fields(self)
    assert fields is not None
    data = table.values if table else fields("data")
    data = fields("_values") if data is None else data
    (np.multiply if name == "__imul__" else np.divide)(data, factor, out=data)
    return self


def _combined(a: Matrix, b: Matrix, function: Callable[[Any, Any], Any], real: Any) -> Any:
    """On the union of two patterns, which `real` has."""
    frame, dtype = Frame.of(real)[0], np.result_type(a.dtype, b.dtype)
    if frame.pattern.has_duplicates:
        frame = frame.summed
    left, right = (new_array(x.astype(dtype).spread(frame.pattern)) for x in (a, b))
    return new(Matrix.pruned(frame, atom(function(left, right))))


@methods("__add__", "__radd__", "__sub__", "__rsub__")
def _add(name: str, self: Any, other: Any) -> Any:
    operation = operator.add if "add" in name else operator.sub
    function = (lambda a, b: operation(b, a)) if name.startswith("__r") else operation
    if is_scalar(other):
        if isinstance(other, Scalar) or other != 0:
            raise Unsupported("a scalar is added to a sparse matrix")
        return new(read(self).mapped(np.negative) if name == "__rsub__" else read(self))
    a = read(self)
    if not is_sparse(other):
        dense = np.broadcast_to(dense_operand(other), a.frame.shape)
        return a.result(atom(function(new_array(a.dense()), dense)))
    b = read(other)
    return _combined(a, b, function, function(a.frame.ones(), b.frame.ones() * operation(0, 1)))


@methods("__iadd__", "__isub__")
def _add_in_place(name: str, self: Any, other: Any) -> Any:
    """Only LIL and DOK add in place."""
    if not (table := Table.of(self)):
        return NotImplemented
    total = _add(name.replace("i", "", 1), self, other)
    matrix = read(total) if is_sparse(total) else from_dense(total, sparse.coo_array)
    overwrite(self, converted(matrix, class_of(table.cls)).astype(table.values.dtype))
    return self


@methods("multiply")
def multiply(_: str, self: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled("multiply", self, other)
    real = stand_in(self).multiply(stand_in(other))
    if not sparse.issparse(real):
        raise Unsupported("the product is dense")
    frame = Frame.of(real)[0]
    frame = frame.summed if frame.pattern.has_duplicates else frame
    values = _sampled(self, frame, real.dtype) * _sampled(other, frame, real.dtype)
    drops_zeros = is_sparse(other) or read(self).flags is not None
    return new(Matrix.pruned(frame, values) if drops_zeros else Matrix.of(frame, values))


@methods("__truediv__")
def _divide(name: str, self: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(name, self, other)
    if not is_sparse(other):
        return multiply(name, self, 1 / dense_operand(other))
    a, b = read(self), read(other)
    if a.frame.shape != b.frame.shape:
        raise ValueError("the shapes are inconsistent")
    return a.result(atom(new_array(a.dense()) / new_array(b.dense())))


_AGAINST = {"maximum": np.maximum, "minimum": np.minimum}
_AGAINST |= {"__gt__": np.greater, "__lt__": np.less, "__ne__": np.not_equal}  # type: ignore[dict-item]
_AGAINST |= {"__ge__": np.greater_equal, "__le__": np.less_equal, "__eq__": np.equal}  # type: ignore[dict-item]


@methods(*_AGAINST)
def _against(name: str, self: Any, other: Any) -> Any:
    function, a = _AGAINST[name], read(self)
    if is_sparse(other) and not function(0, 0):
        b = read(other)
        return _combined(a, b, function, a.frame.ones().maximum(b.frame.ones()))
    if is_sparse(other) or other is None:
        raise Unsupported("the result is not sparse")
    if not is_scalar(other):
        return a.result(atom(function(new_array(a.dense()), dense_operand(other))))
    # At a tie, a derivative by the scalar would reach every entry.
    if function(0, other) != 0 or (
        isinstance(other, Traced) and name in ("maximum", "minimum") and other == 0
    ):
        raise Unsupported("the result is not sparse")
    frame = Frame.of(a.frame.ones().maximum(0))[0]
    return new(Matrix.pruned(frame, atom(function(new_array(a.spread(frame.pattern)), other))))


@methods("power")
def power(_: str, self: Any, n: Any, dtype: Any = None) -> Any:
    if not is_scalar(n) or n == 0:
        raise Unsupported("the exponent is 0, or is not a scalar")
    return new(_on_present(self, lambda real: real.power(stand_in(n), dtype), n))


def _on_present(self: Any, operation: Callable[[Any], Any], exponent: Any) -> Matrix:
    """A power below 1 has no slope at 0, so there an absent entry stays absent."""

    def function(data: Any) -> Any:
        if read(self).flags is None:
            return data**exponent
        is_kept = (data != 0) | (np.real(exponent) >= 1)
        return np.where(is_kept, np.where(is_kept, data, 1) ** exponent, 0)

    return _entrywise(new(read(self).summed()), operation, function)


@methods(*UFUNCS)
def _ufunc(name: str, self: Any) -> Any:
    function = getattr(np, name)
    operation = operator.methodcaller(name)
    if name == "sqrt":
        return new(_on_present(self, operation, 0.5))
    return new(_entrywise(new(read(self).summed()), operation, function))


@methods("__abs__")
def absolute(_: str, self: Any) -> Any:
    return new(read(self).summed().mapped(np.abs))


@methods("__neg__")
def _negative(_: str, self: Any) -> Any:
    return new(read(self).mapped(np.negative))


@methods("__round__")
def _round(_: str, self: Any, ndigits: Any = 0) -> Any:
    return new(read(self).summed().mapped(lambda data: np.round(data, ndigits)))


@methods("conj", "conjugate")
def conjugate(_: str, self: Any, copy: Any = True) -> Any:
    matrix = read(self)
    return new(matrix.mapped(np.conj)) if copy or matrix.dtype.kind == "c" else self


@methods("astype")
def _astype(_: str, self: Any, dtype: Any, casting: Any = "unsafe", copy: Any = True) -> Any:
    matrix = read(self)
    if not np.can_cast(matrix.dtype, dtype, casting):
        raise TypeError("the cast is not allowed")
    if matrix.dtype == dtype:
        return new(matrix) if copy else self
    return new(matrix.summed().astype(numeric(dtype)))


@methods("asfptype")
def _as_floats(_: str, self: Any) -> Any:
    return _astype("", self, np.result_type(read(self).dtype, np.float32), copy=False)
