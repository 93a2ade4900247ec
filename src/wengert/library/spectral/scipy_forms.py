"""The forms in which `scipy.linalg` returns its results."""

from typing import Any

import numpy as np
import scipy.linalg

from wengert.ir import Atom
from wengert.library.creation import laid_out
from wengert.library.values import new_array


def _container_for_stacks() -> type:
    try:
        return type(scipy.linalg.qr(np.ones((1, 1, 1))))
    except ValueError:  # This version takes no stacks.
        return tuple


_FOR_STACKS = _container_for_stacks()


def column_major(x: Atom) -> Any:
    """As LAPACK leaves it."""
    return laid_out(x, "F") if x.ndim == 2 else new_array(x)


def together(results: list[Any], is_stack: bool) -> Any:
    if is_stack:
        return results[0] if len(results) == 1 else _FOR_STACKS(results)
    return tuple(results)
