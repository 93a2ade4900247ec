"""The heights, prominences and widths of peaks. SciPy finds the samples that decide them."""

import inspect
from typing import Any

import numpy as np
from scipy import ndimage, signal

from wengert.library.held import moving_as, on_held
from wengert.library.operands import as_array
from wengert.library.registry import call, implements
from wengert.library.tables import entries
from wengert.library.tracer import Unsupported

_FIND_PEAKS = inspect.signature(signal.find_peaks)


def _samples(x: Any) -> Any:
    if as_array(x).dtype.kind == "c":
        raise Unsupported("the signal is complex")
    return as_array(x, np.float64)


def _prominences(x: Any, peaks: Any, left: Any, right: Any) -> Any:
    return entries(x, peaks) - np.maximum(entries(x, left), entries(x, right))


def _crossing(x: Any, place: Any, height: Any) -> Any:
    """Where the line between two samples has this height. A place on a sample is a base."""
    before = np.minimum(place.astype(int), len(x) - 2)
    low, rise = entries(x, before), entries(x, before + 1) - entries(x, before)
    moves = place != np.floor(place)
    return moving_as(place, np.where(moves, (height - low) / np.where(moves, rise, 1), 0))


def _widths(x: Any, peaks: Any, prominences: Any, rel_height: Any, *places: Any) -> Any:
    heights = entries(x, peaks) - prominences * rel_height
    left, right = (_crossing(x, place, heights) for place in places)
    return right - left, heights, left, right


@implements(signal.peak_prominences)
def peak_prominences(x: Any, peaks: Any, wlen: Any = None) -> Any:
    _, left, right = on_held(signal.peak_prominences, x := _samples(x), peaks, wlen)
    return _prominences(x, peaks, left, right), left, right


@implements(signal.peak_widths)
def _peak_widths(
    x: Any, peaks: Any, rel_height: Any = 0.5, prominence_data: Any = None, wlen: Any = None
) -> Any:
    data = peak_prominences(x, peaks, wlen) if prominence_data is None else prominence_data
    _, _, left, right = on_held(signal.peak_widths, x := _samples(x), peaks, rel_height, data)
    return _widths(x, peaks, as_array(data[0]), rel_height, left, right)


@implements(signal.find_peaks)
def _find_peaks(*args: Any, **kwargs: Any) -> Any:
    given = _FIND_PEAKS.bind(*args, **kwargs)
    given.apply_defaults()
    x, rel_height = _samples(given.arguments["x"]), given.arguments["rel_height"]
    peaks, found = on_held(signal.find_peaks, *args, **kwargs)
    tops = entries(x, peaks)
    if "peak_heights" in found:
        found["peak_heights"] = tops
    if "left_thresholds" in found:
        found["left_thresholds"] = tops - entries(x, peaks - 1)
        found["right_thresholds"] = tops - entries(x, peaks + 1)
    if "prominences" in found:
        found["prominences"] = _prominences(x, peaks, found["left_bases"], found["right_bases"])
    if "widths" in found:
        names = ("widths", "width_heights", "left_ips", "right_ips")
        places = found["left_ips"], found["right_ips"]
        found.update(zip(names, _widths(x, peaks, found["prominences"], rel_height, *places)))
    return peaks, found


@implements(signal.medfilt2d)
def _medfilt2d(input: Any, kernel_size: Any = 3) -> Any:
    if as_array(input).ndim != 2 or not np.all(np.asarray(kernel_size) % 2 == 1):
        raise ValueError("it takes a matrix, and odd sizes")
    return call(ndimage.median_filter, [input, kernel_size], {"mode": "constant"})
