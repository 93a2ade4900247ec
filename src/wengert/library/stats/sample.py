"""Observations along some axes of an array, under SciPy's `nan_policy`."""

from typing import Any

import numpy as np

from wengert.library.operands import as_array, axes_of, inexact_dtype
from wengert.library.preconditions import require
from wengert.library.stats.arguments import finished, real_array
from wengert.library.tracer import Unsupported


def floats(a: Any) -> Any:
    """Only plain arrays are taken, since a mask or an index would change the result."""
    x = real_array(as_array(a))
    if not x.ndim or not x.size:
        raise Unsupported("the sample has no axis, or is empty")
    return as_array(x, inexact_dtype(x.dtype))


class Sample:
    """Reductions keep their axes, until `finish`. An omitted observation is replaced by 1."""

    def __init__(self, a: Any, axis: Any, nan_policy: str, weights: Any = None) -> None:
        self.given = self.x = floats(a)
        self.weights: Any = None if weights is None else as_array(weights)
        if self.weights is not None and self.weights.shape != self.x.shape:
            if axis is None or self.weights.shape != self.x.shape[-1:]:
                raise Unsupported("the weights do not have the shape of the sample")
            self.weights = np.broadcast_to(self.weights, self.x.shape)
        self.axes = axes_of(axis, self.x.ndim)
        self.count: Any = int(np.prod([self.x.shape[k] for k in self.axes]))
        self.present: Any = None
        missing = np.isnan(self.x) if weights is None else np.isnan(self.x + self.weights)
        if nan_policy == "raise":
            require(~missing, "the sample holds no NaN")
        elif nan_policy == "omit":
            self.present, self.x = ~missing, np.where(missing, 1, self.x)
            self.count = self.sum(np.ones_like(self.x))
        elif nan_policy != "propagate":
            raise ValueError("`nan_policy` is unknown")

    def sum(self, values: Any) -> Any:
        kept = values if self.present is None else np.where(self.present, values, 0)
        return np.sum(kept, self.axes, keepdims=True)

    def mean(self, values: Any) -> Any:
        if self.weights is None:
            return self.sum(values) / self.count
        return self.sum(self.weights * values) / self.sum(self.weights)

    def variance(self, values: Any, ddof: Any = 0) -> Any:
        return self.sum(np.square(values - self.mean(values))) / self._freedom(ddof)

    def deviation(self, ddof: Any = 0) -> Any:
        """The standard deviation. As for `np.std`, its derivative at 0 is 0."""
        variance = self.variance(self.x, ddof)
        return np.where(variance == 0, 0, np.sqrt(np.where(variance == 0, 1, variance)))

    def _freedom(self, ddof: Any) -> Any:
        require(np.greater(self.count, ddof) | np.equal(self.count, 0), "there is enough data")
        return self.count - ddof

    def finish(self, y: Any, keepdims: Any) -> Any:
        return finished(y if keepdims else np.squeeze(y, self.axes))
