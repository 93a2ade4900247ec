"""The solution of a linear system whose matrix is known only by its products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from wengert.capture.journal import Journal
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, Cotangents, Op, Primitive, Var, parametrised, walk
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Underivable
from wengert.primitives.structure import Sum, broadcast, or_zeros
from wengert.solvers import refinement
from wengert.solvers.linear_operators import LinearMap


def nan_unless(ok: Atom, tangent: Atom) -> Atom:
    return tangent * broadcast(el.select(ok, Const(1, tangent.dtype), np.nan), tangent.shape)


@dataclass(frozen=True, eq=False)
class System:
    """A square map, and how to solve with it.

    Its operands are `(rtol, *parameters of the map, *those of the preconditioner)`.
    """

    map: LinearMap
    preconditioner: LinearMap | None
    method: refinement.Method

    @cached_property
    def transposed(self) -> System:
        try:
            preconditioner = self.preconditioner and self.preconditioner.transposed
        except TraceError:  # Any preconditioner will do, since the residual is checked.
            preconditioner = self.preconditioner
        found = replace(self, map=self.map.transposed, preconditioner=preconditioner)
        vars(found)["transposed"] = self
        return found

    def solve(self, b: Any, rtol: float, values: Sequence[Any]) -> Any:
        times, count = self.map.bound(values[: self.map.count]), self.map.count
        precondition = self.preconditioner.bound(values[count:]) if self.preconditioner else None
        return refinement.solve(times, b, precondition, self.method, rtol)

    def moved(
        self, x: Atom, b: Atom, operands: Sequence[Atom], tangents: Sequence[Atom | None]
    ) -> tuple[Atom, Atom | None]:
        """What a change of the map adds to `db`, and what it adds to `dx` besides."""
        own = slice(1, 1 + self.map.count)
        return -self.map.change(x, operands[own], tangents[own]), None

    def tangent(
        self, x: Atom, operands: Sequence[Atom], tangents: Sequence[Atom | None]
    ) -> Atom | None:
        """`dx`. The right side comes before the system's own operands."""
        (b, *operands), (db, *tangents), besides = operands, tangents, None
        if any(tangents):
            try:
                moved, besides = self.moved(x, b, operands, tangents)
            except TraceError as refusal:
                return Underivable(x.type, refusal)(*filter(None, tangents))
            db = moved if db is None else db + moved
        dx = db and Inverse(self)(db, *operands)
        return dx + besides if dx and besides else dx


@parametrised
class Inverse(Primitive):
    """`(b, *operands)`: `A⁻¹ b`, or NaN if no iteration reaches it."""

    system: System = field(repr=False)
    foldable = False

    def result_type(self, b: Atom, *_: Atom) -> ArrayType:
        return self.system.map.domain

    def evaluate(self, b: Any, rtol: Any, *values: Any) -> Any:
        with Journal(), np.errstate(all="ignore"):  # Solvers that the maps call need a journal.
            return self.system.solve(b, float(rtol), values)

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom | None:
        return self.system.tangent(op.result, op.operands, tangents)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        b, *operands = op.operands
        into.add(b, lambda: Inverse(self.system.transposed)(cotangent, *operands))


@parametrised
class Solved(Primitive):
    """`(x, b, *operands)`: `x` itself, which is `A⁻¹ b`."""

    system: System = field(repr=False)
    foldable = False

    def result_type(self, x: Atom, *_: Atom) -> ArrayType:
        return x.type

    def evaluate(self, x: Any, *_: Any) -> Any:
        return x

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom | None:
        return self.system.tangent(op.result, op.operands[1:], tangents[1:])

    def for_back_end(self, x: Atom, *_: Atom) -> Sequence[Atom]:
        return (x,)


@parametrised
class Converged(Primitive):
    """`(x, ok, *aids)`: `x` itself, with a tangent of NaN unless `ok`.

    The aids are a first guess and what a preconditioner reads. A solution does not depend on them,
    but an iterate does.
    """

    def result_type(self, x: Atom, *_: Atom) -> ArrayType:
        return x.type

    def evaluate(self, x: Any, *_: Any) -> Any:
        return x

    def jvp(self, op: Op, dx: Atom | None, _: None, *aids: Atom | None) -> Atom | None:
        x, ok, *_aids = op.operands
        terms = [Sum(tuple(range(t.ndim)))(el.real_part(t)) for t in aids if t and _is_known(t)]
        if not terms:
            return dx and nan_unless(ok, dx)
        anything = broadcast(reduce(el.add, (el.convert(t, x.dtype) for t in terms)), x.shape)
        dx = or_zeros(dx, x)
        return el.select(broadcast(ok, x.shape), dx, nan_unless(ok, dx + anything))

    def for_back_end(self, x: Atom, *_: Atom) -> Sequence[Atom]:
        return (x,)


def _is_known(tangent: Atom) -> bool:
    """An aid may come from compiled code, and must not make the solve an error."""
    pending, seen = [tangent], set()
    while pending:
        if isinstance(x := pending.pop(), Var) and x.op and x.op not in seen:
            seen.add(x.op)
            if any(isinstance(op.primitive, Underivable) for op in walk([x.op])):
                return False
            pending += () if isinstance(x.op.primitive, Inverse | Converged) else x.op.inputs()
    return True


def converged(x: Atom, ok: Atom, aids: Sequence[Atom]) -> Atom:
    return Converged()(x, ok, *(aid for aid in aids if isinstance(aid, Var) and aid.is_inexact))


def system_of(
    map: tuple[LinearMap, list[Atom]],
    preconditioner: tuple[LinearMap, list[Atom]] | None,
    method: refinement.Method,
    rtol: Atom,
) -> tuple[System, list[Atom]]:
    """A system and its operands. The solution does not depend on the preconditioner."""
    helper, constants = preconditioner or (None, [])
    return System(map[0], helper, method), [
        rtol,
        *map[1],
        *(el.stop_gradient(x) for x in constants),
    ]
