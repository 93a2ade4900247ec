"""Matrix products. Up to a size, tiles made for the shapes at hand are quicker than BLAS.

They also run on the threads that the kernels around them use, where BLAS would spin its own.
"""

import math

from wengert.backends.native import blas, tiles, workers
from wengert.backends.native.addressing import Index, Lanes, Number, flatten, load, store
from wengert.backends.native.code import Value
from wengert.backends.native.fusion import is_narrow, is_short
from wengert.backends.native.kernels import Kernels
from wengert.backends.native.lapack import Workspace
from wengert.backends.native.processor import processor
from wengert.backends.native.reducing import combine_rows
from wengert.backends.native.sharing import chunk_length, shared
from wengert.backends.native.sweeps import shared_sweep, sweep, vectors
from wengert.backends.native.tiles import Span
from wengert.ir import Op
from wengert.primitives.buffers import static

_LONGEST_PASS = 256  # Along the inner axis, so that each tile finds the rows still in the cache.
_MOST_ROWS = 264  # That one copy of a panel serves. Their part of a pass stays in the cache.
_MOST_MULTIPLICATIONS = 1 << 29

Stack = tuple[Index, ...]


def write(kernels: Kernels, workspace: Workspace, target: str, op: Op) -> None:
    has_rows = (kernels.plan.strides(op.operands[1]) or [1])[-1] == 1
    if is_narrow(op) and has_rows:
        _Product(kernels, workspace, op).write_narrow(target)
    elif _suits_panels(op):
        _Product(kernels, workspace, op).write_in_panels(target, has_rows)
    else:
        blas.gemm(kernels, target, op)
    workspace.close()


def _suits_panels(op: Op) -> bool:
    a, y = op.operands[0], op.result
    if not (processor().has_fma and a.type.size and y.type.size and y.dtype.kind == "f"):
        return False
    m, k, n = map(static, (*a.shape[-2:], y.shape[-1]))
    # Then most of the time goes in passing once over a large matrix, which BLAS does in order.
    is_streamed = min(m, k) < 32 and max(m, k) * n > 1 << 18
    return m * k * n <= _MOST_MULTIPLICATIONS and not is_streamed


