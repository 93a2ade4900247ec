"""Finding where a rate changes its decisions, and what that adds to a derivative.

If the rate jumps from `f⁻` to `f⁺` at a time `τ` that depends on the inputs, the tangent of the
state jumps by `(f⁻ - f⁺) dτ`. A kink has no such term, but the rate of its tangent has one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.errors import Location, TraceError
from wengert.ir import Atom
from wengert.primitives.structure import reshape
from wengert.solvers.decisions import KIND, LEVEL, NOT_MADE, OUTCOME, UNKNOWN, decisions
from wengert.solvers.programs import Program, joined, pull, size_of

Vector = NDArray[np.float64]
Path = Callable[[float], Vector]
_MOST_CROSSINGS = 2000  # Between two points that are looked at.
_MOST_HALVINGS = 100


class Point(NamedTuple):
    t: float
    y: Vector
    table: Vector

    def differs(self, other: Point) -> NDArray[np.bool_]:
        """For each decision. One that is NaN counts as unchanged."""
        return abs(self.table[OUTCOME] - other.table[OUTCOME]) > 0  # type: ignore[no-any-return]


class Jump(NamedTuple):
    size: Vector  # `f⁻ - f⁺`
    delay: Vector | None  # The gradient of `τ` by the state and the varied parameters, unless 0.


class Switches:
    """The decisions of a rate. It is false if there are none."""

    def __init__(self, rate: Program, location: Location | None) -> None:
        self.rate, self.location = rate, location
        self._table = decisions(rate, varying=2)
        self._gradients: dict[tuple[int, ...], Program] = {}

    def __bool__(self) -> bool:
        return self._table is not None

    def refusal(self, cause: str) -> TraceError:
        fix = "smooth the discontinuity, or end the solve there and begin another"
        return TraceError("cannot differentiate this solve", self.location, cause, fix)

    def at(self, t: float, y: Vector, parameters: Sequence[Any]) -> Point:
        assert self._table is not None
        return Point(t, y, self._table.run(t, y, *parameters))

    def crossings(
        self, first: Point, last: Point, path: Path, parameters: Sequence[Any]
    ) -> Iterator[tuple[Point, Point]]:
        """The points just before and just after each change of decisions, found by bisection."""
        for _ in range(_MOST_CROSSINGS):
            if not first.differs(last).any():
                return
            before, after = first, last
            for _ in range(_MOST_HALVINGS):
                if (t := (before.t + after.t) / 2) in (before.t, after.t):
                    break
                middle = self.at(t, path(t), parameters)
                before, after = (before, middle) if middle.differs(first).any() else (middle, after)
            yield before, after
            first = after
        raise self.refusal("its callback switches too often to be followed")

    def jump(
        self,
        before: Point,
        after: Point,
        parameters: Sequence[Any],
        varied: tuple[int, ...],
        floor: Vector | float = 0.0,
    ) -> Jump | None:
        """None if the rate is continuous here, to within `floor`."""
        old, new = (self.rate.run(t, y, *parameters) for t, y, _ in (before, after))
        # What is continuous changes far more over a far longer time.
        reach = 1e8 * (after.t - before.t)
        earlier = self.at(before.t - reach, before.y - reach * old, parameters)
        later = self.at(after.t + reach, after.y + reach * new, parameters)
        early, late = (self.rate.run(t, y, *parameters) for t, y, _ in (earlier, later))
        noise = 1e-2 * (abs(old - early) + abs(late - new)) + 1e-13 * abs(old) + floor
        size = np.where(abs(old - new) <= noise, 0, old - new)
        if not size.any():
            return None
        delays = [
            delay
            for k in self._causes(earlier, before, after, later)
            if (delay := self._delay(k, before, parameters, varied, (old, new))) is not None
        ]
        if any(not np.allclose(delay, delays[0], rtol=1e-6, atol=0) for delay in delays[1:]):
            raise self.refusal("several discontinuities of its callback coincide, and move apart")
        return Jump(size, delays[0] if delays and delays[0].any() else None)

    def _causes(self, earlier: Point, before: Point, after: Point, later: Point) -> list[int]:
        """The decisions that changed because their own level passed smoothly over a boundary."""
        early, old, new, late = (x.table[LEVEL] for x in (earlier, before, after, later))
        noise = abs(old - early) + abs(late - new) + 1e-8 * (1 + abs(old))
        is_made = (before.table[KIND] != NOT_MADE) & (after.table[KIND] != NOT_MADE)
        changed = before.differs(after)
        is_cause = changed & is_made & (abs(new - old) <= noise)
        if not is_cause[np.argmax(changed)]:
            raise self.refusal("its callback jumps, for a reason that cannot be followed")
        return np.flatnonzero(is_cause).tolist()

    def _delay(
        self,
        decision: int,
        point: Point,
        parameters: Sequence[Any],
        varied: tuple[int, ...],
        rates: Sequence[Vector],
    ) -> Vector | None:
        """The gradient of the time at which a level is crossed. None if the level is constant."""
        weight = np.zeros_like(point.table)
        weight[LEVEL, decision] = 1
        arguments = (point.t, point.y, *parameters, weight)
        gradient = self._gradient((1, *varied)).run(*arguments)
        if not gradient.any():
            is_constant = not np.any(point.table[LEVEL, decision]) and self._is_tie(arguments)
            return None if is_constant else gradient
        if point.table[KIND, decision] == UNKNOWN:
            raise self.refusal("its callback jumps where a sort or a search changes its outcome")
        (in_time,) = self._gradient((0,)).run(*arguments)
        by_state = gradient[: len(point.y)]
        old, new = (in_time + by_state[by_state != 0] @ rate[by_state != 0] for rate in rates)
        if old * new < 0:
            raise self.refusal("its solution slides along a discontinuity")
        return -gradient / old  # type: ignore[no-any-return]

    def _is_tie(self, arguments: Sequence[Any]) -> bool:
        """As in `x == max(x)`, where one side is the other."""
        try:
            return not self._gradient((0,)).run(*arguments).any()
        except TraceError:
            return False

    def _gradient(self, wanted: tuple[int, ...]) -> Program:
        table = self._table
        assert table is not None

        def gradient(*params: Atom) -> Atom:
            parts = pull(table.emit, params[:-1], wanted, params[-1], masked=True)
            return joined([reshape(part, (size_of(part.shape),)) for part in parts])

        if wanted not in self._gradients:
            types = [*table.types, table.block.results[0].type]
            self._gradients[wanted] = table.derived(types, gradient)
        return self._gradients[wanted]
