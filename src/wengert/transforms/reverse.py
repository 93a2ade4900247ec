"""Reverse mode: the transpose of the linear part of a forward-mode program.

A sweep forwards emits the other operations and collects the linear ones as steps. The steps, run
backwards, emit the adjoint. A loop or branch is swept and transposed at once, since its forward
half must keep what its backward half turns out to need.
"""

from collections.abc import Callable, Sequence
from functools import partial

from wengert.ir import (
    Atom,
    Block,
    Op,
    Scope,
    Var,
    append,
    as_atom,
    build,
    current,
    inline,
    located,
)
from wengert.primitives.control import Loop, branch, loop
from wengert.primitives.structure import Reshape, Transpose, is_filled_with, reshape, zeros_like
from wengert.transforms.dataflow import mark_dependents, mark_needed, narrowed, prune
from wengert.transforms.residuals import across_branch, across_loop, counted

Step = Op | Callable[["_Sums"], None]


def transpose(ops: Sequence[Op], inputs: Sequence[Var], outputs: Sequence[Atom]) -> Block:
    """Emit the part of `ops` that does not depend on `inputs`, and transpose the rest.

    The rest is linear in `inputs`. The block maps cotangents of `outputs` to those of `inputs`.
    """
    linear = mark_dependents(ops, set(inputs))
    sweep = _Sweep(linear, linear & mark_needed(ops, set(outputs), effects=False))
    return sweep.adjoint(sweep.forward(ops), outputs, inputs, ())


class _Sums:
    """The cotangent of each linear variable, as far as it has been added up."""

    def __init__(self, useful: set[Atom], steps: Sequence[Step]) -> None:
        self.useful = useful
        self.sums: dict[Atom, Atom] = {}
        self.views = {
            op.result: op
            for op in steps
            if isinstance(op, Op) and isinstance(op.primitive, Reshape | Transpose)
        }

    def wants(self, operand: Atom) -> bool:
        return operand in self.useful

    def add(self, operand: Atom, cotangent: Callable[[], Atom]) -> None:
        if self.wants(operand):
            self.put(operand, cotangent())

    def put(self, operand: Atom, term: Atom) -> None:
        if self.wants(operand) and not is_filled_with(term, 0):
            self.sums[operand] = self.sums[operand] + term if operand in self.sums else term

    def update(self, operand: Atom, change: Callable[[Atom], Atom]) -> None:
        if not self.wants(operand):
            return
        view = self.views.get(operand)  # type: ignore[call-overload]
        if view is not None and isinstance(view.primitive, Reshape):
            # A sum of its own for each reshaped view would cost the whole array at every read.
            source = view.operands[0]
            self.update(source, lambda s: reshape(change(reshape(s, operand.shape)), source.shape))
        else:
            self.sums[operand] = change(self.take(operand))

    def take(self, operand: Atom) -> Atom:
        return self.sums.pop(operand) if operand in self.sums else zeros_like(operand)


class _Sweep:
    def __init__(self, linear: set[Atom], useful: set[Atom]) -> None:
        self.linear = linear
        self.useful = useful  # The linear variables that reach an output.

    def forward(self, ops: Sequence[Op]) -> list[Step]:
        steps: list[Step] = []
        for op in ops:
            if not any(x in self.linear for x in op.inputs()):
                append(op)
            elif op.blocks:
                with located(op.location):
                    split = self._loop if isinstance(op.primitive, Loop) else self._branch
                    steps.append(partial(self._at_line, op, split(op)))
            elif op.results and op.result in self.useful:
                steps.append(op)
        return steps

    def _at_line(self, op: Op, step: Callable[[_Sums], None], sums: _Sums) -> None:
        if any(y in sums.sums for y in op.results):
            current.location = op.location
            step(sums)

    def adjoint(
        self,
        steps: Sequence[Step],
        outputs: Sequence[Atom],
        inputs: Sequence[Atom],
        outer: Sequence[Atom],
    ) -> Block:
        """The block from (cotangents of `outputs`, sums of `outer`) to (of `inputs`, `outer`)."""

        def body(*params: Atom) -> list[Atom]:
            sums = _Sums(self.useful, steps)
            sums.sums.update(zip(outer, params[len(outputs) :]))
            for y, cotangent in zip(outputs, params):
                sums.put(y, cotangent)
            for step in reversed(steps):
                if not isinstance(step, Op):
                    step(sums)
                elif step.result in sums.sums:
                    current.location = step.location
                    step.primitive.transpose(step, sums.take(step.result), sums)
            return [sums.take(x) for x in (*inputs, *outer)]

        with located(current.location):
            return prune(build([x.type for x in (*outputs, *outer)], body))

    def _primal_half(self, op: Op) -> tuple[Op, list[list[Step]]]:
        bodies, steps = [], []
        for block in op.blocks:
            with Scope() as scope:
                steps.append(self.forward(block.ops))
            bodies.append(scope.ops)
        keep = [k for k, y in enumerate(op.results) if y not in self.linear]
        return narrowed(op, keep, bodies), steps

    def _outer(self, op: Op) -> list[Atom]:
        """The linear variables that an operation's blocks read from outside."""
        return list(dict.fromkeys(x for b in op.blocks for x in b.free if x in self.useful))

    def _loop(self, op: Op) -> Callable[[_Sums], None]:
        (body,) = op.blocks
        primal, (steps,) = self._primal_half(op)
        active = [k for k, p in enumerate(body.params[1:]) if p in self.useful]
        if not active:
            append(primal)
            return lambda sums: None
        outer = self._outer(op)
        ends, params = [body.results[k] for k in active], [body.params[1 + k] for k in active]
        adjoint = self.adjoint(steps, ends, params, outer)
        primal = counted(primal)
        trips = primal.operands[0]
        restore = across_loop(primal, adjoint.free)

        def trip(counter: Atom, *carried: Atom) -> list[Atom]:
            return inline(adjoint, carried, restore(trips - as_atom(1) - counter))

        def step(sums: _Sums) -> None:
            starts = [sums.take(x) for x in (*(op.results[k] for k in active), *outer)]
            totals = loop(trips, starts, trip)
            sums.sums.update(zip(outer, totals[len(active) :]))
            for k, total in zip(active, totals):
                sums.put(op.operands[1 + k], total)

        return step

    def _branch(self, op: Op) -> Callable[[_Sums], None]:
        primal, steps = self._primal_half(op)
        active = [k for k, y in enumerate(op.results) if y in self.useful]
        outer = self._outer(op)
        adjoints = [
            self.adjoint(arm_steps, [arm.results[k] for k in active], (), outer)
            for arm, arm_steps in zip(op.blocks, steps)
        ]
        restorers = across_branch(primal, [adjoint.free for adjoint in adjoints])

        def step(sums: _Sums) -> None:
            given = [sums.take(x) for x in (*(op.results[k] for k in active), *outer)]
            arms = []
            for adjoint, restore in zip(adjoints, restorers):
                with Scope() as scope:
                    results = inline(adjoint, given, restore())
                arms.append(Block((), scope.ops, results))
            sums.sums.update(zip(outer, branch(op.operands[0], *arms)))

        return step