class _Product:
    def __init__(self, kernels: Kernels, workspace: Workspace, op: Op) -> None:
        self.element, self.workspace, self.code = kernels.element, workspace, kernels.code
        (self.a, self.b), self.dtype = op.operands, op.result.dtype
        *self.stack, self.m, self.k = map(static, self.a.shape)
        self.n, self.width = static(self.b.shape[-1]), tiles.widest(op.result.type)
        self.work = self.m * self.k * self.n / 2

    def write_narrow(self, target: str) -> None:
        """The right factor has a few columns, which are read where they lie."""
        code, m, k, n = self.code, self.m, self.k, self.n
        if math.prod(self.stack) > 1:

            def one(stack: Stack, _: Lanes) -> None:
                self._all_columns(target, stack, Span(0, m), Span(0, k))

            return shared_sweep(code, self.stack, 1, one, self.work, unroll=False)
        stack = (Index(),) * len(self.stack)
        if is_short(k):
            with shared(code, m, chunk_length(m, self.work, tiles.WHOLE_BANDS)) as chunk:
                self._all_columns(target, stack, Span(chunk.start, chunk.length), Span(0, k))
            return
        length = chunk_length(k, self.work, _LONGEST_PASS)
        partial = self.workspace.scratch((-(-k // length), m * n), self.dtype)
        with shared(code, k, length) as chunk:
            own = partial.part(chunk.number).pointer
            with code.counting(chunk.length, _LONGEST_PASS) as done:
                count = Span.of(done, _LONGEST_PASS, chunk.length).length
                self._all_columns(own, stack, Span(0, m), Span(done + chunk.start, count), done > 0)
        combine_rows(self.workspace, "add", partial, target)

    def _all_columns(
        self, target: str, stack: Stack, rows: Span, inner: Span, adds: Value | None = None
    ) -> None:
        def visit(band: list[Index]) -> None:
            def columns(j: Index, lanes: Lanes) -> None:
                self._tile(target, stack, band, j, inner, lanes, adds)

            vectors(self.code, self.n, self.width, columns)

        tiles.bands(self.code, rows, self.m, visit)

    def write_in_panels(self, target: str, has_rows: bool) -> None:
        """A task is some rows of one tile's columns, whose panel of the right factor it copies."""
        code, m, k, width = self.code, self.m, self.k, self.width
        blocks = -(-m // _MOST_ROWS)
        height = tiles.WHOLE_BANDS * -(-m // (tiles.WHOLE_BANDS * blocks))
        counts = [*self.stack, -(-m // height), -(-self.n // width)]
        depth = -(-k // -(-k // _LONGEST_PASS))
        copies = self.workspace.scratch((workers.thread_count(), depth * width), self.dtype)
        tasks, work = math.prod(counts), self.work * math.prod(self.stack)
        with shared(code, tasks, chunk_length(tasks, work)) as chunk:
            panel = copies.part(chunk.thread).pointer
            with code.counting(chunk.length) as task:
                *outer, block, column = _digits(task + chunk.start, counts)
                stack, j = tuple(map(Index, outer)), Index(column * width, stride=1)
                lanes = Lanes(code, width)
                if self.n % width:
                    lanes = lanes.first(self.n - column * width)
                with code.counting(k, depth) as done:
                    inner, adds = Span.of(done, depth, k), done > 0 if k > depth else None
                    copied = None if has_rows and m <= 3 * tiles.HEIGHT else panel
                    if copied:
                        self._copy_panel(panel, stack, column * width, inner, lanes, has_rows)
                    tiles.bands(
                        code,
                        Span.of(block * height, height, m),
                        m,
                        lambda band: self._tile(target, stack, band, j, inner, lanes, adds, copied),
                    )

    def _copy_panel(
        self, panel: str, stack: Stack, first: Value, inner: Span, lanes: Lanes, has_rows: bool
    ) -> None:
        code, start, whole = self.code, Index.of(inner.start), Lanes(self.code, self.width)

        def by_rows(at: tuple[Index, ...], _: Lanes) -> None:
            row = self.element(self.b, (*stack, start.plus(at[0]), Index(first, stride=1)), lanes)
            store(panel, at[0].times(self.width, whole).plus(Index(stride=1)), row, whole)

        def by_columns(at: tuple[Index, ...], some: Lanes) -> None:
            # Columns past the end repeat the last, and their results are not stored.
            j = at[2].value(some) + at[0].first(code) * some.width + first
            j = (j < self.n).select(j, self.n - 1) if self.n % self.width else j
            part = self.element(self.b, (*stack, start.plus(at[1]), Index(j)), some)
            place = at[1].times(self.width, some).plus(at[0].times(some.width, some)).plus(at[2])
            store(panel, place, part, some)

        if has_rows:
            sweep(code, [inner.length], 1, by_rows, unroll=False)
        else:
            group = min(8, self.width)
            sweep(code, [self.width // group, inner.length, group], group, by_columns)

    def _tile(
        self,
        target: str,
        stack: Stack,
        band: list[Index],
        j: Index,
        inner: Span,
        lanes: Lanes,
        adds: Value | None,
        panel: str | None = None,
    ) -> None:
        start, whole = Index.of(inner.start), Lanes(self.code, self.width)

        def left(i: Index, k: Index) -> Number:
            return self.element(self.a, (*stack, i, start.plus(k)), Lanes(self.code))

        def right(k: Index) -> Number:
            if panel is None:
                return self.element(self.b, (*stack, start.plus(k), j), lanes)
            return load(panel, self.dtype, k.times(self.width, whole).plus(Index(stride=1)), whole)

        for i, total in zip(band, tiles.tile(lanes, self.dtype, band, inner.length, left, right)):
            place = flatten((*stack, i, j), (*self.stack, self.m, self.n), lanes)
            if adds:
                old = load(target, self.dtype, place, lanes)
                assert isinstance(old, Value)
                total = adds.select(total + old, total)
            store(target, place, total, lanes)


def _digits(number: Value, bases: list[int]) -> list[Value]:
    digits = []
    for base in reversed(bases):
        digits.append(number % base)
        number /= base
    return digits[::-1]
