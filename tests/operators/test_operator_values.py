"""The containers, dtypes and conventions of arguments and results."""

import collections
import dataclasses
import functools

import numpy as np
import pytest
from tree_checks import Layer, Point, assert_same, normal

import wengert as wg

X, V = normal(3), normal(3, seed=1)
Z, U, C = (normal(*shape, seed=k, dtype=complex) for k, shape in enumerate([(3,), (3,), (3, 3)]))
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
MODES = ["forward", "reverse"]


def squared_norm(x):
    return np.sum((x * np.conj(x)).real)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_derivative_has_the_dtype_of_its_value(run, dtype):
    x = normal(2, 3, dtype=dtype)
    assert_same(run(wg.grad(squared_norm), x), 2 * x)
    assert_same(run(wg.grad(squared_norm), x[0, 0]), 2 * x[0, 0])
    assert_same(run(wg.hvp(squared_norm), x, np.ones((2, 3))), np.full_like(x, 2))


@pytest.mark.parametrize("mode", MODES)
def test_mixed_precisions(mode):
    x = X.astype(np.float32)
    assert_same(wg.jacobian(lambda x: V * x, mode=mode)(x), np.diag(V).astype(np.float32))
    assert_same(wg.pushforward(lambda x: V * x)(x, np.ones(3)), V)
    assert_same(wg.pullback(lambda x: V * x)(x, np.ones(3)), V.astype(np.float32))
    assert_same(wg.derivative(lambda t: V * t)(np.float32(2)), V)


def test_scalars_stay_scalars_and_arrays_stay_arrays(run):
    assert isinstance(run(wg.grad(np.sin), 0.5), float)
    assert type(run(wg.grad(np.sin), np.float32(0.5))) is np.float32
    assert type(run(wg.grad(np.sin), np.array(0.5))) is np.ndarray


@pytest.mark.parametrize(
    "x",
    [
        normal(4, 6)[::2, ::-3],
        normal(3, 2).T,
        np.broadcast_to(X, (2, 3)),
        normal(2, 3).astype(">f8"),
    ],
    ids=["steps", "transposed", "broadcast", "big-endian"],
)
def test_any_strides(run, x):
    assert_same(run(wg.grad(lambda x: np.sum(x**3)), x), 3 * x**2)


def test_containers(run):
    def f(p):
        (a, b), [point], layer = p["pair"], p["points"], p["layer"]
        return a * b + point.count * point.position.sum() + layer.weight @ X + layer.bias**2

    p = {"pair": (2.0, 3.0), "points": [Point(X, 4)], "layer": Layer(V, 1.5, "top"), "on": True}
    expected = {
        "pair": (3.0, 2.0),
        "points": [Point(np.full(3, 4.0), None)],
        "layer": Layer(X, 3.0, None),
        "on": None,
    }
    assert_same(run(wg.grad(f), p), expected)


def test_containers_as_results_and_directions(run):
    def f(layer):
        return [Point(layer.weight * layer.bias, 7), None]

    layer = Layer(X, 2.0, "top")
    pushed = run(wg.value_and_pushforward(f), layer, Layer(V, 1.0))
    assert_same(pushed, (f(layer), [Point(2 * V + X, None), None]))
    assert_same(run(wg.pullback(f), layer, [Point(V, None), None]), Layer(2 * V, X @ V))


def test_kinds_of_dict():
    ordered = collections.OrderedDict(b=1.0, a=2.0)
    assert_same(wg.grad(lambda p: p["a"] * p["b"])(ordered), collections.OrderedDict(b=2.0, a=1.0))
    counts = collections.defaultdict(float, a=2.0)
    assert dict(wg.grad(lambda p: p["a"] ** 2 + p["absent"])(counts)) == {"a": 4.0}
    assert dict(counts) == {"a": 2.0}


