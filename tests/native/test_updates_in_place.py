"""An update in place reads the whole of its values before it changes their source."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wengert as wg


def added(a, index):
    np.add.at(a, index, a * 3)


def scattered(a, index):
    a[index] = a * 3


def reversed_at_a_length_from_data(a, index):
    part = a[: index[0] + 20] + 1
    part[::-1] = part * 3
    a[: len(part)] = part


@pytest.mark.parametrize("update", [added, scattered, reversed_at_a_length_from_data])
def test_values_that_are_computed_from_the_target(update):
    def f(x, index):
        a = np.cumsum(x)  # It is stored, and the update takes over its memory.
        update(a, index)
        return a

    x, index = np.arange(100.0), np.roll(np.arange(100), 37)
    assert_array_equal(wg.jit(f)(x, index), f(x, index))
