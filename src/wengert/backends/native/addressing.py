"""Indices that know how they vary across vector lanes, and the loads and stores that they allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.backends.native.code import Function, Value, llvm_type, mangled
from wengert.backends.native.processor import processor
from wengert.ir import BOOL
from wengert.primitives.elementwise import real_dtype

_BYTE = np.dtype(np.uint8)


class Complex(NamedTuple):
    re: Value
    im: Value


Number = Value | Complex
Size = Value | int


class Index(NamedTuple):
    """`base + offset + lane * stride`. A base that is a vector may differ freely between lanes."""

    base: Value | None = None
    offset: int = 0
    stride: int = 0

    @staticmethod
    def of(n: Size) -> Index:
        return Index(offset=n) if isinstance(n, int) else Index(n)

    @property
    def is_scattered(self) -> bool:
        return self.base is not None and self.base.width > 1

    @property
    def is_uniform(self) -> bool:
        return not self.stride and not self.is_scattered

    def plus(self, other: Index) -> Index:
        base = self.base + other.base if self.base and other.base else self.base or other.base
        return Index(base, self.offset + other.offset, self.stride + other.stride)

    def times(self, factor: Size, lanes: Lanes) -> Index:
        if isinstance(factor, Value):
            return self if self == Index() else Index(self.value(lanes) * factor)
        if factor in (0, 1):
            return self if factor else Index()
        return Index(self.base and self.base * factor, self.offset * factor, self.stride * factor)

    def lane(self, k: int) -> Index:
        return Index(self.base and self.base.lane(k), self.offset + k * self.stride)

    def first(self, code: Function) -> Value:
        """The index without its stride."""
        if self.base is None:
            return code.constant(self.offset)
        return self.base + self.offset if self.offset else self.base

    def value(self, lanes: Lanes) -> Value:
        first = self.first(lanes.code)
        return first + lanes.code.lane_numbers(lanes.width, self.stride) if self.stride else first


class Lanes(NamedTuple):
    """The lanes being computed, and which of them may touch memory."""

    code: Function
    width: int = 1
    all_if: Value | None = None  # A scalar condition on all lanes together.
    each_if: Value | None = None
    prefix: int | None = None  # Set if `each_if` picks just this many lanes, from the first.

    def first(self, count: Size) -> Lanes:
        chosen = self.where(self.code.lane_numbers(self.width) < count)
        return (
            chosen._replace(prefix=count) if isinstance(count, int) and not self.each_if else chosen
        )

    def where(self, condition: Value) -> Lanes:
        if condition.width == 1:
            return self._replace(all_if=condition & self.all_if if self.all_if else condition)
        each_if = condition & self.each_if if self.each_if else condition
        return self._replace(each_if=each_if, prefix=None)

    def mask(self) -> Value | None:
        if self.all_if and self.each_if:
            return self.each_if & self.all_if
        return self.each_if or (self.all_if and self.all_if.spread(self.width))


def flatten(index: Sequence[Index], shape: Sequence[Size], lanes: Lanes) -> Index:
    """The row-major position of an index."""
    position = Index()
    for i, n in zip(index, shape):
        position = position.times(n, lanes).plus(i)
    return position


def product(sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for n in sizes:
        total = n if total == 1 else total * n
    return total


def element_address(code: Function, pointer: str, dtype: np.dtype[Any], index: Value) -> str:
    return code.once(f"getelementptr [{dtype.itemsize} x i8], ptr {pointer}, {index}")


def _pointers(pointer: str, dtype: np.dtype[Any], index: Index, lanes: Lanes) -> str:
    addresses = element_address(lanes.code, pointer, dtype, index.value(lanes))
    return f"<{lanes.width} x ptr> {addresses}"


def _parts(index: Index, lanes: Lanes) -> tuple[Index, Index]:
    doubled = index.times(2, lanes)
    return doubled, doubled.plus(Index(offset=1))


def _pieces(lanes: Lanes) -> list[tuple[int, int]]:
    """The starts and widths of plain accesses that do for a masked one, where those are slow."""
    if lanes.prefix is None or lanes.all_if or processor().has_avx512:
        return []
    widths = [1 << k for k in reversed(range(lanes.prefix.bit_length())) if lanes.prefix >> k & 1]
    return [(sum(widths[:k]), width) for k, width in enumerate(widths)]


def _forwards(index: Index, lanes: Lanes) -> Index | None:
    """The same elements from the other end, if the lanes run backwards through memory."""
    if index.stride != -1 or index.is_scattered or lanes.mask():
        return None
    return Index(index.base, index.offset - (lanes.width - 1), 1)


def _hidden(mask: Value) -> Value:
    """A mask that LLVM cannot fold.

    With AVX2 it splits a wide access in two. If half of the mask then becomes a constant, LLVM 22
    can take false lanes for true ones, and so load the wrong values.
    """
    if not processor().is_x86 or processor().has_avx512:
        return mask
    code = mask.code
    code.module.parts["unknown"] = "@unknown = internal externally_initialized global i8 0"
    return mask ^ code.pure("load i8, ptr @unknown, !invariant.load !{}", _BYTE).differs(0)


def load(pointer: str, dtype: np.dtype[Any], index: Index, lanes: Lanes) -> Number:
    """Lanes that are masked off read nothing, and give an arbitrary finite value."""
    if dtype.kind == "c":
        return Complex(*(_load(pointer, real_dtype(dtype), i, lanes) for i in _parts(index, lanes)))
    if dtype.kind == "b":
        return _load(pointer, _BYTE, index, lanes).differs(0)
    return _load(pointer, dtype, index, lanes)


def _load(pointer: str, dtype: np.dtype[Any], index: Index, lanes: Lanes) -> Value:
    code, align = lanes.code, dtype.itemsize
    if index.is_uniform:
        position = index.first(code)
        position = lanes.all_if.select(position, 0) if lanes.all_if else position
        address = element_address(code, pointer, dtype, position)
        return Value(code, code.assign(f"load {llvm_type(dtype)}, ptr {address}"), dtype)
    vector, name = llvm_type(dtype, lanes.width), mangled(dtype, lanes.width)
    mask = lanes.mask()
    if forwards := _forwards(index, lanes):
        return _load(pointer, dtype, forwards, lanes).reversed()
    if index.stride == 1 and not index.is_scattered and (pieces := _pieces(lanes)):
        whole = Value(code, "zeroinitializer", dtype, lanes.width)
        for start, width in pieces:
            at = Index(index.base, index.offset + start, int(width > 1))
            whole = whole.with_lanes(start, _load(pointer, dtype, at, Lanes(code, width)))
        return whole
    if index.stride == 1 and not index.is_scattered:
        source = f"ptr {element_address(code, pointer, dtype, index.first(code))}"
        if mask is None:
            text = code.assign(f"load {vector}, {source}, align {align}")
            return Value(code, text, dtype, lanes.width)
        intrinsic = f"llvm.masked.load.{name}.p0"
    elif mask is None and 1 < index.stride <= 4 and not index.is_scattered:
        span = Lanes(code, (lanes.width - 1) * index.stride + 1)
        return _load(pointer, dtype, index._replace(stride=1), span).every(index.stride)
    elif mask is None:  # Separate loads are quicker than a gather on most processors.
        gathered = Value(code, "poison", dtype, lanes.width)
        for k in range(lanes.width):
            gathered = gathered.with_lane(k, _load(pointer, dtype, index.lane(k), Lanes(code)))
        return gathered
    else:
        source = _pointers(pointer, dtype, index, lanes)
        intrinsic = f"llvm.masked.gather.{name}.v{lanes.width}p0"
    zeros = f"{vector} zeroinitializer"
    text = code.invoke(intrinsic, vector, source, f"i32 {align}", _hidden(mask), zeros)
    return Value(code, text, dtype, lanes.width)


def store(pointer: str, index: Index, number: Number, lanes: Lanes) -> None:
    """Where lanes share an index, the last one stays."""
    if isinstance(number, Complex):
        for part, i in zip(number, _parts(index, lanes)):
            store(pointer, i, part, lanes)
        return
    value = (number.to(_BYTE) if number.dtype == BOOL else number).spread(lanes.width)
    code, dtype, mask = lanes.code, value.dtype, lanes.mask()
    name, align = mangled(dtype, lanes.width), dtype.itemsize
    if forwards := _forwards(index, lanes):
        return store(pointer, forwards, value.reversed(), lanes)
    if index.stride == 1 and not index.is_scattered and (pieces := _pieces(lanes)):
        for start, width in pieces:
            at = Index(index.base, index.offset + start, int(width > 1))
            store(pointer, at, value.lanes(start, width), Lanes(code, width))
        return
    if lanes.width > 1 and mask is None and (index.stride != 1 or index.is_scattered):
        for k in range(lanes.width):  # As for loads, this is quicker than a scatter.
            store(pointer, index.lane(k), value.lane(k), Lanes(code))
        return
    if lanes.width == 1 or (index.stride == 1 and not index.is_scattered):
        target = f"ptr {element_address(code, pointer, dtype, index.first(code))}"
        if mask is None:
            code.line(f"store {value}, {target}, align {align}")
            return
        intrinsic = f"llvm.masked.store.{name}.p0"
    else:
        target = _pointers(pointer, dtype, Index(index.value(lanes).spread(lanes.width)), lanes)
        intrinsic = f"llvm.masked.scatter.{name}.v{lanes.width}p0"
    mask = _hidden(mask) if mask else code.constant(True, BOOL).spread(lanes.width)
    code.invoke(intrinsic, "void", value, target, f"i32 {align}", mask)


def constant(code: Function, number: Any, dtype: np.dtype[Any]) -> Number:
    if dtype.kind == "c":
        part = real_dtype(dtype)
        return Complex(code.constant(number.real, part), code.constant(number.imag, part))
    return code.constant(number, dtype)


def parts(number: Number) -> tuple[Value, ...]:
    return number if isinstance(number, Complex) else (number,)


def joined(values: Sequence[Value]) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]


def choose(condition: Value, if_true: Number, if_false: Number) -> Number:
    return joined([condition.select(a, b) for a, b in zip(parts(if_true), parts(if_false))])
