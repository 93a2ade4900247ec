"""The loops that fill a stored array: maps, reductions, scans and updates in place."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.backends.native import arithmetic
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    Size,
    choose,
    constant,
    flatten,
    joined,
    load,
    parts,
    product,
    store,
)
from wengert.backends.native.code import Function, Value, Variable
from wengert.backends.native.elements import Elements, Flat, Places, Position
from wengert.backends.native.fusion import Plan
from wengert.ir import BOOL, INT, Atom, Op
from wengert.primitives.buffers import (
    Accumulate,
    Concatenate,
    IndexedUpdate,
    ScatterAdd,
    WindowUpdate,
    static,
)
from wengert.primitives.elementwise import real_dtype
from wengert.primitives.reductions import (
    ArgExtremum,
    CumulativeProduct,
    CumulativeSum,
    Extremum,
    Product,
)
from wengert.primitives.structure import Sum, kept_axes

_LARGEST_UNROLLED = 10  # Elements. Straight-line code lets a small array live in registers.
_SHORTEST_VECTOR = 4

Visit = Callable[[tuple[Index, ...], Lanes], None]


class Register:
    """A mutable number, real or complex."""

    def __init__(self, code: Function, dtype: np.dtype[Any], width: int = 1) -> None:
        count = 2 if dtype.kind == "c" else 1
        self._parts = [Variable(code, real_dtype(dtype), width) for _ in range(count)]

    def get(self) -> Number:
        return joined([part.get() for part in self._parts])

    def set(self, number: Number) -> None:
        for part, value in zip(self._parts, parts(number)):
            part.set(value)


def _is_tiny(shape: Sequence[Size]) -> bool:
    sizes = [n for n in shape if isinstance(n, int)]
    return len(sizes) == len(shape) and int(np.prod(sizes)) <= _LARGEST_UNROLLED


def _width(shape: Sequence[Size], dtype: np.dtype[Any]) -> int:
    """How many elements of the last axis to compute at once. LLVM splits what is too wide."""
    if _is_tiny(shape):
        return 1
    widest = 16 if dtype == np.float32 else 8
    last = shape[-1]
    if isinstance(last, Value):
        return widest
    return 1 if last < _SHORTEST_VECTOR else min(widest, 1 << (last - 1).bit_length())


def sweep(
    code: Function, shape: Sequence[Size], width: int, visit: Visit, unroll: bool = True
) -> None:
    """Visit every index of a shape in row-major order, the last axis `width` at a time."""

    def axis(index: tuple[Index, ...]) -> None:
        rest = shape[len(index) :]
        if not rest or (unroll and width == 1 and _is_tiny(rest)):
            for offsets in itertools.product(*map(range, rest)):  # type: ignore[arg-type]
                visit((*index, *(Index(offset=k) for k in offsets)), Lanes(code))
        elif len(rest) == 1 and width > 1:
            vectors(code, rest[0], width, lambda i, lanes: visit((*index, i), lanes))
        elif rest[0] == 1:
            axis((*index, Index()))
        else:
            with code.counting(rest[0]) as i:
                axis((*index, Index(i)))

    if 0 not in shape:
        axis(())


def vectors(
    code: Function, n: Size, width: int, visit: Callable[[Index, Lanes], None], unroll: bool = False
) -> None:
    """Visit `range(n)` a vector at a time. With `unroll`, a few vectors need no loop."""
    lanes, stride = Lanes(code, width), int(width > 1)
    whole = n & -width
    if isinstance(whole, int) and whole <= width * (4 if unroll else 1):
        for offset in range(0, whole, width):
            visit(Index(offset=offset, stride=stride), lanes)
    else:
        with code.counting(whole, width) as i:
            visit(Index(i, stride=stride), lanes)
    if width == 1:
        return
    tail = Index.of(whole).plus(Index(stride=1))
    if isinstance(n, Value):
        with code.when(n > whole):
            visit(tail, lanes.where(code.lane_numbers(width) < n - whole))
    elif whole != n:
        visit(tail, lanes.where(code.lane_numbers(width) < n - whole))


def across_lanes(name: str, dtype: np.dtype[Any], vector: Number, width: int) -> Number:
    """Combine the lanes, half with half."""
    terms = [joined([part.lane(k) for part in parts(vector)]) for k in range(width)]
    while len(terms) > 1:
        half = len(terms) // 2
        terms = [arithmetic.apply(name, dtype, pair) for pair in zip(terms, terms[half:])]
    return terms[0]


class Kernels:
    """Each method writes the loops for one operation, whose result goes to `target`."""

    def __init__(self, places: Places, plan: Plan) -> None:
        self.places, self.plan, self.code = places, plan, places.code

    def element(self, x: Atom, position: Position, lanes: Lanes) -> Number:
        return Elements(self.places).at(x, position, lanes)

    def fill(
        self,
        target: str,
        like: Atom,
        flat: bool,
        element: Callable[[Elements, Position, Lanes], Number],
    ) -> None:
        shape = self.places.shape(like)
        # Tiny arrays keep their axes, so that every index is a constant.
        flat = flat and not _is_tiny(shape)
        domain = [product(shape)] if flat else shape
        shared = Elements(self.places) if _is_tiny(shape) else None

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            number = element(
                shared or Elements(self.places), Flat(*index) if flat else index, lanes
            )
            store(target, flatten(index, domain, lanes), number, lanes)

        sweep(self.code, domain, _width(domain, like.dtype), visit)

    def copy(self, target: str, x: Atom) -> None:
        self.fill(target, x, self.plan.is_flat(x), lambda e, at, lanes: e.at(x, at, lanes))

    def formula(self, target: str, op: Op) -> None:
        flat = self.plan.has_flat_formula(op)
        self.fill(target, op.result, flat, lambda e, at, lanes: e.compute(op, at, lanes))

    def copy_watching(self, target: str, x: Atom) -> Value:
        """Copy an array, and tell whether it holds a NaN."""
        found: dict[int, Variable] = {width: Variable(self.code, BOOL, width) for width in _WIDTHS}
        for flag in found.values():
            flag.set(False)

        def element(elements: Elements, position: Position, lanes: Lanes) -> Number:
            number = elements.at(x, position, lanes)
            nan = arithmetic.apply("not_equal", x.dtype, [number, number])
            assert isinstance(nan, Value)
            mask, flag = lanes.mask(), found[lanes.width]
            flag.set(flag.get() | (nan & mask if mask else nan))
            return number

        self.fill(target, x, self.plan.is_flat(x), element)
        first, *others = (flag.get().any() for flag in found.values())
        for other in others:
            first = first | other
        return first

    def update(self, target: str, op: Op) -> None:
        primitive, (x, values, *where) = op.primitive, op.operands
        shape, domain = self.places.shape(x), self.places.shape(values)
        adds = isinstance(primitive, Accumulate | ScatterAdd)
        width = _width(domain, x.dtype)
        if isinstance(primitive, IndexedUpdate) and primitive.axis + len(where) == x.ndim:
            width = 1  # Lanes could collide.

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            elements = Elements(self.places)
            if isinstance(primitive, WindowUpdate):
                place = elements.in_window(primitive.steps, where, index, lanes)
            else:
                assert isinstance(primitive, IndexedUpdate)
                place = elements.picked(primitive.axis, where, index, lanes)
            position, number = flatten(place, shape, lanes), elements.at(values, index, lanes)
            if adds:
                old = load(target, x.dtype, position, lanes)
                number = arithmetic.apply("add", x.dtype, [old, number])
            store(target, position, number, lanes)

        sweep(self.code, domain, width, visit)

    def concatenate(self, target: str, op: Op) -> None:
        assert isinstance(op.primitive, Concatenate)
        axis, shape, start = op.primitive.axis, self.places.shape(op.result), 0
        for piece in op.operands:

            def visit(
                index: tuple[Index, ...], lanes: Lanes, piece: Atom = piece, start: int = start
            ) -> None:
                place = [i.plus(Index(offset=start * (a == axis))) for a, i in enumerate(index)]
                number = self.element(piece, index, lanes)
                store(target, flatten(place, shape, lanes), number, lanes)

            domain = self.places.shape(piece)
            sweep(self.code, domain, _width(domain, piece.dtype), visit)
            start += static(piece.shape[axis])

    def reduce(self, target: str, op: Op) -> None:
        (x,), y = op.operands, op.result
        axes, name, start = _reduction(op)
        shape, kept = self.places.shape(x), kept_axes(x, axes)
        if kept and kept[-1] == x.ndim - 1:
            self._reduce_rows(target, op, kept)
            return
        flat = not kept and self.plan.is_flat(x) and not _is_tiny(shape)
        inner = [product(shape)] if flat else [shape[axis] for axis in axes]
        # Summed in double precision, float32 is as accurate as NumPy's pairwise sum.
        dtype = np.result_type(x.dtype, np.float64) if name == "add" and x.is_inexact else x.dtype
        width = _width(inner, x.dtype)
        total = Register(self.code, dtype, width)
        order = np.argsort([*kept, *axes])

        def line(outer: tuple[Index, ...], scalar: Lanes) -> None:
            def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
                both = (*outer, *index)
                position = Flat(*index) if flat else tuple(both[k] for k in order)
                term = arithmetic.convert(self.element(x, position, lanes), dtype)
                old, mask = total.get(), lanes.mask()
                new = arithmetic.apply(name, dtype, [old, term])
                total.set(choose(mask, new, old) if mask else new)

            total.set(constant(self.code, start, dtype))
            sweep(self.code, inner, width, visit)
            number = across_lanes(name, dtype, total.get(), width)
            place = flatten(outer, self.places.shape(y), scalar)
            store(target, place, arithmetic.convert(number, y.dtype), scalar)

        sweep(self.code, self.places.shape(y), 1, line, unroll=_is_tiny(shape))

    def _reduce_rows(self, target: str, op: Op, kept: Sequence[int]) -> None:
        """Combine whole rows into the result, so that memory is read in order."""
        (x,), y = op.operands, op.result
        _, name, start = _reduction(op)
        shape = self.places.shape(x)
        self.fill(target, y, True, lambda *_: constant(self.code, start, y.dtype))

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            place = flatten([index[axis] for axis in kept], self.places.shape(y), lanes)
            terms = [load(target, y.dtype, place, lanes), self.element(x, index, lanes)]
            store(target, place, arithmetic.apply(name, y.dtype, terms), lanes)

        sweep(self.code, shape, _width(shape, x.dtype), visit)

    def scan(self, target: str, op: Op) -> None:
        """Cumulative sums and products, and the position of an extremum."""
        primitive, (x,) = op.primitive, op.operands
        assert isinstance(primitive, CumulativeSum | CumulativeProduct | ArgExtremum)
        axis, shape = primitive.axis, self.places.shape(x)
        others = [*shape[:axis], *shape[axis + 1 :]]
        running, best = Register(self.code, x.dtype), Variable(self.code, INT)

        def line(outer: tuple[Index, ...], lanes: Lanes) -> None:
            running.set(constant(self.code, 0, x.dtype))
            with self.code.counting(shape[axis]) as i:
                index = (*outer[:axis], Index(i), *outer[axis:])
                new, old = self.element(x, index, lanes), running.get()
                if isinstance(primitive, ArgExtremum):
                    assert isinstance(new, Value) and isinstance(old, Value)
                    beaten = ~(new <= old if primitive.largest else new >= old) & old.equals(old)
                    with self.code.when(beaten | i.equals(0)):
                        running.set(new)
                        best.set(i)
                else:
                    name = "add" if isinstance(primitive, CumulativeSum) else "multiply"
                    new = choose(i.equals(0), new, arithmetic.apply(name, x.dtype, [old, new]))
                    running.set(new)
                    store(target, flatten(index, shape, lanes), new, lanes)
            if isinstance(primitive, ArgExtremum):
                store(target, flatten(outer, others, lanes), best.get(), lanes)

        sweep(self.code, others, 1, line, unroll=False)

    def nonzero(self, target: str, op: Op) -> None:
        mask, lanes = op.operands[0], Lanes(self.code)
        found = Variable(self.code, INT)
        found.set(0)
        with self.code.counting(self.places.shape(mask)[0]) as i:
            flag, count = self.element(mask, (Index(i),), lanes), found.get()
            assert isinstance(flag, Value)
            with self.code.when(flag & (count < self.places.shape(op.result)[0])):
                store(target, Index(count), i, lanes)
                found.set(count + 1)


_WIDTHS = (1, 4, 8, 16)


def _reduction(op: Op) -> tuple[tuple[int, ...], str, Any]:
    """The axes, the primitive that combines two terms, and its neutral element."""
    primitive, dtype = op.primitive, op.result.dtype
    if isinstance(primitive, Sum):
        return primitive.axes, "add", 0
    if isinstance(primitive, Product):
        return (primitive.axis,), "multiply", 1
    assert isinstance(primitive, Extremum)
    limits: tuple[Any, Any] = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    if primitive.largest:
        return primitive.axes, "maximum", limits[0]
    return primitive.axes, "minimum", limits[1]
