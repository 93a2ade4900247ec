"""Sparse linear systems. The factors stay in Python, and the program passes round a ticket."""

from __future__ import annotations

import secrets
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import MatrixRankWarning

from wengert.ir import INT, ArrayType, Atom, Cotangents, Op, Primitive
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_factors import Factors
from wengert.primitives.sparse_products import SparseMatmul
from wengert.primitives.substitution import Solver

SINGULAR = 0  # The ticket of a matrix that has no factors.
_MOST_BYTES = 256 << 20


class Shelf:
    """The latest factors of one place in a program. Any that are gone are computed again."""

    def __init__(self, pattern: Pattern, most: int) -> None:
        self.pattern, self.most = pattern, most
        self._kept: dict[int, Factors] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.pattern, self.most)

    def factors(self, ticket: int, values: Any) -> Factors:
        if (found := self._kept.get(ticket)) is None:
            with self._lock:  # Make room first, for as much as the last one took.
                size = max((old.size_in_bytes for old in self._kept.values()), default=1)
                room = min(self.most, max(1, _MOST_BYTES // size))
                for old in list(self._kept)[: max(0, len(self._kept) + 1 - room)]:
                    del self._kept[old]
            found = Factors(self.pattern, values)
            with self._lock:
                self._kept[ticket] = found
        return found


@dataclass(frozen=True)
class SparseFactor(Primitive):
    """Factor a matrix, and give the ticket for its factors."""

    shelf: Shelf = field(repr=False)
    warns: bool = field(default=False, repr=False)
    differentiable = False

    def result_type(self, values: Atom) -> ArrayType:
        return ArrayType((), INT)

    def evaluate(self, values: Any) -> Any:
        ticket = 1 + secrets.randbits(62)  # It may be pickled, and must then match no other.
        try:
            self.shelf.factors(ticket, values)
        except RuntimeError:
            if self.warns:
                warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=2)
            ticket = SINGULAR
        return np.int64(ticket)

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> None:
        self.shelf.most *= size  # It is looped over.


@dataclass(frozen=True)
class SparseSolver(Solver):
    """A solve with a matrix that is given by its values on a pattern."""

    pattern: Pattern
    stacks = False

    def result_type(self, a: Atom, b: Atom, *factors: Atom) -> ArrayType:
        assert a.type == ArrayType((self.pattern.size,), b.dtype) and b.ndim == 2
        return b.type

    def times(self, a: Atom, x: Atom) -> Atom:
        return SparseMatmul(self.pattern.transposed if self.transposed else self.pattern)(a, x)

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom] | None:
        is_one_matrix = sum(batched) == 1 and batched[1]
        return super().batch_all(operands, batched, size) if is_one_matrix else None


@dataclass(frozen=True)
class SparseSolve(SparseSolver):
    """`(values, B, ticket)`. It gives NaN for a singular matrix."""

    shelf: Shelf = field(repr=False)

    def evaluate(self, values: Any, b: Any, ticket: Any) -> Any:
        if ticket == SINGULAR or not b.size:
            return np.full_like(b, np.nan)
        return self.shelf.factors(int(ticket), values).solve(b, self.transposed)


@dataclass(frozen=True)
class SolveByObject(Primitive):
    """`(B)`: a solve with one of SciPy's `SuperLU` objects, which was made outside."""

    lu: Any = field(repr=False)
    transposed: bool = False

    def result_type(self, b: Atom) -> ArrayType:
        return b.type

    def evaluate(self, b: Any) -> Any:
        return self.lu.solve(b, "T" if self.transposed else "N")

    def jvp(self, op: Op, db: Atom) -> Atom:
        return self(db)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: replace(self, transposed=not self.transposed)(cotangent))
