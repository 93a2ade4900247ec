"""One function on eight threads, from its first call on; and what the shared caches keep alive."""

import functools
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")

X = np.linspace(1, 2, 30)
CHAIN = scipy.sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30)).tocsc()
TIMES = np.linspace(0, 1, 200_000)
TABLE = pd.DataFrame({"t": X})


def together(job, count=48):
    """The threads start at once, and take turns as often as Python allows."""
    start, usual = threading.Barrier(8), sys.getswitchinterval()

    def run(k):
        if k < 8:
            start.wait()
        return job(k)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(run, range(count)))
    finally:
        sys.setswitchinterval(usual)


def large(x, k):
    return np.sum(np.exp(-k * TIMES) * x[0])


def retracing(x, k):
    return {0: 1.0, 1: 2.0, 2: 3.0}[int(k) % 3] * np.sum(x[: 1 + int(k) % 4])


def solving(x, k):
    return np.sum(scipy.sparse.linalg.spsolve((1 + k) * CHAIN, x))


def tabular(x, k):
    return (k * x * TABLE.t).sum()


@pytest.mark.parametrize("way", ["prepared", "jit", "direct"])
@pytest.mark.parametrize("function", [large, retracing, solving, tabular])
def test_eight_threads(function, way):
    g = wg.grad(function)
    g = wg.prepare(g, X, 0.0) if way == "prepared" else wg.jit(g) if way == "jit" else g
    for k, found in enumerate(together(lambda k: g(X, float(k)))):
        assert_allclose(found @ X, function(X, float(k)))  # Each is linear in x.


def test_effects_happen_once_for_each_call():
    history, rng = [], np.random.default_rng(0)

    def noisy(x, k):
        history.append(k)
        return rng.normal() * x[0]

    g = wg.jit(wg.grad(noisy))
    draws = [found[0] for found in together(lambda k: g(X, float(k)))]
    assert sorted(history) == list(range(48))
    assert sorted(draws) == sorted(np.random.default_rng(0).normal(size=48))


class Model:
    def __init__(self, data):
        self.data = data

    def __call__(self, x):
        return np.sum(x * self.data)


def in_a_new_class(data):
    return type("Fresh", (Model,), {"data": data, "__init__": lambda self: None})()


@pytest.mark.parametrize(
    ("holder", "most"),
    [
        (lambda data: lambda x: np.sum(x * data), 0),
        (lambda data: lambda x: np.sum(x) * len(str(data[0])) * data[0], 0),
        (lambda data: functools.partial(np.dot, data), 0),
        (lambda data: Model(pd.Series(data, copy=False)), 0),
        (lambda data: Model(data).__call__, 0),
        (in_a_new_class, 16),
    ],
)
def test_operators_let_go_of_the_users_data(holder, most):
    alive = weakref.WeakValueDictionary()
    for k in range(24):
        alive[k] = data = X + k
        assert wg.grad(holder(data))(X).all()
    del data
    gc.collect()
    assert len(alive) <= most
