"""A sum over the shards as one operation. Its rules only say which term to sum instead."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wengert.distributed.placement import Placement
from wengert.distributed.terms import Batch, Positions, Pull, Push, Term, WithGradient
from wengert.distributed.worker import Call, Evaluation, Reshaped
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Bailout, Cotangents, Op, Primitive
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Check, Underivable
from wengert.primitives.structure import Sum, zeros_like


@dataclass(frozen=True, eq=False)
class Job:
    """One traced call of a sum."""

    # Weakly, since programs are cached for longer than the workers should keep the shards.
    placement: weakref.ref[Placement]
    function: bytes
    call: Call
    mismatch: Check
    outlines: dict[Any, Any]  # What the sum has learned of its results, which a mismatch disproves.
    refusal: TraceError | None  # Of a derivative that runs the function again.

    def total(self, term: Term, values: Sequence[Any]) -> list[Any]:
        if (placement := self.placement()) is None:
            raise ReferenceError(
                "the function from sum_over has been dropped, and its shards with it: keep a "
                "reference to it for as long as its pull or push is in use"
            )
        arrays = tuple(np.array(x, order="C") for x in values)
        try:
            terms = placement.run(self.function, Evaluation(self.call, term, arrays))
        except Reshaped:
            self.outlines.clear()
            raise Bailout(self.mismatch) from None
        return [np.array(functools.reduce(np.add, column)) for column in zip(*terms)]


@dataclass(frozen=True, eq=False)
class SumOver(Primitive):
    job: Job = field(repr=False)
    term: Term
    types: tuple[ArrayType, ...] = field(repr=False)
    foldable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return self.types

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        return self.job.total(self.term, values)

    def _only(self, wanted: Positions) -> SumOver:
        if len(wanted) == len(self.types):
            return self
        return SumOver(self.job, self.term.only(wanted), tuple(self.types[k] for k in wanted))

    def trimmed(self, used: Sequence[bool]) -> Primitive | None:
        return self._only(_where(used)) if any(used) else None

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom | None]:
        given = {k: t for k, t in enumerate(tangents) if t is not None}
        found: dict[int, Atom] = {}
        if isinstance(term := self.term, WithGradient) and given.keys() <= set(term.by):
            slopes = dict(zip(term.by, op.results[term.count :]))
            parts = (_inner(slopes[k], t, self.types[0].dtype) for k, t in given.items())
            found[0] = functools.reduce(el.add, parts)
        rest = _where([y.is_inexact and k not in found for k, y in enumerate(op.results)])
        if refusal := self.job.refusal:
            found |= {k: Underivable(self.types[k], refusal)(*given.values()) for k in rest}
        elif rest:
            inner = self._only(rest)
            push = replace(inner, term=Push(inner.term, len(tangents), tuple(given)))
            found.update(zip(rest, push.results(*op.operands, *given.values())))
        return [found.get(k) for k in range(len(op.results))]

    def transpose_all(self, op: Op, cotangents: Sequence[Atom | None], into: Cotangents) -> None:
        """The workers' `pullback` is `Jᴴ`, and a transpose does not conjugate."""
        term, operands = self._only(_where([w is not None for w in cotangents])).term, op.operands
        weights = [el.conjugate(w) for w in cotangents if w is not None]
        linear = _where(list(map(into.wants, operands)))
        types = tuple(operands[k].type for k in linear)
        point = [zeros_like(x) if k in linear else x for k, x in enumerate(operands)]
        other: Term = Pull(term, len(operands), linear)  # Of a linear map, at any point.
        if isinstance(term, Push):
            by = tuple(term.by[k - term.count] for k in linear)
            other, point = Pull(term.inner, term.count, by), point[: term.count]
        for k, pulled in zip(linear, SumOver(self.job, other, types).results(*point, *weights)):
            into.add(operands[k], functools.partial(el.conjugate, pulled))

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        term = Batch(self.term, tuple(0 if b else None for b in batched))
        types = tuple(ArrayType((size, *t.shape), t.dtype) for t in self.types)
        return SumOver(self.job, term, types).results(*operands)


def _where(flags: Sequence[bool]) -> Positions:
    return tuple(k for k, flag in enumerate(flags) if flag)


def _inner(gradient: Atom, tangent: Atom, dtype: np.dtype[Any]) -> Atom:
    """Re ⟨gradient, tangent⟩."""
    products = el.convert(el.real_part(el.conjugate(gradient) * tangent), dtype)
    return Sum(tuple(range(products.ndim)))(products) if products.ndim else products
