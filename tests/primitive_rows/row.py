"""What a row of the table holds, and how its operands are drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# Sets of dtypes, as NumPy's character codes.
DOUBLE, REAL, COMPLEX, INTEGER, BOOLEAN = "d", "df", "DF", "lB", "?"
INEXACT = REAL + COMPLEX
NUMBERS = "dfDl"


@dataclass(frozen=True)
class Operand:
    """Uniform from `low` to `high`, in the dtype that the row is tested in unless it has one."""

    shape: tuple[int, ...] = ()
    low: float = -2
    high: float = 2
    dtype: str | None = None
    batchable: bool = True

    def draw(self, rng, row_dtype):
        dtype = np.dtype(self.dtype or row_dtype)
        if dtype.kind in "biu":
            low, high = (0, 1) if dtype.kind == "b" else (np.ceil(self.low), self.high)
            return np.array(rng.integers(low, high, self.shape, endpoint=True)).astype(dtype)
        x = rng.uniform(self.low, self.high, self.shape)
        if dtype.kind == "c" and self.low < self.high:
            x = x + 1j * rng.uniform(-1, 1, self.shape)
        return np.array(x, dtype)


def array(*shape):
    return Operand(shape)


def factors(*shape):
    """Numbers whose product neither grows nor shrinks much."""
    return Operand(shape, 0.6, 1.5)


def index(below, *shape):
    return Operand(shape, 0, below - 1, "l")


def extent(n):
    """A length that the program learns when it runs. A batch has to share it."""
    return Operand((), n, n, "l", batchable=False)


def mask(*shape, batchable=True):
    return Operand(shape, dtype="?", batchable=batchable)


@dataclass(frozen=True)
class Row:
    """`emit` writes a program whose value is `numpy`, and is tried on each list of operands."""

    name: str
    emit: Callable
    numpy: Callable
    samples: Sequence[Sequence[Operand]]
    dtypes: str = NUMBERS
    differentiates_as: Callable | None = None  # Where the derivative is not that of the value.
    stops_at_nan: bool = False
