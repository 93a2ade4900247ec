"""A function of NumPy or SciPy that is run, not followed, changes the real containers."""

import types

import numpy as np
import pytest
from scipy.sparse import linalg

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
HELPERS = """
def grow(items): items.append(3.0)
def take(options): return options.pop("k")
def grow_first(pair): pair[0].append(3.0)
def save_in_first(pair): pair[0].append(3.0)
def grow_and_fail(items): items.append(3.0); raise KeyError
def grow_if_large(items, y):
    if y[0] > 1: items.append(3.0)
def count_and_resize(tally, y): tally.n += 1; y.resize(2, refcheck=False)
def grow_and_resize(items, y): items.append(3.0); y.resize(1, refcheck=False)
def with_own_list(x): grow(items := []); return x * sum(items)
def halfway_with_own_list(x): grow_and_resize(items := [1.0], x * ONE); return x * len(items)
"""
exec(HELPERS, members := {"__name__": "scipy.helpers", "ONE": np.ones(1)})
helpers = types.SimpleNamespace(**members)


def with_list(x):
    helpers.grow(items := [1.0])
    return x * sum(items)


def with_dict(x):
    return x * (helpers.take(options := {"k": 4}) + len(options))


def with_nested_lists(x):
    helpers.grow_first(pair := ([], 0))
    helpers.save_in_first(other := ([1.0], 0))
    return x * (len(pair[0]) + 1.5 * len(other[0]))


def with_error(x):
    try:
        helpers.grow_and_fail(items := [1.0])
    except KeyError:
        return x * sum(items)


def in_loop(x):
    items = []
    for _ in range(40):
        helpers.grow(items)
    return x * len(items) / 10


def followed_halfway(x):
    helpers.count_and_resize(tally := types.SimpleNamespace(n=3), x * np.ones(1))
    return x * tally.n


def inside_scipy(x):
    return helpers.with_own_list(x) + x


@pytest.mark.parametrize(
    "f",
    [with_list, with_dict, with_nested_lists, with_error, in_loop, followed_halfway, inside_scipy],
)
def test_a_change_happens_once(f):
    g = wg.jit(wg.value_and_grad(f))
    assert [g(2.0), g(3.0)] == [(8, 4), (12, 4)]


def test_what_an_inner_helper_did_before_it_could_not_be_followed_is_undone():
    assert wg.value_and_grad(lambda x: helpers.halfway_with_own_list(x))(2.0) == (4, 2)


def test_a_change_may_depend_on_values():
    def f(x, y):
        helpers.grow_if_large(items := [], y)
        return x * len(items)

    g = wg.jit(wg.grad(f))
    assert [g(1.0, np.array([y])) for y in (0.0, 2.0, 0.0)] == [0, 1, 0]


def test_a_solver_fills_the_callers_list():
    def f(x, vectors):
        linalg.lgmres(np.diag([1.0, 2, 3, 4]) + 0.1, np.ones(4), outer_v=vectors, inner_m=2)
        return x * len(vectors)

    found, expected = [], []
    assert wg.grad(f)(2.0, found) == f(1.0, expected) > 0
    np.testing.assert_allclose(found, expected)
