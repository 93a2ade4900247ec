"""Structural functions inside loops that stay loops, where lengths change from trip to trip."""

import numpy as np
import pytest

import wengert as wg

TRIPS = 12
TERMS = {
    "triangle": lambda a, i: a[i, :i] @ a[:i, 0],
    "join": lambda a, i: np.concatenate([a[0, :i], a[1, i:], a[2, :2]]) @ np.arange(14.0),
    "stack": lambda a, i: np.stack([a[i, :i], a[0, :i]], 1).sum(0)[1],
    "split": lambda a, i: np.split(a[0], [i])[1].sum(),
    "roll": lambda a, i: np.roll(a[1], i) @ a[2],
    "delete": lambda a, i: np.delete(a[i], i) @ a[0, 1:],
    "insert": lambda a, i: np.insert(a[0, 1:], i, a[1, 1]) @ a[2],
    "tile": lambda a, i: np.tile(a[0], i).sum() + np.repeat(a[1, :i], 2).sum(),
    "pad": lambda a, i: np.pad(a[i], 2, "wrap")[i] + np.pad(a[0, :i], 1).sum(),
    "diagonals": lambda a, i: np.trace(a, i) + np.tril(a[:i, :i]).sum() + np.diag(a[0, :i]).sum(),
    "einsum": lambda a, i: np.einsum("i,ij,j", a[0, :i], a[:i, :i], a[1, :i]),
    "outer": lambda a, i: np.outer(a[0, :i], a[1, i:]).sum(),
    "mask": lambda a, i: np.extract(a[i] > 0, a[0]).sum() + a.take(np.flatnonzero(a[i] > 0)).sum(),
    "flat": lambda a, i: a.T.flat[5 * i] * np.flip(a[i, : i + 1])[0],
    "convolve": lambda a, i: np.convolve(a[i], a[0, :3], "same")[i],
}


@pytest.mark.parametrize("name", TERMS)
def test_the_loop_is_kept_and_its_gradient_is_right(name):
    term = TERMS[name]

    def f(a, trips):
        total = 0.0
        for i in range(trips):
            total += np.sin(term(a, i))
        return total

    rng = np.random.default_rng(0)
    example, a, v = rng.normal(size=(3, TRIPS, TRIPS))
    prepared, shorter = (wg.prepare(wg.value_and_grad(f), example, n) for n in (TRIPS, TRIPS - 1))
    value, gradient = prepared(a, TRIPS)
    assert value == pytest.approx(f(a, TRIPS), rel=1e-11)
    h = 1e-6
    difference = (f(a + h * v, TRIPS) - f(a - h * v, TRIPS)) / (2 * h)
    assert np.vdot(gradient, v) == pytest.approx(difference, rel=1e-5)
    assert len(str(wg.explain(prepared)).splitlines()) == len(str(wg.explain(shorter)).splitlines())
