"""Sparse Cholesky factors: the plain functions, and their rules.

What is factored is real, symmetric and in double precision. For a complex matrix it is
`[[Re, -Im], [Im, Re]]`, which has each eigenvalue twice.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wengert.ir import Atom, Const
from wengert.library.linalg.checks import require
from wengert.library.operands import atom, inexact_dtype
from wengert.library.registry import implements
from wengert.library.sparse.objects import dense_operand, read
from wengert.library.sparse.sampling import entries_of
from wengert.library.sparse.systems import System, parts_of, require_right_side, require_square
from wengert.library.tracer import tracer
from wengert.library.values import new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.fill import once_for_each
from wengert.primitives.patterns import Pattern
from wengert.primitives.reductions import any_of
from wengert.primitives.sparse_cholesky import PositiveFactors, SparseLogDeterminant
from wengert.primitives.sparse_products import SparseMatmul
from wengert.primitives.sparse_solves import SINGULAR, Shelf

_NOT_POSITIVE = "Matrix is not positive definite"
_ONE_TRIANGLE = "the matrix stores only one triangle: pass A + A.T.conj() with the diagonal halved"


class _Symmetric(NamedTuple):
    """Where the matrix that is factored has entries, and the linear map that gives their values."""

    rows: Any
    columns: Any
    sources: Pattern
    weights: NDArray[Any]


def _symmetric(n: int, rows: Any, columns: Any, sources: Any, weights: Any) -> _Symmetric:
    """`(M + Mᵀ) / 2`, where `M` has each source times its weight."""
    rows, columns = rows.astype(np.int64), columns.astype(np.int64)
    keys, targets = np.unique([rows * n + columns, columns * n + rows], return_inverse=True)
    shape = len(keys), int(sources.max(initial=-1)) + 1
    mapping = Pattern(shape, targets.ravel(), np.tile(sources, 2))
    return _Symmetric(*np.divmod(keys, max(n, 1)), mapping, np.tile(weights / 2, 2))


@once_for_each
def _of_real(pattern: Pattern) -> _Symmetric:
    size = pattern.size
    return _symmetric(
        pattern.shape[0], pattern.rows, pattern.columns, np.arange(size), np.ones(size)
    )


@once_for_each
def _of_complex(pattern: Pattern) -> _Symmetric:
    """Its sources are the real parts and then the imaginary ones."""
    n, size, i, j = pattern.shape[0], pattern.size, pattern.rows, pattern.columns
    rows, columns = np.concatenate([i, i + n, i + n, i]), np.concatenate([j, j + n, j, j + n])
    sources = np.tile(np.arange(size), 4) + np.repeat([0, 0, size, size], size)
    return _symmetric(2 * n, rows, columns, sources, np.repeat([1, 1, 1, -1], size))


def _prepared(pattern: Pattern, values: Any) -> tuple[Pattern, _Symmetric, Any]:
    """The pattern that is factored, the map to its values, and the column that the map takes."""
    n = pattern.shape[0]
    if values.dtype.kind == "c":
        n, how, values = 2 * n, _of_complex(pattern), np.concatenate([values.real, values.imag])
    else:
        how = _of_real(pattern)
    return Pattern((n, n), how.rows, how.columns), how, values.astype(float)[:, None]


def _solved(solve: Any, n: int, dtype: np.dtype[Any], b: Any) -> Any:
    """By way of real right sides, which are columns."""
    require_right_side(b.shape, n)
    if b.dtype.kind not in "biufc":
        raise TypeError(f"the right side must hold numbers, not {b.dtype}")
    x = b if b.ndim == 2 else b[:, None]
    if dtype.kind == "c" or b.dtype.kind == "c":
        axis, x = int(dtype.kind != "c"), x.astype(complex)
        re, im = np.split(solve(np.concatenate([x.real, x.imag], axis)), 2, axis)
        x = re + 1j * im
    else:
        x = solve(x.astype(float))
    return x.reshape(b.shape).astype(np.result_type(dtype, b.dtype))


class Cholesky:
    """The factors that `cholesky` gives. They do not follow later changes to the matrix."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    _system: System
    _values: NDArray[Any]
    _ticket: Any

    def solve(self, b: ArrayLike) -> NDArray[Any]:
        """The `x` for which `A @ x == b`, where `b` is a dense vector or matrix."""
        return _solved(self._factors().solve, self.shape[0], self.dtype, np.asarray(b))  # type: ignore[no-any-return]

    def logdet(self) -> Any:
        """The logarithm of the determinant, which is real."""
        return _from_real(self._factors().logdet, self.dtype)

    def _factors(self) -> Any:
        return self._system.shelf.factors(self._ticket, self._values)


