"""Applying a function whose arguments and results hold tensors anywhere in containers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.eager.core import Core, results
from wengert.eager.modes import state
from wengert.library.values import Array

Function = Callable[..., Any]
_NUMBERS = (np.ndarray, np.number, np.bool_, float, complex)


@dataclass(frozen=True)
class _Slot(kinds.Constant):
    """Where an array stands in a container."""


_SLOT = _Slot()


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The value with `change(x)` for each leaf. A container in which none changes stays itself."""
    if isinstance(value, dict):
        names, parts = list(value), list(value.values())
    elif isinstance(value, tuple | list):
        parts = list(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | _Slot):
        names = [field.name for field in dataclasses.fields(value)]
        parts = [getattr(value, name) for name in names]
    else:
        return change(value)
    changed = [mapped(change, part) for part in parts]
    if all(new is old for new, old in zip(changed, parts)):
        return value
    if isinstance(value, tuple | list):
        return type(value)(*changed) if hasattr(value, "_fields") else type(value)(changed)
    if isinstance(value, dict):
        made: Any = value.copy()
        made.update(zip(names, changed))
        return made
    made = object.__new__(type(value))
    for name, part in [*getattr(value, "__dict__", {}).items(), *zip(names, changed)]:
        object.__setattr__(made, name, part)
    return made


def _taken_apart(value: Any, classes: Any) -> tuple[list[Any], Any]:
    found = []

    def take(x: Any) -> Any:
        if not isinstance(x, classes):
            return x
        found.append(x)
        return _SLOT

    return found, mapped(take, value)


def _filled(skeleton: Any, leaves: Any) -> Any:
    remaining = iter(leaves)
    return mapped(lambda x: next(remaining) if type(x) is _Slot else x, skeleton)


def _read_only(x: Any) -> Any:
    view = x.view()
    view.flags.writeable = False
    return view


handles(_read_only)(lambda ev, x: Array(x.view, False) if type(x) is Array else x)


def _call_numpy(function: Function, skeleton: Any, *arrays: Any) -> tuple[Any, ...]:
    args, kwargs = _filled(skeleton, [_read_only(x) for x in arrays])
    leaves, rest = _taken_apart(function(*args, **kwargs), _NUMBERS)
    return *leaves, [rest]


def apply_numpy(function: Function, args: Any, kwargs: dict[str, Any], records: bool = True) -> Any:
    """A function of NumPy's or SciPy's. It is an error if it writes to an argument."""
    arrays, skeleton = _taken_apart((args, kwargs), (Core, np.ndarray))
    operands = function, skeleton, *arrays
    *leaves, (rest,) = results(_call_numpy, operands, {}, function, records=records)
    return _filled(rest, leaves)


def _call_users(function: Function, skeleton: Any, *arrays: Any) -> tuple[Any, ...]:
    now = state()
    earlier, now.is_lifting = now.is_lifting, now.is_enabled or now.is_lifting
    try:
        args, kwargs = _filled(skeleton, [x.copy() for x in arrays])  # It may write to them.
        leaves, rest = _taken_apart(function(*args, **kwargs), (Core, *_NUMBERS))
        leaves = [x._value(now) if isinstance(x, Core) else x for x in leaves]
    finally:
        now.is_lifting = earlier
    return *leaves, [mapped(_holding_no_number, rest)]


def _holding_no_number(x: Any) -> Any:
    if not (x is None or isinstance(x, int | str | _Slot)):
        raise TypeError(
            f"the function returns a {type(x).__name__}, and must return numbers, dense arrays "
            "and tensors, alone or in tuples, lists, dicts and dataclasses"
        )
    return x


def apply_users(function: Function, args: Any, kwargs: dict[str, Any], key: Hashable) -> Any:
    """Anyone's NumPy function. It may write to its arguments, and use tensors of its own."""
    tensors, skeleton = _taken_apart((args, kwargs), Core)
    operands = function, skeleton, *tensors
    *leaves, (rest,) = results(_call_users, operands, {}, key, compiles=True, lifts=True)
    return _filled(rest, leaves)
