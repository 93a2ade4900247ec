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


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_arrays_of_points(d, dtype):
    def f(p):
        gaps = p[:, None] - p[None, ::-1]
        pulls = gaps / (1 + (abs(gaps) ** 2).sum(-1, keepdims=True)) ** 1.5
        p = p.copy()
        p[1:-1] += np.sin(p[2:] / 3) / np.exp(p[:-2, ::-1] / 3)
        return pulls, pulls.sum(1), abs(pulls).max(1), p, p.prod(-1), (p.real > 0).all(-1)

    re, im = np.random.default_rng(d).normal(size=(2, 43, d))
    p = re + 1j * im if dtype == np.complex128 else re.astype(dtype)
    for found, expected in zip(wg.jit(f)(p), f(p), strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol=0, atol=500 * np.finfo(dtype).eps)


def test_half_powers():
    def powers(x):
        return np.stack([np.power(x, p) for p in (1.5, 2.5, -0.5, -1.5, -2.5)])

    x = np.array([0.0, -0.0, -1.0, np.inf, -np.inf, np.nan, 1e-100, 1e100, 1e300, 0.3, 7.0])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(wg.jit(powers)(x), powers(x), rtol=1e-15)
