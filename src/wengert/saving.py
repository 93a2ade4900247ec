"""States as safetensors files. All that is not an array is JSON in the file's metadata."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from wengert.atomic import write_atomically
from wengert.capture import opaque
from wengert.capture.builtins import handles
from wengert.eager.core import new_tensor
from wengert.eager.memory import Memory
from wengert.eager.tensor import Tensor

FORMAT_VERSION = 1

_METADATA, _OUR_KEY = "__metadata__", "wengert"
_DTYPES = {
    "BOOL": "|b1", "C64": "<c8", "F16": "<f2", "F32": "<f4", "F64": "<f8",
    "I8": "|i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
    "U8": "|u1", "U16": "<u2", "U32": "<u4", "U64": "<u8",
}  # fmt: skip

Arrays = dict[str, NDArray[Any]]


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """Write tensors, arrays, numbers, strings and None, in any dicts, lists and tuples.

    Whatever happens meanwhile, the file is either the old one or the new one.
    """
    path = os.fsdecode(path)
    arrays: Arrays = {}
    try:
        document = {"version": FORMAT_VERSION, "state": _encoded(state, (), arrays)}
    except RecursionError:
        raise ValueError("cannot save a state that holds itself, or is nested so deep") from None
    _write(path, document, arrays)


def _write(path: str, document: Any, arrays: Arrays) -> None:
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    packed = {name: np.asarray(x, order="C") for name, x in arrays.items()}
    try:
        contents = safetensors.numpy.save(packed, {_OUR_KEY: text})  # It ignores strides.
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot save this state: {error}") from None
    write_atomically(path, contents)


handles(_write)(lambda ev, *args: opaque.call(ev, _write, args, {}, opaque.Nature.REPORT))


def _encoded(value: Any, keys: tuple[Any, ...], arrays: Arrays) -> Any:
    """JSON for the value that these keys lead to. Its arrays are added to `arrays`."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is complex:
        return {"complex": [_encoded(x, keys, arrays) for x in (value.real, value.imag)]}
    if kind in (list, tuple):
        items = [_encoded(x, (*keys, k), arrays) for k, x in enumerate(value)]
        return items if kind is list else {"tuple": items}
    if isinstance(value, Mapping):
        pairs = [[_encoded(x, (*keys, pair[0]), arrays) for x in pair] for pair in value.items()]
        return {"dict": pairs}
    if isinstance(value, Tensor):
        return _stored("tensor", value._array(), keys, arrays)
    if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return _stored("scalar" if isinstance(value, np.generic) else "array", value, keys, arrays)
    fix = "save its state_dict()" if hasattr(value, "state_dict") else _WHAT_IS_SAVED
    raise TypeError(f"cannot save {_place(keys)}, a {kind.__module__}.{kind.__name__}: {fix}")


_WHAT_IS_SAVED = "use tensors, arrays, numbers, strings and None, in dicts, lists and tuples"


def _place(keys: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{key!r}]" for key in keys)


def _stored(tag: str, value: Any, keys: tuple[Any, ...], arrays: Arrays) -> dict[str, Any]:
    name = ".".join(map(str, keys)).encode(errors="backslashreplace").decode()
    while name in arrays or name == _METADATA:
        name += "'"
    node: dict[str, Any] = {tag: name}
    array = np.asarray(value)
    if array.dtype.kind == "c" and array.itemsize == 16:  # The format has no such dtype.
        array, node["pairs"] = np.stack([array.real, array.imag], -1), True
    if array.dtype.kind not in "biufc" or array.dtype.newbyteorder("<").str not in _DTYPES.values():
        raise TypeError(f"cannot save {_place(keys)}: safetensors has no dtype for {array.dtype}")
    arrays[name] = array
    return node


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote, or the tensors of any other safetensors file by name. It runs no code."""
    path = os.fsdecode(path)
    with open(path, "rb") as file:  # Once, since another process may be replacing it.
        contents = file.read()
    try:
        return _parsed(contents)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _parsed(contents: bytes) -> Any:
    try:
        entries = dict(safetensors.deserialize(contents))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        if contents.startswith((b"PK\x03\x04", b"\x80\x02\x8a")):
            raise ValueError(
                "it is a zip archive or a pickle, as torch.save writes, and no safetensors file. "
                "Save PyTorch's weights with safetensors.torch.save_file"
            ) from None
        raise ValueError(f"it is truncated, or is no safetensors file ({error})") from None
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    text = (header.pop(_METADATA, None) or {}).get(_OUR_KEY)
    arrays = {name: _array(name, entries[name]) for name in header}
    if text is None:
        return {name: new_tensor(Memory(array)) for name, array in arrays.items()}
    try:
        document = json.loads(text)
        if (version := document["version"]) > FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this release of wengert reads up to "
                f"version {FORMAT_VERSION}. Upgrade wengert"
            )
        state = _decoded(document["state"], arrays)
    except (json.JSONDecodeError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"its metadata is damaged ({error!r})") from None
    if arrays:
        raise ValueError(f"its metadata has no place for the tensor {next(iter(arrays))!r}")
    return state


def _array(name: str, entry: Any) -> NDArray[Any]:
    if entry["dtype"] == "BF16":  # The upper half of a float32.
        flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in _DTYPES:
        dtype = np.dtype(_DTYPES[entry["dtype"]])
        flat = np.frombuffer(entry["data"], dtype).astype(dtype.newbyteorder("="), copy=False)
    else:
        raise ValueError(f"the tensor {name!r} has dtype {entry['dtype']}, which NumPy lacks")
    return flat.reshape(entry["shape"])


def _decoded(node: Any, arrays: Arrays) -> Any:
    """The value that `_encoded` described. Its arrays are taken out of `arrays`."""
    match node:
        case list():
            return [_decoded(x, arrays) for x in node]
        case {"tuple": list(items)}:
            return tuple(_decoded(items, arrays))
        case {"dict": list(pairs)}:
            return dict(_decoded(pairs, arrays))
        case {"float": "inf" | "-inf" | "nan" as name}:
            return float(name)
        case {"complex": [real, imaginary]}:
            return complex(_decoded(real, arrays), _decoded(imaginary, arrays))
        case {"tensor": name} | {"array": name} | {"scalar": name}:
            if name not in arrays:
                raise ValueError(f"the tensor {name!r} is missing")
            array = arrays.pop(name)
            if node.get("pairs"):
                array = array.astype(np.float64, copy=False).view(np.complex128).squeeze(-1)
            if "tensor" in node:
                return new_tensor(Memory(array))
            return array[()] if "scalar" in node else array
        case dict():
            raise TypeError(f"an entry with the keys {list(node)}")
    return node
