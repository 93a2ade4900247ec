"""Joining arrays, and splitting them into views."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from wengert.ir import Atom, Extent, Shape, as_atom
from wengert.library import integers
from wengert.library.creation import arange
from wengert.library.indexing import along
from wengert.library.layouts import copying
from wengert.library.operands import (
    as_array,
    common_dtype,
    deliver,
    dynamic_atom,
    fixed_extent,
    flattened,
    is_sequence,
    numeric,
    size_of,
    stacked_runs,
    with_extents,
)
from wengert.library.registry import implements
from wengert.library.shapes import moveaxis, with_ndim
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, Write
from wengert.primitives.structure import full, move_axis, reshape


def _replaced(shape: Sequence[Extent], axis: int, n: Extent) -> Shape:
    return (*shape[:axis], n, *shape[axis + 1 :])


def join(pieces: Sequence[Atom], axis: int) -> Atom:
    """Concatenate values of one dtype, whose lengths may be known only at run time."""
    model = pieces[0].shape
    pieces = [with_extents(x, _replaced(model, axis, x.shape[axis])) for x in pieces]
    if len(pieces) == 1 or all(isinstance(x.shape[axis], int) for x in pieces):
        return Concatenate(axis)(*pieces)
    starts = list(
        itertools.accumulate((as_atom(x.shape[axis]) for x in pieces), initial=as_atom(0))
    )
    total = integers.difference(starts[-1], 0)  # That of `x[k:]` and `x[:k]` is static.
    joined = full(_replaced(model, axis, total), 0, pieces[0].dtype)
    for x, start in zip(pieces, starts):
        corner = (start if k == axis else as_atom(0) for k in range(x.ndim))
        joined = Write((1,) * x.ndim)(joined, x, *corner)
    return joined


def _runs(arrays: Any) -> list[Atom]:
    if not isinstance(arrays, list | tuple | Array):
        raise TypeError("arrays to join must be a sequence")
    runs = [arrays.atom] if isinstance(arrays, Array) else list(stacked_runs(arrays))
    if not runs or not runs[0].ndim or fixed_extent(runs[0].shape[0]) == 0:
        raise ValueError("need at least one array to join")
    return runs


def _joined(
    runs: list[Atom], lift: Callable[[Shape], Shape], axis: int, dtype: Any, casting: Any
) -> Array:
    """Concatenate the arrays that `runs` hold, each in the shape that `lift` gives it."""
    found = {run.dtype for run in runs}
    dtype = np.result_type(*found) if dtype is None else numeric(dtype)
    if not all(np.can_cast(given, dtype, casting) for given in found):
        raise TypeError("the cast is not allowed")
    axis = normalize_axis_index(axis, len(lift(runs[0].shape[1:])))
    pieces = []
    for run in runs:
        count, shape = run.shape[0], lift(run.shape[1:])
        if count != 1:
            run = move_axis(reshape(run, (count, *shape)), 0, axis)
            shape = _replaced(shape, axis, size_of((count, shape[axis])))
        pieces.append(el.convert(reshape(run, shape), dtype))
    return new_array(join(pieces, axis))


def _target_dtype(dtype: Any, out: Any) -> Any:
    if out is not None and (dtype is not None or not isinstance(out, Array)):
        raise TypeError("`out` must be an array, and excludes `dtype`")
    return dtype if out is None else out.dtype


@copying(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    runs, dtype = _runs(arrays), _target_dtype(dtype, out)
    if axis is not None:
        return deliver(_joined(runs, lambda shape: shape, axis, dtype, casting), out)
    if dtype is None and not isinstance(arrays, Array):
        dtype = common_dtype(*arrays)  # Here Python's numbers yield.
    return deliver(_joined(runs, lambda shape: (size_of(shape),), 0, dtype, casting), out)


@copying(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    runs = _runs(arrays)
    axis = normalize_axis_index(axis, runs[0].ndim)

    def lift(shape: Shape) -> Shape:
        if len(shape) != runs[0].ndim - 1:
            raise ValueError("all input arrays must have the same shape")
        return (*shape[:axis], 1, *shape[axis:])

    return deliver(_joined(runs, lift, axis, _target_dtype(dtype, out), casting), out)


@copying(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    runs = _runs(tup)
    return _joined(runs, lambda shape: with_ndim(shape, 1), int(runs[0].ndim > 2), dtype, casting)


@copying(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return _joined(_runs(tup), lambda shape: with_ndim(shape, 2), 0, dtype, casting)


@copying(np.dstack)
def dstack(tup: Any) -> Array:
    return _joined(_runs(tup), lambda shape: with_ndim(shape, 3), 2, None, "same_kind")


@copying(np.column_stack)
def column_stack(tup: Any) -> Array:
    def as_columns(shape: Shape) -> Shape:
        return (*shape, *(1,) * (2 - len(shape)))

    return _joined(_runs(tup), as_columns, 1, None, "same_kind")


@copying(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return concatenate([flattened(arr), flattened(values)])
    return concatenate([arr, values], axis)


def _depth_and_ndim(blocks: Any) -> tuple[int, int]:
    """How deeply the lists nest, and the most axes that an array in them has."""
    if isinstance(blocks, tuple):
        raise TypeError("only lists can arrange blocks")
    if not isinstance(blocks, list):
        return 0, getattr(blocks, "ndim", 0)
    depths, ndims = zip(*map(_depth_and_ndim, blocks))
    (depth,) = set(depths)
    return depth + 1, max(ndims)


@copying(np.block)
def block(arrays: Any) -> Array:
    depth, ndim = _depth_and_ndim(arrays)
    ndim = max(ndim, depth)

    def assembled(blocks: Any, axis: int) -> Any:
        if isinstance(blocks, list):
            return concatenate([assembled(part, axis + 1) for part in blocks], axis)
        x = dynamic_atom(blocks)
        return new_array(reshape(x, (*(1,) * (ndim - x.ndim), *x.shape)))

    return as_array(assembled(arrays, -depth))


@implements(type(np.r_).__getitem__)
def _index_trick(which: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    if not (which is np.r_ or which is np.c_) or any(isinstance(x, str) for x in items):
        raise Unsupported("it has a directive")
    pieces = [_range_of(x) if isinstance(x, slice) else x for x in items]
    dtype = common_dtype(*pieces)
    arrays = [as_array(x, dtype) for x in pieces]
    if which is np.r_:
        return np.concatenate([a if a.ndim else a[None] for a in arrays])
    return np.concatenate([a if a.ndim > 1 else a.reshape(-1, 1) for a in arrays], -1)


def _range_of(item: slice) -> Any:
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return np.linspace(as_array(start), item.stop, int(abs(item.step)))
    return arange(start, item.stop, 1 if item.step is None else item.step)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    a = as_array(ary)
    axis = normalize_axis_index(axis, a.ndim)
    if not is_sequence(indices_or_sections):
        count = int(concrete(indices_or_sections))
        if count < 1:
            raise ValueError("number sections must be larger than 0")
        each, spare = divmod(fixed_extent(a.extents[axis]), count)
        cuts = [k * each + min(k, spare) for k in range(1, count)]
    else:
        cuts = list(indices_or_sections)
    return [a[along(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    if not is_sequence(indices_or_sections):
        if not isinstance(ary, Array) or ary.shape[axis] % concrete(indices_or_sections):
            raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, int(as_array(ary).ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    if as_array(ary).ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    if not isinstance(x, Array):
        raise TypeError("only an array can be unstacked")
    return tuple(moveaxis(x, operator.index(axis), 0))
