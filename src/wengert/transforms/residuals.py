"""What the backward half of a loop or branch needs of its forward half: kept, or recomputed."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from wengert.errors import TraceError
from wengert.ir import Atom, Block, Effect, Op, Var, copy_ops, substitute
from wengert.primitives.buffers import Gather, Read
from wengert.primitives.elementwise import Convert, Elementwise, add
from wengert.primitives.linear_maps import Matmul
from wengert.primitives.structure import Broadcast, Empty, Iota, Reshape, Transpose, is_filled_with
from wengert.transforms.dataflow import mark_dependents

_CHEAP = (Elementwise, Convert, Broadcast, Reshape, Transpose, Iota, Read, Gather, Empty)


class Adjoint(NamedTuple):
    """The transpose of a block. It reads the block's own variables, as free ones."""

    block: Block
    restored: dict[Atom, Atom]  # States of buffers, and where the adjoint has them again.
    origins: list[Atom]  # The earliest state reached, for each buffer that it undoes.


def size_in_bytes(variables: Iterable[Atom]) -> int:
    return sum(x.type.estimated_size() * x.dtype.itemsize for x in variables)


def _is_cheap(op: Op) -> bool:
    """Whether computing an element again takes no longer than its way to memory and back."""
    if isinstance(op.primitive, Matmul):
        terms = op.operands[0].shape[-1]
        return isinstance(terms, int) and terms <= 32 and size_in_bytes(op.results) >= 1 << 18
    return isinstance(op.primitive, _CHEAP) and not getattr(op.primitive, "costly", False)


class Residuals:
    """Chooses, for each variable that an adjoint reads, the way to it that keeps fewest bytes."""

    def __init__(self, forward: Block, adjoint: Adjoint, frugal: bool = False) -> None:
        """A `frugal` choice keeps nothing that can be recomputed, however dearly."""
        self.forward, self.adjoint, self.frugal = forward, adjoint, frugal
        self._order = [*forward.params[1:], *(y for op in forward.ops for y in op.results)]
        self._inner: set[Atom] = set(self._order)
        self._producers = {y: op for op in forward.ops for y in op.results}
        self._restored = dict(adjoint.restored)
        self._forced: set[Atom] = set()
        while too_early := self._choose():
            # What a write overwrote, for one, cannot come from the state that it helps to restore.
            keepable = {x for x in too_early if x not in self._restored and not self._is_ragged(x)}
            self._forced |= keepable
            lost = set() if keepable else set().union(*too_early.values())
            self._restored = {x: y for x, y in self._restored.items() if x not in lost}

    def _choose(self) -> dict[Atom, set[Atom]]:
        """Set `kept`. Returns the variables that would need states before those are restored."""
        forward, wanted = self.forward, set(self.adjoint.block.free)
        changing = mark_dependents(forward.ops, set(forward.params), control=True)
        # What each variable comes from, if it is had in the cheapest way.
        sources: dict[Atom, frozenset[Atom]] = {
            x: frozenset([x]) for x in (*forward.params[1:], *self._restored)
        }
        had: set[Atom] = {*self._restored, *wanted.intersection(sources)}
        for op in forward.ops:
            inputs = frozenset().union(*(sources.get(x, ()) for x in op.inputs()))
            for y in op.results:
                if y in self._restored or y in self._forced:
                    recomputes = False
                elif self._is_ragged(y):
                    if op.effect == Effect.WORLD:
                        raise _ragged_effect(op)
                    recomputes = True
                elif _is_cheap(op):
                    recomputes = self.frugal or size_in_bytes(inputs - had) <= size_in_bytes([y])
                else:  # What is the same on every trip will be moved out of the loop.
                    is_invariant = bool(forward.params) and y not in changing and not op.effect
                    recomputes = is_invariant or (self.frugal and op.effect != Effect.WORLD)
                sources[y] = inputs if recomputes else frozenset([y])
                if y in wanted:
                    had |= sources[y]
        used = frozenset().union(*(sources.get(x, ()) for x in wanted))
        self.kept = [x for x in self._order if x in used and x not in self._restored]

        block, too_early = self.adjoint.block, {}
        defined: set[Atom] = set(block.params)
        uses = [*((op.inputs(), op.results) for op in block.ops), (block.results, ())]
        for reads, results in uses:
            for x in reads:
                states = (s for s in sources.get(x, ()) if s in self._restored)
                if awaited := {s for s in states if self._restored[s] not in defined}:
                    too_early[x] = awaited
            defined.update(results)
        return too_early

    def _is_ragged(self, x: Atom) -> bool:
        """Whether its size is decided in the block, so that nothing outside has room for it."""
        extents = (n for n in x.shape if isinstance(n, Var))
        return any(n in self._inner or n in self.forward.params for n in extents)

    def run_adjoint(
        self, arguments: Sequence[Atom], fetch: Callable[[Var], Atom], env: dict[Atom, Atom]
    ) -> list[Atom]:
        """Emit the adjoint. Each residual is fetched or recomputed just before its first use."""
        block, kept = self.adjoint.block, set(self.kept)
        env.update(zip(block.params, arguments, strict=True))
        supplied = self._inner.union(self._restored)

        def supply(variables: Iterable[Atom]) -> None:
            pending = [x for x in variables if isinstance(x, Var) and x in supplied]
            while pending:
                x = pending.pop()
                if x in env:
                    continue
                if x in kept or x in self._restored:
                    env[x] = fetch(x) if x in kept else env[self._restored[x]]
                    continue
                op = self._producers[x]
                if missing := [z for z in op.inputs() if z in supplied and z not in env]:
                    pending += [x, *missing]
                else:
                    fetched: dict[Atom, Atom] = {y: env[y] for y in op.results if y in env}
                    copy_ops([op], env)
                    env.update(fetched)  # They stand, since they may be in use as extents.

        for op in block.ops:
            supply(op.inputs())
            if op.primitive is add and is_filled_with(env.get(op.operands[0], op.operands[0]), 0):
                env[op.result] = env.get(op.operands[1], op.operands[1])  # The sum was still empty.
            else:
                copy_ops([op], env)
        supply(block.results)
        return substitute(block.results, env)


def _ragged_effect(op: Op) -> TraceError:
    return TraceError(
        "cannot differentiate this loop in reverse mode",
        op.location,
        cause="it calls Python, and its size changes with an enclosing loop or branch",
        fix="use forward mode, or move the call out of the loop",
    )
