import numpy as np
import pytest
from random_kernels import check

import wengert as wg


@pytest.mark.parametrize("seed", range(6))
def test_random_kernels(seed):
    check(seed)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_the_gradient_of_a_matrix_that_every_step_applies(is_transposed):
    def f(w, x):
        total = 0.0
        for row in x:
            total += np.sum((row @ (w.T if is_transposed else w)) ** 2)
        return total

    rng = np.random.default_rng(0)
    x, w = (rng.integers(-9, 9, shape).astype(float) for shape in [(9, 3, 40), (40, 50)])
    expected = 2 * np.einsum("tbi,tbj->ij", x, x) @ w
    w, expected = (w.T, expected.T) if is_transposed else (w, expected)
    np.testing.assert_array_equal(wg.jit(wg.grad(f))(w, x), expected)
