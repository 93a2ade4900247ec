"""`scipy.spatial`: distances between points, and between sets of them."""

import numpy as np
import pytest
import scipy.spatial
from rule_checks import Case, exactly, normal, rule_test, uniform
from scipy.spatial import distance
from scipy.spatial.distance import cdist, pdist, squareform

import wengert as wg

WEIGHTED = (
    "euclidean sqeuclidean cityblock chebyshev cosine correlation braycurtis canberra".split()
)
POINTS = np.array([[1.0, 2.0, 4.0], [1.0, 2.0, 4.0]])


def each(names, **options):
    return lambda a, b: [cdist(a, b, name, **options) for name in names]


def skewed(u, v, scale):
    return scale * np.sum(u * np.sin(v))


CASES = [
    Case("cdist", each([*WEIGHTED, "js", "seuclidean"]), uniform(1, 2, 2, 3), uniform(1, 2, 4, 3)),
    Case("cdist-single", cdist, normal(2, 3, dtype=np.float32), normal(1, 3, dtype=np.float32)),
    Case(
        "pdist-weighted",
        lambda x, w: [pdist(x, name, w=w) for name in (*WEIGHTED, "hamming")],
        normal(3, 4),
        uniform(1, 2, 4),
    ),
    Case("minkowski", lambda x, p: pdist(x, "minkowski", p=p), normal(3, 2), uniform(1.5, 3)),
    Case(
        "scaled",
        lambda x, v: (pdist(x, "se", V=v), pdist(x, "mahalanobis", VI=np.diag(v) + 0.2)),
        normal(3, 2),
        uniform(1, 2, 2),
    ),
    Case(
        "callable",
        lambda x, s: (cdist(x, x[:2], skewed, scale=s), pdist(x, skewed, scale=s)),
        normal(5, 2),
        normal(),
    ),
    Case("squareform", lambda v: (squareform(v), squareform(squareform(v) ** 2)), normal(6)),
    Case(
        "two-vectors",
        lambda u, v, w: [getattr(distance, name)(u, v, w) for name in WEIGHTED[1:]],
        normal(4),
        normal(4),
        uniform(1, 2, 4),
    ),
    Case(
        "two-vectors-roots",
        lambda u, v: (distance.jensenshannon(u, v, 2), distance.mahalanobis(u, v, np.eye(3) + 1)),
        uniform(1, 2, 3),
        uniform(1, 2, 3),
    ),
    Case(
        "spatial",
        lambda x, y: (
            scipy.spatial.distance_matrix(x, y, 3),
            scipy.spatial.minkowski_distance(x, y[0]),
        ),
        normal(3, 2),
        normal(2, 2),
    ),
    Case(
        "coincident",
        lambda x: sum(cdist(x, x, name) for name in ("eu", "cb", "js")) + cdist(x, x, "m", p=1.5),
        exactly(POINTS),
        grad=np.zeros((2, 3)),
    ),
]
test_rule = rule_test(CASES)


def test_near_points_far_from_the_origin_keep_their_digits():
    x = 1e8 + np.array([[0.0, 0.0], [0.375, 0.5]])
    value, gradient = wg.value_and_grad(lambda x: cdist(x, x)[0, 1])(x)
    assert value == 0.625
    np.testing.assert_allclose(gradient, [[-0.6, -0.8], [0.6, 0.8]], rtol=1e-15)


def test_cosine_distance_is_curved_where_it_vanishes():
    u = np.array([0.1, 0.7, 0.3])
    expected = (np.eye(3) - np.outer(u, u) / (u @ u)) / (u @ u)
    np.testing.assert_allclose(wg.hessian(distance.cosine)(u, 3 * u), expected, rtol=1e-12)


def test_bad_values_raise_when_prepared():
    weighted = wg.prepare(lambda x, w: pdist(x, w=w), POINTS, np.ones(3))
    with pytest.raises(ValueError, match="non-negative"):
        weighted(POINTS, -np.ones(3))
    condensed = wg.prepare(squareform, np.zeros((2, 2)))
    with pytest.raises(ValueError, match="symmetric"):
        condensed(np.array([[0.0, 1.0], [2.0, 0.0]]))
