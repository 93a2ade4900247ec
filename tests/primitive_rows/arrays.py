"""Rows for the primitives that rearrange, index, reduce and multiply arrays."""

from functools import partial

import numpy as np

from primitive_rows.row import (
    BOOLEAN,
    COMPLEX,
    DOUBLE,
    INEXACT,
    NUMBERS,
    REAL,
    Row,
    array,
    extent,
    factors,
    index,
    mask,
)
from wengert.ir import INT, as_atom, as_extent
from wengert.primitives import buffers as bf
from wengert.primitives import elementwise as el
from wengert.primitives import reductions as rd
from wengert.primitives import structure as st
from wengert.primitives import transcendental as tr
from wengert.primitives.linear_maps import Fourier, Matmul, matmul, matrix_transpose

# Unrolled, narrower than a vector, with a tail, and too large for the stack.
MATRICES = [(2, 3), (9, 2), (3, 5), (7, 21)]
EMPTY = [(0, 5), (4, 0)]
BLOCKS = [(2, 1, 3), (3, 5, 11)]


def each(shapes, operand=array):
    return [[operand(*shape)] for shape in shapes]


def along_both_axes(name, primitive, numpy, samples, dtypes=NUMBERS):
    return [
        Row(f"{name}-{axis}", primitive(axis), partial(numpy, axis=axis), samples, dtypes)
        for axis in (0, 1)
    ]


def over(name, primitive, numpy, axes, shapes, dtypes):
    label = "".join(map(str, axes))
    return Row(f"{name}-{label}", primitive(axes), partial(numpy, axis=axes), each(shapes), dtypes)


def reductions(name, primitive, numpy, dtypes, also=()):
    return [
        *(
            over(name, primitive, numpy, a, [*MATRICES, *also], dtypes)
            for a in [(0,), (1,), (0, 1)]
        ),
        *(over(name, primitive, numpy, a, BLOCKS, DOUBLE) for a in [(0, 2), (1, 2)]),
    ]


def ints(*numbers):
    return map(as_atom, numbers)


def assigned(x, where, values):
    x = x.copy()
    x[where] = values
    return x


def added(x, where, values):
    x = x.copy()
    np.add.at(x, where, values)
    return x


def assigned_in_order(x, v, i):
    x = x.copy()
    for k in np.ndindex(i.shape):
        x[i[k]] = v[k]
    return x


