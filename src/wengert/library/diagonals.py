"""Diagonals, triangles and sliding windows: where one index is a sum or difference of others."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view as numpy_windows

from wengert.ir import Atom, Extent, as_atom, as_extent
from wengert.library import integers
from wengert.library.indexing import cycled
from wengert.library.layouts import copying, with_fixed_extents
from wengert.library.operands import (
    as_array,
    broadcast_to,
    dynamic_atom,
    flattened,
    integer,
    is_ndarray,
)
from wengert.library.registry import implements
from wengert.library.shapes import moveaxis
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Scatter, static
from wengert.primitives.structure import Iota, broadcast, full, positions, zeros_like


def _read_only(a: Array) -> Array:
    return Array(a.view, writeable=False)


def _shifted(index: Atom, by: Extent) -> Atom:
    return index if by == 0 else index + broadcast(as_atom(by), index.shape)


def _corner(offset: Extent) -> tuple[Extent, Extent]:
    """The row and column at which a diagonal starts."""
    return integers.clamp(-as_atom(offset), 0, None), integers.clamp(offset, 0, None)


def diagonal_view(a: Array, offset: Extent, axis1: int, axis2: int) -> Array:
    """A diagonal that can be written to, as the last axis."""
    a = as_array(moveaxis(a, (axis1, axis2), (-2, -1)))
    corner, axis = _corner(offset), a.ndim - 2
    rows, columns = map(integers.difference, a.extents[-2:], corner)
    steps = Iota()(as_atom(integers.clamp(rows, 0, columns)))
    places = [_shifted(steps, start) for start in corner]
    return a.derived(
        lambda x: Gather(axis)(x, *places),
        lambda old, new: Scatter(axis)(old, new, *places),
        lambda layout: layout.diagonal(0, -2, -1),
    )


@implements(np.diagonal, Method("diagonal"))
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return _read_only(diagonal_view(as_array(a), integer(offset), axis1, axis2))


@implements(np.linalg.diagonal)
def _diagonal_of_stack(x: Any, /, *, offset: Any = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.trace, Method("trace"))
def trace(
    a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def _trace_of_stack(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Array:
    entries, corner = flattened(v).atom, _corner(integer(k))
    steps = Iota()(as_atom(entries.shape[0]))
    n = as_extent(as_atom(entries.shape[0]) + as_atom(corner[0]) + as_atom(corner[1]))
    places = (_shifted(steps, start) for start in corner)
    return new_array(Scatter(0)(full((n, n), 0, entries.dtype), entries, *places))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if not is_ndarray(a) or a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("the array must be a matrix, or have axes of one length")
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
        return
    while a.ndim > 1:
        a = diagonal_view(a, 0, 0, 1)
    a.assign(cycled(val, a.extents[0], a.dtype))


def _triangle(m: Any, k: Any, lower: bool) -> Array:
    x = dynamic_atom(m)
    if x.ndim < 2:
        x = broadcast_to(x, (x.shape[0], x.shape[0]))
    edge, column = (
        _shifted(positions(x.shape, x.ndim - 2), integer(k)),
        positions(x.shape, x.ndim - 1),
    )
    return new_array(el.select(column <= edge if lower else column >= edge, x, zeros_like(x)))


@copying(np.tril)
def tril(m: Any, k: Any = 0) -> Array:
    return _triangle(m, k, lower=True)


@copying(np.triu)
def triu(m: Any, k: Any = 0) -> Array:
    return _triangle(m, k, lower=False)


def windows(a: Array, axis: int, width: int) -> Array:
    """A read-only view, in which `axis` counts windows and a new axis after it runs along each."""
    count = static(a.extents[axis]) - width + 1
    if width < 0 or count < 1:
        raise ValueError("the window does not fit the array")
    places = positions((count, width), 0) + positions((count, width), 1)
    view = a.derived(
        lambda x: Gather(axis)(x, places),
        lambda old, new: Scatter(axis)(old, new, places),
        lambda layout: np.moveaxis(numpy_windows(layout, width, axis), -1, axis + 1),
    )
    return _read_only(view)


@implements(numpy_windows)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    if writeable:
        raise Unsupported("a write to one window would change others")
    a = with_fixed_extents(as_array(x))
    widths = [operator.index(n) for n in np.atleast_1d(concrete(window_shape))]
    axes = normalize_axis_tuple(
        range(a.ndim) if axis is None else axis, a.ndim, allow_duplicate=True
    )
    final = list(range(a.ndim))  # Where each axis so far belongs in the result.
    for k, width in zip(axes, widths, strict=True):
        a = windows(a, final.index(k), width)
        final.insert(final.index(k) + 1, len(final))
    return _read_only(moveaxis(a, range(a.ndim), final))
