"""Special functions of real numbers, through the C functions that SciPy exports for Cython.

Those are found by their signatures. A function that has none of a known form is called back.
"""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from wengert.backends.native import vector_math as vm
from wengert.backends.native.code import Function, Module, Value, llvm_type
from wengert.backends.native.cpython import capsule_pointer
from wengert.backends.native.vector_math.routines import polynomial, routine
from wengert.ir import INT

_DOUBLE = np.dtype(np.float64)
_PARAMETERS = {"double": _DOUBLE, "Py_ssize_t": INT}
if np.dtype("long") == INT:
    _PARAMETERS["long"] = INT
_SKIP_DISPATCH = "int __pyx_skip_dispatch"
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B₂, B₄...


class _Routine(NamedTuple):
    name: str
    address: int  # It differs between processes, so the code's text must not have it.
    parameters: tuple[np.dtype[np.generic], ...]
    outputs: int  # Results that it stores through pointers, if it returns none.
    trailing: tuple[str, ...]  # Cython's own arguments.


def _signature(capsule: object) -> str:
    """A capsule's name, which its text quotes, less the closing bracket."""
    return repr(capsule).split('"')[1].removesuffix(")")


def _parsed(name: str, capsule: object) -> _Routine | None:
    result, _, listed = _signature(capsule).partition(" (")
    parameters, outputs, trailing = [], 0, []
    for parameter in listed.split(", "):
        if parameter in _PARAMETERS:
            parameters.append(_PARAMETERS[parameter])
        elif parameter == "double *":
            outputs += 1
        elif parameter == _SKIP_DISPATCH:
            trailing.append("i32 0")
        elif parameter.endswith("*__pyx_optional_args"):
            trailing.append("ptr null")
        else:
            return None
    if result != ("void" if outputs else "double"):
        return None
    return _Routine(name, capsule_pointer(capsule), tuple(parameters), outputs, tuple(trailing))


@cache
def _overloads(function: str) -> list[_Routine]:
    from scipy.special import cython_special

    exported = vars(cython_special)["__pyx_capi__"]
    names = (name for name in exported if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{function}", name))
    return [found for name in names if (found := _parsed(name, exported[name]))]


def is_exported(function: str) -> bool:
    return bool(_overloads(function))


def _best_overload(function: str, operands: Sequence[Value]) -> _Routine:
    def fit(overload: _Routine) -> tuple[int, int]:
        pairs = list(zip(overload.parameters, (x.dtype for x in operands), strict=True))
        return -pairs.count((INT, _DOUBLE)), pairs.count((INT, INT))

    return max(_overloads(function), key=fit)


def _wrapper(module: Module, overload: _Routine) -> str:
    """A function of the module that takes only the operands, and returns all the results."""
    name = f"wengert.special.{overload.name}"
    if name in module.parts:
        return name
    operands = [f"{llvm_type(dtype)} %x{k}" for k, dtype in enumerate(overload.parameters)]
    result = llvm_type(_DOUBLE, overload.outputs or 1)
    heading = f"define internal {result} @{name}({', '.join(operands)}) nounwind"
    code, target = Function(module, name, heading), module.address_of(None, overload.address)
    if overload.outputs:
        slots = code.stack(result)
        addresses = (f"getelementptr double, ptr {slots}, i64 {k}" for k in range(overload.outputs))
        pointers = [f"ptr {code.assign(address)}" for address in addresses]
        code.invoke(target, "void", *operands, *pointers, *overload.trailing)
        found = code.assign(f"load {result}, ptr {slots}")
    else:
        found = code.invoke(target, result, *operands, *overload.trailing)
    code.line(f"ret {result} {found}")
    return name


def call(function: str, output: int, *operands: Value) -> Value:
    """One result of an exported function, for one lane at a time, in double precision."""
    code, width = operands[-1].code, max(x.width for x in operands)
    widened = [x.to(_DOUBLE if x.dtype.kind == "f" else INT) for x in operands]
    overload = _best_overload(function, widened)
    name = _wrapper(code.module, overload)
    arguments = [x.to(dtype) for x, dtype in zip(widened, overload.parameters)]
    result = widened[-1].spread(width)
    for k in range(width):
        found = code.call(name, _DOUBLE, overload.outputs or 1, *(x.lane(k) for x in arguments))
        result = result.with_lane(k, found.lane(output))
    return result.to(operands[-1].dtype)


@routine
def trigamma(given: Value) -> Value:
    """Σ 1 / (x + k)², with Euler and Maclaurin's estimate after 12 terms. SciPy exports none."""
    x = given.to(_DOUBLE)
    right = (x < 0).select(1 - x, x)
    r = 1 / (right + 12)
    total = r + r * r * (0.5 + r * polynomial(r * r, _BERNOULLI))
    for k in reversed(range(12)):
        r = 1 / (right + k)
        total = total + r * r
    offset = (x > -math.inf).select(x - x.intrinsic("rint"), 0)
    cosecant = math.pi / vm.sin(math.pi * offset)
    return (x < 0).select(cosecant * cosecant - total, total).to(given.dtype)
