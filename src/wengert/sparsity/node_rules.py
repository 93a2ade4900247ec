"""What each linear primitive does to nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from wengert.ir import INT, Atom, Const, Op, Primitive, as_atom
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
    static,
)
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
    Reshape,
    Sum,
    Transpose,
    broadcast,
    full,
    kept_axes,
)
from wengert.sparsity.nodes import Nodes


def apply_rule(graph: Nodes, op: Op) -> None:
    for kinds, rule in _RULES:
        if isinstance(op.primitive, kinds):
            graph.env[op.result] = rule(graph, op)
            return
    graph.mix(op)


def _forwards(steps: Sequence[int], loose: Sequence[int]) -> tuple[int, ...]:
    """Along a loose axis a window starts at 0, so it cannot run backwards."""
    return tuple(abs(step) if axis in loose else step for axis, step in enumerate(steps))


def _elementwise(graph: Nodes, op: Op) -> Atom:
    primitive, operands = op.primitive, op.operands
    if primitive is el.select and not graph.structure.is_open(operands[0]):
        return el.select(graph.value(operands[0]), *map(graph.nodes, operands[1:]))
    nodes = graph.union(*(graph.env[x] for x in operands if x in graph.linear))
    if primitive in (el.multiply, el.scale):
        for factor in operands:
            if isinstance(factor, Const) and not factor.value.all():
                nodes = el.select(el.not_equal(factor, 0), nodes, 0)
    return nodes


def _moved(graph: Nodes, op: Op) -> Atom:
    if isinstance(op.primitive, Concatenate):
        return op.primitive(*map(graph.nodes, op.operands))
    return op.primitive(graph.env[op.operands[0]], *map(graph.value, op.operands[1:]))


def _where(graph: Nodes, op: Op) -> tuple[list[int], list[Atom]]:
    """The axes along which a read or a write may be anywhere, and its place along the rest."""
    primitive, x = op.primitive, op.operands[0]
    where = op.operands[2 if isinstance(primitive, Update) else 1 :]
    first = primitive.axis if isinstance(primitive, Gather | IndexedUpdate) else 0
    indices = where[: x.ndim] if isinstance(primitive, Read) else where
    loose = [first + k for k, i in enumerate(indices) if i in graph.structure.varying]
    return loose, [
        full(graph.shape(i), 0, INT) if i in graph.structure.varying else graph.value(i)
        for i in where
    ]


def _read(graph: Nodes, op: Op) -> Atom:
    loose, where = _where(graph, op)
    if isinstance(op.primitive, Read):
        steps = _forwards(op.primitive.steps, loose)
        return Read(steps)(graph.blurred(graph.env[op.operands[0]], loose), *where)
    return op.primitive(graph.blurred(graph.env[op.operands[0]], loose), *where)


def _update(graph: Nodes, op: Op) -> Atom:
    primitive, (loose, where) = op.primitive, _where(graph, op)
    old, given = map(graph.nodes, op.operands[:2])
    if isinstance(primitive, WindowUpdate):
        steps = _forwards(primitive.steps, loose)
        put: Primitive = Write(steps)
        take: Primitive = Read(steps)
        part = [*where, *map(as_atom, given.shape)]
    else:
        assert isinstance(primitive, IndexedUpdate)
        put, take, part = Scatter(primitive.axis), Gather(primitive.axis), where
    is_assumed = any(n in graph.structure.assumed for n in op.operands[1].shape)
    if not (loose or graph.is_weak or is_assumed or getattr(primitive, "adds", False)):
        return put(old, given, *where)
    target = full(old.shape, 0, INT) if loose else old
    replaced = take(target, *part)  # Before the write, which can then be in place.
    new = put(target, graph.new(given.shape), *where)
    wholes = take(new, *part)  # Where an index is repeated, one node has won.
    graph.link(wholes, given)
    if loose:
        return graph.union(old, graph.blurred(new, loose))
    graph.link(wholes, replaced)
    return new


def _sum(graph: Nodes, op: Op) -> Atom:
    assert isinstance(op.primitive, Sum)
    return graph.merged(graph.env[op.operands[0]], op.primitive.axes)


def _along_axis(graph: Nodes, op: Op) -> Atom:
    assert isinstance(op.primitive, AlongAxis)
    nodes, axis = graph.env[op.operands[0]], op.primitive.axis
    if not isinstance(op.primitive, CumulativeSum) or not isinstance(nodes.shape[axis], int):
        merged = graph.merged(nodes, [axis])
        return broadcast(merged, graph.shape(op.result), kept_axes(nodes, [axis]))
    wholes = graph.new(nodes.shape)
    graph.link(wholes, nodes)
    graph.link(wholes, delayed(wholes, axis, 1, fill=0))
    return wholes


def _matmul(graph: Nodes, op: Op) -> Atom:
    is_first = op.operands[0] in graph.linear
    tangent, factor = op.operands if is_first else op.operands[::-1]
    nodes, shape = graph.env[tangent], graph.shape(op.result)
    inner, outer = (nodes.ndim - 1, nodes.ndim - 2)[:: 1 if is_first else -1]
    if isinstance(factor, Const) and factor.ndim == 2 and not factor.value.all():
        rows, columns = np.nonzero(factor.value.T if is_first else factor.value)
        nodes = matrix_transpose(nodes) if is_first else nodes
        found = graph.through(rows, columns, nodes, factor.value.shape[is_first])
        return matrix_transpose(found) if is_first else found
    return broadcast(graph.merged(nodes, [inner]), shape, [*range(nodes.ndim - 2), outer])


def _sparse(graph: Nodes, op: Op) -> Atom:
    primitive = op.primitive
    k = next(k for k, x in enumerate(op.operands) if x in graph.linear)
    nodes, shape = graph.env[op.operands[k]], graph.shape(op.result)
    if isinstance(primitive, SparseProduct | FirstFactor):
        places = np.concatenate([np.empty((3, 0), INT), *primitive.triples()], 1)
        is_product = isinstance(primitive, SparseProduct)
        target, source = (2, k) if is_product else (0, 2 - k)
        return graph.through(places[target], places[source], nodes, static(shape[0]))
    assert isinstance(primitive, SparseMatmul | SampledMatmul | RowReduction)
    pattern = primitive.pattern
    if isinstance(primitive, SampledMatmul):
        lines = pattern.columns if k else pattern.rows
        return Gather(0)(graph.merged(nodes, [1]), Const(lines, INT))
    sources = pattern.columns if k else np.arange(pattern.size)
    found = graph.through(pattern.rows, sources, nodes, pattern.shape[0])
    return broadcast(found, shape, range(found.ndim))


_RULES: list[tuple[tuple[type, ...], Callable[[Nodes, Op], Atom]]] = [
    ((el.Elementwise, el.Convert, WatchNan), _elementwise),
    ((Broadcast, Reshape, Transpose, Concatenate), _moved),
    ((Read, Gather), _read),
    ((Update,), _update),
    ((Sum,), _sum),
    ((AlongAxis,), _along_axis),
    ((Matmul,), _matmul),
    ((SparseMatmul, SampledMatmul, SparseProduct, FirstFactor, RowReduction), _sparse),
]
