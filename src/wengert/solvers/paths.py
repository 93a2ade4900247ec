"""A callback whose arms cannot be merged, traced once for each path through it.

Elsewhere such a branch is guarded, but a solver's one program must serve every argument.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from wengert.capture.lazy import Values
from wengert.capture.regions import CannotStage
from wengert.ir import (
    ArrayType,
    Atom,
    Block,
    Const,
    Var,
    build,
    copy_ops,
    current,
    emit,
    substitute,
)
from wengert.library.tracer import Unsupported
from wengert.primitives import elementwise as el
from wengert.primitives.control import branch
from wengert.primitives.effects import Check, Remedy, check
from wengert.primitives.structure import full

_MOST_PATHS = 128
_MOST_CHOICES = 40  # On one path. A loop that may go on for ever is given up at this depth.
_TOO_MANY = "too many paths through it differ in a type, a length or some Python object"


class Choices:
    """Answers for one trace: those that are given, and then False.

    A comparison that earlier ones settle is only checked, so a schedule of n times has 2n paths.
    """

    def __init__(self, values: Values, given: Sequence[bool]) -> None:
        self.values, self.given = values, given
        self.made: list[tuple[bool, Check]] = []
        self._ranges: dict[Atom, tuple[float, float]] = {}

    def choose(self, condition: Atom) -> bool:
        if (k := len(self.made)) >= _MOST_CHOICES:
            raise Unsupported(_TOO_MANY)
        answer, is_open = k < len(self.given) and self.given[k], True
        if found := self._threshold(condition):
            x, last, holds_below = found
            low, high = self._ranges.get(x, (-math.inf, math.inf))
            if is_open := low <= last < high:
                above = math.nextafter(last, math.inf)
                self._ranges[x] = (low, last) if answer == holds_below else (above, high)
            else:
                answer = (high <= last) == holds_below
        holds = Check(Remedy.STEP, "its path was traced", current.location)
        emit(holds, [condition if answer else ~condition])
        self.made += [(answer, holds)] * is_open
        return answer

    def _threshold(self, condition: Atom) -> tuple[Atom, float, bool] | None:
        """`(x, last, b)` if the condition is `(x <= last) == b`, at this call's values."""
        if not isinstance(condition, Var) or (op := condition.op) is None:
            return None
        if op.primitive is el.invert and (found := self._threshold(op.operands[0])):
            return found[0], found[1], not found[2]
        if op.primitive not in (el.less, el.less_equal):
            return None
        for (x, bound), holds_below in ((op.operands, True), (op.operands[::-1], False)):
            with suppress(CannotStage):
                last = float(self.values.of(bound).item())
                is_included = (op.primitive is el.less_equal) == holds_below
                last = last if is_included else math.nextafter(last, -math.inf)
                return None if math.isnan(last) else (x, last, holds_below)
        return None


class Path(NamedTuple):
    block: Block  # It has no results if the path raises.
    choices: Sequence[tuple[bool, Check]]  # Each answer, and the check that it is the right one.


def all_paths(follow: Callable[[Sequence[bool]], Path]) -> Block:
    """The block that takes the right path. `follow` traces one that begins with these answers."""
    paths: dict[Check | None, Path] = {}  # By the check at which each leaves an earlier one.
    pending: list[tuple[Check | None, list[bool]]] = [(None, [])]
    while pending:
        fork, given = pending.pop()
        paths[fork] = path = follow(given)
        answers = [answer for answer, _ in path.choices]
        for k in range(len(given), len(answers)):
            pending.append((path.choices[k][1], [*answers[:k], not answers[k]]))
        if len(paths) + len(pending) > _MOST_PATHS:
            raise Unsupported(f"its callback cannot be traced: {_TOO_MANY}")
    if len(paths) == 1:
        return paths[None].block
    types = _common_types([path.block.results for path in paths.values() if path.block.results])

    def whole(fork: Check | None, *params: Atom) -> Sequence[Atom]:
        block = paths[fork].block

        def rest(start: int, env: dict[Atom, Atom]) -> Sequence[Atom]:
            for k, op in enumerate(block.ops[start:], start):
                if isinstance(op.primitive, Check) and op.primitive in paths:
                    arms = partial(rest, k + 1, env), partial(whole, op.primitive, *params)
                    return branch(substitute(op.operands, env)[0], *(build((), a) for a in arms))
                copy_ops([op], env)
            if not block.results:
                check(Const(False), Remedy.STEP, "nothing is raised")
                return [
                    full(t.shape, np.nan if t.dtype.kind in "fc" else 0, t.dtype) for t in types
                ]
            return [el.convert(y, t.dtype) for y, t in zip(substitute(block.results, env), types)]

        return rest(0, dict(zip(block.params, params)))

    return build([x.type for x in paths[None].block.params], partial(whole, None))


def _common_types(results: Sequence[Sequence[Atom]]) -> list[ArrayType]:
    if not results:
        raise Unsupported("its callback always raises")
    if len({tuple(y.shape for y in ys) for ys in results}) > 1:
        raise Unsupported("its callback returns different shapes on different paths")
    return [ArrayType(ys[0].shape, np.result_type(*(y.dtype for y in ys))) for ys in zip(*results)]
