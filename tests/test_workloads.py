"""The benchmark workloads, unchanged, against finite differences of the plain function."""

import importlib

import numpy as np
import pytest

import wengert as wg

NAMES = [
    "rosenbrock",
    "small_rosenbrock",
    "mlp",
    "wave_inversion",
    "thomas",
    "lennard_jones",
    "ode_fit",
    "lstm",
    "gmm",
    "gaussian_process",
    "kalman",
    "topology",
    "graph_attention",
]


def slope(f, x, v, args, h=1e-5):
    """The derivative along `v` by central differences of fourth order."""
    near, far = (f(x + k * h * v, *args) - f(x - k * h * v, *args) for k in (1, 2))
    return (8 * near - far) / (12 * h)


@pytest.mark.parametrize("way", ["direct", "prepared"])
@pytest.mark.parametrize("name", NAMES)
def test_gradient_matches_finite_differences(name, way):
    f, x0, args = importlib.import_module(f"workloads.{name}").make("small")
    g = wg.value_and_grad(f)
    if way == "prepared":
        g = wg.prepare(g, x0, *args)
        assert "run as native code" in wg.explain(g)
    rng = np.random.default_rng(0)
    x = x0 + 0.01 * rng.normal(size=x0.shape)

    value, gradient = g(x, *args)

    assert value == pytest.approx(f(x, *args), rel=1e-11)
    assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
    for v in rng.normal(size=(8, *x.shape)):
        v /= np.linalg.norm(v)
        typical = np.linalg.norm(gradient) / np.sqrt(x.size)
        assert np.vdot(gradient, v) == pytest.approx(slope(f, x, v, args), abs=1e-6 * typical)
