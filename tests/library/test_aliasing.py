"""Views share memory exactly where NumPy's do."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import wengert as wg

NAMES = {"np": np, "sliding_window_view": sliding_window_view}
LAYOUTS = [
    np.array,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, -1)[..., ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.moveaxis(np.moveaxis(x, 0, 1).copy(), 0, 1),
]


def compiled(lines):
    names = dict(NAMES)
    exec("def f(v0):\n" + "".join(f"    {line}\n" for line in lines), names)
    return names["f"]


RESULTS = """
    a.T; a.mT; a.reshape(6, 4); a.reshape(4, 6, order="F"); a.reshape(-1, order="A"); a.ravel()
    a.ravel("K"); a.ravel("f"); a.flatten(); a[:, :1].squeeze(); a.view(); a.real; a.conj()
    np.asarray(a); np.asarray(a, order="F"); np.ascontiguousarray(a); np.array(a); a.copy("K")
    a.astype(float, copy=False); a[np.array(1)]; a[True]; a[[0, 1]]; a[:, [2, 0]]; a[..., [1]]
    np.flip(a, 1); np.rot90(a); np.rollaxis(a, 2); np.atleast_3d(a[0]); np.expand_dims(a, 1)
    np.split(a, 2, 2)[1]; np.unstack(a)[1]; np.broadcast_arrays(a, a[0])[0]; a.diagonal()
    np.broadcast_to(a, (2, 2, 3, 4)); sliding_window_view(a, 2, 1); np.diag(a[0]); a.flat[2:8]
    np.einsum("ijk->kij", a); np.einsum("iji->ij", a[..., :2]); np.einsum("ijk,ijk->kj", a, a)
    np.concatenate([a]); np.stack([a, a], 1); np.hstack([a, a]); np.block([a]); np.roll(a, 0, 1)
    np.tile(a, 1); a.repeat(1, 0); np.pad(a, 0); np.delete(a, [], 1); np.delete(a, [0, 1], 2)
    np.insert(a, 1, 0, 1); a.take(1, 0); a.take([0, 1], 2); np.triu(a); np.resize(a, (4, 6))
    np.meshgrid(a[0, 0], a[1, 0])[0]; np.ix_(a[0, 0])[0]; np.linalg.matrix_power(a[..., 1:], 1)
    a[:, : (a[0, 0] < 99).sum() - 1].ravel(); a[a[:, 0, 0] < 99].reshape(-1); np.r_[a]
