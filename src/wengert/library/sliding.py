"""Sliding a kernel over an array, and continuing the array beyond its ends."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from wengert.ir import Atom, as_atom
from wengert.library.operands import as_array, atom, broadcast_to
from wengert.library.tables import spread
from wengert.library.values import Array, new_array
from wengert.primitives.buffers import Read
from wengert.primitives.control import loop
from wengert.primitives.structure import full

Product = Callable[[Atom, Atom], Atom]
Corner = Sequence[int | Atom]

_MOST_UNROLLED = 27  # Taps. These fuse into one pass over the array.
_BLOCK = 8  # A larger kernel is a loop, with this many taps in each pass.


def _times(weight: Atom, window: Atom) -> Atom:
    return broadcast_to(weight, window.shape) * window


def slide(x: Any, kernel: Any, product: Product = _times) -> Array:
    """`y[i] = Σ kernel[k] x[i + k]` over all axes, wherever the kernel lies inside `x`."""
    dtype = np.result_type(x.dtype, kernel.dtype)
    values, weights, ndim = atom(x, dtype), atom(kernel, dtype), x.ndim
    shape = [n - width + 1 for n, width in zip(x.shape, kernel.shape, strict=True)]

    def block(corner: Corner, widths: Sequence[int]) -> Atom:
        def term(offsets: Sequence[int]) -> Atom:
            tap = [as_atom(start) + offset for start, offset in zip(corner, offsets)]
            window = Read((1,) * ndim)(values, *tap, *map(as_atom, shape))
            return product(Read((0,) * ndim)(weights, *tap), window)

        return reduce(add, map(term, itertools.product(*map(range, widths))))

    def blocks(total: Atom, first: Corner, widths: Sequence[int], counts: Sequence[int]) -> Atom:
        def trip(counter: Atom, total: Atom) -> list[Atom]:
            corner = []
            for start, width, count in zip(first, widths, counts):
                corner.append((counter - counter // count * count) * width + start)
                counter = counter // count
            return [total + block(corner, widths)]

        return loop(math.prod(counts), [total], trip)[0]

    if kernel.size <= _MOST_UNROLLED:
        return new_array(block([0] * ndim, kernel.shape))
    axis = ndim - 1 - int(np.argmax(kernel.shape[::-1]))
    whole, rest = divmod(kernel.shape[axis], _BLOCK)
    total = full(shape, 0, dtype)
    for start, width, count in [(0, _BLOCK, whole), (whole * _BLOCK, rest, 1)]:
        if width and count:
            layout = [
                (start, width, count) if a == axis else (0, 1, n)
                for a, n in enumerate(kernel.shape)
            ]
            total = blocks(total, *zip(*layout))
    return new_array(total)


def along(vector: Any, axis: int, ndim: int) -> Array:
    """A vector as a kernel that has one tap on every other axis."""
    return as_array(vector).reshape([-1 if a == axis % ndim else 1 for a in range(ndim)])  # type: ignore[no-any-return]


def extended(x: Any, margins: Sequence[tuple[int, int]], mode: str, fill: Any = 0) -> Any:
    """`np.pad`, in which a negative margin crops."""
    options = {"constant_values": fill} if mode == "constant" else {}
    widths = np.maximum(margins, 0)
    x = np.pad(as_array(x), widths, mode, **options) if widths.any() else as_array(x)  # type: ignore[call-overload]
    return x[
        tuple(slice(max(-low, 0), n + min(high, 0)) for n, (low, high) in zip(x.shape, margins))
    ]


def continued(x: Any, before: int, after: int, mode: str, fill: Any = 0) -> Any:
    """`x` with more rows at each end. The modes are those of `scipy.signal.upfirdn`."""
    n, margins = len(x), [(before, after), *[(0, 0)] * (x.ndim - 1)]
    if mode in ("constant", "wrap", "edge", "symmetric", "reflect"):
        return extended(x, margins, mode, fill)

    def beyond(places: Any, end: int, inner: int) -> Any:
        def column(numbers: Any) -> Any:
            return spread(numbers.astype(x.dtype), x.ndim - 1)

        if mode in ("smooth", "line"):
            other = inner if mode == "smooth" else n - 1 - end
            return x[end] + column((places - end) / (end - other)) * (x[end] - x[other])
        if mode == "antisymmetric":
            turns, rest = np.divmod(places, n)
            return column(1 - turns % 2 * 2) * x[np.where(turns % 2, n - 1 - rest, rest)]
        if mode != "antireflect" or n < 2:
            raise ValueError(f"cannot continue this signal in mode {mode!r}")
        # Half turns about the two ends, one after the other, add up to a translation.
        turns, rest = np.divmod(abs(places - end) - 1, 2 * n - 2)
        is_near, far = rest < n - 1, n - 1 - end
        mirrored = x[abs(end - np.where(is_near, rest + 1, 2 * n - 3 - rest))]
        drift = column(2 * (turns + ~is_near)) * (x[end] - x[far])
        return drift + np.where(spread(is_near, x.ndim - 1), 2 * x[end] - mirrored, mirrored)

    start, stop = beyond(np.arange(-before, 0), 0, 1), beyond(n + np.arange(after), n - 1, n - 2)
    return np.concatenate([start, x, stop])
