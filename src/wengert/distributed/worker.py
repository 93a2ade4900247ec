"""What runs on a worker: the user's function, its programs, and the tasks that call them."""

from __future__ import annotations

import copy
import functools
import pickle
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wengert.capture import kinds
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.capture.outcomes import HANDLE
from wengert.distributed import skeletons
from wengert.distributed.pickling import Failure
from wengert.distributed.terms import Arrays, Term
from wengert.ir import ArrayType, Atom, Effect, current
from wengert.library.families import family_of
from wengert.library.operands import atom
from wengert.library.values import new_array
from wengert.operators import trees
from wengert.operators.base import Captured
from wengert.operators.signatures import parts_of
from wengert.primitives import elementwise as el
from wengert.transforms.dataflow import mark_needed

_MOST_CALLS = 64


class Call(NamedTuple):
    """All of a call but its numbers."""

    arguments: bytes  # The skeleton of `(args, kwargs)`.
    results: tuple[ArrayType, ...] | None  # None while they are being found.


class Outline(NamedTuple):
    """What the function returns."""

    skeleton: Any
    types: tuple[ArrayType, ...]
    is_repeatable: bool


class Reshaped(Exception):
    """The function's result is not of the types that the caller's program was traced for."""


class _Flat(Captured):
    """The user's function, from a tuple of arrays and a shard to a tuple of arrays."""

    def __init__(self, function: Callable[..., Any], call: Call) -> None:
        super().__init__(function)
        self.arguments, self.results = pickle.loads(call.arguments), call.results

    def traced(self, ev: Evaluator, arrays: Arrays, shard: Any) -> tuple[list[Atom], Any]:
        skeleton = ev.heap.permanent(self, "arguments")
        (x, *args), kwargs = skeletons.filled(ev, skeleton, list(map(atom, arrays)))
        result = super().__capture__(ev, x, shard, *args, **kwargs)
        if result is None:
            raise TypeError("the function returns None, and must return what is summed")
        return skeletons.taken_apart(ev, result, _is_none, "the function's result")

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Arrays:
        assert self.results is not None
        found = self.traced(ev, *args)[0]
        if len(found) != len(self.results) or not all(map(_fits, found, self.results)):
            raise Reshaped
        return tuple(new_array(el.convert(y, t.dtype)) for y, t in zip(found, self.results))


def _is_none(leaf: Any, path: str) -> bool:
    if leaf is not None and not trees.is_numeric(leaf):
        raise TypeError(
            f"{path} is {trees.describe(leaf)}, which cannot be summed: return numbers and dense "
            "arrays, alone or in tuples, lists, dicts and dataclasses"
        )
    return leaf is None


def _fits(y: Atom, expected: ArrayType) -> bool:
    return y.shape == expected.shape and np.can_cast(y.dtype, expected.dtype, "same_kind")


class _Probe(_Flat):
    """It notes the outline while it is traced. Its results include the draws that they rest on."""

    found: Outline | None = None

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Arrays:
        atoms, skeleton = self.traced(ev, *args)
        needed = mark_needed(current.scope.ops, set(atoms), effects=False)
        effects = [y for op in current.scope.ops if op.effect == Effect.WORLD for y in op.results]
        drawn = [y for y in effects if y in needed]
        has_state = any(ev.heap.written()) or ev.heap.inputs.written() or ev.has_escaped
        self.found = Outline(skeleton, tuple(y.type for y in atoms), not (drawn or has_state))
        return tuple(map(new_array, [*atoms, *(y for y in drawn if y.type != HANDLE)]))


class _AlwaysNative(Captures):
    compiles_all = True


class _Program(Captured):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._captures = _AlwaysNative("native", is_prepared=True)
        self._lock, self._is_new = threading.Lock(), True

    def run(self, arrays: Arrays, shard: Any) -> Any:
        with self._lock:  # The other threads wait, and do not prepare it too.
            if self._is_new:
                self._is_new = False
                return self(arrays, shard)
        return self(arrays, shard)


