"""Convolution and correlation."""

import math
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from wengert.ir import BOOL
from wengert.library.diagonals import windows
from wengert.library.layouts import with_fixed_extents
from wengert.library.operands import as_array, atom
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array

_SHORT_KERNEL = 16  # Up to here, shifted multiples of the signal fuse into one loop.


def _vectors(a: Any, v: Any, least_ndim: int) -> list[Array]:
    arrays = as_array(a), as_array(v)
    if not all(least_ndim <= x.ndim <= 1 and x.size for x in arrays):
        raise ValueError("the operands must be vectors with some entries")
    if (dtype := np.result_type(*(x.dtype for x in arrays))) == BOOL:
        raise Unsupported("it is given booleans")
    return [with_fixed_extents(as_array(x, dtype).reshape(-1)) for x in arrays]


def _slide(signal: Array, kernel: Array, mode: Any) -> Any:
    """`y[i] = Σ signal[i + k] kernel[k]`, for a kernel that is no longer than the signal."""
    width = len(kernel)
    margins = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1,) * 2}
    if any(margins[mode]):
        # NumPy leaves out the terms beyond the ends. Zeros do the same only for finite factors.
        if not tracer().holds(atom(np.isfinite(kernel).all()), "a kernel is finite"):
            raise Unsupported("the shorter operand is not finite")
        signal = np.pad(signal, margins[mode])  # type: ignore[assignment]
    return _overlapping(signal, kernel)


def _overlapping(signal: Array, kernel: Array) -> Any:
    width = len(kernel)
    count = len(signal) - width + 1
    if width <= _SHORT_KERNEL:
        return reduce(add, (signal[k : k + count] * kernel[k] for k in range(width)))
    if count <= _SHORT_KERNEL:
        return np.stack([signal[i : i + width] @ kernel for i in range(count)])
    # Cut the kernel into √width blocks. One matrix product slides them all, in √width times the
    # memory of the signal, where the matrix of whole windows would take `width` times.
    block = math.isqrt(width)
    blocks, whole = width // block, width - width % block
    slid = kernel[:whole].reshape(blocks, block) @ windows(signal[: count + whole - 1], 0, block).T
    y = reduce(add, (slid[q, q * block : q * block + count] for q in range(blocks)))
    return y if whole == width else y + _overlapping(signal[whole:], kernel[whole:])


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, kernel = sorted(_vectors(a, v, 0), key=len, reverse=True)
    return _slide(signal, kernel[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _vectors(a, v, 1)
    if len(a) >= len(v):
        return _slide(a, v.conj(), mode)
    return _slide(v.conj(), a, mode)[::-1].copy()
