"""Constructors, conversions, and the functions that join matrices."""

import operator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import BOOL, Const
from wengert.library.creation import laid_out
from wengert.library.operands import atom, deliver, is_ndarray, is_sequence, numeric
from wengert.library.registry import ALWAYS, RULES, implements
from wengert.library.sparse.frames import CLASSES, FORMATS, Frame, format_of
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    as_matrix,
    dense_operand,
    from_dense,
    is_sparse,
    methods,
    new,
    read,
)
from wengert.library.sparse.rearranging import Sources, converted, moved, rearranged
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Traced, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.structure import full, reshape


def known(x: Any) -> Any:
    """Indices, shapes and options as plain values, guarded."""
    if isinstance(x, Traced) and x.ndim and x.dtype.kind in "iub":
        return tracer().constant(atom(x))
    if type(x) in (tuple, list):
        return type(x)(map(known, x))
    return concrete(x)


def _shared(thing: Any, matrix: Matrix) -> Any:
    """A new object on the same `data`, if the matrix has just that."""
    fields = tracer().fields(thing)
    data = fields and fields("data")
    is_same = is_ndarray(data) and data.shape == matrix.frame.data_shape
    return new(matrix, data if is_same and data.atom is matrix.data else None)


def _construct(
    cls: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False, **options: Any
) -> Any:
    shape, options = known(shape), {key: known(x) for key, x in options.items()}
    if is_sparse(arg1):
        matrix = converted(read(arg1), lambda real: cls(real, shape, **options))
        matrix = matrix if dtype is None else matrix.astype(numeric(dtype))
        return new(matrix) if copy else _shared(arg1, matrix)
    if not isinstance(arg1, tuple):
        return new(from_dense(arg1, lambda x: cls(x, shape, **options), dtype))
    if not any(map(is_sequence, arg1)):
        frame, data = Frame.of(cls(known(arg1), shape, dtype, **options))
        return new(Matrix(frame, Const(data)))
    data, indices = dense_operand(arg1[0]), known(arg1[1:])
    values = atom(data, dtype)
    numbers = np.arange(values.type.size or 0).reshape(data.shape)
    if len(arg1) == 2 and format_of(cls) not in ("coo", "dia"):
        coo = sparse.coo_matrix if issubclass(cls, sparse.spmatrix) else sparse.coo_array
        if format_of(cls) in ("lil", "dok"):
            raise Unsupported("this class takes no triplets")
        triplets = Matrix(Frame.of(coo((numbers, *indices), shape))[0], values)
        return new(converted(triplets, partial(cls, **options)))
    frame, kept = Frame.of(cls((numbers, *indices), shape, **options))
    flat = reshape(values, (numbers.size,))
    matrix = Matrix(frame, flat if len(kept) == numbers.size else new_array(flat)[kept].atom)
    is_shared = not copy and values is data.atom and data.shape == frame.data_shape
    return new(matrix, data if is_shared else None)


for _cls in CLASSES:
    RULES[_cls] = partial(_construct, _cls)
    ALWAYS.add(_cls)


@methods(*(f"to{format}" for format in FORMATS), "asformat")
def _convert(name: str, self: Any, *args: Any, **options: Any) -> Any:
    args, options = known(args), {key: known(x) for key, x in options.items()}
    shares: list[bool] = []

    def convert(real: Any) -> Any:
        shares.append((found := getattr(real, name)(*args, **options)) is real)
        shares.append(
            found.format == "coo" and real.format not in ("lil", "dok") and found.data is real.data
        )
        return found

    matrix = converted(read(self), convert)
    return self if shares[0] else _shared(self, matrix) if shares[1] else new(matrix)


@methods("copy")
def _copy(_: str, self: Any) -> Any:
    return new(read(self))


@methods("transpose")
def _transpose(_: str, self: Any, axes: Any = None, copy: Any = False) -> Any:
    matrix = read(self)
    found = moved(lambda of: of.matrix(matrix).transpose(known(axes)), matrix.dtype)
    is_view = not copy and matrix.frame.format in ("csr", "csc", "coo")
    return _shared(self, found) if is_view else new(found)


@methods("toarray", "todense")
def _to_dense(name: str, self: Any, order: Any = None, out: Any = None) -> Any:
    matrix = read(self)
    if name == "todense" and out is None:
        return matrix.result(matrix.dense())
    order = order or ("F" if matrix.frame.format == "csc" else "C")
    return deliver(laid_out(matrix.dense(), order), out)


