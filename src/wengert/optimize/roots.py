"""`root`."""

from __future__ import annotations

from typing import Any

import scipy.optimize as so
from scipy.linalg import norm
from scipy.sparse.linalg import splu, spsolve

from wengert.capture.builtins import handles
from wengert.library.operands import atom
from wengert.library.values import new_array
from wengert.operators.at_a_point import derivative_depth, stop_gradient
from wengert.optimize.models import Function, Residuals, as_arguments, start
from wengert.solvers.implicit import in_place_of

_MOST_DENSE = 1000  # Unknowns. MINPACK's methods take n² memory and n³ time.
_SHORTEST_STEP = 2.0**-20
_MESSAGES = {
    1: "The solution converged.",
    2: "The number of calls to function has reached maxfev.",
    4: "The iteration is not making good progress.",
}


def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`scipy.optimize.root`, with the Jacobian filled in for the methods that use one.

    With no `method`, a large sparse system is solved by Newton's method, and any other by `hybr`.
    """
    args, x, settings = as_arguments(args), start(x0).ravel(), options or {}
    if (jac is None or jac is False) and (method or "hybr").lower() in ("hybr", "lm"):
        is_sparse = Residuals.are_sparse(fun, x, *args)
        if (
            is_sparse
            and method is None
            and x.size > _MOST_DENSE
            and set(settings) <= {"xtol", "maxfev"}
        ):
            xtol = settings.get("xtol", 1.49012e-8 if tol is None else tol)
            return _newton(
                Residuals(fun, True), x, args, xtol, settings.get("maxfev") or 1000, callback
            )
        both = Residuals(fun, is_sparse, as_dense=True)
        fun, jac = both.value, both.jacobian
        if settings.get("col_deriv"):
            options = settings | {"col_deriv": False}
    given: Any = fun, x0, args, method or "hybr", jac, tol, callback, options
    return so.root(*given)


def _norm(x: Any) -> float:
    """A wild step must not overflow it."""
    return float(norm(x, check_finite=False))


def _newton(
    both: Residuals, x: Any, args: Any, xtol: float, most: int, callback: Function | None
) -> Any:
    """Each step is halved until it lowers the norm of the residual."""
    y, calls, solves, status = both.value(x, *args), 1, 0, 2
    if y.shape != x.shape:
        raise TypeError(f"root: the function gives {y.size} values for {x.size} unknowns")
    while status == 2 and calls < most:
        try:
            step, solves = splu(both.jacobian(x, *args).tocsc()).solve(-y), solves + 1
        except RuntimeError:  # It is singular.
            status = 4 if y.any() else 1
            break
        is_last, length = _norm(step) <= xtol * max(_norm(x), xtol), 1.0
        while length >= _SHORTEST_STEP:
            trial, calls = both.value(x + length * step, *args), calls + 1
            if is_last or _norm(trial) <= (1 - 1e-4 * length) * _norm(y):
                x, y, status = x + length * step, trial, 1 if is_last else 2
                break
            length /= 2
        else:
            status = 4
        if callback is not None:
            callback(x, y)
    if derivative_depth():
        x, y = _as_root(both, x, y, args, status == 1)
    found = {"x": x, "fun": y, "nfev": calls, "njev": solves, "method": "newton"}
    outcome = {"success": status == 1, "status": status, "message": _MESSAGES[status]}
    return so.OptimizeResult(**found, **outcome)


def _as_root(both: Residuals, x: Any, y: Any, args: Any, converged: bool) -> tuple[Any, Any]:
    """`x` and `y` with the derivatives of a root, and not of the search for it.

    `k` Newton steps from the root itself give those of every order below `2**k`. Two orders are
    spare, for the rule of a solver that has this one in its callback.
    """
    near = stop_gradient(x)
    for _ in range((derivative_depth() + 2).bit_length()):
        near = near - spsolve(both.jacobian(near, *args).tocsc(), both.value(near, *args))
    return _moving_as(x, near, converged), _moving_as(y, both.value(near, *args), converged)


def _moving_as(value: Any, exact: Any, ok: Any) -> Any:
    """The value, with the derivative of `exact` if `ok`, and else NaN."""
    return value


handles(_moving_as)(lambda ev, *args: new_array(in_place_of(*map(atom, args))))
