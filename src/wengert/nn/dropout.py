"""Dropout."""

from __future__ import annotations

from typing import Any

import numpy as np

from wengert.eager.core import apply_fused
from wengert.eager.randomness import next_key, random_bits
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import as_tensor, floats, operand, overwritten, probability
from wengert.nn.module import Module


def dropped(x: Any, p: float, key: Any) -> Any:
    """Each entry is 0 with probability `p`, to 24 bits. The rest are scaled to keep the mean."""
    (x,) = floats(x)
    draws = (random_bits(key, x.shape) >> np.uint32(8)).astype(np.int32).astype(np.float32)
    return np.where(draws >= p * 2.0**24, x * (1 / max(1 - p, 2.0**-24)), 0)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    p = probability("the dropout probability", p)
    if not training or p == 0:
        return as_tensor(input)
    (result,) = apply_fused(dropped, operand(input), p, next_key())
    return overwritten(input, result) if inplace else result


class Dropout(Module):
    """In training, zeroes each entry with probability `p`, and divides the rest by `1 - p`."""

    _shown = ("p",)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = probability("the dropout probability", p), inplace

    def forward(self, input: Any) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)
