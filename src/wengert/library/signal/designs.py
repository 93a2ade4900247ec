"""A check on the coefficients of transfer functions. SciPy's own Python does the rest."""

from typing import Any

import numpy as np
from scipy import signal

from wengert.errors import TraceError
from wengert.ir import current
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.trimming import has_derivative, untrimmed, zeros_at_end

_NEGLIGIBLE = 1e-14  # Of the denominator's leading coefficient.


def _leading_zeros(c: Any, bound: Any) -> int:
    count = zeros_at_end(c, at_start=True, bound=bound)
    if has_derivative(c, slice(min(count, len(c) - 1))):
        raise TraceError(
            "cannot differentiate a transfer function whose leading coefficient is zero",
            current.location,
            cause="SciPy drops it, so the system has another order at nearby inputs",
            fix="start from a small value that is not zero",
        )
    return count


@implements(signal.normalize)
def _normalize(b: Any, a: Any) -> Any:
    """Every transfer function passes through it, and loses its leading zeros."""
    den = untrimmed(np.atleast_1d(as_array(a)), descending=True)
    bound = _NEGLIGIBLE * abs(den[_leading_zeros(den, 0)])
    num: Any = np.atleast_1d(as_array(b))
    if num.ndim > 1:
        num = num[0] if len(num) == 1 else np.max(abs(num), axis=0)
    _leading_zeros(untrimmed(num, descending=True), bound)
    raise Unsupported("only its leading zeros are checked here")
