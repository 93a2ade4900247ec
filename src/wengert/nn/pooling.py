"""The maxima and means of windows."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from wengert.eager.core import apply_fused
from wengert.eager.tensor import Tensor
from wengert.nn.arguments import (
    Sizes,
    count,
    floats,
    for_each_axis,
    operand,
    require_rank,
    unsupported,
)
from wengert.nn.module import Module
from wengert.nn.windows import taps, window_count
from wengert.operators.at_a_point import stop_gradient

Axes = tuple[tuple[int, ...], ...]
"""The size, stride, padding and dilation of the windows along each pooled axis."""


def _axes(rank: int, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes) -> Axes:
    sizes = for_each_axis("kernel_size", size, rank)
    strides = sizes if stride is None else for_each_axis("stride", stride, rank)
    paddings = for_each_axis("padding", padding, rank, 0)
    if any(2 * p > k for p, k in zip(paddings, sizes)):
        raise ValueError(f"padding {padding} must be at most half of kernel_size {size}")
    return tuple(zip(sizes, strides, paddings, for_each_axis("dilation", dilation, rank)))


def _along(x: Any, axis: int, index: Any) -> Any:
    return x[(slice(None),) * axis + (index,)]


def _padded(x: Any, axis: int, window: tuple[int, ...], ceil: bool, fill: Any) -> tuple[Any, int]:
    """And the number of windows. With `ceil` the last may overhang, if it starts in the data."""
    (size, stride, padding, dilation), length = window, x.shape[axis]
    windows = window_count(length + 2 * padding + (stride - 1) * ceil, size, stride, dilation)
    if (windows - 1) * stride >= length + padding:
        windows -= 1
    after = max((windows - 1) * stride + dilation * (size - 1) + 1 - length - padding, 0)
    if padding or after:
        widths = [(padding, after) if k == axis else (0, 0) for k in range(x.ndim)]
        x = np.pad(x, widths, constant_values=fill)
    return x, windows


def _first_in_data(window: tuple[int, ...], windows: int) -> Any:
    """The offset in each window of its first entry that is no padding."""
    _, stride, padding, dilation = window
    return -(np.minimum(np.arange(windows) * stride - padding, 0) // dilation) * dilation


def _places_of_maxima(x: Any, axes: Axes, counts: list[int]) -> Any:
    """In the flattened `(plane, y, x)`. A tie goes to the first entry, but any NaN wins."""
    (rows, down, _, row_gap), (columns, across, _, column_gap) = axes
    planes, height, width = x.shape
    best = x[:, taps(0, counts[0], down), taps(0, counts[1], across)]
    offsets = np.empty(best.shape, np.int32 if height * width < 2**31 else np.intp)
    first_rows, first_columns = map(_first_in_data, axes, counts)
    offsets[...] = first_rows[:, None] * width + first_columns  # Padding must not win a tie.
    for i in range(rows):
        for j in range(columns):
            top, left = i * row_gap, j * column_gap
            other = x[:, taps(top, counts[0], down), taps(left, counts[1], across)]
            wins = (other > best) | (other != other)
            best = np.where(wins, other, best)
            offsets = np.where(wins, offsets.dtype.type(top * width + left), offsets)
    corners = np.arange(counts[0])[:, None] * (down * width) + np.arange(counts[1]) * across
    return np.arange(planes)[:, None, None] * (height * width) + corners + offsets


def _maxima(x: Any, axes: Axes, ceil: bool) -> Any:
    """The maxima are found and then read, so that the reverse pass is one scatter."""
    rank, counts = len(axes), []
    require_rank("the input", x, (rank + 1, rank + 2))
    if x.dtype.kind not in "iuf":
        raise TypeError(f"a maximum needs integers or floats, not {x.dtype}")
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    for axis, window in enumerate(axes, x.ndim - rank):
        x, windows = _padded(x, axis, window, ceil, lowest)
        counts.append(windows)
    shape = *x.shape[:-rank], *counts
    if rank == 1:
        x, axes, counts = x[..., None, :], ((1, 1, 0, 1), *axes), [1, *counts]
    planes = stop_gradient(x).reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    return x.ravel()[_places_of_maxima(planes, axes, counts)].reshape(shape)


def _means(x: Any, axes: Axes, ceil: bool, counts_padding: bool, divisor: int | None) -> Any:
    require_rank("the input", x, (len(axes) + 1, len(axes) + 2))
    (x,) = floats(x)
    for axis, window in enumerate(axes, x.ndim - len(axes)):
        (size, stride, padding, _), length = window, x.shape[axis]
        padded, windows = _padded(x, axis, window, ceil, 0)
        x = _along(padded, axis, taps(0, windows, stride))
        for offset in range(1, size):
            x = x + _along(padded, axis, taps(offset, windows, stride))
        if divisor is None:
            starts, margin = np.arange(windows) * stride - padding, padding * counts_padding
            counts = np.minimum(starts + size, length + margin) - np.maximum(starts, -margin)
            x = x / _standing(counts.astype(x.dtype), x.ndim - 1 - axis)
    return x if divisor is None else x / divisor


def _standing(vector: Any, later_axes: int) -> Any:
    return vector.reshape(len(vector), *(1,) * later_axes)


def _adaptive_means(x: Any, sizes: tuple[int | None, ...]) -> Any:
    """Window `k` of `n` reaches from `⌊k length / n⌋` to `⌈(k + 1) length / n⌉`."""
    require_rank("the input", x, (len(sizes) + 1, len(sizes) + 2))
    (x,) = floats(x)
    for axis, wanted in enumerate(sizes, x.ndim - len(sizes)):
        length, later = x.shape[axis], x.ndim - 1 - axis
        n = length if wanted is None else wanted
        if not length:
            raise ValueError(f"cannot pool an empty axis of shape {x.shape}")
        if length % n == 0:
            x = x.reshape(*x.shape[:axis], n, length // n, *x.shape[axis + 1 :]).mean(axis + 1)
            continue
        starts, stops = np.arange(n) * length // n, -(-np.arange(1, n + 1) * length // n)
        places = starts[:, None] + np.arange(math.ceil(length / n) + 1)
        inside = (places < stops[:, None]).reshape(*places.shape, *(1,) * later)
        entries = np.where(inside, np.take(x, np.minimum(places, length - 1), axis), 0)
        x = entries.sum(axis + 1) / _standing((stops - starts).astype(x.dtype), later)
    return x


def _max_pool(x: Any, axes: Axes, ceil: bool, return_indices: bool = False) -> Tensor:
    unsupported(return_indices=return_indices)
    return apply_fused(_maxima, operand(x), axes=axes, ceil=bool(ceil))[0]


def _avg_pool(x: Any, axes: Axes, ceil: bool, counts_padding: bool, divisor: int | None) -> Tensor:
    divisor = None if divisor is None else count("divisor_override", divisor)
    flags = {"ceil": bool(ceil), "counts_padding": bool(counts_padding)}
    return apply_fused(_means, operand(x), axes=axes, **flags, divisor=divisor)[0]


def _output_sizes(given: Any, rank: int) -> tuple[int | None, ...]:
    sizes = given if isinstance(given, tuple | list) else (given,) * rank
    if len(sizes) != rank:
        raise ValueError(f"output_size must be one integer or a tuple of {rank}, not {given}")
    return tuple([None if n is None else count("output_size", n) for n in sizes])


def max_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    axes = _axes(1, kernel_size, stride, padding, dilation)
    return _max_pool(input, axes, ceil_mode, return_indices)


def max_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    axes = _axes(2, kernel_size, stride, padding, dilation)
    return _max_pool(input, axes, ceil_mode, return_indices)


def avg_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    axes = _axes(1, kernel_size, stride, padding, 1)
    return _avg_pool(input, axes, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    axes = _axes(2, kernel_size, stride, padding, 1)
    return _avg_pool(input, axes, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: Any, output_size: Any) -> Tensor:
    return apply_fused(_adaptive_means, operand(input), sizes=_output_sizes(output_size, 1))[0]


def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    return apply_fused(_adaptive_means, operand(input), sizes=_output_sizes(output_size, 2))[0]


class _Pool(Module):
    _rank: ClassVar[int]
    _shown = ("kernel_size", "stride", "padding")

    def __init__(
        self, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = size, size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode
        self._windows()

    def _windows(self) -> Axes:
        return _axes(self._rank, self.kernel_size, self.stride, self.padding, self.dilation)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        unsupported(return_indices=return_indices)
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def forward(self, input: Any) -> Tensor:
        return _max_pool(input, self._windows(), self.ceil_mode)


class MaxPool1d(_MaxPool):
    """The largest entry of each window. In a tie, the first gets all of the gradient."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest entry of each window. In a tie, the first gets all of the gradient."""

    _rank = 2


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Any) -> Tensor:
        options = self.ceil_mode, self.count_include_pad, self.divisor_override
        return _avg_pool(input, self._windows(), *options)


class AvgPool1d(_AvgPool):
    _rank = 1


class AvgPool2d(_AvgPool):
    _rank = 2


class _AdaptivePool(Module):
    _shown = ("output_size",)

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    def forward(self, input: Any) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)
