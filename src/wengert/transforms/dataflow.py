"""Which variables depend on which, through loops and branches."""

from collections.abc import Callable, Iterable, Sequence

from wengert.ir import Atom, Block, Op, Var
from wengert.primitives.control import Branch, Loop

Flow = Callable[[Op, set[Atom]], Iterable[Var]]
"""Given an operation without blocks that has a marked operand: the results that it marks."""


def all_results(op: Op, marked: set[Atom]) -> Iterable[Var]:
    return op.results


def mark_dependents(
    ops: Sequence[Op], marked: set[Atom], flow: Flow = all_results, control: bool = False
) -> set[Atom]:
    """Extend `marked` forwards. With `control`, a marked condition marks all that it decides, and
    a mark may start inside a block."""
    for op in ops:
        if not (control and op.blocks) and not any(x in marked for x in op.inputs()):
            continue
        if isinstance(op.primitive, Loop):
            (body,) = op.blocks
            carried = body.params[1:]
            marked.update(p for p, start in zip(carried, op.operands[1:]) if start in marked)
            while True:
                mark_dependents(body.ops, marked, flow, control)
                new = [p for p, end in zip(carried, body.results) if end in marked]
                if marked.issuperset(new):
                    break
                marked.update(new)
            marked.update(result for result, p in zip(op.results, carried) if p in marked)
        elif isinstance(op.primitive, Branch):
            for arm in op.blocks:
                mark_dependents(arm.ops, marked, flow, control)
                marked.update(r for r, end in zip(op.results, arm.results) if end in marked)
        else:
            marked.update(flow(op, marked))
        if control and op.blocks and any(x in marked for x in deciders(op)):
            marked.update(op.results)
    return marked


def deciders(op: Op) -> list[Atom]:
    """The values that decide how often a loop or a branch runs its blocks."""
    if isinstance(op.primitive, Loop) and op.primitive.exits:
        return [op.operands[0], op.blocks[0].params[1]]
    return [op.operands[0]]


def mark_needed(ops: Sequence[Op], needed: set[Atom], effects: bool) -> set[Atom]:
    """Extend `needed` backwards. With `effects`, what effects read is needed too."""
    for op in reversed(ops):
        if not is_needed(op, needed, effects):
            continue
        if isinstance(op.primitive, Loop):
            (body,) = op.blocks
            carried = body.params[1:]
            needed.update(deciders(op))
            needed.update(p for p, result in zip(carried, op.results) if result in needed)
            while True:
                before = sum(p in needed for p in carried)
                needed.update(end for p, end in zip(carried, body.results) if p in needed)
                mark_needed(body.ops, needed, effects)
                if before == sum(p in needed for p in carried):
                    break
            needed.update(start for p, start in zip(carried, op.operands[1:]) if p in needed)
            continue
        for arm in op.blocks:
            needed.update(end for result, end in zip(op.results, arm.results) if result in needed)
            mark_needed(arm.ops, needed, effects)
        needed.update(op.operands)
    return needed


def is_needed(op: Op, needed: set[Atom], effects: bool) -> bool:
    return any(result in needed for result in op.results) or (effects and bool(op.effect))


def prune(block: Block, effects: bool = True) -> Block:
    """Remove the operations, carried values and branch results that nothing needs."""
    needed = mark_needed(block.ops, set(block.results), effects)
    return Block(block.params, _pruned(block.ops, needed, effects), block.results)


def _pruned(ops: Sequence[Op], needed: set[Atom], effects: bool) -> list[Op]:
    kept = []
    for op in ops:
        if not is_needed(op, needed, effects):
            continue
        if op.blocks:
            tracked = op.blocks[0].params[1:] if isinstance(op.primitive, Loop) else op.results
            keep = [k for k, x in enumerate(tracked) if x in needed]
            op = narrowed(op, keep, [_pruned(b.ops, needed, effects) for b in op.blocks])
        elif not needed.issuperset(op.results):
            if cheaper := op.primitive.trimmed([y in needed for y in op.results]):
                op = Op(
                    cheaper, op.operands, [y for y in op.results if y in needed], (), op.location
                )
        kept.append(op)
    return kept


def narrowed(op: Op, keep: Sequence[int], bodies: Sequence[Sequence[Op]]) -> Op:
    """A loop or branch with only the results numbered in `keep`, and these bodies."""

    def pick(items: Sequence[Atom]) -> list[Atom]:
        return [items[k] for k in keep] if items else []

    blocks = [
        Block([*b.params[:1], *(b.params[1 + k] for k in keep if b.params)], ops, pick(b.results))
        for b, ops in zip(op.blocks, bodies)
    ]
    operands = [op.operands[0], *pick(op.operands[1:])]
    return Op(op.primitive, operands, [op.results[k] for k in keep], blocks, op.location)
