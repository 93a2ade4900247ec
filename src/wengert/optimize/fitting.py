"""`least_squares` and `curve_fit`."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import scipy.optimize as so

from wengert.capture.builtins import handles
from wengert.operators.at_a_point import derivative_depth
from wengert.optimize.models import Function, Residuals, start

_MOST_EVALUATIONS = 10_000  # MINPACK allows fewer with a Jacobian than it does without one.
_TOLERANCE = 1e-14  # SciPy's suits the noise of finite differences, and leaves as few as 4 digits.


def _named(function: Function, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call of one of SciPy's functions, by the names of its version."""
    signature = inspect.signature(function)
    named = dict(signature.bind(*args, **kwargs).arguments)
    rest = [p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD]
    return named | named.pop(rest[0], {}) if rest else named


handles(_named)(lambda ev, *args, **kwargs: ev.heap.born(_named(*args, **kwargs)))


def least_squares(fun: Function, x0: Any, *args: Any, **options: Any) -> Any:
    """`scipy.optimize.least_squares`, with the Jacobian filled in, and sparse if that pays."""
    named = _named(so.least_squares, fun, x0, *args, **options)
    if named.get("jac") is None:
        is_exact = named.get("method") == "lm" or named.get("tr_solver") == "exact"
        sparse = named.pop("jac_sparsity", None)
        if sparse is None:
            extra = named.get("args", ()), named.get("kwargs") or {}
            sparse = Residuals.are_sparse(fun, start(x0), *extra[0], **extra[1])
        # The rule that differentiates a fit takes a dense Jacobian.
        both = Residuals(fun, sparse, as_dense=is_exact or derivative_depth() > 0)
        named |= {"fun": both.value, "jac": both.jacobian}
    return so.least_squares(**named)


def curve_fit(f: Function, xdata: Any, ydata: Any, *args: Any, **options: Any) -> Any:
    """`scipy.optimize.curve_fit`, with the Jacobian by the parameters filled in.

    An exact Jacobian lets it go on for longer, so `ftol` and `xtol` are 1e-14 unless given.
    """
    named = _named(so.curve_fit, f, xdata, ydata, *args, **options)
    if named.get("jac") is None and "Dfun" not in named:
        model = _Model(f, bool(named.get("col_deriv")), _count(xdata, ydata, named))
        named |= {"f": model, "jac": model.jacobian}
        is_bounded = np.isfinite(np.concatenate(list(map(np.ravel, _limits(named))))).any()
        if named.get("method") == "lm" or (named.get("method") is None and not is_bounded):
            named.setdefault("maxfev", _MOST_EVALUATIONS)
        named = {"ftol": _TOLERANCE, "xtol": _TOLERANCE} | named
    return so.curve_fit(**named)


def _limits(named: dict[str, Any]) -> Any:
    bounds = named.get("bounds", (np.inf,))
    return (bounds.lb, bounds.ub) if isinstance(bounds, so.Bounds) else bounds


def _count(xdata: Any, ydata: Any, named: dict[str, Any]) -> int:
    """Of the points that SciPy fits."""
    if named.get("nan_policy") != "omit":
        return np.size(ydata)
    return int(np.sum(~np.isnan(np.vstack([np.reshape(xdata, (-1, len(ydata))), ydata])).any(0)))


class _Model:
    def __init__(self, f: Function, is_transposed: bool, points: int) -> None:
        self.__wrapped__ = f  # SciPy counts the parameters in its signature.
        self._is_transposed, self._points = is_transposed, points
        self._both = Residuals(lambda p, xdata: f(xdata, *p), sparse=False)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def __call__(self, xdata: Any, *parameters: Any) -> Any:
        return self._both.value(np.array(parameters, float), xdata)

    def jacobian(self, xdata: Any, *parameters: Any) -> Any:
        found = self._both.jacobian(np.array(parameters, float), xdata)
        if len(found) == 1:  # A constant model, which SciPy broadcasts against the data.
            found = np.repeat(found, self._points, 0)
        return found.T if self._is_transposed else found
