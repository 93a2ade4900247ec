"""Operations that only move entries. SciPy does them to serial numbers, which show the moves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wengert.ir import BOOL, Atom, Const
from wengert.library.operands import atom
from wengert.library.sparse.frames import TABULAR, Frame
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import dense_operand, is_sparse, memory_of, new, read
from wengert.library.tracer import tracer
from wengert.library.values import Array, result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate
from wengert.primitives.structure import full, is_filled_with, reshape


class _Source(NamedTuple):
    values: Atom  # Flat.
    flags: Atom | None  # Which of them are stored.
    stand_in: Any  # The real array in their place.
    memory: Array | None  # What holds them, if a result may share that.


class Sources:
    """It gives the real stand-in for each operand whose entries are moved.

    The stand-ins hold serial numbers from 1, or ones. A constant zero stands for itself.
    """

    def __init__(self, numbered: bool, summed: bool = False, dtype: Any = None) -> None:
        self.numbered, self.summed = numbered, summed
        self.dtype = dtype  # Of the ones, if not that of the values.
        self.has_duplicates = False
        self.all: list[_Source] = []
        self._count = 0

    def _next(self, values: Atom, flags: Atom | None, memory: Array | None) -> Any:
        first, self._count = self._count, self._count + (values.type.size or 0)
        if self.numbered:
            stand_in = np.arange(first + 1, self._count + 1, dtype=float)
        else:
            stand_in = np.ones(self._count - first, self.dtype or values.dtype)
        self.all.append(_Source(values, flags, stand_in, memory))
        return stand_in

    def matrix(self, matrix: Matrix, memory: Array | None = None) -> Any:
        self.has_duplicates |= matrix.pattern.has_duplicates
        matrix = matrix.summed() if self.summed else matrix
        flags = el.not_equal(matrix.data, 0) if matrix.frame.format == "dia" else matrix.present
        return matrix.frame.real(self._next(matrix.data, flags, memory))

    def dense(self, x: Any, drops_zeros: bool = False) -> Any:
        array = dense_operand(x)
        flat = reshape(atom(array), (array.size,))
        stand_in = self._next(flat, el.not_equal(flat, 0) if drops_zeros else None, array)
        if isinstance(flat, Const):
            stand_in[flat.value == 0] = 0
        elif is_filled_with(flat, 0):
            stand_in[:] = 0
        return stand_in.reshape(array.shape)[()]

    def either(self, x: Any) -> Any:
        return self.matrix(read(x)) if is_sparse(x) else self.dense(x)

    def present(self, numbers: Any) -> Atom | None:
        """Which entries with these serial numbers are stored. A zero that SciPy has kept is."""
        if all(source.flags is None for source in self.all):
            return None
        flags = (x.flags or full(x.values.shape, True, BOOL) for x in self.all)
        return picked(Concatenate(0)(full((1,), True, BOOL), *flags), numbers)

    def shared_with(self, real: Any, dtype: Any) -> Array | None:
        """The memory of the operand, if any, that is this result's `data` too."""
        for source in self.all if real.format not in TABULAR else ():
            if real.data.size == source.stand_in.size and source.values.dtype == dtype:
                if np.may_share_memory(real.data, source.stand_in):
                    return source.memory
        return None


Operation = Callable[[Sources], Any]


def _numbers(real: Any) -> Any:
    return (Frame.of(real)[1] if sparse.issparse(real) else np.asarray(real)).astype(np.int64)


def _numbered(operation: Operation) -> tuple[Any, Sources]:
    real = operation(sources := Sources(numbered=True))
    if sources.has_duplicates:
        # If SciPy adds duplicates up, it has added their numbers, and they must be summed first.
        if (_numbers(operation(Sources(numbered=False, dtype=float))) > 1).any():
            real = operation(sources := Sources(numbered=True, summed=True))
    return real, sources


def moved(operation: Operation, dtype: Any = None) -> tuple[Any, Array | None]:
    """A `Matrix` or a dense value, and the memory that it shares with an operand."""
    real, sources = _numbered(operation)
    if dtype is None:
        are_doubles = all(x.values.dtype == float for x in sources.all)
        dtype = float if are_doubles else operation(Sources(numbered=False)).dtype
    numbers = _numbers(real)
    pool = Concatenate(0)(*(el.convert(x.values, dtype) for x in sources.all))
    values = picked(pool, numbers - 1)
    if isinstance(real, np.matrix):
        return tracer().call(np.asmatrix, [result(values)]), None
    if not sparse.issparse(real):
        return result(values), None
    frame, memory = Frame.of(real)[0], sources.shared_with(real, dtype)
    if frame.format in ("dia", "bsr") or (present := sources.present(numbers)) is None:
        return Matrix(frame, values), memory
    if memory is not None:
        return Matrix(frame, values, present), memory
    return Matrix.of(frame, values, present), None


def rearranged(operation: Operation, dtype: Any = None) -> Any:
    found, memory = moved(operation, dtype)
    return new(found, memory) if isinstance(found, Matrix) else found


def applied(thing: Any, function: Callable[[Any], Any], dtype: Any = None) -> Any:
    """`function(thing)`. It is the object itself, or shares its `data`, where SciPy's does."""
    matrix, is_itself = read(thing), []

    def operation(of: Sources) -> Any:
        found = function(real := of.matrix(matrix, memory_of(thing)))
        is_itself.append(found is real)
        return found

    found, memory = moved(operation, matrix.dtype if dtype is None else dtype)
    if is_itself[0]:
        return thing
    return new(found, memory) if isinstance(found, Matrix) else found


def converted(thing: Any, convert: Callable[[Any], Any], dtype: Any = None) -> Any:
    """`applied`, for a change of format. It adds up duplicates without the help of numbers."""
    matrix = read(thing)
    if matrix.pattern.has_duplicates:
        frame = Frame.of(convert(matrix.frame.ones(bool)))[0]
        if not frame.pattern.has_duplicates:
            return new(matrix.framed(frame).astype(matrix.dtype if dtype is None else dtype))
    return applied(thing, convert, dtype)
