"""Polynomials fitted to a signal: Savitzky-Golay filters, and the removal of trends."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import signal

from wengert.library.operands import as_array, inexact_dtype
from wengert.library.registry import implements
from wengert.library.rehearsal import rehearsed
from wengert.library.signal.convolutions import direct
from wengert.library.sliding import along
from wengert.library.tables import moved
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete

_PADDINGS = {"mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


@rehearsed(signal.savgol_filter, "x", "delta", "cval")
def savgol_filter(
    x: Any,
    window_length: Any,
    polyorder: Any,
    deriv: Any = 0,
    delta: Any = 1.0,
    axis: Any = -1,
    mode: Any = "interp",
    cval: Any = 0.0,
) -> Any:
    if (x := moved(x, axis, -1)).dtype.kind == "c":
        raise Unsupported("SciPy discards the imaginary part")
    width, half = int(window_length), int(window_length) // 2
    kernel = along(signal.savgol_coeffs(width, polyorder, deriv), -1, x.ndim)
    spans = [*((0, n) for n in x.shape[:-1]), (half, x.shape[-1])]
    y = direct(x, kernel, spans, _PADDINGS.get(mode, "constant"), cval)
    if mode == "interp" and half:
        # Near each end, the values are those of the one polynomial that fits the outermost window.
        places = np.linspace(-1, 1, width)
        fit = np.linalg.pinv(legendre.legvander(places, polyorder))
        slopes = legendre.legder(np.eye(polyorder + 1), deriv, 2 / (width - 1))
        values = legendre.legval(places, slopes)
        y[..., :half] = x[..., :width] @ fit.T @ values[:, :half]
        y[..., -half:] = x[..., -width:] @ fit.T @ values[:, -half:]
    return moved(y / delta**deriv, -1, axis)


def _without_line(x: Any) -> Any:
    n = x.shape[-1]
    centred, ramp = x - np.mean(x, -1, keepdims=True), np.arange(n) - (n - 1) / 2
    unit = (ramp / (np.linalg.norm(ramp) or 1)).astype(x.dtype)
    return centred - np.sum(centred * unit, -1, keepdims=True) * unit


@implements(signal.detrend)
def detrend(
    data: Any, axis: Any = -1, type: Any = "linear", bp: Any = 0, overwrite_data: Any = False
) -> Any:
    x = as_array(data, inexact_dtype(as_array(data).dtype))
    if type in ("constant", "c"):
        return x - np.mean(x, axis, keepdims=True)
    if type not in ("linear", "l") or overwrite_data:
        raise Unsupported("the trend is not known, or the data may be overwritten")
    x = moved(x, axis, -1)
    breaks = np.unique(np.append(concrete(bp), [0, x.shape[-1]]))
    if breaks[0] < 0 or breaks[-1] > x.shape[-1]:
        raise ValueError("a breakpoint lies outside the data")
    pieces = [_without_line(x[..., start:stop]) for start, stop in zip(breaks, breaks[1:])]
    return moved(np.concatenate(pieces, -1), -1, axis)
