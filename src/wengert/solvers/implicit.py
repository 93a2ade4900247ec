"""Markers that give SciPy's values their derivatives, and vanish before a back end sees them."""

from collections.abc import Sequence
from dataclasses import field
from functools import partial, reduce
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Const, Op, Primitive, parametrised
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static_size
from wengert.primitives.effects import Underivable
from wengert.primitives.reductions import Extremum, all_of
from wengert.primitives.solves import solve
from wengert.primitives.structure import Sum, broadcast, full, reshape, transpose, with_batch_axis
from wengert.primitives.triangles import identity_like
from wengert.solvers.programs import DOUBLE, Emitter, Program, closed, packed, pull, push, unpacked
from wengert.transforms.dataflow import mark_dependents

_NEAR = 1e-2  # Of the solution: a Newton step that is still plausible after a reported success.
SETTLED = 1e-5  # The same for a minimum, after a reported failure.


def _nan_unless(ok: Atom, like: Atom) -> Atom:
    return el.select(ok, full(ok.shape, 1, like.dtype), np.nan)


@parametrised
class InPlaceOf(Primitive):
    """`(value, exact, ok)`: the value, with the derivative of `exact` where `ok`, and else NaN."""

    def result_type(self, value: Atom, exact: Atom, ok: Atom) -> ArrayType:
        assert value.type == exact.type and value.shape == ok.shape
        return value.type

    def evaluate(self, value: Any, exact: Any, ok: Any) -> Any:
        return value

    def jvp(self, op: Op, _: Atom | None, tangent: Atom | None, __: None) -> Atom | None:
        return tangent and tangent * _nan_unless(op.operands[2], tangent)

    def batch(self, operands: Sequence[Atom], batched: Sequence[bool], size: int) -> Atom:
        return self(*with_batch_axis(operands, batched, size))

    def for_back_end(self, value: Atom, exact: Atom, ok: Atom) -> Sequence[Atom]:
        return (value,)


def in_place_of(value: Atom, exact: Atom, ok: Atom = el.TRUE) -> Atom:
    exact = reshape(el.convert(exact, value.dtype), value.shape)
    return InPlaceOf()(value, exact, ok if ok.shape else broadcast(ok, value.shape))


@parametrised
class Root(Primitive):
    """`(x, slack, *parameters)`: `x` itself, which solves `residual(x, *parameters) = 0`.

    Its tangent is `-Fₓ⁻¹ Fₚ dp` at the result, so that every higher order follows. That is NaN if
    a Newton step would move `x` by more than `slack`: then it is no root.

    If `separable`, each equation has one unknown. Otherwise `x` is a vector of doubles.
    """

    residual: Program = field(repr=False)
    separable: bool

    def result_type(self, x: Atom, *_: Atom) -> ArrayType:
        return x.type

    def evaluate(self, x: Any, *_: Any) -> Any:
        return x

    def jvp(self, op: Op, *tangents: Atom | None) -> Atom | None:
        directions = {k: t for k, t in enumerate(tangents[2:], 1) if t is not None}
        if not directions:
            return None
        point = [op.result, *op.operands[2:]]
        try:
            change = push(self.residual.emit, point, directions)[1]
            divide = self._entry_by_entry if self.separable else self._all_together
            tangent, ok = divide(point, -change, op.operands[1])
        except TraceError as refusal:
            return Underivable(op.result.type, refusal)(*directions.values())
        # At a jump the residual may not vary with the parameters at all, and yet the root does.
        anything = el.convert(
            reduce(el.add, (Sum((0,))(t) for t in directions.values())), tangent.dtype
        )
        return el.select(ok, tangent, broadcast(anything, ok.shape) * _nan_unless(ok, tangent))

    def _slope(self, point: Sequence[Atom], v: Atom, size: int | None = None) -> tuple[Atom, Atom]:
        return push(self.residual.emit, point, {0: v}, size, self.residual.masked)

    def _entry_by_entry(
        self, point: Sequence[Atom], change: Atom, slack: Atom
    ) -> tuple[Atom, Atom]:
        x = point[0]
        value, slope = self._slope(point, full(x.shape, 1, x.dtype))
        ok = el.absolute(value / slope) <= slack
        if x.is_complex or not _acts_on_entries(self.residual):
            # Along any other direction, coupled or non-analytic equations have other slopes.
            draws = np.random.default_rng(0).uniform(1, 2, (2, static_size(x.shape)))
            probe = draws[0] + 1j * draws[1] if x.is_complex else draws[0]
            v = reshape(Const(probe, x.dtype), x.shape)
            error = el.absolute(self._slope(point, v)[1] - slope * v)
            ok = ok & broadcast(all_of(~(error > 1e-5 * el.absolute(slope))), x.shape)
        return change / slope, ok

    def _all_together(self, point: Sequence[Atom], change: Atom, slack: Atom) -> tuple[Atom, Atom]:
        n = static_size(change.shape)
        value, rows = self._slope(point, identity_like(full((n, n), 0, DOUBLE)), n)
        jacobian = transpose(rows, (1, 0))
        step, tangent = (
            reshape(solve(jacobian, reshape(b, (n, 1))), (n,)) for b in (value, change)
        )
        return tangent, broadcast(all_of(el.absolute(step) <= slack), (n,))

    def for_back_end(self, x: Atom, *_: Atom) -> Sequence[Atom]:
        return (x,)


def _acts_on_entries(program: Program) -> bool:
    """Whether each entry of the result plainly depends on that entry of the first argument."""
    block = program.block
    x = block.params[0]
    dependents = mark_dependents(block.ops, {x})
    return static_size(x.shape) == 1 or all(
        isinstance(op.primitive, el.Elementwise | el.Convert)
        for op in block.ops
        if not dependents.isdisjoint(op.results)
    )


def root(
    x: Atom,
    residual: Emitter,
    converged: Atom,
    masked: bool,
    tolerance: Atom | float = 1e-4,
    exact: float = 1e-9,
    separable: bool = False,
) -> Atom:
    """`x`, as the solution of `residual(x) = 0`, which must give an array of the same type.

    Solvers report success at a jump or on a plateau, and failure at a root that they cannot
    improve. So a Newton step has the last word. It may be `tolerance` and a little of `x` after a
    success, and `exact` of `x` otherwise.
    """
    program, lifted = closed([x.type], residual, masked)
    separable = separable or (not x.is_complex and _acts_on_entries(program))
    unknown = x if separable else packed(x)
    size = el.convert(el.absolute(el.stop_gradient(unknown)), DOUBLE)
    if not separable:
        program, lifted = closed(
            [unknown.type], lambda v: packed(residual(unpacked(v, x.type))), masked
        )
        size = broadcast(Extremum((0,), largest=True)(size), size.shape)
    near = _NEAR * size + (
        broadcast(tolerance, size.shape) if isinstance(tolerance, Atom) else tolerance
    )
    converged = converged if converged.shape else broadcast(converged, size.shape)
    slack = el.convert(el.select(converged, near, exact * size), el.real_dtype(unknown.dtype))
    found = Root(program, separable)(unknown, slack, *lifted)
    return found if separable else unpacked(found, x.type)


def stationary(x: Atom, objective: Emitter, converged: Atom, masked: bool) -> Atom:
    """`x`, as a point at which the gradient of a number is zero."""
    return root(x, partial(gradient, objective, masked), converged, masked, exact=SETTLED)


def gradient(objective: Emitter, masked: bool, x: Atom) -> Atom:
    return pull(objective, [x], [0], Const(1.0), masked)[0]
