"""Recursive filters, in transposed direct form II. Time is the first axis throughout."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import signal

from wengert.library.operands import as_array, common_dtype, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.registry import implements
from wengert.library.signal.convolutions import direct
from wengert.library.sliding import along, continued
from wengert.library.tables import moved, spread
from wengert.library.tracer import Unsupported, tracer

_PADDINGS = {"odd": "antireflect", "even": "reflect", "constant": "edge", None: "edge"}


def _recursion(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """It is interpreted, so that the loop stays one. `a[0]` is taken to be 1."""
    y, nothing = np.zeros_like(x), np.zeros_like(state[:1])
    for i in range(len(x)):
        output = state[0] + b[0] * x[i]
        state = np.concatenate((state[1:], nothing)) + b[1:] * x[i] - a[1:] * output
        y[i] = output
    return y, state


def _cascade(sections: Any, x: Any, states: Any) -> tuple[Any, Any]:
    finals = np.zeros_like(states)
    for k in range(len(sections)):
        x, finals[k] = _recursion(sections[k, :3], sections[k, 3:], x, states[k])
    return x, finals


def _time_first(x: Any, axis: Any, *others: Any) -> tuple[Any, int]:
    """The signal in the dtype that it shares with the other arrays, and its axis."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    dtype = common_dtype(x, *(as_array(other) for other in others if other is not None))
    if dtype.kind not in "fc" or not x.size:
        raise Unsupported("the signal is empty, or everything is an integer")
    return moved(as_array(x, dtype), axis, 0), axis


def _normalised(b: Any, a: Any, dtype: Any) -> tuple[Any, Any]:
    b, a = (np.atleast_1d(as_array(c, dtype)) for c in (b, a))
    if b.ndim != 1 or a.ndim != 1 or not (b.size and a.size):
        raise ValueError("the coefficients must be vectors")
    require(a[0] != 0, "the leading coefficient is not 0")
    return b / a[0], a / a[0]


def _aligned(b: Any, a: Any) -> list[Any]:
    return [np.pad(c, (0, max(len(a), len(b)) - len(c))) for c in (b, a)]


def _filtered(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    if len(a) > 1:
        coefficients = [spread(c, x.ndim - 1) for c in _aligned(b, a)]
        return tracer().call(_recursion, [*coefficients, x, state])  # type: ignore[no-any-return]
    # With no feedback it is a convolution, whose tail is the final state.
    spans = [(0, len(x) + len(state)), *((0, n) for n in x.shape[1:])]
    whole = direct(x, along(b, 0, x.ndim), spans)
    whole[: len(state)] += state
    return whole[: len(x)], whole[len(x) :]


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    x, axis = _time_first(x, axis, b, a, zi)
    b, a = _normalised(b, a, x.dtype)
    state = as_array(np.zeros((max(len(a), len(b)) - 1, *x.shape[1:]), x.dtype))
    if zi is not None:
        given = moved(zi, axis, 0)
        if given.ndim != x.ndim or len(given) != len(state):
            raise ValueError("the initial state has the wrong shape")
        state[...] = given
    y, final = (moved(part, 0, axis) for part in _filtered(b, a, x, state))
    return y if zi is None else (y, final)


def _gain(b: Any, a: Any) -> Any:
    """The response to a constant, for coefficients along the last axis."""
    require(np.sum(a, -1) != 0, "a filter has a steady state")
    return np.sum(b, -1, keepdims=True) / np.sum(a, -1, keepdims=True)


def _steady_state(b: Any, a: Any) -> Any:
    """The state that an input of 1 leaves unchanged: each entry adds up the taps after it."""
    return np.cumsum((b - _gain(b, a) * a)[..., :0:-1], -1)[..., ::-1].copy()


@implements(signal.lfilter_zi)
def lfilter_zi(b: Any, a: Any) -> Any:
    b, a = _aligned(*_normalised(b, a, inexact_dtype(common_dtype(as_array(b), as_array(a)))))
    if len(a) < 2:
        raise Unsupported("the filter has no state")
    return _steady_state(b, a)


def _both_ways(
    run: Callable[[Any, Any], Any], steady: Any, x: Any, padtype: Any, padlen: Any, taps: Any
) -> Any:
    """Filter forwards and then backwards, each time from the steady state of the first sample."""
    edge = 0 if padtype is None else operator.index(3 * taps if padlen is None else padlen)
    if not 0 <= edge < len(x):
        raise ValueError("the signal must be longer than its padding")
    y = continued(x, edge, edge, _PADDINGS[padtype]) if edge else x
    for _ in range(2):
        y = run(y, spread(steady, x.ndim - 1) * y[0])[0][::-1]
    return y[edge : edge + len(x)]


@implements(signal.filtfilt)
def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: Any = -1,
    padtype: Any = "odd",
    padlen: Any = None,
    method: Any = "pad",
    irlen: Any = None,  # Only Gustafsson's method uses it.
) -> Any:
    if method != "pad" or padtype not in _PADDINGS:
        raise Unsupported("only method='pad' is covered")
    steady = lfilter_zi(b, a)
    x, axis = _time_first(x, axis, steady)
    run = partial(_filtered, *_normalised(b, a, x.dtype))
    return moved(_both_ways(run, steady, x, padtype, padlen, len(steady) + 1), 0, axis)


def sections_of(sos: Any) -> Any:
    sections = np.atleast_2d(as_array(sos))
    if sections.shape[1:] != (6,) or not len(sections):
        raise ValueError("each section must have six coefficients")
    require(sections[:, 3] == 1, "the sections are normalised")
    return sections


def _through_sections(sections: Any, x: Any, states: Any) -> Any:
    return tracer().call(_cascade, [spread(as_array(sections, x.dtype), x.ndim - 1), x, states])


@implements(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sections, (x, axis) = sections_of(sos), _time_first(x, axis, sos, zi)
    shape = (len(sections), 2, *x.shape[1:])
    states = np.zeros(shape) if zi is None else moved(zi, axis + 1, 1)
    if states.shape != shape:
        raise ValueError("the initial state has the wrong shape")
    y, finals = _through_sections(sections, x, as_array(states, x.dtype))
    y = moved(y, 0, axis)
    return y if zi is None else (y, moved(finals, 1, axis + 1))


@implements(signal.sosfilt_zi)
def sosfilt_zi(sos: Any) -> Any:
    sections = as_array(sos, inexact_dtype(as_array(sos).dtype))
    if sections.shape[1:] != (6,):
        raise ValueError("each section must have six coefficients")
    require(sections[:, 3] != 0, "the leading coefficients are not 0")
    b, a = sections[:, :3] / sections[:, 3:4], sections[:, 3:] / sections[:, 3:4]
    levels = np.concatenate([np.ones((1, 1), b.dtype), np.cumprod(_gain(b, a)[:-1], 0)])
    return levels * _steady_state(b, a)


@implements(signal.sosfiltfilt)
def sosfiltfilt(sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    if padtype not in _PADDINGS:
        raise ValueError("the padding is not known")
    sections = sections_of(sos)
    steady = sosfilt_zi(sections)
    x, axis = _time_first(x, axis, steady)
    taps = 2 * len(sections) + 1 - np.min(np.sum(sections[:, 2::3] == 0, axis=0))
    run = partial(_through_sections, sections)
    return moved(_both_ways(run, steady, x, padtype, padlen, taps), 0, axis)
