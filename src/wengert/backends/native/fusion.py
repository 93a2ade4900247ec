"""Which arrays of a block are stored in memory, and which are computed where they are read.

An array that is not stored is *fused*: each kernel that reads it evaluates its formula for the
elements that it needs. Scalars are always computed once, in registers.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from wengert.backends.native.arithmetic import has_formula
from wengert.ir import Atom, Block, Const, Op, Var, as_extent
from wengert.primitives.buffers import (
    Concatenate,
    Gather,
    Read,
    Update,
    WindowUpdate,
)
from wengert.primitives.effects import WatchNan
from wengert.primitives.elementwise import Convert, Elementwise, divide
from wengert.primitives.linear_maps import Matmul
from wengert.primitives.reductions import (
    ArgExtremum,
    CumulativeProduct,
    CumulativeSum,
    Extremum,
    Nonzero,
    Product,
)
from wengert.primitives.structure import Broadcast, Iota, Reshape, Sum, Transpose, is_filled_with

VIEWS = (Broadcast, Reshape, Transpose, Read)
_KERNELS = (Sum, Product, CumulativeSum, CumulativeProduct, Nonzero, Update, Concatenate, WatchNan)

_DEEPEST = 64  # Operations in a chain. Compile time grows faster than the size of a kernel.
_MOST_SITES = 6
_LONGEST_TILED = 64
_BEYOND_CACHE = 1 << 20  # Bytes.


def is_pointwise(op: Op) -> bool:
    primitive = op.primitive
    if isinstance(primitive, Elementwise):
        return has_formula(primitive.name, op.operands[-1].dtype)
    return isinstance(primitive, Convert)


def is_formula(op: Op) -> bool:
    """Whether any one element of the result can be computed by itself."""
    if isinstance(op.primitive, WindowUpdate):
        # A window over most of an array is a masked read. So the adjoint of a stencil is one pass
        # that gathers, and not a pass that scatters for each slice.
        whole, window = op.result.type.size, op.operands[1].type.size
        dense = all(abs(step) == 1 for step in op.primitive.steps)
        return dense and whole is not None and window is not None and window >= 0.6 * whole
    return is_pointwise(op) or isinstance(op.primitive, (*VIEWS, Iota, Gather))


def has_kernel(op: Op) -> bool:
    """Whether the result is stored by loops that can evaluate fused operands."""
    if isinstance(op.primitive, Extremum | ArgExtremum):
        return not op.operands[0].is_complex
    return isinstance(op.primitive, _KERNELS)


def significant(shape: Sequence[object]) -> list[object]:
    return [n for n in shape if n != 1]


class Plan:
    """The decisions for one block."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.fused: set[Atom] = {
            op.result for op in block.ops if not op.blocks and is_formula(op) and op.result.shape
        }
        self._store_what_must_be()
        self._store_what_is_dear()
        # Storing one array can spoil the layout that a product or a reshape counted on.
        while True:
            before = len(self.fused)
            self._store_for_layout()
            self._store_before_overwritten()
            if len(self.fused) == before:
                break
        self.steps = [op for op in block.ops if not self.fused.intersection(op.results)]
        self.leaves = self._leaves()

    def formula(self, x: Atom) -> Op | None:
        return x.op if isinstance(x, Var) and x in self.fused else None

    def reads(self, op: Op) -> set[Atom]:
        """The stored arrays that computing an operation reads."""
        return {leaf for x in op.inputs() for leaf in self.leaves.get(x, (x,)) if leaf.shape}

    def work(self, op: Op) -> int:
        """About how many operations a kernel does for each element, with what is fused in it."""
        pending, seen, total = [op], set(), 2
        while pending:
            primitive = (op := pending.pop()).primitive
            is_dear = primitive is divide or isinstance(primitive, Gather)
            total += 30 if getattr(primitive, "costly", False) else 6 if is_dear else 1
            for x in op.operands:
                if x.shape and x not in seen:
                    seen.add(x)
                    total += 2 * (x not in self.fused)
                    pending += filter(None, [self.formula(x)])
        return total

    def is_flat(self, x: Atom) -> bool:
        """Whether an element can be found from its row-major position, with no division."""
        op = self.formula(x)
        return op is None or self.has_flat_formula(op)

    def has_flat_formula(self, op: Op) -> bool:
        pending, seen = [op], set()
        while pending:
            op = pending.pop()
            source = op.operands[0]
            if len(significant(op.result.shape)) <= 1:
                continue
            if is_pointwise(op) or isinstance(op.primitive, WatchNan):
                operands = op.operands
            elif isinstance(op.primitive, Reshape) or _is_contiguous_read(op):
                operands = (source,)
            elif isinstance(op.primitive, Broadcast) and not source.shape:
                continue
            else:
                return False
            for x in operands:
                if x not in seen and (inner := self.formula(x)):
                    seen.add(x)
                    pending.append(inner)
        return True

    def strides(self, x: Atom) -> list[int] | None:
        """The strides, in elements, of an array that is stored or a view of one."""
        op = self.formula(x)
        if not x.type.is_static or (isinstance(x, Const) and x.fill is not None):
            return None
        if op is None:
            return _contiguous(x.shape)
        primitive = op.primitive
        inner = self.strides(op.operands[0]) if isinstance(primitive, VIEWS) else None
        if inner is None:
            return None
        if isinstance(primitive, Transpose):
            return [inner[axis] for axis in primitive.order]
        if isinstance(primitive, Read):
            return [stride * step for stride, step in zip(inner, primitive.steps) if step]
        if isinstance(primitive, Broadcast):
            return [dict(zip(primitive.axes, inner)).get(axis, 0) for axis in range(x.ndim)]
        source = op.operands[0].shape
        moving = [stride for stride, n in zip(inner, source) if n != 1]
        if significant(source) == significant(x.shape):
            return [moving.pop(0) if n != 1 else 1 for n in x.shape]
        return _contiguous(x.shape) if moving == _contiguous(significant(source)) else None

    def _store_what_must_be(self) -> None:
        self.fused.difference_update(self.block.results)
        for op in self.block.ops:
            if isinstance(op.primitive, Matmul):
                for x in op.operands:
                    while (view := self.formula(x)) and isinstance(view.primitive, VIEWS):
                        x = view.operands[0]
                    self.fused.discard(x)
            elif op.blocks or not (is_formula(op) or has_kernel(op)):
                self.fused.difference_update(op.inputs())
            elif isinstance(op.primitive, Update) and not is_formula(op):
                self.fused.discard(op.operands[0])

    def _store_what_is_dear(self) -> None:
        """Store an array that several places read, unless computing it again is cheaper."""
        effort = _recomputing_effort(self.block.ops, self.fused)
        sites: dict[Atom, set[Hashable]] = defaultdict(set)  # (Kernel, way of indexing) pairs.
        repeated: set[Atom] = set()  # Some site reads an element many times.
        depth: dict[Atom, int] = defaultdict(int)
        for op in reversed(self.block.ops):
            y = op.results[0] if op.results else None
            if y in self.fused:
                extra = len(sites[y]) - 1
                bytes_ = y.type.estimated_size() * y.dtype.itemsize
                allowance = (9 + 3 * extra) * (3 if bytes_ > _BEYOND_CACHE else 1)
                dear = y in repeated or extra >= _MOST_SITES or extra * effort[y] > allowance
                if depth[y] > _DEEPEST or (dear and not isinstance(op.primitive, (*VIEWS, Iota))):
                    self.fused.discard(y)
            inherits = y in self.fused
            mine: set[Hashable] = sites[y] if y and inherits else {op}
            for position, x in enumerate(op.operands):
                if y is None or x not in self.fused:
                    continue
                same_index = is_pointwise(op) or (
                    position == 0 and isinstance(op.primitive, Update)
                )
                sites[x] |= mine if same_index else {(site, op) for site in mine}
                depth[x] = max(depth[x], depth[y] + 1 if inherits else 1)
                if (inherits and y in repeated) or _repeats(op, position):
                    repeated.add(x)

    def _store_for_layout(self) -> None:
        for op in self.block.ops:
            if isinstance(op.primitive, Reshape):
                source = op.operands[0]
                if significant(source.shape) != significant(op.result.shape):
                    if not self.is_flat(source):
                        self.fused.discard(source)
            elif isinstance(op.primitive, Matmul):
                for x in op.operands:
                    if blas_layout(x, self.strides(x)) is None:
                        self.fused.discard(x)
                b = op.operands[1]
                if is_narrow(op) and is_short(b.shape[-2]) and (self.strides(b) or [1])[-1] != 1:
                    self.fused.discard(b)

    def _store_before_overwritten(self) -> None:
        """Keep fusion from holding on to a buffer that could otherwise be changed in place."""
        last_use: dict[Atom, int] = {
            x: k for k, op in enumerate(self.block.ops) for x in op.inputs()
        }
        leaves = self._leaves()
        readers: dict[Atom, list[Atom]] = defaultdict(list)
        for k, op in enumerate(self.block.ops):
            if op.results and op.results[0] in self.fused:
                for leaf in leaves[op.result]:
                    readers[leaf].append(op.result)
                continue
            for buffer in overwritten(op):
                if last_use.get(buffer) == k:
                    self.fused.difference_update(
                        x for x in readers.pop(buffer, ()) if last_use.get(x, 0) > k
                    )
            if isinstance(op.primitive, Update) and not is_formula(op):
                for x in op.operands[1:]:
                    if not self._reads_only_own_element(x, op, leaves):
                        self.fused.discard(x)

    def _reads_only_own_element(self, x: Atom, update: Op, leaves: dict[Atom, set[Atom]]) -> bool:
        pending, seen = [x], set()
        while pending:
            op = self.formula(x := pending.pop())
            if x is update.operands[0] and not _keeps_places(update):
                return False
            if op is None or x in seen or update.operands[0] not in leaves[x]:
                continue
            seen.add(x)
            if is_pointwise(op):
                pending += op.operands
            elif not _reads_the_window(op, update):
                return False
        return True

    def _leaves(self) -> dict[Atom, set[Atom]]:
        leaves: dict[Atom, set[Atom]] = {}
        for op in self.block.ops:
            if op.results and op.results[0] in self.fused:
                leaves[op.result] = {z for x in op.inputs() for z in leaves.get(x, (x,)) if z.shape}
        return leaves


