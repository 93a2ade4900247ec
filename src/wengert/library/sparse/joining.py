"""The functions that make a matrix of diagonals, of blocks or of other matrices."""

import inspect
import operator
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wengert.library.operands import is_sequence
from wengert.library.registry import ALWAYS, RULES, Rule
from wengert.library.sparse.building import constant, convert
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    as_matrix,
    dense_operand,
    from_dense,
    is_sparse,
    known,
    new,
    read,
)
from wengert.library.sparse.rearranging import Sources, rearranged
from wengert.library.tracer import Unsupported, tracer, type_of


def _functions(*names: str) -> Callable[[Rule], Rule]:
    """Register `rule(function, *arguments)`. It makes a traced matrix even of constants."""

    def register(rule: Rule) -> Rule:
        for function in filter(None, (getattr(sparse, name, None) for name in names)):
            RULES[function] = partial(rule, function)
            ALWAYS.add(function)
        return rule

    return register


def _of_first_argument(
    function: Any, args: Any, kwargs: Any, stand_in: Callable[[Sources, Any], Any]
) -> Any:
    """A function that only moves the entries of its first argument, and may take a `dtype`."""
    options = inspect.signature(function).bind(*args, **kwargs).arguments
    first, dtype = options.pop(next(iter(options))), options.get("dtype")
    if isinstance(first, Iterator) or type_of(first) is types.GeneratorType:
        first = tracer().call(tuple, [first])
    if dtype is not None:
        options["dtype"] = float  # Another might not hold the serial numbers.
    return rearranged(lambda of: function(stand_in(of, first), **known(options)), dtype)


@_functions("eye", "eye_array", "identity")
def _eye(function: Any, *args: Any, **options: Any) -> Any:
    return constant(function(*known(args), **known(options)))


@_functions("diags", "diags_array", "spdiags")
def _diagonals(function: Any, *args: Any, **options: Any) -> Any:
    def stand_in(of: Sources, diagonals: Any) -> Any:
        if isinstance(diagonals, list | tuple) and any(map(is_sequence, diagonals)):
            return [of.dense(x, drops_zeros=True) for x in diagonals]
        return of.dense(diagonals, drops_zeros=True)

    return _of_first_argument(function, args, options, stand_in)


@_functions("hstack", "vstack", "bmat", "block_array", "block_diag")
def _blocks(function: Any, *args: Any, **options: Any) -> Any:
    def stand_in(of: Sources, x: Any, depth: int) -> Any:
        if depth:
            return [stand_in(of, block, depth - 1) for block in x]
        if x is None:
            return None
        if is_sparse(x):
            return of.matrix(read(x))
        if function is sparse.block_diag:  # It keeps the zeros of a dense block.
            return of.dense(x)
        block = from_dense(np.atleast_2d(dense_operand(x)), sparse.coo_array)
        return of.matrix(block).toarray()

    depth = 2 if function.__name__ in ("bmat", "block_array") else 1
    return _of_first_argument(function, args, options, partial(stand_in, depth=depth))


@_functions("tril", "triu")
def _triangle(function: Any, *args: Any, **options: Any) -> Any:
    def stand_in(of: Sources, A: Any) -> Any:
        return of.matrix(as_matrix(A, sparse.coo_matrix))

    return _of_first_argument(function, args, options, stand_in)


@_functions("kron")
def _kron(function: Any, A: Any, B: Any, format: Any = None) -> Any:
    a, b = (as_matrix(x, sparse.coo_matrix).summed() for x in (A, B))
    if len(a.frame.shape) != 2 or len(b.frame.shape) != 2:
        raise Unsupported("an operand is not a matrix")
    real = function(a.frame.ones(a.dtype), b.frame.ones(b.dtype), format)
    frame = Frame.of(real)[0]
    row_of_a, row_of_b = np.divmod(frame.pattern.rows, b.frame.shape[0])
    column_of_a, column_of_b = np.divmod(frame.pattern.columns, b.frame.shape[1])
    in_a, in_b = (row_of_a, column_of_a), (row_of_b, column_of_b)
    values = a.astype(real.dtype).at(*in_a) * b.astype(real.dtype).at(*in_b)
    if a.flags is None and b.flags is None:
        return new(Matrix.of(frame, values))
    return new(Matrix.of(frame, values, a.presence.at(*in_a) & b.presence.at(*in_b)))


@_functions("kronsum")
def _kronsum(_: Any, A: Any, B: Any, format: Any = None) -> Any:
    a, b = (as_matrix(x, sparse.coo_matrix).frame for x in (A, B))
    if any(x.shape[0] != x.shape[-1] for x in (a, b)):
        raise ValueError("the matrices are not square")
    eye = sparse.eye if a.is_matrix and b.is_matrix else sparse.eye_array
    left, right = (_eye(eye, x.shape[0], dtype=bool) for x in (b, a))
    terms = _kron(sparse.kron, left, A, "coo"), _kron(sparse.kron, B, right, "coo")
    return convert("asformat", tracer().call(operator.add, terms), format)
