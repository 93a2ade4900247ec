"""What was found out about a sparse derivative, for `explain` and `plot_sparsity`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wengert.primitives.patterns import Pattern
from wengert.sparsity.colouring import Colouring, colour_hessian, colour_jacobian


@dataclass
class Report:
    pattern: Pattern
    is_symmetric: bool
    mode: str
    is_direct: bool = False

    @cached_property
    def colouring(self) -> Colouring:
        if self.is_symmetric:
            return colour_hessian(self.pattern)
        return colour_jacobian(self.pattern, self.mode)

    def __str__(self) -> str:
        (m, n), found = self.pattern.shape, self.colouring
        count = found.forward + found.reverse
        colours = f"{count} colour{'s' * (count != 1)}"
        if found.forward and found.reverse:
            colours += f", {found.forward} forward and {found.reverse} reverse"
        text = f"{colours} ({found.method}), for {self.pattern.size:,} entries of {m:,} x {n:,}"
        return text + "; they are assembled directly, with no products" * self.is_direct


def of(g: Any) -> list[Report]:
    """Those of the program that `g` last ran."""
    notes = (note for variant in g._captures.variants[:1] for note in variant.notes.values())
    return [note for note in notes if isinstance(note, Report)]


def latest(g: Any) -> tuple[Pattern, Colouring]:
    if not (reports := of(g)):
        raise ValueError(
            "this function has not yet computed a sparse Jacobian or Hessian with the default "
            "engine: call it first, or pass the matrix"
        )
    return reports[-1].pattern, reports[-1].colouring
