"""What capture and the operators need to know of sparse matrices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from wengert.errors import TraceError
from wengert.ir import INT, Atom, Const, current
from wengert.library.families import FAMILIES, Family
from wengert.library.operands import atom
from wengert.library.sparse import arithmetic
from wengert.library.sparse.frames import INDEX_FIELDS, Frame, class_of, format_of
from wengert.library.sparse.indexing import MUTATORS
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import data_of, dense_operand, index_array, is_sparse, new, read
from wengert.library.sparse.reductions import stored_count
from wengert.library.sparse.tables import Table
from wengert.library.tracer import tracer, type_of
from wengert.library.values import Array, concrete, new_array
from wengert.primitives.buffers import Gather, ScatterAdd
from wengert.primitives.structure import full, reshape

_OF_THE_FRAME = (
    "indices indptr coords row col offsets has_sorted_indices has_canonical_format blocksize"
).split()
_UNARY = {np.absolute: "__abs__", np.negative: "__neg__", np.conjugate: "conjugate"}
_UNARY |= {getattr(np, name): name for name in arithmetic.UFUNCS}


def _real(frame: Frame, data: Any, present: Any) -> Any:
    if present is None or present.all():
        return frame.real(data)
    return frame.only(present).real(data[present])


class _Sparse(Family):
    base = sparse.sparray | sparse.spmatrix
    mutators = MUTATORS

    def is_visible(self, cls: type) -> bool:
        return format_of(cls) in INDEX_FIELDS

    def attribute(self, thing: Any, name: str) -> Any:
        cls, fields = type_of(thing), tracer().fields(thing)
        if fields is None:
            return (
                tracer().call(class_of(cls).transpose, [thing]) if name == "T" else NotImplemented
            )
        if name == "shape":
            return concrete(fields("_shape"))
        if name == "dtype":
            table = Table.of(thing)
            return table.values.dtype if table else read(thing).dtype
        if name in ("nnz", "size"):
            return stored_count(read(thing))
        if name in ("real", "imag"):
            return new(read(thing).mapped(getattr(np, name)))
        if Table.of(thing):
            if name in ("data", "rows") and format_of(cls) == "lil":
                cause = "wengert does not keep the lists of a LIL matrix"
                raise TraceError(f"cannot follow .{name}", current.location, cause, "use .tocsr()")
            if name == "_dict":  # Of a copy.
                return tracer().without_rule(getattr, [thing, name], {}, "")
            return NotImplemented
        if name == "data":
            return data_of(thing)
        if name in _OF_THE_FRAME:
            if isinstance(given := fields(name), Array):
                return index_array(tracer().constant(given.atom))
            found = getattr(read(thing).stored().frame.ones(bool), name)
            if isinstance(found, np.ndarray):
                return index_array(found)
            return tuple(map(index_array, found)) if name == "coords" else found
        return NotImplemented

    def exported(self, thing: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        frame, data, present = read(thing)
        return _real, (frame, new_array(data), present and new_array(present))

    def ufunc(self, ufunc: Any, *operands: Any) -> Any:
        if len(operands) != 1 or ufunc not in _UNARY:
            return NotImplemented
        return tracer().call(getattr(class_of(type_of(operands[0])), _UNARY[ufunc]), operands)

    def split(self, thing: Any) -> tuple[Frame, Atom]:
        matrix = read(thing).summed()
        return matrix.frame, matrix.values

    def joined(self, frame: Frame, vector: Atom, like: Any = None) -> Any:
        if vector.ndim != 1:
            return _stack(frame, vector)
        if frame.format in ("lil", "dok") and like is None:
            # A table would drop the zeros of a derivative.
            fields = {"_frame": frame, "_shape": frame.shape, "data": new_array(vector)}
            return tracer().new_object(frame.cls, **fields)
        return new(Matrix.of(frame, vector, None if like is None else read(like).summed().present))

    def scattered(self, frame: Frame, array: Atom, axis: int) -> Atom:
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        zeros = full((*before, math.prod(frame.shape), *after), 0, array.dtype)
        whole = ScatterAdd(axis)(zeros, array, Const(frame.pattern.keys))
        return reshape(whole, (*before, *frame.shape, *after))

    def aligned(self, frame: Frame, direction: Any, role: str, batched: bool) -> Atom:
        rows, columns = frame.pattern.rows, frame.pattern.columns
        if batched and isinstance(direction, list | tuple):
            return atom([new_array(self.aligned(frame, x, role, False)) for x in direction])
        given = read(direction) if is_sparse(direction) else atom(dense_operand(direction))
        shape = given.frame.shape if isinstance(given, Matrix) else given.shape
        if shape[batched:] != frame.shape:
            raise ValueError(f"{role} has shape {shape}, and must have shape {frame.shape}")
        if isinstance(given, Matrix):
            return given.at(rows, columns)
        whole = reshape(given, (*shape[:batched], *frame.pattern.shape))
        return Gather(int(batched))(whole, Const(rows, INT), Const(columns, INT))


def _stack(frame: Frame, vectors: Atom) -> Any:
    """SciPy's formats have no batch axis, so a batch of matrices is a list."""
    return [FAMILIES[0].joined(frame, atom(row)) for row in new_array(vectors)]


FAMILIES.append(_Sparse())
