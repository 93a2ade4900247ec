"""The derivative of a large Cholesky factor, a block at a time, for a sixth of the arithmetic.

After Iain Murray, "Differentiation of the Cholesky decomposition" (2016). Round a diagonal block D,
R is to its left, C below it, and B below R.
"""

from wengert.backends.native.addressing import Size, element_address
from wengert.backends.native.lapack import Memory, Workspace, call, writes
from wengert.ir import Op
from wengert.primitives.factorisations import CholeskyTangent

_BLOCK = 64


def _corner(a: Memory, i: Size, j: Size) -> Memory:
    """The matrix from this entry on. Its rows are still as far apart."""
    pointer = element_address(a.code, a.pointer, a.dtype, a.code.integer(i * a.shape[1] + j))
    return Memory(a.code, pointer, a.dtype, a.shape)


def _subtract(c: Memory, flags: str, a: Memory, b: Memory, *sizes: Size, keep: float = 1.0) -> None:
    """`c -= a b`, each transposed if its flag is T. The sizes are m, k and n."""
    m, k, n = sizes
    factors = b, b.shape[1], a, a.shape[1]
    call(c.code, "gemm", c.dtype, *flags[::-1], n, m, k, -1.0, *factors, keep, c, c.shape[1])


def _triangular(routine: str, side: str, flag: str, d: Memory, x: Memory, m: Size, n: Size) -> None:
    """Multiply or divide `x` by the lower triangle of `d`, from the Left or the Right."""
    flags = "R" if side == "L" else "L", "U", flag, "N"
    call(x.code, routine, x.dtype, *flags, n, m, 1.0, d, d.shape[1], x, x.shape[1])


def _lower(
    workspace: Workspace, target: Memory, source: Memory, size: Size, diagonal: float
) -> None:
    for i in workspace.range(0, size):
        for j in workspace.range(0, i):
            target[i, j] = source[i, j]
        target[i, i] = source[i, i] * diagonal
        for j in workspace.range(i + 1, size):
            target[i, j] = 0


@writes(CholeskyTangent)
def _tangent(workspace: Workspace, op: Op, *stacks: Memory) -> None:
    assert isinstance(op.primitive, CholeskyTangent)
    n, code = op.result.shape[-1], workspace.code
    assert isinstance(n, int)
    work, count = workspace.scratch((_BLOCK, _BLOCK), op.result.dtype), -(-n // _BLOCK)
    for factor, given, x in workspace.problems(op.result.ndim - 2, *stacks):
        _lower(workspace, x, given, n, 1)
        with code.counting(count) as step:
            j = (count - 1 - step if op.primitive.transposed else step) * _BLOCK
            k = (j + _BLOCK > n).select(n, j + _BLOCK)
            corners = (j, 0), (j, j), (k, 0), (k, j)
            of_l, of_x = ([_corner(a, *at) for at in corners] for a in (factor, x))
            sweep = _backward if op.primitive.transposed else _forward
            sweep(workspace, work, of_l, of_x, (j, k - j, n - k))


def _forward(
    workspace: Workspace, w: Memory, of_l: list[Memory], of_x: list[Memory], sizes: tuple[Size, ...]
) -> None:
    (r, d, b, c), (dr, dd, db, dc), (left, size, below) = of_l, of_x, sizes
    _subtract(w, "NT", dr, r, size, left, size, keep=0.0)
    for i in workspace.range(0, size):
        for j in workspace.range(0, i + 1):
            w[i, j] = w[j, i] = dd[i, j] + w[i, j] + w[j, i]
    _triangular("trsm", "L", "N", d, w, size, size)
    _triangular("trsm", "R", "T", d, w, size, size)
    _lower(workspace, dd, w, size, 0.5)
    _triangular("trmm", "L", "N", d, dd, size, size)
    _subtract(dc, "NT", db, r, below, left, size)
    _subtract(dc, "NT", b, dr, below, left, size)
    _subtract(dc, "NT", c, dd, below, size, size)
    _triangular("trsm", "R", "T", d, dc, below, size)


def _backward(
    workspace: Workspace, w: Memory, of_l: list[Memory], of_x: list[Memory], sizes: tuple[Size, ...]
) -> None:
    (r, d, b, c), (dr, dd, db, dc), (left, size, below) = of_l, of_x, sizes
    _triangular("trsm", "R", "N", d, dc, below, size)
    _subtract(db, "NN", dc, r, below, size, left)
    _subtract(dd, "TN", dc, c, size, below, size)
    _lower(workspace, w, dd, size, 1)
    _triangular("trmm", "L", "T", d, w, size, size)
    for i in workspace.range(0, size):
        for j in workspace.range(0, i):
            w[j, i] = w[i, j]
    _triangular("trsm", "L", "T", d, w, size, size)
    _triangular("trsm", "R", "N", d, w, size, size)
    _lower(workspace, dd, w, size, 0.5)
    _subtract(dr, "TN", dc, b, size, below, left)
    _subtract(dr, "NN", w, r, size, size, left)
