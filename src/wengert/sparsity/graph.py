"""A linear program, turned into one that writes down which of its entries depend on which.

Each tangent becomes an array of *nodes*: integers that stand for sets of inputs. 0 is the empty
set. Moving data moves nodes. Adding makes new ones, with an edge to each part. The result is an
ordinary program, so its loops run natively.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from wengert.ir import (
    INT,
    Atom,
    Block,
    Const,
    Op,
    Primitive,
    Shape,
    Var,
    as_atom,
    build,
    copy_ops,
    emit,
)
from wengert.library.operands import size_of
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import (
    Concatenate,
    Gather,
    IndexedUpdate,
    Read,
    Scatter,
    Update,
    WindowUpdate,
    Write,
)
from wengert.primitives.control import Branch, Loop
from wengert.primitives.effects import WatchNan
from wengert.primitives.linear_maps import Matmul, matrix_transpose
from wengert.primitives.reductions import AlongAxis, CumulativeSum, delayed
from wengert.primitives.sparse_products import (
    FirstFactor,
    RowReduction,
    SampledMatmul,
    SparseMatmul,
    SparseProduct,
)
from wengert.primitives.structure import (
    Broadcast,
    Iota,
    Reshape,
    Sum,
    Transpose,
    broadcast,
    full,
    kept_axes,
    reshape,
)
from wengert.sparsity.structure import Structure
from wengert.transforms.dataflow import mark_dependents

SHIFT = 32  # An edge is `whole << SHIFT | part`.


class Graph:
    """Emits the program. `state` is the next node, the number of edges, and their buffer."""

    def __init__(self, structure: Structure, state: Sequence[Atom]) -> None:
        self.structure, self.state = structure, list(state)
        self.env: dict[Atom, Atom] = dict(structure.assumed)  # Values, and for tangents nodes.
        self.env |= {x: Const(value) for x, value in structure.settled.items()}
        self.linear: set[Atom] = set()
        self.is_weak = False  # A write may not happen, so what it would replace stays too.

    def of(self, ops: Sequence[Op], seeds: Sequence[Atom], results: Sequence[Atom]) -> list[Atom]:
        """The nodes of `results`. Those of the seeds count from the first, in order."""
        self.linear = mark_dependents(ops, set(seeds))
        self.env.update((seed, self._new(self._shape(seed))) for seed in seeds)
        self._run(ops, is_outermost=True)
        return list(map(self._nodes, results))

    def _value(self, x: Atom) -> Atom:
        return self.env.get(x, x)

    def _shape(self, x: Atom) -> Shape:
        found = (self._value(as_atom(n)) for n in x.shape)
        return tuple(int(n.value) if isinstance(n, Const) else n for n in found)  # type: ignore[misc]

    def _nodes(self, x: Atom) -> Atom:
        return self.env[x] if x in self.linear else full(self._shape(x), 0, INT)

    def _new(self, shape: Shape) -> Atom:
        first, size = self.state[0], size_of(shape)
        self.state[0] = first + as_atom(size)
        return reshape(Iota()(as_atom(size)) + broadcast(first, (size,)), shape) if shape else first

    def _link(self, wholes: Atom, parts: Atom) -> None:
        _, count, edges = self.state
        size, packed = (
            size_of(parts.shape),
            el.left_shift(reshape(wholes, parts.shape), SHIFT) | parts,
        )
        edges = Write((1,))(edges, reshape(packed, (size,)), count)
        self.state[1:] = count + as_atom(size), edges

    def _union(self, *arrays: Atom) -> Atom:
        parts = [
            x for x in dict.fromkeys(arrays) if not (isinstance(x, Const) and not x.value.any())
        ]
        if len(parts) < 2:
            return (parts or arrays)[0]
        wholes = self._new(parts[0].shape)
        for part in parts:
            self._link(wholes, part)
        return wholes

    def _merged(self, nodes: Atom, axes: Sequence[int]) -> Atom:
        """The union along some axes."""
        kept = kept_axes(nodes, axes)
        if not axes:
            return nodes
        wholes = self._new(tuple(nodes.shape[axis] for axis in kept))
        self._link(broadcast(wholes, nodes.shape, kept), nodes)
        return wholes

    def _blurred(self, nodes: Atom, axes: Sequence[int]) -> Atom:
        """The same, at every position along them."""
        return broadcast(self._merged(nodes, axes), nodes.shape, kept_axes(nodes, axes))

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
                self._mixture(op)
            elif op.blocks:
                self._loop(op) if isinstance(op.primitive, Loop) else self._branch(op)
            elif is_linear:
                self._linear(op)
            else:
                copy_ops([op], self.env)

    def _linear(self, op: Op) -> None:
        for kinds, rule in _RULES:
            if isinstance(op.primitive, kinds):
                self.env[op.result] = rule(self, op)
                return
        self._mixture(op)

    def _mixture(self, op: Op) -> None:
        """Each entry of a result may depend on every entry of its own problem."""
        if results := [y for y in op.results if y in self.linear]:
            apart = range(results[0].ndim - 2 if op.primitive.stacks else 0)
            sources = (self.env[x] for x in op.inputs() if x in self.linear)
            whole = self._union(*(self._merged(x, kept_axes(x, apart)) for x in sources))
            self.env.update((y, broadcast(whole, self._shape(y), apart)) for y in results)

    # Operations.

    def _elementwise(self, op: Op) -> Atom:
        primitive, operands = op.primitive, op.operands
        if primitive is el.select and not self.structure.is_open(operands[0]):
            return el.select(self._value(operands[0]), *map(self._nodes, operands[1:]))
        nodes = self._union(*(self.env[x] for x in operands if x in self.linear))
        if primitive in (el.multiply, el.scale):
            for factor in operands:
                if isinstance(factor, Const) and not factor.value.all():
                    nodes = el.select(el.not_equal(factor, 0), nodes, 0)
        return nodes

    def _moved(self, op: Op) -> Atom:
        if isinstance(op.primitive, Concatenate):
            return op.primitive(*map(self._nodes, op.operands))
        return op.primitive(self.env[op.operands[0]], *map(self._value, op.operands[1:]))

    def _where(self, op: Op) -> tuple[list[int], list[Atom]]:
        """The axes along which a read or a write may be anywhere, and its place along the rest."""
        primitive, x = op.primitive, op.operands[0]
        where = op.operands[2 if isinstance(primitive, Update) else 1 :]
        first = primitive.axis if isinstance(primitive, Gather | IndexedUpdate) else 0
        indices = where[: x.ndim] if isinstance(primitive, Read) else where
        loose = [first + k for k, i in enumerate(indices) if i in self.structure.varying]
        return loose, [
            full(self._shape(i), 0, INT) if i in self.structure.varying else self._value(i)
            for i in where
        ]

    def _read(self, op: Op) -> Atom:
        loose, where = self._where(op)
        if isinstance(op.primitive, Read):
            steps = tuple(
                abs(s) if axis in loose else s for axis, s in enumerate(op.primitive.steps)
            )
            return Read(steps)(self._blurred(self.env[op.operands[0]], loose), *where)
        return op.primitive(self._blurred(self.env[op.operands[0]], loose), *where)

    def _update(self, op: Op) -> Atom:
        primitive, (loose, where) = op.primitive, self._where(op)
        old, given = map(self._nodes, op.operands[:2])
        if isinstance(primitive, WindowUpdate):
            steps = tuple(abs(s) if axis in loose else s for axis, s in enumerate(primitive.steps))
            put: Primitive = Write(steps)
            take: Primitive = Read(steps)
            part = [*where, *map(as_atom, given.shape)]
        else:
            assert isinstance(primitive, IndexedUpdate)
            put, take, part = Scatter(primitive.axis), Gather(primitive.axis), where
        is_assumed = any(n in self.structure.assumed for n in op.operands[1].shape)
        if not (loose or self.is_weak or is_assumed or getattr(primitive, "adds", False)):
            return put(old, given, *where)
        target = full(old.shape, 0, INT) if loose else old
        replaced = take(target, *part)  # Before the write, which can then be in place.
        new = put(target, self._new(given.shape), *where)
        wholes = take(new, *part)  # Where an index is repeated, one node has won.
        self._link(wholes, given)
        if loose:
            return self._union(old, self._blurred(new, loose))
        self._link(wholes, replaced)
        return new

    def _sum(self, op: Op) -> Atom:
        assert isinstance(op.primitive, Sum)
        return self._merged(self.env[op.operands[0]], op.primitive.axes)

    def _along_axis(self, op: Op) -> Atom:
        nodes, axis = self.env[op.operands[0]], op.primitive.axis  # type: ignore[attr-defined]
        if not isinstance(op.primitive, CumulativeSum) or not isinstance(nodes.shape[axis], int):
            merged = self._merged(nodes, [axis])
            return broadcast(merged, self._shape(op.result), kept_axes(nodes, [axis]))
        wholes = self._new(nodes.shape)
        self._link(wholes, nodes)
        self._link(wholes, delayed(wholes, axis, 1, fill=0))
        return wholes

    def _matmul(self, op: Op) -> Atom:
        is_first = op.operands[0] in self.linear
        tangent, factor = op.operands if is_first else op.operands[::-1]
        nodes, shape = self.env[tangent], self._shape(op.result)
        inner, outer = (nodes.ndim - 1, nodes.ndim - 2)[:: 1 if is_first else -1]
        if isinstance(factor, Const) and factor.ndim == 2 and not factor.value.all():
            rows, columns = np.nonzero(factor.value.T if is_first else factor.value)
            nodes = matrix_transpose(nodes) if is_first else nodes
            found = self._through(rows, columns, nodes, factor.value.shape[is_first])
            return matrix_transpose(found) if is_first else found
        return broadcast(self._merged(nodes, [inner]), shape, [*range(nodes.ndim - 2), outer])

    def _through(self, rows: np.ndarray, sources: np.ndarray, nodes: Atom, count: int) -> Atom:
        """Row `rows[k]` of the result depends on row `sources[k]` of `nodes`."""
        wholes = self._new((count, *nodes.shape[1:]))
        self._link(Gather(0)(wholes, Const(rows, INT)), Gather(0)(nodes, Const(sources, INT)))
        return wholes

    def _sparse(self, op: Op) -> Atom:
        primitive = op.primitive
        k = next(k for k, x in enumerate(op.operands) if x in self.linear)
        nodes, shape = self.env[op.operands[k]], self._shape(op.result)
        if isinstance(primitive, SparseProduct | FirstFactor):
            places = np.concatenate([np.empty((3, 0), INT), *primitive.triples()], 1)
            is_product = isinstance(primitive, SparseProduct)
            target, source = (2, k) if is_product else (0, 2 - k)
            return self._through(places[target], places[source], nodes, shape[0])  # type: ignore[arg-type]
        pattern = primitive.pattern  # type: ignore[attr-defined]
        if isinstance(primitive, SampledMatmul):
            lines = pattern.columns if k else pattern.rows
            return Gather(0)(self._merged(nodes, [1]), Const(lines, INT))
        sources = pattern.columns if k else np.arange(pattern.size)
        found = self._through(pattern.rows, sources, nodes, pattern.shape[0])
        return broadcast(found, shape, range(found.ndim))

    # Loops and branches.

    def _tracked(self, variables: Sequence[Atom]) -> list[int]:
        varying = self.structure.varying
        return [k for k, x in enumerate(variables) if x in self.linear or x not in varying]

    def _get(self, x: Atom, like: Atom) -> Atom:
        return self._nodes(x) if like in self.linear else self._value(x)

    def _loop(self, op: Op) -> None:
        assert isinstance(op.primitive, Loop)
        (body,), is_undecided = op.blocks, self.structure.is_undecided(op)
        tracked, was_weak = self._tracked(body.params[1:]), self.is_weak
        params, ends = ([xs[k] for k in tracked] for xs in (body.params[1:], body.results))
        starts = [self._get(op.operands[1 + k], p) for k, p in zip(tracked, params)]
        results = [op.results[k] for k in tracked]
        if self.structure.is_endless(op):
            # One trip, with a cycle in the graph, stands for any number.
            carried = [self._new(x.shape) for x in starts]
            self.env.update(zip(params, carried))
            self._run(body.ops)
            for wholes, start, end in zip(carried, starts, ends):
                self._link(wholes, start)
                self._link(wholes, self._nodes(end))
            self.env.update(zip(results, carried))
            return

        def trip(counter: Atom, *carried: Atom) -> list[Atom]:
            self.env.update(zip((body.params[0], *params), (counter, *carried)))
            self.state, self.is_weak = list(carried[len(params) :]), was_weak or is_undecided
            self._run(body.ops)
            found = list(map(self._get, ends, params))
            for k, param in enumerate(params):
                if is_undecided and param in self.linear and _origin(ends[k]) is not param:
                    found[k] = self._union(found[k], carried[k])
            return [*found, *self.state]

        trips = op.operands[0]
        trips = (
            as_atom(op.primitive.most or 0)
            if trips in self.structure.varying
            else self._value(trips)
        )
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

        finals = emit(Branch(), [self._value(op.operands[0])], list(map(arm, op.blocks)))
        self.env.update(zip((op.results[k] for k in tracked), finals))
        self.state = list(finals[len(tracked) :])

    def _both_arms(self, op: Op, tracked: list[int]) -> None:
        """One after the other. Where both write to one buffer, the second goes on from the first,
        since a union of the two would cost the whole buffer."""
        (first, second), was_weak = op.blocks, self.is_weak
        self.is_weak = True
        self._run(first.ops)
        found = {k: self._nodes(first.results[k]) for k in tracked if op.results[k] in self.linear}
        shared = {
            k: origin
            for k in found
            if (origin := _origin(first.results[k])) is _origin(second.results[k])
            and origin in self.linear
        }
        shared = {k: x for k, x in shared.items() if list(shared.values()).count(x) == 1}
        before = {origin: self.env[origin] for origin in shared.values()}
        self.env.update((origin, found[k]) for k, origin in shared.items())
        self._run(second.ops)
        for k in found:
            other = self._nodes(second.results[k])
            self.env[op.results[k]] = other if k in shared else self._union(found[k], other)
        self.env.update(before)
        self.is_weak = was_weak


def _origin(x: Atom) -> Atom:
    """The array of which this is an update, after any number of writes."""
    while isinstance(x, Var) and (op := x.op) is not None:
        k = op.results.index(x)
        if isinstance(op.primitive, Update):
            x = op.operands[0]
        elif isinstance(op.primitive, Loop):
            if _origin(op.blocks[0].results[k]) is not op.blocks[0].params[1 + k]:
                break
            x = op.operands[1 + k]
        elif op.blocks and len(origins := {_origin(arm.results[k]) for arm in op.blocks}) == 1:
            (x,) = origins
        else:
            break
    return x


_RULES: list[tuple[tuple[type, ...], Callable[[Graph, Op], Atom]]] = [
    ((el.Elementwise, el.Convert, WatchNan), Graph._elementwise),
    ((Broadcast, Reshape, Transpose, Concatenate), Graph._moved),
    ((Read, Gather), Graph._read),
    ((Update,), Graph._update),
    ((Sum,), Graph._sum),
    ((AlongAxis,), Graph._along_axis),
    ((Matmul,), Graph._matmul),
    ((SparseMatmul, SampledMatmul, SparseProduct, FirstFactor, RowReduction), Graph._sparse),
]