"""


@pytest.mark.parametrize(
    "expression", [x.strip() for x in RESULTS.strip().replace("\n", ";").split(";")]
)
def test_a_result_is_a_view_where_numpy_gives_one(expression):
    f = compiled(
        [
            "a = v0",
            f"b = {expression}",
            "flat = b.reshape(-1)",
            "a += 100",
            "if flat.flags.writeable: flat[::2] = -1",
            "return b.copy(), flat.copy()",
        ]
    )
    x = np.arange(24.0).reshape(2, 3, 4)
    ours = wg.jit(f, backend="numpy")
    for layout in LAYOUTS[:3]:
        assert_same_call(ours, f, layout, x)


def assert_same_call(ours, f, layout, x, message=""):
    given, plain = layout(x.copy()), layout(x.copy())
    for actual, expected in zip((*ours(given), given), (*f(plain), plain), strict=True):
        np.testing.assert_array_equal(actual, expected, message, strict=True)


def random_slice(rng, n):
    start, stop = (None if rng.random() < 0.6 else rng.integers(-n - 1, n + 2) for _ in range(2))
    return f"{start}:{stop}:{rng.choice([1, 1, 1, -1, -1, 2, -2])}"


def basic_index(rng, a):
    items = [
        str(rng.integers(-n, n))
        if n and rng.random() < 0.2
        else random_slice(rng, n)
        if rng.random() < 0.6
        else ":"
        for n in a.shape
    ]
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), "None")
    return ", ".join([*items, "..."])


def random_shape(rng, size):
    shape = []
    for _ in range(rng.integers(3)):
        shape.append(int(rng.choice([n for n in range(1, size + 1) if size % n == 0] or [2])))
        size //= shape[-1]
    return (*shape, -1)


def random_view(rng, name, a):
    order = rng.choice(list("CCFA"))
    return rng.choice(
        [
            *[f"{name}[{basic_index(rng, a)}]"] * 4,
            *[f"{name}.transpose({rng.permutation(a.ndim).tolist()})"] * 2,
            *[f"{name}.reshape({random_shape(rng, a.size)}, order='{order}')"] * 4,
            f"{name}.ravel('{rng.choice(list('CFAK'))}')",
            f"np.asarray({name}, order='{order}')",
            f"{name}.copy('{rng.choice(list('CFAK'))}')",
            f"{name}.{rng.choice(['real', 'imag']) if a.dtype.kind == 'c' else 'real'}",
            f"np.asarray({name} * 2)",
            f"{name}.squeeze()",
        ]
    )


def random_write(rng, name, a):
    number = rng.integers(2, 9)
    writes = [
        f"{name}[{basic_index(rng, a)}] += {number}",
        f"{name}[{name}.real % 3 == 0] = {-number}",
    ]
    if a.ndim and a.size:
        picks = rng.integers(-a.shape[-1], a.shape[-1], 2).tolist()
        writes += [
            f"{name}[..., {picks}] = {name}[..., {picks[::-1]}] + {number}",
            f"{name}[{name}.real % 2 == 0] *= {number}",
            f"{name}[...] = {name}[::-1]",
            f"{name}.flat[{rng.integers(a.size)}] = {number}",
        ]
    return rng.choice(writes)


def random_chain(rng, x):
    """Each line is run as it is made, so that the next one can fit the shapes."""
    names, arrays, lines = {**NAMES, "v0": x.copy()}, ["v0"], []
    for step in range(9):
        name = arrays[-1] if rng.random() < 0.5 else rng.choice(arrays)
        if step > 2 and rng.random() < 0.55:
            lines.append(random_write(rng, name, names[name]))
        else:
            arrays.append(f"v{len(arrays)}")
            lines.append(f"{arrays[-1]} = {random_view(rng, name, names[name])}")
        exec(lines[-1], names)
    return [*lines, f"return {''.join(f'{name}.copy(), ' for name in arrays)}"]


@pytest.mark.parametrize(("backend", "seeds"), [("numpy", range(100)), ("native", range(100, 112))])
def test_random_chains_of_views_and_writes(backend, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x = np.arange(24.0).reshape([(2, 3, 4), (4, 6), (3, 1, 8)][seed % 3])
        x = x + 1j * x[::-1] if seed % 4 == 0 else x
        lines = random_chain(rng, x)
        f = compiled(lines)
        ours = wg.jit(f, backend=backend)
        for k in rng.permutation(len(LAYOUTS))[:3]:
            assert_same_call(
                ours, f, LAYOUTS[k], x, "\n".join([f"seed {seed}, layout {k}", *lines])
            )


def test_random_chains_that_end_in_a_loop():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = np.arange(24.0).reshape(2, 3, 4)
        *lines, last = random_chain(rng, x)
        start = rng.integers(1, 7)
        lines[start:] = ["for _ in range(12):", *(f"    {line}" for line in lines[start:]), last]
        f = compiled(lines)
        ours = wg.jit(f, backend="numpy")
        for k in rng.permutation(len(LAYOUTS))[:2]:
            message = "\n".join([f"seed {seed}, layout {k}", *lines])
            assert_same_call(ours, f, LAYOUTS[k], x, message)


def test_base_is_the_owner_of_the_memory():
    def f(x):
        a = x * 2
        view = a.T[1:]
        view.base[0] = 5
        return a, view.base is a, a.base is None, a.flags.owndata, view.flags.owndata

    x = np.ones((2, 3))
    np.testing.assert_equal(wg.prepare(f, x)(x), f(x))


def test_shares_memory():
    def f(x):
        views = [x, x[0], x[1], x[:, ::2], x[:, 1::2], x.T.ravel(), x.ravel(), x.real, x.imag]
        return [np.shares_memory(a, b) for a in views for b in views], x * 2

    x = np.ones((2, 3), complex)
    np.testing.assert_equal(wg.prepare(f, x)(x), f(x))


def test_flat_is_an_iterator_that_can_be_assigned():
    def f(x):
        a = x.T.copy("K")
        a.flat = x[0, :2]
        entries = x.flat
        return a, next(entries), [p - q for p, q in zip(entries, entries)], list(entries)

    x = np.arange(6.0).reshape(2, 3) ** 2
    np.testing.assert_equal(wg.prepare(f, x)(x), f(x))


@pytest.mark.parametrize("line", ["v0.copy().resize(5)", "v0.copy().dtype = int"])
def test_what_needs_the_memory_itself_is_refused(line):
    with pytest.raises(wg.TraceError, match="follows the contents"):
        wg.grad(compiled([line, "return v0.sum()"]))(np.ones(3))
