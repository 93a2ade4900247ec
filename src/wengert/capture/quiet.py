"""Running real code on made-up values, whose warnings would mean nothing to the user."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np


class _ThisThread:
    """In place of a filter's pattern: it matches every message of the thread that made it."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()

    def match(self, _: str) -> bool:
        return threading.get_ident() == self.thread


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), _no_warnings():
        yield


@contextlib.contextmanager
def _no_warnings() -> Iterator[None]:
    if getattr(sys.flags, "context_aware_warnings", False):
        with warnings.catch_warnings(action="ignore"):
            yield
        return
    # Here `catch_warnings` would replace the filters of every thread, and might never restore them.
    filters: Any = warnings.filters
    entry = ("ignore", _ThisThread(), Warning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # Someone has reset the filters.
            filters.remove(entry)
