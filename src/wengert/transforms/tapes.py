"""Running a loop backwards: from tapes of all its trips, or past a budget, from checkpoints."""

import math
from collections.abc import Sequence
from dataclasses import field

from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Block,
    Const,
    Effect,
    Extent,
    Op,
    Scope,
    Var,
    append,
    as_atom,
    as_extent,
    build,
    copy_ops,
    current,
    emit,
    inline,
    parametrised,
    substitute,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, read_row, write_row
from wengert.primitives.control import Loop, loop
from wengert.primitives.structure import Empty
from wengert.primitives.transcendental import sqrt
from wengert.transforms.dataflow import mark_needed, prune
from wengert.transforms.residuals import Residuals, size_in_bytes

DEFAULT_BUDGET = 256 * 2**20  # Bytes of tape for one loop.
_MOST_PADDED_TRIPS = 1 << 16
_LARGE_TRIP = 1024  # Bytes.


@parametrised
class Tape(Empty):
    """An empty buffer with a row for each trip of a loop, to keep a value for the reverse pass."""

    holds_checkpoints: bool = field(default=False, repr=False)


def _tapes(values: Sequence[Atom], rows: Extent, holds_checkpoints: bool = False) -> list[Atom]:
    return [Tape(x.dtype, holds_checkpoints)(*map(as_atom, (rows, *x.shape))) for x in values]


def _without_reports(block: Block) -> Block:
    """Capture stages a loop with exits only if nothing reads what its calls to Python return."""
    if block.effect < Effect.WORLD:
        return block

    ops = [
        Op(op.primitive, op.operands, op.results, [*map(_without_reports, op.blocks)], op.location)
        if op.blocks
        else op
        for op in block.ops
        if op.blocks or op.effect < Effect.WORLD
    ]
    return Block(block.params, ops, block.results)


def counted(op: Op) -> Op:
    """A loop that may exit, as a counted one: a first run of it finds the number of trips."""
    assert isinstance(op.primitive, Loop)
    if not op.primitive.exits:
        return op
    (body,) = op.blocks
    silent = _without_reports(body)

    def trip(counter: Atom, *carried: Atom) -> list[Atom]:
        return [*inline(silent, [counter, *carried[:-1]]), counter + 1]

    types = [*(p.type for p in body.params), ArrayType((), INT)]
    trips = emit(op.primitive, [*op.operands, ZERO], [prune(build(types, trip))])[-1]
    return Op(
        Loop(most=op.primitive.most), [trips, *op.operands[1:]], op.results, op.blocks, op.location
    )


