"""An engine is imported only when it is asked for."""

import subprocess
import sys

import numpy as np
import pytest

import wengert as wg

SCRIPT = """
import sys
import wengert as wg

def loaded():
    engines = "differences", "complex_step", "in_jax", "in_torch"
    modules = [f"wengert.operators.engines.{name}" for name in engines]
    watched = "jax", "torch", "matplotlib", *modules
    return [name for name in watched if name in sys.modules]

wg.grad(abs)(1.0), wg.interop.to_jax
assert loaded() == [], loaded()
wg.grad(abs, engine="finite_diff")(1.0)
assert loaded() == ["wengert.operators.engines.differences"], loaded()
"""


def test_nothing_is_imported_before_its_use():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


@pytest.mark.parametrize("name", ["jax", "torch"])
def test_a_missing_framework_is_named(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=f"pip install {name}"):
        wg.grad(np.sum, engine=name)
    with pytest.raises(ImportError, match=f"to_{name} needs"):
        getattr(wg.interop, f"to_{name}")(np.sum)


def test_an_unknown_engine():
    with pytest.raises(ValueError, match="one of 'wengert', 'finite_diff'"):
        wg.grad(np.sum, engine="autograd")
