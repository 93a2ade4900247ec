"""Tracing a call through its rule.

The rule runs once, in line, on placeholders for its tangents or cotangents. What it computes from
those is lifted out as a map. The rest stays, for an outer derivative to differentiate. Inside, one
derivative fewer is being taken, so the function's own call comes to a plain one in the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from wengert.capture import attached, calls
from wengert.capture.evaluator import Evaluator
from wengert.capture.lazy import NeedsPlaceholder
from wengert.capture.opaque import label_of
from wengert.capture.regions import Site
from wengert.errors import TraceError
from wengert.ir import Atom, Block, Effect, Op, Var, append, current, define, walk
from wengert.library.operands import atom, dynamic_atom
from wengert.library.values import Array, Traced
from wengert.library.views import Storage
from wengert.operators import trees
from wengert.operators.at_a_point import stop_gradient
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Frozen
from wengert.primitives.ruled import Ruled, Unfollowed, Use
from wengert.primitives.structure import zeros_like
from wengert.rules import callbacks, maps, whole
from wengert.rules.aliases import keep_apart
from wengert.rules.forms import ForwardRule, ReverseRule, Rule, Thunk
from wengert.rules.plain_calls import inside_rules, value_of
from wengert.transforms.dataflow import mark_dependents, prune

_CONSTANT = trees.Tree(type(None))


@dataclass
class Call:
    """The arguments that a rule is given, and the differentiated values among them."""

    args: list[Any]
    kwargs: dict[str, Any]
    tree: trees.Tree  # A tuple, with a constant for each argument that no derivative reaches.
    outer: list[Atom]  # Its leaves as the caller has them,
    inner: list[Any]  # and as the rule has them.
    originals: dict[Storage, Array] = field(default_factory=dict)  # By the memory of the copies.
    sources: list[Array | None] = field(default_factory=list)  # What each result is a view of.

    def note_views(self, leaves: Sequence[Any]) -> None:
        self.sources = [
            self.originals.get(x.storage) if isinstance(x, Array) else None for x in leaves
        ]


def call_as_constant(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: Any) -> Any:
    with _vouched(ev, function, []):
        return ev.call(stop_gradient, [value_of(ev, function, args, kwargs)])


def call_by_rules(
    ev: Evaluator, function: Any, rules: Sequence[Rule], args: Sequence[Any], kwargs: Any
) -> Any:
    # In its own rule, a function stands for its body if the rule takes a derivative of that.
    is_own = ev.open_rules.get(attached.key_of(function), len(ev.uses)) < len(ev.uses)
    if is_own:
        with _vouched(ev, function, ev.uses, discreet=False):
            return calls.dispatch_plainly(ev, function, args, kwargs, False)
    if not ev.uses or not ev.is_any_active((args, kwargs)):
        with _vouched(ev, function, ev.uses, discreet=not ev.uses):
            return value_of(ev, function, args, kwargs)
    wanted = [rule for rule in rules if {rule.use, Use.ANY} & set(ev.uses)] or rules
    call = _prepared(ev, function, *wanted[0].arranged(args, kwargs, ev.heap.known))
    if not call.outer and not ev.holds_own_objects(args) and not kwargs:
        return value_of(ev, function, args, kwargs)
    start = len(current.scope.ops)
    given = [dynamic_atom(leaf) for leaf in call.inner]
    # A solver may take one more derivative of its callback, as that of a minimum does.
    inner = ev.uses if whole.is_in_solver(ev) and not ev.is_vouched else ev.uses[:-1]
    with _vouched(ev, function, inner), inside_rules(ev, [x.body for x in wanted], given):
        y, first = _trace(ev, wanted[0], call)
        found = {rule: first if rule is wanted[0] else _trace(ev, rule, call)[1] for rule in wanted}
    if any(isinstance(leaf, Array) and leaf.atom is not x for leaf, x in zip(call.inner, given)):
        raise wanted[0].error("the call writes to a differentiated argument", "return the result")
    values = [atom(leaf) for leaf in _flattened(ev, wanted[0], y)[1]]
    if not values:
        return trees.map_leaves(ev, _if_discrete, y)
    sources = prune(Block((), current.scope.ops[start:], values), effects=False).free
    others = [x for x in sources if x not in given]
    closed, residuals = maps.for_every_use(found, ev.hints.memory)
    uncovered = wanted[0].error(
        "the result depends on a differentiated value that is not among the positional arguments",
        "pass that value by position, alone or in a tuple, list, dict or dataclass",
    )
    counts = len(values), len(call.outer), len(others)
    primitive = Ruled(label_of(function), counts, closed, uncovered)
    results = primitive.results(*values, *call.outer, *others, *residuals)
    leaves = list(map(trees.like, _flattened(ev, wanted[0], y)[1], results))
    for leaf, source in zip(leaves, call.sources):
        if source is not None:
            keep_apart(leaf, source, label_of(function))
    return trees.map_leaves(ev, _if_discrete, trees.with_leaves(ev, y, iter(leaves), True))


def _if_discrete(leaf: Any, *_: Any) -> Any:
    """The integers that a function returns are constants, although compiled code made them."""
    if isinstance(leaf, Traced) and not leaf.atom.is_inexact:
        return trees.like(leaf, el.stop_gradient(leaf.atom))
    return leaf


@contextmanager
def _vouched(
    ev: Evaluator, function: Any, uses: list[Use], discreet: bool = True
) -> Iterator[None]:
    """Run code whose derivative its user answers for.

    If it is `discreet`, what compiled code keeps of its arguments taints nothing that follows.
    """
    outer = ev.uses, ev.open_rules, ev.is_vouched, ev.taint
    token, start = ev.world["token"], len(current.scope.ops)
    ev.uses, ev.is_vouched = uses, True
    ev.open_rules = ev.open_rules | {attached.key_of(function): len(uses)}
    try:
        yield
    finally:
        ev.uses, ev.open_rules, ev.is_vouched = outer[:3]
    if discreet:
        ev.taint = outer[3]
        if ev.world["token"] is not token:
            ev.heap.store(ev.world, "token", token)
    if discreet and not uses:
        ops = current.scope.ops[start:]
        if any(isinstance(op.primitive, Frozen) for op in walk(ops)):
            current.scope.ops += _thawed(ev.take_since(start))


def _thawed(ops: Sequence[Op]) -> list[Op]:
    """Without the objections to using a differentiated value as a constant."""
    for op in ops:
        op.blocks = tuple(Block(b.params, _thawed(b.ops), b.results) for b in op.blocks)
    return [op for op in ops if not isinstance(op.primitive, Frozen)]


def _prepared(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
    refusal = TraceError(
        f"cannot differentiate what {label_of(function)} or its rule has computed",
        current.location,
        cause="the rule covers only what is returned, and this value was kept elsewhere",
        fix="return it from the function, or pass it through wg.stop_gradient",
    )
    mark = el.identity if len(ev.uses) > 1 or whole.is_in_solver(ev) else Unfollowed(refusal)
    call = Call(list(args), kwargs, trees.Tree(tuple, {}), [], [])
    assert call.tree.parts is not None
    for k, x in enumerate(args):
        call.tree.parts[k] = _CONSTANT
        if trees.children(ev, x) is not None or trees.is_numeric(x) or trees.is_sparse(x):
            tree, leaves = trees.flatten(ev, x, f"argument {k}", in_record=True)
            if any(ev.is_active(atom(leaf)) for leaf in leaves):
                call.outer += map(atom, leaves)
                inner = [trees.like(leaf, mark(atom(leaf))) for leaf in leaves]
                call.args[k] = trees.with_leaves(ev, x, iter(inner), in_record=True)
                call.tree.parts[k] = tree
                call.inner += inner
                pairs = zip(inner, leaves)
                call.originals |= {a.storage: b for a, b in pairs if isinstance(a, Array)}
    return call


def _flattened(ev: Evaluator, rule: Rule, y: Any) -> tuple[trees.Tree, list[Any]]:
    return trees.flatten(ev, y, f"the value of {rule.name}", is_result=True, in_record=True)


def _trace(ev: Evaluator, rule: Rule, call: Call) -> tuple[Any, Block]:
    """The value, and the rule's linear part. That is a callback if it cannot be traced."""
    site = Site("rule", (rule.word, getattr(rule.body, "__code__", None)), current.location)
    y = pull = None
    if isinstance(rule, ReverseRule):
        y, pull = rule.pair(ev.call(rule.body, call.args, call.kwargs), ev.heap.contents)
        if not ev.call(callable, [pull]):
            raise rule.error(f"its pull is {trees.describe(pull)}", f"return {rule.returns}")
        rule.check_pull(pull)
        call.note_views(_flattened(ev, rule, y)[1])
        y = trees.snapshot(ev, y)
    tree = call.tree if pull is None else _flattened(ev, rule, y)[0]
    placeholders = [Var(t) for t in tree.types]
    if not ev.hints.failed(site):
        ev.placeholders.update(placeholders)
        start, attempt = len(current.scope.ops), whole.Attempt(ev)
        try:
            directions = tree.build(ev, iter(placeholders))
            if isinstance(rule, ReverseRule):
                results = _pulled(ev, rule, call, pull, directions)
            else:
                y, results = _pushed(ev, rule, call, directions)
            values = [atom(leaf) for leaf in _flattened(ev, rule, y)[1]]
            return y, _lifted(ev, start, placeholders, results, values)
        except NeedsPlaceholder:
            ev.hints.fail(site, "it is not traced, and runs as Python")
            if not ev.has_escaped:
                attempt.abandon()
            _lifted(ev, start, placeholders, [], [], forced=True)
    if isinstance(rule, ReverseRule):
        return y, callbacks.pull(ev, rule, pull, tree, call.tree)
    y = ev.call(rule.function, call.args, call.kwargs)
    return y, callbacks.push(ev, rule, call.args, call.kwargs, tree, _flattened(ev, rule, y)[0])


