"""The exponential and the logarithm of stacks of matrices, from their power series.

Each brings its argument near the centre of the series in a loop, whose length the program finds as
it runs. The steps are exact identities, so their derivatives are right for any matrix, defective or
not. No step adds a small matrix to the identity, and so it does no harm to take too many.
"""

import math
from collections.abc import Sequence

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Const, as_atom, build, emit
from wengert.library.preconditions import require
from wengert.library.tracer import tracer
from wengert.library.values import new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row, static
from wengert.primitives.control import Loop, loop
from wengert.primitives.linear_maps import matmul
from wengert.primitives.reductions import Extremum
from wengert.primitives.schur import TriangularRoot
from wengert.primitives.solves import solve
from wengert.primitives.structure import Sum, broadcast, kept_axes, zeros_like
from wengert.primitives.transcendental import exp2, log2
from wengert.primitives.triangles import identity_like

# Within these norms, what the series leave out is below rounding.
_EXPONENTIAL_RADIUS = 0.75
_LOGARITHM_RADIUS = 0.45
_LARGEST_BY_HORNER = 4  # Rows.
_USUAL_STEPS = 64  # A loop with a bound need not be compiled for a single call.


def _terms(x: Atom) -> int:
    return 16 if np.finfo(x.dtype).bits > 32 else 9


def _series(x: Atom, coefficients: Sequence[float]) -> Atom:
    """c₁ x + c₂ x² + ..., in about 2 √n products for n terms (Paterson and Stockmeyer)."""
    if static(x.shape[-1]) <= _LARGEST_BY_HORNER:
        return _by_horner(x, coefficients)
    width, powers = math.isqrt(len(coefficients)), [x]
    while len(powers) < width:
        powers.append(matmul(powers[-1], x))
    total = None
    for start in reversed(range(0, len(coefficients), width)):
        terms = [power * c for power, c in zip(powers, coefficients[start:])]
        total = sum(terms[1:], terms[0] if total is None else terms[0] + matmul(powers[-1], total))
    assert total is not None
    return total


def _by_horner(x: Atom, coefficients: Sequence[float]) -> Atom:
    """The same in a loop, since a small product is quick to run but long to compile."""
    table = Const(np.array(coefficients[::-1], x.dtype))

    def step(k: Atom, total: Atom) -> list[Atom]:
        return [matmul(x, total) + x * broadcast(read_row(table, k), x.shape)]

    return loop(len(coefficients), [zeros_like(x)], step)[0]


def _largest_norm(x: Atom) -> Atom:
    """The largest ∞-norm in a stack, as a constant. A row that is not finite spoils no other."""
    rows = Sum((x.ndim - 1,))(el.absolute(el.stop_gradient(x)))
    return Extremum(tuple(range(rows.ndim)), True)(el.select(el.isfinite(rows), rows, 0))


def _times_power_of_two(x: Atom, exponent: Atom) -> Atom:
    return x * broadcast(el.convert(exp2(el.convert(exponent, float)), x.dtype), x.shape)


def exponential(a: Atom) -> Atom:
    """exp(a) = exp(a / 2ˢ) squared s times.

    The square is carried as D + F, where D is diagonal. An entry of D is 1 for as long as that of
    the sum has not decayed, and 0 afterwards. So slow rates keep their digits beside fast ones, and
    so do the tiny results of fast ones.
    """
    halvings = log2(el.maximum(_largest_norm(a), 0.5)) - math.log2(_EXPONENTIAL_RADIUS)
    squarings = el.convert(el.ceil(halvings), INT)  # The least norm makes this 0, not less.
    coefficients = [1 / math.factorial(k + 1) for k in range(_terms(a))]
    start = _series(_times_power_of_two(a, -squarings), coefficients)
    eye, rows, columns = identity_like(a), a.ndim - 2, a.ndim - 1

    def along(axis: int, d: Atom) -> Atom:
        return broadcast(el.convert(d, a.dtype), a.shape, kept_axes(a, [axis]))

    def square(_: Atom, f: Atom, was_one: Atom) -> list[Atom]:
        diagonal = Sum((columns,))(el.select(el.not_equal(eye, 0), el.stop_gradient(f), 0))
        is_one = was_one & (el.real_part(diagonal) > -0.5)
        f = f + eye * along(columns, was_one & ~is_one)
        weights = along(rows, is_one) + along(columns, is_one)
        return [matmul(f, f) + el.scale(f, weights), is_one]

    is_bounded = tracer().region is None and tracer().holds(
        squarings <= _USUAL_STEPS, "the norm of a matrix is not enormous"
    )
    starts = [start, broadcast(el.TRUE, a.shape[:-1])]
    f, is_one = loop(squarings, starts, square, _USUAL_STEPS if is_bounded else None)
    return f + eye * along(columns, is_one)


def triangular_logarithm(t: Atom) -> Atom:
    """log(t) = 2ˢ log(r) after s square roots, and log(r) = 2 artanh((r - I) / (r + I))."""
    eye = identity_like(t)

    def is_far(excess: Atom) -> Atom:
        return _largest_norm(excess) > _LOGARITHM_RADIUS

    def take_root(count: Atom, _: Atom, r: Atom, excess: Atom, __: Atom) -> list[Atom]:
        root = TriangularRoot()(r)
        excess = solve(root + eye, excess)  # This is root - I, without the cancellation.
        return [is_far(excess), root, excess, count + 1]

    starts = [is_far(t - eye), t, t - eye, as_atom(0)]
    body = build([ArrayType((), INT), *(x.type for x in starts)], take_root)
    until_near = Loop(exits=True, most=_USUAL_STEPS)
    stays_far, r, excess, roots = emit(until_near, [as_atom(_USUAL_STEPS), *starts], [body])
    require(new_scalar(~stays_far), "the logarithm of a matrix is not enormous")
    w = solve(r + eye, excess)
    tail = _series(matmul(w, w), [1 / (2 * k + 3) for k in range(_terms(t))])
    return _times_power_of_two(w + matmul(w, tail), roots + 1)
