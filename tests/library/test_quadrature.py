"""`scipy.integrate` on samples."""

import numpy as np
import pytest
from rule_checks import Case, increasing, normal, rule_test, uniform
from scipy import integrate

import wengert as wg


def on_points(y, x):
    return (
        integrate.trapezoid(y, x, axis=0),
        integrate.simpson(y, x=x, axis=0),
        integrate.cumulative_trapezoid(y, x, axis=0, initial=0),
        integrate.cumulative_simpson(y, x=x, axis=0, initial=y[:1]),
    )


def evenly(y, h):
    rules = integrate.simpson, integrate.cumulative_simpson, integrate.cumulative_trapezoid
    return [rule(y[:n], dx=h) for rule in rules for n in (2, 4)], integrate.romb(y, h)


def gaussian(a, b):
    return integrate.fixed_quad(lambda x, c: np.sin(a * x + c), a, b, (b,), n=4)[0]


CASES = [
    Case("odd", on_points, normal(5, 2), increasing(5)),
    Case("even", on_points, normal(4, 2), increasing(4)),
    Case("evenly", evenly, normal(9, dtype=np.float32), uniform(1, 2)),
    Case(
        "complex", lambda y, x: integrate.simpson(y, x=x), normal(4, dtype=complex), increasing(4)
    ),
    Case("repeated-points", lambda y: integrate.simpson(y, x=[0, 0, 1, 2, 2, 3]), normal(6)),
    Case("fixed_quad", gaussian, normal(), normal()),
]
test_rule = rule_test(CASES)


def test_points_out_of_order_raise_when_prepared():
    x = np.arange(4.0)
    prepared = wg.prepare(lambda x: integrate.cumulative_simpson(x, x=x), x)
    with pytest.raises(ValueError, match="increasing"):
        prepared(-x)
