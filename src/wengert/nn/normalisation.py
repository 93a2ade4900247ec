"""Layers that bring values to a mean of 0 and a variance of 1, and then scale and shift them."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from wengert.eager.core import apply_fused
from wengert.eager.tensor import Tensor
from wengert.nn import init
from wengert.nn.arguments import (
    Sizes,
    count,
    floats,
    operand,
    optional,
    parameter_dtype,
    require_features,
    require_rank,
    require_shape,
)
from wengert.nn.members import Parameter
from wengert.nn.module import Module
from wengert.operators.at_a_point import stop_gradient


def _moments(x: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
    mean = np.mean(x, axes, keepdims=True)
    return mean, np.mean(np.square(x - mean), axes, keepdims=True)


def _normalised(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    y = (x - mean) * (1 / np.sqrt(variance + eps))
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _by_layer(x: Any, weight: Any, bias: Any, eps: float, shape: tuple[int, ...]) -> Any:
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"the input's shape must end with {shape}, and is {x.shape}")
    require_shape("weight", weight, shape)
    require_shape("bias", bias, shape)
    x, weight, bias = floats(x, weight, bias)
    mean, variance = _moments(x, tuple(range(x.ndim - len(shape), x.ndim)))
    return _normalised(x, mean, variance, weight, bias, eps)


def _shape(sizes: Any) -> tuple[int, ...]:
    sizes = sizes if isinstance(sizes, tuple | list) else (sizes,)
    return tuple([count("normalized_shape", n, 0) for n in sizes])


def layer_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    operands = operand(input), optional(weight), optional(bias), float(eps)
    return apply_fused(_by_layer, *operands, shape=_shape(normalized_shape))[0]


def _by_channel(x: Any, vectors: tuple[Any, ...]) -> list[Any]:
    """`x`, and vectors that broadcast along its axis 1."""
    if x.ndim < 2:
        raise ValueError(f"the input needs a batch and channels, and has shape {x.shape}")
    for vector in vectors:
        if vector is not None:
            require_rank("a parameter or statistic", vector, (1,))
            require_features("the input", x, 1, len(vector))
    shape = x.shape[1], *(1,) * (x.ndim - 2)
    return floats(x, *[None if v is None else v.reshape(shape) for v in vectors])


def _by_running(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, eps: float) -> Any:
    x, weight, bias, mean, variance = _by_channel(x, (weight, bias, mean, variance))
    return _normalised(x, mean, variance, weight, bias, eps)


def _by_batch(
    x: Any, weight: Any, bias: Any, old_mean: Any, old_variance: Any, eps: float, momentum: float
) -> Any:
    """The result, and then any running mean and unbiased variance, moved towards the batch's."""
    x, weight, bias, old_mean, old_variance = _by_channel(x, (weight, bias, old_mean, old_variance))
    samples = x.size // x.shape[1]
    if samples < 2:
        raise ValueError(f"training needs more than 1 value per channel, and has shape {x.shape}")
    mean, variance = _moments(x, (0, *range(2, x.ndim)))
    y = _normalised(x, mean, variance, weight, bias, eps)
    if old_mean is None:
        return y
    pairs = (old_mean, mean), (old_variance, variance * (samples / (samples - 1)))
    return y, *[stop_gradient((1 - momentum) * old + momentum * new).ravel() for old, new in pairs]


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training it uses the batch's statistics, and updates the running ones in place."""
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("running_mean and running_var are both needed, or in training both None")
    others = [optional(x) for x in (weight, bias, running_mean, running_var)]
    if not training:
        return apply_fused(_by_running, operand(input), *others, float(eps))[0]
    result, *moved = apply_fused(_by_batch, operand(input), *others, float(eps), float(momentum))
    for running, value in zip((running_mean, running_var), moved):
        running[...] = value.detach()
    return result


class _Normalisation(Module):
    def __init__(self, shape: Any, eps: float, scales: bool, shifts: bool, dtype: Any) -> None:
        super().__init__()
        if eps < 0:
            raise ValueError(f"eps cannot be negative, and is {eps}")
        self.eps = eps
        self.register_parameter("weight", Parameter(np.ones(shape, dtype)) if scales else None)
        self.register_parameter("bias", Parameter(np.zeros(shape, dtype)) if shifts else None)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_Normalisation):
    """Normalises each sample over its last axes."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape, dtype = _shape(normalized_shape), parameter_dtype(device, dtype)
        super().__init__(shape, eps, elementwise_affine, elementwise_affine and bias, dtype)
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine

    def forward(self, input: Any) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(_Normalisation):
    _ranks: ClassVar[tuple[int, ...]]
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        size, dtype = count("num_features", num_features), parameter_dtype(device, dtype)
        super().__init__(size, eps, affine, affine and bias, dtype)
        self.num_features, self.momentum = size, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        starts = np.zeros(size, dtype), np.ones(size, dtype), np.zeros((), np.int64)
        for name, start in zip(("running_mean", "running_var", "num_batches_tracked"), starts):
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Any) -> Tensor:
        x, mean, variance = operand(input), self.running_mean, self.running_var
        require_rank("the input", x, self._ranks)
        if not self.training and mean is not None:
            return batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        if mean is None or not self.track_running_stats:
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        batches = self.num_batches_tracked + 1
        momentum = 1 / batches.item() if self.momentum is None else self.momentum
        result = batch_norm(x, mean, variance, self.weight, self.bias, True, momentum, self.eps)
        self.num_batches_tracked.copy_(batches)
        return result


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(batch, channel)` or `(batch, channel, length)`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channel, height, width)`."""

    _ranks = (4,)
