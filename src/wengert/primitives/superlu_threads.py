"""SciPy frees SuperLU's memory only on the thread that took it, and not once that thread is ending.

So each thread but the main one has its factors made and dropped by a keeper, which outlives it.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

_Keeper = SimpleQueue[Callable[[], object]]  # Unlike other queues, it is safe in a finaliser.
_idle: list[_Keeper] = []
_of_thread = threading.local()


def _forget_keepers() -> None:
    vars(_of_thread).clear()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_keepers)


def _serve(jobs: _Keeper) -> None:
    while True:
        jobs.get()()


class _Loan:
    def __init__(self) -> None:
        try:
            self.keeper = _idle.pop()
        except IndexError:
            self.keeper = SimpleQueue()
            threading.Thread(target=_serve, args=[self.keeper], name="wengert", daemon=True).start()
        weakref.finalize(self, _idle.append, self.keeper)


class _Kept:
    """Stands for a `SuperLU` object, whose last reference its keeper drops."""

    def __init__(self, keeper: _Keeper, box: list[Any]) -> None:
        self._box = box
        weakref.finalize(self, keeper.put, box.clear)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._box[0], name)


def safely_freed(factor: Callable[[], Any]) -> Any:
    """What `factor()` gives or raises."""
    if threading.current_thread() is threading.main_thread():
        return factor()
    if not hasattr(_of_thread, "loan"):
        _of_thread.loan = _Loan()
    keeper, done = _of_thread.loan.keeper, Future[list[Any]]()
    keeper.put(partial(_fulfil, done, factor))
    return _Kept(keeper, done.result())


def _fulfil(done: Future[list[Any]], factor: Callable[[], Any]) -> None:
    try:
        done.set_result([factor()])
    except BaseException as error:
        done.set_exception(error)
