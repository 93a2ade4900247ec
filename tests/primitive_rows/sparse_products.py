"""Rows for the products and reductions over a pattern, and for the hash table."""

import numpy as np

from primitive_rows.row import Operand, Row, array, index
from wengert.ir import Const
from wengert.primitives.hashing import Probe, table_of
from wengert.primitives.patterns import Pattern
from wengert.primitives.sparse_products import (
    FirstFactor,
    RowReduction,
    SampledMatmul,
    SparseMatmul,
    SparseProduct,
)

# Unsorted, with a duplicate, an empty row and an empty column.
UNTIDY = Pattern((4, 5), [3, 0, 1, 0, 3, 1, 0, 3], [1, 4, 1, 0, 3, 0, 4, 0])
TALL = Pattern((5, 3), [4, 0, 1, 1, 3, 4], [2, 0, 2, 1, 0, 2])
NOTHING = Pattern((4, 5), [], [])
# Enough work to be shared among threads.
LARGE = Pattern((300, 200), *np.random.default_rng(0).integers(0, [[300], [200]], (2, 9000)))


def dense(pattern, values):
    whole = np.zeros(pattern.shape, values.dtype)
    np.add.at(whole, (pattern.rows, pattern.columns), values)
    return whole


def on(pattern, whole):
    return whole[pattern.rows, pattern.columns]


def dense_rows(name, pattern, widths, dtypes):
    m, n = pattern.shape
    return [
        Row(
            f"sparse_matmul_{name}",
            SparseMatmul(pattern),
            lambda values, x: dense(pattern, values) @ x,
            [[array(pattern.size), array(n, k)] for k in widths],
            dtypes,
        ),
        Row(
            f"sampled_matmul_{name}",
            SampledMatmul(pattern),
            lambda u, v: on(pattern, u @ v.T),
            [[array(m, k), array(n, k)] for k in widths],
            dtypes,
        ),
    ]


def sparse_rows(name, a, b, dtypes):
    rows, columns = np.nonzero(dense(a, np.ones(a.size)) @ dense(b, np.ones(b.size)))
    c = Pattern((a.shape[0], b.shape[1]), rows[::-1], columns[::-1])
    return [
        Row(
            f"sparse_product_{name}",
            SparseProduct(a, b, c),
            lambda x, y: on(c, dense(a, x) @ dense(b, y)),
            [[array(a.size), array(b.size)]],
            dtypes,
        ),
        Row(
            f"first_factor_{name}",
            FirstFactor(a, b, c),
            lambda z, y: on(a, dense(c, z) @ dense(b, y).T),
            [[array(c.size), array(b.size)]],
            dtypes,
        ),
    ]


def reduction_row(name, pattern, combine, dtypes):
    def by_rows(values):
        lines = (values[pattern.rows == i] for i in range(pattern.shape[0]))
        reduced = [getattr(np, combine).reduce(line) if len(line) else 0 for line in lines]
        return np.array(reduced, values.dtype)

    emit = RowReduction(pattern, combine)
    return Row(f"row_{combine}_{name}", emit, by_rows, [[array(pattern.size)]], dtypes)


# So full that most keys collide, and that some searches go round its end.
TABLE, _ = table_of(np.arange(0, 45, 3), 16)


def slots_of(keys):
    """A key that the table lacks ends at the one vacant slot."""
    is_held = keys[..., None] == TABLE
    return np.where(is_held.any(-1), is_held.argmax(-1), TABLE.argmin())


ROWS = [
    *dense_rows("untidy", UNTIDY, [1, 19], "fD"),
    *dense_rows("integers", UNTIDY, [3], "l"),
    *dense_rows("nothing", NOTHING, [2], "f"),
    dense_rows("large", LARGE, [13], "d")[0],
    *sparse_rows("untidy", UNTIDY, TALL, "D"),
    sparse_rows("nothing", NOTHING, TALL, "f")[0],
    sparse_rows(
        "large", Pattern((150, 300), LARGE.columns[:900] % 150, LARGE.rows[:900]), LARGE, "f"
    )[0],
    reduction_row("untidy", UNTIDY, "add", "fDl"),
    reduction_row("untidy", UNTIDY, "maximum", "dl"),
    reduction_row("untidy", UNTIDY, "minimum", "f"),
    reduction_row("nothing", NOTHING, "maximum", "f"),
    Row(
        "probe",
        lambda keys: Probe()(Const(TABLE), keys),
        slots_of,
        [[Operand((), 0, 44)], [index(45, 8, 9)]],
        "l",
    ),
]
