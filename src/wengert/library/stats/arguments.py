"""Reading the arguments of `scipy.stats`, and checking their values."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wengert.library.operands import PLAIN_NUMBERS, as_array, dynamic_atom
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Traced, new_array, result
from wengert.primitives import elementwise as el

_READABLE = (Traced, np.generic, np.ndarray, list, tuple, range, *PLAIN_NUMBERS)


def real_array(x: Any) -> Array:
    """`np.asarray(x)`, also of data that only NumPy can read, such as a column of a table."""
    array = as_array(x if isinstance(x, _READABLE) else tracer().call(np.asarray, [x]))
    if array.dtype.kind == "c" or array.dtype.itemsize > 8:
        raise Unsupported("it has a rule for real numbers only, up to double precision")
    return array


def doubles(x: Any) -> Any:
    return as_array(real_array(x), np.float64)


def constant(x: Any) -> Any:
    return new_array(el.stop_gradient(dynamic_atom(x)))


def finished(x: Any) -> Any:
    """A new array, or a scalar in place of one with no axes."""
    return result(dynamic_atom(x))


def is_any_active(values: Iterable[Any]) -> bool:
    return any(isinstance(x, Traced) and tracer().is_active(x.atom) for x in values)


def stored(thing: Any, name: str) -> Any:
    """An attribute that another version of SciPy may not have."""
    try:
        return tracer().field(thing, name)
    except AttributeError as error:
        raise Unsupported(str(error)) from error


def squeezed(x: Any) -> Any:
    """A result as the multivariate distributions give it."""
    return finished(np.squeeze(as_array(x)))
