"""`debug_nans`: finding where a NaN comes from."""

from collections.abc import Iterator
from contextlib import contextmanager

from wengert.backends import nan_finder
from wengert.capture.variants import leave_quick_paths


@contextmanager
def debug_nans() -> Iterator[None]:
    """Inside it, a NaN in a value or derivative is a `FloatingPointError` at the line that made it.

    A NaN that is discarded, as by `where`, is no error. This thread's calls run on NumPy, slowly.
    """
    with nan_finder.searching():
        leave_quick_paths()
        yield
