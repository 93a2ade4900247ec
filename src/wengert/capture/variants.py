"""The programs that are kept for a function, and dropping those that a new rule has outdated.

Any thread may attach a rule while others capture or run programs that it outdates.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wengert.backends import nan_finder
from wengert.backends.choice import Executable
from wengert.capture.guards import Guard
from wengert.capture.journal import Journal
from wengert.capture.regions import Site
from wengert.capture.session import Mode
from wengert.locks import brief_lock

MOST_VARIANTS = 16

_lock = brief_lock()
# Not a `WeakSet`: that is copied by Python code, during which another thread may change it.
_shelves: set[weakref.ref[Shelf]] = set()
_listeners: dict[int, set[Hashable]] = {}


@dataclass
class Variant:
    """A program for the calls that pass its guards."""

    enter: Callable[..., Any]
    executable: Executable
    leave: Callable[..., Any]
    destinations: Callable[..., Any]
    quick: Callable[..., Any] | None  # All three in one, if it needs no journal.
    mode: Mode
    guards: list[Guard]
    notes: dict[Site, object]
    writes: bool
    is_reusable: bool
    raises: BaseException | None
    called: set[Hashable]
    keywords: set[str]

    def run(self, inputs: Sequence[Any], objects: Sequence[Any], journal: Journal) -> Any:
        journal.objects = objects
        with journal:
            result = self.leave(self.executable.run(*inputs, *self.destinations(objects)), objects)
        if self.raises is not None:
            self.raises.args = result
            raise self.raises
        return result


class Shelf:
    """One function's programs. The list is replaced and never changed, so readers need no lock."""

    def __init__(self) -> None:
        self.variants: list[Variant] = []
        self.quickest: Variant | None = None  # The first, if it can run with no journal.
        _shelves.add(weakref.ref(self, _shelves.discard))

    def keep(self, variant: Variant, outdated: set[Hashable]) -> None:
        """`outdated` has been `listening` since before the capture began."""
        with _lock:
            if variant.is_reusable and outdated.isdisjoint(variant.called):
                self._arrange([variant, *self.variants][:MOST_VARIANTS])

    def prefer(self, variant: Variant) -> None:
        """Try it first next time, unless it has been dropped while it ran."""
        first = next(iter(self.variants), None)
        if first is not variant or (variant.quick and not self.quickest):
            with _lock:
                self._arrange(sorted(self.variants, key=lambda v: v is not variant))

    def _arrange(self, latest_first: list[Variant]) -> None:
        self.variants = sorted(latest_first, key=lambda v: sum(v.mode))
        first = self.variants[0] if self.variants else None
        # The quick path does not ask whether its thread is searching for NaNs.
        self.quickest = first if first and first.quick and not nan_finder.SEARCHES else None


def _all_shelves() -> Iterator[Shelf]:
    return filter(None, (reference() for reference in _shelves.copy()))


@contextmanager
def listening() -> Iterator[set[Hashable]]:
    """A set that gains each kind whose callers are dropped from now on."""
    outdated: set[Hashable] = set()
    _listeners[id(outdated)] = outdated
    try:
        yield outdated
    finally:
        del _listeners[id(outdated)]


def drop_callers_of(kind: Hashable) -> None:
    with _lock:
        for outdated in _listeners.copy().values():
            outdated.add(kind)
        for shelf in _all_shelves():
            shelf._arrange([variant for variant in shelf.variants if kind not in variant.called])


def leave_quick_paths() -> None:
    with _lock:
        for shelf in _all_shelves():
            shelf.quickest = None
