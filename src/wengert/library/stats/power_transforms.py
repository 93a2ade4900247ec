"""Box-Cox and Yeo-Johnson. SciPy's own switch formula at λ = 0 or 2, which hides the slope in λ."""

from typing import Any

import numpy as np
from scipy import stats

from wengert.library.operands import as_array, inexact_dtype
from wengert.library.registry import implements
from wengert.library.stats.arguments import doubles, real_array
from wengert.library.stats.limits import expm1_over
from wengert.library.stats.sample import Sample
from wengert.library.tracer import Unsupported


def _exponent(lmbda: Any) -> Any:
    if lmbda is None or np.ndim(lmbda):
        raise Unsupported("it has a rule for one given λ only")
    return doubles(lmbda)


def _signed_log1p(x: Any) -> Any:
    sign = np.where(x >= 0, 1.0, -1.0)
    return sign * np.log1p(sign * x)


def _transformed(x: Any, lmbda: Any) -> Any:
    return expm1_over(np.where(x >= 0, lmbda, lmbda - 2), _signed_log1p(x))


@implements(stats.yeojohnson)
def _yeojohnson(x: Any, lmbda: Any = None) -> Any:
    dtype = inexact_dtype(real_array(x).dtype)
    return as_array(_transformed(doubles(x), _exponent(lmbda)), dtype)


@implements(stats.yeojohnson_llf)
def _yeojohnson_llf(
    lmb: Any, data: Any, *, axis: Any = 0, nan_policy: str = "propagate", keepdims: Any = False
) -> Any:
    s, lmbda = Sample(real_array(data), axis, nan_policy), _exponent(lmb)
    variance = s.variance(_transformed(s.x, lmbda))
    y = (lmbda - 1) * s.sum(_signed_log1p(s.x)) - s.count / 2 * np.log(variance)
    y = s.finish(y.astype(s.x.dtype), keepdims)
    return as_array(y) if _LLF_IS_AN_ARRAY else y


_LLF_IS_AN_ARRAY = isinstance(stats.yeojohnson_llf(1.0, [0.0, 1.0]), np.ndarray)  # SciPy 1.16


@implements(stats.boxcox_llf)
def _boxcox_llf(
    lmb: Any, data: Any, *, axis: Any = 0, nan_policy: str = "propagate", keepdims: Any = False
) -> Any:
    s, lmbda = Sample(real_array(data), axis, nan_policy), _exponent(lmb)
    logs = np.log(doubles(s.x))
    # Relative to the geometric mean, the powers stay in range and the Jacobian is 1.
    variance = s.variance(expm1_over(lmbda, logs - s.mean(logs)))
    return s.finish((-s.sum(logs) - s.count / 2 * np.log(variance)).astype(s.x.dtype), keepdims)
