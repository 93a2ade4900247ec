"""Matrix products. BLAS copies its operands into panels, which a narrow product cannot repay."""

import math
from collections.abc import Callable

from wengert.backends.native import blas
from wengert.backends.native.addressing import Index, Lanes, Size, flatten, load, store
from wengert.backends.native.code import Value, Variable
from wengert.backends.native.fusion import is_narrow, is_short
from wengert.backends.native.kernels import Kernels
from wengert.backends.native.lapack import Workspace
from wengert.backends.native.processor import processor
from wengert.backends.native.reducing import combine_rows
from wengert.backends.native.sharing import chunk_length, shared
from wengert.backends.native.sweeps import shared_sweep, sweep, vectors
from wengert.ir import Op
from wengert.primitives.buffers import static

_TILE_ROWS = 6  # Of two registers each: twelve, of the sixteen that AVX2 has.
_LONGEST_PASS = 256  # Along the inner axis, so that each tile finds the rows still in the cache.


def write(kernels: Kernels, workspace: Workspace, target: str, op: Op) -> None:
    b = op.operands[1]
    if is_narrow(op) and (kernels.plan.strides(b) or [1])[-1] == 1:
        _Tiled(kernels, workspace, op).write(target)
        workspace.close()
    else:
        blas.gemm(kernels, target, op)


class _Tiled:
    """Each tile of the result stays in registers while the inner axis is summed."""

    def __init__(self, kernels: Kernels, workspace: Workspace, op: Op) -> None:
        self.kernels, self.workspace, self.code = kernels, workspace, kernels.code
        (self.a, self.b), self.dtype = op.operands, op.result.dtype
        *self.stack, self.m, self.k = map(static, self.a.shape)
        self.n = static(self.b.shape[-1])
        self.width = min(
            2 * processor().register_bytes // self.dtype.itemsize, 1 << (self.n - 1).bit_length()
        )
        self.height = 4 if is_short(self.m) and self.m % 4 == 0 and self.m % 6 else _TILE_ROWS

    def write(self, target: str) -> None:
        code, m, k, n = self.code, self.m, self.k, self.n
        work = m * k * n / 2
        if math.prod(self.stack) > 1:

            def one(index: tuple[Index, ...], lanes: Lanes) -> None:
                first = flatten(index, self.stack, lanes).times(m * n, lanes)
                self._rows(index, (0, m), (0, k), self._into(target, first))

            return shared_sweep(code, self.stack, 1, one, work, unroll=False)
        index = (Index(),) * len(self.stack)
        if is_short(k):
            with shared(code, m, chunk_length(m, work, self.height)) as chunk:
                self._rows(index, (chunk.start, chunk.length), (0, k), self._into(target, Index()))
            return
        length = chunk_length(k, work, _LONGEST_PASS)
        partial = self.workspace.scratch((-(-k // length), m * n), self.dtype)
        with shared(code, k, length) as chunk:
            own, count = partial.part(chunk.number), code.integer(chunk.length)
            zero = code.constant(0, self.dtype)
            sweep(code, [m * n], 8, lambda at, lanes: store(own.pointer, at[0], zero, lanes))
            with code.counting(count, _LONGEST_PASS) as done:
                span = (done + _LONGEST_PASS > count).select(count - done, _LONGEST_PASS)
                self._rows(
                    index,
                    (0, m),
                    (done + chunk.start, span),
                    self._into(own.pointer, Index(), True),
                )
        combine_rows(self.workspace, "add", partial, target)

    def _into(self, pointer: str, first: Index, adds: bool = False) -> Callable[..., None]:
        def put(i: Index, j: Index, number: Value, lanes: Lanes) -> None:
            place = first.plus(i.times(self.n, lanes)).plus(j)
            old = load(pointer, self.dtype, place, lanes) if adds else None
            store(pointer, place, number + old if isinstance(old, Value) else number, lanes)

        return put

    def _rows(
        self,
        stack: tuple[Index, ...],
        rows: tuple[Size, Size],
        inner: tuple[Size, Size],
        put: Callable[..., None],
    ) -> None:
        """`rows` and `inner` are a start and a count. Only the last chunk has rows left over."""
        code, (start, count), height = self.code, rows, self.height

        def strip(first: Size, height: int) -> None:
            band = [Index.of(first).plus(Index(offset=r)) for r in range(height)]
            vectors(
                code,
                self.n,
                self.width,
                lambda j, lanes: self._tile(stack, band, j, inner, lanes, put),
            )

        if self.m >= height:
            with code.counting(count - (height - 1), height) as i:
                strip(i + start, height)
        if rest := self.m % height:
            with code.when(code.integer(start + count).equals(self.m)):
                strip(self.m - rest, rest)

    def _tile(
        self,
        stack: tuple[Index, ...],
        band: list[Index],
        j: Index,
        inner: tuple[Size, Size],
        lanes: Lanes,
        put: Callable[..., None],
    ) -> None:
        code, element = self.code, self.kernels.element
        totals = [Variable(code, self.dtype, lanes.width) for _ in band]
        for total in totals:
            total.set(0)
        for k in map(Index.of, self.workspace.range(inner[0], inner[0] + inner[1])):
            right = element(self.b, (*stack, k, j), lanes)
            for i, total in zip(band, totals):
                left = element(self.a, (*stack, i, k), Lanes(code))
                assert isinstance(left, Value) and isinstance(right, Value)
                total.set(left.intrinsic("fmuladd", right, total.get()))
        for i, total in zip(band, totals):
            put(i, j, total.get(), lanes)
