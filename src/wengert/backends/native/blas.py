"""Matrix products through the BLAS that SciPy exports for Cython."""

import ctypes
from functools import cache

import numpy as np

from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    constant,
    element_address,
    flatten,
    store,
)
from wengert.backends.native.cpython import capsule_pointer
from wengert.backends.native.elements import Elements
from wengert.backends.native.fusion import blas_layout
from wengert.backends.native.kernels import Kernels, sweep
from wengert.ir import Op

_PREFIX = {"f": "s", "d": "d", "F": "c", "D": "z"}


@cache
def _routine(name: str) -> int:
    from scipy.linalg import cython_blas

    return capsule_pointer(vars(cython_blas)["__pyx_capi__"][name])


def gemm(kernels: Kernels, target: str, op: Op) -> None:
    """BLAS is column-major, and so computes Cᵀ = Bᵀ Aᵀ from the same memory."""
    places, code, (a, b), y = kernels.places, kernels.code, op.operands, op.result
    *stack, m, n = shape = places.shape(y)
    k = places.shape(a)[-1]
    routine = code.module.address_of(None, _routine(_PREFIX[y.dtype.char] + "gemm"))

    def by_reference(number: Number) -> str:
        slot = code.stack("[16 x i8]", align=16)
        store(slot, Index(), number, Lanes(code))
        return f"ptr {slot}"

    def integer(size: object, least: int = 0) -> str:
        value = code.integer(size)  # type: ignore[arg-type]
        return by_reference((value < least).select(least, value).to(np.dtype(ctypes.c_int)))

    def product(index: tuple[Index, ...], lanes: Lanes) -> None:
        corner = (*index, Index(), Index())
        flags, matrices = [], []
        for x in (b, a):
            layout = blas_layout(x, kernels.plan.strides(x)) or (False, places.shape(x)[-1])
            pointer, offset = Elements(places).locate(x, corner, lanes)
            address = element_address(code, pointer, x.dtype, offset.first(code))
            flags.append(by_reference(code.constant(ord("NT"[layout[0]]), np.dtype(np.uint8))))
            matrices += [f"ptr {address}", integer(layout[1], least=1)]
        result = element_address(code, target, y.dtype, flatten(corner, shape, lanes).first(code))
        one, zero = (by_reference(constant(code, number, y.dtype)) for number in (1, 0))
        sizes = [integer(n), integer(m), integer(k)]
        output = [f"ptr {result}", integer(n, least=1)]
        code.invoke(routine, "void", *flags, *sizes, one, *matrices, zero, *output)

    sweep(code, stack, 1, product, unroll=False)
