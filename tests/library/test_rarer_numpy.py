"""Iterators, strided views, the order of complex numbers, and options that are seldom given."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from rule_checks import Case, exactly, leaves, normal, rule_test, uniform

import wengert as wg


def by_multi_index(a):
    out, walk = np.zeros(a.shape), np.nditer(a, flags=["multi_index"])
    while not walk.finished:
        out[walk.multi_index] = walk[0] ** 2 * walk.multi_index[1]
        walk.iternext()
    return out


def by_writing(a, v):
    with np.nditer([a, v], op_flags=[["readwrite"], ["readonly"]]) as walk:
        for entry, factor in walk:
            entry[...] = entry * factor
    return a


def in_memory_order(a):
    walk = np.nditer(a.T, flags=["c_index"])
    return np.array([entry * walk.index for entry in walk])


def scale_diagonal(a, factor):
    diagonal = as_strided(a, (2,), (sum(a.strides),))
    diagonal *= factor
    return a


def moments(row, weight, power):
    return row * weight, np.sum(row**power)


BY_STEPS = ["inverted_cdf", "averaged_inverted_cdf", "closest_observation"]
CASES = [
    Case("nditer", lambda a: (by_multi_index(a), in_memory_order(a)), normal(2, 3)),
    Case("nditer-writes", by_writing, normal(2, 3), normal(3)),
    Case(
        "vectorize-signature",
        lambda a, w: np.vectorize(moments, signature="(n),()->(n),()", excluded=[2])(a, w, 2),
        normal(2, 1, 3),
        normal(2),
    ),
    Case(
        "as_strided",
        lambda x: (as_strided(x, (3, 3), (8, 8)), as_strided(x[2:], (3, 3), (-8, 8))),
        normal(5),
    ),
    Case("as_strided-write", scale_diagonal, normal(2, 3), normal()),
    Case(
        "complex-order",
        lambda z, x: (z.max(), np.nanmin(z, 0), np.maximum(z, x), np.where(z > x, z, 0)),
        normal(2, 3, dtype=complex),
        normal(3),
    ),
    Case(
        "unique-rows",
        lambda a, z: (np.unique(np.tile(a, 2), axis=1, return_inverse=True), np.unique(z, True)),
        normal(2, 3),
        normal(3, dtype=complex),
    ),
    Case(
        "quantiles-of-the-distribution",
        lambda x: [np.quantile(x, np.arange(17) / 16, method=method) for method in BY_STEPS],
        normal(4),
    ),
    Case(
        "histogram",
        lambda x, w: (
            np.histogram(x, 3, weights=w),
            np.histogram(x, 2, (-1, 1), True, w),
            np.histogram(x, [-1, 0, 0, 0.5]),
        ),
        normal(3, 4),
        uniform(1, 2, 3, 4),
    ),
    Case("i0", lambda x: np.i0(x) / np.cosh(x), exactly(np.array([0.0, -0.5, 19.0, 20.0, -45.0]))),
    Case(
        "options",
        lambda a, s: (
            np.add(a, s, order="F").ravel("K"),
            np.multiply(a, a, signature="dd->d"),
            np.linspace(0, s, 3, device="cpu"),
            np.arange(s, s + 1.2, 0.5, dtype=np.float32),
            np.quantile(a, [[0.3, 0.6]]),
            np.digitize(a, [-1, 0, 1], right=True),
            np.spacing(-s) * 2.0**52,
        ),
        normal(2, 3),
        uniform(1.1, 1.9),
    ),
]
test_rule = rule_test(CASES)


def test_complex_order_at_ties_and_nans():
    z = np.array([1 + 2j, 1 - 2j, 1 + 2j, complex(0, np.nan), complex(np.nan, 1), -3j])

    def f(z):
        pairs = [compare(z[:, None], z) for compare in (np.less, np.greater_equal, np.minimum)]
        return *pairs, z[:3].max(), z[:3].min(), z[:4].max(), np.nanmax(z)

    with np.errstate(invalid="ignore"):
        for found, expected in zip(wg.jit(f)(z), f(z)):
            np.testing.assert_array_equal(found, expected)


def test_histogram_on_its_edges():
    def f(x):
        return np.histogram(x, 4, (0, 1)), np.histogram(x, [0.25, 0.5]), np.histogram(x[:1], 2)

    x = np.float32([0, 0.25, 0.5, 1, 1.5, -1, np.nan])
    for found, expected in zip(leaves(wg.jit(f, backend="numpy")(x)), leaves(f(x)), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def deposit(x):
    for _ in range(500):
        x = x + 1e-3 * np.histogram(x, len(x), (0, 2), weights=x)[0]
    return x.sum()


def count(x):
    for _ in range(500):
        x = x + 1e-4 * np.bincount(x.astype(int), x, minlength=len(x))
    return x.sum()


@pytest.mark.parametrize("f", [deposit, count, lambda a: sum(x * x for x in np.nditer(a))])
def test_long_loops_are_kept(f):
    gradient = wg.prepare(wg.grad(f), np.ones(500), backend="numpy")
    assert len(str(wg.explain(gradient)).splitlines()) < 500


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: as_strided(x, (2, 2), (8, 8)).fill(x[0]), "overlap"),
        (lambda x: as_strided(x, (2,), (4,)), "as_strided"),
        (lambda x: next(np.nditer(x, ["external_loop"])), "nditer"),
    ],
)
def test_what_cannot_be_followed_is_refused(f, message):
    with pytest.raises(wg.TraceError, match=message):
        wg.jacobian(f)(np.ones(3))


def test_core_dimensions_must_agree():
    dot = np.vectorize(np.dot, signature="(n),(n)->()")
    with pytest.raises(ValueError, match="inconsistent size"):
        wg.grad(lambda x: dot(x, x[1:]))(np.ones(3))
