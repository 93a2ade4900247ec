"""Each native formula against NumPy, on every pair of awkward values."""

import itertools

import numpy as np
import pytest

from wengert.backends.native import arithmetic, compile_program
from wengert.ir import ArrayType, build
from wengert.primitives import transcendental  # noqa: F401  (it adds to the table)
from wengert.primitives.elementwise import ELEMENTWISE, convert

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BINARY = """add subtract multiply divide floor_divide remainder fmod maximum minimum equal not_equal
    less less_equal bitwise_and bitwise_or bitwise_xor left_shift right_shift complex copysign
    nextafter logaddexp power hypot arctan2""".split()
# Where a zero's sign varies with the processor, or is not defined by NumPy.
EITHER_ZERO = {"maximum", "minimum"}
# NumPy has no loops for these, or gives them another dtype.
NOT_BOOLEAN = "subtract negative sign floor_divide remainder fmod left_shift right_shift".split()


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, info.bits - 1, info.bits, info.bits + 1]
        values = {*small, *(-n for n in small), info.min, info.min + 1, info.max - 1, info.max}
        return np.array(sorted(n for n in values if n >= info.min), dtype)
    info = np.finfo(dtype)
    overflow = np.log(info.max)
    if dtype.kind == "c":
        parts = np.array([0, -0.0, 1, -2.5, overflow + 0.125, np.inf, -np.inf, np.nan], info.dtype)
        return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2.5, 3, 40, 1 / info.eps]
    sizes += [info.max, np.inf, np.nan]
    return np.array([*sizes, *(-size for size in sizes)], dtype)


def run(body, *operands):
    types = [ArrayType(x.shape, x.dtype) for x in operands]
    return compile_program(build(types, body))(*operands)


def mismatches(found, expected, signed_zeros):
    if expected.dtype.kind not in "fc":
        return found != expected
    info = np.finfo(expected.dtype)
    close = abs(found - expected) <= 8 * (info.eps * abs(expected) + info.smallest_subnormal)
    if expected.dtype.kind == "c":  # A NaN in either part makes the whole number undefined.
        parts = [mismatches(part(found), part(expected), False) for part in (np.real, np.imag)]
        undefined = np.isnan(found) & np.isnan(expected)
        return (parts[0] | parts[1]) & ~undefined & ~(close & np.isfinite(expected))
    same = (found == expected) | (close & np.isfinite(expected))
    if signed_zeros:
        same &= np.signbit(found) == np.signbit(expected)
    return ~same & ~(np.isnan(found) & np.isnan(expected))


@pytest.mark.parametrize("dtype", list(map(np.dtype, "?bBhiIlLfdFD")), ids=str)
def test_formulas_match_numpy(dtype):
    names = [name for name in ELEMENTWISE if arithmetic.has_formula(name, dtype)]
    names = [n for n in names if n != "select" and (dtype.kind != "b" or n not in NOT_BOOLEAN)]
    pair = [np.array(x) for x in zip(*itertools.product(awkward(dtype), repeat=2))]

    def each(apply, a, b):
        return [apply(ELEMENTWISE[n], (a, b) if n in BINARY else (a,)) for n in names]

    found = run(lambda a, b: each(lambda primitive, xs: primitive(*xs), a, b), *pair)
    expected = each(lambda primitive, xs: primitive.evaluate(*xs), *pair)
    wrong = []
    for name, ours, numpys in zip(names, found, expected):
        assert ours.dtype == numpys.dtype, name
        differs = mismatches(ours, numpys, name not in EITHER_ZERO)
        if name == "gammaln":  # SciPy overflows at subnormals, and has its own sign at -inf.
            differs &= (abs(pair[0]) >= np.finfo(dtype).tiny) & (pair[0] != -np.inf)
        for k in np.flatnonzero(differs)[:3]:
            wrong.append(f"{name}({pair[0][k]}, {pair[1][k]}) = {ours[k]}, not {numpys[k]}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", list(map(np.dtype, "?bBiIlLfdD")), ids=str)
def test_conversions_match_numpy(source):
    x, targets = np.tile(awkward(source), 6), list(map(np.dtype, "?bBiIlLfdFD"))
    for target, found in zip(targets, run(lambda x: [convert(x, t) for t in targets], x)):
        defined = np.full(x.shape, True)
        # C leaves the others to the processor, which we follow for the type of an index.
        if source.kind in "fc" and target.kind in "iu" and target != np.int64:
            info = np.iinfo(target)
            defined = (x.real >= info.min) & (x.real < info.max)
        np.testing.assert_array_equal(found[defined], x.astype(target)[defined], strict=True)
