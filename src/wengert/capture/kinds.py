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
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.ir import Atom


class Constant:
    """The base of wengert's own immutable objects."""


CONTAINERS = (list, dict, set, collections.deque)
VALUES = (
    type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range,
    slice, frozenset, np.generic, np.dtype, np.finfo, np.iinfo, type(np.empty(0).flags), enum.Enum,
    re.Pattern, decimal.Decimal, fractions.Fraction, types.CodeType, types.GenericAlias,
    types.UnionType, Constant,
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
)
ARRAY_LIKES = (np.ndarray,)

_NUMERICAL = {"numpy", "scipy"}
_INTERPRETED_STDLIB = {
    "_collections_abc", "abc", "collections", "contextlib", "copy", "copyreg", "dataclasses",
    "enum", "functools", "numbers", "operator", "types", "typing", "argparse", "statistics",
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


def type_of(thing: Any) -> type:
    """What `type` would give in a plain call."""
    kind = type(thing)
    is_stand_in = kind.__module__.startswith("wengert.") and not isinstance(thing, type)
    return getattr(thing, "python_type", kind) if is_stand_in else kind


def package_of(thing: Any) -> str:
    """The top-level package that defines a function, class or module."""
    if isinstance(thing, types.ModuleType):
        name = thing.__name__
    elif isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")
    else:
        name = getattr(thing, "__module__", None) or type(thing).__module__
    return str(name).partition(".")[0]


def is_numerical(thing: Any) -> bool:
    return package_of(thing) in _NUMERICAL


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


def is_transparent(cls: type) -> bool:
    """Whether all of an instance's state is in Python objects that the heap can follow."""
    if issubclass(cls, BaseException) or issubclass(cls, tuple):
        return True
    return all(
        base in _TRANSPARENT_BASES or not (is_compiled(base) or is_unreadable(base))
        for base in cls.__mro__
    )


def is_numeric_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc"


def is_number(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(-(2**63) <= value < 2**63)
    return kind in (bool, float, complex) or (
        isinstance(value, np.generic) and value.dtype.kind in "biufc"
    )


def rebuilt_tuple(kind: type, items: Any) -> Any:
    return tuple.__new__(kind, items)
