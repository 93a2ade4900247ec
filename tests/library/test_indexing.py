"""Reading and assigning by any index, and NumPy's errors for bad indices and shapes."""

import warnings

import numpy as np
import pytest

import wengert as wg

SHAPE = (3, 4, 2)
# `k` holds integers that may be out of range, `j` those that seldom are, and `m` booleans.
ITEMS = (
    """
    1; -1; j[0]; k[1]; j[2, ...]; :; :; ::-1; 1:; k[0]:; :k[1]; k[2]:k[3]; k[0]:k[1]:-1; k[3]::2
    j[1]:j[1] + 2; :k[2]:-2; None; ...; [0, 1]; [[1], [-1]]; []; j[:2]; j[2:, None]; k[:1]; j[:0]
    True; False; m[0, 0]; m[:, 0]; m[0]; m[0, :2]; m; [True, False]; j[j > 0]
""".strip()
    .replace("\n", ";")
    .split(";")
)


def function_of(*lines):
    names = {"np": np}
    exec("def f(a, j, k, m):\n" + "".join(f"    {line}\n" for line in lines), names)
    return names["f"]


def draw(rng):
    a = rng.normal(size=SHAPE)
    return a, rng.integers(-2, 2, 4), rng.integers(-5, 6, 4), rng.random(SHAPE[:2]) < 0.5


def outcome(f, args):
    """The result and the first argument afterwards, or the class of the error."""
    args = [x.copy() for x in args]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return f(*args), args[0]
    except (IndexError, ValueError, TypeError, ZeroDivisionError) as error:
        return type(error)


def assert_same_outcome(actual, expected, message):
    if isinstance(expected, type) or isinstance(actual, type):
        assert actual is expected, message
        return
    for ours, theirs in zip(actual, expected):
        assert type(ours) is type(theirs), message
        np.testing.assert_array_equal(ours, theirs, message, strict=True)


STATEMENTS = [
    ["b = a[{0}]", "a += 1", "return b * 1"],
    ["a[{0}] = a[0, 0, 0]"],
    ["a[{0}] += 2 * a[{0}]"],
    ["a[{0}] = a[0, 0]"],
    ["a[{0}][...] = 7"],
]


