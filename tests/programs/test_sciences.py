"""Whole programs that were written with no thought of derivatives, tried as a new user would."""

import numpy as np
import pytest
from sciences import PROGRAMS

import wengert as wg

# Compiling takes most of the time, so the others are prepared for NumPy.
NATIVE = {"vibrating_molecule", "fibre_pulse", "amplifier", "fishery", "hypocentre", "turing"}


def slope(f, x, v, h=1e-4):
    return (8 * (f(x + h * v) - f(x - h * v)) - (f(x + 2 * h * v) - f(x - 2 * h * v))) / (12 * h)


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.max(np.abs(expected)), False)


@pytest.mark.parametrize(("f", "point"), PROGRAMS, ids=[f.__name__ for f, _ in PROGRAMS])
def test_program(f, point):
    x = np.array(point, float)
    v, step = np.random.default_rng(0).normal(size=(2, len(x))) * x  # Each input has its own units.

    value, gradient = wg.value_and_grad(f)(x)
    assert_close(value, f(x), 1e-8)
    assert_close(gradient * x, [slope(f, x, unit) for unit in np.diag(x)], 1e-5)
    assert_close(wg.pushforward(f)(x, v), gradient @ v, 1e-6)

    backend = "native" if f.__name__ in NATIVE else "numpy"
    prepared, other = wg.prepare(wg.value_and_grad(f), x, backend=backend), x + 0.01 * step
    value, gradient = prepared(other)
    assert_close(value, f(other), 1e-8)
    assert_close(gradient @ v, slope(f, other, v), 1e-4)

    assert_close(wg.hvp(f)(x, v) * x, slope(lambda z: prepared(z)[1], x, v) * x, 1e-4)
