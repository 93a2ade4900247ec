"""Every ufunc and operator against NumPy: promotion, special values and the keyword arguments."""

import operator

import numpy as np
import pytest

import wengert as wg
from wengert.library.arithmetic import UFUNCS
from wengert.library.ufuncs import FORMULAS

ELEMENTWISE = [u for u in FORMULAS if getattr(np, u.__name__, None) is u]
OPERATORS = [f for f in UFUNCS if f is not operator.matmul]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 40.0, 1e-310, -1e300, np.inf, -np.inf, np.nan]
SAMPLES = {
    "b": [False, True],
    "u": [0, 1, 2, 7, 200, 255],
    "i": [0, 1, -1, 2, -7, 100, -128],
    "f": REALS,
    "c": [0, 1, -2.5, 1j, 0.5 - 2j, -3 + 0.25j],
}
PAIRS = [
    ("f8", "f8"), ("f4", "f4"), ("f2", "f2"), ("c16", "c16"), ("i8", "i8"), ("i1", "i1"),
    ("u1", "u1"), ("?", "?"), ("f4", "i2"), ("f8", "i8"), ("u1", "i1"), ("u8", "i8"),
    ("c8", "f8"), ("?", "f4"), ("i4", "u1"),
]  # fmt: skip
WITH_PYTHON = [
    ("f4", 2.5), ("f4", -3), ("f4", 1j), ("f8", 1.5), ("i1", 3), ("i1", 2.5), ("u1", 300),
    ("u1", -1), ("?", 2), ("?", True),
]  # fmt: skip

pytestmark = [
    pytest.mark.parametrize("backend", ["numpy", "native"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Bitwise inversion"),
]


def sample(dtype):
    return np.array(SAMPLES[np.dtype(dtype).kind]).astype(dtype)


def every_pair(left, right):
    return [x.ravel() for x in np.meshgrid(sample(left), sample(right))]


def arity(function):
    return UFUNCS.get(function, function).nin


def calls(functions, **options):
    return {f.__name__: (lambda *args, f=f: f(*args[: arity(f)], **options)) for f in functions}


def differences(actual, expected):
    """Why a result is not NumPy's, or None if it is."""
    if isinstance(expected, tuple):
        return next(filter(None, map(differences, actual, expected)), None)
    a, e = np.asarray(actual), np.asarray(expected)
    if (type(actual), a.dtype, a.shape) != (type(expected), e.dtype, e.shape):
        return f"{type(actual)} {a.dtype} {a.shape}, not {type(expected)} {e.dtype} {e.shape}"
    wrong = a != e
    if e.dtype.kind in "fc":
        limits = np.finfo(e.dtype)
        wrong = ~np.isclose(a, e, 8 * limits.eps, limits.tiny, equal_nan=True)
    if e.dtype.kind == "c":  # Which parts of a complex infinity are NaN is not specified.
        wrong &= np.isfinite(a) | np.isfinite(e)
    return (
        f"{a[wrong][:3]}, not {e[wrong][:3]}, at {np.flatnonzero(wrong)[:3]}"
        if wrong.any()
        else None
    )


def assert_agree(functions, args, backend):
    """All functions that accept the arguments go into one program. The others must raise."""
    expected, errors = {}, {}
    for name, function in functions.items():
        try:
            expected[name] = function(*args)
        except (TypeError, ValueError, ArithmeticError) as error:
            errors[name] = type(error)
    accepted = [functions[name] for name in expected]
    found = wg.prepare(lambda *args: [f(*args) for f in accepted], *args, backend=backend)(*args)
    wrong = {name: differences(a, e) for a, (name, e) in zip(found, expected.items(), strict=True)}
    assert not {name: why for name, why in wrong.items() if why}
    for name, error in errors.items() if backend == "numpy" else ():
        with pytest.raises(error):
            wg.jit(functions[name], backend=backend)(*args)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_ufuncs_on_arrays(left, right, backend):
    functions = [u for u in ELEMENTWISE if left == right or u.nin == 2]
    assert_agree(calls(functions), every_pair(left, right), backend)


@pytest.mark.parametrize(("dtype", "number"), WITH_PYTHON)
def test_python_numbers_yield_to_arrays(dtype, number, backend):
    binary = calls(f for f in OPERATORS if arity(f) == 2)
    reflected = {f"r{name}": lambda a, b, f=f: f(b, a) for name, f in binary.items()}
    literal = {f"{name} literal": lambda a, _, f=f: f(a, number) for name, f in binary.items()}
    assert_agree(binary | reflected | literal, (sample(dtype), number), backend)


@pytest.mark.parametrize(
    "args",
    [
        (7, -2), (-7, 3), (0, 0), (2**40, 2**5), (-7.5, 2), (-8.0, 0.5), (1.5, 0.0), (1e200, 2.0),
        (True, True), (True, 2.5), (1 + 2j, 2), (2**53 + 1, 2.0**53), (np.float32(1.5), 2.0),
        (np.int8(7), 2), (np.float64(1), 0), (2.5, np.int16(2)), (np.True_, np.True_),
    ],
    ids=str,
)  # fmt: skip
def test_operators_on_scalars(args, backend):
    assert_agree(calls(OPERATORS), args, backend)


def test_dtype_selects_the_loop(backend):
    args = np.array([0.1, 0.7, 3.0]), np.array([3, 1, 2], np.int16)
    assert_agree(calls(ELEMENTWISE, dtype=np.float32), args, backend)


def test_out_and_where(backend):
    def filling(ufunc):
        def f(a, b, mask):
            outs = tuple(np.full((2, 4), 7, np.float32) for _ in range(ufunc.nout))
            returned = ufunc(*(a, b)[: ufunc.nin], out=outs, where=mask)
            assert (returned if ufunc.nout == 1 else returned[0]) is outs[0]
            return outs

        return f

    args = np.array([0.25, -0.5, 0.75, 2.0]), np.array([[2.0], [-3.0]]), np.arange(4) != 1
    functions = ELEMENTWISE if backend == "numpy" else [np.add, np.sqrt, np.less, np.divmod]
    assert_agree({u.__name__: filling(u) for u in functions}, args, backend)


def test_zeros_keep_their_sign(backend):
    # NumPy leaves open which of two equal zeros is the larger.
    functions = [u for u in ELEMENTWISE if "d" * u.nin + "->d" in u.types]
    functions = [u for u in functions if u not in (np.maximum, np.minimum, np.fmax, np.fmin)]

    def sign_of_zero(y):
        return np.signbit(y) & (y == 0)

    signs = {name: lambda *x, f=f: sign_of_zero(f(*x)) for name, f in calls(functions).items()}
    assert_agree(signs, every_pair("f8", "f8"), backend)
