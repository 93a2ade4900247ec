"""The spherical Bessel functions, and Riccati's forms of them."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from wengert.ir import INT, Atom
from wengert.library.operands import broadcast_together, dynamic_atom
from wengert.library.registry import call, implements
from wengert.library.special.definitions import Function, in_double, result_dtype
from wengert.library.special.formulas import minus_one_to
from wengert.library.tracer import Unsupported
from wengert.library.values import Scalar, concrete, result
from wengert.primitives import elementwise as el
from wengert.primitives.special import Special


def _family(name: str, below: int, above: int, reflection: Callable[..., Atom]) -> Function:
    """f(n, z), where (2n + 1) f' = below n f(n - 1) + above (n + 1) f(n + 1).

    `reflection((-1)ⁿ f(n, x), n, x)` is f(n, -x), which SciPy's C function does not give.
    """

    def slope(n: Atom, z: Atom) -> Atom:
        order, lowest = el.convert(n, z.dtype), el.equal(n, 0)
        lower = el.select(lowest, 0, order * spherical(el.select(lowest, 0, n - 1), z))
        return (below * lower + above * (order + 1) * spherical(n + 1, z)) / (2 * order + 1)

    on_the_right = Special(name, None, lambda y, n, z: slope(n, z))

    def spherical(n: Atom, z: Atom) -> Atom:
        if z.is_complex:
            return on_the_right(n, z)
        left = z < 0
        y = on_the_right(n, el.select(left, -z, z))
        signed = el.convert(minus_one_to(n), z.dtype) * y
        return el.select(left, reflection(signed, n, el.select(left, -z, 0)), y)

    @implements(getattr(scipy.special, name))
    def rule(n: Any, z: Any, derivative: Any = False) -> Any:
        dtype = result_dtype(getattr(scipy.special, name), n, z)
        order, x = broadcast_together(dynamic_atom(n, INT), *in_double([dynamic_atom(z)]))
        y = slope(order, x) if concrete(derivative) else spherical(order, x)
        return result(el.convert(y, dtype), like=[n, z])

    return spherical


_family("spherical_jn", 1, -1, lambda y, n, x: y)
_family("spherical_yn", 1, -1, lambda y, n, x: -y)
_first_kind = _family("spherical_in", 1, 1, lambda y, n, x: y)
_family("spherical_kn", -1, -1, lambda y, n, x: -y - math.pi * _first_kind(n, x))


def _riccati(spherical: Callable[..., Any], n: Any, x: Any) -> tuple[Any, Any]:
    """x f(k, x) and its derivative, for each k up to n."""
    if not isinstance(x, Scalar | float | int) or operator.index(n) < 0:
        raise ValueError("the argument is not a scalar, or the order is negative")
    orders, z = np.arange(operator.index(n) + 1), result(dynamic_atom(x, float))
    if spherical is scipy.special.spherical_yn and not z > 1e-60:
        raise Unsupported("SciPy gives ±1e300 for an argument that is not positive")
    value, slope = (call(spherical, (orders, z, derivative), {}) for derivative in (False, True))
    return z * value, value + z * slope


implements(scipy.special.riccati_jn)(partial(_riccati, scipy.special.spherical_jn))
implements(scipy.special.riccati_yn)(partial(_riccati, scipy.special.spherical_yn))
