"""A few eigenpairs of a large pencil, `A v = w M v`, which is known by its products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, Op, Primitive, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row, static, write_row
from wengert.primitives.control import loop
from wengert.primitives.effects import Underivable
from wengert.primitives.linear_maps import matmul, matrix_transpose
from wengert.primitives.reductions import any_of
from wengert.primitives.spectral import algebra as la
from wengert.primitives.structure import Sum, broadcast, empty, positions, reshape
from wengert.solvers.inverses import Inverse, nan_unless, system_of
from wengert.solvers.linear_operators import LinearMap, length, stretch
from wengert.solvers.programs import Emitter
from wengert.solvers.refinement import Method


def _dot(u: Atom, v: Atom) -> Atom:
    return Sum((0,))(el.conjugate(u) * v)


def _scaled(number: Atom, v: Atom) -> Atom:
    return broadcast(el.convert(number, v.dtype), v.shape) * v


def _times(matrix: Atom, v: Atom) -> Atom:
    return reshape(matmul(matrix, reshape(v, (*v.shape, 1))), matrix.shape[:1])


@dataclass(frozen=True, eq=False)
class Pencil:
    """`A`, `M`, and perhaps a map that is roughly `(A - σ M)⁻¹` or `M⁻¹`.

    The vectors have a constant length in the inner product of `M`, or of `A` if it `buckles`.
    """

    maps: Sequence[LinearMap]
    is_hermitian: bool = True
    is_shifted: bool = False
    buckles: bool = False

    def split(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        """The parameters of each map."""
        rest = iter(items)
        return [[next(rest) for _ in range(map.count)] for map in self.maps]


@parametrised
class Eigenpairs(Primitive):
    """`(w, rows, slack, *parameters)`: the eigenvalues and the vectors themselves, one to a row.

    A pair has a tangent of NaN if its residual is more than `slack` of the size of the terms.
    """

    pencil: Pencil = field(repr=False)
    foldable = False

    def result_types(self, *operands: Atom) -> Sequence[ArrayType]:
        return [x.type for x in operands[:2]]

    def evaluate_all(self, w: Any, rows: Any, *_: Any) -> Sequence[Any]:
        return w, rows

    def for_back_end(self, w: Atom, rows: Atom, *_: Atom) -> Sequence[Atom]:
        return w, rows

    def jvp_all(self, op: Op, *tangents: Atom | None) -> Sequence[Atom | None]:
        if not any(tangents[3:]):
            return None, None
        kind = _HermitianPerturbation if self.pencil.is_hermitian else _Perturbation
        try:
            return kind(self.pencil, op.results, op.operands[2:], tangents[3:]).tangents()
        except TraceError as refusal:
            return [Underivable(y.type, refusal)(*filter(None, tangents)) for y in op.results]


class _Perturbation:
    """`(A - w M) dv = (dw M + w dM - dA) v`, for each pair in turn.

    That leaves open the change of `v` along itself. Its length settles one part of that, and its
    phase is held still.
    """

    def __init__(
        self,
        pencil: Pencil,
        pairs: Sequence[Atom],
        operands: Sequence[Atom],
        tangents: Sequence[Atom | None],
    ) -> None:
        self.pencil, (self.w, self.rows), self.slack = pencil, pairs, operands[0]
        params, self.masked = pencil.split(operands[1:]), pencil.maps[0].program.masked
        self.maps = [partial(_applied, map, p) for map, p in zip(pencil.maps, params)]
        self.changes = [
            partial(map.change, params=p, tangents=t) if any(t) else None
            for map, p, t in zip(pencil.maps, params, pencil.split(tangents))
        ]
        self.vector, self.number = pencil.maps[0].domain, ArrayType((), self.w.dtype)
        self.size, (A, M, *_) = static(self.vector.shape[0]), self.maps
        self.mass, found = stretch(M, self.vector), el.stop_gradient(la.largest(self.w))
        # The size of a typical eigenvalue. Those that were found may be far smaller.
        typical = el.convert(stretch(A, self.vector) / self.mass, found.dtype)
        self.scale = el.maximum(typical, found)
        self.noise = la.rounding(found, self.size) + la.epsilon(found) * self.scale

    def each(self, function: Callable[..., Sequence[Atom]], *types: ArrayType) -> Sequence[Atom]:
        """The stacks of what `function(j, w, v)` emits for each pair."""
        count = static(self.w.shape[0])

        def body(j: Atom, *stacks: Atom) -> list[Atom]:
            found = function(j, read_row(self.w, j), read_row(self.rows, j))
            return [write_row(stack, j, row) for stack, row in zip(stacks, found)]

        return loop(count, [empty((count, *shape), dtype) for shape, dtype in types], body)

    def tangents(self) -> Sequence[Atom]:
        return self.each(self._of_pair, self.number, self.vector)

    def _of_pair(self, j: Atom, w: Atom, v: Atom) -> Sequence[Atom]:
        """The regular system has the solution `dv - v dw / scale`."""
        ok = self.is_pair(w, v) & self.is_simple(j, w)
        y = self.solve(w, v, ok, -self.moved(w, v), next(iter(self.maps[2:]), None), "gcrotmk")
        u = self.maps[1](v)
        along = _dot(u, y) / _dot(u, v)
        dw = -along * el.convert(self.scale, w.dtype)
        return nan_unless(ok, dw), self.keeping_length(v, y - _scaled(along, v), ok)

    def moved(self, w: Atom, v: Atom) -> Atom:
        """`(dA - w dM) v`."""
        dA, dM, *_ = self.changes
        if dM is None:
            assert dA is not None
            return dA(v)
        return dA(v) - _scaled(w, dM(v)) if dA else _scaled(-w, dM(v))

    def is_pair(self, w: Atom, v: Atom) -> Atom:
        A, M, *_ = self.maps
        size = el.convert(self.scale, self.slack.dtype) * length(M(v))
        return length(A(v) - _scaled(w, M(v))) <= self.slack * size

    def gaps(self, w: Atom) -> tuple[Atom, Atom]:
        """From one value to each, and which of those cannot be told from 0."""
        gaps = el.stop_gradient(self.w - broadcast(w, self.w.shape))
        return gaps, el.absolute(gaps) <= broadcast(self.noise, gaps.shape)

    def is_simple(self, j: Atom, w: Atom) -> Atom:
        is_other = el.not_equal(positions(self.w.shape, 0), broadcast(j, self.w.shape))
        return ~any_of(self.gaps(w)[1] & is_other)

    def solve(
        self, w: Atom, v: Atom, ok: Atom, b: Atom, precondition: Emitter | None, method: str
    ) -> Atom:
        """With `A - w M`, made regular by a term of rank one that moves `w` on by the scale."""
        A, M, *_ = self.maps
        u = M(v)
        weight = el.convert(self.scale / el.real_part(_dot(u, v)), v.dtype)

        def regular(y: Atom) -> Atom:
            return A(y) - _scaled(w, M(y)) + _scaled(weight * _dot(u, y), u)

        system, operands = system_of(
            LinearMap.of(self.vector, regular, self.masked),
            precondition and LinearMap.of(self.vector, precondition, self.masked),
            Method(method),
            Const(1e-8),
        )
        return Inverse(system)(nan_unless(ok, b), *operands)

    def keeping_length(self, v: Atom, y: Atom, ok: Atom) -> Atom:
        """`dv`, from its part `y` for which `vᴴ M y = 0`."""
        metric = 0 if self.pencil.buckles else 1
        if change := self.changes[metric]:
            growth = el.real_part(_dot(v, change(v))) / el.real_part(_dot(v, self.maps[metric](v)))
            y = y - _scaled(0.5 * growth, v)
        return nan_unless(ok, y)


class _HermitianPerturbation(_Perturbation):
    """Here `v` is a left vector too, and gives `dw` without a solve, even at a repeated value."""

    def tangents(self) -> Sequence[Atom]:
        dw, weighted = self.each(self._of_value, self.number, self.vector)
        # A loop of its own, so that nothing is solved unless the vectors are used.
        return dw, *self.each(partial(self._of_vector, dw, weighted), self.vector)

    def _of_value(self, j: Atom, w: Atom, v: Atom) -> Sequence[Atom]:
        u = self.maps[1](v)
        dw = el.real_part(_dot(v, self.moved(w, v))) / el.real_part(_dot(v, u))
        return nan_unless(self.is_pair(w, v), dw), el.stop_gradient(u)

    def _of_vector(self, dw: Atom, weighted: Atom, j: Atom, w: Atom, v: Atom) -> Sequence[Atom]:
        (gaps, is_tied), ok = self.gaps(w), self.is_simple(j, w)
        gaps = el.select(is_tied, broadcast(self.scale, gaps.shape), gaps)
        b = _scaled(read_row(dw, j), self.maps[1](v)) - self.moved(w, v)
        method = "gcrotmk" if self.pencil.is_shifted else "minres"
        y = self.solve(w, v, ok, b, self._preconditioner(weighted, gaps), method)
        return [self.keeping_length(v, y, ok)]

    def _preconditioner(self, weighted: Atom, gaps: Atom) -> Emitter:
        """It is exact along the known vectors, so that close values among them cost nothing."""
        rows = el.stop_gradient(self.rows)
        norms = el.real_part(Sum((1,))(el.conjugate(rows) * weighted))
        factors = 1 / (norms * gaps) if self.pencil.is_shifted else 1 / el.absolute(norms * gaps)
        duals = la.scaled_rows(weighted, 1 / norms)

        def times(r: Atom) -> Atom:
            parts = _times(el.conjugate(rows), r)
            rest = r - _times(matrix_transpose(duals), parts)
            if len(self.maps) > 2:
                rest = self.maps[2](rest)
            else:
                rest = _scaled(1 / self.mass, rest)
            if len(self.maps) == 2 or not self.pencil.is_shifted:
                rest = _scaled(1 / self.scale, rest)
            along = la.weighted(parts, factors) - _times(el.conjugate(duals), rest)
            return rest + _times(matrix_transpose(rows), along)

        return times


def _applied(map: LinearMap, params: Sequence[Atom], v: Atom) -> Atom:
    return map.program.emit(v, *params)


def eigenpairs(
    w: Atom,
    columns: Atom,
    slack: Atom,
    times: Sequence[Emitter],
    masked: bool,
    **traits: bool,
) -> tuple[Atom, Atom]:
    """`w` and the vectors, with the derivatives of those of the pencil that `times` emit."""
    rows = matrix_transpose(el.stop_gradient(columns))
    maps, params = zip(
        *(LinearMap.of(ArrayType(rows.shape[1:], rows.dtype), f, masked) for f in times)
    )
    operands = [*params[0], *params[1], *(el.stop_gradient(x) for its in params[2:] for x in its)]
    w, rows = Eigenpairs(Pencil(maps, **traits)).results(
        el.stop_gradient(w), rows, slack, *operands
    )
    return w, matrix_transpose(rows)
