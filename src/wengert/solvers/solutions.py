"""The solution of a problem, as primitives closed under differentiation and transposition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from functools import reduce
from typing import Any

import numpy as np

from wengert.capture.journal import Journal
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, Cotangents, Op, Primitive, emit, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row, slice_along, static_size, write_row
from wengert.primitives.control import loop
from wengert.primitives.effects import Underivable
from wengert.primitives.structure import Sum, broadcast, empty, full, or_zeros, reshape
from wengert.solvers.problems import STATE, Problem, Varied
from wengert.solvers.programs import DOUBLE, joined
from wengert.solvers.switches import Vector


def _parameters(varied: Sequence[int]) -> Varied:
    return tuple(k for k in varied if k not in STATE)


@parametrised
class Solution(Primitive):
    """The state of a problem at each time, solved for well within the user's tolerances."""

    problem: Problem = field(repr=False)
    foldable = False

    def result_type(self, start: Atom, times: Atom, *_: Atom) -> ArrayType:
        return ArrayType((times.shape[0], self.problem.size), DOUBLE)

    def evaluate(self, start: Any, *rest: Any) -> Any:
        with Journal():  # Solvers that the rate calls need one.
            if self.problem.parent:
                self.problem.parent.require_no_jumps(float(start), *rest)
            return self.problem.solve(float(start), *rest, jumps=[])

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom:
        try:
            return self._tangent(op, *tangents)
        except TraceError as refusal:
            return Underivable(op.result.type, refusal)(*filter(None, tangents))

    def _tangent(self, op: Op, *tangents: Atom | None) -> Atom:
        _, times, controls, y0, more, *parameters = op.operands
        d_start, d_times, d_controls, *d_inputs = tangents
        problem, start, terms = self.problem, op.operands[0], []
        if d_controls is not None:
            raise problem.refusal(
                "a singular weight depends on the input", "make it part of the integrand"
            )

        def slope(t: Atom, towards: Atom, y: Atom) -> Atom:
            return problem.slope(t, towards, y, controls, *parameters)

        if d_start is not None:
            middle = Sum((0,))(times - broadcast(start, times.shape)) + start
            rate = slope(start, el.select(el.isnan(middle), 0, middle), joined([y0, more]))
            shift = _moved(rate, broadcast(start, rate.shape), broadcast(-d_start, rate.shape))
            first, sizes = 0, [static_size(y0.shape), static_size(more.shape)]
            for k in (k for k in STATE if sizes[k]):
                part, earlier = slice_along(shift, 0, first, sizes[k]), d_inputs[k]
                d_inputs[k], first = part if earlier is None else earlier + part, sizes[k]
        if d_times is not None:
            y = op.result

            def row(i: Atom, rates: Atom) -> list[Atom]:
                return [write_row(rates, i, slope(read_row(times, i), start, read_row(y, i)))]

            (rates,) = loop(times.shape[0], [empty(y.shape, DOUBLE)], row)
            terms.append(_moved(rates, *(broadcast(x, y.shape, [0]) for x in (times, d_times))))
        directions = {
            k: t for k, t in enumerate(d_inputs) if t is not None and static_size(t.shape)
        }
        count = sum(static_size(t.shape) for t in directions.values())
        if count and (count <= 8 or count * (count + problem.size) <= 4000):
            terms.append(self._by_jacobian(op, directions, count))
        elif count:
            problem.along(_parameters(list(directions)), 1)  # It may have to be refused.
            variation = Variation(problem, (tuple(directions),))
            terms.append(variation(*op.operands, *directions.values()))
        return reduce(el.add, terms) if terms else or_zeros(None, op.result)

    def _by_jacobian(self, op: Op, directions: dict[int, Atom], count: int) -> Atom:
        """With few inputs, one solve gives every sensitivity, and both modes are a product."""
        *fixed, y0, more = op.operands[:5]
        inputs, n = op.operands[3:], self.problem.size
        # Steps in proportion to large inputs let the state's tolerance serve its tangents too.
        scales = joined([el.absolute(el.stop_gradient(inputs[k])) for k in directions])
        scales = el.maximum(el.select(el.isfinite(scales), scales, 1), 1)
        basis, first = Const(np.eye(count)) * broadcast(scales, (count, count), [0]), 0
        steps = {k: full((count, *inputs[k].shape), 0, DOUBLE) for k in STATE}
        for k in directions:
            steps[k] = slice_along(basis, 1, first, size := static_size(inputs[k].shape))
            first += size
        varied = _parameters(list(directions))
        starts = reshape(joined([steps[k] for k in STATE], 1), (count * n,))
        everything = Solution(self.problem.along(varied, count))(
            *fixed, y0, joined([more, starts]), *inputs[2:], *(steps[k] for k in varied)
        )
        shape = (op.result.shape[0], count, n)
        jacobian = reshape(slice_along(everything, 1, n, count * n), shape)
        amounts = joined(list(directions.values())) / scales
        return Sum((1,))(broadcast(amounts, shape, [1]) * jacobian)


def _moved(rate: Atom, t: Atom, dt: Atom) -> Atom:
    """An infinite limit stays where it is."""
    return el.select(el.isfinite(t), dt, 0) * el.select(el.isfinite(t), rate, 0)


