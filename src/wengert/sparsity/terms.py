"""Tangents as a few terms each, for programs with no loop: stencils, gathers and short sums.

A term is an array of coefficients, which the program computes, and for each the input that it
multiplies, which is known. Moving a tangent moves both, and adding merges terms that agree.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wengert.ir import Atom, Const, Op, Primitive
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import (
    Accumulate,
    Concatenate,
    Gather,
    IndexedUpdate,
    Read,
    ScatterAdd,
    Update,
    WindowUpdate,
    static,
)
from wengert.primitives.effects import WatchNan
from wengert.primitives.patterns import Indices
from wengert.primitives.structure import (
    Broadcast,
    Reshape,
    Sum,
    Transpose,
    full,
    uniform_value,
    zeros_like,
)
from wengert.sparsity.components import LONGEST_SPLIT, entry_along
from wengert.sparsity.structure import Structure

_MOST_TERMS = 40
_MOVES = (Broadcast, Reshape, Transpose, Read, Gather)
UNCHANGING = (el.identity, el.gate)
SCALINGS = (el.multiply, el.scale, el.divide, el.negative)


class Term(NamedTuple):
    coefficients: Atom  # 0 where there is no input.
    inputs: Indices  # Counted from 1.


class Unsuited(Exception):
    """This tangent has too many terms, or they are not known when tracing."""


def shape_of(x: Atom) -> tuple[int, ...]:
    if not x.type.is_static:
        raise Unsuited
    return tuple(map(static, x.shape))


def _nothing(like: Atom) -> Term:
    return Term(zeros_like(like), np.zeros(shape_of(like), np.int32))


def _merged(
    terms: list[Term], inputs: Indices, add: Callable[[Atom | None], Atom], apart_too: bool = False
) -> list[Term]:
    """With one more term, which `add` puts on top of another's coefficients, or of none."""
    best, most, is_here = None, -1 if apart_too else 0, inputs != 0
    if not is_here.any():
        return terms
    for k, term in enumerate(terms):
        overlap = int(np.count_nonzero(is_here & (term.inputs != 0)))
        if overlap > most and overlap == np.count_nonzero(is_here & (term.inputs == inputs)):
            best, most = k, overlap
    if best is None:
        return [*terms, Term(add(None), inputs)]
    new = Term(add(terms[best].coefficients), np.maximum(terms[best].inputs, inputs))
    return [*terms[:best], new, *terms[best + 1 :]]


def _added(terms: list[Term], others: Sequence[Term], sign: Primitive = el.add) -> list[Term]:
    def add(new: Atom, old: Atom | None) -> Atom:
        if old is None:
            return new if sign is el.add else -new
        return sign(old, new)

    for c, inputs in others:
        terms = _merged(terms, inputs, partial(add, c))
    return terms


def _moved(op: Op, term: Term, where: Sequence[Const]) -> Term:
    inputs = np.asarray(op.primitive.evaluate(term.inputs, *(i.value for i in where)))
    if isinstance(fill := uniform_value(term.coefficients), Const):
        return Term(full(op.result.shape, fill.value, term.coefficients.dtype), inputs)
    return Term(op.primitive(term.coefficients, *where), inputs)


def _joined(join: Concatenate, pieces: Sequence[Term]) -> Term:
    coefficients, inputs = zip(*pieces)
    return Term(join(*coefficients), join.evaluate(*inputs))


