"""Reverse mode: the transpose of the linear part of a forward-mode program.

A sweep forwards emits the other operations and collects the linear ones as steps. The steps, run
backwards, emit the adjoint. A loop or branch is swept and transposed at once, since its forward
half must keep what its backward half turns out to need.
"""

from collections.abc import Callable, Sequence
from functools import partial

from wengert.ir import Atom, Block, Op, Scope, Var, append, build, current, emit, located
from wengert.primitives.control import Branch, Loop
from wengert.primitives.structure import Reshape, empty, is_filled_with, reshape, zeros_like
from wengert.transforms.dataflow import mark_dependents, mark_needed, narrowed, prune
from wengert.transforms.residuals import Adjoint, Residuals
from wengert.transforms.tapes import DEFAULT_BUDGET, TapedLoop, counted
from wengert.transforms.undo import is_worth_undoing, prepare_undo

Step = Op | Callable[["_Sums"], None]


def transpose(
    ops: Sequence[Op], inputs: Sequence[Var], outputs: Sequence[Atom], budget: int = DEFAULT_BUDGET
) -> Block:
    """Emit the part of `ops` that does not depend on `inputs`, and transpose the rest.

    The rest is linear in `inputs`. The block maps cotangents of `outputs` to those of `inputs`.
    A loop whose tapes would take more than `budget` bytes keeps checkpoints instead.
    """
    linear = mark_dependents(ops, set(inputs))
    sweep = _Sweep(linear, linear & mark_needed(ops, set(outputs), effects=False), budget)
    return sweep.adjoint(sweep.forward(ops), outputs, inputs, (), ()).block


class _Sums:
    """The state of a backward pass: cotangents so far, and buffers as far as they are undone."""

    def __init__(self, useful: set[Atom], steps: Sequence[Step]) -> None:
        self.useful = useful
        self.sums: dict[Atom, Atom] = {}
        self.reshaped: dict[Atom, Atom] = {
            op.result: op.operands[0]
            for op in steps
            if isinstance(op, Op) and isinstance(op.primitive, Reshape)
        }
        self.restored: dict[Atom, Atom] = {}
        self.earliest: list[Atom] = []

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
        if source := self.reshaped.get(operand):
            # A sum of its own for each reshaped view would cost the whole array at every read.
            self.update(source, lambda s: reshape(change(reshape(s, operand.shape)), source.shape))
        else:
            self.sums[operand] = change(self.take(operand))

    def take(self, operand: Atom) -> Atom:
        return self.sums.pop(operand) if operand in self.sums else zeros_like(operand)

    def state(self, buffer: Atom) -> Atom:
        return self.restored.get(buffer, buffer)

    def step_back(self, later: Atom, earlier: Atom, value: Callable[[], Atom]) -> None:
        """If a buffer has been undone as far as `later`, take it on to `earlier`."""
        if later in self.earliest:
            self.restored[earlier] = value()
            self.earliest = [earlier if x is later else x for x in self.earliest]


