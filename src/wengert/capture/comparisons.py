"""Comparing containers item by item, so that every item is read through the evaluator."""

from __future__ import annotations

import collections
import operator
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from wengert.capture import containers, forms, objects, recall
from wengert.ir import Atom

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

OPERATORS = {f"__{name}__": getattr(operator, name) for name in "eq ne lt le gt ge".split()}


def decided(ev: Evaluator, thing: Any) -> bool:
    """The truth of something as a plain `bool`, guarded if it must be."""
    condition = objects.truth(ev, thing)
    if not isinstance(condition, Atom):
        return condition
    recall.forbid_recall(ev, condition)
    return ev.decide(condition)


def equal(ev: Evaluator, a: Any, b: Any) -> Any:
    """Equality as a container tests it of its items: a `bool`, which may be traced."""
    return a is b or objects.as_bool(ev, ev.call(operator.eq, [a, b]))


class Compared:
    """An item for compiled code that sorts or searches. The evaluator does its comparisons."""

    def __init__(self, ev: Evaluator, item: Any) -> None:
        self.ev, self.item = ev, item

    def __eq__(self, other: Any) -> bool:
        return decided(self.ev, equal(self.ev, self.item, other.item))

    def __lt__(self, other: Compared) -> bool:
        return decided(self.ev, self.ev.call(operator.lt, [self.item, other.item]))


def compare(ev: Evaluator, function: Any, a: Any, b: Any) -> Any:
    """A comparison of two containers of one kind. For anything else, NotImplemented."""
    if function is operator.ne:
        found = compare(ev, operator.eq, a, b)
        return found if found is NotImplemented else objects.negation(ev, found)
    if any(isinstance(a, k) and isinstance(b, k) for k in (list, tuple, collections.deque)):
        xs, ys = (containers.items(ev.heap.contents(x)) for x in (a, b))
        if function is operator.eq:
            return len(xs) == len(ys) and _all_equal(ev, zip(xs, ys))
        for x, y in zip(xs, ys):
            if not decided(ev, equal(ev, x, y)):
                return ev.call(function, [x, y])
        return function(len(xs), len(ys))
    if function is not operator.eq:
        return NotImplemented
    if isinstance(a, types.SimpleNamespace) and isinstance(b, types.SimpleNamespace):
        a, b = (ev.heap.permanent(x, "__dict__") for x in (a, b))
    if not (isinstance(a, dict) and isinstance(b, dict)):
        return NotImplemented
    first, second = containers.entries(ev, a), containers.entries(ev, b)
    is_ordered = all(isinstance(x, collections.OrderedDict) for x in (a, b))
    same_keys = list(first) == list(second) if is_ordered else first.keys() == second.keys()
    return same_keys and _all_equal(ev, ((first[key], second[key]) for key in first))


def _all_equal(ev: Evaluator, pairs: Iterable[tuple[Any, Any]]) -> Any:
    found: Any = True
    for x, y in pairs:
        # Numbers can be compared whatever came before. Other things may raise, or have effects.
        if not (forms.is_numeric(x) and forms.is_numeric(y)) and not decided(ev, found):
            return False
        found = found & equal(ev, x, y)
    return found
