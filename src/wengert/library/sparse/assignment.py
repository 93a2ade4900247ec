"""Assigning parts of a matrix, and the other methods that change one in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import Atom, Const, current
from wengert.library.operands import assignable, atom
from wengert.library.sparse.indexing import entries_at, moving_points, plain_index
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    dense_operand,
    is_sparse,
    known,
    memory_of,
    methods,
    overwrite,
    read,
)
from wengert.library.sparse.positions import SMALL_BLOCK, positions
from wengert.library.sparse.rearranging import Sources, moved
from wengert.library.sparse.tables import Table, put, taken
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import is_filled_with, reshape

MUTATORS = frozenset(
    "__setitem__ setdiag resize sort_indices prune check_format set_shape sum_duplicates "
    "eliminate_zeros __imul__ __itruediv__ __iadd__ __isub__ "
    "__delitem__ __ior__ update setdefault pop popitem clear".split()
)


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


def _after(thing: Any, change: Callable[[Any, Sources], object]) -> Matrix:
    matrix = read(thing)

    def operation(of: Sources) -> Any:
        change(real := of.matrix(matrix), of)
        return real

    found: Matrix = moved(operation, matrix.dtype)[0]
    return found


def _fitted(value: Any, keys: Atom, dtype: Any) -> Atom:
    """What is assigned at each key. SciPy ignores axes of length 1."""
    given = read(value).dense() if is_sparse(value) else atom(dense_operand(value))
    if [n for n in given.shape if n != 1] == [n for n in keys.shape if n != 1]:
        given = reshape(given, keys.shape)
    return assignable(new_array(given), keys.shape, dtype)


def _set_in_table(table: Table, keys: Atom, value: Any) -> None:
    values = _fitted(value, keys, table.values.dtype)
    if is_filled_with(values, 0) or (isinstance(values, Const) and not values.value.any()):
        table.clear(keys)
    else:
        table.set(keys, values)


def _set_stored_entries(thing: Any, index: Any, value: Any) -> bool:
    """In a loop, CSR and CSC are taken to have the entries, until a run shows that they do not."""
    place = current.location, "entries of a fixed pattern"
    if tracer().region is None or tracer().room(place, 0):
        return False
    keys, memory = moving_points(thing, index), memory_of(thing)
    if keys is None or memory is None:
        return False
    matrix = read(thing)
    numbers = entries_at(matrix.pattern, keys)
    places = el.maximum(numbers, 0)
    is_stored = numbers >= 0
    if matrix.present is not None:
        is_stored = is_stored & taken(matrix.present, places)
    tracer().needs_room(place, all_of(is_stored), 1)
    put(memory, places, _fitted(value, keys, matrix.dtype))
    return True


@methods("__setitem__")
@_changing
def _set_item(_: str, self: Any, index: Any, value: Any) -> Matrix | None:
    if table := Table.of(self):
        keys = positions(table.shape, index)
        if keys and not (is_sparse(value) and (keys.type.size or 0) > SMALL_BLOCK):
            _set_in_table(table, keys, value)
            return None
    elif _set_stored_entries(self, index, value):
        return None
    index = plain_index(index)
    return _after(self, lambda real, of: real.__setitem__(index, of.either(value)))


@methods("setdiag")
@_changing
def _set_diagonal(_: str, self: Any, values: Any, k: Any = 0) -> Matrix | None:
    table, values, k = Table.of(self), dense_operand(values), known(k)
    if table is None or len(table.shape) != 2 or not -table.shape[0] < k < table.shape[1]:
        return _after(self, lambda real, of: real.setdiag(of.dense(values), k))
    (m, n), row, column = table.shape, max(-k, 0), max(k, 0)
    steps = np.arange(min(m - row, n - column, *values.shape[:1]))
    keys = Const((row + steps) * n + column + steps)
    _set_in_table(table, keys, values[: len(steps)] if values.ndim else values)
    return None


@methods("resize", "sort_indices", "prune", "check_format", "set_shape")
@_changing
def _in_place(name: str, self: Any, *args: Any, **options: Any) -> Matrix:
    return _after(self, lambda real, _: getattr(real, name)(*known(args), **known(options)))


@methods("sum_duplicates")
@_changing
def _sum_duplicates(_: str, self: Any) -> Matrix | None:
    matrix = read(self)
    return None if matrix.frame.summed is matrix.frame else matrix.framed(matrix.frame.summed)


@methods("eliminate_zeros")
@_changing
def _eliminate_zeros(_: str, self: Any) -> Matrix:
    """Blocks of zeros stay in BSR."""
    matrix = read(self)
    return Matrix.pruned(matrix.frame, matrix.values)
