"""The function that a solver is given, traced once into a program of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import conversions
from wengert.capture.evaluator import Evaluator
from wengert.capture.regions import CannotStage, Site
from wengert.errors import TraceError
from wengert.ir import (
    ArrayType,
    Atom,
    Bailout,
    Block,
    Const,
    Effect,
    Op,
    Var,
    append,
    build,
    current,
    inline,
)
from wengert.library.operands import atom, fixed, fixed_extent, is_python_number
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array, new_scalar
from wengert.primitives.control import UNBOUNDED
from wengert.primitives.effects import Check, Remedy
from wengert.solvers.programs import NUMBER, Program
from wengert.transforms.dataflow import prune


class Argument(NamedTuple):
    """What SciPy passes to a callback."""

    type: ArrayType
    is_python: bool = False


FLOAT = Argument(NUMBER, is_python=True)


@dataclass(frozen=True)
class Callback:
    """A program of a callback's own arguments, followed by the `lifted` values that it reads."""

    program: Program
    lifted: Sequence[Atom]
    is_python: Sequence[bool]  # Of each result.

    @property
    def type(self) -> ArrayType:
        """That of the first result."""
        return self.program.block.results[0].type

    def emit(self, *arguments: Atom) -> Atom:
        return self.program.unchecked.emit(*arguments, *self.lifted)

    def bound(self, lifted: Sequence[Any]) -> Callable[..., Any]:
        """The function for SciPy to call, at these values of what was lifted."""
        executable, is_python, types = self.program.executable, self.is_python, self.program.types

        def callback(*given: Any) -> Any:
            results = executable.run(*map(_conformed, given, types), *lifted)
            if len(results) == 1:
                return results[0].item() if is_python[0] else results[0][()]
            return tuple(y.item() if plain else y[()] for y, plain in zip(results, is_python))

        return callback


def _conformed(given: Any, type: ArrayType) -> Any:
    """Native code takes the types of its arguments on trust."""
    x = np.asarray(given)
    if x.shape == type.shape and x.dtype == type.dtype:
        return x
    if x.shape != type.shape or not np.can_cast(x.dtype, type.dtype, "same_kind"):
        raise Bailout(Check(Remedy.STEP, "a callback always gets the same types", None))
    return x.astype(type.dtype)


def trace(
    ev: Evaluator,
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    has_parts: bool = False,
) -> Callback:
    """Trace `function` for all values of its arguments. With `has_parts`, it returns several."""
    params, region = [Var(argument.type) for argument in arguments], None
    try:
        with ev.attempt(Site("callback", None, current.location), None, UNBOUNDED) as region:
            region.params = set(params)
            given = [
                new_array(x) if x.shape else new_scalar(x, argument.is_python)
                for x, argument in zip(params, arguments)
            ]
            returned = conversions.for_numpy(ev, function(*given))
            parts = list(returned) if has_parts else [returned]
            block = Block(params, (), [atom(part) for part in parts])
            writes = region.slots or region.storages
            if any(x.atom is not param for x, param in zip(given, params)):
                raise Unsupported("it writes to the solver's own array")
    except CannotStage as signal:
        if signal.region is not region:
            raise
        raise Unsupported(f"its callback cannot be traced: {signal.reason}") from None
    except Exception as error:  # If a real call raises it too, SciPy will show that.
        problem = error.problem if isinstance(error, TraceError) else error
        raise Unsupported(f"its callback cannot be traced: {problem}") from None
    block = prune(Block(params, region.scope.ops, block.results))
    if writes or block.effect == Effect.WORLD:
        raise Unsupported("its callback changes something outside itself")
    block, lifted = _closed(Block(params, _hoist(block), block.results))
    return Callback(Program(block, ev.mode.masked), lifted, list(map(is_python_number, parts)))


def _hoist(block: Block) -> list[Op]:
    """Emit what is the same in every call, unless it makes more to differentiate by."""
    inside, staying = set(block.params), []
    for op in block.ops:
        inputs = op.inputs()
        largest = max((x.type.estimated_size() for x in inputs), default=0)
        is_small = all(y.type.estimated_size() <= largest for y in op.results)
        is_static = all(x.type.is_static for x in (*inputs, *op.results))
        if is_small and is_static and not (op.effect or op.blocks) and inside.isdisjoint(inputs):
            append(op)
        else:
            inside.update(op.results)
            staying.append(op)
    return staying


def _closed(block: Block) -> tuple[Block, list[Atom]]:
    """A block with further parameters for what it reads, whose extents are now guarded."""
    extents: dict[Atom, Atom] = {
        n: Const(fixed_extent(n), n.dtype)
        for x in block.free
        for n in x.shape
        if isinstance(n, Var)
    }
    free, count = [x for x in block.free if x not in extents], len(block.params)
    lifted = list(map(fixed, free))

    def body(*params: Atom) -> list[Atom]:
        return inline(block, params[:count], {**extents, **dict(zip(free, params[count:]))})

    return build([x.type for x in (*block.params, *lifted)], body), lifted
