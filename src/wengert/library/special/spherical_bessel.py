"""The spherical Bessel functions."""

import math
from collections.abc import Callable
from typing import Any

import scipy.special

from wengert.ir import INT, Atom
from wengert.library.operands import broadcast_together, dynamic_atom
from wengert.library.registry import implements
from wengert.library.special.definitions import Function, in_double, result_dtype
from wengert.library.special.formulas import minus_one_to
from wengert.library.values import concrete, result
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
