"""Matrix products. For the matrix classes `*` and `**` are such products too."""

import operator
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import Atom
from wengert.library.operands import atom
from wengert.library.sparse import arithmetic, pointwise
from wengert.library.sparse.building import constant
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked, product
from wengert.library.sparse.objects import dense_operand, is_sparse, known, methods, new, read
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import result
from wengert.primitives import elementwise as el
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_products import SparseMatmul, SparseProduct
from wengert.primitives.structure import Sum, reshape


def _times_dense(pattern: Pattern, values: Atom, x: Atom) -> Atom:
    """`x` is a vector or a matrix."""
    if x.ndim not in (1, 2):
        raise Unsupported("the dense operand is neither a vector nor a matrix")
    if x.shape[0] != pattern.shape[1]:
        raise ValueError("the dimensions do not match")
    dtype = np.result_type(values.dtype, x.dtype)
    columns = el.convert(reshape(x, (*x.shape, 1)[:2]), dtype)
    y = SparseMatmul(pattern)(el.convert(values, dtype), columns)
    return reshape(y, (pattern.shape[0], *x.shape[1:]))


def _ones(pattern: Pattern) -> Any:
    return pattern.matrix(np.ones(pattern.size)).tocsr(copy=True)


def _multiplied(how: SparseProduct, a: Matrix, b: Matrix) -> Atom:
    """With a diagonal factor, say, each entry is one term, and absent ones can be told apart."""
    if (a.flags is None and b.flags is None) or how.term_count != how.c.size:
        return how(a.values, b.values)
    in_a, in_b = np.empty((2, how.c.size), np.int64)
    for of_a, of_b, in_c in how.triples():
        in_a[in_c], in_b[in_c] = of_a, of_b
    has_a, has_b = (x and picked(x, at) for x, at in ((a.flags, in_a), (b.flags, in_b)))
    return product(picked(a.values, in_a), has_a, picked(b.values, in_b), has_b)


def _of_matrices(a: Matrix, b: Matrix) -> Any:
    def as_right_factor(pattern: Pattern) -> Pattern:
        """On the right, an array with one axis is a column."""
        return pattern if len(b.frame.shape) == 2 else pattern.transposed

    real, dtype = a.frame.ones() @ b.frame.ones(), np.result_type(a.dtype, b.dtype)
    left, right = a.pattern, as_right_factor(b.pattern)
    is_exact = getattr(real, "format", "") in ("csr", "csc") and real.ndim == 2
    structure = real if is_exact else _ones(left) @ _ones(right)
    entries = Frame.of(structure)[0].pattern
    values = _multiplied(SparseProduct(left, right, entries), a.astype(dtype), b.astype(dtype))
    if not real.shape:
        return result(Sum((0,))(values))
    frame = Frame.of(real)[0]
    target = as_right_factor(frame.pattern)
    if entries is not target:
        values = picked(values, entries.locate(target.rows, target.columns))
    return new(Matrix.pruned(frame, values))


@methods("__matmul__", "__rmatmul__")
def matmul(name: str, self: Any, other: Any) -> Any:
    is_reflected = name.startswith("__r")
    if is_sparse(other):
        return _of_matrices(*map(read, (other, self) if is_reflected else (self, other)))
    matrix, x = read(self), atom(dense_operand(other))
    is_vector = len(matrix.frame.shape) == 1
    if is_reflected:
        pattern = matrix.pattern if is_vector else matrix.pattern.transposed
        y = _times_dense(pattern, matrix.values, matrix_transpose(x) if x.ndim == 2 else x)
    else:
        y = _times_dense(matrix.pattern, matrix.values, x)
    y = reshape(y, y.shape[1:]) if is_vector else y
    found = result(matrix_transpose(y) if is_reflected and y.ndim == 2 else y)
    is_wrapped = type_of(other) is np.matrix and matrix.frame.is_matrix
    return tracer().call(np.asmatrix, [found]) if is_wrapped else found


@methods("__mul__", "__rmul__", "dot")
def _multiply(name: str, self: Any, other: Any) -> Any:
    if pointwise.is_scalar(other):
        return pointwise.scaled(name, self, other)
    if name == "dot" or issubclass(type_of(self), sparse.spmatrix):
        return matmul(name, self, other)
    return arithmetic.multiply(name, self, other)


def matrix_power(A: Any, power: Any) -> Any:
    matrix, count = read(A), operator.index(power)
    if len(shape := matrix.frame.shape) != 2 or shape[0] != shape[1] or count < 0:
        raise ValueError("the matrix is not square, or the power is negative")
    if count == 0:
        return constant(sparse.eye_array(shape[0], dtype=matrix.dtype))
    found = new(matrix)  # By squaring, from the highest bit down.
    for bit in f"{count:b}"[1:]:
        found = matmul("", matmul("", A, found) if bit == "1" else found, found)
    return found


@methods("__pow__")
def _power(name: str, self: Any, n: Any) -> Any:
    if not issubclass(type_of(self), sparse.spmatrix):
        return pointwise.power(name, self, n)
    return constant(pointwise.stand_in(self) ** 0) if known(n) == 0 else matrix_power(self, n)
