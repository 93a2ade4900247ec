"""Memory that the function uses as an array, and that a foreign object holds too.

The program keeps its writes until the end of the call, and reads its inputs at the start. So the
array and the object would each miss a write through the other. Such a call must escape.
"""

from __future__ import annotations

import gc
import types
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import escape, kinds
from wengert.capture.heap import Outside
from wengert.capture.inputs import OutsideArray

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MOST_OBJECTS = 256
_NOT_DATA = (types.FunctionType, types.BuiltinFunctionType, *kinds.VALUES, *kinds.SINGLETONS)


def note_loans(ev: Evaluator, records: Sequence[Outside], changed: Sequence[Any]) -> None:
    """An opaque call is given these outside objects, and may change some of its arguments."""
    ev.lent.update((id(record.real), record) for record in records)
    for x in filter(ev.is_foreign, changed):
        if issubclass(kinds.type_of(x), np.ndarray):
            ev.touched.add(id(x))
            if ev.has_foreign_views:
                _escape(ev)
    for record in ev.lent.values():  # Afterwards the call could not be taken back.
        _separate_from(ev, record)


def guard(ev: Evaluator) -> None:
    """At the end of a capture, require that there is no such memory."""
    prologue = ev.heap.prologue
    for record in ev.lent.values():
        if arrays := _separate_from(ev, record):
            names = ", ".join([record.source.name, *(array.source.name for array in arrays)])
            unless = f"{prologue.constant(_holds_any)}({names})"
            prologue.require(record.source, unless, "holds no array that is written")


def _separate_from(ev: Evaluator, record: Outside) -> list[OutsideArray]:
    """The arrays that an object must not hold. If it does, the capture escapes."""
    is_written = isinstance(record.real, np.ndarray) and id(record.real) in ev.touched
    arrays = [x for x in ev.heap.inputs.by_storage.values() if is_written or x.is_written]
    if _holds_any(record.real, *(array.real for array in arrays)):
        _escape(ev)
    return arrays


def _escape(ev: Evaluator) -> None:
    ev.hints.shares = True
    escape.require(ev)


def _holds_any(thing: Any, *arrays: Any) -> bool:
    return bool(arrays) and any(
        np.may_share_memory(held, array) for held in _arrays_of(thing) for array in arrays
    )


def _arrays_of(thing: Any) -> Iterator[Any]:
    """Those that are nearest to an object, by any chain of references to data."""
    found, seen = [thing], {id(thing)}
    for x in found:
        if isinstance(x, np.ndarray):
            yield x
        for part in gc.get_referents(x)[: _MOST_OBJECTS - len(found)]:
            if id(part) not in seen and not isinstance(part, _NOT_DATA):
                seen.add(id(part))
                found.append(part)
