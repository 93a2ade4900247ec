"""What capture and the operators need to know of sparse matrices."""

import copy
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from wengert.errors import TraceError
from wengert.ir import INT, Atom, Const, current
from wengert.library.families import FAMILIES, Family
from wengert.library.operands import atom
from wengert.library.sparse import pointwise
from wengert.library.sparse.assignment import MUTATORS
from wengert.library.sparse.frames import INDEX_FIELDS, TABULAR, Frame, class_of, format_of
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    data_of,
    dense_operand,
    holding,
    index_array,
    is_sparse,
    read,
)
from wengert.library.sparse.reductions import stored_count
from wengert.library.sparse.tables import Table
from wengert.library.tracer import tracer, type_of
from wengert.library.values import Array, concrete, new_array
from wengert.primitives.buffers import Gather, ScatterAdd
from wengert.primitives.structure import full, reshape

_OF_THE_FRAME = (
    "indices indptr coords row col offsets has_sorted_indices has_canonical_format blocksize"
).split()

# To a ufunc a sparse matrix is one Python object, whose own method or operator it calls.
_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.absolute: abs,
    np.negative: operator.neg,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    **{getattr(np, name): operator.methodcaller(name) for name in [*pointwise.UFUNCS, "conjugate"]},
}


def _real(frame: Frame, data: Any, present: Any) -> Any:
    if present is None or present.all():
        return frame.real(data)
    return frame.only(present).real(data[present])


def _of_the_frame(thing: Any, name: str, assigned: Any) -> Any:
    matrix = read(thing)  # A malformed one is an error even here.
    if isinstance(assigned, Array):
        return index_array(tracer().constant(assigned.atom))
    found = getattr(matrix.stored().frame.ones(bool), name)
    if isinstance(found, np.ndarray):
        return index_array(found)
    return tuple(map(index_array, found)) if name == "coords" else found


def _dictionary(thing: Any) -> Any:
    """What the methods of a DOK matrix read. Those that would write to it are `MUTATORS`."""
    frame, data, _ = read(thing).stored()
    return tracer().call(dict, [tuple(zip(frame.positions, new_array(data)))])


class _Sparse(Family):
    """The vector of a matrix is its flat `data`, once duplicates have been added up."""

    base = sparse.sparray | sparse.spmatrix
    mutators = MUTATORS

    def is_visible(self, cls: type) -> bool:
        return format_of(cls) in INDEX_FIELDS

    def attribute(self, thing: Any, name: str) -> Any:
        cls, fields = type_of(thing), tracer().fields(thing)
        if name == "T":
            return tracer().call(class_of(cls).transpose, [thing])
        if name in ("real", "imag"):
            return pointwise.part(name, thing)
        if fields is None:
            return NotImplemented
        if name == "shape":
            return concrete(fields("_shape"))
        if name == "dtype":
            table = Table.of(thing)
            return table.values.dtype if table else read(thing).dtype
        if name in ("nnz", "size"):
            return stored_count(read(thing))
        if format_of(cls) == "dok":
            return _dictionary(thing) if name == "_dict" else NotImplemented
        if format_of(cls) == "lil" and name in ("data", "rows"):
            cause = "wengert does not keep the lists of a LIL matrix"
            fix = "read them from .tocsr(), and assign by index, as in `A[i, :] = 0`"
            raise TraceError(f"cannot follow .{name}", current.location, cause, fix)
        if name == "data":
            return data_of(thing)
        if name in _OF_THE_FRAME and format_of(cls) != "lil":
            return _of_the_frame(thing, name, fields(name))
        return NotImplemented

    def exported(self, thing: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        frame, data, present = read(thing)
        return _real, (frame, new_array(data), present and new_array(present))

    def ufunc(self, ufunc: Any, *operands: Any) -> Any:
        if ufunc is np.square:
            ufunc, operands = np.multiply, operands * 2
        are_single = all(is_sparse(x) or pointwise.is_scalar(x) for x in operands)
        if ufunc not in _UFUNCS or len(operands) != ufunc.nin or not are_single:
            return NotImplemented
        return tracer().call(_UFUNCS[ufunc], operands)

    def with_data(self, real: Any, change: Callable[[Any], Any]) -> Any:
        if real.format in TABULAR:
            frame, data = Frame.of(real)
            return frame.real(change(data))
        made = copy.copy(real)
        made.data = change(real.data)
        return made

    def real_split(self, real: Any) -> tuple[Callable[[Any], Any], Any]:
        frame, data = Frame.of(real)
        if frame.pattern.has_duplicates:
            summed = frame.real(data.copy())
            summed.sum_duplicates()
            frame, data = Frame.of(summed)
        return frame.real, data

    def split(self, thing: Any) -> tuple[Frame, Atom]:
        matrix = read(thing).summed()
        return matrix.frame, matrix.data

    def joined(self, frame: Frame, vector: Atom, like: Any = None) -> Any:
        if vector.ndim != 1:  # No format has a batch axis, so a batch of matrices is a list.
            matrices = tuple(self.joined(frame, atom(row)) for row in new_array(vector))
            return tracer().call(list, [matrices])
        if like is None:
            return holding(Matrix(frame, vector), frame.cls)
        is_foreign = tracer().fields(like) is None
        present = None if is_foreign else read(like).summed().present
        return holding(Matrix(frame, vector, present), type_of(like))

    def scattered(self, frame: Frame, array: Atom, axis: int) -> Atom:
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        if frame.slots is not None:
            array = Gather(axis)(array, Const(frame.slots, INT))
        zeros = full((*before, math.prod(frame.shape), *after), 0, array.dtype)
        whole = ScatterAdd(axis)(zeros, array, Const(frame.pattern.keys))
        return reshape(whole, (*before, *frame.shape, *after))

    def aligned(self, frame: Frame, direction: Any, role: str, batched: bool) -> Atom:
        if batched and isinstance(direction, list | tuple):
            return atom([new_array(self.aligned(frame, x, role, False)) for x in direction])
        given = read(direction) if is_sparse(direction) else atom(dense_operand(direction))
        shape = given.frame.shape if isinstance(given, Matrix) else given.shape
        if shape[batched:] != frame.shape:
            wanted = f"a leading axis and then {frame.shape}" if batched else f"shape {frame.shape}"
            raise ValueError(f"{role} has shape {shape}, and must have {wanted}")
        rows, columns = frame.pattern.rows, frame.pattern.columns
        if isinstance(given, Matrix):
            is_alike = given.frame is frame
            return given.data if is_alike else Matrix.of(frame, given.at(rows, columns)).data
        batch = shape[:batched]
        flat = reshape(given, (*batch, math.prod(frame.shape)))
        values = Gather(len(batch))(flat, Const(frame.pattern.keys))
        if frame.slots is None:
            return values
        zeros = full((*batch, frame.size), 0, values.dtype)
        return ScatterAdd(len(batch))(zeros, values, Const(frame.slots, INT))


FAMILIES.append(_Sparse())
