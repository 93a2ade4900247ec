"""Sums, means, extrema and counts."""

import math
from typing import Any

import numpy as np

from wengert.ir import INT, Atom, Const
from wengert.library.operands import deliver, inexact_dtype, numeric
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import known, methods, new, read
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import new_array, new_scalar, result
from wengert.primitives import elementwise as el
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_products import RowReduction
from wengert.primitives.structure import Sum, reshape


def _axis(matrix: Matrix, axis: Any) -> int | None:
    """0 or 1, or None for all."""
    ndim, axis = len(matrix.frame.shape), known(axis)
    axes = np.lib.array_utils.normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    return None if len(axes) == ndim else axes[0]


def _lines(matrix: Matrix, axis: int | None) -> Pattern:
    """A pattern that has a row for each entry of the result."""
    pattern = matrix.pattern
    if axis is None:
        return Pattern((1, math.prod(pattern.shape)), np.zeros_like(pattern.rows), pattern.keys)
    return pattern if axis == 1 else pattern.transposed


def _delivered(matrix: Matrix, y: Atom, axis: int | None, out: Any) -> Any:
    if axis is None or not matrix.frame.is_matrix:
        return deliver(result(y), out)
    if out is not None:
        raise Unsupported("it has `out`")
    return matrix.result(reshape(y, (1, *y.shape) if axis == 0 else (*y.shape, 1)))


def total(matrix: Matrix, axis: int | None) -> Atom:
    if axis is None:
        return Sum((0,))(matrix.values)
    return RowReduction(_lines(matrix, axis), "add")(matrix.values)


@methods("sum", "mean")
def _sum(name: str, self: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    matrix = read(self)
    axis, own = _axis(matrix, axis), np.zeros(0, matrix.dtype).sum().dtype
    if name == "mean":
        count = math.prod(matrix.frame.shape) if axis is None else matrix.frame.shape[axis]
        own = inexact_dtype(own)
        matrix = matrix.astype(own).mapped(lambda data: data * (1 / count))
    y = total(matrix.astype(own if dtype is None else np.result_type(own, dtype)), axis)
    return _delivered(matrix, y if dtype is None else el.convert(y, numeric(dtype)), axis, out)


@methods("trace")
def _trace(_: str, self: Any, offset: Any = 0) -> Any:
    matrix = read(self)
    on_diagonal = matrix.pattern.columns - matrix.pattern.rows == known(offset)
    return np.sum(new_array(picked(matrix.values, np.flatnonzero(on_diagonal))))


def extremum(name: str, matrix: Matrix, axis: int | None) -> Atom:
    """A line that is not full has a zero too, which counts as one entry in a tie."""
    matrix = matrix.summed()
    lines, combine = _lines(matrix, axis), f"{name}imum"
    if matrix.dtype.kind == "c" or 0 in matrix.frame.shape:
        raise Unsupported("the matrix is complex or empty")
    stored = RowReduction(lines, combine)(matrix.values)
    is_full = Const(np.diff(lines.by_rows.starts) == lines.shape[1])
    y = el.select(is_full, stored, getattr(el, combine)(stored, 0))
    return reshape(y, ()) if axis is None else y


@methods("max", "min")
def _extremum(name: str, self: Any, axis: Any = None) -> Any:
    matrix = read(self)
    axis = _axis(matrix, axis)
    y = extremum(name, matrix, axis)
    if axis is None:
        return result(y)
    frame = Frame.of(matrix.frame.ones().max(axis))[0]
    return new(Matrix.pruned(frame, picked(y, frame.pattern.keys)))


def stored_count(matrix: Matrix) -> Any:
    if matrix.present is None:
        return matrix.pattern.size
    return new_scalar(Sum((0,))(el.convert(matrix.present, INT)), python=True)


@methods("getnnz", "count_nonzero", "nonzero")
def _of_the_pattern(name: str, self: Any, *args: Any, **options: Any) -> Any:
    matrix = read(self).stored()
    matrix = matrix.summed() if name == "count_nonzero" else matrix
    flags = np.ones(matrix.frame.size, bool)
    if name != "getnnz":
        flags = tracer().constant(el.not_equal(matrix.data, 0))
    return getattr(matrix.frame.real(flags), name)(*known(args), **known(options))
