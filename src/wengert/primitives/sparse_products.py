"""Products and reductions over the entries of a pattern. A sparse operand is a vector of values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Const,
    Cotangents,
    Op,
    Primitive,
    as_atom,
    as_extent,
    parametrised,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather
from wengert.primitives.linear_maps import Bilinear
from wengert.primitives.patterns import Indices, Pattern
from wengert.primitives.structure import move_axis, reshape

_CHUNK = 1 << 18  # Products that NumPy forms at once.


@parametrised
class SparseMatmul(Bilinear):
    """`(values, X)`: `A X`, for a dense matrix `X`."""

    pattern: Pattern

    def result_type(self, values: Atom, x: Atom) -> ArrayType:
        assert values.type == ArrayType((self.pattern.size,), x.dtype)
        assert x.ndim == 2 and x.shape[0] == self.pattern.shape[1]
        return ArrayType((self.pattern.shape[0], x.shape[1]), x.dtype)

    def evaluate(self, values: Any, x: Any) -> Any:
        return np.reshape(self.pattern.matrix(values) @ x, (self.pattern.shape[0], x.shape[1]))

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        values, x = op.operands
        into.add(values, lambda: SampledMatmul(self.pattern)(cotangent, x))
        into.add(x, lambda: SparseMatmul(self.pattern.transposed)(values, cotangent))

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom | None:
        if batched[0]:
            return None
        x = move_axis(operands[1], 0, 1)  # The batch joins the columns.
        y = self(operands[0], reshape(x, (x.shape[0], as_extent(as_atom(x.shape[2]) * size))))
        return move_axis(reshape(y, (y.shape[0], *x.shape[1:])), 1, 0)


@parametrised
class SampledMatmul(Bilinear):
    """`(U, V)`: the entries of `U Vᵀ` on a pattern."""

    pattern: Pattern

    def result_type(self, u: Atom, v: Atom) -> ArrayType:
        assert (u.shape[0], v.shape[0]) == self.pattern.shape and u.shape[1:] == v.shape[1:]
        return ArrayType((self.pattern.size,), u.dtype)

    def evaluate(self, u: Any, v: Any) -> Any:
        rows, columns = self.pattern.rows, self.pattern.columns
        found, step = np.empty(len(rows), u.dtype), _CHUNK // max(1, u.shape[1]) + 1
        for part in (slice(k, k + step) for k in range(0, len(rows), step)):
            found[part] = np.einsum("ek,ek->e", u[rows[part]], v[columns[part]])
        return found

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        u, v = op.operands
        into.add(u, lambda: SparseMatmul(self.pattern)(cotangent, v))
        into.add(v, lambda: SparseMatmul(self.pattern.transposed)(cotangent, u))


@parametrised
class _OverTriples(Bilinear):
    """A derivative of `Σ A[i, k] B[k, j] C[i, j]`. The pattern `c` is just that of `A B`."""

    a: Pattern
    b: Pattern
    c: Pattern

    def by_b(self, c: Atom, a: Atom) -> Atom:
        """`B` comes first in `Cᵀ = Bᵀ Aᵀ`."""
        return FirstFactor(self.b.transposed, self.a.transposed, self.c.transposed)(c, a)

    @property
    def term_count(self) -> int:
        return int(np.diff(self.b.by_rows.starts)[self.a.columns].sum())

    def triples(self) -> Iterator[tuple[Indices, Indices, Indices]]:
        """The entries of the three that meet, a chunk at a time."""
        starts, columns, places = self.b.by_rows
        counts = np.diff(starts)[self.a.columns]
        ends = np.cumsum(counts)
        step = max(_CHUNK, self.c.size)
        cuts = np.searchsorted(ends, np.arange(step, ends[-1] if len(ends) else 0, step))
        for entries in np.split(np.arange(self.a.size), cuts):
            n = counts[entries]
            in_a = np.repeat(entries, n)
            within_row = np.arange(len(in_a)) - np.repeat(n.cumsum() - n, n)
            steps = starts[self.a.columns[in_a]] + within_row
            in_b = steps if places is None else places[steps]
            yield in_a, in_b, self.c.locate(self.a.rows[in_a], columns[steps])


class SparseProduct(_OverTriples):
    """`(A, B)`: the values of `A B`."""

    def result_type(self, a: Atom, b: Atom) -> ArrayType:
        return ArrayType((self.c.size,), a.dtype)

    def evaluate(self, a: Any, b: Any) -> Any:
        found = np.zeros(self.c.size, a.dtype)
        for in_a, in_b, in_c in self.triples():
            np.add.at(found, in_c, a[in_a] * b[in_b])
        return found

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        a, b = op.operands
        into.add(a, lambda: FirstFactor(self.a, self.b, self.c)(cotangent, b))
        into.add(b, lambda: self.by_b(cotangent, a))


class FirstFactor(_OverTriples):
    """`(C, B)`: the entries of `C Bᵀ` on the pattern of `A`. The whole of it may be dense."""

    def result_type(self, c: Atom, b: Atom) -> ArrayType:
        return ArrayType((self.a.size,), c.dtype)

    def evaluate(self, c: Any, b: Any) -> Any:
        found = np.zeros(self.a.size, c.dtype)
        for in_a, in_b, in_c in self.triples():
            np.add.at(found, in_a, c[in_c] * b[in_b])
        return found

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        c, b = op.operands
        into.add(c, lambda: SparseProduct(self.a, self.b, self.c)(cotangent, b))
        into.add(b, lambda: self.by_b(c, cotangent))


@parametrised
class RowReduction(Primitive):
    """`add`, `maximum` or `minimum` over the values in each row. An empty row gives 0."""

    pattern: Pattern
    combine: str

    @property
    def moves_data(self) -> bool:  # type: ignore[override]
        return self.combine == "add"

    def result_type(self, values: Atom) -> ArrayType:
        assert values.shape == (self.pattern.size,)
        return ArrayType((self.pattern.shape[0],), values.dtype)

    def evaluate(self, values: Any) -> Any:
        starts, _, places = self.pattern.by_rows
        found, is_filled = np.zeros(len(starts) - 1, values.dtype), starts[1:] > starts[:-1]
        ordered = values if places is None else values[places]
        found[is_filled] = getattr(np, self.combine).reduceat(ordered, starts[:-1][is_filled])
        return found

    def jvp(self, op: Op, dx: Atom) -> Atom:
        total, (x,) = RowReduction(self.pattern, "add"), op.operands
        if self == total:
            return total(dx)
        tied = el.equal(x, to_entries(self.pattern, op.result)) | el.isnan(x)
        return total(el.select(tied, dx, 0)) / el.maximum(total(el.convert(tied, x.dtype)), 1)

    def transpose(self, op: Op, cotangent: Atom, into: Cotangents) -> None:
        into.add(op.operands[0], lambda: to_entries(self.pattern, cotangent))


def to_entries(pattern: Pattern, of_rows: Atom) -> Atom:
    """For each entry, the value of its row."""
    return Gather(0)(of_rows, Const(pattern.rows, INT))
