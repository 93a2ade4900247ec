"""Analytic signals, frequency responses, and estimates of spectra."""

import operator
from typing import Any

import numpy as np
from scipy import signal

from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.rehearsal import rehearsed
from wengert.library.signal import smoothing
from wengert.library.signal.filters import sections_of
from wengert.library.sliding import along
from wengert.library.statistics import squared_magnitude
from wengert.library.tables import moved
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import concrete


@rehearsed(signal.hilbert, "x")
def hilbert(x: Any, N: Any = None, axis: Any = -1) -> Any:
    spectrum = np.fft.fft(as_array(x), N, axis)
    n = spectrum.shape[axis]
    gains = 1 + np.sign(np.arange(n) * (n - 2 * np.arange(n)))
    return np.fft.ifft(spectrum * along(gains.astype(np.int8), axis, spectrum.ndim), axis=axis)


def _polynomial(c: Any, z: Any) -> Any:
    """It is interpreted, so that the loop stays one."""
    value = c[-1] + 0 * z
    for k in range(len(c) - 2, -1, -1):
        value = value * z + c[k]
    return value


def _response(b: Any, a: Any, worN: Any, fs: Any, **spacing: Any) -> tuple[Any, Any]:
    given, spacing = (
        as_array(512 if worN is None else worN),
        {k: bool(x) for k, x in spacing.items()},
    )
    if not given.ndim and given.dtype.kind in "iu":
        few: Any = operator.index(given)
        angles = as_array(signal.freqz([1.0], worN=few, **spacing)[0])
    else:
        few, angles = np.ones(1, given.dtype), np.atleast_1d(given) * (2 * np.pi / fs)
    b, a = np.atleast_1d(as_array(b)), np.atleast_1d(as_array(a))
    # SciPy's dtypes here have changed from release to release.
    models = signal.freqz(np.ones(1, b.dtype), np.ones(1, a.dtype), few)
    above, below = (tracer().call(_polynomial, [c, np.exp(-1j * angles)]) for c in (b, a))
    frequencies = angles * (fs / (2 * np.pi))
    return as_array(frequencies, models[0].dtype), as_array(above / below, models[1].dtype)


@implements(signal.freqz)
def freqz(
    b: Any,
    a: Any = 1,
    worN: Any = 512,
    whole: Any = False,
    plot: Any = None,
    fs: Any = 2 * np.pi,
    include_nyquist: Any = False,
) -> Any:
    if plot is not None or as_array(fs).ndim:
        raise Unsupported("it plots the response, or has several sampling rates")
    return _response(b, a, worN, fs, whole=whole, include_nyquist=include_nyquist)


@implements(*(getattr(signal, name) for name in ("sosfreqz", "freqz_sos") if hasattr(signal, name)))
def freqz_sos(sos: Any, worN: Any = 512, whole: Any = False, fs: Any = 2 * np.pi) -> Any:
    columns = sections_of(sos).T[..., None]
    if as_array(0 if worN is None else worN).ndim > 1:
        raise Unsupported("the frequencies are not a vector")
    frequencies, responses = freqz(columns[:3], columns[3:], worN, whole, fs=fs)
    return frequencies, np.prod(responses, axis=0)


def _cross_spectra(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: Any = True,
    scaling: Any = "density",
    axis: Any = -1,
    average: Any = "mean",
) -> tuple[Any, Any]:
    """Welch's average over overlapping segments. It is real if `y` is `x`."""
    signals = [moved(s, axis, -1) for s in ([x] if y is x else [x, y])]
    n = max(s.shape[-1] for s in signals)
    if isinstance(window, str | tuple):
        window = signal.get_window(
            concrete(window), min(n, 256 if nperseg is None else int(nperseg))
        )
    window = as_array(window)
    width = len(window)
    hop, nfft = width - (width // 2 if noverlap is None else int(noverlap)), int(nfft or width)
    places = np.arange(0, n - width + 1, hop)[:, None] + np.arange(width)
    is_one_sided = return_onesided and all(s.dtype.kind != "c" for s in signals)

    def transformed(s: Any) -> Any:
        segments = np.pad(s, [*[(0, 0)] * (s.ndim - 1), (0, n - s.shape[-1])])[..., places]
        segments = smoothing.detrend(segments, type=detrend) if detrend else segments
        return (np.fft.rfft if is_one_sided else np.fft.fft)(segments * window, nfft)

    spectra = list(map(transformed, signals))
    products = squared_magnitude(spectra[0]) if y is x else spectra[0].conj() * spectra[1]
    power = np.mean(products, -2) if average == "mean" else _unbiased_median(products)
    power = power / (fs * np.sum(window * window) if scaling == "density" else np.sum(window) ** 2)
    cycles = (np.fft.rfftfreq if is_one_sided else np.fft.fftfreq)(nfft)
    if is_one_sided:
        power = power * np.where(2 * np.arange(len(cycles)) % nfft, 2, 1)
    return as_array(cycles) * fs, moved(power, -1, axis)


def _unbiased_median(products: Any) -> Any:
    """The median of m exponential variables has the mean 1 - 1/2 + 1/3 - ... + 1/m, for odd m."""
    if products.dtype.kind == "c":
        return _unbiased_median(products.real) + 1j * _unbiased_median(products.imag)
    k = np.arange((products.shape[-2] - 1) // 2 * 2 + 1)
    return np.median(products, -2) / np.sum((-1.0) ** k / (k + 1))


@rehearsed(signal.csd, "x", "y", "fs", "window")
def csd(x: Any, y: Any, **options: Any) -> Any:
    return _cross_spectra(x, y, **options)


@rehearsed(signal.welch, "x", "fs", "window")
def welch(x: Any, **options: Any) -> Any:
    return _cross_spectra(x, x, **options)


@rehearsed(signal.periodogram, "x", "fs", "window")
def periodogram(
    x: Any, window: Any = None, nfft: Any = None, axis: Any = -1, **options: Any
) -> Any:
    x = moved(moved(x, axis, 0)[:nfft], 0, axis)
    options["window"] = "boxcar" if window is None else window
    return welch(x, nperseg=x.shape[axis], noverlap=0, nfft=nfft, axis=axis, **options)
