"""What the decompositions share: stacks, failure, and dropping the results that are unused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from wengert.ir import BOOL, ArrayType, Atom, Op, Primitive
from wengert.primitives.elementwise import convert
from wengert.primitives.stacked import Stacked


def in_scipy(name: str) -> Callable[..., Any]:
    import scipy.linalg  # Slow to import, and NumPy's routines do without it.

    function: Callable[..., Any] = getattr(scipy.linalg, name)
    return function


@dataclass(frozen=True, kw_only=True)
class Decomposition(Stacked):
    """Its results are the factors of each problem in a stack, and then whether LAPACK converged.

    Where it did not, the factors are NaN. So they are for an infinite entry, which is no failure.
    Extents are known, and no matrix is empty.
    """

    driver: str  # One of SciPy's, or "numpy", which works in double precision.
    unused: frozenset[int] = field(default=frozenset(), repr=False)  # Results that it lacks.
    problem_axes: ClassVar[int] = 2

    def factor_types(self, *operands: Any, **_: Any) -> Sequence[ArrayType]:
        """Those of one problem."""
        raise NotImplementedError

    def factors(self, *values: Any, **_: Any) -> Sequence[Any]:
        """The factors of one problem, with None for any that is unused. It may raise."""
        raise NotImplementedError

    def tangents(
        self, operands: Sequence[Atom], factors: Sequence[Atom], *tangents: Any, **_: Any
    ) -> Sequence[Atom | None]:
        """Those of all the factors."""
        raise NotImplementedError

    @property
    def takes_stacks(self) -> bool:
        """Whether `factors` does, as NumPy's routines do."""
        return False

    def is_safe(self, *values: Any) -> bool:
        """Whether LAPACK is sure to return. Some routines iterate for ever on an infinity."""
        return all(np.isfinite(x).all() for x in values)

    def wants(self, *results: int) -> bool:
        return not self.unused.issuperset(results)

    def kept(self, results: Sequence[Any]) -> list[Any]:
        return [y for k, y in enumerate(results) if k not in self.unused]

    def all_types(self, *operands: Any) -> list[ArrayType]:
        stack = operands[0].shape[: -self.problem_axes]
        types = [*self.factor_types(*operands), ArrayType((), BOOL)]
        return [ArrayType((*stack, *shape), dtype) for shape, dtype in types]

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return self.kept(self.all_types(*operands))

    def evaluate_all(self, *values: Any) -> Sequence[Any]:
        stack = values[0].shape[: -self.problem_axes]
        if self.takes_stacks or not stack:
            if found := self._attempt(values):
                return self.kept([*found, np.ones(stack, bool)])
        results = [
            np.full(shape, np.nan if dtype.kind in "fc" else 0, dtype)  # type: ignore[type-var]
            for shape, dtype in self.all_types(*values)
        ]
        for index in np.ndindex(stack):
            problem = [x[index] for x in values]
            if found := self._attempt(problem):
                for result, value in zip(self.kept(results), self.kept([*found, True])):
                    result[index] = value
            elif not self.is_safe(*problem):
                results[-1][index] = not any(np.isnan(x).any() for x in problem)
        return self.kept(results)

    def _attempt(self, values: Sequence[Any]) -> Sequence[Any] | None:
        try:
            return self.factors(*values) if self.is_safe(*values) else None
        except np.linalg.LinAlgError:
            return None

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom | None]:
        whole = replace(self, unused=frozenset())
        results = whole.results(*op.operands) if self.unused else op.results
        return self.kept([*whole.tangents(op.operands, results[:-1], *tangents), None])

    def for_back_end(self, *operands: Atom) -> Sequence[Atom] | None:
        # The derivative stays in single precision, whose rounding decides what counts as a tie.
        if self.driver != "numpy" or operands[0].dtype.char in "dD":
            return None
        found = self.results(*(convert(x, np.result_type(x.dtype, float)) for x in operands))
        return [convert(y, wanted.dtype) for y, wanted in zip(found, self.result_types(*operands))]

    def trimmed(self, used: Sequence[bool]) -> Primitive:
        present = self.kept(range(len(used) + len(self.unused)))
        return replace(self, unused=self.unused.union(present) - set(compress(present, used)))
