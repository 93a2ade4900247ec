"""Conditions on values that a rule relies on."""

from typing import Any

from wengert.library.operands import dynamic_atom
from wengert.library.tracer import tracer
from wengert.primitives.reductions import all_of


def require(ok: Any, claim: str) -> None:
    """Check in every call that all of `ok` is true. If it is not, the real function decides."""
    if not tracer().holds(all_of(dynamic_atom(ok)), claim):
        raise ValueError(f"it is not true here that {claim}")
