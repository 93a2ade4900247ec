"""From whatever NumPy accepts as an array to values of the program: promotion and broadcasting."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from wengert.ir import INT, Atom, Const, Extent, Shape, Var, as_atom, as_extent
from wengert.library.tracer import Unsupported, in_native_order, tracer
from wengert.library.values import Array, Entry, Scalar, Traced, new_array, pin
from wengert.library.views import Storage, View
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along
from wengert.primitives.structure import broadcast, reshape

PLAIN_NUMBERS = (bool, int, float, complex)


def numeric(dtype: Any) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(dtype)
    if found.kind not in "biufc":
        raise Unsupported(f"arrays of dtype {found} cannot be traced")
    return in_native_order(found)


def is_python_number(x: Any) -> bool:
    return type(x) in PLAIN_NUMBERS or (isinstance(x, Scalar) and x.python)


def has_traced(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(has_traced, x))
    return isinstance(x, Traced)


def dynamic_atom(x: Any, dtype: Any = None) -> Atom:
    """`np.asarray(x, dtype)` as a value. Its shape may hold run-time extents."""
    if isinstance(x, Traced):
        value = x.atom
    elif has_traced(x):
        value = _nested(x, dtype)
    elif isinstance(x, (*PLAIN_NUMBERS, np.generic, list, tuple, range)) or type(x) is np.ndarray:
        array = np.asarray(x, None if dtype is None else numeric(dtype))
        value = Const(array, numeric(array.dtype))
    else:
        raise Unsupported(f"it was given a {getattr(x, 'python_type', type(x)).__name__}")
    return value if dtype is None else el.convert(value, numeric(dtype))


def atom(x: Any, dtype: Any = None) -> Atom:
    """`np.asarray(x, dtype)` as a value with a static shape."""
    return fixed(dynamic_atom(x, dtype))


def fixed(x: Atom) -> Atom:
    return x if x.type.is_static else reshape(x, [fixed_extent(n) for n in x.shape])


def fixed_extent(n: Extent) -> int:
    return n if isinstance(n, int) else int(pin(n))


def as_array(x: Any, dtype: Any = None) -> Array:
    """`np.asarray(x, dtype)`, for rules: `np.asarray` itself does not dispatch."""
    if is_ndarray(x) and (dtype is None or x.dtype == dtype):
        return x
    return new_array(dynamic_atom(x, dtype))


def is_ndarray(x: Any) -> TypeGuard[Array]:
    """False for `a.flat`, which is traced as an array but is none."""
    return isinstance(x, Array) and x.python_type is np.ndarray


def is_sequence(x: Any) -> bool:
    """For an argument that is one number or several."""
    return isinstance(x, list | tuple | range) or getattr(x, "ndim", 0) > 0


def as_sequence(x: Any) -> list[Any]:
    return list(x) if is_sequence(x) else [x]


def size_of(extents: Iterable[Extent]) -> Extent:
    return as_extent(math.prod(map(as_atom, extents), start=as_atom(1)))


def flattened(a: Any, dtype: Any = None) -> Array:
    """A new vector of the entries in row-major order. It keeps run-time extents."""
    x = dynamic_atom(a, dtype)
    return new_array(reshape(x, (size_of(x.shape),)))


def _nested(items: Sequence[Any], dtype: Any) -> Atom:
    pieces = list(stacked_runs(items, dtype))
    if any(piece.shape[1:] != pieces[0].shape[1:] for piece in pieces):
        pieces = list(map(fixed, pieces))
    if any(piece.shape[1:] != pieces[0].shape[1:] for piece in pieces):
        raise ValueError("setting an array element with a sequence")
    common = np.result_type(*{piece.dtype for piece in pieces})
    return Concatenate(0)(*(el.convert(piece, common) for piece in pieces))


def stacked_runs(items: Sequence[Any], dtype: Any = None) -> Iterator[Atom]:
    """The items in groups, each stacked along a new first axis. Rows of one array stay together."""
    for _, run in itertools.groupby(enumerate(items), _run_key):
        yield _stacked(list(run), dtype)


def row_of(item: Any) -> tuple[Storage, int] | None:
    """The array and the position, if an item is one of its rows."""
    if isinstance(item, Entry):
        return item.storage, item.position
    if isinstance(item, Array) and isinstance(base := item.view.base, Storage) and base.type.shape:
        first, *rest = item.view.starts
        if isinstance(first, int) and not any(rest) and item.view.axes == View.of(base).axes[1:]:
            return base, first
    return None


def _run_key(numbered: tuple[int, Any]) -> object:
    """Equal for consecutive rows of one array, which a staged loop leaves in a list."""
    row = row_of(numbered[1])
    return numbered[0] if row is None else (row[0], row[1] - numbered[0])


def _stacked(run: list[tuple[int, Any]], dtype: Any) -> Atom:
    first = run[0][1]
    if (row := row_of(first)) is None:
        piece = dynamic_atom(first, dtype)
        return reshape(piece, (1, *piece.shape))
    rows = slice_along(row[0].get(), 0, row[1], len(run))
    return rows if dtype is None else el.convert(rows, numeric(dtype))


def promotion_key(x: Any) -> Any:
    """A dtype, or `int`, `float` or `complex` for a Python number, which has only a kind."""
    if is_python_number(x):
        kind = x.python_type if isinstance(x, Scalar) else type(x)
        return np.dtype(bool) if kind is bool else kind
    return x.dtype if isinstance(x, Traced | np.ndarray | np.generic) else dynamic_atom(x).dtype


def common_dtype(*operands: Any) -> np.dtype[Any]:
    keys = map(promotion_key, operands)
    return np.result_type(*(key() if isinstance(key, type) else key for key in keys))


def inexact_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def integer(x: Any) -> Extent:
    """`operator.index(x)`, left traced if it is."""
    if isinstance(x, Traced) and not x.ndim and x.dtype.kind in "iub":
        return as_extent(el.convert(x.atom, INT))
    return operator.index(x)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """An `axis` argument as sorted, non-negative axes. None is all of them."""
    return tuple(sorted(normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)))


def same_length(a: Extent, b: Extent) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    return a is b or tracer().holds(el.equal(as_atom(a), as_atom(b)), "two lengths are equal")


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that broadcasting gives. A run-time extent is assumed not to be stretched."""
    if all(shape == shapes[0] or not shape for shape in shapes):
        return shapes[0]
    found: list[Extent] = []
    for k in range(-max(map(len, shapes)), 0):
        lengths = [shape[k] for shape in shapes if len(shape) >= -k and shape[k] != 1] or [1]
        best = next((n for n in lengths if isinstance(n, int)), lengths[0])
        if not all(same_length(best, n) for n in lengths):
            (best,) = np.broadcast_shapes(*((fixed_extent(n),) for n in lengths))
        found.append(best)
    return tuple(found)


