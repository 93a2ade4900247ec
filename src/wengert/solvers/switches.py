"""Finding where a rate changes its decisions, and what that adds to a derivative.

If the rate jumps from `f⁻` to `f⁺` at a time `τ` that depends on the inputs, the tangent of the
state jumps by `(f⁻ - f⁺) dτ`. A kink has no such term, but the rate of its tangent has one.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.errors import Location, TraceError
from wengert.ir import Atom
from wengert.primitives.buffers import static_size
from wengert.primitives.structure import reshape
from wengert.solvers.decisions import KIND, LEVEL, NOT_MADE, OUTCOME, UNKNOWN, decisions
from wengert.solvers.programs import Program, joined, pull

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


class _Boundary(NamedTuple):
    """Where a decision changes, by the derivatives of its level."""

    decision: int
    gradient: Vector  # By the state and the varied parameters.
    in_time: float

    def speed(self, rate: Vector) -> float:
        by_state = self.gradient[: len(rate)]
        return float(self.in_time + by_state[by_state != 0] @ rate[by_state != 0])

    def delay(self, rate: Vector) -> Vector:
        """The gradient of the time at which a solution with this rate gets there."""
        return -self.gradient / self.speed(rate)

    def moves_with(self, other: _Boundary, rate: Vector) -> bool:
        return np.allclose(self.delay(rate), other.delay(rate), rtol=1e-6, atol=0, equal_nan=True)


def _causes(earlier: Point, before: Point, after: Point, later: Point) -> list[int]:
    """The decisions that changed because their own level passed smoothly over a boundary."""
    early, old, new, late = (x.table[LEVEL] for x in (earlier, before, after, later))
    noise = abs(old - early) + abs(late - new) + 1e-8 * (1 + abs(old))
    is_made = (before.table[KIND] != NOT_MADE) & (after.table[KIND] != NOT_MADE)
    return np.flatnonzero(before.differs(after) & is_made & (abs(new - old) <= noise)).tolist()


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

    def jumps(
        self,
        before: Point,
        after: Point,
        parameters: Sequence[Any],
        varied: tuple[int, ...],
        floor: Vector | float = 0.0,
    ) -> list[Jump]:
        """In order. There are none if the rate is continuous here, to within `floor`."""
        old, new = (self.rate.run(t, y, *parameters) for t, y, _ in (before, after))
        # What is continuous changes far more over a far longer time.
        reach = 1e8 * (after.t - before.t)
        earlier = self.at(before.t - reach, before.y - reach * old, parameters)
        later = self.at(after.t + reach, after.y + reach * new, parameters)
        early, late = (self.rate.run(t, y, *parameters) for t, y, _ in (earlier, later))
        noise = 1e-2 * (abs(old - early) + abs(late - new)) + 1e-13 * abs(old) + floor
        new = np.where(abs(old - new) <= noise, old, new)
        is_continuous, causes = np.array_equal(old, new), _causes(earlier, before, after, later)
        if is_continuous:  # Yet two jumps may cancel, as where one pulse takes over from another.
            causes = [k for k in causes if before.table[KIND, k] != UNKNOWN]
            if len(causes) < 2:
                return []
        elif np.argmax(before.differs(after)) not in causes:
            raise self.refusal("its callback jumps, for a reason that cannot be followed")
        boundaries: list[_Boundary] = []
        for k in causes:
            boundary = self._boundary(k, before, parameters, varied)
            if boundary and not any(boundary.moves_with(other, old) for other in boundaries):
                boundaries.append(boundary)
        if not boundaries:
            return [] if is_continuous else [Jump(old - new, None)]
        between = self._separate(boundaries, before, np.sign(reach), old, parameters, varied)
        if is_continuous and all((abs(x - old) <= 1e5 * noise).all() for x in between or ()):
            return []
        if between is None:
            raise self.refusal("several discontinuities of its callback coincide")
        rates = itertools.pairwise([old, *between, new])
        return [self._jump(boundary, *pair) for boundary, pair in zip(boundaries, rates)]

    def _jump(self, boundary: _Boundary, old: Vector, new: Vector) -> Jump:
        if not boundary.gradient.any():
            return Jump(old - new, None)
        if boundary.speed(old) * boundary.speed(new) < 0:
            raise self.refusal("its solution slides along a discontinuity")
        return Jump(old - new, boundary.delay(old))

    def _boundary(
        self, decision: int, point: Point, parameters: Sequence[Any], varied: tuple[int, ...]
    ) -> _Boundary | None:
        """None if the level is constant, as in `x == max(x)` where one side is the other."""
        weight = np.zeros_like(point.table)
        weight[LEVEL, decision] = 1
        arguments = (point.t, point.y, *parameters, weight)
        gradient = self._gradient((1, *varied)).run(*arguments)
        if gradient.any() and point.table[KIND, decision] == UNKNOWN:
            raise self.refusal("its callback jumps where a sort or a search changes its outcome")
        try:
            (in_time,) = self._gradient((0,)).run(*arguments)
        except TraceError:
            if gradient.any():
                raise
            in_time = 1.0  # At a fixed time, nothing depends on it.
        return _Boundary(decision, gradient, in_time) if in_time or gradient.any() else None

    def _separate(
        self,
        boundaries: list[_Boundary],
        point: Point,
        heading: float,
        rate: Vector,
        parameters: Sequence[Any],
        varied: tuple[int, ...],
    ) -> list[Vector] | None:
        """Nudge the inputs, sort the boundaries as they are then met, and give the rates between.

        If their jumps are not independent, the result is a derivative from that side of a kink.
        """
        if len(boundaries) == 1:
            return []
        parts = [point.y, *(parameters[k - 2] for k in varied)]
        inputs = np.concatenate(parts)
        nudge = np.random.default_rng(0).uniform(1e-8, 2e-8, len(inputs))
        nudge *= np.where(inputs, abs(inputs), 1) * np.any([b.gradient for b in boundaries], axis=0)
        y, *moved = np.split(inputs + nudge, np.cumsum([len(part) for part in parts[:-1]]))
        nudged = [dict(zip(varied, moved)).get(k, x) for k, x in enumerate(parameters, 2)]
        boundaries.sort(key=lambda boundary: heading * (boundary.delay(rate) @ nudge))
        rates = []
        for k, pair in enumerate(itertools.pairwise(boundaries), 1):
            wait = sum(float(boundary.delay(rate) @ nudge) for boundary in pair) / 2
            middle = self.at(point.t + wait, y + wait * rate, nudged)
            has_changed = middle.differs(point)[[boundary.decision for boundary in boundaries]]
            if not has_changed[:k].all() or has_changed[k:].any():
                return None
            rates.append(self.rate.run(middle.t, middle.y, *nudged))
        return rates

    def _gradient(self, wanted: tuple[int, ...]) -> Program:
        table = self._table
        assert table is not None

        def gradient(*params: Atom) -> Atom:
            parts = pull(table.emit, params[:-1], wanted, params[-1], masked=True)
            return joined([reshape(part, (static_size(part.shape),)) for part in parts])

        if wanted not in self._gradients:
            types = [*table.types, table.block.results[0].type]
            self._gradients[wanted] = table.derived(types, gradient)
        return self._gradients[wanted]
