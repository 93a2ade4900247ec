"""Reductions of tensors along axes. As in PyTorch, `axis` and `keepdims` are accepted too."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from wengert.eager.arithmetic import Arithmetic
from wengert.eager.core import Core, apply, apply_constant, results

if TYPE_CHECKING:
    from wengert.eager.tensor import Tensor

Function = Callable[..., Any]


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


def _axes(dim: Any, keepdim: bool, axis: Any, keepdims: bool) -> dict[str, Any]:
    dim = axis if dim is None else dim
    if isinstance(dim, list | tuple):
        dim = tuple([operator.index(k) for k in dim])
    elif dim is not None:
        dim = operator.index(dim)
    return {"axis": dim, "keepdims": bool(keepdim or keepdims)}


def _reduction(function: Function, run: Function = apply) -> Callable[..., Tensor]:
    def method(
        self: Any,
        dim: Any = None,
        keepdim: bool = False,
        *,
        axis: Any = None,
        keepdims: bool = False,
    ) -> Any:
        return run(function, self, **_axes(dim, keepdim, axis, keepdims))

    return method


def _moment(function: Function) -> Callable[..., Tensor]:
    def method(
        self: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
        axis: Any = None,
        keepdims: bool = False,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        ddof = int(unbiased) if correction is None else correction
        return apply(function, self, ddof=ddof, **_axes(dim, keepdim, axis, keepdims))

    return method


def _picked(x: Any, find: Function, axis: int, keepdims: bool) -> tuple[Any, Any]:
    indices = find(x, axis, keepdims=True)
    values = np.take_along_axis(x, indices, axis)
    return (values, indices) if keepdims else (values.squeeze(axis), indices.squeeze(axis))


def _extremum(whole: Function, pairwise: Function, find: Function) -> Function:
    def method(
        self: Any,
        dim: Any = None,
        keepdim: bool = False,
        *,
        axis: Any = None,
        keepdims: bool = False,
    ) -> Any:
        """Of all the entries; of each pair, with another tensor; or along an axis, and where."""
        if isinstance(dim, Core):
            return apply(pairwise, self, dim)
        options = _axes(dim, keepdim, axis, keepdims)
        if options["axis"] is None:
            return apply(whole, self, **options)
        return Picked(*results(_picked, (self, find), options, (find, *options.values())))

    return method


def _sorted(x: Any, axis: int, descending: bool, count: int | None) -> tuple[Any, Any]:
    if descending:  # Equal entries still keep their order.
        backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
        indices = x.shape[axis] - 1 - np.flip(backwards, axis)
    else:
        indices = np.argsort(x, axis, kind="stable")
    if count is not None:
        indices = np.take(indices, np.arange(count), axis)
    return np.take_along_axis(x, indices, axis), indices


def _norm(x: Any, p: float, axis: Any, keepdims: bool) -> Any:
    return np.linalg.vector_norm(x, ord=p, axis=axis, keepdims=keepdims)


class Reductions(Arithmetic):
    __slots__ = ()

    sum, mean, prod = _reduction(np.sum), _reduction(np.mean), _reduction(np.prod)
    amax, amin, logsumexp = _reduction(np.max), _reduction(np.min), _reduction(special.logsumexp)
    argmax, argmin = _reduction(np.argmax, apply_constant), _reduction(np.argmin, apply_constant)
    all, any = _reduction(np.all, apply_constant), _reduction(np.any, apply_constant)
    var, std = _moment(np.var), _moment(np.std)
    max = _extremum(np.max, np.maximum, np.argmax)
    min = _extremum(np.min, np.minimum, np.argmin)

    def norm(self, p: Any = "fro", dim: Any = None, keepdim: Any = False) -> Tensor:
        return apply(_norm, self, p=2 if p == "fro" else p, **_axes(dim, keepdim, None, False))

    def trace(self) -> Tensor:
        return apply(np.trace, self)

    def cumsum(self, dim: Any) -> Tensor:
        return apply(np.cumsum, self, axis=operator.index(dim))

    def cumprod(self, dim: Any) -> Tensor:
        return apply(np.cumprod, self, axis=operator.index(dim))

    def softmax(self, dim: Any) -> Tensor:
        return apply(special.softmax, self, axis=operator.index(dim))

    def log_softmax(self, dim: Any) -> Tensor:
        return apply(special.log_softmax, self, axis=operator.index(dim))

    def _sort(self, dim: Any, descending: Any, count: Any) -> Picked:
        options = {"axis": operator.index(dim), "descending": bool(descending), "count": count}
        return Picked(*results(_sorted, (self,), options, (_sorted, *options.values())))

    def sort(self, dim: Any = -1, descending: Any = False) -> Picked:
        return self._sort(dim, descending, None)

    def argsort(self, dim: Any = -1, descending: Any = False) -> Tensor:
        return self._sort(dim, descending, None).indices

    def topk(self, k: Any, dim: Any = -1, largest: Any = True) -> Picked:
        return self._sort(dim, largest, operator.index(k))
