"""Which objects are constants, which the evaluator can see into, and which only Python can use."""

import collections
import decimal
import enum
import fractions
import functools
import operator
import re
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import Atom
from wengert.library.families import family_of
from wengert.library.tracer import Constant as Constant
from wengert.library.tracer import type_of as type_of

CONTAINERS = (list, dict, set, collections.deque)
VALUES = (
    type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range,
    slice, frozenset, np.generic, np.dtype, np.finfo, np.iinfo, type(np.empty(0).flags), enum.Enum,
    re.Pattern, decimal.Decimal, fractions.Fraction, types.CodeType, types.GenericAlias,
    types.UnionType, type(sys.float_info), type(sys.version_info), Constant,
)  # fmt: skip
"""Immutable, and compared by value."""
BUILTIN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
DESCRIPTORS = (
    types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType,
    types.GetSetDescriptorType, types.MemberDescriptorType, property, classmethod, staticmethod,
    functools.cached_property,
)  # fmt: skip
SINGLETONS = (type, types.ModuleType, np.ufunc, type(np.sum), *DESCRIPTORS)
"""Compared by identity."""

KNOWN_CALLABLES = (
    type,
    types.ModuleType,
    type(functools.cache(len)),
    operator.itemgetter,
    operator.attrgetter,
    operator.methodcaller,
)
ARRAY_LIKES = (np.ndarray,)

_NUMERICAL = {"numpy", "scipy"}
_INTERPRETED_STDLIB = {
    "_collections_abc", "abc", "collections", "contextlib", "copy", "copyreg", "dataclasses",
    "enum", "functools", "numbers", "operator", "types", "typing", "argparse", "statistics",
    "heapq",
}  # fmt: skip
_UNREADABLE = {
    "IPython", "dask", "h5py", "jax", "joblib", "loguru", "matplotlib", "numba", "pandas", "polars",
    "pytest", "rich", "sklearn", "sympy", "torch", "tqdm", "xarray",
}  # fmt: skip
_NEVER_PATCHED = _NUMERICAL | {"builtins", "cmath", "math", "wengert"} | _INTERPRETED_STDLIB
_TRANSPARENT_BASES = (object, tuple, types.SimpleNamespace, *CONTAINERS, collections.defaultdict,
                      collections.OrderedDict, functools.partial, types.FunctionType,
                      types.CellType)  # fmt: skip
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


@dataclass(eq=False)
class Foreign:
    """An object that exists only at run time. All that is done with it is an opaque call."""

    handle: Atom
    python_type: type


