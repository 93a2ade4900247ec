"""The recorded graph, and the backward pass over it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.backends import nan_finder
from wengert.capture import attributes
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.eager import programs
from wengert.eager.programs import Adjoint, emit_pull, pull
from wengert.errors import Location, callers_location
from wengert.library.operands import atom
from wengert.library.values import new_array
from wengert.primitives.effects import WatchNan
from wengert.transforms.strong_zeros import seed_mask


class Node:
    """One recorded operation. Once its residuals are released, it has no `parents` either."""

    __slots__ = ("adjoint", "origin", "parents", "residuals")

    def __init__(
        self, adjoint: Adjoint, residuals: tuple[Any, ...], parents: tuple[Vertex, ...]
    ) -> None:
        self.adjoint, self.residuals, self.parents = adjoint, residuals, parents
        self.origin = origin()


def origin() -> Location | None:
    """The user's line, if `debug_nans` may want it."""
    return callers_location() if nan_finder.SEARCHES else None


handles(origin)(lambda ev: None)


def check_new_nans(given: Iterable[Any], made: Iterable[Any], what: str, at: Any) -> None:
    if nan_finder.is_searching() and any(map(_has_nan, made)) and not any(map(_has_nan, given)):
        raise nan_finder.nan_error(f"a NaN was first made in {what}", at)


handles(check_new_nans)(lambda ev, *_: None)  # A program searches for itself.


class Vertex:
    """A tensor's place in the graph: a result of a node, or a leaf.

    The gradient is kept here, so that the graph holds no tensor, and forms no cycle with one.
    """

    __slots__ = ("grad", "index", "keeps_grad", "node")

    def __init__(self, node: Node | None, index: int, keeps_grad: bool) -> None:
        self.node, self.index, self.keeps_grad = node, index, keeps_grad
        self.grad: Any = None


class _Step(NamedTuple):
    """A node, with the numbers of the vertices that it makes and reads."""

    node: Node
    adjoint: Adjoint
    residuals: tuple[Any, ...]
    results: list[int]  # -1 for one that the root does not depend on.
    parents: list[int]


def _schedule(root: Vertex, get: Callable[[Any, str], Any]) -> tuple[list[Vertex], list[_Step]]:
    """The vertices that the root depends on, and their nodes, each before those that feed it."""
    vertices, numbers = [root], {id(root): 0}
    makers: list[_Step | None] = []
    steps: dict[int, _Step] = {}
    for number, vertex in enumerate(vertices):  # It grows meanwhile.
        node = get(vertex, "node")
        if node is not None and id(node) not in steps:
            adjoint, residuals = get(node, "adjoint"), get(node, "residuals")
            if residuals is None:
                raise RuntimeError(
                    "cannot go backward through the graph a second time: the values that it "
                    "needs have been freed. Pass retain_graph=True to the earlier backward()"
                )
            parents = []
            for parent in get(node, "parents"):
                if id(parent) not in numbers:
                    numbers[id(parent)] = len(vertices)
                    vertices.append(parent)
                parents.append(numbers[id(parent)])
            results = [-1] * len(adjoint.block.params)
            steps[id(node)] = _Step(node, adjoint, residuals, results, parents)
        makers.append(step := steps.get(id(node)))
        if step:
            step.results[get(vertex, "index")] = number

    readers = dict.fromkeys(steps, 0)
    for step in steps.values():
        for number in step.parents:
            if maker := makers[number]:
                readers[id(maker.node)] += 1
    order = [makers[0]] if makers[0] else []
    for step in order:
        for number in step.parents:
            if maker := makers[number]:
                readers[id(maker.node)] -= 1
                if not readers[id(maker.node)]:
                    order.append(maker)
    return vertices, order


def _sweep(
    order: Sequence[_Step], kept: Sequence[int], seed: Any, mask: Any, pull: Callable[..., Any]
) -> list[Any]:
    """The cotangents of the `kept` vertices. With the seed's `mask`, they have strong zeros."""
    sums, masks, found = {0: seed}, {0: mask}, dict.fromkeys(kept)
    for step in order:
        weights = tuple([sums.pop(k, None) for k in step.results])
        for number, weight in zip(step.results, weights):
            if number in found:
                found[number] = weight
        given = None if mask is None else tuple([masks.pop(k, None) for k in step.results])
        terms = pull(step.adjoint, step.residuals, weights, given)
        if mask is not None and pull is programs.pull:
            check_new_nans(weights, terms, "the derivative of this line", step.node.origin)
        _add(sums, step.parents, terms)
        if mask is not None:
            _add(masks, step.parents, terms[len(step.parents) :])
    return [sums.get(k, weight) for k, weight in found.items()]


def _add(sums: dict[int, Any], numbers: Sequence[int], terms: Sequence[Any]) -> None:
    for number, term in zip(numbers, terms):
        # Two arrays with no axes add up to a scalar, which would need a program of its own.
        sums[number] = (sums[number] + term)[...] if number in sums else term


def _conjugate(x: Any) -> Any:
    return np.conjugate(x)[...] if x.dtype.kind == "c" else x


def _has_nan(x: Any) -> bool:
    if not isinstance(x, np.ndarray | float | complex):
        return False
    squares = np.vdot(x, x)  # One pass, and no array of flags.
    return bool(squares != squares)


def gradients(root: Vertex, value: Any, seed: Any, retains: bool) -> tuple[tuple[Vertex, Any], ...]:
    """`Jᴴ seed` for each vertex that keeps its gradient. `value` is the root's own."""
    vertices, order = _schedule(root, getattr)
    kept = [k for k, vertex in enumerate(vertices) if vertex.keeps_grad]
    seed = _conjugate(seed)
    with np.errstate(all="ignore"):
        found = _sweep(order, kept, seed, None, pull)
        has_diverged = value.size == 1 and np.isnan(value) and seed  # No mask would help.
        if any(map(_has_nan, found)) and not has_diverged:
            found = _sweep(order, kept, seed, np.asarray(1 + 1j * (seed != 0), "F"), pull)
    _release(() if retains else order, setattr)
    return tuple((vertices[k], _conjugate(x)) for k, x in zip(kept, found))


@handles(gradients)
def _gradients(ev: Evaluator, root: Vertex, value: Any, seed: Any, retains: Any) -> Any:
    get = functools.partial(attributes.get, ev)
    vertices, order = _schedule(root, get)
    kept = [k for k, vertex in enumerate(vertices) if get(vertex, "keeps_grad")]
    seed = _conjugate(new_array(atom(seed)))
    mask = new_array(seed_mask(atom(seed))) if ev.mode.masked else None
    found = _sweep(order, kept, seed, mask, functools.partial(emit_pull, ev))
    found = [atom(x) if ev.mode.masked else WatchNan()(atom(x)) for x in map(_conjugate, found)]
    _release(() if retains else order, functools.partial(attributes.assign, ev))
    return tuple((vertices[k], new_array(x)) for k, x in zip(kept, found))


def _release(steps: Sequence[_Step], assign: Callable[[Any, str, Any], None]) -> None:
    """A node that needs no values may be shared by many graphs, as a view of a parameter is."""
    for step in steps:
        if step.residuals:
            assign(step.node, "residuals", None)
            assign(step.node, "parents", ())
