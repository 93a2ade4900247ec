"""Nonlinearities."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import special

from wengert.eager.core import apply, apply_fused
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import as_tensor, choice, floats, operand, overwritten
from wengert.nn.module import Module


def relu(input: Any, inplace: bool = False) -> Tensor:
    result = as_tensor(input).relu()
    return overwritten(input, result) if inplace else result


def _leaky(x: Any, slope: float) -> Any:
    (x,) = floats(x)
    return np.where(x > 0, x, slope * x)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    result = apply(_leaky, operand(input), float(negative_slope))
    return overwritten(input, result) if inplace else result


def sigmoid(input: Any) -> Tensor:
    return as_tensor(input).sigmoid()


def tanh(input: Any) -> Tensor:
    return as_tensor(input).tanh()


def _softplus(x: Any, beta: float, threshold: float) -> Any:
    (x,) = floats(x)
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta x)) / beta`, and `x` itself where `beta x` is above the threshold."""
    return apply_fused(_softplus, operand(input), float(beta), float(threshold))[0]


def _gelu(x: Any, approximate: str) -> Any:
    (x,) = floats(x)
    if choice("approximate", approximate, ("none", "tanh")) == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + special.erf(math.sqrt(0.5) * x))


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """`x Φ(x)`, where Φ is the normal distribution function."""
    return apply_fused(_gelu, operand(input), approximate=approximate)[0]


def _axis(dim: Any) -> int:
    if dim is None:
        raise TypeError("a softmax needs dim, the axis along which it sums to 1")
    return operator.index(dim)


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    return as_tensor(input).to(dtype=dtype).softmax(_axis(dim))


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    return as_tensor(input).to(dtype=dtype).log_softmax(_axis(dim))


class ReLU(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Any) -> Tensor:
        return relu(input, self.inplace)


class LeakyReLU(Module):
    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Any) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class Sigmoid(Module):
    def forward(self, input: Any) -> Tensor:
        return sigmoid(input)


class Tanh(Module):
    def forward(self, input: Any) -> Tensor:
        return tanh(input)


class Softplus(Module):
    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Any) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class GELU(Module):
    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = choice("approximate", approximate, ("none", "tanh"))

    def forward(self, input: Any) -> Tensor:
        return gelu(input, self.approximate)


class _AlongAxis(Module):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = _axis(dim)


class Softmax(_AlongAxis):
    def forward(self, input: Any) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    def forward(self, input: Any) -> Tensor:
        return log_softmax(input, self.dim)
