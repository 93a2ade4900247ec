"""Parts that many derivatives are built from. They are compositions, so they have every order."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from wengert.ir import Atom, Const
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import read_row
from wengert.primitives.control import loop
from wengert.primitives.structure import Sum, broadcast, full

ROOT_PI = math.sqrt(math.pi)

_MOST_AT_ONCE = 256  # Elements whose terms are all held in memory. More take a loop over the terms.

# The trapezoidal rule in t, where s = exp(t - exp(-t)) (Takahasi and Mori).
_STEP = 1 / 12
_TIMES = _STEP * np.arange(-44, 53)
_NODES = np.exp(_TIMES - np.exp(-_TIMES))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_TIMES))


def constant(number: complex, like: Atom) -> Atom:
    return full(like.shape, number, like.dtype)


def polynomial(x: Atom, coefficients: Sequence[float]) -> Atom:
    """The coefficients start from the constant term."""
    total = constant(coefficients[-1], x)
    for c in reversed(coefficients[:-1]):
        total = total * x + c
    return total


def piecewise(
    condition: Atom,
    x: Atom,
    if_true: Callable[[Atom], Atom],
    if_false: Callable[[Atom], Atom],
    harmless: float = 1,
) -> Atom:
    """Where a piece is not chosen it is given a `harmless` number, so that it makes no NaN."""
    first, second = el.select(condition, x, harmless), el.select(condition, harmless, x)
    return el.select(condition, if_true(first), if_false(second))


def series_near_zero(
    x: Atom, coefficients: Sequence[float], closed_form: Callable[[Atom], Atom], radius: float = 1
) -> Atom:
    """A function whose closed form is 0/0 at 0, and cancels around it."""
    near = el.absolute(x) < radius
    return piecewise(near, x, lambda x: polynomial(x, coefficients), closed_form, radius)


def power_times_exp(x: Atom, p: Atom, exponent: Atom) -> Atom:
    """x**p exp(exponent), where either factor alone may overflow. It is smooth at x = 0 too."""
    at_zero = el.equal(x, 0)
    vanishing = tr.power(el.select(at_zero, x, 1), p)
    return vanishing * tr.exp(p * tr.log(el.select(at_zero, 1, x)) + exponent)


def minus_one_to(n: Atom) -> Atom:
    """(-1)**n for whole numbers."""
    return 1 - 2 * el.remainder(n, 2)


def sin_pi(x: Atom, shift: float = 0) -> Atom:
    """sin(π (x + shift)), which is exactly 0 where x + shift is whole."""
    whole = el.rint(el.real_part(x) + shift)
    sign, whole = (el.convert(n, x.dtype) for n in (minus_one_to(whole), whole))
    return sign * tr.sin(math.pi * (x - (whole - shift)))


def weighted_sum(
    term: Callable[..., Atom], nodes: np.ndarray, weights: np.ndarray, *parameters: Atom
) -> Atom:
    """Σ weight term(node, *parameters), for each element of the parameters."""
    first = parameters[0]
    tables = [Const(x, first.dtype) for x in (nodes, weights)]
    if first.type.size is not None and first.type.size <= _MOST_AT_ONCE:
        shape, last = (*first.shape, len(nodes)), first.ndim
        node, weight = (broadcast(x, shape, [last]) for x in tables)
        repeated = (broadcast(x, shape, range(last)) for x in parameters)
        return Sum((last,))(weight * term(node, *repeated))

    def add_term(k: Atom, total: Atom) -> list[Atom]:
        node, weight = (broadcast(read_row(x, k), first.shape) for x in tables)
        return [total + weight * term(node, *parameters)]

    return loop(len(nodes), [constant(0, first)], add_term)[0]


def integral_to_infinity(integrand: Callable[..., Atom], rate: Atom, *parameters: Atom) -> Atom:
    """∫ integrand(s, *parameters) ds from 0, for one that falls like exp(-rate s) or faster."""
    length = el.stop_gradient(1 / rate)  # The integral does not depend on the choice of nodes.
    return length * weighted_sum(
        lambda s, length, *rest: integrand(s * length, *rest), _NODES, _WEIGHTS, length, *parameters
    )