def windows(name, primitive, numpy):
    return [
        Row(
            f"{name}-interior",
            lambda x, v: primitive((1, 1))(x, v, *ints(1, 1)),
            lambda x, v: numpy(x, np.s_[1 : 1 + v.shape[0], 1 : 1 + v.shape[1]], v),
            [
                [array(*x), array(*v)]
                for x, v in [((3, 3), (2, 1)), ((12, 21), (10, 19)), ((9, 30), (2, 13))]
                + [((3, 3), (0, 2))]
            ],
        ),
        Row(
            f"{name}-strided",
            lambda x, v: primitive((-1, 2))(x, v, *ints(len_of(v), 0)),
            lambda x, v: numpy(x, np.s_[len(v) : 0 : -1, ::2], v),
            [[array(3, 3), array(2, 2)], [array(6, 21), array(4, 11)]],
        ),
        Row(
            f"{name}-reversed",
            lambda x, v: primitive((-1,))(x, v, as_atom(len_of(v))),
            lambda x, v: numpy(x, np.s_[len(v) : 0 : -1], v),
            [[array(5), array(4)], [array(90), array(83)]],
            DOUBLE,
        ),
        Row(
            f"{name}-moving",
            lambda x, v, i, j: primitive((0, 1))(x, v, i, j),
            lambda x, v, i, j: numpy(x, np.s_[i, j : j + len(v)], v),
            [[array(3, n + 2), array(n), index(3), index(3)] for n in (1, 29)],
        ),
        Row(
            f"{name}-overlapping",
            lambda x: primitive((1,))(x, bf.slice_along(x, 0, 0, len_of(x) // 3), as_atom(1)),
            lambda x: numpy(x, np.s_[1 : 1 + len(x) // 3], x[: len(x) // 3]),
            each([(6,), (100,)]),
            DOUBLE,
        ),
    ]


def len_of(x):
    return bf.static(x.shape[0])


def picks(name, primitive, of_rows, of_others):
    return [
        Row(
            f"{name}-rows",
            primitive(0),
            of_rows,
            [
                [array(3), array(5), index(3, 5)],
                [array(70), array(4, 23), index(70, 4, 23)],
                [array(6, 13), array(9, 13), index(6, 9)],
                [array(3), array(0), index(3, 0)],
            ],
        ),
        Row(
            f"{name}-pairs",
            primitive(1),
            lambda x, v, i, j: of_others(x, np.s_[:, i, j], v),
            [[array(2, 3, 4), array(2, 13), index(3, 13), index(4, 13)]],
        ),
    ]


def on_first_rows(name, emit, numpy, dtypes=REAL, lengths=(0, 1, 5, 19)):
    """A row for `x[:n]`, with `n` known only at run time. Results are padded to a fixed shape."""

    def emit_padded(x, n):
        y = emit(bf.slice_along(x, 0, 0, as_extent(n)))
        padding = st.full([k if isinstance(k, int) else len_of(x) for k in y.shape], 0, y.dtype)
        return bf.Write((1,) * y.ndim)(padding, y, *[bf.ZERO] * y.ndim)

    def numpy_padded(x, n):
        y = np.asarray(numpy(x[:n]))
        return assigned(np.zeros_like(numpy(x)), tuple(map(slice, y.shape)), y)

    samples = [[array(21, 3), extent(n)] for n in lengths]
    return Row(f"run-time-{name}", emit_padded, numpy_padded, samples, dtypes)


def masked_sum_of_squares(x, keep):
    count = st.Sum((0,))(el.convert(keep, INT))
    kept = bf.Gather(0)(x, rd.Nonzero()(keep, count))
    return st.Sum((0,))(kept * kept)


def products(*sizes, stack=()):
    return [[array(*stack, m, k), array(*stack, k, n)] for m, k, n in sizes]


STRUCTURE = [
    Row(
        "broadcast",
        lambda x: st.broadcast(x, (2, x.shape[0], 3, x.shape[1]), (1, 3)),
        lambda x: np.broadcast_to(x[:, None], (2, len(x), 3, x.shape[1])),
        each([(1, 1), *MATRICES[2:], *EMPTY]),
    ),
    Row(
        "broadcast-along-rows",
        lambda x: st.broadcast(x, (*x.shape, 11), range(x.ndim)),
        lambda x: np.repeat(x[..., None], 11, -1),
        each([(), (9,)]),
    ),
    Row(
        "reshape",
        lambda x: st.reshape(matrix_transpose(x), x.shape),
        lambda x: x.T.reshape(x.shape),
        each(MATRICES + EMPTY),
    ),
    Row("transpose", st.Transpose((2, 0, 1)), lambda x: x.transpose(2, 0, 1), each(BLOCKS)),
    Row(
        "iota",
        lambda x: x * el.convert(st.positions(x.shape, 1), x.dtype),
        lambda x: x * np.arange(x.shape[1], dtype=x.dtype),
        each(MATRICES),
        "dl",
    ),
    Row(
        "empty",
        lambda x: bf.write_row(
            bf.write_row(st.empty((2, *x.shape), x.dtype), as_atom(1), -x), bf.ZERO, x
        ),
        lambda x: np.stack([x, -x]),
        each([(), (70,)]),
    ),
    *(
        Row(
            f"concatenate-{axis}",
            bf.Concatenate(axis),
            lambda *pieces, axis=axis: np.concatenate(pieces, axis),
            [
                [array(*(n, across)[:: 1 - 2 * axis]) for n in lengths]
                for across, lengths in [(2, (1, 2, 1)), (5, (13, 0, 6))]
            ],
            NUMBERS + BOOLEAN,
        )
        for axis in (0, 1)
    ),
]

INDEXING = [
    Row(
        "read-strided",
        lambda x: bf.Read((-1, 2))(x, *ints(len_of(x) - 1, 1, len_of(x), x.shape[1] // 2)),
        lambda x: x[::-1, 1::2],
        each([*MATRICES, (4, 1)]),
        NUMBERS + BOOLEAN,
    ),
    Row(
        "read-moving",
        lambda x, i, j: bf.Read((1, 0))(x, i, j, as_atom(len_of(x) - 2)),
        lambda x, i, j: x[i : i + len(x) - 2, j],
        [[array(n, 3), index(3), index(3)] for n in (3, 31)],
    ),
    *windows("write", bf.Write, assigned),
    *windows("accumulate", bf.Accumulate, added),
    Row(
        "gather-rows",
        bf.Gather(0),
        lambda x, i: x[i],
        [
            [array(*shape), index(shape[0], *picked)]
            for shape, picked in [((3,), (5,)), ((70,), (4, 23)), ((6, 13), (9,)), ((3,), (0,))]
        ],
        NUMBERS + BOOLEAN,
    ),
    Row(
        "gather-pairs",
        bf.Gather(1),
        lambda x, i, j: x[:, i, j],
        [[array(2, 3, 4, *rest), index(3, 13), index(4, 13)] for rest in [(), (5,)]],
    ),
    *picks("scatter", bf.Scatter, assigned_in_order, assigned),
    *picks("scatter-add", bf.ScatterAdd, lambda x, v, i: added(x, i, v), added),
    Row(
        "nonzero",
        masked_sum_of_squares,
        lambda x, keep: np.sum(x[keep] ** 2),
        [[array(n), mask(n, batchable=False)] for n in (0, 3, 90)],
    ),
]

REDUCTIONS = [
    *reductions("sum", st.Sum, np.sum, NUMBERS, also=EMPTY),
    *reductions("max", partial(rd.Extremum, largest=True), np.max, "dfl?"),
    *reductions("min", partial(rd.Extremum, largest=False), np.min, "dB?"),
    *along_both_axes("cumsum", rd.CumulativeSum, np.cumsum, each(MATRICES + EMPTY)),
    *along_both_axes(
        "cumprod", rd.CumulativeProduct, np.cumprod, each([(2, 3), (7, 11), *EMPTY], factors)
    ),
    *along_both_axes("prod", rd.Product, np.prod, each([(2, 3), (7, 11), *EMPTY], factors)),
    *along_both_axes(
        "argmax", partial(rd.ArgExtremum, largest=True), np.argmax, each(MATRICES), "dl?"
    ),
    *along_both_axes(
        "argmin", partial(rd.ArgExtremum, largest=False), np.argmin, each(MATRICES), "fB"
    ),
    *along_both_axes("argsort", rd.Argsort, partial(np.argsort, stable=True), each(MATRICES), "dl"),
]

LINEAR_MAPS = [
    Row("matmul-small", matmul, np.matmul, products((2, 3, 2), (5, 9, 13)), NUMBERS + BOOLEAN),
    Row("matmul-empty", matmul, np.matmul, products((0, 3, 2), (3, 0, 2), (70, 0, 70)), DOUBLE),
    Row("matmul-vectors", matmul, np.matmul, products((70, 67, 1), (1, 67, 70), (70, 1, 67))),
    Row("matmul-blas", matmul, np.matmul, products((17, 19, 23)), INEXACT + "l"),
    Row("matmul-stacked", matmul, np.matmul, products((2, 3, 4), (17, 19, 23), stack=(2, 3))),
    Row("matmul-scales", Matmul(scales=True), np.matmul, products((2, 3, 4)), DOUBLE),
    Row(
        "matmul-transposed",
        lambda a, b: matmul(matrix_transpose(a), matrix_transpose(b)),
        lambda a, b: a.mT @ b.mT,
        [[array(*stack, 19, 17), array(*stack, 23, 19)] for stack in [(), (2,)]],
        INEXACT,
    ),
    Row(
        "matmul-sliced",
        lambda a, b: matmul(bf.slice_along(a, 1, 2, 19), bf.slice_along(b, 0, 1, 19, 2)),
        lambda a, b: a[:, 2:21] @ b[1:39:2],
        [[array(17, 25), array(40, 23)]],
        INEXACT,
    ),
    Row(
        "matmul-reversed-and-repeated",
        lambda a, b: matmul(bf.flip(a, 1), st.broadcast(b, (19, 23), [1])),
        lambda a, b: a[:, ::-1] @ np.tile(b, (19, 1)),
        [[array(17, 19), array(23)]],
        DOUBLE,
    ),
    *along_both_axes("fourier", Fourier, np.fft.fft, each([(1, 4), (7, 12)]), COMPLEX),
]

RUN_TIME_EXTENTS = [
    on_first_rows("elementwise", lambda x: tr.sin(x) * x, lambda x: np.sin(x) * x, "dF"),
    on_first_rows("transpose", lambda x: -matrix_transpose(x), lambda x: -x.T),
    on_first_rows("flip", lambda x: bf.flip(x, 0), lambda x: x[::-1], DOUBLE),
    on_first_rows("sum-0", st.Sum((0,)), lambda x: x.sum(0), NUMBERS),
    on_first_rows("sum-01", st.Sum((0, 1)), np.sum),
    on_first_rows("max", rd.Extremum((0,), True), lambda x: x.max(0), lengths=(1, 19)),
    on_first_rows("cumsum", rd.CumulativeSum(0), lambda x: x.cumsum(0), DOUBLE),
    on_first_rows(
        "inner", lambda x: matmul(matrix_transpose(x), x), lambda x: x.T @ x, "dF", (0, 19)
    ),
    on_first_rows(
        "outer", lambda x: matmul(x, matrix_transpose(x)), lambda x: x @ x.T, DOUBLE, (0, 19)
    ),
    on_first_rows(
        "iota",
        lambda x: x * el.convert(st.positions(x.shape, 0), x.dtype),
        lambda x: x * np.arange(len(x))[:, None],
        DOUBLE,
    ),
]

ROWS = [*STRUCTURE, *INDEXING, *REDUCTIONS, *LINEAR_MAPS, *RUN_TIME_EXTENTS]
