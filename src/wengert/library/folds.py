"""A ufunc applied one element after another, as a loop of the program however long the axis."""

from collections.abc import Callable

import numpy as np

from wengert.ir import Atom, as_atom
from wengert.library import integers
from wengert.library.tracer import Unsupported
from wengert.library.ufuncs import FORMULAS
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row, write_row
from wengert.primitives.control import loop

Step = Callable[..., Atom]


def step_of(ufunc: np.ufunc, *dtypes: np.dtype[np.generic]) -> Step:
    """The ufunc on values of these dtypes, with its result cast back to the first of them."""
    if ufunc not in FORMULAS or ufunc.nout != 1:
        raise Unsupported(f"the methods of {ufunc.__name__} are not supported")
    promoted = ufunc.resolve_dtypes((*dtypes, None))
    if ufunc is np.power and promoted[0].kind == "i":
        raise Unsupported("each exponent of an integer needs its own check")

    def step(*operands: Atom) -> Atom:
        y = FORMULAS[ufunc](*map(el.convert, operands, promoted))
        assert isinstance(y, Atom)
        return el.convert(y, dtypes[0])

    return step


def fold(step: Step, start: Atom, rows: Atom) -> Atom:
    """`functools.reduce(step, rows, start)`."""
    if rows.shape[0] == 0:
        return start
    return loop(rows.shape[0], [start], lambda k, total: [step(total, read_row(rows, k))])[0]


def scan(step: Step, rows: Atom) -> Atom:
    """`itertools.accumulate(rows, step)`."""
    trips = integers.trip_count(1, rows.shape[0], 1)
    if trips == 0:
        return rows

    def advance(k: Atom, totals: Atom) -> list[Atom]:
        return [write_row(totals, k + 1, step(read_row(totals, k), read_row(rows, k + 1)))]

    return loop(trips, [rows], advance)[0]


def fold_at(step: Step, rows: Atom, indices: Atom, *operands: Atom) -> Atom:
    """`rows` after `rows[i] = step(rows[i], *operands)` for each index and operand in turn."""
    if 0 in (rows.shape[0], indices.shape[0]):
        return rows

    def update(k: Atom, rows: Atom) -> list[Atom]:
        i = read_row(indices, k)
        return [write_row(rows, i, step(read_row(rows, i), *(read_row(x, k) for x in operands)))]

    return loop(as_atom(indices.shape[0]), [rows], update)[0]
