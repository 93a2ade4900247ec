"""The builtins and library functions that iterate, sort and search."""

from __future__ import annotations

import bisect
import collections
import contextlib
import functools
import heapq
import itertools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import attributes, containers, forms, kinds, objects, prelude
from wengert.capture.builtins import handles, handles_each, replace_with_python
from wengert.capture.bytecode import MISSING
from wengert.capture.comparisons import Compared, decided
from wengert.capture.iteration import ENDLESS, Cursor, Map, Range, Zip, grid, length_and_items
from wengert.ir import Const, Var
from wengert.library.operands import as_array, dynamic_atom, extent_value
from wengert.library.values import Array, Scalar, concrete
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, read_row
from wengert.primitives.reductions import Extremum, all_of
from wengert.primitives.structure import broadcast

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

replace_with_python(
    {
        itertools.accumulate: prelude.accumulate,
        itertools.chain.from_iterable: prelude.flatten,
        itertools.compress: prelude.compress,
        itertools.starmap: prelude.starmap,
        bisect.bisect_left: prelude.bisect_left,
        bisect.bisect_right: prelude.bisect_right,
        bisect.insort_left: prelude.insort_left,
        bisect.insort_right: prelude.insort_right,
        vars(collections)["_count_elements"]: prelude.count_elements,
    }
)


@handles(iter)
def _iter(ev: Evaluator, thing: Any, *sentinel: Any) -> Any:
    return ev.call(prelude.until, [thing, *sentinel]) if sentinel else objects.iterate(ev, thing)


@handles(next)
def _next(ev: Evaluator, iterator: Any, *default: Any) -> Any:
    try:
        return objects.advance(ev, iterator)
    except StopIteration:
        if default:
            return default[0]
        raise


@handles(zip)
def _zip(ev: Evaluator, *iterables: Any, strict: bool = False) -> Zip:
    parts = [objects.iterate(ev, x) for x in iterables]
    return Zip(parts, strict, functools.partial(objects.advance, ev))


@handles(map)
def _map(ev: Evaluator, function: Any, /, *iterables: Any, strict: bool = False) -> Map:
    return Map(functools.partial(ev.call, function), _zip(ev, *iterables, strict=strict))


@handles(enumerate)
def _enumerate(ev: Evaluator, iterable: Any, start: Any = 0) -> Any:
    counter = ev.heap.born(Cursor(ENDLESS, lambda k: start + k, ev.before_advancing))
    return _zip(ev, counter, iterable)


@handles(reversed)
def _reversed(ev: Evaluator, thing: Any) -> Any:
    if method := attributes.special(ev, thing, "__reversed__"):
        return ev.call(method, [])
    kind = kinds.type_of(thing)
    if not (hasattr(kind, "__reversed__") or hasattr(kind, "__getitem__")):
        raise TypeError(f"'{kind.__name__}' object is not reversible")
    if not isinstance(thing, range | Range | Array):
        return objects.iterate(ev, tuple(objects.as_list(ev, thing)[::-1]))
    count, at = length_and_items(thing)
    cursor = Cursor(count, lambda k: at(extent_value(count) - 1 - k), ev.before_advancing)
    return ev.heap.born(cursor)


# Order.


def _real_form(ev: Evaluator, items: Any) -> forms.Form | None:
    """The one form of some real numbers, if any of them is traced."""
    if isinstance(items, Array):
        items = [items[0]]
    if all(map(forms.is_numeric, items)) and any(isinstance(x, Scalar) for x in items):
        with contextlib.suppress(forms.Mismatch):
            form = forms.leaf_form(ev, items)
            return form if form.type and form.type.dtype.kind != "c" else None
    return None


