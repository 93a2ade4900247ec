"""Reading parts of a matrix."""

from typing import Any

import numpy as np

from wengert.ir import Atom, Const
from wengert.library.operands import is_sequence
from wengert.library.sparse.frames import class_of
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import filled, is_sparse, known, methods, new, read
from wengert.library.sparse.positions import SMALL_BLOCK, as_pair, is_known, positions
from wengert.library.sparse.rearranging import applied, converted
from wengert.library.sparse.tables import Table, taken
from wengert.library.tracer import tracer, type_of
from wengert.library.values import new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.hashing import Probe
from wengert.primitives.patterns import Pattern
from wengert.primitives.structure import reshape


def plain_index(index: Any) -> Any:
    """As SciPy can take it, guarded."""
    if not is_sparse(index):
        return known(index)
    mask = read(index).stored()
    return mask.frame.real(tracer().constant(mask.data))


def entries_at(pattern: Pattern, keys: Atom) -> Atom:
    """The number of the entry at each row-major position, or -1."""
    table, entries = map(Const, pattern.hashed)
    return taken(entries, Probe()(table, keys))


def moving_points(thing: Any, index: Any) -> Atom | None:
    """The positions, if they are not known but can be looked up in a CSR or CSC matrix."""
    if is_known(index) or any(isinstance(x, slice) for x in as_pair(index)):
        return None
    frame = read(thing).frame
    if frame.format not in ("csr", "csc") or frame.pattern.has_duplicates or not frame.size:
        return None
    return positions(frame.shape, index)


def _looked_up(matrix: Matrix, keys: Atom) -> Atom:
    numbers = entries_at(matrix.pattern, keys)
    return el.select(numbers < 0, 0, taken(matrix.values, el.maximum(numbers, 0)))


def _like(index: Any, length: int) -> Any:
    """A plain index that picks a part of the same shape. A slice picks `length` entries."""
    if isinstance(index, slice):
        return slice(length)
    return np.zeros(np.shape(index), int) if is_sequence(index) else 0


def _presented(matrix_class: Any, shape: tuple[int, ...], index: Any, values: Atom) -> Any:
    """The values that an index has picked, in the class and the shape that SciPy gives them."""
    if not values.shape:
        return result(values)
    block = new_array(values)
    lengths = block.shape[0], block.shape[-1]
    real = matrix_class(shape)[tuple(map(_like, as_pair(index), lengths))]
    values = reshape(values, real.shape)
    if is_sparse(real):
        return new(filled(values, type(real)))
    return (
        tracer().call(np.asmatrix, [result(values)]) if type(real) is np.matrix else result(values)
    )


@methods("__getitem__")
def _get_item(_: str, self: Any, index: Any) -> Any:
    """A part that is taken key by key has every entry in its frame, but lets a loop stay one."""
    cls, is_staged = class_of(type_of(self)), tracer().region is not None
    if table := Table.of(self):
        keys = positions(table.shape, index)
        size = keys and keys.type.size
        if keys and size and (is_staged or size <= SMALL_BLOCK):
            return _presented(cls, table.shape, index, table.get(keys))
    elif is_staged and (keys := moving_points(self, index)):
        matrix = read(self)
        return _presented(cls, matrix.frame.shape, index, _looked_up(matrix, keys))
    index = plain_index(index)
    return applied(self, lambda real: real[index])


@methods("__iter__")
def _rows(_: str, self: Any) -> Any:
    frame = read(self).frame
    source = converted(self, lambda real: real.tocsr()) if frame.format == "csc" else self
    rows = [_get_item("", source, i) for i in range(frame.shape[0])]
    if rows and is_sparse(first := next(iter(frame.ones()))):
        rows = [converted(row, type(first)) for row in rows]
    return tracer().call(iter, [tuple(rows)])
