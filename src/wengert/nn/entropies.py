"""Losses over classes, from logits, from logarithms of probabilities, or from probabilities.

The classes lie along axis 1, or along the only axis. A target is an array of class numbers, which
lacks that axis, or an array of probabilities like the input.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from wengert.eager.core import apply
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import floats, operand, optional, probability, require_shape
from wengert.nn.losses import Loss, reduced

_IGNORED = -100


def _from_logits(x: Any) -> Any:
    return special.log_softmax(x, axis=-1)


def _from_logarithms(x: Any) -> Any:
    return x


def _from_probabilities(x: Any) -> Any:
    if np.any(x < 0):
        raise ValueError("a probability is negative: for logits, use CrossEntropyLoss")
    return np.log(x)


def _expected(logs: Any, shares: Any) -> Any:
    """`-Σ shares logs`, in which `0 log 0` is 0."""
    return -np.sum(shares * np.where((shares == 0) & np.isinf(logs), 0, logs), axis=-1)


def _of_classes(
    logs: Any, target: Any, weight: Any, smoothing: float | None, ignored: int
) -> tuple[Any, Any]:
    """The loss of each sample, and the sum of their weights."""
    classes, target = logs.shape[-1], target.astype(np.intp)
    counts = target != ignored
    if np.any(counts & ((target < 0) | (target >= classes))):
        raise IndexError(f"a target is out of range for {classes} classes")
    is_target = target[..., None] == np.arange(classes)
    losses = -np.sum(np.where(is_target, logs if weight is None else weight * logs, 0), axis=-1)
    if smoothing is not None:
        spread = _expected(logs, 1 if weight is None else weight) / classes
        losses = (1 - smoothing) * losses + smoothing * spread
    shares = 1 if weight is None else weight[np.where(counts, target, 0)]
    return np.where(counts, losses, 0), np.sum(np.where(counts, shares, 0)).astype(logs.dtype)


def _are_shares(target: Any) -> bool:
    """Integers count only if they are one-hot: others are likely to be misplaced classes."""
    if target.dtype.kind not in "biu":
        return bool(target.dtype.kind == "f")
    return bool(np.all(target >= 0) and np.all(np.sum(target, min(target.ndim - 1, 1)) == 1))


def _entropy(
    x: Any,
    target: Any,
    weight: Any,
    smoothing: float | None,
    logarithms: Any,
    ignored: int,
    reduction: str,
) -> Any:
    if not x.ndim:
        raise ValueError("the input needs an axis of classes")
    axis = min(x.ndim - 1, 1)
    classes, samples = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    require_shape("weight", weight, (classes,))
    if target.shape == samples and target.dtype.kind in "iu":
        x, weight = floats(x, weight)
        logs = logarithms(np.moveaxis(x, axis, -1))
        losses, total = _of_classes(logs, target, weight, smoothing, ignored)
        return reduced(losses, reduction, total)
    if target.shape != x.shape or logarithms is _from_logarithms or not _are_shares(target):
        other = "" if logarithms is _from_logarithms else f", or probabilities of shape {x.shape}"
        raise ValueError(
            f"the target must be integers of shape {samples}{other}: "
            f"it is {target.dtype} of shape {target.shape}"
        )
    if ignored >= 0:
        raise ValueError("ignore_index needs a target of class numbers")
    x, shares, weight = floats(np.moveaxis(x, axis, -1), np.moveaxis(target, axis, -1), weight)
    if smoothing is not None:
        shares = (1 - smoothing) * shares + smoothing / classes
    shares = shares if weight is None else weight * shares
    return reduced(_expected(logarithms(x), shares), reduction)


def _loss(
    logarithms: Any, x: Any, target: Any, weight: Any, ignored: int, reduction: str, smoothing: Any
) -> Tensor:
    smoothing = probability("label_smoothing", smoothing) if smoothing else None
    operands = operand(x), operand(target), optional(weight), smoothing
    return apply(_entropy, *operands, logarithms=logarithms, ignored=ignored, reduction=reduction)


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = _IGNORED,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _loss(_from_logits, input, target, weight, ignore_index, reduction, label_smoothing)


def probability_cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = _IGNORED,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _loss(
        _from_probabilities, input, target, weight, ignore_index, reduction, label_smoothing
    )


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = _IGNORED,
    reduction: str = "mean",
) -> Tensor:
    return _loss(_from_logarithms, input, target, weight, ignore_index, reduction, None)


class _OverClasses(Loss):
    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = _IGNORED,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index
        self.label_smoothing = probability("label_smoothing", label_smoothing)

    def _compare(self, logarithms: Any, input: Any, target: Any) -> Tensor:
        options = self.ignore_index, self.reduction, self.label_smoothing
        return _loss(logarithms, input, target, self.weight, *options)


class CrossEntropyLoss(_OverClasses):
    """From logits."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return self._compare(_from_logits, input, target)


class ProbabilityCrossEntropyLoss(_OverClasses):
    """From predicted probabilities. One that is 0 adds nothing where the target is 0 too."""

    def forward(self, input: Any, target: Any) -> Tensor:
        return self._compare(_from_probabilities, input, target)


class NLLLoss(_OverClasses):
    """From the logarithms of predicted probabilities, and class numbers."""

    def __init__(
        self, weight: Any = None, *, ignore_index: int = _IGNORED, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)

    def forward(self, input: Any, target: Any) -> Tensor:
        return self._compare(_from_logarithms, input, target)
