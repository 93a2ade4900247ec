"""Convolutions, as one product of matrices for each group."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from wengert.eager.core import apply_fused
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import (
    Sizes,
    choice,
    count,
    floats,
    for_each_axis,
    operand,
    optional,
    require_features,
    require_rank,
    require_shape,
)
from wengert.nn.linear import Affine
from wengert.nn.windows import taps, window_count

Axes = tuple[int, ...]
_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _padded(x: Any, padding: Any, kernel: Axes, dilation: Axes, mode: str) -> Any:
    if padding == "same":
        totals = [d * (k - 1) for k, d in zip(kernel, dilation)]
        widths = [(total // 2, total - total // 2) for total in totals]
    else:
        widths = [(0, 0)] * len(kernel) if padding == "valid" else [(p, p) for p in padding]
    for length, (_, most) in zip(x.shape[2:], widths):
        if (mode == "reflect" and most >= length) or (mode == "circular" and most > length):
            raise ValueError(f"{mode} padding of {most} is too wide for a length of {length}")
    if max(widths) == (0, 0):
        return x
    pad: Any = np.pad
    return pad(x, [(0, 0), (0, 0), *widths], _MODES[mode])


def _patches(x: Any, kernel: Axes, stride: Axes, dilation: Axes) -> Any:
    """From `(sample, channel, y, x)` to `(sample, channel, row, column, y, x)` of the output."""
    height, width = [window_count(*axis) for axis in zip(x.shape[2:], kernel, stride, dilation)]
    found = np.empty((*x.shape[:2], *kernel, height, width), x.dtype)
    for i in range(kernel[0]):
        for j in range(kernel[1]):
            rows = taps(i * dilation[0], height, stride[0])
            found[:, :, i, j] = x[:, :, rows, taps(j * dilation[1], width, stride[1])]
    return found


def _correlated(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Axes,
    padding: Any,
    dilation: Axes,
    groups: int,
    mode: str,
) -> Any:
    rank = len(stride)
    require_rank("weight", weight, (rank + 2,))
    require_rank("the input", x, (rank + 1, rank + 2))
    outputs, inputs, kernel = len(weight), weight.shape[1], weight.shape[2:]
    require_features("the input", x, x.ndim - rank - 1, inputs * groups)
    require_shape("bias", bias, (outputs,))
    _require_groups("out_channels", outputs, groups)
    x, weight, bias = floats(x, weight, bias)
    batch = x.shape[: -rank - 1]
    x = _padded(x if batch else x[None], padding, kernel, dilation, mode)
    if rank == 1:
        patches = _patches(x[:, :, None], (1, *kernel), (1, *stride), (1, *dilation))
    else:
        patches = _patches(x, kernel, stride, dilation)
    size, depth = patches.shape[-rank:], inputs * math.prod(kernel)
    filters = weight.reshape(groups, outputs // groups, depth)
    y = filters @ patches.reshape(len(x), groups, depth, math.prod(size))
    y = y.reshape(*batch, outputs, *size)
    return y if bias is None else y + bias.reshape(outputs, *(1,) * rank)


def _require_groups(name: str, channels: int, groups: int) -> None:
    if channels % groups:
        raise ValueError(f"{name} must be divisible by groups: {channels} and {groups}")


def _geometry(rank: int, stride: Any, padding: Any, dilation: Any, groups: int) -> dict[str, Any]:
    stride = for_each_axis("stride", stride, rank)
    if not isinstance(padding, str):
        padding = for_each_axis("padding", padding, rank, 0)
    elif choice("padding", padding, ("same", "valid")) == "same" and stride != (1,) * rank:
        raise ValueError("padding='same' needs a stride of 1")
    dilation, groups = for_each_axis("dilation", dilation, rank), count("groups", groups)
    return {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


def _convolve(
    x: Any, weight: Any, bias: Any, geometry: dict[str, Any], mode: str = "zeros"
) -> Tensor:
    operands = operand(x), operand(weight), optional(bias)
    return apply_fused(_correlated, *operands, **geometry, mode=mode)[0]


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    return _convolve(input, weight, bias, _geometry(1, stride, padding, dilation, groups))


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    return _convolve(input, weight, bias, _geometry(2, stride, padding, dilation, groups))


class _Convolution(Affine):
    _rank: ClassVar[int]
    _shown = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "groups", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        geometry = _geometry(self._rank, stride, padding, dilation, groups)
        _require_groups("in_channels", count("in_channels", in_channels), groups)
        _require_groups("out_channels", count("out_channels", out_channels), groups)
        kernel = for_each_axis("kernel_size", kernel_size, self._rank)
        super().__init__((out_channels, in_channels // groups, *kernel), bias, device, dtype)
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel
        self.stride, self.padding, self.dilation, self.groups = geometry.values()
        self.padding_mode = choice("padding_mode", padding_mode, tuple(_MODES))
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        geometry = _geometry(self._rank, self.stride, self.padding, self.dilation, self.groups)
        return _convolve(input, self.weight, self.bias, geometry, self.padding_mode)


class Conv1d(_Convolution):
    """The cross-correlation of `(batch, channel, length)` with learnt filters."""

    _rank = 1


class Conv2d(_Convolution):
    """The cross-correlation of `(batch, channel, height, width)` with learnt filters."""

    _rank = 2
