"""`scipy.fftpack`: the older signatures, packed real spectra, and filters of periodic signals."""

from functools import partial
from typing import Any

import numpy as np
import scipy.fft
import scipy.fftpack

from wengert.library.fourier import OPPOSITE
from wengert.library.operands import as_array, as_sequence
from wengert.library.registry import RULES, implements
from wengert.library.scipy_fft import circular_convolution, impulse_response
from wengert.library.shapes import moveaxis
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, new_array


def _modern(name: str) -> Any:
    return RULES[getattr(scipy.fft, name)]


def _one_axis(name: str, x: Any, n: Any = None, axis: Any = -1, overwrite_x: Any = False) -> Any:
    return _modern(name)(x, n, axis)


def _check_shape(x: Any, shape: Any, axes: Any) -> None:
    if shape is not None and axes is None and len(as_sequence(shape)) != as_array(x).ndim:
        raise ValueError("the shape must have a length for each axis")


def _fourier_many_axes(name: str, default_axes: Any) -> Any:
    def rule(x: Any, shape: Any = None, axes: Any = default_axes, overwrite_x: Any = False) -> Any:
        _check_shape(x, shape, axes)
        return _modern(name)(x, shape, axes)

    return rule


def _unscaled(name: str, norm: Any) -> Any:
    """Here `None` leaves an inverse unscaled too, which `scipy.fft` calls "forward"."""
    return OPPOSITE[norm] if name.startswith("i") else norm


def _trigonometric_one_axis(
    name: str,
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
) -> Any:
    return _modern(name)(x, type, n, axis, _unscaled(name, norm))


def _trigonometric_many_axes(
    name: str,
    x: Any,
    type: Any = 2,
    shape: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
) -> Any:
    _check_shape(x, shape, axes)
    return _modern(name)(x, type, shape, axes, _unscaled(name, norm))


for _name in ("fft", "ifft"):
    RULES[getattr(scipy.fftpack, _name)] = partial(_one_axis, _name)
    RULES[getattr(scipy.fftpack, f"{_name}n")] = _fourier_many_axes(f"{_name}n", None)
    RULES[getattr(scipy.fftpack, f"{_name}2")] = _fourier_many_axes(f"{_name}n", (-2, -1))
for _name in ("dct", "dst", "idct", "idst"):
    RULES[getattr(scipy.fftpack, _name)] = partial(_trigonometric_one_axis, _name)
    RULES[getattr(scipy.fftpack, f"{_name}n")] = partial(_trigonometric_many_axes, f"{_name}n")


# A packed spectrum is y₀, Re y₁, Im y₁, Re y₂, ..., with as many entries as the signal.


@implements(scipy.fftpack.rfft)
def rfft(x: Any, n: Any = None, axis: Any = -1, overwrite_x: Any = False) -> Array:
    lines = moveaxis(as_array(x), axis, -1)
    z = _modern("rfft")(lines, n)
    parts = np.stack([z.real, z.imag], -1).reshape(*z.shape[:-1], 2 * z.shape[-1])
    length = lines.shape[-1] if n is None else int(n)
    packed = np.concatenate([parts[..., :1], parts[..., 2 : length + 1]], -1)
    return new_array(moveaxis(packed, -1, axis).atom)


@implements(scipy.fftpack.irfft)
def irfft(x: Any, n: Any = None, axis: Any = -1, overwrite_x: Any = False) -> Array:
    packed = moveaxis(as_array(x), axis, -1)
    if packed.dtype.kind == "c":
        raise TypeError("a packed spectrum is real")
    length = packed.shape[-1] if n is None else n
    packed = packed[..., :length]
    room = [(0, 0)] * (packed.ndim - 1) + [(0, 1 - packed.shape[-1] % 2)]
    rest = np.pad(packed[..., 1:], room)
    z = np.concatenate([packed[..., :1], rest[..., ::2] + 1j * rest[..., 1::2]], -1)
    return new_array(moveaxis(_modern("irfft")(z, length), -1, axis).atom)


def _periodic_filter(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Each of these multiplies the spectrum by a function of the frequency."""
    x = as_array(x)
    if x.ndim != 1:
        raise Unsupported("the signal is not a vector")
    if function is scipy.fftpack.diff and [*args, kwargs.get("order", 1)][0] == 0:
        return x
    kernel = impulse_response(function, len(x), *args, **kwargs)

    def filtered(part: Any) -> Any:
        return circular_convolution(as_array(part, np.float64), kernel)

    return filtered(x.real) + 1j * filtered(x.imag) if x.dtype.kind == "c" else filtered(x)


for _name in "diff shift hilbert ihilbert tilbert itilbert cs_diff sc_diff ss_diff cc_diff".split():
    RULES[getattr(scipy.fftpack, _name)] = partial(_periodic_filter, getattr(scipy.fftpack, _name))
