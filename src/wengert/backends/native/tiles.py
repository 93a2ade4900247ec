"""The inner loops of a matrix product: a tile of the result, in registers while it is summed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.backends.native.addressing import Index, Lanes, Number, Size
from wengert.backends.native.code import Function, Value, Variable
from wengert.backends.native.fusion import is_short
from wengert.backends.native.processor import processor
from wengert.ir import ArrayType

HEIGHT = 6
WHOLE_BANDS = 12  # A multiple of this many rows has none left over, at either height.


def widest(result: ArrayType) -> int:
    """Of a tile, so that it fills three quarters of the registers: 16, or 32 with AVX-512."""
    row = (4 if processor().has_avx512 else 2) * processor().register_bytes
    n = result.shape[-1]
    assert isinstance(n, int)
    return min(row // result.dtype.itemsize, 1 << (n - 1).bit_length())


class Span(NamedTuple):
    start: Size
    length: Size

    @staticmethod
    def of(start: Value, most: int, n: Size) -> "Span":
        """Cut short at `n`."""
        return Span(start, (start + most > n).select(n - start, most))


def bands(code: Function, rows: Span, m: int, visit: Callable[[list[Index]], None]) -> None:
    """Visit a tile's height of rows at a time. Only a span that ends at `m` has some left over."""

    def band(first: Size, height: int) -> None:
        visit([Index.of(first).plus(Index(offset=r)) for r in range(height)])

    height = 4 if is_short(m) and m % 4 == 0 and m % HEIGHT else HEIGHT
    if m >= height:
        with code.counting(rows.length - (height - 1), height) as i:
            band(i + rows.start, height)
    if rest := m % height:
        with code.when(code.integer(rows.start + rows.length).equals(m)):
            band(m - rest, rest)


def tile(
    lanes: Lanes,
    dtype: np.dtype[np.floating],
    band: list[Index],
    depth: Size,
    left: Callable[[Index, Index], Number],
    right: Callable[[Index], Number],
) -> list[Value]:
    """For each row `i`, the sum of `left(i, k) * right(k)` over `range(depth)`."""
    totals = [Variable(lanes.code, dtype, lanes.width) for _ in band]
    for total in totals:
        total.set(0)
    with lanes.code.counting(depth) as k:
        row = right(Index(k))
        for i, total in zip(band, totals):
            factor = left(i, Index(k))
            assert isinstance(factor, Value) and isinstance(row, Value)
            total.set(factor.intrinsic("fmuladd", row, total.get()))
    return [total.get() for total in totals]
