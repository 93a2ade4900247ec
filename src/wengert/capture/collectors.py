"""Appending to a list inside a staged loop: the items go into the rows of a buffer."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import forms, records
from wengert.capture.bytecode import MISSING
from wengert.capture.regions import CannotStage, Region, Restart, Site
from wengert.ir import as_atom
from wengert.library import integers
from wengert.library.numpy_matrix import in_class
from wengert.library.operands import fixed_extent, integer
from wengert.library.values import Array, Entry, Scalar
from wengert.library.views import Storage, View
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import write_row
from wengert.primitives.structure import full

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_MOST_ELEMENTS = 1 << 25
_FURTHEST_BACK = 4
_MOST_LENGTHS = 32


class Collector:
    def __init__(self, target: list[Any], form: forms.Form, item: Any, outer: Region) -> None:
        self.target, self.form, self.site = target, form, outer.site
        self.leaf_forms = [leaf for leaf, _ in form.leaves(item)]
        self.born_in = outer.parent
        self.state: dict[str | int, Any] = {"count": 0}  # And the last items, by their index.
        if self.born_in is not None:
            self.born_in.born[id(self.state)] = self.state
        self.capacity, self.is_guessing = 0, False
        self.buffers: list[Storage] = []

    def reserve(self, evaluator: Evaluator, capacity: int) -> None:
        """Room for the most items there can be, or else for as many as there were last time."""
        types = [leaf.type for leaf in self.leaf_forms if leaf.type]
        if not all(type.is_static for type in types):
            raise forms.Mismatch("it appends arrays of computed lengths to a list")
        self.is_guessing = (
            capacity * sum(type.estimated_size() + 1 for type in types) > _MOST_ELEMENTS
        )
        self.capacity = evaluator.hints.appended.get(self.site, 1) if self.is_guessing else capacity
        self.buffers = []
        for type in types:
            self.buffers.append(Storage(full((self.capacity, *type.shape), 0, type.dtype)))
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
        count = self._count(evaluator)
        if count > self.capacity:
            evaluator.hints.appended[self.site] = count
            raise Restart
        for k in range(count):
            rows = (_row(form, buffer, k) for form, buffer in zip(self.leaf_forms, self.buffers))
            evaluator.heap.append(self.target, item := self.form.build(rows))
            forms.freeze_records(evaluator, self.form, [item], self.site)

    def _count(self, evaluator: Evaluator) -> int:
        """Where each path is traced, a short list has one for each length."""
        count, region = integer(self.state["count"]), evaluator.region
        is_short = not self.is_guessing and self.capacity <= _MOST_LENGTHS
        if isinstance(count, int) or not (is_short and region and region.choose):
            return fixed_extent(count)  # Its guard also covers a wrong guess.
        return next(
            (k for k in range(self.capacity) if evaluator.decide(count <= k)), self.capacity
        )


def _row(form: forms.Form, buffer: Storage, k: int) -> Any:
    if form.kind not in (np.ndarray, np.matrix):
        return Entry(buffer, k, python=form.kind in (bool, int, float, complex))
    whole = View.of(buffer)
    return in_class(form.kind, Array(View(buffer, (k, *whole.starts[1:]), whole.axes[1:])))


def _form_of(evaluator: Evaluator, item: Any, depth: int = 0) -> forms.Form:
    parts = None if id(item) in evaluator.heap.outside or depth > 2 else records.parts_of(item)
    if parts is not None:
        items = tuple(_form_of(evaluator, part, depth + 1) for part in parts.values())
        return forms.Form(type(item), None, items, tuple(parts))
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
        forms.freeze_records(evaluator, collector.form, [item], outer.site, evaluator.regions())
    except forms.Mismatch as error:
        raise CannotStage(outer, str(error)) from None
    count = as_atom(integer(collector.state["count"]))
    row = el.minimum(count, collector.capacity - 1) if collector.is_guessing else count
    for (form, value), buffer in zip(collector.form.leaves(item), collector.buffers):
        buffer.set(write_row(buffer.get(), row, form.atom(value)))
        if isinstance(value, Array):
            _forbid_writes(evaluator, value, region, outer.site)
    evaluator.heap.store(collector.state, "count", Scalar(count + 1, python=True))
    for k in range(1 - len(collector.state), 0):
        evaluator.heap.store(collector.state, k, collector.state[k + 1] if k < -1 else item)
    region.appends[collector] += 1


def from_end(evaluator: Evaluator, target: list[Any], index: int) -> Any:
    """`target[index]` for a negative index, which a loop may read while it appends."""
    outer = evaluator.region and evaluator.region.younger_than(target)
    if outer is None or outer.collectors is None or index < -_FURTHEST_BACK:
        return evaluator.heap.from_end(target, index)
    outer.ends_read[id(target)] = max(-index, outer.ends_read.get(id(target), 0))
    collector = outer.collectors.get(id(target))
    if collector is not None and index in collector.state:
        return collector.state[index]
    return _unnoticed(evaluator, outer, target)[index]


def _unnoticed(evaluator: Evaluator, outer: Region, target: list[Any]) -> list[Any]:
    """The list as it was before the loop, for a pass that will not be the last if it appends."""
    was_read = id(target) in outer.containers_read
    items: list[Any] = evaluator.heap.contents(target)
    if not was_read:
        outer.containers_read.discard(id(target))
    return items


def at_counter(evaluator: Evaluator, target: list[Any], index: Scalar) -> Any:
    """`target[i]` where it is a fixed distance from the end, as in `y.append(y[i] + h)`.

    MISSING if the list must be read in the usual way.
    """
    outer = evaluator.region and evaluator.region.younger_than(target)
    if outer is None or outer.collectors is None:
        return MISSING
    items, collector = _unnoticed(evaluator, outer, target), outer.collectors.get(id(target))
    if collector is None:
        if outer.is_first_pass and items:
            outer.needs_another_pass = True  # Only then is it known whether the list grows.
            return items[-1]
        return MISSING
    back = integers.difference(
        integer(index), as_atom(integer(collector.state["count"])) + len(items)
    )
    is_near = (
        isinstance(back, int) and -_FURTHEST_BACK <= back < 0 <= integers.bounds(index.atom)[0]
    )
    return from_end(evaluator, target, back) if isinstance(back, int) and is_near else MISSING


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
            evaluator,
            max(1, math.prod(integers.bounds(r.trips)[1] for r in loops if r.trips is not None)),
        )
    if collector.form != form:
        raise forms.Mismatch("it appends items of different types to a list")
    return collector
