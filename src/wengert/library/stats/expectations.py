"""`expect` of continuous distributions, as integrals. Everything here is interpreted."""

from typing import Any

import numpy as np
from scipy import integrate
from scipy.stats import rv_continuous

from wengert.library.registry import interpreted


@interpreted(rv_continuous.expect)
def _expect(
    dist: Any,
    func: Any = None,
    args: Any = (),
    loc: Any = 0,
    scale: Any = 1,
    lb: Any = None,
    ub: Any = None,
    conditional: Any = False,
    **options: Any,
) -> Any:
    """Like SciPy's, the integral is cut where a twentieth of its mass lies on either side."""
    frozen = dist(*args, loc=loc, scale=scale)

    def integrand(x: Any) -> Any:
        return (x if func is None else func(x)) * frozen.pdf(x)

    lowest, highest = frozen.support()
    low, high = lowest if lb is None else lb, highest if ub is None else ub
    below = 0.0 if lb is None else frozen.cdf(lb)
    mass = (1.0 if ub is None else frozen.cdf(ub)) - below
    first, last = frozen.ppf(below + mass * np.array([0.05, 0.95]))
    total = 0.0
    for a, b in ((low, first), (first, last), (last, high)):
        total += integrate.quad(integrand, a, b, **options)[0]
    return np.float64(total / mass if conditional else total)
