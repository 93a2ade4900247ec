"""Covariance matrices, as what a density needs of them.

SciPy takes the eigenvalues of the lower triangle, and counts as 0 those below a share of the
largest. Eigenvectors have no derivative at repeated values, so here they only settle the rank.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.stats import Covariance

from wengert.library import registry
from wengert.library.operands import atom
from wengert.library.preconditions import holds, require
from wengert.library.stats.arguments import constant, doubles, stored
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import new_array
from wengert.primitives.factorisations import Cholesky

_NEGLIGIBLE = 1e6 * np.finfo(float).eps


class Spread(NamedTuple):
    whiten: Callable[[Any], Any]  # Along the last axis.
    log_det: Any  # Of the eigenvalues that are not 0.
    rank: Any
    is_beyond: Callable[[Any], Any] | None = None  # Whether a deviation is outside the range.

    def distance(self, deviation: Any) -> Any:
        """The square of Mahalanobis's."""
        return np.sum(np.square(self.whiten(deviation)), -1)


def solve_lower(factor: Any, b: Any) -> Any:
    options = {"lower": True, "check_finite": False}
    return registry.call(scipy.linalg.solve_triangular, [factor, b], options)


def log_det_of_square(factor: Any) -> Any:
    return 2 * np.sum(np.log(np.diagonal(factor, 0, -2, -1)), -1)


def from_factor(factor: Any) -> Spread:
    def whiten(x: Any) -> Any:
        return solve_lower(factor, x.reshape(-1, len(factor)).T).T.reshape(x.shape)

    return Spread(whiten, log_det_of_square(factor), len(factor))


def as_matrix(cov: Any, dim: int) -> Any:
    cov = doubles(cov)
    return cov if cov.ndim == 2 else np.diag(np.broadcast_to(cov, (dim,)))


def from_array(cov: Any, dim: int, allow_singular: Any) -> Spread:
    """One variance for every coordinate, a vector of them, or a matrix."""
    cov = doubles(cov)
    if dim == 1:
        cov = cov.reshape(1)
    if cov.shape not in ((), (dim,), (dim, dim)) or not dim:
        raise ValueError("the covariance has the wrong shape")
    if cov.ndim < 2:
        variances = np.broadcast_to(cov, (dim,))
        if holds(variances > _NEGLIGIBLE * np.max(variances), "no variance is negligible"):
            return Spread(lambda x: x / np.sqrt(variances), np.sum(np.log(variances)), dim)
        cov = as_matrix(cov, dim)
    elif holds(_is_clearly_regular(constant(cov)), "a covariance is far from singular"):
        return from_factor(np.linalg.cholesky(cov))
    require(np.isfinite(cov), "a covariance is finite")
    values, vectors = np.linalg.eigh(constant(cov))
    least = _NEGLIGIBLE * np.max(np.abs(values))
    require(values >= -least, "a covariance has no negative eigenvalue")
    nullity = int(np.sum(values <= least))
    if not nullity:
        return from_factor(np.linalg.cholesky(cov))
    if not allow_singular or nullity == dim:
        raise Unsupported("the covariance is singular")
    spread = _on_range(np.tril(cov) + np.tril(cov, -1).T, vectors[:, nullity:] / values[nullity:])
    return spread._replace(is_beyond=_beyond(vectors[:, :nullity], 1e3 * least))


def _is_clearly_regular(cov: Any) -> Any:
    """Whether every eigenvalue exceeds the negligible share of a bound on the largest."""
    bound = np.sqrt(2 * np.sum(np.square(np.tril(cov))))
    _, failed = Cholesky().results(atom(cov - _NEGLIGIBLE * bound * np.eye(len(cov))))
    return (new_array(failed) == 0) & np.isfinite(np.sum(cov) + bound)


def _on_range(cov: Any, probe: Any) -> Spread:
    """At constant rank C = B M⁻¹ Bᵀ, where B = C P and M = Pᵀ C P for any fixed P of that rank."""
    basis = cov @ probe
    gram, inner = basis.T @ basis, np.linalg.cholesky(probe.T @ basis)
    matrix = np.linalg.solve(gram, basis.T).T @ inner
    log_det = log_det_of_square(np.linalg.cholesky(gram)) - log_det_of_square(inner)
    return Spread(lambda x: x @ matrix, log_det, len(gram))


def _beyond(null_space: Any, tolerance: Any) -> Callable[[Any], Any]:
    return lambda x: ~(np.linalg.norm(constant(x) @ null_space, axis=-1) < tolerance)


def from_stored(decomposition: Any) -> Spread:
    """The eigendecomposition that a frozen distribution keeps."""
    matrix, null_space = (doubles(stored(decomposition, name)) for name in "UV")
    dim, nullity = null_space.shape
    is_beyond = _beyond(null_space, stored(decomposition, "eps")) if nullity else None
    return Spread(lambda x: x @ matrix, stored(decomposition, "log_pdet"), dim - nullity, is_beyond)


def is_covariance(cov: Any) -> bool:
    return issubclass(getattr(cov, "python_type", type(cov)), Covariance)


def from_covariance(cov: Any) -> Spread:
    if getattr(cov, "python_type", type(cov)).__name__ == "CovViaPSD":
        return from_stored(stored(cov, "_psd"))
    dim = int(stored(cov, "shape")[-1])
    require(np.equal(stored(cov, "rank"), dim), "a `Covariance` has full rank")
    matrix = tracer().call(_whitening_matrix, [cov, dim])
    return Spread(lambda x: x @ matrix, stored(cov, "log_pdet"), dim)


def _whitening_matrix(cov: Any, dim: int) -> Any:
    return cov.whiten(np.eye(dim))
