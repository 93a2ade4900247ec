"""`debug_nans` names the line that made a NaN which matters, and no other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wengert as wg

X = np.array([4.0, 0.0, -1.0])


def forward(x):
    harmless = np.where(x > 0, np.sqrt(x), 0.0)
    bad = np.log(x + 0.5)
    return np.sum(harmless + 2 * bad)


def reverse(x):
    root = np.sqrt(abs(x) ** 2 + x * x)
    return np.sum(root)


def in_one_array(x):
    first = np.sqrt(x)
    second = np.arccos(first)
    return np.sum(np.where(x > 0, second, 0.0))


def in_a_loop(x):
    y = x[0]
    for _ in range(100):
        y = y - 0.1
        if y < 1:
            y = np.sqrt(y - 2)
    return y


OPERATORS = {
    "grad": wg.grad,
    "forward": lambda f: wg.jacobian(f, mode="forward"),
    "hessian": wg.hessian,
    "prepared": lambda f: wg.prepare(wg.grad(f), X),
}


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (forward, r"log\(-0.5\)(.|\n)*bad = "),
        (in_one_array, "second = "),
        (in_a_loop, r"y = np.sqrt\(y - 2\)"),
    ],
)
def test_the_line_is_named(f, message, operator):
    g = operator(f)
    before = g(X)
    with wg.debug_nans(), pytest.raises(FloatingPointError, match=message):
        g(X)
    np.testing.assert_array_equal(g(X), before)


def test_a_nan_of_the_reverse_pass():
    with wg.debug_nans(), pytest.raises(FloatingPointError, match="root = "):
        wg.grad(reverse)(X)


def test_a_nan_in_the_data():
    with wg.debug_nans(), pytest.raises(FloatingPointError, match="from an argument"):
        wg.grad(lambda x, data: np.sum((x - data) ** 2))(X, np.array([1, np.nan, 2]))


def test_discarded_nans_are_no_error_and_effects_happen_once():
    calls = []

    def f(x, data):
        calls.append(1)
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0)) + np.nansum(x * data)

    with wg.debug_nans():
        assert wg.grad(f)(X, np.array([1, np.nan, 2])).tolist() == [1.25, 0, 2]
    assert calls == [1]


def test_other_threads_go_on():
    g = wg.prepare(wg.grad(reverse), X)
    with wg.debug_nans(), ThreadPoolExecutor(1) as pool:
        assert np.isnan(pool.submit(g, X).result()[1])
        with pytest.raises(FloatingPointError):
            g(X)


def test_tensors():
    x = wg.Tensor([0.0, 1.0], requires_grad=True)
    with wg.debug_nans():
        with pytest.raises(FloatingPointError, match=r"\(x - 1\).sqrt"):
            (x - 1).sqrt()
        root = x.sqrt()
        with pytest.raises(FloatingPointError, match=r"derivative(.|\n)*root = "):
            (root**2).sum().backward()


def test_a_derivative_that_does_not_exist_is_not_blamed_on_an_argument():
    slope = wg.grad(lambda t: np.linalg.eigh(np.eye(2) + t * np.ones((2, 2)))[1][0, 0])
    with wg.debug_nans(), pytest.raises(FloatingPointError, match="derivative is not defined"):
        slope(0.0)
