"""`np.histogram`, without the shapes that depend on values in NumPy's own code.

It is smooth in the weights and, as a density, in the edges. A count has no derivative.
"""

import operator
from typing import Any

import numpy as np

from wengert.ir import INT
from wengert.library.operands import (
    as_array,
    atom,
    common_dtype,
    flattened,
    inexact_dtype,
    is_sequence,
    with_extents,
)
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ScatterAdd
from wengert.primitives.structure import full


def _insist(ok: Any, claim: str) -> None:
    if not tracer().holds(atom(np.all(as_array(ok))), claim):
        raise Unsupported(f"it is not true here that {claim}")


def _even_edges(x: Array, count: int, limits: Any) -> Any:
    low, high = (x.min(), x.max()) if limits is None else limits
    _insist(np.isfinite(low) & np.isfinite(high) & (low <= high), "the range is finite")
    dtype, margin = inexact_dtype(common_dtype(low, high, x)), (low == high) * 0.5
    working = inexact_dtype(common_dtype(low, high))
    low, high = (as_array(end, working) for end in (low - margin, high + margin))
    edges = np.linspace(low, high, count + 1, dtype=dtype)
    _insist(edges[:-1] < edges[1:], "each bin has some width")
    return edges


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Array]:
    x = flattened(a)
    if x.dtype.kind not in "iuf" or isinstance(bins, str) or x.extents == (0,):
        raise Unsupported("it is not given real numbers, and bins or a number of them")
    edges = as_array(bins) if is_sequence(bins) else _even_edges(x, operator.index(bins), range)
    if edges.ndim != 1 or len(edges) < 2:
        raise Unsupported("there is no bin")
    _insist(edges[:-1] <= edges[1:], "the edges increase")
    # Bin 0 and the last one take what lies outside. The top edge belongs to the bin below it.
    places: Any = np.where(x == edges[-1], len(edges) - 1, np.searchsorted(edges, x, "right"))
    if weights is None:
        terms = full(x.extents, 1, INT)
    else:
        terms = flattened(new_array(with_extents(as_array(weights).atom, as_array(a).extents))).atom
        if terms.dtype.kind == "b":
            raise Unsupported("the weights are booleans")
    wide = el.convert(terms, np.result_type(terms.dtype, INT))  # Floats are added as doubles.
    totals = ScatterAdd(0)(full((len(edges) + 1,), 0, wide.dtype), wide, places.atom)
    counts = new_array(el.convert(totals, terms.dtype))[1:-1].copy()
    if density:
        return counts / as_array(np.diff(edges), np.float64) / counts.sum(), edges
    return counts, edges
