"""Sorting, searching, counting and quantiles."""

import numpy as np
import pytest
from rule_checks import Case, exactly, integers, normal, rule_test, uniform

import wengert as wg

GAPS = np.array([[1, np.nan, 1, 1, 1], [1, 1, 1, 1, 1], [np.nan, 1, np.nan, 1, 1]])
METHODS = ["lower", "higher", "nearest", "midpoint", "hazen", "weibull", "median_unbiased"]


def sorted_in_place(a):
    a = a.copy()
    a[1:].sort(axis=0)
    a[0].partition(1)
    return a


def search(a, v):
    table = np.sort(np.append(a, np.nan))
    return np.searchsorted(table, v), table.searchsorted(v, side="right")


CASES = [
    Case("sort", np.sort, normal(2, 5)),
    Case("sort-flat", lambda a: np.sort(a, None), normal(2, 3, dtype=complex)),
    Case("sort-selection", lambda a: np.sort(a[a > -1])[:2], normal(9)),
    Case("sort-in-place", sorted_in_place, normal(4, 3)),
    Case("argsort", lambda a: (a.argsort(0), np.argsort(a, stable=True)), integers(0, 4, 30, 2)),
    Case("partition", lambda a: np.partition(a, 7, 0), normal(20, 2)),
    Case("argpartition", lambda a: a[np.argpartition(a, 2)], normal(6)),
    Case("searchsorted", search, integers(0, 5, 7), integers(-1, 7, 3, 4)),
    Case("searchsorted-scalar", lambda v: np.searchsorted([0.0, 0.5], v), normal()),
    Case("unique", lambda a: np.unique(a[[0, 1, 0, 2, 1]]), normal(3)),
    Case("unique-values", np.unique_values, normal(4)),
    Case("unique-all", lambda a: np.unique(a, True, True, True), integers(0, 6, 3, 3)),
    Case("unique-nan", lambda a: np.nan_to_num(np.unique(a * GAPS)), normal(3, 5)),
    Case("bincount", lambda i, w: np.bincount(i, w, 5), integers(0, 5, 8), normal(8)),
    Case("bincount-grows", lambda i, w: np.bincount(i, w), integers(0, 9, 4), normal(4)),
    Case("bincount-counts", lambda i: np.bincount(i, minlength=2), integers(0, 9, 4)),
    Case(
        "count-nonzero",
        lambda a: (np.count_nonzero(a), np.count_nonzero(a, 0)),
        integers(0, 2, 3, 2),
    ),
    Case("median", lambda a: (np.median(a), np.median(a, 0, keepdims=True)), normal(3, 4)),
    Case("median-integers", np.median, integers(0, 9, 4)),
    Case("median-selection", lambda a: np.median(a[a > -1]), normal(9)),
    Case("median-meets-nan", lambda a: np.median(a * GAPS, 1), exactly(np.ones((3, 5), int))),
    Case("nanmedian", lambda a: np.nanmedian(a * GAPS, 1), normal(3, 5)),
    Case("quantile", lambda a, q: np.quantile(a, q, (0, 2)), normal(2, 3, 4), uniform(0.1, 0.9, 2)),
    Case("quantile-single", lambda a: np.quantile(a, 0.3), normal(3, dtype=np.float32)),
    Case("percentile", lambda a: np.percentile(a, [0, 30, 100], 1, keepdims=True), normal(2, 6)),
    Case("nanpercentile", lambda a: np.nanpercentile(a * GAPS, [25, 100], 1), normal(3, 5)),
    Case("methods", lambda a: [np.quantile(a, [0, 0.37, 1], method=m) for m in METHODS], normal(6)),
    Case("whole-levels", lambda a: np.quantile(a, [0, 1]), integers(0, 9, 4)),
    Case("top-level", lambda q: np.quantile([0.0, 1.0, 4.0], q), exactly(1.0), grad=6),
]
if hasattr(np, "minmax"):
    CASES += [
        Case("minmax", lambda a: [np.minmax(a), np.minmax(a, 1, keepdims=True)], normal(2, 5)),
        Case("descending", lambda a: np.sort(a, 0, descending=True), normal(4, 2)),
        Case("descending-nan", lambda a: np.sort(a * GAPS, descending=True)[:, :3], normal(3, 5)),
        Case("ties-down", lambda a: a.argsort(descending=True, stable=True), integers(0, 3, 9)),
        Case("descending-partition", lambda a: np.partition(a, 2, descending=True), normal(6)),
        Case("top_k", lambda a: [np.top_k(a, 2), np.top_k(a, 3, mode="smallest")], normal(2, 5)),
    ]
test_rule = rule_test(CASES)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_bad_values_raise_numpy_errors_later(backend):
    counts = wg.prepare(lambda i: np.bincount(i), np.array([1, 2]), backend=backend)
    with pytest.raises(ValueError, match="negative"):
        counts(np.array([1, -2]))
    level = wg.prepare(lambda a, q: np.quantile(a, q), np.ones(3), 0.5, backend=backend)
    with pytest.raises(ValueError, match="range"):
        level(np.ones(3), 1.5)
