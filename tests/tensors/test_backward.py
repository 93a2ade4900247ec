"""The graph: accumulation, modes, depth, threads, and the ways in and out of a tensor."""

import copy
import gc
import math
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wengert as wg
from wengert import Tensor


def leaf(*values):
    return Tensor(np.array(values, float), requires_grad=True)


def test_gradients_accumulate_until_they_are_zeroed():
    x = leaf(1, 2)
    (x * x).sum().backward()
    grad = x.grad
    (3 * x).sum().backward()
    assert x.grad is grad
    assert grad.tolist() == [5, 7]
    x.zero_grad(set_to_none=False)
    assert grad.tolist() == [0, 0]
    x.zero_grad()
    assert x.grad is None


def test_leaves_do_not_share_a_gradient_with_each_other_or_the_seed():
    x, y, seed = leaf(1), leaf(2), np.ones(1)
    (x + y).backward(seed)
    x.grad.numpy()[0] = seed[0] = 5
    assert y.grad.tolist() == [1]


def test_retain_graph():
    x = leaf(3)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.tolist() == [12]


def test_retain_grad():
    x = leaf(1, 2)
    kept, dropped = 2 * x, 3 * x
    view = kept[:1]
    kept.retain_grad(), view.retain_grad()
    (kept * dropped + view).sum().backward()
    assert (kept.grad.tolist(), view.grad.tolist(), dropped.grad) == ([5, 6], [2], None)
    assert x.is_leaf
    assert not kept.is_leaf


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x.backward(), "needs a gradient"),
        (lambda x: (x * 1j).sum().backward(), "real scalar"),
        (lambda x: x.backward(np.ones(3)), r"shape \(3,\)"),
        (lambda x: x.detach().sum().backward(), "does not depend"),
        (lambda x: x.detach().retain_grad(), "does not require grad"),
        (lambda x: (2 * x).requires_grad_(False), "only a leaf"),
        (lambda x: x.add_(1), "in place"),
        (lambda x: x[:1].zero_(), "in place"),
    ],
)
def test_misuse(f, message):
    with pytest.raises(RuntimeError, match=message):
        f(leaf(1, 2))


def test_detach_no_grad_and_freezing():
    x, frozen = leaf(2), leaf(5)
    with wg.no_grad():
        constant = x * x
        with wg.enable_grad():
            assert (x * x).requires_grad
    y = x * x.detach() + x * constant + x * frozen
    frozen.requires_grad = False
    y.backward()
    assert (x.grad.item(), frozen.grad) == (2 + 4 + 5, None)


def test_no_grad_decorates_and_is_left_by_an_error():
    def modes():
        yield wg.is_grad_enabled()

    assert not wg.no_grad(wg.is_grad_enabled)()
    assert not wg.no_grad()(wg.is_grad_enabled)()
    assert [(inside, wg.is_grad_enabled()) for inside in wg.no_grad()(modes)()] == [(False, True)]
    with pytest.raises(KeyError), wg.no_grad():
        raise KeyError
    assert wg.is_grad_enabled()


def test_stacked_diamonds():
    x = y = leaf(1)
    for _ in range(100_000):
        y = y * 0.25 + y * 0.75
    y.backward(retain_graph=True)
    assert x.grad.item() == 1
    gc.disable()
    try:
        first = weakref.ref(x.grad)
        del x, y
        assert first() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jit"])
def test_a_discarded_value_gives_zero_and_an_infinite_slope_does_not(wrap):
    def step(x, y):
        root = x.sqrt()
        (np.where(x > 0, root, 0).sum() + root[0] + (y.sqrt() ** 2).sum()).backward()

    x, y = leaf(4, 0, -1), leaf(0, 4)
    wrap(step)(x, y)
    assert x.grad.tolist() == [0.5, 0, 0]
    np.testing.assert_array_equal(y.grad.numpy(), [np.nan, 1])


def test_a_zero_in_the_seed_gives_zero():
    x = leaf(4, 0)
    x.sqrt().backward([1, 0])
    assert x.grad.tolist() == [0.25, 0]


def test_threads_have_their_own_modes_and_graphs():
    shared, barrier = leaf(1), threading.Barrier(4, timeout=60)

    def work(k):
        own = leaf(k)
        with wg.no_grad() if k % 2 else wg.enable_grad():
            barrier.wait()
            assert (own * 2).requires_grad == (k % 2 == 0)
            barrier.wait()
        for _ in range(100):
            (own * own * shared).backward()
        return own.grad.item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 200, 400, 600]
    assert shared.grad.item() == 100 * (1 + 4 + 9)


def test_what_is_shared_and_what_is_copied():
    array = np.zeros(2, np.float32)
    copied, shared, borrowed = Tensor(array), wg.from_numpy(array), wg.from_dlpack(array)
    array[0] = 1
    assert (copied[0].item(), shared[0].item(), borrowed[0].item()) == (0, 1, 1)
    np.from_dlpack(copied)[1] = 2
    copied.numpy()[0] = 3
    copied += 1
    assert np.asarray(copied).tolist() == [4, 3]
    assert copied.dtype == np.float32
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(leaf(1))


def test_an_implicit_number_warns():
    with pytest.warns(UserWarning, match="item"):
        assert math.exp(leaf(0)[0]) == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_leaf_of_its_own(duplicate):
    x = leaf(3)
    (x * x).backward()
    other = duplicate(x)
    other.backward()
    assert (x.grad.item(), other.grad.item()) == (6, 7)


def test_repr():
    assert repr(leaf(1, 2)) == "Tensor([1., 2.], requires_grad=True)"
    assert repr(Tensor(np.eye(2, dtype="f"))) == (
        "Tensor([[1., 0.],\n        [0., 1.]], dtype=float32)"
    )
    assert f"{leaf(1.25).sum():.1e}" == "1.2e+00"
