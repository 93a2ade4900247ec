"""Kernels over the entries of a pattern. Each thread takes whole rows, so none share a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic, workers
from wengert.backends.native.addressing import Index, Lanes, Number, Size, constant, load, store
from wengert.backends.native.code import Function, Value, Variable
from wengert.backends.native.lapack import Memory, Workspace, writes
from wengert.backends.native.sharing import chunk_length, shared
from wengert.backends.native.sweeps import Register, across_lanes, vectors
from wengert.ir import INT, Op
from wengert.primitives.hashing import MULTIPLIER, VACANT, Probe
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_products import (
    FirstFactor,
    RowReduction,
    SampledMatmul,
    SparseMatmul,
    SparseProduct,
)

_AHEAD = 8  # Entries. A row of the dense operand is asked for this long before it is needed.
_WORK_PER_ENTRY = 12


def _embedded(code: Function, array: Any) -> Memory:
    return Memory(code, code.module.address_of(array, array.ctypes.data), array.dtype, array.shape)


class _Walk:
    """A pattern row by row."""

    def __init__(self, workspace: Workspace, pattern: Pattern) -> None:
        self.workspace, self.pattern, rows = workspace, pattern, pattern.by_rows
        self.starts, self.columns = (_embedded(workspace.code, x) for x in rows[:2])
        self.places = None if rows.places is None else _embedded(workspace.code, rows.places)

    @contextmanager
    def rows(self, work_per_entry: float) -> Iterator[tuple[Size, Size]]:
        """Each row, and the thread that has it."""
        m = self.pattern.shape[0]
        length = chunk_length(m, (self.pattern.size + m) * work_per_entry)
        with shared(self.workspace.code, m, length) as chunk:
            for i in self.workspace.range(chunk.start, chunk.start + chunk.length):
                yield i, chunk.thread

    def entries(self, i: Size, dense: Memory | None = None) -> Iterator[tuple[Value, Size]]:
        """In a `for` statement: the column and the place of each entry of a row."""
        for step in self.workspace.range(self.starts[i], self.starts[i + 1]):
            assert isinstance(step, Value)
            if dense is not None:
                self._prefetch(dense, step + _AHEAD)
            yield self.columns[step].to(INT), self.places[step].to(INT) if self.places else step

    def _prefetch(self, dense: Memory, step: Value) -> None:
        code, width = dense.code, dense.shape[1]
        if isinstance(width, int) and width * dense.dtype.itemsize >= 32:
            column = self.columns[(step < self.pattern.size).select(step, 0)].to(INT)
            row = dense.part(column).pointer
            for offset in range(0, min(width * dense.dtype.itemsize, 256), 64):
                line = code.once(f"getelementptr i8, ptr {row}, i64 {offset}")
                code.invoke("llvm.prefetch.p0", "void", f"ptr {line}", "i32 0", "i32 3", "i32 1")


def _add_product(total: Register, dtype: np.dtype[Any], a: Number, b: Number) -> None:
    term = arithmetic.apply("multiply", dtype, [a, b])
    total.set(arithmetic.apply("add", dtype, [total.get(), term]))


def _zeroed(code: Function, dtype: np.dtype[Any], width: int = 1) -> Register:
    total = Register(code, dtype, width)
    total.set(constant(code, 0, dtype))
    return total


def _lanes_and_work(k: Size, dtype: np.dtype[Any]) -> tuple[int, int]:
    """How many columns of a dense operand to take at once, and the work for each entry."""
    count = k if isinstance(k, int) else 8
    width = 1 if dtype.kind != "f" else min(16, 1 << (count - 1).bit_length())
    return width, _WORK_PER_ENTRY + 2 * count


@writes(SparseMatmul)
def _matmul(workspace: Workspace, op: Op, values: Memory, x: Memory, y: Memory) -> None:
    assert isinstance(op.primitive, SparseMatmul)
    code, dtype, walk = workspace.code, y.dtype, _Walk(workspace, op.primitive.pattern)
    width, work = _lanes_and_work(x.shape[1], dtype)
    with walk.rows(work) as (i, _):

        def strip(at: Index, lanes: Lanes) -> None:
            total = _zeroed(code, dtype, width)
            for j, place in walk.entries(i, x):
                _add_product(total, dtype, values[place], load(x.part(j).pointer, dtype, at, lanes))
            store(y.part(i).pointer, at, total.get(), lanes)

        vectors(code, x.shape[1], width, strip)


@writes(SampledMatmul)
def _sampled(workspace: Workspace, op: Op, u: Memory, v: Memory, values: Memory) -> None:
    assert isinstance(op.primitive, SampledMatmul)
    code, dtype, walk = workspace.code, u.dtype, _Walk(workspace, op.primitive.pattern)
    width, work = _lanes_and_work(u.shape[1], dtype)
    width = min(width, 32 // dtype.itemsize)
    with walk.rows(work) as (i, _):
        for j, place in walk.entries(i, v):
            total = _zeroed(code, dtype, width)

            def strip(at: Index, lanes: Lanes, j: Value = j, total: Register = total) -> None:
                pair = (load(x.pointer, dtype, at, lanes) for x in (u.part(i), v.part(j)))
                _add_product(total, dtype, *pair)

            vectors(code, u.shape[1], width, strip, unroll=True)
            values[place] = across_lanes("add", dtype, total.get(), width)


@writes(RowReduction)
def _reduce(workspace: Workspace, op: Op, values: Memory, y: Memory) -> None:
    assert isinstance(op.primitive, RowReduction)
    combine, walk = op.primitive.combine, _Walk(workspace, op.primitive.pattern)
    dtype = np.result_type(y.dtype, float) if y.dtype.kind in "fc" else y.dtype
    with walk.rows(_WORK_PER_ENTRY) as (i, _):
        total = _zeroed(workspace.code, dtype)
        if combine != "add":
            with workspace.code.when((first := walk.starts[i]) < walk.starts[i + 1]):
                place = walk.places[first].to(INT) if walk.places else first
                total.set(arithmetic.convert(values[place], dtype))
        for _j, place in walk.entries(i):
            term = arithmetic.convert(values[place], dtype)
            total.set(arithmetic.apply(combine, dtype, [total.get(), term]))
        y[i] = total.get()


@contextmanager
def _rows_of_triples(workspace: Workspace, op: Op) -> Iterator[tuple[Size, Memory, list[_Walk]]]:
    """Each row of `A` and `C`, a dense row to work in, and the three patterns."""
    how = op.primitive
    assert isinstance(how, SparseProduct | FirstFactor)
    walks = [_Walk(workspace, pattern) for pattern in (how.a, how.b, how.c)]
    dense = workspace.scratch((workers.thread_count(), how.c.shape[1] + 16), op.result.dtype)
    with walks[0].rows(_WORK_PER_ENTRY * (1 + how.b.size / how.b.shape[0])) as (i, thread):
        yield i, dense.part(thread), walks


@writes(SparseProduct)
def _product(workspace: Workspace, op: Op, a: Memory, b: Memory, c: Memory) -> None:
    with _rows_of_triples(workspace, op) as (i, row, (in_a, in_b, in_c)):
        for j, _ in in_c.entries(i):
            row[j] = 0
        for k, left in in_a.entries(i):
            factor = a[left]
            for j, right in in_b.entries(k):
                term = arithmetic.apply("multiply", c.dtype, [factor, b[right]])
                row[j] = arithmetic.apply("add", c.dtype, [row[j], term])
        for j, place in in_c.entries(i):
            c[place] = row[j]


@writes(FirstFactor)
def _first_factor(workspace: Workspace, op: Op, c: Memory, b: Memory, a: Memory) -> None:
    with _rows_of_triples(workspace, op) as (i, row, (in_a, in_b, in_c)):
        for j, place in in_c.entries(i):
            row[j] = c[place]
        for k, left in in_a.entries(i):
            total = _zeroed(workspace.code, a.dtype)
            for j, right in in_b.entries(k):
                _add_product(total, a.dtype, row[j], b[right])
            a[left] = total.get()


@writes(Probe)
def _probe(workspace: Workspace, op: Op, table: Memory, *stacks: Memory) -> None:
    code, (size,) = workspace.code, table.shape
    assert isinstance(size, int)
    slot = Variable(code, INT)
    for keys, slots in workspace.problems(len(stacks[0].shape), *stacks):
        key, found = keys[()], code.fresh("found")
        slot.set(((key.bits(np.uint64) * MULTIPLIER) >> 65 - size.bit_length()).bits(INT))
        with code.counting(size, end=found):
            held = table[slot.get()]
            code.leave_if(held.equals(key) | held.equals(VACANT), found)
            slot.set((slot.get() + 1) & (size - 1))
        slots[()] = slot.get()