def broadcast_to(x: Atom, shape: Shape) -> Atom:
    if x.shape == shape:
        return x
    offset = len(shape) - x.ndim
    if offset < 0:
        raise ValueError(f"cannot broadcast shape {x.shape} to {shape}")
    kept = []
    for axis, (n, wanted) in enumerate(zip(x.shape, shape[offset:]), offset):
        if n == wanted or (n != 1 and same_length(n, wanted)):
            kept.append(axis)
        elif fixed_extent(n) != 1:
            raise ValueError(f"cannot broadcast shape {x.shape} to {shape}")
    return broadcast(reshape(x, [shape[axis] for axis in kept]), shape, kept)


def with_extents(x: Atom, shape: Sequence[Extent]) -> Atom:
    """`x` under extents that must equal its own."""
    if x.ndim != len(shape) or not all(map(same_length, x.shape, shape)):
        raise ValueError(f"shape {x.shape} does not match {tuple(shape)}")
    return reshape(x, shape)


def broadcast_together(*values: Atom) -> list[Atom]:
    shape = common_shape([x.shape for x in values])
    return [broadcast_to(x, shape) for x in values]


def assignable(value: Any, shape: Shape, dtype: np.dtype[Any]) -> Atom:
    """What `array[...] = value` stores in an array of this shape and dtype."""
    if is_python_number(value) and promotion_key(value) is complex and dtype.kind != "c":
        raise TypeError("a complex number cannot be stored in a real array")
    x = dynamic_atom(value, dtype)
    if x.ndim > len(shape) and isinstance(value, list | tuple):
        raise ValueError("setting an array element with a sequence")
    while x.ndim > len(shape) and fixed_extent(x.shape[0]) == 1:
        x = reshape(x, x.shape[1:])
    return broadcast_to(x, shape)


def deliver(value: Any, out: Any) -> Any:
    """Return a result, by way of `out=` if that was given."""
    if out is None:
        return value
    x = dynamic_atom(value)
    if (
        not isinstance(out, Array)
        or out.ndim != x.ndim
        or not all(map(same_length, out.extents, x.shape))
    ):
        raise ValueError("the output array has the wrong shape")
    if not np.can_cast(x.dtype, out.dtype, "same_kind"):
        raise TypeError("the output array has the wrong dtype")
    out.assign(reshape(el.convert(x, out.dtype), out.extents))
    return out


def extent_value(n: Extent) -> Any:
    """An extent as the Python integer that the user sees."""
    return Scalar(n, python=True) if isinstance(n, Var) else n
