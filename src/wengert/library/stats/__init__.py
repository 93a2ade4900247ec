"""`scipy.stats`."""

from wengert.library.stats import (  # noqa: F401
    circular,
    counts,
    descriptive,
    elliptical,
    expectations,
    frozen,
    half_line,
    intervals,
    kernel_density,
    power_transforms,
    proportions,
    real_line,
    regression,
    univariate,
    wishart,
)
