"""What integrals and trajectories have in common, and the problems for their tangents.

Both solve `y' = rate(t, y, *parameters)`. Their operands are `(start, times, controls, *inputs)`,
and the inputs are `(y0, more, *parameters)`, numbered like the rate's arguments. The state starts
as `y0` followed by `more`, which holds the starts of the tangents that a derived problem carries.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from wengert.errors import Location, TraceError
from wengert.ir import ArrayType, Atom
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import slice_along, static_size
from wengert.primitives.structure import reshape
from wengert.solvers.programs import DOUBLE, Program, joined, push
from wengert.solvers.switches import Jump, Switches, Vector

Varied = tuple[int, ...]  # The numbers of some inputs, in order.
STATE = (0, 1)


@dataclass(frozen=True, eq=False)
class Problem:
    """A rate, and a way to integrate it.

    A derived problem's state is its `parent`'s, and then `width` tangents of that. Its further
    parameters are the directions of the parent's `varied` ones.
    """

    rate: Program
    location: Location | None
    parent: Problem | None = None
    varied: Varied = ()
    width: int = 0
    _derived: dict[tuple[Varied, int], Any] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return static_size(self.rate.types[1].shape)

    @cached_property
    def switches(self) -> Switches:
        return Switches(self.rate, self.location)

    def solve(
        self, start: float, times: Vector, controls: Vector, *inputs: Any, jumps: list[Jump]
    ) -> Vector:
        """The state at each time, or NaN if it cannot be had. It notes the `jumps` in tangents."""
        raise NotImplementedError

    def pull(
        self, weights: Vector, varied: Varied, start: float, times: Vector, *rest: Any
    ) -> Vector:
        """The gradient of `Σ weights · solve(...)` by the state and the varied parameters."""
        raise NotImplementedError

    def slope(self, t: Atom, towards: Atom, y: Atom, controls: Atom, *parameters: Atom) -> Atom:
        """Emit `y'`, on one side of `t`: a rate often switches just where its interval ends."""
        return self.rate.emit(el.nextafter(t, towards), y, *parameters)

    def probes(self, start: Atom, times: Atom) -> list[Atom]:
        """Times at which an enclosing solve looks at the decisions of the rate."""
        return [start]

    def watched(self) -> Switches | None:
        """The switches that add to this problem's tangents."""
        return self.parent.switches or None if self.parent else None

    def require_no_jumps(self, start: float, times: Vector, controls: Vector, *inputs: Any) -> None:
        """A jump in a tangent has no derivative here. The inputs may be a derived problem's."""
        if self.parent is None:
            return
        self.parent.require_no_jumps(start, times, controls, *inputs)
        if switches := self.watched():
            y0, more, *parameters = inputs[: len(self.rate.types)]
            jumps: list[Jump] = []
            more = more[: self.size - len(y0)]
            self.solve(start, times, controls, y0, more, *parameters, jumps=jumps)
            if jumps:
                raise switches.refusal("this is a higher derivative across a jump that moves")

    def shift(self, jump: Jump, tangents: Vector, parameters: Sequence[Any]) -> Vector:
        """What a jump of the parent's rate adds to the tangents."""
        assert jump.delay is not None
        directions = parameters[len(parameters) - len(self.varied) :]
        delays = np.hstack([tangents.reshape(self.width, -1), *directions]) @ jump.delay
        return np.outer(delays, jump.size).ravel()

    def refusal(self, what: str, fix: str) -> TraceError:
        return TraceError("cannot differentiate this solve", self.location, what, fix)

    def along(self, varied: Varied, width: int) -> Self:
        """The variational problem, for `width` directions of the `varied` parameters."""
        if (varied, width) not in self._derived:
            rate, n, types = self.rate, self.size, self.rate.types

            def both(t: Atom, state: Atom, *rest: Atom) -> Atom:
                point = [t, slice_along(state, 0, 0, n), *rest[: len(types) - 2]]
                directions = dict(zip(varied, rest[len(types) - 2 :]))
                directions[1] = reshape(slice_along(state, 0, n, width * n), (width, n))
                value, tangents = push(rate.emit, point, directions, width, rate.masked)
                return joined([value, reshape(tangents, (width * n,))])

            state = ArrayType((n + width * n,), DOUBLE)
            more = [ArrayType((width, *types[k].shape), DOUBLE) for k in varied]
            derived = rate.derived([types[0], state, *types[2:], *more], both)
            self._derived[varied, width] = replace(
                self, rate=derived, parent=self, varied=varied, width=width
            )
        return self._derived[varied, width]  # type: ignore[no-any-return]
