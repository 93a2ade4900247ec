"""Batching: one program that does the work of many, on values with a leading axis."""

from collections.abc import Sequence
from dataclasses import replace

from wengert.ir import (
    ArrayType,
    Atom,
    Block,
    Effect,
    Op,
    Scope,
    Var,
    append,
    build,
    copy_ops,
    current,
    define,
    emit,
    inline,
    located,
)
from wengert.primitives.buffers import read_row, write_row
from wengert.primitives.control import Loop, loop
from wengert.primitives.effects import Check, Frozen, Remedy, check
from wengert.primitives.elementwise import identity
from wengert.primitives.reductions import all_of, any_of
from wengert.primitives.ruled import Ruled
from wengert.primitives.structure import empty, with_batch_axis
from wengert.transforms.dataflow import deciders, mark_dependents


class CannotBatch(Exception):
    """The elements of the batch differ in a shape, or each must call Python."""


def batch(
    ops: Sequence[Op], inputs: dict[Atom, Atom], outputs: Sequence[Atom], size: int
) -> list[Atom]:
    """Emit `ops` with each key of `inputs` replaced by a batch, and return batched `outputs`.

    Variables that do not depend on the batch are computed once, and keep their values.
    """
    batcher = _Batcher(mark_dependents(ops, set(inputs), control=True), dict(inputs), size)
    with located(current.location):
        batcher.run(ops)
    return batcher.with_axis(outputs)


class _Batcher:
    def __init__(self, marked: set[Atom], batches: dict[Atom, Atom], size: int) -> None:
        self.marked, self.batches, self.size = marked, batches, size

    def with_axis(self, atoms: Sequence[Atom]) -> list[Atom]:
        found = [self.batches.get(x, x) for x in atoms]
        return with_batch_axis(found, [x in self.batches for x in atoms], self.size)

    def run(self, ops: Sequence[Op]) -> None:
        for op in ops:
            current.location = op.location
            if not any(x in self.batches for x in op.inputs()):
                append(op)
            elif any(n in self.marked for y in op.results for n in y.shape if isinstance(n, Var)):
                raise CannotBatch("a shape depends on the element")
            elif not op.blocks:
                self._apply_rule(op)
            elif any(x in self.marked for x in deciders(op)):
                self._one_by_one(op)
            else:
                self._control(op)

    def _apply_rule(self, op: Op) -> None:
        primitive = op.primitive
        operands = [self.batches.get(x, x) for x in op.operands]
        if isinstance(primitive, Check):
            error = primitive.error if primitive.remedy is Remedy.RAISE else None
            check(all_of(operands[0]), primitive.remedy, primitive.claim, error)
        elif isinstance(primitive, Frozen):
            emit(primitive, [operands[0], any_of(operands[1])])
        elif isinstance(primitive, Ruled):
            self._ruled(op, primitive)
        elif results := primitive.batch_all(
            operands, [x in self.batches for x in op.operands], self.size
        ):
            self.batches.update(zip(op.results, results))
        else:
            self._one_by_one(op)

    def _ruled(self, op: Op, primitive: Ruled) -> None:
        """The rule's maps are batched too."""
        values, arguments, others, residuals = primitive.split(op.operands)
        size, given = self.size, [self.batches.get(x, x) for x in (*others, *residuals)]

        def batched(block: Block) -> Block:
            def body(*params: Atom) -> list[Atom]:
                stand_ins = [Var(x.type) for x in block.params]
                inputs: dict[Atom, Atom] = dict(zip(stand_ins, params))
                for stand_in, x in zip(stand_ins, residuals):
                    if x not in self.batches:
                        define(stand_in, identity, inputs.pop(stand_in))
                with Scope() as scope:
                    results = inline(block, stand_ins)
                return batch(scope.ops, inputs, results, size)

            directions = block.params[len(residuals) :]
            types = [ArrayType((size, *x.shape), x.dtype) for x in directions]
            return build([*(x.type for x in given[len(others) :]), *types], body)

        if not all(x.type.is_static for x in residuals):
            return self._one_by_one(op)
        maps = {use: batched(x) if isinstance(x, Block) else x for use, x in primitive.maps.items()}
        operands = [*self.with_axis([*values, *arguments]), *given]
        self.batches.update(zip(op.results, emit(replace(primitive, maps=maps), operands)))

    def _one_by_one(self, op: Op) -> None:
        if op.effect == Effect.WORLD:
            raise CannotBatch("each element calls Python")

        def element(i: Atom, *stacks: Atom) -> list[Atom]:
            env: dict[Atom, Atom] = {
                x: read_row(self.batches[x], i) for x in op.inputs() if x in self.batches
            }
            copy_ops([op], env)
            return [write_row(stack, i, env[y]) for stack, y in zip(stacks, op.results)]

        starts = [empty((self.size, *y.shape), y.dtype) for y in op.results]
        self.batches.update(zip(op.results, loop(self.size, starts, element)))

    def _control(self, op: Op) -> None:
        batched = [y in self.marked for y in op.results]

        def values(atoms: Sequence[Atom]) -> list[Atom]:
            return [self.with_axis([x])[0] if b else x for x, b in zip(atoms, batched)]

        def variables(originals: Sequence[Var]) -> list[Var]:
            fresh = {
                x: Var(ArrayType((self.size, *x.shape), x.dtype))
                for x, b in zip(originals, batched)
                if b
            }
            self.batches.update(fresh.items())
            return [fresh.get(x, x) for x in originals]

        starts = values(op.operands[1:]) if isinstance(op.primitive, Loop) else []
        blocks = []
        for block in op.blocks:
            params = [*block.params[:1], *variables(block.params[1:])]
            with Scope() as scope:
                self.run(block.ops)
                results = values(block.results)
            blocks.append(Block(params, scope.ops, results))
        operands = [op.operands[0], *starts]
        append(Op(op.primitive, operands, variables(op.results), blocks, op.location))
