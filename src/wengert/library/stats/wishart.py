"""The Wishart distribution and its inverse."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.stats
from scipy.special import gammaln

from wengert.library.preconditions import require
from wengert.library.registry import ALWAYS, implements
from wengert.library.stats.arguments import doubles, stored
from wengert.library.stats.multivariate import density_rules, frozen_density_rules, stand_in
from wengert.library.stats.spreads import log_det_of_square, solve_lower


def _cholesky(matrix: Any) -> Any:
    require(np.isfinite(matrix), "a matrix is finite")
    return np.linalg.cholesky(matrix)


def _parameters(df: Any, scale: Any) -> tuple[Any, Any]:
    """The degrees of freedom, and the factor of the scale matrix."""
    scale = doubles(1 if scale is None else scale)
    matrix = scale if scale.ndim > 1 else np.diag(scale.reshape(-1))
    freedom = doubles(len(matrix) if df is None else df)
    if freedom.ndim or matrix.ndim != 2:
        raise ValueError("the parameters have the wrong shapes")
    require(~(freedom <= len(matrix) - 1), "there are enough degrees of freedom")
    return freedom, _cholesky(matrix)


def _stacked(x: Any, dim: int) -> Any:
    """SciPy's matrices, which it stacks along the last axis, stacked along the first."""
    x = doubles(x)
    if x.ndim < 2:
        x = x.reshape(1, 1, -1) if dim == 1 else np.diag(x if x.ndim else x * np.ones(dim))
    if x.ndim > 3 or x.shape[:2] != (dim, dim):
        raise ValueError("the matrices have the wrong shape")
    return np.moveaxis(x.reshape(dim, dim, -1), -1, 0)


def _log_normaliser(df: Any, dim: int) -> Any:
    gammas = np.sum(gammaln((df - np.arange(dim)) / 2)) + dim * (dim - 1) / 4 * math.log(math.pi)
    return df * dim / 2 * math.log(2) + gammas


def _wishart(x: Any, df: Any, factor: Any) -> Any:
    dim = len(factor)
    x = _stacked(x, dim)
    half = solve_lower(factor, np.swapaxes(solve_lower(factor, x), 1, 2))
    log_dets = (df - dim - 1) * log_det_of_square(_cholesky(x)) - df * log_det_of_square(factor)
    return (log_dets - np.trace(half, 0, 1, 2)) / 2 - _log_normaliser(df, dim)


def _inverse_wishart(x: Any, df: Any, factor: Any) -> Any:
    dim = len(factor)
    of_x = _cholesky(_stacked(x, dim))
    trace = np.sum(np.square(solve_lower(of_x, factor)), (1, 2))
    log_dets = df * log_det_of_square(factor) - (df + dim + 1) * log_det_of_square(of_x)
    return (log_dets - trace) / 2 - _log_normaliser(df, dim)


def _register(stock: Any, log_density: Callable[[Any, Any, Any], Any]) -> None:
    cls, frozen_class = type(stock), type(stock(1, 1))

    @density_rules(cls)
    def unfrozen(x: Any, df: Any, scale: Any) -> Any:
        return log_density(x, *_parameters(df, scale))

    @frozen_density_rules(frozen_class)
    def frozen(dist: Any, x: Any) -> Any:
        return log_density(x, doubles(stored(dist, "df")), doubles(stored(dist, "C")))

    @implements(cls.__call__)
    def freeze(dist: Any, df: Any = None, scale: Any = None) -> Any:
        _parameters(df, scale)
        return stand_in(dist, frozen_class, {"df": df, "scale": scale})

    ALWAYS.add(cls.__call__)


_register(scipy.stats.wishart, _wishart)
_register(scipy.stats.invwishart, _inverse_wishart)