def _pushed(ev: Evaluator, rule: Rule, call: Call, tangents: Any) -> tuple[Any, list[Atom]]:
    assert isinstance(rule, ForwardRule)
    try:
        returned = ev.call(rule.body, [tangents, *call.args], call.kwargs)
    except ValueError as error:
        if "values to unpack" not in str(error):
            raise
        raise rule.error(f"{error}; it was given {len(tangents)} tangent(s)") from None
    y, dy = rule.pair(returned, ev.heap.contents)
    call.note_views(_flattened(ev, rule, y)[1])
    return y, _matched(ev, rule, _flattened(ev, rule, y)[0], dy, "dy")


def _pulled(ev: Evaluator, rule: ReverseRule, call: Call, pull: Any, dy: Any) -> list[Atom]:
    entries = rule.entries(ev.call(pull, [dy]), len(call.args), ev.heap.contents)
    found: list[Atom] = []
    for k, tree in (call.tree.parts or {}).items():
        if tree.types:
            entry = ev.call(entries[k], []) if isinstance(entries[k], Thunk) else entries[k]
            found += _matched(ev, rule, tree, entry, f"the derivative by argument {k}")
    return found


def _matched(ev: Evaluator, rule: Rule, tree: trees.Tree, value: Any, role: str) -> list[Atom]:
    def projected(given: trees.Given) -> Atom:
        """Along a real argument, only the real part of a cotangent counts."""
        if rule.use is Use.PULL and given.value is not None and given.type.dtype.kind != "c":
            given = given._replace(value=el.real_part(given.value))
        return given.fitted(())

    try:
        return list(map(projected, tree.align(ev, value, role)))
    except (TypeError, ValueError) as error:
        raise rule.error(str(error)) from None


def _lifted(
    ev: Evaluator,
    start: int,
    placeholders: list[Var],
    results: list[Atom],
    values: list[Atom],
    forced: bool = False,
) -> Block:
    """The map from the placeholders to `results`.

    Its operations stay behind too, on zeros, since a loop may compute a value beside its tangent.
    """
    ops = current.scope.ops[start:]
    linear = mark_dependents(ops, set(placeholders), control=True)
    lifted = [op for op in ops if not linear.isdisjoint(op.inputs())]
    if not forced and (
        linear.intersection(values) or any(op.effect == Effect.WORLD for op in lifted)
    ):
        raise NeedsPlaceholder
    params = [Var(x.type) for x in placeholders]
    block = maps.copied(Block(placeholders, lifted, results), params)
    ev.take_since(start)
    ev.placeholders.difference_update(placeholders)
    for x in placeholders:
        define(x, el.identity, zeros_like(x))
    for op in ops:
        if op.results or linear.isdisjoint(op.inputs()):
            append(op)
    return block
