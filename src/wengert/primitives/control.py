"""Loops and branches. Transforms and back ends work through their blocks."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

from wengert.ir import (
    BOOL,
    INT,
    ArrayType,
    Atom,
    Block,
    Primitive,
    as_atom,
    build,
    emit,
    parametrised,
)

UNBOUNDED = 2**62  # The trip count of a loop that only its condition ends.


@parametrised
class Loop(Primitive):
    """`(trips, *carried)`. The body maps `(counter, *carried)` to the next carried values.

    If the loop `exits`, the first carried value is a boolean that must be true for a trip to
    begin. That covers `while`, `break` and `return`.
    """

    exits: bool = field(default=False, repr=False)
    most: int | None = field(default=None, repr=False)  # A bound on a computed number of trips.

    @property
    def name(self) -> str:
        return "loop_while" if self.exits else "loop"

    def result_types(self, *operands: Any) -> Sequence[ArrayType]:
        trips, *carried, body = operands
        types = [x.type for x in carried]
        assert trips.type == ArrayType((), INT)
        assert [x.type for x in body.params[1:]] == types == [x.type for x in body.results]
        assert not self.exits or types[0] == ArrayType((), BOOL)
        return types


@parametrised
class Branch(Primitive):
    """`(condition)`, with a block for true and one for false.

    If it `recomputes`, the reverse pass keeps nothing of its arms, and runs them again.
    """

    recomputes: bool = field(default=False, repr=False)

    @property
    def name(self) -> str:
        return "checkpoint" if self.recomputes else "branch"

    def result_types(self, *operands: Any) -> Sequence[ArrayType]:
        condition, if_true, if_false = operands
        types = [x.type for x in if_true.results]
        assert condition.type == ArrayType((), BOOL)
        assert types == [x.type for x in if_false.results]
        return types


def loop(
    trips: int | Atom,
    carried: Sequence[Atom],
    body: Callable[..., Sequence[Atom]],
    most: int | None = None,
) -> Sequence[Atom]:
    """Emit a counted loop whose body is what `body(counter, *carried)` emits."""
    block = build([ArrayType((), INT), *(x.type for x in carried)], body)
    return emit(Loop(most=most), [as_atom(trips), *carried], [block])


def branch(condition: Atom, if_true: Block, if_false: Block) -> Sequence[Atom]:
    return emit(Branch(), [condition], [if_true, if_false])
