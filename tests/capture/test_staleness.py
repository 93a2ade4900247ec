"""A prepared function does what the unprepared one would, whatever has changed since."""

import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.5, -1.5, 2.0])
GAIN = 2.0
POWER = 2
WEIGHTS = np.array([1.0, 2.0, 3.0])


def helper(x):
    return x


def reads_globals(x):
    return GAIN * np.sum(WEIGHTS * helper(x) ** POWER)


def programs(g):
    return len(g._captures.variants)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
def test_globals(monkeypatch):
    g = wg.prepare(wg.grad(reads_globals), X)
    changes = [("GAIN", 3.0), ("GAIN", 4.5), ("GAIN", 5), ("POWER", 3), ("WEIGHTS", np.ones(1))]
    for name, value in changes:
        monkeypatch.setitem(globals(), name, value)
        assert_allclose(g(X), GAIN * WEIGHTS * POWER * X ** (POWER - 1))
    monkeypatch.setitem(globals(), "helper", lambda x: 2 * x)
    assert_allclose(g(X), 5 * 24 * X**2)


def test_captured_array_is_read_at_each_call():
    data = np.arange(3.0)
    g = wg.prepare(wg.grad(lambda x: x @ np.exp(data)), X)
    data[1] = -4
    assert_allclose(g(X), np.exp(data))
    assert programs(g) == 1


def test_cells_lists_dicts_and_attributes():
    scale, terms, table = 1.0, [1.0, 2.0], {"k": 1.0}
    settings = types.SimpleNamespace(inner=types.SimpleNamespace(on=True))

    def f(x):
        return scale * sum(terms) * table.get("k", 7.0) * (x if settings.inner.on else -x)

    g = wg.prepare(wg.grad(f), 1.0)
    scale = 2.0
    assert g(1.0) == f(1.0) == 6
    for change in [
        lambda: terms.__setitem__(0, 5.0),
        lambda: terms.append(1),
        lambda: table.update(k=0.25),
        lambda: table.clear(),
        lambda: setattr(settings, "inner", types.SimpleNamespace(on=False)),
    ]:
        change()
        assert g(1.0) == f(1.0)


def test_classes_methods_and_defaults():
    class Base:
        rate = 1.0

        def law(self, x, k=1.0):
            return self.rate * k * x

    class Model(Base):
        pass

    model = Model()
    g = wg.prepare(wg.grad(lambda x: model.law(x)), 1.0)
    for change in [
        lambda: setattr(Base, "rate", 2.0),
        lambda: setattr(Model, "rate", 3.0),
        lambda: setattr(model, "rate", 4.0),
        lambda: setattr(Base.law, "__defaults__", (5.0,)),
        lambda: setattr(Model, "law", lambda self, x: 6 * x),
    ]:
        change()
        assert g(1.0) == model.law(1.0)


def test_the_prepared_functions_own_defaults():
    def f(x, k=2.0, *, m=3.0):
        return k * m * x

    g = wg.prepare(wg.grad(f), 1.0)
    f.__defaults__, f.__kwdefaults__ = (5.0,), {"m": 7.0}
    assert g(1.0) == 35


def test_direct_calls_share_captures_and_not_values():
    def scaled(k):
        return lambda x: k * x**2

    assert [wg.grad(scaled(k))(1.0) for k in (1.0, 2.0, 3, 4, 5, 6)] == [2, 4, 6, 8, 10, 12]


def test_branches_indices_and_counts_need_one_program():
    def f(x, k):
        chosen = x[x > 0]
        return (np.sum(chosen**2) if x[0] > 0 else -x[0]) + x[k[0]]

    g = wg.prepare(wg.grad(f), X, np.array([0]))
    assert_allclose(g(X, np.array([1])), [1, 1, 4])
    assert_allclose(g(np.abs(X), np.array([-1])), [1, 3, 5])
    assert_allclose(g(-np.abs(X), np.array([0])), [0, 0, 0])
    assert programs(g) == 1


def test_integer_arguments_become_inputs():
    def f(x, steps):
        for _ in range(steps):
            x = 0.5 * x
        return x

    g = wg.prepare(wg.grad(f), 1.0, 5)
    assert [g(1.0, n) for n in range(40)] == [0.5**n for n in range(40)]
    assert programs(g) <= 3


def test_one_warning_names_the_line_that_keeps_failing():
    def f(x):
        table = {k: k * x for k in range(40)}
        return table[int(x)]

    g = wg.prepare(wg.grad(f), 0.5, backend="numpy")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [g(k + 0.5) for k in range(30)] == list(range(30))
    assert [w.category for w in caught] == [wg.RetraceWarning]
    assert "table[int(x)]" in str(caught[0].message)


def test_arguments_that_alias():
    def f(x, scratch, data):
        scratch[:2] = x[:2]
        return np.sum(data**2)

    g = wg.prepare(wg.grad(f), X, np.zeros(3), np.ones(3))
    assert_allclose(g(X, np.zeros(3), np.ones(3)), 0)
    same = np.ones(3)
    assert_allclose(g(X, same, same), [1, -3, 0])
    assert_allclose(same, [0.5, -1.5, 1])
    base = np.ones(4)
    assert_allclose(g(X, base[:3], base[1:]), [0, -3, 0])
    assert_allclose(base, [0.5, -1.5, 1, 1])
    assert_allclose(g(X, np.zeros(3), np.ones(3)), 0)


