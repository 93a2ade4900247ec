"""Reading and making SciPy's interpolants, whichever way this release stores their fields.

A public field `c` is an attribute in SciPy 1.14, a property over `_c` in 1.17, and in 1.18 an
attribute of an inner object. A layout that is none of these is refused.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, PPoly

from wengert.library.operands import as_array
from wengert.library.registry import Rule, implements
from wengert.library.tables import moved
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Scalar, concrete

_INNER = "_delegate_to"
_WRAPPERS = (PPoly, BSpline) if hasattr(PPoly([[0]], [0, 1]), _INNER) else ()


def class_of(thing: Any, family: type = object) -> type:
    """The class of SciPy's that says how an interpolant behaves."""
    kind: type = getattr(thing, "python_type", type(thing))
    own = next(cls for cls in kind.__mro__ if cls.__module__.startswith(("scipy.", "builtins")))
    added = {name for cls in kind.__mro__[: kind.__mro__.index(own)] for name in vars(cls)}
    overrides = any(hasattr(own, name) and not name.startswith("__") for name in added)
    if overrides or not issubclass(own, family):
        raise Unsupported(f"there is no rule for a {kind.__name__}")
    return own


def field(thing: Any, name: str) -> Any:
    kind = class_of(thing)
    try:
        if not isinstance(getattr(kind, name, None), property):
            return tracer().field(thing, name)
        if issubclass(kind, _WRAPPERS):
            return field(tracer().field(thing, _INNER), name)
        return tracer().field(thing, f"_{name}")
    except AttributeError as error:
        raise Unsupported(f"this {kind.__name__} does not keep `{name}` where expected") from error


for _class, _names in ((PPoly, "cx"), (BSpline, "tc")):
    for _name in _names:
        if isinstance(_getter := getattr(_class, _name, None), property):
            implements(_getter.fget)(partial(field, name=_name))


def option(thing: Any, name: str) -> Any:
    """A field that decides what is computed, as a plain value."""
    return concrete(field(thing, name))


def extrapolation(spline: Any, given: Any) -> Any:
    return option(spline, "extrapolate") if given is None else concrete(given)


def _fields(thing: Any) -> dict[str, Any]:
    slots = [name for cls in type(thing).__mro__ for name in getattr(cls, "__slots__", ())]
    in_slots = {name: getattr(thing, name) for name in slots if hasattr(thing, name)}
    return in_slots | getattr(thing, "__dict__", {})


def constructs(cls: Any) -> Callable[[Rule], Rule]:
    """Register the rule for a class, and for its `__init__`, which subclasses call."""

    def register(rule: Rule) -> Rule:
        @implements(cls.__init__)
        def initialise(self: Any, /, *args: Any, **kwargs: Any) -> None:
            class_of(self, cls)
            for name, value in _fields(rule(*args, **kwargs)).items():
                tracer().call(setattr, [self, name, value])

        return implements(cls)(rule)

    return register


def like(model: Any, /, **data: Any) -> Any:
    """An interpolant with the class and options of a real one, and with other data."""
    fields = _fields(model)
    for name, value in fields.items():
        if (key := name if name in data else name.lstrip("_")) in data:
            fields[name] = data[key]
        elif name == _INNER and value is not None:
            fields[name] = like(value, **data)
        elif isinstance(value, np.ndarray):
            if value.dtype.kind != "i":
                raise Unsupported(f"this release of SciPy also keeps `{name}`")
            fields[name] = as_array(value)
    return tracer().new_object(type(model), **fields)


def blank(x: Any) -> Any:
    """Zeros in place of traced numbers, for SciPy to check shapes and options on."""
    if type(x) in (list, tuple):
        return type(x)(map(blank, x))
    if isinstance(x, Scalar):
        return x.python_type(0)
    return np.zeros(x.shape, x.dtype) if isinstance(x, Array) else x


def ramp(x: Any) -> Any:
    """Evenly spaced points in place of traced ones."""
    x = as_array(x)
    return np.arange(x.size).reshape(x.shape).astype(x.dtype)


def reals(x: Any) -> Array:
    if as_array(x).dtype.kind == "c":
        raise TypeError("the abscissae are complex")
    return as_array(x, np.float64)


def doubles(y: Any) -> Array:
    """Real or complex values in double precision, which is how splines keep them."""
    return as_array(y, np.complex128 if as_array(y).dtype.kind == "c" else np.float64)


def placed(values: Any, ndim: int, axis: int) -> Any:
    """Move the `ndim` axes of the query points from the front to the axis of interpolation."""
    return moved(values, range(ndim), range(axis, axis + ndim))
