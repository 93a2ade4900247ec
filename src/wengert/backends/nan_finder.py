"""Running a program on NumPy while noting, for each NaN, which operation made it.

Many NaNs are harmless, as in `where(x > 0, sqrt(x), 0)`. Only one that reaches a result is blamed.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from wengert.errors import Location
from wengert.ir import Atom, Block, Const, Op
from wengert.primitives import elementwise as el
from wengert.primitives.control import Branch, Loop

_NO_ONE = np.iinfo(np.int64).max


class _Depth(threading.local):
    depth = 0


_thread = _Depth()
SEARCHES: list[None] = []  # One for each search that is open, in any thread.


def is_searching() -> bool:
    return bool(SEARCHES) and _thread.depth > 0


@contextmanager
def searching() -> Iterator[None]:
    SEARCHES.append(None)
    _thread.depth += 1
    try:
        yield
    finally:
        _thread.depth -= 1
        SEARCHES.pop()


def nan_error(what: str, at: Location | None) -> FloatingPointError:
    return FloatingPointError(what if at is None else f"{what}\n{at.describe()}")


class _Value(NamedTuple):
    array: Any
    blame: Any = None  # For each entry, the number of the culprit for its NaN. None if it has none.


class NanFinder:
    """A program whose last `hidden` results are only looked at."""

    def __init__(self, program: Block, hidden: int) -> None:
        self.program, self.hidden = program, hidden

    def __call__(self, *arguments: Any) -> list[Any]:
        run = _Run()
        given = [_Value(np.asarray(x, p.dtype)) for p, x in zip(self.program.params, arguments)]
        with np.errstate(all="ignore"):
            results = run.block(self.program, given)
        if blames := [y.blame.min() for y in results if y.blame is not None]:
            raise nan_error(*run.culprits[min(blames)])
        return [np.array(y.array, order="C") for y in results[: len(results) - self.hidden]]


class _Run:
    def __init__(self) -> None:
        self.values: dict[Atom, _Value] = {}
        self.culprits: list[tuple[str, Location | None]] = []

    def value(self, x: Atom) -> _Value:
        return _Value(x.value) if isinstance(x, Const) else self.values[x]

    def block(self, block: Block, arguments: Sequence[_Value]) -> list[_Value]:
        self.values.update(zip(block.params, arguments))
        for op in block.ops:
            self.values.update(zip(op.results, self.op(op, list(map(self.value, op.operands)))))
        return list(map(self.value, block.results))

    def op(self, op: Op, operands: list[_Value]) -> list[_Value]:
        if isinstance(op.primitive, Branch):
            return self.block(op.blocks[0 if operands[0].array else 1], ())
        if isinstance(op.primitive, Loop):
            trips, *carried = operands
            for trip in range(trips.array):
                if op.primitive.exits and not carried[0].array:
                    break
                carried = self.block(op.blocks[0], [_Value(np.int64(trip)), *carried])
            return carried
        results = op.primitive.evaluate_all(*(x.array for x in operands))
        return [_Value(y, self._blame(op, operands, np.asarray(y))) for y in results]

    def _blame(self, op: Op, operands: list[_Value], y: Any) -> Any:
        if y.dtype.kind not in "fc" or not (is_nan := np.isnan(y)).any():
            return None
        is_pointwise = isinstance(op.primitive, el.Elementwise | el.Convert)
        blames = [_NO_ONE if x.blame is None else x.blame for x in operands]
        if op.primitive is el.select:
            inherited = np.where(operands[0].array, *blames[1:])
        elif op.primitive.moves_data:
            inherited = _moved(op, operands, y)
        else:
            inherited = np.full(y.shape, _NO_ONE)
            for blame in blames:
                inherited = np.minimum(inherited, blame if is_pointwise else np.min(blame))
        is_new = is_nan & (inherited == _NO_ONE)
        if is_new.any():
            first = np.unravel_index(is_new.argmax(), y.shape) if is_pointwise else None
            self.culprits.append((_account(op, operands, first), op.location))
        return np.where(is_new, len(self.culprits) - 1, np.where(is_nan, inherited, _NO_ONE))


def _moved(op: Op, operands: list[_Value], y: Any) -> Any:
    """Where each culprit's NaNs go, found by moving them alone. The earliest one wins."""
    culprits = {k for x in operands if x.blame is not None for k in np.unique(x.blame)}
    inherited = np.full(y.shape, _NO_ONE)
    for culprit in sorted(culprits - {_NO_ONE}, reverse=True):
        alone = [
            np.where(x.blame == culprit, np.nan, np.zeros_like(x.array))
            if atom.is_inexact
            else x.array
            for x, atom in zip(operands, op.operands)
        ]
        inherited[np.isnan(op.primitive.evaluate_all(*alone)[0])] = culprit
    return inherited


def _is_literal_nan(x: Atom) -> bool:
    """Rules choose one where no derivative exists."""
    return isinstance(x, Const) and bool(np.isnan(x.value).all())


def _account(op: Op, operands: list[_Value], entry: tuple[Any, ...] | None) -> str:
    arrays = [np.asarray(x.array) for x in operands]
    name = op.primitive.name
    if entry is not None:
        arrays = [x[entry] if x.ndim else x for x in arrays]
        name += f"({', '.join(map(str, arrays))})"
    if op.primitive is el.select and any(map(_is_literal_nan, op.operands)):
        return "a NaN was first made where this line or its derivative is not defined"
    if any(x.dtype.kind in "fc" and np.isnan(x).any() for x in arrays):
        return f"a NaN from an argument or a constant reaches the result, first through {name}"
    return f"a NaN was first made by {name}, in computing this line or its derivative"
