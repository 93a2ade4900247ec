"""The pattern of a linear program: which inputs each entry of its results can reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.backends.choice import run_once
from wengert.errors import TraceError
from wengert.ir import INT, ArrayType, Atom, Block, Const, Op, as_extent, build, current, inline
from wengert.primitives.buffers import Concatenate, static_size
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.structure import empty, reshape
from wengert.sparsity import kernels
from wengert.sparsity.graph import Graph
from wengert.sparsity.nodes import SHIFT
from wengert.sparsity.structure import Structure
from wengert.transforms.dataflow import prune
from wengert.transforms.simplify import simplify

_MOST_EDGES = 1 << 28
_MOST_ENTRIES = 1 << 27
_LARGEST_KEPT = 64  # A larger set is not stored, or a chain of growing sums would be quadratic.


def detect(
    structure: Structure, ops: Sequence[Op], seeds: Sequence[Atom], results: Sequence[Atom]
) -> Pattern:
    structure.classify(ops)
    m, n = (sum(static_size(x.shape) for x in side) for side in (results, seeds))
    shape = m, n
    if not m or not n:
        return Pattern(shape, [], [])

    def body(first: Atom, count: Atom, room: Atom) -> list[Atom]:
        graph = Graph(structure, [first, count, empty([as_extent(room)], INT)])
        nodes = [
            reshape(x, [static_size(y.shape)])
            for x, y in zip(graph.of(ops, seeds, results), results)
        ]
        return [*graph.state, Concatenate(0)(*nodes)]

    block = prune(build([ArrayType((), INT)] * 3, body), effects=False)
    known: dict[Atom, Atom] = {x: Const(structure.known(x)) for x in block.free}

    def run(wanted: slice, room: int) -> Sequence[Any]:
        def closed(first: Atom, count: Atom) -> list[Atom]:
            return inline(block, [first, count, Const(room, INT)], dict(known))[wanted]

        program: Block = prune(build([ArrayType((), INT)] * 2, closed), effects=False)
        return run_once(simplify(program), [1, 0])

    nodes, count = map(int, run(slice(2), 0))
    if max(nodes, count) > _MOST_EDGES:
        raise _too_large(f"its inputs are combined {count:,} times, which is too many to follow")
    edges, roots = run(slice(2, 4), count)
    return _pattern(edges, roots, nodes, shape)


def _too_large(cause: str) -> TraceError:
    fix = "pass a known pattern as sparse=, or use products such as pushforward and hvp"
    return TraceError("cannot find this pattern", current.location, cause, fix)


def _pattern(edges: Indices, roots: Indices, nodes: int, shape: tuple[int, int]) -> Pattern:
    part_bits = (1 << SHIFT) - 1
    edges = edges[edges & part_bits != 0]
    edges.sort()
    starts = np.concatenate([[0], np.cumsum(np.bincount(edges >> SHIFT, minlength=nodes))])
    parts = edges & part_bits
    uses = np.bincount(parts, minlength=nodes) + np.bincount(roots, minlength=nodes)
    shared = np.flatnonzero(uses[shape[1] + 1 :] > 1) + shape[1] + 1
    order, room = np.concatenate([shared, roots]), 8 * (len(shared) + len(roots)) + len(edges)
    while True:
        arguments = starts, parts, order, len(shared), shape[1], np.zeros(room, np.int32)
        bounds, found = kernels.run(_reach, *arguments, steps=4 * len(edges) + len(order))
        if bounds[-1] <= min(room, _MOST_ENTRIES):
            break
        if (room := int(bounds[-1])) > _MOST_ENTRIES:
            raise _too_large("it has more than 100 million entries")
    bounds = bounds[len(shared) :]
    rows = np.repeat(np.arange(shape[0]), np.diff(bounds))
    keys = np.sort(rows * shape[1] + found[bounds[0] : bounds[-1]] - 1)
    return Pattern(shape, *np.divmod(keys, shape[1]))


def _reach(
    starts: Indices, parts: Indices, order: Indices, shared: int, inputs: int, found: Indices
) -> tuple[Indices, Indices]:
    """The inputs below each node of `order`, by a search that stops at sets already found.

    The first `shared` nodes are only met on the way, and are given up if their sets are large. If
    `found` is too short, the last bound says how long it should be.
    """
    nodes, room = len(starts) - 1, len(found)
    bounds = np.zeros(len(order) + 1, np.int64)
    stored = np.full(nodes, -1)  # The node's place in `order`, or -2 if its set is large.
    seen = np.full(nodes, -1)
    stack = np.empty(nodes + 1, np.int64)
    for k in range(len(order)):
        end, depth, is_large = bounds[k], np.int64(bounds[k] <= _MOST_ENTRIES), np.False_
        stack[0] = order[k]
        seen[order[k]] = k
        while depth > 0 and not is_large:
            depth -= 1
            node = stack[depth]
            if 0 < node <= inputs:
                found[min(end, room - 1)] = node
                end += 1
            elif stored[node] >= 0:
                for j in range(bounds[stored[node]], bounds[stored[node] + 1]):
                    leaf = found[j]
                    if seen[leaf] != k:
                        seen[leaf] = k
                        found[min(end, room - 1)] = leaf
                        end += 1
            else:
                for j in range(starts[node], starts[node + 1]):
                    if seen[parts[j]] != k:
                        seen[parts[j]] = k
                        stack[depth] = parts[j]
                        depth += 1
            is_large = (k < shared) & ((stored[node] == -2) | (end - bounds[k] > _LARGEST_KEPT))
        if k < shared:
            is_large = is_large | (end >= room)
            stored[order[k]] = -2 if is_large else k
        bounds[k + 1] = bounds[k] if is_large else end
    return bounds, found
