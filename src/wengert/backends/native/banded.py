"""Banded factors and solves. LAPACK calls BLAS for each column, so we sweep narrow bands."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Complex,
    Index,
    Lanes,
    Number,
    Size,
    choose,
    constant,
    load,
    parts,
    store,
)
from wengert.backends.native.code import Value
from wengert.backends.native.lapack import Memory, Workspace, call, writes
from wengert.backends.native.sweeps import sweep
from wengert.ir import Op
from wengert.primitives.banded import BandedCholesky, BandedLU, BandedSolve, BandedTriangularSolve
from wengert.primitives.buffers import static

_WIDEST_SWEPT = 13  # Diagonals of the factors.


def _neighbours(band: Memory, j: Size, count: int, direction: int = 1) -> Iterator[int]:
    """In a `for` statement: each k up to `count` for which `j + k * direction` is in the matrix."""
    for k in range(1, count + 1):
        with band.code.when(band.code.integer(j + k * direction).below(band.shape[0])):
            yield k


@writes(BandedLU)
def _lu(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    assert isinstance(op.primitive, BandedLU)
    below, above = op.primitive.below, op.primitive.above
    n, width, dtype = stacks[0].shape[-2], 2 * below + above + 1, stacks[0].dtype
    is_narrow = width <= _WIDEST_SWEPT
    for band, factors, swaps in workspace.problems(len(stacks[0].shape) - 2, *stacks):
        for j in workspace.range(0, n):
            for k in workspace.range(0, below, is_narrow):
                factors[j, k] = 0
            for k in workspace.range(below, width, is_narrow):
                is_inside = workspace.code.integer(j + k - below - above).below(n)
                zero = constant(workspace.code, 0, dtype)
                factors[j, k] = choose(is_inside, band[j, k - below], zero)
        if is_narrow:
            for j in workspace.range(0, n):
                _eliminate(factors, swaps, j, below, below + above)
        else:
            workspace.call("gbtrf", dtype, n, n, below, above, factors, width, swaps)


def _eliminate(a: Memory, swaps: Memory, j: Size, below: int, main: int) -> None:
    """One step of LU. The entry in row `j + i` and column `j + k` is `a[j + k, main + i - k]`."""
    code, dtype = a.code, a.dtype

    def size(z: Number) -> Value:
        return abs(z.re) + abs(z.im) if isinstance(z, Complex) else abs(z)

    largest, best = size(a[j, main]), code.constant(0)
    for i in range(1, below + 1):
        candidate = size(a[j, main + i])
        is_larger = candidate > largest
        largest, best = (
            is_larger.select(candidate, largest),
            is_larger.select(code.constant(i), best),
        )
    swaps[j] = j + best + 1
    with code.when(best.differs(0)):
        a[j, main], a[j, main + best] = a[j, main + best], a[j, main]
        for k in _neighbours(a, j, main):
            here, there = (j + k, main - k), (j + k, best + (main - k))
            a[here], a[there] = a[there], a[here]
    with code.when(largest.differs(0)):
        multipliers = [
            arithmetic.apply("divide", dtype, [a[j, main + i], a[j, main]])
            for i in range(1, below + 1)
        ]
        for i, multiplier in enumerate(multipliers, 1):
            a[j, main + i] = multiplier
        for k in _neighbours(a, j, main):
            for i, multiplier in enumerate(multipliers, 1):
                entry = j + k, main + i - k
                a[entry] = arithmetic.less_product(dtype, a[entry], multiplier, a[j + k, main - k])


@writes(BandedCholesky)
def _cholesky(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    n, width, dtype = stacks[0].shape[-2], static(op.operands[0].shape[-1]), stacks[0].dtype
    for band, a, failed in workspace.problems(len(stacks[0].shape) - 2, *stacks):
        workspace.copy(a, band)
        if 2 * width - 1 > _WIDEST_SWEPT:
            failed[()] = workspace.call("pbtrf", dtype, "L", n, width - 1, a, width)
            continue
        failed[()] = 0
        for j in workspace.range(0, n):
            square = parts(a[j, 0])[0]
            with workspace.code.when((square <= 0) & failed[()].equals(0), rarely=True):
                failed[()] = j + 1
            a[j, 0] = root = square.intrinsic("sqrt")
            for i in _neighbours(a, j, width - 1):
                a[j, i] = left = arithmetic.apply(
                    "divide", dtype, [a[j, i], arithmetic.convert(root, dtype)]
                )
                for k in range(1, i + 1):
                    z = a[j, k]
                    z = Complex(z.re, -z.im) if isinstance(z, Complex) else z
                    a[j + k, i - k] = arithmetic.less_product(dtype, a[j + k, i - k], left, z)


class _Rows:
    """Operations on whole rows of the right-hand sides, several columns at once."""

    def __init__(self, x: Memory) -> None:
        self.x, self.dtype = x, x.dtype
        count = x.shape[1]
        is_wide = x.dtype.kind == "f" and (isinstance(count, Value) or count >= 8)
        self.width = 8 if is_wide else 1

    def _update(self, rows: list[Size], change: Any) -> None:
        """Replace the entries of some rows by `change(*entries)`, as far as its results go."""
        pointers = [self.x.part(i).pointer for i in rows]

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            entries = [load(pointer, self.dtype, index[0], lanes) for pointer in pointers]
            for pointer, number in zip(pointers, change(*entries)):
                store(pointer, index[0], number, lanes)

        sweep(self.x.code, self.x.shape[1:], self.width, visit, unroll=self.x.shape[1] == 1)

    def subtract(self, i: Size, factor: Number, j: Size) -> None:
        self._update([i, j], lambda a, b: [arithmetic.less_product(self.dtype, a, factor, b)])

    def divide(self, i: Size, pivot: Number) -> None:
        # The reciprocal does not wait for the previous row, as a quotient would.
        one = constant(self.x.code, 1, self.dtype)
        factor = arithmetic.apply("divide", self.dtype, [one, pivot])
        self._update([i], lambda a: [arithmetic.apply("multiply", self.dtype, [a, factor])])

    def swap(self, i: Size, j: Value) -> None:
        with self.x.code.when(j.differs(i) & j.below(self.x.shape[0])):
            self._update([i, j], lambda a, b: [b, a])

    def apply_column(
        self, band: Memory, j: Size, main: int, count: int, direction: int, transposed: bool
    ) -> None:
        """Eliminate with the entries of column `j` that are below the diagonal, or above it."""
        for k in _neighbours(band, j, count, direction):
            i = j + k * direction
            target, source = (j, i) if transposed else (i, j)
            self.subtract(target, band[j, main + k * direction], source)


def _columns_in_order(workspace: Workspace, n: Size, forwards: bool) -> Iterator[Size]:
    for step in workspace.range(0, n):
        yield step if forwards else n - 1 - step


def _substitute(
    workspace: Workspace, band: Memory, x: Memory, count: int, lower: bool, transposed: bool
) -> None:
    """Solve with a triangle that has `count` diagonals beside the main one."""
    rows, (main, direction) = _Rows(x), (0, 1) if lower else (count, -1)
    for j in _columns_in_order(workspace, x.shape[0], lower != transposed):
        if not transposed:
            rows.divide(j, band[j, main])
        rows.apply_column(band, j, main, count, direction, transposed)
        if transposed:
            rows.divide(j, band[j, main])


def _by_columns(workspace: Workspace, op: Op, *stacks: Memory) -> Iterator[list[Memory]]:
    """In a `for` statement: each problem's operands, with `b` column-major for LAPACK to change."""
    columns = workspace.scratch(op.result.shape[:-3:-1], op.result.dtype)
    for a, b, *factors, x in workspace.problems(op.result.ndim - 2, *stacks):
        workspace.copy_transposed(columns, b)
        yield [a, columns, *factors]
        workspace.copy_transposed(x, columns)


