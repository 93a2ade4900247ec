"""Comparing results by structure, shape and dtype as well as by value."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np


class Point(NamedTuple):
    position: Any
    count: Any


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Any
    bias: Any
    name: Any = None


def normal(*shape, seed=0, dtype=float):
    real, imaginary = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_same(found, expected):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        assert_same(dataclasses.astuple(found), dataclasses.astuple(expected))
    elif isinstance(expected, dict):
        assert (type(found), list(found)) == (type(expected), list(expected))
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, tuple | list):
        assert (type(found), len(found)) == (type(expected), len(expected))
        for pair in zip(found, expected):
            assert_same(*pair)
    elif expected is None or isinstance(expected, str):
        assert found == expected
    else:
        assert type(found) is np.ndarray or isinstance(found, np.generic | int | float | complex)
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        tolerance = 1e3 * np.finfo(found.dtype).eps if found.dtype.kind in "fc" else 0
        scale = np.abs(expected.astype(complex)).max(initial=0)
        np.testing.assert_allclose(
            found, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=False
        )
