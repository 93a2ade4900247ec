"""Sums, elementwise products and comparisons of two operands."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom, Const
from wengert.library.operands import atom
from wengert.library.sparse.frames import Frame, class_of, format_of
from wengert.library.sparse.matrices import Matrix, product
from wengert.library.sparse.objects import (
    dense_operand,
    filled,
    is_sparse,
    known,
    methods,
    new,
    overwrite,
    read,
)
from wengert.library.sparse.pointwise import is_scalar, scaled, stand_in
from wengert.library.sparse.rearranging import converted
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import Traced, new_array
from wengert.primitives.buffers import Gather
from wengert.primitives.patterns import Pattern

Binary = Callable[[Any, Any], Any]

_AGAINST: dict[str, Binary] = {
    "maximum": np.maximum,
    "minimum": np.minimum,
    "__gt__": np.greater,
    "__lt__": np.less,
    "__ge__": np.greater_equal,
    "__le__": np.less_equal,
    "__eq__": np.equal,
    "__ne__": np.not_equal,
}


def _without_duplicates(real: Any) -> Frame:
    frame = Frame.of(real)[0]
    return frame.summed if frame.pattern.has_duplicates else frame


def _combined(a: Matrix, b: Matrix, function: Binary, real: Any) -> Any:
    """On the union of two patterns, which `real` has."""
    frame, dtype = _without_duplicates(real), np.result_type(a.dtype, b.dtype)
    left, right = (new_array(x.astype(dtype).spread(frame.pattern)) for x in (a, b))
    return new(Matrix.pruned(frame, atom(function(left, right))))


@methods("__add__", "__radd__", "__sub__", "__rsub__")
def _add(name: str, self: Any, other: Any) -> Any:
    operation: Binary = operator.add if "add" in name else operator.sub

    def function(a: Any, b: Any) -> Any:
        return operation(b, a) if name.startswith("__r") else operation(a, b)

    a = read(self)
    if is_scalar(other):
        if known(other) != 0:
            raise Unsupported("a scalar is added to a sparse matrix")
        return new(a.mapped(np.negative) if name == "__rsub__" else a)
    if not is_sparse(other):
        dense = np.broadcast_to(dense_operand(other), a.frame.shape)
        return a.result(atom(function(new_array(a.dense()), dense)))
    b = read(other)
    never_cancelling = b.frame.real(np.full(b.frame.size, operation(0.0, 1.0)))
    return _combined(a, b, function, function(a.frame.ones(), never_cancelling))


@methods("__iadd__", "__isub__")
def _add_in_place(name: str, self: Any, other: Any) -> Any:
    """Only LIL adds in place."""
    cls = class_of(type_of(self))
    if format_of(cls) != "lil":
        return NotImplemented
    total = _add(name.replace("i", "", 1), self, other)
    matrix = read(converted(total, cls)) if is_sparse(total) else filled(atom(total), cls)
    overwrite(self, matrix.astype(read(self).dtype))
    return self


def _sampled(x: Matrix | Atom, pattern: Pattern) -> Atom:
    """An operand at the entries of a pattern, to whose shape it is broadcast."""
    shape = x.pattern.shape if isinstance(x, Matrix) else x.shape
    rows, columns = (i * (n != 1) for i, n in zip((pattern.rows, pattern.columns), shape))
    if isinstance(x, Matrix):
        return x.at(rows, columns)
    return Gather(0)(x, Const(rows, np.int64), Const(columns, np.int64))


@methods("multiply")
def multiply(name: str, self: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(name, self, other)
    real: Any = stand_in(self).multiply(stand_in(other))
    if not is_sparse(real):
        raise Unsupported("the product is not a sparse matrix")
    a, dtype = read(self), real.dtype
    if is_sparse(other):
        frame = _without_duplicates(real)
        left, right = (_sampled(x.astype(dtype), frame.pattern) for x in (a, read(other)))
        return new(Matrix.pruned(frame, left * right))
    frame = Frame.of(real)[0]
    if frame.pattern is a.pattern:
        values, present = a.astype(dtype).values, a.flags
    else:
        frame, a = _without_duplicates(real), a.summed()
        values = _sampled(a.astype(dtype), frame.pattern)
        present = a.flags and _sampled(a.presence, frame.pattern)
    factors = _sampled(atom(np.atleast_2d(dense_operand(other)), dtype), frame.pattern)
    return new(Matrix.of(frame, product(values, present, factors, None), present))


@methods("__truediv__")
def _divide(name: str, self: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(name, self, other)
    if not is_sparse(other):
        return multiply("multiply", self, 1 / dense_operand(other))
    a, b = read(self), read(other)
    if a.frame.shape != b.frame.shape:
        raise ValueError("the shapes are inconsistent")
    left, right = (new_array(x.dense()) for x in (a, b))
    return a.result(atom(left / right, np.result_type(a.dtype, b.dtype, float)))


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
    may_move = isinstance(other, Traced) and tracer().is_active(other.atom)
    is_tie = may_move and name in ("maximum", "minimum") and other == 0
    if is_tie or function(0, other) != 0:
        raise Unsupported("the result is not sparse")
    frame = _without_duplicates(a.frame.ones().maximum(0))
    values = atom(function(new_array(a.spread(frame.pattern)), other))
    if name in ("maximum", "minimum") and a.frame.ones().minimum(0).nnz:  # Older SciPy keeps zeros.
        return new(Matrix.of(frame, values, a.framed(frame).present))
    return new(Matrix.pruned(frame, values))
