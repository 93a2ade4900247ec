"""Objects that the workers get as copies. None may be stale, or hold a differentiated value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.capture.guards import Source
from wengert.distributed.pickling import digest, dumps, fingerprint
from wengert.errors import TraceError
from wengert.ir import current
from wengert.operators import trees
from wengert.rules.reach import Reach


def guarded(ev: Evaluator, holder: Any, role: str, member: str | None = None) -> bytes:
    """An outside object, or its member, pickled; with a guard on all that the workers see of it."""
    record, prologue = ev.heap.outside[id(holder)], ev.heap.prologue
    real, source = record.real, record.source
    if member:
        real, source = getattr(real, member), prologue.read(f"{source.name}.{member}", source.path)
    _require_unwritten(ev, real, source, role)
    pickled = dumps(real, role)
    unless = f"{prologue.constant(fingerprint)}({source.name}, {role!r}) != {digest(pickled)!r}"
    prologue.require(source, unless, "holds the same values, which the workers have copied")
    return pickled


def _require_unwritten(ev: Evaluator, real: Any, source: Source, role: str) -> None:
    """The writes of a traced function wait until its end, so a copy would not have them."""
    heap = ev.heap
    written: list[Any] = [*heap.written(), *heap.inputs.written()]
    if not written:
        return
    reach = Reach([real])
    if reach.is_too_large or any(spot.is_written(heap) for spot in reach.spots(heap)):
        raise TraceError(
            "cannot follow a value to the workers",
            current.location,
            cause=f"the caller has changed something that {role} can read, in this very call",
            fix="pass that value as an argument, alone or in a tuple, list, dict or dataclass",
        )
    # In a later call, the same code may write to other objects.
    names = ", ".join(x.source.name for x in written)
    now = _reached(real, [x.real for x in written])
    unless = f"{heap.prologue.constant(_reached)}({source.name}, [{names}]) != {now}"
    heap.prologue.require(source, unless, "cannot reach what the caller writes")


def _reached(root: Any, things: Sequence[Any]) -> list[bool] | None:
    if (reach := Reach([root])).is_too_large:
        return None
    owners = {id(owner): owner for owner in reach.owners()}
    arrays = [owner for owner in owners.values() if isinstance(owner, np.ndarray)]
    return [
        any(np.may_share_memory(x, array) for array in arrays)
        if isinstance(x, np.ndarray)
        else id(x) in owners
        for x in things
    ]


def is_constant(ev: Evaluator, leaf: Any) -> bool:
    """Whether an argument belongs to the skeleton. Integers that are known do, as in any trace."""
    if type(leaf) in (bool, int):
        return True
    if trees.is_numeric(leaf) or trees.is_sparse(leaf):
        return False
    if id(leaf) in ev.heap.outside:
        guarded(ev, leaf, "an argument")
    elif not ((kinds.is_value(leaf) and ev.is_plain(leaf)) or id(leaf) in ev.heap.frozen):
        raise TraceError(
            f"cannot send {trees.describe(leaf)} to the workers",
            current.location,
            cause="it was made in this very call, and may hold a differentiated value",
            fix="make it beforehand, or use a tuple, list, dict or dataclass",
        )
    return True
