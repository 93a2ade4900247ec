"""QR, eigenvalues and singular values, through LAPACK.

Each matrix is copied to column-major order and given to the routine that NumPy or SciPy would use.
Factoring the transpose would save the copy, but give vectors of other signs.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.backends.native.addressing import Complex, constant, parts
from wengert.backends.native.code import Value, Variable
from wengert.backends.native.lapack import C_INT, Memory, Workspace, address_of, writes
from wengert.ir import BOOL, Op
from wengert.primitives.elementwise import real_dtype
from wengert.primitives.spectral.algebra import sizes
from wengert.primitives.spectral.decomposition import Decomposition
from wengert.primitives.spectral.eig import Eig
from wengert.primitives.spectral.hermitian import Eigh
from wengert.primitives.spectral.qr import Qr
from wengert.primitives.spectral.svd import Svd
from wengert.primitives.stacked import PREFIXES


@dataclass(frozen=True)
class _Work:
    """Stands for two arguments of a routine: a work array, and its length."""

    dtype: np.dtype[Any]


def _work_lengths(name: str, dtype: np.dtype[Any], arguments: Sequence[Any]) -> list[int]:
    """Ask the routine, by calling it now with lengths of -1."""
    cells, answers = [], []
    for x in (*arguments, 0):
        if isinstance(x, _Work):
            answers.append(np.zeros(4, x.dtype))
            cells += [answers[-1], np.array(-1, C_INT)]
        elif isinstance(x, str):
            cells.append(np.array(ord(x), np.uint8))
        else:
            cells.append(np.array(x, C_INT) if isinstance(x, int) else np.zeros(8))
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(cells))
    signature(address_of(PREFIXES[dtype.char] + name))(*(cell.ctypes.data for cell in cells))
    # In single precision, the answer may have been rounded down.
    return [max(1, math.ceil(float(answer[0].real) * (1 + 2**-22))) for answer in answers]


class _Problems:
    """The stack of an operation, one matrix at a time."""

    def __init__(self, workspace: Workspace, op: Op, a: Memory, results: Sequence[Memory]) -> None:
        assert isinstance(op.primitive, Decomposition)
        self.workspace, self.code, self.stacks = workspace, workspace.code, (a, *results)
        self.numbers = op.primitive.kept(range(len(results) + len(op.primitive.unused)))
        self.status = len(results) + len(op.primitive.unused) - 1
        self.dtype, self.is_complex = a.dtype, a.dtype.kind == "c"
        self.m, self.n = sizes(op.operands[0])
        self.ok = Variable(self.code, BOOL)

    def array(self, *shape: int) -> Memory:
        return self.workspace.scratch(shape, self.dtype)

    def reals(self, count: int) -> Memory:
        return self.workspace.scratch((count,), real_dtype(self.dtype))

    def integers(self, count: int) -> Memory:
        return self.workspace.scratch((count,), C_INT)

    def if_complex(self, make: Callable[[], Any]) -> list[Any]:
        """An argument that only the complex routine has."""
        return [make()] if self.is_complex else []

    def routine(self, name: str, *arguments: Any) -> Callable[[], None]:
        """Set its work arrays aside, and return what emits the call."""
        lengths = iter(_work_lengths(name, self.dtype, arguments))
        expanded = []
        for x in arguments:
            if isinstance(x, _Work):
                expanded += [self.workspace.scratch((length := next(lengths),), x.dtype), length]
            else:
                expanded.append(x)
        return lambda: self.ok.set(self.workspace.call(name, self.dtype, *expanded).equals(0))

    def each(
        self, columns: Memory, checked: Callable[[Any, Any], Any] | None
    ) -> Iterator[dict[int, Memory]]:
        """In a `for` statement: the results that are used, by number, with `columns` filled.

        The body is skipped if an entry that is `checked` is not finite.
        """
        workspace, code = self.workspace, self.code
        for a, *found in workspace.problems(len(self.stacks[0].shape) - 2, *self.stacks):
            results = dict(zip(self.numbers, found))
            workspace.copy_transposed(columns, a)
            runs = self._inspect(a, checked)
            with code.when(runs):
                yield results
            if self.status in results:
                results.pop(self.status)[()] = self.ok.get()
            with code.when(~(runs & self.ok.get()), rarely=True):
                for y in results.values():
                    flat = Memory(code, y.pointer, y.dtype, [math.prod(y.shape)])
                    for i in workspace.range(0, flat.shape[0]):
                        flat[i] = constant(code, math.nan if y.dtype.kind in "fc" else 0, y.dtype)

    def _inspect(self, a: Memory, checked: Callable[[Any, Any], Any] | None) -> Value:
        """Whether the entries are finite. `ok` becomes whether none is NaN."""
        is_finite = Variable(self.code, BOOL)
        is_finite.set(True)
        self.ok.set(True)
        for i in self.workspace.range(0, self.m) if checked else ():
            for j in self.workspace.range(0, self.n):
                for x in parts(a[i, j]):
                    with self.code.when(~(abs(x) < math.inf) & checked(i, j), rarely=True):  # type: ignore[misc]
                        is_finite.set(False)
                        self.ok.set(self.ok.get() & x.equals(x))
        return is_finite.get()

    def deliver(self, target: Memory | None, source: Memory) -> None:
        """Copy a vector, or the leading columns of a column-major matrix, if it is used."""
        if target is not None:
            leading = Memory(self.code, source.pointer, source.dtype, target.shape[::-1])
            copy = self.workspace.copy_transposed if len(target.shape) == 2 else self.workspace.copy
            copy(target, leading)


def _everywhere(i: Value, j: Value) -> Value:
    return i.equals(i)


@writes(Qr)
def _qr(workspace: Workspace, op: Op, a: Memory, *results: Memory) -> None:
    how, p = op.primitive, _Problems(workspace, op, a, results)
    assert isinstance(how, Qr)
    m, n, k, work = p.m, p.n, min(p.m, p.n), _Work(p.dtype)
    width = m if how.complete else k
    whole, tau, pivots = p.array(max(n, width), m), p.array(k), p.integers(n)
    columns = Memory(p.code, whole.pointer, p.dtype, (n, m))
    if how.driver == "geqp3":
        real_work = p.if_complex(lambda: p.reals(2 * n))
        factor = p.routine("geqp3", m, n, columns, m, pivots, tau, work, *real_work)
    else:
        factor = p.routine("geqrf", m, n, columns, m, tau, work)
    expand = p.routine("ungqr" if p.is_complex else "orgqr", m, width, k, whole, m, tau, work)
    for found in p.each(columns, None):
        for j in workspace.range(0, n):
            pivots[j] = 0
        factor()
        for i in workspace.range(0, k) if 1 in found else ():
            for j in workspace.range(0, i):
                found[1][i, j] = 0
            for j in workspace.range(i, n):
                found[1][i, j] = columns[j, i]
        for j in workspace.range(0, n) if 2 in found else ():
            found[2][j] = pivots[j] - 1 if how.driver == "geqp3" else j
        if 0 in found:
            expand()
            p.deliver(found[0], whole)


@writes(Eigh)
def _eigh(workspace: Workspace, op: Op, a: Memory, *results: Memory) -> None:
    how, p = op.primitive, _Problems(workspace, op, a, results)
    assert isinstance(how, Eigh)
    n, driver = p.n, "evd" if how.driver == "numpy" else how.driver
    job, half = "V" if how.wants(1) else "N", "L" if how.lower else "U"
    w, work = p.reals(n), [_Work(p.dtype)]
    columns = vectors = p.array(n, n)
    rest: list[Any]
    if driver in ("evd", "evr"):
        rest = [*work, *p.if_complex(lambda: _Work(w.dtype)), _Work(C_INT)]
    else:
        rest = [*work, *p.if_complex(lambda: p.reals(7 * n))]
    if driver in ("ev", "evd"):
        arguments = [job, half, n, columns, n, w, *rest]
    else:
        subset = how.subset or range(n)
        vectors = p.array(len(subset), n)
        bounds = [0.0, 0.0, subset.start + 1, subset.stop, 0.0, p.integers(1)]
        arguments = [job, "I" if how.subset else "A", half, n, columns, n, *bounds, w, vectors, n]
        if driver == "evr":
            arguments += [p.integers(2 * n), *rest]
        else:
            arguments += [*rest, p.integers(5 * n), p.integers(n)]
    solve = p.routine(("he" if p.is_complex else "sy") + driver, *arguments)

    def is_read(i: Value, j: Value) -> Value:
        return j <= i if half == "L" else i <= j

    for found in p.each(columns, None if how.driver == "numpy" else is_read):
        solve()
        p.deliver(found.get(0), w)
        p.deliver(found.get(1), vectors)


@writes(Svd)
def _svd(workspace: Workspace, op: Op, a: Memory, *results: Memory) -> None:
    how, p = op.primitive, _Problems(workspace, op, a, results)
    assert isinstance(how, Svd)
    m, n, k = p.m, p.n, min(p.m, p.n)
    job = "N" if not how.wants(0, 2) else "A" if how.complete else "S"
    width, height = {"N": (1, 1), "A": (m, n), "S": (k, k)}[job]
    columns, s, u, vh = p.array(n, m), p.reals(k), p.array(width, m), p.array(n, height)
    arguments = [m, n, columns, m, s, u, m, vh, height, _Work(p.dtype)]
    if how.driver == "gesvd":
        solve = p.routine("gesvd", job, job, *arguments, *p.if_complex(lambda: p.reals(5 * k)))
    else:
        count = 7 * k if job == "N" else k * max(5 * k + 7, 2 * (m + n) + 1)
        real_work = p.if_complex(lambda: p.reals(count))
        solve = p.routine("gesdd", job, *arguments, *real_work, p.integers(8 * k))
    for found in p.each(columns, _everywhere):
        solve()
        for number, factor in enumerate((u, s, vh)):
            p.deliver(found.get(number), factor)


@writes(Eig)
def _eig(workspace: Workspace, op: Op, a: Memory, *results: Memory) -> None:
    how, p = op.primitive, _Problems(workspace, op, a, results)
    assert isinstance(how, Eig)
    n = p.n
    jobs = ["V" if how.wants(number) else "N" for number in (1, 2)]
    columns, left, right = (p.array(n, n) for _ in range(3))
    w = [p.array(n)] if p.is_complex else [p.array(n), p.array(n)]
    rest = [left, n, right, n, _Work(p.dtype), *p.if_complex(lambda: p.reals(2 * n))]
    solve = p.routine("geev", *jobs, n, columns, n, *w, *rest)
    for found in p.each(columns, _everywhere):
        solve()
        if p.is_complex:
            for number, factor in enumerate((w[0], left, right)):
                p.deliver(found.get(number), factor)
            continue
        with p.code.when(p.ok.get()):
            for j in workspace.range(0, n):
                if 0 in found:
                    found[0][j] = Complex(w[0][j], w[1][j])
                for number, vectors in ((1, left), (2, right)):
                    if number in found:
                        _unpack(workspace, found[number], vectors, j, w[1][j])


def _unpack(workspace: Workspace, target: Memory, vectors: Memory, j: Any, part: Value) -> None:
    """A conjugate pair shares two real columns: the first vector's real and imaginary parts."""
    real, imaginary = (part < 0).select(j - 1, j), (part > 0).select(j + 1, j)
    for i in workspace.range(0, target.shape[0]):
        y = vectors[imaginary, i]
        target[i, j] = Complex(vectors[real, i], (part > 0).select(y, (part < 0).select(-y, 0)))
