"""Sparse linear systems. The factors stay in Python, and the program passes round a ticket.

Each factorisation has a new ticket, so none serves a later call. A solve is given the values too,
and factors them again if what the ticket stood for has gone.
"""

from __future__ import annotations

import secrets
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import MatrixRankWarning

from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Cotangents,
    Op,
    Primitive,
    as_atom,
    as_extent,
    parametrised,
)
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_factors import Factors, solve_by
from wengert.primitives.sparse_systems import SparseSolver
from wengert.primitives.structure import move_axis, reshape

SINGULAR = 0  # The ticket of a matrix that has no factors.
_MOST_BYTES = 256 << 20
_LEAST_BYTES = 16 << 10

_issued: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@dataclass(unsafe_hash=True)
class Shelf:
    """The latest factors of one place in a program, for each thread.

    `method(pattern, values)` makes them, or raises RuntimeError. One call is expected to need the
    last `most` of them, and that grows whenever it proves too few. A ticket is good at any equal
    shelf, so two places that factor the same values can be merged.
    """

    pattern: Pattern
    most: int = field(default=1, compare=False)
    method: Callable[..., Any] = Factors
    _of_thread: threading.local = field(default_factory=threading.local, init=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.pattern, self.most, self.method)

    def issue(self, values: Any) -> int:
        ticket = 1 + secrets.randbits(62)  # It may be pickled, and must then match no other.
        try:
            self._factor(ticket, values)
        except RuntimeError:
            return SINGULAR
        return ticket

    def factors(self, ticket: Any, values: Any) -> Any:
        if (found := _issued.get(int(ticket))) is None:
            self.most += bool(vars(self._of_thread))
            found = self._factor(int(ticket), values)
        return found

    def _factor(self, ticket: int, values: Any) -> Any:
        kept = vars(self._of_thread).setdefault("kept", [])
        if kept:  # Make room first, for as much as the last one took.
            room = min(self.most, _MOST_BYTES // max(kept[-1].size_in_bytes, _LEAST_BYTES))
            del kept[: max(0, len(kept) + 1 - room)]
        kept.append(self.method(self.pattern, values))
        _issued[ticket] = kept[-1]
        return kept[-1]


@parametrised
class SparseFactor(Primitive):
    """Factor a matrix, and give the ticket for its factors."""

    shelf: Shelf = field(repr=False)
    warns: bool = field(default=False, repr=False)
    differentiable = False
    is_auxiliary = True

    def result_type(self, values: Atom) -> ArrayType:
        return ArrayType((), INT)

    def evaluate(self, values: Any) -> Any:
        ticket = self.shelf.issue(values)
        if ticket == SINGULAR and self.warns:
            warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=2)
        return np.int64(ticket)

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> None:
        self.shelf.most *= size  # It is looped over.


@parametrised
class SparseSolve(SparseSolver):
    """`(values, B, ticket)`. It gives NaN for a singular matrix."""

    shelf: Shelf = field(repr=False)

    def evaluate(self, values: Any, b: Any, ticket: Any) -> Any:
        if ticket == SINGULAR or not b.size:
            return np.full_like(b, np.nan)
        return self.shelf.factors(ticket, values).solve(b, self.transposed)


@parametrised
class SolveByObject(Primitive):
    """`(B)`: a solve with one of SciPy's `SuperLU` objects, which was made outside."""

    lu: Any = field(repr=False)
    transposed: bool = False

    def result_type(self, b: Atom) -> ArrayType:
        return b.type

    def evaluate(self, b: Any) -> Any:
        return solve_by(self.lu, b, self.transposed)

    def jvp(self, op: Op, db: Atom) -> Atom:
        return self(db)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: replace(self, transposed=not self.transposed)(cotangent))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        b = move_axis(operands[0], 0, 1)  # The batch joins the columns.
        x = self(reshape(b, (b.shape[0], as_extent(as_atom(b.shape[2]) * size))))
        return move_axis(reshape(x, b.shape), 1, 0)
