"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from wengert.eager.core import apply_fused
from wengert.eager.randomness import next_key
from wengert.eager.tensor import Tensor
from wengert.nn import init
from wengert.nn.arguments import (
    count,
    floats,
    operand,
    optional,
    parameter_dtype,
    probability,
    require_rank,
    require_shape,
    unsupported,
)
from wengert.nn.dropout import dropped
from wengert.nn.linear import Linear, affine
from wengert.nn.members import Parameter
from wengert.nn.module import Module


def _as_batches(arrays: tuple[Any, ...], batch_first: bool) -> list[Any]:
    """The query, key and value, each as `(sample, position, feature)`."""
    require_rank("query", arrays[0], (2, 3))
    for name, x in zip(("key", "value"), arrays[1:]):
        require_rank(name, x, (arrays[0].ndim,))
    found = [x[None] if x.ndim == 2 else x if batch_first else x.swapaxes(0, 1) for x in arrays]
    if len(found[0]) != len(found[1]) or found[1].shape[:2] != found[2].shape[:2]:
        raise ValueError(
            "query, key and value need one batch size, and key and value one length: "
            f"their shapes are {[x.shape for x in arrays]}"
        )
    return found


def _masked(scores: Any, name: str, mask: Any) -> Any:
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{name} must hold booleans or floats, not {mask.dtype}")
    if mask.dtype.kind == "b":
        return np.where(mask, -np.inf, scores)
    return scores + mask.astype(scores.dtype)


def _shares(scores: Any, padding: Any, mask: Any, is_batched: bool) -> Any:
    """The softmax over the keys. A query that may see none attends to nothing."""
    samples, heads, queries, keys = scores.shape
    if padding is None and mask is None:
        return special.softmax(scores, axis=-1)
    if padding is not None:
        require_shape("key_padding_mask", padding, (samples, keys) if is_batched else (keys,))
        scores = _masked(scores, "key_padding_mask", padding.reshape(samples, 1, 1, keys))
    if mask is not None:
        is_shared = mask.ndim < 3
        require_shape("attn_mask", mask, (samples * heads, queries, keys)[is_shared:])
        scores = _masked(scores, "attn_mask", mask if is_shared else mask.reshape(scores.shape))
    is_blind = np.all(scores == -np.inf, axis=-1, keepdims=True)
    return np.where(is_blind, 0, special.softmax(np.where(is_blind, 0, scores), axis=-1))


def _attend(
    padding: Any,
    mask: Any,
    p: float,
    random_key: Any,
    *arrays: Any,
    heads: int,
    batch_first: bool,
    report: str | None,
) -> Any:
    """The arrays end with one packed weight for the three inputs, or with one for each."""
    query, key, value, out_weight, out_bias, in_bias, *weights = floats(*arrays)
    weights = weights if len(weights) == 3 else np.split(weights[0], 3)
    biases: Any = [None] * 3 if in_bias is None else np.split(in_bias, 3)
    depth, is_batched = len(out_weight) // heads, query.ndim == 3
    q, k, v = [
        affine(x, weight, bias).reshape(*x.shape[:2], heads, depth).swapaxes(1, 2)
        for x, weight, bias in zip(_as_batches((query, key, value), batch_first), weights, biases)
    ]
    shares = _shares((q * (1 / math.sqrt(depth))) @ k.swapaxes(2, 3), padding, mask, is_batched)
    if random_key is not None:
        shares = dropped(shares, p, random_key)
    mixed = (shares @ v).transpose((0, 2, 1, 3) if batch_first else (2, 0, 1, 3))
    y = affine(mixed.reshape(*query.shape[:-1], heads * depth), out_weight, out_bias)
    if report is None:
        return y
    shares = shares.mean(axis=1) if report == "mean" else shares
    return y, shares if is_batched else shares[0]


class MultiheadAttention(Module):
    """From `query, key, value` to the output and the attention weights.

    A mask is true where attention is forbidden, or holds floats that are added to the scores.
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        unsupported(add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
        size, dtype = count("embed_dim", embed_dim), parameter_dtype(device, dtype)
        if size % count("num_heads", num_heads):
            raise ValueError(f"embed_dim must be divisible by num_heads: {size} and {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = size, num_heads, size // num_heads
        self.kdim = size if kdim is None else count("kdim", kdim)
        self.vdim = size if vdim is None else count("vdim", vdim)
        self.dropout, self.batch_first = probability("dropout", dropout), bool(batch_first)
        is_packed = self.kdim == self.vdim == size
        for name, shape, exists in (
            ("in_proj_weight", (3 * size, size), is_packed),
            ("q_proj_weight", (size, size), not is_packed),
            ("k_proj_weight", (size, self.kdim), not is_packed),
            ("v_proj_weight", (size, self.vdim), not is_packed),
            ("in_proj_bias", (3 * size,), bias),
        ):
            self.register_parameter(name, Parameter(np.zeros(shape, dtype)) if exists else None)
        self.out_proj = Linear(size, size, bias, dtype=dtype)
        for weight in self._in_weights():
            init.xavier_uniform_(weight)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _in_weights(self) -> list[Parameter]:
        if self.in_proj_weight is not None:
            return [self.in_proj_weight]
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if is_causal and attn_mask is None:
            raise ValueError("is_causal only says that attn_mask is causal: give the mask too")
        output, *weights = apply_fused(
            _attend,
            optional(key_padding_mask),
            optional(attn_mask),
            self.dropout,
            next_key() if self.training and self.dropout else None,
            *[operand(x) for x in (query, key, value)],
            self.out_proj.weight,
            self.out_proj.bias,
            self.in_proj_bias,
            *self._in_weights(),
            heads=self.num_heads,
            batch_first=self.batch_first,
            report=("mean" if average_attn_weights else "each") if need_weights else None,
        )
        return output, weights[0] if weights else None
