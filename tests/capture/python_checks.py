"""What is checked of every small Python function in the tables: plain Python is the reference."""

import collections
import dataclasses

import numpy as np
import pytest

import wengert as wg

# The signs and the order of the entries differ, so that branches and sorts go another way.
POINTS = (np.array([0.7, -1.3, 2.1, 0.4]), np.array([-0.6, 1.7, 0.3, 2.4]))


class Table(list):
    """Functions of one array of four entries. As a decorator, it adds one."""

    def __call__(self, function):
        self.append(function)
        return function

    def each(self):
        return pytest.mark.parametrize("function", self, ids=lambda function: function.__name__)


def assert_same(found, expected):
    """Equal in value and in type, all the way down."""
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if isinstance(expected, np.ndarray | np.number | float | complex):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple | collections.deque):
        assert len(found) == len(expected), (found, expected)
        for a, b in zip(found, expected):
            assert_same(a, b)
    elif isinstance(expected, BaseException):
        assert str(found) == str(expected)
    elif dataclasses.is_dataclass(expected):
        assert_same(dataclasses.astuple(found), dataclasses.astuple(expected))
    else:
        assert found == expected


def outcome(function, x):
    try:
        return function(x.copy())
    except wg.TraceError:
        raise
    except Exception as error:
        return error


def total(value):
    """One number that depends on every real number in a result, each in its own way."""
    if isinstance(value, dict):
        value = list(value.values())
    elif dataclasses.is_dataclass(value):
        value = dataclasses.astuple(value)
    if isinstance(value, list | tuple | collections.deque):
        return sum([(1 + k / 7) * total(item) for k, item in enumerate(value)], 0.0)
    if isinstance(value, float | np.floating | np.ndarray):
        return np.sum(np.sin(value))
    return 0.0


def central_differences(function, x, step=1e-6):
    moves = step * np.eye(x.size)
    return np.array([(function(x + h) - function(x - h)) / (2 * step) for h in moves])


def check_values(function):
    jitted = wg.jit(function, backend="numpy")
    for x in POINTS:
        expected, found = outcome(function, x), outcome(jitted, x)
        if isinstance(found, Exception) and not isinstance(expected, Exception):
            raise found
        assert_same(found, expected)


def check_gradient(function):
    def scalar(x):
        return total(function(x))

    for x in POINTS:
        expected = central_differences(scalar, x)
        np.testing.assert_allclose(wg.grad(scalar)(x), expected, rtol=1e-5, atol=1e-7)


def check(function):
    check_values(function)
    check_gradient(function)


def check_refused(function):
    """The value is right, and the derivative, which cannot be followed, is an error."""
    check_values(function)
    with pytest.raises(wg.TraceError):
        wg.grad(lambda x: total(function(x)))(POINTS[0])
