"""Rows for loops, branches, checks and calls into Python."""

import numpy as np

from primitive_rows.row import DOUBLE, REAL, Operand, Row, array, extent, factors, index, mask
from wengert.errors import TraceError
from wengert.ir import INT, ArrayType, Const, as_atom, as_extent, build, emit
from wengert.primitives import elementwise as el
from wengert.primitives import transcendental as tr
from wengert.primitives.buffers import ZERO, Write, read_row, slice_along, write_row
from wengert.primitives.control import UNBOUNDED, Loop, branch, loop
from wengert.primitives.effects import Frozen, Opaque, Remedy, Underivable, WatchNan, check
from wengert.primitives.structure import Sum, broadcast, full
from wengert.transforms.tapes import Tape

REFUSAL = TraceError("this has no derivative")
STATES = [(), (3,), (70,)]  # In registers, on the stack and on the heap.


def total(x):
    return Sum(tuple(range(x.ndim)))(x)


def choose(condition, if_true, if_false):
    return branch(condition, build([], if_true), build([], if_false))


def while_loop(limit, going, carried, body):
    types = [ArrayType((), INT), going.type, *(x.type for x in carried)]
    block = build(types, lambda i, _, *state: body(i, *state))
    return emit(Loop(exits=True), [as_atom(limit), going, *carried], [block])[1:]


def recurrence(x, a, n):
    return loop(n, [x], lambda i, x: [tr.sin(x) * a + x])


def numpy_recurrence(x, a, n):
    for _ in range(n):
        x = np.sin(x) * a + x
    return x


def rotation(a, b, c):
    return loop(4, [a, b, c, a], lambda i, a, b, c, fixed: [b, c * fixed, a, fixed])


def numpy_rotation(a, b, c):
    fixed = a
    for _ in range(4):
        a, b, c = b, c * fixed, a
    return a, b, c, fixed


def in_place(x):
    def step(i, x):
        return [write_row(x, i + 1, tr.tanh(read_row(x, i) * read_row(x, i + 1)))]

    return loop(x.shape[0] - 1, [x], step)


def numpy_in_place(x):
    x = x.copy()
    for i in range(len(x) - 1):
        x[i + 1] = np.tanh(x[i] * x[i + 1])
    return x


def triangle(x):
    """Nested loops, the inner one longer on each trip."""

    def outer(i, s):
        return loop(i, [s], lambda j, s: [tr.sin(s + read_row(x, i) * read_row(x, j))])

    return loop(x.shape[0], [read_row(x, ZERO)], outer)


def numpy_triangle(x):
    s = x[0]
    for i in range(len(x)):
        for j in range(i):
            s = np.sin(s + x[i] * x[j])
    return s


def ragged(x):
    """Each trip overwrites a longer slice, so what the reverse pass keeps differs in size."""

    def step(i, x):
        head = slice_along(x, 0, 0, as_extent(i))
        return [Write((1,))(x, tr.sin(head) * broadcast(read_row(x, i), head.shape), ZERO)]

    return loop(x.shape[0], [x], step)


def numpy_ragged(x):
    x = x.copy()
    for i in range(len(x)):
        x[:i] = np.sin(x[:i]) * x[i]
    return x


def grow(x, limit=UNBOUNDED):
    def step(i, x):
        x = x * 1.3 + tr.tanh(x)
        return [total(x) < 300, x]

    return while_loop(limit, total(x) < 70, [x], step)


def numpy_grow(x, limit=UNBOUNDED):
    going = x.sum() < 70
    for _ in range(limit):
        if not going:
            break
        x = x * 1.3 + np.tanh(x)
        going = x.sum() < 300
    return x


def grow_repeatedly(x):
    return loop(3, [x], lambda i, x: [tr.sin(grow(x)[0] * 0.01) * 0.3 + 0.5])


def numpy_grow_repeatedly(x):
    for _ in range(3):
        x = np.sin(numpy_grow(x) * 0.01) * 0.3 + 0.5
    return x


def fork(flag, x, y):
    return choose(flag, lambda: [tr.sin(x) * y, x], lambda: [y, full(x.shape, 2, x.dtype)])


