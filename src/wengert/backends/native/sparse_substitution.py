"""Substitution with a sparse triangle. Each row needs the earlier ones, so it takes one thread."""

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.lapack import Memory, Workspace, writes
from wengert.backends.native.sweeps import Register
from wengert.ir import INT, Op
from wengert.primitives.patterns import Indices, Pattern, narrowed
from wengert.primitives.sparse_systems import SparseTriangularSolve


@writes(SparseTriangularSolve)
def _substitute(workspace: Workspace, op: Op, values: Memory, b: Memory, x: Memory) -> None:
    how, code, dtype = op.primitive, workspace.code, x.dtype
    assert isinstance(how, SparseTriangularSolve)
    pattern, lower = how.oriented
    starts, columns, places, pivots = (
        Memory(code, code.module.address_of(array, array.ctypes.data), array.dtype, array.shape)
        for array in _layout(pattern)
    )
    n, rest = pattern.shape[0], Register(code, dtype, 1)
    for count in workspace.range(0, n):
        i = count if lower else code.integer(n - 1) - count
        for k in workspace.range(0, x.shape[1], unroll=x.shape[1] == 1):
            rest.set(b[i, k])
            for step in workspace.range(starts[i], starts[i + 1]):
                pair = [values[places[step].to(INT)], x[columns[step].to(INT), k]]
                term = arithmetic.apply("multiply", dtype, pair)
                rest.set(arithmetic.apply("subtract", dtype, [rest.get(), term]))
            if not how.unit:
                rest.set(arithmetic.apply("divide", dtype, [rest.get(), values[pivots[i].to(INT)]]))
            x[i, k] = rest.get()


def _layout(pattern: Pattern) -> list[Indices]:
    """The starts, columns and places of the other entries, and the places of the diagonal."""
    others = np.flatnonzero(pattern.rows != pattern.columns)
    starts, columns, places = Pattern(
        pattern.shape, pattern.rows[others], pattern.columns[others]
    ).by_rows
    diagonal = np.arange(pattern.shape[0])
    numbers = others if places is None else others[places], pattern.locate(diagonal, diagonal)
    return [starts, columns, *(narrowed(x, pattern.size) for x in numbers)]
