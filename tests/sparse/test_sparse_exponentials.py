"""`expm` and `expm_multiply`, and the Laplacians that they are so often given."""

import numpy as np
import pytest
from rule_checks import Case, assert_close, first_order, matches_numpy, normal, uniform
from scipy import sparse
from scipy.sparse import csgraph, linalg

import wengert as wg


def path(weights):
    return csgraph.laplacian(sparse.diags_array([weights, weights], offsets=[-1, 1]).tocsr())


def waves(weights, start, end):
    return linalg.expm_multiply(-1j * path(weights), start, 0, end, 3)


def heat_kernel(weights):
    return linalg.expm(-path(weights).tocsc()).toarray()


@pytest.mark.parametrize(
    "case",
    [
        Case("expm_multiply", waves, uniform(1, 2, 3), normal(4, dtype=complex), uniform(4, 8)),
        Case("expm", heat_kernel, uniform(1, 2, 3)),
    ],
    ids=lambda case: case.name,
)
@pytest.mark.parametrize("check", [matches_numpy, first_order])
def test_rule(case, check):
    check(case, np.random.default_rng(0))


def test_the_series_does_not_stop_at_a_term_that_is_zero():
    A, b = path(np.arange(1.0, 4)), np.arange(4.0)
    second = wg.derivative(lambda t: linalg.expm_multiply(t * A, b), order=2)(0.0)
    assert_close(second, A @ (A @ b), 1e-13)