@writes(BandedSolve)
def _solve(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    how, dtype, (n, count) = op.primitive, op.result.dtype, stacks[1].shape[-2:]
    assert isinstance(how, BandedSolve)
    main = how.below + how.above
    if (width := main + how.below + 1) > _WIDEST_SWEPT:
        sizes = "NT"[how.transposed], n, how.below, how.above, count
        for _, x, factors, swaps in _by_columns(workspace, op, *stacks):
            workspace.call("gbtrs", dtype, *sizes, factors, width, swaps, x, n)
        return
    for _, b, factors, swaps, x in workspace.problems(op.result.ndim - 2, *stacks):
        workspace.copy(x, b)
        rows = _Rows(x)
        if how.transposed:
            _substitute(workspace, factors, x, main, lower=False, transposed=True)
        for j in _columns_in_order(workspace, n, not how.transposed):
            if not how.transposed:
                rows.swap(j, swaps[j].to(np.int64) - 1)
            rows.apply_column(factors, j, main, how.below, 1, how.transposed)
            if how.transposed:
                rows.swap(j, swaps[j].to(np.int64) - 1)
        if not how.transposed:
            _substitute(workspace, factors, x, main, lower=False, transposed=False)


@writes(BandedTriangularSolve)
def _triangular_solve(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    how, dtype, (n, count) = op.primitive, op.result.dtype, stacks[1].shape[-2:]
    assert isinstance(how, BandedTriangularSolve)
    width = static(op.operands[0].shape[-1])
    if width > _WIDEST_SWEPT:
        flags = "UL"[how.lower], "NT"[how.transposed], "N"
        for band, x in _by_columns(workspace, op, *stacks):
            for k in workspace.range(0, count):
                call(workspace.code, "tbsv", dtype, *flags, n, width - 1, band, width, x.part(k), 1)
        return
    for band, b, x in workspace.problems(op.result.ndim - 2, *stacks):
        workspace.copy(x, b)
        _substitute(workspace, band, x, width - 1, how.lower, how.transposed)
