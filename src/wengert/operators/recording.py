"""One evaluation of a function, recorded so that directions can be pushed or pulled through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom, Block, Op, Scope, Var, append, current, inline
from wengert.library.operands import atom
from wengert.operators import trees
from wengert.primitives import elementwise as el
from wengert.primitives.effects import WatchNan
from wengert.transforms.batch import batch
from wengert.transforms.forward import jvp
from wengert.transforms.reverse import transpose
from wengert.transforms.strong_zeros import with_strong_zeros

Argnums = int | tuple[int, ...]
Function = Callable[[Sequence[Any]], Any]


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
    ) -> None:
        self.ev = ev
        args, found = list(args), []
        self.inputs: list[Atom] = []
        for k in (argnums,) if isinstance(argnums, int) else argnums:
            if not -len(args) <= k < len(args):
                raise TypeError(
                    f"cannot differentiate by argument {k}: the call has {len(args)} positional argument(s)"
                )
            tree, leaves = trees.flatten(ev, args[k], f"argument {k}")
            if tree.parts != {} and not leaves:
                raise TypeError(
                    f"argument {k} is a {_describe(args[k])}, with no real or complex number to differentiate by"
                )
            marked = [el.identity(trees.inexact(leaf)) for leaf in leaves]
            args[k] = trees.with_leaves(ev, args[k], list(map(trees.like, leaves, marked)))
            self.inputs += marked
            found.append(tree)
        self.x = found[0] if isinstance(argnums, int) else trees.Tree(tuple, dict(enumerate(found)))
        ev.differentiated.update(self.inputs)

        start = len(current.scope.ops)
        result, self.aux = function(args), None
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    f"with has_aux=True the function must return a pair, not a {_describe(result)}"
                )
            result, self.aux = result
        self.y, leaves = trees.flatten(ev, result, "the function's result")
        self.value = trees.with_leaves(
            ev, result, [trees.like(leaf, atom(leaf)) for leaf in leaves]
        )
        self.outputs = [trees.inexact(leaf) for leaf in leaves]
        self._ops = ev.take_since(start)

    def _linearised(self) -> tuple[list[Op], list[Var], list[Atom]]:
        seeds = [Var(x.type) for x in self.inputs]
        ops, tangents = jvp(self._ops, dict(zip(self.inputs, seeds)), self.outputs)
        return ops, seeds, tangents

    def push(self, directions: Sequence[Atom], size: int | None = None) -> list[Atom]:
        """`J v`. With `size`, for that many directions along a leading axis."""
        ops, seeds, tangents = self._linearised()
        return _apply(self.ev, ops, seeds, tangents, directions, size)

    def adjoint(self) -> Block:
        """The transpose of the Jacobian, for `pull`."""
        return transpose(*self._linearised())


def _describe(value: Any) -> str:
    dtype = (
        f" of {value.dtype}"
        if kinds.type_of(value).__name__ == "ndarray" and trees.is_numeric(value)
        else ""
    )
    return kinds.type_of(value).__name__ + dtype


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
    return list(
        map(el.conjugate, apply_linear(ev, adjoint, list(map(el.conjugate, weights)), size, env))
    )
