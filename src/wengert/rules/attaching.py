"""`frule`, `rrule` and `non_differentiable`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from wengert.capture import attached, kinds
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.operators import trees
from wengert.rules.calls import call_as_constant, call_by_rules
from wengert.rules.forms import ForwardRule, ReverseRule

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class _Rules(attached.Attachment):
    function: Any
    forward: Any = None
    reverse: Any = None
    are_young: bool = False  # The function that is being traced has attached them.

    def call(
        self, ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        rules = [
            form(function, rule if self.are_young else ev.heap.known(rule, "a rule"))
            for form, rule in ((ForwardRule, self.forward), (ReverseRule, self.reverse))
            if rule is not None
        ]
        if not rules:
            return call_as_constant(ev, function, args, kwargs)
        return call_by_rules(ev, function, rules, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _attached, (self.function, self.forward, self.reverse)


def _attached(*fields: Any) -> _Rules:
    attached.attach(rules := _Rules(*fields))
    return rules


def _extended(earlier: Any, function: Any, mode: str | None, rule: Any) -> _Rules:
    for role, given in (("function", function), ("rule", rule))[: 2 if mode else 1]:
        if not (callable(given) or isinstance(given, kinds.Foreign)):
            raise TypeError(f"expected a {role}, not {trees.describe(given)}")
    return replace(earlier or _Rules(function), **{mode: rule}) if mode else _Rules(function)


def _attach(function: Any, mode: str | None, rule: Any) -> Any:
    attached.attach(_extended(attached.of(function), function, mode, rule))
    return rule


@handles(_attach)
def _attach_while_tracing(ev: Evaluator, function: Any, mode: str | None, rule: Any) -> Any:
    earlier: Any = attached.own_of(ev, function)
    if earlier is not None and not earlier.are_young:
        for old in filter(None, (earlier.forward, earlier.reverse)):
            ev.heap.known(old, "a rule")
    ev.heap.pin_identity(function)
    rules = replace(_extended(earlier, function, mode, rule), are_young=True)
    ev.attachments[attached.key_of(function)] = rules
    return rule


def frule(f: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate `rule(tangents, *args) -> (y, dy)`, which then gives the derivative of `f`.

    `tangents` has an entry for each positional argument, which is None where that is constant.
    """
    return functools.partial(_attach, f, "forward")


def rrule(f: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate `rule(*args) -> (y, pull)`, which then gives the derivative of `f`.

    `pull(dy)` returns an entry for each positional argument: a value, None, or a `Thunk`.
    """
    return functools.partial(_attach, f, "reverse")


def non_differentiable(f: Function) -> Function:
    """Make every derivative treat what `f` returns as a constant. It returns `f` itself."""
    _attach(f, None, None)
    return f
