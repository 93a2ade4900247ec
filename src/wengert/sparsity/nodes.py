"""Tangents as arrays of *nodes*: integers that stand for sets of inputs. 0 is the empty set.

Moving data moves nodes. Adding makes new ones, with an edge to each part.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wengert.ir import INT, Atom, Const, Op, Shape, as_atom, as_extent
from wengert.library.operands import size_of
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Write
from wengert.primitives.structure import Iota, broadcast, full, kept_axes, reshape
from wengert.sparsity.structure import Structure

SHIFT = 32  # An edge is `whole << SHIFT | part`.


class Nodes:
    """`state` is the next node, the number of edges, and their buffer."""

    def __init__(self, structure: Structure, state: Sequence[Atom]) -> None:
        self.structure, self.state = structure, list(state)
        self.env: dict[Atom, Atom] = dict(structure.assumed)  # Values, and for tangents nodes.
        self.env |= {x: Const(value) for x, value in structure.settled.items()}
        self.linear: set[Atom] = set()
        self.is_weak = False  # A write may not happen, so what it would replace stays too.

    def value(self, x: Atom) -> Atom:
        return self.env.get(x, x)

    def shape(self, x: Atom) -> Shape:
        return tuple(as_extent(self.value(as_atom(n))) for n in x.shape)

    def nodes(self, x: Atom) -> Atom:
        return self.env[x] if x in self.linear else full(self.shape(x), 0, INT)

    def new(self, shape: Shape) -> Atom:
        first, size = self.state[0], size_of(shape)
        self.state[0] = first + as_atom(size)
        return reshape(Iota()(as_atom(size)) + broadcast(first, (size,)), shape) if shape else first

    def link(self, wholes: Atom, parts: Atom) -> None:
        _, count, edges = self.state
        size = size_of(parts.shape)
        packed = el.left_shift(reshape(wholes, parts.shape), SHIFT) | parts
        edges = Write((1,))(edges, reshape(packed, (size,)), count)
        self.state[1:] = count + as_atom(size), edges

    def union(self, *arrays: Atom) -> Atom:
        parts = [x for x in dict.fromkeys(arrays) if not isinstance(x, Const) or x.value.any()]
        if len(parts) < 2:
            return (parts or arrays)[0]
        wholes = self.new(parts[0].shape)
        for part in parts:
            self.link(wholes, part)
        return wholes

    def merged(self, nodes: Atom, axes: Sequence[int]) -> Atom:
        """The union along some axes."""
        kept = kept_axes(nodes, axes)
        if not axes:
            return nodes
        wholes = self.new(tuple(nodes.shape[axis] for axis in kept))
        self.link(broadcast(wholes, nodes.shape, kept), nodes)
        return wholes

    def blurred(self, nodes: Atom, axes: Sequence[int]) -> Atom:
        """The same, at every position along them."""
        return broadcast(self.merged(nodes, axes), nodes.shape, kept_axes(nodes, axes))

    def through(self, rows: np.ndarray, sources: np.ndarray, nodes: Atom, count: int) -> Atom:
        """Row `rows[k]` of the result depends on row `sources[k]` of `nodes`."""
        wholes = self.new((count, *nodes.shape[1:]))
        self.link(Gather(0)(wholes, Const(rows, INT)), Gather(0)(nodes, Const(sources, INT)))
        return wholes

    def mix(self, op: Op) -> None:
        """Each entry of a result may depend on every entry of its own problem."""
        if results := [y for y in op.results if y in self.linear]:
            apart = range(results[0].ndim - 2 if op.primitive.stacks else 0)
            sources = (self.env[x] for x in op.inputs() if x in self.linear)
            whole = self.union(*(self.merged(x, kept_axes(x, apart)) for x in sources))
            self.env.update((y, broadcast(whole, self.shape(y), apart)) for y in results)