def overwritten(op: Op) -> Sequence[Atom]:
    """The arrays whose memory an operation that is not fused would like to take over."""
    if op.blocks:
        return op.inputs()
    takes_first = isinstance(op.primitive, Update) and not is_formula(op)
    return op.operands[:1] if takes_first or isinstance(op.primitive, Reshape) else ()


def is_short(n: object) -> bool:
    return isinstance(n, int) and n <= _LONGEST_TILED


def is_narrow(product: Op) -> bool:
    """Whether a product has at most one long side, which is not that of its columns."""
    (*_, m, k), y = product.operands[0].shape, product.result
    is_static = y.type.is_static and isinstance(k, int) and y.type.estimated_size() * k > 0
    return (
        is_static and y.dtype.kind == "f" and is_short(y.shape[-1]) and (is_short(m) or is_short(k))
    )


def blas_layout(x: Atom, strides: Sequence[int] | None) -> tuple[bool, int] | None:
    """Whether BLAS would see the last two axes as transposed, and their leading dimension."""
    rows, columns = x.shape[-2:]
    if strides is None or not isinstance(rows, int) or not isinstance(columns, int):
        return None
    if strides[-1] == 1 and strides[-2] >= columns:
        return False, strides[-2]
    return (True, strides[-1]) if strides[-2] == 1 and strides[-1] >= rows else None


