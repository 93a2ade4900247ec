"""Arrays with a short last axis, such as points in space, as one array for each component.

The long axis then runs in vector lanes, and each component has only the terms that it needs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from wengert.ir import INT, Atom, Const, Op, as_atom, copy_ops
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import (
    ZERO,
    Concatenate,
    Gather,
    Read,
    ScatterAdd,
    WindowUpdate,
    static,
)
from wengert.primitives.linear_maps import Matmul
from wengert.primitives.sparse_products import RowReduction, SparseMatmul
from wengert.primitives.structure import (
    Broadcast,
    Reshape,
    Sum,
    Transpose,
    broadcast,
    full,
    reshape,
)

LONGEST_SPLIT = 16
_CHEAP = (el.Elementwise, el.Convert, Broadcast, Reshape, Transpose, Read, Concatenate)


def _is_bundle(x: Atom) -> bool:
    if x.ndim < 2 or not (size := x.type.size):
        return False
    return static(x.shape[-1]) <= min(LONGEST_SPLIT, math.sqrt(size) / 2)


def entry_along(x: Atom, axis: int, k: int) -> Atom:
    """`x[..., k, ...]`."""
    steps = tuple(int(a != axis) for a in range(x.ndim))
    starts = (as_atom(k) if a == axis else ZERO for a in range(x.ndim))
    return Read(steps)(x, *starts, *(as_atom(n) for a, n in enumerate(x.shape) if a != axis))


def _weighted_sum(parts: Sequence[Atom], weights: Sequence[Atom]) -> Atom:
    return reduce(el.add, (p * broadcast(w, p.shape) for p, w in zip(parts, weights)))


class Components:
    """Emits the `linear` operations again, with what they need. The others stay as they are."""

    def __init__(self, linear: set[Atom]) -> None:
        self.linear = linear
        self.env: dict[Atom, Atom] = {}
        self.parts: dict[Atom, list[Atom]] = {}

    def whole(self, x: Atom) -> Atom:
        if x in self.parts and x not in self.env and x in self.linear:
            pieces = (reshape(part, (*part.shape, 1)) for part in self.parts[x])
            self.env[x] = Concatenate(x.ndim - 1)(*pieces)
        return self.env.get(x, x)

    def _of(self, x: Atom) -> list[Atom]:
        if x not in self.parts:
            whole = self.whole(x)
            self.parts[x] = [entry_along(whole, x.ndim - 1, k) for k in range(static(x.shape[-1]))]
        return self.parts[x]

    def run(self, ops: Sequence[Op]) -> None:
        for op in ops:
            is_linear = not self.linear.isdisjoint(op.results)
            is_simple = len(op.results) == 1 and not op.blocks
            if is_simple and all(x.type.is_static for x in op.inputs()):
                if _is_bundle(op.result) and (parts := self._split(op)) is not None:
                    self.parts[op.result] = parts
                    continue
                if (found := self._joined(op, is_linear)) is not None:
                    self.env[op.result] = found
                    continue
            is_renamed = any(x in self.env for x in op.operands)
            if is_linear or (is_renamed and isinstance(op.primitive, _CHEAP)):
                self.env.update((x, self.whole(x)) for x in op.inputs() if x in self.parts)
                copy_ops([op], self.env)

    def _split(self, op: Op) -> list[Atom] | None:
        """The components of a result."""
        primitive, y, (x, *rest) = op.primitive, op.result, op.operands
        last, count = y.ndim - 1, static(y.shape[-1])
        if isinstance(primitive, el.Elementwise | el.Convert):
            return [primitive(*operands) for operands in zip(*map(self._of, op.operands))]
        if isinstance(primitive, Broadcast):
            if last not in primitive.axes:
                return [broadcast(self.whole(x), y.shape[:-1], primitive.axes)] * count
            return [broadcast(part, y.shape[:-1], primitive.axes[:-1]) for part in self._of(x)]
        if isinstance(primitive, Reshape):
            if count == 1:
                return [reshape(self._flat(x), y.shape[:-1])]
            if x.shape[-1:] == (count,):
                return [reshape(p, y.shape[:-1]) for p in self._of(x)]
        if isinstance(primitive, Concatenate):
            if primitive.axis == last:
                return [part for piece in op.operands for part in self._of(piece)]
            return [primitive(*pieces) for pieces in zip(*map(self._of, op.operands))]
        if isinstance(primitive, Gather) and primitive.axis + len(rest) < x.ndim:
            return [primitive(part, *map(self.whole, rest)) for part in self._of(x)]
        if isinstance(primitive, Sum) and x.ndim - 1 not in primitive.axes:
            return list(map(primitive, self._of(x)))
        if isinstance(primitive, Read) and _is_bundle(x) and primitive.steps[-1]:
            starts, sizes = primitive.split(list(map(self.whole, rest)))
            if isinstance(starts[-1], Const):
                chosen = self._of(x)[int(starts[-1].value) :: primitive.steps[-1]][:count]
                return [Read(primitive.steps[:-1])(p, *starts[:-1], *sizes[:-1]) for p in chosen]
        if isinstance(primitive, WindowUpdate) and isinstance(rest[-1], Const):
            parts, step = list(self._of(x)), primitive.steps[-1]
            update = type(primitive)(primitive.steps[:-1])
            for k, new in enumerate(self._of(rest[0]) if step else [self.whole(rest[0])]):
                at = int(rest[-1].value) + k * step
                parts[at] = update(parts[at], new, *map(self.whole, rest[1:-1]))
            return parts
        if isinstance(primitive, Matmul) and x.ndim == 2 and _is_bundle(x):
            rows = [entry_along(self.whole(rest[0]), 0, k) for k in range(static(x.shape[-1]))]
            columns = ([entry_along(row, 0, j) for row in rows] for j in range(count))
            return [_weighted_sum(self._of(x), column) for column in columns]
        return None

    def _flat(self, x: Atom) -> Atom:
        return self.parts[x][0] if len(self.parts.get(x, ())) == 1 else self.whole(x)

    def _joined(self, op: Op, is_linear: bool) -> Atom | None:
        """A result that is no bundle, from components; or in simpler operations."""
        primitive, y, x = op.primitive, op.result, op.operands[0]
        if isinstance(primitive, Reshape) and len(self.parts.get(x, ())) == 1:
            return reshape(self._flat(x), y.shape)
        if isinstance(primitive, Sum) and _is_bundle(x) and primitive.axes[-1:] == (x.ndim - 1,):
            return Sum(primitive.axes[:-1])(reduce(el.add, self._of(x)))
        if isinstance(primitive, Read) and _is_bundle(x) and not primitive.steps[-1]:
            starts, sizes = primitive.split(list(map(self.whole, op.operands[1:])))
            if isinstance(starts[-1], Const):
                part = self._of(x)[int(starts[-1].value)]
                return Read(primitive.steps[:-1])(part, *starts[:-1], *sizes)
        is_vector = y.shape[1:] in ((), (1,))
        if is_linear and is_vector and isinstance(primitive, RowReduction | SparseMatmul):
            pattern, terms = primitive.pattern, self.whole(x)
            if isinstance(primitive, SparseMatmul):
                vector = reshape(self._flat(op.operands[1]), pattern.shape[1:])
                terms = terms * Gather(0)(vector, Const(pattern.columns, INT))
            zeros = full(pattern.shape[:1], 0, y.dtype)
            return reshape(ScatterAdd(0)(zeros, terms, Const(pattern.rows, INT)), y.shape)
        return None
