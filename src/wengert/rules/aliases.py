"""A function may return its own argument. The two then differ in derivative, and so are copies."""

from __future__ import annotations

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.values import Array
from wengert.library.views import Storage


def keep_apart(result: Array, argument: Array, label: str) -> None:
    """Once either is written, the other no longer holds what it would in a plain call."""

    def refuse() -> None:
        raise TraceError(
            "cannot read this array after a write to another name for it",
            current.location,
            cause=f"{label} has a rule, and returns a view of its argument",
            fix="return a copy",
        )

    def link(written: Storage, other: Storage) -> None:
        earlier = written.on_write

        def on_write() -> None:
            if earlier is not None:
                earlier()
            other.on_read = refuse

        written.on_write = on_write

    link(result.storage, argument.storage)
    link(argument.storage, result.storage)
