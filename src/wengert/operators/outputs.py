"""`out=`: a prepared call's result, assigned to the caller's buffers as part of its program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wengert.capture import attributes, kinds
from wengert.capture.evaluator import Evaluator
from wengert.ir import Atom, walk
from wengert.library.families import family_of
from wengert.library.operands import atom
from wengert.library.values import Array
from wengert.operators import trees


def fill(ev: Evaluator, buffer: Any, result: Any, arguments: Sequence[Any]) -> Any:
    """Nothing is written unless all of it fits."""
    pairs = list(_paired(ev, buffer, result, "out"))
    taken = [x for x in ev.leaves(tuple(arguments)) if isinstance(x, Array)]
    is_outermost = not ev.frames and not ev.uses
    if is_outermost:
        read = {x for op in walk(ev.root.ops) for x in op.inputs()} | {x for _, _, x in pairs}
        inputs = ev.heap.inputs.by_storage.values()
        taken += [x.traced for x in inputs if x.first in read or x.is_written]
    for name, target, _ in pairs:
        if not (target.writeable and target.storage.writeable):
            raise ValueError(f"{name} is read-only")
        if is_outermost and _overlaps(ev, target, taken):
            raise ValueError(f"{name} overlaps an array that the call uses")
        taken.append(target)
    for _, target, value in pairs:
        target.assign(value)
        if is_outermost:
            ev.heap.inputs.outputs.add(target.storage)
    return buffer


def _overlaps(ev: Evaluator, target: Array, others: Sequence[Array]) -> bool:
    """The guards on a written array keep the answer true for later calls."""
    reals = {id(x.traced): x.real for x in ev.heap.inputs.arrays.values()}
    own = reals.get(id(target))
    if own is None:
        return any(x.storage is target.storage for x in others)
    found = (reals.get(id(x)) for x in others)
    is_traced_as_view = target.view.base is not target.storage
    return any(
        x is not None and not (is_traced_as_view and x is own.base) and np.shares_memory(x, own)
        for x in found
    )


def _paired(
    ev: Evaluator, buffer: Any, result: Any, name: str
) -> Iterator[tuple[str, Array, Atom]]:
    if (parts := trees.children(ev, result)) is not None:
        targets = trees.children(ev, buffer)
        if targets is None or targets.keys() != parts.keys():
            wanted = trees.describe_container(type(result), list(parts))
            raise ValueError(f"{name} must be structured like the result, {wanted}")
        for key, part in parts.items():
            yield from _paired(ev, targets[key], part, trees.path_to(name, buffer, key))
    elif family := family_of(kinds.type_of(result)):
        frame = family.split(result)[0]
        is_alike = kinds.type_of(buffer) is kinds.type_of(result) and not ev.is_foreign(buffer)
        if not is_alike or family.split(buffer)[0].pattern is not frame.pattern:
            raise ValueError(f"{name} must be {trees.describe(result)} with the result's pattern")
        data = attributes.get(ev, result, "data")
        yield from _paired(ev, attributes.get(ev, buffer, "data"), data, f"{name}.data")
    elif result is not None:
        if not trees.is_numeric(result):
            raise ValueError(f"{name} cannot hold {trees.describe(result)}")
        value = atom(result)
        if not isinstance(buffer, Array) or (buffer.shape, buffer.dtype) != value.type:
            raise ValueError(
                f"{name} must be an array of {value.dtype} with shape {value.shape}, "
                f"not {trees.describe(buffer)}"
            )
        yield name, buffer, value