class Composite(Foreign):
    """A foreign object that is made of traced arrays, whenever a call needs the real thing."""

    def exported(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A function that makes it, and its arguments."""
        raise NotImplementedError


def name_of(cls: type) -> str:
    """A class's name as Python's own errors give it."""
    return f"numpy.{cls.__name__}" if cls.__module__ == "numpy" else cls.__name__


def package_of(thing: Any) -> str:
    """The top-level package that defines a function, class or module."""
    name: object
    if isinstance(thing, types.ModuleType):
        name = thing.__name__
    elif isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")
    elif isinstance(thing, type) and _is_stray(thing):
        name = "__main__"
    else:
        name = getattr(thing, "__module__", None) or type(thing).__module__
    return str(name).partition(".")[0]


def _is_stray(cls: type) -> bool:
    """Whether a class only claims to be a library's, as those of `exec` and `namedtuple` can."""
    module = str(cls.__module__)
    if is_compiled(cls) or module.partition(".")[0] not in _NEVER_PATCHED - _NUMERICAL:
        return False
    return not hasattr(sys.modules.get(module), cls.__qualname__.partition(".")[0])


def is_numerical(thing: Any) -> bool:
    """Whether this is NumPy's or SciPy's, and so is run as it is unless that loses a derivative."""
    return package_of(thing) in _NUMERICAL and not is_followed(thing)


def is_followed(thing: Any) -> bool:
    """Whether this is a library's class whose instances are followed like the user's."""
    if isinstance(thing, type) and (family := family_of(thing)):
        return family.is_visible(thing)
    return isinstance(thing, type) and (
        issubclass(thing, np.poly1d | np.vectorize)
        or thing.__module__.startswith("numpy.polynomial.")
        or (thing.__module__.startswith("scipy.") and thing.__name__ in _PLAIN_IN_SCIPY)
        or thing.__module__ == "scipy.sparse.linalg._interface"
    )


_PLAIN_IN_SCIPY = {"CZT", "Rbf", "ShortTimeFFT", "ZoomFFT"}  # All Python, and given arrays later.


def is_users(cls: type) -> bool:
    """Whether a class has code that may read or change anything."""
    return not (is_compiled(cls) or is_frozen(cls) or is_unreadable(cls))


def is_value(thing: Any) -> bool:
    """Whether this is a constant whose every method can simply be run."""
    return isinstance(thing, VALUES) and not is_users(type(thing))


def is_unreadable(thing: Any) -> bool:
    """Whether this is Python code that works on the world, and so is better run than traced."""
    package = package_of(thing)
    if package in sys.stdlib_module_names and package not in _INTERPRETED_STDLIB:
        # The user's own `profile.py` is not the standard library's.
        path = getattr(sys.modules.get(package), "__file__", None)
        return package != "__main__" and (path is None or path.startswith(_STDLIB))
    return package in _UNREADABLE


_STDLIB = functools.__file__.removesuffix("functools.py")


def is_frozen(thing: Any) -> bool:
    """Whether a module, class or function belongs to a library that nobody patches."""
    return package_of(thing) in _NEVER_PATCHED


def is_frozen_package(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _NEVER_PATCHED


def is_compiled(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE)


def compiled_base(cls: type) -> type:
    """The class that gives instances their layout. Its methods bypass a subclass's own."""
    return next(base for base in cls.__mro__ if is_compiled(base))


def is_transparent(cls: type) -> bool:
    """Whether all of an instance's state is in Python objects that the heap can follow."""
    if issubclass(cls, BaseException) or issubclass(cls, tuple):
        return True
    return all(
        base in _TRANSPARENT_BASES or not (is_compiled(base) or is_unreadable(base))
        for base in cls.__mro__
    )


def hides_python(thing: Any, depth: int = 4) -> bool:
    """Whether a library's object holds a function of the user's, as a `LinearOperator` does."""
    if isinstance(thing, types.MethodType):
        return hides_python(thing.__func__)
    if isinstance(thing, types.FunctionType):
        return not (is_frozen(thing) or is_unreadable(thing))
    if isinstance(thing, functools.partial) or (callable(thing) and is_users(type(thing))):
        return True
    if type(thing) in (tuple, list):
        parts = thing[:_MOST_PARTS]
    else:
        is_instance = is_numerical(type(thing)) and type(thing).__dictoffset__
        parts = vars(thing).values() if is_instance and not isinstance(thing, type) else ()
    return depth > 0 and any(hides_python(part, depth - 1) for part in parts)


_MOST_PARTS = 16  # A longer list is data.


def is_numeric_array(value: Any) -> bool:
    kind = type(value)
    is_array = kind in (np.ndarray, np.memmap) or (kind is np.matrix and value.ndim == 2)
    return is_array and value.dtype.kind in "biufc"


def is_tensor(value: Any) -> bool:
    return hasattr(type(value), "__is_tensor__")


def is_number(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(-(2**63) <= value < 2**63)
    return kind in (bool, float, complex) or (
        isinstance(value, np.generic) and value.dtype.kind in "biufc"
    )


def rebuilt_tuple(kind: type, items: Any) -> Any:
    is_structure = kind is not tuple and is_compiled(kind)  # Like `time.struct_time`.
    return kind(tuple(items)) if is_structure else tuple.__new__(kind, items)


def has_attributes(thing: Any) -> bool:
    """Whether this is a tuple with a `__dict__`, as SciPy's results have for their newer fields."""
    return isinstance(thing, tuple) and bool(type(thing).__dictoffset__)


def with_items(model: Any, items: Any) -> Any:
    """A tuple that stands for the model, and shares its attributes."""
    made = rebuilt_tuple(type(model), items)
    if has_attributes(model):
        object.__setattr__(made, "__dict__", vars(model))
    return made