def _likeness(shard: Any, index: int, within: tuple[int, ...] = ()) -> Hashable:
    """Equal for shards that differ only in floats and in the contents of dense arrays.

    Only those share a program. Any other difference would make it a program for whichever came
    first, and how a term is rounded would depend on which shards a worker happens to hold.
    """
    kind: Any = type(shard)
    if kinds.is_numeric_array(shard):
        return kind, shard.dtype, shard.shape, shard.strides
    if isinstance(shard, float | complex | np.inexact):
        return (kind,)
    if shard is None or kind in (bool, int, str) or isinstance(shard, np.generic):
        return kind, repr(shard)
    parts = parts_of(shard)
    if parts is None and kinds.is_transparent(kind) and not (family_of(kind) or callable(shard)):
        parts = getattr(shard, "__dict__", None)
    if parts is None or id(shard) in within:
        return index
    return kind, *((key, _likeness(x, index, (*within, id(shard)))) for key, x in parts.items())


class Resident:
    """One state of the user's function on one worker. It is a task's result, which Dask frees."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._lock = threading.Lock()
        self._likenesses: dict[int, Hashable] = {}
        # It is loaded in a task, whose errors reach the caller.
        function = self._function = functools.cache(lambda: pickle.loads(pickled))

        @functools.lru_cache(_MOST_CALLS)
        def flat_and_programs(call: Call) -> tuple[_Flat, dict[Hashable, _Program]]:
            return _Flat(function(), call), {}

        self._calls = flat_and_programs

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self._pickled,)

    def likeness(self, index: int, shard: Any) -> Hashable:
        if index not in self._likenesses:
            self._likenesses[index] = _likeness(shard, index)
        return self._likenesses[index]

    def evaluate(self, call: Call, term: Term, arrays: Arrays, index: int, shard: Any) -> Any:
        key = term, tuple((x.shape, x.dtype) for x in arrays), self.likeness(index, shard)
        with self._lock:
            own, programs = self._calls(call)
            if key not in programs:
                programs[key] = _Program(term.function(own))
        return programs[key].run(arrays, shard)

    def outline(self, call: Call, arrays: Arrays, shard: Any) -> Outline:
        """By tracing alone if the function has no effects. Otherwise a copy of it runs twice."""
        probe = _Probe(self._function(), call)
        Captures("numpy", is_prepared=True).prepare(probe, (arrays, shard), {})
        if probe.found is not None and probe.found.is_repeatable:
            return probe.found
        probe, shard = _Probe(pickle.loads(self._pickled), call), copy.deepcopy(shard)
        captures = Captures("numpy", is_prepared=True)
        runs = [[y.tobytes() for y in captures.call(probe, (arrays, shard), {})] for _ in range(2)]
        assert probe.found is not None
        return probe.found._replace(is_repeatable=runs[0] == runs[1])


@dataclass(eq=False)
class Evaluation:
    """A task. It gives each shard's term, since a partial sum would depend on where they lie."""

    call: Call
    term: Term
    arrays: Arrays

    def __call__(self, resident: Resident, indices: Sequence[int], *shards: Any) -> list[Any]:
        evaluate = functools.partial(resident.evaluate, self.call, self.term, self.arrays)
        return _for_each(evaluate, indices, shards)


@dataclass(eq=False)
class Outlining:
    """A task. It traces the function once for the shards that are alike."""

    call: Call
    arrays: Arrays

    def __call__(self, resident: Resident, indices: Sequence[int], *shards: Any) -> list[Any]:
        found: dict[Hashable, Outline] = {}

        def outline(index: int, shard: Any) -> Outline:
            if (key := resident.likeness(index, shard)) not in found:
                found[key] = resident.outline(self.call, self.arrays, shard)
            return found[key]

        return _for_each(outline, indices, shards)


def _for_each(
    work: Callable[[int, Any], Any], indices: Sequence[int], shards: Sequence[Any]
) -> list[Any]:
    """The results, as far as the first failure."""
    results: list[Any] = []
    for index, shard in zip(indices, shards):
        try:
            results.append(work(index, shard))
        except Exception as error:
            return [*results, Failure.of(error, index)]
    return results
