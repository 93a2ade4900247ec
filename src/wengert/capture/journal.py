"""What one call has done to the world, so that a second run of it does nothing twice."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wengert.errors import Location


class Place(NamedTuple):
    """Which call an outcome belongs to."""

    location: Location | None
    label: str


class _Entry(NamedTuple):
    place: Place
    only_looks: bool
    outcome: Any


class Journal:
    """The outcomes of a call's opaque operations, in order, and the objects behind its handles.

    After a failed guard, the next program runs from the start and replays what is recorded.
    """

    def __init__(self) -> None:
        self.outcomes: list[_Entry] = []
        self.unfollowed: set[tuple[Location | None, str]] = set()  # Library calls that failed.
        self.position = 0
        self.handles: list[Any] = []
        self.objects: Sequence[Any] = ()  # Those that the running program's guards fetched.

    def once(self, perform: Callable[[], Any], place: Place, only_looks: bool) -> Any:
        """The recorded outcome of a call, or else a new one. It is never another call's."""
        entries, k = self.outcomes, self.position
        match = self._next_match(place, only_looks)
        if match is None:
            entries.insert(k, _Entry(place, only_looks, perform()))
        else:
            del entries[k:match]
        self.position += 1
        return entries[k].outcome

    def _next_match(self, place: Place, only_looks: bool) -> int | None:
        """Two programs may look at different things, and have two names for one effect."""
        for k in range(self.position, len(self.outcomes)):
            entry = self.outcomes[k]
            if entry.place == place:
                return k
            if not entry.only_looks and (only_looks or entry.place.location == place.location):
                return None if only_looks else k
        return None

    def has_done(self, place: Place) -> bool:
        """Whether the next outcome to replay is that of this call."""
        return self.position < len(self.outcomes) and self.outcomes[self.position].place == place

    def has_effects_at(self, location: Location | None) -> bool:
        return any(e.place.location == location and not e.only_looks for e in self.outcomes)

    def forget_next(self) -> None:
        del self.outcomes[self.position]

    def handle(self, thing: object) -> int:
        self.handles.append(thing)
        return len(self.handles) - 1

    def __enter__(self) -> "Journal":
        self.position = 0
        _open.stack.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.stack.pop()


class _Open(threading.local):
    def __init__(self) -> None:
        self.stack: list[Journal] = []


_open = _Open()


def current_journal() -> Journal:
    return _open.stack[-1]
