"""Writes and views: they alias as NumPy's do, and never spoil a gradient."""

import copy
import random

import numpy as np
import pytest

import wengert as wg
from wengert import Tensor


def by_index(x):
    with wg.no_grad():
        x[0] = 9


def by_assigning_data(x):
    x.data = np.zeros(2)


WRITES = [
    by_index,
    by_assigning_data,
    lambda x: x.numpy().fill(9),
    lambda x: x.data.mul_(9),
    lambda x: x.detach()[:1].zero_(),
    lambda x: np.from_dlpack(x.detach()).fill(9),
]


@pytest.mark.parametrize("is_exposed", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_an_operand_or_a_result(write, is_exposed):
    x, constant = Tensor([1.0, 2.0], requires_grad=True), np.array([3.0, 4.0])
    if is_exposed:
        x.numpy()
    y = (x * x * constant).exp()
    expected = y.detach().clone().numpy() * [6, 16]
    write(x), write(y), constant.fill(0)
    assert x[0].item() != 1
    y.backward(np.ones(2))
    np.testing.assert_allclose(x.grad.numpy(), expected)


def test_a_write_to_an_index():
    x, index = Tensor([1.0, 2.0], requires_grad=True), np.array([0, 0])
    y = x[index].sum()
    index[:] = 1
    y.backward()
    assert x.grad.tolist() == [2, 0]


def test_assigning_data_leaves_the_old_data_alone():
    x = Tensor([1.0], requires_grad=True)
    old = x.data
    x.data = old + 1
    x.data -= 0.5
    assert (old.item(), x.item(), x.requires_grad) == (1, 1.5, True)


def test_a_result_that_does_not_fit_is_not_written():
    x = Tensor([1, 2])
    with pytest.raises(TypeError, match="float64"):
        x += 0.5
    with pytest.raises(ValueError, match="shape"):
        x += np.ones((2, 2), int)
    assert x.tolist() == [1, 2]


STATEMENTS = [
    "{a} = {b} * {c}",
    "{a} = np.sin({b})",
    "{a} = {b}.T",
    "{a} = {b}[::-1]",
    "{a} = np.flip({b}, 1)",
    "{a} = ({b} * 1).reshape(-1)[::-1].reshape(3, 3)",
    "{a} = np.zeros_like({b})",
    "{a} *= np.cos({b})",
    "{a} += 0.5",
    "{a}[1] = {b}[:, 2] * x[0]",
    "{a}[0][2] = {b}.sum()",
    "{a}[1:] -= {b}[:2]",
    "{a}[[0, 2], 1] = {b}[0, :2]",
    "{a}[{b} > 0.4] = 0.25",
    "{a}.T[0] *= {b}[1, 1]",
    "total = total + ({a} * {b}).sum()",
]


def random_function(seed):
    rng = random.Random(seed)
    lines = ["a, b, c, total = x * 1, x * x, np.ones_like(x), 0"]
    for _ in range(10):
        lines.append(rng.choice(STATEMENTS).format(**{k: rng.choice("abc") for k in "abc"}))
    lines.append("return total + (a * np.sin(b) + c * c + x).sum()")
    exec("\n    ".join(["def f(x):", *lines]), scope := {"np": np})
    return scope["f"]


@pytest.mark.parametrize("seed", range(24))
def test_random_views_and_writes(seed):
    f, (point, direction) = random_function(seed), np.random.default_rng(seed).random((2, 3, 3))

    def step(x):
        y = f(x)
        y.backward()
        return y

    slope = (f(point + 1e-6 * direction) - f(point - 1e-6 * direction)) / 2e-6
    for run in (step, wg.jit(step, backend="numpy"))[: 1 + (seed % 2)]:
        x = Tensor(point, requires_grad=True)
        assert run(x).item() == pytest.approx(f(point), rel=1e-12)
        assert np.vdot(x.grad.numpy(), direction) == pytest.approx(slope, rel=1e-6)
    assert f(Tensor(point)).item() == pytest.approx(f(point), rel=1e-12)


@pytest.mark.parametrize("index", [np.s_[:, 1], np.s_[1:3, ::2], np.s_[:2, :2], np.s_[::-2, 1:3]])
@pytest.mark.parametrize("shape", [(-1,), (2, 1, 2), (1, 4)])
def test_a_reshape_with_gaps_is_a_view_where_it_is_in_numpy(index, shape):
    def slope(x):
        a = wg.tensor(x, requires_grad=True)
        b = a.clone()
        b[index].reshape(shape).mul_(3)
        b.sum().backward()
        return a.grad.numpy()

    expected = np.ones((4, 4))
    expected[index].reshape(shape)[...] = 3
    for g in slope, wg.jit(slope, backend="numpy"):
        assert np.array_equal(g(np.ones((4, 4))), expected)


def test_random_values_are_written_in_place():
    weight = wg.tensor(np.zeros((2, 3), np.float32), requires_grad=True)
    draws = copy.deepcopy(wg.manual_seed(3))
    weight.data.normal_(1, 2)
    wg.jit(lambda: weight.data[0].uniform_(-4, to=5))()
    expected = draws.normal(1, 2, (2, 3))
    expected[0] = draws.uniform(-4, 5, 3)
    assert np.array_equal(weight.detach().numpy(), expected.astype(np.float32))
    assert (
        wg.tensor(0.0).uniform_(generator=np.random.default_rng(0)).item()
        == np.random.default_rng(0).random()
    )
    with pytest.raises(RuntimeError, match="leaf"):
        weight.normal_()
    with pytest.raises(TypeError, match="floats"):
        wg.tensor([1]).uniform_()
    with pytest.raises(ValueError, match="negative"):
        weight.data.normal_(std=-1)


def test_the_parts_of_complex_random_values_share_the_variance():
    z = (
        wg.tensor(np.zeros(10_000, complex))
        .normal_(0, 2, generator=np.random.default_rng(0))
        .numpy()
    )
    assert (z.real.var(), z.imag.var()) == pytest.approx((2, 2), rel=0.05)