class TapedLoop:
    """Emits a counted loop so that it can be run `backward` later, any number of times."""

    def __init__(self, op: Op, residuals: Residuals, budget: int, is_nested: bool) -> None:
        assert isinstance(op.primitive, Loop)
        self.op, self.residuals, self.most = op, residuals, op.primitive.most
        (self.body,), (self.trips, *starts) = op.blocks, op.operands
        self.segment = self._segment_length(budget, is_nested)
        if self.segment is None:
            # Rows for the most trips there can be make a tape that an outer loop can keep in turn.
            is_padded = is_nested and self.most is not None and self.most <= _MOST_PADDED_TRIPS
            rows = self.most if self.most is not None and is_padded else as_extent(self.trips)
            finals = self._taped(starts, ZERO, self.trips, rows)
        else:
            finals = self._checkpointed(starts)
        self.tapes = finals[len(starts) :]
        # The loop's results stay the variables that they were, for all that refers to them.
        last = current.scope.ops.pop()
        results = [*op.results, *last.results[len(starts) :]]
        append(Op(last.primitive, last.operands, results, last.blocks, op.location))

    def _segment_length(self, budget: int, is_nested: bool) -> Atom | None:
        """Trips between checkpoints, or None to tape them all.

        With b bytes of tape a trip and c of state, k trips between checkpoints need k b + n c / k,
        which is least at k = √(n c / b).
        """
        kept, body = self.residuals.kept, self.body
        if not kept:
            return None
        again = Op(Loop(), self.op.operands, [Var(y.type) for y in self.op.results], [body])
        needed = mark_needed(body.ops, set(kept), effects=False)
        needed.update(y for y, param in zip(again.results, body.params[1:]) if param in needed)
        mark_needed([again], needed, effects=False)
        if any(op.effect == Effect.WORLD and needed.intersection(op.results) for op in body.ops):
            return None  # What Python returned cannot be had again.
        per_trip = max(size_in_bytes(kept), 1)
        ratio = max(size_in_bytes(p for p in body.params[1:] if p in needed), 1) / per_trip
        most = int(self.trips.value) if isinstance(self.trips, Const) else self.most
        if most is not None and (most * per_trip <= budget or 4 * ratio >= most):
            return None
        if isinstance(self.trips, Const):
            return as_atom(math.ceil(math.sqrt(int(self.trips.value) * ratio)))
        if most is None and is_nested and per_trip < _LARGE_TRIP:
            return None  # An inner iteration on a few numbers would pay more than it saves.
        balanced = el.convert(sqrt(el.convert(self.trips, float) * ratio), INT) + 1
        return el.select(self.trips > budget // per_trip, balanced, el.maximum(self.trips, 1))

    def _taped(self, starts: Sequence[Atom], first: Atom, trips: Atom, rows: Extent) -> list[Atom]:
        """Run some trips. Returns the carried values, and then a tape for each kept variable."""
        body, kept = self.body, self.residuals.kept

        def trip(counter: Atom, *carried: Atom) -> list[Atom]:
            env: dict[Atom, Atom] = dict(zip(body.params, (first + counter, *carried)))
            tapes = dict(zip(kept, carried[len(starts) :]))

            def keep(variables: Sequence[Var]) -> None:
                # At once, while the value is in cache, and before anything overwrites its memory.
                tapes.update(
                    (x, write_row(tapes[x], counter, env[x])) for x in variables if x in tapes
                )

            keep(body.params)
            for op in body.ops:
                copy_ops([op], env)
                keep(op.results)
            return [*substitute(body.results, env), *tapes.values()]

        return list(loop(trips, [*starts, *_tapes(kept, rows)], trip, self.most))

    def _segments(self) -> Atom:
        assert self.segment is not None
        return (self.trips + self.segment - 1) // self.segment

    def _span(self, k: Atom) -> tuple[Atom, Atom]:
        """The first trip of a segment, and its number of trips."""
        assert self.segment is not None
        first = k * self.segment
        return first, el.minimum(self.segment, self.trips - first)

    def _checkpointed(self, starts: Sequence[Atom]) -> list[Atom]:
        def segment(k: Atom, *carried: Atom) -> list[Atom]:
            state, checkpoints = carried[: len(starts)], carried[len(starts) :]
            checkpoints = tuple(write_row(tape, k, x) for tape, x in zip(checkpoints, state))
            first, trips = self._span(k)
            ends = loop(trips, state, lambda i, *now: inline(self.body, [first + i, *now]))
            return [*ends, *checkpoints]

        count = self._segments()
        return list(loop(count, [*starts, *_tapes(starts, as_extent(count), True)], segment))

    def backward(self, starts: Sequence[Atom]) -> Sequence[Atom]:
        """Apply the adjoint of each trip to `starts`, last trip first."""
        if self.segment is None:
            return self._untaped(starts, self.tapes, ZERO, self.trips)
        count, rows = self._segments(), as_extent(self.segment)

        def segment(i: Atom, *carried: Atom) -> Sequence[Atom]:
            k = count - 1 - i
            first, trips = self._span(k)
            with Scope() as scope:
                state = [read_row(checkpoints, k) for checkpoints in self.tapes]
                tapes = self._taped(state, first, trips, rows)[len(state) :]
            for op in prune(Block((), scope.ops, tapes), effects=False).ops:
                append(op)
            return self._untaped(carried, tapes, first, trips)

        return loop(count, starts, segment)

    def _untaped(
        self, starts: Sequence[Atom], tapes: Sequence[Atom], first: Atom, trips: Atom
    ) -> Sequence[Atom]:
        tape_of = dict(zip(self.residuals.kept, tapes))

        def trip(i: Atom, *carried: Atom) -> list[Atom]:
            row = trips - 1 - i
            env: dict[Atom, Atom] = {self.body.params[0]: first + row}
            return self.residuals.run_adjoint(carried, lambda x: read_row(tape_of[x], row), env)

        return loop(trips, starts, trip, self.most)
