"""Builtins, containers and generators."""

import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np
import pytest
from python_checks import POINTS, Table, check, check_refused

import wengert as wg

case, refused = Table(), Table()


@case
def conversions(x):
    v = x[2]
    return (
        float(v),
        int(v),
        v.item(),
        bool(v),
        complex(v, 1).real,
        x.tolist(),
        round(v),
        str(int(v)),
    )


@case
def arithmetic_builtins(x):
    v = float(x[1])
    return abs(v), divmod(v, 0.45), pow(v, 2), round(v, 1), math.floor(v), Fraction(1, 3) * v


@case
def extremes(x):
    by_size = max(x, key=abs), min(enumerate(x), key=lambda pair: pair[1])
    return max(x), min(x[0], x[1]), max(v * v for v in x), by_size, max([], default=x[0])


@case
def extremes_and_sorts_with_nan(x):
    values = [x[0], np.float64("nan"), x[1], x[2]]
    return max(values), min(values), [bool(v > 0) for v in sorted(values)]


@case
def sums(x):
    return sum(x), sum([x, x], x), sum(v * v for v in x), math.prod(x), math.fsum(x), sum([[1]], [])


@case
def sorting(x):
    items = list(x)
    items.sort(key=abs, reverse=True)
    flags = sorted(x > 0, reverse=True)
    return sorted(x), sorted(x, reverse=True), items, sorted(zip(x, "abcd")), flags


@case
def any_and_all(x):
    return any(v > 2.2 for v in x), all(v > -1 for v in x), any(x > 5), all([]), tuple(v for v in x)


@case
def lazy_builtins(x):
    return (
        list(zip(x, x[1:], "abc")),
        list(enumerate(x, 1)),
        list(map(math.atan2, x, x[::-1])),
        list(filter(lambda v: v > 0, x)),
        list(filter(None, [0, x[0]])),
        [*reversed(x), *reversed(list(x)), *reversed(range(2)), *reversed({"a": 1, "b": 2})],
        list(zip(*[iter(x)] * 2)),
        list(iter([0, x[0], x[1]].pop, 0)),
    )


@case
def map_starts_at_once_and_survives_errors(x):
    items = [x[0], None, x[1]]
    roots = map(abs, items)
    first = next(roots)
    try:
        next(roots)
    except TypeError:
        return first, next(roots), next(roots, "end")


@case
def flat_is_an_iterator(x):
    entries = x.flat
    return next(entries), list(zip(entries, entries))


@case
def questions_about_types(x):
    kinds = float, int, np.ndarray, np.floating, numbers.Real, numbers.Integral, Iterable, Sequence
    return [
        (
            [isinstance(v, kind) for kind in kinds],
            type(v).__name__,
            v.__class__ is float,
            np.isscalar(v),
            [hasattr(v, name) for name in ("shape", "__len__", "real", "__iter__", "value")],
            callable(v),
        )
        for v in (x, x[0], float(x[0]), int(x[0]), x[0] > 0, range(int(x[2])))
    ] + [isinstance(iter(x), Iterator), type(x[0])(2)]


@case
def computed_ranges(x):
    steps = range(1, int(x[2]) + 3)
    return len(steps), list(steps), steps[-1], 3 in steps, steps == range(1, 3), steps.index(2)


@case
def list_methods(x):
    items = [x[0]]
    items.extend(v * 2 for v in x)
    items.insert(1, x[3])
    items.reverse()
    items.remove(x[3] * 2)
    return items.pop(), items.copy(), items.index(x[3]), items.count(x[3]), (1, x[0]).index(x[0])


@case
def dict_methods(x):
    record = dict(zip("ab", x), c=x[2])
    record.update([("d", x[3])], e=1.0)
    record.setdefault("f", []).append(x[0])
    taken = record.pop("a"), record.popitem(), record.get("z", x[1])
    return taken, record | dict.fromkeys("xy", x[2]), list(record.items()), "b" in record.keys()


@case
def set_methods(x):
    seen = {int(v) for v in x}
    seen.add(7)
    seen.update([int(x[0]) + 9], (8,))
    seen -= {0}
    return sorted(seen), seen & {2, 7}, seen.issuperset([int(x[2])]), frozenset(seen), len(seen)


def _running_total(start):
    try:
        while (step := (yield start)) is not None:
            start = start + step
    except KeyError as error:
        yield start * error.args[0]
    return start


def _delegating(start, log):
    try:
        log.append((yield from _running_total(start)))
        yield from (start, 1.0)
    finally:
        log.append("closed")


@case
def generators_take_values(x):
    log = []
    totals = _delegating(x[0], log)
    return next(totals), totals.send(x[1]), next(totals), list(totals), log


@case
def generators_pass_on_what_is_thrown(x):
    log = []
    totals = _delegating(x[0], log)
    next(totals)
    answer = totals.throw(KeyError(x[1]))
    totals.close()
    return answer, log, next(totals, None)


@case
def generators_return(x):
    totals = _running_total(x[0])
    try:
        totals.send(1.0)
    except TypeError:
        next(totals)
    try:
        next(totals)
    except StopIteration as stop:
        return stop.value


@case
def generators_do_not_catch_their_consumers_errors(x):
    def guarded():
        try:
            yield x[0]
            yield None
        except TypeError:
            yield x[1]

    try:
        return sum(guarded())
    except TypeError:
        return x[2]


@case
def generator_expressions_are_lazy(x):
    scale = x[0]
    scaled = (v * scale for v in x)
    first = next(scaled)
    scale = x[1]
    return first, list(scaled), list(scaled)


@case
def special_methods_by_name(x):
    largest = max(range(4), key=x.__getitem__)
    return x.__mul__(2), x[0].__add__(1), float(x[largest]).__neg__(), x.__len__()


@case
def builtins_in_a_long_loop(x):
    total = sum(map(lambda k: x[k % 4] ** 2, range(50)))  # noqa: C417
    for i, (a, b) in enumerate(zip(np.linspace(0, 1, 20), map(math.sqrt, range(20)))):
        if (i % 3, i % 2) != (0, 0) and i not in (1, 7):
            total += max(a * x[0], b * x[1], 0.1)
    return total, f"{range(int(x[2]))}"


@refused
def through_text(x):
    return float(f"{x[0]:.17g}")


@refused
def through_a_ratio(x):
    numerator, denominator = float(x[0]).as_integer_ratio()
    return numerator / denominator


@refused
def through_a_fraction(x):
    return float(Fraction(float(x[0])) * 2)


@refused
def through_a_key(x):
    return list({x[0]: 1})


@refused
def through_an_array_of_objects(x):
    boxes = np.empty(1, object)
    boxes[0] = x[0]
    return boxes[0]


@case.each()
def test_builtin(function):
    check(function)


def test_generator_left_with_cleaning_up_to_do_is_refused():
    def first(x, close):
        log = []
        totals = _delegating(x[0], log)
        value = next(totals)
        if close:
            totals.close()
        del totals
        return value * len(log)

    with pytest.raises(wg.TraceError, match="close it"):
        wg.grad(first)(POINTS[0], False)
    assert wg.grad(first)(POINTS[0], True).tolist() == [1, 0, 0, 0]


@refused.each()
def test_lost_derivative_is_an_error(function):
    check_refused(function)
