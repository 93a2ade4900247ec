"""What the backward half of a loop or branch needs from its forward half: kept, or recomputed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from wengert.errors import TraceError
from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Block,
    Effect,
    Op,
    Scope,
    Var,
    append,
    as_atom,
    as_extent,
    build,
    copy_ops,
    emit,
    inline,
)
from wengert.primitives.buffers import Gather, Read, read_row, write_row
from wengert.primitives.control import Loop
from wengert.primitives.elementwise import Convert, Elementwise
from wengert.primitives.structure import Broadcast, Empty, Iota, Reshape, Transpose, empty
from wengert.transforms.dataflow import mark_dependents, prune

_CHEAP = (Elementwise, Convert, Broadcast, Reshape, Transpose, Iota, Read, Gather)


@dataclass(frozen=True)
class Tape(Empty):
    """An empty buffer with a row for each trip of a loop, to keep a value for the reverse pass."""


@dataclass
class _Plan:
    kept: list[Var]
    recomputed: list[Op]


def _plan(block: Block, wanted: Sequence[Var]) -> _Plan:
    """Choose, for each wanted variable of a block, the way that keeps the fewest bytes."""
    varying = set(block.params[1:]) | {y for op in block.ops for y in op.results}
    # What each variable would need kept, if it were had in the cheapest way.
    sources: dict[Var, frozenset[Var]] = {p: frozenset([p]) for p in block.params[1:]}
    kept: set[Var] = {p for p in block.params[1:] if p in wanted}
    is_wanted = set(wanted)
    changing = mark_dependents(block.ops, set(block.params), control=True)

    def cost(variables: frozenset[Var]) -> int:
        return sum(x.type.estimated_size() * x.dtype.itemsize for x in variables - kept)

    for op in block.ops:
        inputs = frozenset().union(*(sources[x] for x in op.inputs() if x in varying))
        is_cheap = isinstance(op.primitive, _CHEAP) and not getattr(op.primitive, "costly", False)
        for y in op.results:
            itself = frozenset([y])
            if any(n in varying or n in block.params for n in y.shape if isinstance(n, Var)):
                if op.effect == Effect.WORLD:
                    raise _ragged_effect(op)
                sources[y] = inputs  # Its size differs from trip to trip, so no tape fits it.
            elif (is_cheap or isinstance(op.primitive, Empty)) and cost(inputs) <= cost(itself):
                sources[y] = inputs
            elif block.params and not inputs and not op.effect and y not in changing:
                sources[y] = inputs  # The same on every trip: it will be moved out of the loop.
            else:
                sources[y] = itself
            if y in is_wanted:
                kept |= sources[y]

    needed = set(wanted)
    recomputed = []
    for op in reversed(block.ops):
        if any(y in needed and y not in kept for y in op.results):
            recomputed.append(op)
            needed.update(op.inputs())
    order = [*block.params[1:], *(y for op in block.ops for y in op.results)]
    return _Plan([x for x in order if x in kept and x in needed], recomputed[::-1])


def _ragged_effect(op: Op) -> TraceError:
    return TraceError(
        "cannot differentiate this loop in reverse mode",
        op.location,
        cause="it calls Python, and its size changes with an enclosing loop or branch",
        fix="use forward mode, or move the call out of the loop",
    )


def _recompute(plan: _Plan, env: dict[Atom, Atom]) -> dict[Atom, Atom]:
    for op in plan.recomputed:
        # An operation may have some results kept; those stand, since their extents are in use.
        already: dict[Atom, Atom] = {y: env[y] for y in op.results if y in env}
        copy_ops([op], env)
        env.update(already)
    return env


def across_loop(op: Op, wanted: Sequence[Var]) -> Callable[[Atom], dict[Atom, Atom]]:
    """Emit a counted loop with tapes. The function returned restores `wanted` for one trip."""
    (body,) = op.blocks
    counter, trips = body.params[0], as_extent(op.operands[0])
    plan = _plan(body, wanted)
    starts = [Tape(x.dtype)(*map(as_atom, (trips, *x.shape))) for x in plan.kept]
    tapes = {x: Var(start.type) for x, start in zip(plan.kept, starts)}
    filled: dict[Var, Atom] = {}

    def keep(variables: Sequence[Var]) -> None:
        # At once, while the value is in cache, and before anything overwrites its memory.
        filled.update((x, write_row(tapes[x], counter, x)) for x in variables if x in tapes)

    with Scope() as scope:
        keep(body.params)
        for inner in body.ops:
            append(inner)
            keep(inner.results)
    ends = [*body.results, *(filled[x] for x in plan.kept)]
    taping = Block([*body.params, *tapes.values()], scope.ops, ends)
    full = [Var(start.type) for start in starts]
    append(Op(op.primitive, [*op.operands, *starts], [*op.results, *full], [taping], op.location))

    def restore(trip: Atom) -> dict[Atom, Atom]:
        rows: dict[Atom, Atom] = {x: read_row(tape, trip) for x, tape in zip(plan.kept, full)}
        return _recompute(plan, {counter: trip, **rows})

    return restore


def across_branch(op: Op, wanted: Sequence[Sequence[Var]]) -> list[Callable[[], dict[Atom, Atom]]]:
    """Emit a branch with more results. The functions returned restore `wanted` for each arm."""
    plans = [_plan(arm, variables) for arm, variables in zip(op.blocks, wanted)]
    outside = {x: Var(x.type) for plan in plans for x in plan.kept}
    arms = []
    for arm, plan in zip(op.blocks, plans):
        with Scope() as scope:
            extra = [x if x in plan.kept else empty(x.shape, x.dtype) for x in outside]
        arms.append(Block((), [*arm.ops, *scope.ops], [*arm.results, *extra]))
    append(Op(op.primitive, op.operands, [*op.results, *outside.values()], arms, op.location))

    def restore(plan: _Plan) -> dict[Atom, Atom]:
        return _recompute(plan, {x: outside[x] for x in plan.kept})

    return [partial(restore, plan) for plan in plans]


def counted(op: Op) -> Op:
    """A loop that may exit, as a counted one: a first run of it finds the number of trips."""
    assert isinstance(op.primitive, Loop)
    if not op.primitive.exits:
        return op
    (body,) = op.blocks
    assert body.effect < Effect.WORLD, "capture does not stage a loop with exits and effects"

    def trip(counter: Atom, *carried: Atom) -> list[Atom]:
        return [*inline(body, [counter, *carried[:-1]]), counter + 1]

    types = [*(p.type for p in body.params), ArrayType((), INT)]
    counting = prune(build(types, trip))
    trips = emit(op.primitive, [*op.operands, as_atom(0)], [counting])[-1]
    return Op(Loop(), [trips, *op.operands[1:]], op.results, op.blocks, op.location)
