"""What an opaque call gave: its type, which the program assumes, and its numbers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import kinds
from wengert.capture.journal import current_journal
from wengert.ir import INT, ArrayType, Atom
from wengert.library.numpy_matrix import in_class
from wengert.library.tracer import tracer
from wengert.library.values import new_array, new_scalar

HANDLE = ArrayType((), INT)
_SINGLETONS: dict[type, Any] = {type(x): x for x in (None, NotImplemented, ...)}


class Outcome(NamedTuple):
    value: Any
    error: Exception | None = None
    written: dict[
        int, Any
    ] = {}  # Arrays that the call changed, by their place among the arguments.
    shared: tuple[int, ...] = ()  # Arguments that the value is a view of.
    borrowed: bool = False  # Something else holds the array that was returned.
    retained: tuple[int, ...] = ()  # Arguments that some object still holds.
    rearranged: bool = False  # It changed a list, a dict or a set that it was given.


class Shape(NamedTuple):
    """The type of a returned value, down to its leaves."""

    kind: type
    leaf: ArrayType | None = None
    items: tuple["Shape", ...] = ()
    keys: tuple[Any, ...] | None = None
    is_swapped: bool = False

    def leaves(self) -> list[ArrayType]:
        return [self.leaf] if self.leaf else [t for item in self.items for t in item.leaves()]

    def rebuild(self, atoms: Iterator[Atom]) -> Any:
        if self.kind in _SINGLETONS:
            return _SINGLETONS[self.kind]
        if self.leaf is None:
            items = [item.rebuild(atoms) for item in self.items]
            if self.keys is not None:
                return dict(zip(self.keys, items))
            return items if self.kind is list else kinds.rebuilt_tuple(self.kind, items)
        if self.keys is not None:
            return kinds.Foreign(next(atoms), self.kind)
        if self.kind in (np.ndarray, np.matrix):
            if self.is_swapped:
                tracer().swapped.add(self.leaf.dtype)
            return in_class(self.kind, new_array(next(atoms)))
        return new_scalar(next(atoms), python=not issubclass(self.kind, np.generic))


def describe(value: Any, leaves: list[Any], is_fresh: bool) -> Shape:
    """The type of a value. Only a fresh list or dict is taken apart: another keeps its identity."""
    kind = type(value)
    if kind in _SINGLETONS:
        return Shape(kind)
    if kinds.is_numeric_array(value) or kinds.is_number(value):
        leaves.append(array := np.asarray(value))
        leaf = ArrayType(array.shape, array.dtype.newbyteorder("="))
        kind = np.ndarray if kind is np.memmap else kind
        return Shape(kind, leaf, is_swapped=not array.dtype.isnative)
    is_plain_tuple = kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_fields"))
    if (is_plain_tuple and not getattr(value, "__dict__", None)) or (is_fresh and kind is list):
        return Shape(kind, None, tuple(describe(x, leaves, is_fresh) for x in value))
    if is_fresh and kind is dict and all(type(key) is str for key in value):
        return Shape(
            kind, None, tuple(describe(x, leaves, is_fresh) for x in value.values()), tuple(value)
        )
    leaves.append(np.asarray(current_journal().handle(value), INT))
    return Shape(kind, HANDLE, keys=())


def arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from arrays_in(item)
    elif isinstance(value, np.ndarray):
        yield value
