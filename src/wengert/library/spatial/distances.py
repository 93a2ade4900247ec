"""`scipy.spatial.distance`, and the distances in `scipy.spatial` itself.

The functions of two vectors that have no rule here are simple enough to be interpreted.
"""

import math
from typing import Any

import numpy as np
import scipy.spatial
from scipy.spatial import distance

from wengert.library.operands import as_array, common_dtype, deliver, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.spatial import metrics
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array


def _doubles(x: Any, *shape: int | None) -> Array:
    """Real numbers in double precision. The shape has None for an axis of any length."""
    found = as_array(x)
    if found.dtype.kind == "c" or found.dtype.itemsize > 8:
        raise Unsupported(f"distances are not traced in {found.dtype}")
    if found.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, found.extents)):
        raise ValueError("an array has the wrong shape")
    return as_array(found, np.float64)


def _weights(w: Any, count: int) -> Array:
    weights = _doubles(w, count)
    require(~(weights < 0), "no weight is negative")
    return weights


def _by_name(metric: Any, sets: list[Array], options: dict[str, Any]) -> Any:
    """The matrix of distances from the first set of points to the last."""
    if not isinstance(metric, str) or metric.lower() not in metrics.METRICS:
        raise Unsupported(f"the metric {metric!r} has no derivative")
    function, width = metrics.METRICS[metric.lower()], sets[0].shape[1]
    sets = [_doubles(points, None, width) for points in sets]
    options = {name: value for name, value in options.items() if value is not None}
    if "w" in options:
        options["w"] = _weights(options["w"], width)
    if function is metrics.seuclidean:
        variances = options["V"] if "V" in options else np.var(np.vstack(sets), axis=0, ddof=1)
        options["V"] = _doubles(variances, width)
    if function is metrics.mahalanobis:
        precision = options["VI"] if "VI" in options else _precision(np.vstack(sets))
        options["VI"] = _doubles(precision, width, width)
    return function(sets[0], sets[-1], **options)


def _precision(points: Any) -> Any:
    if len(points) <= points.shape[1]:
        raise ValueError("there are too few points for a covariance")
    return np.linalg.inv(np.atleast_2d(np.cov(points.T)))


def _named(metric: Any) -> Any:
    """One of SciPy's own functions stands for its name."""
    return next(
        (name for name in metrics.METRICS if getattr(distance, name, name) is metric), metric
    )


