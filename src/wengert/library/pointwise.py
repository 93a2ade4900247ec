"""NumPy's elementwise functions that are not ufuncs: clipping, rounding, angles and closeness."""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from wengert.library.operands import (
    as_array,
    deliver,
    dynamic_atom,
    inexact_dtype,
    is_python_number,
)
from wengert.library.registry import RULES, call, implements
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr

_UNSET: Any = object()


@implements(np.sinc)
def sinc(x: Any) -> Any:
    return result(tr.sinc(0, dynamic_atom(as_array(x) * math.pi)), like=[x])


# I₀ by its power series in x²/4, and beyond 20 by its asymptotic series in 1/x.
_I0_SERIES = [1 / math.factorial(k) ** 2 for k in range(37)]
_I0_ASYMPTOTIC = [
    math.prod(range(1, 2 * k, 2)) ** 2 / (math.factorial(k) * 8**k) for k in range(26)
]


@implements(np.i0)
def i0(x: Any) -> Array:
    """NumPy's own code goes through |x|, which would lose the curvature at 0."""
    given = as_array(x)
    if given.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    x = dynamic_atom(given, np.float64)
    is_small = el.absolute(x) < 20
    near, far = el.select(is_small, x, 0), el.select(is_small, 20, el.absolute(x))

    def summed(terms: list[float], t: Any) -> Any:
        return reduce(lambda total, term: total * t + term, reversed(terms))

    tail = tr.exp(far) * summed(_I0_ASYMPTOTIC, 1 / far) / tr.sqrt(far * (2 * math.pi))
    y = el.select(is_small, summed(_I0_SERIES, near * near * 0.25), tail)
    return new_array(el.convert(y, inexact_dtype(given.dtype)))


@implements(Method("clip"))
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    y = as_array(a)
    if y.dtype.kind in "iu":  # A Python integer beyond the dtype's range is no bound at all.
        limits = np.iinfo(y.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if max is None:
        unbounded = min is None
        return (
            np.positive(y, out, **options) if unbounded else np.maximum(y, min, out=out, **options)
        )
    floor = y if min is None else np.maximum(y, min, dtype=options.get("dtype"))
    return call(np.minimum, (floor, max), {"out": out, **options})


@implements(np.clip)
def _clip(a: Any, a_min: Any = _UNSET, a_max: Any = _UNSET, out: Any = None, **options: Any) -> Any:
    bounds = [x for x in (a_min, a_max) if x is not _UNSET]
    if len(bounds) == 1:
        raise TypeError("clip needs both bounds")
    return clip(a, *bounds, **{"out": out, **options})


@implements(np.round, np.around, Method("round"))
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, decimals = dynamic_atom(a), operator.index(decimals)
    if not x.is_inexact or abs(decimals) > 22:  # Larger powers of ten are not exact.
        raise Unsupported("only floats are rounded, to at most 22 places")
    unit = 10.0 ** abs(decimals)

    def rounded(part: Any) -> Any:
        return el.rint(part * unit) / unit if decimals >= 0 else el.rint(part / unit) * unit

    y = el.make_complex(rounded(el.real(x)), rounded(el.imag(x))) if x.is_complex else rounded(x)
    return deliver(result(y, like=[a]), out)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(as_array(x), out=out)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    y: Any = as_array(x).copy("K") if copy else as_array(x)
    if y.dtype.kind in "fc":
        largest = np.finfo(y.dtype).max
        for part in (y.real, y.imag) if y.dtype.kind == "c" else (y,):
            replacements = [
                (np.isnan(part), nan),
                (part == np.inf, largest if posinf is None else posinf),
                (part == -np.inf, -largest if neginf is None else neginf),
            ]
            for mask, value in replacements:
                np.copyto(part, value, where=mask)
    return y if y.ndim else y[()]


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = as_array(z)
    radians = np.arctan2(z.imag, z.real) if z.dtype.kind == "c" else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Array:
    z = as_array(a)
    if z.dtype.kind != "c":
        return z
    # The values decide the dtype, so this is a guard.
    bound = tol * np.finfo(z.dtype).eps if tol > 1 else tol
    return z.real if np.all(np.abs(z.imag) < bound) else z


def _is_infinity(infinity: float, x: Any, out: Any = None) -> Any:
    if as_array(x).dtype.kind == "c":
        raise TypeError("a complex infinity has no sign")
    return np.equal(as_array(x), infinity, out=out)


RULES[np.isposinf], RULES[np.isneginf] = (partial(_is_infinity, x) for x in (np.inf, -np.inf))
implements(np.isreal)(lambda x: np.imag(x if is_python_number(x) else as_array(x)) == 0)
implements(np.iscomplex)(lambda x: as_array(x).imag != 0)


# The comparisons below all apply np.equal to the operands themselves. That is how capture.recall
# knows a memoised function when it sees one.


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = (value if is_python_number(value) else as_array(value) for value in (a, b))
    if isinstance(y, Array):
        y = as_array(y, inexact_dtype(y.dtype))
    elif np.result_type(y).kind in "biu":
        y = y * 1.0
    close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


def _everywhere(flags: Any) -> Any:
    return np.all(new_array(dynamic_atom(flags))).item()


@implements(np.allclose)
def allclose(*args: Any, **options: Any) -> Any:
    return _everywhere(isclose(*args, **options))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = as_array(a1), as_array(a2)
    if x.extents != y.extents and x.shape != y.shape:
        return False
    same = np.equal(x, y)
    return _everywhere(same | (np.isnan(x) & np.isnan(y)) if equal_nan else same)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = as_array(a1), as_array(a2)
    if any(m != n and 1 not in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1])):
        return False
    return _everywhere(np.equal(x, y))
