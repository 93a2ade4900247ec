"""Marking operations to be computed again in the reverse pass, instead of being kept for it."""

from collections.abc import Sequence

from wengert.ir import Block, Op, Var, append, build, current, inline
from wengert.primitives.control import Branch
from wengert.primitives.elementwise import TRUE
from wengert.primitives.structure import empty


def recomputed(ops: Sequence[Op]) -> None:
    """Emit `ops` as the one arm of a branch that is always taken, and that keeps nothing."""
    defined = [y for op in ops for y in op.results]
    inside = set(defined)
    if any(n in inside for y in defined for n in y.shape if isinstance(n, Var)):
        # A branch cannot return an array whose length it decides.
        for op in ops:
            append(op)
        return
    taken = build((), lambda: inline(Block((), ops, defined), ()))
    untaken = build((), lambda: [empty(*y.type) for y in defined])
    append(Op(Branch(recomputes=True), [TRUE], defined, [taken, untaken], current.location))
