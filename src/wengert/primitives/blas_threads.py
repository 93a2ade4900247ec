"""OpenBLAS shares even tiny blocks among its threads, and they cost more than they save."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from wengert.locks import brief_lock

_lock = brief_lock()


@cache
def _controls() -> tuple[Any, Any] | None:
    from scipy.linalg import cython_blas

    for prefix in ("scipy_openblas", "openblas"):
        with suppress(AttributeError, OSError):
            library = ctypes.CDLL(str(cython_blas.__file__))
            return library[f"{prefix}_get_num_threads"], library[f"{prefix}_set_num_threads"]
    return None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """It does nothing with another BLAS."""
    controls = _controls()
    if controls is None:
        yield
        return
    get_count, set_count = controls
    with _lock:
        count = get_count()
        set_count(1)
        try:
            yield
        finally:
            set_count(count)
