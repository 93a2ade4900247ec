"""LIL and DOK: a hash table from position to entry, so that assembly can stay a loop.

Entries are numbered from 1 as they are first assigned. A vacant slot has entry 0, which holds 0.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import INT, Atom, Const, current
from wengert.library.sparse.frames import Frame, format_of
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.tracer import Constant, tracer, type_of
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, Gather, Scatter, read_row, static, write_row
from wengert.primitives.control import loop
from wengert.primitives.hashing import VACANT, Probe, slots_for, table_of
from wengert.primitives.patterns import narrowed
from wengert.primitives.structure import empty, full, reshape

_GUESSED_PER_ROW = 10
_MOST_GUESSED = 1 << 20
_GROWTH = 4  # Each time, the function is captured again.
_FIELDS = ("_shape", "_origin", "_keys", "_numbers", "_count", "_entries")


@dataclass(frozen=True)
class _Origin(Constant):
    """Where a table was made. If it fills up, the next one made there is larger."""

    place: Hashable


def fields_of(matrix: Matrix) -> dict[str, Any]:
    """Of an object that holds this matrix, and has room for more."""
    matrix, shape = matrix.summed(), matrix.frame.shape
    origin, count = _Origin((current.location, shape)), matrix.pattern.size
    guess = count + min(_GUESSED_PER_ROW * max(shape), _MOST_GUESSED)
    room = min(tracer().room(origin, guess), math.prod(shape))
    keys, slots = table_of(matrix.pattern.keys, slots_for(room))
    numbers = np.zeros(len(keys), INT)
    numbers[slots] = np.arange(1, count + 1)
    vacant, spare = (full((n,), 0, matrix.dtype) for n in (1, room - count))
    arrays = Const(keys), Const(numbers), Const(count, INT)
    values = Concatenate(0)(vacant, matrix.values, spare)
    return dict(zip(_FIELDS, (shape, origin, *map(new_array, (*arrays, values)))))


def taken(vector: Atom, numbers: Atom) -> Atom:
    """`vector[numbers]`."""
    return Gather(0)(vector, numbers) if numbers.shape else read_row(vector, numbers)


def put(vector: Array, numbers: Atom, values: Atom) -> None:
    """`vector[numbers] = values`."""
    old = vector.atom
    vector.assign(
        Scatter(0)(old, values, numbers) if numbers.shape else write_row(old, numbers, values)
    )


@dataclass
class Table:
    """Its methods take row-major positions as keys, in an array of any shape."""

    cls: type
    shape: tuple[int, ...]
    origin: _Origin
    keys: Array
    numbers: Array  # Of the entry in each slot.
    count: Array
    values: Array

    @staticmethod
    def of(thing: Any) -> Table | None:
        fields = tracer().fields(thing)
        if fields is None or fields("_keys") is None:
            return None
        return Table(type_of(thing), *map(fields, _FIELDS))

    def matrix(self) -> Matrix:
        keys, numbers = (tracer().constant(x.atom) for x in (self.keys, self.numbers))
        slots = np.flatnonzero(keys != VACANT)
        slots = slots[np.argsort((keys if format_of(self.cls) == "lil" else numbers)[slots])]
        lines = np.divmod(keys[slots], self.shape[-1])[-len(self.shape) :]
        coords = [narrowed(line, max(self.shape)) for line in lines]
        frame = Frame(self.cls, self.shape, coords, slots.shape)
        return Matrix.pruned(frame, picked(self.values.atom, numbers[slots]))

    def get(self, keys: Atom) -> Atom:
        return taken(self.values.atom, self._find(keys))

    def clear(self, keys: Atom) -> None:
        put(self.values, self._find(keys), full(keys.shape, 0, self.values.dtype))

    def set(self, keys: Atom, values: Atom) -> None:
        if keys.type.size != 0:
            put(self.values, self._insert(keys), values)

    def _find(self, keys: Atom) -> Atom:
        return taken(self.numbers.atom, Probe()(self.keys.atom, keys))

    def _insert(self, keys: Atom) -> Atom:
        """The number of each key's entry, which is made if there is none."""

        def insert(key: Atom, table: Atom, numbers: Atom, count: Atom) -> list[Atom]:
            slot = Probe()(table, key)
            is_new = el.not_equal(read_row(table, slot), key)
            count = count + el.convert(is_new, INT)
            number = el.select(is_new, el.minimum(count, room), read_row(numbers, slot))
            return [write_row(table, slot, key), write_row(numbers, slot, number), count, number]

        def step(k: Atom, *carried: Atom) -> list[Atom]:
            *state, number = insert(read_row(flat, k), *carried[:-1])
            return [*state, write_row(carried[-1], k, number)]

        arrays, room = (self.keys, self.numbers, self.count), len(self.values) - 1
        state = [array.atom for array in arrays]
        if keys.shape:
            flat = reshape(keys, (math.prod(map(static, keys.shape)),))
            *state, found = loop(flat.shape[0], [*state, empty(flat.shape, INT)], step)
        else:
            *state, found = insert(keys, *state)
        for array, value in zip(arrays, state):
            array.assign(value)
        if room < math.prod(self.shape):
            tracer().needs_room(self.origin, self.count.atom <= room, _GROWTH * room)
        return reshape(found, keys.shape)
