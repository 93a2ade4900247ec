"""Moments, reductions that skip NaNs, and norms."""

import numpy as np
import pytest
from rule_checks import Case, integers, normal, rule_test, uniform

import wengert as wg

GAPS = np.array([[1, np.nan, 1, 1], [1, 1, 1, 1], [np.nan, 1, 1, 1]])
SKIPPING = [np.nansum, np.nanprod, np.nanmax, np.nanmin, np.nancumsum, np.nancumprod]
VECTOR_ORDERS = [None, 0, 1, 3, 0.5, -1, np.inf, -np.inf]
MATRIX_ORDERS = ["fro", 1, -1, np.inf, -np.inf]


def along_rows(*functions):
    return lambda a: [function(a * GAPS, 1) for function in functions]


CASES = [
    Case("var", lambda a: a.var(-1, ddof=1), normal(3, 4)),
    Case("var-complex", np.var, normal(5, dtype=complex)),
    Case("var-integers", lambda a: np.var(a, (0, 1), keepdims=True), integers(0, 9, 2, 3)),
    Case(
        "var-given-mean",
        lambda a, m: np.var(a, 1, mean=m, correction=1),
        normal(2, 3),
        normal(2, 1),
    ),
    Case("std-where", lambda a: np.std(a, 1, where=GAPS == 1), normal(3, 4)),
    Case("std-single", np.std, normal(6, dtype=np.float32)),
    Case("std-selection", lambda a: a[a > -1].std(), normal(9)),
    Case("ptp", lambda a: np.ptp(a, 0), normal(3, 2)),
    Case("average", lambda a, w: np.average(a, 0, w, True), normal(3, 2), uniform(1, 2, 3)),
    Case(
        "average-axes", lambda a, w: np.average(a, (2, 0), w), normal(2, 2, 3), uniform(1, 2, 3, 2)
    ),
    Case("average-plain", lambda a: np.average(a, returned=True), normal(3)),
    Case(
        "cov", lambda a: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(a[0])), normal(2, 4)
    ),
    Case("cov-complex", np.cov, normal(4, dtype=complex), normal(4)),
    Case(
        "cov-weights",
        lambda a, w: np.cov(a, fweights=[1, 2, 3], aweights=w),
        normal(2, 3),
        uniform(1, 2, 3),
    ),
    Case("corrcoef", np.corrcoef, normal(2, 5), normal(5)),
    Case("nan-folds", along_rows(*SKIPPING), normal(3, 4)),
    Case("nan-moments", along_rows(np.nanmean, np.nanvar, np.nanstd), normal(3, 4)),
    Case("nan-positions", along_rows(np.nanargmax, np.nanargmin), normal(3, 4)),
    Case("norm", np.linalg.norm, normal(2, 2, 2, dtype=complex)),
    Case("norm-integers", lambda a: np.linalg.norm(a, axis=0, keepdims=True), integers(1, 9, 3, 2)),
    Case("norm-vectors", lambda a: [np.linalg.norm(a, p) for p in VECTOR_ORDERS], uniform(1, 3, 3)),
    Case(
        "norm-matrices",
        lambda a: [np.linalg.norm(a, p, (2, 0)) for p in MATRIX_ORDERS],
        normal(2, 2, 3),
    ),
    Case("vector-norm", lambda a: np.linalg.vector_norm(a, axis=(0, 1), ord=4), normal(2, 2, 2)),
    Case("matrix-norm", lambda a: np.linalg.matrix_norm(a, keepdims=True, ord=1), normal(2, 2, 3)),
]
test_rule = rule_test(CASES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [np.nanmean, np.nanmax, np.nanmedian, lambda a, axis: np.nanvar(a, axis, ddof=1)],
)
def test_lines_with_too_few_numbers(function):
    a = np.array([[np.nan, np.nan], [1.0, np.nan], [2.0, 5.0]])
    np.testing.assert_array_equal(wg.jit(lambda a: function(a, 1))(a), function(a, 1))


def test_a_large_mean_does_not_cancel():
    x = 1e9 + np.array([0.0, 1.0, 5.0])
    np.testing.assert_allclose(wg.grad(np.var)(x), [-4 / 3, -2 / 3, 2])
