"""LIL and DOK: a hash table from position to value, so that assembly can stay a loop."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import INT, Atom, Const, current
from wengert.library.operands import atom
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked, placed
from wengert.library.tracer import Constant, tracer, type_of
from wengert.library.values import Array, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Scatter, read_row, write_row
from wengert.primitives.control import loop
from wengert.primitives.hashing import VACANT, Probe, table_of
from wengert.primitives.structure import empty, reshape

_GUESSED_PER_ROW = 8


@dataclass(frozen=True)
class _Origin(Constant):
    """Where a table was made. If it fills up, the next one made there is larger."""

    place: Hashable


def fields_of(matrix: Matrix) -> dict[str, Any]:
    matrix, shape = matrix.summed(), matrix.frame.shape
    origin = _Origin((current.location, shape))
    guess = matrix.pattern.size + _GUESSED_PER_ROW * max(shape)
    entries = min(tracer().room(origin, guess), math.prod(shape))
    size = max(2, 1 << (3 * entries // 2).bit_length())
    keys, slots = table_of(matrix.pattern.keys, size)
    return {
        "_origin": origin,
        "_keys": new_array(Const(keys)),
        "_count": new_array(Const(len(slots), INT)),
        "_table": new_array(placed(matrix.values, slots, size)),
    }


@dataclass
class Table:
    cls: type
    shape: tuple[int, ...]
    origin: _Origin
    keys: Array
    count: Array
    values: Array

    @staticmethod
    def of(thing: Any) -> Table | None:
        fields = tracer().fields(thing)
        if fields is None or fields("_keys") is None:
            return None
        return Table(
            type_of(thing), *map(fields, ("_shape", "_origin", "_keys", "_count", "_table"))
        )

    def matrix(self) -> Matrix:
        keys = tracer().constant(self.keys.atom)
        slots = np.flatnonzero(keys != VACANT)
        slots = slots[np.argsort(keys[slots])]
        coords = (
            np.unravel_index(keys[slots], self.shape) if len(slots) else [slots] * len(self.shape)
        )
        narrow = [x.astype(np.int32 if max(self.shape) < 2**31 else INT) for x in coords]
        frame = Frame(self.cls, self.shape, narrow, slots.shape)
        return Matrix.pruned(frame, picked(self.values.atom, slots))

    def get(self, keys: Atom) -> Atom:
        """A vacant slot holds 0."""
        slots = Probe()(self.keys.atom, keys)
        return (
            Gather(0)(self.values.atom, slots) if keys.shape else read_row(self.values.atom, slots)
        )

    def clear(self, keys: Atom) -> None:
        self._write(Probe()(self.keys.atom, keys), atom(np.zeros(keys.shape, self.values.dtype)))  # type: ignore[arg-type]

    def set(self, keys: Atom, values: Atom) -> None:
        def insert(key: Atom, table: Atom, count: Atom) -> list[Atom]:
            slot = Probe()(table, key)
            is_new = el.convert(el.equal(read_row(table, slot), VACANT), INT)
            return [write_row(table, slot, key), count + is_new, slot]

        def step(k: Atom, table: Atom, count: Atom, slots: Atom) -> list[Atom]:
            table, count, slot = insert(read_row(flat, k), table, count)
            return [table, count, write_row(slots, k, slot)]

        if keys.type.size == 0:
            return
        flat, state = reshape(keys, (keys.type.size or 1,)), (self.keys.atom, self.count.atom)
        if keys.shape:
            table, count, slots = loop(flat.shape[0], [*state, empty(flat.shape, INT)], step)
        else:
            table, count, slots = insert(keys, *state)
        size = len(self.keys)
        if 3 * size < 4 * math.prod(self.shape):
            tracer().needs_room(self.origin, count <= 3 * size // 4, 2 * size)
        self.keys.assign(table)
        self.count.assign(count)
        self._write(reshape(slots, keys.shape), values)

    def _write(self, slots: Atom, values: Atom) -> None:
        old = self.values.atom
        self.values.assign(
            Scatter(0)(old, values, slots) if slots.shape else write_row(old, slots, values)
        )
