"""Windows that slide along the last axes of an array."""

from __future__ import annotations

from typing import Any


def window_count(length: int, size: int, stride: int, dilation: int) -> int:
    """How many windows fit in an axis, its padding included."""
    span = dilation * (size - 1) + 1
    if length < span:
        raise ValueError(f"a window that spans {span} does not fit a padded length of {length}")
    return (length - span) // stride + 1


def taps(offset: Any, count: int, stride: int) -> slice:
    """The entry at this offset in each window."""
    return slice(offset, offset + (count - 1) * stride + 1, stride)
