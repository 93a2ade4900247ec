"""`check_grads` passes what is right, and names what is not."""

import math

import numpy as np
import pytest
import scipy.sparse

import wengert as wg

X = np.array([0.3, -1.1, 0.8])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, n: np.sin(x[:n]) ** 2, (X, 2)),
        (lambda p: {"y": p["a"] * np.exp(p["z"]), "n": 3}, ({"a": 2.0, "z": X + 1j, "name": "a"},)),
        (np.tanh, (X.astype(np.float32),)),
        (lambda x: np.cumsum(x**3), (np.linspace(-1, 1, 100),)),
        (np.log, (1e-9,)),
        (lambda x: np.cos(x) + 1e6, (1e-12,)),
        (np.sin, (1e4,)),
        (lambda x: x**3, (2,)),
        (lambda a: a * a, (np.eye(2).view(np.matrix) + 0.5,)),
        (lambda x: np.multiply(x, x, out=x), (X,)),
    ],
)
def test_right_derivatives_pass(f, args):
    assert wg.check_grads(f, *args, order=2) is None


def cube_with(forward, reverse):
    def cube(x):
        return x**3

    wg.frule(cube)(lambda t, x: (x**3, forward(x) * t[0]))
    wg.rrule(cube)(lambda x: (x**3, lambda dy: (reverse(x) * dy,)))
    return cube


def right(x):
    return 3 * x * x


def slightly_off(x):
    return right(x) * np.array([1, 1.0001, 1])


@pytest.mark.parametrize(
    ("mode", "f"),
    [("forward", cube_with(slightly_off, right)), ("reverse", cube_with(right, slightly_off))],
)
def test_the_worst_entry_is_named(mode, f):
    with pytest.raises(
        AssertionError, match=rf"{mode} .* 1 of 9 .* y\[1\] by args\[0\]\[1\].*3.63"
    ):
        wg.check_grads(f, X)


def test_a_fault_in_one_entry_of_many_or_at_second_order_is_found():
    x = np.linspace(1, 2, 500)
    with pytest.raises(AssertionError, match="reverse"):
        wg.check_grads(cube_with(right, lambda x: right(x) * (1 + 0.1 * (x == 1))), x)
    frozen = cube_with(lambda x: right(wg.stop_gradient(x)), right)
    wg.check_grads(frozen, X)
    with pytest.raises(AssertionError, match="forward over forward"):
        wg.check_grads(frozen, X, order=2)
    with pytest.raises(AssertionError, match="it is nan"):
        wg.check_grads(cube_with(lambda x: x * np.nan, right), X)


def test_bad_input():
    with pytest.raises(ValueError, match="order"):
        wg.check_grads(np.sin, X, order=0)
    with pytest.raises(TypeError, match="argument"):
        wg.check_grads(len, "text")


SPARSE = scipy.sparse.csr_array(np.array([[2.0, 0, 1], [0, 3, 0], [1, 0, 4]]))
HARD = {
    "fast": (lambda x: np.sin(1e4 * x), X),
    "rows of all sizes": (np.exp, 300 * X),
    "entries of all sizes": (np.log, np.logspace(-8, 8, 100)),
    "cancelling": (lambda x: (x * x + 1e6) - 1e6, X),
    "near a pole": (lambda x: 1 / (x - 1), 1 + 1e-5),
    "near a kink": (lambda x: np.maximum(x - 1, 0) + x, 1 + np.array([-1e-6, 1e-6])),
    "near the edge": (lambda x: math.sqrt(1 - x), 1 - 1e-7),
    "a narrow bump": (lambda x: x + 1e-6 * np.exp(-(((x - 1) * 1e5) ** 2)), 1 + 5e-6),
    "single inside": (lambda x: np.sin(x.astype(np.float32)).astype(float), X),
    "infinite values": (lambda x: np.where(x > 0, x * x, -np.inf), X),
    "sparse": (lambda a: a @ a, SPARSE),
    "by diagonals": (lambda a: np.sin(a @ X), SPARSE.todia()),
    "entries that cancel": (lambda s: SPARSE * s - SPARSE, 1.0),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("factor", [0, 1.001])
def test_hard_points_tell_right_from_wrong(name, factor):
    f, x = HARD[name]

    def wrong(x):
        return f(x)

    @wg.rrule(wrong)
    def _(x):
        y, pull = wg.vjp(f, x)
        return y, lambda dy: (pull(dy)[0] * factor,)

    wg.check_grads(f, x, order=1 if factor else 2)
    with pytest.raises(AssertionError, match="reverse mode disagrees"):
        wg.check_grads(wrong, x, modes=("reverse",))


@pytest.mark.parametrize(("value", "message"), [(np.negative, "plain call"), (np.sum, "shapes")])
def test_the_value_of_a_rule_is_checked(value, message):
    def f(x):
        return x

    wg.frule(f)(lambda t, x: (value(x), value(t[0])))
    with pytest.raises(AssertionError, match=message):
        wg.check_grads(f, X)
