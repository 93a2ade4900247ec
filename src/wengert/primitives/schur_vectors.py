"""The derivative of a real Schur form itself, for those who read its factors."""

from collections.abc import Sequence
from typing import Any

from wengert.ir import ArrayType, Atom, Op, Primitive, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, static
from wengert.primitives.linear_maps import matmul, matrix_transpose
from wengert.primitives.schur import TriangularSylvester
from wengert.primitives.spectral.algebra import below_diagonal
from wengert.primitives.structure import broadcast, positions, reshape, with_batch_axis, zeros_like
from wengert.primitives.triangles import columns, rows


@parametrised
class SchurForm(Primitive):
    """`(a, t, z)`: `t` and `z` themselves, where a = z t zᵀ. 2 × 2 blocks start at `pairs`.

    With dz = z x and e = zᵀ da z, dt = e + t x - x t. The skew matrix x is the one that keeps t in
    its form: zero below the blocks, and with equal entries on the diagonal of each.
    """

    pairs: tuple[int, ...]

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return [x.type for x in operands[1:]]

    def evaluate_all(self, a: Any, t: Any, z: Any) -> Sequence[Any]:
        return t, z

    def for_back_end(self, *operands: Atom) -> Sequence[Atom]:
        return operands[1:]

    def batch_all(
        self, operands: Sequence[Atom], batched: Sequence[bool], size: int
    ) -> Sequence[Atom]:
        return self.results(*with_batch_axis(operands, batched, size))

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom | None]:
        if tangents[0] is None:
            return None, None
        t, z = op.results
        e = matmul(matrix_transpose(z), matmul(tangents[0], z))
        below = self._below_blocks(t, e, 0)
        x = below - matrix_transpose(below)
        moved = e + matmul(t, x) - matmul(x, t)
        is_kept, turns = below_diagonal(t) <= 0, zeros_like(t)
        for k in self.pairs:
            is_corner = el.equal(below_diagonal(t), 1) & el.equal(positions(t.shape, t.ndim - 1), k)
            gap = _entry(moved, k + 1, k + 1) - _entry(moved, k, k)
            angle = gap / (2 * (_entry(t, k, k + 1) + _entry(t, k + 1, k)))
            is_kept, turns = is_kept | is_corner, turns + el.select(is_corner, angle, 0)
        x = x + turns - matrix_transpose(turns)
        return el.select(is_kept, e + matmul(t, x) - matmul(x, t), 0), matmul(z, x)

    def _below_blocks(self, t: Atom, e: Atom, start: int) -> Atom:
        """That part of x, for the square of `t` that starts here. It is found by halves."""
        n = static(t.shape[-1])
        k = n // 2 + (start + n // 2 - 1 in self.pairs)
        if k in (0, n):
            return zeros_like(t)
        first, last, corner = (
            _part(t, 0, 0, k, k),
            _part(t, k, k, n - k, n - k),
            _part(t, 0, k, k, n - k),
        )
        x = TriangularSylvester()(last, -first, -_part(e, k, 0, n - k, k))
        upper = self._below_blocks(first, _part(e, 0, 0, k, k) + matmul(corner, x), start)
        lower = self._below_blocks(
            last, _part(e, k, k, n - k, n - k) - matmul(x, corner), start + k
        )
        beside = Concatenate(t.ndim - 1)
        return Concatenate(t.ndim - 2)(beside(upper, zeros_like(corner)), beside(x, lower))


def _part(a: Atom, i: int, j: int, height: int, width: int) -> Atom:
    return columns(rows(a, i, height), j, width)


def _entry(a: Atom, i: int, j: int) -> Atom:
    """One entry of each matrix, spread over it."""
    return broadcast(reshape(_part(a, i, j, 1, 1), a.shape[:-2]), a.shape, range(a.ndim - 2))
