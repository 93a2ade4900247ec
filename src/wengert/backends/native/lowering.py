"""Rewrites that suit native code: small products as loops, and views beside their readers."""

from collections.abc import Sequence

import numpy as np

from wengert.backends.native.fusion import VIEWS
from wengert.backends.native.merged_products import merge_products
from wengert.backends.native.trip_lanes import is_small
from wengert.ir import (
    INT,
    ArrayType,
    Atom,
    Block,
    Const,
    Op,
    Scope,
    Var,
    build,
    current,
    emit,
    located,
    substitute,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Accumulate, Read, ScatterAdd, Write, same_starts
from wengert.primitives.linear_maps import Matmul, flip_of, matrix_transpose
from wengert.primitives.patterns import grouping
from wengert.primitives.sparse_products import RowReduction
from wengert.primitives.structure import (
    Sum,
    broadcast,
    is_filled_with,
    producer,
    reshape,
    uniform_value,
)
from wengert.primitives.transcendental import power, sqrt
from wengert.transforms.dataflow import prune

_LARGEST_INLINE_PRODUCT = 16**3  # Multiplications. Above this, tiles or BLAS are quicker.
_DOUBLE = np.dtype(float)
_LARGEST_EXPANDED_POWER = 12
_FEWEST_GATHERED = 1 << 14


def lower(program: Block) -> Block:
    program = merge_products(program)
    env: dict[Atom, Atom] = {}
    with Scope() as scope, located(None):
        _lower(program.ops, env)
    return prune(Block(program.params, scope.ops, substitute(program.results, env)))


def _lower(ops: Sequence[Op], env: dict[Atom, Atom]) -> None:
    for op in ops:
        operands = substitute(op.operands, env)
        blocks = [_lower_block(block, operands, env) for block in op.blocks]
        current.location = op.location
        result = None
        if isinstance(op.primitive, Matmul):
            result = _inline_product(*operands)
        elif isinstance(op.primitive, ScatterAdd):
            result = _gathered_sums(op.primitive.axis, *operands)
        elif isinstance(op.primitive, Write):
            result = _increment(op.primitive.steps, *operands)
        elif op.primitive is power:
            result = _repeated_product(*operands)
        elif op.primitive == el.Convert(_DOUBLE):
            result = _whole_part(*operands)
        env.update(zip(op.results, [result] if result else emit(op.primitive, operands, blocks)))


def _lower_block(block: Block, operands: Sequence[Atom], outer: dict[Atom, Atom]) -> Block:
    def body(*params: Atom) -> list[Atom]:
        # An array that crosses into a block must be in memory. A view is better made again.
        env: dict[Atom, Atom] = {x: _view_again(outer.get(x, x)) for x in block.free}
        env.update(zip(block.params, params))
        _lower(block.ops, env)
        return substitute(block.results, env)

    return build([x.type for x in operands] if block.params else [], body)


def _view_again(x: Atom) -> Atom:
    if isinstance(x, Var) and x.shape and x.op and isinstance(x.op.primitive, VIEWS):
        source, *rest = x.op.operands
        if source.type.estimated_size() <= x.type.estimated_size() and x.type.is_static:
            if x.op.primitive.name != "transpose":
                return x.op.primitive(_view_again(source), *rest)
    return x


def _inline_product(a: Atom, b: Atom) -> Atom | None:
    """A product as a sum of elementwise products, which fuses with its neighbours."""
    *stack, m, k = a.shape
    n = b.shape[-1]
    multiplications = ArrayType((m, k, n), a.dtype).size
    is_small = multiplications is not None and multiplications <= _LARGEST_INLINE_PRODUCT
    if a.is_inexact and not is_small and 1 not in (m, k, n):
        return None
    if (n == 1 and m != 1 and flip_of(a)) or (m == 1 and n != 1 and flip_of(b)):
        # The transposed product walks the matrix in the order of its memory.
        swapped = _inline_product(_flipped(b), _flipped(a))
        return swapped and reshape(swapped, (*stack, m, n))
    s = len(stack)
    outer = list(range(s))
    if n == 1:  # Leave the last axis to the sum, which then runs along rows of `a`.
        terms = a * broadcast(reshape(b, (*stack, k)), a.shape, [*outer, s + 1])
        return reshape(Sum((s + 1,))(terms), (*stack, m, n))
    shape = (*stack, m, k, n)
    terms = broadcast(a, shape, [*outer, s, s + 1]) * broadcast(b, shape, [*outer, s + 1, s + 2])
    return Sum((s + 1,))(terms)


def _flipped(x: Atom) -> Atom:
    *stack, rows, columns = x.shape
    return reshape(x, (*stack, columns, rows)) if 1 in (rows, columns) else matrix_transpose(x)


def _gathered_sums(axis: int, x: Atom, terms: Atom, *indices: Atom) -> Atom | None:
    """Where the indices are known and sorted, each sum is a run that one thread can take."""
    index, size = indices[0], x.shape[0]
    if axis or x.ndim > 1 or not (isinstance(index, Const) and isinstance(size, int)):
        return None
    if index.ndim > 1 or index.value.size < max(_FEWEST_GATHERED, 2 * size) or not x.is_inexact:
        return None
    if (index.value[1:] < index.value[:-1]).any():
        return None
    totals = RowReduction(grouping(index.value, size), "add")(terms)
    return totals if is_filled_with(x, 0) else x + totals


def _increment(steps: tuple[int, ...], x: Atom, new: Atom, *starts: Atom) -> Atom | None:
    """`x[i] += v` with no read of `x`, which would tie a loop's trips to one another."""
    op = producer(new, el.add) or producer(new, el.subtract)
    read = op and producer(op.operands[0], Read)
    if not (op and read and is_small(new) and read.primitive == Read(steps)):
        return None
    if read.operands[0] is not x or not same_starts(read.operands[1:], starts):
        return None
    term = op.operands[1]
    return Accumulate(steps)(x, term if op.primitive is el.add else el.negative(term), *starts)


def _whole_part(integer: Atom) -> Atom | None:
    """`float(int(x))` with no integer, which only AVX-512 converts a vector at a time."""
    cast = producer(integer, el.Convert)
    if cast is None or integer.dtype != INT or (x := cast.operands[0]).dtype != _DOUBLE:
        return None
    is_whole = any(producer(x, rounding) for rounding in (el.rint, el.floor, el.ceil, el.trunc))
    return el.select(el.absolute(x) < 2.0**63, (x if is_whole else el.trunc(x)) + 0.0, -(2.0**63))


def _half_power(x: Atom, p: float) -> Atom:
    x = el.select(el.isinf(x), np.inf, x)  # As `pow` does, take -∞ for ∞.
    result = el.absolute(sqrt(x))  # And -0 for 0.
    for _ in range(int(abs(p))):
        result = result * el.absolute(x)
    return result if p > 0 else 1 / result


def _repeated_product(x: Atom, exponent: Atom) -> Atom | None:
    p = uniform_value(exponent) or exponent
    if not isinstance(p, Const) or p.fill is None or p.fill.imag:
        return None
    if x.dtype.kind == "f" and p.fill in (1.5, 2.5, -0.5, -1.5, -2.5):
        return _half_power(x, float(p.fill))
    if not p.fill.real.is_integer():
        return None
    n = int(p.fill.real)
    if not 0 < abs(n) <= _LARGEST_EXPANDED_POWER or (n < 0 and not x.is_inexact):
        return None
    base = result = x if n > 0 else 1 / x
    for bit in bin(abs(n))[3:]:
        result = result * result * base if bit == "1" else result * result
    return result
