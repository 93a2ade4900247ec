"""What the reverse pass keeps: undone writes, automatic checkpoints, and `checkpoint`."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg


def kept_bytes(g):
    return sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) bytes", wg.explain(g)))


def assert_is_gradient(g, f, x):
    v = np.random.default_rng(1).normal(size=x.shape)
    assert_allclose(np.sum(g(x) * v), (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6, rtol=1e-6)


def by_rows(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.sum(np.tril(a))


def with_a_branch(a):
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - np.dot(low[i, :j], low[j, :j])
            if i == j:
                low[i, j] = np.sqrt(rest)
            else:
                low[i, j] = rest / low[j, j]
    return np.sum(low)


def by_columns(a):
    a = a.copy()
    for j in range(len(a)):
        a[j, j] = np.sqrt(a[j, j] - np.sum(a[j, :j] ** 2))
        a[j + 1 :, j] = (a[j + 1 :, j] - a[j + 1 :, :j] @ a[j, :j]) / a[j, j]
    return np.sum(np.tril(a))


@pytest.mark.parametrize("cholesky", [by_rows, with_a_branch, by_columns])
def test_in_place_cholesky_keeps_a_few_matrices(cholesky):
    b = np.random.default_rng(0).normal(size=(40, 40))
    a = b @ b.T / 40 + np.eye(40)
    g = wg.prepare(wg.grad(cholesky), a)
    assert_is_gradient(g, lambda a: np.sum(np.linalg.cholesky(a)), a)
    assert kept_bytes(g) < 6 * a.nbytes


def counted(x):
    u = x.copy()
    for _ in range(403):
        u[1:] += 0.01 * np.sin(u[:-1] * x[1:])
    return u @ u


def until_done(x):
    u, t = x.copy(), 0.0
    while t < 2 + x[0]:
        u[1:] += 0.01 * np.sin(u[:-1] * x[1:])
        t += 0.0071
    return u @ u


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("f", [counted, until_done])
def test_a_loop_past_its_budget_keeps_checkpoints(f, backend):
    x = np.linspace(0.1, 1, 100)
    g = wg.prepare(wg.grad(f), x, memory=10_000, backend=backend)
    assert_is_gradient(g, f, x)
    assert "checkpoints" in wg.explain(g) and kept_bytes(g) < 100 * x.nbytes
    product = wg.prepare(wg.hvp(f), x, x, memory=10_000, backend=backend)(x, x)
    assert_allclose(product, (g(x + 1e-7 * x) - g(x - 1e-7 * x)) / 2e-7, rtol=1e-5)


def test_checkpoints_repeat_no_effect(capsys):
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def talks(x):
        for step in range(100):
            x = np.sin(x)
            if step % 50 == 0:
                print(step)
        return x

    def draws(x):
        for _ in range(100):
            x = x * rng.uniform(0.9, 1.1)
        return x

    g = wg.prepare(wg.grad(talks), 1.0, memory=0)
    assert_allclose(g(1.0), wg.derivative(talks)(1.0))
    assert capsys.readouterr().out == "0\n50\n" * 2 and "checkpoints" in wg.explain(g)
    assert_allclose(
        wg.prepare(wg.grad(draws), 1.0, memory=0)(1.0), twin.uniform(0.9, 1.1, 100).prod()
    )


def test_checkpoint_by_hand(capsys):
    def stretch(u, x):
        print("once")
        for _ in range(50):
            u = u + 0.01 * np.sin(u * x)
        return u

    def run(x, stretch):
        u = x
        for _ in range(20):
            u = stretch(u, x)
        return u @ stretch(u, x)

    x = np.linspace(0.1, 1, 100)
    plain, frugal = (
        wg.prepare(wg.grad(lambda x, s=s: run(x, s)), x) for s in (stretch, wg.checkpoint(stretch))
    )
    frugal(x)
    assert capsys.readouterr().out == "once\n" * 21
    assert_is_gradient(frugal, lambda x: run(x, stretch), x)
    assert kept_bytes(frugal) < kept_bytes(plain) / 4
    curvature = (plain(x + 1e-6 * x) - plain(x - 1e-6 * x)) / 2e-6
    assert_allclose(wg.hvp(run)(x, x, wg.checkpoint(stretch)), curvature, rtol=1e-6)


@pytest.mark.parametrize("memory", [-1, "1GB", None])
def test_a_bad_budget_is_named(memory):
    with pytest.raises(ValueError, match="memory must be"):
        wg.prepare(np.sin, 1.0, memory=memory)


LONG_SIMULATION = """
import numpy as np, wengert as wg

def heat(k, u):
    u = u.copy()
    for _ in range(20_000):
        u[1:-1] += k[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u @ u

n, wave = 40_000, 120
angle = np.pi * wave / (n - 1)
u = np.sin(angle * np.arange(n))
slope = wg.grad(heat)(np.full(n, 0.2), u).sum()
rate = 2 * np.cos(angle) - 2  # A sine is an eigenvector: each step scales it by 1 + k rate.
assert np.isclose(slope, u @ u * 40_000 * rate * (1 + 0.2 * rate) ** 39_999, rtol=1e-7)
# Not getrusage, which starts from the peak of the parent process.
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_a_long_simulation_fits_in_a_gigabyte():
    run = subprocess.run(
        [sys.executable, "-"], input=LONG_SIMULATION, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) < 2**20
