"""Polynomials in every basis, and the zero coefficients that NumPy trims."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, Legendre, Polynomial, chebyshev
from numpy.polynomial import polynomial as power
from numpy_functions import FAMILIES
from rule_checks import Case, exactly, first_order, matches_numpy, normal, rule_test, uniform

import wengert as wg

ZEROS, ENDS_ZERO = exactly(np.zeros(3)), exactly(np.array([0.0, 1.0, 2.0, 0.0]))


def in_a_loop(c, x):
    for _ in range(300):
        slope = np.polyval(np.polyder(np.polymul(c * x, c)), x)
        x = 0.1 * np.sin(slope + chebyshev.chebval(x, chebyshev.chebmul(c, [1, x]))) + 0.5
    return x


CASES = [
    Case(
        "division",
        lambda u, v: (np.polydiv(u, v), np.polydiv(v, u), np.polydiv(u, 2.0)),
        normal(4),
        uniform(1, 2, 2),
    ),
    Case("long", np.polyval, normal(40), uniform(-1, 1, 2)),
    Case("composition", lambda a, b: np.poly1d(a)(np.poly1d(b)).coeffs, normal(3), normal(2)),
    Case(
        "conversion",
        lambda c, end: Chebyshev(c, domain=[0, end]).convert(kind=Polynomial).coef,
        normal(3),
        uniform(1, 2),
    ),
    Case("poly1d-at-zero", lambda c, x: (2 * np.poly1d(c) - 1).deriv()(x), ZEROS, normal(2)),
    Case("series-at-zero", lambda c, x: (Legendre(c) * [1, 2] + 1)(x), ZEROS, normal()),
    Case("roots", lambda b, c: np.roots([1, b, c]), uniform(-1, 1), uniform(1, 2)),
    Case("root-at-zero", lambda b, c: np.sort(np.roots([1, b, 2, c])), uniform(3, 4), exactly(0.0)),
    Case("constant-zeros", lambda a: np.polymul([0, a, 1], np.array([0, 0, 2.0])), normal()),
]
test_rule = rule_test(CASES)

ONCE = [
    Case(
        "poly1d-algebra",
        lambda a, b: (-np.poly1d(a) * np.poly1d(b) ** 2).integ(2)(0.5),
        ZEROS,
        ENDS_ZERO,
    ),
    Case("poly1d-division", lambda a: [p(0.5) for p in np.poly1d(a) / [1, 3]], ENDS_ZERO),
    Case("poly1d-functions", lambda a: np.polyder(np.polyadd(np.poly1d(a), [1]))(0.5), ZEROS),
    Case("poly1d-of-a-slice", lambda a: np.poly1d(a[::-1][:3])(0.5), ENDS_ZERO),
    Case("poly1d-composed", lambda a: np.polyval(np.poly1d(a), np.poly1d([2, 1]))(0.5), ZEROS),
    Case("poly1d-entries", lambda a: [np.poly1d(a)[k] for k in (2, 5)], ZEROS),
    Case("poly1d-from-roots", lambda r: np.poly1d(r, True).coeffs, normal(3, dtype=complex)),
    Case("fit", lambda x, y: Polynomial.fit(x, y, 2).convert().coef, normal(6), normal(6)),
    Case(
        "fit-options",
        lambda x, y, w: (np.polyfit(x, y, 1, w=w, cov=True), np.polyfit(x, y, 1, full=True)[:2]),
        normal(6),
        normal(6, 2),
        uniform(1, 2, 6),
    ),
    Case("constant-zero-roots", lambda b: np.roots([0, 1, b, 2, 0, 0]), uniform(3, 4)),
    Case(
        "cancelled-lead", lambda b: np.roots(np.polysub([b, 1, b, 2], [b, 0, 0, 0])), uniform(3, 4)
    ),
    Case("loop", in_a_loop, normal(3), normal()),
]


def algebra(prefix):
    module = getattr(np.polynomial, FAMILIES[prefix])
    add, sub, mul, mulx, pow_, div, der, int_, line, val = (
        getattr(module, prefix + name)
        for name in "add sub mul mulx pow div der int line val".split()
    )

    def results(a, b):
        combined = [add(a, b), sub(a, b), mul(a, b), mulx(a), pow_(b, 2), *div(b, [1, 2])]
        return [*combined, der(mul(b, b)), int_(add(a, 0), 2), line(b[1], a[0])]

    yield Case(prefix, results, normal(3, dtype=np.float32), normal(4, dtype=complex))
    if prefix in ("poly", "lag"):
        yield Case(
            f"{prefix}-at-zero", lambda *c: [val(0.7, p) for p in results(*c)], ZEROS, ENDS_ZERO
        )


@pytest.mark.parametrize(
    "case",
    [*ONCE, *(case for prefix in FAMILIES for case in algebra(prefix))],
    ids=lambda c: c.name,
)
def test_value_and_first_derivative(case):
    for check in (matches_numpy, first_order):
        check(case, np.random.default_rng(0))


def test_lengths_follow_numpy_from_call_to_call():
    def f(c):
        return np.poly1d(c).coeffs, np.polymul(c, c), power.polymulx(c), np.trim_zeros(c)

    prepared = wg.prepare(f, np.ones(3), backend="numpy")
    for c in np.array([[1.0, 2, 3], [0, 1, 0], [0, 0, 0], [4, 5, 6]]):
        for found, expected in zip(prepared(c), f(c)):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "trimmed",
    [
        lambda c: np.poly1d(c).coeffs,
        lambda c: power.polyadd(c, [1]),
        lambda c: Polynomial(c).roots(),
        lambda c: np.roots(np.append(c, 0 * c[0])),
    ],
)
def test_other_uses_of_trimmed_coefficients_are_refused(trimmed):
    with pytest.raises(wg.TraceError, match="trimmed zeros"):
        wg.grad(lambda c: np.sum(trimmed(c)))(np.array([0.0, 1.0, 2.0, 0.0]))


def test_a_write_to_a_trimmed_coefficient_is_refused():
    def f(c):
        p = np.poly1d(c)
        c[0] = c[1]  # `p` shares the memory of `c`, but not this entry.
        return p(2.0)

    with pytest.raises(wg.TraceError, match="trimmed zeros"):
        wg.grad(f)(np.array([0.0, 1.0, 2.0]))


def test_zeros_in_data_are_simply_trimmed():
    gradient = wg.grad(lambda c, data: np.polymul(data, c).sum())
    np.testing.assert_array_equal(gradient(np.ones(2), np.array([0.0, 0.0, 3.0])), [3, 3])


def test_exact_coefficients_are_left_to_numpy():
    half = Fraction(1, 2)
    assert wg.grad(lambda x: x * float(power.polymul([half, half], [half])[1]))(1.0) == 0.25


def test_division_by_zero_raises():
    with pytest.raises(ZeroDivisionError):
        wg.prepare(power.polydiv, np.ones(3), np.ones(2), backend="numpy")(np.ones(3), np.zeros(2))


def test_a_remainder_keeps_the_rounding_errors_that_numpy_keeps():
    args = np.array([1e12, 2e12, 3e12]) / 7, np.array([49.0, 0.3])
    for found, expected in zip(wg.jit(np.polydiv, backend="numpy")(*args), np.polydiv(*args)):
        np.testing.assert_array_equal(found, expected, strict=True)
