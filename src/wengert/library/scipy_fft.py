"""`scipy.fft`: NumPy's transforms under SciPy's signatures, and the cosine, sine and Hankel ones.

`overwrite_x` and `workers` are hints that do not change a result.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.fft

from wengert.ir import Atom
from wengert.library import fourier
from wengert.library.fourier import EXPONENTS, OPPOSITE, Transform, along, along_each
from wengert.library.operands import as_array, as_sequence, atom
from wengert.library.registry import RULES, implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.real_transforms import INVERSE_TYPE, Trigonometric, weighted


def _signal(x: Any, workers: Any, plan: Any = None) -> Atom:
    if plan is not None:
        raise Unsupported("it is given a plan")
    scipy.fft.fft([0], workers=concrete(workers))  # Raises for a bad count.
    return fourier.at_least(atom(x), np.float32)


def _listed(numbers: Any) -> list[int] | None:
    return None if numbers is None else list(map(operator.index, as_sequence(numbers)))


def _one_axis(
    transform: Transform,
    x: Any,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    *,
    plan: Any = None,
) -> Array:
    return new_array(along(transform, _signal(x, workers, plan), n, axis, norm))


def _many_axes(last: Transform, default_axes: tuple[int, ...] | None) -> Callable[..., Array]:
    def rule(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Array:
        signal = _signal(x, workers, plan)
        return new_array(along_each(last, signal, _listed(s), _listed(axes), norm))

    return rule


for _transform in fourier.ONE_AXIS:
    RULES[getattr(scipy.fft, _transform.__name__)] = partial(_one_axis, _transform)
    RULES[getattr(scipy.fft, f"{_transform.__name__}n")] = _many_axes(_transform, None)
    RULES[getattr(scipy.fft, f"{_transform.__name__}2")] = _many_axes(_transform, (-2, -1))

for _name in ("fftshift", "ifftshift"):
    RULES[getattr(scipy.fft, _name)] = RULES[getattr(np.fft, _name)]


def _frequencies(function: Any, n: Any, d: Any = 1.0, *, xp: Any = None, device: Any = None) -> Any:
    if xp not in (None, np) or device is not None:
        raise Unsupported("it asks for another kind of array")
    return tracer().call(function, (n, d))


RULES[scipy.fft.fftfreq] = partial(_frequencies, np.fft.fftfreq)
RULES[scipy.fft.rfftfreq] = partial(_frequencies, np.fft.rfftfreq)


def _trigonometric(is_sine: bool, is_inverse: bool, type: Any, orthogonalize: Any) -> Transform:
    """Any convention is the orthonormal transform, between weights at the ends of the axis."""
    kind = INVERSE_TYPE[operator.index(type)]
    kind = kind if is_inverse else INVERSE_TYPE[kind]
    ends = [-1] if is_sine else [0, -1] if kind == 1 else [0]

    def transform(x: Atom, n: int, axis: int, norm: Any) -> Atom:
        if x.is_complex:  # SciPy transforms the parts as if `orthogonalize` had not been given.
            if orthogonalize not in (None, norm == "ortho"):
                raise Unsupported("`orthogonalize` is given for complex numbers")
            parts = (transform(part(x), n, axis, norm) for part in (el.real, el.imag))
            return el.make_complex(*parts)
        period = 2 * (n if kind != 1 else n + 1 if is_sine else n - 1)
        if not period:
            raise ValueError("a cosine transform of type 1 needs two points")
        weights = np.ones(n)
        if not (norm == "ortho" if orthogonalize is None else orthogonalize):
            weights[ends] = 1 if kind == 4 or (kind == 1 and is_sine) else math.sqrt(2)
        before, after = (1 / weights) ** (kind != 2), weights ** (kind != 3)
        scale = period ** (0.5 - EXPONENTS[OPPOSITE[norm] if is_inverse else norm])
        x = weighted(fourier.resized(x, n, axis), before, axis)
        return weighted(Trigonometric(axis, is_sine, kind)(x), after * scale, axis)

    return transform


def _trigonometric_one_axis(
    family: Callable[..., Transform],
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> Array:
    return _one_axis(family(type, orthogonalize), x, n, axis, norm, workers=workers)


def _trigonometric_many_axes(
    family: Callable[..., Transform],
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> Array:
    return _many_axes(family(type, orthogonalize), None)(x, s, axes, norm, workers=workers)


for _name in ("dct", "dst", "idct", "idst"):
    _family = partial(_trigonometric, _name.endswith("st"), _name.startswith("i"))
    RULES[getattr(scipy.fft, _name)] = partial(_trigonometric_one_axis, _family)
    RULES[getattr(scipy.fft, f"{_name}n")] = partial(_trigonometric_many_axes, _family)


def impulse_response(function: Any, n: int, *args: Any, **kwargs: Any) -> Any:
    """What SciPy's own filter makes of (1, 0, 0, ...). It has no derivative by the options."""
    impulse, reason = as_array(np.eye(1, n)[0]), "it is differentiated only by its signal"
    return tracer().without_rule(function, (impulse, *args), kwargs, reason)


def circular_convolution(x: Any, kernel: Any) -> Any:
    return np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(kernel), len(kernel))


def _hankel(function: Any, a: Any, dln: Any, mu: Any, offset: Any, bias: Any) -> Any:
    """On a logarithmic grid it is a reversed circular convolution, between two power laws."""
    a = as_array(a)
    n = a.shape[-1]
    response = impulse_response(function, n, dln, mu, offset, bias)
    exponent = bias * dln if function is scipy.fft.ifht else -bias * dln
    law = np.exp(as_array(np.arange(n)) * exponent)
    transformed = circular_convolution(a * law, (response / law)[::-1])[..., ::-1] * law
    is_single = a.dtype == np.float32 and bias == 0
    return as_array(transformed, np.float32) if is_single else transformed


@implements(scipy.fft.fht)
def fht(a: Any, dln: Any, mu: Any, offset: Any = 0.0, bias: Any = 0.0) -> Any:
    return _hankel(scipy.fft.fht, a, dln, mu, offset, bias)


@implements(scipy.fft.ifht)
def ifht(A: Any, dln: Any, mu: Any, offset: Any = 0.0, bias: Any = 0.0) -> Any:
    return _hankel(scipy.fft.ifht, A, dln, mu, offset, bias)
