"""`scipy.stats`."""

from wengert.library.stats import (  # noqa: F401
    counts,
    elliptical,
    frozen,
    half_line,
    intervals,
    kernel_density,
    proportions,
    real_line,
    univariate,
    wishart,
)
