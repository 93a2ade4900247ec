"""`engine="torch"`, for functions that are written in PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from wengert.operators.engines.base import Array, DType
from wengert.operators.engines.framework import Framework, Function
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Leaf, leaves_of


def numpy_dtype(tensor: torch.Tensor) -> DType:
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def tensor_of(array: Any) -> torch.Tensor:
    """A copy. PyTorch takes neither negative strides nor another byte order."""
    array = np.asarray(array)
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


def _is_transformed(tensor: torch.Tensor) -> bool:
    return torch.func.debug_unwrap(tensor) is not tensor


class Torch(Framework):
    name = "torch"
    transforms = torch.func
    array_type = torch.Tensor
    is_followed = False  # By autograd, from an argument.
    contents: list[torch.Tensor]  # Of the problem's buffers, before the first call.

    @contextmanager
    def session(self, problem: Problem) -> Iterator[None]:
        tensors = (x for x in leaves_of((problem.args, problem.kwargs)) if torch.is_tensor(x))
        self.is_followed = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        self.contents = list(map(tensor_of, problem.buffers))
        yield

    def vmap(self, function: Function, rows: Array) -> tuple[Array, Any]:
        found: tuple[Array, Any]
        try:
            found = torch.func.vmap(function, out_dims=(0, None), randomness="same")(rows)
        except RuntimeError as error:
            if "vmap" not in str(error).lower() and "batch" not in str(error).lower():
                raise
            images, riders = zip(*map(function, rows))  # Some operation cannot be batched.
            found = torch.stack(images), riders[-1]
        return found

    def stand_ins(self, problem: Problem) -> list[Array]:
        return [x.clone() for x in self.contents]

    def library(self, *arrays: Array) -> Any:
        return torch if any(map(torch.is_tensor, arrays)) else np

    def dtype_of(self, leaf: Any) -> DType | None:
        return numpy_dtype(leaf) if torch.is_tensor(leaf) else super().dtype_of(leaf)

    def array(self, value: Any, dtype: DType) -> Array:
        if torch.is_tensor(value):
            return value.to(getattr(torch, dtype.name))
        return tensor_of(np.asarray(value, dtype))

    def complex(self, real: Array, imaginary: Array) -> Array:
        return torch.complex(real, imaginary)

    def argument(self, entries: Array, leaf: Leaf) -> Any:
        return self.array(entries, leaf.dtype).clone()

    def released(self, array: Array) -> Array:
        if _is_transformed(array) or (self.is_followed and array.requires_grad):
            return array
        return np.array(array.numpy(force=True))
