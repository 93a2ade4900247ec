"""What a primitive operation must provide."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Protocol, TypeVar, dataclass_transform

from wengert.ir.program import ArrayType, Atom, Const, Op

_Kind = TypeVar("_Kind")


class Effect(enum.IntEnum):
    NONE = 0
    CHECK = 1  # May stop the program. It is kept even if unused, and is harmless to repeat.
    WORLD = 2  # Calls Python. It must run exactly once, in order.


class Bailout(BaseException):
    """Raised out of a running program whose assumptions do not hold for these inputs.

    It is no Exception, so that traced code cannot catch it.
    """

    def __init__(self, primitive: Primitive, witnesses: Sequence[Any] = ()) -> None:
        self.primitive = primitive
        self.witnesses = witnesses


class Cotangents(Protocol):
    """Where a transpose rule sends the cotangents of its operands."""

    def wants(self, operand: Atom) -> bool:
        """Whether the operation is linear in this operand, and its cotangent is needed."""

    def add(self, operand: Atom, cotangent: Callable[[], Atom]) -> None:
        """Add a contribution, which is computed only if it is wanted."""

    def update(self, operand: Atom, change: Callable[[Atom], Atom]) -> None:
        """Replace the sum so far by `change(sum)`: a small contribution to a large array."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def parametrised(kind: type[_Kind]) -> type[_Kind]:
    """A dataclass of static parameters, equal and hashable by value.

    `dataclass` compiles each method that it adds, which would be a fifth of the time to import.
    """
    made: Any = dataclass(repr=False, eq=False)(kind)
    key = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda self, other: type(other) is type(self) and key(other) == key(self)
    made.__hash__ = lambda self: hash(key(self))
    return kind


class Primitive:
    """An operation together with its rules. Instances are hashable and hold static parameters.

    Rules emit operations into the current scope. Reverse mode is derived from `jvp` and
    `transpose`, the latter under the pairing Re Σ w·v, so that it never conjugates.
    """

    effect: Effect = Effect.NONE
    differentiable: bool = True  # False where the result is constant between jumps.
    is_auxiliary: bool = False  # True if it only serves an operation that has the derivative.
    moves_data: bool = False  # True if it only copies and adds up its inexact operands.
    foldable: bool = True  # Whether constant operands make a constant result.
    stacks: bool = False  # True if all but the last two axes of each operand only stack problems.
    by_columns: bool = False  # True if each column of its result comes from that of an operand.

    @property
    def name(self) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    def result_type(self, *operands: Any, **_: Any) -> ArrayType:
        """Check the operands and give the type of the result."""
        raise NotImplementedError

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        """Overridden instead of `result_type` where there is not exactly one result."""
        return (self.result_type(*operands),)

    def evaluate(self, *values: Any, **_: Any) -> Any:
        """The result in NumPy. It may be a view of an operand, but must not write to one."""
        raise NotImplementedError

    def evaluate_all(self, *values: Any, **_: Any) -> Sequence[Any]:
        """Overridden instead of `evaluate` where there is not exactly one result."""
        return (self.evaluate(*values),)

    def simplify(self, *operands: Any, **_: Any) -> Atom | None:
        """A cheaper way to the same result, if the operands allow one."""
        return None

    def jvp(self, op: Op, *tangents: Any, **_: Any) -> Atom | None:
        """The tangent of the result. A tangent of None is zero, and at least one is not."""
        raise NotImplementedError(f"{self.name} has no JVP")

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        raise NotImplementedError(f"{self.name} is not linear")

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        """The result with a leading axis, as the `batched` operands have; or None, for a loop."""
        return None

    # Overridden instead of the three above where there are several results.

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom | None]:
        return (self.jvp(op, *tangents),)

    def transpose_all(self, op: Op, cotangents: Sequence[Atom | None], into: Cotangents) -> None:
        (cotangent,) = cotangents
        assert cotangent is not None
        self.transpose(op, cotangent, into)

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        result = self.batch(operands, batched, size)
        return None if result is None else (result,)

    def trimmed(self, used: Sequence[bool]) -> Primitive | None:
        """A cheaper primitive that has only the `used` results, if there is one."""
        return None

    def for_back_end(self, *operands: Any, **_: Any) -> Sequence[Atom] | None:
        """The results by a simpler way, now that no derivative will be taken; or None."""
        return None

    def __call__(self, *operands: Any) -> Atom:
        (result,) = builder.emit(self, operands)
        return result

    def results(self, *operands: Atom) -> Sequence[Atom]:
        return builder.emit(self, operands)


class Composite(Primitive):
    """A primitive that exists for its rules alone. Its value is what `for_back_end` emits."""

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        types = [ArrayType(x.shape, x.dtype) for x in values]
        block = builder.build(types, lambda *params: self.for_back_end(*params) or ())
        known: dict[Atom, Any] = dict(zip(block.params, values))

        def value(x: Atom) -> Any:
            return x.value if isinstance(x, Const) else known[x]

        for op in block.ops:
            known.update(zip(op.results, op.primitive.evaluate_all(*map(value, op.operands))))
        return list(map(value, block.results))


from wengert.ir import builder  # noqa: E402  (the builder and primitives refer to each other)
