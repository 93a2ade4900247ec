"""NumPy's iterators, its functions that call the user's code, and `poly1d`."""

from __future__ import annotations

import contextlib
import inspect
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import attributes, containers, conversions, objects, prelude_numpy
from wengert.capture.builtins import handles, handles_each, replace_with_python
from wengert.capture.iteration import grid
from wengert.errors import TraceError
from wengert.ir import current
from wengert.library import trimming
from wengert.library.layouts import with_fixed_extents
from wengert.library.numpy_matrix import NumpyMatrix, in_class
from wengert.library.operands import as_array
from wengert.library.shapes import broadcast_arrays
from wengert.library.tracer import Unsupported
from wengert.library.values import Array

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_INDEX_FLAGS = {"multi_index", "c_index", "f_index"}
_MODES = {("readonly",), ("readwrite",), ("writeonly",)}

replace_with_python(
    {
        np.broadcast: prelude_numpy.Broadcast,
        np.ndenumerate: prelude_numpy.ndenumerate,
    }
)
# From NumPy 2.6 on this helper is compiled, so there is no Python of its own to follow.
_by_method = getattr(inspect.unwrap(np.cumsum), "__globals__", {}).get("_wrapfunc")
if inspect.isbuiltin(_by_method):
    replace_with_python({_by_method: prelude_numpy.by_method})


