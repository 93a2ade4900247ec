"""Writing LLVM IR as text, with typed values that overload Python's operators.

Text is about ten times quicker to produce than llvmlite's object form.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wengert.backends.native.processor import processor
from wengert.ir import BOOL, INT

ATTRIBUTES = 'noinline "min-legal-vector-width"="512" "probe-stack"="inline-asm"'  # Of kernels.
_FLOATS = {4: "float", 8: "double"}


def llvm_type(dtype: np.dtype[Any], width: int = 1) -> str:
    if dtype.kind == "f":
        name = _FLOATS[dtype.itemsize]
    else:
        name = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return name if width == 1 else f"<{width} x {name}>"


def mangled(dtype: np.dtype[Any], width: int) -> str:
    """A type as it appears in the name of an overloaded intrinsic."""
    name = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else llvm_type(dtype)
    return name if width == 1 else f"v{width}{name}"


def literal(number: Any, dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", float(dtype.type(number))).hex().upper()
    return str(bool(number)).lower() if dtype.kind == "b" else str(int(number))


def _arithmetic(
    on_floats: str, on_signed: str, on_unsigned: str = "", reflected: bool = False
) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        a, b = self.code.unify(*((other, self) if reflected else (self, other)))
        kind = a.dtype.kind
        opcode = (
            on_floats if kind == "f" else on_signed if kind == "i" else on_unsigned or on_signed
        )
        result = BOOL if "cmp" in opcode else a.dtype
        return self.code.pure(f"{opcode} {a}, {b.text}", result, a.width)

    return method


class Value:
    """A real number, integer or boolean in a register, or a vector of `width` of them.

    Scalars and Python numbers spread across the lanes of the other operand. Floating-point
    operations are strict: none is reordered or contracted.
    """

    __slots__ = ("code", "dtype", "text", "width")

    def __init__(self, code: Function, text: str, dtype: np.dtype[Any], width: int = 1) -> None:
        self.code, self.text, self.dtype, self.width = code, text, dtype, width
        code.values[text] = self

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr", "lshr")
    __lt__ = _arithmetic("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _arithmetic("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge", "icmp uge")
    equals = _arithmetic("fcmp oeq", "icmp eq")
    differs = _arithmetic("fcmp une", "icmp ne")
    below = _arithmetic("", "icmp ult")  # 0 <= self < other, in one comparison.

    def __neg__(self) -> Value:
        if self.dtype.kind == "f":
            return self.code.pure(f"fneg {self}", self.dtype, self.width)
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self) if self.dtype.kind == "i" else self

    def like(self, number: float) -> Value:
        return self.code.constant(number, self.dtype)

    def select(self, if_true: Value | float, if_false: Value | float) -> Value:
        a, b = self.code.unify(if_true, if_false, width=self.width)
        return self.code.pure(f"select {self}, {a}, {b}", a.dtype, a.width)

    def spread(self, width: int) -> Value:
        if self.width == width:
            return self
        assert self.width == 1
        if not self.text.startswith("%"):
            return Value(self.code, f"splat ({self})", self.dtype, width)
        vector = llvm_type(self.dtype, width)
        first = self.code.pure(f"insertelement {vector} poison, {self}, i32 0", self.dtype, width)
        everywhere = f"shufflevector {first}, {vector} poison, <{width} x i32> zeroinitializer"
        return self.code.pure(everywhere, self.dtype, width)

    def lane(self, k: int) -> Value:
        if self.width == 1:
            return self
        return self.code.pure(f"extractelement {self}, i32 {k}", self.dtype)

    def with_lane(self, k: int, scalar: Value) -> Value:
        if self.width == 1:
            return scalar
        return self.code.pure(f"insertelement {self}, {scalar}, i32 {k}", self.dtype, self.width)

    def lanes(self, start: int, width: int) -> Value:
        if width == 1:
            return self.lane(start)
        name = f"llvm.vector.extract.{mangled(self.dtype, width)}.{mangled(self.dtype, self.width)}"
        return self.code.call(name, self.dtype, width, self, self.code.constant(start))

    def with_lanes(self, start: int, part: Value) -> Value:
        if part.width == 1:
            return self.with_lane(start, part)
        types = (mangled(self.dtype, width) for width in (self.width, part.width))
        name, at = f"llvm.vector.insert.{'.'.join(types)}", self.code.constant(start)
        return self.code.call(name, self.dtype, self.width, self, part, at)

    def every(self, step: int) -> Value:
        """`self[::step]`."""
        picks = [f"i32 {k}" for k in range(0, self.width, step)]
        mask = f"<{len(picks)} x i32> <{', '.join(picks)}>"
        text = f"shufflevector {self}, {self.type} poison, {mask}"
        return self.code.pure(text, self.dtype, len(picks))

    def reversed(self) -> Value:
        name = f"llvm.vector.reverse.{mangled(self.dtype, self.width)}"
        return self.code.call(name, self.dtype, self.width, self)

    def any(self) -> Value:
        if self.width == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.{mangled(BOOL, self.width)}", BOOL, 1, self)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """`llvm.<name>`, for an intrinsic whose operands and result have one type."""
        first, *rest = self.code.unify(self, *others)
        full_name = f"llvm.{name}.{mangled(first.dtype, first.width)}"
        return self.code.call(full_name, first.dtype, first.width, first, *rest)

    def bits(self, dtype: DTypeLike) -> Value:
        """The same bits, read as another type of the same size."""
        return self._cast("bitcast", np.dtype(dtype))

    def to(self, dtype: DTypeLike) -> Value:
        """The same number, as `astype` converts it."""
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target.kind == "b":
            return self.differs(0)
        wider = target.itemsize > source.itemsize or source.kind == "b"
        if source.kind == "f" and target.kind == "f":
            return self._cast("fpext" if wider else "fptrunc", target)
        if source.kind == "f":
            return self._truncated(target)
        if target.kind == "f":
            return self._cast("sitofp" if source.kind == "i" else "uitofp", target)
        if wider:
            return self._cast("sext" if source.kind == "i" else "zext", target)
        return self._cast("trunc" if target.itemsize < source.itemsize else "bitcast", target)

    def _truncated(self, target: np.dtype[Any]) -> Value:
        """Out of range, LLVM's conversion is poison, and NumPy's is the processor's own."""
        if not processor().is_x86:  # The nearest integer, and 0 for a NaN.
            whole = target if target.itemsize >= 4 else np.dtype(np.int32)
            types = ".".join(mangled(dtype, self.width) for dtype in (whole, self.dtype))
            name = f"llvm.fpto{'u' if whole.kind == 'u' else 's'}i.sat.{types}"
            return self.code.call(name, whole, self.width, self).to(target)
        whole = np.dtype(np.uint64) if target == np.uint64 else INT
        fits = abs(self) < (2.0**63 if whole == INT else 2.0**64)
        cast = fits.select(self, 0)._cast("fptosi" if whole == INT else "fptoui", whole)
        return fits.select(cast, -(2**63)).to(target)

    def _cast(self, opcode: str, target: np.dtype[Any]) -> Value:
        text = f"{opcode} {self} to {llvm_type(target, self.width)}"
        return self.code.pure(text, target, self.width)


