"""The linear part of a rule that cannot be traced, as a call into Python for each direction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.capture import escape
from wengert.capture.evaluator import Evaluator
from wengert.ir import Block, build
from wengert.library.families import family_of
from wengert.operators import trees
from wengert.operators.signatures import parts_of
from wengert.primitives.effects import Opaque
from wengert.rules.forms import ReverseRule, Rule, Thunk
from wengert.rules.lending import Lender


def pull(ev: Evaluator, rule: ReverseRule, closure: Any, y: trees.Tree, x: trees.Tree) -> Block:
    def run(closure: Any, dy: Any) -> list[Any]:
        found: list[Any] = []
        entries = rule.entries(closure(dy), len(x.parts or ()), list)
        for (k, tree), entry in zip((x.parts or {}).items(), entries):
            if tree.types:
                entry = entry() if isinstance(entry, Thunk) else entry
                found += _leaves(rule, tree, entry, f"the derivative by argument {k}")
        return found

    return _calling(ev, rule, closure, run, y, x)


def push(
    ev: Evaluator, rule: Rule, args: Sequence[Any], kwargs: Any, x: trees.Tree, y: trees.Tree
) -> Block:
    def run(call: Any, tangents: Any) -> list[Any]:
        body, args, keywords = call
        return _leaves(rule, y, rule.pair(body(tangents, *args, **dict(keywords)), list)[1], "dy")

    return _calling(ev, rule, (rule.body, tuple(args), tuple(kwargs.items())), run, x, y)


def _calling(
    ev: Evaluator,
    rule: Rule,
    held: Any,
    run: Callable[[Any, Any], list[Any]],
    source: trees.Tree,
    target: trees.Tree,
) -> Block:
    exporter = Lender(ev.heap)
    expression = exporter.expression(held)
    if exporter.has_foreign or any(ev.heap.written()) or ev.heap.inputs.written():
        # Python must see the world as it is by now, which only a capture beside the call can do.
        held = escape.call(ev, lambda real: real, [held], {}, None)
        exporter = Lender(ev.heap)
        expression = exporter.expression(held)
    rebuild, atoms = exporter.finish(expression), exporter.atoms

    def function(*values: Any) -> Sequence[Any]:
        direction = _built(source, iter(values[len(atoms) :]))
        return run(rebuild(values, ()), direction)

    refusal = rule.error(
        "it is not traced, since it hands its direction to Python or to compiled code",
        "for a higher derivative, write it in NumPy, or give what it calls a rule too",
    )
    call = Opaque(rule.name, function, tuple(target.types), refusal)
    return build(source.types, lambda *directions: call.results(*atoms, *directions))


def _built(tree: trees.Tree, leaves: Any) -> Any:
    if tree.parts is not None:
        return trees.assembled(tree.kind, {k: _built(x, leaves) for k, x in tree.parts.items()})
    if tree.type is None:
        return None
    leaf = np.array(next(leaves))
    if tree.frame is not None:
        return tree.frame.real(leaf)
    return leaf.view(tree.kind) if issubclass(tree.kind, np.ndarray) else leaf[()]


def _leaves(rule: Rule, tree: trees.Tree, value: Any, role: str) -> list[Any]:
    if value is None or not tree.types:
        return [np.zeros(t.shape, t.dtype) for t in tree.types]
    if tree.type is None:
        assert tree.parts is not None
        parts = parts_of(value)
        if parts is None or parts.keys() != tree.parts.keys():
            raise rule.error(f"{role} must be {trees.describe_container(tree.kind, [*tree.parts])}")
        nested = (_leaves(rule, x, parts[k], f"{role}[{k!r}]") for k, x in tree.parts.items())
        return [leaf for leaves in nested for leaf in leaves]
    if tree.frame is not None:
        value = _at_stored_entries(rule, tree.frame, value, role)
    elif family_of(type(value)):
        value = value.toarray()
    array, (shape, dtype) = np.asarray(value), tree.type
    if array.dtype.kind not in "biufc":
        raise rule.error(f"{role} must be a number or an array, not {trees.describe(value)}")
    if array.shape != shape and not (array.size == 1 and not shape):
        raise rule.error(f"{role} has shape {array.shape}, and must have shape {shape}")
    if array.dtype.kind == "c" and dtype.kind != "c":
        if not isinstance(rule, ReverseRule):
            raise rule.error(f"{role} is complex, and the value that it belongs to is real")
        array = array.real
    return [array.astype(dtype).reshape(shape)]


def _at_stored_entries(rule: Rule, frame: Any, value: Any, role: str) -> Any:
    """The direction for a sparse matrix may be dense, or have any pattern."""
    if np.shape(value) != frame.shape:
        raise rule.error(f"{role} has shape {np.shape(value)}, and must have shape {frame.shape}")
    pattern = frame.pattern
    if not len(pattern.rows):
        return np.zeros(0)
    if family_of(type(value)):
        return np.ravel(value.tocoo().reshape(pattern.shape).tocsr()[pattern.rows, pattern.columns])
    return np.asarray(value).reshape(pattern.shape)[pattern.rows, pattern.columns]
