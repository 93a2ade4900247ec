"""Linear algebra in native code: matrices in memory, and the routines that SciPy exports."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    Size,
    constant,
    element_address,
    load,
    product,
    store,
)
from wengert.backends.native.assumptions import UnmetAssumption
from wengert.backends.native.code import Function, Value
from wengert.backends.native.cpython import capsule_pointer
from wengert.ir import ArrayType, Atom, Op, Primitive, Var
from wengert.primitives.stacked import PREFIXES

if TYPE_CHECKING:
    from wengert.backends.native.blocks import Program

C_INT = np.dtype(ctypes.c_int)


@cache
def address_of(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack

    exported = vars(cython_blas)["__pyx_capi__"] | vars(cython_lapack)["__pyx_capi__"]
    if name not in exported:
        raise UnmetAssumption(f"this SciPy does not export {name}")
    _check_integers(capsule_pointer(exported["ilaver"]))
    return capsule_pointer(exported[name])


def _check_integers(ilaver: int) -> None:
    """A signature may name a typedef, so see how many bytes LAPACK writes its version in."""
    cells = np.full((3, 2), -1, C_INT)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(ilaver)(*(row.ctypes.data for row in cells))
    if (cells[:, 1] != -1).any():
        raise UnmetAssumption("this SciPy's BLAS and LAPACK have 64-bit integers")


@dataclass(frozen=True)
class Memory:
    """A row-major array, indexed by integers or registers. LAPACK sees its transpose."""

    code: Function
    pointer: str
    dtype: np.dtype[Any]
    shape: Sequence[Size]

    def _position(self, index: Size | tuple[Size, ...]) -> Index:
        position, lanes = Index(), Lanes(self.code)
        for i, n in zip(index if isinstance(index, tuple) else (index,), self.shape, strict=True):
            position = position.times(n, lanes).plus(Index.of(i))
        return position

    def __getitem__(self, index: Size | tuple[Size, ...]) -> Any:
        return load(self.pointer, self.dtype, self._position(index), Lanes(self.code))

    def __setitem__(self, index: Size | tuple[Size, ...], number: Number | int) -> None:
        if isinstance(number, int):
            number = constant(self.code, number, self.dtype)
        number = arithmetic.convert(number, self.dtype)
        store(self.pointer, self._position(index), number, Lanes(self.code))

    def part(self, i: Size, depth: int = 1) -> Memory:
        """The subarray at a row-major position along the first `depth` axes."""
        shape = self.shape[depth:]
        offset = self.code.integer(product([i, *shape]))
        pointer = element_address(self.code, self.pointer, self.dtype, offset)
        return Memory(self.code, pointer, self.dtype, shape)


def call(code: Function, name: str, dtype: np.dtype[Any], *arguments: Any) -> None:
    """Call a routine, named without its prefix. Fortran takes everything by reference.

    A string is a flag, an integer or a register a C int, and a float a number of this dtype.
    """

    def by_reference(x: Any) -> str:
        if isinstance(x, Memory):
            return f"ptr {x.pointer}"
        if isinstance(x, str):
            x = code.constant(ord(x), np.dtype(np.uint8))
        elif isinstance(x, float):
            x = constant(code, x, dtype)
        elif isinstance(x, int) and x > np.iinfo(C_INT).max:
            raise UnmetAssumption(f"a size of {x} is too large for BLAS and LAPACK")
        else:
            x = code.integer(x).to(C_INT)
        slot = code.stack("[16 x i8]", align=16)
        store(slot, Index(), x, Lanes(code))
        return f"ptr {slot}"

    routine = code.module.address_of(None, address_of(PREFIXES[dtype.char] + name))
    code.invoke(routine, "void", *map(by_reference, arguments))


class Workspace:
    """What the code for one operation may use."""

    def __init__(self, program: Program) -> None:
        self.program, self.code = program, program.code
        self._scratch: list[Var] = []

    def memory(self, x: Atom, pointer: str = "") -> Memory:
        places = self.program.places
        if not pointer and not x.shape:
            boxed = self.scratch((), x.dtype)
            boxed[()] = places.scalar(x)
            return boxed
        return Memory(self.code, pointer or places.pointer(x), x.dtype, places.shape(x))

    def scratch(self, shape: Sequence[Any], dtype: np.dtype[Any]) -> Memory:
        """An array that lasts as long as the operation. Ask for it outside any loop."""
        self._scratch.append(x := Var(ArrayType(tuple(shape), np.dtype(dtype))))
        self.program.places.pointers[x] = self.program.allocate(x)
        return self.memory(x, self.program.places.pointers[x])

    def close(self) -> None:
        for x in self._scratch:
            self.program.release(x)

    def range(self, start: Size, stop: Size, unroll: bool = False) -> Iterator[Size]:
        """The counter of a loop, in a `for` statement; or each of its values, if it can unroll."""
        if unroll and isinstance(start, int) and isinstance(stop, int):
            yield from range(start, stop)
            return
        with self.code.counting(stop - start) as i:
            yield i + start

    def problems(self, depth: int, *stacks: Memory) -> Iterator[Sequence[Memory]]:
        """In a `for` statement: each problem of stacks that have `depth` leading axes."""
        count = product(stacks[0].shape[:depth])
        for i in self.range(0, count, unroll=count == 1):
            yield [stack.part(i, depth) for stack in stacks]

    def copy(self, target: Memory, source: Memory) -> None:
        bytes_ = self.code.integer(product([*source.shape, source.dtype.itemsize]))
        pointers = f"ptr {target.pointer}", f"ptr {source.pointer}"
        self.code.invoke("llvm.memcpy.p0.p0.i64", "void", *pointers, bytes_, "i1 false")

    def copy_transposed(self, target: Memory, source: Memory) -> None:
        """Between row-major and column-major order, in strips that stay in the cache."""
        m, n = source.shape
        with self.code.counting(m, _STRIP) as first:
            last = (first + _STRIP < m).select(first + _STRIP, m)
            for j in self.range(0, n):
                for i in self.range(first, last):
                    target[j, i] = source[i, j]

    def call(self, name: str, dtype: np.dtype[Any], *arguments: Any) -> Value:
        """Call a routine of LAPACK, and return its last argument, `info`."""
        info = Memory(self.code, self.code.stack("i32"), C_INT, ())
        call(self.code, name, dtype, *arguments, info)
        return info[()]  # type: ignore[no-any-return]


_STRIP = 16

Writer = Callable[..., None]
_Writer = TypeVar("_Writer", bound=Writer)
WRITERS: dict[type[Primitive], Writer] = {}


def writes(kind: type[Primitive]) -> Callable[[_Writer], _Writer]:
    """Register `writer(workspace, op, *operands, *results)`, each of the last as `Memory`.

    It must not change the operands. If one of them is empty, Python is called instead.
    """

    def register(writer: _Writer) -> _Writer:
        WRITERS[kind] = writer
        return writer

    return register


def has_writer(op: Op) -> bool:
    return type(op.primitive) in WRITERS and not any(0 in x.shape for x in op.operands)


def write(program: Program, op: Op, targets: Sequence[str]) -> None:
    workspace = Workspace(program)
    arrays = [*map(workspace.memory, op.operands), *map(workspace.memory, op.results, targets)]
    WRITERS[type(op.primitive)](workspace, op, *arrays)
    workspace.close()
