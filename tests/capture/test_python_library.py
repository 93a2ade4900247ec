"""The standard library, and the parts of NumPy and SciPy that call or hold Python objects."""

import bisect
import collections
import contextlib
import copy
import enum
import functools
import heapq
import itertools
import json
import logging
import operator
import re
import statistics
import sys
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
from python_checks import POINTS, Table, check, check_refused

import wengert as wg

case, refused = Table(), Table()
Side = enum.Enum("Side", "LEFT RIGHT")


@case
def iteration_tools(x):
    first, second = itertools.tee(x)
    return [
        list(items)
        for items in (
            itertools.chain(x, [1.0]),
            itertools.chain.from_iterable([x, (v * v for v in x)]),
            itertools.accumulate(x),
            itertools.accumulate(x, lambda a, b: a * b, initial=2.0),
            itertools.combinations(x, 2),
            itertools.permutations(x[:2]),
            itertools.product(x[:2], Side),
            itertools.pairwise(x),
            itertools.starmap(operator.mul, zip(first, second)),
            itertools.islice(itertools.cycle(x), 1, 7, 2),
            itertools.islice(itertools.count(float(x[0]), 0.5), 3),
            itertools.repeat(x, 2),
            itertools.takewhile(lambda v: v < 2, x),
            itertools.dropwhile(lambda v: v < 2, x),
            itertools.filterfalse(lambda v: v < 0, x),
            itertools.compress(x, x > 0),
            itertools.zip_longest(x, [1], fillvalue=x[0]),
            (list(run) for _, run in itertools.groupby(x, key=lambda v: v > 0)),
        )
    ]


@functools.lru_cache
def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


@functools.cache
def _cached_square(v):
    return v * v


@case
def partial_and_reduce(x):
    affine = functools.partial(lambda a, v, *, b: a * v + b, x[0], b=x[1])
    by_size = functools.cmp_to_key(lambda a, b: abs(a) - abs(b))
    product = functools.reduce(operator.mul, x)
    return affine(x[2]), functools.partial(affine, b=1.0)(x[3]), product, sorted(x, key=by_size)


@case
def caches(x):
    @functools.cache
    def chebyshev(n):
        return x[0] ** n if n < 2 else x[0] * chebyshev(n - 1) - chebyshev(n - 2)

    @functools.lru_cache(maxsize=1)
    def noted(v):
        calls.append(v)
        return v

    calls = []
    results = noted(1), noted(1), noted(2), noted(1), noted(x[1])
    return chebyshev(30), results, calls, _fibonacci(40 + int(x[2])), _cached_square(x[1])


@functools.singledispatch
def _size(thing):
    return thing * 2


@_size.register
def _(thing: np.ndarray):
    return thing.sum()


class _Sizer:
    @functools.singledispatchmethod
    def size(self, thing):
        return thing

    @size.register(list)
    def _(self, thing):
        return thing[0] * 3

    def scaled(self, factor, v):
        return factor * v

    double = functools.partialmethod(scaled, 2.0)


@case
def single_dispatch(x):
    sizer = _Sizer()
    return _size(x), _size(x[0]), sizer.size([x[1]]), sizer.size(x[2]), sizer.double(x[3])


@case
def operator_module(x):
    space = types.SimpleNamespace(a=x)
    return (
        operator.itemgetter(0, 2)(x),
        operator.attrgetter("a.size")(space),
        operator.methodcaller("sum", axis=0)(x),
        operator.call(np.sin, x),
        operator.concat([x[0]], [x[1]]),
        operator.neg(x[0]),
    )


@contextlib.contextmanager
def _scaled(record, factor):
    old = record["scale"]
    record["scale"] = old * factor
    try:
        yield record["scale"]
    except KeyError as error:
        record["caught"] = error.args[0]
    finally:
        record["scale"] = old


