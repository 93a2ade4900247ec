"""Fewer and larger matrix products.

    (A B)ᵀ = Bᵀ Aᵀ              BLAS reads a transpose for nothing, and writing one is dear.
    Σₜ Aₜᵀ Bₜ = [Aₜ]ᵀ [Bₜ]      A loop that adds up thin products stacks their factors instead.

The second is the gradient of a matrix that every step of a recurrence applies.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from wengert.ir import (
    Atom,
    Block,
    Const,
    Op,
    Scope,
    build,
    current,
    emit,
    located,
    substitute,
    walk,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static, write_row
from wengert.primitives.control import Loop
from wengert.primitives.linear_maps import Matmul, flip_of, matmul, matrix_transpose
from wengert.primitives.structure import Transpose, empty, producer, reshape
from wengert.transforms.dataflow import prune

_MOST_STACKED = 1 << 25  # Bytes.
_FEWEST_ENTRIES = 1024  # A smaller sum stays in the nearest cache.


def merge_products(program: Block) -> Block:
    ops = list(walk(program.ops))
    if not any(isinstance(op.primitive, Matmul) for op in ops):
        return program
    blocks = [program, *(block for op in ops for block in op.blocks)]
    uses = Counter(
        [*(x for op in ops for x in op.operands), *(y for b in blocks for y in b.results)]
    )
    merger = _Merger(uses)
    with Scope() as scope, located(None):
        merger.copy(program.ops)
    return prune(Block(program.params, scope.ops, substitute(program.results, merger.env)))


class _Sum(NamedTuple):
    """A carried value to which each trip adds `left @ right`."""

    position: int
    left: Atom
    right: Atom
    is_transposed: bool

    def factors(self) -> list[tuple[Atom, bool]]:
        """The two that are stacked, and whether each must be transposed to have the inner rows."""
        flip = flip_of(self.left)
        left = (flip.operands[0], False) if flip else (self.left, True)
        return [left, (self.right, False)][:: -1 if self.is_transposed else 1]


class _Merger:
    def __init__(self, uses: Counter[Atom]) -> None:
        self.uses = uses
        self.env: dict[Atom, Atom] = {}

    def _product(self, x: Atom, among: Sequence[Op]) -> tuple[Op, bool] | None:
        """The product that `x` is, or is the transpose of, if nothing else needs that."""
        flip = flip_of(x)
        y = flip.operands[0] if flip else x
        op = producer(y, Matmul)
        return (op, flip is not None) if op and self.uses[y] == 1 and op in among else None

    def copy(self, ops: Sequence[Op]) -> None:
        for op in ops:
            current.location = op.location
            operands = substitute(op.operands, self.env)
            found = isinstance(op.primitive, Transpose) and self._product(op.result, ops)
            if found:
                factors = substitute(found[0].operands[::-1], self.env)
                results: Sequence[Atom] = [matmul(*map(matrix_transpose, factors))]
            elif sums := self._sums(op):
                results = self._stacking(op, operands, sums)
            else:
                blocks = [self._block(block, operands) for block in op.blocks]
                current.location = op.location
                results = emit(op.primitive, operands, blocks)
            self.env.update(zip(op.results, results))

    def _inlined(self, block: Block, params: Sequence[Atom]) -> list[Atom]:
        self.env.update(zip(block.params, params))
        self.copy(block.ops)
        return substitute(block.results, self.env)

    def _block(self, block: Block, operands: Sequence[Atom]) -> Block:
        types = [x.type for x in operands] if block.params else []
        return build(types, lambda *params: self._inlined(block, params))

    def _sums(self, op: Op) -> list[_Sum]:
        if not isinstance(op.primitive, Loop) or op.primitive.exits:
            return []
        (body,), trips = op.blocks, op.operands[0]
        sums, room = [], _MOST_STACKED
        for k, (param, end) in enumerate(zip(body.params[1:], body.results)):
            addition = producer(end, el.add)
            if not (addition and isinstance(trips, Const) and param in addition.operands):
                continue
            term = addition.operands[addition.operands[0] is param]
            is_private = self.uses[param] == self.uses[end] == self.uses[term] == 1
            if not (is_private and end.ndim == 2 and (found := self._product(term, body.ops))):
                continue
            left, right = found[0].operands
            if not (left.type.is_static and right.type.is_static):
                continue
            stacked, entries = (left.type.size or 0) + (right.type.size or 0), end.type.size or 0
            size = int(trips.value) * stacked * end.dtype.itemsize
            if entries >= _FEWEST_ENTRIES and 0 < stacked <= 2 * entries and 0 < size <= room:
                sums.append(_Sum(k, left, right, found[1]))
                room -= size
        return sums

    def _stacking(self, op: Op, operands: Sequence[Atom], sums: list[_Sum]) -> list[Atom]:
        (body,), count = op.blocks, len(op.operands)
        trips = int(op.operands[0].value)  # type: ignore[attr-defined]
        factors = list(dict.fromkeys(factor for found in sums for factor in found.factors()))
        stacks = [empty((trips, *x.shape[:: -1 if flips else 1]), x.dtype) for x, flips in factors]

        def trip(*params: Atom) -> list[Atom]:
            ends = self._inlined(body, params[:count])
            for found in sums:
                ends[found.position] = params[1 + found.position]
            rows = substitute([x for x, _ in factors], self.env)
            rows = [matrix_transpose(x) if flips else x for x, (_, flips) in zip(rows, factors)]
            return ends + [write_row(x, params[0], row) for x, row in zip(params[count:], rows)]

        block = build([x.type for x in (*operands, *stacks)], trip)
        current.location = op.location
        results = list(emit(op.primitive, [*operands, *stacks], [block]))
        tall = [reshape(x, (trips * static(x.shape[1]), x.shape[2])) for x in results[count - 1 :]]
        for found in sums:
            first, second = (tall[factors.index(factor)] for factor in found.factors())
            results[found.position] = operands[1 + found.position] + matmul(
                matrix_transpose(first), second
            )
        return results
