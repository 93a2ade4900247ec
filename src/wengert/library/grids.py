"""Evenly spaced numbers, meshes, and other arrays that are built from a few values."""

import itertools
import operator
from functools import partial
from typing import Any

import numpy as np

from wengert.library.creation import arange, array, on_cpu
from wengert.library.operands import (
    as_array,
    atom,
    common_dtype,
    flattened,
    inexact_dtype,
    is_sequence,
    numeric,
)
from wengert.library.registry import RULES, implements
from wengert.library.shapes import broadcast_arrays, moveaxis
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, new_array


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ValueError("the number of samples must not be negative")
    working = inexact_dtype(common_dtype(start, stop, 1.0))
    start, stop = as_array(start, working), as_array(stop, working)
    span, intervals = stop - start, num - 1 if endpoint else num
    counts = as_array(arange(num), working)[(slice(None), *(None,) * span.ndim)]
    step = span / intervals if intervals > 0 else np.nan
    samples = counts * (step if intervals > 0 else span) + start
    if endpoint and num > 1:
        samples[-1] = stop  # Exactly, whatever the rounding of the step.
    if dtype is not None:
        samples = as_array(np.floor(samples) if numeric(dtype).kind in "iu" else samples, dtype)
    samples = moveaxis(samples, 0, axis)
    return (samples, step) if retstep else samples


RULES[np.linspace] = partial(on_cpu, linspace)


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if is_sequence(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    samples = np.power(base, linspace(start, stop, num, endpoint))
    return as_array(moveaxis(samples, 0, axis), dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    start, stop = as_array(start), as_array(stop)
    working = np.result_type(start.dtype, stop.dtype, 1.0, np.dtype(dtype))
    start, stop = as_array(start, working), as_array(stop, working)
    if not tracer().holds(atom(np.all((start != 0) & (stop != 0))), "no end of a sequence is zero"):
        raise ValueError("Geometric sequence cannot include zero")
    direction = np.sign(start)
    first, last = (np.log10(end / direction) for end in (start, stop))
    samples = logspace(first, last, num, endpoint) * direction
    samples[:1] = start
    if endpoint and len(samples) > 1:
        samples[-1] = stop
    return moveaxis(as_array(samples, dtype), 0, axis)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("the indexing must be 'xy' or 'ij'")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    mesh: Any = [
        (flattened(x) if copy else as_array(x).reshape(-1))[
            tuple(slice(None) if k == axis else None for k in range(len(xi)))
        ]
        for x, axis in zip(xi, axes)
    ]
    mesh = mesh if sparse else broadcast_arrays(*mesh)
    container: Any = type(np.meshgrid(copy=copy, sparse=sparse))  # It varies with the version.
    return container(new_array(x.atom) if copy else x for x in mesh)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = as_array(x)
    count = len(x) if N is None else operator.index(N)
    if x.ndim != 1 or count < 1:
        raise Unsupported("it is not given a vector and some columns")
    x = as_array(x, np.promote_types(x.dtype, int))
    powers = list(itertools.accumulate([x] * (count - 1), operator.mul, initial=np.ones_like(x)))
    return np.stack(powers if increasing else powers[::-1], 1)


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Array:
    if not isinstance(iter, list | tuple | range | Array):
        raise Unsupported(f"it was given a {type(iter).__name__}")
    count = operator.index(count)
    made = array(iter if count < 0 else iter[:count], numeric(dtype))
    if made.ndim != 1 or (count >= 0 and len(made) != count):
        raise ValueError("the items must be numbers, and enough of them")
    return made