def test_subclasses_keep_their_attributes():
    class Options(dict):
        def __init__(self, **entries):
            super().__init__(entries)
            self.__dict__ = self

    class Terms(list):
        pass

    terms = Terms([2.0])
    terms.power = 3
    assert wg.grad(lambda p: p.a**2)(Options(a=2.0)) == {"a": 4.0}
    assert wg.prepare(wg.grad(lambda p: p.a**2), Options(a=2.0))(Options(a=3)) == {"a": 6.0}
    assert wg.grad(lambda p: p[0] ** p.power)(terms) == [12.0]


def test_attributes_that_are_not_fields():
    @dataclasses.dataclass
    class Circle:
        radius: float

        def __post_init__(self):
            self.diameter = 2 * self.radius

    assert wg.grad(lambda c: c.radius * c.diameter)(Circle(3.0)).radius == 6.0
    assert wg.grad(lambda r: r * wg.stop_gradient(Circle(r)).diameter)(3.0) == 6.0
    assert_same(vars(wg.vmap(Circle)(X)), {"radius": X, "diameter": 2 * X})
    assert_same(wg.vmap(lambda c: c.radius + c.diameter)(Circle(X)), 3 * X)


def test_a_field_that_is_reached_by_another_attribute(run):
    @dataclasses.dataclass
    class Pair:
        a: np.ndarray
        b: np.ndarray

        def __post_init__(self):
            self.both = [self.a, self.b]

    assert_same(run(wg.grad(lambda p: np.dot(*p.both)), Pair(X, V)), Pair(V, X))


def test_a_dataclass_is_rebuilt_without_running_its_checks():
    @dataclasses.dataclass(slots=True)
    class Positive:
        value: float

        def __post_init__(self):
            assert self.value > 0

    assert wg.grad(lambda p: -3 * p.value)(Positive(1.0)).value == -3.0


def test_a_cached_property_does_not_hide_a_field():
    @dataclasses.dataclass
    class Circle:
        radius: float

        @functools.cached_property
        def area(self):
            return np.pi * self.radius**2

    circle = Circle(2.0)
    assert circle.area == 4 * np.pi
    assert_same(wg.grad(lambda c: c.area)(circle).radius, 4 * np.pi)


def test_integers_as_people_type_them(run):
    assert_same(run(wg.grad(lambda x: x**-2), 2), -0.25)
    assert_same(run(wg.grad(lambda x: np.sum(x**3)), np.array([1, 2])), np.array([3.0, 12.0]))
    assert_same(run(wg.grad(lambda x: x[0] * x[1]), [1, 2.5]), [2.5, 1.0])
    assert_same(run(wg.grad(lambda x: x[0] * x[1]), [10**23, 2]), [2.0, 1e23])
    assert_same(run(wg.pushforward(np.sin), X, [1, 0, 0]), np.cos(X) * [1, 0, 0])
    assert_same(run(wg.derivative(lambda t: t**3, 2), 2), 12.0)


def test_integer_fields_are_constants(run):
    def f(p):
        return sum(p["x"][p["picks"]].sum() for _ in range(p["n"]))

    found = run(wg.grad(f), {"x": X, "picks": np.array([0, 0, 2]), "n": 3})
    assert_same(found, {"x": np.array([6.0, 0.0, 3.0]), "picks": None, "n": None})


def test_a_constant_function_has_zero_derivatives(run):
    assert_same(run(wg.grad(lambda x: 1), X), np.zeros(3))
    assert_same(run(wg.hessian(np.sum), X), np.zeros((3, 3)))


def test_complex_gradient_is_by_the_real_part_plus_i_times_by_the_imaginary(run):
    assert_same(run(wg.grad(lambda z: 2 * z.real + 3 * z.imag), 1 + 1j), 2 + 3j)
    assert_same(run(wg.grad(lambda z: (U @ z).real), Z), U.conj())


def test_complex_products(run):
    def f(z):
        return C @ z**2

    jacobian = C * 2 * Z
    assert_same(run(wg.pushforward(f), Z, U), jacobian @ U)
    assert_same(run(wg.pullback(f), Z, U), jacobian.conj().T @ U)
    assert_same(run(wg.pushforward(np.conj), Z, U), U.conj())
    assert_same(run(wg.pullback(lambda x: C @ x), X, U), (C.conj().T @ U).real)
    assert_same(run(wg.hvp(lambda z: squared_norm(C @ z)), Z, U), 2 * C.conj().T @ C @ U)
    assert_same(run(wg.derivative(lambda z: z**3, 2), 1 + 2j), 6 + 12j)


