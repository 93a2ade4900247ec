"""Loops that are written in other ways than `for i in range(n)`, and are still kept."""

import itertools

import numpy as np
import pytest
from python_checks import POINTS, Table, check

import wengert as wg

kept = Table()


@kept
def product_of_ranges(x):
    total = 0.0
    for i, j, k in itertools.product(range(4), range(3, 0, -1), range(1, 4, 2)):
        if i != j:
            total += x[i] * x[j] / (k + x[k] ** 2)
    return total


@kept
def repeated_range(x):
    return sum(x[i] * x[j] * (i - 2 * j) for i, j in itertools.product(range(4), repeat=2))


@kept
def entries_with_their_indices(x):
    made = np.zeros((4, 3))
    for (i, j), entry in np.ndenumerate(np.outer(x, x[1:])):
        made[i, j] = entry * (i - j)
    for index in np.ndindex(made.shape):
        made[index] += x[index[0]] ** 2
    return made


@kept.each()
def test_loop_is_kept(function):
    check(function)
    account = wg.explain(wg.prepare(function, POINTS[0], backend="numpy"))
    assert "kept as a loop" in account
    assert "unrolled" not in account


@pytest.mark.parametrize("ranges", [(), (range(0), range(3)), (range(2), range(3))])
def test_product_as_keys(ranges):
    check(lambda x: {key: x[0] * sum(key) for key in itertools.product(*ranges)})


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_convergence_loop_may_report_progress(backend, capsys):
    def root(a):
        y, error, steps = a, 1.0, 0
        while error > 1e-13:
            y, error, steps = y + (a - y * y) / 20, abs(a - y * y), steps + 1
            if steps % 50 == 0:
                print(f"step {steps}: {error:.1e}")
            if steps > 1000:
                raise RuntimeError("no convergence")
        return y

    for operator, expected in (
        (wg.grad, lambda a: a**-0.5 / 2),
        (wg.hessian, lambda a: -(a**-1.5) / 4),
    ):
        prepared = wg.prepare(operator(root), 2.0, backend=backend)
        assert "kept as a loop" in wg.explain(prepared)
        for a in (2.0, 5.0):
            root(a)
            printed = capsys.readouterr().out
            np.testing.assert_allclose(prepared(a), expected(a), rtol=1e-8)
            assert capsys.readouterr().out == printed
