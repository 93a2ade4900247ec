"""The reference back end: each primitive's own NumPy evaluation, one after another.

It needs no compiling, and is the oracle for native code.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.ir import Atom, Block, Const, Op
from wengert.primitives.buffers import Update
from wengert.primitives.control import Branch, Loop

Slots = list[Any]
Step = Callable[[Slots], None]


class Interpreted:
    """A program, callable on arrays and scalars. Its results share memory with nothing."""

    def __init__(self, program: Block) -> None:
        self._numbers: dict[Atom, int] = {}
        self._slots: Slots = []
        self._params = [(self._slot(p), p.dtype) for p in program.params]
        self._body = self._block(program, owned=set())

    def __call__(self, *arguments: Any) -> list[Any]:
        slots = self._slots.copy()
        for (slot, dtype), argument in zip(self._params, arguments):
            slots[slot] = np.asarray(argument, dtype)
        with np.errstate(all="ignore"):
            results = self._body(slots)
        slots.clear()
        for k in range(len(results)):
            results[k] = _exclusive(results, k)
        return results

    def _slot(self, x: Atom) -> int:
        if x not in self._numbers:
            self._numbers[x] = len(self._slots)
            self._slots.append(x.value[()] if isinstance(x, Const) else None)
        return self._numbers[x]

    def _block(self, block: Block, owned: set[Atom]) -> Callable[[Slots], list[Any]]:
        """Run a block, clearing the slots of its own and the `owned` variables as they die."""
        owned = owned | {*block.params, *(y for op in block.ops for y in op.results)}
        live = set(block.results)
        steps = []
        for op in reversed(block.ops):
            dying: set[Atom] = {x for x in op.inputs() if x in owned and x not in live}
            live.update(dying)
            steps.append(self._step(op, dying))
        steps.reverse()
        unused = [self._slot(x) for x in owned - live if x in block.free or x in block.params]
        results = [self._slot(y) for y in block.results]
        handed_over = [self._slot(y) for y in owned.intersection(block.results)]

        def run(slots: Slots) -> list[Any]:
            for slot in unused:
                slots[slot] = None
            for step in steps:
                step(slots)
            return _fetch(slots, results, handed_over)

        return run

    def _step(self, op: Op, dying: set[Atom]) -> Step:
        primitive = op.primitive
        operands = [self._slot(x) for x in op.operands]
        results = [self._slot(y) for y in op.results]
        inside = {x for block in op.blocks for x in block.free}
        before = [self._slot(x) for x in dying - inside]
        after = [self._slot(x) for x in dying & inside]
        compute: Callable[[Slots, list[Any]], Sequence[Any]]
        if isinstance(primitive, Loop):
            compute = self._loop(op.blocks[0], primitive.exits)
        elif isinstance(primitive, Branch):
            if_true, if_false = (self._block(arm, dying & inside) for arm in op.blocks)
            compute = lambda slots, values: (if_true if values[0] else if_false)(slots)  # noqa: E731
        elif isinstance(primitive, Update):
            compute = lambda _, values: _update(primitive, values)  # noqa: E731
        else:
            compute = lambda _, values: primitive.evaluate_all(*values)  # noqa: E731

        def step(slots: Slots) -> None:
            for slot, value in zip(results, compute(slots, _fetch(slots, operands, before))):
                slots[slot] = value
            for slot in after:
                slots[slot] = None

        return step

    def _loop(self, body: Block, exits: bool) -> Callable[[Slots, list[Any]], list[Any]]:
        counter, *params = (self._slot(p) for p in body.params)
        trip = self._block(body, owned=set())

        def run(slots: Slots, carried: list[Any]) -> list[Any]:
            for i in range(carried.pop(0)):
                if exits and not carried[0]:
                    break
                slots[counter] = np.int64(i)
                for slot in reversed(params):
                    slots[slot] = carried.pop()
                carried = trip(slots)
            return carried

        return run


def _fetch(slots: Slots, wanted: Sequence[int], dying: Sequence[int]) -> list[Any]:
    values = [slots[slot] for slot in wanted]
    for slot in dying:
        slots[slot] = None
    return values


def _references(values: list[Any], k: int) -> int:
    return sys.getrefcount(values[k])


_UNSHARED = _references([np.empty(1)], 0)


def _exclusive(values: list[Any], k: int) -> Any:
    """`values[k]` if nothing else can reach its memory, and otherwise a copy.

    Every view holds a reference to its base, so counting references finds them all.
    """
    if type(values[k]) is np.ndarray and _references(values, k) == _UNSHARED:
        flags = values[k].flags
        if flags.writeable and flags.c_contiguous:
            if flags.owndata or _is_only_view(values[k]):
                return values[k]
    return np.array(values[k], order="C")


def _is_only_view(view: Any) -> bool:
    base = [view.base]
    whole = type(base[0]) is np.ndarray and base[0].flags.owndata and base[0].size == view.size
    return bool(whole) and _references(base, 0) == _UNSHARED + 1


def _update(primitive: Update, values: list[Any]) -> Sequence[Any]:
    buffer = _exclusive(values, 0)
    primitive.apply(buffer, *values[1:])
    return (buffer,)
