"""Every kind of statement and expression."""

import contextlib
import math
import sys
from dataclasses import dataclass

import numpy as np
from python_checks import Table, check, check_values

case, failing = Table(), Table()
SCRATCH = 0.0


@case
def unpacking(x):
    a, (b, c), *rest = x[0], x[1:3], x[3], 2.0
    *front, last = x
    [p, q] = "pq"
    a, b = b, a
    return a * b, c, rest, front, last, p + q, [*x[:2], *rest], (*rest, a), {**{"a": a}, "b": b}


@case
def unpacking_takes_one_item_too_many(x):
    items = iter(x)
    with contextlib.suppress(ValueError):
        _, _ = items
    return list(items)


def _parameters(a, b=2.0, /, c=3.0, *more, d, e=5.0, **named):
    return a * b + c * d - e, more, named


@case
def arguments(x):
    options = {"d": x[1], "z": x[2]}
    return _parameters(x[0], d=x[1]), _parameters(*x, **options, a=x[3]), _parameters(1, 2, d=x[0])


@case
def defaults_are_evaluated_once(x):
    def remember(value, seen=[], *, scale=x[0]):  # noqa: B006
        seen.append(value * scale)
        return seen

    remember(x[1])
    return remember(x[2])


@case
def walrus_and_conditions(x):
    y = s * 2 if (s := x.sum()) > 2 else -s
    return y, x[0] > 0 and x[1], x[0] > 0 or x[2] < 1, not x[0] > 0, s is None, s is not None


@case
def chained_comparisons(x):
    return x[2] if 0 < x[0] < x[2] <= 3 else x[3], -2 < x[1] < 0


@case
def membership(x):
    k = int(x[2])
    return k in (0, 5), k not in [1, 2], k in {2}, k in range(2), k in {0: 1}, 0.7 in x, "a" in "b"


@case
def membership_stops_an_iterator(x):
    signs = iter([bool(v > 0) for v in x])
    return False in signs, list(signs)


@case
def sequences_compare(x):
    a, b = (x[0], [x[1]]), (x[0], [x[2]])
    return a == b, a != b, a < b, a >= b, [1, x[0]] == [1, x[0]], {"a": x[0]} == {"a": x[1]}


@case
def augmented_assignment(x):
    y, items, record = float(x[0]), [x[1]], {"a": x[2]}
    y += 1
    y *= y
    y **= 2
    y /= 3
    y -= 7
    y %= 5
    items += (x[3],)
    items *= 2
    items[0] *= y
    record["a"] -= y
    record |= {"b": y}
    return y, items, record, y // 2


@case
def slices_of_lists(x):
    items = list(x)
    items[1:3] = [x[0] * x[1]]
    del items[0]
    items[-1] *= 2
    return items, items[::-1], tuple(x)[1:], list(x)[int(x[2])], "abc"[int(x[2])]


@dataclass
class _Point:
    a: float
    b: float


def _classify(thing):
    match thing:
        case None | True:
            return 0.0
        case np.ndarray(ndim=1):
            return thing.sum()
        case "name":
            return 1.0
        case float(v) if v > 0:
            return v**2
        case float():
            return -thing
        case [first, *rest]:
            return first * len(rest)
        case {"k": v, **rest}:
            return v * sum(rest.values())
        case _Point(a, b=b):
            return a / b


@case
def match_statement(x):
    things = None, "name", x[0], (x[1], 1, 2), {"k": x[2], "j": x[3]}, _Point(x[0], x[1]), x
    return [_classify(thing) for thing in things]


@case
def deletion(x):
    y, record = x[0], {"a": x[1], "b": x[2]}
    del record["a"], y
    try:
        return y  # noqa: F821
    except UnboundLocalError:
        return record


@case
def global_and_nonlocal(x):
    global SCRATCH
    SCRATCH, count = x[0] * 2, 0

    def add(v):
        nonlocal count
        count += v * SCRATCH

    add(x[1])
    add(x[2])
    return count


@case
def closures_bind_late(x):
    late = [lambda v: v * c for c in x]  # noqa: B023
    early = [lambda v, c=c: v * c for c in x]
    return [f(x[0]) for f in late + early]


@case
def loops_with_else(x):
    for v in x:
        if v > 2.2:
            break
        if v < 0:
            continue
    else:
        v = v * 10
    k = 0
    while k < 2:
        k += 1
    else:
        v += k
    return v


@case
def try_statement(x):
    steps = []
    try:
        steps.append(math.sqrt(x[0]))
    except (KeyError, ValueError) as error:
        steps.append(type(error).__name__)
    else:
        steps.append(x[1])
    finally:
        steps.append(x[2])
    return steps


class _Carrier(Exception):
    def __init__(self, value):
        super().__init__("carried", value)
        self.twice = 2 * value