@parametrised
class Variation(Primitive):
    """A derivative of a solution, of any order, as a multilinear map.

    After the solution's operands come the directions: for each of the `slots`, those of the inputs
    that it numbers. The result is `Dᵏy[v₁, …, vₖ]`. If inputs are `pulled`, a weight `w` comes
    last, and the results are the gradient of `w · Dᵏy[v₁, …, vₖ]` by those inputs. Derivatives are
    symmetric, so a transpose only changes which slot is pulled.
    """

    problem: Problem = field(repr=False)
    slots: tuple[Varied, ...]
    pulled: Varied | None = None
    foldable = False

    def _split(self, items: Sequence[Any]) -> tuple[Sequence[Any], list[dict[int, Any]], Any]:
        count = 3 + len(self.problem.rate.types)
        rest = iter(items[count:])
        directions = [{k: next(rest) for k in slot} for slot in self.slots]
        return items[:count], directions, next(rest, None)

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        if self.pulled is None:
            return [Solution(self.problem).result_type(*operands)]
        return [operands[3 + k].type for k in self.pulled]

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        (start, times, controls, y0, more, *parameters), directions, weights = self._split(values)
        problem, n, factor = self.problem, self.problem.size, 1.0
        inputs = [y0, more, *parameters]
        for direction in directions:
            # Tolerances are absolute, so each direction is solved for at a standard length.
            length = max(_length(v / np.maximum(abs(inputs[k]), 1)) for k, v in direction.items())
            unit = {k: v / (length or 1) for k, v in direction.items()}
            varied, factor = _parameters(list(unit)), factor * length
            starts = [unit.get(k, np.zeros_like(inputs[k])) for k in STATE]
            more = np.concatenate([more, *starts, np.zeros(problem.size - n)])
            parameters += [unit[k][None] for k in varied]
            problem = problem.along(varied, 1)
        operands: Any = (float(start), times, controls, y0, more, *parameters)
        if self.pulled is None:
            if not factor:
                return [np.zeros((len(times), n))]
            return [factor * Solution(problem).evaluate(*operands)[:, -n:]]
        length, varied = _length(weights), _parameters(self.pulled)
        if not factor * length:
            return [np.zeros_like(inputs[k]) for k in self.pulled]
        with Journal():
            problem.require_no_jumps(*operands)
            padded = np.pad(weights / length, [(0, 0), (problem.size - n, 0)])
            gradient = factor * length * problem.pull(padded, varied, *operands)
        sizes = [len(y0), n - len(y0), problem.size - n, *(len(inputs[k]) for k in varied)]
        parts = dict(zip((*STATE, None, *varied), np.split(gradient, np.cumsum(sizes))))
        return [parts[k] for k in self.pulled]

    def _again(
        self,
        point: Sequence[Atom],
        directions: Sequence[dict[int, Atom]],
        pulled: Varied | None,
        weight: Atom | None,
    ) -> Sequence[Atom]:
        operands = [*point, *(v for direction in directions for v in direction.values())]
        primitive = Variation(self.problem, tuple(map(tuple, directions)), pulled)
        return emit(primitive, [*operands, weight] if weight else operands)

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom]:
        point, directions, weight = self._split(op.operands)
        d_point, d_directions, d_weight = self._split(tangents)
        if any(d_point[:3]):
            refusal = self.problem.refusal(
                "this second derivative is by its limits or times and by many other inputs",
                "differentiate by the times first, or by fewer inputs at once",
            )
            return [Underivable(y.type, refusal)(*filter(None, tangents)) for y in op.results]
        terms = []
        if further := _present(dict(enumerate(d_point[3:]))):
            terms.append(self._again(point, [*directions, further], self.pulled, weight))
        for k, tangent in enumerate(map(_present, d_directions)):
            if tangent:
                changed = [*directions[:k], tangent, *directions[k + 1 :]]
                terms.append(self._again(point, changed, self.pulled, weight))
        if d_weight is not None:
            terms.append(self._again(point, directions, self.pulled, d_weight))
        return [reduce(el.add, column) for column in zip(*terms)]

    def transpose_all(self, op: Op, cotangents: Sequence[Atom | None], into: Cotangents) -> None:
        point, directions, weight = self._split(op.operands)
        if self.pulled is None:
            (weight,) = cotangents
        else:
            directions.append(_present(dict(zip(self.pulled, cotangents))))
            into.add(weight, lambda: self._again(point, directions, None, None)[0])
        for slot, direction in enumerate(directions[: len(self.slots)]):
            if wanted := tuple(k for k, v in direction.items() if into.wants(v)):
                others = [*directions[:slot], *directions[slot + 1 :]]
                for k, gradient in zip(wanted, self._again(point, others, wanted, weight)):
                    into.add(direction[k], lambda gradient=gradient: gradient)  # type: ignore[misc]


def _present(atoms: dict[int, Atom | None]) -> dict[int, Atom]:
    return {k: x for k, x in atoms.items() if x is not None}


def _length(v: Vector) -> float:
    return float(np.max(abs(v), initial=0))
