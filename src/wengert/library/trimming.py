"""Dropping the zero coefficients of highest degree from a polynomial, as NumPy does.

A coefficient that happens to be zero still has a derivative, and `np.poly1d(c)(x)` is smooth at
`c = 0`. So the short array that NumPy would give remembers the whole one. The functions of
polynomials use that, and any other use of the short array has no derivative.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polyutils
from numpy.typing import NDArray

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, current
from wengert.library.layouts import with_fixed_extents
from wengert.library.operands import as_array, atom, broadcast_to, fixed_extent
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along
from wengert.primitives.effects import Opaque
from wengert.primitives.structure import is_filled_with, producer, reshape, uniform_value


@dataclass(frozen=True)
class _Cut:
    start: int
    stop: int
    drops_zeros: bool  # A later write may have changed what is dropped.

    def __call__(self, x: NDArray[Any]) -> tuple[NDArray[Any]]:
        return (x[self.start : self.stop],)


def _shortened(c: Array, start: int, stop: int) -> Any:
    """The view `c[start:stop]`, where the entries outside it are zero in this call."""
    if not has_derivative(c, np.r_[:start, stop : len(c)]):
        return c if stop - start == len(c) else c[start:stop]
    refusal = TraceError(
        "cannot differentiate coefficients from which NumPy has trimmed zeros",
        current.location,
        cause="the zeros depend on the input, so the array has another length at nearby inputs",
        fix="pass it only to polynomial functions, or start from coefficients that are not zero",
    )
    original, kept = c.storage.value, ArrayType((stop - start,), c.dtype)

    def read(x: Atom) -> Atom:
        return Opaque("trim", _Cut(start, stop, c.storage.value is original), (kept,), refusal)(x)

    def write(old: Atom, new: Atom) -> Atom:
        before, after = slice_along(old, 0, 0, start), slice_along(old, 0, stop, len(c) - stop)
        return Concatenate(0)(before, new, after)

    return c.derived(read, write, lambda layout: layout[start:stop])


def _by_entry(test: Callable[[Atom], Any], x: Atom) -> NDArray[np.bool_]:
    """What can be told of each entry of a vector without its value, as in `[0, a, b]`."""
    if op := producer(x, Concatenate) or producer(x, el.Convert):
        return np.concatenate([_by_entry(test, part) for part in op.operands])
    return np.broadcast_to(test(x), fixed_extent(x.shape[0]))


def _is_always_zero(x: Atom) -> Any:
    return x.value == 0 if isinstance(x, Const) else False


def _is_constant(x: Atom) -> bool:
    if (op := producer(x, el.multiply)) and any(is_filled_with(y, 0) for y in op.operands):
        return True
    return not tracer().is_active(x)


def has_derivative(c: Array, where: Any) -> bool:
    return not _by_entry(_is_constant, c.atom)[where].all()


def untrimmed(c: Any, descending: bool = False) -> Array:
    """Coefficients together with the zeros of higher degree that were trimmed from them."""
    array = as_array(c)
    whole = _before_trimming(array.atom, descending) if array.ndim == 1 else None
    return array if whole is None else new_array(whole)


def _before_trimming(x: Atom, descending: bool) -> Atom | None:
    if (op := producer(x, Opaque)) and isinstance(cut := vars(op.primitive)["function"], _Cut):
        (whole,) = op.operands
        is_at_top = cut.stop == whole.shape[0] if descending else cut.start == 0
        return whole if cut.drops_zeros and is_at_top else None
    if op := producer(x, el.negative):
        return None if (found := _before_trimming(op.operands[0], descending)) is None else -found
    if op := producer(x, el.multiply) or producer(x, el.divide):
        orders = [op.operands] if op.primitive is el.divide else [op.operands, op.operands[::-1]]
        for series, other in orders:
            found = _before_trimming(series, descending)
            if found and (factor := _single_number(other)):
                return op.primitive(found, broadcast_to(factor, found.shape))
    return None


def _single_number(x: Atom) -> Atom | None:
    return reshape(x, ()) if x.shape == (1,) else uniform_value(x)


def zeros_at_end(c: Array, at_start: bool, bound: Any = 0) -> int:
    """How many entries at one end are no larger than the bound. The number is guarded."""
    inwards = slice(None, None, 1 if at_start else -1)
    known = int(np.argmin(np.append(_by_entry(_is_always_zero, c.atom)[inwards], False)))
    small = np.abs(c[inwards]) <= bound
    if known == len(c) or tracer().holds(atom(~small[known]), "a coefficient is not zero"):
        return known
    return int(np.argmin(np.concatenate([small, [False]])))


def trimmed(c: Array, descending: bool = False) -> Any:
    """A vector without its zeros of highest degree, but with one entry at least."""
    c = with_fixed_extents(untrimmed(c, descending))
    kept = max(len(c) - zeros_at_end(c, descending), 1)
    return lowest(c, kept, descending)


def lowest(c: Array, count: int, descending: bool = False) -> Any:
    """This many coefficients of lowest degree. The others are zero in this call."""
    return _shortened(c, len(c) - count, len(c)) if descending else _shortened(c, 0, count)


def vector(c: Any) -> Array:
    array = as_array(c)
    if array.ndim > 1 or not array.size:
        raise Unsupported("it is not given a vector with some entries")
    return array if array.ndim else array[None]


def series(*given: Any) -> list[Array]:
    """Trimmed coefficients of one inexact dtype, as `numpy.polynomial` reads its arguments."""
    vectors = [untrimmed(vector(c)) for c in given]
    dtype = np.common_type(*(np.empty(0, c.dtype) for c in vectors))
    return [trimmed(as_array(c, dtype)) for c in vectors]


@implements(polyutils.trimseq)
def trimseq(seq: Any) -> Any:
    short = trimmed(vector(seq))
    return type(seq)(short) if isinstance(seq, list | tuple) else short


@implements(polyutils.trimcoef)
def trimcoef(c: Any, tol: Any = 0) -> Any:
    if tol != 0:
        raise Unsupported("entries below a tolerance are dropped at nearby inputs too")
    return new_array(series(c)[0].atom)
