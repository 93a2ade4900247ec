"""`np.polyval`, `np.roots` and their relatives, whose coefficients start at the highest degree."""

from functools import partial
from typing import Any

import numpy as np

from wengert.library.operands import as_array, atom, inexact_dtype
from wengert.library.registry import RULES, implements
from wengert.library.spectral.real_or_complex import real_if_all_are
from wengert.library.tracer import Unsupported, tracer
from wengert.library.trimming import (
    has_derivative,
    lowest,
    trimmed,
    untrimmed,
    vector,
    zeros_at_end,
)
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el

_LONGEST_UNROLLED = 32
_EIGENVALUES_ARE_COMPLEX = np.lib.NumpyVersion(np.__version__) >= "2.5.0"  # Roots may be real.
_NEGLIGIBLE = 1e-8  # `np.polydiv` drops the leading entries of a remainder up to this size.
_FACTORING_STEPS = 8  # Each makes one more order of derivative exact.


def _whole(p: Any) -> Any:
    return untrimmed(p, descending=True)


def _lowest(p: Any, count: int) -> Array:
    return new_array(lowest(p, count, descending=True).atom)


def _horner(p: Any, x: Any) -> Any:
    y = np.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = _whole(p), as_array(x)
    return _horner(p, x) if len(p) <= _LONGEST_UNROLLED else tracer().call(_horner, (p, x))


def _sum(ufunc: np.ufunc, a1: Any, a2: Any) -> Array:
    given = vector(a1), vector(a2)
    wholes = list(map(_whole, given))
    length = max(map(len, wholes))
    total = ufunc(*(np.pad(p, (length - len(p), 0)) for p in wholes))
    return _lowest(total, max(map(len, given)))


RULES[np.polyadd], RULES[np.polysub] = partial(_sum, np.add), partial(_sum, np.subtract)


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Array:
    a, b = (trimmed(vector(p), descending=True) for p in (a1, a2))
    return _lowest(np.convolve(_whole(a), _whole(b)), len(a) + len(b) - 1)


def _calculus(function: Any, p: Any, *args: Any, **kwargs: Any) -> Any:
    p, whole = as_array(p), _whole(p)
    found = tracer().without_rule(function, (whole, *args), kwargs, "")
    return found if whole is p else _lowest(found, max(len(found) - (len(whole) - len(p)), 0))


for _function in (np.polyder, np.polyint):
    RULES[_function] = partial(_calculus, _function)


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> tuple[Array, Array]:
    u, v = vector(u), vector(v) + 0.0
    rest: Any = _whole(u) + 0.0
    rest = as_array(rest, np.result_type(rest.dtype, v.dtype))
    steps, scale = max(len(rest) - len(v) + 1, 0), 1.0 / v[0]
    rest, quotient = rest.copy(), []
    for k in range(steps):
        quotient.append(scale * rest[k])
        rest[k : k + len(v)] = rest[k : k + len(v)] - quotient[-1] * v
    found = as_array(quotient or np.zeros(1, rest.dtype))
    return _lowest(found, max(len(u) - len(v) + 1, 1)), _remainder(rest, steps)


def _remainder(rest: Any, cancelled: int) -> Array:
    """Its first entries are rounding errors, which NumPy keeps unless they are negligible."""
    errors, rest = _constant(rest[:cancelled]), rest[cancelled:]
    if not tracer().holds(atom(np.all(np.abs(errors) <= _NEGLIGIBLE)), "terms cancel"):
        return as_array(np.concatenate([errors[zeros_at_end(errors, True, _NEGLIGIBLE) :], rest]))
    if not len(rest):
        return new_array(errors[-1:].atom)
    if dropped := min(zeros_at_end(rest, True, _NEGLIGIBLE), len(rest) - 1):
        rest = np.concatenate([rest[:dropped] - _constant(rest[:dropped]), rest[dropped:]])
    return _lowest(rest, len(rest) - dropped)


def _constant(x: Any) -> Any:
    return new_array(el.stop_gradient(x.atom))


@implements(np.roots)
def roots(p: Any) -> Any:
    """Zeros at the ends stand for roots at infinity and at 0, which NumPy keeps out of its matrix.

    They still move the other roots, so they are divided out rather than dropped.
    """
    p = _whole(vector(p))
    p = as_array(p, inexact_dtype(p.dtype))
    infinite = zeros_at_end(p, True)
    if infinite == len(p):
        raise Unsupported("every coefficient is zero")
    vanishing = zeros_at_end(p, False)
    has_small = has_derivative(p, slice(len(p) - vanishing, None))
    p = _factored(p, infinite, has_derivative(p, slice(infinite)))[1]
    small, rest = _factored(p[::-1], vanishing, has_small)
    p = rest[::-1]
    found: Any = as_array(np.zeros(0))
    if len(p) > 1:
        below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
        found = np.linalg.eigvals(np.concatenate([-p[None, 1:] / p[0], below]))
        if _EIGENVALUES_ARE_COMPLEX and p.dtype.kind == "f":
            (found,) = real_if_all_are(found.atom, found.atom)
    if not vanishing:
        return found
    if vanishing > 1:  # A multiple root has no derivative.
        small = np.pad(lowest(small, 1), (0, vanishing - 1), "edge")
    small = small if found.dtype.kind == "c" else small.real
    return np.concatenate([found, as_array(0 - small, found.dtype)])


def _factored(c: Any, k: int, zeros_move: bool) -> tuple[Any, Any]:
    """`a` and `b` in c(t) = (tᵏ + a(t)) b(t), lowest degree first, where `c[:k]` is zero."""
    a, b = as_array(np.zeros(k, c.dtype)), c[k:]
    for _ in range(_FACTORING_STEPS if zeros_move else 0):
        terms: list[Any] = []
        for j in range(k):  # The power series c / b.
            known = sum(terms[j - i] * b[i] for i in range(1, min(j + 1, len(b))))
            terms.append((c[j] - known) / b[0])
        a = as_array(terms)
        b = c[k:] - np.pad(np.convolve(a, b), (0, 1))[k:]
    return a, b
