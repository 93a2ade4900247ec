"""Calls from native code to a primitive's NumPy evaluation. Failed checks leave this way too."""

import ctypes
import math
import threading
from typing import Any, NoReturn

import numpy as np

from wengert.ir import Atom, Op

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))
_pending = threading.local()  # ctypes would swallow an exception, so it waits here.


class Callbacks:
    """The operations that one program leaves to Python.

    A call gives the number of the operation and a table: for each operand and result, its address
    and then its extents. It returns whether it failed.
    """

    def __init__(self) -> None:
        sites: list[Op] = []

        def dispatch(site: int, table: Any) -> bool:
            try:
                _evaluate(sites[site], table)
            except BaseException as error:
                _pending.error = error
                return True
            return False

        self.sites = sites
        self.function = _SIGNATURE(dispatch)
        self.address = ctypes.cast(self.function, ctypes.c_void_p).value or 0


def raise_pending() -> NoReturn:
    """Raise what stopped native code: a callback's exception, or else a failed allocation."""
    raise _pending.__dict__.pop("error", None) or MemoryError("wengert could not allocate an array")


def _evaluate(op: Op, table: Any) -> None:
    arrays, at = [], 0
    for x in (*op.operands, *op.results):
        arrays.append(_view(x, table[at], table[at + 1 : at + 1 + x.ndim]))
        at += 1 + x.ndim
    with np.errstate(all="ignore"):
        values = op.primitive.evaluate_all(*arrays[: len(op.operands)])
    for array, value in zip(arrays[len(op.operands) :], values):
        array[...] = value


def _view(x: Atom, address: int, shape: list[int]) -> Any:
    memory = (ctypes.c_char * (math.prod(shape) * x.dtype.itemsize)).from_address(address)
    return np.ndarray(shape, x.dtype, memory)  # type: ignore[arg-type,unused-ignore]
