"""From the linear part of a rule, as it was written, to a map for every use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wengert.errors import TraceError
from wengert.ir import Atom, Block, Scope, Var, build, inline, walk
from wengert.primitives import elementwise as el
from wengert.primitives.ruled import Use
from wengert.rules.forms import Rule
from wengert.transforms.dataflow import mark_dependents, prune
from wengert.transforms.forward import jvp
from wengert.transforms.reverse import transpose

Map = Block | TraceError


def copied(block: Block, params: Sequence[Var]) -> Block:
    """A block with variables of its own."""
    with Scope() as scope:
        results = inline(block, params)
    return Block(params, scope.ops, results)


def for_every_use(
    written: Mapping[Rule, Block], budget: int
) -> tuple[dict[Use, Map], Sequence[Var]]:
    """Blocks that read nothing from outside, and the residuals that they all take first.

    A rule is used as it was written for its own mode. Only a linear one can serve another use.
    """
    found: dict[Use, Map] = {}
    for rule, block in written.items():
        own = found[rule.use] = block if rule.use is Use.PUSH else _conjugated(block)
        linear = _in_linear_form(rule, own)
        if rule.use is Use.PULL and isinstance(linear, Block):
            linear = _transposed(linear, budget)
        if not isinstance(found.get(Use.ANY), Block):
            found[Use.ANY] = linear
    push = found[Use.ANY]
    found.setdefault(Use.PUSH, push)
    if Use.PULL not in found:
        found[Use.PULL] = _transposed(push, budget) if isinstance(push, Block) else push
    blocks = {use: block for use, block in found.items() if isinstance(block, Block)}
    residuals = list(dict.fromkeys(x for block in blocks.values() for x in block.free))
    for use, block in blocks.items():
        found[use] = Block([*residuals, *block.params], block.ops, block.results)
    return found, residuals


def _conjugated(pull: Block) -> Block:
    """A user's `pull` is `Jᴴ`, and a transpose does not conjugate."""

    def body(*cotangents: Atom) -> list[Atom]:
        return list(map(el.conjugate, inline(pull, list(map(el.conjugate, cotangents)))))

    return build([x.type for x in pull.params], body)


def _in_linear_form(rule: Rule, block: Block) -> Map:
    """A map is its own JVP, if that is the same at every point. A JVP can be transposed."""
    other = "an rrule" if rule.use is Use.PUSH else "an frule"
    refusal = rule.error(
        "it serves the other mode only if it is linear in its direction, and can be traced",
        f"give {other} too, or use {'forward' if rule.use is Use.PUSH else 'reverse'} mode",
    )
    block = prune(copied(block, [Var(x.type) for x in block.params]), effects=False)
    point = mark_dependents(block.ops, set(block.params), control=True)
    steps = (op for op in walk(block.ops) if not point.isdisjoint(op.results))
    if any(not op.primitive.differentiable for op in steps):
        return refusal
    seeds = [Var(x.type) for x in block.params]
    try:
        ops, tangents = jvp(block.ops, dict(zip(block.params, seeds)), block.results)
    except TraceError:
        return refusal
    linear = prune(Block(seeds, ops, tangents), effects=False)
    return linear if point.isdisjoint(linear.free) else refusal


def _transposed(linear: Block, budget: int) -> Block:
    linear = copied(linear, [Var(x.type) for x in linear.params])

    def body(*cotangents: Atom) -> list[Atom]:
        return inline(transpose(linear.ops, linear.params, linear.results, budget), cotangents)

    return build([y.type for y in linear.results], body)
