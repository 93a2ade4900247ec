"""SciPy's optimisers, with prepared derivatives in place of any that the caller has not given."""

from wengert.optimize.fitting import curve_fit, least_squares
from wengert.optimize.minimising import minimize
from wengert.optimize.roots import root

__all__ = ["curve_fit", "least_squares", "minimize", "root"]
