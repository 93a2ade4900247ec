"""Incomplete LU factors. As with complete ones, the program passes round a ticket."""

from dataclasses import field
from typing import Any

from scipy.sparse.linalg import spilu

from wengert.errors import TraceError
from wengert.ir import Atom, Op, parametrised
from wengert.primitives.effects import Underivable
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_solves import SparseSolve


class IncompleteFactors:
    """It raises RuntimeError if they are singular."""

    def __init__(self, pattern: Pattern, values: Any, **options: Any) -> None:
        self.lu: Any = spilu(pattern.matrix(values).tocsc(copy=True), **options)
        self.size_in_bytes = self.lu.nnz * (values.itemsize + 4)

    def solve(self, b: Any, transposed: bool) -> Any:
        return self.lu.solve(b, "T" if transposed else "N")


@parametrised
class IncompleteSolve(SparseSolve):
    """It is linear in the right side, and has no derivative by the matrix."""

    refusal: TraceError = field(repr=False)

    def jvp(self, op: Op, da: Atom | None, db: Atom | None, *_: None) -> Atom:
        if da is not None:
            return Underivable(op.result.type, self.refusal)(da)
        return super().jvp(op, da, db)
