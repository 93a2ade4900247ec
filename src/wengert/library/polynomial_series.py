"""`numpy.polynomial`: the algebra of six families, from their three-term recurrences.

NumPy's own code takes a short cut wherever a coefficient is zero, which would lose its derivative.
Here each result is computed in full, and trimmed once. What has no short cut is interpreted.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.polynomial import (
    chebyshev,
    hermite,
    hermite_e,
    laguerre,
    legendre,
    polynomial,
    polyutils,
)

from wengert.library.operands import as_array, atom
from wengert.library.registry import RULES, interpreted
from wengert.library.tracer import tracer
from wengert.library.trimming import lowest, series, trimmed, untrimmed
from wengert.library.values import Array, concrete, new_array

Family = Callable[[Any], tuple[Any, Any, Any]]
"""From the degree k to the numbers in x Pₖ = up Pₖ₊₁ + level Pₖ + down Pₖ₋₁."""

FAMILIES: dict[str, tuple[Any, Family]] = {
    "poly": (polynomial, lambda k: (1, 0, 0)),
    "cheb": (chebyshev, lambda k: (np.where(k == 0, 1, 0.5), 0, 0.5)),
    "leg": (legendre, lambda k: ((k + 1) / (2 * k + 1), 0, k / (2 * k + 1))),
    "lag": (laguerre, lambda k: (-(k + 1), 2 * k + 1, -k)),
    "herm": (hermite, lambda k: (0.5, 0, k)),
    "herme": (hermite_e, lambda k: (1, 0, k)),
}
_POWERS = FAMILIES["poly"][1]


def _padded(c: Any, length: int) -> Any:
    return np.pad(c, (0, length - len(c)))


def _times_x(family: Family, c: Any) -> Any:
    """For coefficients that end in a zero, and so have room for the result."""
    up, level, down = (
        np.broadcast_to(x, len(c)).astype(c.dtype) for x in family(np.arange(len(c)))
    )
    product = np.pad(c[:-1] * up[:-1], (1, 0))
    if level.any():
        product = product + c * level
    return product + np.pad(c[1:] * down[1:], (0, 1)) if down.any() else product


def _multiples(family: Family, count: int, c: Any, basis: Family) -> list[Any]:
    """P₀c, P₁c, ... for the polynomials of a family, where `c` and the products are in `basis`."""
    found = [_padded(c, len(c) + count - 1)]
    for k in range(count - 1):
        up, level, down = map(float, family(k))
        following = _times_x(basis, found[k])
        if level:
            following = following - level * found[k]
        if k and down:
            following = following - down * found[k - 1]
        found.append(following / up)
    return found


def _combined(weights: Any, vectors: list[Any]) -> Any:
    return reduce(add, (weight * vector for weight, vector in zip(weights, vectors)))


def _product(family: Family, a: Any, b: Any) -> Any:
    a, b = sorted((a, b), key=len)
    if len(a) == 1:
        return a[0] * b
    if family is _POWERS:
        return np.convolve(a, b)
    return _combined(a, _multiples(family, len(a), b, family))


def _whole(*given: Any) -> list[Array]:
    return [untrimmed(c) for c in series(*given)]


def _finished(c: Any) -> Array:
    return new_array(trimmed(c).atom)


def _sum(ufunc: np.ufunc, c1: Any, c2: Any) -> Array:
    a, b = _whole(c1, c2)
    length = max(len(a), len(b))
    return _finished(ufunc(_padded(a, length), _padded(b, length)))


def _multiply(family: Family, c1: Any, c2: Any) -> Array:
    return _finished(_product(family, *_whole(c1, c2)))


def _multiply_by_x(family: Family, c: Any) -> Array:
    (c,) = _whole(c)
    return _finished(_times_x(family, _padded(c, len(c) + 1)))


def _power(family: Family, most: int | None) -> Callable[..., Array]:
    def rule(c: Any, pow: Any, maxpower: Any = most) -> Array:
        (c,), count = _whole(c), int(concrete(pow))
        if count != pow or count < 0 or (maxpower is not None and count > maxpower):
            raise ValueError("the power is out of range")
        if not count:
            return as_array(np.ones(1, c.dtype))
        return _finished(reduce(partial(_product, family), [c] * count))

    return rule


def _divide(family: Family, c1: Any, c2: Any) -> tuple[Array, Array]:
    rest, divisor = series(c1, c2)
    rest, degree = untrimmed(rest), len(divisor) - 1
    if not tracer().holds(atom(divisor[-1] != 0), "a divisor is not zero"):
        raise ZeroDivisionError
    if not degree:
        return _finished(rest / divisor[0]), rest[:1] * 0
    if len(rest) <= degree:
        return rest[:1] * 0 / divisor[-1], _finished(rest)
    quotient = []
    for multiple in reversed(_multiples(family, len(rest) - degree, divisor, family)):
        top = len(rest) - 1
        quotient.append(rest[top] / multiple[top])
        rest = rest[:top] - quotient[-1] * multiple[:top]
    return _finished(as_array(quotient[::-1])), _finished(rest)


def _convert(family: Family, basis: Family, c: Any) -> Array:
    (c,) = _whole(c)
    return _finished(_combined(c, _multiples(family, len(c), np.ones(1, c.dtype), basis)))


def _from_powers(basis: Family, pol: Any) -> Array:
    return _convert(_POWERS, basis, series(pol, 1.0)[0])  # NumPy does this in double precision.


def _line(off: Any, scl: Any) -> Array:
    return _finished(as_array([off, scl]))


def _laguerre_line(off: Any, scl: Any) -> Array:
    return _line(off + scl, -scl)


def _hermite_line(off: Any, scl: Any) -> Array:
    return _line(off, scl / 2)


def _by_numpy(function: Any, *args: Any, **kwargs: Any) -> Any:
    return tracer().without_rule(function, args, kwargs, "")


def _value(function: Any, x: Any, c: Any, tensor: Any = True) -> Any:
    return _by_numpy(function, x, untrimmed(c), tensor)


def _derivative(function: Any, c: Any, *args: Any, **kwargs: Any) -> Any:
    c, whole = as_array(c), untrimmed(c)
    found = _by_numpy(function, whole, *args, **kwargs)
    if whole is c:
        return found
    return new_array(lowest(found, max(len(found) - (len(whole) - len(c)), 1)).atom)


def _integral(
    function: Any, c: Any, m: Any = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: Any = 0
) -> Any:
    c = np.atleast_1d(as_array(c))
    if c.shape[axis] > 1 or tracer().holds(atom(np.any(c * scl != 0)), "a constant is not zero"):
        return _derivative(function, c, m, k, lbnd, scl, axis)
    if c.ndim > 1:  # NumPy drops the zeros, so they must be constants.
        return _by_numpy(function, as_array(concrete(c * scl)), m, k, lbnd, 1, axis)
    whole = untrimmed(c)
    return _finished(_by_numpy(function, _padded(whole, max(len(whole), 2)), m, k, lbnd, scl, axis))


@interpreted(polyutils.mapdomain)
def _map_domain(x: Any, old: Any, new: Any) -> Any:
    """NumPy wraps a series in an array of objects here, which cannot be traced."""
    offset, scale = polyutils.mapparms(old, new)
    is_ready = np.isscalar(x) or isinstance(x, _SERIES)
    return offset + scale * (x if is_ready else np.asanyarray(x))


_SERIES: Any = polynomial.Polynomial.__base__
_LINES = {"lag": _laguerre_line, "herm": _hermite_line}

for _prefix, (_module, _family) in FAMILIES.items():
    _rules: dict[str, Callable[..., Any]] = {
        f"{_prefix}add": partial(_sum, np.add),
        f"{_prefix}sub": partial(_sum, np.subtract),
        f"{_prefix}mul": partial(_multiply, _family),
        f"{_prefix}mulx": partial(_multiply_by_x, _family),
        f"{_prefix}pow": _power(_family, None if _family is _POWERS else 16),
        f"{_prefix}div": partial(_divide, _family),
        f"{_prefix}line": _LINES.get(_prefix, _line),
    }
    if _family is not _POWERS:
        _rules[f"{_prefix}2poly"] = partial(_convert, _family, _POWERS)
        _rules[f"poly2{_prefix}"] = partial(_from_powers, _family)
    for _suffix, _rule in (("val", _value), ("der", _derivative), ("int", _integral)):
        _rules[_prefix + _suffix] = partial(_rule, getattr(_module, _prefix + _suffix))
    RULES.update((getattr(_module, name), rule) for name, rule in _rules.items())
