"""`scipy.sparse.linalg`: direct solves, norms and powers."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from wengert.ir import Atom
from wengert.library.linalg.checks import require
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.sparse import reductions
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import (
    as_matrix,
    dense_operand,
    from_dense,
    is_sparse,
    new,
    read,
)
from wengert.library.sparse.products import matrix_power
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.tracer import Constant, Unsupported, tracer
from wengert.library.values import concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.sparse_solves import (
    SINGULAR,
    Shelf,
    SolveByObject,
    SparseFactor,
    SparseSolve,
)
from wengert.primitives.structure import reshape

_MOST_IN_A_LOOP = 1024


class _Solve(Constant):
    """What a factored matrix keeps that is no array."""

    def __init__(self, matrix: Matrix) -> None:
        shape = matrix.frame.shape
        if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ValueError("the matrix is empty or is not square")
        self.pattern = matrix.pattern
        self.shelf = Shelf(self.pattern, 1 if tracer().region is None else _MOST_IN_A_LOOP)

    def factor(self, values: Atom, warns: bool) -> Atom:
        return SparseFactor(self.shelf, warns)(el.stop_gradient(values))

    def __call__(self, values: Atom, ticket: Atom, b: Atom, transposed: bool = False) -> Atom:
        if b.ndim not in (1, 2) or b.shape[0] != self.pattern.shape[0]:
            raise ValueError("the dimensions do not match")
        solve = SparseSolve(self.pattern, self.shelf, transposed=transposed)
        return reshape(solve(values, reshape(b, (*b.shape, 1)[:2]), ticket), b.shape)


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    """An ordering changes only the rounding, and we keep our own."""
    matrix = as_matrix(A, sparse.csc_array).summed()
    right = read(b).dense() if is_sparse(b) else atom(dense_operand(b))
    dtype = np.result_type(matrix.dtype, right.dtype, np.float32)
    solve, values = _Solve(matrix), matrix.astype(dtype).values
    x = solve(values, solve.factor(values, warns=True), el.convert(right, dtype))
    if x.shape[1:] in ((), (1,)):
        return new_array(reshape(x, x.shape[:1]))
    if not is_sparse(b):
        return new_array(x)
    is_compressed = matrix.frame.format in ("csr", "csc")
    return new(from_dense(new_array(x), matrix.frame.cls if is_compressed else sparse.csc_array))


@implements(linalg.inv)
def inv(A: Any) -> Any:
    matrix = read(A)
    return spsolve(
        A, tracer().call(sparse.eye_array, matrix.frame.shape[:1], {"dtype": matrix.dtype})
    )


class _SuperLU:
    """Stands for SciPy's object. Its factors are in another order, and so are not shown."""

    python_type = linalg.SuperLU

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        raise AssertionError("only traced code holds this object, and a rule takes the call")


def _oriented(solve: Any, rhs: Any, trans: Any, dtype: Any) -> Any:
    b = atom(dense_operand(rhs))
    if not np.can_cast(b.dtype, dtype):
        raise TypeError(f"Cannot cast array data from {b.dtype!r} to {dtype!r} safely")
    transposed, conjugated = {"N": (0, 0), "T": (1, 0), "H": (1, 1)}[concrete(trans)]
    b = el.convert(b, dtype)
    x = solve(el.conjugate(b) if conjugated else b, bool(transposed))
    return new_array(el.conjugate(x) if conjugated else x)


@implements(linalg.splu)
def splu(A: Any, *ordering: Any, **options: Any) -> Any:
    if set(options) - {"permc_spec", "diag_pivot_thresh", "relax", "panel_size", "options"}:
        raise TypeError("an option is unknown")
    matrix = as_matrix(A, sparse.csc_array).summed()
    solve, values = _Solve(matrix), matrix.astype(np.result_type(matrix.dtype, np.float32)).values
    ticket = solve.factor(values, warns=False)
    is_regular = el.not_equal(ticket, SINGULAR)
    require(is_regular, "a matrix is not singular", RuntimeError, "Factor is exactly singular")
    fields = {"_solve": solve, "_values": new_array(values), "_ticket": new_array(ticket)}
    return tracer().new_object(_SuperLU, shape=matrix.frame.shape, **fields)


@implements(_SuperLU.solve)
def _solve_by_our_factors(self: Any, rhs: Any, trans: Any = "N") -> Any:
    solve, values, ticket = (
        tracer().field(self, name) for name in ("_solve", "_values", "_ticket")
    )
    return _oriented(lambda *b: solve(values.atom, ticket.atom, *b), rhs, trans, values.dtype)


@implements(linalg.SuperLU.solve)
def _solve_by_their_factors(self: Any, rhs: Any, trans: Any = "N") -> Any:
    if not isinstance(self, linalg.SuperLU):
        raise Unsupported("compiled code has made the factors")
    tracer().pin_identity(self)
    dtype = self.solve(np.zeros(self.shape[0], bool)).dtype
    if atom(dense_operand(rhs)).shape[:1] != self.shape[:1]:
        raise ValueError("the dimensions do not match")
    return _oriented(
        lambda b, transposed: reshape(
            SolveByObject(self, transposed)(reshape(b, (*b.shape, 1)[:2])), b.shape
        ),
        rhs,
        trans,
        dtype,
    )


@implements(linalg.factorized)
def factorized(A: Any) -> Any:
    return types.MethodType(_SuperLU.solve, splu(A))


@implements(linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    matrix, ord, axis = read(x).summed(), concrete(ord), concrete(axis)
    matrix = matrix.astype(np.result_type(matrix.dtype, 1.0))
    axes = np.lib.array_utils.normalize_axis_tuple((0, 1) if axis is None else axis, 2)
    if len(matrix.frame.shape) != 2 or (len(axes) == 2 and ord in (2, -2, "nuc")):
        raise Unsupported("it needs singular values, or the array is not a matrix")
    along, sizes = axes[0] if len(axes) == 1 else None, matrix.mapped(np.abs)
    if ord in (None, 2) or (along is None and ord in ("fro", "f")):
        return root_of_squares(result(reductions.total(matrix.mapped(squared_magnitude), along)))
    if along is None:
        sums = new_array(reductions.total(sizes, axes[{1: 0, np.inf: 1}[abs(ord)]]))
        return sums.max() if ord > 0 else sums.min()
    if abs(ord) == np.inf:
        return result(reductions.extremum("max" if ord > 0 else "min", sizes, along))
    if ord == 0:
        return result(reductions.total(sizes.mapped(lambda x: (x != 0) * 1), along))
    total = new_array(reductions.total(sizes.mapped(lambda x: x**ord), along))
    return np.where(total == 0, 0, np.where(total == 0, 1, total) ** (1 / ord))


implements(linalg.matrix_power)(matrix_power)
