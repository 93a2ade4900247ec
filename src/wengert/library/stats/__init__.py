"""`scipy.stats`."""

from wengert.library.stats import (  # noqa: F401
    counts,
    frozen,
    half_line,
    intervals,
    real_line,
    univariate,
)
