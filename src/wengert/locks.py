"""Locks that a forked child can still take, though the thread that held them is gone."""

from __future__ import annotations

import functools
import os
import sys
import threading
from typing import Any

LOADING = threading.RLock()
"""Held while rules are imported or a program is compiled. A fork waits for it, since a child could
finish neither. There is only one, so that there is no order to get wrong."""

AWAITED: list[Any] = []  # Other libraries' locks, which a fork takes after `LOADING`.
_brief: list[Any] = []


def brief_lock() -> threading.RLock:
    """For work that a child does not miss. It starts with the lock free."""
    _brief.append(lock := threading.RLock())
    return lock


def _locks_of_cached_properties() -> list[Any]:
    """Before Python 3.12, each has one lock for all instances."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("wengert.")]
    classes = [x for module in modules for x in vars(module).values() if isinstance(x, type)]
    members = (x for kind in classes for x in vars(kind).values())
    return [x.lock for x in members if type(x) is functools.cached_property]  # type: ignore[attr-defined]


def _hold() -> None:
    LOADING.acquire()
    for lock in AWAITED:
        lock.__enter__()


def _release() -> None:
    for lock in AWAITED:
        lock.__exit__(None, None, None)
    LOADING.release()


def _free_in_child() -> None:
    _release()
    for lock in _brief + (_locks_of_cached_properties() if sys.version_info < (3, 12) else []):
        lock._at_fork_reinit()  # As `logging` does. Only its owner may release a lock.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_free_in_child)
