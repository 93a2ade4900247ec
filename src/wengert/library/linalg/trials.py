"""Asking SciPy what its versions differ in: the options they take, dtypes and memory orders."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.ir import Atom
from wengert.library.values import new_array
from wengert.warning_filters import filtered


def trial_of(function: Callable[..., Any], *operands: Atom, **options: Any) -> Any:
    """The result for small, regular operands with these dtypes and numbers of axes."""

    def small(x: Atom) -> Any:
        matrix = np.eye(2) if x.dtype == bool else np.eye(2) + 1
        shape = (2,) * max(x.ndim, 1)
        return np.array(np.broadcast_to(matrix if x.ndim > 1 else 1, shape), x.dtype, order="C")

    with filtered("ignore"):
        return function(*map(small, operands), **options)


def like(trial: Any, x: Atom) -> Any:
    """A new array in the memory order of a trial's."""
    is_row_major = trial.flags.c_contiguous or trial.ndim != x.ndim
    return new_array(x, None if is_row_major else lambda: trial)
