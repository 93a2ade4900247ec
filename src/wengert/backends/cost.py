"""Rough estimates of how long a program takes to run and to compile."""

import math
from collections.abc import Sequence

from wengert.ir import Block, Const, Op, walk
from wengert.primitives.buffers import Update
from wengert.primitives.control import Loop
from wengert.primitives.linear_maps import Matmul

_GUESSED_TRIPS = 100


def work(ops: Sequence[Op], per_operation: float) -> float:
    """Elements touched, with each operation charged `per_operation` more."""
    total = 0.0
    for op in ops:
        if isinstance(op.primitive, Loop):
            trips, most = op.operands[0], op.primitive.most
            is_exact = isinstance(trips, Const) and not op.primitive.exits
            count = (
                int(trips.value)
                if isinstance(trips, Const) and is_exact
                else most or _GUESSED_TRIPS
            )
            total += count * work(op.blocks[0].ops, per_operation)
        elif op.blocks:
            total += max(work(arm.ops, per_operation) for arm in op.blocks)
        elif isinstance(op.primitive, Update):
            total += per_operation + op.operands[1].type.estimated_size()
        else:
            size = max((y.type.estimated_size() for y in op.results), default=0)
            if isinstance(op.primitive, Matmul) and isinstance(k := op.operands[0].shape[-1], int):
                size += size * k // 32
            elif op.primitive.stacks and op.operands[0].ndim > 1:  # NumPy takes them one by one.
                *stack, rows, _ = (n if isinstance(n, int) else 128 for n in op.operands[0].shape)
                size += size * rows // 32 + int(math.prod(stack) * per_operation)
            total += per_operation + size
    return total


def is_worth_compiling(program: Block) -> bool:
    """Whether even one run on NumPy may take longer than compiling, as an unknown loop may."""
    for op in walk(program.ops):
        if isinstance(op.primitive, Loop) and op.primitive.most is None:
            if op.primitive.exits or not isinstance(op.operands[0], Const):
                return True
    return 1e-9 * work(program.ops, per_operation=2000) > compiling_seconds(program)


def compiling_seconds(program: Block) -> float:
    return 0.05 + 2e-3 * sum(1 for _ in walk(program.ops))
