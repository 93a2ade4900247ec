"""Filtering warnings in one thread alone.

`warnings.catch_warnings` replaces the filters of every thread. Two threads in it at once undo each
other's filters, and may leave them in force for good.
"""

import contextlib
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np


class _Pattern(threading.local):
    """In place of a filter's pattern: it matches every message of one thread.

    Both kinds of `match` are compiled code, so no other thread can run, and move the filters, while
    Python is going through them.
    """

    match: Callable[[str], object] = frozenset[str]().__contains__
    pattern = ""  # scikit-learn reads and pickles the filters, to give them to its workers.

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self.pattern,)


class _NeverIssued(Warning):
    pass


@contextlib.contextmanager
def filtered(
    action: Literal["ignore", "error"], category: type[Warning] = Warning
) -> Iterator[None]:
    if getattr(sys.flags, "context_aware_warnings", False):
        with warnings.catch_warnings(action=action, category=category):
            yield
        return
    pattern = _Pattern()
    pattern.match = id
    filters: Any = warnings.filters
    filters.insert(0, entry := (action, pattern, category, None, 0))
    if action == "error":  # A warning that was shown once is skipped until a filter is added.
        warnings.simplefilter("ignore", _NeverIssued, append=True)
    try:
        yield
    finally:
        for added in entry, ("ignore", None, _NeverIssued, None, 0):
            with contextlib.suppress(ValueError):  # Someone else may have removed it.
                filters.remove(added)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For real code that runs on made-up values, whose warnings would mean nothing to the user."""
    with np.errstate(all="ignore"), filtered("ignore"):
        yield
