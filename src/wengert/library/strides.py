"""`as_strided`: a view that is given by distances in memory."""

import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided as numpy_as_strided
from numpy.typing import NDArray

from wengert.errors import TraceError
from wengert.ir import INT, Atom, Const, current
from wengert.library.layouts import with_fixed_extents
from wengert.library.operands import as_array, fixed, fixed_extent
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array
from wengert.library.views import View, hollow
from wengert.primitives.buffers import Gather, Scatter
from wengert.primitives.structure import reshape


def _offsets(shape: Any, strides: Any) -> NDArray[Any]:
    """How many bytes each entry lies beyond the first."""
    grids = np.indices(shape, sparse=True)
    return sum((k * step for k, step in zip(grids, strides, strict=True)), np.zeros(shape, INT))


@implements(numpy_as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True
) -> Array:
    """It may reach beyond `x`, but not beyond the array that `x` is a slice of."""
    x = with_fixed_extents(as_array(x))
    whole = with_fixed_extents(x.viewed(View.of(x.view.base)))
    own, memory = x.view.layout(), whole.view.layout()
    shape = tuple(map(operator.index, own.shape if shape is None else shape))
    if strides is None:  # NumPy describes a row-major array by its shape alone.
        strides = np.empty(shape, x.dtype).strides if own.flags.c_contiguous else own.strides
    strides = tuple(map(operator.index, strides))
    start = sum(fixed_extent(k) * step for k, step in zip(x.view.starts, memory.strides))
    wanted, present = (
        start + _offsets(shape, strides),
        _offsets(memory.shape, memory.strides).ravel(),
    )
    order = np.argsort(present)
    places = order[np.searchsorted(present, wanted, sorter=order).clip(max=present.size - 1)]
    if (present[places] != wanted).any():
        raise Unsupported("it reads memory outside the array")
    index = Const(places, INT)

    def write(old: Atom, new: Atom) -> Atom:
        if np.unique(places).size < places.size:
            raise TraceError(
                "cannot follow a write through a view whose entries overlap",
                current.location,
                fix="write to the array itself, or to a copy of the view",
            )
        return reshape(Scatter(0)(reshape(fixed(old), (present.size,)), new, index), old.shape)

    view = whole.derived(
        lambda value: Gather(0)(reshape(fixed(value), (present.size,)), index),
        write,
        lambda _: hollow(shape, strides, x.dtype),
    )
    return Array(view.view, x.writeable and bool(writeable))
