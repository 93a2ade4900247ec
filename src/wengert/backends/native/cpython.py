"""What native code assumes of CPython and NumPy."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from wengert.backends.native.assumptions import UnmetAssumption

METH_FASTCALL = 0x80
ARRAY_DATA = object.__basicsize__  # Offsets into an ndarray.
ARRAY_FLAGS = ARRAY_DATA + 48
CONTIGUOUS_AND_ALIGNED = 0x101
_ABI_VERSION, _PYARRAY_EMPTY = 0, 184  # Places in NumPy's table of C functions.


def _api(name: str, result: Any, *arguments: Any) -> Any:
    """A private prototype: the attributes of `ctypes.pythonapi` are shared with everyone."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def api_address(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def capsule_pointer(capsule: object) -> int:
    name = _api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    get = _api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(get(capsule, name))


def held_lock() -> int:
    """A lock that has been taken. It needs no interpreter, and any thread may release it."""
    lock = _api("PyThread_allocate_lock", ctypes.c_void_p)()
    _api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
    return int(lock)


def _numpy_function(place: int) -> int:
    table = capsule_pointer(np._core._multiarray_umath._ARRAY_API)  # type: ignore[attr-defined]
    return ctypes.c_void_p.from_address(table + 8 * place).value or 0


def empty_array_address() -> int:
    return _numpy_function(_PYARRAY_EMPTY)


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def new_builtin(definition: MethodDefinition, owner: object) -> Any:
    """A builtin function that keeps `owner` alive. The owner must hold the definition."""
    make = _api("PyCFunction_NewEx", *[ctypes.py_object, ctypes.c_void_p] * 2)
    return make(ctypes.addressof(definition), owner, None)


@cache
def check_layouts() -> None:
    if ctypes.sizeof(ctypes.c_void_p) != 8:
        raise UnmetAssumption("native code needs a 64-bit Python")
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_function(_ABI_VERSION))()
    if version >> 24 != 2:
        raise UnmetAssumption(f"NumPy's C interface has the unknown version {version:#x}")
    whole = np.zeros((2, 3))
    unaligned = np.zeros(25, np.uint8)[1:].view(np.float64)
    for probe in (whole, whole.T, whole[:, 1::2], unaligned):
        data = ctypes.c_void_p.from_address(id(probe) + ARRAY_DATA).value
        flags = ctypes.c_int.from_address(id(probe) + ARRAY_FLAGS).value
        is_fit = flags & CONTIGUOUS_AND_ALIGNED == CONTIGUOUS_AND_ALIGNED
        if (data, flags, is_fit) != (probe.ctypes.data, probe.flags.num, probe is whole):
            raise UnmetAssumption("NumPy's arrays have an unknown layout")
