"""Indexing and rearranging tensors. What is a view in PyTorch is one here."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from wengert.eager.arithmetic import required
from wengert.eager.core import Core, apply
from wengert.eager.memory import Span, indexed, reshaped
from wengert.eager.reductions import Reductions

if TYPE_CHECKING:
    from wengert.eager.tensor import Tensor


def _integers(given: tuple[Any, ...]) -> tuple[int, ...]:
    """From `f(2, 3)` or `f((2, 3))`."""
    if len(given) == 1 and isinstance(given[0], tuple | list):
        given = tuple(given[0])
    return tuple([operator.index(n) for n in given])


def _bound(x: Any) -> Any:
    return x if x is None else operator.index(x)


def _encoded(index: Any) -> tuple[tuple[Any, ...], bool]:
    """An index that never gives a scalar, and whether it gives a view."""
    parts, is_basic, has_ellipsis = [], True, False
    for x in index if isinstance(index, tuple) else (index,):
        if isinstance(x, Core):
            x = x._array()
            x = x.item() if not x.ndim and x.dtype.kind in "iu" else x
        if isinstance(x, slice):
            x = Span(_bound(x.start), _bound(x.stop), _bound(x.step))
        elif x is ...:
            has_ellipsis = True
        elif isinstance(x, int | np.integer) and not isinstance(x, bool):
            x = operator.index(x)
        elif x is not None:
            is_empty = isinstance(x, list | tuple) and not x
            x, is_basic = np.asarray(x, np.intp if is_empty else None), False
        parts.append(x)
    return (tuple(parts) if has_ellipsis else (*parts, ...)), is_basic


def _real(x: Any, _: None) -> Any:
    return x.real


def _imaginary(x: Any, _: None) -> Any:
    return x.imag


def _reshape(x: Any, shape: tuple[int, ...]) -> Any:
    return x.reshape(shape)


def _is_viewable(x: Any, shape: tuple[int, ...]) -> bool:
    """Whether a reshape joins only axes that follow one another in memory."""
    rest = x.size // (abs(math.prod(shape)) or 1)
    shape = tuple([rest if n < 0 else n for n in shape])
    cuts = [math.prod(shape[k:]) for k in range(len(shape))]
    inner, follower = 1, None
    for n, stride in zip(x.shape[::-1], x.strides[::-1]):
        if n != 1:
            if follower is not None and stride != follower and inner not in cuts:
                return False
            inner, follower = inner * n, stride * n
    return True


def _tile(x: Any, counts: tuple[int, ...]) -> Any:
    return np.tile(x, counts)


def _gathered(x: Any, index: Any, axis: int) -> Any:
    corner = [slice(None if k == axis else n) for k, n in enumerate(index.shape)]
    return np.take_along_axis(x[tuple(corner)], index, axis)


class Shapes(Reductions):
    __slots__ = ()

    def __getitem__(self, index: Any) -> Tensor:
        encoded, is_basic = _encoded(index)
        return self._view(indexed, encoded) if is_basic else apply(indexed, self, encoded)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._write(required(value), _encoded(index)[0])

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[k] for k in range(len(self))])

    def _along(self, dim: int, index: Any) -> Tensor:
        return self[(slice(None),) * normalize_axis_index(dim, self.ndim) + (index,)]

    def gather(self, dim: int, index: Any) -> Tensor:
        return apply(_gathered, self, required(index), axis=normalize_axis_index(dim, self.ndim))

    def index_select(self, dim: int, index: Any) -> Tensor:
        return self._along(dim, required(index))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return tuple([self._along(dim, k) for k in range(self.shape[dim])])

    def split(self, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
        """Into pieces of one size, or of each of these sizes."""
        length, sizes, start, pieces = self.shape[dim], split_size, 0, []
        if not isinstance(sizes, tuple | list):
            if split_size < 1:
                raise ValueError(f"split_size must be positive, not {split_size}")
            sizes = [split_size] * max(math.ceil(length / split_size), 1)
        elif sum(sizes) != length:
            raise ValueError(f"the sizes {sizes} do not add up to {length}")
        for size in sizes:
            pieces.append(self._along(dim, slice(start, start + size)))
            start += size
        return tuple(pieces)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        return self.split(max(math.ceil(self.shape[dim] / chunks), 1), dim)

    def view(self, *shape: Any) -> Tensor:
        """Like `reshape`, but an error where that would copy."""
        return self._view(reshaped, _integers(shape))

    def reshape(self, *shape: Any) -> Tensor:
        if self.is_contiguous() or _is_viewable(self._array(), _integers(shape)):
            return self.view(*shape)
        return apply(_reshape, self, shape=_integers(shape))

    def view_as(self, other: Any) -> Tensor:
        return self.view(other.shape)

    def reshape_as(self, other: Any) -> Tensor:
        return self.reshape(other.shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        shape = self.shape or (1,)
        start, end = (normalize_axis_index(k, len(shape)) for k in (start_dim, end_dim))
        if start > end:
            raise ValueError("start_dim must not come after end_dim")
        return self.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])

    def ravel(self) -> Tensor:
        return self.flatten()

    def squeeze(self, dim: Any = None) -> Tensor:
        chosen = range(self.ndim) if dim is None else normalize_axis_tuple(dim, self.ndim or 1)
        return self.view([n for k, n in enumerate(self.shape) if n != 1 or k not in chosen])

    def unsqueeze(self, dim: int) -> Tensor:
        k = normalize_axis_index(dim, self.ndim + 1)
        return self.view(*self.shape[:k], 1, *self.shape[k:])

    def is_contiguous(self) -> bool:
        return bool(self._array().flags.c_contiguous)

    def contiguous(self) -> Tensor:
        return cast("Tensor", self) if self.is_contiguous() else self.clone()

    def permute(self, *dims: Any) -> Tensor:
        return self._view(np.transpose, _integers(dims))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        order = list(range(self.ndim))
        first, second = (normalize_axis_index(k, self.ndim) for k in (dim0, dim1))
        order[first], order[second] = second, first
        return self.permute(order)

    swapaxes = transpose

    @property
    def T(self) -> Tensor:
        return self.permute(list(range(self.ndim))[::-1])

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def t(self) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t() takes a tensor with at most 2 axes, not {self.ndim}")
        return self.T

    @property
    def real(self) -> Tensor:
        return self._view(_real, None)

    @property
    def imag(self) -> Tensor:
        return self._view(_imaginary, None)

    def expand(self, *sizes: Any) -> Tensor:
        """A read-only view, broadcast to these sizes. A size of -1 stays as it is."""
        wanted = _integers(sizes)
        own = (-1,) * (len(wanted) - self.ndim) + self.shape
        return self.broadcast_to([old if n == -1 else n for n, old in zip(wanted, own)])

    def expand_as(self, other: Any) -> Tensor:
        return self.broadcast_to(other.shape)

    def broadcast_to(self, *shape: Any) -> Tensor:
        return self._view(np.broadcast_to, _integers(shape))

    def repeat(self, *counts: Any) -> Tensor:
        """Whole copies side by side, as `np.tile` makes them."""
        return apply(_tile, self, counts=_integers(counts))

    tile = repeat

    def flip(self, *dims: Any) -> Tensor:
        return apply(np.flip, self, axis=_integers(dims))

    def diag(self, diagonal: int = 0) -> Tensor:
        return apply(np.diag, self, k=diagonal)

    def tril(self, diagonal: int = 0) -> Tensor:
        return apply(np.tril, self, k=diagonal)

    def triu(self, diagonal: int = 0) -> Tensor:
        return apply(np.triu, self, k=diagonal)
