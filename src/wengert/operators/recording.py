"""One evaluation of a function, recorded so that directions can be pushed or pulled through it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wengert.capture import labelled
from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom, Block, Op, Scope, Var, append, current, inline, walk
from wengert.operators import trees
from wengert.primitives import elementwise as el
from wengert.primitives.effects import WatchNan
from wengert.primitives.ruled import Ruled, Use
from wengert.transforms.batch import batch
from wengert.transforms.forward import jvp
from wengert.transforms.reverse import transpose
from wengert.transforms.strong_zeros import with_strong_zeros

Argnums = int | tuple[int, ...]
Function = Callable[[Sequence[Any]], Any]


def positions(argnums: Argnums, count: int) -> list[int]:
    """`argnums` in a call with `count` positional arguments, counted from the first."""
    wanted = (argnums,) if isinstance(argnums, int) else argnums
    for k in wanted:
        if not -count <= k < count:
            raise TypeError(
                f"cannot differentiate by argument {k}: the call has {count} positional argument(s)"
            )
    found = [k % count for k in wanted]
    if len(set(found)) < len(found):
        raise TypeError(f"argnums={argnums} names one argument twice")
    return found


class Recording:
    """`function(args)`, traced in line. Exactly one of `push` and `adjoint` must follow.

    Values that the function finds in closures or on objects need no special care: they are
    variables of the enclosing program, constant here and perhaps not for an outer derivative.
    """

    def __init__(
        self,
        ev: Evaluator,
        function: Function,
        args: Sequence[Any],
        argnums: Argnums,
        has_aux: bool = False,
        use: Use = Use.ANY,
    ) -> None:
        """`use` tells which of a user's rules will be wanted."""
        self.ev = ev
        args, found = list(args), []
        self.inputs: list[Atom] = []
        for k in positions(argnums, len(args)):
            tree, leaves = trees.flatten(ev, args[k], f"argument {k}")
            if tree.parts != {} and not leaves:
                raise TypeError(
                    f"argument {k} is {trees.describe(args[k])}, "
                    "with no real or complex number to differentiate by"
                )
            # Variables of its own keep this derivative apart from any other by the same values.
            marked = [el.identity(trees.inexact(leaf)) for leaf in leaves]
            args[k] = trees.with_leaves(ev, args[k], map(trees.like, leaves, marked))
            self.inputs += marked
            found.append(tree)
        self.x = found[0] if isinstance(argnums, int) else trees.Tree(tuple, dict(enumerate(found)))
        ev.differentiated.update(self.inputs)

        start = len(current.scope.ops)
        outer, ev.uses = ev.uses, [*ev.uses, use]
        try:
            result, self.aux = function(args), None
        finally:
            ev.uses = outer
        if has_aux:
            parts = trees.children(ev, result) if isinstance(result, tuple | list) else None
            if parts is None or len(parts) != 2:
                raise TypeError(
                    "with has_aux=True the function must return a pair (value, aux), "
                    f"not {trees.describe(result)}"
                )
            result, self.aux = parts.values()
        if result is None:
            raise TypeError("the function returns None, and must return what is differentiated")
        result = labelled.as_result(ev, result)
        self.y, leaves = trees.flatten(ev, result, "the function's result", is_result=True)
        self.value = trees.snapshot(ev, result)
        self.outputs = [trees.inexact(leaf) for leaf in leaves]
        self.ops = ev.take_since(start)
        ev.values_differentiated += self.outputs

    def allows(self, use: Use) -> bool:
        """Whether every rule of the user's serves this mode."""
        rules = (op.primitive for op in walk(self.ops) if isinstance(op.primitive, Ruled))
        return all(isinstance(rule.maps[use], Block) for rule in rules)

    def emit_primal(self) -> None:
        """In place of a derivative."""
        for op in self.ops:
            append(Op(op.primitive, op.operands, op.results, op.blocks, op.location))

    def linearised(self, use: Use) -> tuple[list[Op], list[Var], list[Atom]]:
        seeds = [Var(x.type) for x in self.inputs]
        ops, tangents = jvp(self.ops, dict(zip(self.inputs, seeds)), self.outputs, use)
        return ops, seeds, tangents

    def push(self, directions: Sequence[Atom], size: int | None = None) -> list[Atom]:
        """`J v`. With `size`, for that many directions along a leading axis."""
        ops, seeds, tangents = self.linearised(Use.PUSH)
        return _apply(self.ev, ops, seeds, tangents, directions, size)

    def like_x(self, leaves: Iterable[Any]) -> Any:
        return self.x.build(self.ev, iter(leaves))

    def like_y(self, leaves: Iterable[Any]) -> Any:
        return self.y.build(self.ev, iter(leaves))

    def adjoint(self, use: Use = Use.PULL) -> Block:
        """The transpose of the Jacobian, for `pull`."""
        return transpose(*self.linearised(use), self.ev.hints.memory)


def _apply(
    ev: Evaluator,
    ops: Sequence[Op],
    seeds: Sequence[Var],
    results: Sequence[Atom],
    directions: Sequence[Atom],
    size: int | None,
) -> list[Atom]:
    """Emit a program that is linear in `seeds`, with `directions` in their place."""
    if ev.mode.masked:
        ops = with_strong_zeros(ops, seeds)
    if size is not None:
        results = batch(ops, dict(zip(seeds, directions)), results, size)
    else:
        for seed, direction in zip(seeds, directions):
            append(Op(el.identity, [direction], [seed], (), current.location))
        for op in ops:
            append(op)
    return list(results) if ev.mode.masked else [WatchNan()(y) for y in results]


def apply_linear(
    ev: Evaluator,
    block: Block,
    directions: Sequence[Atom],
    size: int | None = None,
    env: dict[Atom, Atom] | None = None,
) -> list[Atom]:
    """Emit a block that is linear in its parameters. `env` renames the variables that it reads."""
    seeds = [Var(param.type) for param in block.params]
    with Scope() as scope:
        results = inline(block, seeds, env)
    return _apply(ev, scope.ops, seeds, results, directions, size)


def pull(
    ev: Evaluator,
    adjoint: Block,
    weights: Sequence[Atom],
    size: int | None = None,
    env: dict[Atom, Atom] | None = None,
) -> list[Atom]:
    """`Jᴴ w`, which is the conjugate of the transpose applied to the conjugate."""
    conjugates = [el.conjugate(w) for w in weights]
    return [el.conjugate(x) for x in apply_linear(ev, adjoint, conjugates, size, env)]
