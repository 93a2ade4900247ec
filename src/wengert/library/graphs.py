"""`scipy.sparse.csgraph`. SciPy chooses the edges of paths and trees, and their weights add up."""

import inspect
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wengert.library.held import moving_as, on_held
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.tables import entries
from wengert.library.tracer import Unsupported, tracer, type_of

_PATHS = ("bellman_ford", "dijkstra", "floyd_warshall", "johnson", "shortest_path")


def _triplets(graph: Any) -> Any:
    summed = graph.tocsr().tocoo()
    return summed.data, (summed.row, summed.col), summed.shape


def _edges(graph: Any) -> tuple[Any, Any, Any]:
    """The weights, their rows and columns unless the graph is dense, and the shape."""
    if issubclass(type_of(graph), sparse.sparray | sparse.spmatrix):
        weights, places, shape = tracer().call(_triplets, [graph])
    else:
        weights, places, shape = as_array(graph).reshape(-1), None, as_array(graph).shape
    if weights.dtype.kind != "f":
        raise Unsupported("the weights are not real numbers")
    return as_array(weights, np.float64), places, shape


def _real(weights: Any, places: Any, shape: Any) -> Any:
    return weights.reshape(shape) if places is None else sparse.csr_array((weights, places), shape)


def _numbers(edges: Any, starts: Any, ends: Any, directed: Any) -> Any:
    """Of the edge from each start to its end, or the lighter way round. One past the last: none."""
    weights, places, (n, _) = edges
    keys = np.arange(n * n) if places is None else places[0].astype(int) * n + places[1]
    keys, order = np.append(keys, n * n), np.append(np.argsort(keys), len(keys))
    costs = np.append(np.where((weights == 0) & (places is None), np.inf, weights), np.inf)
    costs[np.isnan(costs)] = np.inf

    def find(wanted: Any) -> Any:
        found = order[np.searchsorted(keys, wanted, sorter=order)]
        return np.where(keys[found] == wanted, found, len(weights))

    there, back = find(starts.astype(int) * n + ends), find(ends.astype(int) * n + starts)
    return there if directed else np.where(costs[back] < costs[there], back, there)


def _last_steps(name: str, edges: Any, options: Any) -> Any:
    """SciPy's results, and for each path the node and the edge that come last in it."""
    options = dict(options) | {"return_predecessors": True}
    found = getattr(csgraph, name)(_real(*edges), **options)
    nodes = np.broadcast_to(np.arange(edges[2][0]), found[1].shape)
    before = np.where(found[1] < 0, nodes, found[1])
    steps = _numbers(edges, before, nodes, options.get("directed", True))
    return tuple(found), before, np.where(found[1] < 0, len(edges[0]), steps)


def _shortest(name: str, *args: Any, **kwargs: Any) -> Any:
    options = inspect.signature(getattr(csgraph, name)).bind(*args, **kwargs).arguments
    edges = _edges(options.pop("csgraph"))
    options.pop("overwrite", None)
    (lengths, *rest), before, steps = on_held(_last_steps, name, edges, tuple(options.items()))
    if not options.get("unweighted"):
        totals = entries(np.append(edges[0], 0), steps)
        for _ in range((edges[2][0] - 1).bit_length()):  # Each pass doubles the steps in a total.
            totals = totals + np.take_along_axis(totals, before, -1)
            before = np.take_along_axis(before, before, -1)
        lengths = moving_as(lengths, totals)
    return (lengths, *rest) if options.get("return_predecessors") else lengths


for _name in _PATHS:
    implements(getattr(csgraph, _name))(partial(_shortest, _name))


def _tree(edges: Any) -> Any:
    tree = csgraph.minimum_spanning_tree(_real(*edges)).tocoo()
    return tree.row, tree.col, _numbers(edges, tree.row, tree.col, directed=True)


@implements(csgraph.minimum_spanning_tree)
def _minimum_spanning_tree(csgraph: Any, overwrite: Any = False) -> Any:
    if overwrite:
        raise Unsupported("it may overwrite the graph")
    weights, _, shape = edges = _edges(csgraph)
    rows, columns, numbers = on_held(_tree, edges)
    cls = _TREE_CLASSES[issubclass(type_of(csgraph), sparse.spmatrix)]
    return tracer().call(cls, [(entries(weights, numbers), (rows, columns)), shape])


_TREE_CLASSES = [
    type(csgraph.minimum_spanning_tree(graph)) for graph in (np.eye(2), sparse.csr_matrix((2, 2)))
]
