"""A definite integral: a problem whose rate ignores its state, solved by quadrature."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any

import numpy as np
import scipy.integrate

from wengert.ir import Atom, as_atom
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import ZERO, read_row
from wengert.primitives.structure import broadcast, full
from wengert.solvers.problems import Problem, Varied
from wengert.solvers.programs import DOUBLE, Program, joined, pull
from wengert.solvers.switches import Jump, Switches, Vector

integrate: Any = (
    scipy.integrate
)  # Its type stubs cannot follow arguments that are passed on by name.
Integrand = Callable[[float], Vector]
_MOST_APART = 200  # Entries. More are integrated together, with one error estimate.
_LIMIT = 500  # Subintervals.


class _Tails:
    """Far out, `1 / (1 + exp(x))` is 0 by way of an overflow, which makes its derivative NaN."""

    def __init__(self, problem: Problem) -> None:
        while problem.parent is not None:
            problem = problem.parent
        self.size = problem.size  # Of the user's own integrand, which comes first.
        self.seen: list[Vector] = []

    def are_negligible(self, values: Vector) -> Any:
        self.seen[:] = [reduce(np.fmax, map(abs, self.seen), np.zeros(len(values)))]
        return (abs(values) < 1e-100 * self.seen[0])[: self.size]


@dataclass(frozen=True, eq=False)
class Integral(Problem):
    """From `start` to the one time. The controls are `(epsabs, epsrel, *wvar, *points)`.

    `wvar` has two entries, of which a `weight` may use one.
    """

    weight: str | None = None
    precision: float = 0.0  # Of the integrand, if it is less than double.
    _gradients: dict[Varied, Program] = field(default_factory=dict, init=False)

    def slope(self, t: Atom, towards: Atom, y: Atom, controls: Atom, *parameters: Atom) -> Atom:
        value, constant = (
            super().slope(t, towards, y, controls, *parameters),
            read_row(controls, as_atom(2)),
        )
        # At a singularity, the term for the limit and the integral of the tangent both diverge.
        step = el.copysign(el.minimum(el.absolute(towards - t), el.absolute(t)), towards - t)
        near, far = (
            el.absolute(self.rate.emit(t + k * step, y, *parameters)) for k in (1e-9, 1e-6)
        )
        is_singular = (el.absolute(value) > 1.3 * near) & (near > 1.3 * far)
        value = value * el.select(is_singular, np.nan, full(value.shape, 1, DOUBLE))
        if self.weight is None:
            return value
        if self.weight == "cauchy":
            return value / broadcast(t - constant, value.shape)
        if self.weight not in ("cos", "sin"):
            raise self.refusal("its weight moves with a limit", "make it part of the integrand")
        return value * broadcast(getattr(tr, self.weight)(constant * t), value.shape)

    def probes(self, start: Atom, times: Atom) -> list[Atom]:
        a, b = (el.select(el.isfinite(x), x, el.sign(x)) for x in (start, read_row(times, ZERO)))
        return [el.nextafter(a, b), (a + b) * 0.5, el.nextafter(b, a)]

    def solve(
        self, start: float, times: Vector, controls: Vector, *inputs: Any, jumps: list[Jump]
    ) -> Vector:
        y0, parameters = np.concatenate(inputs[:2]), inputs[2:]
        tails = _Tails(self)

        @cache
        def integrand(t: float) -> Vector:
            values: Vector = self.rate.run(t, y0, *parameters)
            if not math.isfinite(values.dot(values)):
                is_lost = np.resize(tails.are_negligible(values), self.size) & ~np.isfinite(values)
                values[is_lost] = 0
            tails.seen.append(values)
            return values

        edges = self._edges(self.switches, integrand, start, times[0], controls, parameters)
        total: Vector = y0 + self._total(integrand, self.size, edges, controls, tails.size)
        if self.parent is not None:
            n, own = self.parent.size, parameters[: len(self.parent.rate.types) - 2]
            for jump in self._jumps(self.parent, edges, own, self.varied):
                total[n:] += self.shift(jump, y0[n:], parameters)
                jumps.append(jump)
        return total[None]

    def pull(
        self, weights: Vector, varied: Varied, start: float, times: Vector, *rest: Any
    ) -> Vector:
        controls, _, _, *parameters = rest
        w: Vector = weights[0]
        rate = self.rate

        def gradient(t: Atom, weight: Atom, *params: Atom) -> Atom:
            point = [t, full(weight.shape, 0, DOUBLE), *params]
            return joined(pull(rate.emit, point, varied, weight, rate.masked))

        if not varied:
            return w
        if varied not in self._gradients:
            self._gradients[varied] = rate.derived(rate.types, gradient)
        program = self._gradients[varied]
        values = cache(lambda t: rate.run(t, w, *parameters))
        edges = self._edges(self.switches, values, start, times[0], controls, parameters)
        size = sum(len(parameters[k - 2]) for k in varied)
        tails = _Tails(self)

        @cache
        def integrand(t: float) -> Vector:
            found: Vector = program.run(t, w, *parameters)
            tails.seen.append(values(t))
            is_lost = not np.isfinite(found).all() and tails.are_negligible(values(t)).all()
            return np.zeros(size) if is_lost else found

        total = np.concatenate([w, self._total(integrand, size, edges, controls, size)])
        for jump in self._jumps(self, edges, parameters, varied):
            total += (w @ jump.size) * jump.delay
        return total

    def _edges(
        self,
        switches: Switches,
        integrand: Integrand,
        a: float,
        b: float,
        controls: Vector,
        parameters: Sequence[Any],
    ) -> list[tuple[float, float]]:
        """Where to cut the interval, from `a` to `b`: the two sides of each cut."""
        low, high = sorted([a, float(b)])
        cuts = {(t, t) for t in controls[4:].tolist() if low < t < high}
        if switches and low < high:
            nodes: set[float] = set()

            def pilot(t: float) -> float:
                nodes.add(t)
                return float(integrand(t)[0])

            for left, right in itertools.pairwise([low, *sorted(t for t, _ in cuts), high]):
                integrate.quad(pilot, left, right, full_output=True)
            if np.isfinite(high - low):
                nodes.update(np.linspace(low, high, 129)[1:-1].tolist())
            ends = [np.nextafter(x, y) for x, y in ((low, high), (high, low)) if np.isfinite(x)]
            y = np.zeros(self.size)
            points = [switches.at(t, y, parameters) for t in sorted([*nodes, *ends])]
            found = {
                (before.t, after.t)
                for first, last in itertools.pairwise(points)
                for before, after in switches.crossings(first, last, lambda _: y, parameters)
            }
            # A long piece might hide the peak that the whole interval showed, so cut there too.
            cuts |= found | {(p.t, p.t) for p in points[21:-21:42] if found}
        edges = [(low, low), *sorted(cuts), (high, high)]
        return edges if a <= b else [(right, left) for left, right in reversed(edges)]

    def _jumps(
        self,
        source: Problem,
        edges: Sequence[tuple[float, float]],
        parameters: Sequence[Any],
        varied: Varied,
    ) -> list[Any]:
        """The jumps of the source's rate that move."""
        switches, y, found = source.switches, np.zeros(source.size), []
        if not switches:
            return []
        # Where an exponential overflows, a tail drops to 0 from next to nothing. That is no jump.
        sizes = np.abs([y, *(source.rate.run(t, y, *parameters) for t, _ in edges[1:-1])])
        floor = 1e-30 * np.max(sizes, axis=0, where=np.isfinite(sizes), initial=0)
        for sides in edges:
            before, after = (switches.at(t, y, parameters) for t in sides)
            if sides[0] != sides[1] and before.differs(after).any():
                jumps = switches.jumps(before, after, parameters, varied, floor)
                found += [jump for jump in jumps if jump.delay is not None]
        if found and self.weight:
            raise switches.refusal("it has a weight, and its integrand has a jump that moves")
        return found

    def _total(
        self,
        integrand: Integrand,
        size: int,
        edges: Sequence[tuple[float, float]],
        controls: Vector,
        leading: int,
    ) -> Vector:
        """Each entry to its own relative tolerance, or NaN if not even to the user's.

        An entry may also be mere rounding error, as measured by the `leading` ones.
        """
        pieces = [(a, b) for (_, a), (b, _) in itertools.pairwise(edges) if a != b]
        if self.weight not in (None, "cos", "sin"):  # These are tied to the whole interval.
            pieces = [(edges[0][0], edges[-1][0])]
        wanted = max(min(controls[1], 1e-8) / 10, 1e-12, self.precision)
        if size > _MOST_APART and self.weight is None:
            options: Any = {"epsrel": wanted, "norm": "max", "limit": _LIMIT}
            parts = [integrate.quad_vec(integrand, a, b, **options) for a, b in pieces]
            total = sum((value for value, _ in parts), np.zeros(size))
            error, scale = sum(error for _, error in parts), np.full(size, abs(total).max())
        else:
            entries = [self._entry(integrand, k, pieces, controls, wanted) for k in range(size)]
            total, error, scale = np.array(entries).T
        relative = max(controls[1], 1e-6, 100 * self.precision)
        allowed = np.maximum(relative * scale, np.minimum(controls[0], 1e-3 * scale))
        allowed += 1e-12 * scale[:leading].max()
        return np.where(error <= allowed, total, np.nan)

    def _entry(
        self,
        integrand: Integrand,
        k: int,
        pieces: Sequence[tuple[float, float]],
        controls: Vector,
        wanted: float,
    ) -> tuple[float, float, float]:
        """An integral, its error, and the size of the terms that cancel in it."""
        options: dict[str, Any] = {"limit": _LIMIT, "full_output": True, "epsrel": wanted}
        scale = sum(
            abs(integrate.quad(lambda t: abs(integrand(t)[k]), *piece, limit=1, full_output=1)[0])
            for piece in pieces
        )
        if self.weight:
            wvar = tuple(controls[2:4]) if self.weight.startswith("alg") else controls[2]
            options |= {"weight": self.weight, "wvar": wvar}
        total = error = 0.0
        for piece in pieces:
            # With an oscillating weight, the integral may be far smaller than its terms.
            epsabs = max(min(wanted * scale, controls[0] or np.inf), 1e-300)
            value, estimate, _, *message = integrate.quad(
                lambda t: integrand(t)[k], *piece, epsabs=epsabs, **options
            )
            # Extrapolation gives a divergent integral a finite part, with a small error.
            if message and "divergent" in message[0]:
                estimate = max(estimate, abs(value))
            total, error = total + value, error + estimate
        return total, error, max(scale, abs(total))
