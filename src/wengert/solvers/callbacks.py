"""The function that a solver is given, traced once into a program of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import conversions
from wengert.capture.evaluator import Evaluator
from wengert.capture.lazy import VARIES
from wengert.capture.opaque import is_report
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
    Scope,
    Var,
    append,
    build,
    current,
    define,
    inline,
)
from wengert.library.operands import atom, fixed, fixed_extent, is_python_number
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, new_array, new_scalar
from wengert.primitives import elementwise as el
from wengert.primitives.control import UNBOUNDED, Branch
from wengert.primitives.effects import Check, Remedy, check
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import zeros_like
from wengert.solvers.paths import Choices, Path, all_paths
from wengert.solvers.places import Place, written_places
from wengert.solvers.programs import NUMBER, Program
from wengert.solvers.results import zeros
from wengert.transforms.dataflow import prune


class Argument(NamedTuple):
    """What SciPy passes to a callback."""

    type: ArrayType
    is_python: bool = False


FLOAT = Argument(NUMBER, is_python=True)
SHARED = "one of its callbacks changes something that another might read"
_NEEDS_VALUE = "the length of a list, a type or some other Python object depends on its argument"


@dataclass(frozen=True)
class Callback:
    """A program of a callback's own arguments, followed by the `lifted` values that it reads.

    A callback may write to counters and scratch space, so long as its results do not depend on
    what it wrote before. It then has further results, for these `places`. From its second call on
    it runs as `again`, which takes their contents before the lifted values.
    """

    program: Program
    lifted: Sequence[Atom]
    is_python: Sequence[bool]  # Of each result of its own.
    places: Sequence[Place] = ()
    again: Program | None = None
    returns_buffer: bool = False  # It returns the same array every time.
    avoids: Sequence[Place] = ()  # Those of another callback.

    @property
    def type(self) -> ArrayType:
        """That of the first result."""
        return self.program.block.results[0].type

    def emit(self, *arguments: Atom) -> Atom:
        return self.program.unchecked.emit(*arguments, *self.lifted)

    def bound(self, lifted: Sequence[Any], contents: list[Any]) -> Callable[..., Any]:
        """The function for SciPy to call. It keeps the `contents` of its places up to date."""
        is_python, types, count = self.is_python, self.program.types, len(self.is_python)
        first, again = self.program.executable, (self.again or self.program).executable
        buffer = zeros(self.type) if self.returns_buffer else None

        def callback(*given: Any) -> Any:
            run = again.run if contents else first.run
            results = run(*map(_conformed, given, types), *contents, *lifted)
            contents[:] = results[count:]
            if buffer is not None:
                buffer[...] = results[0]
                return buffer
            if count == 1:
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


class _Pass(NamedTuple):
    block: Block  # From the arguments and old contents to the results and new contents.
    is_python: list[bool]
    places: list[Place]
    returns_buffer: bool


def trace(
    ev: Evaluator,
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    has_parts: bool = False,
    others: Sequence[Place] = (),
) -> Callback:
    """Trace `function` for all values of its arguments. With `has_parts`, it returns several.

    It must leave alone the places that the `others` among a solver's callbacks write to.
    """
    first = _traced(ev, function, arguments, has_parts, others)
    first = _apart_from(others, first) if others else first
    blocks = [first.block]
    if first.places:
        second = _traced(ev, function, arguments, has_parts, first.places)
        types = [[y.type for y in block.results] for block in (first.block, second.block)]
        if second.places != first.places or types[0] != types[1]:
            raise Unsupported("its callback changes something else each time")
        blocks.append(_repeating(first.block, second.block, len(first.is_python)))
    blocks, lifted = _closed(list(map(_hoisted, blocks)))
    program, *again = (Program(block, ev.mode.masked) for block in blocks)
    return Callback(
        program,
        lifted,
        first.is_python,
        first.places,
        next(iter(again), None),
        first.returns_buffer,
        others,
    )


def _traced(
    ev: Evaluator,
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    has_parts: bool,
    places: Sequence[Place],
) -> _Pass:
    passes: list[_Pass] = []

    def follow(answers: Sequence[bool]) -> Path:
        choices = Choices(ev.values, answers)
        passes.append(_one_path(ev, function, arguments, has_parts, places, choices))
        return Path(passes[-1].block, choices.made)

    while True:  # Paths begin alike only once it is settled which loops and branches are kept.
        failed = set(ev.hints.failures)
        block = all_paths(follow)
        if len(passes) == 1 or set(ev.hints.failures) == failed:
            break
        passes.clear()
    passes = [x for x in passes if x.block.results]
    if any(x.places != passes[0].places for x in passes):
        raise Unsupported("its callback changes something on only some of its paths")
    if block.effect == Effect.WORLD:
        block = prune(_without_rare_reports(block))
    if block.effect == Effect.WORLD:
        raise Unsupported("its callback prints, draws random numbers or calls compiled code")
    is_python = list(map(all, zip(*(x.is_python for x in passes))))
    return _Pass(block, is_python, passes[0].places, all(x.returns_buffer for x in passes))


def _one_path(
    ev: Evaluator,
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    has_parts: bool,
    places: Sequence[Place],
    choices: Choices,
) -> _Pass:
    params, region = [Var(x.type) for x in arguments] + [Var(x.type) for x in places], None
    try:
        with ev.attempt(Site("callback", None, current.location), None, UNBOUNDED) as region:
            region.params, region.choose = set(params), choices.choose
            for place, x in zip(places, params[len(arguments) :]):
                place.assign(ev, x)
            given = [
                new_array(x) if x.shape else new_scalar(x, argument.is_python)
                for x, argument in zip(params, arguments)
            ]
            returned = conversions.for_numpy(ev, function(*given))
            parts = list(returned) if has_parts else [returned]
            for value, param in zip(given, params):
                # Whether such a write reaches the solver's state is up to the solver.
                _require_same(value.atom, param, "its argument stays as it is")
            written = written_places(region)
            results = [*map(atom, parts), *written.values()]
    except CannotStage as signal:
        if signal.region is not region:
            raise
        reason = _NEEDS_VALUE if signal.reason == VARIES else signal.reason
        raise Unsupported(f"its callback cannot be traced: {reason}") from None
    except Exception as error:  # If a real call raises it too, SciPy will show that.
        if choices.made and region and not isinstance(error, TraceError | Unsupported):
            return _Pass(Block(params, region.scope.ops, []), [], [], False)
        problem = error.problem if isinstance(error, TraceError) else error
        raise Unsupported(f"its callback cannot be traced: {problem}") from None
    block = prune(Block(params, region.scope.ops, results))
    returns_buffer = isinstance(returned, Array) and returned.storage in region.storages
    return _Pass(block, list(map(is_python_number, parts)), list(written), returns_buffer)


def _apart_from(places: Sequence[Place], found: _Pass) -> _Pass:
    """The pass without these places, which it must neither read nor write."""
    block, count = found.block, len(found.is_python)
    arguments, contents = block.params[: -len(places)], block.params[-len(places) :]
    own = prune(Block(arguments, block.ops, block.results[:count]))
    is_unchanged = dict(zip(found.places, block.results[count:])) == dict(zip(places, contents))
    if not is_unchanged or not set(contents).isdisjoint(own.free):
        raise Unsupported(SHARED)
    return found._replace(block=own, places=[])


def _without_rare_reports(block: Block, is_arm: bool = False) -> Block:
    """A report in an arm becomes a check that the arm is not taken."""
    with Scope() as scope:
        for op in block.ops:
            if is_arm and is_report(op.primitive):
                check(Const(False), Remedy.STEP, "it prints nothing")
                for y in op.results:
                    define(y, el.identity, zeros_like(y))
            else:
                inner = is_arm or isinstance(op.primitive, Branch)
                blocks = [_without_rare_reports(b, inner) for b in op.blocks]
                append(Op(op.primitive, op.operands, op.results, blocks, op.location))
    return Block(block.params, scope.ops, block.results)


def _require_same(a: Atom, b: Atom, claim: str) -> None:
    if a is not b:
        check(all_of(el.equal(a, b) | (el.isnan(a) & el.isnan(b))), Remedy.STEP, claim)


def _repeating(first: Block, later: Block, count: int) -> Block:
    """A later call, with a check that its `count` results are those that a first would have."""

    def body(*params: Atom) -> list[Atom]:
        expected, found = inline(first, params[: len(first.params)]), inline(later, params)
        for a, b in zip(expected[:count], found):
            _require_same(a, b, "its results do not depend on its earlier calls")
        return found

    return prune(build([x.type for x in later.params], body))


def _hoisted(block: Block) -> Block:
    """Emit what is the same in every call, unless it makes more to differentiate by."""
    types = [x.type for x in block.params]  # Equal operations first become one, such as `p[0]`.
    block = build(types, partial(_inlined, block), shares=lambda _: True)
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
    return Block(block.params, staying, block.results)


def _inlined(block: Block, *arguments: Atom) -> list[Atom]:
    return inline(block, arguments)


def _closed(blocks: Sequence[Block]) -> tuple[list[Block], list[Atom]]:
    """The blocks with further parameters for what they read, whose extents are now guarded."""
    read = dict.fromkeys(x for block in blocks for x in block.free)
    lengths = dict.fromkeys(n for x in read for n in x.shape if isinstance(n, Var))
    extents: dict[Atom, Atom] = {n: Const(fixed_extent(n), n.dtype) for n in lengths}
    free = [x for x in read if x not in extents]
    lifted = list(map(fixed, free))

    def body(block: Block, *params: Atom) -> list[Atom]:
        count = len(block.params)
        return inline(block, params[:count], {**extents, **dict(zip(free, params[count:]))})

    return [build([x.type for x in (*b.params, *lifted)], partial(body, b)) for b in blocks], lifted
