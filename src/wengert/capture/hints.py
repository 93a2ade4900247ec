"""What captures of one function have learned, for the next ones."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from wengert.capture.regions import Site
from wengert.errors import Location
from wengert.locks import brief_lock
from wengert.transforms.tapes import DEFAULT_BUDGET

_lock = brief_lock()


@dataclass
class Hints:
    """A capture works on a `draft`, so that what another thread learns cannot change it midway."""

    failures: dict[Site, tuple[int, str]] = field(default_factory=dict)
    changing: set[str] = field(default_factory=set)  # Numbers from outside that must be inputs.
    memory: int = DEFAULT_BUDGET  # Bytes of tape, past which a loop keeps checkpoints.
    exact_types: bool = False  # Never let a Python number stand in for a wider type.
    overlapping: bool = False  # Arrays from outside share memory, and one of them is written.
    escapes: bool = False  # Compiled code gets hold of Python objects that the function uses.
    shares: bool = False  # That is because a library's object holds an array that is written.
    changes_tables: bool = False  # pandas objects must be real, and be read at run time.
    escapes_at: Location | None = None
    appended: dict[Site, int] = field(default_factory=dict)  # By loops with no known bound.
    # Drafts share these two, which only lead to guesses.
    room: dict[Hashable, int] = field(default_factory=dict)  # For tables that have filled up.
    numbers_seen: dict[str, set[Any]] = field(default_factory=dict)
    original: Hints | None = None  # Of a draft.

    def draft(self) -> Hints:
        draft = replace(self, failures={}, changing=set(), appended={}, original=self)
        draft._learn_from(self)
        return draft

    def publish(self) -> None:
        """Pass on what this draft has learned."""
        assert self.original is not None
        self.original._learn_from(self)

    def _learn_from(self, other: Hints) -> None:
        with _lock:
            for site, failure in other.failures.copy().items():
                if failure[0] > self.failed(site):
                    self.failures[site] = failure
            for site, count in other.appended.copy().items():
                self.appended[site] = max(count, self.appended.get(site, 0))
            self.changing |= other.changing
            self.exact_types |= other.exact_types
            self.overlapping |= other.overlapping
            self.escapes_at = other.escapes_at or self.escapes_at
            self.escapes |= other.escapes
            self.shares |= other.shares
            self.changes_tables |= other.changes_tables

    def note_number(self, path: str, value: Any) -> None:
        if path not in self.changing:
            self.numbers_seen.setdefault(path, set()).add(value)
            if len(self.numbers_seen[path]) > 2:
                self.changing.add(path)

    def fail(self, site: Site, reason: str) -> None:
        self.failures[site] = (self.failed(site) + 1, reason)

    def failed(self, site: Site) -> int:
        return self.failures.get(site, (0, ""))[0]
