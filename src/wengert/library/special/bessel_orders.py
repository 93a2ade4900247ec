"""The derivatives of the modified Bessel functions by their order, for real arguments.

Each is a sum over a window that is fitted to the peak of its terms. The window is held constant,
since the sum does not depend on it.
"""

import math

import numpy as np

from wengert.ir import Atom
from wengert.library.special.formulas import weighted_sum
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr

_TERMS = 192
_DROP = 45  # The logarithm of the peak over the smallest term that counts.


def kve_by_order(v: Atom, x: Atom) -> Atom:
    """∫ t sinh(v t) exp(x - x cosh t) dt from 0, by the midpoint rule: the integrand is even."""
    order, argument = el.absolute(el.stop_gradient(v)), el.stop_gradient(x)
    peak, curvature = tr.arcsinh(order / argument), tr.hypot(order, argument)
    after = 2 * tr.arcsinh(tr.sqrt(_DROP / 2 / curvature))
    before = el.minimum(
        2 * tr.arcsinh(tr.sqrt(_DROP / 2 * (curvature + order)) / argument),
        _DROP / order + tr.sqrt(2 * _DROP / order),
    )
    start = el.maximum(peak - before, 0)
    step = (peak + after - start) / _TERMS

    def term(k: Atom, v: Atom, x: Atom, start: Atom, step: Atom) -> Atom:
        t = start + k * step
        half = tr.sinh(t / 2)
        decay = 2 * x * half * half
        return t * (tr.exp(v * t - decay) - tr.exp(-v * t - decay))

    nodes, weights = np.arange(_TERMS) + 0.5, np.full(_TERMS, 0.5)
    return step * weighted_sum(term, nodes, weights, v, x, start, step)


def iv_by_order(v: Atom, x: Atom, scale: Atom) -> Atom:
    """exp(-scale) ∂I/∂v for v > -1, from the series Σ (x/2)²ᵏ⁺ᵛ / k! Γ(k + v + 1).

    Far from k = 0 its terms are a wide bell, which has the same sum on a coarser grid.
    """
    at_zero = el.equal(x, 0)
    x = el.select(at_zero, 1, x)
    peak = el.stop_gradient(tr.hypot(v, x) - v) / 2
    start = el.maximum(el.floor(peak - 9 * tr.sqrt(peak)), 0)
    step = el.maximum((peak + 10 * tr.sqrt(peak) + 15 - start) / _TERMS, 1)

    def term(k: Atom, v: Atom, log: Atom, scale: Atom, start: Atom, step: Atom) -> Atom:
        k = start + k * step
        size = tr.exp((2 * k + v) * log - tr.gammaln(k + 1) - tr.gammaln(k + v + 1) - scale)
        return size * (log - tr.digamma(k + v + 1))

    log = tr.log(x) - math.log(2)
    total = weighted_sum(term, np.arange(_TERMS), np.ones(_TERMS), v, log, scale, start, step)
    return el.select(at_zero & (v > 0), 0, el.select(at_zero, -np.inf, step * total))
