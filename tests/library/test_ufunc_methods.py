"""Reductions, scans and the other methods of ufuncs."""

import numpy as np
import pytest
from rule_checks import Case, exactly, integers, normal, rule_test, uniform

import wengert as wg


def at(ufunc, index=None):
    def f(a, *rest):
        a = a.copy()
        ufunc.at(a, *(rest if index is None else (index, *rest)))
        return a

    return f


def at_through_view(a, b):
    a = a.copy()
    np.maximum.at(a.T[1:], ([0, 0, 1], slice(None, None, 2)), b)
    return a


def masked(function, **options):
    return lambda a, b: function(a, 1, where=b > 0, **options)


CASES = [
    Case("add-at", at(np.add), normal(4, 2), integers(-4, 4, 6), normal(6, 2)),
    Case("subtract-at", at(np.subtract, ([0, 0, 1], [1, 1, 0])), normal(2, 2), normal()),
    Case("add-at-slice", at(np.add, slice(1, None)), normal(4), normal(3)),
    Case("add-at-mask", lambda a: at(np.add)(a, a > 0, 2.0), normal(5)),
    Case("add-at-truncates", at(np.add, [0, 0]), integers(-9, 9, 2), uniform(-3, 3, 2)),
    Case("multiply-at", at(np.multiply), normal(3), integers(0, 3, 7), normal(7)),
    Case("unary-at", at(np.sin, [0, 2, 0]), normal(3)),
    Case("at-view", at_through_view, normal(3, 3), normal(3, 2)),
    Case("outer", np.subtract.outer, normal(2, 3), normal(2)),
    Case("outer-number", lambda a: np.multiply.outer(a, 2.0), normal(3, dtype=np.float32)),
    Case("outer-of-list", lambda a: np.multiply.outer(list(a), 2.0), normal(3)),
    Case("outer-of-number", lambda a: np.subtract.outer(2.0, a), normal(3, dtype=np.float32)),
    Case("reduceat", lambda a: np.add.reduceat(a, [0, 4, 1, 1, 5], 1), normal(2, 7)),
    Case("reduceat-traced", np.add.reduceat, normal(7), integers(0, 7, 4)),
    Case("reduceat-max", np.maximum.reduceat, normal(7, 2), integers(0, 7, 3)),
    Case("reduce-subtract", lambda a: np.subtract.reduce(a, 1), normal(2, 5)),
    Case("reduce-initial", lambda a, b: np.divide.reduce(a, initial=b), uniform(1, 2, 4), normal()),
    Case("reduce-bits", lambda a: np.bitwise_and.reduce(a, None), integers(0, 256, 2, 2)),
    Case("reduce-logaddexp", lambda a: np.logaddexp.reduce(a, (0, 2)), normal(2, 3, 2)),
    Case("logaddexp2", np.logaddexp2, exactly(np.array([1.0, 2.0])), exactly(1.0)),
    Case("reduce-hypot", lambda a: np.hypot.reduce(a * 1e200) / 1e200, normal(4)),
    Case("max-where", masked(np.max, initial=-0.5), normal(3, 4), normal(3, 4)),
    Case("sum-where", masked(np.sum, keepdims=True), normal(3, 4), normal(4)),
    Case("prod-axes", lambda a: a.prod((0, 2)), normal(2, 3, 2, dtype=complex)),
    Case("sum-small-integers", lambda a: a.astype(np.int8).sum(0), integers(50, 99, 4, 2)),
    Case("nothing-selected", lambda a: np.max(a[a > 9], initial=a[0]), normal(3)),
    Case("running-maximum", lambda a: np.maximum.accumulate(a, 1), normal(2, 6)),
    Case("running-logaddexp", np.logaddexp.accumulate, normal(5)),
    Case("running-or", lambda a: np.logical_or.accumulate(a > 1), normal(9)),
    Case("running-selection", lambda a: np.minimum.accumulate(a[a > 0]).sum(), normal(9)),
    Case(
        "cumulative-sum", lambda a: np.cumulative_sum(a, axis=1, include_initial=True), normal(2, 3)
    ),
    Case("cumulative-prod", lambda a: np.cumulative_prod(a, include_initial=True), normal(4)),
    Case("argmax", lambda a: (a.argmax(1), np.argmin(a, keepdims=True)), normal(3, 4)),
]
test_rule = rule_test(CASES)


@pytest.mark.parametrize("method", [np.maximum.accumulate, np.subtract.reduce])
def test_a_long_axis_gives_a_short_program(method):
    x = np.random.default_rng(0).normal(size=5000)
    prepared = wg.prepare(lambda x: method(x), x)
    np.testing.assert_allclose(prepared(x), method(x))
    assert len(wg.explain(prepared).splitlines()) < 60


def test_small_terms_survive_a_log_sum():
    x = np.array([0.0, -50.0])
    assert wg.jit(lambda x: np.logaddexp.reduce(x))(x) == pytest.approx(
        np.exp(-50), rel=1e-12, abs=0
    )
