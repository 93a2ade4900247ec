"""Appending to a list inside a staged loop: the items go into the rows of a buffer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from wengert.capture import forms
from wengert.capture.regions import CannotStage, Region, Site
from wengert.ir import as_atom
from wengert.library import integers
from wengert.library.operands import fixed_extent, integer
from wengert.library.values import Array, Entry, Scalar
from wengert.library.views import Storage, View
from wengert.primitives.buffers import write_row
from wengert.primitives.structure import full

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MOST_ELEMENTS = 1 << 28
_FURTHEST_BACK = 4


class Collector:
    def __init__(self, target: list[Any], form: forms.Form, item: Any, outer: Region) -> None:
        self.target, self.form, self.site = target, form, outer.site
        self.leaf_forms = [leaf for leaf, _ in form.leaves(item)]
        self.born_in = outer.parent
        self.state: dict[str | int, Any] = {"count": 0}  # And the last items, by their index.
        self.capacity = 0
        self.buffers: list[Storage] = []

    def reserve(self, capacity: int) -> None:
        self.capacity, self.buffers = capacity, []
        for leaf in self.leaf_forms:
            assert leaf.type is not None
            if leaf.type.size is None or capacity * leaf.type.size > _MOST_ELEMENTS:
                raise forms.Mismatch("it appends to a list, and how much is not known beforehand")
            self.buffers.append(Storage(full((capacity, *leaf.type.shape), 0, leaf.type.dtype)))
            self.buffers[-1].region = self.born_in

    def follow_last(self, evaluator: Evaluator, region: Region) -> bool:
        """Carry the last items that a pass has read. Returns whether they already were."""
        depth = region.ends_read.get(id(self.target), 0)
        missing = [k for k in range(-depth, 0) if k not in self.state]
        self.state.update((k, evaluator.heap.contents(self.target)[k]) for k in missing)
        return not missing

    def finish(self, evaluator: Evaluator) -> None:
        """After the loop, put the rows in the list."""
        for buffer in self.buffers:
            forms.entangle(evaluator, buffer, self.site)
        for k in range(fixed_extent(integer(self.state["count"]))):
            rows = (_row(form, buffer, k) for form, buffer in zip(self.leaf_forms, self.buffers))
            evaluator.heap.append(self.target, self.form.build(rows))


def _row(form: forms.Form, buffer: Storage, k: int) -> Any:
    if form.kind is not Array.python_type:
        return Entry(buffer, k, python=form.kind in (bool, int, float, complex))
    whole = View.of(buffer)
    return Array(View(buffer, (k, *whole.starts[1:]), whole.axes[1:]))


def _form_of(evaluator: Evaluator, item: Any) -> forms.Form:
    if isinstance(item, tuple):
        return forms.Form(type(item), None, tuple(_form_of(evaluator, part) for part in item))
    if not (forms.is_numeric(item) or isinstance(item, Array)):
        raise forms.Mismatch("it appends something other than numbers and arrays to a list")
    return forms.leaf_form(evaluator, [item])


def append(evaluator: Evaluator, target: list[Any], item: Any) -> None:
    region = evaluator.region
    outer = region and region.younger_than(target)
    if region is None or outer is None:
        evaluator.heap.append(target, item)
        return
    if outer.collectors is None:
        raise CannotStage(outer, "it appends to a list that was made before it")
    try:
        collector = _collector(evaluator, region, outer, target, item)
    except forms.Mismatch as error:
        raise CannotStage(outer, str(error)) from None
    count = as_atom(integer(collector.state["count"]))
    for (form, value), buffer in zip(collector.form.leaves(item), collector.buffers):
        buffer.set(write_row(buffer.get(), count, form.atom(value)))
        if isinstance(value, Array):
            _forbid_writes(evaluator, value, region, outer.site)
    evaluator.heap.store(collector.state, "count", Scalar(count + 1, python=True))
    for k in range(1 - len(collector.state), 0):
        evaluator.heap.store(collector.state, k, collector.state[k + 1] if k < -1 else item)
    region.appends[collector] = region.appends.get(collector, 0) + 1


def from_end(evaluator: Evaluator, target: list[Any], index: int) -> Any:
    """`target[index]` for a negative index, which a loop may read while it appends."""
    outer = evaluator.region and evaluator.region.younger_than(target)
    if outer is None or outer.collectors is None or index < -_FURTHEST_BACK:
        return evaluator.heap.contents(target)[index]
    outer.ends_read[id(target)] = max(-index, outer.ends_read.get(id(target), 0))
    collector = outer.collectors.get(id(target))
    if collector is not None and index in collector.state:
        return collector.state[index]
    was_read = id(target) in outer.containers_read
    item = evaluator.heap.contents(target)[index]
    if not was_read:
        outer.containers_read.discard(id(target))
    return item


def _forbid_writes(evaluator: Evaluator, array: Array, region: Region, site: Site) -> None:
    """The list holds the array itself, and the buffer only a copy."""
    if any(array.storage in r.storages for r in region.chain()):
        raise CannotStage(region.outermost, "it appends an array to a list, and also writes to it")
    forms.entangle(evaluator, array.storage, site)


def _collector(
    evaluator: Evaluator, region: Region, outer: Region, target: list[Any], item: Any
) -> Collector:
    assert outer.collectors is not None
    form = _form_of(evaluator, item)
    collector: Collector | None = outer.collectors.get(id(target))
    if collector is None or (
        collector.form != form and not any(collector in r.appends for r in region.chain())
    ):
        loops = evaluator.regions()[: evaluator.regions().index(outer) + 1]
        collector = outer.collectors[id(target)] = Collector(target, form, item, outer)
        collector.reserve(
            max(1, math.prod(integers.bounds(r.trips)[1] for r in loops if r.trips is not None))
        )
    if collector.form != form:
        raise forms.Mismatch("it appends items of different types to a list")
    return collector