@case
def exceptions_carry_values(x):
    try:
        try:
            raise _Carrier(x[0])
        except _Carrier as error:
            raise KeyError(x[1]) from error
    except KeyError as error:
        return error.args, error.__cause__.args, error.__cause__.twice


@case
def exceptions_know_their_context(x):
    try:
        try:
            raise KeyError(x[0])
        except KeyError:
            raise ValueError  # noqa: B904
    except ValueError as error:
        return error.__context__.args, sys.exc_info()[1] is error, sys.exception() is error


@case
def finally_and_reraise(x):
    def attempt():
        try:
            return 1.0 / float(max(x[0], 0.0))
        except ZeroDivisionError:
            raise
        finally:
            seen.append(x[1])

    seen = []
    try:
        return attempt(), seen
    except ArithmeticError:
        return seen


class _Manager:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        return self.log

    def __exit__(self, kind, error, traceback):
        self.log.append(error.args[0] if kind else None)
        return kind is KeyError


@case
def with_statement(x):
    with _Manager([]) as log, _Manager(log):
        log.append(x[0])
        if x[0] > 0:
            raise KeyError(x[1])
    return log


@case
def formatting(x):
    width, k = 9, int(x[2])
    return (
        f"{x[0]:.3f} {x[1]!r} {x[2]!s:>{width}} {k=} {x} {[k, 'a']}",
        "%.2f %d %s" % (x[0], k, "a"),  # noqa: UP031
        "%(v)g" % {"v": x[1]},  # noqa: UP031
        "{} {v:e}".format(k, v=x[3]),  # noqa: UP032
        ", ".join(str(v) for v in x).upper() + "!",
        {f"w{k}": x[0]},
    )


def _power(v, n):
    return 1.0 if n == 0 else v * _power(v, n - 1)


@case
def recursion(x):
    def halve(v):
        return v if abs(v) < 0.25 else halve(v / 2)

    return _power(x[0], 5), halve(x[2]), _power(1 + x[1] / 1000, 300)


@case
def imports(x):
    import os.path
    from math import cos as cosine

    import numpy.linalg as la

    return cosine(x[0]), os.path.sep, la.__name__


@case
def comprehensions(x):
    v = "kept"
    pairs = [a * b for a in x if a > 0 for b in x[:2]]
    return pairs, {k: v**2 for k, v in enumerate(x)}, {int(v) for v in x}, v, [[v] for v in x]


@case
def annotations(x):
    y: float = x[0]

    def scaled(v: float, by: "int" = 2) -> float:
        return v * by

    return scaled(y), scaled.__annotations__["by"], scaled.__name__


@case
def evaluation_of_text(x):
    a = x[0]
    space = {"np": np, "b": x[1]}
    exec("from math import *\nc: float = cos(b)\ndef g(v):\n    return v * c", space)
    code = compile("b ** 2", "<formula>", "eval")
    restricted = eval("f(t)", {"__builtins__": {"f": np.sin}}, {"t": a})
    return eval("a * 2"), eval(code, space), space["g"](a), restricted, sorted(locals())[0]


@failing
def assertion(x):
    assert x[0] > 0, f"{x[0]:.1f} is negative"
    return x


@failing
def raised_with_a_number(x):
    if x[0] > 0:
        raise ValueError("too big", x[0])


@failing
def raised_from_own_class(x):
    raise _Carrier(x[0])


def _delete_twice(x):
    del x
    del x  # noqa: F821


def _unassigned_cell(x):
    def read():
        return later

    read()
    later = x


def _delete_missing_attribute(x):
    del _Point(x, x).c


def _too_many_patterns(x):
    match _Point(x, x):
        case _Point(_, _, _):
            return x


def _unpack(items):
    _, _ = items


failing += [
    _delete_twice,
    _unassigned_cell,
    _delete_missing_attribute,
    _too_many_patterns,
    lambda x: _unpack(x),
    lambda x: _unpack([x]),
    lambda x: _unpack(list(x)),
    lambda x: _unpack(x[0]),
    lambda x: _unpack(None),
    lambda x: undefined,  # noqa: F821
    lambda x: _parameters(x),
    lambda x: _power(x, 1, 2),
    lambda x: _power(x, v=1),
    lambda x: [x][1],
    lambda x: [x][x.size / 2],
    lambda x: {}["key"],
    lambda x: hash(x),
    lambda x: x[0](),
    lambda x: x.missing,
    lambda x: _Point(x, x).missing,
    lambda x: _Point.missing,
    lambda x: _Point(x, x) + 1,
    lambda x: float(x[0]) + None,
    lambda x: len(x[0]),
    lambda x: 1 if x else 0,
    lambda x: float(x[0]) / 0,
    lambda x: max([]),
    lambda x: list(zip(x, x[1:], strict=True)),
    lambda x: reversed({1, 2}),
    lambda x: next([x]),
]


@case.each()
def test_statement(function):
    check(function)


@failing.each()
def test_error_is_pythons_own(function):
    check_values(function)
