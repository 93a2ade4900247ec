"""Loops whose arrays grow or shrink on each trip."""

import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from python_checks import POINTS, Table, check

import wengert as wg

kept, unrolled = Table(), Table()


@kept
def appended(x):
    y, t = np.array([x[0]]), np.array([])
    for i in range(30):
        t = np.append(t, 0.1 * i)
        y = np.append(y, y[i] + 0.1 * np.sin(x[1] * y[-1] + t[-1]))
    return y[1:] * t


@kept
def stacked_rows(x):
    path = x
    for _ in range(25):
        x = x + 0.1 * np.cos(x[::-1])
        path = np.vstack([path, x])
    return path


@kept
def columns_in_an_attribute(x):
    log = types.SimpleNamespace(states=np.empty((4, 0)))
    for i in range(25):
        log.states = np.column_stack([log.states, np.sin(i * x) + log.states.sum(axis=1) / 9])
    log.states.ravel()[3] = x[0]  # A view only if the array is contiguous.
    return log.states


@kept
def american_option(x):
    up = np.exp(0.05 + 0.01 * x[0])
    stock = up ** np.arange(30, -31, -2) * (1 + 0.1 * x[1])
    value = np.maximum(1.03 - stock, 0)
    for _ in range(30):
        stock = stock[:-1] / up
        value = np.maximum(0.49 * (value[:-1] + value[1:]), 1.03 - stock)
    return value.item()


@kept
def tree_sliced_by_the_counter(x):
    value = np.cos(x[0] * np.arange(31))
    for i in range(29, -1, -1):
        exercise = 0.01 * x[2] * np.arange(i + 1)
        value = np.maximum(0.5 * value[1 : i + 2] + 0.4 * x[1] * value[: i + 1], exercise)
    return value


@kept
def schur_complements(x):
    a, logarithm = 9 * np.eye(24) + np.outer(np.tile(x, 6), np.repeat(x, 6)) / 9, 0.0
    for _ in range(24):
        logarithm += np.log(a[0, 0])
        a = a[1:, 1:] - np.outer(a[1:, 0], a[0, 1:]) / a[0, 0]
    return logarithm + a.size


@kept
def written_and_then_cut(x):
    y = np.tile(x, 12)
    for _ in range(20):
        y[0] *= x[1]
        y = np.sin(y[:-2]) + y[2:] / 2
    return y


@kept
def the_one_before(x):
    y = x
    for _ in range(20):
        previous, y = y, np.append(y, np.sin(y.mean()))
    return previous, y


@kept
def appended_in_two_loops(x):
    y = x
    for i in range(20):
        for j in range(20):
            y = np.append(y, np.sin(y[-1] + y[i] * j / 40))
    return y


@unrolled
def convolved(x):
    chances = np.ones(1)
    for _ in range(20):
        chances = np.convolve(chances, x[:3] / 3)
    return chances


@unrolled
def view_that_shrinks(x):
    whole = rest = np.tile(x, 8)
    for _ in range(25):
        rest = rest[1:]
        rest[0] += np.sin(rest[1])
    return whole


@unrolled
def view_written_afterwards(x):
    whole = rest = np.tile(x, 8)
    for _ in range(25):
        rest = rest[1:]
    rest *= x[0]
    return whole


@unrolled
def shrinks_to_nothing_early(x):
    y, total = np.tile(x, 5), 0.0
    for _ in range(30):
        y = np.sin(y[1:])
        total += y.sum()
    return total, y


@unrolled
def window_that_fills_up(x):
    recent = x[:1]
    for _ in range(30):
        recent = np.append(recent, np.cos(recent.sum()))[-10:]
    return recent


@unrolled
def gains_more_each_time(x):
    y = x
    for i in range(20):
        y = np.append(y, np.full(i, np.sin(y[-1])))
    return y


@unrolled
def swaps_unequal_arrays(x):
    a, b = x, x[1:]
    for _ in range(21):
        a, b = np.sin(b), a
    return a, b


@unrolled
def ends_early(x):
    y = x
    for i in range(40):
        y = np.append(y, np.sin(y[-1]))
        if i + x[0] > 20:
            break
    return y


@kept.each()
def test_loop_is_kept(function):
    check(function)
    assert "unrolled" not in wg.explain(wg.prepare(function, POINTS[0], backend="numpy"))


@unrolled.each()
def test_other_changes_of_length_are_right(function):
    check(function)


def test_a_loop_that_cannot_be_resized_leaves_the_one_around_it_kept():
    def repeated(x):
        for _ in range(50):
            x = x + convolved(np.sin(x))[:4]
        return x

    check(repeated)
    assert "range(50):`: kept" in wg.explain(wg.prepare(repeated, POINTS[0], backend="numpy"))


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("memory", [0, 2**30])
def test_second_derivatives_of_a_bezier_curve(backend, memory):
    def de_casteljau(t, points):
        for _ in range(len(points) - 1):
            points = (1 - t) * points[:-1] + t * points[1:]
        return points[0]

    # Bernstein's polynomial of u**2, of degree n, is t**2 + t (1 - t) / n.
    points = np.linspace(0, 1, 51) ** 2
    curvature = wg.prepare(wg.hessian(de_casteljau), 0.3, points, backend=backend, memory=memory)
    assert "unrolled" not in wg.explain(curvature)
    assert_allclose(curvature(0.6, points), 2 - 2 / 50, rtol=1e-11)
    slopes = wg.vmap(lambda t: wg.grad(de_casteljau)(t, points))
    t = np.array([0.1, 0.5, 0.7])
    assert_allclose(wg.jit(slopes, backend=backend)(t), 2 * t + (1 - 2 * t) / 50, rtol=1e-11)
