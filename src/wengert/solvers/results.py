"""What SciPy returns, as values of the program. An example of it gives the structure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.capture.journal import current_journal
from wengert.capture.outcomes import HANDLE
from wengert.ir import ArrayType, Atom
from wengert.library.values import new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import static


class Unlike(Exception):
    """A result has another structure than its example."""


@dataclass(frozen=True)
class Ragged:
    """In an example: an array whose length along one axis only the solver knows."""

    axis: int = 0


def zeros(type: ArrayType) -> Any:
    return np.zeros([static(n) for n in type.shape], type.dtype)


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def _is_numeric(value: Any) -> bool:
    return kinds.is_numeric_array(value) or kinds.is_number(value)


def types_of(example: Any) -> Iterator[ArrayType]:
    """The types of the leaves. A string or other object is a handle, and `Ragged` a length."""
    if (parts := _parts(example)) is not None:
        for part in parts.values():
            yield from types_of(part)
    elif _is_numeric(example):
        yield ArrayType(np.shape(example), np.asarray(example).dtype)
    elif example is not None:
        yield HANDLE


def leaves_of(value: Any, example: Any) -> Iterator[Any]:
    parts, expected = _parts(value), _parts(example)
    if isinstance(example, Ragged):
        yield np.int64(np.shape(value)[example.axis] if np.size(value) else 0)
    elif parts is not None and expected is not None and parts.keys() == expected.keys():
        for key, part in expected.items():
            yield from leaves_of(parts[key], part)
    elif _is_numeric(value) and _is_numeric(example):
        array, dtype = np.asarray(value), np.asarray(example).dtype
        if array.shape != np.shape(example) or not np.can_cast(array.dtype, dtype, "same_kind"):
            raise Unlike
        yield array.astype(dtype)
    elif parts is not None or type(value) is not type(example):
        raise Unlike
    elif value is not None:
        yield np.int64(current_journal().handle(value))


def rebuilt(ev: Evaluator, example: Any, atoms: Iterator[Atom]) -> Any:
    """An object like the example. Counts, flags and messages are constant between jumps."""
    kind = type(example)
    if (parts := _parts(example)) is not None:
        items = {key: rebuilt(ev, part, atoms) for key, part in parts.items()}
        if isinstance(example, tuple):
            return kinds.rebuilt_tuple(kind, items.values())
        if kind is list:
            return ev.heap.born(list(items.values()))
        made = ev.new_object(kind)
        dict.update(made, items)
        return made
    if example is None:
        return None
    x = next(atoms)
    if kind is Ragged:
        return el.stop_gradient(x)
    if not _is_numeric(example):
        return kinds.Foreign(el.stop_gradient(x) if kind is str else x, kind)
    x = x if x.is_inexact else el.stop_gradient(x)
    return (
        new_array(x) if kind is np.ndarray else new_scalar(x, not isinstance(example, np.generic))
    )
