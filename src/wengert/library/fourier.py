"""`np.fft`, from the unscaled transforms of complex and of real signals."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import Atom
from wengert.library.operands import atom, deliver, inexact_dtype
from wengert.library.registry import RULES
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along, static
from wengert.primitives.linear_maps import Fourier
from wengert.primitives.real_transforms import RealFourier, RealSignal
from wengert.primitives.structure import full

Transform = Callable[[Atom, int, int, Any], Atom]
"""`(x, n, axis, norm)`, for a signal of length `n`."""

EXPONENTS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # Of 1/n, going forward.
OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def resized(x: Atom, n: int, axis: int) -> Atom:
    missing = n - static(x.shape[axis])
    if missing <= 0:
        return slice_along(x, axis, 0, n)
    return Concatenate(axis)(x, full((*x.shape[:axis], missing, *x.shape[axis + 1 :]), 0, x.dtype))


def at_least(x: Atom, dtype: Any) -> Atom:
    """Floats of this kind and precision or more. Integers become double."""
    return el.convert(x, np.result_type(inexact_dtype(x.dtype), dtype))


def _scaled(x: Atom, n: int, norm: Any) -> Atom:
    return x * n ** -EXPONENTS[norm] if EXPONENTS[norm] else x


def fft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return _scaled(Fourier(axis)(resized(at_least(x, np.complex64), n, axis)), n, norm)


def ifft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return el.conj(fft(el.conjugate(x), n, axis, OPPOSITE[norm]))


def rfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    if x.is_complex:
        raise TypeError("the input of a real transform is complex")
    return _scaled(RealFourier(axis)(resized(at_least(x, np.float32), n, axis)), n, norm)


def irfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    if x.dtype == np.float16:
        raise Unsupported("half precision is not transformed")
    half = resized(at_least(x, np.complex64), n // 2 + 1, axis)
    return _scaled(RealSignal(axis, n)(half), n, OPPOSITE[norm])


def hfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return irfft(el.conjugate(x), n, axis, OPPOSITE[norm])


def ihfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return el.conj(rfft(x, n, axis, OPPOSITE[norm]))


ONE_AXIS = (fft, ifft, rfft, irfft, hfft, ihfft)
OTHER_AXES: dict[Transform, Transform] = {
    fft: fft, ifft: ifft, rfft: fft, irfft: ifft, hfft: fft, ihfft: ifft,
}  # fmt: skip
"""What goes with each transform of the last axis."""
_FROM_HALF = (irfft, hfft)


def along(transform: Transform, x: Atom, n: Any, axis: Any, norm: Any) -> Atom:
    axis = normalize_axis_index(axis, x.ndim)
    if n is None:
        n = static(x.shape[axis])
        n = 2 * (n - 1) if transform in _FROM_HALF else n
    if (n := operator.index(n)) < 1:
        raise ValueError("a transform needs at least one point")
    return transform(x, n, axis, norm)


def along_each(
    last: Transform, x: Atom, s: Sequence[Any] | None, axes: Sequence[Any] | None, norm: Any
) -> Atom:
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    given = [None] * len(axes) if s is None else s
    lengths = [x.shape[k] if n == -1 else n for n, k in zip(given, axes, strict=True)]
    if len({normalize_axis_index(k, x.ndim) for k in axes}) < len(axes):
        raise Unsupported("an axis is transformed twice")
    steps = [(last, lengths[-1], axes[-1])]
    steps += [(OTHER_AXES.get(last, last), n, k) for n, k in zip(lengths[:-1], axes)]
    for transform, n, axis in reversed(steps) if last in _FROM_HALF else steps:
        x = along(transform, x, n, axis, norm)
    return x


def _one_axis(
    transform: Transform, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None
) -> Any:
    return deliver(new_array(along(transform, atom(a), n, axis, norm)), out)


def _many_axes(last: Transform, default_axes: tuple[int, ...] | None) -> Callable[..., Any]:
    def rule(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        return deliver(new_array(along_each(last, atom(a), s, axes, norm)), out)

    return rule


def _shift(direction: int, x: Any, axes: Any = None) -> Any:
    if not (y := atom(x)).ndim:
        raise ValueError("there is no axis to shift")
    for given in range(y.ndim) if axes is None else np.atleast_1d(axes):
        axis = normalize_axis_index(given, y.ndim)
        n = static(y.shape[axis])
        cut = n - n // 2 if direction > 0 else n // 2
        y = Concatenate(axis)(slice_along(y, axis, cut, n - cut), slice_along(y, axis, 0, cut))
    return new_array(y)


for _transform in ONE_AXIS:
    RULES[getattr(np.fft, _transform.__name__)] = partial(_one_axis, _transform)
for _transform in (fft, ifft, rfft, irfft):
    RULES[getattr(np.fft, f"{_transform.__name__}n")] = _many_axes(_transform, None)
    RULES[getattr(np.fft, f"{_transform.__name__}2")] = _many_axes(_transform, (-2, -1))
RULES[np.fft.fftshift], RULES[np.fft.ifftshift] = partial(_shift, 1), partial(_shift, -1)
