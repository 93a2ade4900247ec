"""Outside objects that Python's protocols reach: a change to one is seen by the next call.

Each scenario returns a function and a change. One copy of it runs plain, and another jitted.
"""

import collections
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import types

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.signal
import scipy.stats
from python_checks import POINTS, Table, assert_same

import wengert as wg

scenario = Table()


def _reading(read):
    """A scenario in which `read(x, rows)` looks into nested lists."""

    def make():
        rows = [[1.0, 2.0], [3.0, 4.0]]
        return lambda x: read(x, rows), lambda: rows[0].__setitem__(0, rows[0][0] + 2)

    make.__name__ = f"rows_at_line_{read.__code__.co_firstlineno}"
    return make


scenario += map(
    _reading,
    [
        lambda x, rows: {"a": rows} == {"a": [[1.0, 2.0], [3.0, 4.0]]},
        lambda x, rows: (rows[0],) < ([2.0],),
        lambda x, rows: rows.count([1.0, 2.0]),
        lambda x, rows: tuple(rows).count([1.0, 2.0]),
        lambda x, rows: [0.0].__add__(rows[0]),
        lambda x, rows: list(itertools.starmap(lambda a, b: a * b, rows)),
        lambda x, rows: list(itertools.chain.from_iterable(rows)),
        lambda x, rows: list(itertools.accumulate(rows)),
        lambda x, rows: len(list(itertools.groupby([rows[0], [1.0, 2.0]]))),
        lambda x, rows: heapq.heappushpop([[2.0]], rows[0]),
        lambda x, rows: dict(collections.defaultdict(float, rows)),
        lambda x, rows: list(collections.deque(iterable=rows[0])),
        lambda x, rows: sorted({0.0}.union(rows[0])),
        lambda x, rows: list(dict.fromkeys(rows[0])),
        lambda x, rows: copy.deepcopy(rows),
        lambda x, rows: f"{rows} {types.SimpleNamespace(a=rows)}",
    ],
)


@scenario
def method_of_an_enum():
    scale = [1.0]

    class Law(enum.Enum):
        LINEAR = 1

        def apply(self, x):
            return x * scale[0]

        @property
        def scale(self):
            return scale[0]

        def __mul__(self, other):
            return scale[0] * other

    law = Law.LINEAR
    return lambda x: (law.apply(x), law.scale, law * 2), lambda: scale.insert(0, scale[0] + 1)


@scenario
def metaclass():
    scale = [1.0]

    class Meta(type):
        @property
        def factor(cls):
            return scale[0]

        def __call__(cls):
            return super().__call__()

        def __getitem__(cls, key):
            return scale[key]

    class Thing(metaclass=Meta):
        def __init__(self):
            self.value = scale[0]

    return lambda x: (Thing.factor, Thing().value, Thing[0]), lambda: scale.insert(0, scale[0] + 1)


@scenario
def dictionary_of_a_class():
    class Constants:
        g = 1.0

    return lambda x: x * vars(Constants)["g"], lambda: setattr(Constants, "g", Constants.g + 1)


@scenario
def class_made_by_exec():
    space = {}
    exec("class Constants:\n    g = 1.0", space)
    cls = space["Constants"]
    return lambda x: x * cls.g, lambda: setattr(cls, "g", cls.g + 1)


@scenario
def partial_of_a_partial():
    weights = [1.0]
    inner = functools.partial(lambda w, a, v: w[0] * a * v, weights)
    return lambda x: functools.partial(inner, 2.0)(x), lambda: weights.insert(0, weights[0] + 1)


@scenario
def default_factory():
    start = [1.0]
    record = dataclasses.make_dataclass(
        "Record", [("a", float, dataclasses.field(default_factory=lambda: start[0]))]
    )

    def function(x):
        return record().a, dataclasses.fields(record)[0].default_factory()

    return function, lambda: start.insert(0, start[0] + 1)


@scenario
def text_of_an_object():
    settings = dataclasses.make_dataclass("Settings", ["a"])(1)
    return lambda x: f"{settings}", lambda: setattr(settings, "a", settings.a + 1)


@scenario
def subclass_of_list_as_an_array():
    class Weights(list):
        pass

    weights = Weights([1.0, 2.0, 3.0, 4.0])
    return lambda x: (x * weights, np.dot(weights, x)), weights.reverse


@scenario
def namespaces_that_are_compared():
    a, b = types.SimpleNamespace(v=1), types.SimpleNamespace(v=1)
    return lambda x: a == b, lambda: setattr(b, "v", 1 - b.v)


@scenario
def module_with_a_fallback():
    module, values = types.ModuleType("constants"), {"g": 1.0}
    module.__getattr__ = lambda name: values[name]
    return lambda x: x * module.g, lambda: values.update(g=values["g"] + 1)


@scenario
def new_overload():
    generic, factors = functools.singledispatch(lambda v: v), itertools.count(2)

    def change():
        generic.register(np.ndarray, functools.partial(np.multiply, next(factors)))

    return generic, change


@scenario
def cache_that_reads_what_the_function_wrote():
    state = types.SimpleNamespace(scale=0.0)
    scaled = functools.cache(lambda n: n * state.scale)

    def function(x):
        state.scale = x[0]
        return scaled(2)

    return function, scaled.cache_clear


@scenario
def ufunc_that_reads_what_the_function_wrote():
    state = types.SimpleNamespace(scale=0.0)
    scaled = np.frompyfunc(lambda v: v * state.scale, 1, 1)

    def function(x):
        state.scale = x[0]
        return scaled(2.0)

    return function, lambda: None


