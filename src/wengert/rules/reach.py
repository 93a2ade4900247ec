"""The outside state that a function can get at, and whether the traced code uses it too."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.heap import Heap
from wengert.capture.slots import (
    plain_copy,
    raw_get,
    raw_set,
    refill,
    same_contents,
    slots_of,
    snapshot,
)

_MOST_OBJECTS = 50_000


@dataclass(frozen=True, eq=False)
class Spot:
    """A variable or an attribute; or, with no key, all that an array or a container holds."""

    owner: Any
    key: Any = None

    def __hash__(self) -> int:
        return hash((id(self.owner), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spot) and self.owner is other.owner and self.key == other.key

    @property
    def is_count(self) -> bool:
        return self.key is not None and type(self.saved()) in (int, bool)

    def saved(self) -> Any:
        if self.key is not None:
            return raw_get(self.owner, self.key)
        return self.owner.copy() if isinstance(self.owner, np.ndarray) else plain_copy(self.owner)

    def holds(self, saved: Any) -> bool:
        if self.key is not None:
            return raw_get(self.owner, self.key) is saved
        if isinstance(self.owner, np.ndarray):
            return bool(self.owner.tobytes() == saved.tobytes())
        return same_contents(self.owner, snapshot(saved))

    def restore(self, saved: Any) -> None:
        if self.key is not None:
            raw_set(self.owner, self.key, saved)
        elif isinstance(self.owner, np.ndarray):
            self.owner[...] = saved
        else:
            refill(self.owner, saved)

    def is_read(self, heap: Heap) -> bool:
        if isinstance(self.owner, np.ndarray):
            return any(np.may_share_memory(self.owner, x.real) for x in heap.inputs.arrays.values())
        record = heap.outside.get(id(self.owner))
        return record is not None and (
            self.key is None or record.mirror is not None or self.key in record.first_read
        )

    def is_written(self, heap: Heap) -> bool:
        if isinstance(self.owner, np.ndarray):
            return any(np.may_share_memory(self.owner, x.real) for x in heap.inputs.written())
        if (record := heap.outside.get(id(self.owner))) is None:
            return False
        if self.key is None:
            return record.is_written
        return record.mirror_changed or self.key in record.writes()


class Reach:
    """The spots that some objects lead to. In a module, only the names that some code mentions."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._pending = list(roots)
        self._seen: dict[int, Any] = {}
        self._spots: list[Spot] = []
        self._names: set[str] = set()
        self._namespaces: dict[int, tuple[Any, set[str]]] = {}  # With names that count in any case.
        while self._pending and not self.is_too_large:
            self._visit(self._pending.pop())
            if not self._pending:
                values = (spot.saved() for spot in self._named(None))
                self._pending = [x for x in values if not self._is_done_with(x)]

    @property
    def is_too_large(self) -> bool:
        """Then the rest is not known."""
        return len(self._seen) > _MOST_OBJECTS

    def spots(self, heap: Heap) -> list[Spot]:
        """Of the names that are not set yet, only those that the traced code has used so far.

        Any of them might be set in any namespace, which through a large library is millions.
        """
        return [*self._spots, *self._named(heap)]

    def owners(self) -> list[Any]:
        return [*(x.owner for x in self._spots), *(x for x, _ in self._namespaces.values())]

    def _named(self, heap: Heap | None) -> Iterator[Spot]:
        for owner, own in self._namespaces.values():
            names = set(vars(owner) if isinstance(owner, type) else owner)
            if heap is not None and (record := heap.outside.get(id(owner))):
                names.update(record.first_read, record.overlay)
                if record.mirror is not None:
                    names |= self._names | own
            yield from (Spot(owner, name) for name in names if name in self._names or name in own)

    def _is_done_with(self, thing: Any) -> bool:
        return id(thing) in self._seen or isinstance(thing, (*kinds.VALUES, types.FrameType))

    def _add_namespace(self, owner: Any, own: Iterable[str] = ()) -> None:
        self._seen[id(owner)] = owner
        self._namespaces[id(owner)] = owner, set(own)

    def _visit(self, thing: Any) -> None:
        if self._is_done_with(thing):
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, types.ModuleType):
            if not _is_library(thing):
                self._add_namespace(vars(thing))
        elif isinstance(thing, type):
            if kinds.is_users(thing):
                self._add_namespace(thing, vars(thing))
                self._pending += thing.__bases__
        elif isinstance(thing, types.FunctionType):
            self._pending += [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
            if not _is_library(thing):
                self._names.update(_names_in(thing.__code__))
                self._add_namespace(thing.__globals__)
                self._add_namespace(vars(thing))
        elif isinstance(thing, np.ndarray):
            self._spots.append(Spot(thing))
        elif kinds.package_of(type(thing)) == "wengert":  # Its programs are of no concern.
            self._pending += filter(callable, getattr(thing, "__dict__", {}).values())
        else:
            self._spots += [Spot(thing)] * isinstance(thing, kinds.CONTAINERS)
            self._spots += [Spot(thing, slot) for slot in slots_of(thing)]
            if type(thing).__dictoffset__:
                members = object.__getattribute__(thing, "__dict__")
                self._add_namespace(members, members)
            self._pending += [type(thing), *gc.get_referents(thing)]


def _is_library(thing: Any) -> bool:
    return kinds.is_frozen(thing) or kinds.is_unreadable(thing)


def _names_in(code: types.CodeType) -> Iterator[str]:
    """Its strings count too, for the sake of `getattr`."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
