"""Losses that compare entry with entry."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from wengert.eager.core import apply
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import choice, floats, operand, optional, require_shape
from wengert.nn.module import Module

_REDUCTIONS = ("mean", "sum", "none")


def reduced(losses: Any, reduction: str, total: Any = None) -> Any:
    """The mean divides by `total`, or by the number of losses."""
    if choice("reduction", reduction, _REDUCTIONS) == "none":
        return losses
    if reduction == "sum":
        return np.sum(losses)
    return np.sum(losses) / (losses.size if total is None else total)


def _pair(input: Any, target: Any) -> tuple[Any, Any]:
    x, y = operand(input), operand(target)
    if x.shape != y.shape:
        np.broadcast_shapes(x.shape, y.shape)
        warnings.warn(
            f"the target has shape {y.shape} and the input {x.shape}. They are broadcast, "
            "which is likely to give the wrong loss",
            stacklevel=3,
        )
    return x, y


def _squared(x: Any, y: Any, reduction: str) -> Any:
    x, y = floats(x, y)
    return reduced(np.square(np.abs(x - y) if x.dtype.kind == "c" else x - y), reduction)


def _absolute(x: Any, y: Any, reduction: str) -> Any:
    x, y = floats(x, y)
    return reduced(np.abs(x - y), reduction)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    return apply(_squared, *_pair(input, target), reduction=reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    return apply(_absolute, *_pair(input, target), reduction=reduction)


def _weighted(x: Any, weight: Any) -> Any:
    return x if weight is None else x * np.broadcast_to(weight, x.shape)


def _binary(x: Any, y: Any, weight: Any, reduction: str) -> Any:
    require_shape("the target", y, x.shape)
    x, y, weight = floats(x, y, weight)
    if np.any((x < 0) | (x > 1) | (y < 0) | (y > 1)):
        raise ValueError("a probability is not between 0 and 1: for logits, use BCEWithLogitsLoss")
    losses = -y * np.maximum(np.log(x), -100) - (1 - y) * np.maximum(np.log1p(-x), -100)
    return reduced(_weighted(losses, weight), reduction)


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Tensor:
    """From probabilities, whose logarithms are held above -100."""
    return apply(_binary, operand(input), operand(target), optional(weight), reduction=reduction)


def _binary_of_logits(x: Any, y: Any, weight: Any, positive: Any, reduction: str) -> Any:
    require_shape("the target", y, x.shape)
    x, y, weight, positive = floats(x, y, weight, positive)
    losses = _weighted(y, positive) * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)
    return reduced(_weighted(losses, weight), reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    operands = operand(input), operand(target), optional(weight), optional(pos_weight)
    return apply(_binary_of_logits, *operands, reduction=reduction)


class Loss(Module):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = choice("reduction", reduction, _REDUCTIONS)


class MSELoss(Loss):
    def forward(self, input: Any, target: Any) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class L1Loss(Loss):
    def forward(self, input: Any, target: Any) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class BCELoss(Loss):
    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Any, target: Any) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(Loss):
    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Any, target: Any) -> Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
