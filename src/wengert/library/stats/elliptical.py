"""The multivariate normal and t distributions, and the matrix normal."""

from typing import Any

import numpy as np
import scipy.stats
from scipy.special import gammaln

from wengert.library.preconditions import require
from wengert.library.registry import ALWAYS, implements
from wengert.library.stats import spreads
from wengert.library.stats.arguments import doubles, is_any_active, squeezed, stored
from wengert.library.stats.limits import LOG_ROOT_2PI
from wengert.library.stats.multivariate import density_rules, frozen_density_rules, stand_in
from wengert.library.stats.spreads import Spread
from wengert.library.tracer import Unsupported, tracer

_NORMAL: Any = type(scipy.stats.multivariate_normal)
_STUDENT: Any = type(scipy.stats.multivariate_t)
_MATRIX: Any = type(scipy.stats.matrix_normal)
_FROZEN_NORMAL: Any = type(scipy.stats.multivariate_normal())
_FROZEN_STUDENT: Any = type(scipy.stats.multivariate_t())
_FROZEN_MATRIX: Any = type(scipy.stats.matrix_normal())


def _centre_and_spread(mean: Any, cov: Any, allow_singular: Any) -> tuple[Any, Spread]:
    if spreads.is_covariance(cov):
        dim = int(stored(cov, "shape")[-1])
        centre = np.broadcast_to(doubles(0 if mean is None else mean), (dim,))
        return centre, spreads.from_covariance(cov)
    cov = doubles(1 if cov is None else cov)
    centre = doubles(np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else mean)
    if centre.ndim != 1 and centre.size != 1:
        raise ValueError("the mean is not a vector")
    return centre.reshape(-1), spreads.from_array(cov, centre.size, allow_singular)


def _deviation(x: Any, centre: Any) -> Any:
    x = doubles(x)
    return (x[..., None] if x.ndim < 2 and centre.size == 1 else x) - centre


def _normal_density(x: Any, centre: Any, spread: Spread) -> Any:
    deviation = _deviation(x, centre)
    y = -spread.rank * LOG_ROOT_2PI - 0.5 * (spread.log_det + spread.distance(deviation))
    return y if spread.is_beyond is None else np.where(spread.is_beyond(deviation), -np.inf, y)


@density_rules(_NORMAL)
def _normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return _normal_density(x, *_centre_and_spread(mean, cov, allow_singular))


@frozen_density_rules(_FROZEN_NORMAL)
def _frozen_normal(frozen: Any, x: Any) -> Any:
    spread = spreads.from_covariance(stored(frozen, "cov_object"))
    return _normal_density(x, doubles(stored(frozen, "mean")), spread)


@implements(_NORMAL.entropy)
def _entropy(dist: Any, mean: Any = None, cov: Any = 1) -> Any:
    _, spread = _centre_and_spread(mean, cov, True)
    return squeezed(spread.rank * (LOG_ROOT_2PI + 0.5) + 0.5 * spread.log_det)


@implements(_NORMAL.rvs)
def _rvs(dist: Any, mean: Any = None, cov: Any = 1, size: Any = 1, random_state: Any = None) -> Any:
    """A draw about 0, moved to the mean. The covariance goes through an SVD, whose signs jump."""
    if mean is None or spreads.is_covariance(cov) or not is_any_active([centre := doubles(mean)]):
        raise Unsupported("its draws have a derivative by the mean only")
    origin = doubles(np.zeros(centre.shape))
    reason = "its draws have a derivative by the mean only"
    draws = tracer().without_rule(_NORMAL.rvs, [dist, origin, cov, size, random_state], {}, reason)
    return draws + np.squeeze(centre)


