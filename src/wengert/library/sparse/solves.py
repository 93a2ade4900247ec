"""`scipy.sparse.linalg`: direct solves, norms and powers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from wengert.ir import Atom
from wengert.library.linalg.checks import require
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.sparse import reductions, superlu  # noqa: F401  (It registers its rules.)
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked, placed
from wengert.library.sparse.objects import as_matrix, dense_operand, is_sparse, new, read
from wengert.library.sparse.products import matrix_power
from wengert.library.sparse.systems import System, require_right_side, require_square
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_solves import SINGULAR
from wengert.primitives.structure import reshape


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    """An ordering changes only the rounding, and we keep our own."""
    matrix = as_matrix(A, sparse.csc_array).summed()
    require_square(matrix.frame.shape)
    right = read(b) if is_sparse(b) else atom(dense_operand(b))
    if isinstance(right, Matrix) and right.frame.shape[1:] in ((), (1,)):
        right = right.dense()
    dtype = np.result_type(np.result_type(matrix.dtype, np.float32), right.dtype)
    size, values = min(matrix.frame.shape[0], 1), matrix.astype(dtype).values
    one = sparse.eye_array(size, dtype=dtype, format="csc")
    linalg.spsolve(one, np.ones(size, dtype), concrete(permc_spec), False)  # For its errors.
    if isinstance(right, Matrix):
        system = System.here(matrix.pattern)
        ticket = system.factor(values)
        is_regular = el.not_equal(ticket, SINGULAR)
        require(is_regular, "a matrix is not singular", RuntimeError, "Factor is exactly singular")
        is_compressed = matrix.frame.format in ("csr", "csc")
        cls = matrix.frame.cls if is_compressed else sparse.csc_array
        blocks = _by_blocks(
            lambda b: system.solve(values, ticket, b), matrix.pattern, right.astype(dtype), cls
        )
        return new(blocks)
    # SciPy factors the transpose of a CSR matrix, which can decide whether a pivot is exactly 0.
    is_by_rows = matrix.frame.format == "csr"
    system = System.here(matrix.pattern.transposed if is_by_rows else matrix.pattern)
    x = system.solve(values, system.factor(values, True), el.convert(right, dtype), is_by_rows)
    return new_array(reshape(x, x.shape[:1]) if x.shape[1:] == (1,) else x)


def _by_blocks(solve: Callable[[Atom], Atom], pattern: Pattern, b: Matrix, cls: Any) -> Matrix:
    """`A⁻¹ B`. Unconnected blocks of `A` share right sides, so a sparse inverse stays sparse."""
    require_right_side(b.frame.shape, n := pattern.shape[0])
    graph = pattern.matrix(np.ones(pattern.size, bool))
    count, block = csgraph.connected_components(graph, directed=False)

    def flags(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
        return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)

    touched = flags(block[b.pattern.rows], b.pattern.columns, (count, b.frame.shape[1]))
    sides = Frame.of(touched)[0].pattern  # The columns that each block needs, side by side.
    width = int(np.diff(touched.indptr).max(initial=0))
    reached = cls(flags(np.arange(n), block, (n, count)) @ touched)
    reached.sort_indices()
    frame = Frame.of(reached)[0]

    def places(entries: Pattern) -> Any:
        own = block[entries.rows]
        side = sides.locate(own, entries.columns) - touched.indptr[own]
        return entries.rows.astype(np.int64) * width + side

    x = solve(reshape(placed(b.values, places(b.pattern), n * width), (n, width)))
    return Matrix.pruned(frame, picked(reshape(x, (n * width,)), places(frame.pattern)))


@implements(linalg.inv)
def inv(A: Any) -> Any:
    matrix = read(A)
    eye = tracer().call(sparse.eye_array, matrix.frame.shape[:1], {"dtype": matrix.dtype})
    return spsolve(A, eye)


_NORMS_ARE_DOUBLE = linalg.norm(sparse.eye_array(1, dtype=int, format="csr"), 1).dtype == float


@implements(linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    matrix, ord, axis = read(x).summed(), concrete(ord), concrete(axis)
    axes = np.lib.array_utils.normalize_axis_tuple((0, 1) if axis is None else axis, 2)
    if len(matrix.frame.shape) != 2 or (len(axes) == 2 and ord in (2, -2, "nuc")):
        raise Unsupported("it needs singular values, or the array is not a matrix")
    is_frobenius = len(axes) == 2 and ord in (None, "fro", "f")
    if _NORMS_ARE_DOUBLE and not is_frobenius and np.can_cast(matrix.dtype, float):  # SciPy 1.18
        matrix = matrix.astype(np.dtype(float))
    along, sizes = axes[0] if len(axes) == 1 else None, matrix.mapped(np.abs)
    inexact = matrix.astype(np.result_type(matrix.dtype, 1.0))
    summable = sizes.astype(np.zeros(0, sizes.dtype).sum().dtype)
    if ord in (None, 2) or is_frobenius:
        return root_of_squares(result(reductions.total(inexact.mapped(squared_magnitude), along)))
    if along is None:
        sums = new_array(reductions.total(summable, axes[{1: 0, np.inf: 1}[abs(ord)]]))
        return sums.max() if ord > 0 else sums.min()
    if abs(ord) == np.inf:
        return result(reductions.extremum("max" if ord > 0 else "min", sizes, along))
    if ord in (0, 1):
        terms = summable if ord else sizes.mapped(lambda x: (x != 0) * 1)
        return result(reductions.total(terms, along))
    total = new_array(reductions.total(inexact.mapped(lambda x: abs(x) ** ord), along))
    of_empty_line = 0 if ord > 0 else np.inf
    return np.where(total == 0, of_empty_line, np.where(total == 0, 1, total) ** (1 / ord))


implements(linalg.matrix_power)(matrix_power)
