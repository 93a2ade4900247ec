"""A linear program, turned into one that writes down which of its entries depend on which.

The result is an ordinary program on arrays of nodes, so its loops run natively.
"""

from __future__ import annotations

from collections.abc import Sequence

from wengert.ir import Atom, Block, Op, Var, as_atom, build, copy_ops, emit, walk
from wengert.primitives.buffers import Update
from wengert.primitives.control import Branch, Loop
from wengert.sparsity.node_rules import apply_rule
from wengert.sparsity.nodes import Nodes
from wengert.transforms.dataflow import mark_dependents


class Graph(Nodes):
    """Emits that program."""

    def of(self, ops: Sequence[Op], seeds: Sequence[Atom], results: Sequence[Atom]) -> list[Atom]:
        """The nodes of `results`. Those of the seeds count from the first, in order."""
        self.linear = mark_dependents(ops, set(seeds))
        self.env.update((seed, self.new(self.shape(seed))) for seed in seeds)
        self._run(ops, is_outermost=True)
        return list(map(self.nodes, results))

    def _run(self, ops: Sequence[Op], is_outermost: bool = False) -> None:
        for op in ops:
            inputs = op.inputs()
            if not op.results or op.results[0] in self.env and not op.blocks and is_outermost:
                continue
            is_linear = not self.linear.isdisjoint(op.results)
            if not is_linear and self.structure.varying.issuperset(op.results):
                continue
            is_apart = not any(x in self.env or x in self.structure.varying for x in inputs)
            if is_outermost and is_apart and not op.blocks:
                continue  # If it is needed, it will be looked at.
            if self.structure.is_ragged(op):
                self.mix(op)
            elif op.blocks:
                self._loop(op) if isinstance(op.primitive, Loop) else self._branch(op)
            elif is_linear:
                apply_rule(self, op)
            else:
                copy_ops([op], self.env)

    def _tracked(self, variables: Sequence[Atom]) -> list[int]:
        varying = self.structure.varying
        return [k for k, x in enumerate(variables) if x in self.linear or x not in varying]

    def _get(self, x: Atom, like: Atom) -> Atom:
        return self.nodes(x) if like in self.linear else self.value(x)

    def _loop(self, op: Op) -> None:
        assert isinstance(op.primitive, Loop)
        (body,), is_undecided = op.blocks, self.structure.is_undecided(op)
        tracked, was_weak = self._tracked(body.params[1:]), self.is_weak
        params, ends = ([xs[k] for k in tracked] for xs in (body.params[1:], body.results))
        starts = [self._get(op.operands[1 + k], p) for k, p in zip(tracked, params)]
        results = [op.results[k] for k in tracked]
        if self.structure.is_endless(op):
            # One trip, with a cycle in the graph, stands for any number.
            carried = [self.new(x.shape) for x in starts]
            self.env.update(zip(params, carried))
            self._run(body.ops)
            for wholes, start, end in zip(carried, starts, ends):
                self.link(wholes, start)
                self.link(wholes, self.nodes(end))
            self.env.update(zip(results, carried))
            return

        def trip(counter: Atom, *carried: Atom) -> list[Atom]:
            self.env.update(zip((body.params[0], *params), (counter, *carried)))
            self.state, self.is_weak = list(carried[len(params) :]), was_weak or is_undecided
            self._run(body.ops)
            found = list(map(self._get, ends, params))
            for k, param in enumerate(params):
                if is_undecided and param in self.linear and _origin(ends[k], body) is not param:
                    found[k] = self.union(found[k], carried[k])
            return [*found, *self.state]

        trips = op.operands[0]
        is_open = trips in self.structure.varying
        trips = as_atom(op.primitive.most or 0) if is_open else self.value(trips)
        operands = [trips, *starts, *self.state]
        block = build([x.type for x in operands], trip)
        finals = emit(Loop() if is_undecided else op.primitive, operands, [block])
        self.state, self.is_weak = list(finals[len(params) :]), was_weak
        self.env.update(
            (y, x) for y, x in zip(results, finals) if y in self.linear or not is_undecided
        )

    def _branch(self, op: Op) -> None:
        tracked = self._tracked(op.results)
        if self.structure.is_undecided(op):
            return self._both_arms(op, tracked)
        state = self.state

        def arm(block: Block) -> Block:
            def body() -> list[Atom]:
                self.state = list(state)
                self._run(block.ops)
                return [*(self._get(block.results[k], op.results[k]) for k in tracked), *self.state]

            return build((), body)

        finals = emit(Branch(), [self.value(op.operands[0])], list(map(arm, op.blocks)))
        self.env.update(zip((op.results[k] for k in tracked), finals))
        self.state = list(finals[len(tracked) :])

    def _both_arms(self, op: Op, tracked: list[int]) -> None:
        """One after the other. Where both write to one buffer, the second goes on from the first,
        since a union of the two would cost the whole buffer."""
        (first, second), was_weak = op.blocks, self.is_weak
        self.is_weak = True
        self._run(first.ops)
        found = {k: self.nodes(first.results[k]) for k in tracked if op.results[k] in self.linear}
        shared = {
            k: origin
            for k in found
            if (origin := _origin(first.results[k], first)) is _origin(second.results[k], second)
            and origin in self.linear
        }
        shared = {k: x for k, x in shared.items() if list(shared.values()).count(x) == 1}
        before = {origin: self.env[origin] for origin in shared.values()}
        self.env.update((origin, found[k]) for k, origin in shared.items())
        self._run(second.ops)
        for k in found:
            other = self.nodes(second.results[k])
            self.env[op.results[k]] = other if k in shared else self.union(found[k], other)
        self.env.update(before)
        self.is_weak = was_weak


def _origin(x: Atom, block: Block) -> Atom:
    """The array of which this is an update, after any number of writes inside the block."""
    inside = {y: op for op in walk(block.ops) for y in op.results}

    def back(x: Atom) -> Atom:
        while isinstance(x, Var) and (op := inside.get(x)):
            k = op.results.index(x)
            if isinstance(op.primitive, Update):
                x = op.operands[0]
            elif isinstance(op.primitive, Loop):
                if back(op.blocks[0].results[k]) is not op.blocks[0].params[1 + k]:
                    break
                x = op.operands[1 + k]
            elif len(origins := {back(arm.results[k]) for arm in op.blocks}) == 1:
                (x,) = origins
            else:
                break
        return x

    return back(x)
