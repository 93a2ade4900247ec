"""The result of a function whose derivative its user has given."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Block, Cotangents, Op, Primitive, inline
from wengert.primitives.effects import Underivable
from wengert.primitives.structure import or_zeros


class Use(enum.Enum):
    """What will be done with a tangent program. A user's rule need not be linear, nor serve all."""

    PUSH = "run forwards"
    PULL = "transposed, once"
    ANY = "anything"
    PATTERN = "only looked at, for what depends on what"


@dataclass(frozen=True, eq=False)
class Ruled(Primitive):
    """`(*values, *arguments, *others, *residuals)`: the values, with a rule's derivative.

    A map takes the residuals and then the tangents of the arguments; for `Use.PULL`, the cotangents
    of the values. `others` are what else the values came from, which the rule says nothing about.
    """

    label: str
    counts: tuple[int, int, int] = field(repr=False)
    maps: Mapping[Use, Block | TraceError] = field(repr=False)
    uncovered: TraceError = field(repr=False)
    foldable = False

    def split(self, items: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        a, b, c = self.counts
        return items[:a], items[a : a + b], items[a + b : a + b + c], items[a + b + c :]

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return [y.type for y in self.for_back_end(*operands)]

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        return self.split(values)[0]

    def for_back_end(self, *operands: Atom) -> Sequence[Atom]:
        return self.split(operands)[0]

    def tangents(self, op: Op, given: Sequence[Atom | None], use: Use) -> Sequence[Atom | None]:
        _, arguments, _, residuals = self.split(op.operands)
        _, tangents, uncovered, _ = self.split(given)
        if use is Use.PATTERN:  # Nothing is known of a map that is not linear.
            use = next(
                (u for u in (Use.ANY, Use.PULL) if isinstance(self.maps[u], Block)), Use.PUSH
            )
            if use is Use.PUSH and any(tangents):
                types = tuple(y.type for y in op.results)
                return Pulled(Block((), (), ()), types).results(*filter(None, tangents))
        how = self.uncovered if any(uncovered) else self.maps[use]
        if not (present := [t for t in (*tangents, *uncovered) if t is not None]):
            return [None] * len(op.results)
        if isinstance(how, TraceError):
            return [Underivable(y.type, how)(*present) for y in op.results]
        operands = [*residuals, *map(or_zeros, tangents, arguments)]
        if use is Use.PULL:
            return Pulled(how, tuple(y.type for y in op.results)).results(*operands)
        return inline(how, operands)


@dataclass(frozen=True, eq=False)
class Pulled(Primitive):
    """`(*residuals, *tangents)`: a linear map that is known only by its transpose."""

    pull: Block = field(repr=False)
    types: tuple[ArrayType, ...] = field(repr=False)
    foldable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return self.types

    def transpose_all(self, op: Op, cotangents: Sequence[Atom | None], into: Cotangents) -> None:
        count = len(self.pull.params) - len(op.results)
        pulled = inline(self.pull, [*op.operands[:count], *map(or_zeros, cotangents, op.results)])
        for tangent, cotangent in zip(op.operands[count:], pulled):
            into.add(tangent, lambda cotangent=cotangent: cotangent)  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class Unfollowed(Primitive):
    """The identity on an argument that a rule answers for. No derivative may go round the rule."""

    refusal: TraceError = field(repr=False)
    foldable = False

    def result_type(self, x: Atom) -> ArrayType:
        return x.type

    def evaluate(self, x: Any) -> Any:
        return x

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return Underivable(dx.type, self.refusal)(dx)

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return self(*operands)

    def for_back_end(self, x: Atom) -> Sequence[Atom]:
        return (x,)
