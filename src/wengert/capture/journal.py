"""What one call has done to the world, so that a second run of it does nothing twice."""

import threading
from collections.abc import Callable, Sequence
from typing import Any


class Journal:
    """The outcomes of a call's opaque operations, in order, and the objects behind its handles.

    After a failed guard, the next program runs from the start and replays what is recorded.
    """

    def __init__(self) -> None:
        self.outcomes: list[Any] = []
        self.position = 0
        self.handles: list[Any] = []
        self.objects: Sequence[Any] = ()  # Those that the running program's guards fetched.

    def once(self, perform: Callable[[], Any], site: Any) -> Any:
        if self.position == len(self.outcomes):
            outcome = perform()
            self.outcomes.append((site, outcome))
        self.position += 1
        return self.outcomes[self.position - 1][1]

    def has_done(self, site: Any) -> bool:
        """Whether the next outcome to replay is that of a call at this site."""
        return self.position < len(self.outcomes) and self.outcomes[self.position][0] == site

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
