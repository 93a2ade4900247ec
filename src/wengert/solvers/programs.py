"""Closed programs that a solver calls many times, and their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wengert.backends.choice import Executable
from wengert.ir import (
    ArrayType,
    Atom,
    Block,
    Effect,
    Op,
    Scope,
    Var,
    append,
    build,
    define,
    inline,
    walk,
)
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along, static_size
from wengert.primitives.effects import Check, Opaque, Remedy
from wengert.primitives.structure import full, reshape
from wengert.transforms.batch import batch
from wengert.transforms.dataflow import mark_dependents, prune
from wengert.transforms.forward import jvp
from wengert.transforms.reverse import transpose
from wengert.transforms.simplify import simplify
from wengert.transforms.strong_zeros import with_strong_zeros

DOUBLE: np.dtype[Any] = np.dtype(np.float64)
NUMBER = ArrayType((), DOUBLE)
Emitter = Callable[..., Atom]


@dataclass(frozen=True, eq=False)
class Program:
    """A block with no free variables. With `masked`, its derivatives have strong zeros."""

    block: Block
    masked: bool = False

    @property
    def types(self) -> list[ArrayType]:
        return [param.type for param in self.block.params]

    @cached_property
    def executable(self) -> Executable:
        return Executable(simplify(self.block), "auto")

    @cached_property
    def precision(self) -> float:
        """The relative tolerance that its rounding allows. Masks, made of tests, do not count."""
        params = set(self.block.params)
        computed = mark_dependents(self.block.ops, set(params), _numbers) - params
        return max((10 * float(np.finfo(y.dtype).eps) for y in computed if y.is_inexact), default=0)

    def run(self, *values: Any) -> Any:
        """The first result. The values must have exactly the parameters' types."""
        return self.executable.run(*values)[0]

    def emit(self, *arguments: Atom) -> Atom:
        return inline(self.block, arguments)[0]

    def derived(self, types: Iterable[ArrayType], body: Emitter) -> Program:
        return Program(prune(build(types, lambda *params: [body(*params)])), self.masked)

    @cached_property
    def unchecked(self) -> Program:
        """The same with NaN for Python's errors, since it runs where the user's code never did."""
        if not all(y.type.is_static for op in walk(self.block.ops) for y in op.results):
            return self  # A computed extent may be valid only behind its check.
        copy = build(self.types, lambda *params: inline(self.block, params))
        return Program(prune(_without_checks(copy)), self.masked)


def _numbers(op: Op, _: set[Atom]) -> list[Var]:
    return [y for y in op.results if y.is_inexact]


def _without_checks(block: Block) -> Block:
    ops = []
    for op in block.ops:
        primitive = op.primitive
        if isinstance(primitive, Check) and primitive.remedy is Remedy.STEP:
            continue
        if isinstance(primitive, Opaque):
            primitive = replace(primitive, effect=Effect.NONE)
        blocks = [_without_checks(inner) for inner in op.blocks]
        ops.append(Op(primitive, op.operands, op.results, blocks, op.location))
    return Block(block.params, ops, block.results)


def closed(types: Sequence[ArrayType], body: Emitter, masked: bool) -> tuple[Program, list[Atom]]:
    """What `body` emits, and the values for its further parameters: all that it read from outside.

    Each real or complex one is passed as a vector of doubles.
    """
    block = prune(build(types, lambda *params: [body(*params)]))
    lifted = [packed(x) if x.is_inexact else x for x in block.free]

    def whole(*params: Atom) -> list[Atom]:
        env: dict[Atom, Atom] = {
            x: unpacked(param, x.type) if x.is_inexact else param
            for x, param in zip(block.free, params[len(types) :])
        }
        return inline(block, params[: len(types)], env)

    return Program(build([*types, *(x.type for x in lifted)], whole), masked), lifted


def vector(size: int) -> ArrayType:
    return ArrayType((size,), DOUBLE)


def joined(pieces: Sequence[Atom], axis: int = 0) -> Atom:
    return Concatenate(axis)(*([x for x in pieces if x.shape[axis]] or pieces[:1]))


def packed(x: Atom) -> Atom:
    """Any array as a vector of doubles, with the real parts before the imaginary ones."""
    parts = [el.real(x), el.imag(x)] if x.is_complex else [x]
    if not (size := static_size(x.shape)):
        return full((0,), 0, DOUBLE)
    return joined([reshape(el.convert(part, DOUBLE), (size,)) for part in parts])


def unpacked(x: Atom, type: ArrayType) -> Atom:
    """The inverse of `packed`, along the last axis."""
    size, axis = static_size(type.shape), x.ndim - 1
    if type.dtype.kind == "c":
        x = el.make_complex(slice_along(x, axis, 0, size), slice_along(x, axis, size, size))
    return reshape(el.convert(x, type.dtype), (*x.shape[:-1], *type.shape))


def push(
    function: Emitter,
    point: Sequence[Atom],
    directions: dict[int, Atom],
    size: int | None = None,
    masked: bool = False,
) -> tuple[Atom, Atom]:
    """Emit `function(*point)` and its tangent. With `size`, directions have a leading axis."""
    value, ops, seeds, tangent = _linearised(function, point, list(directions))
    return value, _applied(ops, seeds, [tangent], list(directions.values()), size, masked)[0]


def pull(
    function: Emitter, point: Sequence[Atom], wanted: Sequence[int], weight: Atom, masked: bool
) -> list[Atom]:
    """Emit the gradients of `Σ weight · function(*point)` by the arguments numbered in `wanted`."""
    _, ops, seeds, tangent = _linearised(function, point, wanted)
    adjoint, seed = transpose(ops, seeds, [tangent]), Var(weight.type)
    with Scope() as scope:
        results = inline(adjoint, [seed])
    return _applied(scope.ops, [seed], results, [weight], None, masked)


def _linearised(
    function: Emitter, point: Sequence[Atom], varied: Sequence[int]
) -> tuple[Atom, list[Op], list[Var], Atom]:
    arguments = [el.identity(x) if k in varied else x for k, x in enumerate(point)]
    with Scope() as scope:
        value = function(*arguments)
    seeds: dict[Atom, Var] = {arguments[k]: Var(arguments[k].type) for k in varied}
    ops, (tangent,) = jvp(scope.ops, dict(seeds), [value])
    return value, ops, list(seeds.values()), tangent


def _applied(
    ops: Sequence[Op],
    seeds: Sequence[Var],
    results: Sequence[Atom],
    directions: Sequence[Atom],
    size: int | None,
    masked: bool,
) -> list[Atom]:
    if masked:
        ops = with_strong_zeros(ops, seeds)
    if size is not None:
        return batch(ops, dict(zip(seeds, directions)), results, size)
    for seed, direction in zip(seeds, directions):
        define(seed, el.identity, direction)
    for op in ops:
        append(op)
    return list(results)
