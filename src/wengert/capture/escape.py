"""Calls that hand Python objects to code that the evaluator cannot see: threads, C callbacks.

Such code may read or change anything that it can reach. So the capture runs alongside the call
itself and serves for that call alone: before the code runs, the real world is brought up to date,
and afterwards whatever changed is read back, tainted by all that the code could have seen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture.export import Exporter
from wengert.capture.heap import Heap
from wengert.capture.outcomes import HANDLE
from wengert.capture.regions import CannotStage, Deferred, Restart
from wengert.capture.slots import raw_get, same_contents, snapshot
from wengert.errors import TraceError
from wengert.ir import Const, current
from wengert.library.values import Scalar
from wengert.primitives.effects import Opaque

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


def require(evaluator: Evaluator) -> None:
    """Begin again, unless this capture is already one that runs alongside its call."""
    if not evaluator.hints.escapes:
        evaluator.hints.escapes, evaluator.hints.escapes_at = True, current.location
        raise Restart


def call(
    evaluator: Evaluator,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    refusal: TraceError | None,
) -> Any:
    """`refusal` is for derivatives through what the code changes; None if it changes nothing."""
    if evaluator.region:
        raise CannotStage(evaluator.region.outermost, "it passes Python objects to compiled code")
    require(evaluator)
    if evaluator.is_preparing:
        raise Deferred
    evaluator.values.catch_up()
    evaluator.heap.inputs.guard_writes()
    evaluator.has_escaped = True
    function, args, kwargs = _publish(evaluator, (function, tuple(args), kwargs), refusal)
    read_back = _watch(evaluator.heap)
    try:
        value = function(*args, **kwargs)
    finally:
        read_back()
    return evaluator.heap.adopt(value, evaluator.heap.prologue.fixed(value, "a call's result"))


def _publish(evaluator: Evaluator, call: Any, refusal: TraceError | None) -> Any:
    """Flush the overlay, and give all that `call` reaches a real, outside form."""
    heap, exporter = evaluator.heap, Exporter(evaluator.heap)
    result = exporter.expression(call, aliased=True)
    exporter.flush()
    made = exporter.made()
    finish = exporter.finish(f"{result}, [{', '.join(name for _, name in made)}]")
    values = [np.array(evaluator.values.of(x)) for x in exporter.atoms]
    plain, reals = finish(values, evaluator.journal.objects)

    if refusal is not None:
        operands = [*exporter.atoms, evaluator.world_token()]
        token = Opaque("escape", lambda *_: (np.int64(0),), (HANDLE,), refusal)(*operands)
        heap.store(evaluator.world, "token", Scalar(token, python=True))
        evaluator.taint = (token, refusal)
        for (inner, _), real in zip(made, reals):
            heap.hand_over(inner, real)
    for record in heap.outside.values():
        record.first_read.update(record.overlay)
        record.appended = []
        record.mirror_before = None if record.mirror is None else snapshot(record.mirror)
    for storage, outside in heap.inputs.by_storage.items():
        heap.inputs.by_storage[storage] = outside._replace(first=storage.value)
    return plain


def _watch(heap: Heap) -> Callable[[], None]:
    """The function that makes the heap forget whatever has changed since now."""
    records = list(dict.fromkeys(heap.outside.values()))
    slots = [(r, key, raw_get(r.real, key)) for r in records for key in r.overlay]
    containers = [(r, snapshot(r.real)) for r in records if r.mirror is not None]

    def read_back() -> None:
        for record, key, before in slots:
            if raw_get(record.real, key) is not before:
                del record.overlay[key], record.first_read[key]
        for record, contents in containers:
            if not same_contents(record.real, contents):
                record.mirror = None
                record.first_read = {
                    k: v for k, v in record.first_read.items() if k in record.overlay
                }
        for storage, outside in heap.inputs.by_storage.items():
            if heap.session.values.of(storage.value).tobytes() != outside.real.tobytes():
                storage.value = heap.session.tainted(Const(outside.real.copy()))
                heap.inputs.by_storage[storage] = outside._replace(first=storage.value)

    return read_back
