"""Arrays of every layout and class, and the numbers that are not numbers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X, DATA = np.random.default_rng(0).normal(size=(2, 5, 9))


def unaligned(x, folder):
    made = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    made[...] = x
    return made


def field(x, folder):
    """Its strides are no multiple of its entries' size."""
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def read_only(x, folder):
    return np.frombuffer(x.tobytes()).reshape(x.shape)


def mapped(x, folder, mode="r+"):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, x)
    return np.load(path, mmap_mode=mode)


LAYOUTS = {
    "strided": lambda x, _: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x, _: x[::-1, ::-1].copy()[::-1, ::-1],
    "column-major": lambda x, _: np.asfortranarray(x),
    "byte-swapped": lambda x, _: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
    "mapped": mapped,
    "read-only": read_only,
    "mapped read-only": lambda x, folder: mapped(x, folder, "r"),
}


def loss(x, data):
    return np.sum(np.sin(x) * data) + np.sum(x @ data.T)


def slope(x, data):
    return np.cos(x) * data + data.sum(0)


@pytest.fixture(scope="module")
def prepared():
    return wg.prepare(wg.grad(loss), X, DATA)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, prepared, tmp_path):
    x, data, out = (LAYOUTS[name](a, tmp_path) for a in (X, DATA, 0 * X))
    for gradient in prepared, wg.grad(loss):
        assert_allclose(gradient(x, data), slope(X, DATA), strict=True)
    assert_array_equal(x, X)
    if "read-only" in name:
        with pytest.raises(ValueError, match=r"read-only|writeable"):
            prepared(X, DATA, out=out)
    else:
        assert prepared(X, DATA, out=out) is out
        assert_allclose(out, slope(X, DATA))


@pytest.mark.parametrize("name", LAYOUTS)
def test_writes_to_captured_arrays(name, tmp_path):
    data = LAYOUTS[name](DATA.copy(), tmp_path)

    def doubling(x):
        data[1] *= 2
        return np.sum(x * data)

    gradient, expected = wg.jit(wg.grad(doubling)), DATA.copy()
    if "read-only" in name:
        with pytest.raises(ValueError, match="read-only"):
            gradient(X)
        return
    for k in range(2):
        data[2, 3] = expected[2, 3] = k
        expected[1] *= 2
        assert_array_equal(gradient(X), expected)
        assert_array_equal(data, expected)


@pytest.mark.parametrize(
    "read",
    [
        lambda a: a.byteswap().view(float),
        lambda a: a.view(float).byteswap(),
        lambda a: a[::-1].copy().view(np.uint8)[::8],
        lambda a: np.frombuffer(a.tobytes(), a.dtype),
        lambda a: np.frombuffer(a.data, np.uint8)[::8],
        lambda a: bytes(a)[0],
    ],
)
def test_the_bytes_of_swapped_arrays_are_refused(read):
    other = X.dtype.newbyteorder()
    swapped, raw = DATA[0].astype(other), DATA[0].byteswap().tobytes()
    for source in lambda: swapped, lambda: DATA[0].astype(other), lambda: np.frombuffer(raw, other):
        with pytest.raises(wg.TraceError, match="byte-swapped"):
            wg.grad(lambda x, source: np.sum(x * read(source())))(X[0], source)
    assert_allclose(wg.grad(lambda x: np.sum(x * read(DATA[0])))(X[0]), read(DATA[0]))


@pytest.mark.parametrize("shape", [(0, 9), (5, 0)])
def test_empty_arrays(shape):
    x, out = np.ones(shape), np.ones(shape)
    both = wg.jit(wg.value_and_grad(loss))
    assert both(x, x)[0] == 0
    assert both(x, x)[1].shape == shape
    assert wg.jit(wg.grad(loss))(x, x, out=out) is out
    with pytest.raises(ValueError, match="zero-size"):
        wg.jit(np.max)(x)


