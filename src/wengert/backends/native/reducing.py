"""Sums, products and extrema. A long one is done in chunks, whose results are then combined."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    Size,
    choose,
    constant,
    flatten,
    load,
    product,
    store,
)
from wengert.backends.native.elements import Elements, Flat
from wengert.backends.native.kernels import Kernels
from wengert.backends.native.lapack import Workspace
from wengert.backends.native.sweeps import (
    Cut,
    Register,
    across_lanes,
    is_of_points,
    is_tiny,
    shared_sweep,
    sweep,
    vectors,
    width_for,
)
from wengert.ir import Op
from wengert.primitives.reductions import Extremum, Product
from wengert.primitives.structure import Sum, kept_axes

_FEWEST_ROWS_IN_CHUNK = 32
_LONGEST_HELD = 16


class Reduction:
    def __init__(self, kernels: Kernels, workspace: Workspace, op: Op) -> None:
        self.kernels, self.workspace, self.code = kernels, workspace, kernels.code
        (self.x,), self.y = op.operands, op.result
        self.axes, self.name, self.start = _described(op)
        self.shape, self.kept = kernels.places.shape(self.x), kept_axes(self.x, self.axes)
        self.work = kernels.plan.work(op)

    def write(self, target: str) -> None:
        n = self.shape[-1] if self.shape else 0
        if list(self.kept) == [self.x.ndim - 1] and isinstance(n, int) and 0 < n <= _LONGEST_HELD:
            self._by_short_rows(target, n)
        elif self.axes == (self.x.ndim - 2,) and is_of_points(self.shape):
            self._by_lines(target)
        elif self.kept and self.kept[-1] == self.x.ndim - 1:
            self._by_rows(target)
        elif self.axes == (self.x.ndim - 1,) and is_of_points(self.shape):
            self._by_points(target)
        else:
            self._by_lines(target)
        self.workspace.close()

    def _combine(self, dtype: np.dtype[Any], *terms: Number) -> Number:
        return arithmetic.apply(self.name, dtype, terms)

    def _accumulate(self, total: Register, dtype: np.dtype[Any], at: Any, lanes: Lanes) -> None:
        term = arithmetic.convert(self.kernels.element(self.x, at, lanes), dtype)
        old, mask = total.get(), lanes.mask()
        new = self._combine(dtype, old, term)
        total.set(choose(mask, new, old) if mask else new)

    def _working_dtype(self) -> np.dtype[Any]:
        """Summed in double precision, float32 is as accurate as NumPy's pairwise sum."""
        is_sum = self.name == "add" and self.x.is_inexact
        return np.result_type(self.x.dtype, np.float64) if is_sum else self.x.dtype

    def _started(self, dtype: np.dtype[Any], width: int) -> Register:
        total = Register(self.code, dtype, width)
        total.set(constant(self.code, self.start, dtype))
        return total

    def _by_lines(self, target: str) -> None:
        """The lanes run along the last of the axes that are reduced."""
        x, y, code, shape = self.x, self.y, self.code, self.shape
        flat = not self.kept and self.kernels.plan.is_flat(x) and not is_tiny(shape)
        inner = [product(shape)] if flat else [shape[axis] for axis in self.axes]
        dtype = self._working_dtype()
        width, order = width_for(inner, x.dtype), np.argsort([*self.kept, *self.axes])
        cut = Cut(inner, self.work if y.type.size == 1 else 0)
        partial = self.workspace.scratch((cut.chunks,), dtype) if cut.chunks > 1 else None

        def line(outer: tuple[Index, ...], scalar: Lanes) -> None:
            def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
                both = (*outer, *index)
                at = Flat(*index) if flat else tuple(both[k] for k in order)
                self._accumulate(total, dtype, at, lanes)

            with cut.each(code) as chunk:
                total = self._started(dtype, width)
                cut.sweep(code, chunk, width, visit)
                number = across_lanes(self.name, dtype, total.get(), width)
                if partial:
                    partial[chunk.number] = number
            if partial:
                total = self._started(dtype, 1)
                for k in self.workspace.range(0, cut.chunks):
                    total.set(self._combine(dtype, total.get(), partial[k]))
                number = total.get()
            place = flatten(outer, self.kernels.places.shape(y), scalar)
            store(target, place, arithmetic.convert(number, y.dtype), scalar)

        work = self.work * _size(inner)
        shared_sweep(code, self.kernels.places.shape(y), 1, line, work, unroll=is_tiny(shape))

    def _by_points(self, target: str) -> None:
        """Each result has a few terms, so the lanes run along the results."""
        (*outer, few), dtype = self.shape, self._working_dtype()
        assert isinstance(few, int)

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            total, elements = constant(self.code, self.start, dtype), Elements(self.kernels.places)
            for k in range(few):
                term = elements.at(self.x, (*index, Index(offset=k)), lanes)
                total = self._combine(dtype, total, arithmetic.convert(term, dtype))
            place = flatten(index, outer, lanes)
            store(target, place, arithmetic.convert(total, self.y.dtype), lanes)

        shared_sweep(self.code, outer, width_for(outer, dtype), visit, self.work * few)

    def _by_short_rows(self, target: str, n: int) -> None:
        """The result stays in registers. In memory, each row would wait for the one before."""
        code, dtype = self.code, self.y.dtype
        width = width_for([_LONGEST_HELD, n], dtype)
        cut = Cut(self.shape[:-1], self.work * n)
        partial = self.workspace.scratch((cut.chunks, n), dtype) if cut.chunks > 1 else None

        def each_part(visit: Callable[[Register, Index, Lanes], None]) -> None:
            vectors(code, n, width, lambda j, lanes: visit(totals[j.offset], j, lanes), unroll=True)

        def row(at: tuple[Index, ...], _: Lanes) -> None:
            each_part(lambda total, j, lanes: self._accumulate(total, dtype, (*at, j), lanes))

        with cut.each(code) as chunk:
            totals = {j: self._started(dtype, width) for j in range(0, n, width)}
            cut.sweep(code, chunk, 1, row, unroll=is_tiny(self.shape))
            own = partial.part(chunk.number).pointer if partial else target
            each_part(lambda total, j, lanes: store(own, j, total.get(), lanes))
        if partial:
            combine_rows(self.workspace, self.name, partial, target)

    def _by_rows(self, target: str) -> None:
        """Combine whole rows into the result, so that memory is read in order."""
        y, code, size = self.y, self.code, self.y.type.size
        cut = Cut(self.shape, self.work)
        if cut.chunks > 1 and cut.axis not in self.kept:
            cut = Cut(self.shape, self.work, _FEWEST_ROWS_IN_CHUNK)
        if cut.chunks == 1 or cut.axis in self.kept:
            self._start_rows(target)
            with cut.each(code) as chunk:
                self._sweep_rows(cut, chunk, target)
            return
        assert size is not None
        partial = self.workspace.scratch((cut.chunks, size), y.dtype)
        with cut.each(code) as chunk:
            self._start_rows(own := partial.part(chunk.number).pointer)
            self._sweep_rows(cut, chunk, own)
        combine_rows(self.workspace, self.name, partial, target)

    def _start_rows(self, target: str) -> None:
        start = constant(self.code, self.start, self.y.dtype)
        self.kernels.fill(target, self.y, True, lambda *_: start, work=0)

    def _sweep_rows(self, cut: Cut, chunk: Any, target: str) -> None:
        y, width = self.y, width_for(self.shape, self.x.dtype)
        extents = self.kernels.places.shape(y)

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            place = flatten([index[axis] for axis in self.kept], extents, lanes)
            terms = load(target, y.dtype, place, lanes), self.kernels.element(self.x, index, lanes)
            store(target, place, self._combine(y.dtype, *terms), lanes)

        cut.sweep(self.code, chunk, width, visit)


