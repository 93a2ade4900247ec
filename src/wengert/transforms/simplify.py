"""The last transform: drop markers and dead code, share equal work, and move it out of loops."""

from collections.abc import Sequence

from wengert.ir import (
    ArrayType,
    Atom,
    Block,
    Composite,
    Const,
    Op,
    Scope,
    Var,
    append,
    current,
    emit,
    located,
    substitute,
)
from wengert.ir.builder import key_of
from wengert.primitives.control import Branch, Loop
from wengert.primitives.effects import Check
from wengert.primitives.structure import is_filled_with
from wengert.transforms.dataflow import prune


def simplify(program: Block) -> Block:
    """An equivalent program for a back end. It is no longer fit to be differentiated."""
    program = prune(program)
    env: dict[Atom, Atom] = {}
    with Scope(_everything) as scope, located(None):
        _rewrite(program.ops, env)
    return prune(Block(program.params, scope.ops, substitute(program.results, env)))


def _everything(_: ArrayType) -> bool:
    return True


def _rewrite(ops: Sequence[Op], env: dict[Atom, Atom]) -> None:
    for op in ops:
        current.location = op.location
        primitive, operands = op.primitive, substitute(op.operands, env)
        results: Sequence[Atom] = ()
        if isinstance(primitive, Loop):
            results = _loop(op, operands, env)
        elif isinstance(primitive, Branch):
            results = _branch(op, operands[0], env)
        elif isinstance(primitive, Check):
            key = (Check, operands[0])
            if not is_filled_with(operands[0], True) and current.scope.lookup(key) is None:
                current.scope.shared[key] = emit(primitive, operands)
        elif isinstance(primitive, Composite):
            with Scope() as scope:
                parts = primitive.for_back_end(*operands) or ()
            _rewrite(scope.ops, env)
            results = substitute(parts, env)
        else:
            simpler = primitive.for_back_end(*operands)
            results = emit(primitive, operands) if simpler is None else simpler
        env.update(zip(op.results, results))


def _branch(op: Op, condition: Atom, env: dict[Atom, Atom]) -> Sequence[Atom]:
    assert isinstance(op.primitive, Branch)
    if isinstance(condition, Const) and not op.primitive.recomputes:
        taken = op.blocks[0 if condition.value else 1]
        _rewrite(taken.ops, env)
        return substitute(taken.results, env)
    arms = []
    for arm in op.blocks:
        with Scope(_everything) as scope:
            _rewrite(arm.ops, env)
        arms.append(Block((), scope.ops, substitute(arm.results, env)))
    current.location = op.location
    return emit(op.primitive, [condition], arms)


def _loop(op: Op, operands: Sequence[Atom], env: dict[Atom, Atom]) -> Sequence[Atom]:
    assert isinstance(op.primitive, Loop)
    (body,) = op.blocks
    trips, *values = operands
    if is_filled_with(trips, 0):
        return values
    changing = [
        k
        for k, (param, end) in enumerate(zip(body.params[1:], body.results))
        if end is not param or (k == 0 and op.primitive.exits)
    ]
    params = [Var(trips.type), *(Var(values[k].type) for k in changing)]
    env.update(zip(body.params[1:], values))
    env.update(zip([body.params[0], *(body.params[1 + k] for k in changing)], params))
    with Scope(_everything) as scope:
        _rewrite(body.ops, env)
    ends = substitute([body.results[k] for k in changing], env)
    inner = Block(params, _hoist(scope.ops, set(params)), ends)
    current.location = op.location
    finals = emit(op.primitive, [trips, *(values[k] for k in changing)], [inner])
    for k, final in zip(changing, finals):
        values[k] = final
    return values


def _hoist(ops: Sequence[Op], varying: set[Var]) -> list[Op]:
    """Emit the operations that are the same on every trip, and return the others."""
    staying = []
    for op in ops:
        # A run-time extent may be valid only behind a check in the loop. Indices are clamped, so
        # anything else is safe to compute even if the loop never runs.
        inputs = op.inputs()
        movable = op.primitive.foldable and not op.effect and not op.blocks
        if movable and all(x.type.is_static for x in (*inputs, *op.results)):
            if not any(x in varying for x in inputs):
                append(op)  # A reverse loop may want it too.
                current.scope.shared.setdefault(key_of(op.primitive, op.operands), op.results)
                continue
        varying.update(op.results)
        staying.append(op)
    return staying
