"""The loops that fill a stored array: maps, scans and updates in place."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from wengert.backends.native import arithmetic, passes
from wengert.backends.native.addressing import (
    Index,
    Lanes,
    Number,
    choose,
    constant,
    flatten,
    load,
    product,
    store,
)
from wengert.backends.native.code import Value, Variable
from wengert.backends.native.elements import Elements, Flat, Places, Position
from wengert.backends.native.fusion import Plan
from wengert.backends.native.sweeps import (
    Register,
    each_element,
    is_tiny,
    shared_sweep,
    sweep,
    width_for,
)
from wengert.ir import BOOL, INT, Atom, Op, Shape
from wengert.primitives.buffers import (
    Accumulate,
    Concatenate,
    IndexedUpdate,
    ScatterAdd,
    WindowUpdate,
    static,
)
from wengert.primitives.effects import WatchNan
from wengert.primitives.reductions import (
    ArgExtremum,
    CumulativeProduct,
    CumulativeSum,
)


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
        work: float,
    ) -> None:
        shape = self.places.shape(like)
        # Tiny arrays keep their axes, so that every index is a constant.
        flat = flat and not is_tiny(shape)
        domain = [product(shape)] if flat else shape
        shared = Elements(self.places) if is_tiny(shape) else None

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            number = element(
                shared or Elements(self.places), Flat(*index) if flat else index, lanes
            )
            store(target, flatten(index, domain, lanes), number, lanes)

        each_element(self.code, domain, [like.dtype], visit, work)

    def copy(self, target: str, x: Atom) -> None:
        self.fill(target, x, self.plan.is_flat(x), lambda e, at, lanes: e.at(x, at, lanes), work=4)

    def formula(self, target: str, op: Op) -> None:
        flat, work = self.plan.has_flat_formula(op), self.plan.work(op)
        self.fill(target, op.result, flat, lambda e, at, lanes: e.compute(op, at, lanes), work)

    def _note_nan(self, found: Variable, x: Atom, number: Number, lanes: Lanes) -> None:
        nan = arithmetic.apply("not_equal", x.dtype, [number, number])
        assert isinstance(nan, Value)
        mask = lanes.mask()
        with self.code.when((nan & mask if mask else nan).any(), rarely=True):
            found.set(True)  # Threads may race to, and all write the same.

    def copy_watching(self, target: str, op: Op) -> Value:
        """Copy an array, and tell whether it holds a NaN."""
        x, found = op.operands[0], Variable(self.code, BOOL)
        found.set(False)

        def element(elements: Elements, position: Position, lanes: Lanes) -> Number:
            number = elements.at(x, position, lanes)
            self._note_nan(found, x, number, lanes)
            return number

        self.fill(target, x, self.plan.is_flat(x), element, self.plan.work(op))
        return found.get()

    def one_pass(self, members: Sequence[Op], targets: Sequence[str | None]) -> Value:
        """Store those members that have a target. Returns whether a watched one holds a NaN."""
        values, found = list(map(passes.values_of, members)), Variable(self.code, BOOL)
        found.set(False)
        shape, flat = (
            self.places.shape(values[0]),
            all(passes.is_flat(self.plan, op) for op in members),
        )
        domain = [product(shape)] if flat else shape

        def visit(index: tuple[Index, ...], lanes: Lanes) -> None:
            elements = Elements(self.places)
            # All are read before any is stored, since a result may have an operand's memory.
            numbers = [elements.at(x, Flat(*index) if flat else index, lanes) for x in values]
            for op, target, number in zip(members, targets, numbers):
                position = flatten(index, domain, lanes)
                if passes.is_update(op):
                    position = self._in_target(op, index, flat, lanes)
                if target and isinstance(op.primitive, Accumulate) and passes.is_update(op):
                    old = load(target, op.result.dtype, position, lanes)
                    number = arithmetic.apply("add", op.result.dtype, [old, number])
                if target:
                    store(target, position, number, lanes)
                if isinstance(op.primitive, WatchNan):
                    self._note_nan(found, op.result, number, lanes)

        dtypes, work = [x.dtype for x in values], sum(map(self.plan.work, members))
        each_element(self.code, domain, dtypes, visit, work)
        return found.get()

    def _in_target(self, op: Op, index: tuple[Index, ...], flat: bool, lanes: Lanes) -> Index:
        assert isinstance(op.primitive, WindowUpdate)
        whole, window, *starts = op.operands
        inner = (Index(),) * window.ndim if flat else index
        place = Elements(self.places).in_window(op.primitive.steps, starts, inner, lanes)
        position = flatten(place, self.places.shape(whole), lanes)
        return position.plus(index[0]) if flat else position

    def update(self, target: str, op: Op) -> None:
        primitive, (x, values, *where) = op.primitive, op.operands
        shape, domain = self.places.shape(x), self.places.shape(values)
        adds = isinstance(primitive, Accumulate | ScatterAdd)
        width = width_for(domain, x.dtype)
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

        work = self.plan.work(op) if isinstance(primitive, WindowUpdate) else 0
        shared_sweep(self.code, domain, width, visit, work)

    def concatenate(self, target: str, op: Op) -> None:
        assert isinstance(op.primitive, Concatenate)
        axis, shape, start = op.primitive.axis, self.places.shape(op.result), 0
        alike: dict[Shape, list[tuple[Atom, int]]] = defaultdict(list)
        for piece in op.operands:
            alike[piece.shape].append((piece, start))
            start += static(piece.shape[axis])
        for pieces in alike.values():  # In one pass, so that what they share is computed once.

            def visit(
                index: tuple[Index, ...], lanes: Lanes, pieces: list[tuple[Atom, int]] = pieces
            ) -> None:
                elements = Elements(self.places)
                for piece, start in pieces:
                    place = [i.plus(Index(offset=start * (a == axis))) for a, i in enumerate(index)]
                    store(
                        target,
                        flatten(place, shape, lanes),
                        elements.at(piece, index, lanes),
                        lanes,
                    )

            domain = self.places.shape(pieces[0][0])
            width = width_for(domain, op.result.dtype)
            shared_sweep(self.code, domain, width, visit, self.plan.work(op) / len(alike))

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
