"""Automatic differentiation of unchanged NumPy code, run as native code."""

import importlib
import typing

from wengert import solvers  # noqa: F401  (It registers its rules.)
from wengert.errors import RetraceWarning, SignatureError, TraceError
from wengert.operators.at_a_point import jvp, linearize, stop_gradient, vjp
from wengert.operators.checkpointing import checkpoint
from wengert.operators.derivatives import (
    derivative,
    grad,
    grad_and_hvp,
    hessian,
    hessian_sparsity,
    hvp,
    jacobian,
    jacobian_sparsity,
    pullback,
    pushforward,
    value_and_derivative,
    value_and_grad,
    value_and_jacobian,
    value_and_pullback,
    value_and_pushforward,
    value_grad_and_hessian,
)
from wengert.operators.explanation import explain
from wengert.operators.in_place import inplace
from wengert.operators.mapping import vmap
from wengert.operators.preparation import jit, prepare
from wengert.rules.attaching import frule, non_differentiable, rrule
from wengert.rules.checking import check_grads
from wengert.rules.forms import Thunk
from wengert.sparsity.plotting import plot_sparsity

if typing.TYPE_CHECKING:
    from wengert import interop as interop
    from wengert import optimize as optimize
    from wengert import sparse as sparse

__version__ = "0.1.0"

__all__ = [
    "RetraceWarning",
    "SignatureError",
    "Thunk",
    "TraceError",
    "check_grads",
    "checkpoint",
    "derivative",
    "explain",
    "frule",
    "grad",
    "grad_and_hvp",
    "hessian",
    "hessian_sparsity",
    "hvp",
    "inplace",
    "jacobian",
    "jacobian_sparsity",
    "jit",
    "jvp",
    "linearize",
    "non_differentiable",
    "plot_sparsity",
    "prepare",
    "pullback",
    "pushforward",
    "rrule",
    "stop_gradient",
    "value_and_derivative",
    "value_and_grad",
    "value_and_jacobian",
    "value_and_pullback",
    "value_and_pushforward",
    "value_grad_and_hessian",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> object:
    if name in ("interop", "optimize", "sparse"):  # Most programs need none of what these import.
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
