"""Solves, inverses, determinants, Cholesky and LU, in NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg as sl
from numpy.linalg import LinAlgError
from rule_checks import Case, exactly, normal, rule_test

import wengert as wg

la = np.linalg


def regular(*shape, dtype=float):
    """Well conditioned, and positive definite in either triangle."""
    m, n = shape[-2:]
    return lambda rng: normal(*shape, dtype=dtype)(rng) / (2 * n) + 2 * np.eye(m, n, dtype=dtype)


def shuffled(*shape, dtype=float):
    return lambda rng: np.roll(regular(*shape, dtype=dtype)(rng), 1, -2)


def by_structure(*structures, **options):
    return lambda a, b: [sl.solve(a, b, assume_a=s, **options) for s in structures]


def every_triangle(a, b):
    return [
        sl.solve_triangular(a, b, trans, lower, unit_diagonal=lower)
        for trans, lower in itertools.product("NTC", (False, True))
    ]


def by_cholesky(a, b):
    return [sl.cho_solve(sl.cho_factor(a, lower), b) for lower in (False, True)]


def by_lu(a, b):
    factors = sl.lu_factor(a)
    return factors, [sl.lu_solve(factors, b, trans) for trans in range(3)]


def in_a_loop(a, b):
    for _ in range(5):
        b = la.solve(a, np.sin(b))
    return b


TRIANGLES = ("diagonal", "upper triangular", "lower triangular")
RANK_TWO = np.arange(16.0).reshape(4, 4)

CASES = [
    Case("solve", la.solve, shuffled(4, 4), normal(4)),
    Case("solve_large", la.solve, shuffled(15, 15, dtype=complex), normal(15, 2)),
    Case("solve_stack_of_sides", la.solve, shuffled(3, 3), normal(2, 3, 2)),
    Case("solve_broadcast", la.solve, shuffled(2, 1, 3, 3, dtype="f"), normal(2, 3, 1, dtype="f")),
    Case("right_division", lambda a, b: la.solve(a.T, b.T).T, shuffled(3, 3), normal(2, 3)),
    Case("solve_in_a_loop", in_a_loop, shuffled(3, 3), normal(3)),
    Case("inv", lambda a: (la.inv(a), sl.inv(a), la.matrix_power(a, -2)), shuffled(3, 3)),
    Case("det", lambda a: (la.det(a), la.slogdet(a), sl.det(a[0])), shuffled(2, 5, 5)),
    Case("det_complex", lambda a: (la.det(a), la.slogdet(a)), shuffled(4, 4, dtype="F")),
    Case("det_of_rank_two", la.det, exactly(RANK_TWO)),
    Case("det_of_zeros", lambda a: la.det(a) + la.det(a[:2, :2]), exactly(np.zeros((4, 4)))),
    Case("empty", lambda a: (la.det(a), la.inv(a), la.cholesky(a)), normal(0, 0)),
    Case(
        "tensors",
        lambda a, b: (la.tensorsolve(a.reshape(2, 2, 4), b), la.tensorinv(a.reshape(2, 2, 4))),
        shuffled(4, 4),
        normal(2, 2),
    ),
    Case(
        "cholesky",
        lambda a: (la.cholesky(a), la.cholesky(a, upper=True), sl.cholesky(a[0])),
        regular(2, 3, 3, dtype=complex),
    ),
    Case("cho_factor", lambda a: sl.cho_factor(a, lower=True)[0], regular(14, 14, dtype="f")),
    Case("cho_solve", by_cholesky, regular(3, 3, dtype=complex), normal(3)),
    Case("triangles", every_triangle, regular(3, 3, dtype=complex), normal(3, 2)),
    Case("hermitian", by_structure("pos", "sym", "her"), regular(3, 3, dtype="D"), normal(3)),
    Case(
        "transposed",
        by_structure("gen", "pos", lower=True, transposed=True),
        regular(3, 3),
        normal(3, 2),
    ),
    Case("lu_solve", by_lu, shuffled(3, 3, dtype=complex), normal(3)),
    Case("lu", lambda a: (sl.lu(a), sl.lu(a.T, True), sl.lu(a, p_indices=True)), shuffled(4, 3)),
    Case("lu_singular", lambda a: sl.lu(a)[1:], exactly(np.array([[1.0, 2.0], [2.0, 4.0]]))),
]
if "upper triangular" in sl.solve.__doc__:
    CASES.append(Case("structures", by_structure(*TRIANGLES), regular(3, 3), normal(3)))

test_rule = rule_test(CASES)


def test_third_derivative_of_a_singular_determinant():
    # det(t I + N) = t⁴ for a nilpotent N, and det(diag(t, t, t, 2)) = 2 t³.
    shift, scales = np.eye(4, k=1), np.diag([1.0, 1.0, 1.0, 0.0])
    assert wg.derivative(lambda t: la.det(t * np.eye(4) + shift), 4)(0.0) == pytest.approx(24)
    cubic = wg.derivative(lambda t: la.det(t * scales + 2 * (np.eye(4) - scales)), 3)
    assert cubic(0.0) == pytest.approx(12)


def test_determinant_of_a_badly_scaled_matrix():
    d = np.array([1e-30, 1.0, 1e20, 3.0, 1e-8])
    np.testing.assert_allclose(wg.grad(la.det)(np.diag(d)), np.diag(d.prod() / d), rtol=1e-14)


def test_determinants_at_the_ends_of_the_range():
    d = np.array([1e200, 1e200, 1e-200, 1e-200])
    value, gradient = wg.value_and_grad(la.det)(np.diag(d))
    assert value == pytest.approx(1)
    np.testing.assert_allclose(gradient, np.diag(1 / d), rtol=1e-12)
    small = np.diag([1.1, 1.2, 1.3, 1.4]) * 1e-79  # Its determinant is subnormal.
    expected = np.diag([np.delete(small.diagonal(), k).prod() for k in range(4)])
    np.testing.assert_allclose(wg.grad(la.det)(small), expected, rtol=1e-13)


def solves_in_scipy(a, b):
    factors = [*(sl.cholesky(a, lower) for lower in (False, True)), sl.lu_factor(a)[0], sl.inv(a)]
    solutions = [sl.solve(a, b), sl.solve_triangular(a, b), sl.lu_solve(sl.lu_factor(a), b)]
    return [*factors, *solutions, *by_cholesky(a, b)]


@pytest.mark.parametrize("order", "CF")
def test_results_lie_in_memory_as_scipys_do(order):
    def in_memory(a, b):
        return np.concatenate([x.ravel("K") for x in solves_in_scipy(a, b)])

    rng = np.random.default_rng(0)
    a, b = (np.array(draw(rng), order=order) for draw in (regular(3, 3), normal(3, 2)))
    np.testing.assert_allclose(wg.jvp(in_memory, (a, b), (a, b))[0], in_memory(a, b))


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: sl.solve(a, a[0]), np.eye(2, dtype=np.int16)),
        (lambda a: sl.solve(a, a[:, :0]), np.zeros((2, 2))),
        (lambda a: sl.solve(a, a[0], assume_a="unheard of"), np.ones((1, 1))),
        (lambda a: sl.inv(a, assume_a="diagonal"), np.eye(2) + 1),
        (lambda a: sl.inv(a, assume_a="banded"), np.eye(2) + 1),
        (lambda a: np.array(la.slogdet(a)), np.diag([1, np.nan, 1])),
    ],
)
def test_corners_follow_the_installed_version(function, a):
    def outcome(f):
        try:
            with np.errstate(all="ignore"):
                return (found := f(a)), found.dtype
        except (KeyError, TypeError, ValueError) as error:
            return type(error)

    np.testing.assert_equal(outcome(wg.jit(function, backend="numpy")), outcome(function))


def test_unread_entries_may_hold_anything():
    a = np.array([[2.0, np.nan], [1.0, 4.0]])

    def f(a):
        return sl.solve_triangular(a, np.ones(2), lower=True, check_finite=False)[1]

    np.testing.assert_allclose(wg.grad(f)(a), [[1 / 16, 0], [-1 / 8, -1 / 32]])


FAILURES = [
    (lambda a: la.solve(a, np.ones(len(a))), 0.0, LinAlgError),
    (la.inv, 0.0, LinAlgError),
    (la.cholesky, -1.0, LinAlgError),
    (sl.cholesky, -1.0, LinAlgError),
    (lambda a: sl.solve_triangular(a, a), 0.0, LinAlgError),
    (sl.inv, np.nan, ValueError),
]


@pytest.mark.parametrize("n", [2, 14])
@pytest.mark.parametrize(("function", "entry", "error"), FAILURES)
def test_errors_are_those_of_a_plain_call(function, entry, error, n):
    good, bad = np.eye(n), np.diag([*np.ones(n - 1), entry])
    gradient = wg.grad(lambda a: function(a).sum())
    prepared = wg.prepare(gradient, good)
    for attempt in (function, gradient, prepared):
        with pytest.raises(error):
            attempt(bad)
    assert np.isfinite(prepared(good)).all()


def test_a_failed_factorisation_can_be_caught():
    def jittered(a):
        try:
            factor = la.cholesky(a)
        except LinAlgError:
            factor = la.cholesky(a + 5 * np.eye(2))
        return factor[1, 1]

    gradient = wg.prepare(wg.grad(jittered), np.eye(2))
    assert gradient(np.diag([1.0, 16.0]))[1, 1] == pytest.approx(1 / 8)
    assert gradient(np.diag([1.0, -1.0]))[1, 1] == pytest.approx(1 / 4)


def test_a_matrix_is_factored_once():
    def f(a):
        return la.solve(a, np.ones(20)) @ la.solve(a, np.arange(20.0)) + la.slogdet(a)[1]

    prepared = wg.prepare(wg.hvp(f), np.eye(20), np.eye(20))
    assert wg.explain(prepared).count(" lu(") == 1
