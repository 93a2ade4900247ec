"""Code for blocks: the order of kernels, loops and branches, and who owns each buffer.

Each stored array owns its memory until its last use. There the memory is released, or taken over
by an update, a loop or a branch. So writes happen in place, and swapped buffers swap pointers.
"""

from collections.abc import Sequence
from functools import reduce
from operator import mul

from wengert.backends import cost
from wengert.backends.native import passes, products, writers
from wengert.backends.native.addressing import Index, Lanes, Size, constant, load, product, store
from wengert.backends.native.callbacks import Callbacks
from wengert.backends.native.code import Function, Value, Variable
from wengert.backends.native.elements import Elements, Places
from wengert.backends.native.fusion import Plan, has_kernel, is_formula, overwritten
from wengert.backends.native.kernels import Kernels
from wengert.backends.native.lapack import Workspace
from wengert.backends.native.reducing import Reduction
from wengert.backends.native.sweeps import Register
from wengert.backends.native.vector_loops import run_in_vectors
from wengert.ir import BOOL, INT, ArrayType, Atom, Block, Const, Op, Var
from wengert.primitives.buffers import Concatenate, Update
from wengert.primitives.control import Branch, Loop
from wengert.primitives.effects import Check, WatchNan
from wengert.primitives.linear_maps import Matmul
from wengert.primitives.reductions import Extremum, Nonzero, Product
from wengert.primitives.structure import Empty, Reshape, Sum

FAILED = "failed"  # The label that ends the program with an exception to raise.
_LARGEST_ON_STACK = 512  # Bytes.
_WORK_BETWEEN_SIGNALS = 1 << 24  # Elements: some tens of milliseconds.


def is_on_stack(type: ArrayType) -> bool:
    return type.size is not None and type.size * type.dtype.itemsize <= _LARGEST_ON_STACK


class Program:
    """What the blocks of one program share."""

    def __init__(self, code: Function) -> None:
        self.code = code
        self.places = Places(code)
        self.callbacks = Callbacks()
        self.callback = code.module.address_of(self.callbacks, self.callbacks.address)
        self.outputs: dict[Atom, str] = {}  # Arrays to be computed straight into a result.
        self.fuel = Variable(code, INT)
        self.fuel.set(_WORK_BETWEEN_SIGNALS)

    def allocate(self, x: Atom) -> str:
        if x in self.outputs:
            return self.outputs[x]
        bytes_ = product([*self.places.shape(x), x.dtype.itemsize])
        if is_on_stack(x.type):
            return self.code.stack(f"[{bytes_ or 16} x i8]", align=16)
        if isinstance(bytes_, Value):  # The product may have wrapped round.
            count = reduce(mul, (self.code.integer(n).to(float) for n in self.places.shape(x)))
            self.code.leave_if(count >= 2.0**58, FAILED)
        pointer = self.code.invoke("allocate", "ptr", "ptr %pool", self.code.integer(bytes_))
        self.code.leave_if(self.code.pure(f"icmp eq ptr {pointer}, null", BOOL), FAILED)
        return pointer

    def release(self, x: Atom) -> None:
        pointer = self.places.pointers[x]
        if not is_on_stack(x.type) and pointer not in self.outputs.values():
            self.code.invoke("release", "void", "ptr %pool", f"ptr {pointer}")

    def spend(self, work: float) -> None:
        """Let Ctrl-C in, once enough work has been done since the last time."""
        left = self.fuel.get() - (int(min(work, _WORK_BETWEEN_SIGNALS)) + 1)
        self.fuel.set(left)
        with self.code.when(left < 0, rarely=True):
            self.fuel.set(_WORK_BETWEEN_SIGNALS)
            interrupted = Value(self.code, self.code.invoke("interrupted", "i1"), BOOL)
            self.code.leave_if(interrupted, FAILED)


class _Slot:
    """Holds a carried value, or the result of a branch, across a jump."""

    def __init__(self, writer: "BlockWriter", like: Atom) -> None:
        self.like, self.places, code = like, writer.places, writer.code
        self.register = None if like.shape else Register(code, like.dtype)
        self.memory = ""
        if like.shape:
            on_stack = is_on_stack(like.type)
            self.memory = writer.program.allocate(Var(like.type)) if on_stack else code.stack("ptr")

    def bind(self, x: Atom) -> None:
        if self.register:
            self.places.scalars[x] = self.register.get()
        elif is_on_stack(x.type):
            self.places.pointers[x] = self.memory
        else:
            self.places.pointers[x] = self.places.code.assign(f"load ptr, ptr {self.memory}")


