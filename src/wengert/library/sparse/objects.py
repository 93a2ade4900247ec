"""Between SciPy's objects and matrices of the program.

An object from outside has SciPy's own fields. One that the function makes has a `_frame` in place
of the index arrays, which stays the same round a loop. If some of its entries may be absent, it has
`_values` and `_present` in place of `data`. LIL and DOK keep a hash table.
"""

from __future__ import annotations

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
from wengert.library.sparse.frames import CLASSES, INDEX_FIELDS, Frame, class_of, format_of
from wengert.library.sparse.matrices import Matrix, placed
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import Array, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather
from wengert.primitives.structure import reshape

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


def read(thing: Any) -> Matrix:
    cls, fields = type_of(thing), tracer().fields(thing)
    if not is_sparse(thing):
        raise Unsupported(f"it was given a {cls.__name__} for a sparse matrix")
    if fields is None:  # Only Python can look into it.
        if format_of(cls) in ("lil", "dok"):
            coo = read(tracer().without_rule(class_of(cls).tocoo, [thing], {}, ""))
            return coo._replace(
                frame=Frame(cls, coo.frame.shape, coo.frame.indices, (coo.frame.size,))
            )
        return _from_fields(cls, partial(tracer().field, thing), None)
    if table := tables.Table.of(thing):
        return table.matrix()
    frame, data = fields("_frame"), fields("data")
    if frame is None or any(fields(name) is not None for name in INDEX_FIELDS[frame.format]):
        return _from_fields(cls, fields, _own(fields).stored() if frame else None)
    if data is None:
        return _own(fields)
    if fields("_values") is not None:  # `data` has been assigned, and what was absent stays so.
        frame = _own(fields).stored().frame
    data = atom(data)
    if data.shape != frame.data_shape:
        frame = Frame(cls, frame.shape, frame.indices, data.shape)  # type: ignore[arg-type]
    return Matrix(frame, reshape(data, (frame.size,)))


def _own(fields: Callable[[str], Any]) -> Matrix:
    if fields("_values") is None:
        return Matrix(fields("_frame"), fields("data").atom)
    return Matrix(fields("_frame"), fields("_values").atom, fields("_present").atom)


def _from_fields(cls: type, fields: Callable[[str], Any], former: Matrix | None) -> Matrix:
    """`former` has whatever has not been assigned."""
    format, data = format_of(cls), fields("data")
    given = [fields(name) for name in INDEX_FIELDS[format]]
    given = list(given[0]) if format == "coo" else given
    indices = [
        former.frame.indices[k] if x is None and former else tracer().constant(atom(x))
        for k, x in enumerate(given)
    ]
    values = former.data if data is None and former else atom(data)
    frame = Frame(cls, concrete(fields("_shape")), indices, values.shape)  # type: ignore[arg-type]
    return Matrix(frame, reshape(values, (frame.size,)))


def _fields_of(matrix: Matrix) -> dict[str, Any]:
    frame = matrix.frame
    fields: dict[str, Any] = {"_shape": frame.shape, "maxprint": 50}
    if frame.format in ("lil", "dok"):
        return fields | tables.fields_of(matrix)
    if matrix.present is None:
        return fields | {"_frame": frame, "data": new_array(reshape(matrix.data, frame.data_shape))}
    values, present = new_array(matrix.data), new_array(matrix.present)
    return fields | {"_frame": frame, "_values": values, "_present": present}


def new(matrix: Matrix, data: Array | None = None) -> Any:
    """With `data`, it shares that array, as SciPy's constructors and transposes do."""
    fields = _fields_of(matrix)
    if data is not None and "data" in fields:
        fields["data"] = data
    return tracer().new_object(matrix.frame.cls, **fields)


def overwrite(thing: Any, matrix: Matrix) -> None:
    """Make an object stand for another matrix."""
    fields = dict.fromkeys(_OWN_FIELDS) | _fields_of(matrix)
    if tracer().is_old(thing):
        frame = (stored := matrix.stored()).frame
        indices: Any = [new_array(Const(x.copy())) for x in frame.indices]
        fields = dict(
            zip(INDEX_FIELDS[frame.format], [tuple(indices)] if frame.format == "coo" else indices)
        )
        fields |= {"data": new_array(reshape(stored.data, frame.data_shape)), "_shape": frame.shape}
        fields |= dict.fromkeys(_CACHED_FIELDS)
        if frame.format == "coo":
            fields["has_canonical_format"] = False
    tracer().set_fields(thing, fields)


def data_of(thing: Any) -> Any:
    """`thing.data`, which can be written to."""
    fields = tracer().fields(thing)
    assert fields is not None
    if fields("data") is not None or fields("_values") is None:
        return fields("data")
    values: Array = fields("_values")
    if (kept := _own(fields).kept()) is None:
        return values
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
    is_kept = np.ones(dense.shape, bool)  # type: ignore[arg-type]
    if not (dense.is_inexact and tracer().is_active(dense)):
        is_kept = tracer().constant(el.not_equal(dense, 0))
    frame = Frame.of(cls(is_kept))[0]
    values = Gather(0)(reshape(dense, (is_kept.size,)), Const(frame.pattern.keys))
    return Matrix.pruned(frame, values) if is_kept.all() else Matrix.of(frame, values)


def as_matrix(x: Any, like: Any = sparse.coo_array) -> Matrix:
    return read(x) if is_sparse(x) else from_dense(x, like)
