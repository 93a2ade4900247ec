"""Random draws that are a shift and a scaling of a standard one, and so have a derivative.

NumPy computes them by these very formulas, so the stream of numbers is unchanged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Standard = Callable[[str, Any], Any]  # Draws by the name of a method, and a size.


def _size(size: Any, *parameters: Any) -> Any:
    if size is None:
        return np.broadcast_shapes(*map(np.shape, parameters)) or None
    shape = np.broadcast_shapes(size)
    if np.broadcast_shapes(shape, *map(np.shape, parameters)) != shape:
        raise ValueError(f"Output size {shape} is not compatible with the parameters")
    return shape


def _checked(scale: Any) -> Any:
    if np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    return scale


def _normal(draw: Standard, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return np.add(
        loc, np.multiply(_checked(scale), draw("standard_normal", _size(size, loc, scale)))
    )


def _lognormal(draw: Standard, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(_normal(draw, mean, sigma, size))


def _uniform(draw: Standard, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return np.add(low, np.subtract(high, low) * draw("random", _size(size, low, high)))


def _exponential(draw: Standard, scale: Any = 1.0, size: Any = None) -> Any:
    return np.multiply(_checked(scale), draw("standard_exponential", _size(size, scale)))


REPARAMETERISED: dict[str, Callable[..., Any]] = {
    "normal": _normal,
    "lognormal": _lognormal,
    "uniform": _uniform,
    "exponential": _exponential,
}
