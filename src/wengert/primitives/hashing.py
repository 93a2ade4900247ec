"""A hash table of integers in an ordinary array, so that a loop can fill one as it runs."""

from typing import Any

import numpy as np

from wengert.ir import INT, ArrayType, Atom, Primitive, parametrised

VACANT = -1
MULTIPLIER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, which spreads out runs of keys.


@parametrised
class Probe(Primitive):
    """`(table, keys)`: the slot that holds each key, or else the vacant one where it would go.

    The table's length is a power of two above 1, and some slot is vacant.
    """

    differentiable = False

    def result_type(self, table: Atom, keys: Atom) -> ArrayType:
        return ArrayType(keys.shape, INT)

    def evaluate(self, table: Any, keys: Any) -> Any:
        wanted, size = np.ravel(keys), len(table)
        shift = np.uint64(65 - size.bit_length())
        slots = (wanted.astype(np.uint64) * np.uint64(MULTIPLIER) >> shift).astype(INT)
        pending = np.arange(len(wanted))
        for _ in range(size):
            held = table[slots[pending]]
            if not len(pending := pending[(held != wanted[pending]) & (held != VACANT)]):
                break
            slots[pending] = (slots[pending] + 1) % size
        return slots.reshape(np.shape(keys))


def slots_for(count: int) -> int:
    """The length of a table that this many keys fill to under two thirds."""
    return max(2, 1 << (3 * count // 2).bit_length())


def table_of(keys: Any, size: int) -> tuple[Any, Any]:
    """A table that holds these different keys, and the slot of each."""
    table, slots = np.full(size, VACANT), np.empty(len(keys), INT)
    pending = np.arange(len(keys))
    while len(pending):
        slots[pending] = Probe().evaluate(table, keys[pending])
        table[slots[pending]] = keys[pending]
        pending = pending[table[slots[pending]] != keys[pending]]
    return table, slots
