"""Giving chosen variables a companion that travels with them through loops and branches."""

from collections.abc import Sequence

from wengert.ir import ArrayType, Atom, Block, Op, Scope, Var, append, current, located
from wengert.primitives.control import Loop
from wengert.primitives.structure import full


class Companions:
    """Emits operations again, with companions for the `marked` variables. Missing ones are zero."""

    def __init__(self, marked: set[Atom], seeds: dict[Atom, Atom]) -> None:
        self.marked = marked
        self.of = dict(seeds)

    def companion_type(self, x: Atom) -> ArrayType:
        raise NotImplementedError

    def visit(self, op: Op, companions: Sequence[Atom | None]) -> None:
        """Emit an operation without blocks, some of whose operands have companions."""
        raise NotImplementedError

    def run(self, ops: Sequence[Op]) -> None:
        with located(current.location):
            for op in ops:
                current.location = op.location
                if not any(x in self.of for x in op.inputs()):
                    append(op)
                elif op.blocks:
                    self._widen(op)
                else:
                    self.visit(op, [self.of.get(x) for x in op.operands])

    def or_zero(self, x: Atom) -> Atom:
        if x in self.of:
            return self.of[x]
        shape, dtype = self.companion_type(x)
        return full(shape, 0, dtype)

    def _fresh(self, originals: Sequence[Var], chosen: Sequence[int]) -> list[Var]:
        fresh = [Var(self.companion_type(originals[k])) for k in chosen]
        self.of.update((originals[k], companion) for k, companion in zip(chosen, fresh))
        return fresh

    def _widen(self, op: Op) -> None:
        chosen = [k for k, result in enumerate(op.results) if result in self.marked]
        is_loop = isinstance(op.primitive, Loop)
        starts = [self.or_zero(op.operands[1 + k]) for k in chosen if is_loop]
        blocks = []
        for block in op.blocks:
            params = self._fresh(block.params[1:], chosen) if is_loop else []
            with Scope() as scope:
                self.run(block.ops)
                ends = [self.or_zero(block.results[k]) for k in chosen]
            blocks.append(Block([*block.params, *params], scope.ops, [*block.results, *ends]))
        results = [*op.results, *self._fresh(op.results, chosen)]
        append(Op(op.primitive, [*op.operands, *starts], results, blocks, op.location))