def _contiguous(shape: Sequence[object]) -> list[int]:
    strides, stride = [], 1
    for n in reversed(shape):
        strides.append(stride)
        stride *= n  # type: ignore[operator]
    return strides[::-1]


def _is_contiguous_read(op: Op) -> bool:
    if not isinstance(op.primitive, Read):
        return False
    source, steps = op.operands[0], op.primitive.steps
    first = next((axis for axis, step in enumerate(steps) if step), len(steps))
    return (
        all(step == 1 for step in steps[first:])
        and source.shape[first + 1 :] == op.result.shape[1:]
        and all(is_filled_with(start, 0) for start in op.operands[2 + first : 1 + len(steps)])
    )


def _keeps_places(update: Op) -> bool:
    """Whether values of the target's own shape are written where they stand."""
    return isinstance(update.primitive, WindowUpdate) and set(update.primitive.steps) <= {1}


def _reads_the_window(op: Op, update: Op) -> bool:
    if not isinstance(op.primitive, Read) or not isinstance(update.primitive, WindowUpdate):
        return False
    starts = zip(op.operands[1:], update.operands[2:])
    return (
        op.operands[0] is update.operands[0]
        and op.primitive.steps == update.primitive.steps
        and all(as_extent(a) == as_extent(b) for a, b in starts)
    )


def _repeats(op: Op, position: int) -> bool:
    expands = op.result.type.estimated_size() if isinstance(op.primitive, Broadcast | Gather) else 0
    return expands > op.operands[position].type.estimated_size()


def _recomputing_effort(ops: Sequence[Op], fused: set[Atom]) -> dict[Atom, int]:
    """About how many vector instructions compute each array from those that will be stored."""
    cones: dict[Atom, frozenset[tuple[Atom, int]]] = {}
    effort: dict[Atom, int] = {}
    for op in ops:
        if not op.results or op.results[0] not in fused:
            continue
        y, primitive = op.result, op.primitive
        if getattr(primitive, "costly", False):
            effort[y] = 1000
            continue
        own = 4 if primitive is divide or isinstance(primitive, Gather | Update) else 1
        cone: set[tuple[Atom, int]] = {(y, 0 if isinstance(primitive, VIEWS) else own)}
        for x in op.operands:
            if x.shape and not (isinstance(x, Const) and x.fill is not None):
                cone |= cones.get(x, {(x, 2)})
        effort[y] = sum(cost for _, cost in cone)
        if effort[y] < 100:
            cones[y] = frozenset(cone)
    return effort