@handles(np.apply_along_axis)
def _along_axis(ev: Evaluator, func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    given = [func1d, axis, arr, *args]
    if isinstance(arr, NumpyMatrix):  # Its lines are matrices too.
        return ev.without_rule(np.apply_along_axis, given, kwargs, "it is given an np.matrix")
    return ev.call(prelude_numpy.apply_along_axis, given, kwargs)


@handles(np.ndindex)
def _ndindex(ev: Evaluator, *shape: Any) -> Any:
    lengths = containers.as_key(ev, shape[0] if isinstance(shape[0], tuple) else shape)
    return ev.heap.born(grid(list(map(range, lengths)), ev.before_advancing))


@handles(np.nditer)
def _nditer(ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.suppress(Unsupported, TypeError):
        options = {key: conversions.for_numpy(ev, x) for key, x in kwargs.items()}
        walk = _walk(*(conversions.for_numpy(ev, x) for x in args), **options)
        return ev.call(prelude_numpy.Walk, walk)
    return ev.without_rule(np.nditer, args, kwargs, "only its plainest options are followed")


def _walk(op: Any, flags: Any = None, op_flags: Any = None, *, order: Any = "K") -> Any:
    """The arguments of `Walk`, for an `nditer` that visits whole arrays entry by entry."""
    operands = list(map(as_array, op if isinstance(op, list | tuple) else [op]))
    flags = tuple(flags or ())
    if not op_flags or isinstance(op_flags[0], str):
        op_flags = [op_flags or ["readonly"]] * len(operands)
    modes = [tuple(each) for each in op_flags]
    if not {*flags} <= _INDEX_FLAGS or not {*modes} <= _MODES or len(modes) != len(operands):
        raise Unsupported
    stretched = broadcast_arrays(*operands)
    layouts = [with_fixed_extents(x).view.layout() for x in stretched]
    if order == "K" and all(map(_is_row_major, layouts)):
        order = "C"
    elif order == "K" and all(_is_row_major(x.T) for x in layouts):
        order = "F"
    is_written = [mode != ("readonly",) for mode in modes]
    is_refused = any(writes and not x.writeable for x, writes in zip(stretched, is_written))
    if order not in ("C", "F") or not layouts[0].size or is_refused:
        raise Unsupported
    views = tuple(Array(x.view, writes) for x, writes in zip(stretched, is_written))
    return tuple(operands), views, flags, order


def _is_row_major(layout: Any) -> bool:
    strides = [step for step, n in zip(layout.strides, layout.shape) if step and n > 1]
    return strides == sorted(strides, reverse=True) and min(strides, default=0) >= 0


@handles(np.fromiter)
def _fromiter(ev: Evaluator, iter: Any, dtype: Any, count: Any = -1, *, like: Any = None) -> Any:
    count = containers.as_key(ev, count)
    items = objects.as_list(ev, iter) if count < 0 else objects.first_items(ev, iter, count)
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but had only {len(items)} items.")
    found = ev.call(np.array, [items, dtype], {} if like is None else {"like": like})
    if isinstance(found, Array) and found.ndim > 1 + np.dtype(dtype).ndim:
        return ev.without_rule(np.fromiter, [items, dtype], {}, "its items are sequences")
    return found


@handles(np.vectorize.__call__)
def _vectorized(ev: Evaluator, vectorized: Any, /, *args: Any, **kwargs: Any) -> Any:
    function, signature = (ev.call(getattr, [vectorized, x]) for x in ("pyfunc", "signature"))
    if not ev.call(callable, [function]):  # As a decorator with options, it is now given one.
        return ev.interpret(vars(np.vectorize)["__call__"], [vectorized, *args], kwargs)
    given = [vectorized, args, ev.heap.born(kwargs)]
    if any(isinstance(x, NumpyMatrix) for x in (*args, *kwargs.values())):
        if signature is not None or ev.call(len, [ev.call(getattr, [vectorized, "excluded"])]):
            return ev.interpret(vars(np.vectorize)["__call__"], [vectorized, *args], kwargs)
        found = ev.call(prelude_numpy.vectorized, given)
        if isinstance(found, tuple):
            return tuple(in_class(np.matrix, part) for part in found)
        return in_class(np.matrix, found)
    if signature is None:
        return ev.call(prelude_numpy.vectorized, given)
    inputs, outputs = (
        tuple(tuple(re.findall(r"\w+", group)) for group in re.findall(r"\((.*?)\)", side))
        for side in signature.split("->")
    )
    return ev.call(prelude_numpy.vectorized_over_cores, [*given, inputs, outputs])


@handles(np.bmat)
def _bmat(ev: Evaluator, obj: Any, ldict: Any = None, gdict: Any = None) -> Any:
    if isinstance(obj, str) and gdict is None:
        cause = "it looks up the names in its text among its caller's variables"
        fix = "give it the blocks in nested lists"
        raise TraceError("cannot follow numpy.bmat", current.location, cause, fix)
    return ev.interpret(vars(np)["bmat"], [obj, ldict, gdict], {})


# `poly1d`, which is interpreted but for the places where it drops coefficients.


@handles(np.poly1d.__init__)
def _poly1d(ev: Evaluator, made: Any, c_or_r: Any, r: Any = False, variable: Any = None) -> None:
    initialise = vars(np.poly1d)["__init__"]
    if not isinstance(c_or_r, np.poly1d):
        if objects.truth(ev, containers.as_key(ev, r)):
            c_or_r, r = ev.call(np.poly, [c_or_r]), False
        with contextlib.suppress(Unsupported):  # Objects, say.
            whole = trimming.untrimmed(conversions.for_numpy(ev, c_or_r), descending=True)
            short = trimming.trimmed(trimming.vector(whole), descending=True)
            ev.interpret(initialise, [made, ev.wrapped(np.ones(1)), False, variable], {})
            containers.set_item(ev, attributes.get(ev, made, "__dict__"), "coeffs", short)
            return
    ev.interpret(initialise, [made, c_or_r, r, variable], {})


@handles(np.poly1d.__getitem__)
def _coefficient(ev: Evaluator, p: Any, power: Any) -> Any:
    """Above the degree NumPy gives a constant 0, which may stand for a trimmed coefficient."""
    short = conversions.for_numpy(ev, p)
    if isinstance(short, Array) and (whole := trimming.untrimmed(short, True)) is not short:
        power = containers.as_key(ev, power)
        if 0 <= power < len(whole):
            return whole[-1 - power]
    return ev.interpret(vars(np.poly1d)["__getitem__"], [p, power], {})


@handles(np.polyval)
def _polyval(ev: Evaluator, p: Any, x: Any) -> Any:
    p = conversions.for_numpy(ev, p)
    return ev.call_rule(np.polyval, [trimming.untrimmed(p, True) if type(p) is Array else p, x], {})


@handles_each(np.polyadd, np.polysub, np.polymul, np.polydiv, np.polyder, np.polyint)
def _keeping_class(function: Any, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
    """Given a `poly1d`, these return one."""
    if not any(isinstance(x, np.poly1d) for x in (*args, *kwargs.values())):
        return ev.call_rule(function, args, kwargs)
    options = {key: conversions.for_numpy(ev, x) for key, x in kwargs.items()}
    found = ev.call_rule(function, [conversions.for_numpy(ev, x) for x in args], options)
    if isinstance(found, tuple):
        return tuple(ev.call(np.poly1d, [part]) for part in found)
    return ev.call(np.poly1d, [found])