class Terms:
    """Of each tangent that has few enough."""

    def __init__(self, structure: Structure, seeds: Sequence[Atom], linear: set[Atom]) -> None:
        self.structure, self.linear = structure, linear
        self.found: dict[Atom, list[Term]] = {}
        first = 1
        for seed in seeds:
            size = seed.type.estimated_size()
            inputs = np.arange(first, first + size, dtype=np.int32).reshape(shape_of(seed))
            self.found[seed] = [Term(full(seed.shape, 1, seed.dtype), inputs)]
            first += size

    def of(self, x: Atom) -> list[Term]:
        if x in self.linear and x not in self.found:
            raise Unsuited
        return self.found.get(x, [])

    def fixed(self, x: Atom) -> Const:
        if x in self.structure.varying or x in self.structure.assumed:
            raise Unsuited
        return x if isinstance(x, Const) else Const(self.structure.known(x))

    def visit(self, op: Op) -> None:
        try:
            shape_of(op.result)
            terms = [term for term in self._terms(op) if term.inputs.any()]
        except Unsuited:
            return
        if len(terms) <= _MOST_TERMS:
            self.found[op.result] = terms

    def _terms(self, op: Op) -> list[Term]:
        primitive, (x, *rest) = op.primitive, op.operands
        if primitive in UNCHANGING or isinstance(primitive, WatchNan):
            return self.of(x)
        if primitive in (el.add, el.subtract):
            return _added(self.of(x), self.of(rest[0]), primitive)
        if primitive is el.select:
            return self._selected(x, *map(self.of, rest))
        if primitive in SCALINGS or isinstance(primitive, el.Convert):
            return self._scaled(op)
        if isinstance(primitive, _MOVES):
            terms, where = self.of(x), list(map(self.fixed, rest))
            return [_moved(op, term, where) for term in terms]
        if isinstance(primitive, Concatenate):
            rows = itertools.zip_longest(*map(self.of, op.operands))
            filled = ([t or _nothing(piece) for t, piece in zip(row, op.operands)] for row in rows)
            return [_joined(primitive, row) for row in filled]
        if isinstance(primitive, Update):
            return self._updated(op, primitive)
        if isinstance(primitive, Sum):
            return self._summed(self.of(x), primitive.axes, shape_of(x))
        raise Unsuited

    def _scaled(self, op: Op) -> list[Term]:
        (tangent,) = (x for x in op.operands if x in self.linear)
        is_product = op.primitive in (el.multiply, el.scale)
        zeros = [x.value == 0 for x in op.operands if is_product and isinstance(x, Const)]
        return [
            Term(
                op.primitive(*(c if x is tangent else x for x in op.operands)),
                np.where(zeros[0], 0, inputs) if zeros and zeros[0].any() else inputs,
            )
            for c, inputs in self.of(tangent)
        ]

    def _selected(self, condition: Atom, if_true: list[Term], if_false: list[Term]) -> list[Term]:
        known = None if self.structure.is_open(condition) else self.fixed(condition).value
        first = [
            Term(el.select(condition, c, 0), i if known is None else i * known) for c, i in if_true
        ]
        second = [
            Term(el.select(condition, 0, c), i if known is None else i * ~known)
            for c, i in if_false
        ]
        return _added([term for term in first if term.inputs.any()], second)

    def _updated(self, op: Op, primitive: Update) -> list[Term]:
        x, v, *rest = op.operands
        terms, given, where = self.of(x), self.of(v), list(map(self.fixed, rest))
        values, blank = [i.value for i in where], _nothing(x)
        if isinstance(primitive, WindowUpdate):
            add: Update = Accumulate(primitive.steps)
        else:
            assert isinstance(primitive, IndexedUpdate)
            add = ScatterAdd(primitive.axis)
            hits = add.evaluate(blank.inputs, np.ones(shape_of(v), np.int32), *values)
            if hits.max(initial=0) > 1:
                raise Unsuited
        if not getattr(primitive, "adds", False):
            cleared, none = [], _nothing(v)
            for term in terms:
                inputs = primitive.evaluate(term.inputs, none.inputs, *values)
                if np.array_equal(inputs, term.inputs):
                    cleared.append(term)
                elif inputs.any():
                    coefficients = primitive(term.coefficients, none.coefficients, *where)
                    cleared.append(Term(coefficients, inputs))
            terms = cleared

        def put(new: Atom, old: Atom | None) -> Atom:
            return add(old or blank.coefficients, new, *where)

        for c, inputs in given:
            placed = add.evaluate(blank.inputs, inputs, *values)
            terms = _merged(terms, placed, partial(put, c), apart_too=True)
        return terms

    def _summed(self, terms: list[Term], axes: Sequence[int], shape: Sequence[int]) -> list[Term]:
        if np.prod([shape[axis] for axis in axes]) > LONGEST_SPLIT:
            raise Unsuited
        for axis in reversed(axes):
            slices = (
                Term(entry_along(c, axis, k), np.asarray(inputs.take(k, axis)))
                for c, inputs in terms
                for k in range(shape[axis])
            )
            if len(terms := _added([], list(slices))) > _MOST_TERMS:
                raise Unsuited
        return terms
