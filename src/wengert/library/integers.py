"""Reasoning about traced integers: their ranges, and their affine forms.

Ranges remove index and overflow checks. Affine forms show that `x[i : i + 3]` has three entries.
"""

import itertools
import operator
from collections import Counter
from collections.abc import Callable

from wengert.ir import Atom, Const, Extent, Var, as_atom, as_extent
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Read
from wengert.primitives.reductions import ArgExtremum, Argsort, Nonzero
from wengert.primitives.structure import Broadcast, Iota, Reshape, Sum, Transpose

Bounds = tuple[int, int]
ANY: Bounds = (-(2**63), 2**63 - 1)
_DEEPEST = 12
_CORNERS: dict[el.Elementwise, Callable[[int, int], int]] = {
    el.add: operator.add,
    el.subtract: operator.sub,
    el.multiply: operator.mul,
    el.maximum: max,
    el.minimum: min,
}


def bounds(x: Atom | int, depth: int = 0) -> Bounds:
    """The least and greatest value that any entry can have."""
    if isinstance(x, int):
        return x, x
    if isinstance(x, Const):
        if x.fill is not None:
            return int(x.fill), int(x.fill)
        return (int(x.value.min()), int(x.value.max())) if x.value.size else (0, 0)
    assert isinstance(x, Var)
    if x.bounds is None:
        found = (0, 1) if x.dtype.kind == "b" else _derived_bounds(x, depth + 1)
        x.bounds = found if fits(found) else ANY
    return x.bounds


def fits(found: Bounds) -> bool:
    return ANY[0] <= found[0] and found[1] <= ANY[1]


def corners(primitive: el.Elementwise, a: Bounds, b: Bounds) -> Bounds:
    values = [_CORNERS[primitive](p, q) for p, q in itertools.product(a, b)]
    return min(values), max(values)


def _derived_bounds(x: Var, depth: int) -> Bounds:
    if x.op is None or depth > _DEEPEST or x.dtype.name != "int64":
        return ANY
    primitive, operands = x.op.primitive, x.op.operands
    if isinstance(primitive, el.Elementwise) and primitive in _CORNERS:
        return corners(primitive, *(bounds(operand, depth) for operand in operands))
    if isinstance(primitive, Broadcast | Reshape | Transpose | Read | Gather):
        return bounds(operands[0], depth)
    if primitive is el.negative:
        return corners(el.subtract, (0, 0), bounds(operands[0], depth))
    if primitive is el.select:
        low, high = zip(*(bounds(operand, depth) for operand in operands[1:]))
        return min(low), max(high)
    if (
        primitive in (el.remainder, el.floor_divide)
        and (divisor := bounds(operands[1], depth))[0] > 0
    ):
        if primitive is el.remainder:
            return 0, divisor[1] - 1
        quotients = [p // q for p in bounds(operands[0], depth) for q in divisor]
        return min(quotients), max(quotients)
    if isinstance(primitive, el.Convert) and operands[0].dtype.kind == "b":
        return 0, 1
    if isinstance(primitive, Sum) and bounds(operands[0], depth) == (0, 1):
        return 0, operands[0].type.size or 2**48
    if isinstance(primitive, Iota):
        return 0, bounds(operands[0], depth)[1] - 1
    if isinstance(primitive, Argsort | ArgExtremum | Nonzero):
        return 0, bounds(operands[0].shape[getattr(primitive, "axis", 0)], depth)[1] - 1
    return ANY


def _affine(x: Atom, factor: int, terms: "Counter[Atom | None]", depth: int = 0) -> None:
    op = x.op if isinstance(x, Var) and depth < _DEEPEST else None
    if isinstance(x, Const):
        terms[None] += factor * int(x.value)
    elif op and op.primitive in (el.add, el.subtract):
        _affine(op.operands[0], factor, terms, depth + 1)
        _affine(op.operands[1], factor if op.primitive is el.add else -factor, terms, depth + 1)
    elif op and op.primitive is el.multiply and any(isinstance(a, Const) for a in op.operands):
        known, other = sorted(op.operands, key=lambda a: isinstance(a, Var))
        _affine(other, factor * bounds(known)[0], terms, depth + 1)
    else:
        terms[x] += factor


def difference(a: int | Atom, b: int | Atom) -> Extent:
    """`a - b` with common terms cancelled."""
    terms: Counter[Atom | None] = Counter()
    _affine(as_atom(a), 1, terms)
    _affine(as_atom(b), -1, terms)
    total = as_atom(0)
    for x, factor in terms.items():
        if x is not None and factor:
            total = total + x * factor
    return as_extent(total + terms[None])


def constant_term(x: int | Atom) -> int:
    terms: Counter[Atom | None] = Counter()
    _affine(as_atom(x), 1, terms)
    return terms[None]


def clamp(x: int | Atom, low: int | Atom | None, high: int | Atom | None) -> Extent:
    """`max(min(x, high), low)`, leaving out what the ranges make needless."""
    if high is not None and bounds(difference(high, x))[0] < 0:
        x = el.minimum(as_atom(x), as_atom(high))
    if low is not None and bounds(x)[0] < bounds(low)[1]:
        x = el.maximum(as_atom(x), as_atom(low))
    return as_extent(x)


def trip_count(start: int | Atom, stop: int | Atom, step: int) -> Extent:
    """`len(range(start, stop, step))`."""
    span = difference(stop, start) if step > 0 else difference(start, stop)
    if abs(step) > 1:
        span = as_extent((as_atom(span) + (abs(step) - 1)) // abs(step))
    return clamp(span, 0, None)
