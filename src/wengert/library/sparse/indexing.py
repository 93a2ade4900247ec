"""Reading and assigning parts of a matrix, and the methods that change one in place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import INT, Atom, Const, current
from wengert.library.linalg.checks import require
from wengert.library.operands import as_array, assignable, atom, is_sequence
from wengert.library.sparse.building import known
from wengert.library.sparse.frames import Frame, class_of
from wengert.library.sparse.matrices import Matrix, placed
from wengert.library.sparse.objects import dense_operand, is_sparse, methods, new, overwrite, read
from wengert.library.sparse.rearranging import Sources, moved, rearranged
from wengert.library.sparse.tables import Table
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import Traced, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row
from wengert.primitives.hashing import Probe, table_of
from wengert.primitives.structure import is_filled_with, reshape

_LARGEST_BLOCK = 4  # In rows of the matrix. A larger part of a table is not taken key by key.


def _keys(shape: tuple[int, ...], index: Any) -> Atom | None:
    """The row-major positions that a pair of indices picks, which need not be known; or None."""
    if len(shape) != 2 or not isinstance(index, tuple) or len(index) != 2:
        return None
    if any(x is None or x is ... or is_sparse(x) for x in index):
        return None
    lines = []
    for x, n in zip(index, shape):
        if isinstance(x, slice):
            lines.append(as_array(np.arange(*known(x).indices(n))))
            continue
        i = atom(x)
        if i.dtype.kind not in "iu" or i.ndim > 2:
            return None
        i = el.convert(i, INT)
        require((i >= -n) & (i < n), "an index is in range", IndexError, "index out of range")
        lines.append(new_array(el.select(i < 0, i + n, i)))
    rows, columns = lines
    if any(isinstance(x, slice) for x in index):
        if rows.ndim > 1 or columns.ndim > 1:
            return None
        rows = rows[:, None] if rows.ndim and columns.ndim else rows
    if math.prod(np.broadcast_shapes(rows.shape, columns.shape)) > _LARGEST_BLOCK * max(
        *shape, 256
    ):
        return None
    return atom(rows * shape[1] + columns)


def _is_known(index: Any) -> bool:
    if isinstance(index, tuple | list):
        return all(map(_is_known, index))
    return not isinstance(index, Traced) or isinstance(index.atom, Const)


@methods("__getitem__")
def _get_item(_: str, self: Any, index: Any) -> Any:
    cls, table = class_of(type_of(self)), Table.of(self)
    if table and (keys := _keys(table.shape, index)) is not None:
        if not keys.shape:
            return result(table.get(keys))
        if keys.ndim == 2:
            frame = Frame.of(cls(np.ones(keys.shape, bool)))[0]  # type: ignore[arg-type]
            values = reshape(table.get(keys), (frame.size,))
            return new(Matrix(frame, new_array(values)[frame.pattern.keys].atom))
    matrix = read(self)
    is_pair = isinstance(index, tuple) and not any(
        isinstance(x, slice) or is_sequence(x) for x in index
    )
    if is_pair and not _is_known(index) and matrix.frame.format in ("csr", "csc"):
        if (keys := _keys(matrix.frame.shape, index)) is not None:
            return result(_looked_up(matrix, keys))
    if is_sparse(index):
        index = tracer().call(class_of(type_of(index)).nonzero, [index])
    return rearranged(lambda of: of.matrix(matrix)[known(index)], matrix.dtype)


def _looked_up(matrix: Matrix, key: Atom) -> Atom:
    """An entry whose position only the running program knows."""
    matrix = matrix.summed()
    table, slots = table_of(matrix.pattern.keys, 2 << (matrix.pattern.size + 1).bit_length())
    return read_row(placed(matrix.values, slots, len(table)), Probe()(Const(table), key))


def _changing(rule: Callable[..., Matrix | None]) -> Callable[..., None]:
    """A rule that gives the new matrix. It may not give up: the real method would get a copy."""

    def change(name: str, self: Any, *args: Any, **options: Any) -> None:
        try:
            if (matrix := rule(name, self, *args, **options)) is not None:
                overwrite(self, matrix)
        except Unsupported as error:
            problem = f"cannot follow {type_of(self).__name__}.{name}"
            raise TraceError(problem, current.location, str(error), "make a new matrix") from None

    return change


def _after(matrix: Matrix, change: Callable[[Any, Sources], object]) -> Matrix:
    def operation(of: Sources) -> Any:
        change(real := of.matrix(matrix), of)
        return real

    found: Matrix = moved(operation, matrix.dtype)
    return found


@methods("__setitem__")
@_changing
def _set_item(_: str, self: Any, index: Any, value: Any) -> Matrix | None:
    table = Table.of(self)
    if table and (keys := _keys(table.shape, index)) is not None:
        if not (is_sparse(value) and keys.type.size > 256):  # type: ignore[operator]
            given = read(value).dense() if is_sparse(value) else atom(dense_operand(value))
            given = reshape(given, keys.shape) if given.type.size == keys.type.size else given
            values = assignable(new_array(given), keys.shape, table.values.dtype)
            table.clear(keys) if is_filled_with(values, 0) else table.set(keys, values)
            return None
    if is_sparse(index):
        index = tracer().call(class_of(type_of(index)).nonzero, [index])
    return _after(read(self), lambda real, of: real.__setitem__(known(index), of.either(value)))


@methods("setdiag")
@_changing
def _set_diagonal(_: str, self: Any, values: Any, k: Any = 0) -> Matrix:
    return _after(read(self), lambda real, of: real.setdiag(of.dense(values), known(k)))


@methods("resize", "sort_indices", "prune", "check_format", "set_shape")
@_changing
def _in_place(name: str, self: Any, *args: Any, **options: Any) -> Matrix:
    return _after(read(self), lambda real, _: getattr(real, name)(*known(args), **options))


@methods("sum_duplicates")
@_changing
def _sum_duplicates(_: str, self: Any) -> Matrix | None:
    matrix = read(self)
    return None if matrix.frame.summed is matrix.frame else matrix.framed(matrix.frame.summed)


@methods("eliminate_zeros")
@_changing
def _eliminate_zeros(_: str, self: Any) -> Matrix:
    matrix = read(self)
    if matrix.frame.format == "bsr":
        raise Unsupported("it would drop whole blocks")
    return Matrix.pruned(matrix.frame, matrix.values)


@methods("diagonal", "reshape", "getrow", "getcol", "sorted_indices")
def _moving(name: str, self: Any, *args: Any, **options: Any) -> Any:
    matrix, options = read(self), {key: known(x) for key, x in options.items()}
    return rearranged(
        lambda of: getattr(of.matrix(matrix), name)(*known(args), **options), matrix.dtype
    )


@methods("__iter__")
def _rows(_: str, self: Any) -> Any:
    matrix = read(self)
    rows = [_get_item("", self, i) for i in range(matrix.frame.shape[0])]
    if matrix.frame.format == "csr":
        rows = [tracer().call(matrix.frame.cls, [row]) for row in rows]
    return tracer().call(iter, [tuple(rows)])


MUTATORS = frozenset(
    "__setitem__ setdiag resize sort_indices prune check_format set_shape sum_duplicates "
    "eliminate_zeros __imul__ __itruediv__ __iadd__ __isub__ "
    "__delitem__ __ior__ update setdefault pop popitem clear".split()
)
