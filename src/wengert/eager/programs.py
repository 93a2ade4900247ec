"""The forward and backward programs of a NumPy function, made once for each set of types.

Each function here has a handler, by which it joins the program of a `jit` that is being traced.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.eager import lifting
from wengert.ir import Atom, Block, Const, Op, Scope, Var, append, inline
from wengert.library.operands import atom, dynamic_atom, fixed, fixed_extent
from wengert.library.values import Array, new_array
from wengert.operators import trees
from wengert.operators.base import Captured
from wengert.operators.recording import Recording
from wengert.primitives import elementwise as el
from wengert.primitives.ruled import Use
from wengert.primitives.structure import Broadcast, Reshape, Transpose
from wengert.transforms.strong_zeros import no_mask, with_masks

MOST_PROGRAMS = 4096

# The flags of an operand.
ACTIVE = 1  # Its cotangent is wanted.
STABLE = 2  # Nothing will write to it, so the backward program needs no copy.

Function = Callable[..., Any]


class _Program(Captured):
    """A handler, run by itself. It starts on NumPy, and is compiled once it has proved hot."""

    def __init__(self, handler: Function) -> None:
        self.handler = handler
        self._captures = Captures("auto", is_prepared=False)
        self._captures.searches_for_nans = False  # Only the graph knows the user's lines.

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        return self.handler(ev, *args)


@functools.lru_cache(maxsize=MOST_PROGRAMS)
def _program(handler: Function, *key: Hashable) -> _Program:
    """The key only spares a search among programs. Guards see to it that one fits."""
    return _Program(handler)


def _type_of(x: Any) -> Any:
    kind = type(x)
    if kind is np.ndarray:
        return x.shape, x.dtype
    return tuple(map(_type_of, x)) if kind is tuple else kind


def _arrays(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple) else (result,)


def is_inexact(y: Any) -> bool:
    return isinstance(y, np.ndarray | Array) and y.dtype.kind in "fc"


def _as_result(y: Any) -> Any:
    """An array in memory of its own, for whatever becomes a tensor."""
    is_count = kinds.type_of(y) in (int, bool)
    return new_array(atom(y)) if trees.is_numeric(y) and not is_count else y


def _called(ev: Evaluator, function: Function, operands: Sequence[Any], options: Any) -> Any:
    result = ev.call(function, operands, dict(ev.heap.contents(options)))
    return tuple(map(_as_result, _arrays(result)))


def compiled(
    function: Function, operands: tuple[Any, ...], options: dict[str, Any], key: Hashable
) -> tuple[Any, ...]:
    """The results of `function(*operands, **options)`, which are one array or a tuple of them."""
    program = _program(_compiled, key, *map(_type_of, operands))
    return program(function, operands, options)  # type: ignore[no-any-return]


@handles(compiled)
def _compiled(ev: Evaluator, function: Function, operands: Any, options: Any, *_: Any) -> Any:
    return _called(ev, function, operands, options)


@dataclass(frozen=True, eq=False)
class Adjoint(kinds.Constant):
    """From the cotangents of the inexact results to those of the active operands."""

    block: Block
    residuals: tuple[Var, ...]  # The variables that the block reads.
    extents: dict[Atom, Atom]
    program: _Program = field(default_factory=lambda: _Program(emit_pull))


def linearise(
    function: Function,
    operands: tuple[Any, ...],
    options: dict[str, Any],
    flags: tuple[int, ...],
    key: Hashable,
    wants_results: bool = True,
) -> tuple[tuple[Any, ...], Adjoint, tuple[Any, ...], tuple[Any, ...]]:
    """The results, their adjoint, its residuals, and the vertices that the function has lifted.

    Those count as further active operands.
    """
    program = _program(_linearise_alone, key, flags, *map(_type_of, operands))
    return program(function, operands, options, _flags(flags), wants_results)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Flags(kinds.Constant):
    """One constant, and so one guard."""

    each: tuple[int, ...]


_flags = functools.lru_cache(maxsize=MOST_PROGRAMS)(_Flags)


def _linearise_alone(
    ev: Evaluator, function: Any, operands: Any, options: Any, flags: _Flags, wants_results: bool
) -> Any:
    return _linearise(ev, function, operands, options, flags.each, None, wants_results)


@handles(linearise)
def _linearise(
    ev: Evaluator,
    function: Function,
    operands: tuple[Any, ...],
    options: Any,
    flags: tuple[int, ...],
    key: Hashable,
    wants_results: bool = True,
) -> Any:
    def run(given: Sequence[Any]) -> Any:
        results = _called(ev, function, given, options)
        return tuple(filter(is_inexact, results)), results

    active = tuple(k for k, flag in enumerate(flags) if flag & ACTIVE)
    with lifting.collected(ev) as lifted:
        recording = Recording(ev, run, operands, active, has_aux=True, use=Use.PULL)
    vertices = lifted.join(recording)
    block = _with_its_views(recording.adjoint())
    lengths = {n for x in (*block.free, *block.params) for n in x.shape if isinstance(n, Var)}
    extents: dict[Atom, Atom] = {n: Const(fixed_extent(n), n.dtype) for n in lengths}
    results: Any = recording.aux if wants_results else ()
    stable = [x for x, flag in zip(operands, flags) if flag & STABLE]
    at_hand = {x.atom: x for x in (*stable, *results) if isinstance(x, Array) and x.view.is_whole}
    residuals = tuple(
        at_hand[origin] if (origin := _unmarked(x)) in at_hand else new_array(fixed(x))
        for x in block.free
    )
    return results, Adjoint(block, block.free, extents), residuals, vertices


def _unmarked(x: Atom) -> Atom:
    while isinstance(x, Var) and x.op is not None and x.op.primitive is el.identity:
        x = x.op.operands[0]
    return x


def _with_its_views(block: Block) -> Block:
    """The block, making for itself the residuals that only rearrange another array."""
    views: list[Op] = []
    env: dict[Atom, Atom] = {}

    def remake(x: Atom) -> Atom:
        op = x.op if isinstance(x, Var) else None
        if x not in env and op and isinstance(op.primitive, Broadcast | Reshape | Transpose):
            operands = [remake(operand) for operand in op.operands]
            views.append(Op(op.primitive, operands, [Var(x.type)], (), op.location))
            env[x] = views[-1].result
        return env.get(x, x)

    for x in block.free:
        if x.type.is_static:
            remake(x)
    with Scope() as scope:
        results = inline(block, block.params, env)
    return Block(block.params, [*views, *scope.ops], results)


def pull(adjoint: Adjoint, residuals: Any, weights: Any, masks: Any) -> Any:
    """The cotangents of the operands, followed by their masks if the weights have `masks`.

    A weight of None is zero. The map is the transpose, and conjugates nothing.
    """
    return adjoint.program(adjoint, residuals, weights, masks)


def emit_pull(ev: Evaluator, adjoint: Adjoint, residuals: Any, weights: Any, masks: Any) -> Any:
    env = dict(zip(adjoint.residuals, map(dynamic_atom, residuals))) | adjoint.extents
    given = [
        trees.Given(None if w is None else atom(w), param.type, "a cotangent").fitted(())
        for w, param in zip(weights, adjoint.block.params)
    ]
    if masks is None:
        return tuple(new_array(fixed(x)) for x in inline(adjoint.block, given, env))
    seeds = list(map(el.identity, given))
    with Scope() as scope:
        results = inline(adjoint.block, seeds, env)
    known = {s: no_mask(s) if m is None else atom(m) for s, m in zip(seeds, masks)}
    ops, found = with_masks(scope.ops, known, results)
    for op in ops:
        append(op)
    return tuple(new_array(fixed(x)) for x in (*results, *found))
