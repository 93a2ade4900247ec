"""`lsqr` and `lsmr`. The derivative is that of `A⁺ b`, at a constant rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import linalg

from wengert.ir import ArrayType, Atom, Const
from wengert.library.operands import atom
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along, static
from wengert.primitives.structure import broadcast, full, is_filled_with, reshape
from wengert.solvers import refinement
from wengert.solvers.calls import Call, solver, with_value
from wengert.solvers.implicit import in_place_of
from wengert.solvers.inverses import Inverse, Solved, System, converged
from wengert.solvers.linear_operators import LinearMap, Operand, length


@dataclass(frozen=True, eq=False)
class LeastSquares(System):
    """A map of any shape and rank. The solution is the shortest that leaves the least residual."""

    def solve(self, b: Any, rtol: float, values: Sequence[Any]) -> Any:
        times, transposed = self.map.bound(values), self.map.transposed.bound(values)
        n = static(self.map.domain.shape[0])
        A = linalg.LinearOperator(
            (len(b), n), times, lambda w: transposed(w.conj()).conj(), dtype=b.dtype
        )
        return refinement.least_squares(A, b)

    def moved(
        self, x: Atom, b: Atom, operands: Sequence[Atom], tangents: Sequence[Atom | None]
    ) -> tuple[Atom, Atom | None]:
        """`dx = A⁺ (db - dA x + A⁺ᴴ dAᴴ r) + (I - A⁺ A) dAᴴ A⁺ᴴ x`, where `r` is the residual."""
        params, tangents, mirror = operands[1:], tangents[1:], self.transposed

        def by_adjoint(w: Atom) -> Atom:
            return el.conjugate(Inverse(mirror)(el.conjugate(w), *operands))

        def adjoint_change(w: Atom) -> Atom:
            return el.conjugate(mirror.map.change(el.conjugate(w), params, tangents))

        turned = adjoint_change(by_adjoint(x))
        tilted = by_adjoint(adjoint_change(b - self.map.program.emit(x, *params)))
        moved = self.map.change(x, params, tangents) + self.map.program.emit(turned, *params)
        return tilted - moved, turned


@solver(linalg.lsqr, linalg.lsmr)
def _fit(call: Call) -> Any:
    if call["show"]:
        raise Unsupported("it prints")
    A, b = Operand(call, "A"), atom(call.ev.call(np.asarray, [call["b"]]))
    (m, n), given = A.shape, [b] if call["x0"] is None else [b, call.array("x0")]
    if b.type.size != m or [x.shape for x in given[1:]] not in ([], [(n,)]):
        raise ValueError("the dimensions do not match")
    # SciPy's arithmetic mixes precisions, so it shows its own types on a small problem.
    small = [np.eye(2, dtype=A.dtype), *(np.array([1, k], x.dtype) for k, x in enumerate(given))]
    example = call.function(small[0], small[1], x0=small[2] if given[1:] else None)
    example = [np.zeros(n, x.dtype) if np.ndim(x) else x for x in example]
    dtype = np.result_type(A.dtype, np.float32, *(x.dtype for x in given))
    b, times, damping = (
        reshape(el.convert(b, dtype), (m,)),
        A.times(dtype),
        call.array("damp", dtype),
    )
    mirror, is_damped = A.mirror(dtype), not is_filled_with(damping, 0)
    A.hand_over(dtype, with_adjoint=True)

    def damped(v: Atom) -> Atom:
        return Concatenate(0)(times(v), broadcast(damping, (n,)) * v)

    def damped_mirror(w: Atom) -> Atom:
        assert mirror is not None
        return mirror(slice_along(w, 0, 0, m)) + broadcast(damping, (n,)) * slice_along(w, 0, m, n)

    emitters = (damped, mirror and damped_mirror) if is_damped else (times, mirror)
    map, params = LinearMap.of(
        ArrayType((n,), dtype), emitters[0], call.ev.mode.masked, emitters[1]
    )
    x, stop, *rest = call.run(lambda: tuple(example))
    # It is the step from `x0` that is damped, and that is kept short.
    value = el.stop_gradient(x.atom)
    start = el.convert(given[1], dtype) if given[1:] else full((n,), 0, dtype)
    right = b - times(start) if given[1:] else b
    right = Concatenate(0)(right, full((n,), 0, dtype)) if is_damped else right
    ok = (atom(stop) < 6) & el.not_equal(atom(stop), 3)  # The others are limits that were reached.
    if given[1:]:  # The tests for stopping divide by |b|. If that is 0, they cut the work short.
        ok &= (length(b) > 0) | el.equal(length(start), 0)
    step = el.convert(value, dtype) - el.stop_gradient(start)
    system = LeastSquares(map, None, refinement.Method("lsmr"))
    exact = start + converged(Solved(system)(step, right, Const(0.0), *params), ok, [start])
    residual = np.linalg.norm(new_array(b - times(exact)))
    if not is_damped or call.function is linalg.lsqr:
        rest[1] = with_value(rest[1], in_place_of(el.stop_gradient(atom(rest[1])), atom(residual)))
    return new_array(in_place_of(value, exact)), stop, *rest
