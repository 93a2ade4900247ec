"""What the objects that hold a factored matrix have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wengert.ir import Atom
from wengert.library.operands import atom
from wengert.library.tracer import Constant, tracer
from wengert.primitives import elementwise as el
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_factors import Factors
from wengert.primitives.sparse_solves import Shelf, SparseFactor, SparseSolve
from wengert.primitives.structure import reshape

_GUESSED_TRIPS = 128


@dataclass(frozen=True)
class System(Constant):
    """All but the values and the ticket."""

    shelf: Shelf

    @property
    def pattern(self) -> Pattern:
        return self.shelf.pattern

    @staticmethod
    def here(pattern: Pattern, method: Callable[..., Any] = Factors) -> System:
        """With room for the factors of every trip round the loops that are being traced."""
        region = tracer().region
        loops = [r.trips for r in region.chain() if r.trips is not None] if region else []
        most = math.prod(n if isinstance(n, int) else _GUESSED_TRIPS for n in loops)
        return System(Shelf(pattern, most, method))

    def factor(self, values: Atom, warns: bool = False) -> Atom:
        return SparseFactor(self.shelf, warns)(el.stop_gradient(values))

    def solve(self, values: Atom, ticket: Atom, b: Atom, transposed: bool = False) -> Atom:
        solve = SparseSolve(self.pattern, self.shelf, transposed=transposed)
        return reshape(solve(values, as_columns(b, self.pattern.shape[0]), ticket), b.shape)


def require_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"the matrix has shape {shape}, and must be square")


def require_right_side(shape: tuple[Any, ...], n: int) -> None:
    if len(shape) not in (1, 2) or shape[0] != n:
        raise ValueError(f"the right side has shape {shape}, and must be ({n},) or ({n}, k)")


def as_columns(b: Atom, n: int) -> Atom:
    require_right_side(b.shape, n)
    return reshape(b, (*b.shape, 1)[:2])


def parts_of(factored: Any) -> tuple[System, Atom, Atom]:
    """The system, the values and the ticket of an object, from outside the function or not."""
    system, values, ticket = (
        tracer().field(factored, x) for x in ("_system", "_values", "_ticket")
    )
    return system, atom(values), atom(ticket)
