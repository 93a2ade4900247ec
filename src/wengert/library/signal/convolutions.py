"""Convolution and correlation in any number of dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import signal
from scipy.fft import next_fast_len

from wengert.library.operands import as_array, inexact_dtype
from wengert.library.registry import implements
from wengert.library.sliding import extended, slide
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete

Span = tuple[int, int]  # The start and the length of a part of the full convolution.

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "symmetric", "symmetric": "symmetric"}


def _operands(in1: Any, in2: Any) -> tuple[Array, Array]:
    a, b = as_array(in1), as_array(in2)
    if a.ndim != b.ndim:
        raise ValueError("the operands must have as many axes")
    if not (a.ndim and a.size and b.size) or np.result_type(a.dtype, b.dtype).kind not in "fc":
        raise Unsupported("the operands are scalars, empty or integers")
    return a, b


def _spans(first: Sequence[int], second: Sequence[int], mode: Any) -> list[Span]:
    pairs = list(zip(first, second))
    if mode == "valid" and any(n < m for n, m in pairs) and any(n > m for n, m in pairs):
        raise ValueError("one operand must fit inside the other")
    return [
        {
            "full": (0, n + m - 1),
            "same": ((m - 1) // 2, n),
            "valid": (min(n, m) - 1, abs(n - m) + 1),
        }[mode]
        for n, m in pairs
    ]


def direct(
    x: Any, kernel: Any, spans: Sequence[Span], mode: str = "constant", fill: Any = 0
) -> Any:
    margins = [
        (m - 1 - start, start + count - n)
        for n, m, (start, count) in zip(x.shape, kernel.shape, spans)
    ]
    x = as_array(x, np.result_type(x.dtype, kernel.dtype))
    return slide(extended(x, margins, mode, fill), np.flip(kernel))


@implements(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Any, in2: Any, mode: Any = "full", axes: Any = None) -> Any:
    a, b = _operands(in1, in2)
    chosen = normalize_axis_tuple(range(a.ndim) if axes is None else concrete(axes), a.ndim)
    if not chosen:
        raise ValueError("there must be an axis")
    # Along an axis where an operand has one entry, convolution is a product that broadcasts.
    axes = [k for k in chosen if a.shape[k] > 1 and b.shape[k] > 1]
    spans = dict(zip(axes, _spans([a.shape[k] for k in axes], [b.shape[k] for k in axes], mode)))
    if axes:
        is_real = "c" not in (a.dtype.kind, b.dtype.kind)
        forward, backward = (
            (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
        )
        sizes = [next_fast_len(a.shape[k] + b.shape[k] - 1, is_real) for k in axes]
        u, v = (forward(as_array(x, inexact_dtype(x.dtype)), sizes, axes) for x in (a, b))
        whole = backward(u * v, sizes, axes)
    else:
        whole = a * b
    for k, n in enumerate(whole.shape):
        count = {"full": n, "valid": n, "same": a.shape[k]}[mode]
        spans.setdefault(k, ((n - count) // 2, count))
    return whole[tuple(slice(start, start + n) for _, (start, n) in sorted(spans.items()))].copy()


@implements(signal.convolve)
def convolve(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    a, b = _operands(in1, in2)
    spans, dtype = _spans(a.shape, b.shape, mode), np.result_type(a.dtype, b.dtype)
    if method == "auto":
        method = signal.choose_conv_method(np.zeros(a.shape, dtype), np.zeros(b.shape, dtype), mode)
    if method == "fft":
        return as_array(fftconvolve(a, b, mode), dtype)
    if method != "direct":
        raise ValueError("the method is not known")
    return direct(a, b, spans) if a.size >= b.size else direct(b, a, spans)


@implements(signal.correlate)
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return convolve(in1, np.flip(as_array(in2)).conj(), mode, method)


def _planar(a: Any, b: Any, spans: list[Span], mode: Any, boundary: Any, fill: Any) -> Any:
    dtype, fill = np.result_type(a.dtype, b.dtype), as_array(fill).reshape(())
    if a.ndim != 2 or not np.can_cast(fill.dtype, dtype, "same_kind"):
        raise ValueError("the operands must be matrices, and the fill value must suit them")
    if mode == "valid" and a.size < b.size:
        a, b = b, a
    return direct(a, b, spans, _BOUNDARIES[boundary], fill)


@implements(signal.convolve2d)
def convolve2d(
    in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Any:
    a, b = _operands(in1, in2)
    return _planar(a, b, _spans(a.shape, b.shape, mode), mode, boundary, fillvalue)


@implements(signal.correlate2d)
def correlate2d(
    in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Any:
    a, b = _operands(in1, in2)
    spans = _spans(a.shape, b.shape, mode)
    if mode == "valid" and a.size < b.size and "c" in (a.dtype.kind, b.dtype.kind):
        raise Unsupported("SciPy conjugates the first operand here; put the larger one first")
    if mode == "same":  # An even kernel is centred on the other side than in `correlate`.
        spans = [(m // 2, n) for n, m in zip(a.shape, b.shape)]
    return _planar(a, np.flip(b).conj(), spans, mode, boundary, fillvalue)
