"""Direct assembly: local partial derivatives go straight to their entries, with no colouring.

Terms come forwards from the inputs. Rows come backwards from the results, through whatever only
moves data or has too many terms: a long sum, or the assembly of elements. Where they meet, each
coefficient has a row and a column.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wengert.ir import INT, Atom, Const, Op, Primitive, Scope, append
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import (
    Accumulate,
    Concatenate,
    Gather,
    Read,
    ScatterAdd,
    WindowUpdate,
    Write,
    static,
)
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.structure import (
    Broadcast,
    Reshape,
    Sum,
    Transpose,
    full,
    is_filled_with,
    kept_axes,
    reshape,
    zeros_like,
)
from wengert.sparsity.components import Components
from wengert.sparsity.structure import Structure
from wengert.sparsity.terms import SCALINGS, UNCHANGING, Terms, Unsuited, shape_of
from wengert.transforms.dataflow import mark_dependents, mark_needed

_MOST_OPERATIONS, _MOST_PIECES = 2000, 256


class Rows(NamedTuple):
    """The entry of the result that each entry of a tangent adds to, and with what weight."""

    rows: Indices  # Counted from 1.
    weights: Atom


class Piece(NamedTuple):
    values: Atom
    rows: Indices
    columns: Indices


class Assembly:
    """It raises `Unsuited`, and has then emitted nothing."""

    def __init__(
        self,
        structure: Structure,
        ops: Sequence[Op],
        seeds: Sequence[Atom],
        results: Sequence[Atom],
    ) -> None:
        linear = mark_dependents(ops, set(seeds))
        needed = mark_needed(ops, set(results), effects=False)
        tangents = [op for op in ops if not linear.isdisjoint(op.inputs())]
        if len(tangents) > _MOST_OPERATIONS or any(op.blocks for op in tangents):
            raise Unsuited
        if any(x.is_complex or not x.type.is_static for x in linear & needed):
            raise Unsuited
        self.primal = [op for op in ops if linear.isdisjoint(op.inputs())]
        with Scope() as scope:
            components = Components(linear)
            components.run([op for op in ops if not needed.isdisjoint(op.results)])
            results = list(map(components.whole, results))
        self.linear = mark_dependents(scope.ops, set(seeds))
        self.primal += [op for op in scope.ops if self.linear.isdisjoint(op.results)]
        structure.classify(self.primal)
        tangents = [op for op in scope.ops if not self.linear.isdisjoint(op.results)]
        self.shape = tuple(sum(x.type.estimated_size() for x in xs) for xs in (results, seeds))
        self.pieces: list[Piece] = []
        self._pending: dict[Atom, list[Rows]] = defaultdict(list)
        with Scope() as self.scope:
            self.terms = Terms(structure, seeds, self.linear)
            for op in tangents:
                if len(op.results) == 1:
                    self.terms.visit(op)
            self._meet(tangents, seeds, results)

    def _meet(self, ops: Sequence[Op], seeds: Sequence[Atom], results: Sequence[Atom]) -> None:
        first = 1
        for y in results:
            rows = np.arange(first, first + y.type.estimated_size(), dtype=np.int32)
            self._send(y, rows.reshape(shape_of(y)), full(y.shape, 1, y.dtype))
            first += rows.size
        for op in reversed(ops):
            for y in op.results:
                for given in self._pending.pop(y, ()):
                    if y in self.terms.found and not _only_moves(op):
                        self._take(y, given)
                    else:
                        self._back(op, *given)
        for seed in seeds:
            for given in self._pending.pop(seed, ()):
                self._take(seed, given)

    def _send(self, x: Atom, rows: Indices, weights: Atom) -> None:
        if x in self.linear and rows.any():
            self._pending[x].append(Rows(np.asarray(rows), weights))
            if len(self._pending[x]) + len(self.pieces) > _MOST_PIECES:
                raise Unsuited

    def _take(self, x: Atom, given: Rows) -> None:
        for coefficients, inputs in self.terms.of(x):
            self.pieces.append(Piece(coefficients * given.weights, given.rows, inputs))

    def _back(self, op: Op, rows: Indices, weights: Atom) -> None:
        primitive, (x, *rest) = op.primitive, op.operands

        def move(target: Atom, how: Primitive, *operands: Atom) -> None:
            where = [self.terms.fixed(i) for i in operands]
            moved = how.evaluate(rows, *(i.value for i in where))
            if is_filled_with(weights, 1):
                self._send(target, moved, full(target.shape, 1, weights.dtype))
            else:
                self._send(target, moved, how(weights, *where))

        def extents(like: Atom) -> list[Atom]:
            return [Const(n, INT) for n in shape_of(like)]

        if primitive in (*UNCHANGING, el.add, el.subtract):
            self._send(x, rows, weights)
            if primitive not in UNCHANGING:
                self._send(rest[0], rows, weights if primitive is el.add else -weights)
        elif primitive in SCALINGS:
            (tangent,) = (z for z in op.operands if z in self.linear)
            factors = (weights if z is tangent else z for z in op.operands)
            self._send(tangent, rows, primitive(*factors))
        elif isinstance(primitive, Reshape):
            move(x, primitive, *extents(x))
        elif isinstance(primitive, Transpose):
            move(x, primitive.inverse)
        elif isinstance(primitive, Sum):
            move(x, Broadcast(kept_axes(x, primitive.axes)), *extents(x))
        elif isinstance(primitive, Concatenate):
            start = 0
            for piece in op.operands:
                starts = (Const(start * (axis == primitive.axis), INT) for axis in range(x.ndim))
                move(piece, Read((1,) * x.ndim), *starts, *extents(piece))
                start += static(piece.shape[primitive.axis])
        elif isinstance(primitive, WindowUpdate):
            move(rest[0], Read(primitive.steps), *rest[1:], *extents(rest[0]))
            if not isinstance(primitive, Accumulate):
                corner = (self.terms.fixed(i).value for i in rest[1:])
                rows = primitive.evaluate(rows, np.zeros(shape_of(rest[0]), rows.dtype), *corner)
            self._send(x, rows, weights)
        elif isinstance(primitive, ScatterAdd):
            move(rest[0], Gather(primitive.axis), *rest[1:])
            self._send(x, rows, weights)
        elif isinstance(primitive, Read):
            where = [self.terms.fixed(i) for i in rest[: x.ndim]]
            place = Accumulate(primitive.steps)
            blank = np.zeros(shape_of(x), rows.dtype)
            moved = place.evaluate(blank, rows, *(i.value for i in where))
            self._send(x, moved, place(zeros_like(x), weights, *where))
        else:
            raise Unsuited

    def entries(self, is_symmetric: bool) -> tuple[Pattern, list[tuple[Indices, Indices]]]:
        """The pattern, and for each piece: which of its values count, and in which entry.

        Of a symmetric matrix only the upper triangle counts.
        """
        n, places, keys = self.shape[1], [], [np.empty(0, INT)]
        for _, rows, columns in self.pieces:
            rows, columns = rows.ravel().astype(INT) - 1, columns.ravel() - 1
            places.append(np.flatnonzero((rows >= 0) & (columns >= (rows if is_symmetric else 0))))
            keys.append(rows[places[-1]] * n + columns[places[-1]])
        unique, numbers = np.unique(np.concatenate(keys), return_inverse=True)
        ends = np.cumsum([len(x) for x in places], dtype=INT)
        pattern = Pattern((self.shape[0], n), *np.divmod(unique, max(n, 1)))
        return pattern, list(zip(places, np.split(numbers, ends[:-1])))

    def emit_primal(self) -> None:
        for op in self.primal:
            append(op)

    def values(
        self, shares: list[tuple[Indices, Indices]], wanted: Indices, dtype: np.dtype
    ) -> Atom:
        """Emit the entries with the `wanted` numbers, where -1 gives 0."""
        for op in self.scope.ops:
            append(op)
        stack: list[Atom] = []
        sources, numbers, size = [], [], 0
        last = max((int(x.max(initial=-1)) for _, x in shares), default=-1)
        constants = np.zeros(last + 2, dtype)  # One more than the entries, for the number -1.
        for piece, (places, its_numbers) in zip(self.pieces, shares):
            if isinstance(piece.values, Const):
                np.add.at(constants, its_numbers, piece.values.value.ravel()[places])
            elif len(places):
                stack.append(reshape(el.convert(piece.values, dtype), [piece.rows.size]))
                sources.append(places + size)
                numbers.append(its_numbers)
                size += piece.rows.size
        is_constant = np.ones(len(constants), bool)
        is_constant[np.concatenate([np.empty(0, INT), *numbers])] = False
        numbers.append(np.flatnonzero(is_constant | (constants != 0)))
        table, in_table = np.unique(constants[numbers[-1]], return_inverse=True)
        sources.append(in_table + size)
        whole = Concatenate(0)(*stack, Const(table))
        wanted = wanted % len(constants)
        return _summed(whole, np.concatenate(sources), np.concatenate(numbers), wanted)


def _summed(values: Atom, sources: Indices, numbers: Indices, wanted: Indices) -> Atom:
    """For each wanted number, the sum of the values at the sources that have it. Each has one."""
    order = np.argsort(numbers, kind="stable")
    sources, counts = sources[order], np.bincount(numbers)
    starts = np.cumsum(counts) - counts
    first = Gather(0)(values, Const(sources[starts[wanted]], INT))
    if not (further := counts[wanted] - 1).any():
        return first
    entries = np.repeat(np.arange(len(wanted)), further)
    steps = np.arange(len(entries)) + (starts[wanted] + 1 + further - np.cumsum(further))[entries]
    return ScatterAdd(0)(first, Gather(0)(values, Const(sources[steps], INT)), Const(entries, INT))


def _only_moves(op: Op) -> bool:
    """Whether rows should pass through, so that its terms need never be moved."""
    moves = Reshape, Transpose, Concatenate, Write
    return op.primitive in UNCHANGING or isinstance(op.primitive, moves)
