"""Kernels that are large enough to be cut into chunks, against NumPy, and the threads' life."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg

RNG = np.random.default_rng(0)


def written(x):
    y = np.zeros((2 * len(x), x.shape[1]))
    y[::2] += np.sin(x)
    return y


KERNELS = {
    "map": lambda x: np.exp(x) * x[0],
    "flat map": lambda x: np.tanh(x.ravel()[3:]),
    "total": lambda x: np.sum(x * x),
    "total of a view": lambda x: np.sum(np.cos(x.T[1:])),
    "largest": lambda x: np.max(np.sin(x), keepdims=True),
    "lines": lambda x: np.sum(np.exp(x), 1),
    "rows": lambda x: np.sum(np.exp(x), 0),
    "smallest of rows": lambda x: np.min(np.exp(x), 0),
    "middle": lambda x: np.sum(np.exp(x[:, None] * x[:3]), 1),
    "window": written,
    "runs": lambda x: np.add.reduceat(x.ravel(), np.arange(0, x.size, 7)),
    "peaks of runs": lambda x: np.maximum.reduceat(x.ravel(), np.arange(0, x.size, 70)),
}


@pytest.mark.parametrize("shape", [(10007, 19), (37, 4099)])
def test_kernels(shape):
    x = RNG.normal(size=shape)
    found = wg.jit(lambda x: {name: f(x) for name, f in KERNELS.items()})(x)
    for name, f in KERNELS.items():
        assert_allclose(found[name], f(x), rtol=1e-11, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_narrow_products(dtype):
    def products(a, b, c):
        return (
            a @ b,
            a @ b.T,
            a.T @ a[:, :5],
            a[:5] @ c,
            c.T[:, None, :17] @ b,
            a[:63, :9].T @ a[:63],
        )

    a, b, c = (RNG.normal(size=s).astype(dtype) for s in ((5003, 17), (17, 17), (17, 64)))
    for found, expected in zip(wg.jit(products)(a, b, c), products(a, b, c), strict=True):
        assert_allclose(found, expected, atol=300 * np.finfo(dtype).eps * abs(expected).max())
    stack = RNG.normal(size=(40, 30, 30)).astype(dtype)
    assert_allclose(
        wg.jit(lambda s: s @ s.mT)(stack), stack @ stack.mT, atol=1e3 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [(277, 263, 75, np.float64), (13, 600, 96, np.float64), (70, 65, 130, np.float32)],
)
def test_products_in_panels(m, k, n, dtype):
    def products(a, b, flipped_a, flipped_b):
        return a[0] @ b[0], flipped_a.T @ b[1], a[1, 1:] @ flipped_b.T, a[:, :, 1:] @ b[:, 1:, 1:]

    a, b = (RNG.integers(-9, 9, shape).astype(dtype) for shape in ((2, m, k), (2, k, n)))
    given = a, b, a[0].T.copy(), b[0].T.copy()
    for found, expected in zip(wg.jit(products)(*given), products(*given), strict=True):
        np.testing.assert_array_equal(found, expected)  # Small integers are exact.


@pytest.mark.parametrize("n", [1, 3, 5, 8, 13, 16])
def test_reductions_of_short_rows(n):
    def reductions(x):
        return x.sum((0, 1)), x[0].max(0), (x[1, :5] + 1j).prod(0), (x[0] > 8).any(0)

    x = RNG.integers(-9, 10, (2, 30_001, n)).astype(float)
    for found, expected in zip(wg.jit(reductions)(x), reductions(x), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_many_callers_share_the_threads():
    x = RNG.normal(size=200_000)
    g = wg.prepare(wg.grad(lambda x: np.sum(np.sin(x))), x)
    with ThreadPoolExecutor(6) as pool:
        for k, found in enumerate(pool.map(lambda k: g(x + k), range(60))):
            assert_allclose(found, np.cos(x + k), atol=1e-15)


PROGRAM = """
import os, warnings, numpy as np, wengert as wg
x = np.linspace(0, 9, 10**6)
f = wg.prepare(lambda x: np.sum(np.sin(x)), x)
first = f(x)
if hasattr(os, "fork"):
    if (child := os.fork()) == 0:
        os._exit(int(f(x) != first))
    assert os.waitpid(child, 0)[1] == 0
assert abs(f(x) - np.sum(np.sin(x))) < 1e-8
print(f(x).hex())
"""


def test_the_result_is_the_same_on_any_number_of_threads_and_after_a_fork():
    def run(count):
        settings = os.environ | {"WENGERT_NUM_THREADS": count}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=settings, timeout=120)

    assert run("1") == run("5")
