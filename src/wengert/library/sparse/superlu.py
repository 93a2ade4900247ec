"""`splu` and `factorized`, and the objects that they give."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from wengert.ir import BOOL, Atom, Const
from wengert.library.linalg.checks import require
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked, placed
from wengert.library.sparse.objects import as_matrix, dense_operand, new
from wengert.library.sparse.systems import System, as_columns, parts_of, require_square
from wengert.library.tracer import Constant, Unsupported, tracer, type_of
from wengert.library.values import concrete, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.elimination import Eliminate, Layout, SciPysPivots
from wengert.primitives.fill import filled_triangle
from wengert.primitives.sparse_solves import SINGULAR, SolveByObject
from wengert.primitives.structure import full, reshape


@dataclass(frozen=True)
class _Call(Constant):
    """`splu` with the user's options. Our own order of elimination changes only the rounding."""

    options: tuple[tuple[str, Any], ...]
    settings: tuple[tuple[str, Any], ...]
    cls: type

    def __call__(self, matrix: Any) -> Any:
        return linalg.splu(self.cls(matrix), **dict(self.options), options=dict(self.settings))


def _shown(name: str) -> property:
    """An attribute that tells of SciPy's own factors, which are computed only if it is read."""

    def plain(self: _SuperLU) -> Any:
        return getattr(self._real(), name)

    implements(plain)(partial(_attribute, name))
    return property(plain)


def _attribute(name: str, self: Any) -> Any:
    (system, values, _), call = parts_of(self), tracer().field(self, "_call")
    pattern, present = system.pattern, atom(tracer().field(self, "_present"))
    *orders, count = SciPysPivots(pattern, call).results(el.stop_gradient(values), present)
    if name == "nnz":
        return new_scalar(count, python=True)
    if name.startswith("perm"):
        return new_array(orders[name == "perm_c"])
    rows, columns = (tracer().constant(x) for x in orders)
    rows, columns = rows[pattern.rows], columns[pattern.columns]
    layout = Layout(filled_triangle(pattern.shape[0], rows, columns))
    whole = layout.whole
    factors = Eliminate(layout)(placed(values, whole.locate(rows, columns), whole.size))
    part = layout.upper if name == "U" else layout.upper.transposed
    cls = type(call(np.eye(1)).L)
    frame = Frame.of(cls(part.matrix(np.ones(part.size, bool)).tocsc(copy=True)))[0]
    rows, columns = frame.pattern.rows, frame.pattern.columns
    entries = picked(factors, whole.locate(rows, columns))
    if name == "L":
        entries = el.select(Const(rows == columns), 1, entries)
    return new(Matrix.pruned(frame, entries))


class _SuperLU:
    """Stands for SciPy's object. Its own methods run only if it outlives the traced call."""

    python_type = linalg.SuperLU
    _system: System
    _call: _Call
    _values: Any
    _present: Any
    L, U, perm_r, perm_c, nnz = map(_shown, ("L", "U", "perm_r", "perm_c", "nnz"))

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        return self._real().solve(rhs, trans)

    def _real(self) -> Any:
        if "_lu" not in vars(self):
            pivots = SciPysPivots(self._system.pattern, self._call)
            self._lu = pivots.factored(self._values, self._present)
        return self._lu

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lu"}


@implements(linalg.splu)
def splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Any:
    matrix = as_matrix(A, sparse.csc_array).summed()
    require_square(shape := matrix.frame.shape)
    names = "permc_spec", "diag_pivot_thresh", "relax", "panel_size"
    given = concrete((permc_spec, diag_pivot_thresh, relax, panel_size))
    settings = (
        () if options is None else tracer().call(tuple, [tracer().call(dict.items, [options])])
    )
    cls = sparse.csc_matrix if matrix.frame.is_matrix else sparse.csc_array
    call = _Call(tuple(zip(names, given)), concrete(settings), cls)
    matrix = matrix.astype(np.result_type(matrix.dtype, np.float32))
    call(np.eye(min(shape[0], 1), dtype=matrix.dtype))  # For its errors.
    system, values = System.here(matrix.pattern), matrix.values
    ticket = system.factor(values)
    is_regular = el.not_equal(ticket, SINGULAR)
    require(is_regular, "a matrix is not singular", RuntimeError, "Factor is exactly singular")
    present = matrix.flags or full(values.shape, True, BOOL)
    arrays = {"_values": values, "_present": present, "_ticket": ticket}
    fields = {name: new_array(x) for name, x in arrays.items()}
    return tracer().new_object(_SuperLU, shape=shape, _system=system, _call=call, **fields)


@implements(linalg.factorized)
def factorized(A: Any) -> Any:
    return types.MethodType(_SuperLU.solve, splu(A))


def _oriented(solve: Callable[[Atom, bool], Atom], rhs: Any, trans: Any, dtype: Any) -> Any:
    b = atom(dense_operand(rhs))
    if not np.can_cast(b.dtype, dtype):
        raise TypeError(f"Cannot cast array data from {b.dtype!r} to {dtype!r} safely")
    transposed, conjugated = {"N": (0, 0), "T": (1, 0), "H": (1, 1)}[concrete(trans).upper()]
    b = el.convert(b, dtype)
    x = solve(el.conjugate(b) if conjugated else b, bool(transposed))
    found = new_array(el.conjugate(x) if conjugated else x)
    return tracer().call(np.asmatrix, [found]) if type_of(rhs) is np.matrix else found


@implements(_SuperLU.solve)
def _solve_by_our_factors(self: Any, rhs: Any, trans: Any = "N") -> Any:
    system, values, ticket = parts_of(self)
    return _oriented(partial(system.solve, values, ticket), rhs, trans, values.dtype)


@implements(linalg.SuperLU.solve)
def _solve_by_their_factors(self: Any, rhs: Any, trans: Any = "N") -> Any:
    if not isinstance(self, linalg.SuperLU):
        raise Unsupported("compiled code has made the factors")
    tracer().pin_identity(self)

    def solve(b: Atom, transposed: bool) -> Atom:
        return reshape(SolveByObject(self, transposed)(as_columns(b, self.shape[0])), b.shape)

    return _oriented(solve, rhs, trans, self.solve(np.zeros(self.shape[0], bool)).dtype)
