"""Checks and conversions of what layers are given."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from wengert.eager.core import Core
from wengert.eager.tensor import Tensor, numeric_array
from wengert.eager.values import wanted_dtype

Sizes = int | tuple[int, ...] | list[int]


def operand(x: Any) -> Any:
    """A tensor or a plain array."""
    return x if isinstance(x, Core) or type(x) is np.ndarray else numeric_array(x)


def optional(x: Any) -> Any:
    return None if x is None else operand(x)


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def overwritten(input: Any, result: Tensor) -> Tensor:
    """What a layer with `inplace=True` returns, having written its result to its input."""
    input[...] = result
    return input if isinstance(input, Tensor) else result


def floats(*arrays: Any) -> list[Any]:
    """In the widest of their inexact dtypes, or in float32 if none has one. None stays None."""
    inexact = [x.dtype for x in arrays if x is not None and x.dtype.kind in "fc"]
    dtype = np.result_type(*inexact) if inexact else np.dtype(np.float32)
    return [x if x is None or x.dtype == dtype else x.astype(dtype) for x in arrays]


def parameter_dtype(device: Any, dtype: Any) -> np.dtype[Any]:
    wanted = wanted_dtype((), dtype, device)
    if wanted is not None and wanted.kind not in "fc":
        raise TypeError(f"parameters hold floats, not {wanted}")
    return np.dtype(np.float32) if wanted is None else wanted


def count(name: str, value: Any, least: int = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def for_each_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    if not isinstance(value, tuple | list):
        return (count(name, value, least),) * rank
    if len(value) != rank:
        raise ValueError(f"{name} must be one integer or a tuple of {rank}, not {value}")
    return tuple([count(name, n, least) for n in value])


def probability(name: str, value: Any) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return float(value)


def choice(name: str, value: str, allowed: tuple[str, ...]) -> str:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, not {value!r}")
    return value


def unsupported(**is_given: Any) -> None:
    """Refuse the options of PyTorch's that are not at their defaults."""
    for name, given in is_given.items():
        if given:
            raise NotImplementedError(f"the option {name} is not supported")


def require_shape(name: str, x: Any, shape: tuple[int, ...]) -> None:
    if x is not None and x.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {x.shape}")


def require_rank(name: str, x: Any, ranks: tuple[int, ...]) -> None:
    if x.ndim not in ranks:
        wanted = " or ".join([str(rank) for rank in ranks])
        raise ValueError(f"{name} must have {wanted} axes, and has shape {x.shape}")


def require_features(name: str, x: Any, axis: int, size: int) -> None:
    if not x.ndim or x.shape[axis] != size:
        raise ValueError(f"{name} must have {size} entries on axis {axis}, and has shape {x.shape}")
