"""Automatic differentiation of unchanged NumPy code, run as native code."""

import importlib
import typing

from wengert import solvers  # noqa: F401  (It registers its rules.)
from wengert.errors import RetraceWarning, SignatureError, TraceError
from wengert.operators.at_a_point import jvp, linearize, stop_gradient, vjp
from wengert.operators.checkpointing import checkpoint
from wengert.operators.debugging import debug_nans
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
from wengert.operators.in_place import inplace
from wengert.operators.mapping import vmap
from wengert.operators.preparation import jit, prepare

if typing.TYPE_CHECKING:
    from wengert import data as data
    from wengert import distributed as distributed
    from wengert import interop as interop
    from wengert import nn as nn
    from wengert import optim as optim
    from wengert import optimize as optimize
    from wengert import sparse as sparse
    from wengert.eager.functions import cat as cat
    from wengert.eager.functions import concat as concat
    from wengert.eager.functions import einsum as einsum
    from wengert.eager.functions import from_dlpack as from_dlpack
    from wengert.eager.functions import from_numpy as from_numpy
    from wengert.eager.functions import stack as stack
    from wengert.eager.functions import tensor as tensor
    from wengert.eager.modes import enable_grad as enable_grad
    from wengert.eager.modes import is_grad_enabled as is_grad_enabled
    from wengert.eager.modes import no_grad as no_grad
    from wengert.eager.randomness import manual_seed as manual_seed
    from wengert.eager.tensor import Tensor as Tensor
    from wengert.operators.explanation import explain as explain
    from wengert.rules.attaching import frule as frule
    from wengert.rules.attaching import non_differentiable as non_differentiable
    from wengert.rules.attaching import rrule as rrule
    from wengert.rules.checking import check_grads as check_grads
    from wengert.rules.forms import Thunk as Thunk
    from wengert.saving import load as load
    from wengert.saving import save as save
    from wengert.sparsity.plotting import plot_sparsity as plot_sparsity

__version__ = "0.1.0"

__all__ = [
    "RetraceWarning",
    "SignatureError",
    "TraceError",
    "checkpoint",
    "debug_nans",
    "derivative",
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
    "prepare",
    "pullback",
    "pushforward",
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


# Most programs need none of what these import.
_MODULES = ("data", "distributed", "interop", "nn", "optim", "optimize", "sparse")
_LATE = {
    "eager.functions": ("cat", "concat", "einsum", "from_dlpack", "from_numpy", "stack", "tensor"),
    "eager.modes": ("enable_grad", "is_grad_enabled", "no_grad"),
    "eager.randomness": ("manual_seed",),
    "eager.tensor": ("Tensor",),
    "operators.explanation": ("explain",),
    "rules.attaching": ("frule", "non_differentiable", "rrule"),
    "rules.checking": ("check_grads",),
    "rules.forms": ("Thunk",),
    "saving": ("load", "save"),
    "sparsity.plotting": ("plot_sparsity",),
}
__all__ += [name for names in _LATE.values() for name in names]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _LATE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_MODULES})
