"""Running SciPy's integrators on a compiled rate, with its exact Jacobian."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate
from scipy import sparse

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom
from wengert.primitives.buffers import static_size
from wengert.solvers.programs import DOUBLE, Program, push
from wengert.solvers.switches import Path, Vector

integrate: Any = (
    scipy.integrate
)  # Its type stubs cannot follow arguments that are passed on by name.
_COLUMNS_AT_ONCE = 64
_MOST_HOPS = 100
_BRIEFLY, _AT_LENGTH = (1000, 1e-6), (100_000, 1e-4)  # LSODA has another method behind it.


class Failed(Exception):
    """The integrator cannot reach the end."""


@dataclass(frozen=True)
class Jacobian:
    """That of a program by its second argument."""

    program: Program

    @cached_property
    def _columns(self) -> Program | None:
        program, n = self.program, static_size(self.program.types[1].shape)
        width = min(n, _COLUMNS_AT_ONCE)

        def columns(directions: Atom, *point: Atom) -> Atom:
            return push(program.emit, point, {1: directions}, width, program.masked)[1]

        try:
            return program.derived([ArrayType((width, n), DOUBLE), *program.types], columns)
        except TraceError:  # It may be a derivative already, of a rule that has no second one.
            return None

    def __call__(self, t: float, y: Vector, *rest: Any) -> Any:
        """A sparse matrix, if it is large. It only steers Newton's method, so 0 will do for NaN."""
        n, blocks = len(y), []
        for first in range(0, n, _COLUMNS_AT_ONCE):
            directions = np.eye(min(n, _COLUMNS_AT_ONCE), n, first)
            if self._columns is not None:
                rows = self._columns.run(directions, t, y, *rest)
            else:
                step, run = 1e-8 * (abs(y).max() or 1), self.program.run
                rows = np.array([run(t, y + step * v, *rest) for v in directions])
                rows = (rows - run(t, y, *rest)) / step
            rows = np.nan_to_num(rows[: n - first], posinf=0, neginf=0)
            blocks.append(rows.T if n <= _COLUMNS_AT_ONCE else sparse.csc_array(rows.T))
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csc")


class System(NamedTuple):
    rate: Callable[[float, Vector], Vector]
    jacobian: Callable[[float, Vector], Any]
    rtol: float
    atol: Vector
    max_step: float

    def dense_jacobian(self, t: float, y: Vector) -> Any:
        matrix = self.jacobian(t, y)
        return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Step(NamedTuple):
    start: float
    end: float
    y: Vector  # At the end.
    path: Callable[[], Path]  # It must first be called before the next step is taken.


def _watched(system: System, start: float, patience: int, headway: float) -> Any:
    """The rate, which gives up if so many calls add less than this fraction to the time covered."""
    rate, calls, covered = system.rate, 0, 0.0

    def watched(t: float, y: Vector) -> Vector:
        nonlocal calls, covered
        if (calls := calls + 1) == patience:
            if not abs(abs(t - start) - covered) > headway * covered:
                raise Failed
            calls, covered = 0, abs(t - start)
        return rate(t, y)

    return watched


def steps(system: System, method: str, t: float, y: Vector, end: float) -> Iterator[Step]:
    options = {"rtol": system.rtol, "atol": system.atol, "max_step": system.max_step}
    if method in ("LSODA", "Radau"):
        options["jac"] = system.dense_jacobian if method == "LSODA" else system.jacobian
    rate = _watched(system, t, *(_BRIEFLY if method == "LSODA" else _AT_LENGTH))
    for _ in range(_MOST_HOPS):
        if not (np.isfinite(y).all() and np.isfinite(system.rate(t, y)).all()):
            raise Failed
        hop = float(np.copysign(min(abs(end - t), 1000 * abs(np.spacing(t))), end - t))
        if hop != end - t:
            solver = getattr(integrate, method)(rate, t, y, end, **options)
            while solver.step() is None and solver.t != t:
                if not np.isfinite(solver.y).all():
                    raise Failed
                yield Step(t, solver.t, solver.y, cache(solver.dense_output))
                t, y = solver.t, solver.y
                if solver.status == "finished":
                    return
            if method == "LSODA":
                raise Failed
        # No step across a jump is short enough for a tight tolerance. Euler's method hops over it.
        hop = float(np.copysign(min(abs(end - t), 1000 * abs(np.spacing(t))), end - t))
        line = _line(t, y, system.rate(t, y))
        yield Step(t, t + hop, line(t + hop), lambda line=line: line)  # type: ignore[misc]
        t, y = t + hop, line(t + hop)
        if t == end:
            return
    raise Failed


def _line(start: float, y: Vector, slope: Vector) -> Path:
    return lambda t: y + (t - start) * slope


def all_at_once(system: System, start: float, y: Vector, times: Sequence[float]) -> Vector:
    """LSODA's own loop, which takes a tenth of the time of stepping from Python."""
    states, report = integrate.odeint(
        _watched(system, start, *_BRIEFLY),
        y,
        [start, *times],
        Dfun=system.dense_jacobian,
        rtol=system.rtol,
        atol=system.atol,
        hmax=system.max_step,
        tcrit=np.array(times[-1:]),
        mxstep=2**30,
        tfirst=True,
        full_output=True,
    )
    if "successful" not in report["message"] or not np.isfinite(states).all():
        raise Failed
    return states[1:]  # type: ignore[no-any-return]
