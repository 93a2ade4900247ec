"""Affine maps, tables of vectors, and layers that only rearrange."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from wengert.eager.core import apply
from wengert.eager.tensor import Tensor, numeric_array
from wengert.nn import init
from wengert.nn.arguments import (
    as_tensor,
    count,
    floats,
    operand,
    optional,
    parameter_dtype,
    require_features,
    require_rank,
    require_shape,
    unsupported,
)
from wengert.nn.members import Parameter
from wengert.nn.module import Module
from wengert.operators.at_a_point import stop_gradient


def affine(x: Any, weight: Any, bias: Any) -> Any:
    """`x @ weight.T + bias`, as one product of matrices whatever the leading axes."""
    require_rank("weight", weight, (2,))
    require_features("the input", x, -1, weight.shape[1])
    require_shape("bias", bias, weight.shape[:1])
    x, weight, bias = floats(x, weight, bias)
    y = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) @ weight.T
    return (y if bias is None else y + bias).reshape(*x.shape[:-1], len(weight))


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    return apply(affine, operand(input), operand(weight), optional(bias))


class Affine(Module):
    """A layer with a `weight` whose first axis counts the outputs, and perhaps a `bias`."""

    def __init__(self, shape: tuple[int, ...], bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        dtype = parameter_dtype(device, dtype)
        self.weight = Parameter(np.zeros(shape, dtype))
        self.register_parameter("bias", Parameter(np.zeros(shape[0], dtype)) if bias else None)

    def reset_parameters(self) -> None:
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(Affine):
    """`x @ weight.T + bias`."""

    _shown = ("in_features", "out_features", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = count("out_features", out_features, 0), count("in_features", in_features, 0)
        super().__init__(shape, bias, device, dtype)
        self.out_features, self.in_features = shape
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        return linear(input, self.weight, self.bias)


def _rows(indices: Any, table: Any, padding: int | None) -> Any:
    require_rank("weight", table, (2,))
    if indices.dtype.kind not in "iu":
        raise TypeError(f"an embedding takes integers, not {indices.dtype}")
    indices, padding = indices.astype(np.intp), _padding_row(padding, len(table))
    if np.any((indices < 0) | (indices >= len(table))):
        raise IndexError(f"an index is out of range for an embedding of {len(table)} rows")
    rows = table[indices]
    if padding is None:
        return rows
    return np.where((indices == padding)[..., None], stop_gradient(rows), rows)


def _padding_row(index: int | None, rows: int) -> int | None:
    if index is not None and count("padding_idx", index, -rows) >= rows:
        raise ValueError(f"padding_idx must be below {rows}, not {index}")
    return None if index is None else index % rows


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    _refuse_options(max_norm, norm_type, scale_grad_by_freq, sparse)
    return apply(_rows, operand(input), operand(weight), padding=padding_idx)


def _refuse_options(max_norm: None, norm_type: float, by_frequency: bool, sparse: bool) -> None:
    unsupported(max_norm=max_norm is not None, norm_type=norm_type != 2)
    unsupported(scale_grad_by_freq=by_frequency, sparse=sparse)


class Embedding(Module):
    """The rows of `weight` at integer indices. The row `padding_idx` gets no gradient."""

    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        _refuse_options(max_norm, norm_type, scale_grad_by_freq, sparse)
        self.num_embeddings = count("num_embeddings", num_embeddings, 0)
        self.embedding_dim = count("embedding_dim", embedding_dim, 0)
        self.padding_idx = _padding_row(padding_idx, num_embeddings)
        shape = num_embeddings, embedding_dim
        self.weight = Parameter(np.zeros(shape, parameter_dtype(device, dtype)))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        table = numeric_array(embeddings)
        require_rank("embeddings", table, (2,))
        made = cls(table.shape[0], table.shape[1], padding_idx, dtype=table.dtype)
        made.weight = Parameter(table, requires_grad=not freeze)
        return made

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Any) -> Tensor:
        return apply(_rows, operand(input), self.weight, padding=self.padding_idx)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Any) -> Tensor:
        return as_tensor(input).flatten(self.start_dim, self.end_dim)
