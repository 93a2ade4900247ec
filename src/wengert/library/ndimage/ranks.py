"""Filters that pick one entry of each neighbourhood, and those that call the user's function.

What is picked depends only on the order of the entries. So the real filter is run on their ranks,
whatever its options, and its result says which entry to read. Of equal entries, one is picked.
"""

import inspect
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from wengert.library.held import on_held
from wengert.library.operands import as_array
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.tables import entries
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete

_PICKING = (
    "grey_closing", "grey_dilation", "grey_erosion", "grey_opening", "maximum_filter",
    "maximum_filter1d", "median_filter", "minimum_filter", "minimum_filter1d", "percentile_filter",
    "rank_filter",
)  # fmt: skip


def _picked(name: str, pool: Any, shape: Any, options: Any) -> Any:
    """The place in the pool of each entry of the result. The pool ends with `cval`."""
    order = np.argsort(pool, kind="stable")
    ranks = np.argsort(order).astype(float)
    found = getattr(ndimage, name)(ranks[:-1].reshape(shape), cval=ranks[-1], **dict(options))
    return order[found.astype(int)]


def _pool(x: Array, cval: Any, dtype: Any) -> Any:
    if x.dtype.kind != "f" or not x.size:
        raise Unsupported("the image is empty, or is not of real numbers")
    return np.append(as_array(x, dtype), as_array(cval, dtype).reshape(1))


def _delivered(found: Any, output: Any) -> Any:
    if isinstance(output, Array):
        output[...] = found
        return output
    return found if output is None else found.astype(output)


def _picking(name: str, *args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(getattr(ndimage, name)).bind(*args, **kwargs).arguments
    if options.get("structure") is not None:
        raise Unsupported("its structuring element is not flat")
    x, output = as_array(options.pop("input")), options.pop("output", None)
    pool = _pool(x, options.pop("cval", 0.0), x.dtype)
    require(pool == pool, "no entry is NaN")
    return _delivered(
        entries(pool, on_held(_picked, name, pool, x.shape, tuple(options.items()))), output
    )


for _name in _PICKING:
    implements(getattr(ndimage, _name))(partial(_picking, _name))


def _neighbourhoods(shape: Any, **options: Any) -> Any:
    """A row of places in the pool for each entry."""
    rows, size = [], int(np.prod(shape))

    def note(places: Any) -> int:
        rows.append(places.astype(int))
        return 0

    ndimage.generic_filter(np.arange(float(size)).reshape(shape), note, cval=size, **options)
    return np.array(rows)


def _for_each_row(function: Any, rows: Any, args: Any, kwargs: Any) -> Any:
    """It is interpreted, so that the loop stays one."""
    found = np.zeros(len(rows))
    for k in range(len(rows)):
        found[k] = function(rows[k].copy(), *args, **(kwargs or {}))
    return found


@implements(ndimage.generic_filter)
def _generic_filter(
    input: Any,
    function: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    extra_arguments: Any = (),
    extra_keywords: Any = None,
    **more: Any,
) -> Any:
    x = as_array(input)
    options = {"size": size, "footprint": footprint, "mode": mode, "origin": origin} | more
    places = _neighbourhoods(x.shape, **{name: concrete(v) for name, v in options.items()})
    rows = entries(_pool(x, cval, np.float64), places)
    found = tracer().call(_for_each_row, [function, rows, extra_arguments, extra_keywords])
    return _delivered(found.reshape(x.shape).astype(x.dtype), output)
