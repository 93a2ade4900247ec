"""A program that lists the discrete decisions of another, such as `y[0] > 0` or `floor(t / p)`.

Each decision has a column of its own, in the order of execution. Between two nearby points, the
first one to differ is therefore the cause of whatever else does.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import (
    Atom,
    Block,
    Const,
    Op,
    Var,
    as_atom,
    build,
    copy_ops,
    emit,
    substitute,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, Write, stack
from wengert.primitives.control import Loop
from wengert.primitives.effects import Opaque, Underivable
from wengert.primitives.structure import Broadcast, Reshape, Sum, full, positions, reshape
from wengert.primitives.transcendental import arctan2, exp, log, power, sqrt
from wengert.solvers.implicit import Root
from wengert.solvers.programs import DOUBLE, Program, joined
from wengert.transforms.dataflow import mark_dependents

# The rows. A level is a smooth function that is constant along the boundary between two outcomes.
OUTCOME, LEVEL, KIND = range(3)
NOT_MADE, KNOWN, UNKNOWN = range(3)  # The kinds. An unknown level has only the right dependencies.

_COMPARISONS = (el.less, el.less_equal, el.equal, el.not_equal)
_ANALYTIC = (el.add, el.subtract, el.multiply, el.divide, el.negative, power, exp, log, sqrt)
_MOST_TRIPS = 64  # Of a loop with no known bound. Later trips share the columns of the last.


def decisions(program: Program, varying: int) -> Program | None:
    """The table of the decisions that depend on the first `varying` arguments, if any do."""

    def table(columns: int, *params: Atom) -> Atom:
        recorder.table, recorder.used = full((3, columns), 0, DOUBLE), 0
        recorder.analytic = {params[0]}
        recorder.inline(program, params, range(varying))
        return recorder.table

    recorder = _Recorder()
    build(program.types, lambda *params: [table(0, *params)])  # Only to count them.
    return program.derived(program.types, partial(table, recorder.used)) if recorder.used else None


class _Recorder:
    table: Atom
    analytic: set[Atom]  # Functions of time that equal a constant either always, or at mere points.

    def __init__(self) -> None:
        self.used = 0  # Columns, with those of every trip of each loop that has ended.
        self.offset: Atom = ZERO  # What the trips so far of the enclosing loops add to that.

    def inline(self, program: Program, arguments: Sequence[Atom], varying: Any) -> None:
        block = program.block
        marked = mark_dependents(block.ops, {block.params[k] for k in varying}, control=True)
        self._run(block.ops, dict(zip(block.params, arguments)), marked)

    def _run(self, ops: Sequence[Op], env: dict[Atom, Atom], marked: set[Atom]) -> None:
        for op in ops:
            if op.primitive is el.stop_gradient and op.result.is_inexact:
                (env[op.result],) = substitute(op.operands, env)  # Searches and the like use it.
            elif marked.isdisjoint(op.results):
                copy_ops([op], env)
            elif op.blocks:
                self._control(op, env, marked)
            else:
                copy_ops([op], env)
                self._visit(op, env, marked)

    def _control(self, op: Op, env: dict[Atom, Atom], marked: set[Atom]) -> None:
        operands, table, offset = substitute(op.operands, env), self.table, self.offset

        def arm(block: Block) -> list[Atom]:
            self.table = table
            self._run(block.ops, env, marked)
            return [*substitute(block.results, env), self.table]

        def trip(stride: int, last: int, *params: Atom) -> list[Atom]:
            env.update(zip(op.blocks[0].params, params))
            self.table, self.offset = params[-1], offset + el.minimum(params[0], last) * stride
            self._run(op.blocks[0].ops, env, marked)
            return [*substitute(op.blocks[0].results, env), self.table]

        if isinstance(op.primitive, Loop):
            bound = int(operands[0].value) if isinstance(operands[0], Const) else op.primitive.most
            trips = _MOST_TRIPS if bound is None or op.primitive.exits else max(bound, 1)
            operands.append(table)
            types, first = [x.type for x in operands], self.used
            build(types, partial(trip, 0, 0))
            stride, self.used = self.used - first, first
            blocks = [build(types, partial(trip, stride, trips - 1))]
            self.used, self.offset = first + stride * trips, offset
        else:
            blocks = [build((), partial(arm, block)) for block in op.blocks]
        *results, self.table = emit(op.primitive, operands, blocks)
        env.update(zip(op.results, results))

    def _visit(self, op: Op, env: dict[Atom, Atom], marked: set[Atom]) -> None:
        primitive, operands = op.primitive, substitute(op.operands, env)
        results, x = substitute(op.results, env), operands[0]
        is_analytic = all(y in self.analytic for z, y in zip(op.operands, operands) if z in marked)
        if is_analytic and (primitive in _ANALYTIC or isinstance(primitive, Broadcast | Reshape)):
            self.analytic.update(results)
        elif is_analytic and primitive in (el.equal, el.not_equal):
            return
        elif isinstance(primitive, Root):
            point = [results[0], *operands[2:]]
            self.inline(primitive.residual, point, range(len(point)))
        elif problem := getattr(primitive, "problem", None):  # A solve within the solve.
            parameters = operands[5 : 3 + len(problem.rate.types)]
            for t in problem.probes(*operands[:2]):
                point = [t, joined(operands[3:5]), *parameters]
                self.inline(problem.rate, point, range(len(point)))
        elif not any(x.is_inexact and x in marked for x in op.operands):
            return
        elif x.is_complex and isinstance(primitive, el.Elementwise):
            return  # Complex numbers are equal only at isolated points.
        elif primitive in _COMPARISONS:
            if op.operands[0] is not op.operands[1]:  # That would be a test for NaN.
                self._write(results[0], x - operands[1], KNOWN)
        elif primitive is el.floor_divide:
            self._write(results[0], x / operands[1], KNOWN)
        elif primitive in (el.remainder, el.fmod):  # `floor(a / b)` may step an ulp away from it.
            self._write(el.rint((x - results[0]) / operands[1]), x / operands[1], KNOWN)
        elif primitive is el.copysign or primitive is arctan2:
            level = operands[1] if primitive is el.copysign else x
            self._write(el.signbit(level), level, KNOWN)
        elif not _is_stepwise(op):
            return
        elif isinstance(primitive, el.Elementwise | el.Convert) and len(operands) == 1:
            self._write(results[0], x, KNOWN)
        else:
            level = sum(map(_digest, operands), start=Const(0.0))
            self._write(sum(map(_digest, results), start=Const(0.0)), level, UNKNOWN)

    def _write(self, outcome: Atom, level: Atom, kind: int) -> None:
        size = outcome.type.size
        if size is None:
            outcome, level, kind, size = _digest(outcome), _digest(level), UNKNOWN, 1
        if self.table.shape[1] and size:
            rows = [reshape(el.convert(x, DOUBLE), (size,)) for x in (outcome, level)]
            columns = stack([*rows, full((size,), kind, DOUBLE)])
            self.table = Write((1, 1))(self.table, columns, ZERO, self.offset + as_atom(self.used))
        self.used += size


def _is_stepwise(op: Op) -> bool:
    if isinstance(op.primitive, Opaque):  # Solvers are seen through their markers instead.
        is_constant = all(
            isinstance(x, Var) and x.op and x.op.primitive is el.stop_gradient
            for x in op.operands
            if isinstance(x, Var) and x.is_inexact
        )
        return is_constant and op.primitive.label != "fetch"
    is_exempt = op.primitive is el.isfinite or isinstance(op.primitive, Underivable)
    return not (op.primitive.differentiable or op.primitive.is_auxiliary or is_exempt)


def _digest(x: Atom) -> Atom:
    """A number that changes with any entry, and with their order."""
    terms = el.convert(x, DOUBLE)
    for axis in range(x.ndim):
        terms = terms * (el.convert(positions(x.shape, axis), DOUBLE) + np.pi)
    return Sum(tuple(range(x.ndim)))(terms)
