"""Changing the rate of a signal, by its spectrum or with a filter."""

import math
from typing import Any

import numpy as np
from scipy import signal

from wengert.library.operands import as_array, common_dtype, inexact_dtype
from wengert.library.rehearsal import rehearsed
from wengert.library.signal.convolutions import direct
from wengert.library.signal.filters import sosfilt, sosfiltfilt
from wengert.library.sliding import along, continued
from wengert.library.tables import moved, spread
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete

_BACKGROUNDS: dict[str, Any] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}


def _names_a_window(window: Any) -> bool:
    return not isinstance(window, list) and not getattr(window, "ndim", 0)


@rehearsed(signal.resample, "x", "t", "window")
def resample(
    x: Any, num: Any, t: Any = None, axis: Any = 0, window: Any = None, domain: Any = "time"
) -> Any:
    x = moved(x, axis, -1)
    spectrum, n = np.fft.fft(x) if domain == "time" else x, x.shape[-1]
    if window is not None and _names_a_window(window):
        # Releases centre it differently, so it is read off SciPy's response to a flat spectrum.
        response = signal.resample(np.ones(n), n, window=concrete(window), domain="freq")
        window = np.fft.fft(response).real
    if window is not None:
        spectrum = spectrum * as_array(window)
    # Keep the frequencies from -half to half. The two outermost may share a bin in either signal.
    half = min(n, num) // 2
    frequencies = np.arange(-half, half + 1)
    shares = np.where(2 * abs(frequencies) == n, 0.5, 1) * (num / n)
    kept = spectrum[..., frequencies % n] * shares
    resized = as_array(np.zeros((*x.shape[:-1], num), kept.dtype))
    resized[..., : half + 1] = kept[..., half:]
    resized[..., num - half :] += kept[..., :half]
    y = moved(np.fft.ifft(resized), -1, axis)
    y = y.real if domain == "time" and x.dtype.kind != "c" else y
    return y if t is None else (y, t[0] + (t[1] - t[0]) * (n / num) * as_array(np.arange(num)))


def _polyphase(phases: Any, x: Any, phase: Any, newest: Any) -> Any:
    """It is interpreted, so that the loop stays one."""
    y = phases[0][phase] * x[newest]
    for j in range(1, len(phases)):
        y = y + phases[j][phase] * x[newest - j]
    return y


def _rate_changed(h: Any, x: Any, up: int, times: Any, mode: str, cval: Any) -> Any:
    """At the given times of the faster clock, the filtered signal with its gaps filled by zeros."""
    depth = -(-len(h) // up)
    dtype = inexact_dtype(common_dtype(h, x, np.float32(0)))
    h, x = as_array(h, dtype), as_array(x, dtype)
    newest = times // up + depth - 1
    x = continued(x, depth - 1, max(newest[-1] + 2 - depth - len(x), 0), mode.lower(), cval)
    if up == 1 and len(times) > 1 and times[1] - times[0] <= 4:  # Cheaper than gathering.
        spans = [(newest[0], newest[-1] - newest[0] + 1), *((0, n) for n in x.shape[1:])]
        return direct(x, along(h, 0, x.ndim), spans)[:: times[1] - times[0]]
    phases = spread(np.pad(h, (0, depth * up - len(h))).reshape(depth, up), x.ndim - 1)
    return tracer().call(_polyphase, [phases, x, as_array(times % up), as_array(newest)])


@rehearsed(signal.upfirdn, "h", "x", "cval")
def upfirdn(
    h: Any,
    x: Any,
    up: Any = 1,
    down: Any = 1,
    axis: Any = -1,
    mode: Any = "constant",
    cval: Any = 0,
) -> Any:
    h, x, up = as_array(h), moved(x, axis, 0), int(up)
    times = np.arange(0, (len(x) - 1) * up + len(h), int(down))
    return moved(_rate_changed(h, x, up, times, mode, cval), 0, axis)


@rehearsed(signal.resample_poly, "x", "window", "cval")
def resample_poly(
    x: Any,
    up: Any,
    down: Any,
    axis: Any = 0,
    window: Any = ("kaiser", 5.0),
    padtype: Any = "constant",
    cval: Any = None,
) -> Any:
    common = math.gcd(int(up), int(down))
    x, up, down = moved(x, axis, 0), int(up) // common, int(down) // common
    if up == down:
        return moved(x, 0, axis).copy()
    if _names_a_window(window):
        window = signal.firwin(20 * max(up, down) + 1, 1 / max(up, down), window=concrete(window))
    h, background = as_array(window) * up, 0
    if padtype in _BACKGROUNDS:
        background, padtype = _BACKGROUNDS[padtype](x, axis=0), "constant"
    times = np.arange(0, len(x) * up, down) + (len(h) - 1) // 2
    y = _rate_changed(h, x - background, up, times, padtype, 0 if cval is None else cval)
    return moved(y + background, 0, axis)


@rehearsed(signal.decimate, "x")
def decimate(
    x: Any, q: Any, n: Any = None, ftype: Any = "iir", axis: Any = -1, zero_phase: Any = True
) -> Any:
    x = moved(as_array(x, inexact_dtype(as_array(x).dtype)), axis, 0)
    if ftype == "iir":
        sections = signal.cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos")
        y = (sosfiltfilt if zero_phase else sosfilt)(sections.astype(x.dtype), x, axis=0)[::q]
    elif ftype == "fir":
        h = signal.firwin((20 * q if n is None else n) + 1, 1 / q, window="hamming")
        times = np.arange(0, len(x), q) + ((len(h) - 1) // 2 if zero_phase else 0)
        y = _rate_changed(h, x, 1, times, "constant", 0)
    else:
        raise Unsupported("the filter is given as a system")
    return moved(y, 0, axis)
