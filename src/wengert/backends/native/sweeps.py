"""Loops over the indices of a shape: unrolled, vectorised, and shared among threads."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import Index, Lanes, Number, Size, joined, parts
from wengert.backends.native.code import Function, Value, Variable
from wengert.backends.native.interior import in_two_versions
from wengert.backends.native.sharing import Chunk, chunk_length, shared
from wengert.primitives.elementwise import real_dtype

_LARGEST_UNROLLED = 10  # Elements. Straight-line code lets a small array live in registers.
_SHORTEST_VECTOR = 4
_LEAST_STRIDED = 16  # Operations for each element, to repay the shuffles of strided lanes.
_FEWEST_VERSIONED = 256  # Elements. A smaller array is mostly edge.

Visit = Callable[[tuple[Index, ...], Lanes], None]


class Register:
    """A mutable number, real or complex."""

    def __init__(self, code: Function, dtype: np.dtype[Any], width: int = 1) -> None:
        count = 2 if dtype.kind == "c" else 1
        self._parts = [Variable(code, real_dtype(dtype), width) for _ in range(count)]

    def get(self) -> Number:
        return joined([part.get() for part in self._parts])

    def set(self, number: Number) -> None:
        for part, value in zip(self._parts, parts(number)):
            part.set(value)


def is_tiny(shape: Sequence[Size]) -> bool:
    sizes = [n for n in shape if isinstance(n, int)]
    return len(sizes) == len(shape) and int(np.prod(sizes)) <= _LARGEST_UNROLLED


def width_for(shape: Sequence[Size], dtype: np.dtype[Any]) -> int:
    """How many elements of the last axis to compute at once. LLVM splits what is too wide."""
    if is_tiny(shape):
        return 1
    widest = 16 if dtype == np.float32 else 8
    last = shape[-1]
    if isinstance(last, Value):
        return widest
    return 1 if last < _SHORTEST_VECTOR else min(widest, 1 << (last - 1).bit_length())


def is_of_points(shape: Sequence[Size]) -> bool:
    """Whether the last axis is too short for a vector, and the one before it is long."""
    *_, many, few = 0, 0, *shape
    is_static = isinstance(few, int) and isinstance(many, int)
    return bool(is_static and 0 < few < _SHORTEST_VECTOR and many >= 32)


def sweep(
    code: Function, shape: Sequence[Size], width: int, visit: Visit, unroll: bool = True
) -> None:
    """Visit every index of a shape in row-major order, the last axis `width` at a time."""
    _nest(code, shape, width, _versioned(visit, shape), unroll)


def _versioned(visit: Visit, shape: Sequence[Size]) -> Visit:
    if math.prod(n if isinstance(n, int) else _FEWEST_VERSIONED for n in shape) < _FEWEST_VERSIONED:
        return visit
    return lambda index, lanes: in_two_versions(lanes.code, index, lambda: visit(index, lanes))


def _nest(code: Function, shape: Sequence[Size], width: int, visit: Visit, unroll: bool) -> None:
    def axis(index: tuple[Index, ...]) -> None:
        rest = shape[len(index) :]
        if not rest or (unroll and width == 1 and is_tiny(rest)):
            for offsets in itertools.product(*map(range, rest)):  # type: ignore[arg-type]
                visit((*index, *(Index(offset=k) for k in offsets)), Lanes(code))
        elif len(rest) == 1 and width > 1:
            vectors(code, rest[0], width, lambda i, lanes: visit((*index, i), lanes))
        elif rest[0] == 1:
            axis((*index, Index()))
        else:
            with code.counting(rest[0]) as i:
                axis((*index, Index(i)))

    if 0 not in shape:
        axis(())


def vectors(
    code: Function, n: Size, width: int, visit: Callable[[Index, Lanes], None], unroll: bool = False
) -> None:
    """Visit `range(n)` a vector at a time. With `unroll`, a few vectors need no loop."""
    lanes, stride = Lanes(code, width), int(width > 1)
    whole = n & -width
    if isinstance(whole, int) and whole <= width * (4 if unroll else 1):
        for offset in range(0, whole, width):
            visit(Index(offset=offset, stride=stride), lanes)
    else:
        with code.counting(whole, width) as i:
            visit(Index(i, stride=stride), lanes)
    if width == 1:
        return
    tail = Index.of(whole).plus(Index(stride=1))
    if isinstance(n, Value):
        with code.when(n > whole):
            visit(tail, lanes.first(n - whole))
    elif whole != n:
        visit(tail, lanes.first(n - whole))


def across_lanes(name: str, dtype: np.dtype[Any], vector: Number, width: int) -> Number:
    """Combine the lanes, half with half."""
    terms = [joined([part.lane(k) for part in parts(vector)]) for k in range(width)]
    while len(terms) > 1:
        half = len(terms) // 2
        terms = [arithmetic.apply(name, dtype, pair) for pair in zip(terms, terms[half:])]
    return terms[0]


class Cut:
    """A shape, cut into chunks along its first axis that is longer than 1."""

    def __init__(self, shape: Sequence[Size], work: float, least: int = 1) -> None:
        """`work` is for each index, and a chunk has at least `least` positions along the axis."""
        sizes = [n for n in shape if isinstance(n, int)]
        self.shape, self.axis, self.chunks = shape, 0, 1
        if len(sizes) == len(shape) and math.prod(sizes) > 1:
            self.axis = next(axis for axis, n in enumerate(sizes) if n > 1)
            self.n, multiple = sizes[self.axis], 64 if self.axis == len(shape) - 1 else 1
            self.length = max(least, chunk_length(self.n, work * math.prod(sizes), multiple))
            self.chunks = -(-self.n // self.length)

    @contextmanager
    def each(self, code: Function) -> Iterator[Chunk]:
        if self.chunks == 1:
            yield Chunk(0, 0, 0, 0)
        else:
            with shared(code, self.n, self.length) as chunk:
                yield chunk

    def sweep(
        self, code: Function, chunk: Chunk, width: int, visit: Visit, unroll: bool = True
    ) -> None:
        """Visit one chunk."""
        if self.chunks == 1:
            return sweep(code, self.shape, width, visit, unroll)
        axis, start, visit = self.axis, Index.of(chunk.start), _versioned(visit, self.shape)

        def moved(index: tuple[Index, ...], lanes: Lanes) -> None:
            visit((*index[:axis], index[axis].plus(start), *index[axis + 1 :]), lanes)

        _nest(
            code, [*self.shape[:axis], chunk.length, *self.shape[axis + 1 :]], width, moved, unroll
        )


def each_element(
    code: Function,
    shape: Sequence[Size],
    dtypes: Sequence[np.dtype[Any]],
    visit: Visit,
    work: float,
) -> None:
    """`shared_sweep`, with lanes along whichever of the last two axes suits them."""
    if not is_of_points(shape) or work < _LEAST_STRIDED:
        return shared_sweep(code, shape, min(width_for(shape, t) for t in dtypes), visit, work)
    outer, few = shape[:-1], shape[-1]
    assert isinstance(few, int)

    def point(index: tuple[Index, ...], lanes: Lanes) -> None:
        for k in range(few):
            visit((*index, Index(offset=k)), lanes)

    shared_sweep(code, outer, min(width_for(outer, t) for t in dtypes), point, work * few)


def shared_sweep(
    code: Function,
    shape: Sequence[Size],
    width: int,
    visit: Visit,
    work: float,
    unroll: bool = True,
) -> None:
    """`sweep`, for visits that do not depend on one another."""
    cut = Cut(shape, work)
    with cut.each(code) as chunk:
        cut.sweep(code, chunk, width, visit, unroll)