class _Sweep:
    def __init__(self, linear: set[Atom], useful: set[Atom], budget: int) -> None:
        self.linear, self.budget = linear, budget
        self.useful = useful  # The linear variables that reach an output.
        self.enclosing: list[Op] = []

    def forward(self, ops: Sequence[Op]) -> list[Step]:
        steps: list[Step] = []
        for op in ops:
            with located(op.location):
                if not any(x in self.linear for x in op.inputs()):
                    if self.enclosing and (undo := prepare_undo(op)):
                        steps.append(partial(_undo, op, undo))
                    append(op)
                elif op.blocks:
                    split = self._loop if isinstance(op.primitive, Loop) else self._branch
                    steps.append(partial(_transpose_control, op, split(op)))
                elif not self.useful.isdisjoint(op.results):
                    steps.append(op)
        return steps

    def adjoint(
        self,
        steps: Sequence[Step],
        outputs: Sequence[Atom],
        inputs: Sequence[Atom],
        outer: Sequence[Atom],
        buffers: Sequence[Atom],
    ) -> Adjoint:
        """From (cotangents of `outputs`, sums of `outer`, `buffers`) to those of `inputs`, the
        new sums, and the buffers with their writes undone.
        """
        sums = _Sums(self.useful, steps)

        def body(*params: Atom) -> list[Atom]:
            sums.sums.update(zip(outer, params[len(outputs) :]))
            sums.restored.update(zip(buffers, params[len(outputs) + len(outer) :]))
            sums.earliest = list(buffers)
            for y, cotangent in zip(outputs, params):
                sums.put(y, cotangent)
            for step in reversed(steps):
                if not isinstance(step, Op):
                    step(sums)
                elif any(y in sums.sums for y in step.results):
                    current.location = step.location
                    cotangents = [sums.sums.pop(y, None) for y in step.results]
                    step.primitive.transpose_all(step, cotangents, sums)
            return [*map(sums.take, (*inputs, *outer)), *map(sums.state, sums.earliest)]

        with located(current.location):
            block = prune(build([x.type for x in (*outputs, *outer, *buffers)], body))
        return Adjoint(block, sums.restored, sums.earliest)

    def _primal_half(self, op: Op) -> tuple[Op, list[list[Step]]]:
        bodies, steps = [], []
        self.enclosing.append(op)
        for block in op.blocks:
            with Scope() as scope:
                steps.append(self.forward(block.ops))
            bodies.append(scope.ops)
        self.enclosing.pop()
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
        outer, (forward,) = self._outer(op), primal.blocks
        ends, params = [body.results[k] for k in active], [body.params[1 + k] for k in active]
        undone = _buffers(primal)
        while True:
            adjoint = self.adjoint(steps, ends, params, outer, [forward.results[k] for k in undone])
            complete = [k for k, x in zip(undone, adjoint.origins) if x is forward.params[1 + k]]
            if complete == undone:
                break
            undone = complete
        taped = TapedLoop(
            counted(primal), Residuals(forward, adjoint), self.budget, bool(self.enclosing)
        )

        def step(sums: _Sums) -> None:
            starts = [sums.take(x) for x in (*(op.results[k] for k in active), *outer)]
            totals = taped.backward([*starts, *(sums.state(primal.results[k]) for k in undone)])
            sums.sums.update(zip(outer, totals[len(active) :]))
            for k, total in zip(active, totals):
                sums.put(op.operands[1 + k], total)
            for k, state in zip(undone, totals[len(starts) :]):
                sums.step_back(primal.results[k], primal.operands[1 + k], partial(_given, state))

        return step

    def _branch(self, op: Op) -> Callable[[_Sums], None]:
        assert isinstance(op.primitive, Branch)
        primal, steps = self._primal_half(op)
        active = [k for k, y in enumerate(op.results) if y in self.useful]
        outer = self._outer(op)
        undone = _buffers(primal) if self.enclosing and not op.primitive.recomputes else []
        while True:
            adjoints = [
                self.adjoint(
                    its_steps,
                    [arm.results[k] for k in active],
                    (),
                    outer,
                    [forward.results[k] for k in undone],
                )
                for arm, forward, its_steps in zip(op.blocks, primal.blocks, steps)
            ]
            complete = [k for k, a, b in zip(undone, *(x.origins for x in adjoints)) if a is b]
            if complete == undone:
                break
            undone = complete
        plans = [Residuals(*pair, op.primitive.recomputes) for pair in zip(primal.blocks, adjoints)]
        outside = _keeping(primal, plans)

        def step(sums: _Sums) -> None:
            given = [sums.take(x) for x in (*(op.results[k] for k in active), *outer)]
            given += [sums.state(primal.results[k]) for k in undone]
            arms = [
                build((), partial(p.run_adjoint, given, outside.__getitem__, {})) for p in plans
            ]
            totals = emit(op.primitive, op.operands, arms)
            sums.sums.update(zip(outer, totals))
            for k, origin, state in zip(undone, adjoints[0].origins, totals[len(outer) :]):
                sums.step_back(primal.results[k], origin, partial(_given, state))

        return step


def _given(x: Atom) -> Atom:
    return x


def _undo(op: Op, undo: Callable[[Atom], Atom], sums: _Sums) -> None:
    sums.step_back(op.result, op.operands[0], lambda: undo(sums.state(op.result)))


def _transpose_control(op: Op, step: Callable[[_Sums], None], sums: _Sums) -> None:
    if any(y in sums.sums or y in sums.earliest for y in op.results):
        current.location = op.location
        step(sums)


def _buffers(op: Op) -> list[int]:
    """The results of a loop or branch whose writes might be undone."""
    return [
        k
        for k, y in enumerate(op.results)
        if is_worth_undoing(y)
        and all(
            isinstance(b.results[k], Var) and b.results.count(b.results[k]) == 1 for b in op.blocks
        )
    ]


def _keeping(op: Op, plans: Sequence[Residuals]) -> dict[Var, Var]:
    """Emit a branch with a further result for each variable that an arm must keep."""
    outside = {x: Var(x.type) for plan in plans for x in plan.kept}
    arms = []
    for arm, plan in zip(op.blocks, plans):
        with Scope() as scope:
            extra = [x if x in plan.kept else empty(x.shape, x.dtype) for x in outside]
        arms.append(Block((), [*arm.ops, *scope.ops], [*arm.results, *extra]))
    append(Op(op.primitive, op.operands, [*op.results, *outside.values()], arms, op.location))
    return outside