@pytest.mark.parametrize(("backend", "seeds"), [("numpy", range(200)), ("native", range(200, 225))])
def test_random_indices(backend, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        index = ",".join(rng.choice(ITEMS, rng.integers(1, 5)))
        lines = [line.format(index) for line in STATEMENTS[seed % len(STATEMENTS)]]
        f = function_of(*lines)
        ours = wg.jit(f, backend=backend)
        for _ in range(3):
            args = draw(rng)
            assert_same_outcome(outcome(ours, args), outcome(f, args), f"{lines} at {args[1:]}")


def test_gradients_through_random_indices():
    """The function is linear, so plain NumPy gives its gradient one unit vector at a time."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        index = ",".join(rng.choice(ITEMS, rng.integers(1, 4)))
        f = function_of(
            "b = a * np.arange(24).reshape(3, 4, 2)",
            f"b[{index}] = 3 * a[::-1][{index}]",
            f"return b[1:].sum() + b[{index}].sum()",
        )
        a, *rest = draw(rng)
        if not isinstance(outcome(f, (a, *rest)), type):
            expected = [f(unit.reshape(SHAPE), *rest) for unit in np.eye(a.size)]
            np.testing.assert_array_equal(wg.grad(f)(a, *rest).ravel(), expected, index)


MISTAKES = """
    a[3]; a[0, 0, 0, 0]; a[..., ...]; a[1.0]; a[a]; a["x"]; a[::0]; a[:1.5]; a[:a[0, 0, 0]]
    a[k + 9]; a[k[0] - 9]; a[m.T]; a[j, j[:3]]; a[[0, [1]]]; a[0, 0, 0][0]; a.flat[24]
    b[0] = a; b[0, 0, 0] = [1, 2]; b[0, 0, 0] = 1j; b[k + 9] = 0; b[m] = a[0, :, :1].T
    b[b > 9] = a[0]; np.rot90(a, 1, (0, 0)); b.put(k + 30, 1); a.flat[0, 0]
    b.diagonal()[0] = 1; np.broadcast_to(b, b.shape)[0] = 1; b.setflags(write=False) or b.fill(0)
    a.reshape(5, -1); a.reshape(-1, -1); a.reshape(2.0, 12); a.reshape(a.shape, order="K")
    a.T.reshape(-1, copy=False); np.asarray(a.T, order="C", copy=False); a.transpose(0, 0, 1)
    a.swapaxes(0, 3); a.squeeze(0); np.expand_dims(a, 5); np.moveaxis(a, 0, 3); np.rollaxis(a, 0, 4)
    np.broadcast_to(a, (4, 2)); np.broadcast_arrays(a, j); np.fliplr(a[0, 0])
    np.zeros(k[0] - 9); np.array([a, a[0]]); a.item(); a.item(24); a.T.view(complex); a.ravel("X")
    np.concatenate([a, a[0]]); np.concatenate([a, a[:, 1:]]); np.concatenate([a], 3)
    np.concatenate(a[0, 0]); np.concatenate([a], dtype=int); np.stack([a, a[1:]]); np.stack([a], 4)
    np.vstack([a[0], a[0, :, 0]]); np.hstack(x for x in a); np.block([[a], a]); np.block((a, a))
    np.split(a, 2); np.array_split(a, 0); np.vsplit(a[0, 0], 2); np.unstack(a[0, 0, 0, ...])
    np.delete(a, 3, 0); np.delete(a, k + 9, 0); np.delete(a, m[0], 0); np.insert(a, k[0] + 19, 0, 0)
    np.roll(a, (1, 2, 3), (0, 1)); np.tile(a, -1); a.repeat(j - 9, 1); a.repeat([1, 2], 0)
    np.pad(a, -1); np.pad(a, 1.5); np.pad(a, 1, "edge", constant_values=1); np.pad(a[:0], 1, "wrap")
    a.take(24); a.take(j * 1.0); a.take(j, mode="x"); a[:0].take(j, 0, mode="wrap")
    np.take_along_axis(a, j, 0); np.putmask(b, m, 1); np.place(b, b < 9, []); a.compress(k < 9, 0)
    np.choose(j - 9, a[0, 0]); np.select([a], [a]); np.unravel_index(j - 9, 4); np.ix_(a)
    np.ravel_multi_index((k + 9, j), (3, 3)); np.diag(a); a.diagonal(0, 1, 1); a[0, 0].trace()
    np.fill_diagonal(b, 0); np.lib.stride_tricks.sliding_window_view(a, 3, 2); np.vander(a)
    np.linspace(a, 1, -1); np.geomspace(a * 0, 1); np.meshgrid(a, indexing="x")
    np.fromiter(a[0, 0], float, 3); a @ a; a.dot(a); a @ 2; np.inner(a, j); np.vdot(a, j)
    np.vecdot(a, a[..., :1]); np.tensordot(a, a); np.cross(a[..., 0], a[..., 0])
    np.einsum("ij", a); np.einsum("iij", a); np.einsum("ijk,k", a, j); np.einsum("ijk->ii", a)
    np.einsum("i...->i", a); np.einsum("ijk->l", a); np.einsum("ijk,i", a); np.einsum("i1k", a)
    np.einsum("ijk->", a, dtype=int); np.linalg.multi_dot([a]); np.linalg.matrix_power(a, 2)
    np.convolve(a, a); np.convolve(a[0, 0], []); np.correlate(a[0, 0], a[0, 0], "x")
"""


@pytest.mark.parametrize(
    "line", [x.strip() for x in MISTAKES.strip().replace("\n", ";").split(";")]
)
def test_a_mistake_raises_what_numpy_raises(line):
    f = function_of("b = a.copy()", line, "return b.sum()")
    args = draw(np.random.default_rng(0))
    expected = outcome(f, args)
    assert isinstance(expected, type)
    assert outcome(wg.jit(f, backend="numpy"), args) is expected
    assert outcome(wg.grad(f), args) is expected