def _each_to_each(a: Any, b: Any, metric: Any, /, **options: Any) -> Any:
    found = np.zeros((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            found[i, j] = metric(a[i], b[j], **options)
    return found


def _each_pair(points: Any, metric: Any, /, **options: Any) -> Any:
    n = len(points)
    found = np.zeros(n * (n - 1) // 2)
    for i in range(n - 1):
        for j in range(i + 1, n):
            found[n * i - i * (i + 1) // 2 + j - i - 1] = metric(points[i], points[j], **options)
    return found


def _point_sets(*sets: Any) -> list[Array]:
    arrays = [as_array(points) for points in sets]
    if any(x.ndim != 2 or x.shape[1] != arrays[0].shape[1] for x in arrays):
        raise ValueError("the points must be the rows of matrices of one width")
    return arrays


def _delivered(distances: Any, out: Any) -> Any:
    if out is not None and (out.dtype != np.float64 or not out.flags.c_contiguous):
        raise ValueError("the output array must be contiguous, and of doubles")
    return deliver(distances, out)


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    sets, metric = _point_sets(XA, XB), _named(metric)
    if callable(metric):
        return _delivered(tracer().call(_each_to_each, [*sets, metric], options), out)
    return _delivered(_by_name(metric, sets, options), out)


@implements(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    sets, metric = _point_sets(X), _named(metric)
    if callable(metric):
        return _delivered(tracer().call(_each_pair, [*sets, metric], options), out)
    # Every distance twice, in vectors, costs less than each once with gathers and scatters.
    return _delivered(_upper_triangle(_by_name(metric, sets, options)), out)


def _upper_triangle(square: Any) -> Any:
    rows, columns = np.triu_indices(len(square), 1)
    return square.reshape(-1)[rows * len(square) + columns]


@implements(distance.squareform)
def squareform(X: Any, force: Any = "no", checks: Any = True) -> Any:
    """Only the upper triangle of a matrix is read, and so only it has a derivative."""
    x = as_array(X)
    if x.ndim != {"tomatrix": 1, "tovector": 2}.get(force.lower(), x.ndim):
        raise ValueError("the array does not have the form that was asked for")
    if x.ndim == 2 and x.shape[0] == x.shape[1]:
        if checks:
            require((x == x.T) & (x.diagonal() == 0), "a distance matrix is valid")
        return _upper_triangle(x)
    n = math.isqrt(2 * x.size) + 1
    if x.ndim != 1 or n * (n - 1) != 2 * x.size:
        raise ValueError("the array is no distance matrix, square or condensed")
    places = distance.squareform(np.arange(1, x.size + 1))
    return np.concatenate([np.zeros(1, x.dtype), x])[places]


@implements(distance.mahalanobis)
def mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    u, v = as_array(u), as_array(v)
    if u.ndim != 1 or v.ndim != 1:
        raise ValueError("the points must be vectors")
    square = np.dot(np.dot(u - v, np.atleast_2d(as_array(VI))), u - v)
    if square.dtype.kind == "c":
        return np.sqrt(square)
    return root_of_squares(as_array(square, inexact_dtype(square.dtype)))


@implements(distance.correlation)
def correlation(u: Any, v: Any, w: Any = None, centered: Any = True) -> Any:
    dtype = inexact_dtype(common_dtype(as_array(u), as_array(v))) if w is None else np.float64
    u = _doubles(u, None)
    v, w = _doubles(v, u.size), None if w is None else _weights(w, u.size)
    metric = metrics.correlation if centered else metrics.cosine
    return as_array(metric(u[None], v[None], w), dtype)[0, 0]


@implements(distance.jensenshannon)
def jensenshannon(p: Any, q: Any, base: Any = None, *, axis: Any = 0, keepdims: Any = False) -> Any:
    p, q = (x / np.sum(x, axis, keepdims=True) for x in (as_array(p), as_array(q)))
    divergence = np.sum(metrics.divergence_terms(p, q), axis, keepdims=keepdims)
    if base is not None:
        scaled = divergence / np.log(base)
        divergence = as_array(scaled, divergence.dtype) if divergence.ndim else scaled
    return root_of_squares(divergence)


def minkowski_distance_p(x: Any, y: Any, p: Any = 2.0) -> Any:
    dtype = np.result_type(as_array(x).dtype, as_array(y).dtype, np.float64)
    steps = as_array(as_array(y, dtype) - as_array(x, dtype))
    if p == np.inf:
        return np.max(abs(steps), axis=-1)
    if metrics.is_known_to_be(p, 2):
        return np.sum(squared_magnitude(steps), axis=-1)
    if not p > 0:
        raise Unsupported("p is not positive")
    return np.sum(metrics.magnitude_power(steps, p), axis=-1)


def minkowski_distance(x: Any, y: Any, p: Any = 2.0) -> Any:
    total = minkowski_distance_p(x, y, p)
    if p == np.inf:
        return total
    return root_of_squares(total) if metrics.is_known_to_be(p, 2) else metrics.root(total, p)[()]


def distance_matrix(x: Any, y: Any, p: Any = 2.0, threshold: Any = None) -> Any:
    x, y = _point_sets(x, y)
    if common_dtype(x, y).kind == "c":
        return minkowski_distance(x[:, None], y, p)
    return cdist(x, y, "minkowski", p=p)


for _rule in (minkowski_distance_p, minkowski_distance, distance_matrix):
    if hasattr(scipy.spatial, _rule.__name__):  # SciPy 1.20 is to remove them.
        implements(getattr(scipy.spatial, _rule.__name__))(_rule)
