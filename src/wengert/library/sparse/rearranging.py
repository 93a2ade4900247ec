"""Operations that only move entries. SciPy does them to serial numbers, which show the moves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import BOOL, Atom
from wengert.library.operands import atom
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import as_matrix, dense_operand, is_sparse, new, read
from wengert.library.tracer import tracer
from wengert.library.values import result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate
from wengert.primitives.structure import full, reshape


class Sources:
    """It gives the real stand-in for each operand whose entries are moved."""

    def __init__(self, numbered: bool, summed: bool, dtype: Any = None) -> None:
        self.numbered, self.summed, self.count = numbered, summed, 0
        self.dtype = dtype  # Of the ones that stand in for values, if not their own.
        self.has_duplicates = False
        self.values: list[Atom] = []
        self.flags: list[Atom | None] = []

    def _next(self, values: Atom, flags: Atom | None) -> Any:
        self.values.append(values)
        self.flags.append(flags)
        first, self.count = self.count + 1, self.count + (values.type.size or 0)
        numbers = np.arange(first, self.count + 1, dtype=float)
        return numbers if self.numbered else np.ones(len(numbers), self.dtype or values.dtype)

    def matrix(self, x: Any) -> Any:
        matrix = x if isinstance(x, Matrix) else as_matrix(x)
        self.has_duplicates |= matrix.pattern.has_duplicates
        matrix = matrix.summed() if self.summed else matrix
        is_dia = matrix.frame.format == "dia"
        flags = el.not_equal(matrix.data, 0) if is_dia else matrix.present
        return matrix.frame.real(self._next(matrix.data, flags))

    def dense(self, x: Any, drops_zeros: bool = False) -> Any:
        whole = atom(dense_operand(x))
        flat = reshape(whole, (whole.type.size or 0,))
        return self._next(flat, el.not_equal(flat, 0) if drops_zeros else None).reshape(
            whole.shape
        )[()]

    def either(self, x: Any) -> Any:
        return self.matrix(read(x)) if is_sparse(x) else self.dense(x)


def _numbers(real: Any) -> Any:
    return Frame.of(real)[1] if sparse.issparse(real) else np.asarray(real)


def moved(operation: Callable[[Sources], Any], dtype: Any = None) -> Any:
    """The result of an operation on real stand-ins: a `Matrix`, or a dense value."""
    real = operation(sources := Sources(numbered=True, summed=False))
    if sources.has_duplicates:
        # If SciPy adds duplicates up, it has added their numbers, and they must be summed first.
        counts = operation(Sources(numbered=False, summed=False, dtype=float))
        if (_numbers(counts) > 1).any():
            real = operation(sources := Sources(numbered=True, summed=True))
    if dtype is None:
        are_doubles = all(x.dtype == float for x in sources.values)
        dtype = float if are_doubles else operation(Sources(numbered=False, summed=False)).dtype
    values = Concatenate(0)(*(el.convert(x, dtype) for x in sources.values))
    if not sparse.issparse(real):
        found = picked(values, np.asarray(real).astype(np.int64) - 1)
        is_matrix = isinstance(real, np.matrix)
        return tracer().call(np.asmatrix, [result(found)]) if is_matrix else result(found)
    frame, numbers = Frame.of(real)
    numbers = numbers.astype(np.int64) - 1
    if frame.format in ("dia", "bsr"):
        return Matrix(frame, picked(values, numbers))
    present = None
    if any(flags is not None for flags in sources.flags):
        all_flags = (f or full(x.shape, True, BOOL) for f, x in zip(sources.flags, sources.values))
        present = picked(Concatenate(0)(*all_flags), numbers)
    return Matrix.of(frame, picked(values, numbers), present)


def rearranged(operation: Callable[[Sources], Any], dtype: Any = None) -> Any:
    found = moved(operation, dtype)
    return new(found) if isinstance(found, Matrix) else found


def converted(matrix: Matrix, convert: Callable[[Any], Any]) -> Matrix:
    """In another format. Duplicates stay or add up, as in SciPy."""
    if matrix.pattern.has_duplicates:
        frame = Frame.of(convert(matrix.frame.ones(bool)))[0]
        if not frame.pattern.has_duplicates:
            return matrix.framed(frame)
    found: Matrix = moved(lambda of: convert(of.matrix(matrix)), matrix.dtype)
    return found
