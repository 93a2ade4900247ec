"""`np.fft` and `scipy.fft`, from one primitive: the unscaled forward complex transform."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import Atom, Const
from wengert.library.operands import atom, deliver, inexact_dtype
from wengert.library.registry import RULES, after_import
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along, static
from wengert.primitives.linear_maps import Fourier
from wengert.primitives.structure import broadcast, full

Transform = Callable[[Atom, int, int, Any], Atom]
"""`(x, n, axis, norm)`, for a signal of length `n`."""

_EXPONENTS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}  # Of 1/n, going forward.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Atom, n: int, axis: int) -> Atom:
    missing = n - static(x.shape[axis])
    if missing <= 0:
        return slice_along(x, axis, 0, n)
    return Concatenate(axis)(x, full((*x.shape[:axis], missing, *x.shape[axis + 1 :]), 0, x.dtype))


def _fft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    z = el.convert(x, np.result_type(inexact_dtype(x.dtype), np.complex64))
    z = Fourier(axis)(_resized(z, n, axis))
    return z * n ** -_EXPONENTS[norm] if _EXPONENTS[norm] else z


def _ifft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return el.conj(_fft(el.conjugate(x), n, axis, _OPPOSITE[norm]))


def _rfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    if x.is_complex:
        raise TypeError("the input of a real transform is complex")
    return slice_along(_fft(x, n, axis, norm), axis, 0, n // 2 + 1)


def _hfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    if x.dtype == np.float16:
        raise Unsupported("half precision is not transformed")
    # Each frequency but 0 and n/2 also stands for its mirror image, with the same real part.
    half = _resized(el.convert(x, inexact_dtype(x.dtype)), n // 2 + 1, axis)
    copies = Const(np.where(2 * np.arange(n // 2 + 1) % n, 2, 1), half.dtype)
    return el.real(_fft(half * broadcast(copies, half.shape, [axis]), n, axis, norm))


def _irfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return _hfft(el.conjugate(x), n, axis, _OPPOSITE[norm])


def _ihfft(x: Atom, n: int, axis: int, norm: Any) -> Atom:
    return el.conj(_rfft(x, n, axis, _OPPOSITE[norm]))


def _along(transform: Transform, x: Atom, n: Any, axis: Any, norm: Any) -> Atom:
    axis = normalize_axis_index(axis, x.ndim)
    if n is None:
        n = static(x.shape[axis])
        n = 2 * (n - 1) if transform in (_irfft, _hfft) else n
    if (n := operator.index(n)) < 1:
        raise ValueError("a transform needs at least one point")
    return transform(x, n, axis, norm)


def _one_axis(
    transform: Transform, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None
) -> Any:
    return deliver(new_array(_along(transform, atom(a), n, axis, norm)), out)


def _many_axes(
    last: Transform, others: Transform, default_axes: tuple[int, ...] | None
) -> Callable[..., Any]:
    def rule(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        x = atom(a)
        if axes is None:
            axes = range(x.ndim) if s is None else range(-len(s), 0)
        given = [None] * len(axes) if s is None else s
        lengths = [x.shape[k] if n == -1 else n for n, k in zip(given, axes, strict=True)]
        if len({normalize_axis_index(k, x.ndim) for k in axes}) < len(axes):
            raise Unsupported("an axis is transformed twice")
        steps = [(last, lengths[-1], axes[-1])]
        steps += [(others, n, k) for n, k in zip(lengths[:-1], axes)]
        for transform, n, axis in reversed(steps) if last is _irfft else steps:
            x = _along(transform, x, n, axis, norm)
        return deliver(new_array(x), out)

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


def _load_scipy() -> None:
    import scipy.fft

    def with_options(rule: Callable[..., Any]) -> Callable[..., Any]:
        def adapted(
            x: Any, *args: Any, overwrite_x: Any = False, workers: Any = None, **options: Any
        ) -> Any:
            # Neither hint changes the result. SciPy's next argument is not NumPy's `out`.
            if len(args) > 3 or "out" in options:
                raise Unsupported("its hints are given by position")
            return rule(x, *args, **options)

        return adapted

    for name in np.fft.__all__:
        if (rule := RULES.get(getattr(np.fft, name))) and not name.endswith("shift"):
            RULES[getattr(scipy.fft, name)] = with_options(rule)


after_import("scipy.fft", _load_scipy)
for _transform in (_fft, _ifft, _rfft, _irfft, _hfft, _ihfft):
    RULES[getattr(np.fft, _transform.__name__[1:])] = partial(_one_axis, _transform)
for _last, _others in ((_fft, _fft), (_ifft, _ifft), (_rfft, _fft), (_irfft, _ifft)):
    RULES[getattr(np.fft, f"{_last.__name__[1:]}n")] = _many_axes(_last, _others, None)
    RULES[getattr(np.fft, f"{_last.__name__[1:]}2")] = _many_axes(_last, _others, (-2, -1))
RULES[np.fft.fftshift], RULES[np.fft.ifftshift] = partial(_shift, 1), partial(_shift, -1)
