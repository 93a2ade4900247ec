"""The solution of a differential equation, with its variational and adjoint equations."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse

from wengert.ir import Atom
from wengert.solvers.problems import Problem, Varied
from wengert.solvers.programs import joined, pull
from wengert.solvers.stepping import Failed, Jacobian, Step, System, all_at_once, steps
from wengert.solvers.switches import Jump, Path, Vector

# Before this version, LSODA kept its state in globals, which nesting or threads would spoil.
_LSODA_IS_REENTRANT = np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
_LARGEST_FOR_LSODA = 300  # It factorises a dense matrix.
_FEWEST_STEPS = 32  # So that a state at rest does not step over a pulse.


class _Piece(NamedTuple):
    """A step, up to the jump of the rate that cuts it short, if one does."""

    step: Step
    end: float
    jumps: Sequence[Jump] = ()
    before: float = np.nan  # The last time on the near side of the jump.


@dataclass(frozen=True, eq=False)
class Flow(Problem):
    """The controls are the user's `(rtol, max_step, *atol)`, and `method` is theirs too."""

    method: str = "RK45"
    _adjoints: dict[Varied, Jacobian] = field(default_factory=dict, init=False)

    @cached_property
    def _jacobian(self) -> Jacobian:
        return Jacobian(self.rate)

    def _system(self, span: float, controls: Vector, parameters: Sequence[Any]) -> System:
        """Tolerances are a hundredth of the user's, and the relative one is at most 1e-8."""
        rtol = max(min(controls[0], 1e-6) / 100, self.rate.precision, 1e-13)
        atol = np.maximum(controls[2:] * (rtol / max(controls[0], rtol)), 1e-30)
        executable, jacobian = self.rate.executable, self._jacobian
        return System(
            lambda t, y: executable.run(t, y, *parameters)[0],
            lambda t, y: jacobian(t, y, *parameters),
            rtol,
            np.resize(atol, self.size),
            min(controls[1], abs(span) / _FEWEST_STEPS),
        )

    def _first_that_works(self, size: int, attempt: Callable[[str], Vector]) -> Vector | None:
        methods = ["DOP853" if self.method in ("RK23", "RK45", "DOP853") else "Radau"]
        if size <= _LARGEST_FOR_LSODA and (_LSODA_IS_REENTRANT or self.method == "LSODA"):
            methods.insert(0, "LSODA")
        for method in methods:
            try:
                return attempt(method)
            except (Failed, Warning):  # LSODA's own report, if warnings are errors.
                continue
        return None

    def solve(
        self, start: float, times: Vector, controls: Vector, *inputs: Any, jumps: list[Jump]
    ) -> Vector:
        y0, parameters, switches = np.concatenate(inputs[:2]), inputs[2:], self.watched()
        distances, where = np.unique(abs(times - start), return_index=True)
        later = times[where[distances > 0]].tolist()
        if not later:
            return np.tile(y0, (len(times), 1))
        system = self._system(later[-1] - start, controls, parameters)

        def attempt(method: str) -> Vector:
            if not (np.isfinite(y0).all() and np.isfinite(system.rate(start, y0)).all()):
                raise Failed
            if method == "LSODA" and not switches:
                return all_at_once(system, start, y0, later)
            states: list[Vector] = []
            for piece in self._pieces(system, method, start, y0, later[-1], parameters, jumps):
                while len(states) < len(later) and _reached(later[len(states)], piece.end, start):
                    states.append(piece.step.path()(later[len(states)]))
            return np.array(states)

        states = self._first_that_works(self.size, attempt) if np.isfinite(times).all() else None
        if states is None:
            return np.full((len(times), self.size), np.nan)
        rows = np.searchsorted(distances[distances > 0], abs(times - start), side="right")
        return np.vstack([y0, states])[rows]

    def _pieces(
        self,
        system: System,
        method: str,
        start: float,
        y: Vector,
        end: float,
        parameters: Sequence[Any],
        jumps: list[Jump],
        pulled: Varied | None = None,
    ) -> Iterator[_Piece]:
        """The steps, begun again at each jump of the parent's rate, or if `pulled` of its own."""
        switches = self.watched() if pulled is None else self.switches
        source = self if pulled is not None or self.parent is None else self.parent
        n, own, t = source.size, parameters[: len(source.rate.types) - 2], start
        if not switches:
            yield from (_Piece(step, step.end) for step in steps(system, method, t, y, end))
            return
        varied = self.varied if pulled is None else pulled
        floor, latest = system.atol[:n] / abs(end - start), switches.at(t, y[:n], own)
        while t != end:
            for step in steps(system, method, t, y, end):
                first, latest = latest, switches.at(step.end, step.y[:n], own)
                piece, path = _Piece(step, step.end), _leading(step, n)
                for before, after in switches.crossings(first, latest, path, own):
                    if after.t == end:
                        break
                    if before.t == start:  # It begins on a boundary, and never was on that side.
                        continue
                    if found := switches.jumps(before, after, own, varied, floor):
                        piece, latest = _Piece(step, after.t, found, before.t), after
                        break
                yield piece
                t = piece.end
                if piece.jumps:
                    y = np.array(step.path()(t))
                    for jump in piece.jumps:
                        if jump.delay is not None and pulled is None:
                            y[n:] += self.shift(jump, y[n:], parameters)
                            jumps.append(jump)
                    break

    def _adjoint(self, varied: Varied) -> Jacobian:
        """`(t, λ, y, *parameters)` to the rates of the adjoint and of the parameters' gradient."""
        rate, types = self.rate, self.rate.types

        def backwards(t: Atom, adjoint: Atom, *rest: Atom) -> Atom:
            return joined(pull(rate.emit, [t, *rest], (1, *varied), -adjoint, rate.masked))

        if varied not in self._adjoints:
            self._adjoints[varied] = Jacobian(rate.derived([*types[:2], *types[1:]], backwards))
        return self._adjoints[varied]

    def pull(
        self, weights: Vector, varied: Varied, start: float, times: Vector, *rest: Any
    ) -> Vector:
        controls, y0, more, *parameters = rest
        total = self.size + sum(len(parameters[k - 2]) for k in varied)
        wanted = np.flatnonzero(weights.any(axis=1))
        # The latest is last, to be taken off first.
        outputs = sorted(
            ((float(times[k]), weights[k]) for k in wanted), key=lambda o: abs(o[0] - start)
        )
        end = outputs[-1][0]
        if end == start:
            return np.pad(weights.sum(axis=0), (0, total - self.size))
        system = self._system(end - start, controls, parameters)

        def forwards(method: str) -> Vector:
            y = np.concatenate([y0, more])
            pieces = []
            for piece in self._pieces(system, method, start, y, end, parameters, [], varied):
                piece.step.path()
                pieces.append(piece)
            found = self._first_that_works(
                total,
                lambda method: self._backwards(
                    system, method, pieces, outputs.copy(), np.zeros(total), varied, parameters
                ),
            )
            return np.full(total, np.nan) if found is None else found

        is_finite = np.isfinite(weights).all() and np.isfinite(times[wanted]).all()
        gradient = self._first_that_works(self.size, forwards) if is_finite else None
        return np.full(total, np.nan) if gradient is None else gradient

    def _backwards(
        self,
        forward: System,
        method: str,
        pieces: Sequence[_Piece],
        outputs: list[tuple[float, Vector]],
        state: Vector,
        varied: Varied,
        parameters: Sequence[Any],
    ) -> Vector:
        """The adjoint equation, along the stored steps. It takes in each output's weight."""
        n, adjoint, start = self.size, self._adjoint(varied), pieces[0].step.start
        ends = [abs(piece.end - start) for piece in pieces]
        cuts = [piece for piece in pieces if piece.jumps]

        def arguments(t: float, state: Vector) -> tuple[Any, ...]:
            t = min(max(t, inside[0]), inside[1])  # Rounding must not take it across a jump.
            piece = pieces[min(bisect.bisect_left(ends, abs(t - start)), len(ends) - 1)]
            return t, state[:n], piece.step.path()(t), *parameters

        def jacobian(t: float, state: Vector) -> Any:
            idle = sparse.csc_array((len(state), len(state) - n))
            return sparse.hstack([sparse.csc_array(adjoint(*arguments(t, state))), idle], "csc")

        # A gradient is as small beside 1 as the state is, and its weights are at most 1.
        scale = min(1, max(abs(piece.step.y).max() for piece in pieces) or 1)
        atol = np.where(np.arange(len(state)) < n, 1, scale) * 1e-4 * forward.rtol
        system = forward._replace(
            rate=lambda t, state: adjoint.program.run(*arguments(t, state)),
            jacobian=jacobian,
            atol=atol,
        )
        t = near = pieces[-1].end
        while True:
            while outputs and outputs[-1][0] == t:
                state[:n] += outputs.pop()[1]
            if t == start:
                return state
            stops = [start, *(output[0] for output in outputs[-1:]), *(c.end for c in cuts[-1:])]
            stop = max(stops, key=lambda time: abs(time - start))
            inside = sorted([stop, near])
            for step in steps(system, method, t, state, stop):
                state = step.y.copy()
            t = near = stop
            if cuts and cuts[-1].end == t:
                _, _, jumps, near = cuts.pop()
                for jump in reversed(jumps):
                    if jump.delay is not None:
                        state += (state[:n] @ jump.size) * jump.delay


def _reached(t: float, end: float, start: float) -> bool:
    return (t <= end) if t > start else (t >= end)


def _leading(step: Step, n: int) -> Path:
    return lambda t: step.path()(t)[:n]
