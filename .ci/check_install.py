"""Run from outside the checkout: an installed wengert is whole, and compiles a gradient."""

import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

import wengert as wg


def decayed_total(rates):
    level = np.ones(len(rates))
    for _ in range(50):
        level *= 1 - 0.01 * rates
    return level.sum()


package = Path(wg.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"imported from {package}"
assert (package / "py.typed").exists()
assert version("wengert") == wg.__version__

x = np.array([0.5, 1.0, 2.0])
expected = -0.5 * (1 - 0.01 * x) ** 49
prepared = wg.prepare(wg.grad(decayed_total), np.zeros(3))
np.testing.assert_allclose(wg.grad(decayed_total)(x), expected, rtol=1e-12)
np.testing.assert_allclose(prepared(x), expected, rtol=1e-12)
assert "native code" in wg.explain(prepared)
print(f"wengert {wg.__version__} works when installed from {sys.argv[1]}")
