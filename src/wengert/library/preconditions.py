"""Conditions on values that a rule relies on."""

from typing import Any

import numpy as np

from wengert.library.operands import as_array, dynamic_atom
from wengert.library.tracer import tracer


def holds(ok: Any, claim: str) -> bool:
    """Whether a condition that is seldom false is true of every entry."""
    return tracer().holds(dynamic_atom(np.all(as_array(ok))), claim)


def require(ok: Any, claim: str) -> None:
    """Check in every call that all of `ok` is true. If it is not, the real function decides."""
    if not holds(ok, claim):
        raise ValueError(f"it is not true here that {claim}")
