"""Between SciPy's objects and matrices of the program.

An object from outside has SciPy's own fields. One that the function makes has a `_frame` in place
of the index arrays, which stays the same round a loop. If some of its entries may be absent, it has
flat `_values` and `_present` in place of `data`. LIL and DOK keep a hash table.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wengert.errors import TraceError
from wengert.ir import INT, Atom, Const, current
from wengert.library.operands import as_array, atom
from wengert.library.registry import RULES, Rule
from wengert.library.sparse import tables
from wengert.library.sparse.frames import (
    CLASSES,
    INDEX_FIELDS,
    TABULAR,
    Frame,
    format_of,
    index_fields,
    indices_of,
)
from wengert.library.sparse.matrices import Matrix, picked, placed
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import Array, Method, Traced, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather
from wengert.primitives.structure import reshape

Fields = Callable[[str], Any]

_OWN_FIELDS = ("_frame", "_values", "_present", "data", "indices", "indptr", "coords", "offsets")
_CACHED_FIELDS = ("_has_sorted_indices", "_has_canonical_format")


def is_sparse(x: Any) -> bool:
    return issubclass(type_of(x), sparse.sparray | sparse.spmatrix)


def methods(*names: str) -> Callable[[Rule], Rule]:
    """Register `rule(name, matrix object, *arguments)` for these methods of every class."""

    def register(rule: Rule) -> Rule:
        for cls in CLASSES:
            for name in names:
                found = getattr(cls, name, None)
                if getattr(found, "__module__", "").startswith("scipy."):
                    RULES[found] = partial(rule, name)
        return rule

    return register


def known(x: Any) -> Any:
    """Indices, shapes and options as plain values, guarded."""
    if isinstance(x, Traced) and x.ndim and x.dtype.kind in "iub":
        return tracer().constant(atom(x))
    if type(x) in (tuple, list):
        return type(x)(map(known, x))
    if type(x) is dict:
        return {key: known(value) for key, value in x.items()}
    return concrete(x)


def read(thing: Any) -> Matrix:
    cls = type_of(thing)
    if not is_sparse(thing):
        raise Unsupported(f"it was given a {cls.__name__} for a sparse matrix")
    if (fields := tracer().fields(thing)) is None:
        return _of_foreign(thing)
    if table := tables.Table.of(thing):
        return table.matrix()
    if fields("_frame") is None:
        return _from_fields(cls, fields)
    frame: Frame = fields("_frame")
    data, has_values = fields("data"), fields("_values") is not None
    assigned = [fields(name) for name in INDEX_FIELDS.get(frame.format, ())]
    if all(x is None for x in assigned):
        if data is None:
            return _from_values(fields)
        if not has_values and (data := atom(data)).shape == frame.data_shape:
            return Matrix(frame, reshape(data, (frame.size,)))
    # Something has been assigned. It goes with what SciPy stored, so what was absent stays so.
    former = {}
    if has_values:
        frame, values, _ = _from_values(fields).stored()
        former["data"] = new_array(values)
    former |= index_fields(frame.format, [new_array(Const(x)) for x in frame.indices])
    return _from_fields(cls, lambda name: former[name] if fields(name) is None else fields(name))


def _from_values(fields: Fields) -> Matrix:
    present = None if fields("_present") is None else fields("_present").atom
    return Matrix(fields("_frame"), fields("_values").atom, present)


def _from_fields(cls: type, fields: Fields) -> Matrix:
    indices = [tracer().constant(atom(x)) for x in indices_of(format_of(cls), fields)]
    data = atom(fields("data"))
    frame = Frame(cls, concrete(fields("_shape")), indices, data.shape)
    return Matrix(frame, reshape(data, (frame.size,)))


def _of_foreign(thing: Any) -> Matrix:
    """Of an object that only Python can look into."""
    cls = type_of(thing)
    if format_of(cls) not in TABULAR:
        return _from_fields(cls, partial(tracer().field, thing))
    frame, data, _ = read(tracer().without_rule(Method("tocoo"), [thing], {}, ""))
    return Matrix(Frame(cls, frame.shape, frame.indices, frame.data_shape), data)


def memory_of(thing: Any) -> Array | None:
    """The array that holds `read(thing).data`, and that other objects may share."""
    if (fields := tracer().fields(thing)) is None:
        return None
    found = fields("_values") if fields("data") is None else fields("data")
    return found if isinstance(found, Array) else None


def _fields_of(matrix: Matrix, memory: Any = None) -> dict[str, Any]:
    frame = matrix.frame
    fields: dict[str, Any] = {"_shape": frame.shape, "maxprint": 50}
    if frame.format in TABULAR:
        return fields | tables.fields_of(matrix)
    if memory is None:
        memory = new_array(reshape(matrix.data, frame.data_shape))
    elif memory.shape != frame.data_shape:
        memory = memory.reshape(frame.data_shape)
    if matrix.present is None:
        return fields | {"_frame": frame, "data": memory}
    return fields | {"_frame": frame, "_values": memory, "_present": new_array(matrix.present)}


def new(matrix: Matrix, memory: Array | None = None) -> Any:
    """With `memory`, its data is that array."""
    return tracer().new_object(matrix.frame.cls, **_fields_of(matrix, memory))


def holding(matrix: Matrix, cls: type) -> Any:
    """An instance of the frame's class or a subclass, made without any operation on the values.

    An operator makes its argument before it starts to record. A table would also drop zeros.
    """
    frame = matrix.frame
    if frame.format in ("csr", "csc", "coo"):
        return tracer().new_object(cls, **_fields_of(matrix))
    fields = {"_shape": frame.shape, "_frame": frame, "_values": new_array(matrix.data)}
    if matrix.present is not None:
        fields["_present"] = new_array(matrix.present)
    return tracer().new_object(cls, **fields)


def overwrite(thing: Any, matrix: Matrix) -> None:
    """Make an object stand for another matrix. As in SciPy, one pattern keeps one `data`."""
    if matrix.frame.format in TABULAR:
        tracer().set_fields(thing, dict.fromkeys(_OWN_FIELDS) | _fields_of(matrix))
        return
    old, memory = read(thing), memory_of(thing)
    if memory is not None and old.frame is matrix.frame:
        memory.assign(reshape(matrix.data, memory.shape))
        if old.present is matrix.present:
            return
    else:
        memory = None
    if not tracer().is_old(thing):
        tracer().set_fields(thing, dict.fromkeys(_OWN_FIELDS) | _fields_of(matrix, memory))
    elif (stored := matrix.stored()).frame is not old.frame or memory is None:
        tracer().set_fields(thing, _scipys_fields(stored))


def _scipys_fields(matrix: Matrix) -> dict[str, Any]:
    frame = matrix.frame
    fields = index_fields(frame.format, [new_array(Const(x.copy())) for x in frame.indices])
    fields |= {"data": new_array(reshape(matrix.data, frame.data_shape)), "_shape": frame.shape}
    if frame.format == "coo":
        fields["has_canonical_format"] = False
    return fields | dict.fromkeys(_CACHED_FIELDS)


def data_of(thing: Any) -> Any:
    """`thing.data`, which can be written to."""
    fields = tracer().fields(thing)
    assert fields is not None
    if fields("data") is not None:
        return fields("data")
    values: Array = fields("_values")
    matrix = _from_values(fields)
    if (kept := matrix.kept()) is None:
        shape = matrix.frame.data_shape
        return values if len(shape) == 1 else values.reshape(shape)
    numbers = np.flatnonzero(kept)

    def write(_: Atom, new: Atom) -> Atom:
        """An absent entry misses the change, so its derivative would be out of date."""
        return placed(new, numbers, len(kept))

    return values.derived(
        lambda x: Gather(0)(x, Const(numbers, INT)),
        write,
        lambda x: np.empty(len(numbers), x.dtype),
    )


def index_array(indices: Any) -> Array:
    array = new_array(Const(indices))

    def refuse() -> None:
        raise TraceError(
            "cannot follow a write to the indices of a sparse matrix",
            current.location,
            cause="wengert works out patterns once, and takes them to be constant",
            fix="assign a new array to the attribute, or make a new matrix",
        )

    array.storage.on_write = refuse
    return array


def dense_operand(x: Any) -> Array:
    """An array, a list or an `np.matrix`."""
    return as_array(tracer().call(np.asarray, [x]))


def from_dense(x: Any, cls: Any, dtype: Any = None) -> Matrix:
    """Zeros that a derivative may move stay in the frame."""
    dense = atom(dense_operand(x), dtype)
    if dense.is_inexact and tracer().is_active(dense):
        return filled(dense, cls)
    frame = Frame.of(cls(tracer().constant(el.not_equal(dense, 0))))[0]
    return Matrix.of(frame, _entries(dense, frame))


def filled(dense: Atom, cls: Any) -> Matrix:
    """In a frame that has every entry."""
    frame = Frame.of(cls(np.ones(new_array(dense).shape, bool)))[0]
    return Matrix.pruned(frame, _entries(dense, frame))


def _entries(dense: Atom, frame: Frame) -> Atom:
    return picked(reshape(dense, (math.prod(frame.shape),)), frame.pattern.keys)


def as_matrix(x: Any, like: Any = sparse.coo_array) -> Matrix:
    return read(x) if is_sparse(x) else from_dense(x, like)