@handles(sorted)
def _sorted(ev: Evaluator, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items, reverse = objects.as_list(ev, iterable), decided(ev, reverse)
    if key is None and (form := _real_form(ev, items)):
        # Reversing before and after keeps equal items in their order.
        step = -1 if reverse else 1
        vector = as_array(items[::step])
        # NumPy puts a NaN last, while Python leaves it wherever its comparisons do.
        if ev.holds(all_of(el.equal(vector.atom, vector.atom)), "no NaN is sorted"):
            ordered = vector[np.argsort(vector, stable=True)]
            return ev.heap.born([form.leaf(form.atom(x)) for x in ordered][::step])
    keys = [Compared(ev, x if key is None else ev.call(key, [x])) for x in items]
    order = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
    return ev.heap.born([items[k] for k in order])


@handles_each(max, min)
def _extreme(
    function: Any, ev: Evaluator, *args: Any, key: Any = None, default: Any = MISSING
) -> Any:
    largest, items = function is max, args[0] if len(args) == 1 else args
    if not (key is None and isinstance(items, Array) and items.ndim == 1):
        items = objects.as_list(ev, items)
    count = items.extents[0] if isinstance(items, Array) else len(items)
    if isinstance(count, Var) and (
        default is not MISSING or not ev.holds(count > 0, "it has items")
    ):
        count = len(items)
    if count == 0:
        return function([]) if default is MISSING else default
    form = _real_form(ev, items) if key is None else None
    if form is None or form.type is None:
        keys = items if key is None else [ev.call(key, [x]) for x in items]
        return ev.call(prelude.best, [items, keys, largest])
    # Python skips a NaN unless it comes first.
    if count == 2:
        a, b = map(form.atom, items)
        chosen = (el.maximum if largest else el.minimum)(a, b)
        return form.leaf(el.select(el.isnan(b), a, chosen) if a.is_inexact else chosen)
    vector = dynamic_atom(items, form.type.dtype)
    if vector.is_inexact:
        first_is_nan = broadcast(el.isnan(read_row(vector, ZERO)), vector.shape)
        last = broadcast(Const(-np.inf if largest else np.inf, vector.dtype), vector.shape)
        vector = el.select(el.isnan(vector) & ~first_is_nan, last, vector)
    return form.leaf(Extremum((0,), largest)(vector))


@handles_each(*(f for f in vars(heapq).values() if getattr(f, "__module__", "") == "_heapq"))
def _on_heap(function: Any, ev: Evaluator, heap: Any, *items: Any) -> Any:
    target = ev.heap.mutable(heap)
    entries = [Compared(ev, x) for x in containers.items(target)]
    found = function(entries, *(Compared(ev, x) for x in items))
    list.__setitem__(target, slice(None), [entry.item for entry in entries])
    return None if found is None else found.item


# The rest of itertools is compiled, but only moves items about and calls what it is given.


@handles_each(itertools.count, itertools.repeat)
def _from_values(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    return ev.heap.born(function(*args, **kwargs))


@handles(itertools.product)
def _product(ev: Evaluator, *iterables: Any, repeat: Any = 1) -> Any:
    repeat = concrete(repeat)
    if all(type(x) is range for x in iterables) and repeat >= 0:
        return ev.heap.born(grid(iterables * repeat, ev.before_advancing))
    return _over_all(itertools.product, ev, *iterables, repeat=repeat)


@handles_each(itertools.chain, itertools.zip_longest)
def _over_all(function: Any, ev: Evaluator, /, *iterables: Any, **kwargs: Any) -> Any:
    return ev.heap.born(function(*(objects.items_of(ev, x) for x in iterables), **kwargs))


_OVER_ONE = (
    "batched", "combinations", "combinations_with_replacement", "cycle", "islice", "pairwise",
    "permutations", "tee",
)  # fmt: skip


@handles_each(*(getattr(itertools, name) for name in _OVER_ONE if hasattr(itertools, name)))
def _over_one(function: Any, ev: Evaluator, /, iterable: Any, *args: Any, **kwargs: Any) -> Any:
    return ev.heap.born(function(objects.items_of(ev, iterable), *args, **kwargs))


@handles_each(itertools.dropwhile, itertools.filterfalse, itertools.takewhile)
def _with_test(function: Any, ev: Evaluator, test: Any, iterable: Any) -> Any:
    def passes(item: Any) -> bool:
        return decided(ev, item if test is None else ev.call(test, [item]))

    return ev.heap.born(function(passes, objects.items_of(ev, iterable)))


@handles(itertools.groupby)
def _groupby(ev: Evaluator, iterable: Any, key: Any = None) -> Any:
    groups = itertools.groupby(
        objects.items_of(ev, iterable),
        lambda item: Compared(ev, item if key is None else ev.call(key, [item])),
    )
    return ev.heap.born((shared.item, group) for shared, group in groups)


@handles(operator.countOf)
def _count_of(ev: Evaluator, iterable: Any, item: Any) -> Any:
    return ev.call(list.count, [objects.as_list(ev, iterable), item])