@pytest.mark.parametrize("mode", MODES)
def test_complex_jacobians(run, mode):
    assert_same(run(wg.jacobian(lambda z: C @ np.exp(z), mode=mode), Z), C * np.exp(Z))
    assert_same(run(wg.jacobian(lambda x: C @ x, mode=mode), X), C)
    assert_same(run(wg.jacobian(lambda z: (C @ z).real, mode=mode), Z), C.conj())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("other", [0.0, 1e10])
def test_no_complex_jacobian_is_given_for_a_function_that_is_not_holomorphic(mode, other):
    with pytest.raises(wg.TraceError, match="not holomorphic"):
        wg.jacobian(lambda z: np.array([other * z[0], np.conj(z[1])]), mode=mode)(Z)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.abs(x).sum(), [0.0, -2.0], [0.0, -1.0]),
        (np.linalg.norm, [0.0, 0.0], [0.0, 0.0]),
        (np.std, [1.0, 1.0], [0.0, 0.0]),
        (np.max, [3.0, 1.0, 3.0], [0.5, 0.0, 0.5]),
        (lambda x: np.maximum(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
        (lambda x: np.sqrt(x)[1], [0.0, 4.0], [0.0, 0.25]),
        (lambda x: np.sqrt(x)[x > 0].sum(), [0.0, 4.0], [0.0, 0.25]),
        (lambda x: np.sum(0 * np.sqrt(x)), [0.0, 4.0], [0.0, 0.0]),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_kinks_and_discarded_values(f, x, expected, mode):
    assert_same(wg.jacobian(f, mode=mode)(np.array(x)), np.array(expected))


def test_a_zero_in_a_seed_discards_its_entry(run):
    x, seed, expected = np.array([0.0, 4.0]), np.array([0.0, 1.0]), np.array([0.0, 0.25])
    assert_same(run(wg.pushforward(np.sqrt), x, seed), expected)
    assert_same(run(wg.pullback(np.sqrt), x, seed), expected)
    assert_same(wg.vjp(np.sqrt, x)[1](seed), (expected,))
    assert_same(wg.linearize(np.sqrt, x)[1](seed), expected)


def test_zero_times_infinity_stays_nan_otherwise(run):
    assert np.isnan(run(wg.grad(lambda x: np.sqrt(x) ** 2), np.float64(0)))


def arrays_in(tree):
    return [a for x in tree for a in arrays_in(x)] if isinstance(tree, tuple) else [tree]


@pytest.mark.parametrize("backend", [None, "numpy", "native"])
@pytest.mark.parametrize(
    "g",
    [
        wg.grad(lambda x, y: np.sum(x + y), (0, 1)),
        wg.grad(lambda x, y: x @ y, (0, 1)),
        wg.grad(lambda x, y: X @ V),
        wg.value_and_jacobian(lambda x, y: (x, x[::-1], y, V)),
        wg.value_and_pushforward(lambda x: (x, x)),
        wg.value_and_pullback(lambda x: x),
        wg.value_and_pullback(lambda x: x.reshape(3)[::-1]),
        wg.vmap(lambda x, y: (x, x, 1.0)),
    ],
)
def test_results_belong_to_the_caller(g, backend):
    x, y = X.copy(), V.copy()
    g = wg.prepare(g, x, y, backend=backend) if backend else g
    first, second = arrays_in(g(x, y)), arrays_in(g(x, y))
    expected, others = [array.copy() for array in first], [x, y, X, V]
    for array in first + second:
        assert type(array) is np.ndarray
        assert not any(np.shares_memory(array, other) for other in others)
        others.append(array)
        array.flat[0] = np.nan
        assert np.isnan(array).sum() == 1  # Its entries have memory of their own.
    assert_same(arrays_in(g(x, y)), expected)
