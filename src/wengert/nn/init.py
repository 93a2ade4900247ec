"""Initial values. Each function fills a tensor or an array in place, and returns it."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from wengert.eager import randomness
from wengert.eager.modes import no_grad
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import choice

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Filled = TypeVar("Filled", Tensor, np.ndarray[Any, Any])
Generator = np.random.Generator | None

_LINEAR = ("linear", "conv1d", "conv2d", "conv3d", *[f"conv_transpose{n}d" for n in (1, 2, 3)])
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"sigmoid": 1.0, "tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through a nonlinearity. `param` is a negative slope."""
    if choice("nonlinearity", nonlinearity, (*_GAINS, "leaky_relu")) in _GAINS:
        return float(_GAINS[nonlinearity])
    return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def _fill(tensor: Filled, values: Any) -> Filled:
    with no_grad():
        tensor[...] = values
    return tensor


def constant_(tensor: Filled, val: float) -> Filled:
    return _fill(tensor, val)


def zeros_(tensor: Filled) -> Filled:
    return _fill(tensor, 0)


def ones_(tensor: Filled) -> Filled:
    return _fill(tensor, 1)


def uniform_(tensor: Filled, a: float = 0.0, b: float = 1.0, generator: Generator = None) -> Filled:
    return _fill(tensor, randomness.uniform(tensor, a, b, generator))


def normal_(
    tensor: Filled, mean: float = 0.0, std: float = 1.0, generator: Generator = None
) -> Filled:
    return _fill(tensor, randomness.normal(tensor, mean, std, generator))


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs of each output, and the outputs of each input. Neither is below 1."""
    if len(shape) < 2:
        raise ValueError(f"a tensor needs two axes to have a fan in and out, not shape {shape}")
    field = math.prod(shape[2:])
    return max(shape[1] * field, 1), max(shape[0] * field, 1)


def _glorot(shape: tuple[int, ...], gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(shape)))


def _he(shape: tuple[int, ...], slope: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(shape)[choice("mode", mode.lower(), ("fan_in", "fan_out")) == "fan_out"]
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan)


def xavier_uniform_(tensor: Filled, gain: float = 1.0, generator: Generator = None) -> Filled:
    """Glorot's initialisation: the variance is `2 gain² / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _glorot(tensor.shape, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Filled, gain: float = 1.0, generator: Generator = None) -> Filled:
    return normal_(tensor, 0.0, _glorot(tensor.shape, gain), generator)


def kaiming_uniform_(
    tensor: Filled,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Filled:
    """He's initialisation: the variance is `gain² / fan`, and `a` is the negative slope."""
    bound = math.sqrt(3) * _he(tensor.shape, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Filled,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Filled:
    return normal_(tensor, 0.0, _he(tensor.shape, a, mode, nonlinearity), generator)
