"""A row of a rule table, and the checks that every row goes through.

Values are judged by NumPy, first derivatives by finite differences of the plain function, and
native code by the reference back end. Where differences cannot judge, a row gives `grad` itself.
"""

import zlib

import numpy as np
import pytest

import wengert as wg


def normal(*shape, dtype=float):
    def draw(rng):
        x = rng.normal(size=shape)
        if np.dtype(dtype).kind == "c":
            x = x + 1j * rng.normal(size=shape)
        return np.asarray(x, dtype)[()]

    return draw


def uniform(low, high, *shape, dtype=float):
    return lambda rng: np.asarray(rng.uniform(low, high, shape), dtype)[()]


def increasing(n):
    return lambda rng: np.cumsum(rng.uniform(0.5, 1, n))


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape)[()]


def exactly(value):
    return lambda rng: np.copy(value) if isinstance(value, np.ndarray) else value


class Case:
    """`function(*arguments)`, differentiated by every argument that is real or complex.

    With `grad`, the point is a kink or an extreme: that is the gradient of the sum of the result by
    the first argument, and finite differences are not asked.
    """

    def __init__(self, name, function, *arguments, grad=None):
        self.name, self.function, self.arguments, self.grad = name, function, arguments, grad

    def draw(self, rng):
        return [argument(rng) for argument in self.arguments]


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def is_inexact(x):
    return np.asarray(x).dtype.kind in "fc"


def copies(args):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in args]


def is_single(*values):
    return any(np.asarray(x).dtype in (np.float32, np.complex64) for x in leaves(values))


def assert_close(actual, expected, tolerance):
    for a, e in zip(leaves(actual), leaves(expected), strict=True):
        assert np.shape(a) == np.shape(e)
        e = np.asarray(e) * 1
        scale = np.max(np.abs(e), initial=0, where=np.isfinite(e))
        np.testing.assert_allclose(np.asarray(a) * 1, e, rtol=tolerance, atol=tolerance * scale)


def inner(a, b):
    return sum(np.sum(np.real(np.conj(x) * y)) for x, y in zip(a, b, strict=True))


def random_like(values, rng):
    return [normal(*np.shape(x), dtype=np.asarray(x).dtype)(rng) for x in values]


class Problem:
    """A case as a smooth map from a list of arrays to a list of arrays."""

    def __init__(self, case, rng):
        self.args = args = case.draw(rng)
        active = [k for k, x in enumerate(args) if is_inexact(x)]
        self.x = [args[k] for k in active]
        outputs = leaves(case.function(*copies(args)))
        kept = [k for k, y in enumerate(outputs) if is_inexact(y)]
        function = case.function

        def f(x):
            given = copies(args)
            for k, value in zip(active, x):
                given[k] = value
            found = leaves(function(*given))
            return [found[k] for k in kept]

        self.f = f
        self.v = random_like(self.x, rng)
        self.w = random_like([outputs[k] for k in kept], rng)
        self.is_single = is_single(self.x, outputs)
        self.is_smooth = bool(active and kept) and case.grad is None

    def difference(self, f):
        """The derivative of `f` along `v`, by central differences of fourth order."""
        h = 1e-2 if self.is_single else 1e-4

        def at(t):
            return [np.asarray(y) for y in f([x + t * h * v for x, v in zip(self.x, self.v)])]

        samples = zip(at(-2), at(-1), at(1), at(2))
        return [(8 * (c - b) - (d - a)) / (12 * h) for a, b, c, d in samples]

    def assert_matches_difference(self, actual, f):
        tolerance = 1e-2 if self.is_single else 1e-7
        for a, e, y in zip(actual, self.difference(f), f(copies(self.x)), strict=True):
            assert np.shape(a) == np.shape(e)
            # Differences lose digits of the value.
            scale = 1 + np.max(np.abs(y), initial=0, where=np.isfinite(y))
            np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance * scale)


def matches_numpy(case, rng):
    """Prepared at one input and called at another, with NumPy's types."""
    prepared = wg.prepare(case.function, *case.draw(rng), backend="numpy")
    args = case.draw(rng)
    ours, theirs = copies(args), copies(args)
    actual, expected = prepared(*ours), case.function(*theirs)
    tolerance = 1e-5 if is_single(args, expected) else 1e-12
    assert_close([actual, ours], [expected, theirs], tolerance)
    for a, e in zip(leaves(actual), leaves(expected)):
        assert (type(a), np.asarray(a).dtype) == (type(e), np.asarray(e).dtype)


def first_order(case, rng):
    """Forward mode against differences or the given gradient, and reverse mode as its adjoint."""
    p = Problem(case, rng)
    if case.grad is not None:
        total = lambda *args: np.sum(case.function(*args))  # noqa: E731
        for mode in ("forward", "reverse"):
            found = wg.jacobian(total, mode=mode)(*copies(p.args))
            np.testing.assert_allclose(found, case.grad, rtol=1e-12, equal_nan=True)
    if p.is_smooth:
        pushed, pulled = wg.pushforward(p.f)(p.x, p.v), wg.pullback(p.f)(p.x, p.w)
        p.assert_matches_difference(pushed, p.f)
        tolerance = 1e-3 if p.is_single else 1e-10
        assert inner(pulled, p.v) == pytest.approx(inner(p.w, pushed), rel=tolerance, abs=tolerance)
        assert [np.asarray(g).dtype for g in pulled] == [np.asarray(x).dtype for x in p.x]


def second_order(case, rng):
    """Forward over reverse against differences of the gradient, and reverse over reverse."""
    p = Problem(case, rng)
    if p.is_smooth:
        f, w = p.f, p.w

        def scalar(x):  # Not linear in y, so that the value matters to the gradient.
            y = f(x)
            return inner(w, y) + 0.01 * inner(y, y)

        gradient = wg.grad(scalar)
        product = wg.hvp(scalar)(p.x, p.v)
        p.assert_matches_difference(product, gradient)
        assert_close(wg.pullback(gradient)(p.x, p.v), product, 1e-3 if p.is_single else 1e-9)


def batched(case, rng):
    rows = [case.draw(rng) for _ in range(3)]
    stacked = [np.stack(column) for column in zip(*rows)]
    expected = [leaves(case.function(*copies(x[k] for x in stacked))) for k in range(3)]
    if all(list(map(np.shape, row)) == list(map(np.shape, expected[0])) for row in expected):
        actual = leaves(wg.vmap(case.function)(*stacked))
        tolerance = 1e-5 if is_single(stacked, expected) else 1e-12
        assert_close(actual, [np.stack(column) for column in zip(*expected)], tolerance)


def compiled_agrees(case, rng):
    p = Problem(case, rng)
    function, f = case.function, p.f
    has_derivative = bool(p.x and p.w)

    def everything(args, x, w):
        return function(*args), wg.pullback(f)(x, w) if has_derivative else []

    native, reference = (
        wg.jit(everything, backend=backend)(copies(p.args), p.x, p.w)
        for backend in ("native", "numpy")
    )
    assert_close(native, reference, 1e-4 if p.is_single else 1e-12)


CHECKS = [matches_numpy, first_order, second_order, batched, compiled_agrees]


def rule_test(cases):
    """The test of a table: `test_rule = rule_test(CASES)`."""

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
    def test(case):
        with np.errstate(all="ignore"):
            for check in CHECKS:
                check(case, np.random.default_rng(zlib.crc32(case.name.encode())))

    return test
