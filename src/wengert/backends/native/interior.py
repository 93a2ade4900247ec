"""A second, unmasked version of a kernel's body, for the vectors that lie inside all its windows.

A stencil needs masks only along its edges, and without AVX-512 they cost more than the arithmetic.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

from wengert.backends.native.addressing import Index, Lanes
from wengert.backends.native.code import Function, Value


class Interior:
    """For each counter of a loop nest, the range in which no lane leaves a window."""

    def __init__(self, counters: Sequence[Value]) -> None:
        self.counters, self.is_assumed = counters, False
        self.ranges: dict[Value, tuple[int, int]] = {}


def is_inside(j: Index, length: int, lanes: Lanes) -> bool:
    """Whether `0 <= j < length` in every lane, for certain or in the version being written."""
    reach = ((lanes.prefix or lanes.width) - 1) * j.stride
    low, high = -j.offset - min(reach, 0), length - j.offset - max(reach, 0)
    if j.base is None:
        return low <= 0 < high
    interior = lanes.code.interior
    if not isinstance(interior, Interior) or j.base not in interior.counters:
        return False
    known = interior.ranges.get(j.base, (low, high))
    if interior.is_assumed:
        return j.base in interior.ranges and low <= known[0] and known[1] <= high
    interior.ranges[j.base] = max(low, known[0]), min(high, known[1])
    return False


def in_two_versions(code: Function, index: Sequence[Index], body: Callable[[], None]) -> None:
    """Write the body. If it turns out to have edges, write it again without, and choose."""
    outer, start, known = code.interior, len(code.lines), code.remembered()
    around = outer.counters if isinstance(outer, Interior) else ()
    interior = code.interior = Interior([*around, *(i.base for i in index if i.base is not None)])
    code.forget()
    body()
    if interior.ranges and all(low < high for low, high in interior.ranges.values()):
        choice, edge, inside, after = map(code.fresh, ("choice", "edge", "inside", "after"))
        code.lines[start:start] = [f"br label %{choice}", f"{edge}:"]
        code.jump(after)
        code.label(choice)
        tests = ((i - low).below(high - low) for i, (low, high) in interior.ranges.items())
        code.fork(reduce(and_, tests), inside, edge)
        code.label(inside)
        interior.is_assumed = True
        body()
        code.jump(after)
        code.label(after)
    code.interior = outer
    code.forget(known)
