"""The calls that need only a value: of a function that has a rule, and of what its rule calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wengert.capture import attached, kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom, Var
from wengert.library.values import Traced
from wengert.rules.whole import Evaluation, is_in_solver, notes_of


def value_of(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    notes_of(ev).ruled_calls += 1
    with _attached_to_others(ev, None):
        return Evaluation(ev, function, tuple(args), kwargs).value()


@dataclass(frozen=True, eq=False)
class _Helpers(attached.Attachment):
    """What a rule calls for its own ends, such as a Jacobian in C, may be called whole too."""

    rules: Sequence[Any]

    def call(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        call = Evaluation(ev, function, tuple(args), kwargs, is_helper=True)
        is_needed = ev.uses and not is_in_solver(ev)  # An outer derivative goes through it.
        is_rule = any(function is getattr(rule, "__func__", rule) for rule in self.rules)
        if is_needed or is_rule or kinds.is_frozen(function) or not ev.is_old(function):
            return call.traced()
        atoms = [x.atom for x in ev.leaves((args, kwargs)) if isinstance(x, Traced)]
        return call.traced() if _are_directions(ev, atoms) else call.value()


@contextmanager
def _attached_to_others(ev: Evaluator, helpers: _Helpers | None) -> Iterator[None]:
    outer = ev.attachments.pop(attached.OTHERS, None)
    if helpers is not None:
        ev.attachments[attached.OTHERS] = helpers
    try:
        yield
    finally:
        ev.attachments.pop(attached.OTHERS, None)
        if outer is not None:
            ev.attachments[attached.OTHERS] = outer


def _are_directions(ev: Evaluator, atoms: Sequence[Atom]) -> bool:
    """Whether any comes from a placeholder, as in the linear part of a rule."""
    pending, seen = list(atoms) if ev.placeholders else [], set(atoms)
    while pending and seen.isdisjoint(ev.placeholders):
        if isinstance(x := pending.pop(), Var) and x.op is not None:
            pending += (new := set(x.op.inputs()) - seen)
            seen |= new
    return not seen.isdisjoint(ev.placeholders)


@contextmanager
def inside_rules(ev: Evaluator, rules: Sequence[Any], given: Sequence[Atom]) -> Iterator[None]:
    """Run the rules of a call whose differentiated arguments are `given`."""
    notes = notes_of(ev)
    outer = notes.is_on_directions
    notes.is_on_directions = outer or _are_directions(ev, given)
    try:
        with _attached_to_others(ev, _Helpers(rules)):
            yield
    finally:
        notes.is_on_directions = outer
