"""The shapes, dtypes and structure of arguments, which `prepare` fixes and `jit` dispatches on."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import kinds
from wengert.errors import SignatureError

_DOUBLE = np.dtype(np.float64)


class Signature(NamedTuple):
    """Of an array or number (with a `dtype`), a container (with `parts`), or anything else."""

    kind: type | None = None
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] = ()
    parts: tuple[tuple[Any, Signature], ...] | None = None

    def __str__(self) -> str:
        if self.dtype is not None:
            return (
                f"an array of {self.dtype} with shape {self.shape}"
                if self.kind is np.ndarray
                else f"a {self.dtype} scalar"
            )
        assert self.kind is not None
        if self.parts is None:
            return "None" if self.kind is type(None) else f"a {self.kind.__name__}"
        keys = [key for key, _ in self.parts]
        detail = (
            f"of {len(keys)} items"
            if issubclass(self.kind, tuple | list)
            else f"with the entries {keys}"
        )
        return f"a {self.kind.__name__} {detail}"


def parts_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else None


def path_to(path: str, container: Any, key: Any) -> str:
    return f"{path}[{key!r}]" if isinstance(container, tuple | list | dict) else f"{path}.{key}"


def signature_of(value: Any, path: str, free: Collection[str] = ()) -> Signature:
    """The containers at the `free` paths are ones that the function changes: they may hold anything."""
    if kinds.is_numeric_array(value) or kinds.is_number(value):
        array = np.asarray(value)
        return Signature(
            np.ndarray if kinds.is_numeric_array(value) else float,
            array.dtype.newbyteorder("="),
            array.shape,
        )
    parts = None if path in free else parts_of(value)
    if parts is None:
        return Signature(type(value))
    return Signature(
        type(value),
        parts=tuple((k, signature_of(x, path_to(path, value, k), free)) for k, x in parts.items()),
    )


def conform(value: Any, prepared: Signature, path: str, name: str, free: Collection[str]) -> Any:
    """`value`, with integers as floats where floats were prepared. Raises if it does not fit."""
    parts = parts_of(value)
    if path in free or (
        prepared.dtype is None
        and prepared.parts is None
        and parts is None
        and not _is_numeric(value)
    ):
        return value
    if prepared.parts is not None and type(value) is prepared.kind and parts is not None:
        if parts.keys() == dict(prepared.parts).keys():
            fitted = {
                key: conform(
                    parts[key], part, path_to(path, value, key), path_to(name, value, key), free
                )
                for key, part in prepared.parts
            }
            return (
                _with_parts(value, fitted)
                if any(fitted[key] is not parts[key] for key in parts)
                else value
            )
    came = signature_of(value, path)
    if prepared.dtype is not None and came.dtype is not None and came.shape == prepared.shape:
        is_scalar = prepared.kind is not np.ndarray
        if came.dtype == prepared.dtype or (
            is_scalar and prepared.dtype.kind in "iu" and came.dtype.kind in "iu"
        ):
            return value
        if is_scalar and prepared.dtype.kind in "iu" and came.dtype == _DOUBLE:
            return value  # `prepare(grad(f), 2)` means a number, as people type it.
        if (came.dtype.kind in "iu" and prepared.dtype.kind in "fc") or (
            type(value) is float and prepared.dtype.kind in "fc"
        ):
            return (
                float(value)
                if type(value) is int and prepared.dtype == _DOUBLE
                else np.asarray(value, prepared.dtype)[()]
            )
    raise SignatureError(f"{name} was prepared as {prepared}, and came as {came}")


def _is_numeric(value: Any) -> bool:
    return kinds.is_numeric_array(value) or kinds.is_number(value)


def _with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, tuple):
        return kinds.rebuilt_tuple(type(value), parts.values())
    made = copy.copy(value)
    for key, part in parts.items():
        made.__setitem__(key, part) if isinstance(made, list | dict) else object.__setattr__(
            made, key, part
        )
    return made
