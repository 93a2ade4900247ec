"""Selected inversion, with BLAS on the dense front of each supernode."""

from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import Size, constant
from wengert.backends.native.code import Variable
from wengert.backends.native.lapack import Memory, Workspace, call, writes
from wengert.ir import INT, Op
from wengert.primitives.fill import supernodes
from wengert.primitives.takahashi import Takahashi


@writes(Takahashi)
def _takahashi(workspace: Workspace, op: Op, factor: Memory, z: Memory) -> None:
    assert isinstance(op.primitive, Takahashi)
    code, triangle, dtype = workspace.code, op.primitive.triangle, z.dtype
    starts, columns, bounds = (
        Memory(code, code.module.address_of(x, x.ctypes.data), x.dtype, x.shape)
        for x in (*triangle.by_rows[:2], supernodes(triangle))
        if x is not None
    )
    longest = int(np.diff(triangle.by_rows.starts).max())
    room, count = workspace.scratch((longest * longest,), dtype), len(supernodes(triangle)) - 1
    place = Variable(code, INT)

    def gather(front: Memory, entries: Size, width: Size) -> None:
        """Each later row of `Z` has the entries that the front needs of it, in order, and more."""
        size = front.shape[0]
        for a in workspace.range(width, size):
            place.set(starts[columns[entries + a].to(INT)])
            for b in workspace.range(a, size):
                wanted, found = columns[entries + b], code.fresh("found")
                with code.counting(longest, end=found):
                    code.leave_if(columns[place.get()].equals(wanted), found)
                    place.set(place.get() + 1)
                front[a, b] = front[b, a] = z[place.get()]
                place.set(place.get() + 1)

    def apply(name: str, *operands: Any) -> Any:
        return arithmetic.apply(name, dtype, list(operands))

    for k in workspace.range(0, count):
        first, stop = bounds[count - 1 - k], bounds[count - k]
        size = starts[first + 1] - starts[first]
        front = Memory(code, room.pointer, dtype, (size, size))
        gather(front, starts[first], stop - first)
        for step in workspace.range(0, stop - first):
            t = stop - first - 1 - step
            row, rest = starts[first + t], size - t - 1
            corner, multipliers = room.part((t + 1) * (size + 1)), factor.part(row + 1)
            product = corner, size, multipliers, 1, 0.0, z.part(row + 1), 1
            call(code, "gemv", dtype, "T", rest, rest, -1.0, *product)
            z[row] = apply("divide", constant(code, 1, dtype), factor[row])
            for j in workspace.range(1, rest + 1):
                front[t, t + j] = front[t + j, t] = entry = z[row + j]
                z[row] = apply("subtract", z[row], apply("multiply", entry, factor[row + j]))
            front[t, t] = z[row]