class BlockWriter:
    """Writes one block. It must release or hand on the `owned` arrays, and those it makes."""

    def __init__(self, program: Program, block: Block, owned: Sequence[Atom]) -> None:
        self.program, self.block = program, block
        self.code, self.places = program.code, program.places
        self.plan = Plan(block)
        self.kernels = Kernels(self.places, self.plan)
        self.owned = {x: None for x in owned if x.shape}
        self.steps = passes.in_passes(self.plan)
        self.last_reader: dict[Atom, Op | None] = {
            x: op for step in self.steps for op in step for x in self.plan.reads(op)
        }
        self.last_reader.update((y, None) for y in block.results)

    def write(self) -> None:
        self._release([x for x in self.owned if x not in self.last_reader])
        for step in self.steps:
            dying = {x for op in step for x in self.plan.reads(op) if self.last_reader[x] in step}
            if passes.is_member(step[0]):
                self._pass(step, dying)
            else:
                self._step(step[0], dying)
            made = [y for op in step for y in op.results if y in self.places.pointers]
            self.owned.update((y, None) for y in made)
            unused = {y for y in made if y not in self.last_reader}
            self._release([x for x in self.owned if x in dying or x in unused])

    def write_to_outputs(self, outputs: Sequence[str]) -> None:
        for y, pointer in zip(self.block.results, outputs):
            if isinstance(y, Var) and not is_on_stack(y.type):
                self.program.outputs.setdefault(self._first_owner(y), pointer)
        self.write()
        for y, pointer in zip(self.block.results, outputs):
            if self.places.pointers.get(y) != pointer:
                self.kernels.copy(pointer, y)
        self._release(list(self.owned))

    def _first_owner(self, y: Var) -> Var:
        """The array whose memory is handed down to `y`, through updates in place."""
        while y.op and not y.op.blocks and (taken := overwritten(y.op)):
            source = taken[0]
            if not isinstance(source, Var) or self.last_reader.get(source) is not y.op:
                break
            if source.op is None or source.op.blocks or source in self.plan.fused:
                break
            y = source
        return y

    def _release(self, arrays: Sequence[Atom]) -> None:
        for x in arrays:
            self.program.release(x)
            del self.owned[x]

    def _take(self, x: Atom, available: bool, like: Atom) -> str:
        """Memory that holds `x` and may be changed: its own if that is `available`, or a copy."""
        if available and x in self.owned and is_on_stack(x.type) == is_on_stack(like.type):
            del self.owned[x]
            return self.places.pointers[x]
        pointer = self.program.allocate(like)
        self.kernels.copy(pointer, x)
        return pointer

    def _step(self, op: Op, dying: set[Atom]) -> None:
        primitive = op.primitive
        if isinstance(primitive, Loop):
            self._loop(op, dying)
        elif isinstance(primitive, Branch):
            self._branch(op, dying)
        elif isinstance(primitive, Check):
            ok = self.places.scalar(op.operands[0])
            assert isinstance(ok, Value)
            with self.code.when(~ok, rarely=True):
                self._call_python(op, [])
        elif len(op.results) != 1:
            self._stored(op)
        elif not op.result.shape and is_formula(op):
            number = Elements(self.places).compute(op, (), Lanes(self.code))
            self.places.scalars[op.result] = number
        elif not op.result.shape and isinstance(primitive, Empty):
            self.places.scalars[op.result] = constant(self.code, 0, op.result.dtype)
        elif op.result.shape and overwritten(op):
            source, *rest = op.operands
            available = source in dying and source not in rest
            target = self._take(source, available, op.result)
            if not isinstance(primitive, Reshape):
                self.kernels.update(target, op)
            self.places.pointers[op.result] = target
        else:
            self._stored(op)

    def _pass(self, members: Sequence[Op], dying: set[Atom]) -> None:
        elsewhere = set().union(*(passes.read_elsewhere(self.plan, op) for op in members))
        spare = [x for x in self.owned if x in dying and x not in elsewhere]
        targets = [self._target(op, dying, spare) for op in members]
        has_nan = self.kernels.one_pass(members, targets)
        self.places.pointers.update((op.result, t) for op, t in zip(members, targets) if t)
        if watch := next((op for op in members if isinstance(op.primitive, WatchNan)), None):
            self._stop_at_nan(watch, has_nan)

    def _target(self, op: Op, dying: set[Atom], spare: list[Atom]) -> str | None:
        y, outputs = op.result, self.program.outputs
        if passes.is_update(op):
            source, *rest = op.operands
            return self._take(source, source in dying and source not in rest, y)
        if y in dying:
            return None
        for x in spare:
            if x.type == y.type and y not in outputs:
                if self.places.pointers[x] not in outputs.values():
                    spare.remove(x)
                    return self._take(x, True, y)
        return self.program.allocate(y)

    def _stop_at_nan(self, watch: Op, has_nan: Value) -> None:
        with self.code.when(has_nan, rarely=True):
            self._call_python(Op(watch.primitive, [Const(float("nan"))], ()), [])

    def _stored(self, op: Op) -> None:
        targets = [self.program.allocate(y) for y in op.results]
        self._fill(op, targets)
        for y, target in zip(op.results, targets):
            if y.shape:
                self.places.pointers[y] = target
            else:
                self.places.scalars[y] = load(target, y.dtype, Index(), Lanes(self.code))

    def _fill(self, op: Op, targets: Sequence[str]) -> None:
        primitive, kernels = op.primitive, self.kernels
        if isinstance(primitive, Empty):
            return
        if isinstance(primitive, Matmul):
            products.write(kernels, Workspace(self.program), targets[0], op)
        elif is_formula(op):
            kernels.formula(targets[0], op)
        elif writers.has_writer(op):
            writers.write(self.program, op, targets)
        elif not has_kernel(op):
            self._call_python(op, targets)
        elif isinstance(primitive, WatchNan):
            self._stop_at_nan(op, kernels.copy_watching(targets[0], op))
        elif isinstance(primitive, Sum | Product | Extremum):
            Reduction(kernels, Workspace(self.program), op).write(targets[0])
        elif isinstance(primitive, Concatenate):
            kernels.concatenate(targets[0], op)
        elif isinstance(primitive, Nonzero):
            kernels.nonzero(targets[0], op)
        else:
            assert not isinstance(primitive, Update)
            kernels.scan(targets[0], op)

    def _call_python(self, op: Op, targets: Sequence[str]) -> None:
        code, entries = self.code, []
        for x, target in zip((*op.operands, *op.results), [*[""] * len(op.operands), *targets]):
            if not target and not x.shape:
                target = self.program.allocate(Var(x.type))
                store(target, Index(), self.places.scalar(x), Lanes(code))
            entries.append(f"ptr {target or self.places.pointer(x)}")
            entries += [str(code.integer(n)) for n in self.places.shape(x)]
        table = code.stack(f"[{len(entries) + 1} x i64]")
        for k, entry in enumerate(entries):
            code.line(f"store {entry}, ptr {code.once(f'getelementptr i64, ptr {table}, i64 {k}')}")
        sites = self.program.callbacks.sites
        failed = code.invoke(self.program.callback, "i1", f"i64 {len(sites)}", f"ptr {table}")
        sites.append(op)
        code.leave_if(Value(code, failed, BOOL), FAILED)

    def _hand_over(self, values: Sequence[Atom], slots: Sequence[_Slot], free: set[Atom]) -> None:
        """Put values in slots, all at once. The memory of the `free` ones need not be copied."""
        staged = []
        for k, (x, slot) in enumerate(zip(values, slots)):
            if slot.register:
                slot.register.set(self.places.scalar(x))
            elif not is_on_stack(x.type):
                pointer = self._take(x, x in free and x not in values[k + 1 :], Var(x.type))
                self.code.line(f"store ptr {pointer}, ptr {slot.memory}")
            elif self.places.pointers.get(x) != slot.memory:
                staged.append((slot, copy := Var(x.type)))
                self.places.pointers[copy] = self._take(x, False, copy)
        for slot, copy in staged:
            self.kernels.copy(slot.memory, copy)

    def _nested(self, block: Block, owned: Sequence[Atom], slots: Sequence[_Slot]) -> None:
        writer = BlockWriter(self.program, block, owned)
        writer.write()
        writer._hand_over(block.results, slots, set(writer.owned))
        writer._release(list(writer.owned))

    def _loop(self, op: Op, dying: set[Atom]) -> None:
        assert isinstance(op.primitive, Loop)
        (body,), code = op.blocks, self.code
        slots = [_Slot(self, y) for y in op.results]
        self._hand_over(op.operands[1:], slots, dying.difference(body.free))
        end, done = code.fresh("end"), self._first_trips(op, slots)
        with code.counting(self.places.size(op.operands[0]), end=end, start=done) as counter:
            self.places.scalars[body.params[0]] = counter
            for slot, param in zip(slots, body.params[1:]):
                slot.bind(param)
            if op.primitive.exits:
                go = self.places.scalars[body.params[1]]
                assert isinstance(go, Value)
                code.leave_if(~go, end)
            if op.primitive.exits or not isinstance(op.operands[0], Const) or _is_long(op):
                self.program.spend(cost.work(body.ops, per_operation=1))
            self._nested(body, body.params[1:], slots)
        for slot, y in zip(slots, op.results):
            slot.bind(y)

    def _first_trips(self, op: Op, slots: Sequence[_Slot]) -> Size:
        params = op.blocks[0].params[1:]
        for slot, param in zip(slots, params):
            slot.bind(param)
        done = run_in_vectors(self.places, op, self.program.spend)
        for slot, param in zip(slots, params):
            if slot.register and isinstance(done, Value):
                slot.register.set(self.places.scalars[param])
        return done

    def _branch(self, op: Op, dying: set[Atom]) -> None:
        code, condition = self.code, self.places.scalar(op.operands[0])
        assert isinstance(condition, Value)
        given = [x for x in self.owned if x in dying]
        for x in given:
            del self.owned[x]
        slots = [_Slot(self, y) for y in op.results]
        *labels, after = (code.fresh(name) for name in ("then", "else", "after"))
        code.fork(condition, *labels)  # type: ignore[arg-type]
        for label, arm in zip(labels, op.blocks):
            code.label(label)
            self._nested(arm, given, slots)
            code.jump(after)
        code.label(after)
        for slot, y in zip(slots, op.results):
            slot.bind(y)


def _is_long(loop: Op) -> bool:
    return cost.work([loop], per_operation=1) > _WORK_BETWEEN_SIGNALS / 16
