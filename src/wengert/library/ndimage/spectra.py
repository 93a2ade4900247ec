"""Filters that multiply a Fourier transform."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from wengert.library.ndimage.filters import per_axis
from wengert.library.operands import as_array
from wengert.library.rehearsal import rehearsed
from wengert.library.sliding import along


def _cycles(x: Any, lengths: Any, n: int, axis: int) -> Iterator[Any]:
    """For each axis, its frequencies times its length. `n` is that of a real transform's signal."""
    for k, (count, length) in enumerate(zip(x.shape, per_axis(lengths, x.ndim))):
        is_half = n >= 0 and k == axis % x.ndim
        yield along(np.arange(count) / n if is_half else np.fft.fftfreq(count), k, x.ndim) * length


@rehearsed(ndimage.fourier_shift, "input", "shift")
def _shift(input: Any, shift: Any, n: Any = -1, axis: Any = -1) -> Any:
    x = as_array(input)
    return x * np.exp(-2j * np.pi * sum(_cycles(x, shift, n, axis)))


@rehearsed(ndimage.fourier_gaussian, "input", "sigma")
def _gaussian(input: Any, sigma: Any, n: Any = -1, axis: Any = -1) -> Any:
    x = as_array(input)
    return x * np.exp(-2 * np.pi**2 * sum(u * u for u in _cycles(x, sigma, n, axis)))


@rehearsed(ndimage.fourier_uniform, "input", "size")
def _uniform(input: Any, size: Any, n: Any = -1, axis: Any = -1) -> Any:
    x: Any = as_array(input)
    for u in _cycles(x, size, n, axis):
        x = x * np.sinc(u)
    return x