def test_objects_that_alias():
    def f(x, a, b):
        a.value = 2 * x
        return b.value * x

    a, b = types.SimpleNamespace(value=1.0), types.SimpleNamespace(value=1.0)
    g = wg.prepare(wg.grad(f), 3.0, a, b)
    assert (g(3.0, a, b), g(3.0, a, a), g(3.0, a, b)) == (1, 12, 1)


def test_a_view_kept_on_self_stays_a_view():
    class Grid:
        cells = None

        def __call__(self, x):
            if self.cells is None:
                self.cells = np.zeros(5)
                self.inside = self.cells[1:-1]
            self.inside += x
            return np.sum(self.cells**2)

    grid = Grid()
    g = wg.prepare(wg.grad(grid), X)
    for call in (1, 2, 3):
        assert_allclose(g(X), 2 * call * X)
        assert_allclose(grid.cells[1:-1], call * X)


class Memoised:
    last = result = None

    def __call__(self, x):
        if self.last is None or not np.all(x == self.last):
            self.last, self.result = np.copy(x)[()], np.sum(x**2)
        return self.result


@pytest.mark.parametrize("x", [X, 2.0])
@pytest.mark.parametrize("wrap", [lambda g, x: g, wg.prepare])
def test_a_stored_result_is_never_a_zero_derivative(wrap, x):
    g = wrap(wg.grad(Memoised()), x)
    assert_allclose(g(x), 2 * x)
    with pytest.raises(wg.TraceError, match="memoised"):
        g(x)
    assert_allclose(g(x + 1), 2 * x + 2)


MEMOS = {
    "global": """
last = result = None
def store(x):
    global last, result
    last, result = x * 1, np.sum(x**2)
def f(x, cache):
    if not np.array_equal(x, last):
        store(x)
    return result
""",
    "argument": """
def f(x, cache):
    if "x" not in cache or not np.allclose(x, cache["x"]):
        cache.update(x=x * 1, y=np.sum(x**2))
    return cache["y"]
""",
    "distance": """
def f(x, cache):
    if "x" not in cache or np.max(np.abs(x - cache["x"])) > 1e-12:
        cache["x"], cache["y"] = x * 1, np.sum(x**2)
    return cache["y"]
""",
}


@pytest.mark.parametrize("x", [X, 2.0])
@pytest.mark.parametrize("place", MEMOS)
def test_a_memo_is_found_wherever_it_is_kept(place, x):
    namespace, cache = {"np": np}, {}
    exec(MEMOS[place], namespace)
    namespace["f"](x, cache)
    with pytest.raises(wg.TraceError, match="memoised"):
        wg.grad(namespace["f"])(x, cache)


def test_a_comparison_with_a_constant_is_no_memo():
    centre = np.array([0.5, -1.5, 2.0])

    def f(x):
        is_near = np.linalg.norm(x - centre) < 1 and x[2] == GAIN
        return np.sum(x**2) if is_near else 0.0

    assert_allclose(wg.grad(f)(X), 2 * X)


@pytest.mark.parametrize("key", [lambda x: x.tobytes(), tuple, str, lambda x: float(x[0])])
def test_a_cache_keyed_by_the_input_is_refused(key):
    cache = {}

    def f(x):
        if key(x) not in cache:
            cache[key(x)] = np.sum(x**2)
        return cache[key(x)]

    f(X)
    with pytest.raises(wg.TraceError):
        wg.grad(f)(X)


def test_callable_objects_of_one_class_keep_their_own_rules():
    import scipy.fft

    def jacobian_of(transform):
        return wg.jacobian(lambda x: transform(x).real)(np.ones(3))

    for transform in (scipy.fft.fft, scipy.fft.ifft):
        np.testing.assert_allclose(jacobian_of(transform), transform(np.eye(3)).real)


def test_the_shape_of_an_opaque_result_is_checked_even_if_its_contents_are_unused():
    g = wg.prepare(lambda x, y: len(np.setxor1d(x, y)) * x.sum(), np.ones(3), np.ones(3))
    assert g(np.arange(3.0), np.ones(3)) == 6


@pytest.mark.parametrize(
    "key", [lambda x: round(x[0], 8), lambda x: tuple(x.round(8)), lambda x: x.round(8).tobytes()]
)
def test_a_memo_with_a_rounded_key_is_found(key):
    def f(x, cache):
        if key(x) not in cache:
            cache[key(x)] = np.sum(x**2)
        return cache[key(x)]

    cache = {}
    assert_allclose(wg.grad(f)(X, cache), 2 * X)
    with pytest.raises(wg.TraceError, match="memoised"):
        wg.grad(f)(X, cache)


def test_a_table_that_is_only_read_is_no_memo():
    table = {0.5: 3.0}
    assert wg.grad(lambda t: t * table[round(t, 1)])(0.52) == 3
