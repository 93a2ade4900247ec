"""Limiting gradients in place, by their joint norm or entry by entry."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from wengert.eager import programs
from wengert.eager.core import new_tensor
from wengert.eager.memory import Memory
from wengert.eager.tensor import Tensor
from wengert.optim.entrywise import refuse_option, settled, store


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    found = []
    for p in [parameters] if isinstance(parameters, Tensor) else parameters:
        if not isinstance(p, Tensor):
            raise TypeError(f"only tensors have gradients to clip, and not {type(p).__name__}")
        if (grad := p.grad) is not None:
            found.append(grad)
    return found


def _scaled(max_norm: float, *grads: Any, order: float) -> tuple[Any, ...]:
    order = settled(order)
    norms = [np.linalg.norm(x.ravel(), order) for x in grads]
    total = np.linalg.norm(np.stack(norms), order)
    scale = np.minimum(max_norm / (total + 1e-6), 1.0)
    return total, *[x * scale.astype(norm.dtype) for x, norm in zip(grads, norms)]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that, as one vector, their norm is at most `max_norm`.

    Returns the norm that they had.
    """
    refuse_option("foreach", foreach)
    max_norm, order = _bound(max_norm, "max_norm"), float(norm_type)
    grads = [grad for grad in _gradients(parameters) if grad.numel()]
    if not grads:
        return Tensor(0, dtype=np.float32)
    operands = max_norm, *[grad._array() for grad in grads]
    total, *scaled = programs.compiled(_scaled, operands, {"order": order}, (_scaled, order))
    if error_if_nonfinite and not np.isfinite(total):
        raise RuntimeError("the norm of the gradients is non-finite, so they cannot be clipped")
    for grad, array in zip(grads, scaled):
        store(grad, array)
    return new_tensor(Memory(total))


def _clamped(bound: float, *grads: Any) -> tuple[Any, ...]:
    return tuple([np.clip(x, -bound, bound) for x in grads])


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Bring each entry of the gradients into `[-clip_value, clip_value]`."""
    refuse_option("foreach", foreach)
    bound, grads = _bound(clip_value, "clip_value"), _gradients(parameters)
    arrays = [grad._array() for grad in grads]
    if any(x.dtype.kind == "c" for x in arrays):
        raise TypeError("complex gradients have no order to clip by: use clip_grad_norm_")
    for grad, array in zip(grads, programs.compiled(_clamped, (bound, *arrays), {}, _clamped)):
        store(grad, array)


def _bound(value: Any, name: str) -> float:
    bound = float(value)
    if not bound >= 0:
        raise ValueError(f"{name} must be 0 or more")
    return bound