@case
def context_managers(x):
    record = {"scale": x[0]}
    with _scaled(record, x[1]) as inner, contextlib.nullcontext(x[2]) as other:
        raise KeyError(inner * other)
    with contextlib.ExitStack() as stack:
        stack.callback(record.update, last=stack.enter_context(_scaled(record, x[3])))
    return record


class _Stateful:
    def __init__(self, value):
        self.value, self.cache = value, value

    def __getstate__(self):
        return {"value": self.value, "cache": 0.0}


@case
def copies(x):
    original = {"a": [x * 2], "b": types.SimpleNamespace(c=x[0]), "d": collections.deque(x, 5)}
    original["alias"] = original["a"]
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    original["a"][0][0] = original["b"].c = 9.0
    bound = copy.deepcopy(functools.partial(operator.mul, x[1]))
    kept = deep["a"] is deep["alias"], deep["d"].maxlen, bound(2), vars(copy.copy(_Stateful(x[2])))
    return shallow["a"], deep["a"], deep["b"].c, deep["d"], kept


@case
def collections_module(x):
    pair = collections.namedtuple("Pair", "a b", defaults=[x[0]])(x[1])
    groups, totals = collections.defaultdict(list), collections.defaultdict(float, a=x[0])
    window = collections.deque(maxlen=2)
    for k, v in enumerate(x):
        groups[k % 2].append(v)
        totals["ab"[k % 2]] += v
        window.append(v)
    window.rotate()
    ordered = collections.OrderedDict(a=x[0], b=x[1])
    ordered.move_to_end("a")
    layers = collections.ChainMap({"a": x[2]}, ordered)
    return pair.a * pair.b, groups, totals, window[0], window, ordered, dict(layers)


@case
def counters(x):
    counts = collections.Counter(int(v) for v in x)
    weights = collections.Counter(a=x[0], b=x[1])
    weights["c"] += x[2]
    weights.update({"a": x[3]})
    return counts, counts.most_common(1), weights.total(), weights.most_common(2)


@case
def heaps(x):
    heap, numbers = [], list(x)
    for k, v in enumerate(x):
        heapq.heappush(heap, (v, k))
    heapq.heapify(numbers)
    smallest = heapq.heappop(heap), heapq.heapreplace(numbers, x[0] * 3)
    return smallest, heap, numbers, heapq.nlargest(2, x), list(heapq.merge([x[0]], [x[1]]))


KNOTS = [-2.0, -1.0, 0.0, 0.5, 1.0, 3.0]


@case
def bisection(x):
    k, ordered = bisect.bisect(KNOTS, x[0]), [0.0, 1.0]
    bisect.insort(ordered, x[1])
    return x[0] - KNOTS[k - 1], bisect.bisect_left(KNOTS, x[2], key=lambda v: 2 * v), ordered


@case
def statistics_module(x):
    values = x.tolist()
    spreads = statistics.variance, statistics.pvariance, statistics.stdev, statistics.pstdev
    means = statistics.mean, statistics.fmean, statistics.median
    return [f(values) for f in means + spreads], statistics.mean([1, 2, 3])


@case
def text_tools(x):
    found = re.match(r"(\w+)=(\d)", "power=3")
    return x ** int(found.group(2)), found[1], types.MappingProxyType({"a": x[0]})["a"]


@case
def the_system(x):
    start, space = time.perf_counter(), _Sizer()
    with threading.Lock():
        y = weakref.ref(space)().double(1.0) * x + sys.float_info.epsilon
    return y, time.perf_counter() >= start, json.loads("2.5") * x[0], sys.version_info >= (3,)


@np.errstate(all="ignore")
def _quiet_log(v):
    return np.log(np.abs(v))


