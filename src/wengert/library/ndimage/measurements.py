"""Sums over the labelled regions of an image."""

from typing import Any

import numpy as np
from scipy import ndimage

from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.sliding import along
from wengert.library.tracer import Unsupported


@implements(ndimage.sum_labels, ndimage.sum)
def sum_labels(input: Any, labels: Any = None, index: Any = None) -> Any:
    x: Any = as_array(input)
    if labels is None:
        return np.sum(x)
    x, labels = np.broadcast_arrays(x, as_array(labels))
    if index is None or not as_array(index).ndim:
        return np.sum(np.where(labels > 0 if index is None else labels == index, x, 0))
    if x.dtype.kind == "c" or not (index := as_array(index)).size:
        raise Unsupported("the image is complex, or no region is asked for")
    # Each pixel goes to the first place of its label among those asked for, or to one past them.
    wanted = np.sort(index, axis=None)
    places = np.searchsorted(wanted, labels)
    is_wanted = wanted[np.minimum(places, index.size - 1)] == labels
    totals = as_array(np.zeros(index.size + 1))
    np.add.at(totals, np.where(is_wanted, places, index.size), x)
    return totals[np.searchsorted(wanted, index)]


@implements(ndimage.mean)
def mean(input: Any, labels: Any = None, index: Any = None) -> Any:
    counts = sum_labels(np.ones(as_array(input).shape), labels, index)
    return sum_labels(input, labels, index) / counts


@implements(ndimage.center_of_mass)
def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    x = as_array(input)
    mass = sum_labels(x, labels, index)
    moments = (x * along(np.arange(float(n)), axis, x.ndim) for axis, n in enumerate(x.shape))
    centre = tuple(sum_labels(moment, labels, index) / mass for moment in moments)
    if mass.ndim > 1:
        raise Unsupported("the regions are not given as a vector")
    return list(zip(*centre)) if mass.ndim else centre
