"""Matrix products through BLAS, which reads views of stored arrays where they lie."""

from wengert.backends.native.addressing import Index, Lanes, Size, element_address, flatten
from wengert.backends.native.elements import Elements
from wengert.backends.native.fusion import blas_layout
from wengert.backends.native.kernels import Kernels
from wengert.backends.native.lapack import Memory, call
from wengert.backends.native.sweeps import sweep
from wengert.ir import Op


def gemm(kernels: Kernels, target: str, op: Op) -> None:
    """BLAS is column-major, and so computes Cᵀ = Bᵀ Aᵀ from the same memory."""
    places, code, (a, b), y = kernels.places, kernels.code, op.operands, op.result
    *stack, m, n = shape = places.shape(y)
    k = places.shape(a)[-1]

    def matrix(pointer: str, offset: Index, leading: Size) -> tuple[Memory, Size]:
        address = element_address(code, pointer, y.dtype, offset.first(code))
        leading = code.integer(leading)
        return Memory(code, address, y.dtype, ()), (leading < 1).select(1, leading)

    def product(index: tuple[Index, ...], lanes: Lanes) -> None:
        corner = (*index, Index(), Index())
        flags: list[str] = []
        factors: list[Memory | Size] = []
        for x in (b, a):
            layout = blas_layout(x, kernels.plan.strides(x)) or (False, places.shape(x)[-1])
            flags.append("NT"[layout[0]])
            factors += matrix(*Elements(places).locate(x, corner, lanes), layout[1])
        output = matrix(target, flatten(corner, shape, lanes), n)
        call(code, "gemm", y.dtype, *flags, n, m, k, 1.0, *factors, 0.0, *output)

    sweep(code, stack, 1, product, unroll=False)