def numpy_fork(flag, x, y):
    return (np.sin(x) * y, x) if flag else (y, np.full_like(x, 2))


def branches_in_a_loop(x):
    def step(i, x, s):
        v = read_row(x, i)

        def if_positive():
            return choose(v > 1, lambda: [x, s * v], lambda: [write_row(x, i, tr.sin(s)), s + v])

        return choose(v > 0, if_positive, lambda: [x, tr.cos(s)])

    return loop(x.shape[0], [x, Const(0.5, x.dtype)], step)


def numpy_branches_in_a_loop(x):
    x, s = x.copy(), x.dtype.type(0.5)
    for i, v in enumerate(x):
        if v > 1:
            s = s * v
        elif v > 0:
            x[i], s = np.sin(s), s + v
        else:
            s = np.cos(s)
    return x, s


def loop_in_a_branch(x, a, n):
    return choose(n > 1, lambda: recurrence(x, a, n), lambda: [x * a])


def checked(x, i):
    check(i < 3, Remedy.STEP, "the index is in range", witnesses=[i])
    return read_row(x, i)


def frozen(x, i):
    emit(Frozen(REFUSAL), [x, i < 0])
    return x * x


def taped(x):
    def step(i, rows, y):
        return [write_row(rows, i, y), y * x]

    return loop(3, [Tape(x.dtype)(*map(as_atom, (3, *x.shape))), x], step)[0]


def opaque(x, k):
    def divide(k):
        return np.divmod(k, 3)

    quotient, rest = emit(Opaque("divmod", divide, (k.type, k.type), REFUSAL), [k])
    return x * el.convert(quotient - rest, x.dtype)


def unneeded_tangent(x):
    Underivable(x.type, REFUSAL)(x)
    return -x


ROWS = [
    Row(
        "loop",
        recurrence,
        numpy_recurrence,
        [[array(*shape), Operand(shape, -0.5, 0.5), index(5)] for shape in STATES]
        + [[array(3), array(3), extent(0)]],
        REAL,
    ),
    Row("loop-rotating", rotation, numpy_rotation, [[array(*shape)] * 3 for shape in STATES]),
    Row("loop-in-place", in_place, numpy_in_place, [[array(5)], [array(6, 13)]], "dfD"),
    Row("loop-triangle", triangle, numpy_triangle, [[array(5)], [array(4, 70)]], DOUBLE),
    Row("loop-ragged", ragged, numpy_ragged, [[array(3)], [factors(19)]], REAL),
    Row("while", grow, numpy_grow, [[factors(*shape)] for shape in [*STATES, (200,)]], REAL),
    Row("while-limited", grow, numpy_grow, [[factors(n), index(12)] for n in (3, 40)], DOUBLE),
    Row("while-in-a-loop", grow_repeatedly, numpy_grow_repeatedly, [[factors(3)]], DOUBLE),
    Row("branch", fork, numpy_fork, [[mask(), array(*s), array(*s)] for s in STATES], DOUBLE),
    Row(
        "branches-in-a-loop",
        branches_in_a_loop,
        numpy_branches_in_a_loop,
        [[array(9)], [array(70)]],
        DOUBLE,
    ),
    Row(
        "loop-in-a-branch",
        loop_in_a_branch,
        lambda x, a, n: numpy_recurrence(x, a, n) if n > 1 else x * a,
        [[array(70), array(70), n] for n in (extent(1), extent(3), index(4))],
        DOUBLE,
    ),
    Row("tape", taped, lambda x: np.stack([x, x**2, x**3]), [[array(30)]], DOUBLE),
    Row("check", checked, lambda x, i: x[i], [[array(3, 2), index(3)]], DOUBLE),
    Row("watch-nan", WatchNan(), np.copy, [[array(*s)] for s in STATES], "dfD", stops_at_nan=True),
    Row("frozen", frozen, lambda x, i: x * x, [[array(3), index(3)]], DOUBLE),
    Row(
        "opaque",
        opaque,
        lambda x, k: x * (k // 3 - k % 3),
        [[array(*shape), index(20, *shape)] for shape in STATES],
        DOUBLE,
    ),
    Row("underivable", unneeded_tangent, np.negative, [[array(3)]], DOUBLE),
]
