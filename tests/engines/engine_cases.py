"""The engines under test, each with the array library that its functions are written in."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from frameworks import framework

LIBRARIES = {
    "wengert": "numpy",
    "finite_diff": "numpy",
    "complex_step": "numpy",
    "jax": "jax.numpy",
    "torch": "torch",
}


class Engine(NamedTuple):
    name: str
    xp: Any

    def __call__(self, operator, *args, **options):
        return operator(*args, **options, engine=self.name)

    def tolerance(self, order):
        if self.name == "finite_diff" or (self.name == "complex_step" and order > 1):
            return {0: 1e-13, 1: 1e-9, 2: 1e-8, 3: 1e-6}[order]
        return 1e-13

    def check(self, found, expected, order=1):
        """The same structure, types, shapes and dtypes, and values as close as is due."""
        assert type(found) is type(expected)
        if isinstance(expected, dict):
            assert found.keys() == expected.keys()
            for key in expected:
                self.check(found[key], expected[key], order)
        elif isinstance(expected, tuple | list):
            for pair in zip(found, expected, strict=True):
                self.check(*pair, order)
        elif hasattr(expected, "__dataclass_fields__"):
            self.check(vars(found), vars(expected), order)
        elif hasattr(expected, "toarray"):
            self.check(found.toarray(), expected.toarray(), order)
        elif isinstance(expected, np.ndarray | np.inexact):
            is_single = np.finfo(expected.dtype).bits == 32
            tolerance = 1e-4 ** (1 / max(order, 1)) if is_single else self.tolerance(order)
            atol = tolerance * np.max(abs(expected), initial=1)
            np.testing.assert_allclose(found, expected, rtol=0, atol=atol, strict=True)
        else:
            assert found == expected


def engine_named(name):
    return Engine(name, framework(LIBRARIES[name]))


def engines(*names, but=()):
    """Marks a test that takes the fixture `engine`."""
    chosen = [name for name in names or LIBRARIES if name not in but]
    return pytest.mark.parametrize("engine", chosen, indirect=True)