def combine_rows(workspace: Workspace, name: str, rows: Any, target: str) -> None:
    """Combine the results of the chunks, in order."""
    (count, size), dtype = rows.shape, rows.dtype

    def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
        total = Register(workspace.code, dtype, lanes.width)
        total.set(load(rows.pointer, dtype, index[0], lanes))
        for k in workspace.range(1, count):
            term = load(rows.part(k).pointer, dtype, index[0], lanes)
            total.set(arithmetic.apply(name, dtype, [total.get(), term]))
        store(target, index[0], total.get(), lanes)

    sweep(workspace.code, [size], width_for([size], dtype), visit, unroll=False)


def _size(shape: Sequence[Size]) -> int:
    """0 if it is not known."""
    return math.prod(n if isinstance(n, int) else 0 for n in shape)


def _described(op: Op) -> tuple[tuple[int, ...], str, Any]:
    """The axes, the primitive that combines two terms, and its neutral element."""
    primitive, dtype = op.primitive, op.result.dtype
    if isinstance(primitive, Sum):
        return primitive.axes, "add", 0
    if isinstance(primitive, Product):
        return (primitive.axis,), "multiply", 1
    assert isinstance(primitive, Extremum)
    limits: tuple[Any, Any] = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    if primitive.largest:
        return primitive.axes, "maximum", limits[0]
    return primitive.axes, "minimum", limits[1]