class Variable:
    """A mutable register. LLVM turns its loads and stores into SSA form."""

    def __init__(self, code: Function, dtype: np.dtype[Any], width: int = 1) -> None:
        self.code, self.dtype, self.width = code, dtype, width
        self.address = code.stack(llvm_type(dtype, width))

    def get(self) -> Value:
        text = self.code.assign(f"load {llvm_type(self.dtype, self.width)}, ptr {self.address}")
        return Value(self.code, text, self.dtype, self.width)

    def set(self, value: Value | float) -> None:
        value = value if isinstance(value, Value) else self.code.constant(value, self.dtype)
        self.code.line(f"store {value.spread(self.width)}, ptr {self.address}")


class Module:
    """Functions and data, and the addresses of the outside symbols that they use."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self.functions: list[Function] = []
        self.symbols: dict[str, int] = {}
        self.kept_alive: list[object] = []

    def address_of(self, owner: object, address: int) -> str:
        """A name for memory outside the module, which `owner` keeps valid."""
        name = f"outside{len(self.symbols)}"
        self.symbols[name] = address
        self.kept_alive.append(owner)
        self.parts[name] = f"@{name} = external global [0 x i8]"
        return f"@{name}"

    def declare(self, name: str, result: str, arguments: Sequence[str]) -> None:
        if name not in self.parts:
            self.parts[name] = f"declare {result} @{name}({', '.join(arguments)})"

    def size(self) -> int:
        """The number of instructions, once what must be inlined has been."""
        inlined = {f.name: len(f.lines) for f in self.functions if "alwaysinline" in f.heading}
        return sum(
            len(f.lines) + sum(inlined.get(name, 0) for name in f.callees) for f in self.functions
        )

    def text(self) -> str:
        return "\n".join([*self.parts.values(), *(f.text() for f in self.functions)])


class Function:
    """A function being written. Equal pure instructions in a basic block are written once."""

    def __init__(self, module: Module, name: str, heading: str) -> None:
        self.module, self.name, self.heading = module, name, heading
        self.callees: list[str] = []
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.values: dict[str, Value] = {}  # By name. Every other name is a pointer's.
        self.interior: object = None  # That of the kernel whose body is being written.
        self._count = 0
        self._known: dict[str, str] = {}
        module.parts[name] = ""
        module.functions.append(self)

    def text(self) -> str:
        return "\n".join([self.heading + " {", *self.prologue, *self.lines, "}"])

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def assign(self, instruction: str) -> str:
        name = self.fresh("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def once(self, instruction: str) -> str:
        if instruction not in self._known:
            self._known[instruction] = self.assign(instruction)
        return self._known[instruction]

    def pure(self, instruction: str, dtype: np.dtype[Any], width: int = 1) -> Value:
        return Value(self, self.once(instruction), dtype, width)

    def stack(self, type: str, align: int = 0) -> str:
        name = self.fresh("%s")
        self.prologue.append(f"{name} = alloca {type}" + (f", align {align}" if align else ""))
        return name

    def constant(self, number: Any, dtype: np.dtype[Any] = INT) -> Value:
        return Value(self, literal(number, dtype), dtype)

    def integer(self, n: Value | int) -> Value:
        return n if isinstance(n, Value) else self.constant(n)

    def lane_numbers(self, width: int, step: int = 1) -> Value:
        numbers = ", ".join(f"i64 {k * step}" for k in range(width))
        return Value(self, f"<{numbers}>", INT, width)

    def unify(self, *operands: Value | float, width: int = 1) -> list[Value]:
        values = [x for x in operands if isinstance(x, Value)]
        width = max(width, *(x.width for x in values))
        return [(x if isinstance(x, Value) else values[0].like(x)).spread(width) for x in operands]

    def call(self, name: str, dtype: np.dtype[Any], width: int, *arguments: Value) -> Value:
        """Call a function that depends on its arguments alone."""
        result = llvm_type(dtype, width)
        self.callees.append(name)
        self.module.declare(name, result, [x.type for x in arguments])
        return self.pure(f"call {result} @{name}({', '.join(map(str, arguments))})", dtype, width)

    def invoke(self, name: str, result: str, *arguments: str | Value) -> str:
        """Call a function for its effect. Each argument is a value, or reads `type name`."""
        typed = list(map(str, arguments))
        if name[0] not in "%@":
            types = [a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in typed]
            self.module.declare(name, result, types)
            name = f"@{name}"
        instruction = f"call {result} {name}({', '.join(typed)})"
        if result == "void":
            self.line(instruction)
            return ""
        return self.assign(instruction)

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.forget()

    def remembered(self) -> dict[str, str]:
        return self._known

    def forget(self, except_for: dict[str, str] | None = None) -> None:
        """What has been computed so far may not be available from here on."""
        self._known = except_for or {}

    def jump(self, name: str) -> None:
        self.line(f"br label %{name}")

    def fork(self, condition: Value, if_true: str, if_false: str, rarely: bool = False) -> None:
        odds = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.line(f"br {condition}, label %{if_true}, label %{if_false}{odds}")

    def leave_if(self, condition: Value, target: str) -> None:
        onward, known = self.fresh("next"), self._known
        self.fork(condition, target, onward, rarely=True)
        self.label(onward)
        self._known = known

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        then, after, known = self.fresh("then"), self.fresh("after"), self._known
        self.fork(condition, then, after, rarely)
        self.label(then)
        yield
        self.jump(after)
        self.label(after)
        self._known = known

    @contextmanager
    def counting(
        self, stop: Value | int, step: int = 1, end: str = "", start: Value | int = 0
    ) -> Iterator[Value]:
        """`for i in range(start, stop, step)`. A jump to the label `end` breaks out."""
        head, body, end = self.fresh("head"), self.fresh("body"), end or self.fresh("end")
        counter = Variable(self, INT)
        counter.set(start)
        self.jump(head)
        self.label(head)
        i = counter.get()
        self.fork(i < stop, body, end)
        self.label(body)
        yield i
        counter.set(self.pure(f"add nuw nsw {i}, {step}", INT))
        self.jump(head)
        self.label(end)