def _from_real(logdet: Any, dtype: np.dtype[Any]) -> Any:
    return (logdet / 2 if dtype.kind == "c" else logdet).astype(np.finfo(dtype).dtype)


def cholesky(A: Any) -> Cholesky:
    """Factor a sparse Hermitian positive definite matrix, in a fill-reducing order.

    Both triangles are read: what is factored is `(A + Aᴴ) / 2`. If that is not positive definite,
    it raises `numpy.linalg.LinAlgError`.
    """
    frame, values = entries_of(A, "A")
    require_square(frame.shape)
    own = frame.pattern
    if (own.rows < own.columns).any() != (own.rows > own.columns).any():
        raise ValueError(_ONE_TRIANGLE)
    pattern, how, column = _prepared(own, values)
    made = Cholesky()
    made.shape, made.dtype = own.shape, inexact_dtype(values.dtype)
    made._system = System(Shelf(pattern, 1, PositiveFactors))
    made._values = SparseMatmul(how.sources).evaluate(how.weights, column)[:, 0]
    made._ticket = np.array(made._system.shelf.issue(made._values))
    if made._ticket == SINGULAR:
        raise np.linalg.LinAlgError(_NOT_POSITIVE)
    return made


def logdet(A: Any) -> Any:
    """`cholesky(A).logdet()`. Its gradient is the inverse of `A`, on the pattern of `A`."""
    return cholesky(A).logdet()


@implements(cholesky)
def _cholesky(A: Any) -> Any:
    matrix = read(A).summed()
    require_square(matrix.frame.shape)
    own, present = matrix.pattern, matrix.present

    def has_any(side: Any) -> Atom:
        return any_of(present & Const(side)) if present and own.size else Const(side.any())

    has_both = el.equal(has_any(own.rows < own.columns), has_any(own.rows > own.columns))
    require(has_both, "a matrix stores both triangles", ValueError, _ONE_TRIANGLE)
    pattern, how, column = _prepared(own, new_array(matrix.values))
    values = new_array(SparseMatmul(how.sources)(Const(how.weights), column.atom))[:, 0].atom
    system = System.here(pattern, PositiveFactors)
    ticket = system.factor(values)
    is_positive = el.not_equal(ticket, SINGULAR)
    require(is_positive, "a matrix is positive definite", np.linalg.LinAlgError, _NOT_POSITIVE)
    fields = {"_system": system, "_values": new_array(values), "_ticket": new_array(ticket)}
    return tracer().new_object(
        Cholesky, shape=own.shape, dtype=inexact_dtype(matrix.dtype), **fields
    )


@implements(Cholesky.solve)
def _solve(self: Any, b: Any) -> Any:
    (system, values, ticket), dtype = parts_of(self), tracer().field(self, "dtype")
    n = system.pattern.shape[0] // (2 if dtype.kind == "c" else 1)
    return _solved(
        lambda x: new_array(system.solve(values, ticket, atom(x))), n, dtype, dense_operand(b)
    )


@implements(Cholesky.logdet)
def _logdet_of_factors(self: Any) -> Any:
    system, values, ticket = parts_of(self)
    logdet = SparseLogDeterminant(system.shelf)(values, ticket)
    return _from_real(result(logdet), tracer().field(self, "dtype"))


@implements(logdet)
def _logdet(A: Any) -> Any:
    return _logdet_of_factors(_cholesky(A))
