"""A NumPy function as a differentiable operation of PyTorch or JAX, with wengert's derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from wengert.bridges.operations import Operation
from wengert.operators.engines.delegation import require

__all__ = ["to_jax", "to_torch"]


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, taking and returning tensors where it has arrays, under autograd and `torch.func`.

    Tensors may stand anywhere among the arguments. All else, NumPy's arrays too, is a constant.
    """
    require("torch", "to_torch")
    from wengert.bridges import torch_function

    return _wrapped(f, torch_function.call)


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, taking and returning JAX's arrays, under its derivatives, `jit` and `vmap`.

    They may stand anywhere among the arguments. All else, NumPy's arrays too, is a constant.
    """
    require("jax", "to_jax")
    from wengert.bridges import jax_primitive

    return _wrapped(f, jax_primitive.call)


def _wrapped(f: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    operation = Operation.of(f)

    @functools.wraps(f, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return call(operation, args, kwargs)

    return wrapper
