"""`minimize`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import scipy.optimize as so
from scipy.sparse import issparse

from wengert.operators.derivatives import hvp, value_and_grad
from wengert.operators.preparation import jit
from wengert.optimize.models import (
    Function,
    Residuals,
    as_arguments,
    as_scalar,
    as_vector,
    densified,
    hessian_of,
    start,
)

_WITHOUT_DERIVATIVES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov")
_WITH_DENSE_HESSIAN = ("dogleg", "trust-exact")
_LARGEST_DENSE_HESSIAN = 1000


def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`scipy.optimize.minimize`, with each derivative that the method uses filled in.

    Those are the gradient, the Hessian or its products, and the derivatives of the constraints.
    """
    name, args, x = method.lower() if isinstance(method, str) else "", as_arguments(args), start(x0)
    if name not in _WITHOUT_DERIVATIVES:
        objective = as_scalar(_first_of(fun) if jac is True else fun)
        if hess is None and hessp is None:
            hess, hessp = _curvature(name, objective, x, args)
        if jac is None or jac is False:
            fun, jac = jit(value_and_grad(objective)), True
        is_single = isinstance(constraints, dict | so.NonlinearConstraint | so.LinearConstraint)
        filled = [
            _Constraint(c, name, x) for c in ([constraints] if is_single else constraints or ())
        ]
        if any(c.is_sparse for c in filled):
            options = {"sparse_jacobian": True, **(options or {})}
        constraints = [c.made for c in filled]
    given: Any = (
        fun,
        x0,
        args,
        method,
        jac,
        hess,
        hessp,
        bounds,
        constraints,
        tol,
        callback,
        options,
    )
    return so.minimize(*given)


def _first_of(function: Function) -> Function:
    return lambda x, *args: function(x, *args)[0]


def _curvature(name: str, objective: Function, x: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
    """`(hess, hessp)`."""
    if name in (*_WITH_DENSE_HESSIAN, "trust-constr"):
        matrix, is_sparse = hessian_of(objective, x, *args)
        if name in _WITH_DENSE_HESSIAN:
            return densified(matrix) if is_sparse else matrix, None
        if is_sparse or x.size <= _LARGEST_DENSE_HESSIAN:
            return matrix, None
    if name in (*_WITH_PRODUCTS, "trust-constr"):
        return None, jit(hvp(objective))
    return None, None


class _Constraint:
    """`made` is a copy, with its derivatives."""

    def __init__(self, given: Any, method: str, x: Any) -> None:
        self.made, self.is_sparse, self._uses_hessians = given, False, method == "trust-constr"
        is_bare = isinstance(given, dict) and "fun" in given and given.get("jac") is None
        if is_bare and self._uses_hessians and str(given.get("type")).lower() in ("eq", "ineq"):
            upper = 0 if given["type"].lower() == "eq" else np.inf
            self._fill(
                so.NonlinearConstraint(_bound(given["fun"], given.get("args", ())), 0, upper), x
            )
        elif is_bare:
            args = given.get("args", ())
            both = Residuals(given["fun"], Residuals.are_sparse(given["fun"], x, *args), True)
            self.made = given | {"fun": both.value, "jac": both.jacobian}
        elif isinstance(given, so.NonlinearConstraint):
            self._fill(copy.copy(given), x)
        elif isinstance(given, dict) and self._uses_hessians and callable(given.get("jac")):
            self.made = given | {"jac": _as_matrix(given["jac"])}

    def _fill(self, made: Any, x: Any) -> None:
        self.made, vector = made, as_vector(made.fun)
        if made.jac in (None, "2-point"):
            is_sparse = Residuals.are_sparse(vector, x)
            both = Residuals(vector, is_sparse, as_dense=not self._uses_hessians)
            made.fun, made.jac = both.value, both.jacobian
            self.is_sparse = is_sparse and self._uses_hessians
        elif callable(made.jac) and self._uses_hessians:
            made.jac = _as_matrix(made.jac)
        if self._uses_hessians and (made.hess is None or type(made.hess) is so.BFGS):
            made.hess = _WeightedHessian(vector)


def _bound(function: Function, args: Any) -> Function:
    return lambda x: function(x, *args)


def _as_matrix(jacobian: Function) -> Function:
    """SciPy takes a gradient for a single row only while no constraint is sparse."""

    def matrix(*args: Any) -> Any:
        found = jacobian(*args)
        return found if issparse(found) else np.atleast_2d(found)

    return matrix


class _WeightedHessian:
    """Of `v @ c(x)`. How many constraints there are shows only at the first call."""

    def __init__(self, vector: Function) -> None:
        self._weighted: Function = lambda x, v: v @ vector(x)
        self._matrix: Function | None = None

    def __call__(self, x: Any, v: Any) -> Any:
        self._matrix = self._matrix or hessian_of(self._weighted, x, v)[0]
        return self._matrix(x, v)
