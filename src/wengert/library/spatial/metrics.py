"""The distances from each row of one matrix to each row of another.

Each has derivative 0 at coincident points. Terms are laid out as (row of `a`, coordinate, row of
`b`): the long axis is innermost, and one row of the result stays in cache while it is summed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.library.operands import dynamic_atom
from wengert.library.statistics import root_of_squares, squared_magnitude
from wengert.library.values import Traced, result
from wengert.primitives import elementwise as el


def _differences(a: Any, b: Any) -> Any:
    # A transpose is only a view. Its negative is stored, and can then be read with unit stride.
    return a[:, :, None] + -b.T


def _total(terms: Any, w: Any) -> Any:
    return np.sum(terms if w is None else terms * w[:, None], axis=1)


def sqeuclidean(a: Any, b: Any, w: Any = None) -> Any:
    return _total(np.square(_differences(a, b)), w)


def euclidean(a: Any, b: Any, w: Any = None) -> Any:
    return root_of_squares(sqeuclidean(a, b, w))


def seuclidean(a: Any, b: Any, V: Any) -> Any:
    return euclidean(a, b, 1 / V)


def mahalanobis(a: Any, b: Any, VI: Any) -> Any:
    steps = _differences(a, b)
    return root_of_squares(np.sum(steps * (VI @ steps), axis=1))


def cityblock(a: Any, b: Any, w: Any = None) -> Any:
    return _total(abs(_differences(a, b)), w)


def chebyshev(a: Any, b: Any, w: Any = None) -> Any:
    sizes = abs(_differences(a, b))
    return np.max(sizes if w is None else np.where(w[:, None] > 0, sizes, 0), axis=1)


def minkowski(a: Any, b: Any, w: Any = None, p: Any = 2.0) -> Any:
    if not p > 0:
        raise ValueError("p must be greater than 0")
    if p == np.inf:
        return chebyshev(a, b, w)
    if is_known_to_be(p, 1):
        return cityblock(a, b, w)
    if is_known_to_be(p, 2):
        return euclidean(a, b, w)
    return root(_total(magnitude_power(_differences(a, b), p), w), p)


def is_known_to_be(p: Any, value: int) -> bool:
    """False for a traced exponent, which may be differentiated."""
    return not isinstance(p, Traced) and bool(p == value)


def magnitude_power(x: Any, p: Any) -> Any:
    """|x|ᵖ. At 0 its derivatives are 0, but for the second when p is 2."""
    is_zero = x == 0
    return np.where(is_zero, (p == 2) * squared_magnitude(x), abs(np.where(is_zero, 1, x)) ** p)


def root(total: Any, p: Any) -> Any:
    is_zero = total == 0
    return np.where(is_zero, 0, np.where(is_zero, 1, total) ** (1 / p))


def braycurtis(a: Any, b: Any, w: Any = None) -> Any:
    return cityblock(a, b, w) / cityblock(a, -b, w)


def canberra(a: Any, b: Any, w: Any = None) -> Any:
    sizes = _differences(abs(a), -abs(b))
    return _total(abs(_differences(a, b)) / np.where(sizes == 0, 1, sizes), w)


def cosine(a: Any, b: Any, w: Any = None) -> Any:
    weighted_a, weighted_b = (a, b) if w is None else (a * w, b * w)
    length_a, length_b = (np.sqrt(np.sum(x, axis=1)) for x in (weighted_a * a, weighted_b * b))
    distance = 1 - weighted_a @ b.T / (length_a[:, None] * length_b)
    # Only rounding leaves the range, and parallel rows must keep their second derivative.
    return distance + result(el.stop_gradient(dynamic_atom(np.clip(distance, 0, 2) - distance)))


def correlation(a: Any, b: Any, w: Any = None) -> Any:
    a, b = (x - np.average(x, axis=1, weights=w, keepdims=True) for x in (a, b))
    return cosine(a, b, w)


def hamming(a: Any, b: Any, w: Any = None) -> Any:
    return _total(a[:, :, None] != b.T, w) / (a.shape[1] if w is None else np.sum(w))


def jensenshannon(a: Any, b: Any) -> Any:
    a, b = (x / np.sum(x, axis=1, keepdims=True) for x in (a, b))
    return root_of_squares(np.sum(divergence_terms(a[:, :, None], b.T), axis=1))


def divergence_terms(p: Any, q: Any) -> Any:
    """The terms whose sum is the Jensen-Shannon divergence of two distributions.

    An empty bin counts as staying empty: the slope of its own term, which is -∞, is left out.
    """
    mean = np.where(p + q == 0, 1, (p + q) / 2)
    left, right = (x * np.log(np.where(x == 0, 1, x / mean)) for x in (p, q))
    return np.where((p < 0) | (q < 0), np.inf, (left + right) / 2)


_NAMES = {
    braycurtis: "",
    canberra: "",
    chebyshev: "chebychev cheby cheb ch",
    cityblock: "cblock cb c",
    correlation: "co",
    cosine: "cos",
    euclidean: "euclid eu e",
    hamming: "matching hamm ha h",
    jensenshannon: "js",
    mahalanobis: "mahal mah",
    minkowski: "mi m pnorm",
    seuclidean: "se s",
    sqeuclidean: "sqe sqeuclid",
}
METRICS: dict[str, Callable[..., Any]] = {
    name: metric  # type: ignore[misc]
    for metric, others in _NAMES.items()
    for name in (metric.__name__, *others.split())
}
