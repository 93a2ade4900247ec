"""The constructors of the classes, and conversions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import Const
from wengert.library.creation import laid_out
from wengert.library.operands import atom, deliver, is_ndarray, is_sequence, numeric
from wengert.library.registry import ALWAYS, RULES, implements
from wengert.library.sparse.frames import (
    CLASSES,
    COMPRESSED,
    FORMATS,
    TABULAR,
    Frame,
    format_of,
    index_fields,
    sibling,
)
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import (
    as_matrix,
    dense_operand,
    from_dense,
    is_sparse,
    known,
    methods,
    new,
    read,
)
from wengert.library.sparse.rearranging import applied, converted
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.structure import reshape


def constant(real: Any) -> Any:
    frame, data = Frame.of(real)
    return new(Matrix(frame, Const(data)))


def _construct(
    cls: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False, **options: Any
) -> Any:
    make = partial(cls, shape=known(shape), copy=known(copy), **known(options))
    dtype = None if dtype is None else numeric(dtype)
    if is_sparse(arg1):
        return converted(arg1, make, dtype)
    if not isinstance(arg1, tuple):
        return new(from_dense(arg1, make, dtype))
    if not any(map(is_sequence, arg1)):
        return constant(make(known(arg1), dtype=dtype))
    if format_of(cls) in TABULAR:
        raise Unsupported("this class takes no arrays of indices")
    if len(arg1) == 2 and format_of(cls) not in ("coo", "dia"):
        return converted(_construct(sibling(cls, "coo"), arg1, shape, dtype, True), make)
    data, indices = dense_operand(arg1[0]), known(arg1[1:])
    real = make((np.arange(data.size).reshape(data.shape), *indices))
    frame, kept = Frame.of(real)
    matrix = Matrix(frame, picked(reshape(atom(data, dtype), (data.size,)), kept))
    is_whole = not copy and (matrix.dtype, frame.size) == (data.dtype, data.size)
    made = new(matrix, data if is_whole and _is_kept(data, frame) else None)
    if not copy:
        _share_indices(made, frame, arg1[1] if frame.format == "coo" else arg1[1:])
    return made


def _is_kept(array: Array, frame: Frame) -> bool:
    """A compressed format lets go of a large array, rather than keep a small view of it."""
    return frame.format not in COMPRESSED or array.size >= (array.storage.type.size or 0) // 2


def _share_indices(made: Any, frame: Frame, given: Any) -> None:
    """SciPy keeps the arrays themselves. Once one is written, the matrix has to read it anew."""
    arrays, shared = [new_array(Const(x)) for x in frame.indices], []
    for k, (x, own) in enumerate(zip(given, frame.indices)):
        if is_ndarray(x) and (x.dtype, x.shape) == (own.dtype, own.shape) and _is_kept(x, frame):
            arrays[k] = x
            shared.append(x.storage)

    def attach(earlier: Callable[[], None] | None) -> None:
        if earlier:
            earlier()
        if tracer().field(made, "_frame") is frame:
            tracer().set_fields(made, index_fields(frame.format, arrays))

    for storage in shared:
        storage.on_write = partial(attach, storage.on_write)


for _cls in CLASSES:
    RULES[_cls] = partial(_construct, _cls)
    ALWAYS.add(_cls)


@methods(*(f"to{format}" for format in FORMATS), "asformat")
def convert(name: str, self: Any, *args: Any, **options: Any) -> Any:
    return converted(self, lambda real: getattr(real, name)(*known(args), **known(options)))


@methods("transpose", "diagonal", "reshape", "getrow", "getcol", "sorted_indices")
def _move(name: str, self: Any, *args: Any, **options: Any) -> Any:
    return applied(self, lambda real: getattr(real, name)(*known(args), **known(options)))


@methods("copy")
def _copy(_: str, self: Any) -> Any:
    return new(read(self))


@methods("toarray", "todense")
def _to_dense(name: str, self: Any, order: Any = None, out: Any = None) -> Any:
    matrix = read(self)
    if order is not None and out is not None:
        raise ValueError("it has both `order` and `out`")
    order = order or ("F" if matrix.frame.format == "csc" else "C")
    found = deliver(laid_out(matrix.dense(), order), out)
    is_wrapped = name == "todense" and matrix.frame.is_matrix
    return tracer().call(np.asmatrix, [found]) if is_wrapped else found


@implements(sparse.find)
def find(A: Any) -> Any:
    matrix = as_matrix(A).summed()
    is_nonzero = tracer().constant(el.not_equal(matrix.data, 0))
    rows, columns, _ = sparse.find(matrix.frame.real(is_nonzero))
    return new_array(Const(rows)), new_array(Const(columns)), new_array(matrix.at(rows, columns))


@implements(sparse.issparse)
def issparse(x: Any) -> bool:
    return is_sparse(x)
