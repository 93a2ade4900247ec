"""Which stored arrays are filled together, in one pass over their common shape.

A pass reads each operand once and shares what its members have in common. An array that only the
pass reads is never stored, and one that it reads last may lend its memory to a result.
"""

from collections.abc import Iterable, Sequence

from wengert.backends.native.fusion import Plan, is_formula, is_pointwise, overwritten
from wengert.ir import Atom, Effect, Op
from wengert.primitives.buffers import WindowUpdate
from wengert.primitives.effects import WatchNan
from wengert.primitives.structure import Reshape, is_filled_with

_FEWEST_ELEMENTS = 513  # Smaller arrays may be on the stack, where one pass gains nothing.
_MOST_MEMBERS, _MOST_WORK = 12, 600
_FURTHEST_MOVE = 24
_SHORTEST_ROW = 16  # Shorter rows are poor vectors, so a flat member is better alone.


def is_update(op: Op) -> bool:
    return isinstance(op.primitive, WindowUpdate) and not is_formula(op)


def values_of(op: Op) -> Atom:
    """The array whose elements a member stores."""
    return op.operands[1] if is_update(op) else op.result


def is_member(op: Op) -> bool:
    if op.blocks or not (is_formula(op) or isinstance(op.primitive, WindowUpdate | WatchNan)):
        return False
    is_reshape = isinstance(op.primitive, Reshape)  # It takes over its operand's memory.
    return (values_of(op).type.size or 0) >= _FEWEST_ELEMENTS and not is_reshape


def is_flat(plan: Plan, op: Op) -> bool:
    """Whether a member can be computed and stored by row-major position."""
    if not is_update(op):
        return plan.has_flat_formula(op)
    assert isinstance(op.primitive, WindowUpdate)
    (whole, window, *starts), steps = op.operands, op.primitive.steps
    first = len(steps) - window.ndim
    return (
        all(step == 1 for step in steps[first:])
        and whole.shape[first + 1 :] == window.shape[1:]
        and all(is_filled_with(start, 0) for start in starts[first + 1 :])
        and plan.is_flat(window)
    )


def read_elsewhere(plan: Plan, op: Op) -> set[Atom]:
    """The stored arrays that a member reads at other places than the one that it computes."""
    found: set[Atom] = set(op.operands[:1] if is_update(op) else ())
    pending, seen = [op], set()
    while pending:
        inner = pending.pop()
        for k, x in enumerate(inner.operands):
            if is_update(inner):
                is_same_place = k == 1
            else:
                takes_all = k == 0 and isinstance(inner.primitive, WindowUpdate | WatchNan)
                is_same_place = takes_all or is_pointwise(inner)
            if not is_same_place:
                found |= plan.leaves.get(x, {x})
            elif x not in seen and (formula := plan.formula(x)):
                seen.add(x)
                pending.append(formula)
    return found


def _needs(plan: Plan, op: Op) -> set[Atom]:
    """All that must exist before an operation, scalars too."""
    found: set[Atom] = set(op.inputs())
    pending = list(found)
    while pending:
        if formula := plan.formula(pending.pop()):
            fresh = set(formula.inputs()) - found
            found |= fresh
            pending += fresh
    return found


def _results(ops: Iterable[Op]) -> set[Atom]:
    return {y for op in ops for y in op.results}


def _may_join(plan: Plan, op: Op, members: Sequence[Op]) -> bool:
    shape = values_of(op).shape
    if not is_member(members[0]) or shape != values_of(members[0]).shape:
        return False
    everyone = [*members, op]
    if len(everyone) > _MOST_MEMBERS or sum(map(plan.work, everyone)) > _MOST_WORK:
        return False
    is_short = isinstance(shape[-1], int) and shape[-1] < _SHORTEST_ROW
    if is_short and is_flat(plan, op) != is_flat(plan, members[0]):
        return False
    for update in filter(is_update, everyone):
        buffers = {update.operands[0], update.result}
        if any(buffers & plan.reads(other) for other in everyone if other is not update):
            return False
    return read_elsewhere(plan, op).isdisjoint(_results(members))


def in_passes(plan: Plan) -> list[list[Op]]:
    """The steps of a plan. A member may move up to join a pass, and a scalar to let it."""
    if sum(map(is_member, plan.steps)) < 2:
        return [[op] for op in plan.steps]
    steps: list[list[Op]] = []
    for op in plan.steps:
        is_scalar = not op.blocks and is_formula(op) and not op.result.shape
        if not (is_scalar or is_member(op)):
            steps.append([op])
            continue
        needs, place, is_joined = _needs(plan, op), len(steps), False
        for k in reversed(range(max(len(steps) - _FURTHEST_MOVE, 0), len(steps))):
            earlier = steps[k]
            if is_joined := not is_scalar and _may_join(plan, op, earlier):
                earlier.append(op)
                break
            if earlier[0].blocks or earlier[0].effect == Effect.WORLD or needs & _results(earlier):
                break
            if any(x in plan.reads(other) for x in overwritten(op) for other in earlier):
                break
            if is_scalar and is_member(earlier[0]):
                place = k
        if not is_joined:
            steps.insert(place, [op])
    return steps
