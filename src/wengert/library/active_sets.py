"""Convex problems in `scipy.optimize` that are linear once the binding constraints are known."""

from typing import Any

import numpy as np
import scipy.optimize

from wengert.library.held import held, moving_as, on_held, on_values
from wengert.library.operands import as_array, atom, is_python_number
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import new_scalar

optimize: Any = scipy.optimize


def _reals(x: Any) -> Any:
    if as_array(x).dtype.kind == "c":
        raise Unsupported("it is given complex numbers")
    return as_array(x, np.float64)


def _number(value: Any, formula: Any) -> Any:
    return new_scalar(atom(moving_as(value, formula)), is_python_number(value))


def _fitted(a: Any, b: Any, is_free: Any, bound: Any) -> Any:
    """Least squares in the free unknowns, with the others at their bounds."""
    fixed = np.where(is_free, 0, bound)
    free = np.linalg.lstsq(np.where(is_free, a, 0), b - a @ fixed)[0]
    return np.where(is_free, free, fixed)


def _result(fields: dict[str, Any]) -> Any:
    made = tracer().new_object(optimize.OptimizeResult)
    dict.update(made, fields)
    return made


@implements(optimize.nnls)
def _nnls(A: Any, b: Any, *args: Any, **options: Any) -> Any:
    a, b = _reals(A), _reals(b)
    x, misfit = on_held(optimize.nnls, a, b, *args, **options)
    exact = _fitted(a, b.reshape(-1), x > 0, 0.0)
    return moving_as(x, exact), _number(misfit, np.linalg.norm(a @ exact - b.reshape(-1)))


def _bounded_fit(*args: Any, **options: Any) -> dict[str, Any]:
    return dict(optimize.lsq_linear(*args, **options))


@implements(optimize.lsq_linear)
def _lsq_linear(A: Any, b: Any, bounds: Any = (-np.inf, np.inf), *args: Any, **options: Any) -> Any:
    """Its interior method stops short of a bound, which binds if a Newton step would cross it."""
    if not isinstance(bounds, tuple | list):
        bounds = tracer().field(bounds, "lb"), tracer().field(bounds, "ub")
    a, b, (low, high) = _reals(A), _reals(b), map(_reals, bounds)
    label = "this part of what lsq_linear returns"
    found = on_values(label, _bounded_fit, a, b, (low, high), *args, **options)
    found |= {name: held(found[name]) for name in ("active_mask", "nit", "status", "success")}
    x = held(found["x"])
    target = held(x - a.T @ (a @ x - b) / np.sum(a * a, axis=0))
    exact = _fitted(a, b, (low < target) & (target < high), np.where(target <= low, low, high))
    misfit = a @ exact - b
    found["x"], found["fun"] = moving_as(x, exact), moving_as(found["fun"], misfit)
    found["cost"] = _number(found["cost"], misfit @ misfit / 2)
    return _result(found)
