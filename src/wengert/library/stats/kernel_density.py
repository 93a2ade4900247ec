"""`gaussian_kde`. Its constructor is plain NumPy; its sums are compiled."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr
from scipy.stats import gaussian_kde

from wengert.library import registry
from wengert.library.registry import implements
from wengert.library.stats.arguments import doubles, stored
from wengert.library.stats.limits import LOG_ROOT_2PI
from wengert.library.stats.spreads import log_det_of_square, solve_lower
from wengert.library.tracer import Unsupported


def _weights(kde: Any) -> Any:
    try:
        return doubles(stored(kde, "_weights"))  # The property would be a call into Python.
    except Unsupported:
        return doubles(stored(kde, "weights"))


def _log_kernels(kde: Any, points: Any) -> Any:
    """A row for each point, and a column for each sample."""
    samples, factor = doubles(stored(kde, "dataset")), doubles(stored(kde, "cho_cov"))
    points, dim = np.atleast_2d(doubles(points)), len(factor)
    if points.shape == (1, dim):
        points = points.T
    if points.ndim != 2 or len(points) != dim:
        raise ValueError("the points have the wrong dimension")
    gaps = solve_lower(factor, points)[:, :, None] - solve_lower(factor, samples)[:, None, :]
    return -dim * LOG_ROOT_2PI - 0.5 * log_det_of_square(factor) - 0.5 * np.sum(gaps * gaps, 0)


@implements(gaussian_kde.evaluate)
def _evaluate(kde: Any, points: Any) -> Any:
    return np.exp(_log_kernels(kde, points)) @ _weights(kde)


@implements(gaussian_kde.pdf)
def _pdf(kde: Any, x: Any) -> Any:
    if getattr(kde, "python_type", type(kde)).evaluate is not gaussian_kde.evaluate:
        raise Unsupported("the class has its own `evaluate`")
    return _evaluate(kde, x)


@implements(gaussian_kde.logpdf)
def _logpdf(kde: Any, x: Any) -> Any:
    return registry.call(logsumexp, [_log_kernels(kde, x), 1, _weights(kde)], {})


@implements(gaussian_kde.integrate_box_1d)
def _integrate_box_1d(kde: Any, low: Any, high: Any) -> Any:
    (samples,), width = doubles(stored(kde, "dataset")), np.sqrt(stored(kde, "covariance")[0, 0])
    below, above = (ndtr((doubles(end).reshape(()) - samples) / width) for end in (low, high))
    return (above - below) @ _weights(kde)
