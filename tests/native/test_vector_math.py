"""The native back end's elementary functions, in ulps from extended precision."""

import itertools

import numpy as np
import pytest

import wengert as wg
from wengert.backends.native import code

pytestmark = [
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="no extended precision"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

UNARY = "exp exp2 expm1 log log1p log2 log10 sin cos tanh sinh cosh arctan".split()
DTYPES = [np.float64, np.float32]
COUNT = 4000


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1, 2, 2.5, 3, info.max, np.inf]
    sizes += [1 - info.epsneg, 1 + info.eps, 2 / info.eps - 1, 2 / info.eps, np.nan]
    return np.array([*sizes, *(-size for size in sizes)], dtype)


def any_float(rng, dtype):
    """Every exponent is as likely as any other."""
    return np.frombuffer(rng.bytes(COUNT * np.dtype(dtype).itemsize), dtype) * dtype(1)


def neighbours(points, dtype):
    points = np.asarray(points).astype(dtype)
    return np.concatenate([points + k * np.spacing(points) for k in range(-2, 3)])


def arguments(rng, dtype):
    info = np.finfo(dtype)
    limits = np.array([info.max, info.tiny, info.smallest_subnormal], np.longdouble)
    thresholds = [*np.log(limits), *np.log2(limits), np.log(limits[0]) + np.log(2), 2**20]
    quarter_turns = np.concatenate([np.arange(200), rng.integers(0, 10**6, COUNT)])
    samples = [
        edges(dtype),
        any_float(rng, dtype),
        *(rng.uniform(-size, size, COUNT) for size in (0.6, 1.5, 4, 40, 110, 1100, 2e6)),
        rng.uniform(0, 1, COUNT) * info.tiny,
        1 + rng.normal(size=COUNT) * 10 ** rng.uniform(-16, 0, COUNT),
        rng.normal(size=COUNT) * 10 ** rng.uniform(-20, 0, COUNT),
        neighbours(thresholds, dtype),
        neighbours(quarter_turns * np.arccos(np.longdouble(0)), dtype),
        neighbours(np.arange(-60, 60) * np.log(2) / 2, dtype),
    ]
    return np.concatenate(samples).astype(dtype)


def pairs(rng, dtype):
    reach = 1.06 * np.log(np.finfo(dtype).max)
    bases = [abs(any_float(rng, dtype)), rng.uniform(0.5, 2, COUNT), rng.normal(1, 1e-5, COUNT)]
    wide = any_float(rng, dtype)
    samples = [
        np.array(list(itertools.product(edges(dtype), repeat=2))).T,
        (any_float(rng, dtype), any_float(rng, dtype)),
        (wide, wide * rng.normal(size=COUNT)),
        (rng.normal(0, 3, COUNT), rng.integers(-40, 40, COUNT)),
        rng.uniform(0, 5, (2, COUNT)),
        rng.uniform(0, 1, (2, COUNT)) * np.finfo(dtype).tiny,
        # Powers over the whole range of results, which magnify any error in the logarithm.
        *((x, rng.uniform(-reach, reach, COUNT) / np.log(x)) for x in bases),
    ]
    return tuple(np.concatenate(samples, axis=1).astype(dtype))


def ulps(found, exact):
    """The error of each result. It is infinite for a wrong NaN, infinity or sign."""
    rounded = exact.astype(found.dtype)
    below_max = np.nextafter(np.finfo(found.dtype).max, found.dtype.type(0))
    error = abs(found - exact) / np.spacing(np.minimum(abs(rounded), below_max))
    error = np.where(np.isinf(rounded) & (found == rounded), 0, error)
    error = np.where(np.isnan(error) | (np.signbit(found) != np.signbit(exact)), np.inf, error)
    return np.where(np.isnan(exact) & np.isnan(found), 0, error)


def natively(f, *operands):
    return wg.prepare(f, *operands, backend="native")(*operands)


def assert_within_two_ulps(ufunc, found, *operands):
    assert found.dtype == operands[0].dtype
    errors = ulps(found, ufunc(*(x.astype(np.longdouble) for x in operands)))
    worst = np.argmax(errors)
    at = [x[worst] for x in operands]
    assert errors[worst] <= 2, f"{ufunc.__name__}{at} = {found[worst]}: {errors[worst]} ulps"


@pytest.fixture(params=["fused", "unfused"])
def multiply_add(request, monkeypatch):
    """Also compile as for a processor that rounds the product and the sum apart."""
    intrinsic = code.Value.intrinsic

    def unfused(a, name, *others):
        return a * others[0] + others[1] if name == "fmuladd" else intrinsic(a, name, *others)

    if request.param == "unfused":
        monkeypatch.setattr(code.Value, "intrinsic", unfused)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*UNARY, "power", "hypot"])
def test_accuracy(name, dtype, multiply_add):
    ufunc, rng = getattr(np, name), np.random.default_rng(0)
    operands = pairs(rng, dtype) if ufunc.nin == 2 else [arguments(rng, dtype)]
    assert_within_two_ulps(ufunc, natively(lambda *xs: ufunc(*xs), *operands), *operands)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 4, 8, 16])
def test_every_width(length, dtype):
    ufuncs = [getattr(np, name) for name in [*UNARY, "power", "hypot"]]

    def everything(x, y):
        # Slices of rows are not one run of memory, so the vectors are as long as a row.
        return [ufunc(*(x[:, :length], y[:, :length])[: ufunc.nin]) for ufunc in ufuncs]

    rng = np.random.default_rng(1)
    x = np.concatenate([edges(dtype), rng.choice(arguments(rng, dtype), 992)])
    operands = x, rng.permutation(x)
    results = natively(everything, *(np.tile(a.reshape(-1, length), 2) for a in operands))
    for ufunc, found in zip(ufuncs, results):
        assert_within_two_ulps(ufunc, found.ravel(), *operands[: ufunc.nin])


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_huge_angle_does_not_change_its_neighbours(dtype):
    x = np.random.default_rng(2).uniform(-9, 9, 512).astype(dtype)
    f = wg.prepare(lambda x: np.stack([np.sin(x), np.cos(x)]), x, backend="native")
    mixed = x.copy()
    mixed[::2] = 1e30
    np.testing.assert_array_equal(f(mixed)[:, 1::2], f(x)[:, 1::2])


@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_powers_are_exact(dtype, multiply_add):
    limit = 2 ** np.finfo(dtype).nmant
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) < limit]
    x, y, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(natively(lambda x, y: x**y, x, y), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_of_the_base_are_exact(dtype, multiply_add):
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    twos = np.ldexp(dtype(1), k)
    tens = np.array([10**n for n in range(23)], dtype)
    found = natively(lambda k, a, b: (np.exp2(k), np.log2(a), np.log10(b)), dtype(k), twos, tens)
    for result, expected in zip(found, (twos, k, np.arange(23))):
        np.testing.assert_array_equal(result, expected)