@scenario
def containers_that_the_function_changes():
    window, heap = collections.deque(maxlen=2), []
    counts, recent = collections.Counter(), collections.OrderedDict(a=1, b=2)

    def function(x):
        window.append(x[0])
        heapq.heappush(heap, x[1])
        counts.update("ab")
        recent.move_to_end(next(iter(recent)))
        return list(window), list(heap), dict(counts), list(recent)

    return function, lambda: counts.update("a")


@scenario
def bytes_that_the_function_makes():
    def function(x):
        flags = bytearray(1)
        flags[0] += 1
        flags.append(int(x[2]))
        return list(flags)

    return function, lambda: None


@scenario
def error_in_a_callback():
    calls = []

    def callback(row):
        calls.append(len(calls))
        raise KeyError

    def function(x):
        try:
            return np.apply_along_axis(callback, 0, x)
        except KeyError:
            return len(calls)

    return function, lambda: None


class Fit(collections.namedtuple("Fit", "slope")):
    """A tuple with a `__dict__`, as SciPy's results are."""


@scenario
def attributes_of_a_tuple():
    fit = Fit(2.0)
    fit.error, fit.last = 0.5, 0.0

    def function(x):
        before, fit.last = fit.last, x[0]
        return fit.slope * fit.error * x + before

    return function, lambda: setattr(fit, "error", fit.error + fit.last)


@scenario
def array_that_a_library_object_holds():
    matrix = np.eye(4)
    system = scipy.signal.StateSpace(matrix, matrix, matrix, matrix)

    def function(x):
        before = system.A
        matrix[0] += x
        return before @ x, system.B @ x

    return function, lambda: None


@scenario
def array_under_another_class():
    plain = np.ones(4)
    records = plain.view([("a", float)])

    def function(x):
        records["a"] = x
        return plain * x

    return function, lambda: None


@scenario
def own_array_under_another_class():
    def function(x):
        y = 2 * x
        y.view([("a", float)])[1] = (7.0,)
        return y

    return function, lambda: None


@scenario
def library_that_fails_after_a_callback():
    calls = []

    def callback(a, axis):
        calls.append(axis)
        return 0 * a.sum()

    def function(x):
        try:
            return np.apply_over_axes(callback, np.outer(x, x), [0])
        except ValueError:
            return len(calls)

    return function, lambda: None


@scenario
def library_object_changed_by_an_unbound_method():
    spline = scipy.interpolate.CubicSpline([0.0, 1.0, 2.0], [0.0, 1.0, 0.0])

    def function(x):
        before = spline(x)
        scipy.interpolate.PPoly.extend(spline, np.ones((4, 1)), spline.x[-1:] + 1)
        return before + spline(x + 2)

    return function, lambda: None


@scenario.each()
@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
def test_change_is_seen(function):
    def history(wrap):
        f, change = function()
        f, results = wrap(f), []
        for x in (*POINTS, *POINTS):
            results.append(copy.deepcopy(f(x)))
            change()
        return results

    assert_same(history(lambda f: wg.jit(f, backend="numpy")), history(lambda f: f))


def test_derivative_through_a_callback_in_a_library_object_is_refused():
    state = types.SimpleNamespace(scale=0.0)
    solver = scipy.integrate.RK23(lambda t, y: [state.scale], 0, [0.0], 1)

    def function(x):
        state.scale = x
        return 2 * solver.fun_single(0, [0.0])[0]

    assert wg.jit(function, backend="numpy")(3.0) == 6.0
    with pytest.raises(wg.TraceError):
        wg.grad(function)(4.0)


def test_compiled_code_sees_the_memory_order():
    def function(a):
        return a.tobytes("A"), (2 * a.T).tobytes("A")

    jitted, a = wg.jit(function, backend="numpy"), POINTS[0].reshape(2, 2)
    for given in (np.asfortranarray(a), a):
        assert jitted(given) == function(given)


def test_a_tuple_keeps_its_attributes():
    def function(x):
        fit = Fit(x[0])
        fit.error = x[1]
        for _ in range(20):
            error, fit = fit.error, Fit(np.sin(fit.slope + fit.error))
            fit.error = error / 2
        return copy.deepcopy(fit)

    found, expected = wg.jit(function, backend="numpy")(POINTS[0]), function(POINTS[0])
    assert_same((found, vars(found)), (expected, vars(expected)))
    _, aux = wg.grad(lambda x: (x[0], function(x)), has_aux=True)(POINTS[0])
    assert_same(vars(aux), vars(expected))


@pytest.mark.filterwarnings("error")
def test_made_up_arguments_cause_no_warning():
    def function(x):
        total = 0.0
        for k in range(20):
            total += scipy.stats.spearmanr(x, x**k + x)[0]
        return total

    assert_same(wg.jit(function, backend="numpy")(POINTS[0]), function(POINTS[0]))


def test_tracing_leaves_nothing_in_a_librarys_own_cache():
    def function(x):
        # SciPy keeps what it finds here in a dict, under the arrays' dtypes and the names.
        (norm,) = scipy.linalg.get_blas_funcs(("nrm2", "asum", "nrm2"), (x,))[:1]
        return norm(x)

    wg.jit(function, backend="numpy")(POINTS[0])
    np.testing.assert_allclose(wg.grad(function)(np.float32([3, 4])), [0.6, 0.8], rtol=1e-6)
    for dtype in (np.float32, np.float64):
        assert function(np.array([3.0, 4.0], dtype)) == 5.0


def test_memo_that_compares_tuples_is_refused():
    class Memo:
        key = value = None

        def __call__(self, x):
            if tuple(x) != self.key:
                self.key, self.value = tuple(x), np.sum(x**2)
            return self.value

    memo = Memo()
    memo(POINTS[0])
    with pytest.raises(wg.TraceError, match="memoised"):
        wg.grad(memo)(POINTS[0])