@implements(_NORMAL.__call__)
def _freeze_normal(dist: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    centre, _ = _centre_and_spread(mean, cov, allow_singular)
    parameters = {"mean": centre, "cov": cov, "allow_singular": allow_singular}
    fields = {"mean": centre, "dim": centre.size}
    if not spreads.is_covariance(cov):
        fields["cov"] = spreads.as_matrix(1 if cov is None else cov, centre.size)
    return stand_in(dist, _FROZEN_NORMAL, parameters, **fields)


def _student_density(x: Any, centre: Any, spread: Spread, df: Any) -> Any:
    df, dim = doubles(1 if df is None else df).reshape(()), centre.size
    require((df > 0) & (df < np.inf), "the degrees of freedom are positive and finite")
    peak = gammaln((df + dim) / 2) - gammaln(df / 2) - dim / 2 * np.log(df * np.pi)
    kernel = np.log1p(spread.distance(_deviation(x, centre)) / df)
    return peak - 0.5 * spread.log_det - (df + dim) / 2 * kernel


@implements(_STUDENT.logpdf)
def _student_logpdf(dist: Any, x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    return squeezed(_student_density(x, *_centre_and_spread(loc, shape, True), df))


@implements(_STUDENT.pdf)
def _student_pdf(
    dist: Any, x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: Any = False
) -> Any:
    centre, spread = _centre_and_spread(loc, shape, allow_singular)
    return squeezed(np.exp(_student_density(x, centre, spread, df)))


@frozen_density_rules(_FROZEN_STUDENT)
def _frozen_student(frozen: Any, x: Any) -> Any:
    spread = spreads.from_stored(stored(frozen, "shape_info"))
    return _student_density(x, doubles(stored(frozen, "loc")), spread, stored(frozen, "df"))


@implements(_STUDENT.__call__)
def _freeze_student(
    dist: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: Any = False
) -> Any:
    require((doubles(df) > 0) & (doubles(df) < np.inf), "df is positive and finite")
    centre, _ = _centre_and_spread(loc, shape, allow_singular)
    parameters = {"loc": centre, "shape": shape, "df": df, "allow_singular": allow_singular}
    return stand_in(dist, _FROZEN_STUDENT, parameters, loc=centre, df=df, dim=centre.size)


def _matrix_parameters(mean: Any, rowcov: Any, colcov: Any) -> tuple[Any, Spread, Spread]:
    rowcov, colcov = doubles(rowcov), doubles(colcov)
    shape = [len(cov) if cov.ndim else 1 for cov in (rowcov, colcov)]
    centre = doubles(np.zeros(shape) if mean is None else mean)
    rows, columns = centre.shape
    return (
        centre,
        spreads.from_array(rowcov, rows, False),
        spreads.from_array(colcov, columns, False),
    )


def _matrix_density(x: Any, centre: Any, of_rows: Spread, of_columns: Spread) -> Any:
    x, (rows, columns) = doubles(x), centre.shape
    if x.shape[-2:] != centre.shape:
        raise ValueError("the matrix has the wrong shape")
    distance = np.sum(of_rows.distance(np.swapaxes(of_columns.whiten(x - centre), -1, -2)), -1)
    log_det = columns * of_rows.log_det + rows * of_columns.log_det
    return -centre.size * LOG_ROOT_2PI - 0.5 * (log_det + distance)


@density_rules(_MATRIX)
def _matrix_normal(X: Any, mean: Any = None, rowcov: Any = 1, colcov: Any = 1) -> Any:
    return _matrix_density(X, *_matrix_parameters(mean, rowcov, colcov))


@frozen_density_rules(_FROZEN_MATRIX)
def _frozen_matrix_normal(frozen: Any, X: Any) -> Any:
    both = (spreads.from_stored(stored(frozen, name)) for name in ("rowpsd", "colpsd"))
    return _matrix_density(X, doubles(stored(frozen, "mean")), *both)


@implements(_MATRIX.__call__)
def _freeze_matrix_normal(dist: Any, mean: Any = None, rowcov: Any = 1, colcov: Any = 1) -> Any:
    centre, _, _ = _matrix_parameters(mean, rowcov, colcov)
    parameters = {"mean": centre, "rowcov": rowcov, "colcov": colcov}
    return stand_in(dist, _FROZEN_MATRIX, parameters, mean=centre)


ALWAYS.update((_NORMAL.__call__, _NORMAL.rvs, _STUDENT.__call__, _MATRIX.__call__))
