"""Emitting operations into the current scope, with constant folding and local rewrites."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np

from wengert.errors import Location
from wengert.ir.program import ArrayType, Atom, Block, Const, Op, Var

if TYPE_CHECKING:
    from wengert.ir.primitive import Primitive

LARGEST_FOLDED = 1 << 16  # Elements. Beyond this, computing is cheaper than storing.


class _Current(threading.local):
    scope: Scope
    location: Location | None = None


current = _Current()


class Scope:
    """A block under construction: `with Scope() as scope` collects operations in `scope.ops`.

    Where `shares` accepts a type, an operation equal to an earlier one reuses its result.
    """

    def __init__(self, shares: Callable[[ArrayType], bool] | None = None) -> None:
        self.ops: list[Op] = []
        self.shares = shares
        self.shared: dict[Hashable, Sequence[Atom]] = {}
        self.parent: Scope | None = None
        self.is_open = False

    def __enter__(self) -> Self:
        self.parent = getattr(current, "scope", None)
        current.scope = self
        self.is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        if self.parent is None:
            del current.scope
        else:
            current.scope = self.parent

    def lookup(self, key: Hashable) -> Sequence[Atom] | None:
        scope: Scope | None = self
        while scope is not None and scope.shares is self.shares:
            if key in scope.shared:
                return scope.shared[key]
            scope = scope.parent
        return None


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Attribute the operations emitted inside to this line."""
    outer, current.location = current.location, location
    try:
        yield
    finally:
        current.location = outer


def append(op: Op) -> None:
    current.scope.ops.append(op)


def emit(
    primitive: Primitive, operands: Sequence[Atom], blocks: Sequence[Block] = ()
) -> Sequence[Atom]:
    """Apply a primitive, and return its results."""
    if blocks:
        types = primitive.result_types(*operands, *blocks)  # type: ignore[arg-type]
        return _record(primitive, operands, types, blocks)
    types = primitive.result_types(*operands)
    if not types or primitive.effect:
        return _record(primitive, operands, types)
    simpler = primitive.simplify(*operands)
    if simpler is not None:
        return (simpler,)
    values = [x.value for x in operands if isinstance(x, Const)]
    if len(values) == len(operands) and primitive.foldable:
        largest = max(
            [LARGEST_FOLDED, *(v.size if v.dtype.kind in "iu" else v.nbytes // 8 for v in values)]
        )
        if all(t.estimated_size() <= largest for t in types):
            with np.errstate(all="ignore"):
                return [Const(y, t.dtype) for y, t in zip(primitive.evaluate_all(*values), types)]
    scope = current.scope
    if scope.shares is None or not primitive.foldable or not all(map(scope.shares, types)):
        return _record(primitive, operands, types)
    key = key_of(primitive, operands)
    results = scope.lookup(key)
    if results is None:
        results = scope.shared[key] = _record(primitive, operands, types)
    return results


def key_of(primitive: Primitive, operands: Sequence[Atom]) -> Hashable:
    """Equal for operations that can share their results."""
    return primitive, *(x.key() if isinstance(x, Const) else x for x in operands)


def _record(
    primitive: Primitive,
    operands: Sequence[Atom],
    types: Sequence[ArrayType],
    blocks: Sequence[Block] = (),
) -> Sequence[Atom]:
    op = Op(primitive, operands, [Var(t) for t in types], blocks, current.location)
    current.scope.ops.append(op)
    return op.results


def define(result: Var, primitive: Primitive, *operands: Atom) -> None:
    """Give a variable whose operation was taken out a new one, so that its readers stand."""
    append(Op(primitive, operands, [result], (), current.location))


def build(
    types: Iterable[ArrayType],
    body: Callable[..., Sequence[Atom]],
    shares: Callable[[ArrayType], bool] | None = None,
) -> Block:
    """The block of what `body` emits when it is called with parameters of these types."""
    params = [Var(t) for t in types]
    with Scope(shares) as scope:
        results = body(*params)
    return Block(params, scope.ops, results)


def substitute(atoms: Iterable[Atom], env: dict[Atom, Atom]) -> list[Atom]:
    return [env.get(x, x) for x in atoms]


def copy_ops(ops: Iterable[Op], env: dict[Atom, Atom]) -> None:
    """Emit `ops` again, reading operands through `env` and entering their results in it."""
    with located(current.location):
        for op in ops:
            current.location = op.location
            operands = substitute(op.operands, env)
            blocks = [_copy_block(block, operands, env) for block in op.blocks]
            env.update(zip(op.results, emit(op.primitive, operands, blocks)))


def _copy_block(block: Block, operands: Sequence[Atom], env: dict[Atom, Atom]) -> Block:
    # A block that has parameters takes the types of its operation's operands.
    types = [x.type for x in operands] if block.params else []
    return build(types, lambda *params: inline(block, params, env))


def inline(
    block: Block, arguments: Sequence[Atom], env: dict[Atom, Atom] | None = None
) -> list[Atom]:
    """Emit a copy of a block, applied to `arguments`."""
    env = {} if env is None else env
    env.update(zip(block.params, arguments, strict=True))
    copy_ops(block.ops, env)
    return substitute(block.results, env)
