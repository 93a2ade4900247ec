"""The functions of tensors that are no method of one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wengert.eager.arithmetic import required
from wengert.eager.core import apply, new_tensor
from wengert.eager.memory import Memory
from wengert.eager.tensor import Tensor


def tensor(data: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor with a copy of `data`."""
    return Tensor(data, requires_grad, dtype=dtype)


def from_numpy(array: NDArray[Any]) -> Tensor:
    """A tensor over the array's own memory."""
    if type(array) not in (np.ndarray, np.memmap) or array.dtype.kind not in "biufc":
        raise TypeError(f"from_numpy takes an array of numbers, not {type(array).__name__}")
    if not array.dtype.isnative:
        raise ValueError("a tensor cannot share a byte-swapped array: use wg.Tensor, which copies")
    return new_tensor(Memory(np.asarray(array), is_exposed=True))


def from_dlpack(source: Any) -> Tensor:
    """A tensor over the memory of another library's array."""
    return from_numpy(np.from_dlpack(source))


def _concatenated(*arrays: Any, axis: int) -> Any:
    return np.concatenate(arrays, axis)


def _stacked(*arrays: Any, axis: int) -> Any:
    return np.stack(arrays, axis)


def _contracted(*arrays: Any, equation: str) -> Any:
    return np.einsum(equation, *arrays, optimize=True)


def cat(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    """The tensors, joined along an axis that they have."""
    return apply(_concatenated, *[required(x) for x in tensors], axis=operator.index(dim))


concat = cat


def stack(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    """The tensors, joined along a new axis."""
    return apply(_stacked, *[required(x) for x in tensors], axis=operator.index(dim))


def einsum(equation: str, *operands: Any) -> Tensor:
    """A sum of products, in Einstein's notation."""
    return apply(_contracted, *[required(x) for x in operands], equation=equation)
