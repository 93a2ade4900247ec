"""Cholesky, LU and triangular solves: loops of our own for small matrices, and else LAPACK."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import Complex, Number, Size, choose, constant, parts
from wengert.backends.native.code import Value, Variable
from wengert.backends.native.lapack import C_INT, Memory, Workspace, call, writes
from wengert.ir import INT, Op
from wengert.primitives.factorisations import LU, Cholesky, RowOrder
from wengert.primitives.substitution import TriangularSolve

_LARGEST_UNROLLED = 4
_LARGEST_INLINE = 12  # Beyond this, LAPACK repays the cost of a call.

Range = Callable[[Size, Size], Iterator[Size]]


def _own_loops(workspace: Workspace, *sizes: Size) -> Range | None:
    """How to loop over matrices of these sizes, or None if they are for LAPACK."""
    largest = max(n if isinstance(n, int) else _LARGEST_INLINE + 1 for n in sizes)
    if largest > _LARGEST_INLINE:
        return None
    return partial(workspace.range, unroll=largest <= _LARGEST_UNROLLED)


def _divided(dtype: np.dtype[Any], a: Number, b: Number) -> Number:
    return arithmetic.apply("divide", dtype, [a, arithmetic.convert(b, dtype)])


def _conjugate(z: Number) -> Number:
    return Complex(z.re, -z.im) if isinstance(z, Complex) else z


def _swap(array: Memory, here: Any, there: Any) -> None:
    array[here], array[there] = array[there], array[here]


@writes(Cholesky)
def _cholesky(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    n, dtype = stacks[0].shape[-1], stacks[0].dtype
    each = _own_loops(workspace, n)
    for a, factor, failed in workspace.problems(len(stacks[0].shape) - 2, *stacks):
        for i in (each or workspace.range)(0, n):
            for j in (each or workspace.range)(0, i + 1):
                factor[i, j] = a[i, j]
            for j in (each or workspace.range)(i + 1, n):
                factor[i, j] = 0
        if each is None:
            failed[()] = workspace.call("potrf", dtype, "U", n, factor, n)
            continue
        failed[()] = 0
        for k in each(0, n):
            square = parts(factor[k, k])[0]
            is_first = (square <= 0) & failed[()].equals(0)
            failed[()] = is_first.select(k + 1, failed[()])
            factor[k, k] = root = square.intrinsic("sqrt")
            for i in each(k + 1, n):
                factor[i, k] = left = _divided(dtype, factor[i, k], root)
                for j in each(k + 1, i + 1):
                    above = _conjugate(factor[j, k])
                    factor[i, j] = arithmetic.less_product(dtype, factor[i, j], left, above)


@writes(LU)
def _lu(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    *stack, m, n = op.operands[0].shape
    assert isinstance(m, int) and isinstance(n, int)
    dtype, steps = stacks[0].dtype, min(m, n)
    if each := _own_loops(workspace, m, n):
        for a, packed, swaps in workspace.problems(len(stack), *stacks):
            workspace.copy(packed, a)
            for k in each(0, steps):
                _eliminate(each, packed, swaps, k)
        return
    columns, pivots = workspace.scratch((n, m), dtype), workspace.scratch((steps,), C_INT)
    for a, packed, swaps in workspace.problems(len(stack), *stacks):
        workspace.copy_transposed(columns, a)
        workspace.call("getrf", dtype, m, n, columns, m, pivots)
        workspace.copy_transposed(packed, columns)
        for k in workspace.range(0, steps):
            swaps[k] = pivots[k] - 1


def _eliminate(each: Range, a: Memory, swaps: Memory, k: Size) -> None:
    """One step of LU. Like LAPACK, it takes the first largest of |Re| + |Im| for the pivot."""
    (m, n), code, dtype = a.shape, a.code, a.dtype

    def size(z: Number) -> Value:
        return abs(z.re) + abs(z.im) if isinstance(z, Complex) else abs(z)

    largest, best = Variable(code, size(a[k, k]).dtype), Variable(code, INT)
    largest.set(size(a[k, k]))
    best.set(k)
    for i in each(k + 1, m):
        candidate = size(a[i, k])
        is_larger = candidate > largest.get()
        largest.set(is_larger.select(candidate, largest.get()))
        best.set(is_larger.select(i, best.get()))
    swaps[k] = row = best.get()
    with code.when(row.differs(k)):
        for j in each(0, n):
            _swap(a, (k, j), (row, j))
    pivot = choose(largest.get().equals(0), constant(code, 1, dtype), a[k, k])
    for i in each(k + 1, m):
        a[i, k] = multiplier = _divided(dtype, a[i, k], pivot)
        for j in each(k + 1, n):
            a[i, j] = arithmetic.less_product(dtype, a[i, j], multiplier, a[k, j])


@writes(RowOrder)
def _row_order(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    steps, count = stacks[0].shape[-1], stacks[1].shape[-1]
    each = _own_loops(workspace, count) or workspace.range
    for swaps, order in workspace.problems(len(stacks[0].shape) - 1, *stacks):
        for i in each(0, count):
            order[i] = i
        for i in each(0, steps):
            j = swaps[i]
            _swap(order, i, j.below(count).select(j, (j < 0).select(j.like(0), count - 1)))


@writes(TriangularSolve)
def _triangular_solve(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    how, code, dtype = op.primitive, workspace.code, stacks[0].dtype
    assert isinstance(how, TriangularSolve)
    n, k = stacks[1].shape[-2:]
    each = _own_loops(workspace, n, k)
    half, unit = "U" if how.lower else "L", "U" if how.unit else "N"
    for a, b, x in workspace.problems(len(stacks[0].shape) - 2, *stacks):
        workspace.copy(x, b)
        if each:
            _substitute(each, how, a, x)
        elif k == 1:
            call(code, "trsv", dtype, half, "N" if how.transposed else "T", unit, n, a, n, x, 1)
        else:
            flags = ("R", half, "T" if how.transposed else "N", unit)
            with code.when(code.integer(k) > 0):
                call(code, "trsm", dtype, *flags, k, n, 1.0, a, n, x, k)


def _substitute(each: Range, how: TriangularSolve, a: Memory, x: Memory) -> None:
    (n, k), dtype = x.shape, x.dtype

    def row(step: Size) -> Size:
        return step if how.lower != how.transposed else n - 1 - step

    for step in each(0, n):
        i = row(step)
        for earlier in each(0, step):
            j = row(earlier)
            entry = a[j, i] if how.transposed else a[i, j]
            for c in each(0, k):
                x[i, c] = arithmetic.less_product(dtype, x[i, c], entry, x[j, c])
        if not how.unit:
            for c in each(0, k):
                x[i, c] = _divided(dtype, x[i, c], a[i, i])
