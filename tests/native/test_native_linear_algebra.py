"""Factorisations, solves and sparse products run as native code, with no call into Python."""

import numpy as np
import pytest
import scipy.linalg as sl
from scipy import sparse

import wengert as wg
from wengert.backends.native import callbacks


@pytest.mark.parametrize("n", [3, 70])
def test_nothing_calls_back(n, monkeypatch):
    band = sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()

    def f(a):
        parts = [np.linalg.cholesky(a), np.linalg.solve(a, a[0]), np.linalg.slogdet(a)[1]]
        parts += [np.linalg.eigvalsh(a), np.linalg.qr(a)[1], sl.solve_sylvester(a, a, a)]
        scaled = band * a[0, 0]
        parts += [sl.solve_banded((1, 1), a[:3] + [[0], [9], [0]], a[0]), scaled @ scaled @ a]
        return sum(np.sum(part**2) for part in parts)

    rng = np.random.default_rng(0)
    a, v = rng.normal(size=(2, n, n))
    a = a / n + np.diag(np.arange(2.0, n + 2))
    gradient, calls = wg.prepare(wg.grad(f), a), []
    monkeypatch.setattr(callbacks, "_evaluate", lambda op, _: calls.append(op.primitive.name))
    found = gradient(a)
    assert calls == []
    slope = (f(a + 1e-5 * v) - f(a - 1e-5 * v)) / 2e-5
    assert np.sum(found * v) == pytest.approx(slope, rel=1e-6)