def _eye(function: Any, *args: Any, **options: Any) -> Any:
    frame, data = Frame.of(function(*known(args), **{key: known(x) for key, x in options.items()}))
    return new(Matrix(frame, Const(data)))


def _diagonals(function: Any, diagonals: Any, /, *args: Any, **options: Any) -> Any:
    dtype = options.pop("dtype", args[3] if len(args) > 3 else None)
    args, options = known(args[:3]), {key: known(x) for key, x in options.items()}

    def build(of: Sources) -> Any:
        if isinstance(diagonals, list | tuple) and any(map(is_sequence, diagonals)):
            return function([of.dense(x, True) for x in diagonals], *args, **options)
        return function(of.dense(diagonals, True), *args, **options)

    return rearranged(build, dtype)


def _blocks(
    function: Any, blocks: Any, format: Any = None, dtype: Any = None, **options: Any
) -> Any:
    depth = 2 if function.__name__ in ("bmat", "block_array") else 1

    def stand_in(of: Sources, x: Any, depth: int) -> Any:
        if depth:
            return [stand_in(of, block, depth - 1) for block in x]
        if x is None or is_sparse(x):
            return x if x is None else of.matrix(x)
        if function is sparse.block_diag:  # It keeps the zeros of a dense block.
            return of.dense(x)
        return of.matrix(from_dense(np.atleast_2d(dense_operand(x)), sparse.coo_array)).toarray()

    return rearranged(
        lambda of: function(stand_in(of, blocks, depth), format=format, **options), dtype
    )


def _triangle(function: Any, A: Any, k: Any = 0, format: Any = None) -> Any:
    matrix = as_matrix(A, sparse.coo_matrix)
    return rearranged(lambda of: function(of.matrix(matrix), known(k), format))


for _rule, _names in {
    _eye: "eye eye_array identity",
    _diagonals: "diags diags_array spdiags",
    _blocks: "hstack vstack bmat block_array block_diag",
    _triangle: "tril triu",
}.items():
    for _function in filter(None, (getattr(sparse, name, None) for name in _names.split())):
        RULES[_function] = partial(_rule, _function)  # type: ignore[arg-type]
        ALWAYS.add(_function)
ALWAYS.update([sparse.kron, sparse.kronsum])


@implements(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = (as_matrix(x, sparse.coo_matrix).summed() for x in (A, B))
    if len(a.frame.shape) + len(b.frame.shape) != 4:
        raise Unsupported("an operand is not a matrix")
    real = sparse.kron(a.frame.ones(a.dtype), b.frame.ones(b.dtype), format)
    frame = Frame.of(real)[0]
    i, k = np.divmod(frame.pattern.rows, b.frame.shape[0])
    j, n = np.divmod(frame.pattern.columns, b.frame.shape[1])
    values = a.astype(real.dtype).at(i, j) * b.astype(real.dtype).at(k, n)
    if a.flags is None and b.flags is None:
        return new(Matrix.of(frame, values))
    left, right = (
        Matrix.of(x.frame, x.flags or full((x.pattern.size,), True, BOOL)) for x in (a, b)
    )
    return new(Matrix.of(frame, values, left.at(i, j) & right.at(k, n)))


@implements(sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    a, b = (as_matrix(x, sparse.coo_matrix).frame for x in (A, B))
    if any(x.shape[0] != x.shape[-1] for x in (a, b)):
        raise ValueError("the matrices are not square")
    eye = sparse.eye if a.is_matrix and b.is_matrix else sparse.eye_array
    left, right = (_eye(eye, x.shape[0], dtype=bool) for x in (b, a))
    total = tracer().call(operator.add, [kron(left, A, "coo"), kron(B, right, "coo")])
    return _convert("asformat", total, format)


@implements(sparse.find)
def find(A: Any) -> Any:
    matrix = as_matrix(A)
    stored = Matrix.pruned(matrix.frame.summed, matrix.spread(matrix.frame.summed.pattern))
    is_kept = tracer().constant(el.not_equal(stored.data, 0))
    rows, columns, _ = sparse.find(stored.frame.real(is_kept))
    return new_array(Const(rows)), new_array(Const(columns)), new_array(matrix.at(rows, columns))


@implements(sparse.issparse)
def issparse(x: Any) -> bool:
    return is_sparse(x)
