"""Primitives that stop a program, call Python, or forbid a derivative."""

import copy
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wengert.errors import Location, TraceError
from wengert.ir import ArrayType, Atom, Bailout, Effect, Op, Primitive, current, emit, parametrised
from wengert.primitives.structure import is_filled_with


class Remedy(enum.Enum):
    """What to do when a program stops."""

    RETRACE = "guard"  # The inputs take another path, which has a program of its own.
    STEP = "check"  # Python would raise, or leave int64: follow it one operation at a time.
    MASK = "nan"  # A derivative is NaN: see whether a discarded value made it so.
    RAISE = "error"
    GROW = "room"  # A table is full. `error` notes that, and the next capture makes it larger.

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, eq=False)
class Check(Primitive):
    """`(ok, *witnesses)`: stop unless `ok`.

    `error`, if given, raises what plain Python would, from the values of the scalar witnesses.
    """

    remedy: Remedy
    claim: str
    location: Location | None = field(repr=False)
    error: Callable[..., object] | None = field(default=None, repr=False)
    effect = Effect.CHECK
    differentiable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return ()

    def evaluate_all(self, ok: Any, *witnesses: Any) -> Sequence[Any]:
        if not ok:
            raise Bailout(self, [np.asarray(w).item() for w in witnesses])
        return ()


def check(
    ok: Atom,
    remedy: Remedy,
    claim: str,
    error: Callable[..., object] | None = None,
    witnesses: Sequence[Atom] = (),
) -> None:
    if not is_filled_with(ok, True):
        emit(Check(remedy, claim, current.location, error), [ok, *witnesses])


def fail_unless(ok: Atom, claim: str, error: Exception) -> None:
    """Raise a copy of `error` out of the whole call, whenever `ok` is false."""

    def fail() -> None:
        raise copy.copy(error)

    check(ok, Remedy.RAISE, claim, fail)


@parametrised
class WatchNan(Primitive):
    """The identity on a derivative, which stops the program if it holds a NaN."""

    remedy = Remedy.MASK
    foldable = False

    def result_type(self, x: Atom) -> ArrayType:
        return x.type

    def evaluate(self, x: Any) -> Any:
        if np.isnan(x).any():
            raise Bailout(self)
        return x

    def jvp(self, op: Op, dx: Atom) -> Atom:
        return dx

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return self(*operands)


@dataclass(frozen=True, eq=False)
class Frozen(Primitive):
    """`(x, when)`: if `when` is true, the program has treated `x` as a constant.

    It does nothing, unless `x` is differentiated. Then it becomes `error`.
    """

    error: TraceError = field(repr=False)
    effect = Effect.CHECK

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return ()

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        return ()

    def for_back_end(self, *operands: Atom) -> Sequence[Atom]:
        return ()


@dataclass(frozen=True, eq=False)
class Opaque(Primitive):
    """A call into Python at run time. `refusal` is raised if a derivative needs its results.

    Python objects are passed as integer handles, which only `function` can resolve.
    """

    label: str
    function: Callable[..., Sequence[Any]] = field(repr=False)
    types: tuple[ArrayType, ...] = field(repr=False)
    refusal: TraceError = field(repr=False)
    effect: Effect = field(default=Effect.NONE, repr=False)
    harmless: bool = field(default=True, repr=False)  # Whether preparing may run it.
    foldable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return self.types

    def evaluate(self, *values: Any) -> Any:
        return self.evaluate_all(*values)[0]

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        return self.function(*values)


@dataclass(frozen=True, eq=False)
class Underivable(Primitive):
    """A tangent that cannot be computed. It is an error only if a derivative depends on it."""

    type: ArrayType = field(repr=False)
    refusal: TraceError = field(repr=False)
    foldable = False
    differentiable = False  # One that outlives its own derivative is dead.

    def result_type(self, *tangents: Atom) -> ArrayType:
        return self.type

    def evaluate(self, *values: Any) -> Any:
        raise self.refusal
