"""`scipy.interpolate`.

An interpolant that the function builds is an instance of SciPy's own class, with traced fields.
So the same rules evaluate those and the ones from outside, and either can be passed to SciPy.
"""

from wengert.library.interpolate import (  # noqa: F401
    bivariate,
    bsplines,
    cubics,
    fitpack,
    piecewise,
    radial,
    regular_grids,
    scattered,
    tabulated,
    univariate,
)