def with_specials(x, y):
    pairs = np.maximum, np.minimum, np.fmax, np.fmin, np.less, np.equal, np.not_equal, np.hypot
    pairs += np.greater_equal, np.power, np.arctan2, np.logaddexp, np.remainder, np.floor_divide
    lines = np.max, np.min, np.argmax, np.argmin, np.sum, np.prod, np.mean, np.sort, np.cumsum
    lines += np.nanmax, np.nansum, np.median, np.any, np.all, np.ptp, np.std, np.linalg.norm
    singles = np.sign, np.floor, np.round, np.isfinite, np.signbit, np.nan_to_num, np.tanh, np.log
    found = {f.__name__: f(x, y) for f in pairs} | {f.__name__: f(x) for f in singles}
    found |= {f"{f.__name__} {k}": f(x, axis=k) for f in lines for k in (0, 1)}
    found |= {"order": np.argsort(x, kind="stable"), "clip": np.clip(x, y, 1), "zero": 0 * x}
    found |= {"product": x @ np.eye(x.shape[1], dtype=x.dtype), "cancelled": x - x, "one": x / x}
    return found | {str(t): x.astype(t) for t in (bool, np.float32, np.complex128)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_nan_and_infinity(dtype):
    rng, numbers = np.random.default_rng(1), [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5]
    function = wg.jit(with_specials)
    for share in 0.02, 0.2, 1.0:
        x, y = rng.choice(numbers, (2, 11, 19)).astype(dtype)
        x = np.where(rng.random(x.shape) < share, x, rng.normal(size=x.shape).astype(dtype))
        found = function(x, y)
        for name, expected in with_specials(x, y).items():
            error = 100 * np.finfo(dtype).eps
            assert_allclose(found[name], expected, error, error, err_msg=name, strict=True)


class Bare(np.ndarray):
    pass


class WithUnit(np.ndarray):
    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", 3.0)


class Doubling(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *operands, **options):
        return 2 * getattr(ufunc, method)(*map(np.asarray, operands), **options)


class Adding(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) + other

    __rmul__ = __mul__


class OwnSum(np.ndarray):
    def sum(self, *args, **kwargs):
        return 5 * np.asarray(self).sum()


USES = [
    lambda x, a: np.sum(x * a),
    lambda x, a: (a * x).sum(),
    lambda x, a: np.sum(np.multiply(a, x)),
    lambda x, a: np.sum(x @ a.T),
    lambda x, a: np.sum(x) * a.sum(),
    lambda x, a: np.sum(np.asanyarray(a) * x),
    lambda x, a: np.sum(x.copy().__imul__(a)),
]


@pytest.mark.parametrize("kind", [Bare, WithUnit, Doubling, Adding, OwnSum, np.recarray])
def test_subclasses_are_right_or_refused(kind):
    data = DATA.view(kind)
    for use in USES:
        try:
            found = wg.grad(use)(X, data)
        except TypeError as error:
            assert isinstance(error, wg.TraceError) or "np.asarray" in str(error)
            continue
        assert_allclose(np.sum(found * DATA), float(use(X + DATA, data) - use(X, data)))
    assert_allclose(wg.grad(lambda x: np.sum(np.asarray(data) * x))(X), DATA)
    with pytest.raises(TypeError, match="no derivative"):
        wg.grad(np.sum)(data)
    with pytest.raises(TypeError):
        wg.prepare(wg.grad(USES[0]), X, DATA, backend="numpy")(X, data)


def test_masked_data_and_a_mask_that_changes():
    data = np.ma.masked_less(DATA, -1)
    gradient = wg.jit(wg.grad(lambda x: np.mean((x - data) ** 2)))
    for k in range(2):
        assert_allclose(gradient(X), 2 * (X - data).filled(0) / data.count())
        data[k] = np.ma.masked
    with pytest.raises(TypeError, match="no derivative"):
        wg.grad(np.sum)(data)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_matrices_multiply_as_matrices():
    gradient = wg.jit(wg.grad(lambda x, a: (x[:, :5] * a[:, :5]).sum()))
    assert_allclose(gradient(X, DATA)[:, :5], DATA[:, :5])
    assert_allclose(gradient(X, np.matrix(DATA))[:, :5], np.ones((5, 5)) @ DATA[:, :5].T)


@pytest.mark.parametrize("size", [10**8, 2**32, 2**62 + 1])
def test_a_size_that_overflows_is_a_memory_error(size):
    def square(x, n):
        return np.sum(np.cumsum(np.ones((n[0], n[0])) * x, axis=0) ** 2)

    gradient = wg.prepare(wg.grad(square), 1.0, np.array([3]))
    with pytest.raises(MemoryError):
        gradient(1.0, np.array([size]))
    assert gradient(1.0, np.array([2])) == 2 * 2 * (1 + 4)


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
def test_fields_of_records(kind):
    records = np.rec.fromarrays([DATA[0], np.arange(9)], names="y,n").view(kind)
    gradient = wg.jit(wg.grad(lambda x: np.sum(x * records["y"]) + x[0] * records[2]["n"]))
    for _ in range(2):
        assert_allclose(gradient(X[0]), records["y"] + records["n"][2] * np.eye(9)[0])
        records[2] = (4.0, 7)
