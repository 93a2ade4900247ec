"""Sparse `L` and `U` as values with derivatives, for code that looks into a factorisation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from wengert.ir import INT, ArrayType, Atom, Op, Primitive, parametrised
from wengert.primitives.buffers import Concatenate, slice_along
from wengert.primitives.fill import supernodes
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.sparse_factors import superlu
from wengert.primitives.sparse_products import FirstFactor, SparseProduct
from wengert.primitives.substitution import Solver


@parametrised
class SciPysPivots(Primitive):
    """`(values, present)`: `perm_r`, `perm_c` and `nnz`, as `factor` gives them."""

    pattern: Pattern
    factor: Callable[[Any], Any] = field(repr=False)
    differentiable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        order = ArrayType(self.pattern.shape[:1], np.dtype(np.intc))
        return order, order, ArrayType((), INT)

    def factored(self, values: Any, present: Any) -> Any:
        places = self.pattern.rows[present], self.pattern.columns[present]
        return self.factor(sparse.csc_array((values[present], places), self.pattern.shape))

    def evaluate_all(self, values: Any, present: Any) -> Sequence[Any]:
        try:
            lu = self.factored(values, present)
        except RuntimeError:  # Another operation reports it.
            return *[np.arange(self.pattern.shape[0], dtype=np.intc)] * 2, np.int64(0)
        return lu.perm_r.copy(), lu.perm_c.copy(), np.int64(lu.nnz)


@dataclass(frozen=True)
class Layout:
    """`U` on a filled triangle, and then `L` without its diagonal on the mirror image."""

    upper: Pattern

    @cached_property
    def lower(self) -> Pattern:
        is_strict = self.upper.rows < self.upper.columns
        return Pattern(self.upper.shape, self.upper.columns[is_strict], self.upper.rows[is_strict])

    @cached_property
    def whole(self) -> Pattern:
        rows = np.concatenate([self.upper.rows, self.lower.rows])
        columns = np.concatenate([self.upper.columns, self.lower.columns])
        return Pattern(self.upper.shape, rows, columns)

    def split(self, x: Atom) -> tuple[Atom, Atom]:
        """`L` and `U`."""
        size = self.upper.size
        return slice_along(x, 0, size, self.lower.size), slice_along(x, 0, 0, size)

    def fronts(self, backwards: bool) -> Iterator[tuple[int, Indices]]:
        """For each supernode, its width and the places of the dense block that it works on."""
        (starts, columns, _), bounds = self.upper.by_rows, supernodes(self.upper).tolist()
        keys, n = self.upper.keys, self.upper.shape[0]
        for first, stop in list(zip(bounds, bounds[1:]))[:: -1 if backwards else 1]:
            lines = columns[starts[first] : starts[first + 1]].astype(np.int64)
            earlier = np.minimum.outer(lines, lines)
            places = keys.searchsorted(earlier * n + np.maximum.outer(lines, lines))
            yield stop - first, places + (lines[:, None] > lines) * (len(keys) - 1 - earlier)


@parametrised
class Eliminate(Primitive):
    """`(A)`: `L` and `U` with no pivoting. All are in one layout."""

    layout: Layout

    def result_type(self, a: Atom) -> ArrayType:
        return a.type

    def simplify(self, a: Atom) -> Atom | None:
        return (
            a if self.layout.upper.size == self.layout.upper.shape[0] else None
        )  # It is diagonal.

    def evaluate(self, a: Any) -> Any:
        whole, found = self.layout.whole, np.zeros_like(a)
        try:
            lu = superlu(whole.matrix(a).tocsc(), 0, True)
        except RuntimeError:
            return np.full_like(a, np.nan)
        for part in (lu.L.tocoo(), lu.U.tocoo()):
            found[whole.locate(part.row, part.col)] = part.data
        return found

    def jvp(self, op: Op, da: Atom) -> Atom:
        return EliminationTangent(self.layout)(op.result, da)


@parametrised
class EliminationTangent(Solver):
    """`(factors, dA)`: the `dL` and `dU` for which `dL U + L dU = dA`."""

    layout: Layout
    stacks = False

    def result_type(self, a: Atom, b: Atom, *factors: Atom) -> ArrayType:
        return b.type

    def times(self, a: Atom, x: Atom) -> Atom:
        patterns = self.layout.lower, self.layout.upper, self.layout.whole
        product, (lower, upper) = SparseProduct(*patterns), self.layout.split(a)
        if self.transposed:
            return Concatenate(0)(product.by_b(x, lower), FirstFactor(*patterns)(x, upper))
        x_lower, x_upper = self.layout.split(x)
        return product(x_lower, upper) + product(lower, x_upper)

    def evaluate(self, factors: Any, b: Any) -> Any:
        x = np.array(b)
        for width, places in self.layout.fronts(backwards=self.transposed):
            f, d = factors[places], x[places]
            for k in reversed(range(width)) if self.transposed else range(width):
                later = slice(k + 1, None)
                column, row = f[later, k], f[k, later]
                if self.transposed:
                    d[k, later] -= column @ d[later, later]
                    d[later, k] = (d[later, k] - d[later, later] @ row) / f[k, k]
                    d[k, k] -= column @ d[later, k]
                else:
                    d[later, k] = (d[later, k] - column * d[k, k]) / f[k, k]
                    d[later, later] -= np.outer(d[later, k], row) + np.outer(column, d[k, later])
            x[places] = d
        return x

    def batch_all(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> None:
        return None
