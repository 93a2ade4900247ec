"""Schur forms, and triangular roots and Sylvester equations, through LAPACK."""

from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Complex,
    Number,
    Size,
    constant,
    element_address,
    parts,
)
from wengert.backends.native.code import Value, Variable
from wengert.backends.native.lapack import C_INT, Memory, Workspace, writes
from wengert.ir import BOOL, Op
from wengert.primitives.buffers import static
from wengert.primitives.elementwise import real_dtype
from wengert.primitives.schur import Schur, TriangularRoot, TriangularSylvester

_WORK_PER_ROW = 64  # Enough for LAPACK's blocked code, once there are rows enough to need it.


@writes(Schur)
def _schur(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    (a,), code = op.operands, workspace.code
    n, dtype = static(a.shape[-1]), a.dtype
    form, basis = (workspace.scratch((n, n), dtype) for _ in range(2))
    first, second = (workspace.scratch((n,), dtype) for _ in range(2))
    work = workspace.scratch((length := _WORK_PER_ROW * n,), dtype)
    unused = workspace.scratch((n,), C_INT)  # For sorting, which is not asked for.
    if a.is_complex:
        rest = [first, basis, n, work, length, second, unused]
    else:
        rest = [first, second, basis, n, work, length, unused]
    is_good = Variable(code, BOOL)
    for matrix, t, u in workspace.problems(a.ndim - 2, *stacks):
        is_good.set(True)
        for i in workspace.range(0, n):
            for j in workspace.range(0, n):
                form[j, i] = entry = matrix[i, j]
                for part in parts(entry):
                    is_good.set(is_good.get() & (abs(part) < np.inf))
        with code.when(is_good.get()):
            info = workspace.call("gees", dtype, "V", "N", unused, n, form, n, unused, *rest)
            is_good.set(info.equals(0))
            workspace.copy_transposed(t, form)
            workspace.copy_transposed(u, basis)
        _spoil(workspace, ~is_good.get(), t, u)


def _solve_in_place(
    workspace: Workspace, flags: str, m: Size, n: Size, a: Memory, b: Memory, c: Memory
) -> Value:
    """The matrices are column-major corners of these arrays. Returns whether it is singular."""
    code, dtype = workspace.code, c.dtype
    scale = Memory(code, code.stack("double"), real_dtype(dtype), ())
    matrices = [part for x in (a, b, c) for part in (x, x.shape[1])]
    info = workspace.call("trsyl", dtype, *flags, 1, m, n, *matrices, scale)
    with code.when(scale[()].differs(1), rarely=True):  # LAPACK scales what would overflow.
        for j in workspace.range(0, n):
            for i in workspace.range(0, m):
                divisor = arithmetic.convert(scale[()], dtype)
                c[j, i] = arithmetic.apply("divide", dtype, [c[j, i], divisor])
    return info.differs(0)


def _spoil(workspace: Workspace, failed: Value, *matrices: Memory) -> None:
    with workspace.code.when(failed, rarely=True):
        for x in matrices:
            for i in workspace.range(0, x.shape[0]):
                for j in workspace.range(0, x.shape[1]):
                    x[i, j] = constant(workspace.code, np.nan, x.dtype)


@writes(TriangularSylvester)
def _sylvester(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    how, (m, n) = op.primitive, stacks[2].shape[-2:]
    assert isinstance(how, TriangularSylvester)
    flags = "NC"[how.adjoint_a] + "NC"[how.adjoint_b]
    copies = [workspace.scratch(x.shape[:-3:-1], x.dtype) for x in op.operands]
    for *operands, x in workspace.problems(op.result.ndim - 2, *stacks):
        for copy, operand in zip(copies, operands):
            workspace.copy_transposed(copy, operand)
        is_singular = _solve_in_place(workspace, flags, m, n, *copies)
        workspace.copy_transposed(x, copies[2])
        _spoil(workspace, is_singular, x)


def _complex_root(z: Complex) -> Complex:
    size: Any = arithmetic.apply("hypot", z.re.dtype, z)
    large = (0.5 * size + 0.5 * abs(z.re)).intrinsic("sqrt")
    small = large.equals(0).select(large, abs(z.im) / (2 * large))
    is_left = z.re < 0
    im = is_left.select(large, small).intrinsic("copysign", z.im)
    return Complex(is_left.select(small, large), im)


def _root_of(x: Number) -> Any:
    return _complex_root(x) if isinstance(x, Complex) else x.intrinsic("sqrt")


@writes(TriangularRoot)
def _root(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    """The same steps as in the primitive's evaluation."""
    code, dtype, n = workspace.code, op.result.dtype, static(op.result.shape[-1])
    r = workspace.scratch((n, n), dtype)

    def corner(row: Size, column: Size) -> Memory:
        offset = code.integer(column * n + row)
        return Memory(code, element_address(code, r.pointer, dtype, offset), dtype, r.shape)

    def starts_pair(t: Memory, j: Value) -> Value:
        if dtype.kind == "c" or n == 1:
            return code.constant(False, BOOL)
        is_inside = j.below(n - 1)
        k = is_inside.select(j, 0)
        return is_inside & (abs(t[k + 1, k]) > 0)  # type: ignore[no-any-return]

    for t, root in workspace.problems(op.result.ndim - 2, *stacks):
        workspace.copy_transposed(r, t)
        with code.counting(n) as j, code.when(~starts_pair(t, j - 1)):
            is_pair = starts_pair(t, j)
            with code.when(~is_pair):
                r[j, j] = _root_of(t[j, j])
            if dtype.kind != "c":
                with code.when(is_pair):
                    mu = _root_of(abs(t[j, j + 1])) * _root_of(abs(t[j + 1, j]))
                    r[j, j] = r[j + 1, j + 1] = alpha = _complex_root(Complex(t[j, j], mu)).re
                    r[j + 1, j], r[j, j + 1] = t[j, j + 1] / (2 * alpha), t[j + 1, j] / (2 * alpha)
            size = is_pair.select(code.constant(2), 1)
            _solve_in_place(workspace, "NN", j, size, r, corner(j, j), corner(0, j))
        workspace.copy_transposed(root, r)
