"""Which indices, lengths and conditions a pattern may rest on, and which may be anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.capture.session import Session
from wengert.ir import INT, Atom, Const, Effect, Op, Var, current, walk
from wengert.library.values import pin
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, IndexedUpdate, Read
from wengert.primitives.control import UNBOUNDED, Loop
from wengert.primitives.linear_maps import Matmul
from wengert.primitives.reductions import Extremum, Nonzero
from wengert.primitives.structure import Broadcast, Reshape, Sum, Transpose, is_filled_with
from wengert.transforms.dataflow import deciders, mark_dependents

_POINTWISE = (el.Elementwise, el.Convert, Transpose, Sum, Extremum, Matmul)


def _extents(op: Op) -> set[Atom]:
    return {n for x in (*op.operands, *op.results) for n in x.shape if isinstance(n, Var)}


class Structure:
    """A value is `varying` if it depends on the point, on a draw, or on an enclosing loop's trip.

    Any other that the pattern needs is looked at, and guarded. So is a length that varies, unless
    it counts a mask whose entries are only picked, worked on one by one, and put back: then the
    mask is `assumed` to be all true, which covers every other.
    """

    def __init__(self, session: Session, ops: Sequence[Op], inputs: Sequence[Atom]) -> None:
        self.session, self.inputs = session, inputs
        regions = session.regions()[::-1]
        self.before = [
            op for scope in (session.root, *(r.scope for r in regions)) for op in scope.ops
        ]
        self.roots: set[Atom] = {*inputs, *(x for region in regions for x in region.params)}
        self.assumed: dict[Atom, Atom] = {}
        self.settled: dict[Atom, Any] = {}  # What has been looked at, and must be guarded.
        self.varying: set[Atom] = set()
        self.numeric: set[Atom] = set()
        self._settle_lengths(ops)

    def _settle_lengths(self, ops: Sequence[Op]) -> None:
        self.classify(ops)
        lengths = {n for op in ops for n in _extents(op) if n in self.varying}
        masks = [
            op for op in ops if isinstance(op.primitive, Nonzero) and op.result in self.varying
        ]
        uses = [op for op in walk(ops) if not op.blocks and _extents(op) & lengths]
        uses = [op for op in uses if any(y.is_inexact for y in op.results)]
        are_counts = lengths <= {op.operands[1] for op in masks}
        if are_counts and all(_is_blind(op, lengths) for op in uses):
            for op in masks:
                size = op.operands[0].type.size
                if size is None:
                    break
                self.assumed |= {
                    op.operands[1]: Const(size, INT),
                    op.result: Const(np.arange(size)),
                }
            else:
                return
        self.assumed = {}
        start = len(current.scope.ops)
        current.scope.ops += ops  # A value may need effects, and those run from the program.
        for x in (*lengths, *(op.result for op in masks)):
            self.known(x)
        self.session.take_since(start)

    def classify(self, ops: Sequence[Op]) -> None:
        """Find what varies in `ops`, and what depends on any real number from outside."""
        everything = [*self.before, *ops]
        fixed = {*self.assumed, *self.settled}
        self.varying = set(self.roots)
        self.varying.update(
            y for op in walk(everything) if op.effect == Effect.WORLD for y in op.results
        )
        self.numeric = {x for x in self.session.heap.inputs.params if x.is_inexact}
        mark_dependents(everything, self.numeric, control=True)

        def flow(op: Op, _: set[Atom]) -> list[Var]:
            return [y for y in op.results if y not in fixed]

        lengths = {n for n in self.assumed if not n.shape}
        while True:
            before = len(self.varying)
            mark_dependents(everything, self.varying, flow, control=True)
            self.varying -= fixed
            for op in walk(ops):
                if self.is_undecided(op) or self.is_ragged(op):
                    self.varying.update(y for y in op.results if y not in fixed)
                    if self.is_endless(op):
                        self.varying.update(op.blocks[0].params)
                elif not op.blocks and not isinstance(op.primitive, Nonzero):
                    # What an assumed length is used for, beyond shapes, does not hold for others.
                    if (_extents(op) | set(op.operands)) & lengths and not _is_blind(op, lengths):
                        self.varying.update(op.results)
            if len(self.varying) == before:
                return

    def is_open(self, condition: Atom) -> bool:
        """Whether both of its outcomes count."""
        return condition in self.varying or condition in self.numeric

    def is_undecided(self, op: Op) -> bool:
        """For a branch, or a loop that may run more or fewer trips."""
        if isinstance(op.primitive, Loop):
            return any(x in self.varying for x in deciders(op))
        return bool(op.blocks) and self.is_open(op.operands[0])

    def is_endless(self, op: Op) -> bool:
        """Whether it is a loop with no bound that holds at every point."""
        if not isinstance(op.primitive, Loop) or not self.is_undecided(op):
            return False
        trips = op.operands[0]
        is_unknown = trips in self.varying or is_filled_with(trips, UNBOUNDED)
        return is_unknown and op.primitive.most is None

    def is_ragged(self, op: Op) -> bool:
        """Whether it is a loop or a branch with an array inside whose length varies."""
        inside = (n for block in op.blocks for inner in walk(block.ops) for n in _extents(inner))
        return any(n in self.varying for n in inside)

    def known(self, x: Atom) -> Any:
        if isinstance(x, Const):
            return x.value
        if x not in self.settled:
            self.settled[x] = self.session.peek(x)
        return self.settled[x]

    def guard(self) -> None:
        """Call it once the operations are back in the program."""
        for x in self.settled:
            if x in self.session.heap.inputs.sources:
                self.session.constant(x)
            else:
                self.session.values.known[stopped := el.stop_gradient(x)] = self.settled[x]
                pin(stopped)


def _is_blind(op: Op, lengths: set[Atom]) -> bool:
    """Whether an operation treats the entries along these lengths alike, wherever they stand."""
    primitive, source = op.primitive, op.operands[0]

    def ragged(x: Atom) -> list[object]:
        return [n for n in x.shape if n in lengths]

    if isinstance(primitive, Gather | IndexedUpdate):
        count = len(op.operands) - (1 if isinstance(primitive, Gather) else 2)
        return lengths.isdisjoint(source.shape[primitive.axis :][:count])
    if isinstance(primitive, Reshape):
        return [n for n in source.shape if n != 1] == [n for n in op.result.shape if n != 1]
    if isinstance(primitive, Read):
        starts, _ = primitive.split(op.operands[1:])
        axes = zip(primitive.steps, starts, source.shape)
        is_whole = all(step == 1 and is_filled_with(k, 0) for step, k, n in axes if n in lengths)
        return is_whole and ragged(source) == ragged(op.result) and lengths.isdisjoint(starts)
    if isinstance(primitive, Broadcast):
        return source not in lengths
    if isinstance(primitive, _POINTWISE):
        return lengths.isdisjoint(op.operands)
    return isinstance(primitive, Nonzero)
