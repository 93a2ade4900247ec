"""Types, values, operations and blocks. A program is a block with no free variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wengert.errors import Location

if TYPE_CHECKING:
    from wengert.ir.primitive import Primitive

BOOL: np.dtype[Any] = np.dtype(np.bool_)
INT: np.dtype[Any] = np.dtype(np.int64)


class ArrayType(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]

    @property
    def is_static(self) -> bool:
        return all(isinstance(n, int) for n in self.shape)

    @property
    def size(self) -> int | None:
        """The number of elements, or None if it is known only at run time."""
        sizes = [n for n in self.shape if isinstance(n, int)]
        return math.prod(sizes) if len(sizes) == len(self.shape) else None

    def estimated_size(self) -> int:
        """The number of elements for cost models, which guess each run-time extent."""
        return math.prod(n if isinstance(n, int) else 128 for n in self.shape)


def _overload(name: str, reflected: bool = False) -> Callable[[Atom, Atom | complex], Atom]:
    def method(self: Atom, other: Atom | complex) -> Atom:
        return Atom.operators[name](*((other, self) if reflected else (self, other)))

    return method


class Atom:
    """An immutable array value. Its operators emit primitives, so that rules read as formulas.

    They neither promote nor broadcast arrays, and `==` remains identity.
    """

    __slots__ = ("type",)
    __array_ufunc__ = None
    type: ArrayType
    operators: ClassVar[dict[str, Callable[..., Atom]]] = {}  # Filled in by the primitives.

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def is_inexact(self) -> bool:
        return self.type.dtype.kind in "fc"

    @property
    def is_complex(self) -> bool:
        return self.type.dtype.kind == "c"

    __add__, __radd__ = _overload("add"), _overload("add", True)
    __sub__, __rsub__ = _overload("subtract"), _overload("subtract", True)
    __mul__, __rmul__ = _overload("multiply"), _overload("multiply", True)
    __truediv__, __rtruediv__ = _overload("divide"), _overload("divide", True)
    __floordiv__ = _overload("floor_divide")
    __and__, __or__ = _overload("bitwise_and"), _overload("bitwise_or")
    __lt__, __gt__ = _overload("less"), _overload("less", True)
    __le__, __ge__ = _overload("less_equal"), _overload("less_equal", True)

    def __neg__(self) -> Atom:
        return Atom.operators["negative"](self)

    def __invert__(self) -> Atom:
        return Atom.operators["invert"](self)


class Var(Atom):
    """The result of an operation, or (with `op` None) the parameter of a block."""

    __slots__ = ("bounds", "op")

    def __init__(self, type: ArrayType) -> None:
        self.type = type
        self.op: Op | None = None
        self.bounds: tuple[int, int] | None = None  # Of an integer, inclusive, where known.


Extent: TypeAlias = int | Var
"""The length of an axis: fixed, or an integer scalar that the program computes."""
Shape: TypeAlias = tuple[Extent, ...]


class Const(Atom):
    """A known array, which nothing may write to."""

    __slots__ = ("value",)

    def __init__(self, value: Any, dtype: DTypeLike | None = None) -> None:
        self.value: NDArray[Any] = np.asarray(value, dtype)
        self.type = ArrayType(self.value.shape, self.value.dtype)

    @property
    def fill(self) -> Any:
        """The one value that is repeated through the array, or None if it is stored in full."""
        value = self.value
        if value.size == 1 or (value.size and not any(value.strides)):
            return value[(0,) * value.ndim]
        return None

    def key(self) -> Hashable:
        """Equal for constants that can stand for each other."""
        fill = self.fill
        return id(self.value) if fill is None else (self.type, fill.tobytes())


def splat(value: Any, shape: Sequence[int], dtype: DTypeLike) -> Const:
    """One value repeated through a static shape, in no more memory than a scalar."""
    scalar = np.asarray(value, dtype)
    if not shape:
        return Const(scalar)
    return Const(np.ndarray(shape, scalar.dtype, scalar, strides=(0,) * len(shape)))


def as_atom(integer: int | Atom) -> Atom:
    return integer if isinstance(integer, Atom) else Const(integer, INT)


def as_extent(integer: int | Atom) -> Extent:
    if isinstance(integer, Const):
        return int(integer.value)
    assert isinstance(integer, int | Var)
    return integer


class Op:
    """One application of a primitive. Loops and branches hold blocks."""

    __slots__ = ("blocks", "location", "operands", "primitive", "results")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Atom],
        results: Sequence[Var],
        blocks: Sequence[Block] = (),
        location: Location | None = None,
    ) -> None:
        self.primitive = primitive
        self.operands = tuple(operands)
        self.results = tuple(results)
        self.blocks = tuple(blocks)
        self.location = location
        for result in results:
            result.op = self

    @property
    def result(self) -> Var:
        (only,) = self.results
        return only

    def inputs(self) -> list[Var]:
        """Every variable that the operation reads, in its blocks too."""
        found = [x for x in self.operands if isinstance(x, Var)]
        for block in self.blocks:
            found += block.free
        return found

    @property
    def effect(self) -> int:
        """The strongest `Effect` of the operation and of those inside it."""
        if self.blocks:
            return max(block.effect for block in self.blocks)
        return self.primitive.effect


class Block:
    """Operations from parameters to results. They may read the variables of enclosing blocks."""

    def __init__(self, params: Sequence[Var], ops: Sequence[Op], results: Sequence[Atom]) -> None:
        self.params = tuple(params)
        self.ops = tuple(ops)
        self.results = tuple(results)

    @cached_property
    def free(self) -> tuple[Var, ...]:
        """The variables read from enclosing blocks, in order of first use."""
        bound = set(self.params)
        free: dict[Var, None] = {}
        for op in self.ops:
            free.update((x, None) for x in op.inputs() if x not in bound)
            bound.update(op.results)
        free.update((x, None) for x in self.results if isinstance(x, Var) and x not in bound)
        return tuple(free)

    @cached_property
    def effect(self) -> int:
        return max((op.effect for op in self.ops), default=0)


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Every operation, those in nested blocks included, in program order."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from walk(block.ops)
