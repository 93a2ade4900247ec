"""The shapes, dtypes and structure of arguments, which `prepare` fixes and `jit` dispatches on."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import kinds
from wengert.errors import SignatureError
from wengert.library.families import family_of
from wengert.operators import trees

_DOUBLE = np.dtype(np.float64)


class Signature(NamedTuple):
    """Of an array or number (with a `dtype`), a container (with `parts`), or anything else."""

    kind: type
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()
    parts: tuple[tuple[Any, Signature], ...] | None = None

    def __str__(self) -> str:
        if self.kind is np.ndarray and self.dtype is not None:
            return f"an array of {self.dtype} with shape {self.shape}"
        if self.dtype is not None and self.kind is not np.generic:
            return f"{trees.describe_kind(self.kind)} of {self.dtype} with shape {self.shape}"
        if self.dtype is not None:
            return f"a scalar of {self.dtype}"
        if self.parts is not None:
            return trees.describe_container(self.kind, [key for key, _ in self.parts])
        return trees.describe_kind(self.kind)

    def differentiated(self) -> Signature:
        """The same, with float64 for the integers that a derivative takes as floats."""
        if self.dtype is not None and self.dtype.kind in "iu":
            return self._replace(dtype=_DOUBLE)
        is_sequence = issubclass(self.kind, tuple | list) and not hasattr(self.kind, "_fields")
        if self.parts is not None and is_sequence:
            return self._replace(parts=tuple((k, x.differentiated()) for k, x in self.parts))
        return self


def parts_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) and not family_of(type(value)) else None


def with_parts(container: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(container, tuple):
        return kinds.with_items(container, parts.values())
    made = copy.copy(container)
    if getattr(container, "__dict__", None) is container:  # Its entries are its attributes.
        made.__dict__ = made
    assign: Any = operator.setitem if isinstance(made, list | dict) else object.__setattr__
    for key, part in parts.items():
        assign(made, key, part)
    return made


def signature_of(
    value: Any, path: str, free: Collection[str] = (), within: tuple[int, ...] = ()
) -> Signature:
    """`free` holds the paths of containers that the function changes, which may hold anything."""
    if kinds.is_numeric_array(value):
        return Signature(np.ndarray, value.dtype.newbyteorder("="), value.shape)
    if family_of(type(value)) or kinds.is_tensor(value):
        return Signature(type(value), value.dtype, value.shape)
    if kinds.is_number(value) or type(value) is int:
        return Signature(np.generic, np.dtype(type(value)))
    parts = None if path in free or id(value) in within else parts_of(value)
    if parts is None:
        return Signature(type(value))
    found = (
        (key, signature_of(x, trees.path_to(path, value, key), free, (*within, id(value))))
        for key, x in parts.items()
    )
    return Signature(type(value), parts=tuple(found))


class Fitting:
    """The arguments of one call, made to fit a prepared signature."""

    def __init__(self, free: Collection[str]) -> None:
        self.free = free
        self.converted: list[tuple[Any, Any, str]] = []  # Integer arrays, their floats and names.

    def fit(self, value: Any, prepared: Signature, path: str, name: str) -> Any:
        """`value`, with integers as floats where floats were prepared. Raises if it is unfit."""
        parts = parts_of(value)
        if path in self.free:
            return value
        if prepared.parts is not None and type(value) is prepared.kind and parts is not None:
            if parts.keys() == dict(prepared.parts).keys():
                return self._fit_parts(value, parts, dict(prepared.parts), path, name)
        came = signature_of(value, path)
        if prepared.dtype is None and prepared.parts is None and came.dtype is None:
            if parts is None or came.kind is prepared.kind:  # A string, say: guards watch those.
                return value
        is_alike = came.shape == prepared.shape and family_of(came.kind) is family_of(prepared.kind)
        if kinds.is_tensor(value):
            is_alike = is_alike and came.dtype == prepared.dtype
        if prepared.dtype is not None and came.dtype is not None and is_alike:
            are_counts = not came.shape and {came.dtype.kind, prepared.dtype.kind} <= set("iu")
            if came.dtype == prepared.dtype or are_counts:
                return value
            if prepared.dtype.kind in "fc" and (came.dtype.kind in "iu" or type(value) is float):
                return self._as_floats(value, prepared.dtype, name)
        raise SignatureError(f"{name} was prepared as {prepared}, and came as {came}")

    def _fit_parts(
        self, value: Any, parts: dict[Any, Any], wanted: dict[Any, Signature], path: str, name: str
    ) -> Any:
        fitted = {
            k: self.fit(x, wanted[k], trees.path_to(path, value, k), trees.path_to(name, value, k))
            for k, x in parts.items()
        }
        is_unchanged = all(fitted[key] is part for key, part in parts.items())
        return value if is_unchanged else with_parts(value, fitted)

    def _as_floats(self, value: Any, dtype: np.dtype[Any], name: str) -> Any:
        if family := family_of(type(value)):
            return family.with_data(value, lambda data: self._as_floats(data, dtype, name))
        if isinstance(value, np.ndarray):
            self.converted.append((value, floats := value.astype(dtype), name))
            return floats
        return float(value) if type(value) is int and dtype == _DOUBLE else dtype.type(value)

    def require_no_lost_writes(self) -> None:
        """After the call: what was written to a converted copy has not reached the caller."""
        for integers, floats, name in self.converted:
            if not np.array_equal(integers.astype(floats.dtype), floats):
                raise SignatureError(
                    f"{name} was prepared as {signature_of(floats, name)}, which the function "
                    f"writes to, and came as {signature_of(integers, name)}"
                )