@case
def silenced_warnings(x):
    with np.errstate(divide="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.warn("unseen", stacklevel=1)
        return 1 / x, _quiet_log(x)


@np.vectorize
def _ramp(v, slope=1.0):
    return slope * v if v > 0 else 0.1 * v


@case
def vectorized(x):
    both = np.vectorize(lambda a, b: (a * b, a + x[0]), otypes=[float, float])(x[:, None], x)
    truncated = np.vectorize(lambda v: 0 if v > 0 else v)(x)  # The first result picks the dtype.
    return _ramp(x), _ramp(x, slope=x[0]), _ramp(x[1]), both, truncated


@case
def along_axes(x):
    table = np.outer(x, x[:3])
    return np.apply_along_axis(lambda row: row[:2] * row.sum(), 0, table)


@case
def piecewise(x):
    return np.piecewise(x, [x < 0, x > 2], [lambda v: v * x[0], 3.0, np.sin])


@case
def from_function(x):
    grid = np.fromfunction(lambda i, j: i * x[0] + j * x[1], (2, 3))
    return grid, np.fromiter((v * v for v in x), float)


@case
def index_iterators(x):
    table = x.reshape(2, 2)
    return [table[k] for k in np.ndindex(table.shape)], list(np.ndenumerate(table))


CUBIC = np.poly1d([1.0, -2.0, 0.5, 3.0])
SERIES = np.polynomial.Chebyshev([1.0, -2.0, 0.5], domain=[-3, 3])


@case
def old_polynomials(x):
    return CUBIC(x), np.poly1d(x)(1.5), CUBIC.deriv()(x[0]), np.polyval(CUBIC, x)


@case
def algebra_of_polynomials(x):
    old, new = np.polymul(CUBIC, np.poly1d(x)) + 1, np.polynomial.Polynomial(x) ** 2
    return old(0.3), new.integ()(0.3)


@case
def new_polynomials(x):
    made = np.polynomial.Polynomial(x)
    return SERIES(x), made(1.5), made.deriv()(0.5), np.polynomial.legendre.legval(x, [1, 2, 3])


@case
def fitted_polynomials(x):
    return np.polynomial.Polynomial.fit(KNOTS, np.cos(KNOTS), 2)(x)


SPLINE = scipy.interpolate.CubicSpline(KNOTS, np.sin(KNOTS))


class _Frame:
    """Columns by name, as a data frame has."""

    def __init__(self, **columns):
        self._columns = columns

    def __getitem__(self, name):
        return types.SimpleNamespace(values=self._columns[name])


DATA = _Frame(t=np.linspace(0, 1, 4))


@case
def data_objects(x):
    times = DATA["t"].values
    line = scipy.interpolate.interp1d(KNOTS, np.cos(KNOTS))
    return x * SPLINE(times), x[0] * SPLINE.derivative()(0.5), x * line(times), SPLINE.x[1] * x


@case
def spline_at_the_input(x):
    return SPLINE(x)


@refused
def callback_from_compiled_code(x):
    return scipy.ndimage.geometric_transform(KNOTS, lambda at: (at[0] * x[0] / 9,))


@case.each()
def test_library(function):
    check(function)


@refused.each()
def test_lost_derivative_is_an_error(function):
    check_refused(function)


def test_printing_and_logging_happen_in_every_call(capsys, caplog):
    logger = logging.getLogger("model")

    def function(x):
        print("at", x, [x[0]], f"{x[1]:.1f}", sep="|")
        logger.warning("first %.2f", x[0])
        logging.getLogger("model").error(f"second {x[1]}")
        return np.sum(x * x)

    def reports(f):
        caplog.clear()
        for x in POINTS:
            f(x)
        return capsys.readouterr().out, caplog.messages

    expected = reports(function)
    assert reports(wg.jit(function, backend="numpy")) == expected
    assert reports(wg.grad(function)) == expected


def _raising_state(x):
    with np.errstate(invalid="raise"):
        return np.sqrt(x)


def _raising_filter(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return np.sqrt(x)


@pytest.mark.parametrize("function", [_raising_state, _raising_filter])
def test_acting_on_floating_point_errors_is_refused(function):
    with pytest.raises(wg.TraceError, match="floating-point errors"):
        wg.jit(function, backend="numpy")(POINTS[0])
