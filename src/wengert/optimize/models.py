"""A user's function as an optimiser sees it: vectors in and out, and one evaluation for a point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.capture.builtins import handles
from wengert.errors import TraceError
from wengert.operators.derivatives import (
    hessian,
    hessian_sparsity,
    jacobian_sparsity,
    value_and_jacobian,
)
from wengert.operators.preparation import jit

Function = Callable[..., Any]

_FEWEST_SPARSE = 200  # Unknowns. Below this, dense linear algebra is quicker whatever the pattern.
_DENSEST_SPARSE = 0.1


def _is_traced() -> bool:
    return False


handles(_is_traced)(lambda ev: True)


def as_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def start(x0: Any) -> Any:
    x = np.atleast_1d(x0)
    return x if x.dtype.kind in "fc" else x.astype(float)


def as_vector(function: Function) -> Function:
    return lambda x, *args, **kwargs: np.ravel(function(x, *args, **kwargs))


def as_scalar(function: Function) -> Function:
    def scalar(x: Any, *args: Any) -> Any:
        y = np.asarray(function(x, *args))
        if y.size != 1:
            raise ValueError("The user-provided objective function must return a scalar value.")
        return y.reshape(())[()]

    return scalar


def is_sparse(find: Function, function: Function, x: Any, *args: Any, **kwargs: Any) -> bool:
    """Whether the pattern that `find` gives is worth using."""
    if x.size < _FEWEST_SPARSE:
        return False
    try:
        pattern = find(function, x, *args, **kwargs)
    except TraceError:  # It is too large to find. Any other cause will be raised again.
        return False
    return bool(pattern.nnz <= _DENSEST_SPARSE * pattern.shape[0] * pattern.shape[1])


def densified(function: Function) -> Function:
    return lambda *args: function(*args).toarray()


def hessian_of(function: Function, x: Any, *args: Any) -> tuple[Function, bool]:
    """And whether it is sparse."""
    sparse = is_sparse(hessian_sparsity, function, x, *args)
    return jit(hessian(function, sparse=sparse)), sparse


class Residuals:
    """A vector function and its Jacobian, which SciPy asks for in turn at the same point."""

    def __init__(self, function: Function, sparse: Any, as_dense: bool = False) -> None:
        """With `as_dense`, a sparse Jacobian is only the quick way to a dense one."""
        self._both = jit(value_and_jacobian(as_vector(function), sparse=sparse))
        self._densifies = as_dense and sparse is not False
        self._waiting: tuple[Any, Any] | None = None

    @staticmethod
    def are_sparse(function: Function, x: Any, *args: Any, **kwargs: Any) -> bool:
        return is_sparse(jacobian_sparsity, as_vector(function), x, *args, **kwargs)

    def value(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        y, jacobian = self._both(x, *args, **kwargs)
        if not _is_traced():  # A solver's callback may not keep arrays. What is unused is dropped.
            self._waiting = np.array(x), jacobian
        return y

    def jacobian(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        if self._waiting is not None and np.array_equal(x, self._waiting[0]):
            found = self._waiting[1]
        else:
            found = self._both(x, *args, **kwargs)[1]
        return found.toarray() if self._densifies else found.copy()  # SciPy may scale it in place.
