"""`spsolve_triangular`, and `spilu`, whose solves are two such systems."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.linalg.checks import require
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import as_matrix, dense_operand, new
from wengert.library.tracer import Constant, Unsupported, tracer
from wengert.library.values import concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.incomplete_factors import (
    IncompleteFactors,
    IncompleteSolve,
)
from wengert.primitives.patterns import Pattern
from wengert.primitives.reductions import all_of
from wengert.primitives.sparse_solves import SINGULAR, Shelf, SparseFactor
from wengert.primitives.sparse_systems import SparseTriangularSolve
from wengert.primitives.structure import reshape


def _square(A: Any) -> Matrix:
    matrix = as_matrix(A, sparse.csc_array).summed()
    if len(shape := matrix.frame.shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError("the matrix is empty or is not square")
    return matrix


def _solved(solve: Any, values: Any, b: Any, *ticket: Any) -> Any:
    if b.ndim not in (1, 2) or b.shape[0] != solve.pattern.shape[0]:
        raise ValueError("the dimensions do not match")
    return reshape(solve(values, reshape(b, (*b.shape, 1)[:2]), *ticket), b.shape)


@implements(linalg.spsolve_triangular)
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: Any = True,
    overwrite_A: Any = False,
    overwrite_b: Any = False,
    unit_diagonal: Any = False,
) -> Any:
    matrix, right = _square(A), atom(dense_operand(b))
    lower, unit = bool(lower), bool(unit_diagonal)
    dtype = np.result_type(np.result_type(matrix.dtype, np.float32), right.dtype)
    if not (unit or matrix.data.is_inexact):  # SciPy scales by the reciprocals of the diagonal.
        dtype = np.result_type(dtype, float)
    pattern, values = matrix.pattern, matrix.astype(dtype).values
    depth = (pattern.rows - pattern.columns) * (1 if lower else -1)
    if len(beyond := np.flatnonzero(depth < 0)):
        if not tracer().holds(all_of(el.equal(picked(values, beyond), 0)), "it is a triangle"):
            raise Unsupported("the matrix is not triangular, so SciPy's result is no solution")
    if not unit:
        diagonal = np.arange(pattern.shape[0])
        is_regular = el.not_equal(picked(values, pattern.locate(diagonal, diagonal)), 0)
        message = "A is singular: zero entry on diagonal."
        require(is_regular, "a triangle is not singular", np.linalg.LinAlgError, message)
    read = np.flatnonzero(depth >= unit)
    triangle = Pattern(pattern.shape, pattern.rows[read], pattern.columns[read])
    solve = SparseTriangularSolve(triangle, lower, unit)
    return new_array(_solved(solve, picked(values, read), el.convert(right, dtype)))


class _Incomplete(Constant):
    """What incomplete factors keep that is no array."""

    def __init__(self, matrix: Matrix, options: dict[str, Any]) -> None:
        self.frame, self.options = matrix.frame, options
        self.shelf = Shelf(matrix.pattern, method=partial(IncompleteFactors, **options))
        self.refusal = TraceError(
            "cannot differentiate scipy.sparse.linalg.spilu",
            current.location,
            cause="which entries it drops depends on the matrix, and that depends on the input",
            fix="use it as the M of an iterative solver, or use splu",
        )


class _IncompleteLU:
    """Stands for SciPy's object."""

    python_type = linalg.SuperLU

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        raise AssertionError("only traced code holds this object, and a rule takes the call")

    def part(self, name: str) -> Any:
        raise AssertionError("a rule takes this call too")

    L = property(lambda self: self.part("L"))
    U = property(lambda self: self.part("U"))
    nnz = property(lambda self: self.part("nnz"))
    perm_c = property(lambda self: self.part("perm_c"))
    perm_r = property(lambda self: self.part("perm_r"))


@implements(linalg.spilu)
def spilu(A: Any, drop_tol: Any = None, fill_factor: Any = None, **options: Any) -> Any:
    options |= {"drop_tol": drop_tol, "fill_factor": fill_factor}
    options = {name: concrete(value) for name, value in options.items()}
    linalg.spilu(sparse.eye_array(1, format="csc"), **options)  # It judges the options.
    matrix = _square(A)
    values = matrix.astype(np.result_type(matrix.dtype, np.float32)).values
    how = _Incomplete(matrix, options)
    ticket = SparseFactor(how.shelf)(el.stop_gradient(values))
    is_regular = el.not_equal(ticket, SINGULAR)
    require(is_regular, "a matrix is not singular", RuntimeError, "Factor is exactly singular")
    fields = {"_how": how, "_values": new_array(values), "_ticket": new_array(ticket)}
    return tracer().new_object(_IncompleteLU, shape=matrix.frame.shape, **fields)


@implements(_IncompleteLU.solve)
def _solve(self: Any, rhs: Any, trans: Any = "N") -> Any:
    how, values, ticket = (tracer().field(self, name) for name in ("_how", "_values", "_ticket"))
    b, trans = atom(dense_operand(rhs)), concrete(trans)
    if trans not in ("N", "T", "H") or not np.can_cast(b.dtype, values.dtype):
        return tracer().call(tracer().field(_real(self), "solve"), [rhs, trans])  # It raises.
    solve = IncompleteSolve(how.frame.pattern, how.shelf, how.refusal, transposed=trans != "N")
    conjugated = el.conjugate if trans == "H" else el.identity
    b = conjugated(el.convert(b, values.dtype))
    return new_array(conjugated(_solved(solve, values.atom, b, ticket.atom)))


@implements(_IncompleteLU.part)
def _part(self: Any, name: str) -> Any:
    return tracer().field(_real(self), name)


def _real(self: Any) -> Any:
    how, values = (tracer().field(self, name) for name in ("_how", "_values"))
    matrix = new(Matrix.of(how.frame, values.atom))
    return tracer().without_rule(linalg.spilu, [matrix], how.options, "")
