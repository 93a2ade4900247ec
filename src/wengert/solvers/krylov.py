"""`cg`, `gmres` and their relatives. The derivative is that of `A⁻¹ b`, however it was found."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import linalg

from wengert.capture import kinds
from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, current
from wengert.library.operands import atom
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.effects import Opaque
from wengert.primitives.structure import broadcast, reshape
from wengert.solvers.calls import Call, solver
from wengert.solvers.inverses import Solved, converged, system_of
from wengert.solvers.linear_operators import LinearMap, Operand, length
from wengert.solvers.programs import DOUBLE, Emitter
from wengert.solvers.refinement import Method
from wengert.solvers.results import zeros
from wengert.warning_filters import filtered

_METHODS = {"cg": "cg", "minres": "minres"}
_METHODS |= dict.fromkeys(("bicgstab", "bicg", "cgs", "qmr", "tfqmr"), "bicgstab")
_METHODS |= dict.fromkeys(("gmres", "lgmres", "gcrotmk"), "gcrotmk")
_MOST_BYTES = 256 << 20  # Of iterates that are kept for a callback at one time.


@solver(*(getattr(linalg, name) for name in _METHODS))
def _iterate(call: Call) -> Any:
    name, masked = call.function.__name__, call.ev.mode.masked
    if call["show"] or call["outer_v"] is not None or call["CU"] is not None:
        raise Unsupported("it prints, or keeps vectors in a list")
    A, b = Operand(call, "A"), right_side(call)
    if A.shape != (*b.shape, *b.shape):
        raise ValueError("the dimensions do not match")
    dtype = np.result_type(*(x.dtype if x.dtype.char in "fdFD" else DOUBLE for x in (A, b)))
    b, times = el.convert(b, dtype), A.times(dtype)
    if "shift" in call.given:
        times = partial(_shifted, times, call.array("shift", dtype))
    is_hermitian, with_adjoint = name in ("cg", "minres"), name in ("bicg", "qmr")
    mirror = partial(_conjugated, times) if is_hermitian else A.mirror(dtype)
    A.hand_over(dtype, with_adjoint)
    factors = [
        Operand(call, key).as_preconditioner(A.shape[0], dtype, with_adjoint)
        for key in ("M", "M1", "M2")
        if call[key] is not None
    ]
    precondition = partial(reduce, lambda v, factor: factor(v), factors)
    rtol, atol = call.number("rtol", 0), call.number("atol", 0)
    preconditioner = LinearMap.of(b.type, precondition, masked) if factors else None
    map = LinearMap.of(b.type, times, masked, mirror)
    system, operands = system_of(map, preconditioner, Method(_METHODS[name]), rtol)
    aids = [*preconditioner[1]] if preconditioner else []
    aids += [] if kinds.type_of(call["x0"]) in (str, type(None)) else [call.array("x0")]

    x, info = _run(call, b.type)
    value = el.stop_gradient(x.atom)
    if value.type != b.type:
        raise Unsupported("its operator has another dtype than it declares")
    # A solver may give up at a solution that it cannot improve, or claim one after a breakdown.
    size, eps = length(b), float(np.finfo(dtype).eps)
    claimed = el.maximum(el.maximum(rtol, 0.5) * size, atol)
    allowed = el.select(el.equal(atom(info), 0), claimed, eps**0.625 * size)
    ok = length(b - times(value)) <= allowed
    return new_array(converged(Solved(system)(value, b, *operands), ok, aids)), info


def right_side(call: Call) -> Atom:
    b = atom(call.ev.call(np.asarray, [call["b"]]))
    return reshape(b, b.shape[:1]) if b.shape[1:] == (1,) else b


def _shifted(times: Emitter, shift: Atom, v: Atom) -> Atom:
    return times(v) - broadcast(shift, v.shape) * v


def _conjugated(times: Emitter, v: Atom) -> Atom:
    return el.conjugate(times(el.conjugate(v)))


def _run(call: Call, type: ArrayType) -> tuple[Any, Any]:
    """SciPy's result. A callback is traced as a loop over the iterates, which comes afterwards."""
    example = zeros(type), 0, 0
    callback = call.given.pop("callback", None)
    x, info, count = call.run(
        lambda: example, through=partial(_watched, call.function, callback is not None)
    )
    if callback is not None:
        gets_norm = call.function is linalg.gmres and call.option("callback_type") != "x"
        refusal = TraceError(
            "cannot differentiate what a solver gives its callback",
            current.location,
            cause="the derivative is that of the solution, and not of the iterations",
            fix="compute from the solution, or pass it through wg.stop_gradient",
        )
        given = ArrayType((), el.real_dtype(type.dtype)) if gets_norm else type

        class Iterate:
            def __capture__(self, ev: Any, k: Any) -> Any:
                found = call.fetch(_Outcome.iterate, given, atom(k))
                found = Opaque("taint", _first, (given,), refusal)(found, x.atom)
                return new_scalar(found) if gets_norm else new_array(found)

        call.ev.call(_replay, [callback, Iterate(), count])
    return x, info


def _first(*values: Any) -> tuple[Any, ...]:
    return values[:1]


def _replay(callback: Any, iterate: Any, count: int) -> None:
    for k in range(count):
        callback(iterate(k))


class _Outcome(tuple[Any, int, int]):
    """`(x, info, count)`. The iterates are found by solving again, as many at a time as fit."""

    solve: Callable[..., Any]
    kept: dict[int, Any]

    def iterate(self, wanted: Any) -> Any:
        if (first := int(wanted)) not in self.kept:
            self.kept, numbers = {}, iter(range(self[2]))
            stop = min(self[2], first + 1 + _MOST_BYTES // self[0].nbytes)

            def keep(x: Any) -> None:
                if (k := next(numbers)) >= first:
                    self.kept[k] = np.array(x)
                if k + 1 == stop:
                    raise StopIteration

            with contextlib.suppress(StopIteration), filtered("ignore"):
                self.solve(callback=keep)
        return self.kept[first]


def _watched(function: Any, has_callback: bool, /, **keywords: Any) -> _Outcome:
    calls: list[None] = []
    x, info = function(
        **keywords, callback=(lambda _: calls.append(None)) if has_callback else None
    )
    outcome = _Outcome((x, info, len(calls)))
    outcome.solve, outcome.kept = partial(function, **keywords), {}
    return outcome
